"""Direct float64 squared distances, which define the labels.

The terms are added in the order of NumPy's pairwise summation, so a distance is bit-identical to
`((x - c) ** 2).sum()` on every instruction set.
"""

from cython cimport floating

from _kmeans_fast.kernels.matrix cimport Matrix, fetch_rows
from _kmeans_fast.simd.vector cimport *


cdef enum:
    # Pairwise summation recurses down to blocks of this length, which use 8 accumulators.
    PAIRWISE_BLOCK = 128
    PARTIAL_SUMS = 8

cdef struct Pairs:
    # Pair i is row `start + rows[i]` and center `labels[i]`.
    Py_ssize_t count
    Py_ssize_t start
    const int* rows  # NULL for 0, 1, 2, ...
    const int* labels  # NULL for all 0

cdef double compute_sq_distance_recursive(
    const floating* x, const double* c, Py_ssize_t d
) noexcept nogil

# Returns the label of `row` by brute force over contiguous `centers`, and sets `min_sq_distance`.
cdef int find_nearest_center(
    const double* row, const Matrix* centers, double* min_sq_distance
) noexcept nogil

# Sets out[i] to the squared distance of pair i. `buffer` holds one row of doubles.
cdef void compute_pair_sq_distances(
    const Matrix* matrix, Pairs pairs, const double* centers, double* out, void* buffer
) noexcept nogil

# Sets inertias[b] to the weighted inertia of block b, of `get_min_block_rows` rows, for the blocks
# in rows [start, stop). `window` must need no conversion.
cdef void compute_block_inertias(
    const Matrix* window, Py_ssize_t start, Py_ssize_t stop, const double* centers,
    const int* labels, double* inertias,
) noexcept nogil


cdef inline Py_ssize_t get_min_block_rows(const Matrix* matrix) noexcept nogil:
    """Return the row count that divides every block size: the largest LANES or TILE_ROWS."""
    return 16 if matrix.n_features > 1024 else 64


cdef inline size_t get_left_length(size_t length) noexcept nogil:
    """Return where pairwise summation splits more than PAIRWISE_BLOCK terms."""
    return length // (2 * PARTIAL_SUMS) * PARTIAL_SUMS


cdef inline double compute_block_sq_distance(
    const floating* x, const double* c, Py_ssize_t d
) noexcept nogil:
    """Return |x - c|^2 for d <= PAIRWISE_BLOCK."""
    cdef vd[4] sums
    cdef const double* lanes = <const double*>sums
    cdef vd diffs
    cdef double diff, total = 0
    cdef Py_ssize_t v, j = 0
    if d >= PARTIAL_SUMS:
        for v in range(PARTIAL_SUMS // DOUBLE_LANES):
            sums[v] = splatd(0)
        while j + PARTIAL_SUMS <= d:
            for v in range(PARTIAL_SUMS // DOUBLE_LANES):
                diffs = load_as_doubles(x + j + v * DOUBLE_LANES) - loadd(c + j + v * DOUBLE_LANES)
                sums[v] = sums[v] + diffs * diffs
            j += PARTIAL_SUMS
        total = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
        total += (lanes[4] + lanes[5]) + (lanes[6] + lanes[7])
    for v in range(PARTIAL_SUMS - 1):
        if j + v == d:
            break
        diff = x[j + v] - c[j + v]
        total += diff * diff
    return total


cdef inline double compute_sq_distance(
    const floating* x, const double* c, Py_ssize_t d
) noexcept nogil:
    if d <= PAIRWISE_BLOCK:
        return compute_block_sq_distance(x, c, d)
    return compute_sq_distance_recursive(x, c, d)


cdef inline double compute_row_sq_distance(
    const Matrix* matrix, Py_ssize_t row, const double* center, void* buffer
) noexcept nogil:
    """`buffer` holds one row of doubles."""
    cdef const void* values = fetch_rows(matrix, row, 1, buffer)
    if matrix.is_float32:
        return compute_sq_distance(<const float*>values, center, matrix.n_features)
    return compute_sq_distance(<const double*>values, center, matrix.n_features)
