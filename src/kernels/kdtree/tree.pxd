"""A kd-tree for rows of up to three features, with a bounding box for each node.

The leaves come from recursive binary splits. Each of the upper levels groups FANOUT consecutive
nodes. Absent features are zero and terms are added in order, so distances equal distance.pxd's.
"""

cimport cython

from _kmeans_fast.kernels.matrix cimport Matrix
from _kmeans_fast.simd.vector cimport loadd, vd


cdef enum:
    N_AXES = 3
    MAX_LEAF_ROWS = 128
    LEAF_VECTORS = 4  # vectors of rows processed at a time, so that their comparisons overlap
    FANOUT = 8
    N_LEVELS = 3  # level 0 holds the leaves
    TOP_LEVEL = N_LEVELS - 1  # each of its nodes is one task

cdef struct Point:
    double[N_AXES] coordinates
    Py_ssize_t row

cdef struct BoundingBox:
    double[N_AXES] low
    double[N_AXES] high

cdef struct Leaf:
    Py_ssize_t start  # in tree order
    Py_ssize_t count
    const double* coordinates  # (axis, count)
    const Py_ssize_t* rows

cdef struct Tree:
    Matrix matrix
    Point* points  # after construction, each leaf's range is transposed in place to a Leaf
    Py_ssize_t* leaf_starts  # followed by n_rows
    Py_ssize_t[N_LEVELS] level_sizes
    Py_ssize_t[N_LEVELS] level_starts  # node = level_starts[level] + index
    Py_ssize_t n_nodes
    BoundingBox* boxes  # per node


@cython.final
cdef class KDTree:
    cdef list memory
    cdef Tree tree
    cdef int n_threads
    cdef readonly double l1_deviation


cdef inline Leaf get_leaf(const Tree* tree, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t start = tree.leaf_starts[index], count = tree.leaf_starts[index + 1] - start
    cdef const double* coordinates = <const double*>(tree.points + start)
    return Leaf(start, count, coordinates, <const Py_ssize_t*>(coordinates + N_AXES * count))


cdef inline Py_ssize_t get_children_stop(
    const Tree* tree, int level, Py_ssize_t index
) noexcept nogil:
    """The children of a node are [index * FANOUT, stop) in the level below."""
    return min((index + 1) * FANOUT, tree.level_sizes[level - 1])


cdef inline vd compute_leaf_sq_distances(
    const Leaf* leaf, Py_ssize_t i, const vd* center
) noexcept nogil:
    """Process the vector of rows from `i`. Lanes past the end of the leaf are unspecified."""
    cdef vd x = loadd(leaf.coordinates + i) - center[0]
    cdef vd y = loadd(leaf.coordinates + leaf.count + i) - center[1]
    cdef vd z = loadd(leaf.coordinates + 2 * leaf.count + i) - center[2]
    return x * x + y * y + z * z
