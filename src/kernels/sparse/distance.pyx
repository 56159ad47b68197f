"""Distances from sparse rows to centers: the expanded form, or direct where that cancels."""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport sqrt

from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.kernels.sparse.norm_tree cimport *
from _kmeans_fast.kernels.sparse.product cimport (
    choose_block_rows, count_panel_vectors, multiply_rows,
)
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport DOUBLE_LANES, LANES

cnp.import_array()

cdef enum:
    PACK_COLUMNS = 256  # per task

cdef struct DistanceContext:
    const CsrMatrix* csr
    NormTrees trees
    Py_ssize_t block_rows
    const int* labels
    double* panels
    void* out
    Candidates* candidates  # per thread


cdef int initialize_context(
    list memory, DistanceContext* context, SparseMatrix matrix, cnp.ndarray centers, int n_threads
) except -1:
    cdef Py_ssize_t k = len(centers), d = matrix.csr.n_features
    context.csr = matrix.get_csr()
    allocate_trees(memory, &context.trees, max(k, 1), d)
    set_centers(&context.trees, centers)
    context.candidates = allocate_candidates(memory, context.csr, k, n_threads)
    n_threads = choose_thread_count(matrix.n_threads, k * (d / 8.0))
    return run_tasks(build_tree, &context.trees, k, n_threads)


cdef void compute_assigned_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const DistanceContext* context = <DistanceContext*>data
    cdef CsrMatrix csr = context.csr[0]
    cdef Candidates candidates = context.candidates[thread]
    cdef Py_ssize_t row, start = block * context.block_rows
    for row in range(start, min(start + context.block_rows, csr.n_rows)):
        (<double*>context.out)[row] = compute_accurate_sq_distance(
            &csr, row, &context.trees, context.labels[row], &candidates
        )


cdef cnp.ndarray compute_assigned(SparseMatrix matrix, cnp.ndarray centers, cnp.ndarray labels):
    cdef list memory = []
    cdef DistanceContext context
    cdef Py_ssize_t n = matrix.csr.n_rows
    cdef int n_threads = matrix.choose_threads(1)
    cdef cnp.ndarray sq_distances = new_vector(n, cnp.NPY_DOUBLE)
    initialize_context(memory, &context, matrix, centers, n_threads)
    context.labels, context.out = get_int32_data(labels, n), cnp.PyArray_DATA(sq_distances)
    context.block_rows = estimate_row_count(context.csr, TASK_NNZ)
    run_tasks(compute_assigned_block, &context, ceil_div(n, context.block_rows), n_threads)
    return sq_distances


def compute_sparse_assigned_sq_distances(
    SparseMatrix matrix not None, cnp.ndarray centers, cnp.ndarray labels
):
    """Return each row's squared distance to centers[label]. O(nnz + n + k d)."""
    return compute_assigned(matrix, centers, labels)


cdef void pack_panels(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const DistanceContext* context = <DistanceContext*>data
    cdef CsrMatrix csr = context.csr[0]
    cdef NormTrees trees = context.trees
    cdef Py_ssize_t first, c, j, width, center, k = trees.k, start = task * PACK_COLUMNS
    cdef double* panel
    for first from 0 <= first < k by PANEL_CENTERS:
        width = count_panel_vectors(k - first, DOUBLE_LANES) * DOUBLE_LANES
        panel = context.panels + first * csr.n_compact_columns
        for c in range(width):
            center = min(first + c, k - 1) * csr.n_features
            for j in range(start, min(start + PACK_COLUMNS, csr.n_compact_columns)):
                panel[j * width + c] = get_center_value(&trees, center + get_column(&csr, j))


cdef double* pack_center_panels(
    list memory, const CsrMatrix* csr, const NormTrees* trees, int n_threads
) except NULL:
    cdef DistanceContext context
    context.csr, context.trees = csr, trees[0]
    allocate(memory, &context.panels, round_up(trees.k, DOUBLE_LANES) * csr.n_compact_columns)
    run_tasks(pack_panels, &context, ceil_div(csr.n_compact_columns, PACK_COLUMNS), n_threads)
    return context.panels


cdef inline void write_distances(
    const DistanceContext* context, Py_ssize_t row, Py_ssize_t first, const double* dots,
    Candidates* candidates, floating* out,
) noexcept nogil:
    """Write one row's distances to the panel of centers that starts at `first`."""
    cdef Py_ssize_t c, count = min(context.trees.k - first, PANEL_CENTERS)
    cdef const double* center_sq_norms = context.trees.sq_norms + first
    cdef double norm_sum, sq_distance, sq_norm = context.csr.sq_norms[row]
    cdef Py_ssize_t has_cancellation = 0
    out += row * context.trees.k
    for c in range(count):
        norm_sum = sq_norm + center_sq_norms[c]
        sq_distance = norm_sum - 2 * dots[c]
        has_cancellation |= sq_distance < MIN_EXPANDED_FRACTION * norm_sum
        out[first + c] = sqrt(sq_distance)
    if not has_cancellation:
        return
    candidates.count = 0
    for c in range(count):
        norm_sum = sq_norm + center_sq_norms[c]
        candidates.labels[candidates.count] = first + c
        candidates.count += norm_sum - 2 * dots[c] < MIN_EXPANDED_FRACTION * norm_sum
    compute_direct_sq_distances(context.csr, row, &context.trees, candidates)
    for c in range(candidates.count):
        out[candidates.labels[c]] = sqrt(candidates.sq_distances[c])


cdef void compute_distance_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const DistanceContext* context = <DistanceContext*>data
    cdef const CsrMatrix* csr = context.csr
    cdef double[LANES * PANEL_CENTERS] tile_dots
    cdef const double* dots
    cdef Candidates candidates = context.candidates[thread]
    cdef Py_ssize_t first, tile, row, k = context.trees.k, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, csr.n_rows)
    for first from 0 <= first < k by PANEL_CENTERS:
        for tile from start <= tile < stop by LANES:
            multiply_rows(
                csr, tile, min(tile + LANES, stop), context.panels + first * csr.n_compact_columns,
                &tile_dots[0], count_panel_vectors(k - first, DOUBLE_LANES),
            )
            for row in range(tile, min(tile + LANES, stop)):
                dots = &tile_dots[(row - tile) * PANEL_CENTERS]
                if csr.is_float32:
                    write_distances(context, row, first, dots, &candidates, <float*>context.out)
                else:
                    write_distances(context, row, first, dots, &candidates, <double*>context.out)


def compute_sparse_distances(SparseMatrix matrix not None, cnp.ndarray centers):
    """Return the (n, k) distances in the rows' dtype, and the L1 deviation of rows and centers.

    O(k (nnz + n + d)).
    """
    cdef list memory = []
    cdef DistanceContext context
    cdef const CsrMatrix* csr = matrix.get_csr()
    cdef Py_ssize_t n = csr.n_rows, k = len(centers)
    cdef int n_threads = matrix.choose_threads(ceil_div(k, DOUBLE_LANES))
    cdef cnp.ndarray out = new_matrix(n, k, cnp.NPY_FLOAT if csr.is_float32 else cnp.NPY_DOUBLE)
    initialize_context(memory, &context, matrix, centers, n_threads)
    context.out = cnp.PyArray_DATA(out)
    context.panels = pack_center_panels(memory, csr, &context.trees, n_threads)
    context.block_rows = choose_block_rows(csr, k, n_threads)
    run_tasks(compute_distance_block, &context, ceil_div(n, context.block_rows), n_threads)
    return out, matrix.l1_deviation + sum_center_norms(&context.trees)
