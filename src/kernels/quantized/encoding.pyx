"""Encodes matrices, and selects their encoding."""

cimport cython
cimport numpy as cnp
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject

from _kmeans_fast.kernels.matrix cimport (
    count_row_cache_lines, fetch_rows, get_centers_data, view_matrix,
)
from _kmeans_fast.kernels.quantized.calibration cimport estimate_offset_and_scale
from _kmeans_fast.kernels.quantized.codes cimport (
    Segments, transform_in_float32, transform_in_float64, write_codes_and_metadata,
)
from _kmeans_fast.kernels.quantized.constants cimport WORD_BYTES
from _kmeans_fast.kernels.quantized.quantizer cimport (
    F32_DIRECT, F32_DOT, INT8, INT16, N_ROW_FIELDS, count_words, get_supported_encoding,
    set_encoding,
)
from _kmeans_fast.runtime.memory cimport allocate, ceil_div, round_up
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport INT8_OFFSET, LANES, SORTED_TILE_ROWS

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t count_references "Py_REFCNT"(PyObject*)

ENCODINGS = ("f32_direct", "f32_dot", "int16", "int8")  # indexed by Encoding

cdef enum:
    MAX_BLOCK_ROWS = 1024
    # For one-byte values, what an encoded row and its bounds may take beyond the row's own size.
    # With the labels and the state of seeding, a fit stays within 64 bytes a row.
    MAX_EXTRA_ROW_BYTES = 40
    MIN_STORED_BYTES = 1 << 21  # the limit does not apply below this


cdef int allocate_encoding_buffers(
    list owner, EncodingBuffers* buffers, const Quantizer* quantizer, const Matrix* matrix
) except -1:
    cdef Py_ssize_t n_values = quantizer.batch_rows * quantizer.n_features
    buffers[0] = EncodingBuffers(NULL, NULL)
    if matrix.convert != NULL:
        allocate(owner, &buffers.converted, n_values)
    if quantizer.encoding >= INT16:
        allocate(owner, &buffers.transformed, n_values + LANES)
    return 0


cdef double encode_rows(
    const Quantizer* quantizer, const Matrix* matrix, Py_ssize_t start, Py_ssize_t stop, int bias,
    const EncodingBuffers* buffers, float* out,
) noexcept nogil:
    cdef Py_ssize_t count, first, d = quantizer.n_features
    cdef bint is_integer = quantizer.encoding >= INT16
    cdef const void* values
    cdef float* transformed
    cdef Segments segments
    cdef double deviation = 0
    while start < stop:
        count = min(quantizer.batch_rows, stop - start)
        values = fetch_rows(matrix, start, count, buffers.converted)
        transformed = buffers.transformed if is_integer else out
        segments = Segments(1, count * d, 0)
        if quantizer.segment_rows == 1:
            segments = Segments(count, d, d if is_integer else quantizer.stride)
        if matrix.is_float32:
            deviation += transform_in_float32(
                <const float*>values, segments, quantizer, transformed
            )
        else:
            deviation += transform_in_float64(
                <const double*>values, segments, quantizer, transformed
            )
        for first from 0 <= first < count * quantizer.has_metadata by LANES:
            write_codes_and_metadata(
                quantizer, transformed + first * d, min(count - first, LANES), bias,
                out + first * quantizer.stride,
            )
        start += count
        out += count * quantizer.stride
    return deviation


cdef Py_ssize_t count_stored_words(const Quantizer* quantizer, Py_ssize_t n_rows) noexcept:
    """Add capacity for the norms of sorted tiles, so that they can reuse the memory."""
    n_rows = round_up(n_rows, SORTED_TILE_ROWS)
    return count_words(quantizer, n_rows) + n_rows * (not quantizer.has_metadata)


cdef int allocate_encoded_rows(
    list owner, EncodedRows* rows, const Quantizer* quantizer, const Matrix* matrix, int bias,
    int n_threads,
) except -1:
    cdef Py_ssize_t thread, n_rows = matrix.n_rows
    rows.quantizer, rows.bias = quantizer[0], bias
    rows.n_threads = choose_thread_count(n_threads, n_rows * (quantizer.n_features / 2.0))
    rows.block_rows = quantizer.batch_rows * ceil_div(
        min(MAX_BLOCK_ROWS, ceil_div(n_rows, 4 * rows.n_threads)), quantizer.batch_rows
    )
    allocate(owner, &rows.words, count_stored_words(quantizer, n_rows))
    allocate(owner, &rows.block_deviations, ceil_div(n_rows, rows.block_rows))
    allocate(owner, &rows.buffers, rows.n_threads)
    for thread in range(rows.n_threads):
        allocate_encoding_buffers(owner, rows.buffers + thread, quantizer, matrix)
    return 0


cdef void encode_block(void* context, Py_ssize_t block, int thread) noexcept nogil:
    cdef const EncodedRows* rows = <EncodedRows*>context
    cdef Py_ssize_t start = block * rows.block_rows
    rows.block_deviations[block] = encode_rows(
        &rows.quantizer, rows.source, start, min(start + rows.block_rows, rows.source.n_rows),
        rows.bias, rows.buffers + thread, rows.words + start * rows.quantizer.stride,
    )


cdef int encode_matrix(EncodedRows* rows, const Matrix* matrix) except -1:
    cdef Py_ssize_t block, n_blocks = ceil_div(matrix.n_rows, rows.block_rows)
    rows.source = matrix
    run_tasks(encode_block, rows, n_blocks, rows.n_threads)
    rows.l1_deviation = 0
    for block in range(n_blocks):
        rows.l1_deviation += rows.block_deviations[block]
    return 0


cdef Encoding choose_initial_encoding(Py_ssize_t d, Py_ssize_t distances_per_row) noexcept:
    if d <= 4:
        return F32_DIRECT
    if d < 12 or distances_per_row < (10 if d >= 32 else 32):
        return F32_DOT
    if d > 32768:  # distances concentrate within the quantization error
        return F32_DOT
    return INT8 if 64 <= d <= 2048 and distances_per_row >= (128 if d >= 128 else 2048) else INT16


cdef bint is_int8_faster_when_stored(Py_ssize_t d, Py_ssize_t n_clusters) noexcept:
    """Bounds skip most products of a Lloyd run, but no re-ranking.

    So int8 needs many centers, or so few that memory traffic dominates, as it does in seeding.
    """
    return d >= 128 and (n_clusters == 0 or n_clusters >= 384 or 16 * n_clusters <= d - 256)


@cython.final
cdef class QuantizedMatrix:
    """QuantizedMatrix(X, weights, n_threads, centers=None, encoding=None, stores_rows=True,
                    n_clusters=0)

    The rows of `X` (n, d), encoded once in O(n d) for any number of passes.

    With `centers`, it is for a single pass against them: no rows are stored, and each block is
    encoded when it is processed. So are the rows of a one-byte matrix that exceed its memory
    limit. `encoding` fixes one of ENCODINGS, if the CPU supports it. Without `stores_rows`,
    the first reader encodes the rows and sets `l1_deviation`. `n_clusters` is that of the Lloyd run
    that the encoding should suit, or 0 for seeding.
    """

    def __init__(
        self, cnp.ndarray X, cnp.ndarray weights, int n_threads, cnp.ndarray centers=None,
        encoding=None, bint stores_rows=True, Py_ssize_t n_clusters=0,
    ):
        self.X, self.weights, self.memory, self.n_threads = X, weights, [], n_threads
        self.matrix = view_matrix(X, weights)
        self.is_single_pass, self.is_encoding_fixed = centers is not None, encoding is not None
        cdef Py_ssize_t d = self.matrix.n_features
        cdef Matrix reference = self.matrix
        if centers is not None:
            get_centers_data(centers, d)
            reference = view_matrix(centers, None)
        estimate_offset_and_scale(self.memory, &self.quantizer, &reference, self.matrix.is_float32)
        self.max_row_bytes = PY_SSIZE_T_MAX
        if self.matrix.item_size == 1 and not self.is_single_pass:
            self.max_row_bytes = d + MAX_EXTRA_ROW_BYTES
            self.l1_deviation = 256.0 * self.matrix.n_rows * d  # an upper bound
        cdef Encoding initial = choose_initial_encoding(d, reference.n_rows)
        if initial == INT8 and not (
            self.is_single_pass or is_int8_faster_when_stored(d, n_clusters)
        ):
            initial = INT16
        if encoding is None:
            self.set_layout(initial if self.set_layout(initial) else INT8)
        elif encoding in ENCODINGS:
            self.set_layout(ENCODINGS.index(encoding))
        else:
            raise ValueError(f"encoding={encoding!r} is not one of {ENCODINGS}.")
        if stores_rows:
            self.store_rows()

    @property
    def encoding(self):
        return ENCODINGS[self.quantizer.encoding]

    cdef bint set_layout(self, Encoding encoding) noexcept:
        """Select `encoding`, and return whether a row and one bound fit in `max_row_bytes`."""
        cdef Quantizer* quantizer = &self.quantizer
        encoding = get_supported_encoding(encoding, quantizer.n_features)
        set_encoding(quantizer, encoding, N_ROW_FIELDS)
        if self.max_row_bytes < PY_SSIZE_T_MAX and quantizer.has_metadata:  # omit the alignment
            quantizer.stride = round_up(quantizer.n_words + N_ROW_FIELDS, 4)
        return WORD_BYTES * (quantizer.stride + 1) <= self.max_row_bytes

    cdef Py_ssize_t count_storable_rows(
        self, Py_ssize_t row_bytes, Py_ssize_t other_bytes
    ) noexcept:
        cdef Py_ssize_t n = self.matrix.n_rows
        if self.max_row_bytes == PY_SSIZE_T_MAX:
            return n
        cdef Py_ssize_t max_bytes = n * (self.max_row_bytes - other_bytes)
        return min(n, max(1, max(max_bytes, <Py_ssize_t>MIN_STORED_BYTES) // row_bytes))

    cdef void release_rows(self) noexcept:
        self.row_memory, self.stores_rows, self.n_stored_rows = None, False, 0

    cdef float* replace_rows(self, list owner, Py_ssize_t n_words) except NULL:
        cdef float* words = self.rows.words
        if self.n_stored_rows and count_references(<PyObject*>self.row_memory) == 1 and (
            n_words <= count_stored_words(&self.quantizer, self.n_stored_rows)
        ):
            owner.append(self.row_memory)
            self.release_rows()
        else:
            self.release_rows()
            allocate(owner, &words, n_words)
        return words

    cdef int store_rows(self) except -1:
        if self.is_single_pass or self.row_memory is not None:
            return 0
        cdef list memory = []
        cdef Matrix stored = self.matrix
        # With one-byte values, half of the input's size is left for samples of it.
        stored.n_rows = self.count_storable_rows(
            WORD_BYTES * self.quantizer.stride, stored.n_features // 2 + WORD_BYTES
        )
        allocate_encoded_rows(
            memory, &self.rows, &self.quantizer, &stored, INT8_OFFSET, self.n_threads
        )
        encode_matrix(&self.rows, &stored)
        self.row_memory = memory
        self.n_stored_rows, self.stores_rows = stored.n_rows, stored.n_rows == self.matrix.n_rows
        if self.stores_rows:
            self.l1_deviation = self.rows.l1_deviation
        return 0

    cdef int choose_threads(self, Py_ssize_t n_centers) noexcept:
        cdef double work_per_row = (n_centers + 8.0) * (self.quantizer.stride + 6) / <double>LANES
        return choose_thread_count(self.n_threads, self.matrix.n_rows * work_per_row)

    cdef int update_encoding(self, const PassCounters* counters, double fraction) except -1:
        cdef Encoding encoding = self.quantizer.encoding
        if encoding == F32_DIRECT or self.is_encoding_fixed:
            return 0
        # Costs are in cycles, relative to the next more precise encoding.
        cdef double d = self.matrix.n_features
        cdef double rerank_cost = 100 + 0.9 * d + 12 * count_row_cache_lines(&self.matrix)
        cdef double words_saved = (0.25 if encoding == INT8 else 1) * d
        cdef double net_cost = (
            counters.pairs_reranked * rerank_cost
            - 0.8 * words_saved * (counters.pairs_filtered / <double>LANES + counters.rows_loaded)
        )
        self.excess_rerank_cost = max(0.0, self.excess_rerank_cost + net_cost / fraction)
        cdef double encoding_cost = (100 + d) * (1 if self.is_single_pass else 3)
        if self.excess_rerank_cost > self.matrix.n_rows * encoding_cost:
            self.release_rows()
            self.set_layout(INT16 if encoding == INT8 else F32_DIRECT)
            self.excess_rerank_cost = 0
        return 0
