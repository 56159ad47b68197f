"""Single-row moves among a few clusters (Hartigan and Wong 1979).

Unlike Lloyd's rule, a move accounts for the shift of both centers. For a row of weight w at squared
distance D from a cluster of mass M, insertion raises the inertia by w D M / (M + w), and removal
lowers it by w D M / (M - w). A float32 scan proposes moves, and each is then verified in float64.
"""

from libc.math cimport INFINITY, sqrt

from _kmeans_fast.kernels.local_search.clusters cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.simd.vector cimport *


cdef enum:
    MAX_REGION_CLUSTERS = 16  # a power of two: the low bits of a cost hold a local index
    UNASSIGNED = MAX_REGION_CLUSTERS  # the local label of a row that must join some cluster
    SCAN_VECTORS = 2
    SCAN_ROWS = 32  # scanned against the same centers; a multiple of SCAN_VECTORS * LANES

cdef struct Region:
    # A copy of some clusters, numbered by local index, and their rows.
    int n_clusters
    int[MAX_REGION_CLUSTERS] labels  # the global label of each
    unsigned changed_mask  # one bit per local index
    Clusters clusters
    Py_ssize_t n_rows
    int* rows
    int* local_labels
    # The operands of the scan.
    vf* tiles  # [vector of rows][feature]
    float* cached_centers
    float[MAX_REGION_CLUSTERS] insertion_factors
    float[MAX_REGION_CLUSTERS] removal_factors


cdef inline int allocate_region(
    list memory, Region* region, Py_ssize_t max_rows, Py_ssize_t stride
) except -1:
    allocate_clusters(memory, &region.clusters, MAX_REGION_CLUSTERS, stride)
    allocate(memory, &region.rows, max_rows)
    allocate(memory, &region.local_labels, round_up(max_rows, SCAN_ROWS))
    return allocate(memory, &region.cached_centers, MAX_REGION_CLUSTERS * stride)


cdef inline double compute_insertion_cost(
    const Points* points, const Clusters* clusters, int index, Py_ssize_t row, double weight,
    double* new_mass,
) noexcept nogil:
    """Return the increase in the inertia of cluster `index`. A negative `weight` removes the row.

    On the sphere the inertia is 2 (total weight - M), and |M c + w x|^2 = (M + w)^2 - M w D.
    """
    cdef double mass = clusters.masses[index], mass_sum = mass + weight
    cdef double cross_term = mass * weight * compute_point_sq_distance(
        points, row, clusters.centers + index * points.stride
    )
    if points.is_spherical:
        new_mass[0] = sqrt(max(mass_sum * mass_sum - cross_term, 1e-24 * weight * weight))
        return 2 * (mass_sum - new_mass[0])
    new_mass[0] = mass_sum
    return cross_term / mass_sum


cdef inline void update_cached_center(
    const Points* points, Region* region, int index
) noexcept nogil:
    """Refresh the scan's operands for one cluster. The scan treats all weights as equal."""
    cdef Py_ssize_t j, start = index * points.stride
    cdef float count = <float>region.clusters.counts[index]
    for j from start <= j < start + points.n_features by DOUBLE_LANES:
        store_narrowed(region.cached_centers + j, loadd(region.clusters.centers + j))
    region.insertion_factors[index] = count / (count + 1)
    region.removal_factors[index] = count / (count - 1) if count > 1 else 0


cdef inline void insert_row(
    const Points* points, Region* region, int index, Py_ssize_t row, double weight, double new_mass
) noexcept nogil:
    """Update cluster `index`. A negative `weight` removes the row."""
    cdef Clusters* clusters = &region.clusters
    cdef double inverse = 1 / new_mass
    add_scaled_point(
        points, row, clusters.centers + index * points.stride, clusters.masses[index] * inverse,
        weight * inverse,
    )
    clusters.masses[index] = new_mass
    clusters.counts[index] += 1 if weight > 0 else -1
    region.changed_mask |= 1u << index


cdef inline double try_move(
    const Points* points, Region* region, Py_ssize_t i, int target
) noexcept nogil:
    """Move region.rows[i] if it is UNASSIGNED or the inertia decreases; return the decrease."""
    cdef const Clusters* clusters = &region.clusters
    cdef Py_ssize_t row = region.rows[i]
    cdef int source = region.local_labels[i]
    cdef double target_mass, source_mass, weight = get_point_weight(points, row)
    cdef double cost = compute_insertion_cost(points, clusters, target, row, weight, &target_mass)
    if source != UNASSIGNED:
        cost += compute_insertion_cost(points, clusters, source, row, -weight, &source_mass)
        if not (cost < 0 and clusters.counts[source] > 1 and source_mass > 1e-9 * weight):
            return 0
        insert_row(points, region, source, row, -weight, source_mass)
    insert_row(points, region, target, row, weight, target_mass)
    region.local_labels[i] = target
    return -cost


cdef inline void prepare_scan(const Points* points, Region* region, vf* tiles) noexcept nogil:
    """Transpose the region's rows into `tiles`, and cache its centers."""
    cdef unsigned[LANES] offsets
    cdef Py_ssize_t v, lane, j, width = round_up(points.n_features, 4)
    cdef Py_ssize_t n_padded = round_up(region.n_rows, SCAN_ROWS)
    cdef int index
    region.tiles = tiles
    for v in range(n_padded // LANES):
        for lane in range(LANES):
            offsets[lane] = points.stride * region.rows[min(v * LANES + lane, region.n_rows - 1)]
        for j in range(0, width, 4):
            load_transposed(tiles + v * width + j, points.values + j, offsets)
    zero_items(region.local_labels + region.n_rows, n_padded - region.n_rows)
    for index in range(region.n_clusters):
        update_cached_center(points, region, index)


cdef inline void scan_clusters(
    const Points* points, const Region* region, Py_ssize_t start, int first, int count,
    vf* removal_gains, vi* insertion_costs,
) noexcept nogil:
    """Update each row's removal gain and minimum insertion cost for `count` <= 4 clusters."""
    cdef Py_ssize_t j, v, width = round_up(points.n_features, 4)
    cdef const vf* tile = region.tiles + start // LANES * width
    cdef const float* centers = region.cached_centers + first * points.stride
    cdef vf[4][SCAN_VECTORS] sq_distances
    cdef vf diff, gain
    cdef vi cost
    cdef mask is_member
    cdef int c
    for c in range(count):
        for v in range(SCAN_VECTORS):
            sq_distances[c][v] = splat(0)
    for j in range(points.n_features):
        for c in range(count):
            for v in range(SCAN_VECTORS):
                diff = tile[v * width + j] - splat(centers[c * points.stride + j])
                sq_distances[c][v] = sq_distances[c][v] + diff * diff
    for c in range(count):
        for v in range(SCAN_VECTORS):
            is_member = equal(loadi(region.local_labels + start + v * LANES), splati(first + c))
            gain = sq_distances[c][v] * splat(region.removal_factors[first + c])
            removal_gains[v] = vselect(is_member, gain, removal_gains[v])
            # Non-negative floats order like their bits, so an integer minimum is also the argmin.
            cost = as_int(sq_distances[c][v] * splat(region.insertion_factors[first + c]))
            cost = cost & splati(0x7fffffff - (MAX_REGION_CLUSTERS - 1)) | splati(first + c)
            cost = imin(insertion_costs[v], cost)
            insertion_costs[v] = selecti(is_member, insertion_costs[v], cost)


cdef inline unsigned propose_moves(
    const Points* points, const Region* region, Py_ssize_t start, int* targets
) noexcept nogil:
    """Write the best targets of SCAN_VECTORS * LANES rows; return the mask of rows that gain."""
    cdef vf[SCAN_VECTORS] removal_gains
    cdef vi[SCAN_VECTORS] insertion_costs
    cdef int v, index
    cdef unsigned move_mask = 0
    for v in range(SCAN_VECTORS):
        removal_gains[v], insertion_costs[v] = splat(INFINITY), as_int(splat(INFINITY))
    for index in range(region.n_clusters // 4):
        scan_clusters(points, region, start, 4 * index, 4, removal_gains, insertion_costs)
    for index in range(region.n_clusters // 4 * 4, region.n_clusters):
        scan_clusters(points, region, start, index, 1, removal_gains, insertion_costs)
    for v in range(SCAN_VECTORS):
        move_mask |= less_equal(as_float(insertion_costs[v]), removal_gains[v]) << v * LANES
        storei(targets + v * LANES, insertion_costs[v] & splati(MAX_REGION_CLUSTERS - 1))
    return move_mask


cdef inline double run_hartigan_pass(Points points, Region* region) noexcept nogil:
    """Try the best move of each row; return the decrease in inertia. O(n_rows n_clusters d).

    `points` is passed by value so that its fields cannot alias the centers.
    """
    cdef int[SCAN_ROWS] targets
    cdef Py_ssize_t i, start
    cdef unsigned move_mask, stale_mask, previous_mask
    cdef double gain = 0
    for start from 0 <= start < region.n_rows by SCAN_ROWS:
        move_mask = 0
        for i from 0 <= i < SCAN_ROWS by SCAN_VECTORS * LANES:
            move_mask |= propose_moves(&points, region, start + i, targets + i) << i
        previous_mask, region.changed_mask = region.changed_mask, 0
        while move_mask:
            i = lowest_lane(move_mask)
            move_mask &= move_mask - 1
            if start + i < region.n_rows and targets[i] != region.local_labels[start + i]:
                gain += try_move(&points, region, start + i, targets[i])
        stale_mask = region.changed_mask
        region.changed_mask |= previous_mask
        while stale_mask:
            update_cached_center(&points, region, lowest_lane(stale_mask))
            stale_mask &= stale_mask - 1
    return gain
