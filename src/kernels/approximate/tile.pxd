"""Approximate squared distances from a tile of packed rows to packed centers."""

from libc.limits cimport INT_MAX

from _kmeans_fast.kernels.approximate.packing cimport (
    BIAS_FIELD, CODE_SCALE_FIELD, N_FIELDS, SQ_NORM_FIELD, get_packed_stride,
)
from _kmeans_fast.simd.short_dot cimport extend_short_dot, finish_short_dot
from _kmeans_fast.simd.vector cimport *


cdef enum:
    TILE_CENTERS = 4  # whose sums stay in registers; it divides LANES
    MAX_TILE_ROWS = 64  # a multiple of TILE_ROWS on every instruction set


cdef inline vf broadcast_word(const float* words, Py_ssize_t index) noexcept nogil:
    return as_float(splati((<const int*>words)[index]))


cdef inline void multiply_registers(
    const vf* rows, const float* centers, Py_ssize_t stride, bint is_int8, vf* out
) noexcept nogil:
    cdef vf[TILE_CENTERS * TILE_VECTORS] sums
    cdef vf[TILE_VECTORS] x
    cdef vf word, total
    cdef Py_ssize_t j, c, v, index
    for c in range(TILE_CENTERS):
        for v in range(TILE_VECTORS):
            sums[c * TILE_VECTORS + v] = (
                broadcast_word(centers, BIAS_FIELD * LANES + c) if is_int8 else splat(0)
            )
    for j in range(N_FIELDS, stride):
        for v in range(TILE_VECTORS):
            x[v] = rows[v * stride + j]
        for c in range(TILE_CENTERS):
            word = broadcast_word(centers, j * LANES + c)
            for v in range(TILE_VECTORS):
                index = c * TILE_VECTORS + v
                if is_int8:
                    sums[index] = extend_short_dot(sums[index], x[v], word)
                else:
                    sums[index] = sums[index] + (x[v] - word) * (x[v] - word)
    for c in range(TILE_CENTERS):
        for v in range(TILE_VECTORS):
            total = sums[c * TILE_VECTORS + v]
            if is_int8:
                total = to_float(finish_short_dot(total)) * rows[v * stride + CODE_SCALE_FIELD]
                total = total * splat(centers[CODE_SCALE_FIELD * LANES + c]) + (
                    rows[v * stride + SQ_NORM_FIELD] + splat(centers[SQ_NORM_FIELD * LANES + c])
                )
            out[c * TILE_VECTORS + v] = total


cdef inline void compute_tile_sq_distances(
    const vf* rows, const vf* centers, size_t first, Py_ssize_t count, Py_ssize_t d, bint is_int8,
    vf* out,
) noexcept nogil:
    """Write (center, vector) for `count` centers from `first`, in multiples of TILE_CENTERS.

    From int8 codes, a squared distance can be slightly negative.
    """
    cdef Py_ssize_t stride = get_packed_stride(d, is_int8)
    cdef size_t center, stop = first + count
    cdef const float* words
    for center from first <= center < stop by TILE_CENTERS:
        words = <const float*>(centers + center // LANES * stride) + center % LANES
        if is_int8:  # a constant argument specializes the loops
            multiply_registers(rows, words, stride, True, out)
        else:
            multiply_registers(rows, words, stride, False, out)
        out += TILE_CENTERS * TILE_VECTORS


cdef inline vi make_key(vf cost, vi index, int index_mask) noexcept nogil:
    """Return a key that orders like |cost|, with `index` in its low bits."""
    return (as_int(cost) & splati(INT_MAX & ~index_mask)) | index
