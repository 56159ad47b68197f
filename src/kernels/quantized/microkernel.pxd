"""Approximate squared distances from a tile's rows to packed centers."""

from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.constants cimport MAX_SQ_DISTANCE
from _kmeans_fast.kernels.quantized.tile cimport Tile
from _kmeans_fast.simd.vector cimport TILE_VECTORS, as_int, splat, vf


# Processes centers [first, first + count); `tile.index_mask` and `tile.out` select the output.
cdef void multiply_tile(
    Tile* tile, const PackedCenters* centers, Py_ssize_t first, Py_ssize_t count
) noexcept nogil

# For a tile of SORTED_TILE_VECTORS: writes the distances to the listed centers to `tile.out`, and
# sets the two smallest, which are tagged with their entries in `packed_indices`.
cdef void multiply_sorted_tile(
    Tile* tile, const PackedCenters* centers, const int* packed_indices, Py_ssize_t count
) noexcept nogil


cdef inline void compute_approx_sq_distances(
    Tile* tile, const PackedCenters* centers, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Set `tile.approx_sq_distances` for centers [first, first + count), count <= CENTER_BATCH."""
    tile.index_mask, tile.first_center, tile.out = 0, first, &tile.approx_sq_distances[0]
    multiply_tile(tile, centers, first, count)


cdef inline void find_two_smallest(
    Tile* tile, const PackedCenters* centers, Py_ssize_t first, Py_ssize_t count, int index_bits,
    vf* out,
) noexcept nogil:
    """Set `tile.smallest` and `.second_smallest` over [first, first + count); index_bits > 0.

    Unless `out` is NULL, it receives all the distances, as (center, vector).
    """
    cdef int v
    tile.index_mask, tile.first_center, tile.out = (1 << index_bits) - 1, first, out
    for v in range(TILE_VECTORS):
        tile.smallest[v] = tile.second_smallest[v] = as_int(splat(MAX_SQ_DISTANCE))
    multiply_tile(tile, centers, first, count)
