"""The low-precision step of an assignment: labels the active rows, and computes their bounds.

A row is ambiguous unless its upper bound is below its second lower bound.
"""

from libc.math cimport INFINITY

from _kmeans_fast.kernels.quantized.block cimport (
    ActiveRows, Block, get_cached_sq_distances, get_group_stop,
)
from _kmeans_fast.kernels.quantized.bounds cimport MAX_NARROW_STRIDE
from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.microkernel cimport find_two_smallest
from _kmeans_fast.kernels.quantized.prefetch cimport enqueue_next_tile, enqueue_rows
from _kmeans_fast.kernels.quantized.tile cimport (
    Tile, compute_lower_bound, compute_upper_bound, get_valid_lanes, load_tile,
)
from _kmeans_fast.simd.vector cimport *


cdef inline void multiply_group(Block* block, Py_ssize_t group, Py_ssize_t first) noexcept nogil:
    """Find the group's two nearest centers for the tile at position `first`."""
    cdef Tile* tile = &block.tile
    cdef const int* rows = block.active.rows + first
    cdef Py_ssize_t count = block.active.count - first, stride = block.quantizer.stride
    cdef Py_ssize_t start = group * block.groups.size
    cdef Py_ssize_t n_prefetched = count if group == 0 and stride > MAX_NARROW_STRIDE else 0
    cdef vf* cache = NULL
    if block.prefetches_next_block:
        enqueue_rows(
            &tile.prefetch_queue, block.next_block, block.next_block_stride, rows, n_prefetched
        )
    else:
        enqueue_next_tile(&tile.prefetch_queue, block.words, stride, rows, n_prefetched)
    load_tile(tile, block.packed_centers, block.words, stride, rows, count)
    if block.cached_sq_distances != NULL:
        cache = <vf*>get_cached_sq_distances(block, group, first)
    find_two_smallest(
        tile, block.packed_centers, start, get_group_stop(&block.groups, group) - start,
        block.groups.index_bits, cache,
    )


cdef inline mask filter_group(Block* block, Py_ssize_t group, bint is_only_group) noexcept nogil:
    """Before the last group, `upper` and `second_lower` hold the two smallest squared distances."""
    cdef Tile* tile = &block.tile
    cdef const PackedCenters* centers = block.packed_centers
    cdef ActiveRows active = block.active
    cdef vi smallest, second, labels, previous
    cdef vf upper, lower
    cdef mask ambiguous_mask, any_ambiguous = 0
    cdef Py_ssize_t first, i
    cdef int v
    for first from 0 <= first < active.count by TILE_ROWS:
        multiply_group(block, group, first)
        for v in range(tile.n_vectors):
            i, smallest, second = first + v * LANES, tile.smallest[v], tile.second_smallest[v]
            labels = (smallest & splati(tile.index_mask)) + splati(group * block.groups.size)
            if not is_only_group:
                lower = compute_lower_bound(tile, centers, v, as_float(smallest))
                store(active.group_lower + group * block.capacity + i, lower)
            if group > 0:
                previous = as_int(load(active.upper + i))
                second = imin(second, as_int(load(active.second_lower + i)))
                second, smallest = imin(second, imax(previous, smallest)), imin(previous, smallest)
                labels = selecti(equal(smallest, previous), loadi(active.labels + i), labels)
            upper, lower = as_float(smallest), as_float(second)
            if is_only_group or group + 1 == block.groups.count:
                upper = compute_upper_bound(tile, centers, v, upper)
                lower = compute_lower_bound(tile, centers, v, lower)
                if block.max_upper < INFINITY:
                    upper = vselect(
                        less_equal(splat(block.max_upper), upper), splat(INFINITY), upper
                    )
                ambiguous_mask = less_equal(lower, upper) & get_valid_lanes(0, active.count - i)
                active.ambiguous_masks[<size_t>i // LANES] = ambiguous_mask
                any_ambiguous |= ambiguous_mask
            storei(active.labels + i, labels)
            store(active.upper + i, upper)
            store(active.second_lower + i, lower)
    return any_ambiguous


cdef inline bint filter_active_rows(Block* block) noexcept nogil:
    """Return whether any row is ambiguous."""
    cdef Py_ssize_t group
    cdef mask any_ambiguous = 0
    block.counters.rows_loaded += block.active.count * block.groups.count
    block.counters.pairs_filtered += block.active.count * block.groups.n_centers
    if block.groups.count == 1:
        return filter_group(block, 0, True) != 0
    for group in range(block.groups.count):
        any_ambiguous = filter_group(block, group, False)
    return any_ambiguous != 0
