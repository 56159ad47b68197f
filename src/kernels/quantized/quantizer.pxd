"""The parameters and memory layout of encoded rows and centers.

An encoded row is (x - offset) * scale as 32-bit words: either float32 values, or integer codes that
are multiples of the row's own code scale (symmetric scalar quantization). Integer and wide rows
end with metadata fields.
"""

from _kmeans_fast.kernels.quantized.constants cimport MAX_SCALED_DEVIATION
from _kmeans_fast.runtime.memory cimport ceil_div, round_up
from _kmeans_fast.simd.runs cimport INT8_RUN_LENGTH
from _kmeans_fast.simd.vector cimport HAS_INT8_DOT, HAS_INT16_DOT, LANES


cdef enum Encoding:  # from the most precise to the fastest
    F32_DIRECT  # the sum of (x - c)^2
    F32_DOT  # this and the following use |x|^2 + |c|^2 - 2 x.c
    INT16
    INT8

cdef enum:
    CODE_SCALE_FIELD
    NORM_FIELD  # of the quantized row
    ERROR_FIELD  # the distance between the quantized and the float32 row
    CODE_SUM_FIELD  # stored for centers only
    N_ROW_FIELDS = CODE_SUM_FIELD
    N_CENTER_FIELDS = CODE_SUM_FIELD + 1

cdef enum:
    MAX_FEATURES = 1 << 24  # word offsets within a tile are 32-bit
    MAX_INTEGER_FEATURES = 131072  # keeps int8 dot products within int32
    WIDE_ROW_WORDS = 4 * LANES  # the minimum for SIMD over features
    CHUNK_WORDS = 32 * LANES  # wide rows are summed in chunks, to limit the rounding error

cdef struct Quantizer:
    Encoding encoding
    Py_ssize_t n_features
    Py_ssize_t n_words  # per row, without metadata
    Py_ssize_t stride  # between rows, in words
    bint has_metadata
    # If `has_runs`: within each span of this many words, every `run_step`-th word is in one run.
    Py_ssize_t run_span
    Py_ssize_t run_step  # LANES, or a half or a quarter of it if the runs would be short
    Py_ssize_t batch_rows  # rows fetched at a time; a multiple of LANES
    Py_ssize_t segment_rows  # rows transformed as one flat array: a batch, or one wide row
    double* offset  # repeated `segment_rows` times
    bint has_float32_offset  # whether rows can be transformed in float32
    float* float32_offset
    double scale  # a power of two


cdef inline Encoding get_supported_encoding(Encoding encoding, Py_ssize_t d) noexcept nogil:
    """Return the fastest encoding up to `encoding` that the CPU supports for `d` features."""
    if encoding == INT8 and not HAS_INT8_DOT:
        encoding = INT16
    if encoding == INT16 and not HAS_INT16_DOT:
        encoding = F32_DOT
    return F32_DOT if encoding >= INT16 and d > MAX_INTEGER_FEATURES else encoding


cdef inline bint has_runs(Encoding encoding) noexcept nogil:
    """Return whether products are added in int16 runs, which limits the codes' norm per run."""
    return encoding == INT8 and INT8_RUN_LENGTH > 0


cdef inline void set_encoding(Quantizer* quantizer, Encoding encoding, int n_fields) noexcept nogil:
    quantizer.encoding = encoding
    quantizer.has_metadata = encoding >= INT16 or quantizer.n_features >= WIDE_ROW_WORDS
    quantizer.n_words = quantizer.stride = quantizer.n_features
    if encoding >= INT16:
        quantizer.n_words = ceil_div(quantizer.n_features, 4 if encoding == INT8 else 2)
    cdef Py_ssize_t n_spans = ceil_div(quantizer.n_words, LANES * max(1, <int>INT8_RUN_LENGTH))
    quantizer.run_span = LANES * ceil_div(quantizer.n_words, LANES * n_spans)
    quantizer.run_step = LANES // 4
    while quantizer.run_step < LANES and quantizer.run_step * INT8_RUN_LENGTH < quantizer.run_span:
        quantizer.run_step *= 2
    if quantizer.has_metadata:
        quantizer.stride = round_up(quantizer.n_words + n_fields, 4)
    # Aligned vectors load faster. F32_DIRECT is the fallback, so it minimizes memory instead.
    if quantizer.n_words >= WIDE_ROW_WORDS and encoding != F32_DIRECT:
        quantizer.stride = round_up(quantizer.stride, LANES)


cdef inline Py_ssize_t count_words(const Quantizer* quantizer, Py_ssize_t n_rows) noexcept nogil:
    """Return the buffer length for `n_rows`, with padding for whole-vector loads and stores."""
    return round_up(n_rows, LANES) * quantizer.stride + LANES


cdef inline Py_ssize_t get_summation_depth(const Quantizer* quantizer) noexcept nogil:
    """Return the maximum number of additions that round one term of a norm or dot product."""
    if quantizer.encoding >= INT16:
        return quantizer.n_features // LANES + 4  # for the norm; integer products are exact
    if quantizer.has_metadata:
        return (CHUNK_WORDS // LANES + 4) + quantizer.n_words // CHUNK_WORDS
    return quantizer.n_words


cdef inline bint is_in_range(const Quantizer* quantizer, double l1_deviation) noexcept nogil:
    """Return whether rows with this sum of |x - offset| can be filtered without overflow."""
    return (
        l1_deviation * quantizer.scale < MAX_SCALED_DEVIATION
        and quantizer.n_features <= MAX_FEATURES
    )
