"""Squared distances from a tile of dense query rows to a chunk of reference rows.

A query tile holds up to TILE_VECTORS vectors of floats or doubles, one query in each lane, stored
as [feature][vector]. Distances are sums of squared differences, so they do not depend on the
origin, stay accurate for close pairs, and are exactly 0 for equal rows.

With `reproducible`, only operations that round identically on every instruction set are used: no
fused multiply-add and no approximate square root.
"""

from cython cimport floating

from _kmeans_fast.runtime.memory cimport ceil_div, get_float_size, prefetch
from _kmeans_fast.simd.vector cimport *


ctypedef fused real_vector:
    vf
    vd

cdef enum:
    CHUNK_ROWS = 64  # references per call; their distances stay in the L1 cache
    FEATURE_BLOCK = 128  # summed separately, which bounds the rounding error and the working set


cdef inline Py_ssize_t get_lane_count(bint is_float32) noexcept nogil:
    return <Py_ssize_t>LANES if is_float32 else <Py_ssize_t>DOUBLE_LANES


cdef inline void zero_vectors(real_vector* vectors, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(count):
        if real_vector is vf:
            vectors[v] = splat(0)
        else:
            vectors[v] = splatd(0)


cdef inline real_vector add_square(
    real_vector total, real_vector diff, bint reproducible
) noexcept nogil:
    if reproducible:
        return total + diff * diff
    if real_vector is vf:
        return vfma(diff, diff, total)
    else:
        return vfmad(diff, diff, total)


cdef inline double sum_lanes(real_vector vector) noexcept nogil:
    if real_vector is vf:
        return vsum(vector)
    else:
        return vsumd(vector)


cdef inline void pack_query_tile(
    void* tile, const floating* rows, Py_ssize_t count, Py_ssize_t d
) noexcept nogil:
    """Transpose `count` contiguous rows into `tile`. Unused lanes repeat the last row."""
    cdef unsigned[LANES] offsets
    cdef vf[4] columns
    cdef Py_ssize_t v, j, lane, n_transposed = 0, lanes = get_lane_count(floating is float)
    cdef Py_ssize_t n_vectors = ceil_div(count, lanes)
    for v in range(n_vectors):
        for lane in range(lanes):
            offsets[lane] = min(lane, count - 1 - v * lanes) * d
        if floating is float:
            n_transposed = d - d % 4
            for j in range(d // 4):
                load_transposed(columns, rows + 4 * j, offsets)
                for lane in range(4):
                    (<vf*>tile)[(4 * j + lane) * n_vectors + v] = columns[lane]
        for j in range(n_transposed, d):
            for lane in range(lanes):
                (<floating*>tile)[(j * n_vectors + v) * lanes + lane] = rows[offsets[lane] + j]
        rows += lanes * d


cdef inline void add_feature_block(
    const real_vector* tile, const void* rows, Py_ssize_t row, Py_ssize_t d,
    Py_ssize_t first_feature, real_vector* out, int n_vectors, int n_rows, bint reproducible,
) noexcept nogil:
    """Add one block of features to `out`, for references [row, row + n_rows).

    The sums stay in registers if `n_vectors`, `n_rows` and `reproducible` are constants.
    """
    cdef real_vector[4 * TILE_VECTORS] sums
    cdef real_vector[TILE_VECTORS] queries
    cdef real_vector diff
    cdef Py_ssize_t j, r, v, stop = min(first_feature + FEATURE_BLOCK, d)
    cdef size_t item_size = get_float_size(real_vector is vf), row_bytes = d * item_size
    cdef size_t next_rows = <size_t>rows + row_bytes * (
        row + (n_rows if d > FEATURE_BLOCK else <Py_ssize_t>CHUNK_ROWS)
    )
    zero_vectors(&sums[0], n_rows * n_vectors)
    for j in range(first_feature, stop):
        prefetch(<const void*>(next_rows + (j & (n_rows - 1)) * row_bytes + j * item_size))
        for v in range(n_vectors):
            queries[v] = tile[j * n_vectors + v]
        for r in range(n_rows):
            for v in range(n_vectors):
                if real_vector is vf:
                    diff = queries[v] - splat((<const float*>rows)[(row + r) * d + j])
                else:
                    diff = queries[v] - splatd((<const double*>rows)[(row + r) * d + j])
                sums[r * n_vectors + v] = add_square(sums[r * n_vectors + v], diff, reproducible)
    out += row * n_vectors
    if first_feature:
        for v in range(n_rows * n_vectors):
            sums[v] = sums[v] + out[v]
    for v in range(n_rows * n_vectors):
        out[v] = sums[v]


cdef inline void add_feature_blocks(
    const real_vector* tile, const void* rows, Py_ssize_t count, Py_ssize_t d, real_vector* out,
    int n_vectors, bint reproducible,
) noexcept nogil:
    cdef Py_ssize_t row, feature
    cdef int step = 8 if n_vectors == 1 else 4  # enough independent sums to hide their latency
    for feature from 0 <= feature < d by FEATURE_BLOCK:
        row = 0
        while row + step <= count:
            if reproducible:
                add_feature_block(tile, rows, row, d, feature, out, n_vectors, step, True)
            else:
                add_feature_block(tile, rows, row, d, feature, out, n_vectors, step, False)
            row += step
        for row in range(row, count):
            add_feature_block(tile, rows, row, d, feature, out, n_vectors, 1, reproducible)
