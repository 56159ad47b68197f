"""The center update: per-cluster float64 sums, updated only for the rows that change cluster.

The rows are partitioned by the shape of the data alone. Each partition adds its rows in order and
the partitions are merged in order, so the result is independent of the number of threads. If there
are more threads than partitions, each task takes one shard of a partition's labels.
"""

cimport cython
cimport numpy as cnp

from _kmeans_fast.kernels.accumulator cimport *
from _kmeans_fast.kernels.matrix cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport Task, choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    MAX_PARTITIONS = 256
    MIN_PARTITION_ROWS = 4096
    MOVE_BATCH = 1024

cdef struct SumsContext:
    Matrix matrix
    Py_ssize_t k
    Py_ssize_t n_vectors  # per row
    Py_ssize_t n_partitions
    Py_ssize_t partition_rows
    Py_ssize_t n_shards  # a power of two; a label's shard is label % n_shards
    Py_ssize_t accumulator_size  # in bytes
    char* accumulators  # (n_partitions, k)
    const int* labels
    int* previous_labels  # the labels that the accumulators reflect
    bint is_first_update
    double** buffers  # per thread, one window of rows
    # For the reductions over partitions.
    Py_ssize_t clusters_per_task
    const double* centers
    double* means
    double* weights
    double* weight_added
    double* inertias

cdef struct Shard:
    Py_ssize_t partition
    Py_ssize_t index
    Py_ssize_t start  # the range of rows
    Py_ssize_t stop
    double* buffer


cdef inline ClusterAccumulator* get_accumulator(
    const SumsContext* context, Py_ssize_t partition, Py_ssize_t label
) noexcept nogil:
    cdef Py_ssize_t index = partition * context.k + label
    return <ClusterAccumulator*>(context.accumulators + index * context.accumulator_size)


cdef inline bint is_in_shard(const SumsContext* context, Shard shard, int label) noexcept nogil:
    return label & (context.n_shards - 1) == shard.index


cdef inline void move_row(
    const SumsContext* context, Shard shard, Py_ssize_t row, int old_label
) noexcept nogil:
    cdef double weight = get_row_weight(&context.matrix, row)
    cdef Py_ssize_t d = context.matrix.n_features, n_vectors = context.n_vectors
    cdef int new_label = context.labels[row]
    cdef ClusterAccumulator* accumulator
    if weight == 0:
        return
    cdef const void* values = fetch_rows(&context.matrix, row, 1, shard.buffer)
    if is_in_shard(context, shard, new_label):
        accumulator = get_accumulator(context, shard.partition, new_label)
        if context.matrix.is_float32:
            add_row(accumulator, <const float*>values, weight, d, n_vectors)
        else:
            add_row(accumulator, <const double*>values, weight, d, n_vectors)
    if old_label != NO_LABEL and is_in_shard(context, shard, old_label):
        accumulator = get_accumulator(context, shard.partition, old_label)
        if context.matrix.is_float32:
            remove_row(accumulator, <const float*>values, weight, d, n_vectors)
        else:
            remove_row(accumulator, <const double*>values, weight, d, n_vectors)


cdef inline void add_all_rows(SumsContext context, Shard shard) noexcept nogil:
    cdef Py_ssize_t row, ahead = get_prefetch_distance(&context.matrix)
    for row in range(shard.start, shard.stop):
        if is_in_shard(&context, shard, context.labels[min(row + ahead, shard.stop - 1)]):
            prefetch_row(&context.matrix, row + ahead)
        if is_in_shard(&context, shard, context.labels[row]):
            move_row(&context, shard, row, NO_LABEL)


cdef inline void move_changed_rows(SumsContext context, Shard shard) noexcept nogil:
    cdef int[MOVE_BATCH + LANES] changed  # relative to `first`
    cdef Py_ssize_t i, row, count, first, cursor = shard.start, stop = shard.stop
    cdef Py_ssize_t ahead = get_prefetch_distance(&context.matrix)
    cdef vi new, old, shard_bits = splati(context.n_shards - 1), index = splati(shard.index)
    cdef mask lanes
    while cursor < stop:
        first, count = cursor, 0
        while cursor + LANES <= stop and count < MOVE_BATCH and cursor - first < 1 << 30:
            new, old = loadi(context.labels + cursor), loadi(context.previous_labels + cursor)
            lanes = equal(new & shard_bits, index) | equal(old & shard_bits, index)
            lanes &= ~equal(new, old)
            compress_store_indices(changed + count, lanes, cursor - first)
            count += count_lanes(lanes)
            cursor += LANES
        while cursor < stop < cursor + LANES and count < MOVE_BATCH:
            changed[count] = cursor - first
            count += context.labels[cursor] != context.previous_labels[cursor]
            cursor += 1
        for i in range(min(ahead, count)):
            prefetch_row(&context.matrix, first + changed[i])
        for i in range(count):
            if i + ahead < count:
                prefetch_row(&context.matrix, first + changed[i + ahead])
            row = first + changed[i]
            move_row(&context, shard, row, context.previous_labels[row])
            if context.n_shards == 1:
                context.previous_labels[row] = context.labels[row]


cdef inline void accumulate_specialized(
    SumsContext context, Shard shard, Py_ssize_t shard_index
) noexcept nogil:
    shard.index = shard_index
    if context.is_first_update:
        add_all_rows(context, shard)
    else:
        move_changed_rows(context, shard)


cdef void accumulate_rows(SumsContext context, Shard shard) noexcept nogil:
    # For short rows the branches cost more than the arithmetic. The calls below are equivalent,
    # but each is inlined with its conditions known at compile time.
    cdef bint is_simple = context.n_shards == 1 and context.matrix.convert == NULL
    is_simple = is_simple and context.matrix.weights == NULL
    if is_simple and context.n_vectors == 1 and context.matrix.is_float32:
        accumulate_specialized(context, shard, 0)
    elif is_simple and context.n_vectors == 1:
        accumulate_specialized(context, shard, 0)
    elif is_simple:
        accumulate_specialized(context, shard, 0)
    else:
        accumulate_specialized(context, shard, shard.index)


cdef void accumulate_windows(SumsContext context, Shard shard) noexcept nogil:
    cdef Matrix matrix = context.matrix
    cdef Shard window = shard
    while window.start < shard.stop:
        window.stop = min(window.start + get_window_rows(&matrix), shard.stop)
        context.matrix = fetch_window(
            &matrix, window.start, window.stop - window.start, shard.buffer
        )
        accumulate_rows(context, window)
        window.start = window.stop


cdef void recompute_accumulators(
    const SumsContext* context, Shard shard, bint about_mean
) noexcept nogil:
    """Recompute the accumulators with cancellation: about their first row, then their mean."""
    cdef Py_ssize_t row, label, n_vectors = context.n_vectors
    cdef bint any_recomputing = False
    cdef ClusterAccumulator* accumulator
    cdef double weight_added
    for label from shard.index <= label < context.k by context.n_shards:
        accumulator = get_accumulator(context, shard.partition, label)
        if not about_mean:
            accumulator.is_recomputing = accumulator.has_removals or accumulator.weight_added > 0
        accumulator.is_recomputing = (
            accumulator.is_recomputing
            and accumulator.count > 0
            and has_cancellation(accumulator, n_vectors)
        )
        if accumulator.is_recomputing:
            any_recomputing = True
            if about_mean:
                move_reference_to_mean(accumulator, n_vectors)
            clear_accumulator(accumulator, n_vectors)
            accumulator.count = about_mean  # temporarily 1, so that add_row keeps the reference
    if not any_recomputing:
        return
    for row in range(shard.start, shard.stop):
        accumulator = get_accumulator(context, shard.partition, context.labels[row])
        if is_in_shard(context, shard, context.labels[row]) and accumulator.is_recomputing:
            weight_added = accumulator.weight_added
            move_row(context, shard, row, NO_LABEL)
            accumulator.weight_added = weight_added
    if not about_mean:
        recompute_accumulators(context, shard, True)
        return
    for label from shard.index <= label < context.k by context.n_shards:
        accumulator = get_accumulator(context, shard.partition, label)
        accumulator.count -= accumulator.is_recomputing


cdef void update_shard(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SumsContext* context = <SumsContext*>data
    cdef Py_ssize_t label, partition = task // context.n_shards
    cdef Py_ssize_t start = partition * context.partition_rows
    cdef Py_ssize_t stop = min(start + context.partition_rows, context.matrix.n_rows)
    cdef Shard shard = Shard(
        partition, task % context.n_shards, start, stop, context.buffers[thread]
    )
    cdef ClusterAccumulator* accumulator
    for label from shard.index <= label < context.k by context.n_shards:
        accumulator = get_accumulator(context, partition, label)
        accumulator.weight_added = accumulator.has_removals = 0
        if context.is_first_update:
            accumulator.count = 0
    if context.is_first_update and context.matrix.convert != NULL:
        accumulate_windows(context[0], shard)
    else:
        accumulate_rows(context[0], shard)
    if context.is_first_update and context.n_shards == 1:
        record_labels(data, partition, thread)
    recompute_accumulators(context, shard, False)


cdef void record_labels(void* data, Py_ssize_t partition, int thread) noexcept nogil:
    cdef const SumsContext* context = <SumsContext*>data
    cdef Py_ssize_t start = partition * context.partition_rows
    cdef Py_ssize_t count = min(context.partition_rows, context.matrix.n_rows - start)
    copy_items(context.previous_labels + start, context.labels + start, count)


cdef void compute_mean(const SumsContext* context, Py_ssize_t label, vd* total) noexcept nogil:
    """Merge the partitions about the reference point of the one with the most weight."""
    cdef Py_ssize_t v, partition, n_vectors = context.n_vectors, d = context.matrix.n_features
    cdef const ClusterAccumulator* accumulator
    cdef const ClusterAccumulator* heaviest = NULL
    cdef const vd* reference
    cdef vd shift
    cdef double weight = 0, weight_added = 0
    for partition in range(context.n_partitions):
        accumulator = get_accumulator(context, partition, label)
        if accumulator.count:
            weight += accumulator.weight
            weight_added += accumulator.weight_added
            if heaviest == NULL or accumulator.weight > heaviest.weight:
                heaviest = accumulator
    context.weights[label], context.weight_added[label] = weight, weight_added
    if heaviest == NULL:
        zero_items(context.means + label * d, d)
        return
    cdef const vd* base = get_reference_point(heaviest)
    zero_items(total, n_vectors)
    for partition in range(context.n_partitions):
        accumulator = get_accumulator(context, partition, label)
        reference = get_reference_point(accumulator)
        for v in range(n_vectors if accumulator.count else 0):
            shift = (reference[v] - base[v]) * splatd(accumulator.weight)
            total[v] = total[v] + (reference[n_vectors + v] + shift)
    for v in range(n_vectors):
        total[v] = base[v] + total[v] / splatd(weight)
    copy_items(context.means + label * d, <double*>total, d)


cdef void compute_means(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SumsContext* context = <SumsContext*>data
    cdef Py_ssize_t label, first = task * context.clusters_per_task
    for label in range(first, min(first + context.clusters_per_task, context.k)):
        compute_mean(context, label, <vd*>context.buffers[thread])


cdef void compute_inertias(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SumsContext* context = <SumsContext*>data
    cdef Py_ssize_t label, partition, first = task * context.clusters_per_task
    cdef Py_ssize_t d = context.matrix.n_features
    cdef const ClusterAccumulator* accumulator
    for label in range(first, min(first + context.clusters_per_task, context.k)):
        context.inertias[label] = 0
        for partition in range(context.n_partitions):
            accumulator = get_accumulator(context, partition, label)
            if accumulator.count:
                context.inertias[label] += compute_accumulator_inertia(
                    accumulator, context.centers + label * d, d, context.n_vectors
                )


@cython.final
cdef class ClusterSums:
    """ClusterSums(X, weights, k, n_threads)

    The sums of each cluster's rows of `X` (n, d). An update is O(n + (k + rows moved) d).
    """

    cdef list memory
    cdef SumsContext context
    cdef int n_threads
    cdef bint reverse

    def __init__(self, cnp.ndarray X, cnp.ndarray weights, Py_ssize_t k, int n_threads):
        cdef SumsContext* context = &self.context
        self.memory = [X, weights]
        context.matrix, context.k, context.is_first_update = view_matrix(X, weights), k, True
        cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
        cdef Py_ssize_t n_partitions = 1, n_shards = 1, n_vectors = ceil_div(d, DOUBLE_LANES)
        self.n_threads = choose_thread_count(n_threads, n * (2.0 + n_vectors))
        # Enough rows per cluster that the accumulators take at most 8 bytes per row.
        cdef Py_ssize_t min_rows = max(<Py_ssize_t>MIN_PARTITION_ROWS, (64 + 2 * d) * k)
        while n_partitions < MAX_PARTITIONS and n // (2 * n_partitions) >= min_rows:
            n_partitions *= 2
        while n_partitions * n_shards < self.n_threads and n_shards < k:
            n_shards *= 2
        context.n_partitions, context.partition_rows = n_partitions, ceil_div(n, n_partitions)
        context.n_shards, context.n_vectors = n_shards, n_vectors
        context.accumulator_size = get_accumulator_size(n_vectors)
        context.clusters_per_task = ceil_div(1024, n_partitions * (n_vectors + 4))
        cdef Py_ssize_t length = max(round_up(d, DOUBLE_LANES), get_window_size(&context.matrix))
        allocate(self.memory, &context.accumulators, n_partitions * k * context.accumulator_size)
        allocate(self.memory, &context.previous_labels, n)
        allocate_per_thread(self.memory, &context.buffers, self.n_threads, length)

    cdef int reduce_partitions(self, Task task) except -1:
        cdef SumsContext* context = &self.context
        cdef double work = 4.0 * context.k * context.n_partitions * (context.n_vectors + 4)
        cdef Py_ssize_t n_tasks = ceil_div(context.k, context.clusters_per_task)
        return run_tasks(task, context, n_tasks, choose_thread_count(self.n_threads, work))

    def update(self, cnp.ndarray labels):
        """Update the sums for `labels`, which lie in [0, k).

        Returns the clusters' means (k, d; zero if empty), their weights (k,), and the weight added
        to each since the last update (k,).
        """
        cdef SumsContext* context = &self.context
        cdef cnp.ndarray means = new_matrix(context.k, context.matrix.n_features, cnp.NPY_DOUBLE)
        cdef cnp.ndarray weights = new_vector(context.k, cnp.NPY_DOUBLE)
        cdef cnp.ndarray weight_added = new_vector(context.k, cnp.NPY_DOUBLE)
        cdef Py_ssize_t n_tasks = context.n_partitions * context.n_shards
        context.labels = get_int32_data(labels, context.matrix.n_rows)
        self.reverse = not self.reverse  # opposite to the assignment, whose last labels are cached
        run_tasks(update_shard, context, n_tasks, self.n_threads, self.reverse)
        if context.n_shards > 1:
            run_tasks(record_labels, context, context.n_partitions, self.n_threads)
        context.is_first_update = False
        context.means = <double*>cnp.PyArray_DATA(means)
        context.weights = <double*>cnp.PyArray_DATA(weights)
        context.weight_added = <double*>cnp.PyArray_DATA(weight_added)
        self.reduce_partitions(compute_means)
        return means, weights, weight_added

    def compute_inertia(self, cnp.ndarray centers):
        """Return, per cluster, the weighted sum of squared distances to its center."""
        cdef SumsContext* context = &self.context
        if context.is_first_update:
            raise RuntimeError("update() must be called before compute_inertia().")
        cdef cnp.ndarray inertias = new_vector(context.k, cnp.NPY_DOUBLE)
        context.centers = get_float64_data(centers, context.k * context.matrix.n_features)
        context.inertias = <double*>cnp.PyArray_DATA(inertias)
        self.reduce_partitions(compute_inertias)
        return inertias
