"""The nearest of ascending centers in one column, by binary search."""

cimport numpy as cnp

from _kmeans_fast.runtime.memory cimport *

cnp.import_array()


cdef inline double square(double value) noexcept nogil:
    return value * value


def label_column(cnp.ndarray values, cnp.ndarray weights, cnp.ndarray centers):
    """Return the labels of `values`, and each cluster's weight and inertia. O(n log k).

    `values` and the ascending `centers` are finite float64 arrays.
    """
    cdef Py_ssize_t i, label, half, count, n = len(values), k = len(centers)
    cdef const double* value = get_float64_data(values, n)
    cdef const double* row_weight = get_optional_float64_data(weights, n)
    cdef const double* center = get_float64_data(centers, max(1, k))
    cdef cnp.ndarray labels = new_vector(n, cnp.NPY_INT32)
    cdef cnp.ndarray cluster_weights = new_vector(k, cnp.NPY_DOUBLE)
    cdef cnp.ndarray inertias = new_vector(k, cnp.NPY_DOUBLE)
    cdef int* out = get_int32_data(labels, n)
    cdef double* cluster_weight = get_float64_data(cluster_weights, k)
    cdef double* inertia = get_float64_data(inertias, k)
    cdef double x, weight, sq_distance
    zero_items(cluster_weight, k)
    zero_items(inertia, k)
    with nogil:
        for i in range(n):
            x, label, count = value[i], 0, k
            while count > 1:  # find the last center that is at most x, or the first
                half = count // 2
                label += half * (center[label + half] <= x)
                count -= half
            label += square(x - center[min(label + 1, k - 1)]) < square(x - center[label])
            sq_distance = square(x - center[label])
            while (label > 0) & (square(x - center[max(0, label - 1)]) == sq_distance):
                label -= 1
            weight, out[i] = 1 if row_weight == NULL else row_weight[i], label
            cluster_weight[label] += weight
            inertia[label] += weight * sq_distance
    return labels, cluster_weights, inertias
