"""Euclidean norms, and the normalization of centers for other kernels."""

from cython cimport floating

from _kmeans_fast.kernels.matrix cimport Matrix
from _kmeans_fast.simd.vector cimport *


cdef enum:
    MAX_WINDOW_ROWS = 64
    N_ACCUMULATORS = 4

# Writes count <= MAX_WINDOW_ROWS rows from `start` of `centers`, which must need no conversion, at
# unit norm. A zero row becomes the first basis vector.
cdef void normalize_centers(
    const Matrix* centers, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil


cdef inline double estimate_sq_norm(const floating* row, Py_ssize_t d) noexcept nogil:
    """Faster than compute_sq_norm, but the last bits depend on the instruction set."""
    cdef vd[N_ACCUMULATORS] sums
    cdef vd values
    cdef Py_ssize_t i, j, step = N_ACCUMULATORS * DOUBLE_LANES, tail = d - d % step
    cdef double total = 0
    for i in range(N_ACCUMULATORS):
        sums[i] = splatd(0)
    for j from 0 <= j < tail by step:
        for i in range(N_ACCUMULATORS):
            values = load_as_doubles(row + j + i * DOUBLE_LANES)
            sums[i] = vfmad(values, values, sums[i])
    for j in range(tail, d):
        total += <double>row[j] * row[j]
    for i in range(1, N_ACCUMULATORS):
        sums[0] = sums[0] + sums[i]
    return total + vsumd(sums[0])


cdef inline double compute_sq_norm(const floating* row, Py_ssize_t d) noexcept nogil:
    cdef Py_ssize_t j, tail = (d - 1) // DOUBLE_LANES * DOUBLE_LANES
    cdef vd values
    cdef VectorSum total = zero_sum()
    for j from 0 <= j < tail by DOUBLE_LANES:
        values = load_as_doubles(row + j)
        total = add_terms(total, values * values)
    values = load_partial_as_doubles(row + tail, d - tail)
    return reduce_sum(add_terms(total, values * values))
