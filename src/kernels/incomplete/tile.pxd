"""Float32 bounds on the distances from a tile of incomplete rows to a group of centers.

Rows and centers are (x - origin) * scale. The direct form sums masked squared differences. The dot
form, |x|^2 - 2 x.c + |c|^2 - (the sum of c^2 over the missing features), takes a third of the
operations, but its error grows with the norms.
"""

from libc.math cimport INFINITY

from _kmeans_fast.kernels.incomplete.rows cimport is_observed
from _kmeans_fast.simd.vector cimport *


cdef extern from *:
    # Cython assigns no initial value to a variable of a .pxd file.
    const float EPSILON "0x1p-23f"
    const float MAX_COORDINATE "1e14f"  # of a center: squares stay finite, and no distance grows
    const float MAX_DISTANCE "1e12f"  # the bounds decide only below this, where nothing was clipped
    const float MIN_DISTANCE "1e-15f"  # covers underflow

cdef enum:
    DIRECT_VECTORS = 2  # of rows in a tile
    DOT_VECTORS = 3
    MAX_TILE_ROWS = DOT_VECTORS * LANES
    PANEL_CENTERS = 4  # in registers
    CHUNK_CENTERS = 32  # whose terms for the missing features are summed together

cdef struct ScaledCenters:  # of one group, padded to whole panels
    Py_ssize_t count
    Py_ssize_t n_features
    float* panels  # (n_panels, d, PANEL_CENTERS)
    float* squares  # (n_chunks, d, CHUNK_CENTERS); NULL without the dot form
    float* sq_norms

cdef struct ScaledRows:
    Py_ssize_t stride
    float* values
    int* missing_features  # those of row i are at [indptr[i], indptr[i + 1])
    int* indptr
    vf* tile  # (stride, vectors): the values, 0 if missing; if direct, then as many masks

cdef struct TileBounds:  # per row
    int[MAX_TILE_ROWS] index  # of the center with the smallest lower bound
    float[MAX_TILE_ROWS] upper
    float[MAX_TILE_ROWS] lower
    float[MAX_TILE_ROWS] second_lower  # for all other centers


cdef inline float get_relative_error(Py_ssize_t d) noexcept nogil:
    """Return twice the bound on the relative rounding error of a sum of `d` products."""
    return 1.01 * (d + 16) * EPSILON


cdef inline Py_ssize_t get_tile_rows(bint is_direct) noexcept nogil:
    return LANES * (DIRECT_VECTORS if is_direct else DOT_VECTORS)


cdef inline void load_tile(
    const ScaledRows* rows, const int* indices, Py_ssize_t d, vf* sq_norms, bint is_direct
) noexcept nogil:
    cdef Py_ssize_t i, j, v, n_vectors = DIRECT_VECTORS if is_direct else DOT_VECTORS
    cdef Py_ssize_t step = n_vectors * (1 + is_direct)
    cdef const float* values = rows.values
    cdef vf* tile = rows.tile
    cdef unsigned[LANES] offsets
    cdef vf[4] columns
    cdef vf[4] sums
    cdef vf observed
    for v in range(n_vectors):
        storei(<int*>offsets, loadi(indices + v * LANES) * splati(rows.stride))
        for i in range(4):
            sums[i] = splat(0)
        for j from 0 <= j < d by 4:
            load_transposed(columns, values + j, offsets)
            for i in range(4):
                observed = as_float(as_int(columns[i]) & is_observed(columns[i]))
                sums[i] = vfma(observed, observed, sums[i])
                tile[step * (j + i) + v] = observed
                if is_direct:
                    tile[step * (j + i) + n_vectors + v] = as_float(is_observed(columns[i]))
        sq_norms[v] = (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void sum_missing_squares(
    const ScaledRows* rows, const int* indices, const float* squares, float* out
) noexcept nogil:
    """Sum a chunk of `squares` over the missing features of each row of a tile."""
    cdef Py_ssize_t i, j, v
    cdef vf[CHUNK_CENTERS] sums
    for i in range(MAX_TILE_ROWS):
        for v in range(CHUNK_CENTERS // LANES):
            sums[v] = splat(0)
        for j in range(rows.indptr[indices[i]], rows.indptr[indices[i] + 1]):
            for v in range(CHUNK_CENTERS // LANES):
                sums[v] += load(squares + rows.missing_features[j] * CHUNK_CENTERS + v * LANES)
        for v in range(CHUNK_CENTERS // LANES):
            store(out + i * CHUNK_CENTERS + v * LANES, sums[v])


cdef inline void multiply_panel(
    const vf* tile, const float* panel, Py_ssize_t d, vf* out, bint is_direct
) noexcept nogil:
    """Set out[center][vector] to the squared distances if `is_direct`, else to the dot products."""
    cdef Py_ssize_t _j, c, v, n_vectors = DIRECT_VECTORS if is_direct else DOT_VECTORS
    cdef vf[PANEL_CENTERS * DOT_VECTORS] sums
    cdef vf diff
    for c in range(PANEL_CENTERS * n_vectors):
        sums[c] = splat(0)
    for _j in range(d):
        for c in range(PANEL_CENTERS):
            for v in range(n_vectors):
                if is_direct:
                    diff = as_float(as_int(tile[v] - splat(panel[c])) & as_int(tile[n_vectors + v]))
                    sums[c * n_vectors + v] = vfma(diff, diff, sums[c * n_vectors + v])
                else:
                    sums[c * n_vectors + v] = vfma(
                        tile[v], splat(panel[c]), sums[c * n_vectors + v]
                    )
        tile += n_vectors * (1 + is_direct)
        panel += PANEL_CENTERS
    for c in range(PANEL_CENTERS * n_vectors):
        out[c] = sums[c]


cdef inline void compute_tile_bounds(
    const ScaledRows* rows, const int* indices, const ScaledCenters* centers, TileBounds* out,
    bint is_direct,
) noexcept nogil:
    """Bound the distances from a whole tile of `indices` to `centers`."""
    cdef Py_ssize_t first, c, v, d = centers.n_features, n_centers = centers.count
    cdef Py_ssize_t n_vectors = DIRECT_VECTORS if is_direct else DOT_VECTORS
    cdef float error = get_relative_error(d)
    cdef float[MAX_TILE_ROWS * CHUNK_CENTERS] missing_squares
    cdef unsigned[LANES] offsets
    cdef vf[PANEL_CENTERS * DOT_VECTORS] sums
    cdef vf[PANEL_CENTERS] missing
    cdef vf[DOT_VECTORS] sq_norms
    cdef vf[DOT_VECTORS] best
    cdef vf[DOT_VECTORS] second
    cdef vi[DOT_VECTORS] argmins
    cdef vf value, upper, norm, margin
    cdef mask is_in_range
    load_tile(rows, indices, d, sq_norms, is_direct)
    storei(<int*>offsets, lane_indices() * splati(CHUNK_CENTERS))
    for v in range(n_vectors):
        best[v] = second[v] = splat(MAX_DISTANCE * MAX_DISTANCE)
        argmins[v] = splati(0)
    for first from 0 <= first < n_centers by PANEL_CENTERS:
        if not is_direct and first % CHUNK_CENTERS == 0:
            sum_missing_squares(rows, indices, centers.squares + first * d, missing_squares)
        multiply_panel(rows.tile, centers.panels + first * d, d, sums, is_direct)
        for v in range(n_vectors):
            if not is_direct:
                load_transposed(
                    missing, missing_squares + v * LANES * CHUNK_CENTERS + first % CHUNK_CENTERS,
                    offsets,
                )
            for c in range(PANEL_CENTERS):
                value = sums[c * n_vectors + v]
                if not is_direct:  # the error is at most error * (|x|^2 + |c|^2)
                    value = vfma(value, splat(-2), vfma(
                        sq_norms[v] + splat(centers.sq_norms[first + c]), splat(1 - error),
                        -missing[c],
                    ))
                    value = vmax(value, splat(0))
                # Non-negative floats have the order of their bits.
                argmins[v] = imax(
                    argmins[v], (as_int(value) - as_int(best[v])) >> 31 & splati(first + c)
                )
                second[v] = vmin(second[v], vmax(best[v], value))
                best[v] = vmin(best[v], value)
    for v in range(n_vectors):
        upper, norm = best[v], vsqrt(sq_norms[v])
        if not is_direct:
            value = sq_norms[v] + lookup(centers.sq_norms, argmins[v], n_centers + PANEL_CENTERS)
            upper = vfma(value, splat(2 * error), upper)
        # Rounding x and c moves a distance r by at most EPSILON / 2 * (|x| + |c|), where
        # |c| <= |x| + r over the observed features. The sum of d terms adds a relative error.
        margin = vfma(norm, splat(4 * EPSILON), splat(MIN_DISTANCE))
        margin = vselect(less_equal(norm, splat(MAX_DISTANCE)), margin, splat(INFINITY))
        upper = vfma(vsqrt(upper), splat(1 + error), margin)
        is_in_range = less_equal(upper, splat(MAX_DISTANCE))
        storei(out.index + v * LANES, imin(argmins[v], splati(n_centers - 1)))
        store(out.upper + v * LANES, vselect(is_in_range, upper, splat(INFINITY)))
        store(out.lower + v * LANES, vfma(vsqrt(best[v]), splat(1 - error), -margin))
        store(out.second_lower + v * LANES, vfma(vsqrt(second[v]), splat(1 - error), -margin))
