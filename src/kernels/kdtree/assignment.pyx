"""The filtering algorithm (Kanungo et al. 2002).

Each node passes to its children the centers that may be nearest to some point of its bounding box.
A leaf compares its rows with the remaining centers in float64.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite

from _kmeans_fast.kernels.kdtree.tree cimport (
    FANOUT, LEAF_VECTORS, MAX_LEAF_ROWS, N_AXES, N_LEVELS, TOP_LEVEL, BoundingBox, KDTree, Leaf,
    Tree, compute_leaf_sq_distances, get_children_stop, get_leaf,
)
from _kmeans_fast.runtime.memory cimport (
    CACHE_LINE, allocate, allocate_per_thread, allocate_zeros, get_float64_data, new_vector,
    round_up,
)
from _kmeans_fast.runtime.parallel cimport run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    MAX_CLUSTERS = 1 << 24  # labels are converted through float32
    MIXED_LABELS = -1
    # The rows of CandidateSet.table that follow the coordinates.
    LABEL_ROW = N_AXES
    MIDPOINT_DISTANCE_ROW = N_AXES + 1  # temporary, indexed like the parent's candidates
    N_TABLE_ROWS = N_AXES + 2

cdef double PRUNING_MARGIN = 1e-13  # far above the relative rounding error of the pruning test

cdef struct CandidateSet:
    Py_ssize_t count
    Py_ssize_t capacity  # includes a vector of padding, at infinite distance
    double* table  # (N_TABLE_ROWS, capacity), in ascending order of label

cdef struct AssignmentContext:
    const Tree* tree
    CandidateSet centers
    bint has_labels
    int* labels
    int* sorted_labels  # in tree order
    int* uniform_labels  # per node: the label of all its rows, or MIXED_LABELS
    double** tables  # (thread, level)


cdef void prune_candidates(
    const BoundingBox* box, const CandidateSet* parent, CandidateSet* result
) noexcept nogil:
    """Drop each center that, in all of `box`, is farther than the one nearest to its midpoint."""
    cdef Py_ssize_t i, axis, count = 0, capacity = parent.capacity, n_parent = parent.count
    cdef const double* table = parent.table
    cdef double* out = result.table
    cdef double* sq_distances = out + MIDPOINT_DISTANCE_ROW * capacity
    cdef vd[N_AXES] midpoint, width, nearest
    cdef vd diff, total, threshold, minimum = splatd(INFINITY)
    cdef double middle, radius, sq_radius = 1e-290
    cdef mask lanes = 0
    for axis in range(N_AXES):
        middle = box.low[axis] + (box.high[axis] - box.low[axis]) / 2
        radius = max(box.high[axis] - middle, middle - box.low[axis])
        midpoint[axis], width[axis] = splatd(middle), splatd(2 * radius)
        sq_radius += radius * radius
    for i from 0 <= i < n_parent by DOUBLE_LANES:
        total = splatd(0)
        for axis in range(N_AXES):
            diff = loadd(table + axis * capacity + i) - midpoint[axis]
            total = vfmad(diff, diff, total)
        stored(sq_distances + i, total)
        minimum = select_lessd(total, minimum, total, minimum)
    minimum = splatd(reduce_mind(minimum))
    i = -DOUBLE_LANES
    while not lanes:
        i += DOUBLE_LANES
        lanes = less_equald(loadd(sq_distances + i), minimum)
    for axis in range(N_AXES):
        nearest[axis] = splatd(table[axis * capacity + i + lowest_lane(lanes)])

    # For x in the box, |x - c|^2 - |x - nearest|^2 is at least
    # |midpoint - c|^2 - |midpoint - nearest|^2 - sum(width * |c - nearest|).
    minimum = (minimum + splatd(sq_radius * PRUNING_MARGIN)) * splatd(1 + PRUNING_MARGIN)
    for i from 0 <= i < n_parent by DOUBLE_LANES:
        threshold = minimum
        for axis in range(N_AXES):
            diff = loadd(table + axis * capacity + i) - nearest[axis]
            threshold = vfmad(vabsd(diff), width[axis], threshold)
        lanes = less_equald(loadd(sq_distances + i), threshold * splatd(1 + PRUNING_MARGIN))
        lanes &= (1 << min(n_parent - i, DOUBLE_LANES)) - 1
        while lanes:
            for axis in range(LABEL_ROW + 1):
                out[axis * capacity + count] = table[axis * capacity + i + lowest_lane(lanes)]
            lanes &= lanes - 1
            count += 1
    stored(out + count, splatd(INFINITY))
    for axis in range(1, N_AXES):
        stored(out + axis * capacity + count, splatd(0))
    result.count = count


cdef void assign_leaf(
    const AssignmentContext* context, Leaf leaf, CandidateSet candidates
) noexcept nogil:
    cdef vd[LEAF_VECTORS] minimum, label
    cdef vd[LABEL_ROW + 1] center
    cdef vd sq_distance
    cdef int[MAX_LEAF_ROWS] labels
    cdef int* previous_labels = context.sorted_labels + leaf.start
    cdef Py_ssize_t i, c, v, row
    cdef mask changed
    for i from 0 <= i < leaf.count by LEAF_VECTORS * DOUBLE_LANES:
        for v in range(LEAF_VECTORS):
            minimum[v] = splatd(INFINITY)
            label[v] = splatd(candidates.table[LABEL_ROW * candidates.capacity])
        for c in range(candidates.count if candidates.count > 1 else 0):
            for v in range(LABEL_ROW + 1):
                center[v] = splatd(candidates.table[v * candidates.capacity + c])
            for v in range(LEAF_VECTORS):
                sq_distance = compute_leaf_sq_distances(&leaf, i + v * DOUBLE_LANES, center)
                label[v] = select_lessd(sq_distance, minimum[v], center[LABEL_ROW], label[v])
                minimum[v] = select_lessd(sq_distance, minimum[v], sq_distance, minimum[v])
        for v from 0 <= v < LEAF_VECTORS by 2:
            storei(labels + i + v * DOUBLE_LANES, round_to_int(narrow_pair(label[v], label[v + 1])))
    for i from 0 <= i < leaf.count by LANES:  # scatter only the changes, to limit cache misses
        changed = ALL_LANES >> max(0, i + LANES - leaf.count)
        if context.has_labels:
            changed &= ~equal(loadi(labels + i), loadi(previous_labels + i))
        while changed:
            row = i + lowest_lane(changed)
            previous_labels[row] = context.labels[leaf.rows[row]] = labels[row]
            changed &= changed - 1


cdef void assign_node(
    const AssignmentContext* context, int level, Py_ssize_t index, const CandidateSet* parent,
    double** tables,
) noexcept nogil:
    cdef Py_ssize_t child, node = context.tree.level_starts[level] + index
    cdef CandidateSet candidates = parent[0]
    cdef int uniform_label = MIXED_LABELS
    if parent.count > 1:
        candidates.table = tables[level]
        prune_candidates(context.tree.boxes + node, parent, &candidates)
    if candidates.count == 1:
        uniform_label = <int>candidates.table[LABEL_ROW * candidates.capacity]
        if context.has_labels and uniform_label == context.uniform_labels[node]:
            return
    context.uniform_labels[node] = uniform_label
    if level == 0:
        assign_leaf(context, get_leaf(context.tree, index), candidates)
        return
    for child in range(index * FANOUT, get_children_stop(context.tree, level, index)):
        assign_node(context, level - 1, child, &candidates, tables)


cdef void assign_subtree(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const AssignmentContext* context = <AssignmentContext*>context_pointer
    assign_node(context, TOP_LEVEL, index, &context.centers, context.tables + thread * N_LEVELS)


@cython.final
cdef class KDTreeAssigner:
    """KDTreeAssigner(tree, n_clusters)

    The labels of a KDTree's rows, updated as the centers move. A pass is about O(n + k) if the
    centers are distributed like the rows.
    """

    cdef KDTree kdtree
    cdef list memory
    cdef AssignmentContext context
    cdef readonly cnp.ndarray labels

    def __init__(self, KDTree tree not None, Py_ssize_t n_clusters):
        if n_clusters > MAX_CLUSTERS:
            raise ValueError(
                f"n_clusters={n_clusters} exceeds the kd-tree kernel's limit of {MAX_CLUSTERS}."
            )
        cdef AssignmentContext* context = &self.context
        cdef Py_ssize_t n = tree.tree.matrix.n_rows
        cdef Py_ssize_t capacity = round_up(n_clusters + DOUBLE_LANES, CACHE_LINE // sizeof(double))
        self.kdtree, self.memory, self.labels = tree, [], new_vector(n, cnp.NPY_INT32)
        context.tree, context.labels = &tree.tree, <int*>cnp.PyArray_DATA(self.labels)
        context.centers = CandidateSet(n_clusters, capacity, NULL)
        allocate_zeros(self.memory, &context.centers.table, N_TABLE_ROWS * capacity)
        stored(context.centers.table + n_clusters, splatd(INFINITY))
        allocate(self.memory, &context.sorted_labels, n + LANES)
        allocate(self.memory, &context.uniform_labels, context.tree.n_nodes)
        allocate_per_thread(
            self.memory, &context.tables, tree.n_threads * N_LEVELS, N_TABLE_ROWS * capacity
        )

    def update(self, cnp.ndarray centers):
        """Set `labels` for `centers` (k, d), which must be finite."""
        cdef AssignmentContext* context = &self.context
        cdef CandidateSet candidates = context.centers
        cdef Py_ssize_t label, axis, d = context.tree.matrix.n_features
        cdef const double* values = get_float64_data(centers, candidates.count * d)
        for label in range(candidates.count):
            candidates.table[LABEL_ROW * candidates.capacity + label] = label
            for axis in range(d):
                if not isfinite(values[label * d + axis]):
                    raise ValueError(f"`centers` must be finite, but center {label} is not.")
                candidates.table[axis * candidates.capacity + label] = values[label * d + axis]
        run_tasks(
            assign_subtree, context, context.tree.level_sizes[TOP_LEVEL], self.kdtree.n_threads
        )
        context.has_labels = True
