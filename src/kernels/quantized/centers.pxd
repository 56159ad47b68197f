"""Centers packed as the second operand of the microkernel, and the error terms of that packing."""

from libc.math cimport ldexp

from _kmeans_fast.kernels.matrix cimport Matrix, view_centers
from _kmeans_fast.kernels.quantized.constants cimport (
    MAX_SCALED_DEVIATION, UNDERFLOW_MARGIN, UNIT_ROUNDOFF,
)
from _kmeans_fast.kernels.quantized.encoding cimport (
    EncodedRows, allocate_encoded_rows, encode_matrix,
)
from _kmeans_fast.kernels.quantized.quantizer cimport (
    CODE_SCALE_FIELD, CODE_SUM_FIELD, ERROR_FIELD, F32_DIRECT, F32_DOT, INT8, INT16,
    N_CENTER_FIELDS, NORM_FIELD, WIDE_ROW_WORDS, Quantizer, get_summation_depth, has_runs,
    is_in_range, set_encoding,
)
from _kmeans_fast.runtime.memory cimport allocate, ceil_div
from _kmeans_fast.simd.runs cimport subtract_bias
from _kmeans_fast.simd.vector cimport *


cdef struct CenterTerms:
    float sq_norm
    float dot_factor  # -2 * code scale
    int bias_correction  # cancels the INT8_OFFSET in the codes of a row, unless `has_runs`

cdef struct PackedCenters:
    EncodedRows encoded  # for F32_DOT without metadata, the words are multiplied by -2
    CenterTerms* terms
    vf* run_biases  # (span, center): initial values of the runs, which cancel the INT8_OFFSET
    Py_ssize_t n_centers
    bint simd_over_features  # or else over rows
    bint is_in_range  # if not, the error bounds are invalid
    # The terms of the error bound in tile.pxd.
    float gamma  # bounds the rounding error of an approximate distance, relative to |x|^2 + |c|^2
    float absolute_error  # encoding moved center c by at most absolute_error + relative_error |c|
    float relative_error
    float rounding_error_per_sq_norm
    float quantization_error_per_norm
    float base_quantization_error
    float lower_factor  # below 1
    float upper_factor  # above 1


cdef inline int allocate_packed_centers(
    list owner, PackedCenters* centers, const Quantizer* row_quantizer, Py_ssize_t k,
    Py_ssize_t group_size, int n_threads,
) except -1:
    """Prepare for `k` centers, of which each loaded tile is multiplied with `group_size`."""
    cdef Quantizer quantizer = row_quantizer[0]
    cdef Matrix matrix = view_centers(NULL, k, quantizer.n_features)
    set_encoding(&quantizer, quantizer.encoding, N_CENTER_FIELDS)
    centers.n_centers = k
    centers.gamma = 3 * UNIT_ROUNDOFF * (get_summation_depth(&quantizer) + 8)
    # SIMD over rows needs a transposition per word; over features, a lane reduction per center.
    centers.simd_over_features = quantizer.n_words >= WIDE_ROW_WORDS and (
        quantizer.encoding < INT16 or quantizer.n_words >= min(8 * group_size, 4 * WIDE_ROW_WORDS)
    )
    allocate(owner, &centers.terms, k)
    if has_runs(quantizer.encoding):
        allocate(owner, &centers.run_biases, ceil_div(quantizer.n_words, quantizer.run_span) * k)
    return allocate_encoded_rows(owner, &centers.encoded, &quantizer, &matrix, 0, n_threads)


cdef inline void require_simd_over_rows(PackedCenters* centers) noexcept nogil:
    """For rows that are already transposed. Their float32 terms are added in one sequence."""
    centers.simd_over_features = False
    if centers.encoded.quantizer.encoding < INT16:
        centers.gamma = max(
            centers.gamma, 3 * UNIT_ROUNDOFF * (centers.encoded.quantizer.n_words + 8)
        )


cdef inline int count_index_bits(Py_ssize_t n_centers) noexcept nogil:
    cdef int n_bits = 1
    while (<Py_ssize_t>1 << n_bits) < n_centers:
        n_bits += 1
    return n_bits


cdef inline void compute_float32_terms(PackedCenters* centers) noexcept nogil:
    cdef Py_ssize_t c, j, d = centers.encoded.quantizer.n_words
    cdef float* words = centers.encoded.words
    cdef vd values, sq_norm
    for c in range(centers.n_centers):
        sq_norm = splatd(0)
        for j from 0 <= j < d by DOUBLE_LANES:
            values = load_partial_widened(words + c * d + j, min(d - j, DOUBLE_LANES))
            sq_norm = vfmad(values, values, sq_norm)
        centers.terms[c].sq_norm = vsumd(sq_norm)
    for j in range(centers.n_centers * d):
        words[j] *= -2


cdef inline void compute_run_biases(PackedCenters* centers) noexcept nogil:
    cdef const Quantizer* quantizer = &centers.encoded.quantizer
    cdef Py_ssize_t c, j, start, stop, span = quantizer.run_span
    cdef const float* words
    cdef vf bias
    for c in range(centers.n_centers):
        words = centers.encoded.words + c * quantizer.stride
        for start from 0 <= start < quantizer.n_words by span:
            bias, stop = splat(0), min(start + span, quantizer.n_words)
            for j from start <= j < stop by LANES:
                bias = subtract_bias(bias, zero_tail(load(words + j), stop - j))
            if not centers.simd_over_features:  # the first lanes get the totals of their runs
                for j in range(2 * LANES - 1, 2 * quantizer.run_step - 1, -1):
                    (<short*>&bias)[j - 2 * quantizer.run_step] += (<short*>&bias)[j]
            centers.run_biases[start // span * centers.n_centers + c] = bias


cdef inline void read_metadata(PackedCenters* centers) noexcept nogil:
    cdef const Quantizer* quantizer = &centers.encoded.quantizer
    cdef const float* fields
    cdef Py_ssize_t c, n_large = 0, n_far = 0
    cdef float ratio, max_error = 0, max_ratio = 0, max_far_ratio = 0
    for c in range(centers.n_centers):
        fields = centers.encoded.words + c * quantizer.stride + quantizer.n_words
        centers.terms[c] = CenterTerms(
            fields[NORM_FIELD] * fields[NORM_FIELD], -2 * fields[CODE_SCALE_FIELD],
            -INT8_OFFSET * <int>fields[CODE_SUM_FIELD] * (quantizer.encoding == INT8),
        )
        ratio = fields[ERROR_FIELD] / (fields[NORM_FIELD] + 1e-30)
        if fields[NORM_FIELD] > MAX_SCALED_DEVIATION:  # sentinels, which may be the majority
            n_far, max_far_ratio = n_far + 1, max(max_far_ratio, ratio)
        else:
            max_error, max_ratio = max(max_error, fields[ERROR_FIELD]), max(max_ratio, ratio)
    # The maximum absolute error is the tighter bound, unless a few outlying centers determine it.
    for c in range(centers.n_centers):
        n_large += 9 * max_ratio * max_ratio * centers.terms[c].sq_norm >= max_error * max_error
    if 2 * n_large >= centers.n_centers + n_far:
        centers.absolute_error, max_ratio = max_error * (1 + centers.gamma), 0
    centers.relative_error = max(max_ratio, max_far_ratio) * (1 + 2 * centers.gamma)


cdef inline int encode_centers(PackedCenters* centers, const double* values) except -1:
    cdef Matrix matrix = view_centers(
        values, centers.n_centers, centers.encoded.quantizer.n_features
    )
    return encode_matrix(&centers.encoded, &matrix)


cdef inline void compute_center_terms(
    PackedCenters* centers, int index_bits, bint in_range
) noexcept nogil:
    """Complete the packing after `encode_centers`.

    The `index_bits` low bits of each approximate distance will be replaced by a center index.
    """
    cdef const Quantizer* quantizer = &centers.encoded.quantizer
    centers.absolute_error = centers.relative_error = 0
    if in_range and quantizer.has_metadata:
        read_metadata(centers)
    elif in_range and quantizer.encoding == F32_DOT:
        compute_float32_terms(centers)
    if has_runs(quantizer.encoding):
        compute_run_biases(centers)
    # Rows and centers were rounded to float32, and once more during quantization.
    centers.relative_error += 4 * UNIT_ROUNDOFF
    cdef double margin = (
        centers.relative_error + 2 * centers.gamma + ldexp(2 * UNIT_ROUNDOFF, index_bits)
    )
    centers.is_in_range = in_range and margin < 0.5
    centers.rounding_error_per_sq_norm = (
        0 if quantizer.encoding == F32_DIRECT else 4 * centers.gamma
    )
    centers.quantization_error_per_norm = (
        (centers.relative_error + 4 * UNIT_ROUNDOFF) * (1 + centers.gamma)
    )
    centers.base_quantization_error = centers.absolute_error + UNDERFLOW_MARGIN
    centers.lower_factor, centers.upper_factor = 1 - margin, 1 / (1 - margin)


cdef inline int pack_centers(
    PackedCenters* centers, const double* values, int index_bits
) except -1:
    encode_centers(centers, values)
    compute_center_terms(
        centers, index_bits, is_in_range(&centers.encoded.quantizer, centers.encoded.l1_deviation)
    )
    return 0
