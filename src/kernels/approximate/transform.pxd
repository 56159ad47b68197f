"""Converts rows and centers to float32 values of (x - offset) * scale."""

from _kmeans_fast.kernels.matrix cimport Matrix, fetch_rows
from _kmeans_fast.runtime.memory cimport allocate
from _kmeans_fast.simd.vector cimport *


cdef struct Transform:
    Py_ssize_t n_features
    bint is_float32  # whether the rows are
    double* offset
    float* float32_offset
    double scale


cdef inline int allocate_transform(
    list owner, Transform* transform, const Matrix* rows, double scale
) except -1:
    transform.n_features, transform.is_float32 = rows.n_features, rows.is_float32
    transform.scale = scale
    allocate(owner, &transform.offset, rows.n_features)
    return allocate(owner, &transform.float32_offset, rows.n_features)


cdef inline void set_offset(Transform* transform, const double* offset) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(transform.n_features):
        transform.offset[j] = offset[j]
        if transform.is_float32:  # float64 centers need the same offset as the rows
            transform.float32_offset[j] = <float>offset[j]
            transform.offset[j] = transform.float32_offset[j]


cdef inline void convert_row(
    const Transform* transform, const double* values, float* out
) noexcept nogil:
    """Write whole vectors of DOUBLE_LANES values, padded with zeros."""
    cdef Py_ssize_t v, d = transform.n_features, n_whole = d // DOUBLE_LANES
    cdef const double* offset = transform.offset
    cdef vd row, scale = splatd(transform.scale)
    for v in range(n_whole):
        row = loadd(values + v * DOUBLE_LANES)
        store_narrowed(out + v * DOUBLE_LANES, (row - loadd(offset + v * DOUBLE_LANES)) * scale)
    if d % DOUBLE_LANES:
        row = load_row_vector(values, n_whole, d) - load_row_vector(offset, n_whole, d)
        store_narrowed(out + n_whole * DOUBLE_LANES, row * scale)


cdef inline void load_row(
    const Transform* transform, const Matrix* matrix, Py_ssize_t row, float* out, void* buffer
) noexcept nogil:
    """`buffer` holds one row of doubles."""
    cdef const void* values = fetch_rows(matrix, row, 1, buffer)
    cdef const float* offset = transform.float32_offset
    cdef float scale = <float>transform.scale
    cdef Py_ssize_t j, v, d = transform.n_features
    if not matrix.is_float32:
        convert_row(transform, <const double*>values, out)
    elif d < LANES:
        for j in range(d):
            out[j] = ((<const float*>values)[j] - offset[j]) * scale
    else:
        for v in range((d - 1) // LANES):
            j = v * LANES
            store(out + j, (load(<const float*>values + j) - load(offset + j)) * splat(scale))
        j = d - LANES  # the last vector overlaps the one before
        store(out + j, (load(<const float*>values + j) - load(offset + j)) * splat(scale))
