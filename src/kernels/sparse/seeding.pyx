"""The distance passes of seeding on sparse rows.

A candidate is a sparse row too, so its dot products read only its own columns. The rows are
partitioned, and each partition is stored in CSC order. A column that is nonzero in at least half
of a partition's rows is stored dense, so that its loop vectorizes.
"""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY

from _kmeans_fast.kernels.seeding cimport (
    MAX_CHUNK_ROWS, ChunkSums, SeedCandidates, SeedingState, update_chunk_sum,
)
from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.kernels.sparse.norm_tree cimport MIN_EXPANDED_FRACTION
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport run_tasks
from _kmeans_fast.simd.vector cimport *


cdef enum:
    PARTITION_NNZ = 1 << 16  # a partition stays in the L2 cache between candidates

cdef struct Workspace:
    # Both are zero between tasks.
    double* sq_distances  # per row of a partition; holds the dot products first
    double* diffs  # per compact column

cdef struct SeedingContext:
    const CsrMatrix* csr
    const ChunkSums* chunks
    const SeedCandidates* candidates
    Py_ssize_t partition_rows  # a multiple of MAX_CHUNK_ROWS
    # The CSC arrays. With its dense columns, a partition takes at most twice its nnz.
    Py_ssize_t* indptr  # (n_partitions, n_compact_columns + 1)
    int* rows  # relative to the partition
    void* values
    Workspace* workspaces  # per thread


cdef inline Py_ssize_t count_partition_rows(
    const SeedingContext* context, Py_ssize_t partition
) noexcept nogil:
    return min(context.partition_rows, context.csr.n_rows - partition * context.partition_rows)


cdef inline void transpose_entries(
    const SeedingContext* context, Py_ssize_t partition, const floating* values
) noexcept nogil:
    cdef CsrMatrix csr = context.csr[0]
    cdef int* rows = context.rows
    cdef floating* out = <floating*>context.values
    cdef Py_ssize_t row, entry, j, count, start = partition * context.partition_rows
    cdef Py_ssize_t n_rows = count_partition_rows(context, partition), stop = start + n_rows
    cdef Py_ssize_t offset = 2 * get_row_start(csr.indptr, start)
    cdef Py_ssize_t* indptr = context.indptr + partition * (csr.n_compact_columns + 1)
    cdef Py_ssize_t* cursors = indptr + 1  # each ends at the start of the next column
    zero_items(cursors, csr.n_compact_columns)
    for entry in range(get_row_start(csr.indptr, start), get_row_start(csr.indptr, stop)):
        cursors[csr.compact_indices[entry]] += 1
    indptr[0] = offset
    for j in range(csr.n_compact_columns):
        count, cursors[j] = cursors[j], offset
        if 2 * count >= n_rows:
            zero_items(out + offset, n_rows)
            count, cursors[j] = n_rows, ~offset  # a negative cursor marks a dense column
        offset += count
    for row in range(start, stop):
        for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
            offset = cursors[csr.compact_indices[entry]]
            if offset < 0:
                out[~offset + row - start] = values[entry]
            else:
                cursors[csr.compact_indices[entry]] = offset + 1
                rows[offset], out[offset] = row - start, values[entry]
    for j in range(csr.n_compact_columns):
        if cursors[j] < 0:
            cursors[j] = ~cursors[j] + n_rows


cdef void transpose_partition(void* data, Py_ssize_t partition, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>data
    if context.csr.is_float32:
        transpose_entries(context, partition, <const float*>context.csr.values)
    else:
        transpose_entries(context, partition, <const double*>context.csr.values)


cdef inline void add_products(
    const SeedingContext* context, Py_ssize_t partition, Py_ssize_t candidate,
    const floating* values, double* dots,
) noexcept nogil:
    cdef const CsrMatrix* csr = context.csr
    cdef const Py_ssize_t* indptr = context.indptr + partition * (csr.n_compact_columns + 1)
    cdef const int* rows = context.rows
    cdef Py_ssize_t entry, i, first, stop, n_rows = count_partition_rows(context, partition)
    cdef double value
    for entry in range(get_row_start(csr.indptr, candidate), get_row_stop(csr.indptr, candidate)):
        value = get_value(csr, entry)
        first, stop = indptr[csr.compact_indices[entry]], indptr[csr.compact_indices[entry] + 1]
        if stop - first == n_rows:
            for i in range(n_rows):
                dots[i] += value * values[first + i]
        else:
            for i in range(first, stop):
                dots[rows[i]] += value * values[i]


cdef void compute_dots(
    const SeedingContext* context, Py_ssize_t partition, Py_ssize_t candidate, double* dots
) noexcept nogil:
    if context.csr.is_float32:
        add_products(context, partition, candidate, <const float*>context.values, dots)
    else:
        add_products(context, partition, candidate, <const double*>context.values, dots)


cdef void convert_dots_to_sq_distances(
    const CsrMatrix* csr, Py_ssize_t start, Py_ssize_t count, Py_ssize_t candidate, double* dots,
    double* diffs,
) noexcept nogil:
    cdef const double* sq_norms = csr.sq_norms + start
    cdef double norm_sum, sq_norm = csr.sq_norms[candidate]
    cdef Py_ssize_t i, has_cancellation = 0
    for i in range(count):
        norm_sum = sq_norm + sq_norms[i]
        dots[i] = norm_sum - 2 * dots[i]
        has_cancellation |= dots[i] < MIN_EXPANDED_FRACTION * norm_sum
    for i in range(count if has_cancellation else 0):
        if dots[i] < MIN_EXPANDED_FRACTION * (sq_norm + sq_norms[i]):
            dots[i] = compute_row_pair_sq_distance(csr, start + i, candidate, diffs)


cdef void compute_partition_gains(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>data
    cdef const CsrMatrix* csr = context.csr
    cdef Py_ssize_t n_candidates = context.candidates.n_remaining
    cdef Py_ssize_t partition = task // n_candidates, c = task % n_candidates
    cdef Py_ssize_t i, start, count, first = partition * context.partition_rows
    cdef Py_ssize_t stop = first + count_partition_rows(context, partition)
    cdef Py_ssize_t candidate = context.candidates.rows[c]
    cdef const double* closest = context.chunks.closest_dist_sq
    cdef double* sq_distances = context.workspaces[thread].sq_distances
    cdef double* diffs = context.workspaces[thread].diffs
    cdef VectorSum total
    cdef vd gain
    compute_dots(context, partition, candidate, sq_distances)
    for start from first <= start < stop by MAX_CHUNK_ROWS:
        count, total = min(stop - start, MAX_CHUNK_ROWS), zero_sum()
        convert_dots_to_sq_distances(csr, start, count, candidate, sq_distances, diffs)
        for i from 0 <= i < count by DOUBLE_LANES:
            gain = loadd(closest + start + i) - loadd(sq_distances + i)
            gain = gain + vabsd(gain)  # twice the positive part
            if csr.weights != NULL:
                gain = gain * load_partial(csr.weights + start + i, min(count - i, DOUBLE_LANES))
            total = add_terms(total, gain)
            stored(sq_distances + i, splatd(0))
        context.candidates.gains[start // MAX_CHUNK_ROWS * n_candidates + c] = reduce_sum(total) / 2
        sq_distances += MAX_CHUNK_ROWS


cdef void add_seed_to_partition(void* data, Py_ssize_t partition, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>data
    cdef Py_ssize_t i, start, count, first = partition * context.partition_rows
    cdef Py_ssize_t stop = first + count_partition_rows(context, partition)
    cdef Py_ssize_t seed = context.candidates.rows[context.candidates.best]
    cdef double* closest = context.chunks.closest_dist_sq
    cdef double* sq_distances = context.workspaces[thread].sq_distances
    cdef double* diffs = context.workspaces[thread].diffs
    compute_dots(context, partition, seed, sq_distances)
    for start from first <= start < stop by MAX_CHUNK_ROWS:
        count = min(stop - start, MAX_CHUNK_ROWS)
        convert_dots_to_sq_distances(context.csr, start, count, seed, sq_distances, diffs)
        for i in range(count):
            closest[start + i], sq_distances[i] = min(sq_distances[i], closest[start + i]), 0
        update_chunk_sum(context.chunks, start // MAX_CHUNK_ROWS)
        sq_distances += MAX_CHUNK_ROWS


@cython.final
cdef class SparseSeedingState(SeedingState):
    """SparseSeedingState(matrix, n_candidates, farthest_first)

    A candidate costs O(n + nnz of its columns). Memory is O(nnz + n + d).
    """

    cdef SeedingContext context
    cdef Py_ssize_t n_partitions
    cdef int n_threads

    def __init__(self, SparseMatrix matrix not None, Py_ssize_t n_candidates, bint farthest_first):
        cdef SeedingContext* context = &self.context
        cdef const CsrMatrix* csr = matrix.get_csr()
        cdef Py_ssize_t row, thread, n_columns = csr.n_compact_columns
        self.initialize(csr.n_rows, csr.weights, n_candidates, farthest_first)
        cdef list memory = self.memory
        memory.append(matrix)
        self.n_threads = matrix.choose_threads(0.25)
        for row in range(csr.n_rows):
            self.chunks.closest_dist_sq[row] = INFINITY
        # Each partition has an indptr of all columns, which must be small relative to its nnz.
        self.n_partitions = 1 + csr.nnz // max(PARTITION_NNZ, 32 * n_columns)
        self.n_partitions = round_up(self.n_partitions, self.n_threads)
        context.csr, context.chunks, context.candidates = csr, &self.chunks, &self.candidates
        context.partition_rows = ceil_div(self.chunks.n_chunks, self.n_partitions) * MAX_CHUNK_ROWS
        self.n_partitions = ceil_div(csr.n_rows, context.partition_rows)
        allocate(memory, &context.indptr, self.n_partitions * (n_columns + 1))
        allocate(memory, &context.rows, 2 * csr.nnz)
        context.values = allocate_bytes(memory, 2 * csr.nnz * get_float_size(csr.is_float32), False)
        allocate(memory, &context.workspaces, self.n_threads)
        for thread in range(self.n_threads):
            allocate_zeros(memory, &context.workspaces[thread].sq_distances, context.partition_rows)
            allocate_zeros(memory, &context.workspaces[thread].diffs, n_columns)
        run_tasks(transpose_partition, context, self.n_partitions, self.n_threads)

    cdef int compute_gains(self) except -1:
        cdef Py_ssize_t n_tasks = self.n_partitions * self.candidates.n_remaining
        return run_tasks(compute_partition_gains, &self.context, n_tasks, self.n_threads)

    cdef int add_seed(self) except -1:
        return run_tasks(add_seed_to_partition, &self.context, self.n_partitions, self.n_threads)
