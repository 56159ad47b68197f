"""The centers of successive passes: their positions for the filter, and how far each has moved."""

from libc.math cimport sqrt

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.quantized.centers cimport (
    PackedCenters, compute_center_terms, encode_centers,
)
from _kmeans_fast.kernels.quantized.constants cimport ROUND_UP, UNDERFLOW_MARGIN
from _kmeans_fast.kernels.quantized.exclusion cimport (
    CenterExclusion, allocate_exclusion, exclude_centers,
)
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer
from _kmeans_fast.runtime.memory cimport allocate, copy_items
from _kmeans_fast.simd.vector cimport LOOKUP_PADDING


cdef struct MovingCenters:
    # A center's packed index is its index in these tables.
    Py_ssize_t count
    int* labels
    double* positions  # as last packed
    float* shifts  # upper bounds on the scaled distances from `positions` to the next ones
    const Quantizer* quantizer
    CenterExclusion exclusion  # the next positions
    PackedCenters packed


cdef inline int allocate_moving_centers(
    list owner, MovingCenters* centers, const Quantizer* quantizer, Py_ssize_t k
) except -1:
    """Allocate all but `packed`, which depends on the encoding. Packed indices equal labels."""
    cdef Py_ssize_t i
    centers.count, centers.quantizer = k, quantizer
    allocate(owner, &centers.labels, k)
    allocate(owner, &centers.positions, k * quantizer.n_features)
    allocate(owner, &centers.shifts, max(k, LOOKUP_PADDING))
    for i in range(k):
        centers.labels[i] = i
    return allocate_exclusion(owner, &centers.exclusion, quantizer, k)


cdef inline void set_next_positions(
    MovingCenters* centers, const double* values, bint needs_shifts
) noexcept nogil:
    cdef Py_ssize_t i, d = centers.quantizer.n_features
    cdef double sq_shift
    exclude_centers(&centers.exclusion, centers.quantizer, values)
    for i in range(centers.count if needs_shifts else 0):
        sq_shift = compute_sq_distance(
            centers.positions + i * d, centers.exclusion.positions[centers.labels[i]], d
        )
        centers.shifts[i] = ROUND_UP * <float>(
            sqrt(sq_shift) * centers.quantizer.scale + UNDERFLOW_MARGIN
        )


cdef inline int pack_next_positions(MovingCenters* centers, int index_bits) except -1:
    cdef Py_ssize_t i, d = centers.quantizer.n_features
    for i in range(centers.count):
        copy_items(centers.positions + i * d, centers.exclusion.positions[centers.labels[i]], d)
    encode_centers(&centers.packed, centers.positions)
    compute_center_terms(&centers.packed, index_bits, centers.exclusion.is_in_range)
    return 0
