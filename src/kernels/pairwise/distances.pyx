"""The matrix of distances from dense rows to centers.

The centers are packed as query tiles, so rows are read in place and written out in row order.
"""

cimport numpy as cnp
from libc.string cimport memcpy

from _kmeans_fast.kernels.matrix cimport Matrix, fetch_rows, view_matrix
from _kmeans_fast.kernels.pairwise.tile cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport WORK_PER_THREAD, choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef struct Workspace:  # for one chunk of rows
    vf* sq_distances  # [row][vector], as floats or doubles
    double* fetched_rows
    double* widened_rows

cdef struct DistanceContext:
    Matrix matrix
    Py_ssize_t k
    Py_ssize_t task_rows
    bint is_float32  # the precision of the arithmetic
    bint downcast  # whether doubles are written as floats
    bint reproducible
    const void* centers
    vf* center_tiles  # as floats or doubles
    char* out
    double* totals  # per task, the sum of its distances
    Workspace* workspaces  # per thread


cdef void compute_tile_sq_distances(
    const real_vector* tile, Py_ssize_t n_vectors, const void* rows, Py_ssize_t count, Py_ssize_t d,
    real_vector* out, bint reproducible,
) noexcept nogil:
    if n_vectors == 1:
        add_feature_blocks(tile, rows, count, d, out, 1, reproducible)
    elif n_vectors == TILE_VECTORS:
        add_feature_blocks(tile, rows, count, d, out, TILE_VECTORS, reproducible)
    elif n_vectors == 2 and TILE_VECTORS > 2:
        add_feature_blocks(tile, rows, count, d, out, 2, reproducible)
    elif TILE_VECTORS > 3:
        add_feature_blocks(tile, rows, count, d, out, 3, reproducible)


cdef void pack_center_tile(void* data, Py_ssize_t index, int thread) noexcept nogil:
    cdef const DistanceContext* context = <DistanceContext*>data
    cdef Py_ssize_t tile_rows = TILE_VECTORS * get_lane_count(context.is_float32)
    cdef Py_ssize_t d = context.matrix.n_features, first = index * tile_rows
    cdef Py_ssize_t count = min(tile_rows, context.k - first)
    cdef vf* tile = context.center_tiles + index * TILE_VECTORS * d
    if context.is_float32:
        pack_query_tile(tile, <const float*>context.centers + first * d, count, d)
    else:
        pack_query_tile(tile, <const double*>context.centers + first * d, count, d)


cdef inline double write_distances(
    const DistanceContext* context, const real_vector* sq_distances, Py_ssize_t row,
    Py_ssize_t count, Py_ssize_t center, Py_ssize_t n_centers,
) noexcept nogil:
    """Write the distances from `count` rows to a tile of centers; return the sum of all lanes."""
    cdef Py_ssize_t i, v, k = context.k, lanes = get_lane_count(real_vector is vf)
    cdef Py_ssize_t n_vectors = ceil_div(n_centers, lanes)
    cdef Py_ssize_t item_size = get_float_size(real_vector is vf or context.downcast)
    cdef char* out = context.out + (row * k + center) * item_size
    cdef char* target
    cdef real_vector[TILE_VECTORS] buffer
    cdef real_vector distances, total
    # Rows that are stored as whole vectors. With one tile, a store may overlap the following rows.
    cdef Py_ssize_t n_unbuffered = count if n_centers == n_vectors * lanes else 0
    if n_centers == k:
        n_unbuffered = count - ceil_div(n_vectors * lanes - k, k)
    zero_vectors(&total, 1)
    for i in range(count):
        target = out if i < n_unbuffered else <char*>buffer
        for v in range(n_vectors):
            if real_vector is vf:
                distances = vsqrt(sq_distances[i * n_vectors + v])
                store(<float*>target + v * lanes, distances)
            else:
                distances = vsqrtd(sq_distances[i * n_vectors + v])
                if item_size == sizeof(float):
                    store_narrowed(<float*>target + v * lanes, distances)
                else:
                    stored(<double*>target + v * lanes, distances)
            total = total + distances
        if i >= n_unbuffered:
            memcpy(out, buffer, n_centers * item_size)
        out += k * item_size
    return sum_lanes(total)


cdef double compute_chunk(
    const DistanceContext* context, const Workspace* workspace, Py_ssize_t row, Py_ssize_t count,
    real_vector* sq_distances,
) noexcept nogil:
    """Write the distances of rows [row, row + count), and return their sum."""
    cdef Py_ssize_t i, n_centers, center = 0, d = context.matrix.n_features
    cdef Py_ssize_t lanes = get_lane_count(real_vector is vf)
    cdef const void* rows = fetch_rows(&context.matrix, row, count, workspace.fetched_rows)
    cdef double* widened_rows = workspace.widened_rows
    cdef double total = 0
    if real_vector is vd and context.matrix.is_float32:
        for i in range(count * d):
            widened_rows[i] = (<const float*>rows)[i]
        rows = widened_rows
    while center < context.k:
        n_centers = min(TILE_VECTORS * lanes, context.k - center)
        compute_tile_sq_distances(
            <real_vector*>context.center_tiles + center // lanes * d, ceil_div(n_centers, lanes),
            rows, count, d, sq_distances, context.reproducible,
        )
        total += write_distances(context, sq_distances, row, count, center, n_centers)
        center += n_centers
    return total


cdef void compute_block(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const DistanceContext* context = <DistanceContext*>data
    cdef const Workspace* workspace = context.workspaces + thread
    cdef Py_ssize_t count, row = task * context.task_rows
    cdef Py_ssize_t stop = min(row + context.task_rows, context.matrix.n_rows)
    cdef double total = 0
    while row < stop:
        count = min(<Py_ssize_t>CHUNK_ROWS, stop - row)
        if context.is_float32:
            total += compute_chunk(context, workspace, row, count, workspace.sq_distances)
        else:
            total += compute_chunk(context, workspace, row, count, <vd*>workspace.sq_distances)
        row += count
    context.totals[task] = total


def compute_distances(
    cnp.ndarray X, cnp.ndarray centers, cnp.ndarray out, int n_threads, bint reproducible=True
):
    """Write the distances from `X` (n, d) to `centers` (k, d) to `out` (n, k). O(n k d).

    The arithmetic has the precision of `centers`; float32 requires float32 `X` and `out`. With
    `reproducible`, `out` is bit-identical on every instruction set. Returns an estimate of the sum
    of each row's mean distance, which is not finite if any distance is not.
    """
    cdef list memory = []
    cdef DistanceContext context
    context.matrix, context.k = view_matrix(X, None), max(1, len(centers))
    context.is_float32 = context.matrix.is_float32 and cnp.PyArray_TYPE(centers) == cnp.NPY_FLOAT
    context.downcast = not context.is_float32 and cnp.PyArray_TYPE(out) == cnp.NPY_FLOAT
    context.reproducible = reproducible
    cdef Py_ssize_t i, n = context.matrix.n_rows, d = context.matrix.n_features, k = context.k
    cdef Py_ssize_t lanes = get_lane_count(context.is_float32), n_vectors = ceil_div(k, lanes)
    cdef int dtype = cnp.NPY_FLOAT if context.is_float32 else cnp.NPY_DOUBLE
    context.centers = get_array_data(centers, dtype, k * d)
    context.out = <char*>get_array_data(out, cnp.NPY_FLOAT if context.downcast else dtype, n * k)
    allocate(memory, &context.center_tiles, n_vectors * d)
    run_tasks(
        pack_center_tile, &context, ceil_div(n_vectors, TILE_VECTORS),
        choose_thread_count(n_threads, k * d),
    )

    cdef Py_ssize_t row_work = n_vectors * (d + 12), chunk_size = min(n, <Py_ssize_t>CHUNK_ROWS) * d
    context.task_rows = round_up(ceil_div(WORK_PER_THREAD, row_work), CHUNK_ROWS)
    cdef Py_ssize_t n_tasks = ceil_div(n, context.task_rows)
    n_threads = min(choose_thread_count(n_threads, <double>n * row_work), n_tasks)
    allocate(memory, &context.totals, n_tasks)
    allocate(memory, &context.workspaces, n_threads)
    for i in range(n_threads):
        allocate(memory, &context.workspaces[i].sq_distances, CHUNK_ROWS * TILE_VECTORS)
        allocate(memory, &context.workspaces[i].fetched_rows, chunk_size)
        allocate(memory, &context.workspaces[i].widened_rows, chunk_size)
    run_tasks(compute_block, &context, n_tasks, n_threads)
    cdef double total = 0
    for i in range(n_tasks):
        total += context.totals[i]
    return total / (n_vectors * lanes)
