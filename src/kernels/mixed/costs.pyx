"""K-prototypes (Huang 1998): the costs of rows to prototypes.

`columns` is float64 with shape (n_features, n_samples): the numeric features, then the categorical
ones as integer codes. A cost is the squared distance of the former plus `gamma` per unequal code.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    ROW_VECTORS = 4
    BLOCK_ROWS = 512

cdef double ROUNDING_ERROR = 1e-9  # relative
cdef double MIN_GAP = 1e-150  # covers underflow

cdef struct CostContext:
    const double* columns
    Py_ssize_t n_rows
    Py_ssize_t n_features
    Py_ssize_t n_numeric
    double gamma
    const double* centers
    Py_ssize_t k
    double* costs  # (k, n_rows), or NULL
    int* labels  # NULL if there are `costs`
    # With `labels`: per row, at most the square root of its second lowest cost minus the lowest's.
    double* bound_gaps
    const double* gap_decreases  # per label
    vd** tiles  # per thread, (n_features, ROW_VECTORS)


cdef inline void compute_tile_costs(
    const CostContext* context, const vd* tile, const double* center, vd* costs
) noexcept nogil:
    cdef vd[ROW_VECTORS] mismatches
    cdef vd diff, zero = splatd(0)
    cdef Py_ssize_t j, v
    for v in range(ROW_VECTORS):
        costs[v] = mismatches[v] = zero
    for j in range(context.n_numeric):
        for v in range(ROW_VECTORS):
            diff = tile[j * ROW_VECTORS + v] - splatd(center[j])
            costs[v] = costs[v] + diff * diff
    for j in range(context.n_numeric, context.n_features):
        for v in range(ROW_VECTORS):
            diff = vabsd(tile[j * ROW_VECTORS + v] - splatd(center[j]))
            mismatches[v] = mismatches[v] + select_lessd(zero, diff, splatd(1), zero)
    for v in range(ROW_VECTORS):
        costs[v] = costs[v] + mismatches[v] * splatd(context.gamma)


cdef inline void compare_tile(
    const CostContext* context, vd* tile, const Py_ssize_t* rows, Py_ssize_t count
) noexcept nogil:
    """`rows` ascend, and are consecutive if there are `costs`."""
    cdef vd[ROW_VECTORS] costs
    cdef vd[ROW_VECTORS] best
    cdef vd[ROW_VECTORS] second
    cdef vd[ROW_VECTORS] labels
    cdef Py_ssize_t i, j, v, label
    cdef const double* column
    cdef vd larger
    for j in range(context.n_features):
        column = context.columns + j * context.n_rows
        if rows[count - 1] - rows[0] < count:
            copy_items(<double*>(tile + j * ROW_VECTORS), column + rows[0], count)
        else:
            for i in range(count):
                (<double*>(tile + j * ROW_VECTORS))[i] = column[rows[i]]
    for v in range(ROW_VECTORS):
        best[v], second[v], labels[v] = splatd(INFINITY), splatd(INFINITY), splatd(0)
    for label in range(context.k):
        compute_tile_costs(context, tile, context.centers + label * context.n_features, costs)
        if context.costs != NULL:
            copy_items(context.costs + label * context.n_rows + rows[0], <double*>costs, count)
            continue
        for v in range(ROW_VECTORS):
            larger = select_lessd(costs[v], best[v], best[v], costs[v])
            second[v] = select_lessd(larger, second[v], larger, second[v])
            labels[v] = select_lessd(costs[v], best[v], splatd(label), labels[v])
            best[v] = select_lessd(costs[v], best[v], costs[v], best[v])
    if context.labels != NULL:
        for v in range(ROW_VECTORS):
            second[v] = vsqrtd(second[v]) * splatd(1 - ROUNDING_ERROR) - vsqrtd(best[v])
        for i in range(count):
            context.labels[rows[i]] = <int>(<double*>labels)[i]
            context.bound_gaps[rows[i]] = (<double*>second)[i]


cdef void compare_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef CostContext context = (<CostContext*>data)[0]
    cdef Py_ssize_t row, first = 0, count = 0, start = block * BLOCK_ROWS
    cdef Py_ssize_t[BLOCK_ROWS] active
    cdef double bound_gap = 0
    for row in range(start, min(start + BLOCK_ROWS, context.n_rows)):
        if context.labels != NULL:
            bound_gap = context.bound_gaps[row] - context.gap_decreases[context.labels[row]]
            context.bound_gaps[row] = bound_gap
        active[count] = row
        count += not bound_gap > MIN_GAP
    while first + ROW_VECTORS * DOUBLE_LANES <= count:
        compare_tile(&context, context.tiles[thread], active + first, ROW_VECTORS * DOUBLE_LANES)
        first += ROW_VECTORS * DOUBLE_LANES
    if first < count:
        zero_items(context.tiles[thread], context.n_features * ROW_VECTORS)
        compare_tile(&context, context.tiles[thread], active + first, count - first)


cdef int compare_prototypes(
    CostContext* context, cnp.ndarray columns, Py_ssize_t n_numeric, double gamma,
    cnp.ndarray centers, int n_threads,
) except -1:
    cdef list memory = []
    cdef Py_ssize_t d = len(columns), n = columns.shape[1], k = len(centers)
    context.columns = get_float64_data(columns, d * n)
    context.centers = get_float64_data(centers, k * d)
    context.n_rows, context.n_features, context.k = n, d, k
    context.n_numeric, context.gamma = n_numeric, gamma
    n_threads = choose_thread_count(n_threads, n * k * (d + 1) / 2.0)
    allocate_per_thread(memory, &context.tiles, n_threads, d * ROW_VECTORS)
    return run_tasks(compare_block, context, ceil_div(n, BLOCK_ROWS), n_threads)


def compute_prototype_costs(
    cnp.ndarray columns, Py_ssize_t n_numeric, double gamma, cnp.ndarray centers, int n_threads
):
    """Return the costs (k, n). O(n k d)."""
    cdef cnp.ndarray costs = new_matrix(len(centers), columns.shape[1], cnp.NPY_DOUBLE)
    cdef CostContext context
    zero_items(&context, 1)
    context.costs = <double*>cnp.PyArray_DATA(costs)
    compare_prototypes(&context, columns, n_numeric, gamma, centers, n_threads)
    return costs


@cython.final
cdef class PrototypeAssigner:
    """PrototypeAssigner(columns, n_numeric, gamma, k, n_threads)

    `labels` holds each row's cheapest prototype. The square root of a cost is a distance between
    one-hot rows, so Hamerly's (2010) bound applies.
    """

    cdef readonly cnp.ndarray labels
    cdef cnp.ndarray columns
    cdef list memory
    cdef CostContext context
    cdef double* previous_centers
    cdef double* gap_decreases
    cdef int n_threads

    def __init__(
        self, cnp.ndarray columns, Py_ssize_t n_numeric, double gamma, Py_ssize_t k, int n_threads
    ):
        cdef CostContext* context = &self.context
        cdef Py_ssize_t n = columns.shape[1]
        self.memory, self.columns, self.n_threads = [], columns, n_threads
        self.labels = new_vector(n, cnp.NPY_INT32)
        context.n_numeric, context.gamma, context.k = n_numeric, gamma, k
        context.labels = get_int32_data(self.labels, n)
        zero_items(context.labels, n)
        allocate_zeros(self.memory, &context.bound_gaps, n)
        allocate_zeros(self.memory, &self.previous_centers, k * len(columns))
        allocate(self.memory, &self.gap_decreases, k)
        context.gap_decreases = self.gap_decreases

    def update(self, cnp.ndarray centers):
        """Update `labels` for `centers` (k, d). O(n + k d * rows that fail their bound)."""
        cdef CostContext* context = &self.context
        cdef Py_ssize_t label, j, k = context.k, d = len(self.columns)
        cdef const double* values = get_float64_data(centers, k * d)
        cdef double diff, shift, largest = 0, second = 0
        for label in range(k):
            shift = 0
            for j in range(d):
                diff = values[label * d + j] - self.previous_centers[label * d + j]
                shift += diff * diff if j < context.n_numeric else context.gamma * (diff != 0)
            shift = self.gap_decreases[label] = sqrt(shift) * (1 + ROUNDING_ERROR)
            largest, second = max(largest, shift), max(second, min(largest, shift))
        for label in range(k):
            self.gap_decreases[label] += second if self.gap_decreases[label] == largest else largest
        copy_items(self.previous_centers, values, k * d)
        compare_prototypes(
            context, self.columns, context.n_numeric, context.gamma, centers, self.n_threads
        )
