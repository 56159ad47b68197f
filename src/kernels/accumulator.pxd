"""The running sums of one cluster within one partition of the rows.

Rows are accumulated as offsets from a reference point, initially the first row added (the shifted
data algorithm of Chan, Golub and LeVeque 1983). The sums are then accurate far from the origin,
and exact for equal rows.
"""

from cython cimport floating

from _kmeans_fast.runtime.memory cimport CACHE_LINE, round_up, zero_items
from _kmeans_fast.simd.vector cimport *


cdef extern from *:
    # Sums are recomputed when cancellation has removed four significant digits.
    const double CANCELLATION_THRESHOLD "1e-4"

cdef enum:
    NO_LABEL = -1  # the previous label of a row that was never added

cdef struct ClusterAccumulator:
    double squares_added  # the sum of weight * |offset|^2 over all rows ever added
    double squares_removed
    double weight
    double weight_removed
    double weight_added  # in this update only
    Py_ssize_t count
    bint has_removals  # in this update
    bint is_recomputing
    # The reference point and the sum of weight * offset follow, each of `n_vectors` vectors.


cdef inline Py_ssize_t get_accumulator_size(Py_ssize_t n_vectors) noexcept nogil:
    cdef Py_ssize_t header_size = round_up(sizeof(ClusterAccumulator), CACHE_LINE)
    return header_size + round_up(2 * n_vectors * sizeof(vd), CACHE_LINE)


cdef inline vd* get_reference_point(const ClusterAccumulator* accumulator) noexcept nogil:
    return <vd*>(<char*>accumulator + get_accumulator_size(0))


cdef inline void clear_accumulator(
    ClusterAccumulator* accumulator, Py_ssize_t n_vectors
) noexcept nogil:
    accumulator.squares_added = accumulator.squares_removed = 0
    accumulator.weight = accumulator.weight_removed = accumulator.count = 0
    zero_items(get_reference_point(accumulator) + n_vectors, n_vectors)


cdef inline VectorSum add_vector(
    VectorSum squares, vd* total, vd offset, vd weights
) noexcept nogil:
    cdef vd weighted = offset * weights
    total[0] = total[0] + weighted
    return add_terms(squares, weighted * offset)


cdef inline double add_offset(
    ClusterAccumulator* accumulator, const floating* row, double weight, Py_ssize_t d,
    Py_ssize_t n_vectors,
) noexcept nogil:
    """Add weight * offset to the sum, and return weight * |offset|^2."""
    cdef vd* reference = get_reference_point(accumulator)
    cdef vd* total = reference + n_vectors
    cdef vd offset, weights = splatd(weight)
    cdef VectorSum squares = zero_sum()
    cdef Py_ssize_t v = 0
    while v + 2 < n_vectors:  # two at a time, so that the parts of `squares` need no copies
        for _ in range(2):
            offset = load_as_doubles(row + v * DOUBLE_LANES) - reference[v]
            squares, v = add_vector(squares, total + v, offset, weights), v + 1
    if v + 1 < n_vectors:
        offset = load_as_doubles(row + v * DOUBLE_LANES) - reference[v]
        squares, v = add_vector(squares, total + v, offset, weights), v + 1
    offset = load_partial_as_doubles(row + v * DOUBLE_LANES, d - v * DOUBLE_LANES) - reference[v]
    return reduce_sum(add_vector(squares, total + v, offset, weights))


cdef inline void add_row(
    ClusterAccumulator* accumulator, const floating* row, double weight, Py_ssize_t d,
    Py_ssize_t n_vectors,
) noexcept nogil:
    cdef Py_ssize_t v
    if accumulator.count == 0:
        clear_accumulator(accumulator, n_vectors)
        for v in range(n_vectors):
            get_reference_point(accumulator)[v] = load_row_vector(row, v, d)
    accumulator.squares_added += add_offset(accumulator, row, weight, d, n_vectors)
    accumulator.weight += weight
    accumulator.weight_added += weight
    accumulator.count += 1


cdef inline void remove_row(
    ClusterAccumulator* accumulator, const floating* row, double weight, Py_ssize_t d,
    Py_ssize_t n_vectors,
) noexcept nogil:
    accumulator.squares_removed -= add_offset(accumulator, row, -weight, d, n_vectors)
    accumulator.weight -= weight
    accumulator.weight_removed += weight
    accumulator.count -= 1
    accumulator.has_removals = True


cdef inline void move_reference_to_mean(
    ClusterAccumulator* accumulator, Py_ssize_t n_vectors
) noexcept nogil:
    cdef vd* reference = get_reference_point(accumulator)
    cdef Py_ssize_t v
    for v in range(n_vectors):
        reference[v] = reference[v] + reference[n_vectors + v] / splatd(accumulator.weight)


cdef inline bint has_cancellation(
    const ClusterAccumulator* accumulator, Py_ssize_t n_vectors
) noexcept nogil:
    """Return whether the weight or the scatter is a small difference of much larger terms.

    scatter = sum w |offset|^2 - |sum w offset|^2 / sum w
    """
    if accumulator.weight < CANCELLATION_THRESHOLD * accumulator.weight_removed:
        return True
    cdef const vd* total = get_reference_point(accumulator) + n_vectors
    cdef vd inverse_weight = splatd(1 / accumulator.weight)
    cdef VectorSum squares = zero_sum()
    cdef Py_ssize_t v
    for v in range(n_vectors):
        squares = add_terms(squares, total[v] * inverse_weight * total[v])
    cdef double sum_of_squares = accumulator.squares_added - accumulator.squares_removed
    return sum_of_squares - reduce_sum(squares) < CANCELLATION_THRESHOLD * accumulator.squares_added


cdef inline double compute_accumulator_inertia(
    const ClusterAccumulator* accumulator, const double* center, Py_ssize_t d, Py_ssize_t n_vectors
) noexcept nogil:
    """Return the weighted sum of squared distances to `center`. With diff = center - reference,

    sum w |offset - diff|^2 = sum w |offset|^2 + diff . (diff sum w - 2 sum w offset)
    """
    cdef const vd* reference = get_reference_point(accumulator)
    cdef vd diff, total
    cdef VectorSum terms = zero_sum()
    cdef Py_ssize_t v
    for v in range(n_vectors):
        diff, total = load_row_vector(center, v, d) - reference[v], reference[n_vectors + v]
        terms = add_terms(terms, diff * (diff * splatd(accumulator.weight) - (total + total)))
    return max(0.0, accumulator.squares_added - accumulator.squares_removed + reduce_sum(terms))
