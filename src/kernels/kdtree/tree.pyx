"""Builds the kd-tree. The result is the same for any number of threads."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs

from _kmeans_fast.kernels.matrix cimport Matrix, fetch_rows, view_matrix
from _kmeans_fast.runtime.memory cimport allocate, ceil_div, copy_items, prefetch, zero_items
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport DOUBLE_LANES

cnp.import_array()

cdef enum:
    MIN_LEAF_ROWS = 16
    PIVOT_SAMPLE_SIZE = 16
    COPY_BLOCK_ROWS = 4096
    BATCH_POINTS = 32  # descend the top splits together, so that their latencies overlap
    MAX_TOP_DEPTH = 6
    MAX_BUCKETS = 1 << MAX_TOP_DEPTH
    SAMPLE_ROWS_PER_BUCKET = 32
    POINT_PADDING = LEAF_VECTORS * DOUBLE_LANES

cdef struct Range:
    Py_ssize_t start
    Py_ssize_t count

cdef struct Split:
    int axis
    double pivot  # smaller coordinates go to the left

cdef struct BucketContext:
    # The first `depth` splits come from a sample, so that blocks of rows apply them in parallel.
    const Tree* tree
    int depth
    Split[MAX_BUCKETS] splits  # the root is 1, and the children of i are 2 i and 2 i + 1
    unsigned char* buckets  # per row
    Py_ssize_t* positions  # (block, bucket): first a row count, then an index into `tree.points`
    double* l1_deviations  # per block

cdef struct SplitContext:
    const Tree* tree
    Range* ranges
    Py_ssize_t n_ranges


cdef inline void read_point(const Matrix* matrix, Py_ssize_t row, Point* point) noexcept nogil:
    cdef double[N_AXES] buffer
    cdef const void* values = fetch_rows(matrix, row, 1, buffer)
    cdef int axis
    point.row = row
    for axis in range(N_AXES):
        if axis >= matrix.n_features:
            point.coordinates[axis] = 0
        elif matrix.is_float32:
            point.coordinates[axis] = (<const float*>values)[axis]
        else:
            point.coordinates[axis] = (<const double*>values)[axis]


cdef inline Py_ssize_t partition_points(
    Point* points, Py_ssize_t count, Split* split
) noexcept nogil:
    """Partition at a sample's mean on the axis of largest deviation; return the left size.

    Returns 0 if the split is so imbalanced that construction could become quadratic.
    """
    cdef Py_ssize_t i, n_left = 0, step = count // PIVOT_SAMPLE_SIZE
    cdef const Point* sample = points + step // 2
    cdef double mean, deviation, pivot = 0, max_deviation = 0
    cdef int axis, split_axis = 0
    cdef Point point
    cdef bint is_left
    for axis in range(N_AXES):
        mean = deviation = 0
        for i in range(PIVOT_SAMPLE_SIZE):
            mean += sample[i * step].coordinates[axis] / <double>PIVOT_SAMPLE_SIZE
        for i in range(PIVOT_SAMPLE_SIZE):
            deviation += fabs(sample[i * step].coordinates[axis] - mean)
        if deviation >= max_deviation:
            split_axis, max_deviation, pivot = axis, deviation, mean
    for i in range(count):  # a branchless Lomuto partition
        is_left = points[i].coordinates[split_axis] < pivot
        point = points[i]
        points[i] = points[n_left]
        points[n_left] = point
        n_left += is_left
    split[0] = Split(split_axis, pivot)
    cdef Py_ssize_t min_size = max(<Py_ssize_t>MIN_LEAF_ROWS, count // 32)
    return n_left if min_size <= n_left <= count - min_size else 0


cdef Py_ssize_t bisect_points(Point* points, Py_ssize_t count) noexcept nogil:
    cdef Split split
    return partition_points(points, count, &split) or count // 2  # any split is correct


cdef void split_sample(
    BucketContext* context, Py_ssize_t node, Point* points, Py_ssize_t count
) noexcept nogil:
    """Set the splits of a subtree. Each bucket will have no rows, or at least MIN_LEAF_ROWS."""
    if node >> context.depth:
        return
    cdef Py_ssize_t n_left = 0
    if count >= 2 * MIN_LEAF_ROWS:
        n_left = partition_points(points, count, &context.splits[node])
    if n_left == 0:
        context.splits[node] = Split(0, -INFINITY)
    split_sample(context, 2 * node, points, n_left)
    split_sample(context, 2 * node + 1, points + n_left, count - n_left)


cdef void count_buckets(void* context_pointer, Py_ssize_t block, int thread) noexcept nogil:
    cdef const BucketContext* context = <BucketContext*>context_pointer
    cdef Matrix matrix = context.tree.matrix
    cdef Py_ssize_t* counts = context.positions + block * MAX_BUCKETS
    cdef Py_ssize_t i, first, count, start = block * COPY_BLOCK_ROWS
    cdef Py_ssize_t stop = min(start + COPY_BLOCK_ROWS, matrix.n_rows)
    cdef Split split
    cdef const Split* splits = &context.splits[0]
    cdef Point[BATCH_POINTS] points
    cdef Py_ssize_t[BATCH_POINTS] nodes
    cdef Point origin
    cdef double row_deviation, deviation = 0
    cdef int axis, depth = context.depth
    read_point(&matrix, 0, &origin)
    zero_items(counts, MAX_BUCKETS)
    for first from start <= first < stop by BATCH_POINTS:
        count = min(stop - first, BATCH_POINTS)
        for i in range(count):
            read_point(&matrix, first + i, points + i)
            nodes[i], row_deviation = 1, 0
            for axis in range(N_AXES):
                row_deviation += fabs(points[i].coordinates[axis] - origin.coordinates[axis])
            deviation += row_deviation
        for _ in range(depth):
            for i in range(count):
                split = splits[nodes[i]]
                nodes[i] = 2 * nodes[i] + 1 - (points[i].coordinates[split.axis] < split.pivot)
        for i in range(count):
            context.buckets[first + i] = nodes[i] - (1 << depth)
            counts[nodes[i] - (1 << depth)] += 1
    context.l1_deviations[block] = deviation


cdef void scatter_points(void* context_pointer, Py_ssize_t block, int thread) noexcept nogil:
    cdef const BucketContext* context = <BucketContext*>context_pointer
    cdef Matrix matrix = context.tree.matrix
    cdef Py_ssize_t* positions = context.positions + block * MAX_BUCKETS
    cdef Py_ssize_t row, bucket, start = block * COPY_BLOCK_ROWS
    cdef Point* point
    for row in range(start, min(start + COPY_BLOCK_ROWS, matrix.n_rows)):
        bucket = context.buckets[row]
        point = context.tree.points + positions[bucket]
        positions[bucket] += 1
        prefetch(point + 4)  # there are too many streams for the hardware prefetcher
        read_point(&matrix, row, point)


cdef Py_ssize_t distribute_points(
    const Tree* tree, Range* ranges, double* l1_deviation, int n_threads
) except -1:
    """Fill `tree.points` by a counting sort, set each bucket's range, and return their count."""
    cdef list memory = []
    cdef BucketContext context
    cdef Py_ssize_t i, block, count, position = 0, n = tree.matrix.n_rows
    cdef Py_ssize_t n_blocks = ceil_div(n, COPY_BLOCK_ROWS)
    context.tree, context.depth = tree, 0
    while context.depth < MAX_TOP_DEPTH and n_blocks >> context.depth > 1:
        context.depth += 1
    count = min(n, SAMPLE_ROWS_PER_BUCKET << context.depth)
    for i in range(count):
        read_point(&tree.matrix, i * n // count, tree.points + i)
    split_sample(&context, 1, tree.points, count)
    allocate(memory, &context.buckets, n)
    allocate(memory, &context.positions, n_blocks * MAX_BUCKETS)
    allocate(memory, &context.l1_deviations, n_blocks)
    run_tasks(count_buckets, &context, n_blocks, n_threads)
    for i in range(1 << context.depth):
        ranges[i].start = position
        for block in range(n_blocks):
            count = context.positions[block * MAX_BUCKETS + i]
            context.positions[block * MAX_BUCKETS + i] = position
            position += count
        ranges[i].count = position - ranges[i].start
    run_tasks(scatter_points, &context, n_blocks, n_threads)
    for block in range(n_blocks):
        l1_deviation[0] += context.l1_deviations[block]
    return 1 << context.depth


cdef void split_recursively(const Tree* tree, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t n_left
    while count > MAX_LEAF_ROWS:
        n_left = bisect_points(tree.points + start, count)
        split_recursively(tree, start, n_left)
        start, count = start + n_left, count - n_left
    tree.leaf_starts[start // MIN_LEAF_ROWS] = start  # no two leaves share this index


cdef void bisect_range(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const SplitContext* context = <SplitContext*>context_pointer
    cdef Range parent = context.ranges[index]
    cdef Py_ssize_t n_left = parent.count
    if parent.count > MAX_LEAF_ROWS:
        n_left = bisect_points(context.tree.points + parent.start, parent.count)
    context.ranges[index].count = n_left
    context.ranges[context.n_ranges + index] = Range(parent.start + n_left, parent.count - n_left)


cdef void split_range(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const SplitContext* context = <SplitContext*>context_pointer
    if context.ranges[index].count:
        split_recursively(context.tree, context.ranges[index].start, context.ranges[index].count)


cdef Py_ssize_t build_leaves(
    list owner, Tree* tree, double* l1_deviation, int n_threads
) except -1:
    """Fill `tree.points`, set `tree.leaf_starts`, and return the number of leaves."""
    cdef Py_ssize_t i, n_leaves = 0, n = tree.matrix.n_rows, capacity = n // MIN_LEAF_ROWS + 2
    # Enough tasks for load balancing, and for a prompt response to Ctrl-C.
    cdef Py_ssize_t min_ranges = max(8 * n_threads, n >> 20)
    cdef SplitContext context = SplitContext(tree, NULL, 1)
    allocate(owner, &context.ranges, max(2 * min_ranges, <Py_ssize_t>MAX_BUCKETS))
    allocate(owner, &tree.leaf_starts, capacity)
    for i in range(capacity):
        tree.leaf_starts[i] = -1
    context.n_ranges = distribute_points(tree, context.ranges, l1_deviation, n_threads)
    while context.n_ranges < min_ranges:
        run_tasks(bisect_range, &context, context.n_ranges, n_threads)
        context.n_ranges *= 2
    run_tasks(split_range, &context, context.n_ranges, n_threads)
    for i in range(capacity):
        tree.leaf_starts[n_leaves] = tree.leaf_starts[i]
        n_leaves += tree.leaf_starts[i] >= 0
    tree.leaf_starts[n_leaves] = n
    return n_leaves


cdef BoundingBox build_node(const Tree* tree, int level, Py_ssize_t index) noexcept nogil:
    """Set the bounding boxes of this subtree, and transpose the points of its leaves."""
    cdef BoundingBox box, child_box
    cdef Point[MAX_LEAF_ROWS] points
    cdef Leaf leaf
    cdef Py_ssize_t i, axis
    for axis in range(N_AXES):
        box.low[axis], box.high[axis] = INFINITY, -INFINITY
    if level:
        for i in range(index * FANOUT, get_children_stop(tree, level, index)):
            child_box = build_node(tree, level - 1, i)
            for axis in range(N_AXES):
                box.low[axis] = min(box.low[axis], child_box.low[axis])
                box.high[axis] = max(box.high[axis], child_box.high[axis])
    else:
        leaf = get_leaf(tree, index)
        copy_items(points, tree.points + leaf.start, leaf.count)
        for i in range(leaf.count):
            (<Py_ssize_t*>leaf.rows)[i] = points[i].row
            for axis in range(N_AXES):
                (<double*>leaf.coordinates)[axis * leaf.count + i] = points[i].coordinates[axis]
                box.low[axis] = min(box.low[axis], points[i].coordinates[axis])
                box.high[axis] = max(box.high[axis], points[i].coordinates[axis])
    tree.boxes[tree.level_starts[level] + index] = box
    return box


cdef void build_subtree(void* context, Py_ssize_t index, int thread) noexcept nogil:
    build_node(<Tree*>context, TOP_LEVEL, index)


@cython.final
cdef class KDTree:
    """KDTree(X, weights, n_threads)

    A kd-tree of the rows of `X` (n, d <= 3), built in O(n log n), with 32 bytes per row. It is
    usable only if `l1_deviation`, the sum of |x - X[0]|, is finite.
    """

    def __init__(self, cnp.ndarray X, cnp.ndarray weights, int n_threads):
        cdef Tree* tree = &self.tree
        self.memory = [X, weights]
        tree.matrix = view_matrix(X, weights)
        cdef Py_ssize_t level, n = tree.matrix.n_rows, d = tree.matrix.n_features
        if d > N_AXES:
            raise TypeError(f"n_features={d} exceeds the kd-tree kernel's limit of {N_AXES}.")
        self.n_threads = choose_thread_count(n_threads, 4.0 * n)
        allocate(self.memory, &tree.points, n + POINT_PADDING)
        zero_items(tree.points + n, POINT_PADDING)
        tree.level_sizes[0] = build_leaves(self.memory, tree, &self.l1_deviation, self.n_threads)
        tree.n_nodes = 0
        for level in range(N_LEVELS):
            if level:
                tree.level_sizes[level] = ceil_div(tree.level_sizes[level - 1], FANOUT)
            tree.level_starts[level] = tree.n_nodes
            tree.n_nodes += tree.level_sizes[level]
        allocate(self.memory, &tree.boxes, tree.n_nodes)
        run_tasks(build_subtree, tree, tree.level_sizes[TOP_LEVEL], self.n_threads)
