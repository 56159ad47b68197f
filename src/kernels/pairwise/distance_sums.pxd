"""Sums of the square roots of sq_distances[reference][vector], by query and by reference.

A sum by reference runs across lanes. So that its order does not depend on LANES, it is kept in
a wide vector: the 64 bytes of the widest instruction set, or WIDE_PARTS vectors of this one.
"""

from _kmeans_fast.kernels.pairwise.tile cimport real_vector, sum_lanes, zero_vectors
from _kmeans_fast.simd.vector cimport *


cdef extern from *:
    enum: WIDE_PARTS "(16 / LANES)"

cdef struct SumOptions:
    bint reproducible
    bint by_reference  # as well as by query


cdef inline real_vector compute_sqrt(real_vector values, bint reproducible) noexcept nogil:
    if real_vector is vf:
        if reproducible:
            return vsqrt(values)
        return fast_sqrt(values)
    else:
        if reproducible:
            return vsqrtd(values)
        return fast_sqrtd(values)


cdef inline double sum_wide_vector(const real_vector* parts) noexcept nogil:
    """Add the lanes in the order in which `sum_lanes` would add those of one 64-byte vector."""
    if WIDE_PARTS == 4:
        return sum_lanes((parts[0] + parts[2]) + (parts[1] + parts[3]))
    if WIDE_PARTS == 2:
        return sum_lanes(parts[0] + parts[1])
    return sum_lanes(parts[0])


cdef inline void add_unrolled(
    const real_vector* sq_distances, Py_ssize_t n_references, double* query_sums,
    real_vector* reference_sums, real_vector tail_mask, SumOptions options, int n_vectors,
) noexcept nogil:
    cdef real_vector[TILE_VECTORS] totals, distances
    cdef real_vector* parts
    cdef vd* out = <vd*>query_sums
    cdef Py_ssize_t row, v
    zero_vectors(&totals[0], TILE_VECTORS)
    for row in range(n_references):
        for v in range(n_vectors):
            distances[v] = compute_sqrt(sq_distances[row * n_vectors + v], options.reproducible)
            totals[v] = totals[v] + distances[v]
        if options.by_reference:
            distances[n_vectors - 1] = distances[n_vectors - 1] * tail_mask
            parts = reference_sums + row * WIDE_PARTS
            for v in range(n_vectors):
                parts[v % WIDE_PARTS] = parts[v % WIDE_PARTS] + distances[v]
    for v in range(n_vectors * (2 if real_vector is vf else 1)):
        if real_vector is vf:
            out[v] = out[v] + load_widened(<float*>totals + v * DOUBLE_LANES)
        else:
            out[v] = out[v] + totals[v]


cdef inline void add_distances(
    const real_vector* sq_distances, Py_ssize_t count, double* query_sums,
    real_vector* reference_sums, real_vector tail_mask, SumOptions options, Py_ssize_t n_vectors,
) noexcept nogil:
    """Add the distances of `count` references to query_sums[lane] and reference_sums[row][part].

    `tail_mask` is 1 in the lanes of the last vector that hold a query, and 0 in the others.
    """
    if n_vectors == TILE_VECTORS:
        add_unrolled(
            sq_distances, count, query_sums, reference_sums, tail_mask, options, TILE_VECTORS
        )
    elif n_vectors == 1:
        add_unrolled(sq_distances, count, query_sums, reference_sums, tail_mask, options, 1)
    elif n_vectors == 2 and TILE_VECTORS > 2:
        add_unrolled(sq_distances, count, query_sums, reference_sums, tail_mask, options, 2)
    elif TILE_VECTORS > 3:
        add_unrolled(sq_distances, count, query_sums, reference_sums, tail_mask, options, 3)
