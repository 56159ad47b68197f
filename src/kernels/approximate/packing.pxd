"""Packs rows or centers with one in each SIMD lane, as int8 codes or as float32 values.

Each lane is computed on its own, with no fused multiply-add, so the bits are the same on every
instruction set. A packed vector of LANES rows is N_FIELDS fields and then the rows' words.
"""

from libc.math cimport sqrt

from _kmeans_fast.kernels.approximate.cells cimport Cells
from _kmeans_fast.kernels.approximate.transform cimport Transform, allocate_transform, load_row
from _kmeans_fast.kernels.matrix cimport Matrix, get_row_address
from _kmeans_fast.runtime.memory cimport allocate, allocate_zeros, ceil_div, prefetch, round_up
from _kmeans_fast.simd.fixed_width cimport FIXED_LANES
from _kmeans_fast.simd.short_dot cimport pack_bytes, start_short_dot
from _kmeans_fast.simd.vector cimport *


cdef enum:
    SQ_NORM_FIELD
    CODE_SCALE_FIELD  # for centers, times -2
    BIAS_FIELD  # for centers, the initial dot product, which cancels the rows' INT8_OFFSET
    N_FIELDS

cdef enum:
    MAX_CODE = 90
    MAX_CODE_NORM = 181  # the dot product of two such rows fits in int16
    MIN_INT8_FEATURES = 6
    # The relative error of a squared distance D is about 0.8 code_scale / sqrt(D).
    MIN_SQ_DISTANCE_PER_SQ_CODE_SCALE = 1500

cdef struct Prefetcher:
    (const char*)[LANES] rows
    Py_ssize_t part_bytes  # of 8 features

cdef struct Packer:
    Prefetcher prefetcher
    Transform transform
    Py_ssize_t stride  # of `rows`
    float* rows  # LANES transformed rows, padded with zeros
    vf* columns  # their transpose
    double* input_buffer
    bint has_clamped  # whether any value was NaN, or too large for its square in float32


cdef inline int allocate_packer(list owner, Packer* packer, const Cells* cells) except -1:
    packer.stride, packer.has_clamped = round_up(cells.matrix.n_features, FIXED_LANES), False
    allocate_transform(owner, &packer.transform, &cells.matrix, cells.scale)
    allocate_zeros(owner, &packer.rows, LANES * packer.stride)
    allocate(owner, &packer.columns, packer.stride)
    return allocate(owner, &packer.input_buffer, cells.matrix.n_features)


cdef inline Py_ssize_t get_packed_stride(Py_ssize_t d, bint is_int8) noexcept nogil:
    """Return the length of a packed vector of rows, in units of `vf`."""
    return N_FIELDS + (ceil_div(d, 4) if is_int8 else round_up(d, 4))


cdef inline Py_ssize_t get_packed_size(Py_ssize_t count, Py_ssize_t d, bint is_int8) noexcept nogil:
    return ceil_div(count, TILE_ROWS) * TILE_VECTORS * get_packed_stride(d, is_int8)


cdef inline float get_row_field(
    const vf* packed, Py_ssize_t stride, size_t row, int field
) noexcept nogil:
    return (<const float*>(packed + row // LANES * stride + field))[row % LANES]


cdef inline bint is_int8_sufficient(double sq_distances, double sq_code_scales) noexcept nogil:
    """The arguments are sums over the same rows."""
    return sq_distances >= sq_code_scales * <double>MIN_SQ_DISTANCE_PER_SQ_CODE_SCALE


cdef inline void prefetch_part(const Prefetcher* prefetcher, size_t step) noexcept nogil:
    """Prefetch a part of the next rows, in one of 2 * ceil(d / 4) steps.

    Bursts of prefetches would stall, instead of overlapping with the arithmetic.
    """
    cdef size_t i, n_lanes = max(1, LANES // 4), first = step % 4 * n_lanes
    for i in range(first, first + n_lanes):
        prefetch(prefetcher.rows[i] + step // 4 * prefetcher.part_bytes)


cdef inline vf transpose_rows(const Packer* packer, vf* columns, vf* max_values) noexcept nogil:
    """Return the rows' squared norms, and set their largest absolute values."""
    cdef unsigned[LANES] offsets
    cdef vf[4] x
    cdef vf sq_norm = splat(0), largest = splat(0)
    cdef Py_ssize_t quad, i
    cdef const float* rows = packer.rows
    for i in range(LANES):
        offsets[i] = i * packer.stride
    for quad in range(ceil_div(packer.transform.n_features, 4)):
        prefetch_part(&packer.prefetcher, quad)
        load_transposed(x, rows + 4 * quad, offsets)
        sq_norm = sq_norm + ((x[0] * x[0] + x[1] * x[1]) + (x[2] * x[2] + x[3] * x[3]))
        largest = vmax(largest, vmax(vmax(vabs(x[0]), vabs(x[1])), vmax(vabs(x[2]), vabs(x[3]))))
        for i in range(4):
            columns[4 * quad + i] = x[i]
    max_values[0] = largest
    return sq_norm


cdef inline void quantize_columns(
    const Packer* packer, vf sq_norm, vf max_values, bint is_center, vf* out
) noexcept nogil:
    cdef const vf* columns = packer.columns
    cdef Py_ssize_t d = packer.transform.n_features
    # Rounding adds at most sqrt(d) / 2 to the norm of the codes, and at most doubles it.
    cdef float code_norm = max(<double>MAX_CODE, <double>MAX_CODE_NORM - sqrt(d) / 2)
    cdef vf multiplier = splat(1) / vmax(
        vmax(vsqrt(sq_norm) / splat(code_norm), max_values / splat(MAX_CODE)), splat(1e-19)
    )
    cdef vi[4] codes
    cdef vf[4] products
    cdef vi code_sum = splati(0), bias = splati(0 if is_center else INT8_OFFSET)
    cdef vf projection = splat(0)
    cdef Py_ssize_t quad, i
    for quad in range(ceil_div(d, 4)):
        prefetch_part(&packer.prefetcher, ceil_div(d, 4) + quad)
        for i in range(4):
            codes[i] = round_to_int(columns[4 * quad + i] * multiplier)
            products[i] = to_float(codes[i]) * columns[4 * quad + i]
            code_sum, codes[i] = code_sum + codes[i], codes[i] + bias
        projection = projection + ((products[0] + products[1]) + (products[2] + products[3]))
        out[N_FIELDS + quad] = as_float(pack_bytes(codes))
    # This scale makes the error orthogonal to the row, so it barely affects a nearby center.
    projection = vmax(projection, sq_norm * multiplier * splat(0.25) + splat(1e-30))
    out[SQ_NORM_FIELD] = sq_norm
    out[CODE_SCALE_FIELD] = sq_norm / projection * splat(-2 if is_center else 1)
    out[BIAS_FIELD] = start_short_dot(code_sum * splati(-INT8_OFFSET))


cdef inline void clamp_rows(Packer* packer) noexcept nogil:
    cdef float* rows = packer.rows
    cdef Py_ssize_t i
    packer.has_clamped = True
    for i in range(LANES * packer.stride):
        if not -2e15 <= rows[i] <= 2e15:
            rows[i] = -2e15 if rows[i] < 0 else 2e15


cdef inline void pack_rows(
    Packer* packer, const Matrix* matrix, const Py_ssize_t* indices, Py_ssize_t count,
    bint is_int8, bint is_center, vf* out,
) noexcept nogil:
    """Pack `count` rows. The last one is repeated to fill a vector of centers or a tile of rows."""
    cdef Py_ssize_t first, lane, d = matrix.n_features
    cdef Py_ssize_t padded_count = round_up(count, LANES if is_center else TILE_ROWS)
    cdef vf sq_norm, max_values
    cdef vf* columns
    cdef Py_ssize_t ahead = LANES * (1 + (d < 64))
    packer.prefetcher.part_bytes = 8 * matrix.column_stride
    for first from 0 <= first < padded_count by LANES:
        for lane in range(LANES):
            packer.prefetcher.rows[lane] = get_row_address(
                matrix, indices[min(first + lane + ahead, count - 1)]
            )
            prefetch(packer.prefetcher.rows[lane] + (d - 1) * matrix.column_stride)
            load_row(
                &packer.transform, matrix, indices[min(first + lane, count - 1)],
                packer.rows + lane * packer.stride, packer.input_buffer,
            )
        columns = packer.columns if is_int8 else out + N_FIELDS
        sq_norm = transpose_rows(packer, columns, &max_values)
        if less_equal(sq_norm, splat(1e30)) != ALL_LANES:
            clamp_rows(packer)
            sq_norm = transpose_rows(packer, columns, &max_values)
        if is_int8:
            quantize_columns(packer, sq_norm, max_values, is_center, out)
        out += get_packed_stride(d, is_int8)
