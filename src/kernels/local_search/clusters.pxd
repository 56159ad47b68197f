"""The float32 copy of the rows on which the local search works, and statistics of its clusters.

Rounding decides moves, so nothing in the local search depends on LANES or uses fused multiply-add.
"""

from libc.math cimport fabs, sqrt

from _kmeans_fast.kernels.distance cimport compute_block_sq_distance
from _kmeans_fast.kernels.matrix cimport Matrix, copy_row, get_row_weight
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.simd.vector cimport *


cdef extern from *:
    # The largest magnitude in the copy: its squares neither overflow nor underflow in float32.
    const double MAX_SCALED_VALUE "1e14"

cdef enum:
    ROW_PADDING = 8  # the largest DOUBLE_LANES

cdef struct Points:
    float* values
    const double* weights  # NULL for all ones
    Py_ssize_t n_features
    Py_ssize_t stride  # of rows and centers, which are padded with zeros
    bint is_spherical

cdef struct Clusters:
    double* centers
    double* masses  # the total weight; if spherical, the norm of the weighted sum
    double* inertias  # not updated by single moves
    Py_ssize_t* counts


cdef inline int allocate_clusters(
    list memory, Clusters* clusters, Py_ssize_t k, Py_ssize_t stride
) except -1:
    allocate(memory, &clusters.centers, k * stride)
    allocate(memory, &clusters.masses, k)
    allocate(memory, &clusters.inertias, k)
    return allocate(memory, &clusters.counts, k)


cdef inline void copy_cluster(
    Clusters* target, int target_index, const Clusters* source, int index, Py_ssize_t stride
) noexcept nogil:
    copy_items(target.centers + target_index * stride, source.centers + index * stride, stride)
    target.masses[target_index] = source.masses[index]
    target.inertias[target_index] = source.inertias[index]
    target.counts[target_index] = source.counts[index]


cdef inline double pack_points(
    Points* points, const Matrix* matrix, const double* origin, double* buffer
) noexcept nogil:
    """Store (x - origin) * scale, and return the scale, which suits the rows with weight."""
    cdef Py_ssize_t row, j, d = matrix.n_features
    cdef double scale = 1, max_deviation = 0
    if not points.is_spherical:
        for row in range(matrix.n_rows):
            if get_row_weight(matrix, row) > 0:
                copy_row(matrix, row, buffer)
                for j in range(d):
                    max_deviation = max(max_deviation, fabs(buffer[j] - origin[j]))
        scale = MAX_SCALED_VALUE / max_deviation if max_deviation > 0 else 1
    zero_items(points.values, matrix.n_rows * points.stride)
    for row in range(matrix.n_rows):
        copy_row(matrix, row, buffer)
        for j in range(d):
            points.values[row * points.stride + j] = <float>((buffer[j] - origin[j]) * scale)
    return scale


cdef inline double get_point_weight(const Points* points, Py_ssize_t row) noexcept nogil:
    return 1.0 if points.weights == NULL else points.weights[row]


cdef inline double compute_point_sq_distance(
    const Points* points, Py_ssize_t row, const double* center
) noexcept nogil:
    # Beyond a few features, the zero padding costs less than a scalar remainder loop.
    cdef Py_ssize_t length = points.n_features if points.n_features < 5 else points.stride
    return compute_block_sq_distance(points.values + row * points.stride, center, length)


cdef inline void add_scaled_point(
    const Points* points, Py_ssize_t row, double* center, double center_factor, double row_factor
) noexcept nogil:
    """center = center_factor * center + row_factor * row"""
    cdef const float* values = points.values + row * points.stride
    cdef vd scaled_center
    cdef Py_ssize_t j
    for j from 0 <= j < points.n_features by DOUBLE_LANES:
        scaled_center = splatd(center_factor) * loadd(center + j)
        stored(center + j, scaled_center + splatd(row_factor) * load_widened(values + j))


cdef inline void compute_cluster_statistics(
    const Points* points, Clusters* clusters, Py_ssize_t k, const int* rows, const int* labels,
    Py_ssize_t n_rows,
) noexcept nogil:
    """Set every field of `clusters`; rows[i] belongs to cluster labels[i]."""
    cdef Py_ssize_t i, j, label, stride = points.stride
    cdef double* center
    cdef double weight, sq_norm
    zero_items(clusters.centers, k * stride)
    for label in range(k):
        clusters.masses[label] = clusters.inertias[label] = clusters.counts[label] = 0
    for i in range(n_rows):
        weight = get_point_weight(points, rows[i])
        add_scaled_point(points, rows[i], clusters.centers + labels[i] * stride, 1, weight)
        clusters.masses[labels[i]] += weight
        clusters.counts[labels[i]] += 1
    for label in range(k):
        center = clusters.centers + label * stride
        if points.is_spherical:
            sq_norm = 0
            for j in range(points.n_features):
                sq_norm += center[j] * center[j]
            clusters.masses[label] = sqrt(sq_norm)
        if clusters.masses[label] > 0:
            for j in range(points.n_features):
                center[j] /= clusters.masses[label]
    for i in range(n_rows):
        center, weight = clusters.centers + labels[i] * stride, get_point_weight(points, rows[i])
        clusters.inertias[labels[i]] += weight * compute_point_sq_distance(points, rows[i], center)
