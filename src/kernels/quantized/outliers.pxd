"""Rows that are too far from the centers for the float32 filter as they were encoded."""

from libc.math cimport INFINITY, frexp, ldexp, sqrt

from _kmeans_fast.kernels.distance cimport (
    compute_row_sq_distance, compute_sq_distance, find_nearest_center,
)
from _kmeans_fast.kernels.matrix cimport Matrix, copy_row, view_centers
from _kmeans_fast.kernels.quantized.block cimport Block
from _kmeans_fast.kernels.quantized.constants cimport MAX_SCALED_DEVIATION
from _kmeans_fast.kernels.quantized.quantizer cimport (
    CODE_SCALE_FIELD, ERROR_FIELD, INT16, NORM_FIELD, Quantizer,
)
from _kmeans_fast.simd.vector cimport LANES


cdef enum:
    RESCALED_NORM_RATIO = 96  # the minimum norm of a rescaled row, over the largest center norm
    MAX_RESCALING_BITS = 26  # rescaling does not shrink the rounding error of float64 distances
    MIN_GROUP_DIVISOR = 8  # a group with a smaller part of the far rows ends the search for groups


cdef inline double get_encoded_norm(const Quantizer* quantizer, const float* words) noexcept nogil:
    cdef double sq_norm = 0
    cdef Py_ssize_t j
    if quantizer.has_metadata:
        return words[quantizer.n_words + NORM_FIELD]
    for j in range(quantizer.n_words):
        sq_norm += <double>words[j] * words[j]
    return sqrt(sq_norm)


cdef inline int find_label_brute_force(
    const Matrix* matrix, Py_ssize_t row, const double* centers, Py_ssize_t k, double* row_buffer
) noexcept nogil:
    cdef double sq_distance
    cdef Matrix center_matrix = view_centers(centers, k, matrix.n_features)
    copy_row(matrix, row, row_buffer)
    return find_nearest_center(row_buffer, &center_matrix, &sq_distance)


cdef inline void assign_row_brute_force(Block* block, Py_ssize_t row) noexcept nogil:
    """Try every center, leave a trivial bound, and mark the row as inactive."""
    block.labels[row] = find_label_brute_force(
        block.matrix, block.start + row, block.centers, block.groups.n_centers, block.row_buffer
    )
    block.active_masks[row // LANES] &= ~(1 << row % LANES)
    if block.bound_gap != NULL:
        block.bound_gap[row] = 0


cdef inline void assign_out_of_range_rows(Block* block) noexcept nogil:
    """Use brute force for the rows outside the filter's range, or for all if the centers are."""
    cdef const Quantizer* quantizer = block.quantizer
    cdef double max_norm = MAX_SCALED_DEVIATION if block.packed_centers.is_in_range else 0
    cdef Py_ssize_t row
    for row in range(block.n_rows):
        if not get_encoded_norm(quantizer, block.words + row * quantizer.stride) < max_norm:
            assign_row_brute_force(block, row)


cdef inline void rescale_far_rows(
    Block* block, float* words, double l1_deviation, double max_center_norm
) noexcept nogil:
    """Move rows that are far from all centers toward the offset, by a power of two.

    The filter's error grows with |x|, but the differences between the row's distances do not. With
    |c| <= C, |x - c| - |x| + c . x / |x| lies in [0, C^2 / (2 |x| - 2 C)], so rescaling changes all
    of a row's distances by nearly the same amount. Its bounds are valid for this pass only.
    """
    cdef const Quantizer* quantizer = block.quantizer
    cdef double norm, target_norm = RESCALED_NORM_RATIO * max_center_norm, min_norm = INFINITY
    cdef Py_ssize_t j, n_words = quantizer.n_words
    cdef float factor
    cdef int exponent
    block.tile.extra_error_per_norm = 0
    if not 1e-6 < target_norm < 4 * l1_deviation * quantizer.scale / block.n_rows:
        return
    for _ in range(block.n_rows):
        norm = get_encoded_norm(quantizer, words)
        if quantizer.has_metadata and norm < MAX_SCALED_DEVIATION:
            norm -= words[n_words + ERROR_FIELD]
        if 2 * target_norm <= norm < MAX_SCALED_DEVIATION / 2:
            frexp(norm / target_norm, &exponent)
            factor = ldexp(1.0, -min(exponent - 1, <int>MAX_RESCALING_BITS))
            if quantizer.encoding >= INT16:
                words[n_words + CODE_SCALE_FIELD] *= factor
            for j in range(n_words if quantizer.encoding < INT16 else 0):
                words[j] *= factor
            if quantizer.has_metadata:
                words[n_words + NORM_FIELD] *= factor
                words[n_words + ERROR_FIELD] *= factor
            min_norm = min(min_norm, norm * factor)
        words += quantizer.stride
    if min_norm < INFINITY:
        # 1.03 covers the term 2 C and the rounding of the norms; 1e-14 that of float64 distances.
        block.tile.extra_error_per_norm = (
            1.03 * max_center_norm * max_center_norm / (2 * min_norm * min_norm)
            + ldexp(1e-14, MAX_RESCALING_BITS)
        )


cdef inline bint is_far_and_active(const Block* block, Py_ssize_t row, double norm) noexcept nogil:
    cdef const Quantizer* quantizer = block.quantizer
    return block.active_masks[row // LANES] >> row % LANES & 1 and (
        get_encoded_norm(quantizer, block.words + row * quantizer.stride) >= norm
    )


cdef inline double find_label_and_radius(
    const Block* block, const double* row, double max_center_norm, int* label
) noexcept nogil:
    """Set the `label` of `row`, and return a radius within which all points have that label.

    A move by r changes the difference of two squared distances by at most 2 r |c1 - c2|.
    """
    cdef Py_ssize_t c, d = block.matrix.n_features
    cdef double sq_distance, first = INFINITY, second = INFINITY
    for c in range(block.groups.n_centers):
        sq_distance = compute_sq_distance(row, block.centers + c * d, d)
        if sq_distance < first:
            label[0] = c
        first, second = min(first, sq_distance), min(second, max(first, sq_distance))
    # Within the first limit, 2e-13 covers the rounding of the float64 distances of both points.
    return min(
        sqrt(first),
        max(0.0, second * (1 - 2e-13) - first) * block.quantizer.scale / (4.1 * max_center_norm),
    )


cdef inline void assign_far_groups(Block* block, double max_center_norm) noexcept nogil:
    """After `rescale_far_rows`, label far rows that lie together by one of them.

    Rows with the same missing-value code have the same near-ties, which the filter cannot resolve.
    """
    cdef double radius, norm = RESCALED_NORM_RATIO * max_center_norm
    cdef double* reference = block.row_buffer + block.matrix.n_features
    cdef Py_ssize_t row, first, n_labeled, n_tested
    cdef int label = 0
    for first in range(block.n_rows if block.tile.extra_error_per_norm else 0):
        if not is_far_and_active(block, first, norm):
            continue
        copy_row(block.matrix, block.start + first, reference)
        radius = find_label_and_radius(block, reference, max_center_norm, &label)
        n_labeled = n_tested = 0
        for row in range(first, block.n_rows):
            if not is_far_and_active(block, row, norm):
                continue
            if compute_row_sq_distance(
                block.matrix, block.start + row, reference, block.row_buffer
            ) < radius * radius:
                block.labels[row] = label
                block.active_masks[row // LANES] &= ~(1 << row % LANES)
                n_labeled += 1
            n_tested += 1
            if n_tested > MIN_GROUP_DIVISOR * (n_labeled + 2):
                return
        if n_labeled < 2:
            return
