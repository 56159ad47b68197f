"""The exact step of an assignment: float64 distances from ambiguous rows to their candidates."""

from libc.math cimport INFINITY, sqrt

from _kmeans_fast.kernels.distance cimport Pairs, compute_pair_sq_distances
from _kmeans_fast.kernels.quantized.block cimport (
    ActiveRows, Block, get_cached_sq_distances, get_group_stop,
)
from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.constants cimport (
    MAX_SQ_DISTANCE, ROUND_DOWN, ROUND_UP, UNDERFLOW_MARGIN,
)
from _kmeans_fast.kernels.quantized.microkernel cimport compute_approx_sq_distances
from _kmeans_fast.kernels.quantized.prefetch cimport enqueue_rows
from _kmeans_fast.kernels.quantized.tile cimport (
    CENTER_BATCH, Tile, compute_filter_threshold, compute_lower_bound, get_valid_lanes, load_tile,
    pad_row_indices,
)
from _kmeans_fast.runtime.memory cimport ceil_div
from _kmeans_fast.simd.vector cimport *


cdef enum:
    PAIR_CAPACITY = 256

cdef struct PairQueue:
    Py_ssize_t count
    int[PAIR_CAPACITY] lanes  # indices within the tile
    int[PAIR_CAPACITY] labels


cdef inline void flush_pairs(Block* block, const int* positions, PairQueue* queue) noexcept nogil:
    """Compare each queued center with its row's best. The farther one lowers `second_lower`."""
    cdef ActiveRows* active = &block.active
    cdef double[PAIR_CAPACITY] sq_distances
    cdef int[PAIR_CAPACITY] rows
    cdef Py_ssize_t i, position, count = queue.count
    cdef int label, best_label, is_nearer
    cdef double sq_distance, best, scale = block.quantizer.scale
    for i in range(count):
        rows[i] = active.rows[positions[queue.lanes[i]]]
    compute_pair_sq_distances(
        block.matrix, Pairs(count, block.start, &rows[0], &queue.labels[0]), block.centers,
        sq_distances, block.row_buffer,
    )
    for i in range(count):
        position, label, sq_distance = positions[queue.lanes[i]], queue.labels[i], sq_distances[i]
        best_label, best = active.labels[position], active.min_sq_distances[position]
        # Branchless, because the comparison is unpredictable.
        is_nearer = (sq_distance < best) | ((sq_distance == best) & (label < best_label))
        active.labels[position] = best_label ^ ((label ^ best_label) & -is_nearer)
        active.min_sq_distances[position] = min(sq_distance, best)
        active.second_lower[position] = min(
            active.second_lower[position],
            <float>(sqrt(max(sq_distance, best)) * scale) * ROUND_DOWN,
        )
    block.counters.pairs_reranked += count
    queue.count = 0


cdef inline void load_cached_sq_distances(
    Block* block, Py_ssize_t group, const int* positions, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """As compute_approx_sq_distances, for centers [first, first + count) within `group`."""
    cdef float* out = <float*>&block.tile.approx_sq_distances[0]
    cdef const float* cached
    cdef Py_ssize_t i, c
    for i in range(block.tile.n_rows):
        cached = get_cached_sq_distances(block, group, positions[i]) + first * TILE_ROWS
        for c in range(count):
            out[c * TILE_ROWS + i] = cached[c * TILE_ROWS]


cdef inline void rerank_tile(
    Block* block, Py_ssize_t group, const int* positions, Py_ssize_t n_rows
) noexcept nogil:
    """Re-rank each center of `group` that may be nearest, and bound the distance to the rest."""
    cdef Tile* tile = &block.tile
    cdef const PackedCenters* centers = block.packed_centers
    cdef Py_ssize_t i, c, first, count
    cdef Py_ssize_t start = group * block.groups.size, stop = get_group_stop(&block.groups, group)
    cdef int[TILE_ROWS] rows
    cdef vf[TILE_VECTORS] threshold, min_excluded
    cdef vf sq_distance
    cdef mask candidates, valid
    cdef float* lower
    cdef PairQueue queue
    cdef int v
    queue.count = 0
    for i in range(TILE_ROWS):
        rows[i] = block.active.rows[positions[i]]
        (<float*>threshold)[i] = block.active.upper[positions[i]]
    enqueue_rows(&tile.prefetch_queue, block.words, 0, rows, 0)
    load_tile(tile, centers, block.words, block.quantizer.stride, rows, n_rows)
    for v in range(tile.n_vectors):
        threshold[v] = compute_filter_threshold(tile, centers, v, threshold[v])
        min_excluded[v] = splat(MAX_SQ_DISTANCE)
    for first from start <= first < stop by CENTER_BATCH:
        count = min(stop - first, CENTER_BATCH)
        if block.cached_sq_distances != NULL:
            load_cached_sq_distances(block, group, positions, first - start, count)
        else:
            compute_approx_sq_distances(tile, centers, first, count)
        for v in range(tile.n_vectors):
            valid = get_valid_lanes(v, n_rows)
            for c in range(count):
                sq_distance = tile.approx_sq_distances[c * TILE_VECTORS + v]
                candidates = less_equal(sq_distance, threshold[v]) & valid
                min_excluded[v] = vselect(
                    candidates, min_excluded[v], vmin(min_excluded[v], sq_distance)
                )
                # Branchless, because `candidates` is unpredictable.
                compress_store_indices(queue.lanes + queue.count, candidates, v * LANES)
                storei(queue.labels + queue.count, splati(first + c))
                queue.count += count_lanes(candidates)
                if queue.count > PAIR_CAPACITY - LANES:
                    flush_pairs(block, positions, &queue)
    flush_pairs(block, positions, &queue)
    for v in range(tile.n_vectors):
        min_excluded[v] = compute_lower_bound(tile, centers, v, min_excluded[v])
    for i in range(n_rows):
        lower = block.active.second_lower + positions[i]
        lower[0] = min(lower[0], (<float*>min_excluded)[i])


cdef inline Py_ssize_t collect_ambiguous_rows(Block* block, const float* lower) noexcept nogil:
    """List in `rerank_positions` the ambiguous rows whose upper bound reaches `lower`, or all if it
    is NULL. For the other ambiguous rows, `lower` goes into `second_lower`.
    """
    cdef ActiveRows active = block.active
    cdef Py_ssize_t v, i, count = 0
    cdef vf second_lower
    cdef mask rows, excluded
    for v in range(ceil_div(active.count, LANES)):
        rows, i = active.ambiguous_masks[v], v * LANES
        if lower != NULL:
            excluded = rows & ~less_equal(load(lower + i), load(active.upper + i))
            second_lower = load(active.second_lower + i)
            second_lower = vselect(excluded, vmin(second_lower, load(lower + i)), second_lower)
            store(active.second_lower + i, second_lower)
            rows ^= excluded
        compress_store_indices(block.rerank_positions + count, rows, i)
        count += count_lanes(rows)
    if count:
        pad_row_indices(block.rerank_positions, count)
    return count


cdef inline void rerank_ambiguous_rows(Block* block) noexcept nogil:
    """Give the ambiguous rows their exact labels, and tighten their bounds."""
    cdef ActiveRows* active = &block.active
    cdef const int* positions = block.rerank_positions
    cdef bint has_groups = block.groups.count > 1
    cdef Py_ssize_t i, group, count = collect_ambiguous_rows(block, NULL)
    cdef double distance
    for i in range(count):
        active.min_sq_distances[positions[i]] = INFINITY
        active.second_lower[positions[i]] = sqrt(MAX_SQ_DISTANCE)
    for group in range(block.groups.count):
        if has_groups:
            count = collect_ambiguous_rows(block, active.group_lower + group * block.capacity)
        for i from 0 <= i < count by TILE_ROWS:
            rerank_tile(block, group, positions + i, min(count - i, TILE_ROWS))
    for i in range(collect_ambiguous_rows(block, NULL) if has_groups else count):
        distance = sqrt(active.min_sq_distances[positions[i]]) * block.quantizer.scale
        active.upper[positions[i]] = <float>(distance + UNDERFLOW_MARGIN) * ROUND_UP
