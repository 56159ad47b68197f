"""Approximate assignment among a short list of candidate centers per row, for initialization only.

A row moves by Hartigan's rule. The arithmetic is float32 of a fixed width, so the labels are the
same on every instruction set and for any number of threads.
"""

cimport cython
cimport numpy as cnp
from libc.limits cimport INT_MAX
from libc.math cimport frexp, ldexp, sqrtf

from _kmeans_fast.kernels.approximate.hartigan cimport compare_indices, compute_cost_factors
from _kmeans_fast.kernels.approximate.tile cimport make_key
from _kmeans_fast.kernels.approximate.transform cimport *
from _kmeans_fast.kernels.matrix cimport (
    Matrix, get_prefetch_distance, get_row_weight, prefetch_row, view_matrix,
)
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.fixed_width cimport *
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    CANDIDATE_BATCH = 4
    MAX_CANDIDATES = 8
    MAX_FLOAT_BITS = 0x7F7FFFF8  # with position 0
    MAX_BLOCK_ROWS = 1024
    BATCH_ROWS = 16  # a multiple of LANES
    CENTER_BLOCK_VALUES = 1 << 13

cdef struct Batch:
    # Per row and candidate.
    float[BATCH_ROWS * MAX_CANDIDATES] sq_distances
    float[BATCH_ROWS * MAX_CANDIDATES] cluster_weights
    # Per row.
    unsigned[BATCH_ROWS] list_offsets  # of the row's candidates, from those of the block
    float[BATCH_ROWS] weights
    int[BATCH_ROWS] labels
    int[BATCH_ROWS] runners_up
    float[BATCH_ROWS] gaps

cdef struct CandidateContext:
    Matrix matrix
    Py_ssize_t k
    bint has_missing
    Py_ssize_t n_candidates
    Py_ssize_t block_rows
    Py_ssize_t prefetch_distance
    Py_ssize_t stride  # of the float32 rows and centers, which are padded with zeros
    const int* candidates
    Transform transform
    int* labels
    float* gaps  # the second best distance minus the best, plus `total_shifts` at that time
    int* runners_up
    # Per center.
    Py_ssize_t centers_per_task
    float* centers
    float* previous_means
    float* cluster_weights  # times `unit_weight`
    double unit_weight  # a power of two that keeps weights within float32
    float* total_shifts
    const double* means
    float momentum
    float shift_factor
    # Per thread.
    float** rows
    double** input_buffers


cdef void set_cluster_weights(CandidateContext* context, const double* weights) noexcept nogil:
    cdef Py_ssize_t label
    cdef double max_weight = 1e-300
    cdef int exponent
    for label in range(context.k):
        max_weight = max(max_weight, weights[label])
    frexp(max_weight, &exponent)
    context.unit_weight = ldexp(1, -exponent)
    for label in range(context.k):
        context.cluster_weights[label] = weights[label] * context.unit_weight


cdef void move_centers(void* data, Py_ssize_t task, int thread) noexcept nogil:
    """Set each center to its mean plus `momentum` times the mean's last step."""
    cdef const CandidateContext* context = <CandidateContext*>data
    cdef Py_ssize_t label, j, stride = context.stride, first = task * context.centers_per_task
    cdef float* mean = context.rows[thread]
    cdef float* center
    cdef float* previous
    cdef float extrapolated, momentum = context.momentum
    cdef v8[CANDIDATE_BATCH] sums
    cdef float[CANDIDATE_BATCH] sq_shift
    for label in range(first, min(first + context.centers_per_task, context.k)):
        center, previous = context.centers + label * stride, context.previous_means + label * stride
        convert_row(&context.transform, context.means + label * context.matrix.n_features, mean)
        for j in range(context.matrix.n_features):
            extrapolated = mean[j] + momentum * (mean[j] - previous[j])
            previous[j], mean[j] = mean[j], extrapolated
        zero_items(&sums[0], CANDIDATE_BATCH)
        for j in range(stride // FIXED_LANES):
            add_sq_diffs(sums, mean + j * FIXED_LANES, center + j * FIXED_LANES)
        reduce_four(sums, sq_shift)
        context.total_shifts[label] += context.shift_factor * sqrtf(sq_shift[0])
        copy_items(center, mean, stride)


cdef inline void compute_sq_distances(
    const CandidateContext* context, const float* values, const int* candidates, float* out
) noexcept nogil:
    """Compute the distances to CANDIDATE_BATCH centers."""
    cdef Py_ssize_t i, j, stride = context.stride
    cdef v8[CANDIDATE_BATCH] sums
    cdef (const float*)[CANDIDATE_BATCH] centers
    for i in range(CANDIDATE_BATCH):
        clear_fixed(sums + i)
        centers[i] = context.centers + candidates[i] * stride
    if context.has_missing:
        for j from 0 <= j < stride by FIXED_LANES:
            for i in range(CANDIDATE_BATCH):
                add_observed_sq_diffs(sums + i, values + j, centers[i] + j)
    else:
        for j from 0 <= j < stride by FIXED_LANES:
            for i in range(CANDIDATE_BATCH):
                add_sq_diffs(sums + i, values + j, centers[i] + j)
    reduce_four(sums, out)


cdef inline vi select_candidate(const vf* candidates, vi key, int n_candidates) noexcept nogil:
    cdef vi label = splati(0), position = key & splati(MAX_CANDIDATES - 1)
    cdef int i
    for i in range(n_candidates):
        label = label | (as_int(candidates[i]) & compare_indices(position, splati(i)))
    return label


cdef inline void select_labels(
    Batch* batch, const int* block_candidates, Py_ssize_t first, int n_candidates
) noexcept nogil:
    """Process LANES rows of `batch`, one in each lane."""
    cdef vf[MAX_CANDIDATES] candidates, sq_distances, totals
    cdef vi[MAX_CANDIDATES] keys
    cdef unsigned[LANES] offsets
    cdef vi best_key = splati(MAX_FLOAT_BITS), second_key = best_key
    cdef vi labels = loadi(batch.labels + first)
    cdef vf factors
    cdef int i
    for i in range(LANES):
        offsets[i] = i * n_candidates
    for i from 0 <= i < n_candidates by CANDIDATE_BATCH:
        load_transposed(candidates + i, <float*>block_candidates + i, batch.list_offsets + first)
        load_transposed(sq_distances + i, batch.sq_distances + first * n_candidates + i, offsets)
        load_transposed(totals + i, batch.cluster_weights + first * n_candidates + i, offsets)
    for i in range(n_candidates):
        factors = compute_cost_factors(
            totals[i], load(batch.weights + first), compare_indices(as_int(candidates[i]), labels)
        )
        keys[i] = make_key(sq_distances[i] * factors, splati(i), MAX_CANDIDATES - 1)
        best_key = imin(best_key, keys[i])
    labels = select_candidate(candidates, best_key, n_candidates)
    for i in range(n_candidates):  # the list may repeat the best
        keys[i] = keys[i] | (compare_indices(as_int(candidates[i]), labels) & splati(INT_MAX))
        second_key = imin(second_key, keys[i])
    storei(batch.labels + first, labels)
    storei(batch.runners_up + first, select_candidate(candidates, second_key, n_candidates))
    store(batch.gaps + first, vsqrt(as_float(second_key)) - vsqrt(as_float(best_key)))


cdef inline void assign_rows(
    const CandidateContext* context, Py_ssize_t start, const int* active, Py_ssize_t n_active,
    int n_candidates, int thread,
) noexcept nogil:
    """Each row is loaded one step early, so that its stores complete before they are read."""
    cdef Py_ssize_t first, i, j, row, count, last = n_active - 1
    cdef float* values = context.rows[thread]
    cdef float* next_values = values + context.stride
    cdef double* buffer = context.input_buffers[thread]
    cdef const int* block_candidates = context.candidates + start * n_candidates
    cdef const int* candidates
    cdef Batch batch
    zero_items(&batch, 1)
    load_row(&context.transform, &context.matrix, start + active[0], values, buffer)
    for first from 0 <= first < n_active by BATCH_ROWS:
        count = min(n_active - first, BATCH_ROWS)
        for i in range(count):
            row = start + active[min(first + i + 1 + context.prefetch_distance, last)]
            prefetch_row(&context.matrix, row)
            prefetch(context.candidates + row * n_candidates)
            row = start + active[min(first + i + 1, last)]
            load_row(&context.transform, &context.matrix, row, next_values, buffer)
            row, batch.list_offsets[i] = start + active[first + i], active[first + i] * n_candidates
            candidates = block_candidates + batch.list_offsets[i]
            for j from 0 <= j < n_candidates by CANDIDATE_BATCH:
                compute_sq_distances(
                    context, values, candidates + j, batch.sq_distances + i * n_candidates + j
                )
            for j in range(n_candidates):
                batch.cluster_weights[i * n_candidates + j] = context.cluster_weights[candidates[j]]
            batch.weights[i] = get_row_weight(&context.matrix, row) * context.unit_weight
            batch.labels[i] = context.labels[row]
            values, next_values = next_values, values
        for i from 0 <= i < count by LANES:
            select_labels(&batch, block_candidates, i, n_candidates)
        for i in range(count):
            row = start + active[first + i]
            context.labels[row], context.runners_up[row] = batch.labels[i], batch.runners_up[i]
            context.gaps[row] = batch.gaps[i] + (
                context.total_shifts[batch.labels[i]] + context.total_shifts[batch.runners_up[i]]
            )


cdef Py_ssize_t list_active_rows(
    const CandidateContext* context, Py_ssize_t start, Py_ssize_t count, int* active
) noexcept nogil:
    """List the rows, relative to `start`, whose two best centers have moved by their gap."""
    cdef Py_ssize_t i, n_active = 0, k = context.k, n_whole = count // LANES * LANES
    cdef const float* shifts = context.total_shifts
    cdef const float* gaps = context.gaps + start
    cdef const int* labels = context.labels + start
    cdef const int* runners_up = context.runners_up + start
    cdef mask is_active
    for i from 0 <= i < n_whole by LANES:
        is_active = less_equal(
            load(gaps + i),
            lookup(shifts, loadi(labels + i), k) + lookup(shifts, loadi(runners_up + i), k),
        )
        compress_store_indices(active + n_active, is_active, i)
        n_active += count_lanes(is_active)
    for i in range(n_whole, count):
        active[n_active] = i
        n_active += gaps[i] <= shifts[labels[i]] + shifts[runners_up[i]]
    return n_active


cdef void assign_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef CandidateContext context = (<CandidateContext*>data)[0]
    cdef Py_ssize_t start = block * context.block_rows
    cdef int[MAX_BLOCK_ROWS] active
    cdef Py_ssize_t n_active = list_active_rows(
        &context, start, min(context.block_rows, context.matrix.n_rows - start), active
    )
    if n_active == 0:
        return
    if context.n_candidates == MAX_CANDIDATES:  # a constant count unrolls the loops
        assign_rows(&context, start, active, n_active, MAX_CANDIDATES, thread)
    else:
        assign_rows(&context, start, active, n_active, CANDIDATE_BATCH, thread)


@cython.final
cdef class CandidateAssigner:
    """`candidates` (n, m) lists centers in [0, k) for each row of `X`; `labels` is copied.

    Distances are computed on `(X - offset) * scale`. A row is revisited once the gap between its
    two best distances is below `shift_factor` times the path lengths of those two centers; below
    1 this is a heuristic. An update is O(n + (k + m * rows revisited) d).
    """

    cdef list memory
    cdef CandidateContext context
    cdef int n_threads
    cdef float shift_factor
    cdef readonly cnp.ndarray labels

    def __init__(
        self, cnp.ndarray X, cnp.ndarray weights, cnp.ndarray labels, cnp.ndarray candidates,
        Py_ssize_t k, cnp.ndarray offset, double scale, float shift_factor, int n_threads,
        bint has_missing=False,
    ):
        cdef CandidateContext* context = &self.context
        context.has_missing = has_missing  # whether to skip the NaN in `X`
        self.memory, self.shift_factor = [X, weights, candidates], shift_factor
        context.matrix, context.k = view_matrix(X, weights), k
        cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
        context.n_candidates, context.stride = candidates.shape[1], round_up(d, FIXED_LANES)
        if context.n_candidates not in (CANDIDATE_BATCH, MAX_CANDIDATES):
            raise ValueError(f"Expected 4 or 8 candidates per row, got {context.n_candidates}.")
        context.candidates = get_int32_data(candidates, n * context.n_candidates)
        allocate_transform(self.memory, &context.transform, &context.matrix, scale)
        set_offset(&context.transform, get_float64_data(offset, d))
        context.centers_per_task = ceil_div(CENTER_BLOCK_VALUES, context.stride)
        self.n_threads = choose_thread_count(n_threads, n * (12.0 + d / 4.0))
        context.block_rows = min(<Py_ssize_t>MAX_BLOCK_ROWS, ceil_div(n, 4 * self.n_threads))
        context.prefetch_distance = get_prefetch_distance(&context.matrix)
        self.labels = labels.copy()
        context.labels = get_int32_data(self.labels, n)
        allocate_zeros(self.memory, &context.gaps, n)
        allocate_zeros(self.memory, &context.runners_up, n)
        allocate_zeros(self.memory, &context.centers, k * context.stride)
        allocate_zeros(self.memory, &context.previous_means, k * context.stride)
        allocate_zeros(self.memory, &context.total_shifts, k + LOOKUP_PADDING)
        allocate(self.memory, &context.cluster_weights, k)
        allocate_per_thread(self.memory, &context.input_buffers, self.n_threads, d)
        allocate_per_thread(self.memory, &context.rows, self.n_threads, 2 * context.stride)
        cdef int thread
        for thread in range(self.n_threads):
            zero_items(context.rows[thread], 2 * context.stride)

    def update(self, cnp.ndarray means, cnp.ndarray weights, float momentum):
        """Update `labels`, given their clusters' `means` (k, d) and `weights` (k,).

        The centers are extrapolated by `momentum`, which must be 0 in the first update.
        """
        cdef CandidateContext* context = &self.context
        cdef Py_ssize_t k = context.k
        context.means = get_float64_data(means, k * context.matrix.n_features)
        context.momentum = momentum
        set_cluster_weights(context, get_float64_data(weights, k))
        run_tasks(move_centers, context, ceil_div(k, context.centers_per_task), self.n_threads)
        context.shift_factor = self.shift_factor  # it was 0 for the first move, from the origin
        n_blocks = ceil_div(context.matrix.n_rows, context.block_rows)
        run_tasks(assign_block, context, n_blocks, self.n_threads)
