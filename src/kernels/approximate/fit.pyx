"""Approximate k-means within each cell: one Lloyd iteration, and then Hartigan iterations.

A cell is packed once and solved by one thread, while it is cached.
"""

cimport numpy as cnp
from cython cimport floating
from libc.float cimport FLT_MAX

from _kmeans_fast.kernels.approximate.cells cimport *
from _kmeans_fast.kernels.approximate.hartigan cimport compare_indices, compute_cost_factors
from _kmeans_fast.kernels.approximate.packing cimport *
from _kmeans_fast.kernels.approximate.tile cimport *
from _kmeans_fast.kernels.approximate.transform cimport set_offset
from _kmeans_fast.kernels.matrix cimport (
    Matrix, copy_row, fetch_rows, get_prefetch_distance, get_row_weight, prefetch_row, view_centers,
)
from _kmeans_fast.kernels.sorting_network cimport get_index_mask
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef struct Workspace:
    Packer packer
    # The current cell.
    const Matrix* matrix
    const Py_ssize_t* rows
    Py_ssize_t n_rows
    Py_ssize_t k
    double* centers
    bint is_int8
    double unit_weight  # the reciprocal of the cell's weight, which keeps weights within float32
    # Per row.
    vf* packed_rows
    int* labels
    int* summed_labels  # -1 for none
    int* moved  # the rows for which those two differ
    float* min_costs
    float* second_costs
    # Per center.
    vf* packed_centers
    vf* costs  # (center, vector) for one tile
    Py_ssize_t stride  # of `references` and `sums`
    double* references
    double* sums  # of the deviations from `references`
    double* cluster_weights
    double* added_weights  # not counting the rows that left
    float* join_factors  # for a row of weight 1
    float* leave_factors  # divided by `join_factors`

cdef struct FitContext:
    Cells cells
    IndexLists seeds
    Py_ssize_t* center_indices  # 0, 1, 2, ...
    int n_iter
    double* centers
    int* labels
    float* gaps
    Workspace** workspaces  # per thread


cdef inline double get_weight(const Workspace* cell, Py_ssize_t i) noexcept nogil:
    return get_row_weight(cell.matrix, cell.rows[i]) * cell.unit_weight


cdef inline void set_cost_factors(const Workspace* cell, bint is_used) noexcept nogil:
    """Without weights, all rows share their factors, which saves a division per distance."""
    cdef Py_ssize_t c
    cdef vf totals, join_factors, leave_factors
    for c in range(round_up(cell.k, LANES)):
        cell.join_factors[c] = cell.cluster_weights[c] if is_used and c < cell.k else 1
    for c from 0 <= c < cell.k * is_used by LANES:
        totals = load(cell.join_factors + c)
        join_factors = compute_cost_factors(totals, splat(1), splati(0))
        leave_factors = compute_cost_factors(totals, splat(1), splati(-1))
        store(cell.join_factors + c, join_factors)
        store(cell.leave_factors + c, leave_factors / join_factors)


cdef inline void apply_hartigan_rule(
    const Workspace* cell, Py_ssize_t first, Py_ssize_t count
) noexcept nogil:
    """Convert a tile's squared distances to costs, but for the `join_factors`."""
    cdef float* costs = <float*>cell.costs
    cdef float[TILE_ROWS] weights
    cdef Py_ssize_t i, c, v
    cdef int label
    if cell.matrix.weights == NULL:
        for i in range(count):
            label = cell.labels[first + i]
            costs[label * TILE_ROWS + i] *= cell.leave_factors[label]
        return
    for i in range(TILE_ROWS):
        weights[i] = get_weight(cell, first + i) if i < count else 0
    for c in range(cell.k):
        for v in range(TILE_VECTORS):
            cell.costs[c * TILE_VECTORS + v] *= compute_cost_factors(
                splat(cell.cluster_weights[c]), load(weights + v * LANES),
                compare_indices(loadi(cell.labels + first + v * LANES), splati(c)),
            )


cdef inline void select_labels(const Workspace* cell, Py_ssize_t first) noexcept nogil:
    cdef vi[TILE_VECTORS] keys, second_keys
    cdef vi key, index = splati(0)
    cdef vf cost
    cdef int index_mask = get_index_mask(cell.k)
    cdef Py_ssize_t c, v
    for v in range(TILE_VECTORS):
        keys[v] = second_keys[v] = as_int(splat(FLT_MAX))
    for c in range(cell.k):
        for v in range(TILE_VECTORS):
            cost = cell.costs[c * TILE_VECTORS + v] * splat(cell.join_factors[c])
            key = make_key(cost, index, index_mask)
            second_keys[v] = imin(second_keys[v], imax(keys[v], key))
            keys[v] = imin(keys[v], key)
        index = index + splati(1)
    for v in range(TILE_VECTORS):
        storei(cell.labels + first + v * LANES, keys[v] & splati(index_mask))
        store(cell.min_costs + first + v * LANES, as_float(keys[v] & splati(~index_mask)))
        store(cell.second_costs + first + v * LANES, as_float(second_keys[v]))


cdef void assign_rows(const FitContext* context, Workspace* cell, bint is_hartigan) noexcept nogil:
    cdef Py_ssize_t first, d = cell.matrix.n_features
    cdef Py_ssize_t stride = get_packed_stride(d, cell.is_int8)
    cdef Matrix centers = view_centers(cell.centers, cell.k, d)
    pack_rows(
        &cell.packer, &centers, context.center_indices, cell.k, cell.is_int8, True,
        cell.packed_centers,
    )
    set_cost_factors(cell, is_hartigan and cell.matrix.weights == NULL)
    for first from 0 <= first < cell.n_rows by TILE_ROWS:
        compute_tile_sq_distances(
            cell.packed_rows + first // LANES * stride, cell.packed_centers, 0, cell.k, d,
            cell.is_int8, cell.costs,
        )
        if is_hartigan:
            apply_hartigan_rule(cell, first, min(cell.n_rows - first, TILE_ROWS))
        select_labels(cell, first)


cdef bint is_precision_sufficient(const Workspace* cell) noexcept nogil:
    cdef Py_ssize_t i, stride = get_packed_stride(cell.matrix.n_features, True)
    cdef double code_scale, weight, sq_distances = 0, sq_code_scales = 0
    for i in range(cell.n_rows if cell.is_int8 else 0):
        code_scale = get_row_field(cell.packed_rows, stride, i, CODE_SCALE_FIELD)
        weight = get_weight(cell, i)
        sq_distances += weight * cell.min_costs[i]
        sq_code_scales += weight * code_scale * code_scale
    return is_int8_sufficient(sq_distances, sq_code_scales)


cdef inline void add_deviation(
    double* total, const floating* values, const double* reference, double weight, Py_ssize_t d
) noexcept nogil:
    """`total` and `reference` are padded to whole vectors."""
    cdef Py_ssize_t j
    cdef vd row
    for j from 0 <= j < d by DOUBLE_LANES:
        if j + DOUBLE_LANES <= d:
            row = load_as_doubles(values + j)
        else:
            row = load_partial_as_doubles(values + j, d - j)
        stored(total + j, loadd(total + j) + (row - loadd(reference + j)) * splatd(weight))


cdef void move_rows(Workspace* cell) noexcept nogil:
    """Update the sums for the rows whose label differs from their `summed_labels`."""
    cdef Matrix matrix = cell.matrix[0]
    cdef Py_ssize_t index, i, label, n_updates, n_moved = 0, d = matrix.n_features
    cdef Py_ssize_t ahead = get_prefetch_distance(&matrix), stride = cell.stride
    cdef mask is_moved
    cdef const void* values
    cdef double* reference
    cdef double* total
    cdef double weight
    for i from 0 <= i < cell.n_rows by LANES:
        is_moved = ~equal(loadi(cell.labels + i), loadi(cell.summed_labels + i))
        is_moved &= ALL_LANES >> max(0, i + LANES - cell.n_rows)
        compress_store_indices(cell.moved + n_moved, is_moved, i)
        n_moved += count_lanes(is_moved)
    for index in range(n_moved):
        prefetch_row(&matrix, cell.rows[cell.moved[min(index + ahead, n_moved - 1)]])
        i = cell.moved[index]
        label, weight = cell.labels[i], get_weight(cell, i)
        if cell.added_weights[label] == 0:  # so that the mean of equal rows is exact
            copy_row(cell.matrix, cell.rows[i], cell.references + label * stride)
        cell.added_weights[label] += weight
        values = fetch_rows(&matrix, cell.rows[i], 1, cell.packer.input_buffer)
        n_updates = 1 if cell.summed_labels[i] < 0 else 2
        for _ in range(n_updates):  # add, then remove
            reference, total = cell.references + label * stride, cell.sums + label * stride
            if matrix.is_float32:
                add_deviation(total, <const float*>values, reference, weight, d)
            else:
                add_deviation(total, <const double*>values, reference, weight, d)
            cell.cluster_weights[label] += weight
            label, weight = cell.summed_labels[i], -weight
        cell.summed_labels[i] = cell.labels[i]


cdef void clear_sums(Workspace* cell) noexcept nogil:
    cdef Py_ssize_t i
    zero_items(cell.sums, cell.k * cell.stride)
    zero_items(cell.cluster_weights, cell.k)
    zero_items(cell.added_weights, cell.k)
    for i in range(cell.n_rows):
        cell.summed_labels[i] = -1


cdef void update_centers(Workspace* cell) noexcept nogil:
    """An empty cluster keeps its center."""
    cdef Py_ssize_t j, label, d = cell.matrix.n_features
    cdef double weight
    cdef const double* reference
    cdef const double* total
    cdef double* center
    move_rows(cell)
    for label in range(cell.k):
        if cell.cluster_weights[label] < 1e-6 * cell.added_weights[label]:  # cancellation
            clear_sums(cell)
            move_rows(cell)
    for label in range(cell.k):
        weight = cell.cluster_weights[label]
        reference, total = cell.references + label * cell.stride, cell.sums + label * cell.stride
        center = cell.centers + label * d
        for j in range(d if weight > 0 else 0):
            center[j] = reference[j] + total[j] / weight


cdef void pack_cell(Workspace* cell, bint is_int8) noexcept nogil:
    cell.is_int8 = is_int8
    pack_rows(&cell.packer, cell.matrix, cell.rows, cell.n_rows, is_int8, False, cell.packed_rows)


cdef void fit_cell(void* data, Py_ssize_t index, int thread) noexcept nogil:
    cdef const FitContext* context = <FitContext*>data
    cdef Workspace* cell = context.workspaces[thread]
    cdef Py_ssize_t i, first_label = context.seeds.indptr[index], d = cell.matrix.n_features
    cdef int iteration
    cell.rows = get_indices(&context.cells.rows, index)
    cell.n_rows, cell.k = get_length(&context.cells.rows, index), get_length(&context.seeds, index)
    cell.centers = context.centers + first_label * d
    if cell.k == 0:
        for i in range(cell.n_rows):
            context.labels[cell.rows[i]], context.gaps[cell.rows[i]] = 0, 0
        return
    for i in range(cell.k):
        copy_row(cell.matrix, context.seeds.indices[first_label + i], cell.centers + i * d)
    cdef double total_weight = 0
    for i in range(0 if cell.matrix.weights == NULL else cell.n_rows):
        total_weight += cell.matrix.weights[cell.rows[i]]
    cell.unit_weight = 1 / total_weight if total_weight > 1e-300 else 1
    set_offset(&cell.packer.transform, get_offset(&context.cells, index))
    pack_cell(cell, d >= MIN_INT8_FEATURES)
    clear_sums(cell)
    for iteration in range(context.n_iter):
        assign_rows(context, cell, iteration > 0)
        if iteration < 2 and not is_precision_sufficient(cell):  # later, distances barely shrink
            pack_cell(cell, False)
            assign_rows(context, cell, False)
        update_centers(cell)
    for i in range(cell.n_rows):
        context.labels[cell.rows[i]] = first_label + cell.labels[i]
        context.gaps[cell.rows[i]] = cell.second_costs[i] - cell.min_costs[i]


cdef int allocate_workspace(list owner, Workspace* workspace, const FitContext* context) except -1:
    cdef Py_ssize_t n = round_up(context.cells.rows.max_length, TILE_ROWS)
    cdef Py_ssize_t k = context.seeds.max_length, d = context.cells.matrix.n_features
    workspace.matrix = &context.cells.matrix
    allocate(owner, &workspace.packed_rows, get_packed_size(n, d, False))
    allocate(owner, &workspace.labels, n)
    allocate(owner, &workspace.summed_labels, n)
    allocate(owner, &workspace.moved, n)
    allocate(owner, &workspace.min_costs, n)
    allocate(owner, &workspace.second_costs, n)
    allocate(owner, &workspace.packed_centers, get_packed_size(k, d, False))
    allocate(owner, &workspace.costs, round_up(k, TILE_CENTERS) * TILE_VECTORS)
    workspace.stride = round_up(d, DOUBLE_LANES)
    allocate_zeros(owner, &workspace.references, k * workspace.stride)
    allocate(owner, &workspace.sums, k * workspace.stride)
    allocate(owner, &workspace.added_weights, k)
    allocate(owner, &workspace.cluster_weights, k)
    allocate(owner, &workspace.join_factors, round_up(k, LANES))
    allocate(owner, &workspace.leave_factors, round_up(k, LANES))
    return allocate_packer(owner, &workspace.packer, &context.cells)


def fit_cells(
    cnp.ndarray X, cnp.ndarray weights, members, cnp.ndarray offsets, double scale, seeds,
    int n_iter, int n_threads,
):
    """Return the centers, the labels of which they are the means, and each row's gap.

    A gap is the scaled cost of the second best cluster minus that of the best.
    `members` and `seeds` are (indptr, indices) of each cell's rows, and of the rows that are its
    initial centers. In a cell without seeds, rows get label 0 and gap 0. Each of
    `n_iter` >= 1 iterations is O(d) per pair of a row and a center of its cell.
    """
    cdef list memory = []
    cdef FitContext context
    context.cells, context.n_iter = view_cells(X, weights, members, offsets, scale), n_iter
    context.seeds = view_index_lists(seeds, context.cells.count)
    cdef Py_ssize_t i, n = context.cells.matrix.n_rows, d = context.cells.matrix.n_features
    cdef Py_ssize_t k = context.seeds.max_length
    cdef cnp.ndarray centers = new_matrix(len(seeds[1]), d, cnp.NPY_DOUBLE)
    cdef cnp.ndarray labels = new_vector(n, cnp.NPY_INT32), gaps = new_vector(n, cnp.NPY_FLOAT)
    context.centers = <double*>cnp.PyArray_DATA(centers)
    context.labels = <int*>cnp.PyArray_DATA(labels)
    context.gaps = <float*>cnp.PyArray_DATA(gaps)
    allocate(memory, &context.center_indices, k)
    for i in range(k):
        context.center_indices[i] = i
    n_threads = choose_thread_count(
        min(n_threads, context.cells.count), n * (k + 32.0) * (d + 16) / 32 * n_iter
    )
    allocate_per_thread(memory, &context.workspaces, n_threads, 1)
    for i in range(n_threads):
        allocate_workspace(memory, context.workspaces[i], &context)
    run_tasks(fit_cell, &context, context.cells.count, n_threads)
    return centers, labels, gaps
