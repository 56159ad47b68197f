"""A tile of up to TILE_ROWS encoded rows, and the bounds that its approximate distances imply.

Each SIMD lane holds one row, so a minimum over centers needs no shuffles. For an approximate
squared distance s, the true distance times the quantizer's scale lies between

    sqrt(s - rounding_error) * lower_factor - quantization_error  and
    (sqrt(s + rounding_error) + quantization_error) * upper_factor.

`rounding_error` covers float32 cancellation, `quantization_error` the displacement of the row and
the center by encoding, and the two factors all errors proportional to the distance.
docs/how-it-works.md has the proof.
"""

from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.prefetch cimport (
    PrefetchQueue, allocate_prefetch_queue, prefetch_next_line,
)
from _kmeans_fast.kernels.quantized.quantizer cimport CODE_SCALE_FIELD, ERROR_FIELD, NORM_FIELD
from _kmeans_fast.runtime.memory cimport allocate, ceil_div, round_up
from _kmeans_fast.simd.vector cimport *

ctypedef unsigned short stored_mask  # a `mask` in memory

cdef enum:
    TILE_CENTERS = 6  # centers whose sums the microkernel keeps in registers
    CENTER_BATCH = 8 * TILE_CENTERS  # centers whose distances the tile stores, within L1
    INDEX_PADDING = TILE_ROWS + LANES  # of a list of row indices

cdef struct Tile:
    # Vectors come first, so that they are aligned if the tile is.
    vf[TILE_VECTORS] sq_norm
    vf[TILE_VECTORS] code_scale
    vf[TILE_VECTORS] rounding_error
    vf[TILE_VECTORS] quantization_error
    vf[CENTER_BATCH * TILE_VECTORS] approx_sq_distances  # (center, vector)
    # Each row's two smallest approximate squared distances, with a center index in the low bits.
    vi[TILE_VECTORS] smallest
    vi[TILE_VECTORS] second_smallest
    unsigned[TILE_ROWS] row_offsets  # from `words`
    const float* words
    Py_ssize_t n_rows
    int n_vectors
    vf* transposed  # (vector, word); unused with SIMD over features
    Py_ssize_t vector_stride
    int index_mask  # selects those low bits; 0 to skip the two smallest
    vf* out  # receives all distances, as (center, vector), unless it is NULL
    Py_ssize_t first_center  # the center with index 0
    float extra_error_per_norm  # adds to the centers' `quantization_error_per_norm`
    PrefetchQueue prefetch_queue


cdef inline int allocate_tile(list owner, Tile* tile, const PackedCenters* centers) except -1:
    cdef Py_ssize_t n_words = centers.encoded.quantizer.n_words
    tile.vector_stride = 0 if centers.simd_over_features else round_up(n_words, 4)
    tile.extra_error_per_norm = 0
    allocate(owner, &tile.transposed, TILE_VECTORS * tile.vector_stride)
    return allocate_prefetch_queue(owner, &tile.prefetch_queue)


cdef inline mask get_valid_lanes(Py_ssize_t v, Py_ssize_t n_rows) noexcept nogil:
    """Return the lanes of vector `v` that hold one of `n_rows` rows."""
    return ALL_LANES >> max(0, (v + 1) * LANES - n_rows)


cdef inline void pad_row_indices(int* rows, Py_ssize_t count) noexcept nogil:
    """Repeat the last index, because load_tile reads whole vectors."""
    cdef vi last = splati(rows[count - 1])
    cdef int v
    for v in range(TILE_VECTORS):
        storei(rows + count + v * LANES, last)


cdef inline void set_error_terms(
    Tile* tile, const PackedCenters* centers, int v, vf sq_norm, vf norm, vf error
) noexcept nogil:
    """`norm` bounds the rows' norms, and `error` is their ERROR_FIELD."""
    tile.sq_norm[v] = sq_norm
    tile.rounding_error[v] = sq_norm * splat(centers.rounding_error_per_sq_norm)
    tile.quantization_error[v] = vfma(
        norm, splat(centers.quantization_error_per_norm + tile.extra_error_per_norm),
        error * splat(1 + centers.gamma) + splat(centers.base_quantization_error),
    )


cdef inline void load_tile(
    Tile* tile, const PackedCenters* centers, const float* words, Py_ssize_t stride,
    const int* rows, Py_ssize_t count,
) noexcept nogil:
    """Load the first TILE_ROWS of `count` `rows`, and compute their error terms."""
    cdef unsigned* offsets = tile.row_offsets
    cdef vf[4] fields
    cdef vf* transposed
    cdef vf sq_norm, norm, error
    cdef Py_ssize_t v, j, n_words = centers.encoded.quantizer.n_words
    cdef Py_ssize_t n_quads = tile.vector_stride // 4
    cdef Py_ssize_t n_vectors = min(ceil_div(count, LANES), TILE_VECTORS)
    for v in range(TILE_VECTORS):
        storei(<int*>offsets + v * LANES, loadi(rows + v * LANES) * splati(stride))
    cdef PrefetchQueue queue = tile.prefetch_queue
    for v in range(n_vectors):
        transposed = tile.transposed + v * tile.vector_stride
        for j in range(n_quads):
            prefetch_next_line(&queue)
            load_transposed(transposed + 4 * j, words + 4 * j, offsets + v * LANES)
    tile.prefetch_queue.next = queue.next
    tile.words, tile.n_rows, tile.n_vectors = words, count, n_vectors
    for v in range(n_vectors):
        transposed = tile.transposed + v * tile.vector_stride
        if centers.encoded.quantizer.has_metadata:
            load_transposed(fields, words + n_words, offsets + v * LANES)
            tile.code_scale[v], norm = fields[CODE_SCALE_FIELD], fields[NORM_FIELD]
            sq_norm, error = norm * norm, fields[ERROR_FIELD]
        else:
            sq_norm = norm = error = splat(0)
            for j in range(n_words):
                sq_norm = vfma(transposed[j], transposed[j], sq_norm)
                norm = norm + vabs(transposed[j])  # the L1 norm bounds the L2 norm without a sqrt
        set_error_terms(tile, centers, v, sq_norm, norm, error)


cdef inline vf compute_lower_bound(
    const Tile* tile, const PackedCenters* centers, int v, vf approx_sq_distance
) noexcept nogil:
    cdef vf distance = vsqrt(vmax(approx_sq_distance - tile.rounding_error[v], splat(0)))
    return distance * splat(centers.lower_factor) - tile.quantization_error[v]


cdef inline vf compute_upper_bound(
    const Tile* tile, const PackedCenters* centers, int v, vf approx_sq_distance
) noexcept nogil:
    cdef vf distance = vsqrt(vmax(approx_sq_distance, splat(0)) + tile.rounding_error[v])
    return (distance + tile.quantization_error[v]) * splat(centers.upper_factor)


cdef inline vf compute_filter_threshold(
    const Tile* tile, const PackedCenters* centers, int v, vf distance
) noexcept nogil:
    """Return the largest approximate squared distance of a center within `distance`."""
    cdef vf radius = (distance + tile.quantization_error[v]) * splat(centers.upper_factor)
    return vfma(radius, radius, tile.rounding_error[v] * splat(centers.upper_factor))
