"""The optimal k-means clustering of one column, by dynamic programming (Bellman 1973).

Optimal clusters are ranges of the sorted values. Layer m holds, for each `stop`, the least inertia
of the values before `stop` in m clusters, and the start of the last of those clusters. That start
is monotone in `stop` and in m, so divide and conquer solves a layer in O(n log n) (Wu 1991).
By the same monotonicity, a layer needs no stop below the one that k - m of its own last clusters
reach from the end.

Tracing the clusters back would need the starts of all k layers. Instead, at most MAX_CHECKPOINTS
layers keep a link to the previous checkpoint, and the values between two links are solved again.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY

from _kmeans_fast.kernels.univariate.moments cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    MAX_CHECKPOINTS = 16
    TASK_STOPS = 2048  # a power of two

cdef double[8] LANE_INDICES = [0, 1, 2, 3, 4, 5, 6, 7]

cdef struct Layer:
    MomentTables tables
    # The layer solves the stops in [first_stop, last_stop]. All arrays are indexed by stop.
    Py_ssize_t first_stop
    Py_ssize_t last_stop
    Py_ssize_t min_start  # the previous layer's `first_stop`
    double* previous_inertias  # padded by one vector
    double* inertias
    int* starts  # those of the previous layer, until they are overwritten


cdef inline void solve_stop(
    const Layer* layer, Py_ssize_t stop, Py_ssize_t low, Py_ssize_t high
) noexcept nogil:
    """Find the best start in [low, high] of the cluster that ends at `stop`; the lowest on ties."""
    cdef const MomentTables* tables = &layer.tables
    high = min(high, stop - 1)
    low = min(max(low, layer.starts[stop]), high)  # rounding can violate the monotonicity
    cdef Py_ssize_t i, block, best_start = low, last_block = <size_t>(stop - 1) // BLOCK_VALUES
    cdef Py_ssize_t end = min(high + 1, last_block * BLOCK_VALUES), block_end, first = low
    cdef double inertia, best = INFINITY
    cdef Moments rest
    cdef vd weights, diffs, inertias, indices, minima = splatd(INFINITY), argmins = splatd(low)
    # A start in an earlier block than the last value: merge its suffix with the rest.
    while first < end:
        block = <size_t>first // BLOCK_VALUES + 1
        rest, block_end = get_moments_from_block(tables, block, stop - 1), block * BLOCK_VALUES
        rest.offset += rest.anchor - tables.values[block_end - 1]
        block_end = min(block_end, end)
        indices = splatd(first) + loadd(LANE_INDICES)
        for i from first <= i < block_end by DOUBLE_LANES:
            weights = loadd(tables.suffix_weights + i)
            diffs = splatd(rest.offset) - loadd(tables.suffix_offsets + i)
            inertias = (
                loadd(layer.previous_inertias + i) + loadd(tables.suffix_inertias + i)
                + splatd(rest.inertia)
                + diffs * diffs * weights * (splatd(rest.weight) / (weights + splatd(rest.weight)))
            )
            inertias = select_lessd(indices, splatd(block_end), inertias, splatd(INFINITY))
            argmins = select_lessd(inertias, minima, indices, argmins)
            minima = select_lessd(inertias, minima, inertias, minima)
            indices = indices + splatd(DOUBLE_LANES)
        first = block_end
    if low < end:
        best = reduce_mind(minima)
        best_start = <Py_ssize_t>reduce_mind(
            select_lessd(splatd(best), minima, splatd(INFINITY), argmins)
        )
    # A start in the same block: add the values one by one.
    cdef Py_ssize_t near_start = high
    cdef double near_best = INFINITY
    rest = get_value_moments(tables, stop - 1)
    for i in range(stop - 1 if first <= high else -1, first - 1, -1):
        if i < stop - 1:
            rest = merge_moments(rest, get_value_moments(tables, i))
        inertia = layer.previous_inertias[i] + rest.inertia
        near_start = i if inertia <= near_best else near_start
        near_best = min(inertia, near_best)
    layer.inertias[stop] = min(best, near_best)
    layer.starts[stop] = min(near_start, high) if near_best < best else best_start


cdef void solve_stops(
    const Layer* data, Py_ssize_t last, Py_ssize_t span, Py_ssize_t min_stride
) noexcept nogil:
    """Solve every `min_stride`th stop between last - span and `last`, which are both solved."""
    cdef Layer layer = data[0]
    cdef Py_ssize_t stop, low, stride = span // 2, first = max(last - span, layer.first_stop)
    while stride >= min_stride:
        stop = last - stride
        while stop >= first:
            low = layer.min_start
            if stop - stride >= layer.first_stop:
                low = layer.starts[stop - stride]
            solve_stop(&layer, stop, low, layer.starts[stop + stride])
            stop -= 2 * stride
        stride //= 2


cdef void solve_task(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const Layer* layer = <Layer*>data
    solve_stops(layer, layer.last_stop - task * TASK_STOPS, TASK_STOPS, 1)


cdef Py_ssize_t get_checkpoint_stride(Py_ssize_t k) noexcept:
    """Return a power of two, so that many ks have the same stride and can share their layers."""
    return 1 << get_bit_length((k - 1) // MAX_CHECKPOINTS)


cdef Py_ssize_t merge_equal_values(
    cnp.ndarray values, cnp.ndarray weights, const MomentTables* tables
) except -1:
    """Write the distinct `values` in ascending order, and their weights. Return their count."""
    cdef list memory = []
    cdef Py_ssize_t i, count = 0, size = len(values)
    cdef const double* value = get_float64_data(values, size)
    cdef const double* weight = get_optional_float64_data(weights, size)
    cdef const Py_ssize_t* order = NULL
    cdef Py_ssize_t* distinct_indices = NULL
    cdef double x
    if weight == NULL:
        sort_result = cnp.PyArray_NewCopy(values, cnp.NPY_CORDER)
        cnp.PyArray_Sort(sort_result, 0, cnp.NPY_QUICKSORT)
        value = get_float64_data(sort_result, size)
    else:
        sort_result = cnp.PyArray_ArgSort(values, 0, cnp.NPY_QUICKSORT)
        order = get_intp_data(sort_result, size)
        allocate(memory, &distinct_indices, size)
    zero_items(tables.weights, size)
    for i in range(size):
        x = value[i if weight == NULL else order[i]] + 0.0  # the sort does not order -0 and 0
        count += count == 0 or x != tables.values[count - 1]
        tables.values[count - 1] = x
        if weight == NULL:
            tables.weights[count - 1] += 1
        else:
            distinct_indices[order[i]] = count - 1
    # The order of equal values depends on the instruction set, so sum in that of the rows.
    for i in range(0 if weight == NULL else size):
        tables.weights[distinct_indices[i]] += weight[i]
    return count


cdef cnp.ndarray pad_centers(list means, Py_ssize_t k):
    cdef cnp.ndarray centers = new_matrix(k, 1, cnp.NPY_DOUBLE)
    cdef Py_ssize_t i
    for i in range(k):
        (<double*>cnp.PyArray_DATA(centers))[i] = means[min(i, len(means) - 1)]
    return centers


@cython.final
cdef class UnivariateOptimizer:
    """UnivariateOptimizer(values, weights, n_threads)

    Optimal centers for `values`, of which one must have a positive weight. `value_range` is their
    maximum minus their minimum; the other methods require that it is finite. Memory is O(n).
    """

    cdef readonly double value_range
    cdef list memory
    cdef Layer layer
    cdef int n_threads

    def __init__(self, cnp.ndarray values not None, cnp.ndarray weights, int n_threads):
        cdef MomentTables* tables = &self.layer.tables
        cdef Py_ssize_t i, n = 0, n_distinct
        self.memory, self.n_threads = [], n_threads
        allocate(self.memory, &tables.values, len(values))
        allocate(self.memory, &tables.weights, len(values))
        n_distinct = merge_equal_values(values, weights, tables)
        self.value_range = tables.values[n_distinct - 1] - tables.values[0] if n_distinct else 0
        for i in range(n_distinct):
            tables.values[n], tables.weights[n] = tables.values[i], tables.weights[i]
            n += tables.weights[n] > 0
        if not 0 < n < 2**31:
            raise ValueError(f"Expected 1 to 2**31 - 1 values of positive weight, got {n}.")
        tables.n_values = n
        build_moment_tables(self.memory, tables)
        allocate_zeros(self.memory, &self.layer.previous_inertias, n + 1 + DOUBLE_LANES)
        allocate_zeros(self.memory, &self.layer.inertias, n + 1 + DOUBLE_LANES)
        allocate(self.memory, &self.layer.starts, n + 1)

    cdef void solve_first_layer(self, Py_ssize_t start) noexcept:
        cdef Layer* layer = &self.layer
        cdef Moments moments = get_value_moments(&layer.tables, start)
        cdef Py_ssize_t stop
        for stop in range(start + 1, layer.last_stop + 1):
            if stop > start + 1:
                moments = merge_moments(moments, get_value_moments(&layer.tables, stop - 1))
            layer.inertias[stop], layer.starts[stop] = moments.inertia, start

    cdef int solve_next_layer(self, Py_ssize_t n_later_layers, bint is_shared) except -1:
        """Unless `is_shared` with smaller ks, skip the stops that no optimal clustering has."""
        cdef Layer* layer = &self.layer
        layer.previous_inertias, layer.inertias = layer.inertias, layer.previous_inertias
        layer.min_start, layer.first_stop = layer.first_stop, layer.last_stop
        solve_stop(layer, layer.last_stop, layer.min_start, layer.last_stop)
        cdef Py_ssize_t _i
        for _i in range(n_later_layers):
            layer.first_stop = max(layer.starts[layer.first_stop], layer.min_start + 1)
            if is_shared or layer.first_stop == layer.min_start + 1:
                layer.first_stop = layer.min_start + 1
                break
            solve_stop(layer, layer.first_stop, layer.min_start, layer.first_stop - 1)
        cdef Py_ssize_t count = layer.last_stop + 1 - layer.first_stop
        solve_stops(layer, layer.last_stop, <Py_ssize_t>1 << get_bit_length(count), TASK_STOPS)
        cdef int n_threads = choose_thread_count(self.n_threads, 32.0 * count)
        return run_tasks(solve_task, layer, ceil_div(count, TASK_STOPS), n_threads)

    cdef list partition_range(self, Py_ssize_t start, Py_ssize_t stop, list ks, bint is_shared):
        """Return the means of the values in [start, stop) for ascending `ks` of equal stride."""
        cdef Layer* layer = &self.layer
        cdef Py_ssize_t i, k, m, left, right, max_k = ks[len(ks) - 1]
        cdef Py_ssize_t stride = get_checkpoint_stride(max_k), size = stop + 1 - start
        if max_k == 1:
            return [[compute_mean(&layer.tables, start, stop)] for _ in ks]
        # links[c][stop - start] is where the first c * stride clusters end, on the optimal path
        # to `stop` in the current layer or, once that is reached, in layer (c + 1) * stride.
        cdef list memory = [], last_links = []
        cdef int* links = NULL
        cdef int* current
        allocate(memory, &links, ceil_div(max_k, stride) * size)
        layer.first_stop, layer.last_stop = start + 1, stop
        self.solve_first_layer(start)
        for m in range(1, max_k + 1):
            if m > 1:
                self.solve_next_layer(max_k - m, is_shared)
            current = links + (m - 1) // stride * size
            for i in range(stop, layer.first_stop - 1, -1):
                left = layer.starts[i]
                current[i - start] = current[left - start] if (m - 1) % stride else left
            last_links.append(current[stop - start])

        cdef list means, results = []
        for k in ks:
            means, left, right = [], last_links[k - 1], stop
            for i in range((k - 1) // stride, -1, -1):
                m = min(stride, k - i * stride)
                means[:0] = self.partition_range(left, right, [m], False)[0]
                if i:
                    left, right = links[(i - 1) * size + left - start], left
            results.append(means)
        return results

    def compute_centers(self, Py_ssize_t k):
        """Return `k` >= 1 ascending centers (k, 1). O(k n log n).

        If `k` exceeds the number of distinct values, the last center repeats.
        """
        cdef Py_ssize_t n = self.layer.tables.n_values
        return pad_centers(self.partition_range(0, n, [min(k, n)], False)[0], k)

    def sweep_centers(self, ks):
        """Return optimal centers for each of the ascending `ks`. O(max(ks) n log n).

        Which of several optima a k gets does not depend on the other `ks`.
        """
        cdef Py_ssize_t k, n = self.layer.tables.n_values
        cdef dict ks_by_stride = {}
        cdef list means = []
        for k in ks:
            ks_by_stride.setdefault(get_checkpoint_stride(min(k, n)), []).append(min(k, n))
        for group in ks_by_stride.values():
            means += self.partition_range(0, n, group, True)
        return [pad_centers(distinct, k) for k, distinct in zip(ks, means)]
