"""Elkan's (2003) bound per center, shared by the rows of a tile so that it excludes whole vectors.

With u(x) the stored upper bound of row x, for each row of the tile:

    the distance to its nearest center of the tile's last product  <= u(x) + own_shift
    the distance to each center of group g                         >= u(x) + margins[g]

So a group is active if margins[g] <= own_shift. The margin of a nearest center is negative.
"""

from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.constants cimport ROUND_DOWN, ROUND_UP
from _kmeans_fast.kernels.quantized.tile cimport Tile
from _kmeans_fast.simd.vector cimport *


cdef struct GroupLayout:
    # A group is a range of packed indices. It is one center, unless that takes too much memory.
    Py_ssize_t size
    Py_ssize_t count
    Py_ssize_t n_vectors  # of a tile's margins
    Py_ssize_t n_centers


cdef inline Py_ssize_t collect_active_groups(
    vf* margins, const vf* shifts, Py_ssize_t n_vectors, float* own_shift, int* groups
) noexcept nogil:
    """Apply each group's largest shift, list the active groups, and return their count."""
    cdef Py_ssize_t v, count = 0
    cdef vf margin, max_shift = splat(0)
    cdef mask active_mask
    for v in range(n_vectors):
        max_shift = vmax(max_shift, as_float(as_int(shifts[v]) & (as_int(margins[v]) >> 31)))
    own_shift[0] = (own_shift[0] + reduce_max(max_shift)) * ROUND_UP
    max_shift = splat(own_shift[0])
    for v in range(n_vectors):
        margins[v] = margin = (margins[v] - shifts[v]) * splat(ROUND_DOWN)
        active_mask = less_equal(margin, max_shift)
        compress_store_indices(groups + count, active_mask, v * LANES)
        count += count_lanes(active_mask)
    return count


cdef inline Py_ssize_t expand_groups(
    const GroupLayout* layout, const int* groups, Py_ssize_t n_groups, int* packed_indices
) noexcept nogil:
    """List the centers of the ascending `groups`, and return their count."""
    cdef Py_ssize_t i, j, size = layout.size
    for i in range(n_groups):
        for j from 0 <= j < size by LANES:
            storei(packed_indices + i * size + j, lane_indices() + splati(groups[i] * size + j))
    return n_groups * size - max(0, (groups[n_groups - 1] + 1) * size - layout.n_centers)


cdef inline void reduce_groups(vf* sq_distances, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    """Replace the (center, vector) distances by the minima of each `size` centers."""
    cdef vf[SORTED_TILE_VECTORS] smallest
    cdef const vf* source
    cdef Py_ssize_t c, v, first, group = 0
    for first from 0 <= first < count by size:
        source = sq_distances + first * SORTED_TILE_VECTORS
        for v in range(SORTED_TILE_VECTORS):
            smallest[v] = source[v]
        for c in range(1, min(size, count - first)):
            for v in range(SORTED_TILE_VECTORS):
                smallest[v] = vmin(smallest[v], source[c * SORTED_TILE_VECTORS + v])
        for v in range(SORTED_TILE_VECTORS):
            sq_distances[group * SORTED_TILE_VECTORS + v] = smallest[v]
        group += 1


cdef inline void replace_upper_bounds(
    vf* stored_upper, const vf* upper, vf* margins, Py_ssize_t n_vectors
) noexcept nogil:
    """The margins fall by the largest actual increase, which is much less than `own_shift`."""
    cdef vf increase = splat(0)
    cdef Py_ssize_t v
    for v in range(SORTED_TILE_VECTORS):
        increase, stored_upper[v] = vmax(increase, upper[v] - stored_upper[v]), upper[v]
    increase = splat(reduce_max(increase) * ROUND_UP)
    for v in range(n_vectors):
        margins[v] = (margins[v] - increase) * splat(ROUND_DOWN)


cdef inline void compute_margins(
    const Tile* tile, const PackedCenters* centers, const vf* upper, const vf* sq_distances,
    const int* groups, Py_ssize_t count, float* margins,
) noexcept nogil:
    """Set the margins of `groups` from their (group, vector) approximate squared distances.

    This is the minimum over the rows of compute_lower_bound - upper, with the factors moved out.
    """
    cdef float factor = centers.lower_factor * (1 - SQRT_ESTIMATE_ERROR)
    cdef vf[SORTED_TILE_VECTORS] radius, rounding_error
    cdef vf[LANES] excess
    cdef vf lane_excess
    cdef float[LANES] results
    cdef Py_ssize_t first, i, v, n_lanes
    for v in range(SORTED_TILE_VECTORS):
        radius[v] = (upper[v] + tile.quantization_error[v]) * splat(ROUND_UP * ROUND_UP / factor)
        rounding_error[v] = tile.rounding_error[v]
    for i in range(LANES):
        excess[i] = splat(0)
    for first from 0 <= first < count by LANES:
        n_lanes = min(count - first, LANES)
        for i in range(n_lanes):
            for v in range(SORTED_TILE_VECTORS):
                lane_excess = radius[v] - estimate_sqrt(sq_distances[v] - rounding_error[v])
                excess[i] = vmax(excess[i], lane_excess) if v else lane_excess
            sq_distances += SORTED_TILE_VECTORS
        store(results, reduce_rows(excess, MAX_FLOATS) * splat(-factor * ROUND_DOWN))
        for i in range(n_lanes):
            margins[groups[first + i]] = results[i]
