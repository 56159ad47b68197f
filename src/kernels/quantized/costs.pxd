"""The two assigners' estimated costs, in cycles per row. They affect speed, but never a label."""

from _kmeans_fast.kernels.matrix cimport Matrix, count_row_cache_lines
from _kmeans_fast.simd.vector cimport LANES


cdef inline double estimate_pair_cost(Py_ssize_t n_words) noexcept nogil:
    return (n_words + 4) / <double>LANES


cdef inline double estimate_unsorted_cost(
    Py_ssize_t n_words, Py_ssize_t k, double active_fraction
) noexcept nogil:
    return 2 + active_fraction * (10 + n_words + k * estimate_pair_cost(n_words))


cdef inline double estimate_sorted_cost(
    Py_ssize_t n_words, double active_fraction, double centers_per_row
) noexcept nogil:
    return (
        4 + active_fraction * (18 + 0.7 * n_words)
        + 1.7 * centers_per_row * estimate_pair_cost(n_words)
    )


cdef inline double estimate_sorting_cost(
    const Matrix* matrix, Py_ssize_t n_words, Py_ssize_t k
) noexcept nogil:
    """Of sorting and encoding the rows, and of the first pass over them."""
    return (
        60 + 2 * matrix.n_features + 15 * count_row_cache_lines(matrix) + 1e5 / matrix.n_rows
        + 1.3 * k * estimate_pair_cost(n_words)
    )
