"""Encoded rows in sorted order, stored as transposed tiles that the microkernel reads in place."""

from libc.string cimport memcpy

from _kmeans_fast.kernels.matrix cimport Matrix, fetch_rows, get_prefetch_distance, prefetch_row
from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.encoding cimport (
    EncodingBuffers, allocate_encoding_buffers, encode_rows,
)
from _kmeans_fast.kernels.quantized.quantizer cimport (
    CODE_SCALE_FIELD, ERROR_FIELD, INT16, N_ROW_FIELDS, NORM_FIELD, Quantizer, count_words,
    is_in_range,
)
from _kmeans_fast.kernels.quantized.tile cimport Tile, set_error_terms
from _kmeans_fast.runtime.memory cimport allocate, get_float_size
from _kmeans_fast.simd.vector cimport *


cdef struct TileEncoder:
    # One per thread.
    Matrix gathered  # the rows of one tile
    double* row_buffer
    float* words
    EncodingBuffers buffers
    double l1_deviation  # the sum over all encoded tiles


cdef inline Py_ssize_t get_vector_stride(const Quantizer* quantizer) noexcept nogil:
    """A stored vector of rows is its words, its norm, and for integer codes the other fields."""
    return quantizer.n_words + (N_ROW_FIELDS if quantizer.encoding >= INT16 else 1)


cdef inline int allocate_tile_encoder(
    list owner, TileEncoder* encoder, const Quantizer* quantizer, const Matrix* matrix
) except -1:
    cdef Py_ssize_t d = matrix.n_features, size = get_float_size(matrix.is_float32)
    cdef char* values = NULL
    allocate(owner, &values, SORTED_TILE_ROWS * d * size)
    encoder.gathered = Matrix(
        values, SORTED_TILE_ROWS, d, d * size, size, size, NULL, matrix.is_float32, NULL
    )
    allocate(owner, &encoder.row_buffer, d)
    allocate(owner, &encoder.words, count_words(quantizer, SORTED_TILE_ROWS))
    return allocate_encoding_buffers(owner, &encoder.buffers, quantizer, &encoder.gathered)


cdef inline bint encode_tile(
    TileEncoder* encoder, const Quantizer* quantizer, const Matrix* matrix, const int* rows, vf* out
) noexcept nogil:
    """Encode SORTED_TILE_ROWS `rows`, and return whether they are within the filter's range.

    As many more indices must follow in `rows`, for prefetching.
    """
    cdef Py_ssize_t i, j, v, n_words = quantizer.n_words, row_bytes = encoder.gathered.row_stride
    cdef Py_ssize_t ahead = min(get_prefetch_distance(matrix), <Py_ssize_t>SORTED_TILE_ROWS)
    cdef unsigned[LANES] offsets
    cdef vf[4] quad
    cdef vf sq_norm
    for i in range(SORTED_TILE_ROWS):
        prefetch_row(matrix, rows[i + ahead])
        memcpy(
            <char*>encoder.gathered.data + i * row_bytes,
            fetch_rows(matrix, rows[i], 1, encoder.row_buffer), row_bytes,
        )
    cdef double deviation = encode_rows(
        quantizer, &encoder.gathered, 0, SORTED_TILE_ROWS, INT8_OFFSET, &encoder.buffers,
        encoder.words,
    )
    for v in range(SORTED_TILE_VECTORS):
        storei(<int*>offsets, (lane_indices() + splati(v * LANES)) * splati(quantizer.stride))
        for j from 0 <= j < n_words - 3 by 4:
            load_transposed(out + j, encoder.words + j, offsets)
        load_transposed(quad, encoder.words + n_words // 4 * 4, offsets)
        for j in range(n_words % 4):
            out[n_words // 4 * 4 + j] = quad[j]
        if quantizer.has_metadata:
            load_transposed(quad, encoder.words + n_words, offsets)
            out[n_words] = quad[NORM_FIELD]
            if quantizer.encoding >= INT16:
                out[n_words + 1], out[n_words + 2] = quad[CODE_SCALE_FIELD], quad[ERROR_FIELD]
        else:
            sq_norm = splat(0)
            for j in range(n_words):
                sq_norm = vfma(out[j], out[j], sq_norm)
            out[n_words] = vsqrt(sq_norm)
        out += get_vector_stride(quantizer)
    encoder.l1_deviation += deviation
    return is_in_range(quantizer, deviation)


cdef inline void attach_tile(Tile* tile, const PackedCenters* centers, vf* stored) noexcept nogil:
    """The counterpart of load_tile for the output of encode_tile."""
    cdef const Quantizer* quantizer = &centers.encoded.quantizer
    cdef const vf* fields
    cdef vf error = splat(0)
    cdef int v
    tile.transposed = stored
    for v in range(SORTED_TILE_VECTORS):
        fields = stored + v * tile.vector_stride + quantizer.n_words
        tile.code_scale[v] = splat(1)
        if quantizer.encoding >= INT16:
            tile.code_scale[v], error = fields[1], fields[2]
        set_error_terms(tile, centers, v, fields[0] * fields[0], fields[0], error)
