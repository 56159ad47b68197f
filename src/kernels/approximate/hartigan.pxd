"""Hartigan's rule for rows that move simultaneously.

Joining a cluster of weight W at squared distance D costs a row of weight w only w D W / (W + w),
and leaving one saves w D W / (W - w).
"""

from libc.limits cimport INT_MIN

from _kmeans_fast.simd.vector cimport *


cdef inline vi compare_indices(vi first, vi second) noexcept nogil:
    """Return -1 in the lanes where these nonnegative values are equal, and 0 elsewhere."""
    return ((first ^ second) - splati(1)) >> 31


cdef inline vf compute_cost_factors(vf totals, vf weights, vi is_member) noexcept nogil:
    """Return the factors on the squared distances to clusters of weight `totals`.

    A row that is half of its cluster stays, and the discount for joining a lighter cluster is
    limited. `is_member` is -1 or 0.
    """
    cdef vf new_totals = totals + as_float(as_int(weights) ^ (is_member & splati(INT_MIN)))
    cdef vi factors = as_int(totals / new_totals) & (as_int(weights - new_totals) >> 31)
    return as_float(imax(factors, as_int(splat(0.5)) & ~is_member))
