"""The residual graph of an assignment, with one node per cluster.

The edge from cluster a to b moves the row of a whose cost rises least. `edge_costs` holds lower
bounds, and `find_edge_row` makes one exact when a path needs it. It visits the rows of a in the
order of their gaps, so it reads only those near the boundary.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from _kmeans_fast.kernels.constrained.costs cimport *
from _kmeans_fast.kernels.constrained.heap cimport *
from _kmeans_fast.kernels.matrix cimport Matrix, copy_row, prefetch_row


cdef enum:
    SPLIT = -1  # the label of a row whose amount is divided among clusters
    PREFETCH_ROWS = 6

cdef struct Cluster:
    # The rows at the last scan, keyed by gap: how much more their second cheapest center cost at
    # `scan_prices`. They are heapsorted on demand, in descending order; `capacity` counts them.
    EntryList members
    EntryList arrivals  # the rows that have entered since

cdef struct EdgeQueue:
    EntryList heap  # keyed by move cost; it may hold rows that have left
    Py_ssize_t n_members_read
    Py_ssize_t n_arrivals_read
    Py_ssize_t edge
    EdgeQueue* next

cdef struct Graph:
    Matrix matrix
    Centers centers
    const int64_t* amounts  # each row's weight in fixed point; NULL for all ones
    int* labels
    int64_t** shares  # for a SPLIT row, its amount in each cluster
    Cluster* clusters
    Py_ssize_t stride  # the padded node count
    double* edge_costs  # (n_clusters + 1, stride); the last node is the slack node of paths.pxd
    double* prices
    double* scan_prices
    EdgeQueue** queues  # (n_clusters, n_clusters), allocated on first use
    EdgeQueue* first_queue
    Py_ssize_t n_queued  # entries pushed since the last scan
    double* row_buffer
    double* cost_buffer


cdef inline int64_t get_amount(const Graph* graph, Py_ssize_t row) noexcept nogil:
    return 1 if graph.amounts == NULL else graph.amounts[row]


cdef inline int64_t get_share(const Graph* graph, int row, int cluster) noexcept nogil:
    if graph.labels[row] == SPLIT:
        return graph.shares[row][cluster]
    return get_amount(graph, row) if graph.labels[row] == cluster else 0


cdef inline void clear_queues(Graph* graph) noexcept nogil:
    cdef EdgeQueue* queue
    while graph.first_queue != NULL:
        queue = graph.first_queue
        graph.first_queue, graph.queues[queue.edge] = queue.next, NULL
        free(queue.heap.entries)
        free(queue)
    graph.n_queued = 0


cdef inline EdgeQueue* get_queue(Graph* graph, int source, int target) except NULL nogil:
    cdef Py_ssize_t edge = source * graph.centers.count + target
    cdef EdgeQueue* queue = graph.queues[edge]
    if queue == NULL:
        queue = <EdgeQueue*>calloc(1, sizeof(EdgeQueue))
        if queue == NULL:
            with gil:
                raise MemoryError
        queue.edge, queue.next = edge, graph.first_queue
        graph.queues[edge] = graph.first_queue = queue
    return queue


cdef inline Entry get_sorted_member(Graph* graph, int cluster, Py_ssize_t rank) noexcept nogil:
    cdef EntryList* members = &graph.clusters[cluster].members
    cdef Py_ssize_t index = members.capacity - 1 - rank
    cdef Py_ssize_t prefetch_index = max(index - PREFETCH_ROWS, 0)
    while members.size > prefetch_index:
        pop_entry(members)
    prefetch_row(&graph.matrix, members.entries[prefetch_index].row)
    return members.entries[index]


cdef inline int enqueue_row(
    Graph* graph, EdgeQueue* queue, int row, int source, int target
) except -1 nogil:
    if get_share(graph, row, source) == 0:
        return 0
    copy_row(&graph.matrix, row, graph.row_buffer)
    cdef double cost = compute_move_cost(&graph.centers, graph.row_buffer, source, target)
    graph.n_queued += 1
    return push_entry(&queue.heap, Entry(cost, row))


cdef inline int find_edge_row(Graph* graph, int source, int target) except -2 nogil:
    """Make the edge's cost exact, and return its row, or -1 if `source` is empty."""
    cdef EdgeQueue* queue = get_queue(graph, source, target)
    cdef EntryList* heap = &queue.heap
    cdef const Cluster* cluster = &graph.clusters[source]
    cdef double* edge_cost = &graph.edge_costs[source * graph.stride + target]
    cdef double offset = graph.scan_prices[source] - graph.scan_prices[target]
    cdef Entry member
    cdef Py_ssize_t i
    while heap.size > 0 and get_share(graph, heap.entries[0].row, source) == 0:
        pop_entry(heap)
    if heap.size > 0 and heap.entries[0].key <= edge_cost[0]:
        return heap.entries[0].row
    for i in range(queue.n_arrivals_read, cluster.arrivals.size):
        enqueue_row(graph, queue, cluster.arrivals.entries[i].row, source, target)
    queue.n_arrivals_read = cluster.arrivals.size
    while queue.n_members_read < cluster.members.capacity:
        member = get_sorted_member(graph, source, queue.n_members_read)
        # No later member's move costs less than member.key + offset.
        if heap.size > 0 and heap.entries[0].key <= max(member.key + offset, edge_cost[0]):
            break
        enqueue_row(graph, queue, member.row, source, target)
        queue.n_members_read += 1
    if heap.size == 0:
        edge_cost[0] = INFINITY
        return -1
    edge_cost[0] = heap.entries[0].key
    return heap.entries[0].row


cdef inline int add_arrival(Graph* graph, int row, int cluster) except -1 nogil:
    cdef double* costs = graph.cost_buffer
    copy_row(&graph.matrix, row, graph.row_buffer)
    compute_costs(&graph.centers, graph.row_buffer, costs)
    lower_edge_costs(
        graph.edge_costs + cluster * graph.stride, costs, costs[cluster], graph.centers.padded_count
    )
    return append_entry(&graph.clusters[cluster].arrivals, Entry(0, row))


cdef inline void merge_shares(Graph* graph, Py_ssize_t row, int label) noexcept nogil:
    free(graph.shares[row])
    graph.labels[row] = label


cdef inline int move_row(
    Graph* graph, int row, int source, int target, int64_t amount
) except -1 nogil:
    """Move `amount` of `row`, which splits it unless `target` then holds all of it."""
    cdef int64_t target_share = get_share(graph, row, target)
    if target_share + amount == get_amount(graph, row):
        if graph.labels[row] == SPLIT:
            merge_shares(graph, row, target)
        graph.labels[row] = target
    else:
        if graph.labels[row] != SPLIT:
            graph.shares[row] = <int64_t*>calloc(graph.centers.count, sizeof(int64_t))
            if graph.shares[row] == NULL:
                with gil:
                    raise MemoryError
            graph.labels[row], graph.shares[row][source] = SPLIT, get_amount(graph, row)
        graph.shares[row][source] -= amount
        graph.shares[row][target] += amount
    return add_arrival(graph, row, target) if target_share == 0 else 0
