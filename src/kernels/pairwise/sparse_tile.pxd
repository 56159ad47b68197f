"""The query tile for sparse rows, in doubles: |x - y|^2 = |x|^2 + |y|^2 - 2 x.y.

The tile holds only the columns that its queries use, so a pair costs the reference's nonzeros.
The indices of each row must be sorted. Results are bit-identical on every instruction set.
"""

from _kmeans_fast.kernels.pairwise.tile cimport zero_vectors
from _kmeans_fast.kernels.sparse.matrix cimport CsrMatrix, get_row_start, get_row_stop, get_value
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.simd.vector cimport *


cdef extern from *:
    # Below this fraction of |x|^2 + |y|^2, cancellation has cost four digits.
    const double CLOSE_PAIR_FRACTION "1e-4"

cdef struct SparseTile:
    int* tile_columns  # per column, its index in `values`; 0, which is all zeros, if it is unused
    vd* values  # [tile column][TILE_VECTORS]
    vd[TILE_VECTORS] sq_norms
    const CsrMatrix* queries
    Py_ssize_t first
    Py_ssize_t count


cdef inline int allocate_sparse_tile(
    list memory, SparseTile* tile, const CsrMatrix* queries
) except -1:
    cdef Py_ssize_t max_nnz = queries.max_row_nnz * TILE_VECTORS * DOUBLE_LANES
    tile.queries, tile.first, tile.count = queries, 0, 0
    allocate_zeros(memory, &tile.tile_columns, queries.n_features)
    allocate(memory, &tile.values, (1 + min(queries.n_features, max_nnz)) * TILE_VECTORS)
    zero_vectors(tile.values, TILE_VECTORS)
    return 0


cdef inline void pack_sparse_tile(
    SparseTile* tile, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Replace the contents of `tile` by queries [first, first + count)."""
    cdef const CsrMatrix* csr = tile.queries
    cdef Py_ssize_t row, entry, column, n_used = 0
    cdef Py_ssize_t stop = get_row_start(csr.indptr, tile.first + tile.count)
    cdef vd* vectors
    for entry in range(get_row_start(csr.indptr, tile.first), stop):
        tile.tile_columns[csr.indices[entry]] = 0
    tile.first, tile.count = first, count
    zero_vectors(&tile.sq_norms[0], TILE_VECTORS)
    for row in range(first, first + count):
        (<double*>tile.sq_norms)[row - first] = csr.sq_norms[row]
        for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
            column = csr.indices[entry]
            if tile.tile_columns[column] == 0:
                n_used += 1
                tile.tile_columns[column] = n_used
                zero_vectors(tile.values + n_used * TILE_VECTORS, TILE_VECTORS)
            vectors = tile.values + tile.tile_columns[column] * <Py_ssize_t>TILE_VECTORS
            (<double*>vectors)[row - first] = get_value(csr, entry)


cdef inline double sum_squared_differences(
    const CsrMatrix* left, Py_ssize_t left_row, const CsrMatrix* right, Py_ssize_t right_row
) noexcept nogil:
    cdef Py_ssize_t i = get_row_start(left.indptr, left_row)
    cdef Py_ssize_t j = get_row_start(right.indptr, right_row)
    cdef Py_ssize_t left_stop = get_row_stop(left.indptr, left_row)
    cdef Py_ssize_t right_stop = get_row_stop(right.indptr, right_row)
    cdef double diff, total = 0
    while i < left_stop or j < right_stop:
        if j == right_stop or (i < left_stop and left.indices[i] < right.indices[j]):
            diff, i = get_value(left, i), i + 1
        elif i == left_stop or right.indices[j] < left.indices[i]:
            diff, j = get_value(right, j), j + 1
        else:
            diff, i, j = get_value(left, i) - get_value(right, j), i + 1, j + 1
        total += diff * diff
    return total


cdef inline void compute_sparse_tile_sq_distances(
    const SparseTile* tile, const CsrMatrix* csr, Py_ssize_t start, Py_ssize_t stop, vd* out
) noexcept nogil:
    """Write out[row - start][vector] for rows [start, stop) of `csr`."""
    cdef vd[TILE_VECTORS] dots, sq_distances
    cdef vd sq_norms, margin, deficit
    cdef const vd* vectors
    cdef Py_ssize_t row, entry, v, lane, n_vectors = ceil_div(tile.count, DOUBLE_LANES)
    for row in range(start, stop):
        zero_vectors(&dots[0], TILE_VECTORS)
        for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
            vectors = tile.values + tile.tile_columns[csr.indices[entry]] * <Py_ssize_t>TILE_VECTORS
            for v in range(TILE_VECTORS):
                dots[v] = dots[v] + vectors[v] * splatd(get_value(csr, entry))
        deficit = splatd(0)
        for v in range(TILE_VECTORS):
            sq_norms = tile.sq_norms[v] + splatd(csr.sq_norms[row])
            sq_distances[v] = sq_norms - (dots[v] + dots[v])
            margin = sq_distances[v] - sq_norms * splatd(CLOSE_PAIR_FRACTION)
            deficit = deficit + (vabsd(margin) - margin)
        if vsumd(deficit) > 0:  # some margin is negative
            for lane in range(tile.count):
                if (<double*>sq_distances)[lane] < CLOSE_PAIR_FRACTION * (
                    (<double*>tile.sq_norms)[lane] + csr.sq_norms[row]
                ):
                    (<double*>sq_distances)[lane] = sum_squared_differences(
                        tile.queries, tile.first + lane, csr, row
                    )
        for v in range(n_vectors):
            out[v] = sq_distances[v]
        out += n_vectors
