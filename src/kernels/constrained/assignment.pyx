"""The optimal assignment of rows to centers within limits on the cluster sizes.

This transportation problem (Bradley et al. 2000) has one dual variable, a price, per center. A
parallel scan gives each row the center that minimizes cost + price, and shortest paths then remove
the violations of the limits. The prices carry over, so the next update has few violations.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from libc.stdlib cimport free

from _kmeans_fast.kernels.constrained.costs cimport *
from _kmeans_fast.kernels.constrained.graph cimport *
from _kmeans_fast.kernels.constrained.heap cimport *
from _kmeans_fast.kernels.constrained.paths cimport *
from _kmeans_fast.kernels.matrix cimport copy_row, get_centers_data, view_matrix
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 512
    PATHS_PER_SIGNAL_CHECK = 256
    MAX_QUEUED_PER_ROW = 4

cdef double TIE_TOLERANCE = 2.0 ** -46  # relative; covers the rounding of the prices

cdef struct ScanContext:
    Graph* graph
    bint relabel
    double* gaps
    double* zero_prices
    # Per thread. The first table of `edge_costs` is the graph's.
    double** edge_costs
    double** row_buffers
    double** cost_buffers


cdef inline int choose_label(
    const double* costs, const double* prices, Py_ssize_t padded_count, int previous
) noexcept nogil:
    """Keep the `previous` label if prices tie it with the best, or tied rows swap forever."""
    cdef int best = find_cheapest_center(costs, prices, padded_count)
    cdef double price_magnitude = fabs(prices[previous]) + fabs(prices[best])
    cdef double loss = (costs[previous] + prices[previous]) - (costs[best] + prices[best])
    if price_magnitude > 0 and loss <= TIE_TOLERANCE * (costs[best] + price_magnitude):
        return previous
    return best


cdef void scan_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const ScanContext* context = <ScanContext*>data
    cdef Graph graph = context.graph[0]
    cdef Py_ssize_t row, count = graph.centers.padded_count
    cdef double* x = context.row_buffers[thread]
    cdef double* costs = context.cost_buffers[thread]
    cdef double* edge_costs = context.edge_costs[thread]
    cdef double gap
    cdef int label
    for row in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, graph.matrix.n_rows)):
        label = graph.labels[row]
        if label == SPLIT:
            continue
        copy_row(&graph.matrix, row, x)
        compute_costs(&graph.centers, x, costs)
        if get_amount(&graph, row) == 0:
            graph.labels[row] = find_cheapest_center(costs, context.zero_prices, count)
            continue
        gap = compute_gap(costs, graph.prices, count, label)
        if context.relabel and not gap > 0:
            label = graph.labels[row] = choose_label(costs, graph.prices, count, label)
            gap = compute_gap(costs, graph.prices, count, label)
        context.gaps[row] = gap
        lower_edge_costs(edge_costs + label * graph.stride, costs, costs[label], count)


cdef void build_member_heap(void* data, Py_ssize_t cluster, int thread) noexcept nogil:
    build_heap(&(<Cluster*>data)[cluster].members)


cdef const int64_t* get_int64_data(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <int64_t*>get_array_data(array, cnp.NPY_INT64, size)


@cython.final
@cython.no_gc_clear
cdef class ConstrainedAssigner:
    """`amounts` (the rows' weights, or None for ones), `size_min` and `size_max` are int64.

    The limits must be feasible, and the sum of `size_max` must not overflow. An update starts from
    `prices`, which the caller may overwrite. Memory is O(n + k^2).
    """

    cdef readonly cnp.ndarray labels, prices
    cdef readonly dict shares
    cdef list memory
    cdef Graph graph
    cdef Flow flow
    cdef ScanContext context
    cdef Entry* members
    cdef int64_t max_amount
    cdef int n_threads, next_source

    def __cinit__(
        self, cnp.ndarray X, cnp.ndarray amounts, cnp.ndarray size_min, cnp.ndarray size_max,
        int n_threads,
    ):
        cdef list memory = [X, amounts, size_min, size_max]
        cdef Graph* graph = &self.graph
        cdef Flow* flow = &self.flow
        cdef ScanContext* context = &self.context
        self.memory, graph.matrix = memory, view_matrix(X, None)
        cdef Py_ssize_t n = graph.matrix.n_rows, d = graph.matrix.n_features, k = len(size_min)
        if n >= 2**31:
            raise ValueError(f"n_samples={n} exceeds the constrained kernel's limit of 2**31 - 1.")
        cdef cnp.npy_intp row_count = n, stride = round_up(k + 1, DOUBLE_LANES)
        flow.size_min = get_int64_data(size_min, max(k, 1))
        flow.size_max = get_int64_data(size_max, k)
        self.max_amount = 1
        if amounts is not None:
            graph.amounts, self.max_amount = get_int64_data(amounts, n), amounts.max()
            allocate(memory, &graph.shares, n)

        graph.centers = Centers(k, round_up(k, DOUBLE_LANES), d, NULL, NULL)
        allocate(memory, &graph.centers.transposed, d * graph.centers.padded_count)
        self.labels = cnp.PyArray_ZEROS(1, &row_count, cnp.NPY_INT32, 0)
        prices = cnp.PyArray_ZEROS(1, &stride, cnp.NPY_DOUBLE, 0)
        self.prices, graph.prices = prices[:k], get_float64_data(prices, stride)
        graph.labels, graph.stride = get_int32_data(self.labels, n), stride
        allocate(memory, &graph.scan_prices, k)
        allocate_zeros(memory, &graph.clusters, k)
        allocate_zeros(memory, &graph.queues, k * k)
        allocate(memory, &self.members, n)

        # The threads' tables of edge costs take no more memory than one table and X.
        n_threads = min(n_threads, 1 + n * d // (k * k))
        self.n_threads = n_threads = choose_thread_count(n_threads, n * k * (d + 4.0) / 4)
        context.graph = graph
        allocate(memory, &context.gaps, n)
        allocate_zeros(memory, &context.zero_prices, stride)
        allocate_per_thread(memory, &context.edge_costs, n_threads, (k + 1) * stride)
        allocate_per_thread(memory, &context.row_buffers, n_threads, d)
        allocate_per_thread(memory, &context.cost_buffers, n_threads, stride)
        graph.edge_costs = context.edge_costs[0]
        graph.row_buffer, graph.cost_buffer = context.row_buffers[0], context.cost_buffers[0]

        allocate_zeros(memory, &flow.quotas, k)
        allocate(memory, &flow.excesses, k + 1)
        allocate(memory, &flow.steps, k + 1)
        allocate(memory, &flow.path, k + 1)
        allocate(memory, &flow.distances, stride)
        allocate_zeros(memory, &flow.parents, stride)
        allocate(memory, &flow.open_prices, stride)

    def update(self, cnp.ndarray centers):
        """Set `labels`, and `shares` to {row: its amount in each cluster} for the split rows.

        Only rows with an amount above 1 are ever split. Their label is that of their largest share.
        """
        cdef Graph* graph = &self.graph
        cdef Py_ssize_t row, cluster, n = graph.matrix.n_rows, k = graph.centers.count
        cdef bint is_optimal
        if len(centers) != k:
            raise ValueError(f"Expected {k} centers, got {len(centers)}.")
        set_centers(&graph.centers, get_centers_data(centers, graph.centers.n_features))
        graph.prices[k] = self.next_source = 0
        try:
            self.scan_rows(True)
            is_optimal = self.initialize_quotas()
            if not is_optimal:
                self.build_graph()
            while not is_optimal:
                # Once the prices are far from `scan_prices`, the gaps exclude few rows.
                if graph.n_queued > MAX_QUEUED_PER_ROW * n + k * k:
                    self.scan_rows(False)
                    self.build_graph()
                with nogil:
                    is_optimal = self.remove_excess()
                PyErr_CheckSignals()
            self.normalize_prices()
            self.shares = {
                row: [graph.shares[row][cluster] for cluster in range(k)]
                for row in range(n if graph.amounts != NULL else 0)
                if graph.labels[row] == SPLIT
            }
        finally:
            self.release_memory()

    cdef int scan_rows(self, bint relabel) except -1:
        """Compute the gaps and the edge costs at the current prices."""
        cdef Graph* graph = &self.graph
        cdef double** tables = self.context.edge_costs
        cdef Py_ssize_t i, thread, size = (graph.centers.count + 1) * graph.stride
        for thread in range(self.n_threads):
            for i in range(size):
                tables[thread][i] = INFINITY
        self.context.relabel = relabel
        copy_items(graph.scan_prices, graph.prices, graph.centers.count)
        run_tasks(
            scan_block, &self.context, ceil_div(graph.matrix.n_rows, BLOCK_ROWS), self.n_threads
        )
        for thread in range(1, self.n_threads):
            lower_edge_costs(graph.edge_costs, tables[thread], 0, size)
        return 0

    cdef bint initialize_quotas(self) noexcept:
        """Set the quotas that the prices imply, and return whether no node has an excess."""
        cdef Graph* graph = &self.graph
        cdef Flow* flow = &self.flow
        cdef Py_ssize_t row, cluster, k = graph.centers.count
        cdef int64_t quota
        cdef bint is_optimal = True
        zero_items(flow.excesses, k + 1)
        for row in range(graph.matrix.n_rows):
            flow.excesses[graph.labels[row]] += get_amount(graph, row)
        for cluster in range(k):
            quota = min(max(flow.excesses[cluster], flow.size_min[cluster]), flow.size_max[cluster])
            if graph.prices[cluster] != 0:
                quota = (flow.size_max if graph.prices[cluster] > 0 else flow.size_min)[cluster]
            flow.quotas[cluster] = quota
            flow.excesses[cluster] -= quota
            flow.excesses[k] -= flow.excesses[cluster]
            is_optimal &= flow.excesses[cluster] == 0
        return is_optimal

    cdef int build_graph(self) except -1:
        """Group the rows of the last scan by cluster, and add the slack node's edges."""
        cdef Graph* graph = &self.graph
        cdef Cluster* clusters = graph.clusters
        cdef Py_ssize_t row, n = graph.matrix.n_rows, start = 0
        cdef int cluster, k = graph.centers.count
        cdef EntryList* members
        clear_queues(graph)
        for cluster in range(k):
            clusters[cluster].members.capacity = clusters[cluster].arrivals.size = 0
            set_quota(graph, &self.flow, cluster, self.flow.quotas[cluster])
        for row in range(n):
            if graph.labels[row] == SPLIT:
                for cluster in range(k):
                    if graph.shares[row][cluster] > 0:
                        add_arrival(graph, row, cluster)
            elif get_amount(graph, row) > 0:
                clusters[graph.labels[row]].members.capacity += 1
        for cluster in range(k):
            members = &clusters[cluster].members
            members.entries, members.size = self.members + start, 0
            start += members.capacity
        for row in range(n):
            if graph.labels[row] != SPLIT and get_amount(graph, row) > 0:
                members = &clusters[graph.labels[row]].members
                members.entries[members.size] = Entry(self.context.gaps[row], row)
                members.size += 1
        return run_tasks(build_member_heap, clusters, k, choose_thread_count(self.n_threads, n))

    cdef int remove_excess(self) except -1 nogil:
        """Augment a batch of paths, and return whether no excess remains.

        The sources rotate, which keeps the prices from overshooting. Each one sheds `max_amount`
        at a time: otherwise two sources could move a very light row back and forth indefinitely.
        """
        cdef int64_t* excesses = self.flow.excesses
        cdef int64_t target_excess
        cdef int source, n_paths = 0, n_skipped = 0, n_nodes = self.graph.centers.count + 1
        while n_skipped < n_nodes:
            if n_paths >= PATHS_PER_SIGNAL_CHECK:
                return False
            source, self.next_source = self.next_source, (self.next_source + 1) % n_nodes
            target_excess = max(excesses[source] - self.max_amount, 0)
            n_skipped += 1
            while excesses[source] > target_excess:
                augment_path(
                    &self.graph, &self.flow, find_shortest_path(&self.graph, &self.flow, source)
                )
                n_paths, n_skipped = n_paths + 1, 0
        return True

    cdef void normalize_prices(self) noexcept:
        """Shift the prices so that the slack node's is 0, and make their signs fit the quotas."""
        cdef double* prices = self.graph.prices
        cdef const Flow* flow = &self.flow
        cdef Py_ssize_t cluster, k = self.graph.centers.count
        for cluster in range(k):
            prices[cluster] -= prices[k]
            if flow.quotas[cluster] < flow.size_max[cluster]:
                prices[cluster] = min(prices[cluster], 0.0)
            if flow.quotas[cluster] > flow.size_min[cluster]:
                prices[cluster] = max(prices[cluster], 0.0)

    cdef void release_memory(self) noexcept:
        """Free the queues, the arrivals and the shares."""
        cdef Graph* graph = &self.graph
        cdef Py_ssize_t row
        cdef int cluster, largest
        clear_queues(graph)
        for cluster in range(graph.centers.count):
            free(graph.clusters[cluster].arrivals.entries)
            graph.clusters[cluster].arrivals = EntryList(NULL, 0, 0)
        for row in range(graph.matrix.n_rows if graph.amounts != NULL else 0):
            if graph.labels[row] == SPLIT:
                largest = 0
                for cluster in range(graph.centers.count):
                    if graph.shares[row][cluster] > graph.shares[row][largest]:
                        largest = cluster
                merge_shares(graph, row, largest)
