"""The state that the steps of an assignment share for one block of rows. Each thread has one."""

from _kmeans_fast.kernels.matrix cimport Matrix
from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.constants cimport ROUND_DOWN
from _kmeans_fast.kernels.quantized.encoding cimport PassCounters
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer
from _kmeans_fast.kernels.quantized.tile cimport (
    INDEX_PADDING, Tile, allocate_tile, pad_row_indices, stored_mask,
)
from _kmeans_fast.runtime.memory cimport allocate, round_up
from _kmeans_fast.simd.vector cimport *


cdef enum:
    MIN_CACHED_WORDS = 3 * LANES  # shorter rows are recomputed in less time
    MAX_CACHED_DISTANCES = 1 << 18

cdef struct Groups:
    # Ranges of consecutive labels. One range stays cached while the block's rows pass, and
    # re-ranking visits only the ranges that may hold a row's nearest center.
    Py_ssize_t count
    Py_ssize_t size  # of each group but the last
    Py_ssize_t n_centers
    int index_bits  # of an index within a group

cdef struct ActiveRows:
    # The rows that their bounds do not decide. A row's position is its index in these tables.
    Py_ssize_t count
    int* rows
    int* labels
    float* upper  # bounds the distance to the nearest center
    float* second_lower  # bounds the distance to all centers but the label's
    float* group_lower  # (group, position); only with several groups
    stored_mask* ambiguous_masks  # per vector of positions
    double* min_sq_distances  # in float64; only for ambiguous rows

cdef struct Block:
    Tile tile
    PassCounters counters
    const Matrix* matrix
    const Quantizer* quantizer
    const PackedCenters* packed_centers
    Groups groups
    const double* centers
    float max_upper  # larger upper bounds from the filter are invalid: see contraction.pxd

    Py_ssize_t capacity  # in rows; a multiple of TILE_ROWS
    Py_ssize_t start
    Py_ssize_t n_rows
    Py_ssize_t n_vectors
    const float* words
    # If `words` was just encoded, it is in the cache, and the next block of X is prefetched.
    bint prefetches_next_block
    const float* next_block
    Py_ssize_t next_block_stride

    # Per row. Distances are multiplied by the quantizer's scale.
    int* labels
    float* bound_gap  # second_lower - upper; NULL in a single pass
    stored_mask* active_masks  # per vector

    ActiveRows active
    int* rerank_positions
    double* row_buffer  # two rows
    # For wide rows, the filter's approximate distances, so that re-ranking need not recompute them.
    vf* cached_sq_distances  # (group, tile, center, vector), or NULL


cdef inline int allocate_block(list owner, Block* block, Py_ssize_t n_rows) except -1:
    cdef ActiveRows* active = &block.active
    block.capacity = n_rows = round_up(n_rows, TILE_ROWS)
    allocate(owner, &block.active_masks, n_rows // LANES)
    allocate(owner, &active.rows, n_rows + INDEX_PADDING)
    allocate(owner, &active.labels, n_rows + LANES)
    allocate(owner, &active.upper, n_rows + LANES)
    allocate(owner, &active.second_lower, n_rows + LANES)
    allocate(owner, &active.ambiguous_masks, n_rows // LANES)
    allocate(owner, &active.min_sq_distances, n_rows)
    allocate(owner, &block.rerank_positions, n_rows + INDEX_PADDING)
    allocate(owner, &block.row_buffer, 2 * block.quantizer.n_features)
    if block.groups.count > 1:
        allocate(owner, &active.group_lower, block.groups.count * n_rows)
    block.cached_sq_distances = NULL
    cdef Py_ssize_t n_distances = block.groups.count * block.groups.size * n_rows
    if block.quantizer.n_words >= MIN_CACHED_WORDS and n_distances <= MAX_CACHED_DISTANCES:
        allocate(owner, &block.cached_sq_distances, n_distances // LANES)
    return allocate_tile(owner, &block.tile, block.packed_centers)


cdef inline Py_ssize_t get_group_stop(const Groups* groups, Py_ssize_t group) noexcept nogil:
    return min((group + 1) * groups.size, groups.n_centers)


cdef inline float* get_cached_sq_distances(
    const Block* block, Py_ssize_t group, size_t position
) noexcept nogil:
    """Return the distance to the group's first center; the others follow, TILE_ROWS apart."""
    cdef Py_ssize_t tile_start = group * block.capacity + position - position % TILE_ROWS
    return <float*>block.cached_sq_distances + tile_start * block.groups.size + position % TILE_ROWS


cdef inline Py_ssize_t collect_active_rows(Block* block) noexcept nogil:
    """List the rows in `active_masks`, and return their count."""
    cdef Py_ssize_t v, count = 0
    cdef const stored_mask* masks = block.active_masks
    cdef int* rows = block.active.rows
    for v in range(block.n_vectors):
        compress_store_indices(rows + count, masks[v], v * LANES)
        count += count_lanes(masks[v])
    if count:
        pad_row_indices(rows, count)
    block.active.count = count
    return count


cdef inline void scatter_active_rows(Block* block) noexcept nogil:
    """Copy the labels and bounds from the positions to their rows."""
    cdef ActiveRows active = block.active
    cdef const stored_mask* masks = block.active_masks
    cdef vf* labels = <vf*>block.labels
    cdef vf* bound_gaps = <vf*>block.bound_gap
    cdef Py_ssize_t v, i = 0
    cdef vf bound_gap
    cdef mask rows
    for v in range(block.n_vectors):
        rows = masks[v]
        labels[v] = expand(rows, as_float(loadi(active.labels + i)), labels[v])
        if bound_gaps != NULL:
            bound_gap = (load(active.second_lower + i) - load(active.upper + i)) * splat(ROUND_DOWN)
            bound_gaps[v] = expand(rows, bound_gap, bound_gaps[v])
        i += count_lanes(rows)
