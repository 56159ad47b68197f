"""Scales rows to unit Euclidean norm."""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY, sqrt

from _kmeans_fast.kernels.matrix cimport Matrix, copy_row, fetch_rows, get_row_address, view_matrix
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef struct NormalizeContext:
    Matrix matrix
    void* out
    bint to_float32
    double* sq_norms
    double** row_buffers  # per thread
    double** window_buffers
    Py_ssize_t block_rows
    Py_ssize_t window_rows

cdef struct SparseContext:
    void* values
    bint is_float32
    const Py_ssize_t* indptr
    Py_ssize_t n_rows
    Py_ssize_t block_rows
    double* l1_norms


cdef inline void write_scaled_row(
    const NormalizeContext* context, Py_ssize_t row, const floating* values, double factor
) noexcept nogil:
    cdef Py_ssize_t j, d = context.matrix.n_features
    # With the fields in the loops, a store could alias them, which prevents vectorization.
    cdef float* floats = <float*>context.out + row * d
    cdef double* doubles = <double*>context.out + row * d
    if context.to_float32:
        for j in range(d):
            floats[j] = <float>(values[j] * factor)
    else:
        for j in range(d):
            doubles[j] = values[j] * factor


cdef void normalize_extreme_row(
    const NormalizeContext* context, Py_ssize_t row, double* values
) noexcept nogil:
    """Normalize a row whose squared norm overflows, underflows or is zero, by rescaling it."""
    cdef Py_ssize_t j, d = context.matrix.n_features
    cdef double factor = 1e200 if context.sq_norms[row] < 1 else 1e-200
    copy_row(&context.matrix, row, values)
    for j in range(d):
        values[j] *= factor
    cdef double sq_norm = compute_sq_norm(values, d)
    context.sq_norms[row] = sq_norm
    write_scaled_row(context, row, values, 1 / sqrt(sq_norm) if sq_norm > 0 else 0)


cdef inline void normalize_window(
    const NormalizeContext* context, const floating* rows, Py_ssize_t start, Py_ssize_t count,
    double* row_buffer,
) noexcept nogil:
    """Separate loops let the CPU pipeline the sums, square roots and products of the rows."""
    cdef Py_ssize_t i, d = context.matrix.n_features
    cdef double* sq_norms = context.sq_norms + start
    cdef double[MAX_WINDOW_ROWS] factors
    for i in range(count):
        sq_norms[i] = compute_sq_norm(rows + i * d, d)
    for i in range(count):
        factors[i] = 1 / sqrt(sq_norms[i])
    for i in range(count):
        if 1e-200 < sq_norms[i] < 1e200:
            write_scaled_row(context, start + i, rows + i * d, factors[i])
        else:
            normalize_extreme_row(context, start + i, row_buffer)


cdef void normalize_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const NormalizeContext* context = <NormalizeContext*>data
    cdef Py_ssize_t count, row = block * context.block_rows
    cdef Py_ssize_t stop = min(row + context.block_rows, context.matrix.n_rows)
    cdef const void* rows
    while row < stop:
        count = min(context.window_rows, stop - row)
        rows = fetch_rows(&context.matrix, row, count, context.window_buffers[thread])
        if context.matrix.is_float32:
            normalize_window(context, <const float*>rows, row, count, context.row_buffers[thread])
        else:
            normalize_window(context, <const double*>rows, row, count, context.row_buffers[thread])
        row += count


cdef void normalize_centers(
    const Matrix* centers, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    cdef double[MAX_WINDOW_ROWS] sq_norms
    cdef Py_ssize_t i, d = centers.n_features
    cdef NormalizeContext context
    context.matrix, context.out, context.to_float32 = centers[0], out, False
    context.matrix.data, context.sq_norms = get_row_address(centers, start), sq_norms
    cdef const void* rows = context.matrix.data
    # The last row of `out` is written last, so it serves as the row buffer.
    if centers.is_float32:
        normalize_window(&context, <const float*>rows, 0, count, out + (count - 1) * d)
    else:
        normalize_window(&context, <const double*>rows, 0, count, out + (count - 1) * d)
    for i in range(count):
        if sq_norms[i] == 0:
            out[i * d] = 1


def normalize_rows(cnp.ndarray X, bint to_float32, int n_threads):
    """Return the rows at unit norm (a zero row stays zero), and their squared norms. O(n d).

    A squared norm outside (1e-200, 1e200) is that of a rescaled row, so it is 0 only for a zero
    row, and finite for every finite row.
    """
    cdef list memory = []
    cdef NormalizeContext context
    context.matrix, context.to_float32 = view_matrix(X, None), to_float32
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    cdef cnp.ndarray out = new_matrix(n, d, cnp.NPY_FLOAT if to_float32 else cnp.NPY_DOUBLE)
    cdef cnp.ndarray sq_norms = new_vector(n, cnp.NPY_DOUBLE)
    n_threads = choose_thread_count(n_threads, n * (16.0 + d))
    context.out, context.sq_norms = cnp.PyArray_DATA(out), <double*>cnp.PyArray_DATA(sq_norms)
    context.block_rows = ceil_div(1 << 15, d)
    context.window_rows = min(ceil_div(1 << 11, d), <Py_ssize_t>MAX_WINDOW_ROWS)
    allocate_per_thread(memory, &context.row_buffers, n_threads, d)
    allocate_per_thread(memory, &context.window_buffers, n_threads, context.window_rows * d)
    run_tasks(normalize_block, &context, ceil_div(n, context.block_rows), n_threads)
    return out, sq_norms


cdef inline double normalize_values(floating* values, Py_ssize_t count) noexcept nogil:
    """Return the L1 norm. The normalized values do not depend on their order."""
    cdef Py_ssize_t j, n_vectors = ceil_div(count, DOUBLE_LANES)
    cdef vd terms, rounded, high = splatd(0), low = high, l1_norms = high, negated_maxima = high
    for j in range(n_vectors):
        terms = vabsd(load_row_vector(values, j, count))
        l1_norms = l1_norms + terms
        negated_maxima = select_lessd(-terms, negated_maxima, -terms, negated_maxima)
    cdef double l1_norm = vsumd(l1_norms), largest = -reduce_mind(negated_maxima)
    if not 0 < l1_norm < INFINITY:
        return l1_norm
    # Adding a shift rounds a square in [0, 1] to a grid on which sums are exact, so associative.
    cdef double capacity = 256
    while capacity < count:
        capacity *= 16
    cdef vd high_shift = splatd(3 * capacity)
    cdef vd low_shift = splatd(3 * capacity * capacity / (1LL << 51))
    for j in range(n_vectors):
        terms = load_row_vector(values, j, count) / splatd(largest)
        terms = terms * terms
        rounded = (terms + high_shift) - high_shift
        high, low = high + rounded, low + (((terms - rounded) + low_shift) - low_shift)
    cdef double norm = sqrt(vsumd(high) + vsumd(low))
    for j in range(count):
        values[j] = <floating>(values[j] / largest / norm)
    return l1_norm


cdef void normalize_sparse_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const SparseContext* context = <SparseContext*>data
    cdef Py_ssize_t row, first, count, start = block * context.block_rows
    for row in range(start, min(start + context.block_rows, context.n_rows)):
        first, count = context.indptr[row], context.indptr[row + 1] - context.indptr[row]
        if context.is_float32:
            context.l1_norms[row] = normalize_values(<float*>context.values + first, count)
        else:
            context.l1_norms[row] = normalize_values(<double*>context.values + first, count)


def normalize_sparse_rows(cnp.ndarray values, cnp.ndarray indptr, int n_threads=1):
    """Scale the float `values` of a CSR matrix in place to unit rows; return their L1 norms."""
    cdef Py_ssize_t row, n = len(indptr) - 1, nnz = len(values)
    cdef bint is_float32 = cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT
    cdef cnp.ndarray l1_norms = new_vector(n, cnp.NPY_DOUBLE)
    cdef SparseContext context = SparseContext(
        get_array_data(values, cnp.NPY_FLOAT if is_float32 else cnp.NPY_DOUBLE, nnz), is_float32,
        get_intp_data(indptr, n + 1), n, 1 + (n << 13) // (nnz + 8 * n + 1),
        <double*>cnp.PyArray_DATA(l1_norms),
    )
    for row in range(n):
        if not 0 <= context.indptr[row] <= context.indptr[row + 1] <= nnz:
            raise ValueError(f"indptr is invalid at row {row}.")
    run_tasks(
        normalize_sparse_block, &context, ceil_div(n, context.block_rows),
        choose_thread_count(n_threads, 2 * nnz + 32.0 * n),
    )
    return l1_norms
