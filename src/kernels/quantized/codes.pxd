"""The two steps of encoding a row: the affine transform to float32, and scalar quantization."""

from cython cimport floating
from libc.math cimport fabs, isfinite

from _kmeans_fast.kernels.quantized.quantizer cimport (
    CHUNK_WORDS, CODE_SCALE_FIELD, CODE_SUM_FIELD, ERROR_FIELD, INT8, INT16, N_CENTER_FIELDS,
    NORM_FIELD, Quantizer, has_runs,
)
from _kmeans_fast.runtime.memory cimport prefetch, prefetch_range
from _kmeans_fast.simd.runs cimport add_adjacent
from _kmeans_fast.simd.vector cimport *


cdef enum:
    INT16_ROW_NORM = 32000  # the norm of a row's codes, which bounds each code and dot product
    # The norm of a run's codes before rounding, which adds at most sqrt(2 INT8_RUN_LENGTH) / 2.
    # The dot product of two runs then fits in int16.
    INT8_RUN_NORM = 178
    ROUNDING_SHIFT = 3 << 22  # adding it rounds a float32 to an integer, held in the low bits
    PREFETCH_BYTES = 2048

cdef struct Segments:
    # `count` contiguous segments of `length` values, which are written `stride` apart.
    Py_ssize_t count
    Py_ssize_t length
    Py_ssize_t stride

cdef struct CodeSums:
    # Per lane, in units of the code scale.
    vf sq_norm
    vf sq_error
    vf total


cdef inline double transform_in_float64(
    const floating* values, Segments segments, const Quantizer* quantizer, float* out
) noexcept nogil:
    """Write (values - offset) * scale, and return approximately the sum of |values - offset|."""
    cdef const double* offset = quantizer.offset
    cdef vd low, high, scale = splatd(quantizer.scale), deviations = splatd(0)
    cdef Py_ssize_t j, start
    cdef double diff, deviation = 0
    if segments.length < LANES:
        for j in range(segments.length):
            diff = values[j] - offset[j]
            deviation += fabs(diff)
            out[j] = <float>(diff * quantizer.scale)
        return deviation
    for _ in range(segments.count):
        for start from 0 <= start < segments.length by LANES:
            j = min(start, segments.length - LANES)  # the last vector overlaps its predecessor
            prefetch_range(
                <const char*>(values + start) + PREFETCH_BYTES, 1 + LANES * sizeof(floating) // 2
            )
            low = load_as_doubles(values + j) - loadd(offset + j)
            high = load_as_doubles(values + j + DOUBLE_LANES) - loadd(offset + j + DOUBLE_LANES)
            deviations = deviations + (vabsd(low) + vabsd(high))
            store(out + j, narrow_pair(low * scale, high * scale))
        values += segments.length
        out += segments.stride
    return vsumd(deviations)


cdef inline double transform_in_float32(
    const float* values, Segments segments, const Quantizer* quantizer, float* out
) noexcept nogil:
    """As transform_in_float64, which is the fallback if float32 overflows."""
    cdef const float* offset = quantizer.float32_offset
    cdef vf diffs, scale = splat(<float>quantizer.scale), deviations = splat(0)
    cdef Py_ssize_t i, j, start
    if quantizer.has_float32_offset and segments.length >= LANES:
        for i in range(segments.count):
            for start from 0 <= start < segments.length by LANES:
                j = min(start, segments.length - LANES)
                prefetch(<const char*>(values + i * segments.length + start) + PREFETCH_BYTES)
                diffs = load(values + i * segments.length + j) - load(offset + j)
                deviations = deviations + vabs(diffs)
                store(out + i * segments.stride + j, diffs * scale)
        if isfinite(vsum(deviations)):
            return vsum(deviations)
    return transform_in_float64(values, segments, quantizer, out)


cdef inline vf accumulate_norm(vf norm, vf values, int op) noexcept nogil:
    return vmax(norm, vabs(values)) if op == MAX_FLOATS else vfma(values, values, norm)


cdef inline vf compute_row_norms(
    const float* rows, Py_ssize_t count, Py_ssize_t d, Py_ssize_t stride, int op
) noexcept nogil:
    """Return one lane per row, count <= LANES: max |x| for MAX_FLOATS, |x|^2 for ADD_FLOATS."""
    cdef vf[LANES] norms
    cdef vf norm, partial
    cdef Py_ssize_t r, j, start, tail = (d - 1) // LANES * LANES
    for r in range(LANES):
        norm = accumulate_norm(splat(0), zero_tail(load(rows + tail), d - tail), op)
        for start from 0 <= start < tail by CHUNK_WORDS:
            partial = splat(0)
            for j from start <= j < min(start + CHUNK_WORDS, tail) by LANES:
                partial = accumulate_norm(partial, load(rows + j), op)
            norm = combine(norm, partial, op)
        norms[r] = norm
        rows += stride if r + 1 < count else 0
    return reduce_rows(norms, op)


cdef inline vf compute_max_run_norms(
    const Quantizer* quantizer, const float* rows, Py_ssize_t count
) noexcept nogil:
    """Return one lane per row, count <= LANES: the largest norm of the values of one int16 sum."""
    cdef vf[LANES] sq_norms
    cdef vf[4] sums
    cdef vf values, largest
    cdef Py_ssize_t r, j, q, start, stop, d = quantizer.n_features, span = 4 * quantizer.run_span
    for r in range(LANES):
        largest = splat(0)
        for start from 0 <= start < (d if r < count else 0) by span:
            j, stop = start, min(start + span, d)
            for q in range(4):
                sums[q] = splat(0)
            while j + 4 * LANES <= stop:
                for q in range(4):
                    values = load(rows + j + q * LANES)
                    sums[q] = vfma(values, values, sums[q])
                j += 4 * LANES
            for q in range(4):
                if j + q * LANES < stop:
                    values = zero_tail(load(rows + j + q * LANES), stop - j - q * LANES)
                    sums[q] = vfma(values, values, sums[q])
            if quantizer.run_step <= LANES // 2:
                sums[0] = sums[2] = sums[0] + sums[2]
                sums[1] = sums[3] = sums[1] + sums[3]
            if quantizer.run_step == LANES // 4:
                sums[0] = sums[0] + sums[1]
            largest = vmax(largest, add_adjacent(sums[0], sums[1]))
            largest = vmax(largest, add_adjacent(sums[2], sums[3]))
        sq_norms[r] = largest
        rows += d if r < count else 0
    return vsqrt(reduce_rows(sq_norms, MAX_FLOATS))


cdef inline vi quantize_vector(vf values, vf multiplier, vf shift, CodeSums* sums) noexcept nogil:
    """Return round(values * multiplier) in the low bits of each lane, and add to `sums`."""
    cdef vf shifted = vfma(values, multiplier, shift), code = shifted - shift
    cdef vf error = vfma(values, multiplier, -code)
    sums.sq_norm, sums.sq_error = vfma(code, code, sums.sq_norm), vfma(error, error, sums.sq_error)
    sums.total = sums.total + code
    return as_int(shifted)


cdef inline void quantize_rows(
    const Quantizer* quantizer, const float* rows, Py_ssize_t count, int bias, float* out,
    vf* fields, int code_size,
) noexcept nogil:
    """Write count <= LANES `rows` as codes of `code_size` bytes, plus `bias`, and set `fields`."""
    cdef Py_ssize_t r, j, d = quantizer.n_features, tail = (d - 1) // LANES * LANES
    cdef vf[LANES] sq_norms, sq_errors, totals
    cdef vf code_scale, multiplier, shift = splat(ROUNDING_SHIFT + bias), epsilon = splat(1e-18)
    cdef float[LANES] multipliers
    cdef CodeSums sums
    cdef char* row_codes
    cdef vi codes
    if code_size == 1:
        code_scale = compute_row_norms(rows, count, d, d, MAX_FLOATS) + epsilon
        code_scale = code_scale / splat(INT8_MAX_CODE)
        if has_runs(INT8):
            code_scale = vmax(
                code_scale,
                (compute_max_run_norms(quantizer, rows, count) + epsilon) / splat(INT8_RUN_NORM),
            )
    else:
        code_scale = vsqrt(compute_row_norms(rows, count, d, d, ADD_FLOATS) + epsilon)
        code_scale = code_scale / splat(INT16_ROW_NORM)
    store(multipliers, splat(1) / code_scale)
    for r in range(LANES):
        sums = CodeSums(splat(0), splat(0), splat(0))
        if r < count:
            row_codes, multiplier = <char*>(out + r * quantizer.stride), splat(multipliers[r])
            for j from 0 <= j < tail by LANES:
                codes = quantize_vector(load(rows + j), multiplier, shift, &sums)
                store_codes(row_codes + j * code_size, codes, code_size, LANES)
            codes = quantize_vector(
                zero_tail(load(rows + tail), d - tail), multiplier, shift, &sums
            )
            store_codes(row_codes + tail * code_size, codes, code_size, d - tail)
            rows += d
        sq_norms[r], sq_errors[r], totals[r] = sums.sq_norm, sums.sq_error, sums.total
    fields[CODE_SCALE_FIELD] = code_scale
    fields[NORM_FIELD] = vsqrt(reduce_rows(sq_norms, ADD_FLOATS)) * code_scale
    fields[ERROR_FIELD] = vsqrt(reduce_rows(sq_errors, ADD_FLOATS)) * code_scale
    if code_size == 1 and not has_runs(INT8):
        fields[CODE_SUM_FIELD] = reduce_rows(totals, ADD_FLOATS)


cdef inline void write_codes_and_metadata(
    const Quantizer* quantizer, const float* rows, Py_ssize_t count, int bias, float* out
) noexcept nogil:
    """Complete count <= LANES transformed `rows`. In float32 encodings they are in `out`."""
    cdef vf[N_CENTER_FIELDS] fields = [splat(1), splat(0), splat(0), splat(0)]
    cdef Py_ssize_t r, field, stride = quantizer.stride, n_words = quantizer.n_words
    if quantizer.encoding == INT8:
        quantize_rows(quantizer, rows, count, bias, out, fields, sizeof(char))
    elif quantizer.encoding == INT16:
        quantize_rows(quantizer, rows, count, 0, out, fields, sizeof(short))
    else:
        fields[NORM_FIELD] = vsqrt(compute_row_norms(out, count, n_words, stride, ADD_FLOATS))
    for field in range(min(stride - n_words, N_CENTER_FIELDS)):
        for r in range(count):
            out[r * stride + n_words + field] = (<float*>&fields[field])[r]
