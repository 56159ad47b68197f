"""Single passes over incomplete rows: validation, imputation, distances and the silhouette."""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY, NAN

from _kmeans_fast.kernels.distance cimport PAIRWISE_BLOCK, PARTIAL_SUMS, get_left_length
from _kmeans_fast.kernels.incomplete.rows cimport *
from _kmeans_fast.kernels.matrix cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport Task, choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

import numpy as np

cnp.import_array()

cdef enum:
    QUERY_VECTORS = 4
    WORK_PER_BLOCK = 1 << 15

cdef struct RowContext:
    Matrix matrix
    Py_ssize_t block_rows
    double** buffers  # per thread, one row
    double** scratch  # per thread
    const double* centers
    Py_ssize_t k
    const int* labels
    double* limits  # (n_threads, 2, padded length): each column's minimum and maximum
    void* out
    bint is_float32_out
    bint is_squared


cdef int run_row_blocks(
    Task task, RowContext* context, double work_per_row, int n_threads,
    Py_ssize_t scratch_size=0,
) except -1:
    cdef list memory = []
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    n_threads = choose_thread_count(n_threads, n * work_per_row)
    context.block_rows = 1 + <Py_ssize_t>(<double>WORK_PER_BLOCK / work_per_row)
    allocate_per_thread(memory, &context.buffers, n_threads, d)
    allocate_per_thread(memory, &context.scratch, n_threads, scratch_size)
    return run_tasks(task, context, ceil_div(n, context.block_rows), n_threads)


cdef void scan_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef RowContext context = (<RowContext*>data)[0]
    cdef Py_ssize_t row, v, d = context.matrix.n_features, start = block * context.block_rows
    cdef Py_ssize_t stride = round_up(d, CACHE_LINE)
    cdef vd* minima = <vd*>(context.limits + 2 * thread * stride)
    cdef vd* maxima = <vd*>(context.limits + (2 * thread + 1) * stride)
    cdef const void* values
    cdef int count
    cdef vd x
    for row in range(start, min(start + context.block_rows, context.matrix.n_rows)):
        values, count = fetch_rows(&context.matrix, row, 1, context.buffers[thread]), d
        for v in range(ceil_div(d, DOUBLE_LANES)):
            x = load_values(values, context.matrix.is_float32, v, d)
            count -= DOUBLE_LANES - count_lanes(less_equald(x, x))
            minima[v] = select_lessd(x, minima[v], x, minima[v])
            maxima[v] = select_lessd(maxima[v], x, x, maxima[v])
        (<int*>context.out)[row] = count


def count_observed_values(cnp.ndarray X, int n_threads):
    """Return each row's count of values, and each column's minimum and maximum (inf, -inf if none).

    O(n d).
    """
    cdef RowContext context
    context.matrix = view_matrix(X, None)
    cdef Py_ssize_t d = context.matrix.n_features
    cdef cnp.ndarray counts = new_vector(context.matrix.n_rows, cnp.NPY_INT32)
    cdef cnp.ndarray limits = np.full((n_threads, 2, round_up(d, CACHE_LINE)), INFINITY)
    limits[:, 1] = -INFINITY
    context.out, context.limits = cnp.PyArray_DATA(counts), <double*>cnp.PyArray_DATA(limits)
    run_row_blocks(scan_block, &context, 4 + d / 2.0, n_threads)
    return counts, limits[:, 0, :d].min(axis=0), limits[:, 1, :d].max(axis=0)


cdef void compute_assigned_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef RowContext context = (<RowContext*>data)[0]
    cdef Py_ssize_t row, d = context.matrix.n_features, start = block * context.block_rows
    for row in range(start, min(start + context.block_rows, context.matrix.n_rows)):
        (<double*>context.out)[row] = compute_observed_sq_distance(
            fetch_rows(&context.matrix, row, 1, context.buffers[thread]),
            context.matrix.is_float32, context.centers + max(0, context.labels[row]) * d, d,
            context.scratch[thread],
        )


def compute_incomplete_assigned_sq_distances(
    cnp.ndarray X, cnp.ndarray centers, cnp.ndarray labels, int n_threads
):
    """Return each row's sum of squared differences from centers[label]; 0 if empty. O(n d)."""
    cdef RowContext context
    context.matrix = view_matrix(X, None)
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    cdef cnp.ndarray sq_distances = new_vector(n, cnp.NPY_DOUBLE)
    context.centers, context.labels = get_centers_data(centers, d), get_int32_data(labels, n)
    context.out = cnp.PyArray_DATA(sq_distances)
    run_row_blocks(compute_assigned_block, &context, 8 + d / 2.0, n_threads, get_padded_length(d))
    return sq_distances


cdef inline void fill_row(
    const floating* values, const double* center, floating* out, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t j
    cdef floating value
    for j in range(d):  # two loops, so that the compiler vectorizes the selection
        out[j] = <floating>center[j]
    for j in range(d):
        value = out[j]
        out[j] = values[j] if values[j] == values[j] else value


cdef void fill_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef RowContext context = (<RowContext*>data)[0]
    cdef Py_ssize_t row, d = context.matrix.n_features, start = block * context.block_rows
    cdef const void* values
    cdef const double* center
    for row in range(start, min(start + context.block_rows, context.matrix.n_rows)):
        values = fetch_rows(&context.matrix, row, 1, context.buffers[thread])
        center = context.centers + max(0, context.labels[row]) * d
        if context.matrix.is_float32:
            fill_row(<const float*>values, center, <float*>context.out + row * d, d)
        else:
            fill_row(<const double*>values, center, <double*>context.out + row * d, d)


def fill_missing_values(cnp.ndarray X, cnp.ndarray centers, cnp.ndarray labels, int n_threads):
    """Return a copy of `X` with the missing values of each row taken from centers[label]."""
    cdef RowContext context
    context.matrix = view_matrix(X, None)
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    cdef int dtype = cnp.NPY_FLOAT if context.matrix.is_float32 else cnp.NPY_DOUBLE
    cdef cnp.ndarray out = new_matrix(n, d, dtype)
    context.centers, context.labels = get_centers_data(centers, d), get_int32_data(labels, n)
    context.out = cnp.PyArray_DATA(out)
    run_row_blocks(fill_block, &context, 8 + d / 2.0, n_threads)
    return out


cdef inline vd compute_terms(const double* row, const vd* centers, Py_ssize_t j) noexcept nogil:
    """`row` holds two numbers per feature: its value and 1, or if it is missing, two zeros."""
    cdef vd diffs = (splatd(row[2 * j]) - centers[j]) * splatd(row[2 * j + 1])
    return diffs * diffs


cdef inline vd sum_block_terms(const double* row, const vd* centers, Py_ssize_t d) noexcept nogil:
    cdef vd[PARTIAL_SUMS] sums
    cdef vd total = splatd(0)
    cdef Py_ssize_t i, j, n_whole = d // PARTIAL_SUMS * PARTIAL_SUMS
    if n_whole:
        for i in range(PARTIAL_SUMS):
            sums[i] = compute_terms(row, centers, i)
        for j from PARTIAL_SUMS <= j < n_whole by PARTIAL_SUMS:
            for i in range(PARTIAL_SUMS):
                sums[i] = sums[i] + compute_terms(row, centers, j + i)
        total = (sums[0] + sums[1]) + (sums[2] + sums[3])
        total = total + ((sums[4] + sums[5]) + (sums[6] + sums[7]))
    for j in range(n_whole, d):
        total = total + compute_terms(row, centers, j)
    return total


cdef vd sum_terms(const double* row, const vd* centers, Py_ssize_t d) noexcept nogil:
    """Return `compute_observed_sq_distance` for a vector of centers, bit for bit."""
    if d <= PAIRWISE_BLOCK:
        return sum_block_terms(row, centers, d)
    cdef Py_ssize_t left = get_left_length(d)
    return sum_terms(row, centers, left) + sum_terms(row + 2 * left, centers + left, d - left)


cdef inline Py_ssize_t interleave_row(
    const floating* values, Py_ssize_t d, double* out
) noexcept nogil:
    """Write the `row` of `compute_terms`, and return its count of values."""
    cdef Py_ssize_t j, count = 0
    cdef bint has_value
    for j in range(d):
        has_value = values[j] == values[j]
        out[2 * j] = 0
        out[2 * j + 1 - has_value] = values[j]  # a NaN is overwritten; a branch would mispredict
        out[2 * j + 1] = has_value
        count += has_value
    return count


cdef void compute_distance_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef RowContext context = (<RowContext*>data)[0]
    cdef Py_ssize_t row, label, count, k = context.k, d = context.matrix.n_features
    cdef Py_ssize_t start = block * context.block_rows
    cdef double* interleaved = context.scratch[thread]
    cdef double* distances = interleaved + 2 * d
    cdef const vd* centers
    cdef const void* values
    cdef vd factor, sums
    for row in range(start, min(start + context.block_rows, context.matrix.n_rows)):
        values = fetch_rows(&context.matrix, row, 1, context.buffers[thread])
        if context.matrix.is_float32:
            count = interleave_row(<const float*>values, d, interleaved)
        else:
            count = interleave_row(<const double*>values, d, interleaved)
        factor = splatd(<double>d / count if count else NAN)
        for label from 0 <= label < k by DOUBLE_LANES:
            centers = <const vd*>(context.centers + label * d)
            sums = sum_block_terms(interleaved, centers, d) if d <= PAIRWISE_BLOCK else (
                sum_terms(interleaved, centers, d)
            )
            stored(distances + label, sums if context.is_squared else vsqrtd(factor * sums))
        if context.is_float32_out:
            for label in range(k):
                (<float*>context.out)[row * k + label] = distances[label]
        else:
            copy_items(<double*>context.out + row * k, distances, k)


def compute_incomplete_distances(
    cnp.ndarray X, cnp.ndarray centers, bint is_squared, int n_threads
):
    """Return the (n, k) distances, scaled from the observed to all features. O(n k d).

    With `is_squared`, return the plain sums of squares instead, as float64 for any `X`.
    """
    cdef list memory = []
    cdef RowContext context
    context.matrix, context.k, context.is_squared = view_matrix(X, None), len(centers), is_squared
    context.is_float32_out = context.matrix.is_float32 and not is_squared
    cdef Py_ssize_t label, j, k = context.k, d = context.matrix.n_features
    cdef int dtype = cnp.NPY_FLOAT if context.is_float32_out else cnp.NPY_DOUBLE
    cdef cnp.ndarray out = new_matrix(context.matrix.n_rows, k, dtype)
    cdef const double* values = get_centers_data(centers, d)
    cdef double* packed = NULL  # (k / DOUBLE_LANES, d, DOUBLE_LANES)
    cdef Py_ssize_t lane
    allocate_zeros(memory, &packed, round_up(k, DOUBLE_LANES) * d)
    for label in range(k):
        lane = label % DOUBLE_LANES
        for j in range(d):
            packed[(label - lane) * d + j * DOUBLE_LANES + lane] = values[label * d + j]
    context.centers, context.out = packed, cnp.PyArray_DATA(out)
    run_row_blocks(
        compute_distance_block, &context, (k + 8) * (2 + d / 4.0), n_threads,
        2 * d + round_up(k, DOUBLE_LANES),
    )
    return out


cdef struct PairContext:
    const double* rows
    Py_ssize_t n_rows
    Py_ssize_t n_features
    const Py_ssize_t* queries
    Py_ssize_t n_queries
    const int* labels  # (n_rows, n_labelings)
    Py_ssize_t n_labelings
    Py_ssize_t k
    vd** tiles  # per thread, (n_features, 2, QUERY_VECTORS): values, and 1 where observed
    vd** totals  # per thread, (n_labelings, k, 2, QUERY_VECTORS): distances, and pair counts
    double* intra
    double* nearest


cdef inline void add_reference_row(
    const PairContext* context, Py_ssize_t row, const vd* tile, vd* totals
) noexcept nogil:
    cdef Py_ssize_t j, v, d = context.n_features
    cdef vd[QUERY_VECTORS] sums
    cdef vd[QUERY_VECTORS] counts
    cdef vd diff, value, has_value, common, zero = splatd(0), one = splatd(1)
    cdef vd* total
    for v in range(QUERY_VECTORS):
        sums[v] = counts[v] = zero
    for j in range(d):
        value = splatd(context.rows[row * d + j])
        has_value, value = select_observed(value, one, zero), select_observed(value, value, zero)
        for v in range(QUERY_VECTORS):
            common = tile[QUERY_VECTORS + v] * has_value
            diff = (tile[v] - value) * common
            sums[v], counts[v] = sums[v] + diff * diff, counts[v] + common
        tile += 2 * QUERY_VECTORS
    for v in range(QUERY_VECTORS):
        sums[v] = vsqrtd(sums[v] * splatd(d) / select_lessd(zero, counts[v], counts[v], one))
        counts[v] = select_lessd(zero, counts[v], one, zero)
    for j in range(context.n_labelings):
        total = totals + 2 * QUERY_VECTORS * (
            j * context.k + context.labels[row * context.n_labelings + j]
        )
        for v in range(QUERY_VECTORS):
            total[v] = total[v] + sums[v]
            total[QUERY_VECTORS + v] = total[QUERY_VECTORS + v] + counts[v]


cdef void compare_query_tile(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef PairContext context = (<PairContext*>data)[0]
    cdef Py_ssize_t width = QUERY_VECTORS * DOUBLE_LANES, d = context.n_features
    cdef Py_ssize_t lane, j, row, label, index, count = min(width, context.n_queries - task * width)
    cdef double* tile = <double*>context.tiles[thread]
    cdef const double* total
    cdef double value
    zero_items(tile, 2 * width * d)
    zero_items(context.totals[thread], 2 * QUERY_VECTORS * context.n_labelings * context.k)
    for lane in range(count):
        for j in range(d):
            value = context.rows[context.queries[task * width + lane] * d + j]
            if value == value:
                tile[2 * j * width + lane], tile[(2 * j + 1) * width + lane] = value, 1
    for row in range(context.n_rows):
        add_reference_row(&context, row, context.tiles[thread], context.totals[thread])
    for lane in range(count):
        row = context.queries[task * width + lane]
        for j in range(context.n_labelings):
            index = j * context.n_queries + task * width + lane
            context.intra[index], context.nearest[index] = NAN, INFINITY
            for label in range(context.k):
                total = <double*>context.totals[thread] + 2 * width * (j * context.k + label) + lane
                if label == context.labels[row * context.n_labelings + j]:
                    if total[width] > 1:
                        context.intra[index] = total[0] / (total[width] - 1)
                elif total[width] > 0:
                    context.nearest[index] = min(context.nearest[index], total[0] / total[width])


def compute_incomplete_mean_distances(
    cnp.ndarray X, cnp.ndarray labels, Py_ssize_t k, cnp.ndarray queries, int n_threads
):
    """Return the mean distances from the rows `queries` to their own and the nearest other cluster.

    `X` is float64, and `labels` (n, n_labelings) lie in [0, k). Pairs of rows with no common
    feature are skipped. Both results have shape (n_labelings, n_queries). O(q n d).
    """
    cdef list memory = []
    cdef PairContext context
    cdef Py_ssize_t n = len(X), d = X.shape[1], n_labelings = labels.shape[1], count = len(queries)
    cdef cnp.ndarray intra = new_matrix(n_labelings, count, cnp.NPY_DOUBLE)
    cdef cnp.ndarray nearest = new_matrix(n_labelings, count, cnp.NPY_DOUBLE)
    context = PairContext(
        get_float64_data(X, n * d), n, d, get_intp_data(queries, count), count,
        get_int32_data(labels, n * n_labelings), n_labelings, k, NULL, NULL,
        <double*>cnp.PyArray_DATA(intra), <double*>cnp.PyArray_DATA(nearest),
    )
    n_threads = choose_thread_count(n_threads, <double>n * count * (d + n_labelings))
    allocate_per_thread(memory, &context.tiles, n_threads, 2 * QUERY_VECTORS * d)
    allocate_per_thread(memory, &context.totals, n_threads, 2 * QUERY_VECTORS * n_labelings * k)
    run_tasks(
        compare_query_tile, &context, ceil_div(count, QUERY_VECTORS * DOUBLE_LANES), n_threads
    )
    return intra, nearest
