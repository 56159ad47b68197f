"""One row's nearest centers so far, in ascending order of (float64 distance, label)."""

from libc.limits cimport INT_MAX
from libc.math cimport INFINITY


cdef struct Ranking:
    Py_ssize_t size
    int* labels
    double* sq_distances


cdef inline int check_nearest_count(Py_ssize_t n_nearest, Py_ssize_t k) except -1:
    if not 1 <= n_nearest <= k:
        raise ValueError(f"n_nearest={n_nearest} must be between 1 and n_clusters={k}.")
    return 0


cdef inline Ranking get_row_ranking(Ranking first, Py_ssize_t row) noexcept nogil:
    """Return the ranking of `row`, in tables that begin with the ranking `first`."""
    cdef Py_ssize_t offset = row * first.size
    return Ranking(first.size, first.labels + offset, first.sq_distances + offset)


cdef inline void clear_ranking(Ranking ranking) noexcept nogil:
    cdef Py_ssize_t rank
    for rank in range(ranking.size):
        ranking.labels[rank], ranking.sq_distances[rank] = INT_MAX, INFINITY


cdef inline bint precedes(
    Ranking ranking, Py_ssize_t rank, int label, double sq_distance
) noexcept nogil:
    return sq_distance < ranking.sq_distances[rank] or (
        sq_distance == ranking.sq_distances[rank] and label < ranking.labels[rank]
    )


cdef inline void insert_center(
    Ranking ranking, Py_ssize_t rank, int label, double sq_distance
) noexcept nogil:
    """Overwrite entry `rank`, and restore the order of the entries up to it."""
    while rank > 0 and precedes(ranking, rank - 1, label, sq_distance):
        ranking.labels[rank] = ranking.labels[rank - 1]
        ranking.sq_distances[rank] = ranking.sq_distances[rank - 1]
        rank -= 1
    ranking.labels[rank], ranking.sq_distances[rank] = label, sq_distance


cdef inline bint offer_center(Ranking ranking, int label, double sq_distance) noexcept nogil:
    """Return whether this center precedes the last entry of a full ranking, which it replaces."""
    cdef bint is_nearer = precedes(ranking, ranking.size - 1, label, sq_distance)
    if is_nearer:
        insert_center(ranking, ranking.size - 1, label, sq_distance)
    return is_nearer


cdef inline void order_by_label(Ranking ranking) noexcept nogil:
    """Put the nearest center first, and the others in ascending order. Overwrites the distances."""
    cdef Py_ssize_t rank
    for rank in range(ranking.size):
        insert_center(ranking, rank, ranking.labels[rank], rank > 0)
