"""Successive shortest paths (Ahuja, Magnanti and Orlin 1993, section 9.7) on the cluster graph.

Each cluster has a quota within its limits, and an excess: its size minus its quota. An edge to the
slack node raises a quota, and an edge from it lowers one, at no cost. The prices keep each reduced
cost, edge_cost(a, b) + price[b] - price[a], nonnegative, so no excess means an optimal assignment.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from _kmeans_fast.kernels.constrained.costs cimport mind
from _kmeans_fast.kernels.constrained.graph cimport *
from _kmeans_fast.simd.vector cimport *


cdef struct Step:
    # A node that Dijkstra's algorithm has settled, and the edge that leads to it.
    int node
    int parent  # an index into `steps`
    int row  # which the edge moves; -1 for an edge of the slack node
    double distance

cdef struct Flow:
    const int64_t* size_min
    const int64_t* size_max
    int64_t* quotas
    int64_t* excesses  # per node
    Step* steps
    int* path
    # Per node, padded. A settled node has infinite `distances` and `open_prices`.
    double* distances
    double* parents
    double* open_prices


cdef inline void set_quota(Graph* graph, Flow* flow, int cluster, int64_t quota) noexcept nogil:
    cdef Py_ssize_t slack = graph.centers.count
    flow.quotas[cluster] = quota
    graph.edge_costs[cluster * graph.stride + slack] = (
        0 if quota < flow.size_max[cluster] else INFINITY
    )
    graph.edge_costs[slack * graph.stride + cluster] = (
        0 if quota > flow.size_min[cluster] else INFINITY
    )


cdef inline void relax_edges(const Graph* graph, Flow* flow, int index) noexcept nogil:
    cdef Step step = flow.steps[index]
    cdef const double* edge_costs = graph.edge_costs + step.node * graph.stride
    cdef const double* open_prices = flow.open_prices
    cdef double* distances = flow.distances
    cdef double* parents = flow.parents
    cdef vd new, old, zero = splatd(0), price = splatd(graph.prices[step.node])
    cdef Py_ssize_t c
    for c from 0 <= c < graph.stride by DOUBLE_LANES:
        new = loadd(edge_costs + c) + (loadd(open_prices + c) - price)
        new, old = select_lessd(new, zero, zero, new) + splatd(step.distance), loadd(distances + c)
        stored(parents + c, select_lessd(new, old, splatd(index), loadd(parents + c)))
        stored(distances + c, mind(new, old))


cdef inline void recompute_distance(
    const Graph* graph, Flow* flow, int node, int n_steps
) noexcept nogil:
    cdef double distance
    cdef int index, parent
    flow.distances[node] = INFINITY
    for index in range(n_steps):
        parent = flow.steps[index].node
        distance = graph.prices[node] - graph.prices[parent]
        distance = max(graph.edge_costs[parent * graph.stride + node] + distance, 0.0)
        distance += flow.steps[index].distance
        if distance < flow.distances[node]:
            flow.distances[node], flow.parents[node] = distance, index


cdef inline int find_closest_node(const Flow* flow, Py_ssize_t stride) except -1 nogil:
    """Ties go breadth first, which bounds the number of paths (Edmonds and Karp 1972)."""
    cdef vd minimum = splatd(INFINITY)
    cdef Py_ssize_t c
    cdef int node, closest = -1
    cdef mask lanes
    for c from 0 <= c < stride by DOUBLE_LANES:
        minimum = mind(loadd(flow.distances + c), minimum)
    cdef double distance = reduce_mind(minimum)
    if not distance < INFINITY:
        with gil:
            raise ValueError("The size limits are infeasible, or a squared distance overflows.")
    for c from 0 <= c < stride by DOUBLE_LANES:
        lanes = less_equald(loadd(flow.distances + c), splatd(distance))
        while lanes:
            node = c + lowest_lane(lanes)
            lanes &= lanes - 1
            if closest < 0 or flow.parents[node] < flow.parents[closest]:
                closest = node
    return closest


cdef inline int find_shortest_path(Graph* graph, Flow* flow, int source) except -1 nogil:
    """Search up to the closest node with a deficit, update the prices, and return its step."""
    cdef int node, parent, row, index, last = 0, slack = graph.centers.count
    cdef double lower_bound
    for node in range(graph.stride):
        flow.distances[node], flow.open_prices[node] = INFINITY, graph.prices[node]
    flow.steps[0], node = Step(source, -1, -1, 0), source
    while flow.excesses[node] >= 0:
        flow.distances[node] = flow.open_prices[node] = INFINITY
        relax_edges(graph, flow, last)
        last += 1
        while True:
            node, row = find_closest_node(flow, graph.stride), -1
            parent = flow.steps[<int>flow.parents[node]].node
            if slack == node or slack == parent:
                break
            lower_bound = graph.edge_costs[parent * graph.stride + node]
            row = find_edge_row(graph, parent, node)
            if not graph.edge_costs[parent * graph.stride + node] > lower_bound:
                break
            recompute_distance(graph, flow, node, last)
        flow.steps[last] = Step(node, <int>flow.parents[node], row, flow.distances[node])
    for index in range(last):
        graph.prices[flow.steps[index].node] += (
            flow.steps[last].distance - flow.steps[index].distance
        )
    return last


cdef inline int augment_path(Graph* graph, Flow* flow, int last) except -1 nogil:
    """Move as much as possible along the path to step `last`."""
    cdef int i, index = last, length = 0, slack = graph.centers.count
    cdef int source = flow.steps[0].node, target = flow.steps[last].node
    cdef int64_t amount = min(flow.excesses[source], -flow.excesses[target])
    cdef Step step, parent
    while index > 0:
        flow.path[length], step = index, flow.steps[index]
        length, index, parent = length + 1, step.parent, flow.steps[step.parent]
        if step.node == slack:
            amount = min(amount, flow.size_max[parent.node] - flow.quotas[parent.node])
        elif parent.node == slack:
            amount = min(amount, flow.quotas[step.node] - flow.size_min[step.node])
        elif step.row != parent.row:  # otherwise the previous edge supplies the amount
            amount = min(amount, get_share(graph, step.row, parent.node))
    for i in range(length - 1, -1, -1):
        step = flow.steps[flow.path[i]]
        parent = flow.steps[step.parent]
        if step.node == slack:
            set_quota(graph, flow, parent.node, flow.quotas[parent.node] + amount)
        elif parent.node == slack:
            set_quota(graph, flow, step.node, flow.quotas[step.node] - amount)
        else:
            move_row(graph, step.row, parent.node, step.node, amount)
    flow.excesses[source] -= amount
    flow.excesses[target] += amount
    return 0
