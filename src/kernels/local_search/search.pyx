"""Local search by center swaps (Kanungo et al. 2004; Fränti 2018).

A trial moves one center into another cluster, runs Hartigan passes on the clusters around both, and
is committed if the inertia decreases. The search only proposes centers, from which Lloyd iterations
compute the exact result, so it may work on a float32 copy of the rows.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from _kmeans_fast.kernels.local_search.clusters cimport *
from _kmeans_fast.kernels.local_search.hartigan cimport *
from _kmeans_fast.kernels.local_search.partition cimport *
from _kmeans_fast.kernels.matrix cimport Matrix, view_matrix
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport LANES, vf

import numpy as np

cnp.import_array()

cdef enum:
    BATCH_SIZE = 8  # trials that start from the same partition, for any number of threads
    LOCAL_NEIGHBORS = 4  # the neighbors from which a local trial chooses
    INTERIOR_CLUSTERS = 6  # the first clusters of a region, whose neighbors are in it too
    MAX_PASSES = 100
    EXTRAPOLATION_PASSES = 8  # a trial stops if so many passes like its last would leave a loss

cdef double LOCAL_TRIAL_FRACTION = 0.35  # of trials, which move a center to a neighboring cluster
cdef double RETRY_PENALTY = 0.4
cdef double PASS_TOLERANCE = 2e-4  # on the gain of a pass, relative to the region's inertia
cdef double MIN_RELATIVE_GAIN = 1e-7  # of a trial

cdef struct Trial:
    int removed  # the cluster that loses its center, or NO_CLUSTER for Hartigan passes only
    int split  # the cluster that receives the center
    double uniform  # selects the row at which the center starts
    double gain
    Region region

cdef struct SearchContext:
    Partition partition
    double* merge_costs  # with the best partner; each trial raises that of `removed`
    double* split_gains  # the inertia; each trial lowers that of `split`
    Trial[BATCH_SIZE] trials
    vf** tiles  # per thread
    Py_ssize_t tile_capacity


cdef void reset_priorities(void* data, Py_ssize_t index, int thread) noexcept nogil:
    """Set the split gain and the merge cost (Ward 1963) of a changed cluster."""
    cdef SearchContext* context = <SearchContext*>data
    cdef const Partition* partition = &context.partition
    cdef int other, label = partition.changed_labels[index]
    cdef const double* masses = partition.clusters.masses
    cdef double fraction, cost = INFINITY if masses[label] > 0 else 0
    for other in range(partition.k):
        if other != label and masses[other] > 0:
            fraction = masses[other] / (masses[label] + masses[other])
            cost = min(cost, fraction * compute_center_sq_distance(partition, label, other))
    context.merge_costs[label] = cost * masses[label] if cost < INFINITY else cost
    context.split_gains[label] = partition.clusters.inertias[label]


cdef bint plan_trial(SearchContext* context, Trial* trial, const double* uniforms) noexcept nogil:
    """Pair the cluster of least merge cost with that of largest split gain, or with a neighbor.

    Both lose priority, so that later trials choose others. Returns False if the split cluster has
    zero inertia.
    """
    cdef const Partition* partition = &context.partition
    cdef int[MAX_REGION_CLUSTERS + 1] neighbors
    cdef int label, split, removed = 0, n_neighbors = min(partition.k - 1, LOCAL_NEIGHBORS)
    for label in range(partition.k):
        if context.merge_costs[label] < context.merge_costs[removed]:
            removed = label
    if uniforms[0] < LOCAL_TRIAL_FRACTION:
        find_neighbors(partition, removed, neighbors)
        split = neighbors[1 + <int>(uniforms[0] / LOCAL_TRIAL_FRACTION * n_neighbors)]
    else:
        split = 1 if removed == 0 else 0
        for label in range(partition.k):
            if label != removed and context.split_gains[label] > context.split_gains[split]:
                split = label
    context.merge_costs[removed] *= 1 + RETRY_PENALTY * uniforms[1]
    context.split_gains[split] /= 1 + RETRY_PENALTY * (1 - uniforms[1])
    trial.removed, trial.split, trial.uniform = removed, split, uniforms[2]
    return partition.clusters.inertias[split] > 0


cdef double relocate_center(const Points* points, Region* region, double uniform) noexcept nogil:
    """Empty local cluster 1, reseed it at a row of cluster 0 sampled by D^2; return the gain."""
    cdef Clusters* clusters = &region.clusters
    cdef Py_ssize_t i, seed = 0, n_split = clusters.counts[0]
    cdef double remainder = uniform * clusters.inertias[0]
    for seed in range(n_split):
        remainder -= get_point_weight(points, region.rows[seed]) * compute_point_sq_distance(
            points, region.rows[seed], clusters.centers
        )
        if remainder < 0:
            break
    for i in range(n_split, n_split + clusters.counts[1]):
        region.local_labels[i] = UNASSIGNED
    clusters.counts[1], clusters.masses[1], region.changed_mask = 0, 0, 1 << 1
    return clusters.inertias[1] + try_move(points, region, seed, 1)


cdef void run_trial(void* data, Py_ssize_t trial_index, int thread) noexcept nogil:
    cdef SearchContext* context = <SearchContext*>data
    cdef const Points* points = &context.partition.points
    cdef Trial* trial = &context.trials[trial_index]
    cdef Region* region = &trial.region
    cdef double pass_gain, inertia = 0, gain = 0
    cdef int index, n_passes
    select_region(&context.partition, region, trial.split, trial.removed)
    load_region(&context.partition, region)
    for index in range(region.n_clusters):
        inertia += region.clusters.inertias[index]
    if trial.removed != NO_CLUSTER:
        gain = relocate_center(points, region, trial.uniform)
    prepare_scan(points, region, context.tiles[thread])
    for n_passes in range(MAX_PASSES):
        pass_gain = run_hartigan_pass(points[0], region)
        gain += pass_gain
        if n_passes and (
            pass_gain <= PASS_TOLERANCE * inertia or gain + EXTRAPOLATION_PASSES * pass_gain < 0
        ):
            break
    trial.gain = 0
    if gain > MIN_RELATIVE_GAIN * inertia:
        # Recomputed, so that rounding errors neither accumulate nor count as a gain.
        compute_cluster_statistics(
            points, &region.clusters, region.n_clusters, region.rows, region.local_labels,
            region.n_rows,
        )
        trial.gain = inertia
        for index in range(region.n_clusters):
            trial.gain -= region.clusters.inertias[index]


@cython.final
cdef class LocalSearch:
    """LocalSearch(X, weights, labels, k, origin, n_threads)

    Improves a partition of `X` (X.size < 2^31) into k >= 2 clusters. `origin` is a point near most
    rows, or None for spherical k-means on unit rows. A trial is O(d (k + n / k)) for clusters of
    equal size. Memory is O(n d).
    """

    cdef list memory, tile_memory
    cdef SearchContext context
    cdef Py_ssize_t n_rows
    cdef int n_threads
    cdef cnp.ndarray origin
    cdef double scale

    def __init__(
        self, cnp.ndarray X, cnp.ndarray weights, cnp.ndarray labels, Py_ssize_t k,
        cnp.ndarray origin, int n_threads,
    ):
        cdef Partition* partition = &self.context.partition
        cdef Matrix matrix = view_matrix(X, weights)
        cdef Py_ssize_t n = matrix.n_rows, d = matrix.n_features
        cdef double region_rows = <double>n * min(k, MAX_REGION_CLUSTERS) / k
        cdef double batch_work = 16 * BATCH_SIZE * region_rows * (d + 24) / <double>LANES
        cdef double* row_buffer = NULL
        self.memory, self.n_rows, partition.k = [weights], n, k
        self.n_threads = choose_thread_count(min(n_threads, BATCH_SIZE), batch_work)
        self.origin = np.zeros(d) if origin is None else origin
        partition.points = Points(NULL, matrix.weights, d, round_up(d, ROW_PADDING), origin is None)
        self.allocate_tables()
        allocate(self.memory, &row_buffer, d)
        self.scale = pack_points(
            &partition.points, &matrix, get_float64_data(self.origin, d), row_buffer
        )
        self.initialize_partition(get_int32_data(labels, n))
        self.update_priorities()

    cdef int allocate_tables(self) except -1:
        cdef Partition* partition = &self.context.partition
        cdef Py_ssize_t i, n = self.n_rows, k = partition.k, stride = partition.points.stride
        allocate(self.memory, &partition.points.values, n * stride)
        allocate_clusters(self.memory, &partition.clusters, k, stride)
        allocate(self.memory, &partition.first_rows, k)
        allocate(self.memory, &partition.next_rows, n)
        allocate(self.memory, &partition.changed_labels, k)
        allocate(self.memory, &self.context.merge_costs, k)
        allocate(self.memory, &self.context.split_gains, k)
        for i in range(BATCH_SIZE):
            allocate_region(self.memory, &self.context.trials[i].region, n, stride)
        return 0

    cdef void initialize_partition(self, const int* labels) noexcept:
        """Add the rows with positive weight, and mark every cluster as changed."""
        cdef Partition* partition = &self.context.partition
        cdef Region* scratch = &self.context.trials[0].region
        cdef Py_ssize_t row, label, count = 0
        for label in range(partition.k):
            partition.first_rows[label], partition.changed_labels[label] = END_OF_LIST, label
        partition.n_changed = partition.k
        for row in range(self.n_rows):
            if get_point_weight(&partition.points, row) > 0:
                scratch.rows[count], scratch.local_labels[count] = row, labels[row]
                count += 1
                link_row(partition, row, labels[row])
        compute_cluster_statistics(
            &partition.points, &partition.clusters, partition.k, scratch.rows, scratch.local_labels,
            count,
        )

    cdef int update_priorities(self) except -1:
        cdef const Partition* partition = &self.context.partition
        cdef Py_ssize_t n_changed = partition.n_changed
        cdef double work = <double>n_changed * partition.k * (4 + partition.points.stride // 4)
        return run_tasks(
            reset_priorities, &self.context, n_changed, choose_thread_count(self.n_threads, work)
        )

    cdef int reserve_tiles(self) except -1:
        """Grow each thread's tiles to fit the largest possible region."""
        cdef const Partition* partition = &self.context.partition
        cdef Py_ssize_t label, max_count = 0, n_rows = 0
        for label in range(partition.k):
            max_count = max(max_count, partition.clusters.counts[label])
            n_rows += partition.clusters.counts[label]
        n_rows = round_up(min(n_rows, MAX_REGION_CLUSTERS * max_count), SCAN_ROWS)
        cdef Py_ssize_t capacity = n_rows // LANES * round_up(partition.points.n_features, 4)
        if self.tile_memory is None or capacity > self.context.tile_capacity:
            self.tile_memory, self.context.tile_capacity = [], 0
            allocate_per_thread(self.tile_memory, &self.context.tiles, self.n_threads, capacity)
            self.context.tile_capacity = capacity
        return 0

    cdef int run_batch(self, Py_ssize_t n_trials) except -1:
        """Run the planned trials, and commit those that gain, in descending order of gain."""
        cdef Trial* trials = self.context.trials
        cdef Trial* best
        cdef Py_ssize_t i
        self.reserve_tiles()
        run_tasks(run_trial, &self.context, n_trials, self.n_threads)
        self.context.partition.n_changed = 0
        for _ in range(n_trials):
            best = trials
            for i in range(n_trials):
                if trials[i].gain > best.gain:
                    best = trials + i
            if best.gain > 0:
                commit_region(&self.context.partition, &best.region)
            best.gain = 0
        self.update_priorities()
        return PyErr_CheckSignals()

    def run_hartigan(self):
        """Move single rows, in regions that together cover all clusters."""
        cdef Trial* trial = &self.context.trials[0]
        cdef int label, index, k = self.context.partition.k
        cdef list memory = []
        cdef char* is_covered = NULL
        allocate_zeros(memory, &is_covered, k)
        for label in range(k):
            if not is_covered[label]:
                trial.removed, trial.split = NO_CLUSTER, label
                self.run_batch(1)
                for index in range(k if k <= MAX_REGION_CLUSTERS else INTERIOR_CLUSTERS):
                    is_covered[trial.region.labels[index]] = True

    def run_swaps(self, cnp.ndarray uniforms):
        """Run one trial for each row of `uniforms` (n_trials, 3), whose values lie in [0, 1)."""
        cdef Py_ssize_t i, n_planned = 0, n_trials = len(uniforms)
        cdef const double* values = get_float64_data(uniforms, 3 * n_trials)
        for i in range(n_trials):
            n_planned += plan_trial(&self.context, &self.context.trials[n_planned], values + 3 * i)
            if n_planned == BATCH_SIZE or i == n_trials - 1:
                self.run_batch(n_planned)
                n_planned = 0

    @property
    def inertia(self):
        """The inertia of the scaled copy of the rows."""
        cdef Py_ssize_t label
        cdef double total = 0
        for label in range(self.context.partition.k):
            total += self.context.partition.clusters.inertias[label]
        return total

    def get_labels(self):
        """Return the labels; rows of zero weight get label 0."""
        cdef const Partition* partition = &self.context.partition
        cdef cnp.ndarray labels = np.zeros(self.n_rows, np.int32)
        cdef int* out = <int*>cnp.PyArray_DATA(labels)
        cdef int label, row
        for label in range(partition.k):
            row = partition.first_rows[label]
            while row != END_OF_LIST:
                out[row], row = label, partition.next_rows[row]
        return labels

    def get_centers(self):
        """Return the centers, in the coordinates of `X`."""
        cdef const Partition* partition = &self.context.partition
        cdef Py_ssize_t k = partition.k, stride = partition.points.stride
        cdef cnp.ndarray padded = new_matrix(k, stride, cnp.NPY_DOUBLE)
        copy_items(<double*>cnp.PyArray_DATA(padded), partition.clusters.centers, k * stride)
        return padded[:, :partition.points.n_features] / self.scale + self.origin
