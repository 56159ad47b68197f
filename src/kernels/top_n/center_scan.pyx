"""The exact n nearest centers of a batch with far fewer rows than there are centers.

Copying and packing the centers would take most of the time, so the operands of the microkernel are
exchanged: the rows are packed, and the threads read the centers once, in place, one tile at a time.
Candidates wait in a queue, because the bounds of later centers exclude most of them.
"""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt

from _kmeans_fast.kernels.distance cimport compute_row_sq_distance, compute_sq_distance
from _kmeans_fast.kernels.matrix cimport Matrix, get_row_address, view_centers
from _kmeans_fast.kernels.normalize cimport estimate_sq_norm, normalize_centers
from _kmeans_fast.kernels.quantized.centers cimport (
    PackedCenters, allocate_packed_centers, pack_centers,
)
from _kmeans_fast.kernels.quantized.constants cimport ROUND_UP, UNDERFLOW_MARGIN
from _kmeans_fast.kernels.quantized.encoding cimport (
    EncodingBuffers, PassCounters, QuantizedMatrix, add_counters, allocate_encoding_buffers,
    encode_rows,
)
from _kmeans_fast.kernels.quantized.microkernel cimport compute_approx_sq_distances
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer, count_words, is_in_range
from _kmeans_fast.kernels.quantized.tile cimport (
    CENTER_BATCH, INDEX_PADDING, Tile, allocate_tile, compute_filter_threshold,
    compute_lower_bound, compute_upper_bound, get_valid_lanes, load_tile, pad_row_indices,
)
from _kmeans_fast.kernels.top_n.ranking cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    TASK_WORK = 1 << 18  # multiply-adds
    QUEUE_CAPACITY_PER_RESULT = 16
    DISPLACED_PER_RESULT = 5

# The filter reads a center as it is if normalizing it would move it by less than this.
cdef double UNIT_NORM_TOLERANCE = 1e-6

cdef struct Candidate:
    int row
    int label
    float lower_bound  # of the scaled distance

cdef struct Workspace:
    Tile tile
    Tile envelope  # its first vector holds the largest error terms of `tile`
    int[TILE_ROWS + INDEX_PADDING] indices
    float* words
    EncodingBuffers buffers
    Matrix window  # the centers of the tile, as the filter reads them
    double* normalized  # a tile of centers, and one more for exact distances
    PassCounters counters
    double l1_deviation
    Candidate* queue
    Py_ssize_t queue_length
    # Per row, among the centers that this thread has read.
    Ranking rankings
    Ranking upper_bounds  # of scaled distances
    float* radii  # a center with a larger lower bound is not among the nearest

cdef struct ScanContext:
    const Matrix* centers
    const Quantizer* quantizer
    bint normalizes_centers
    double radius_margin  # scaled
    const double* rows
    PackedCenters packed_rows
    Py_ssize_t start  # the centers of the current parallel loop
    Py_ssize_t stop
    Py_ssize_t task_size
    Py_ssize_t queue_capacity
    Workspace** workspaces  # per thread


cdef inline double compute_exact_sq_distance(
    const ScanContext* context, Workspace* workspace, Py_ssize_t row, Py_ssize_t label
) noexcept nogil:
    cdef Py_ssize_t d = context.centers.n_features
    cdef const double* values = context.rows + row * d
    if not context.normalizes_centers:
        return compute_row_sq_distance(context.centers, label, values, NULL)
    cdef double* center = workspace.normalized + min(context.centers.n_rows, TILE_ROWS) * d
    normalize_centers(context.centers, label, 1, center)
    return compute_sq_distance(values, center, d)


cdef inline void reduce_radius(float* radius, double distance) noexcept nogil:
    radius[0] = min(radius[0], <float>distance * ROUND_UP)


cdef void rank_center(
    const ScanContext* context, Workspace* workspace, Py_ssize_t row, int label
) noexcept nogil:
    cdef Ranking ranking = get_row_ranking(workspace.rankings, row)
    if offer_center(ranking, label, compute_exact_sq_distance(context, workspace, row, label)):
        reduce_radius(
            workspace.radii + row,
            sqrt(ranking.sq_distances[ranking.size - 1]) * context.quantizer.scale
            + context.radius_margin,
        )
    else:  # a more precise encoding might have excluded it
        workspace.counters.pairs_reranked += 1


cdef void prune_queue(Workspace* workspace) noexcept nogil:
    cdef Py_ssize_t i, length = 0
    cdef Candidate candidate
    for i in range(workspace.queue_length):
        workspace.queue[length] = candidate = workspace.queue[i]
        length += candidate.lower_bound <= workspace.radii[candidate.row]
    workspace.queue_length = length


cdef void flush_queue(const ScanContext* context, Workspace* workspace) noexcept nogil:
    """Rank the latest candidates first: they had to pass the smallest radii."""
    cdef Candidate candidate
    while workspace.queue_length:
        workspace.queue_length -= 1
        candidate = workspace.queue[workspace.queue_length]
        if candidate.lower_bound <= workspace.radii[candidate.row]:
            rank_center(context, workspace, candidate.row, candidate.label)


cdef void flush_thread_queue(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const ScanContext* context = <ScanContext*>context_pointer
    flush_queue(context, context.workspaces[index])


cdef void enqueue_candidates(
    const ScanContext* context, Workspace* workspace, Py_ssize_t row, Py_ssize_t start,
    const vf* sq_distances,
) noexcept nogil:
    """Queue the centers of the tile, which begins at label `start`, that are within the radius."""
    cdef const Tile* tile = &workspace.tile
    cdef Ranking upper_bounds = get_row_ranking(workspace.upper_bounds, row)
    cdef float* radius = workspace.radii + row
    cdef vf lower, upper
    cdef mask lanes
    cdef int v, lane, label
    if workspace.queue_length > context.queue_capacity - TILE_ROWS:
        prune_queue(workspace)
        if 2 * workspace.queue_length > context.queue_capacity:
            flush_queue(context, workspace)
    for v in range(tile.n_vectors):
        lower = compute_lower_bound(tile, &context.packed_rows, v, sq_distances[v])
        upper = compute_upper_bound(tile, &context.packed_rows, v, sq_distances[v])
        lanes = get_valid_lanes(v, tile.n_rows) & less_equal(lower, splat(radius[0]))
        while lanes:
            lane = lowest_lane(lanes)
            label = start + v * LANES + lane
            workspace.queue[workspace.queue_length] = Candidate(row, label, (<float*>&lower)[lane])
            workspace.queue_length += 1
            if offer_center(upper_bounds, label, (<float*>&upper)[lane]):
                reduce_radius(
                    radius,
                    upper_bounds.sq_distances[upper_bounds.size - 1] + 2 * context.radius_margin,
                )
            lanes &= (lanes - 1) & less_equal(lower, splat(radius[0]))


cdef inline vf broadcast_maximum(const vf* vectors, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    cdef float largest = 0
    for i in range(count):
        largest = max(largest, (<const float*>vectors)[i])
    return splat(largest)


cdef void filter_tile(
    const ScanContext* context, Workspace* workspace, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef const PackedCenters* rows = &context.packed_rows
    cdef Tile* tile = &workspace.tile
    cdef Py_ssize_t i, first, n_rows, n_near, last_vector = (count - 1) // LANES
    cdef float[CENTER_BATCH] thresholds
    cdef int[CENTER_BATCH] near_rows
    cdef const vf* sq_distances
    cdef vf smallest
    cdef int v
    for v in range(TILE_VECTORS):
        storei(&workspace.indices[v * LANES], lane_indices() + splati(v * LANES))
    pad_row_indices(workspace.indices, count)
    load_tile(tile, rows, workspace.words, context.quantizer.stride, workspace.indices, count)
    workspace.envelope.rounding_error[0] = broadcast_maximum(tile.rounding_error, count)
    workspace.envelope.quantization_error[0] = broadcast_maximum(tile.quantization_error, count)
    for first from 0 <= first < rows.n_centers by CENTER_BATCH:
        n_rows = min(rows.n_centers - first, CENTER_BATCH)
        compute_approx_sq_distances(tile, rows, first, n_rows)
        for i from 0 <= i < n_rows by LANES:
            store(&thresholds[i], compute_filter_threshold(
                &workspace.envelope, rows, 0, load(workspace.radii + first + i)
            ))
        n_near = 0
        for i in range(n_rows):  # branchless, because the comparison is unpredictable
            sq_distances = &tile.approx_sq_distances[i * TILE_VECTORS]
            smallest = sq_distances[0]
            for v in range(1, TILE_VECTORS):
                smallest = vmin(smallest, sq_distances[min(v, last_vector)])
            near_rows[n_near] = i
            n_near += less_equal(smallest, splat(thresholds[i])) != 0
        for i in range(n_near):
            sq_distances = &tile.approx_sq_distances[near_rows[i] * TILE_VECTORS]
            enqueue_candidates(context, workspace, first + near_rows[i], start, sq_distances)
    workspace.counters.pairs_filtered += count * rows.n_centers


cdef inline bint have_unit_norms(const Matrix* centers, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i, d = centers.n_features
    cdef double sq_norm
    for i in range(count):
        if centers.is_float32:
            sq_norm = estimate_sq_norm(<const float*>get_row_address(centers, i), d)
        else:
            sq_norm = estimate_sq_norm(<const double*>get_row_address(centers, i), d)
        if not fabs(sq_norm - 1) < UNIT_NORM_TOLERANCE:  # twice the deviation of the norm
            return False
    return True


cdef void scan_tile(
    const ScanContext* context, Workspace* workspace, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t row, i
    workspace.window = context.centers[0]
    workspace.window.data = get_row_address(context.centers, start)
    if context.normalizes_centers and not have_unit_norms(&workspace.window, count):
        normalize_centers(context.centers, start, count, workspace.normalized)
        workspace.window = view_centers(workspace.normalized, count, context.centers.n_features)
    cdef double deviation = encode_rows(
        context.quantizer, &workspace.window, 0, count, INT8_OFFSET, &workspace.buffers,
        workspace.words,
    )
    workspace.l1_deviation += deviation
    if context.packed_rows.is_in_range and is_in_range(context.quantizer, deviation):
        filter_tile(context, workspace, start, count)
    else:
        for row in range(context.packed_rows.n_centers):
            for i in range(count):
                rank_center(context, workspace, row, start + i)


cdef void scan_tiles(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const ScanContext* context = <ScanContext*>context_pointer
    cdef Py_ssize_t first, start = context.start + index * context.task_size
    cdef Py_ssize_t stop = min(start + context.task_size, context.stop)
    for first from start <= first < stop by TILE_ROWS:
        scan_tile(context, context.workspaces[thread], first, min(stop - first, TILE_ROWS))


cdef Py_ssize_t count_excess_candidates(Workspace* workspace, Py_ssize_t n) noexcept:
    """Count the queued candidates that would accumulate over a whole scan.

    Later centers displace a few per result, unless the filter passes a large fraction of all pairs.
    """
    cdef Py_ssize_t n_results = n * workspace.rankings.size
    cdef double n_displaced = min(
        <double>DISPLACED_PER_RESULT * n_results, workspace.counters.pairs_filtered / 8.0
    )
    prune_queue(workspace)
    return max(0, workspace.queue_length - n_results - <Py_ssize_t>n_displaced)


cdef int scan_remaining_centers(
    ScanContext* context, QuantizedMatrix quantized, Py_ssize_t n, int n_threads
) except -1:
    """Scan from label `context.start` on, until the end or a change of the encoding."""
    cdef list memory = []
    cdef PackedCenters* rows = &context.packed_rows
    cdef Py_ssize_t k = context.centers.n_rows
    cdef Workspace* workspace
    cdef PassCounters counters
    cdef int thread
    allocate_packed_centers(memory, rows, context.quantizer, n, n, n_threads)
    pack_centers(rows, context.rows, 0)
    quantized.l1_deviation += rows.encoded.l1_deviation
    for thread in range(n_threads):
        workspace = context.workspaces[thread]
        allocate_tile(memory, &workspace.tile, rows)
        allocate(memory, &workspace.words, count_words(context.quantizer, min(k, TILE_ROWS)))
        allocate_encoding_buffers(memory, &workspace.buffers, context.quantizer, context.centers)
    # An encoding that is too coarse is very slow, so test it on a few tiles first.
    context.stop = min(k, context.start + max(n_threads * TILE_ROWS, k // 64))
    while context.start < k and rows.encoded.quantizer.encoding == context.quantizer.encoding:
        zero_items(&counters, 1)
        for thread in range(n_threads):
            context.workspaces[thread].counters = counters
        run_tasks(
            scan_tiles, context, ceil_div(context.stop - context.start, context.task_size),
            n_threads,
        )
        if context.stop < k:
            for thread in range(n_threads):
                workspace = context.workspaces[thread]
                add_counters(&counters, &workspace.counters)
                counters.pairs_reranked += count_excess_candidates(workspace, n)
            quantized.update_encoding(&counters, <double>(context.stop - context.start) / k)
        context.start, context.stop = context.stop, k
    return 0


cdef int rank_queued_centers(ScanContext* context, Py_ssize_t n, int n_threads) except -1:
    """Flush the queues of all threads, with each row's smallest radius."""
    cdef float* radii = context.workspaces[0].radii
    cdef Py_ssize_t row, thread
    for thread in range(1, n_threads):
        for row in range(n):
            radii[row] = min(radii[row], context.workspaces[thread].radii[row])
    for thread in range(1, n_threads):
        copy_items(context.workspaces[thread].radii, radii, n)
    cdef double work = n * context.workspaces[0].rankings.size * (context.centers.n_features + 50.0)
    return run_tasks(flush_thread_queue, context, n_threads, choose_thread_count(n_threads, work))


def scan_centers(
    QuantizedMatrix centers not None, cnp.ndarray X, Py_ssize_t n_nearest,
    cnp.ndarray sq_distances=None, bint normalizes_centers=False,
):
    """Return what `find_nearest_centers` does, for float64 `X`. O(n k d) time, O(n d) memory.

    `centers` wraps contiguous float32 or float64 centers, and must have been created with `X` in
    place of its own `centers`. `normalizes_centers` scales each center to unit norm as it is read.
    """
    cdef list memory = []
    cdef ScanContext context
    cdef Py_ssize_t i, row, n = len(X), k = centers.matrix.n_rows, d = centers.matrix.n_features
    check_nearest_count(n_nearest, k)
    if centers.stores_rows or centers.matrix.convert != NULL:
        raise TypeError("scan_centers() requires a single-pass QuantizedMatrix of native centers.")
    cdef cnp.ndarray labels = new_matrix(n, n_nearest, cnp.NPY_INT32)
    cdef Ranking ranking, result = Ranking(
        n_nearest, <int*>cnp.PyArray_DATA(labels),
        get_optional_float64_data(sq_distances, n * n_nearest),
    )
    cdef int thread, n_threads = centers.choose_threads(n)
    cdef Workspace* workspace
    context.centers, context.quantizer = &centers.matrix, &centers.quantizer
    context.rows, context.normalizes_centers = get_float64_data(X, n * d), normalizes_centers
    context.radius_margin = (
        UNDERFLOW_MARGIN + normalizes_centers * UNIT_NORM_TOLERANCE * centers.quantizer.scale
    )
    context.task_size = round_up(ceil_div(TASK_WORK, (n + 8) * (d + 16)), TILE_ROWS)
    context.queue_capacity = QUEUE_CAPACITY_PER_RESULT * n * n_nearest + 2 * TILE_ROWS
    allocate_per_thread(memory, &context.workspaces, n_threads, 1)
    for thread in range(n_threads):
        workspace = context.workspaces[thread]
        workspace.rankings = workspace.upper_bounds = result
        workspace.l1_deviation = workspace.queue_length = 0
        if thread > 0:
            allocate(memory, &workspace.rankings.labels, n * n_nearest)
        if thread > 0 or sq_distances is None:
            allocate(memory, &workspace.rankings.sq_distances, n * n_nearest)
        allocate(memory, &workspace.upper_bounds.labels, n * n_nearest)
        allocate(memory, &workspace.upper_bounds.sq_distances, n * n_nearest)
        allocate(memory, &workspace.queue, context.queue_capacity)
        allocate(memory, &workspace.normalized, (min(k, TILE_ROWS) + 1) * d * normalizes_centers)
        allocate(memory, &workspace.radii, n + LANES)
        zero_items(workspace.radii + n, LANES)
        for row in range(n):
            clear_ranking(get_row_ranking(workspace.rankings, row))
            clear_ranking(get_row_ranking(workspace.upper_bounds, row))
            workspace.radii[row] = INFINITY
    context.start, centers.l1_deviation = 0, 0
    while context.start < k:
        scan_remaining_centers(&context, centers, n, n_threads)
    rank_queued_centers(&context, n, n_threads)
    for thread in range(n_threads):
        centers.l1_deviation += context.workspaces[thread].l1_deviation
    for row in range(n):
        ranking = get_row_ranking(context.workspaces[0].rankings, row)
        for thread in range(1, n_threads):
            result = get_row_ranking(context.workspaces[thread].rankings, row)
            for i in range(n_nearest):
                offer_center(ranking, result.labels[i], result.sq_distances[i])
        if sq_distances is None:
            order_by_label(ranking)
    return labels
