"""Per-iteration arithmetic on the k clusters. On small data, NumPy's overhead would dominate."""

cimport numpy as cnp

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.runtime.memory cimport copy_items, get_float64_data

cnp.import_array()


def compute_label_drift(
    cnp.ndarray weights, cnp.ndarray weight_added, cnp.ndarray previous_weights
):
    """Return (overall drift, maximum cluster drift, number of empty clusters).

    The overall drift is the fraction of all weight that changed cluster. A cluster's drift is the
    larger of the fraction of its weight that it gained and of its previous weight that it lost.
    """
    cdef Py_ssize_t label, n_empty = 0, k = len(weights)
    cdef const double* weight = get_float64_data(weights, k)
    cdef const double* added = get_float64_data(weight_added, k)
    cdef const double* previous = get_float64_data(previous_weights, k)
    cdef double removed, total_weight = 0, total_added = 0, max_drift = 0
    for label in range(k):
        if weight[label] > 0:
            total_weight += weight[label]
            total_added += added[label]
            max_drift = max(max_drift, added[label] / weight[label])
        else:
            n_empty += 1
        if previous[label] > 0:
            removed = previous[label] + added[label] - weight[label]
            max_drift = max(max_drift, removed / previous[label])
    return total_added / total_weight, min(1.0, max_drift), n_empty


def compute_center_shift(cnp.ndarray centers_old, cnp.ndarray centers_new):
    """Return the squared Frobenius norm of `centers_old - centers_new`."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(centers_old)
    cdef const double* old = get_float64_data(centers_old, size)
    return compute_sq_distance(old, get_float64_data(centers_new, size), size)


def update_minibatch_centers(
    cnp.ndarray centers, cnp.ndarray counts, cnp.ndarray means, cnp.ndarray weights
):
    """Update a batch's `means` (k, d) and `weights` (k,) in place to those of all rows so far.

    `centers` and `counts` are the means and weights before the batch (Sculley 2010). O(k d).
    """
    cdef Py_ssize_t label, j, k = len(centers), d = centers.shape[1]
    cdef const double* old = get_float64_data(centers, k * d)
    cdef const double* count = get_float64_data(counts, k)
    cdef double* new = get_float64_data(means, k * d)
    cdef double* weight = get_float64_data(weights, k)
    cdef double fraction
    for label in range(k):
        # Interpolate from the mean with more weight, so that the small correction stays accurate.
        if weight[label] == 0:
            copy_items(new, old, d)
        elif weight[label] < count[label]:
            fraction = weight[label] / (weight[label] + count[label])
            for j in range(d):
                new[j] = old[j] + (new[j] - old[j]) * fraction
        else:
            fraction = count[label] / (weight[label] + count[label])
            for j in range(d):
                new[j] += (old[j] - new[j]) * fraction
        weight[label] += count[label]
        old += d
        new += d
