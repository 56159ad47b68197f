"""Loops over direct float64 squared distances."""

cimport numpy as cnp
from libc.math cimport INFINITY

from _kmeans_fast.kernels.matrix cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks

cnp.import_array()


cdef double compute_sq_distance_recursive(
    const floating* x, const double* c, Py_ssize_t d
) noexcept nogil:
    if d <= PAIRWISE_BLOCK:
        return compute_block_sq_distance(x, c, d)
    cdef Py_ssize_t left = get_left_length(d)
    cdef double total = compute_sq_distance_recursive(x, c, left)
    return total + compute_sq_distance_recursive(x + left, c + left, d - left)


cdef int find_nearest_center(
    const double* row, const Matrix* centers, double* min_sq_distance
) noexcept nogil:
    cdef double sq_distance, best = INFINITY
    cdef int center, label = 0
    for center in range(centers.n_rows):
        sq_distance = compute_row_sq_distance(centers, center, row, NULL)
        if sq_distance < best:
            best, label = sq_distance, center
    min_sq_distance[0] = best
    return label


cdef inline void compute_pairs(
    Matrix matrix, Pairs pairs, const double* centers, double* out, void* buffer, Py_ssize_t d
) noexcept nogil:
    cdef Py_ssize_t i, row, ahead = get_prefetch_distance(&matrix)
    cdef const double* center = centers
    matrix.n_features = d
    for i in range(min(ahead, pairs.count) if pairs.rows != NULL else 0):
        prefetch_row(&matrix, pairs.start + pairs.rows[i])
    for i in range(pairs.count):
        row = pairs.start + i
        if pairs.rows != NULL:
            row = pairs.start + pairs.rows[i]
            prefetch_row(&matrix, pairs.start + pairs.rows[min(i + ahead, pairs.count - 1)])
        elif matrix.convert == NULL:
            prefetch_row(&matrix, row + ahead)
        if pairs.labels != NULL:
            center = centers + pairs.labels[i] * d
        out[i] = compute_row_sq_distance(&matrix, row, center, buffer)


cdef inline void compute_contiguous_pairs(
    Matrix matrix, Pairs pairs, const double* centers, double* out, bint is_float32
) noexcept nogil:
    # Constants in the local copy of `matrix` specialize the inlined loop.
    matrix.convert, matrix.is_float32 = NULL, is_float32
    matrix.item_size = matrix.column_stride = get_float_size(is_float32)
    if matrix.n_features == 2:
        compute_pairs(matrix, pairs, centers, out, NULL, 2)
    elif matrix.n_features == 3:
        compute_pairs(matrix, pairs, centers, out, NULL, 3)
    elif matrix.n_features == 4:
        compute_pairs(matrix, pairs, centers, out, NULL, 4)
    else:
        compute_pairs(matrix, pairs, centers, out, NULL, matrix.n_features)


cdef void compute_pair_sq_distances(
    const Matrix* matrix, Pairs pairs, const double* centers, double* out, void* buffer
) noexcept nogil:
    if matrix.convert != NULL:
        compute_pairs(matrix[0], pairs, centers, out, buffer, matrix.n_features)
    elif matrix.is_float32:
        compute_contiguous_pairs(matrix[0], pairs, centers, out, True)
    else:
        compute_contiguous_pairs(matrix[0], pairs, centers, out, False)


cdef inline double compute_inertia(
    const floating* rows, Py_ssize_t count, Py_ssize_t d, const double* weights,
    const double* centers, const int* labels,
) noexcept nogil:
    """Return sum w |x - c|^2. It decides no label, so the summation order is not NumPy's."""
    cdef Py_ssize_t i, j, tail = (d - 1) // DOUBLE_LANES * DOUBLE_LANES
    cdef const double* center
    cdef VectorSum squares
    cdef vd diff
    cdef double total = 0
    for i in range(count):
        center, squares = centers + labels[i] * d, zero_sum()
        for j from 0 <= j < tail by DOUBLE_LANES:
            diff = load_as_doubles(rows + j) - loadd(center + j)
            squares = add_terms(squares, diff * diff)
        diff = load_partial_as_doubles(rows + tail, d - tail)
        diff = diff - load_partial(center + tail, d - tail)
        total += reduce_sum(add_terms(squares, diff * diff)) * (weights[i] if weights else 1)
        rows += d
    return total


cdef void compute_block_inertias(
    const Matrix* window, Py_ssize_t start, Py_ssize_t stop, const double* centers,
    const int* labels, double* inertias,
) noexcept nogil:
    cdef Py_ssize_t row, count, d = window.n_features, block_rows = get_min_block_rows(window)
    cdef const double* weights = NULL
    cdef const void* rows
    for row from start <= row < stop by block_rows:
        count, rows = min(stop - row, block_rows), get_row_address(window, row)
        if window.weights != NULL:
            weights = window.weights + row
        inertias[row // block_rows] = (
            compute_inertia(<const float*>rows, count, d, weights, centers, labels + row)
            if window.is_float32
            else compute_inertia(<const double*>rows, count, d, weights, centers, labels + row)
        )


cdef struct AssignedContext:
    Matrix matrix
    const double* centers
    const int* labels
    double* out
    Py_ssize_t block_rows
    double** buffers  # per thread, one window


cdef void compute_assigned_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const AssignedContext* context = <AssignedContext*>data
    cdef Py_ssize_t count, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, context.matrix.n_rows)
    cdef Matrix window
    cdef Pairs pairs
    while start < stop:
        count = min(get_window_rows(&context.matrix), stop - start)
        window = fetch_window(&context.matrix, start, count, context.buffers[thread])
        pairs = Pairs(count, start, NULL, context.labels + start)
        compute_pair_sq_distances(&window, pairs, context.centers, context.out + start, NULL)
        start += count


def compute_assigned_sq_distances(
    cnp.ndarray X, cnp.ndarray centers, cnp.ndarray labels, int n_threads
):
    """Return each row's squared distance to centers[label]. O(n d)."""
    cdef list memory = []
    cdef AssignedContext context
    context.matrix = view_matrix(X, None)
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    cdef cnp.ndarray sq_distances = new_vector(n, cnp.NPY_DOUBLE)
    n_threads = choose_thread_count(n_threads, n * (8.0 + d / 4.0))
    context.centers = get_centers_data(centers, d)
    context.labels = get_int32_data(labels, n)
    context.out = <double*>cnp.PyArray_DATA(sq_distances)
    context.block_rows = round_up(ceil_div(1 << 16, d + 24), get_window_rows(&context.matrix))
    allocate_per_thread(memory, &context.buffers, n_threads, get_window_size(&context.matrix))
    run_tasks(compute_assigned_block, &context, ceil_div(n, context.block_rows), n_threads)
    return sq_distances


def find_nearest_brute_force(cnp.ndarray X, cnp.ndarray centers, cnp.ndarray sq_distances):
    """Return the labels and the unweighted inertia, and fill `sq_distances` unless it is None.

    For so few rows that packing the centers would cost more. O(n k d).
    """
    cdef list memory = []
    cdef Matrix matrix = view_matrix(X, None), center_matrix = view_matrix(centers, None)
    cdef Py_ssize_t row, n = matrix.n_rows, d = matrix.n_features
    if center_matrix.convert != NULL or center_matrix.n_features != d:
        raise TypeError(f"centers must be C-contiguous float32 or float64, with {d} columns.")
    cdef cnp.ndarray labels = new_vector(n, cnp.NPY_INT32)
    cdef int* label_data = <int*>cnp.PyArray_DATA(labels)
    cdef double* out = get_optional_float64_data(sq_distances, n)
    cdef double* buffer = NULL
    cdef double sq_distance, inertia = 0
    allocate(memory, &buffer, d)
    for row in range(n):
        copy_row(&matrix, row, buffer)
        label_data[row] = find_nearest_center(buffer, &center_matrix, &sq_distance)
        inertia += sq_distance
        if out != NULL:
            out[row] = sq_distance
    return labels, inertia
