"""Costs: direct float64 squared distances, summed in feature order on every instruction set."""

from libc.math cimport INFINITY

from _kmeans_fast.simd.vector cimport *


cdef enum:
    UNROLL = 4

cdef struct Centers:
    Py_ssize_t count
    Py_ssize_t padded_count  # a multiple of DOUBLE_LANES
    Py_ssize_t n_features
    const double* rows
    double* transposed  # (n_features, padded_count); the padding is infinite


cdef inline vd mind(vd first, vd second) noexcept nogil:
    return select_lessd(first, second, first, second)


cdef inline void set_centers(Centers* centers, const double* rows) noexcept nogil:
    cdef Py_ssize_t j, c, d = centers.n_features
    centers.rows = rows
    for j in range(d):
        for c in range(centers.padded_count):
            centers.transposed[j * centers.padded_count + c] = (
                rows[c * d + j] if c < centers.count else INFINITY
            )


cdef inline void compute_cost_vectors(
    const Centers* centers, const double* x, Py_ssize_t first, int n_vectors, double* costs
) noexcept nogil:
    cdef const double* values = centers.transposed + first
    cdef vd[UNROLL] sums
    cdef vd diff
    cdef Py_ssize_t j, v
    for v in range(n_vectors):
        sums[v] = splatd(0)
    for j in range(centers.n_features):
        for v in range(n_vectors):
            diff = splatd(x[j]) - loadd(values + v * DOUBLE_LANES)
            sums[v] = sums[v] + diff * diff
        values += centers.padded_count
    for v in range(n_vectors):
        stored(costs + first + v * DOUBLE_LANES, sums[v])


cdef inline void compute_costs(
    const Centers* centers, const double* x, double* costs
) noexcept nogil:
    """Set all `padded_count` costs of the row `x`."""
    cdef Py_ssize_t first = 0
    while first + UNROLL * DOUBLE_LANES <= centers.padded_count:
        compute_cost_vectors(centers, x, first, UNROLL, costs)
        first += UNROLL * DOUBLE_LANES
    while first < centers.padded_count:
        compute_cost_vectors(centers, x, first, 1, costs)
        first += DOUBLE_LANES


cdef inline double compute_move_cost(
    const Centers* centers, const double* x, int source, int target
) noexcept nogil:
    """Return costs[target] - costs[source], with the bits of `compute_costs`."""
    cdef Py_ssize_t j, d = centers.n_features
    cdef double diff, source_cost = 0, target_cost = 0
    for j in range(d):
        diff = x[j] - centers.rows[source * d + j]
        source_cost += diff * diff
        diff = x[j] - centers.rows[target * d + j]
        target_cost += diff * diff
    return target_cost - source_cost


cdef inline double find_min_priced_cost(
    const double* costs, const double* prices, Py_ssize_t padded_count
) noexcept nogil:
    cdef vd minimum = splatd(INFINITY)
    cdef Py_ssize_t c
    for c from 0 <= c < padded_count by DOUBLE_LANES:
        minimum = mind(loadd(costs + c) + loadd(prices + c), minimum)
    return reduce_mind(minimum)


cdef inline double compute_gap(
    double* costs, const double* prices, Py_ssize_t padded_count, int label
) noexcept nogil:
    """Return how much more cost + price is for the cheapest other center than for `label`."""
    cdef double own_cost = costs[label]
    costs[label] = INFINITY
    cdef double other = find_min_priced_cost(costs, prices, padded_count)
    costs[label] = own_cost
    return other - (own_cost + prices[label])


cdef inline int find_cheapest_center(
    const double* costs, const double* prices, Py_ssize_t padded_count
) noexcept nogil:
    """Return the lowest index that minimizes cost + price."""
    cdef vd minimum = splatd(find_min_priced_cost(costs, prices, padded_count))
    cdef Py_ssize_t c
    cdef mask lanes
    for c from 0 <= c < padded_count by DOUBLE_LANES:
        lanes = less_equald(loadd(costs + c) + loadd(prices + c), minimum)
        if lanes:
            return c + lowest_lane(lanes)
    return 0


cdef inline void lower_edge_costs(
    double* edge_costs, const double* costs, double own_cost, Py_ssize_t padded_count
) noexcept nogil:
    """Lower the costs of the edges out of a cluster to the move costs of one of its rows."""
    cdef Py_ssize_t c
    for c from 0 <= c < padded_count by DOUBLE_LANES:
        stored(edge_costs + c, mind(loadd(costs + c) - splatd(own_cost), loadd(edge_costs + c)))
