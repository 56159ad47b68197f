"""The weight, mean and inertia of any range of sorted values, in O(1).

Differences of prefix sums would cancel for a range that is far from the origin or from other
values. Ranges are therefore only ever merged (Chan, Golub and LeVeque 1983): the end of one block
of values, some whole blocks, and the start of another.
"""

from _kmeans_fast.runtime.memory cimport allocate, ceil_div, zero_items
from _kmeans_fast.simd.vector cimport DOUBLE_LANES


cdef extern from *:
    int count_leading_zeros "__builtin_clzll"(unsigned long long) nogil

cdef enum:
    BLOCK_VALUES = 16

cdef struct Moments:
    double weight
    double anchor  # a value of the range
    double offset  # the mean minus `anchor`
    double inertia

cdef struct MomentTables:
    Py_ssize_t n_values
    double* values  # strictly increasing
    double* weights  # positive
    Moments* prefixes  # per value, from the start of its block through it
    # Per value, from it through the last of its block, which is the anchor. Padded by one vector.
    double* suffix_weights
    double* suffix_offsets
    double* suffix_inertias
    # A disjoint sparse table, [level][block]: from the block to the middle of its aligned group
    # of 2^level blocks. Level 0 has the blocks themselves.
    Py_ssize_t n_blocks
    Moments* block_ranges


cdef inline Moments merge_moments(Moments first, Moments second) noexcept nogil:
    cdef double weight = first.weight + second.weight, fraction = second.weight / weight
    cdef double diff = (second.anchor - first.anchor) + (second.offset - first.offset)
    return Moments(
        weight, first.anchor, first.offset + diff * fraction,
        first.inertia + second.inertia + diff * diff * (first.weight * fraction),
    )


cdef inline Moments get_value_moments(const MomentTables* tables, Py_ssize_t i) noexcept nogil:
    return Moments(tables.weights[i], tables.values[i], 0, 0)


cdef inline int get_bit_length(size_t value) noexcept nogil:
    return 63 - count_leading_zeros(2 * value + 1)


cdef inline Moments get_moments_from_block(
    const MomentTables* tables, Py_ssize_t block, size_t last
) noexcept nogil:
    """Return the moments from the start of `block` through the value `last`."""
    cdef Py_ssize_t last_whole_block = last // BLOCK_VALUES - 1
    if block > last_whole_block:
        return tables.prefixes[last]
    cdef const Moments* ranges = (
        tables.block_ranges + get_bit_length(block ^ last_whole_block) * tables.n_blocks
    )
    cdef Moments moments = ranges[block]
    if block < last_whole_block:
        moments = merge_moments(moments, ranges[last_whole_block])
    return merge_moments(moments, tables.prefixes[last])


cdef inline double compute_mean(
    const MomentTables* tables, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i, next_block = start // BLOCK_VALUES + 1
    cdef Moments moments = get_value_moments(tables, start)
    for i in range(start + 1, min(stop, next_block * BLOCK_VALUES)):
        moments = merge_moments(moments, get_value_moments(tables, i))
    if stop > next_block * BLOCK_VALUES:
        moments = merge_moments(moments, get_moments_from_block(tables, next_block, stop - 1))
    return moments.anchor + moments.offset


cdef inline void summarize_block(const MomentTables* tables, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t i, first = block * BLOCK_VALUES
    cdef Py_ssize_t last = min(first + BLOCK_VALUES, tables.n_values) - 1
    cdef Moments prefix = get_value_moments(tables, first), suffix = get_value_moments(tables, last)
    for i in range(last + 1 - first):
        if i:
            prefix = merge_moments(prefix, get_value_moments(tables, first + i))
            suffix = merge_moments(suffix, get_value_moments(tables, last - i))
        tables.prefixes[first + i] = prefix
        tables.suffix_weights[last - i] = suffix.weight
        tables.suffix_offsets[last - i] = suffix.offset
        tables.suffix_inertias[last - i] = suffix.inertia
    tables.block_ranges[block] = prefix


cdef inline int build_moment_tables(list memory, MomentTables* tables) except -1:
    """Fill the tables for `values` and `weights`. O(n)."""
    cdef Py_ssize_t block, level, middle, half, n = tables.n_values
    cdef Py_ssize_t n_blocks = ceil_div(n, BLOCK_VALUES), n_levels = 1 + get_bit_length(n_blocks)
    cdef Moments* ranges
    tables.n_blocks = n_blocks
    allocate(memory, &tables.prefixes, n)
    allocate(memory, &tables.suffix_weights, n + DOUBLE_LANES)
    allocate(memory, &tables.suffix_offsets, n + DOUBLE_LANES)
    allocate(memory, &tables.suffix_inertias, n + DOUBLE_LANES)
    allocate(memory, &tables.block_ranges, n_levels * n_blocks)
    zero_items(tables.suffix_weights + n, DOUBLE_LANES)
    zero_items(tables.suffix_offsets + n, DOUBLE_LANES)
    zero_items(tables.suffix_inertias + n, DOUBLE_LANES)
    for block in range(n_blocks):
        summarize_block(tables, block)
    cdef const Moments* blocks = tables.block_ranges
    for level in range(1, n_levels):
        ranges, half = tables.block_ranges + level * n_blocks, 1 << (level - 1)
        for middle from half <= middle < n_blocks by 2 * half:
            ranges[middle - 1], ranges[middle] = blocks[middle - 1], blocks[middle]
            for block in range(middle - 2, middle - half - 1, -1):
                ranges[block] = merge_moments(ranges[block + 1], blocks[block])
            for block in range(middle + 1, min(middle + half, n_blocks)):
                ranges[block] = merge_moments(ranges[block - 1], blocks[block])
    return 0
