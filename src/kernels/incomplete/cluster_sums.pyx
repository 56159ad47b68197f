"""The center update for incomplete rows: sums with a weight per feature.

As in `ClusterSums`, fixed partitions of the rows keep offsets from a reference point, move only the
rows that change cluster, and are merged in order.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN

from _kmeans_fast.kernels.accumulator cimport CANCELLATION_THRESHOLD
from _kmeans_fast.kernels.incomplete.rows cimport *
from _kmeans_fast.kernels.matrix cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

import numpy as np

cnp.import_array()

cdef enum:
    MAX_PARTITIONS = 64
    MIN_PARTITION_ROWS = 4096
    MIN_ROWS_PER_CLUSTER = 128  # in a partition
    MOVE_BATCH = 256

cdef enum:  # the fields of a feature's sums, each a vector
    REFERENCE  # the first observed value, or NaN
    WEIGHT
    OFFSETS
    SQUARES
    SQUARES_REMOVED
    N_FIELDS

cdef struct Accumulator:
    vd* fields  # (n_vectors, N_FIELDS)
    double weight
    double weight_removed
    double weight_added  # in this update only
    bint is_changed  # in this update
    bint is_recomputing

cdef struct SumsContext:
    Matrix matrix
    Py_ssize_t k
    Py_ssize_t n_vectors
    Py_ssize_t partition_rows
    Accumulator* accumulators  # (n_partitions, k)
    const int* labels
    int* previous_labels
    bint is_first_update
    double** buffers  # per thread, one row


cdef inline double* get_feature(const Accumulator* accumulator, Py_ssize_t j) noexcept nogil:
    """Return the first field of feature `j`. Its fields are DOUBLE_LANES apart."""
    return <double*>(accumulator.fields + j // DOUBLE_LANES * N_FIELDS) + j % DOUBLE_LANES


cdef inline void accumulate_row(
    Accumulator* accumulator, const void* row, bint is_float32, Py_ssize_t d, double weight,
    bint is_removal,
) noexcept nogil:
    cdef vd* fields = accumulator.fields
    cdef vd x, offset, weighted, zero = splatd(0)
    cdef vd weights = splatd(-weight if is_removal else weight)
    cdef Py_ssize_t v
    for v in range(ceil_div(d, DOUBLE_LANES)):
        x = load_values(row, is_float32, v, d)
        fields[REFERENCE] = select_observed(fields[REFERENCE], fields[REFERENCE], x)
        offset = select_observed(x, x - fields[REFERENCE], zero)
        weighted = offset * weights
        fields[WEIGHT] = fields[WEIGHT] + select_observed(x, weights, zero)
        fields[OFFSETS] = fields[OFFSETS] + weighted
        fields[SQUARES] = fields[SQUARES] + weighted * offset
        if is_removal:
            fields[SQUARES_REMOVED] = fields[SQUARES_REMOVED] - weighted * offset
        fields += N_FIELDS
    accumulator.weight += -weight if is_removal else weight
    accumulator.weight_removed += weight if is_removal else 0
    accumulator.is_changed = True


cdef void clear_accumulator(
    Accumulator* accumulator, Py_ssize_t n_vectors, bint about_mean
) noexcept nogil:
    cdef vd* fields = accumulator.fields
    cdef Py_ssize_t _v
    for _v in range(n_vectors):
        if about_mean:  # 0 / 0 leaves NaN for a feature with no value
            fields[REFERENCE] = fields[REFERENCE] + fields[OFFSETS] / fields[WEIGHT]
        else:
            fields[REFERENCE] = splatd(NAN)
        zero_items(fields + WEIGHT, N_FIELDS - WEIGHT)
        fields += N_FIELDS
    accumulator.weight = accumulator.weight_removed = 0


cdef bint has_cancellation(const Accumulator* accumulator, Py_ssize_t d) noexcept nogil:
    """Return whether a feature's weight, or the scatter, is a small difference of large terms."""
    cdef double weight, offsets, scatter = 0, squares_added = 0
    cdef const double* feature
    cdef Py_ssize_t j
    for j in range(d):
        feature = get_feature(accumulator, j)
        weight, offsets = feature[WEIGHT * DOUBLE_LANES], feature[OFFSETS * DOUBLE_LANES]
        if weight < CANCELLATION_THRESHOLD * accumulator.weight_removed:
            return True
        if weight > 0:
            scatter += feature[SQUARES * DOUBLE_LANES] - offsets / weight * offsets
            squares_added += (
                feature[SQUARES * DOUBLE_LANES] + feature[SQUARES_REMOVED * DOUBLE_LANES]
            )
    return scatter < CANCELLATION_THRESHOLD * squares_added


cdef inline void move_row(
    const SumsContext* context, Accumulator* accumulators, Py_ssize_t row, int old_label,
    double* buffer, bint is_new_label,
) noexcept nogil:
    cdef double weight = get_row_weight(&context.matrix, row)
    cdef Py_ssize_t d = context.matrix.n_features, label = context.labels[row]
    if weight == 0 or label < 0:
        return
    cdef const void* values = fetch_rows(&context.matrix, row, 1, buffer)
    accumulate_row(accumulators + label, values, context.matrix.is_float32, d, weight, False)
    if is_new_label:
        accumulators[label].weight_added += weight
    if old_label >= 0:
        accumulate_row(accumulators + old_label, values, context.matrix.is_float32, d, weight, True)


cdef void update_partition(void* data, Py_ssize_t partition, int thread) noexcept nogil:
    cdef SumsContext context = (<SumsContext*>data)[0]
    cdef Accumulator* accumulators = context.accumulators + partition * context.k
    cdef Py_ssize_t i, row, first, label, count, start = partition * context.partition_rows
    cdef Py_ssize_t stop = min(start + context.partition_rows, context.matrix.n_rows)
    cdef double* buffer = context.buffers[thread]
    cdef Py_ssize_t[MOVE_BATCH] changed
    cdef int about_mean
    for label in range(context.k):
        accumulators[label].weight_added = accumulators[label].is_changed = 0
        if context.is_first_update:
            clear_accumulator(accumulators + label, context.n_vectors, False)
    if context.is_first_update:
        for row in range(start, stop):
            move_row(&context, accumulators, row, -1, buffer, True)
    else:
        for first from start <= first < stop by MOVE_BATCH:
            count = 0
            for row in range(first, min(first + MOVE_BATCH, stop)):
                changed[count] = row
                count += context.labels[row] != context.previous_labels[row]
            for i in range(count):
                prefetch_row(&context.matrix, changed[i])
            for i in range(count):
                row = changed[i]
                move_row(&context, accumulators, row, context.previous_labels[row], buffer, True)
    copy_items(context.previous_labels + start, context.labels + start, max(0, stop - start))
    # Sums with cancellation are recomputed about their first values, then about their means.
    for about_mean in range(context.is_first_update, 2):
        count = 0
        for label in range(context.k):
            accumulators[label].is_recomputing = accumulators[label].is_changed and (
                has_cancellation(accumulators + label, context.matrix.n_features)
            )
            if accumulators[label].is_recomputing:
                clear_accumulator(accumulators + label, context.n_vectors, about_mean)
                count += 1
        if count == 0:
            break
        for row in range(start, stop):
            if accumulators[max(0, context.labels[row])].is_recomputing:
                move_row(&context, accumulators, row, -1, buffer, False)


@cython.final
cdef class IncompleteClusterSums:
    """IncompleteClusterSums(X, weights, k, n_threads)

    `feature_weights` (k, d) is the weight of each cluster's rows that have each feature.
    """

    cdef readonly cnp.ndarray feature_weights
    cdef list memory
    cdef SumsContext context
    cdef Py_ssize_t n_partitions
    cdef int n_threads

    def __init__(self, cnp.ndarray X, cnp.ndarray weights, Py_ssize_t k, int n_threads):
        cdef SumsContext* context = &self.context
        self.memory = [X, weights]
        context.matrix, context.k, context.is_first_update = view_matrix(X, weights), k, True
        cdef Py_ssize_t index, n = context.matrix.n_rows, d = context.matrix.n_features
        cdef Py_ssize_t min_rows = max(<Py_ssize_t>MIN_PARTITION_ROWS, MIN_ROWS_PER_CLUSTER * k)
        cdef vd* fields = NULL
        self.n_partitions = 1
        while self.n_partitions < MAX_PARTITIONS and n // (2 * self.n_partitions) >= min_rows:
            self.n_partitions *= 2
        context.partition_rows = ceil_div(n, self.n_partitions)
        context.n_vectors = ceil_div(d, DOUBLE_LANES)
        self.n_threads = choose_thread_count(n_threads, n * (2.0 + context.n_vectors))
        allocate(self.memory, &context.accumulators, self.n_partitions * k)
        allocate(self.memory, &fields, self.n_partitions * k * context.n_vectors * N_FIELDS)
        for index in range(self.n_partitions * k):
            context.accumulators[index].fields = fields + index * context.n_vectors * N_FIELDS
        allocate(self.memory, &context.previous_labels, n)
        allocate_per_thread(self.memory, &context.buffers, self.n_threads, d)

    def update(self, cnp.ndarray labels):
        """Like `ClusterSums.update`, but skip the label -1. The mean of no values is 0."""
        cdef SumsContext* context = &self.context
        cdef Py_ssize_t index, label, j, k = context.k, d = context.matrix.n_features
        context.labels = get_int32_data(labels, context.matrix.n_rows)
        run_tasks(update_partition, context, self.n_partitions, self.n_threads)
        context.is_first_update = False
        means, weights, weight_added = np.zeros((k, d)), np.zeros(k), np.zeros(k)
        self.feature_weights = np.zeros((k, d))
        cdef double* mean = get_float64_data(means, k * d)
        cdef double* total = get_float64_data(self.feature_weights, k * d)
        cdef double* cluster_weight = get_float64_data(weights, k)
        cdef double* added = get_float64_data(weight_added, k)
        cdef const double* feature
        cdef double weight, value, diff
        for index in range(self.n_partitions * k):
            label = index % k
            cluster_weight[label] += context.accumulators[index].weight
            added[label] += context.accumulators[index].weight_added
            for j in range(label * d, (label + 1) * d):
                feature = get_feature(context.accumulators + index, j - label * d)
                weight = feature[WEIGHT * DOUBLE_LANES]
                if weight > 0:
                    value = feature[REFERENCE] + feature[OFFSETS * DOUBLE_LANES] / weight
                    diff = (value - mean[j]) / (total[j] + weight)
                    # Interpolate from the mean with more weight, so the correction stays accurate.
                    mean[j] = mean[j] + diff * weight if weight < total[j] else (
                        value - diff * total[j]
                    )
                    total[j] += weight
        return means, weights, weight_added

    def compute_inertia(self, cnp.ndarray centers):
        """Return, per cluster, the weighted sum of squared differences over the observed values."""
        cdef SumsContext* context = &self.context
        cdef Py_ssize_t index, j, k = context.k, d = context.matrix.n_features
        if context.is_first_update:
            raise RuntimeError("update() must be called before compute_inertia().")
        inertias = np.zeros(k)
        cdef double* inertia = get_float64_data(inertias, k)
        cdef const double* center = get_float64_data(centers, k * d)
        cdef const double* feature
        cdef double weight, diff, total
        for index in range(self.n_partitions * k):
            total = 0
            for j in range(d):
                feature = get_feature(context.accumulators + index, j)
                weight = feature[WEIGHT * DOUBLE_LANES]
                if weight > 0:
                    diff = center[index % k * d + j] - feature[REFERENCE]
                    total += feature[SQUARES * DOUBLE_LANES] + diff * (
                        diff * weight - 2 * feature[OFFSETS * DOUBLE_LANES]
                    )
            inertia[index % k] += max(0.0, total)
        return inertias
