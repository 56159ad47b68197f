"""The binary tree of bisecting k-means: partitioning the rows of a node, and finding leaves."""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport fabs

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.matrix cimport Matrix, check_row_index, fetch_rows, view_matrix
from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.kernels.sparse.norm_tree cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 256

cdef struct DescentContext:
    Matrix matrix
    const double* centers  # [split][child][feature]
    const int* children  # [split][child]
    int* labels
    double* totals  # per block, of the squared distances
    double** row_buffers  # per thread

cdef struct SparseSplitContext:
    const CsrMatrix* csr
    NormTrees trees
    const Py_ssize_t* rows
    Py_ssize_t n_rows
    Py_ssize_t block_rows
    int* sides
    Candidates* candidates  # per thread


def partition_indices(cnp.ndarray indices, cnp.ndarray labels):
    """Stably move the `indices` that have label 0 to the front, in place; return their count."""
    cdef Py_ssize_t i, n_left = 0, n = len(indices)
    cdef Py_ssize_t* values = get_intp_data(indices, n)
    cdef const int* sides = get_int32_data(labels, n)
    cdef list memory = []
    cdef Py_ssize_t* right = NULL
    allocate(memory, &right, n)
    with nogil:
        for i in range(n):  # writing to both sides avoids an unpredictable branch
            right[i - n_left] = values[i]
            values[n_left] = values[i]
            n_left += sides[i] == 0
        copy_items(values + n_left, right, n - n_left)
    return n_left


cdef inline double descend_one_level(
    const DescentContext* context, const floating* row, int* node
) noexcept nogil:
    """Replace `node` by its nearer child, and return the squared distance to that child."""
    cdef Py_ssize_t d = context.matrix.n_features
    cdef const double* centers = context.centers + 2 * d * node[0]
    cdef Py_ssize_t j, tail = (d - 1) // DOUBLE_LANES
    cdef vd values = load_row_vector(row, tail, d)
    cdef vd left_diffs = values - load_row_vector(centers, tail, d)
    cdef vd right_diffs = values - load_row_vector(centers + d, tail, d)
    cdef vd left_sums = left_diffs * left_diffs, right_sums = right_diffs * right_diffs
    for j from 0 <= j < tail * DOUBLE_LANES by DOUBLE_LANES:
        values = load_as_doubles(row + j)
        left_diffs, right_diffs = values - loadd(centers + j), values - loadd(centers + d + j)
        left_sums = left_sums + left_diffs * left_diffs
        right_sums = right_sums + right_diffs * right_diffs
    cdef double left = vsumd(left_sums), right = vsumd(right_sums)
    # These sums have the terms of the direct distances, so only their order can decide a near-tie.
    if not fabs(left - right) > 2.3e-16 * d * (left + right):
        left = compute_sq_distance(row, centers, d)
        right = compute_sq_distance(row, centers + d, d)
    node[0] = context.children[2 * node[0] + (right < left)]
    return min(left, right)


cdef void descend_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef DescentContext context = (<DescentContext*>data)[0]  # a local copy stays in registers
    cdef Py_ssize_t i, row, n_remaining, start = block * BLOCK_ROWS
    cdef Py_ssize_t count = min(context.matrix.n_rows - start, BLOCK_ROWS), n_active = count
    cdef int* nodes = context.labels + start
    cdef int[BLOCK_ROWS] active_rows
    cdef double* buffer = context.row_buffers[thread]
    cdef const void* values
    cdef double total = 0
    for i in range(count):
        active_rows[i], nodes[i] = i, 0
    # Level by level, because the steps of one row form a dependency chain.
    while n_active:
        n_remaining = 0
        for i in range(n_active):
            row = active_rows[i]
            values = fetch_rows(&context.matrix, start + row, 1, buffer)
            if context.matrix.is_float32:
                total += descend_one_level(&context, <const float*>values, nodes + row)
            else:
                total += descend_one_level(&context, <const double*>values, nodes + row)
            active_rows[n_remaining] = row
            n_remaining += nodes[row] > 0
        n_active = n_remaining
    for i in range(count):
        nodes[i] = ~nodes[i]
    context.totals[block] = total


def descend_tree(cnp.ndarray X, cnp.ndarray centers, cnp.ndarray children, int n_threads):
    """Return each row's leaf, and the sum of the squared distances on all paths. O(n d depth).

    Split s has the two centers centers[s]. Each of children[s] is a later split, or ~label.
    """
    cdef list memory = []
    cdef DescentContext context
    context.matrix = view_matrix(X, None)
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    cdef Py_ssize_t n_splits = len(children), n_blocks = ceil_div(n, BLOCK_ROWS)
    cdef cnp.ndarray labels = new_vector(n, cnp.NPY_INT32)
    cdef cnp.ndarray totals = new_vector(n_blocks, cnp.NPY_DOUBLE)
    n_threads = choose_thread_count(n_threads, n * (32.0 + d))
    context.centers = get_float64_data(centers, 2 * max(1, n_splits) * d)
    context.children = get_int32_data(children, 2 * n_splits)
    context.labels = <int*>cnp.PyArray_DATA(labels)
    context.totals = <double*>cnp.PyArray_DATA(totals)
    allocate_per_thread(memory, &context.row_buffers, n_threads, d)
    run_tasks(descend_block, &context, n_blocks, n_threads)
    return labels, totals.sum()


cdef void split_sparse_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const SparseSplitContext* context = <SparseSplitContext*>data
    cdef CsrMatrix csr = context.csr[0]
    cdef NormTrees trees = context.trees
    cdef Candidates candidates = context.candidates[thread]
    cdef const double* centers = <const double*>trees.centers
    cdef Py_ssize_t i, row, entry, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, context.n_rows)
    cdef double left, right, diff, error, norm_sum = trees.sq_norms[0] + trees.sq_norms[1]
    candidates.count, candidates.labels[0], candidates.labels[1] = 2, 0, 1
    csr.compact_indices = csr.indices  # for prefetching
    for i in range(start, stop):
        prefetch_row_entries(&csr, context.rows[min(i + 4, stop - 1)])
        row, left, right = context.rows[i], 0, 0
        for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
            left += get_value(&csr, entry) * centers[csr.indices[entry]]
            right += get_value(&csr, entry) * centers[csr.n_features + csr.indices[entry]]
        diff = (trees.sq_norms[1] - 2 * right) - (trees.sq_norms[0] - 2 * left)
        error = get_expanded_error(&csr, row) * (2 * csr.sq_norms[row] + norm_sum)
        if not fabs(diff) > error + 2 * UNDERFLOW_ERROR:
            compute_direct_sq_distances(&csr, row, &trees, &candidates)
            diff = candidates.sq_distances[1] - candidates.sq_distances[0]
        context.sides[i] = diff < 0


def split_sparse_rows(SparseMatrix matrix not None, cnp.ndarray indices, cnp.ndarray centers):
    """Return the nearer of two float64 `centers` for the rows at `indices`. O(their nnz + d)."""
    cdef list memory = []
    cdef SparseSplitContext context
    cdef const CsrMatrix* csr = matrix.get_csr()
    cdef Py_ssize_t i, n = len(indices)
    cdef cnp.ndarray sides = new_vector(n, cnp.NPY_INT32)
    cdef int n_threads = matrix.choose_threads(2.0 * n / csr.n_rows)
    context.csr, context.rows, context.n_rows = csr, get_intp_data(indices, n), n
    for i in range(n):
        check_row_index(context.rows[i], csr.n_rows)
    get_float64_data(centers, 2 * csr.n_features)
    allocate_trees(memory, &context.trees, 2, csr.n_features)
    set_centers(&context.trees, centers)
    run_tasks(
        build_tree, &context.trees, 2, choose_thread_count(matrix.n_threads, csr.n_features / 4.0)
    )
    context.candidates = allocate_candidates(memory, csr, 2, n_threads)
    context.sides = <int*>cnp.PyArray_DATA(sides)
    context.block_rows = estimate_row_count(csr, TASK_NNZ // 4)
    run_tasks(split_sparse_block, &context, ceil_div(n, context.block_rows), n_threads)
    return sides
