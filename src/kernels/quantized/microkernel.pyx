"""A register-blocked matrix product (Goto and van de Geijn 2008) with a fused top-2 reduction.

`encoding`, `n_vectors` and `n_centers` are compile-time constants after inlining, so the loops over
them are unrolled and the sums stay in registers.
"""

from _kmeans_fast.kernels.quantized.centers cimport CenterTerms
from _kmeans_fast.kernels.quantized.constants cimport MAX_SQ_DISTANCE
from _kmeans_fast.kernels.quantized.prefetch cimport PrefetchQueue, prefetch_next_line
from _kmeans_fast.kernels.quantized.quantizer cimport (
    CHUNK_WORDS, F32_DIRECT, F32_DOT, INT8, INT16, Encoding, Quantizer, has_runs,
)
from _kmeans_fast.kernels.quantized.tile cimport TILE_CENTERS
from _kmeans_fast.runtime.memory cimport zero_items
from _kmeans_fast.simd.runs cimport add_run, extend_run
from _kmeans_fast.simd.vector cimport *


cdef struct CenterList:
    bint is_listed  # or else the range from `first`; a compile-time constant after inlining
    const int* packed_indices
    Py_ssize_t first
    Py_ssize_t count


cdef inline Py_ssize_t get_packed_index(CenterList selection, Py_ssize_t i) noexcept nogil:
    return selection.packed_indices[i] if selection.is_listed else selection.first + i


cdef inline vf accumulate_term(vf total, vf row, vf center, Encoding encoding) noexcept nogil:
    """In integer encodings, all operands and the result hold integer bits."""
    if has_runs(encoding):
        return extend_run(total, row, center)
    if encoding == INT8:
        return dot_int8(total, row, center)
    if encoding == INT16:
        return dot_int16(total, row, center)
    if encoding == F32_DOT:
        return vfma(row, center, total)
    return vfma(row - center, row - center, total)


cdef inline void accumulate_word(
    vf* sums, const vf* rows, Py_ssize_t vector_stride, const float** center_words, Py_ssize_t j,
    Encoding encoding, int n_vectors, int n_centers,
) noexcept nogil:
    """Add to `sums` (center, vector) the terms of word `j`, which is broadcast for each center."""
    cdef vf[TILE_VECTORS] x
    cdef vf word
    cdef Py_ssize_t c, v, index
    for v in range(n_vectors):
        x[v] = rows[v * vector_stride + j]
    for c in range(n_centers):
        word = as_float(splati((<const int*>center_words[c])[j]))
        for v in range(n_vectors):
            index = c * TILE_VECTORS + v
            sums[index] = accumulate_term(sums[index], x[v], word, encoding)


cdef inline void accumulate_over_rows(
    Tile* tile, Py_ssize_t first_vector, const float** center_words, const PackedCenters* centers,
    Py_ssize_t start, Py_ssize_t stop, vf* sums, Encoding encoding, int n_vectors, int n_centers,
) noexcept nogil:
    """Add words [start, stop), or with runs every `run_step`-th of them, with SIMD over rows."""
    cdef const vf* rows = tile.transposed + first_vector * tile.vector_stride
    cdef Py_ssize_t j = start, vector_stride = tile.vector_stride
    cdef Py_ssize_t step = centers.encoded.quantizer.run_step if has_runs(encoding) else 1
    cdef PrefetchQueue queue = tile.prefetch_queue
    # The loop is limited by its instruction count, and with many centers the queue is soon empty.
    if queue.next != queue.last:
        while j < stop:
            prefetch_next_line(&queue)
            accumulate_word(
                sums, rows, vector_stride, center_words, j, encoding, n_vectors, n_centers
            )
            j += step
        tile.prefetch_queue.next = queue.next
    while j < stop:
        accumulate_word(sums, rows, vector_stride, center_words, j, encoding, n_vectors, n_centers)
        j += step


cdef inline void accumulate_runs_over_rows(
    Tile* tile, Py_ssize_t first_vector, const float** center_words, const PackedCenters* centers,
    const Py_ssize_t* indices, vf* sums, int n_vectors, int n_centers,
) noexcept nogil:
    cdef vf[TILE_CENTERS * TILE_VECTORS] runs
    cdef const vf* biases = centers.run_biases
    cdef Py_ssize_t c, v, lane, start, stop, span = centers.encoded.quantizer.run_span
    for start from 0 <= start < centers.encoded.quantizer.n_words by span:
        stop = min(start + span, centers.encoded.quantizer.n_words)
        for lane in range(min(stop - start, centers.encoded.quantizer.run_step)):
            for c in range(n_centers):
                for v in range(n_vectors):
                    runs[c * TILE_VECTORS + v] = as_float(
                        splati((<int*>(biases + indices[c]))[lane])
                    )
            accumulate_over_rows(
                tile, first_vector, center_words, centers, start + lane, stop, runs, INT8,
                n_vectors, n_centers,
            )
            for c in range(n_centers):
                for v in range(n_vectors):
                    sums[c * TILE_VECTORS + v] = add_run(
                        sums[c * TILE_VECTORS + v], runs[c * TILE_VECTORS + v]
                    )
        biases += centers.n_centers


cdef inline void accumulate_words(
    vf* sums, const float** rows, const float* center_words, Py_ssize_t stride, Py_ssize_t j,
    int count, Encoding encoding, int n_centers,
) noexcept nogil:
    """Add to `sums` (center, row) the terms of words [j, j + count), one per lane."""
    cdef vf[TILE_VECTORS] x
    cdef vf words
    cdef Py_ssize_t c, r, index
    for r in range(TILE_VECTORS):
        x[r] = zero_tail(load(rows[r] + j), count)
    for c in range(n_centers):
        words = zero_tail(load(center_words + c * stride + j), count)
        for r in range(TILE_VECTORS):
            index = c * TILE_VECTORS + r
            sums[index] = accumulate_term(sums[index], x[r], words, encoding)


cdef inline void accumulate_over_features(
    Tile* tile, Py_ssize_t v, const float* center_words, const PackedCenters* centers,
    const vf* biases, vf* sums, Encoding encoding, int n_centers,
) noexcept nogil:
    """As accumulate_over_rows for vector `v`, with SIMD over features and no transposition."""
    cdef vf[TILE_CENTERS * LANES] row_sums
    cdef vf[TILE_CENTERS * TILE_VECTORS] partial
    cdef const float* rows[TILE_VECTORS]
    cdef Py_ssize_t start, stop, tail, row, j, c, r, stride = centers.encoded.quantizer.stride
    cdef Py_ssize_t n_rows = min(tile.n_rows - v * LANES, LANES)
    cdef int op = ADD_INTS if encoding >= INT16 else ADD_FLOATS
    cdef Py_ssize_t span = centers.encoded.quantizer.run_span if has_runs(encoding) else CHUNK_WORDS
    cdef PrefetchQueue queue = tile.prefetch_queue
    cdef vf* row_sum
    if n_rows < LANES or has_runs(encoding):
        zero_items(row_sums, n_centers * LANES)
    for start from 0 <= start < centers.encoded.quantizer.n_words by span:
        stop = min(start + span, centers.encoded.quantizer.n_words)
        tail = (stop - 1) // LANES * LANES
        for row from 0 <= row < n_rows by TILE_VECTORS:
            for r in range(TILE_VECTORS):
                rows[r] = tile.words + tile.row_offsets[v * LANES + row + r]
            for c in range(n_centers):
                for r in range(TILE_VECTORS):
                    partial[c * TILE_VECTORS + r] = biases[c] if has_runs(encoding) else splat(0)
            for j from start <= j < tail by LANES:
                prefetch_next_line(&queue)
                accumulate_words(partial, rows, center_words, stride, j, LANES, encoding, n_centers)
            accumulate_words(
                partial, rows, center_words, stride, tail, stop - tail, encoding, n_centers
            )
            for c in range(n_centers):
                for r in range(TILE_VECTORS):
                    row_sum = &row_sums[c * LANES + row + r]
                    if has_runs(encoding):
                        row_sum[0] = add_run(row_sum[0], partial[c * TILE_VECTORS + r])
                    else:
                        row_sum[0] = partial[c * TILE_VECTORS + r]
        if has_runs(encoding) and stop < centers.encoded.quantizer.n_words:
            biases += centers.n_centers
            continue
        for c in range(n_centers):
            sums[c * TILE_VECTORS] = combine(
                sums[c * TILE_VECTORS], reduce_rows(&row_sums[c * LANES], op), op
            )
    tile.prefetch_queue.next = queue.next


cdef inline vf complete_sq_distance(
    const Tile* tile, Py_ssize_t v, const CenterTerms* terms, vf total, Encoding encoding,
    bint is_dot_product,
) noexcept nogil:
    """|x - c|^2 = |x|^2 + |c|^2 - 2 code_scale_x code_scale_c (codes_x . codes_c)"""
    if not is_dot_product:
        return total
    cdef vf dot = to_float(as_int(total)) if encoding >= INT16 else total
    return vfma(
        dot * splat(terms.dot_factor), tile.code_scale[v], tile.sq_norm[v] + splat(terms.sq_norm)
    )


cdef inline void update_two_smallest(vi* smallest, vi* second, vi tagged) noexcept nogil:
    # Integer comparison misorders only negative floats, which all give a lower bound of 0.
    second[0], smallest[0] = imin(second[0], imax(smallest[0], tagged)), imin(smallest[0], tagged)


cdef inline void finish_registers(
    Tile* tile, Py_ssize_t first_vector, const PackedCenters* centers, CenterList selection,
    Py_ssize_t first, const vf* sums, Encoding encoding, bint is_dot_product, int n_vectors,
    int n_centers,
) noexcept nogil:
    """Turn `sums` into squared distances, and produce the outputs that `tile` selects."""
    cdef Py_ssize_t c, v, index, stride = n_vectors if selection.is_listed else TILE_VECTORS
    cdef bint stores = selection.is_listed or tile.out != NULL
    cdef vf* out = tile.out + first * stride + first_vector if stores else NULL
    cdef const CenterTerms* terms = centers.terms
    cdef vi tag, smallest, second, value_mask = splati(~tile.index_mask)
    cdef vf sq_distance
    for c in range(n_centers if stores else 0):
        index = get_packed_index(selection, first + c)
        for v in range(n_vectors):
            out[c * stride + v] = complete_sq_distance(
                tile, first_vector + v, terms + index, sums[c * TILE_VECTORS + v], encoding,
                is_dot_product,
            )
    for v in range(n_vectors if selection.is_listed or tile.index_mask else 0):
        smallest, second = tile.smallest[first_vector + v], tile.second_smallest[first_vector + v]
        tag = splati(0 if selection.is_listed else selection.first + first - tile.first_center - 1)
        for c in range(n_centers):
            index = get_packed_index(selection, first + c)
            tag = splati(index) if selection.is_listed else tag + splati(1)
            sq_distance = out[c * stride + v] if stores else complete_sq_distance(
                tile, first_vector + v, terms + index, sums[c * TILE_VECTORS + v], encoding,
                is_dot_product,
            )
            update_two_smallest(&smallest, &second, tag | value_mask & as_int(sq_distance))
        tile.smallest[first_vector + v], tile.second_smallest[first_vector + v] = smallest, second


cdef inline void multiply_registers(
    Tile* tile, Py_ssize_t first_vector, const PackedCenters* centers, CenterList selection,
    Py_ssize_t first, Encoding encoding, int n_vectors, int n_centers,
) noexcept nogil:
    """Process one register block: `n_vectors` vectors of rows, and `n_centers` from `first`."""
    cdef vf[TILE_CENTERS * TILE_VECTORS] sums
    cdef const float* words[TILE_CENTERS]
    cdef Py_ssize_t[TILE_CENTERS] indices
    cdef const Quantizer* quantizer = &centers.encoded.quantizer
    cdef bint over_features = n_vectors == 1 and centers.simd_over_features
    over_features = over_features and not selection.is_listed
    cdef bint is_dot_product = encoding >= INT16 or (encoding == F32_DOT and (
        quantizer.has_metadata if selection.is_listed else over_features
    ))
    cdef Py_ssize_t c, v, index
    for c in range(n_centers):
        indices[c] = get_packed_index(selection, first + c)
        words[c] = centers.encoded.words + indices[c] * quantizer.stride
        for v in range(n_vectors):
            index = c * TILE_VECTORS + v
            if encoding == INT8 and not has_runs(encoding):
                sums[index] = as_float(splati(centers.terms[indices[c]].bias_correction))
            elif encoding == F32_DOT and not is_dot_product:
                sums[index] = tile.sq_norm[first_vector + v] + splat(
                    centers.terms[indices[c]].sq_norm
                )
            else:
                sums[index] = splat(0)
    if over_features:
        accumulate_over_features(
            tile, first_vector, words[0], centers,
            centers.run_biases + indices[0] if has_runs(encoding) else NULL, sums, encoding,
            n_centers,
        )
    elif has_runs(encoding):
        accumulate_runs_over_rows(
            tile, first_vector, words, centers, indices, sums, n_vectors, n_centers
        )
    else:
        accumulate_over_rows(
            tile, first_vector, words, centers, 0, quantizer.n_words, sums, encoding, n_vectors,
            n_centers,
        )
    if is_dot_product:
        finish_registers(
            tile, first_vector, centers, selection, first, sums, encoding, True, n_vectors,
            n_centers,
        )
    else:
        finish_registers(
            tile, first_vector, centers, selection, first, sums, encoding, False, n_vectors,
            n_centers,
        )


cdef inline void multiply_centers(
    Tile* tile, Py_ssize_t first_vector, const PackedCenters* centers, CenterList selection,
    Encoding encoding, int n_vectors,
) noexcept nogil:
    # Small blocks are latency-bound, so 5, 7 and 8 centers are split as 3 + 2, 4 + 3 and 4 + 4.
    cdef Py_ssize_t first = 0, count = selection.count
    while count >= 6 and count != 8 and count != 7:
        multiply_registers(tile, first_vector, centers, selection, first, encoding, n_vectors, 6)
        first, count = first + 6, count - 6
    while count >= 4 and count != 5:
        multiply_registers(tile, first_vector, centers, selection, first, encoding, n_vectors, 4)
        first, count = first + 4, count - 4
    if count >= 3:
        multiply_registers(tile, first_vector, centers, selection, first, encoding, n_vectors, 3)
        first, count = first + 3, count - 3
    if count == 2:
        multiply_registers(tile, first_vector, centers, selection, first, encoding, n_vectors, 2)
    elif count == 1:
        multiply_registers(tile, first_vector, centers, selection, first, encoding, n_vectors, 1)


cdef inline void multiply_vectors(
    Tile* tile, const PackedCenters* centers, CenterList selection, Encoding encoding
) noexcept nogil:
    cdef Py_ssize_t v
    if selection.is_listed:
        multiply_centers(tile, 0, centers, selection, encoding, SORTED_TILE_VECTORS)
    elif tile.n_vectors == TILE_VECTORS and not centers.simd_over_features:
        multiply_centers(tile, 0, centers, selection, encoding, TILE_VECTORS)
    else:
        for v in range(tile.n_vectors):
            multiply_centers(tile, v, centers, selection, encoding, 1)


cdef inline void multiply_selection(
    Tile* tile, const PackedCenters* centers, CenterList selection
) noexcept nogil:
    cdef Encoding encoding = centers.encoded.quantizer.encoding
    if HAS_INT8_DOT and encoding == INT8:
        multiply_vectors(tile, centers, selection, INT8)
    elif HAS_INT16_DOT and encoding == INT16:
        multiply_vectors(tile, centers, selection, INT16)
    elif encoding == F32_DOT:
        multiply_vectors(tile, centers, selection, F32_DOT)
    else:
        multiply_vectors(tile, centers, selection, F32_DIRECT)


cdef void multiply_tile(
    Tile* tile, const PackedCenters* centers, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    multiply_selection(tile, centers, CenterList(False, NULL, first, count))


cdef void multiply_sorted_tile(
    Tile* tile, const PackedCenters* centers, const int* packed_indices, Py_ssize_t count
) noexcept nogil:
    cdef int v
    for v in range(SORTED_TILE_VECTORS):
        tile.smallest[v] = tile.second_smallest[v] = as_int(splat(MAX_SQ_DISTANCE))
    multiply_selection(tile, centers, CenterList(True, packed_indices, 0, count))
