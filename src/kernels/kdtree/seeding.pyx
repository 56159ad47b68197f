"""The distance passes of seeding, for a KDTree.

A candidate skips each node whose bounding box is at least as far as the largest D of its rows.
"""

cimport cython
from libc.math cimport INFINITY

from _kmeans_fast.kernels.kdtree.tree cimport (
    FANOUT, MAX_LEAF_ROWS, N_AXES, TOP_LEVEL, BoundingBox, KDTree, Leaf, Tree,
    compute_leaf_sq_distances, get_children_stop, get_leaf,
)
from _kmeans_fast.kernels.seeding cimport (
    MAX_CHUNK_ROWS, ChunkSums, SeedCandidates, SeedingState, update_chunk_sum,
)
from _kmeans_fast.runtime.memory cimport allocate, allocate_zeros, ceil_div, zero_items
from _kmeans_fast.runtime.parallel cimport run_tasks
from _kmeans_fast.simd.vector cimport *


cdef enum:
    CHUNKS_PER_TASK = 8

cdef struct SeedingContext:
    const Tree* tree
    const ChunkSums* chunks
    const SeedCandidates* candidates
    double* candidate_values  # (n_candidates, N_AXES)
    double* closest_dist_sq  # in tree order
    double* weights  # in tree order; NULL for all ones
    double* max_dist_sq  # per node
    char* is_chunk_changed


cdef inline bint may_be_nearest(
    const SeedingContext* context, Py_ssize_t node, const double* candidate
) noexcept nogil:
    # Rounding is monotonic, so no row's computed distance is below the distance to the box.
    cdef const BoundingBox* box = context.tree.boxes + node
    cdef double diff, sq_distance = 0
    cdef int axis
    for axis in range(N_AXES):
        diff = max(box.low[axis], min(candidate[axis], box.high[axis])) - candidate[axis]
        sq_distance += diff * diff
    return sq_distance < context.max_dist_sq[node]


cdef double compute_node_gain(
    const SeedingContext* context, int level, Py_ssize_t index, const double* candidate
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double gain = 0
    if level:
        for i in range(index * FANOUT, get_children_stop(context.tree, level, index)):
            if may_be_nearest(context, context.tree.level_starts[level - 1] + i, candidate):
                gain += compute_node_gain(context, level - 1, i, candidate)
        return gain
    cdef Leaf leaf = get_leaf(context.tree, index)
    cdef vd[N_AXES] center = [splatd(candidate[0]), splatd(candidate[1]), splatd(candidate[2])]
    cdef vd closest, sq_distance, gains
    cdef VectorSum total = zero_sum()
    for i from 0 <= i < leaf.count by DOUBLE_LANES:
        closest = load_partial(
            context.closest_dist_sq + leaf.start + i, min(leaf.count - i, DOUBLE_LANES)
        )
        sq_distance = compute_leaf_sq_distances(&leaf, i, center)
        gains = select_lessd(sq_distance, closest, closest - sq_distance, splatd(0))
        if context.weights != NULL:
            gains = gains * loadd(context.weights + leaf.start + i)
        total = add_terms(total, gains)
    return reduce_sum(total)


cdef void compute_subtree_gains(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>context_pointer
    cdef const SeedCandidates* candidates = context.candidates
    cdef Py_ssize_t c, node = context.tree.level_starts[TOP_LEVEL] + index
    cdef const double* candidate
    for c in range(candidates.n_remaining):
        candidate = context.candidate_values + candidates.remaining[c] * N_AXES
        candidates.gains[index * candidates.n_remaining + c] = (
            compute_node_gain(context, TOP_LEVEL, index, candidate)
            if may_be_nearest(context, node, candidate) else 0
        )


cdef double update_leaf(
    const SeedingContext* context, Leaf leaf, const double* seed
) noexcept nogil:
    """Lower D^2 for the rows that `seed` is nearest to, and return the leaf's maximum D^2."""
    cdef vd[N_AXES] center = [splatd(seed[0]), splatd(seed[1]), splatd(seed[2])]
    cdef double[MAX_LEAF_ROWS] sq_distances
    cdef double* closest = context.closest_dist_sq + leaf.start
    cdef vd sq_distance, previous, negated, negated_max = splatd(0)
    cdef Py_ssize_t i, j, count
    cdef mask nearer
    if context.candidates.is_first_seed:
        for i in range(leaf.count):
            closest[i] = INFINITY
            if context.weights != NULL:
                context.weights[leaf.start + i] = context.chunks.weights[leaf.rows[i]]
    for i from 0 <= i < leaf.count by DOUBLE_LANES:
        count = min(leaf.count - i, DOUBLE_LANES)
        sq_distance = compute_leaf_sq_distances(&leaf, i, center)
        previous = load_partial(closest + i, count)
        stored(sq_distances + i, sq_distance)
        nearer = ~less_equald(previous, sq_distance) & ((1 << count) - 1)
        negated = -select_lessd(sq_distance, previous, sq_distance, previous)
        negated_max = select_lessd(negated, negated_max, negated, negated_max)
        while nearer:
            j = i + lowest_lane(nearer)
            closest[j] = context.chunks.closest_dist_sq[leaf.rows[j]] = sq_distances[j]
            # Test before writing, because all threads share these cache lines.
            if not context.is_chunk_changed[<size_t>leaf.rows[j] // MAX_CHUNK_ROWS]:
                context.is_chunk_changed[<size_t>leaf.rows[j] // MAX_CHUNK_ROWS] = True
            nearer &= nearer - 1
    return -reduce_mind(negated_max)


cdef double update_node(const SeedingContext* context, int level, Py_ssize_t index) noexcept nogil:
    """Add the best candidate as a seed in this subtree, and return its maximum D^2."""
    cdef Py_ssize_t child, node = context.tree.level_starts[level] + index
    cdef const double* seed = context.candidate_values + context.candidates.best * N_AXES
    cdef double maximum = 0
    if context.candidates.is_first_seed or may_be_nearest(context, node, seed):
        if level:
            for child in range(index * FANOUT, get_children_stop(context.tree, level, index)):
                maximum = max(maximum, update_node(context, level - 1, child))
        else:
            maximum = update_leaf(context, get_leaf(context.tree, index), seed)
        context.max_dist_sq[node] = maximum
    return context.max_dist_sq[node]


cdef void update_subtree(void* context, Py_ssize_t index, int thread) noexcept nogil:
    update_node(<SeedingContext*>context, TOP_LEVEL, index)


cdef void update_changed_sums(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const SeedingContext* context = <SeedingContext*>context_pointer
    cdef Py_ssize_t chunk, start = index * CHUNKS_PER_TASK
    for chunk in range(start, min(start + CHUNKS_PER_TASK, context.chunks.n_chunks)):
        if context.is_chunk_changed[chunk]:
            update_chunk_sum(context.chunks, chunk)


@cython.final
cdef class KDTreeSeedingState(SeedingState):
    """KDTreeSeedingState(tree, n_candidates, farthest_first)

    Adding seed number c takes about O(n n_candidates / c). Memory is O(n).
    """

    cdef KDTree kdtree
    cdef SeedingContext context

    def __init__(self, KDTree tree not None, Py_ssize_t n_candidates, bint farthest_first):
        cdef SeedingContext* context = &self.context
        cdef Py_ssize_t n = tree.tree.matrix.n_rows
        self.kdtree, context.tree = tree, &tree.tree
        self.initialize(
            n, tree.tree.matrix.weights, n_candidates, farthest_first, MAX_CHUNK_ROWS,
            tree.tree.level_sizes[TOP_LEVEL],
        )
        context.chunks, context.candidates = &self.chunks, &self.candidates
        allocate(self.memory, &context.closest_dist_sq, n + DOUBLE_LANES)
        if self.chunks.weights != NULL:
            allocate(self.memory, &context.weights, n + DOUBLE_LANES)
            zero_items(context.weights + n, DOUBLE_LANES)
        allocate(self.memory, &context.max_dist_sq, context.tree.n_nodes)
        allocate(self.memory, &context.is_chunk_changed, self.chunks.n_chunks)
        allocate_zeros(self.memory, &context.candidate_values, n_candidates * N_AXES)

    cdef int prepare_candidates(self) except -1:
        self.copy_candidates(&self.context.tree.matrix, self.context.candidate_values, N_AXES)
        return 0

    cdef int compute_gains(self) except -1:
        return run_tasks(compute_subtree_gains, &self.context, self.n_parts, self.kdtree.n_threads)

    cdef int add_seed(self) except -1:
        cdef Py_ssize_t n_chunks = self.chunks.n_chunks
        cdef int n_threads = self.kdtree.n_threads
        zero_items(self.context.is_chunk_changed, n_chunks)
        run_tasks(update_subtree, &self.context, self.n_parts, n_threads)
        return run_tasks(
            update_changed_sums, &self.context, ceil_div(n_chunks, CHUNKS_PER_TASK), n_threads
        )
