"""Rows in which NaN marks a missing value. Distances cover the observed features only."""

from libc.math cimport INFINITY

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.runtime.memory cimport ceil_div, round_up
from _kmeans_fast.simd.vector cimport *


cdef inline vd select_observed(vd values, vd observed, vd missing) noexcept nogil:
    """Return `missing` where `values` is NaN or -inf, and `observed` elsewhere."""
    return select_lessd(splatd(-INFINITY), values, observed, missing)


cdef inline vi is_observed(vf values) noexcept nogil:
    """Return all bits set where `values` is not NaN, whose magnitude bits exceed infinity's."""
    return ((as_int(values) & splati(0x7fffffff)) - splati(0x7f800001)) >> 31


cdef inline Py_ssize_t get_padded_length(Py_ssize_t d) noexcept nogil:
    """Return the length of a row buffer: whole vectors, and whole groups of 4 to transpose."""
    return round_up(d, max(4, <int>DOUBLE_LANES))


cdef inline vd load_values(
    const void* row, bint is_float32, Py_ssize_t v, Py_ssize_t d
) noexcept nogil:
    """Load vector `v` of a row from `fetch_rows`, padded with zeros."""
    if (v + 1) * DOUBLE_LANES <= d:
        if is_float32:
            return load_widened(<const float*>row + v * DOUBLE_LANES)
        return loadd(<const double*>row + v * DOUBLE_LANES)
    if is_float32:
        return load_row_vector(<const float*>row, v, d)
    return load_row_vector(<const double*>row, v, d)


cdef inline Py_ssize_t count_missing(
    const void* row, bint is_float32, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t v, count = 0
    cdef vd values
    for v in range(ceil_div(d, DOUBLE_LANES)):
        values = load_values(row, is_float32, v, d)
        count += DOUBLE_LANES - count_lanes(less_equald(values, values))
    return count


cdef inline double compute_observed_sq_distance(
    const void* row, bint is_float32, const double* center, Py_ssize_t d, double* filled
) noexcept nogil:
    """Return `nansum((row - center) ** 2)`, bit for bit. `filled` is a padded row buffer."""
    cdef Py_ssize_t v
    cdef vd values
    for v in range(ceil_div(d, DOUBLE_LANES)):
        values = load_values(row, is_float32, v, d)
        values = select_observed(values, values, load_values(center, False, v, d))
        stored(filled + v * DOUBLE_LANES, values)
    return compute_sq_distance(filled, center, d)
