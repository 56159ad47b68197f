"""Estimates a quantizer's offset and scale from a sample. They affect speed, but never a label."""

from libc.math cimport INFINITY, frexp, ldexp, sqrt

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.matrix cimport Matrix, copy_row
from _kmeans_fast.kernels.quantized.quantizer cimport WIDE_ROW_WORDS, Quantizer
from _kmeans_fast.runtime.memory cimport allocate, ceil_div, copy_items, zero_items
from _kmeans_fast.simd.vector cimport LANES


cdef enum:
    MAX_SAMPLE_ROWS = 32
    MAX_CLIPPING_PASSES = 4


cdef inline double compute_clipped_mean(
    const double* sample, Py_ssize_t count, Py_ssize_t d, double* mean, double* residual
) noexcept nogil:
    """Set `mean` by iterative 3-sigma clipping, and return the inliers' mean squared distance."""
    cdef double[MAX_SAMPLE_ROWS] sq_distances
    cdef bint[MAX_SAMPLE_ROWS] is_inlier
    cdef double variance = INFINITY
    cdef Py_ssize_t i, j
    cdef int n_inliers, n_changed
    zero_items(mean, d)
    for i in range(count):
        sq_distances[i], is_inlier[i] = 0, False
    for _ in range(MAX_CLIPPING_PASSES):
        n_inliers = n_changed = 0
        for i in range(count):
            n_changed += is_inlier[i] == (sq_distances[i] > 9 * variance)
            is_inlier[i] = not sq_distances[i] > 9 * variance
            n_inliers += is_inlier[i]
        if n_changed == 0:
            break
        zero_items(residual, d)
        for i in range(count):
            for j in range(d if is_inlier[i] else 0):
                residual[j] += sample[i * d + j] - mean[j]
        for j in range(d):
            mean[j] += residual[j] / n_inliers
        variance = 0
        for i in range(count):
            sq_distances[i] = compute_sq_distance(sample + i * d, mean, d)
            variance += sq_distances[i] / n_inliers if is_inlier[i] else 0
    return variance


cdef inline int estimate_offset_and_scale(
    list owner, Quantizer* quantizer, const Matrix* matrix, bint is_float32
) except -1:
    """Calibrate on rows of `matrix`. `is_float32` describes the rows that will be encoded."""
    cdef Py_ssize_t i, d = matrix.n_features, count = min(matrix.n_rows, MAX_SAMPLE_ROWS)
    if d > 256:  # a full sample would be a measurable part of a fit on few rows
        count = min(count, 12 + matrix.n_rows // 256)
    cdef list temporary = []
    cdef double* sample = NULL
    cdef double* buffer = NULL
    cdef int exponent = 0
    quantizer.n_features = d
    quantizer.batch_rows = LANES * ceil_div(512, LANES * d)
    quantizer.segment_rows = 1 if d >= WIDE_ROW_WORDS else quantizer.batch_rows
    allocate(owner, &quantizer.offset, quantizer.segment_rows * d)
    allocate(temporary, &sample, count * d)
    allocate(temporary, &buffer, d)
    for i in range(count):
        copy_row(matrix, (2 * i + 1) * matrix.n_rows // (2 * count), sample + i * d)
    cdef double* offset = quantizer.offset
    cdef double variance = compute_clipped_mean(sample, count, d, offset, buffer)
    if 0 < variance < INFINITY:
        frexp(sqrt(variance), &exponent)
    quantizer.scale = ldexp(1.0, -exponent)
    for i in range(1, quantizer.segment_rows):
        copy_items(offset + i * d, offset, d)
    zero_items(buffer, d)
    quantizer.has_float32_offset = (
        is_float32 and -100 < exponent < 100 and compute_sq_distance(offset, buffer, d) < 1e70
    )
    if quantizer.has_float32_offset:
        allocate(owner, &quantizer.float32_offset, quantizer.segment_rows * d)
        for i in range(quantizer.segment_rows * d):
            quantizer.float32_offset[i] = <float>offset[i]
            offset[i] = quantizer.float32_offset[i]
    return 0
