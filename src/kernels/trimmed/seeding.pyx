"""Seeding that outliers cannot attract. Arrays are padded with zeros to whole vectors."""

cimport numpy as cnp
from libc.math cimport INFINITY

from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.simd.vector cimport *

cnp.import_array()


cdef double compute_capped_potential(
    const double* closest, const double* distances, const double* weights, Py_ssize_t n
) noexcept nogil:
    """Return the weighted sum of min(closest, distances)^2."""
    cdef VectorSum total = zero_sum()
    cdef vd old, new
    cdef Py_ssize_t row
    for row from 0 <= row < n by DOUBLE_LANES:
        old, new = loadd(closest + row), loadd(distances + row)
        new = select_lessd(new, old, new, old)
        total = add_terms(total, new * new * loadd(weights + row))
    return reduce_sum(total)


cdef double compute_weighted_sum(
    const double* values, const double* weights, Py_ssize_t n
) noexcept nogil:
    cdef VectorSum total = zero_sum()
    cdef Py_ssize_t row
    for row from 0 <= row < n by DOUBLE_LANES:
        total = add_terms(total, loadd(values + row) * loadd(weights + row))
    return reduce_sum(total)


cdef double find_quantile(
    const double* values, const double* weights, Py_ssize_t n, double max_weight
) noexcept nogil:
    """Return the smallest of `values` that at most `max_weight` exceeds. O(n log n) on average."""
    cdef double low = -INFINITY, high = INFINITY
    cdef Py_ssize_t pivot, row
    cdef VectorSum total
    for pivot in range(n):
        if low < values[pivot] < high:
            total = zero_sum()
            for row from 0 <= row < n by DOUBLE_LANES:
                total = add_terms(total, select_lessd(
                    splatd(values[pivot]), loadd(values + row), loadd(weights + row), splatd(0)
                ))
            if reduce_sum(total) <= max_weight:
                high = values[pivot]
            else:
                low = values[pivot]
    return high


def select_trimmed_seeds(
    cnp.ndarray distances, cnp.ndarray weights, Py_ssize_t n_seeds, double trimmed_weight
):
    """Return the indices of `n_seeds` of n rows, given their (n, n) `distances`. O(n_seeds n^2).

    Each seed is the row that most lowers the sum of weight * min(D, cutoff)^2, where D exceeds the
    cutoff for `trimmed_weight` of the rows (Bhaskara, Vadgama and Xu 2019). A row gains nothing
    from its distance to itself, so an isolated one is not selected.
    """
    cdef list memory = [], seeds = []
    cdef Py_ssize_t row, best, n = len(weights), stride = round_up(n, DOUBLE_LANES)
    cdef const double* source = get_float64_data(distances, n * n)
    cdef double* matrix = NULL
    cdef double* weight = NULL
    cdef double* closest = NULL
    cdef double* gains = NULL
    cdef double cutoff, potential, min_potential, max_gain
    allocate(memory, &gains, n)
    allocate(memory, &matrix, n * stride)
    allocate_zeros(memory, &weight, stride)
    allocate_zeros(memory, &closest, stride)
    copy_items(weight, get_float64_data(weights, n), n)
    # The first cutoff is that of the row with the smallest sum of distances.
    min_potential, best = INFINITY, 0
    for row in range(n):
        copy_items(matrix + row * stride, source + row * n, n)
        zero_items(matrix + row * stride + n, stride - n)
        potential = compute_weighted_sum(matrix + row * stride, weight, n)
        matrix[row * stride + row] = INFINITY
        if potential < min_potential:
            min_potential, best = potential, row
    copy_items(closest, source + best * n, n)
    cutoff = find_quantile(closest, weight, n, trimmed_weight)
    for row in range(n):
        closest[row], gains[row] = cutoff, INFINITY
    while len(seeds) < n_seeds:
        # A row's gain never grows, so its last one bounds it.
        potential, max_gain = compute_capped_potential(closest, closest, weight, n), -INFINITY
        for row in range(n):
            if gains[row] > max_gain:
                gains[row] = potential - compute_capped_potential(
                    closest, matrix + row * stride, weight, n
                )
                if gains[row] > max_gain:
                    max_gain, best = gains[row], row
        seeds.append(best)
        for row in range(n):
            closest[row] = min(closest[row], matrix[best * stride + row])
        cutoff = find_quantile(closest, weight, n, trimmed_weight)
        for row in range(n):
            closest[row] = min(closest[row], cutoff)
    return seeds
