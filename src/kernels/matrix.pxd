"""A view of a dense matrix, read in place whatever its dtype and strides."""

cimport numpy as cnp

from _kmeans_fast.runtime.memory cimport (
    CACHE_LINE, ceil_div, get_float64_data, prefetch, prefetch_range,
)

ctypedef void (*Converter)(const char*, const Matrix*, Py_ssize_t, void*) noexcept nogil

cdef struct Matrix:
    const char* data
    Py_ssize_t n_rows
    Py_ssize_t n_features
    Py_ssize_t row_stride  # in bytes
    Py_ssize_t column_stride
    Py_ssize_t item_size
    Converter convert  # NULL for C-contiguous float32 or float64
    bint is_float32  # rows are fetched as float32, which represents every value of the dtype
    const double* weights  # NULL for all ones

# The caller keeps `X` and `weights` alive.
cdef Matrix view_matrix(cnp.ndarray X, cnp.ndarray weights) except *

# A view that needs no conversion, valid only for rows [row, row + count), which keep their indices.
cdef Matrix fetch_window(
    const Matrix* matrix, Py_ssize_t row, Py_ssize_t count, void* buffer
) noexcept nogil

# Converts one row to float64.
cdef void copy_row(const Matrix* matrix, Py_ssize_t row, double* out) noexcept nogil


cdef inline Matrix view_centers(const double* centers, Py_ssize_t k, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t size = sizeof(double)
    return Matrix(<const char*>centers, k, d, size * d, size, size, NULL, False, NULL)


cdef inline const double* get_centers_data(cnp.ndarray centers, Py_ssize_t n_features) except NULL:
    return get_float64_data(centers, max(1, len(centers)) * n_features)


cdef inline int check_row_index(Py_ssize_t row, Py_ssize_t n_rows) except -1:
    if not 0 <= row < n_rows:
        raise IndexError(f"Row index {row} is out of range for n_rows={n_rows}.")
    return 0


cdef inline const char* get_row_address(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    return <const char*>(<size_t>matrix.data + row * matrix.row_stride)


cdef inline double get_row_weight(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    return 1.0 if matrix.weights == NULL else matrix.weights[row]


cdef inline const void* fetch_rows(
    const Matrix* matrix, Py_ssize_t row, Py_ssize_t count, void* buffer
) noexcept nogil:
    """Return `count` consecutive rows as contiguous floats (if `is_float32`) or doubles.

    They are copied to `buffer`, of `count * n_features` doubles, only if they need conversion.
    """
    cdef const char* start = get_row_address(matrix, row)
    if matrix.convert == NULL:
        return start
    cdef Matrix copy = matrix[0]  # the caller's struct does not escape, and stays in registers
    matrix.convert(start, &copy, count, buffer)
    return buffer


cdef inline void prefetch_row(const Matrix* matrix, Py_ssize_t row) noexcept nogil:
    """`row` may be out of range."""
    cdef const char* start = get_row_address(matrix, row)
    cdef Py_ssize_t j
    if matrix.column_stride != matrix.item_size:
        for j in range(matrix.n_features if matrix.n_features <= 32 else 0):
            prefetch(start + j * matrix.column_stride)
    elif matrix.n_features * matrix.item_size <= CACHE_LINE:
        prefetch(start)
        prefetch(start + CACHE_LINE - 1)  # a masked load waits for this cache line too
    else:
        prefetch_range(start, matrix.n_features * matrix.item_size)


cdef inline Py_ssize_t count_row_cache_lines(const Matrix* matrix) noexcept nogil:
    cdef Py_ssize_t step = max(1, matrix.column_stride, -matrix.column_stride)
    return ceil_div(matrix.n_features * min(step, <Py_ssize_t>CACHE_LINE), CACHE_LINE)


cdef inline Py_ssize_t get_prefetch_distance(const Matrix* matrix) noexcept nogil:
    """Return how many rows ahead a loop should prefetch."""
    return 1 + 48 // count_row_cache_lines(matrix)


cdef inline Py_ssize_t get_window_rows(const Matrix* matrix) noexcept nogil:
    """Return how many rows to convert at a time: whole cache lines of each column, within L1."""
    return 16 * max(1, 128 // matrix.n_features)


cdef inline Py_ssize_t get_window_size(const Matrix* matrix) noexcept nogil:
    """Return the length, in doubles, of the buffer for `get_window_rows` rows."""
    cdef Py_ssize_t n_rows = 0 if matrix.convert == NULL else get_window_rows(matrix)
    return matrix.n_features * min(n_rows, matrix.n_rows)
