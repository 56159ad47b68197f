"""Conversion of rows from any numeric dtype and strides to contiguous float32 or float64."""

cimport numpy as cnp
from cython cimport floating

from _kmeans_fast.runtime.memory cimport copy_items, get_float_size, get_optional_float64_data

cnp.import_array()

cdef extern from *:
    """
    typedef struct { unsigned short bits; } half;
    static inline float half_to_float(half value) {
        union { unsigned bits; float number; } result = {(value.bits & 0x7fffu) << 13};
        result.number *= 0x1p112f;  /* the difference of the exponent biases */
        if ((value.bits & 0x7c00) == 0x7c00) result.bits |= 0x7f800000u;
        result.bits |= (value.bits & 0x8000u) << 16;
        return result.number;
    }
    """
    ctypedef struct half:
        pass
    float half_to_float(half) nogil

ctypedef fused number:
    double
    float
    half
    cnp.int8_t
    cnp.uint8_t
    cnp.int16_t
    cnp.uint16_t
    cnp.int32_t
    cnp.uint32_t
    cnp.int64_t
    cnp.uint64_t


cdef inline void convert_value(const number* source, floating* out) noexcept nogil:
    if number is half:
        out[0] = half_to_float(source[0])
    else:
        out[0] = <floating>source[0]


cdef inline void convert_values(
    const number* source, Py_ssize_t step, Py_ssize_t count, floating* out
) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(count):
        convert_value(source + j * step, out + j)


cdef inline void convert_block(
    const number* source, const Matrix* matrix, Py_ssize_t count, floating* out
) noexcept nogil:
    cdef Py_ssize_t i, j, d = matrix.n_features
    cdef Py_ssize_t row_step = matrix.row_stride // <Py_ssize_t>sizeof(number)
    cdef Py_ssize_t column_step = matrix.column_stride // <Py_ssize_t>sizeof(number)
    cdef Py_ssize_t max_prefetched_stride = CACHE_LINE * min(count_row_cache_lines(matrix) + 1, 16)
    # Prefetch the next `count` rows, unless most of that range is between the rows.
    if count > 1 and row_step > 1 and matrix.row_stride <= max_prefetched_stride:
        prefetch_range(source + count * row_step, count * matrix.row_stride)
    if column_step == 1 and row_step == d:
        convert_values(source, 1, count * d, out)
    elif row_step == column_step * d:
        convert_values(source, column_step, count * d, out)
    elif row_step == 1 and count > 1:
        for j in range(d):
            prefetch_range(source + j * column_step + count, count * sizeof(number))
            for i in range(count):
                convert_value(source + j * column_step + i, out + i * d + j)
    else:
        for i in range(count):
            if column_step == 1:  # a constant step lets the compiler vectorize
                convert_values(source + i * row_step, 1, d, out + i * d)
            else:
                convert_values(source + i * row_step, column_step, d, out + i * d)


cdef void convert_rows(
    const number* source, const Matrix* matrix, Py_ssize_t count, void* out
) noexcept nogil:
    if number is float or sizeof(number) <= 2:
        convert_block(source, matrix, count, <float*>out)
    else:
        convert_block(source, matrix, count, <double*>out)


cdef Converter select_converter(int kind, Py_ssize_t size) except NULL:
    if kind == c"f" and size == 8:
        return <Converter>convert_rows[double]
    if kind == c"f" and size == 4:
        return <Converter>convert_rows[float]
    if kind == c"f" and size == 2:
        return <Converter>convert_rows[half]
    if kind == c"i":
        if size == 1:
            return <Converter>convert_rows[cnp.int8_t]
        if size == 2:
            return <Converter>convert_rows[cnp.int16_t]
        if size == 4:
            return <Converter>convert_rows[cnp.int32_t]
        return <Converter>convert_rows[cnp.int64_t]
    if kind == c"u" or kind == c"b":
        if size == 1:
            return <Converter>convert_rows[cnp.uint8_t]
        if size == 2:
            return <Converter>convert_rows[cnp.uint16_t]
        if size == 4:
            return <Converter>convert_rows[cnp.uint32_t]
        return <Converter>convert_rows[cnp.uint64_t]
    raise TypeError("Expected booleans, integers or floats of at most 64 bits.")


cdef Matrix view_matrix(cnp.ndarray X, cnp.ndarray weights) except *:
    if X.ndim != 2 or not cnp.PyArray_ISBEHAVED_RO(X) or cnp.PyArray_SIZE(X) == 0:
        raise TypeError("Expected an aligned, non-empty matrix in native byte order.")
    cdef Matrix matrix
    cdef int kind = X.descr.kind
    matrix.data = <const char*>cnp.PyArray_DATA(X)
    matrix.n_rows, matrix.n_features = X.shape[0], X.shape[1]
    matrix.item_size = cnp.PyArray_ITEMSIZE(X)
    matrix.column_stride = X.strides[1] if X.shape[1] > 1 else matrix.item_size
    matrix.row_stride = X.strides[0] if X.shape[0] > 1 else X.shape[1] * matrix.column_stride
    matrix.is_float32 = matrix.item_size <= (4 if kind == c"f" else 2)
    matrix.convert = select_converter(kind, matrix.item_size)
    if kind == c"f" and matrix.item_size >= 4 and cnp.PyArray_IS_C_CONTIGUOUS(X):
        matrix.convert = NULL
    matrix.weights = get_optional_float64_data(weights, matrix.n_rows)
    return matrix


cdef Matrix fetch_window(
    const Matrix* matrix, Py_ssize_t row, Py_ssize_t count, void* buffer
) noexcept nogil:
    cdef Matrix window = matrix[0]
    cdef Py_ssize_t first, stop = row + count, step = get_window_rows(matrix)
    if matrix.convert == NULL:
        return window
    window.convert = NULL
    window.item_size = window.column_stride = get_float_size(matrix.is_float32)
    window.row_stride = window.item_size * matrix.n_features
    window.data = <const char*>(<size_t>buffer - row * window.row_stride)
    for first from row <= first < stop by step:
        fetch_rows(matrix, first, min(step, stop - first), <char*>get_row_address(&window, first))
    return window


cdef void copy_row(const Matrix* matrix, Py_ssize_t row, double* out) noexcept nogil:
    cdef const void* values = fetch_rows(matrix, row, 1, out)
    cdef Py_ssize_t j
    if matrix.is_float32:
        # In reverse, because converted floats occupy the start of `out`.
        for j in range(matrix.n_features - 1, -1, -1):
            out[j] = (<const float*>values)[j]
    elif values != out:
        copy_items(out, <const double*>values, matrix.n_features)
