"""The distance passes of seeding, for a QuantizedMatrix.

One low-precision pass bounds every candidate's gain, and marks the rows that it may be nearest to.
Float64 distances are computed only for marked rows, and only for candidates that may be best.
"""

cimport cython

from _kmeans_fast.kernels.distance cimport Pairs, compute_pair_sq_distances, get_min_block_rows
from _kmeans_fast.kernels.matrix cimport Matrix, get_row_weight
from _kmeans_fast.kernels.quantized.centers cimport (
    PackedCenters, allocate_packed_centers, pack_centers,
)
from _kmeans_fast.kernels.quantized.constants cimport ROUND_UP
from _kmeans_fast.kernels.quantized.encoding cimport (
    EncodingBuffers, PassCounters, QuantizedMatrix, add_counters, allocate_encoding_buffers,
    encode_rows,
)
from _kmeans_fast.kernels.quantized.microkernel cimport compute_approx_sq_distances
from _kmeans_fast.kernels.quantized.prefetch cimport enqueue_next_tile
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer, count_words, is_in_range
from _kmeans_fast.kernels.quantized.tile cimport (
    CENTER_BATCH, INDEX_PADDING, Tile, allocate_tile, compute_upper_bound, load_tile,
    pad_row_indices, stored_mask,
)
from _kmeans_fast.kernels.seeding cimport (
    MAX_CHUNK_ROWS, ChunkSums, SeedCandidates, SeedingState, update_chunk_sum,
)
from _kmeans_fast.runtime.memory cimport allocate, allocate_per_thread, ceil_div, zero_items
from _kmeans_fast.runtime.parallel cimport run_tasks
from _kmeans_fast.simd.vector cimport *


cdef double GAIN_MARGIN = 1e-3  # bounds the relative error of a chunk's float32 sums

cdef struct GainBounds:
    # A candidate's gain lies in [upper - error, upper].
    double upper
    double error

cdef struct LaneGainBounds:
    vf upper
    vf error

cdef struct Workspace:
    Tile tile
    PassCounters counters
    LaneGainBounds* chunk_bounds  # per candidate, over the current chunk
    GainBounds* gain_bounds  # per candidate, over this thread's chunks
    int* row_indices
    double* sq_distances
    double* row_buffer
    # Only for rows that the matrix does not store.
    float* words
    EncodingBuffers buffers

cdef struct SeedingContext:
    const Matrix* matrix
    const Quantizer* quantizer
    const float* words
    Py_ssize_t n_stored_rows
    const ChunkSums* chunks
    const SeedCandidates* candidates
    double* candidate_values  # (n_candidates, d)
    PackedCenters packed_candidates
    double weight_scale  # brings the weights into the range of float32
    Py_ssize_t chunk_vectors
    bint has_masks  # if not, every row counts as marked
    stored_mask* masks  # (chunk, candidate, vector): the rows that the candidate may be nearest to
    Workspace** workspaces  # per thread


cdef inline stored_mask* get_masks(
    const SeedingContext* context, Py_ssize_t chunk, Py_ssize_t candidate
) noexcept nogil:
    return context.masks + (chunk * context.candidates.capacity + candidate) * context.chunk_vectors


cdef inline Py_ssize_t count_chunk_rows(const ChunkSums* chunks, Py_ssize_t chunk) noexcept nogil:
    return min(chunks.n_rows - chunk * chunks.chunk_rows, chunks.chunk_rows)


cdef inline bint has_potential(const ChunkSums* chunks, Py_ssize_t chunk) noexcept nogil:
    """If not, each row with weight already equals a seed, and no candidate has a gain."""
    return chunks.sums[chunk] != 0


cdef inline vf load_scaled(const double* values, double scale) noexcept nogil:
    return narrow_pair(loadd(values) * splatd(scale), loadd(values + DOUBLE_LANES) * splatd(scale))


cdef inline vf load_weights(const SeedingContext* context, Py_ssize_t row) noexcept nogil:
    """Lanes past the last row are zero."""
    cdef const Matrix* matrix = context.matrix
    cdef Py_ssize_t i, count = matrix.n_rows - row
    cdef float[LANES] weights
    if count >= LANES:
        if matrix.weights == NULL:
            return splat(1)
        return load_scaled(matrix.weights + row, context.weight_scale)
    for i in range(LANES):
        weights[i] = get_row_weight(matrix, row + i) * context.weight_scale if i < count else 0
    return load(weights)


cdef inline void bound_tile_gains(
    const SeedingContext* context, Workspace* workspace, Py_ssize_t row, stored_mask* masks,
    int n_vectors,
) noexcept nogil:
    cdef Tile* tile = &workspace.tile
    cdef const PackedCenters* candidates = &context.packed_candidates
    cdef LaneGainBounds* bounds = workspace.chunk_bounds
    cdef vf[TILE_VECTORS] threshold, row_error, weight
    cdef vf closest, radius, gain, upper, error
    cdef double scale = context.quantizer.scale
    cdef Py_ssize_t c, first, count, chunk_vectors = context.chunk_vectors
    cdef mask marked
    cdef int v
    for v in range(n_vectors):
        # If an approximate or a true squared distance is below D^2, the two differ by at most
        # threshold - D^2.
        closest = load_scaled(context.chunks.closest_dist_sq + row + v * LANES, scale * scale)
        radius = compute_upper_bound(tile, candidates, v, closest)
        threshold[v] = radius * radius * splat(ROUND_UP)
        weight[v] = load_weights(context, row + v * LANES)
        row_error[v] = (threshold[v] - closest) * splat(2) * weight[v]
    for first from 0 <= first < candidates.n_centers by CENTER_BATCH:
        count = min(candidates.n_centers - first, CENTER_BATCH)
        compute_approx_sq_distances(tile, candidates, first, count)
        for c in range(count):
            upper, error = bounds[first + c].upper, bounds[first + c].error
            for v in range(n_vectors):
                gain = threshold[v] - tile.approx_sq_distances[c * TILE_VECTORS + v]
                marked = less_equal(splat(0), gain)
                masks[(first + c) * chunk_vectors + v] = marked
                upper = vselect(marked, vfma(gain, weight[v], upper), upper)
                error = vselect(marked, error + row_error[v], error)
            bounds[first + c].upper, bounds[first + c].error = upper, error


cdef void bound_chunk_gains(void* context_pointer, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>context_pointer
    cdef Workspace* workspace = context.workspaces[thread]
    cdef Tile* tile = &workspace.tile
    cdef Py_ssize_t i, start = chunk * context.chunks.chunk_rows, stride = context.quantizer.stride
    cdef Py_ssize_t count = count_chunk_rows(context.chunks, chunk)
    cdef Py_ssize_t n_candidates = context.candidates.capacity
    cdef const float* words
    cdef stored_mask* masks = get_masks(context, chunk, 0)
    cdef int* rows = workspace.row_indices
    if not has_potential(context.chunks, chunk):
        return
    if start + count <= context.n_stored_rows:
        words = context.words + start * stride
    else:
        words = workspace.words
        encode_rows(
            context.quantizer, context.matrix, start, start + count, INT8_OFFSET,
            &workspace.buffers, workspace.words,
        )
    zero_items(workspace.chunk_bounds, n_candidates)
    for i from 0 <= i < count by LANES:
        compress_store_indices(rows + i, ALL_LANES, i)
    pad_row_indices(rows, count)
    for i from 0 <= i < count by TILE_ROWS:
        enqueue_next_tile(&tile.prefetch_queue, words, stride, rows + i, count - i)
        load_tile(tile, &context.packed_candidates, words, stride, rows + i, count - i)
        if tile.n_vectors == TILE_VECTORS:  # the constant lets the compiler unroll
            bound_tile_gains(context, workspace, start + i, masks + i // LANES, TILE_VECTORS)
        else:
            bound_tile_gains(context, workspace, start + i, masks + i // LANES, tile.n_vectors)
    for i in range(n_candidates):
        workspace.gain_bounds[i].upper += vsum(workspace.chunk_bounds[i].upper)
        workspace.gain_bounds[i].error += vsum(workspace.chunk_bounds[i].error)
    workspace.counters.rows_loaded += count
    workspace.counters.pairs_filtered += count * n_candidates


cdef Py_ssize_t rerank_marked_rows(
    const SeedingContext* context, Workspace* workspace, Py_ssize_t chunk, Py_ssize_t candidate
) noexcept nogil:
    """Set `row_indices` and `sq_distances` for the candidate's marked rows; return their count."""
    cdef const stored_mask* masks = get_masks(context, chunk, candidate)
    cdef Py_ssize_t v, count = 0, n_rows = count_chunk_rows(context.chunks, chunk)
    cdef int* rows = workspace.row_indices
    cdef mask marked
    if not has_potential(context.chunks, chunk):
        return 0
    for v in range(ceil_div(n_rows, LANES)):
        marked = masks[v] if context.has_masks else <mask>ALL_LANES
        compress_store_indices(rows + count, marked, v * LANES)
        count += count_lanes(marked)
    while count and rows[count - 1] >= n_rows:
        count -= 1
    compute_pair_sq_distances(
        context.matrix, Pairs(count, chunk * context.chunks.chunk_rows, rows, NULL),
        context.candidate_values + candidate * context.matrix.n_features, workspace.sq_distances,
        workspace.row_buffer,
    )
    return count


cdef void compute_chunk_gains(void* context_pointer, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>context_pointer
    cdef const SeedCandidates* candidates = context.candidates
    cdef Workspace* workspace = context.workspaces[thread]
    cdef Py_ssize_t i, c, row, count, start = chunk * context.chunks.chunk_rows
    cdef const double* closest = context.chunks.closest_dist_sq + start
    cdef double gain
    for c in range(candidates.n_remaining):
        gain, count = 0, rerank_marked_rows(context, workspace, chunk, candidates.remaining[c])
        for i in range(count):
            row = workspace.row_indices[i]
            gain += get_row_weight(context.matrix, start + row) * (
                closest[row] - min(workspace.sq_distances[i], closest[row])
            )
        candidates.gains[chunk * candidates.n_remaining + c] = gain
        # Even an exact filter would leave one candidate, so the first is not counted.
        workspace.counters.pairs_reranked += count if c else 0


cdef void add_first_seed(void* context_pointer, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>context_pointer
    cdef Py_ssize_t start = chunk * context.chunks.chunk_rows
    compute_pair_sq_distances(
        context.matrix, Pairs(count_chunk_rows(context.chunks, chunk), start, NULL, NULL),
        context.candidate_values, context.chunks.closest_dist_sq + start,
        context.workspaces[thread].row_buffer,
    )
    update_chunk_sum(context.chunks, chunk)


cdef void add_next_seed(void* context_pointer, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>context_pointer
    cdef Workspace* workspace = context.workspaces[thread]
    cdef double* closest = context.chunks.closest_dist_sq + chunk * context.chunks.chunk_rows
    cdef const double* sq_distances = workspace.sq_distances
    cdef const int* rows = workspace.row_indices
    cdef Py_ssize_t i, wasted_rerank_count = 0
    cdef Py_ssize_t count = rerank_marked_rows(context, workspace, chunk, context.candidates.best)
    for i in range(count):
        wasted_rerank_count += sq_distances[i] > closest[rows[i]]
        closest[rows[i]] = min(sq_distances[i], closest[rows[i]])
    if count:
        update_chunk_sum(context.chunks, chunk)
    workspace.counters.pairs_reranked += wasted_rerank_count


@cython.final
cdef class QuantizedSeedingState(SeedingState):
    """QuantizedSeedingState(matrix, n_seeds, n_candidates, farthest_first)

    Adding a seed is O(n d n_candidates). Memory is O(n).
    """

    cdef QuantizedMatrix quantized
    cdef list workspace_memory  # for the current encoding
    cdef bint is_allocated
    cdef SeedingContext context
    cdef int n_threads
    cdef Py_ssize_t n_seeds
    cdef bint reverse

    def __init__(
        self, QuantizedMatrix matrix not None, Py_ssize_t n_seeds, Py_ssize_t n_candidates,
        bint farthest_first,
    ):
        if matrix.is_single_pass:
            raise TypeError(
                "`matrix` must be created with centers=None, so that it stores the quantized rows."
            )
        cdef SeedingContext* context = &self.context
        cdef Py_ssize_t n = matrix.matrix.n_rows, d = matrix.matrix.n_features
        # A chunk is one task, so wide rows need short chunks.
        cdef Py_ssize_t chunk_rows = MAX_CHUNK_ROWS
        cdef Py_ssize_t max_values = max(1 << 14, min(n * d // 16, 1 << 20))
        while chunk_rows > get_min_block_rows(&matrix.matrix) and chunk_rows * d > max_values:
            chunk_rows //= 2
        self.initialize(n, matrix.matrix.weights, n_candidates, farthest_first, chunk_rows)
        self.quantized, self.n_seeds = matrix, n_seeds
        self.n_threads = matrix.choose_threads(n_candidates)
        context.matrix, context.quantizer = &matrix.matrix, &matrix.quantizer
        context.chunks, context.candidates = &self.chunks, &self.candidates
        context.chunk_vectors = chunk_rows // LANES
        context.weight_scale = 1 if matrix.weights is None else 1 / matrix.weights.max()
        allocate(self.memory, &context.candidate_values, n_candidates * d)
        allocate(
            self.memory, &context.masks, self.chunks.n_chunks * n_candidates * context.chunk_vectors
        )

    cdef int allocate_workspaces(self) except -1:
        cdef SeedingContext* context = &self.context
        cdef Py_ssize_t thread, n_candidates = self.candidates.capacity
        cdef Workspace* workspace
        cdef list memory = []
        self.workspace_memory, self.is_allocated = memory, False
        self.quantized.store_rows()
        memory.append(self.quantized.row_memory)
        allocate_packed_centers(
            memory, &context.packed_candidates, context.quantizer, n_candidates, n_candidates,
            self.quantized.n_threads,
        )
        allocate_per_thread(memory, &context.workspaces, self.n_threads, 1)
        for thread in range(self.n_threads):
            workspace = context.workspaces[thread]
            allocate_tile(memory, &workspace.tile, &context.packed_candidates)
            allocate(memory, &workspace.chunk_bounds, n_candidates)
            allocate(memory, &workspace.gain_bounds, n_candidates)
            allocate(memory, &workspace.row_indices, self.chunks.chunk_rows + INDEX_PADDING)
            allocate(memory, &workspace.sq_distances, self.chunks.chunk_rows)
            allocate(memory, &workspace.row_buffer, context.matrix.n_features)
            if not self.quantized.stores_rows:
                allocate(
                    memory, &workspace.words, count_words(context.quantizer, self.chunks.chunk_rows)
                )
                allocate_encoding_buffers(
                    memory, &workspace.buffers, context.quantizer, context.matrix
                )
        context.words = self.quantized.rows.words
        context.n_stored_rows = self.quantized.n_stored_rows
        self.is_allocated = True
        return 0

    cdef int prepare_candidates(self) except -1:
        cdef SeedingContext* context = &self.context
        cdef int thread
        if not self.is_allocated or (
            context.packed_candidates.encoded.quantizer.encoding != context.quantizer.encoding
        ):
            self.allocate_workspaces()
        self.copy_candidates(context.matrix, context.candidate_values, context.matrix.n_features)
        for thread in range(self.n_threads):
            context.workspaces[thread].counters = PassCounters(0, 0, 0)
            zero_items(context.workspaces[thread].gain_bounds, self.candidates.capacity)
        if self.candidates.is_first_seed:
            return 0
        pack_centers(&context.packed_candidates, context.candidate_values, 0)
        context.has_masks = context.packed_candidates.is_in_range and is_in_range(
            context.quantizer, self.quantized.l1_deviation
        )
        if context.has_masks:
            self.reverse = not self.reverse
            run_tasks(
                bound_chunk_gains, context, self.chunks.n_chunks, self.n_threads, self.reverse
            )
            self.prune_candidates()
        return 0

    cdef void prune_candidates(self) noexcept:
        """Keep the candidates whose upper bound reaches the largest lower bound on a gain."""
        cdef Workspace** workspaces = self.context.workspaces
        cdef GainBounds* bounds = workspaces[0].gain_bounds
        cdef Py_ssize_t c, thread, n_candidates = self.candidates.n_remaining
        cdef double upper, error, max_lower = 0
        cdef double scaled_deviation = self.quantized.l1_deviation * self.context.quantizer.scale
        for c in range(n_candidates):
            for thread in range(1, self.n_threads):
                bounds[c].upper += workspaces[thread].gain_bounds[c].upper
                bounds[c].error += workspaces[thread].gain_bounds[c].error
            upper, error = bounds[c].upper, bounds[c].error
            max_lower = max(max_lower, upper - error - (upper + error) * GAIN_MARGIN)
        # Weights that underflow float32 omit at most this much of a gain.
        max_lower -= self.chunks.n_rows * 1e-37 * (1 + scaled_deviation) ** 2
        self.candidates.n_remaining = 0
        for c in range(n_candidates):
            self.candidates.remaining[self.candidates.n_remaining] = c
            self.candidates.n_remaining += bounds[c].upper >= max_lower

    cdef int compute_gains(self) except -1:
        return run_tasks(compute_chunk_gains, &self.context, self.chunks.n_chunks, self.n_threads)

    cdef int add_seed(self) except -1:
        cdef PassCounters counters = PassCounters(0, 0, 0)
        cdef int thread
        run_tasks(
            add_first_seed if self.candidates.is_first_seed else add_next_seed, &self.context,
            self.chunks.n_chunks, self.n_threads,
        )
        for thread in range(self.n_threads):
            add_counters(&counters, &self.context.workspaces[thread].counters)
        # Early seeds are nearest to many rows, so their cost is discounted in a long seeding.
        return self.quantized.update_encoding(&counters, 1 + self.n_seeds / 16.0)
