"""Finds the centers that cannot be nearest to any row within the filter's range.

A duplicate of a center with a lower label would make all of that center's rows ambiguous, and an
extreme outlier would overflow float32. The filter and the bounds treat both kinds as if they were
at a sentinel position, which is within float32's range but far from every row.
"""

from libc.math cimport fabs, sqrt
from libc.string cimport memcmp, memcpy

from _kmeans_fast.kernels.quantized.constants cimport MAX_CENTER_DEVIATION
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer, is_in_range
from _kmeans_fast.runtime.memory cimport allocate, copy_items, zero_items
from _kmeans_fast.simd.vector cimport *


cdef enum:
    MAX_PROBES = 8  # an undetected duplicate only costs time

cdef struct CenterExclusion:
    Py_ssize_t n_centers
    const double** positions  # per label: the center, or `sentinel`
    double* sentinel
    int* hash_table  # label + 1, or 0
    int hash_bits
    double l1_deviation  # the sum of |c - offset| over all centers
    double max_norm  # of the centers that are not excluded, scaled
    bint is_in_range  # whether the filter can use `positions`


cdef inline int allocate_exclusion(
    list owner, CenterExclusion* exclusion, const Quantizer* quantizer, Py_ssize_t k
) except -1:
    exclusion.n_centers, exclusion.hash_bits = k, 1
    while (<Py_ssize_t>1 << exclusion.hash_bits) < 2 * k:
        exclusion.hash_bits += 1
    allocate(owner, &exclusion.positions, k)
    allocate(owner, &exclusion.hash_table, <Py_ssize_t>1 << exclusion.hash_bits)
    allocate(owner, &exclusion.sentinel, quantizer.n_features)
    copy_items(exclusion.sentinel, quantizer.offset, quantizer.n_features)
    exclusion.sentinel[0] += MAX_CENTER_DEVIATION / quantizer.scale
    return 0


cdef inline bint register_center(
    CenterExclusion* exclusion, const double* centers, Py_ssize_t label, Py_ssize_t d, double key
) noexcept nogil:
    """Add the center to the hash table, or return False if an equal one is already there."""
    cdef unsigned long long bits = 0
    memcpy(&bits, &key, sizeof(bits))
    cdef size_t slot = bits * 0x9E3779B97F4A7C15ULL >> (64 - exclusion.hash_bits)
    cdef Py_ssize_t other
    for _ in range(MAX_PROBES):
        other = exclusion.hash_table[slot] - 1
        if other < 0:
            exclusion.hash_table[slot] = label + 1
            break
        if memcmp(centers + other * d, centers + label * d, d * sizeof(double)) == 0:
            return False
        slot = (slot + 1) & ((<size_t>1 << exclusion.hash_bits) - 1)
    return True


cdef inline void exclude_centers(
    CenterExclusion* exclusion, const Quantizer* quantizer, const double* centers
) noexcept nogil:
    cdef Py_ssize_t label, j, d = quantizer.n_features
    cdef Py_ssize_t tail = (d - 1) // DOUBLE_LANES * DOUBLE_LANES
    cdef const double* center
    cdef vd diff, deviations, squares
    cdef double deviation, sq_norm, max_sq_norm = 0
    cdef bint has_near_center = False
    zero_items(exclusion.hash_table, <Py_ssize_t>1 << exclusion.hash_bits)
    exclusion.l1_deviation = 0
    for label in range(exclusion.n_centers):
        center = centers + label * d
        diff = load_partial(center + tail, d - tail)
        diff = diff - load_partial(quantizer.offset + tail, d - tail)
        deviations, squares = vabsd(diff), diff * diff
        for j from 0 <= j < tail by DOUBLE_LANES:
            diff = loadd(center + j) - loadd(quantizer.offset + j)
            deviations, squares = deviations + vabsd(diff), squares + diff * diff
        deviation, sq_norm = vsumd(deviations), vsumd(squares)
        exclusion.l1_deviation += deviation
        has_near_center |= is_in_range(quantizer, deviation)
        exclusion.positions[label] = exclusion.sentinel
        if deviation * quantizer.scale <= MAX_CENTER_DEVIATION and register_center(
            exclusion, centers, label, d, sq_norm
        ):
            exclusion.positions[label], max_sq_norm = center, max(max_sq_norm, sq_norm)
    exclusion.max_norm = sqrt(max_sq_norm) * quantizer.scale
    # A much larger offset would absorb the sentinel's displacement.
    exclusion.is_in_range = has_near_center and (
        fabs(quantizer.offset[0]) * quantizer.scale < 1e12 * MAX_CENTER_DEVIATION
    )
