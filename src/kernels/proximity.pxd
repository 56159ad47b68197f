"""Orders the centers so that each group of consecutive ones consists of neighbors."""

from libc.math cimport isfinite
from libc.stdlib cimport qsort

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.runtime.memory cimport (
    allocate, allocate_per_thread, ceil_div, round_up, zero_items,
)
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *


cdef struct Projection:
    double value
    int label

cdef struct BisectionContext:
    const double* centers
    Py_ssize_t n_centers
    Py_ssize_t n_features
    Py_ssize_t range_size
    Projection* projections
    double** directions  # per thread


cdef inline void project_centers(
    const double* centers, Py_ssize_t d, Projection* members, Py_ssize_t count, double* direction
) noexcept nogil:
    """Project `members` on the direction between their two halves, as in 2-means. O(count d)."""
    cdef Py_ssize_t i, j
    cdef double mean, upper_fraction
    cdef const double* center
    cdef vd dot
    for i in range(count):
        center = centers + members[i].label * d
        members[i].value = compute_sq_distance(center, centers + members[0].label * d, d)
    for _ in range(3):
        mean = upper_fraction = 0
        for i in range(count):
            mean += members[i].value / count
        for i in range(count):
            upper_fraction += <double>(members[i].value > mean) / count
        zero_items(direction, round_up(d, DOUBLE_LANES))
        for i in range(count):
            center = centers + members[i].label * d
            for j in range(d):
                direction[j] += center[j] * ((members[i].value > mean) - upper_fraction)
        for i in range(count):
            center, dot = centers + members[i].label * d, splatd(0)
            for j from 0 <= j < d by DOUBLE_LANES:
                dot = vfmad(
                    load_partial(center + j, min(d - j, DOUBLE_LANES)), loadd(direction + j), dot
                )
            members[i].value = vsumd(dot)


cdef inline int compare_projections(const void* a, const void* b) noexcept nogil:
    cdef double first = (<const Projection*>a).value, second = (<const Projection*>b).value
    return (first > second) - (first < second)


cdef inline void sort_range(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const BisectionContext* context = <BisectionContext*>context_pointer
    cdef Py_ssize_t i, start = index * context.range_size
    cdef Py_ssize_t count = min(context.range_size, context.n_centers - start)
    cdef Projection* members = context.projections + start
    project_centers(context.centers, context.n_features, members, count, context.directions[thread])
    for i in range(count):
        if not isfinite(members[i].value):
            members[i].value = 0
    qsort(members, count, sizeof(Projection), compare_projections)


cdef inline int sort_by_proximity(
    int* labels, const double* centers, Py_ssize_t k, Py_ssize_t d, Py_ssize_t group_size,
    int n_threads,
) except -1:
    """Permute `labels` by recursive bisection, in O(k d log(k / group_size))."""
    cdef list memory = []
    cdef Py_ssize_t i
    cdef BisectionContext context = BisectionContext(centers, k, d, group_size, NULL, NULL)
    n_threads = choose_thread_count(n_threads, k * (d + 50.0))
    allocate(memory, &context.projections, k)
    allocate_per_thread(memory, &context.directions, n_threads, round_up(d, DOUBLE_LANES))
    for i in range(k):
        context.projections[i].label = labels[i]
    while context.range_size < k:
        context.range_size *= 2
    while context.range_size > group_size:
        # A last range that fits in one half needs no sorting.
        run_tasks(
            sort_range, &context, ceil_div(k - context.range_size // 2, context.range_size),
            n_threads,
        )
        context.range_size //= 2
    for i in range(k):
        labels[i] = context.projections[i].label
    return 0
