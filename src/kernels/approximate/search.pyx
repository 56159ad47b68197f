"""Each row's approximately nearest centers, among those that are listed for its cell."""

cimport numpy as cnp
from libc.limits cimport INT_MAX

from _kmeans_fast.kernels.approximate.cells cimport *
from _kmeans_fast.kernels.approximate.packing cimport *
from _kmeans_fast.kernels.approximate.tile cimport *
from _kmeans_fast.kernels.approximate.transform cimport set_offset
from _kmeans_fast.kernels.matrix cimport Matrix, get_centers_data, view_centers
from _kmeans_fast.kernels.sorting_network cimport RUN_KEYS, get_index_mask, insert_run
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    MAX_NEAREST = 8
    # Centers are dealt to buckets in turn, and only the nearest of each bucket is ranked.
    N_BUCKETS = 48
    TASK_ROWS = 8 * MAX_TILE_ROWS

cdef struct Workspace:
    Packer packer
    Py_ssize_t cell  # that the offset and the packed centers belong to
    bint[2] has_centers  # indexed by `is_int8`
    (vf*)[2] centers
    vf* rows

cdef struct SearchContext:
    Cells cells
    Matrix centers
    IndexLists searched
    Py_ssize_t n_nearest
    Py_ssize_t* task_cells
    Py_ssize_t* task_starts  # within the cell
    int* labels
    Workspace** workspaces  # per thread


cdef union KeyBits:
    int key
    float sq_distance


cdef inline void find_bucket_minima(
    const vf* rows, const vf* centers, Py_ssize_t k, Py_ssize_t d, bint is_int8, vi* buckets
) noexcept nogil:
    """Write the smallest keys of the first min(k, N_BUCKETS) buckets, as (bucket, vector)."""
    cdef vf[N_BUCKETS * TILE_VECTORS] sq_distances
    cdef Py_ssize_t first, count, c, i
    cdef int index_mask = get_index_mask(k)
    cdef vi key, index = splati(0)
    for first from 0 <= first < k by N_BUCKETS:
        count = min(k - first, N_BUCKETS)
        compute_tile_sq_distances(rows, centers, first, count, d, is_int8, sq_distances)
        for c in range(count):
            for i in range(c * TILE_VECTORS, (c + 1) * TILE_VECTORS):
                key = make_key(sq_distances[i], index, index_mask)
                buckets[i] = imin(buckets[i], key) if first else key
            index = index + splati(1)


cdef inline void rank_buckets(
    const vi* buckets, Py_ssize_t n_buckets, Py_ssize_t n_nearest, vi* keys
) noexcept nogil:
    """Write the smallest keys of one vector in ascending order. `keys` has one spare entry."""
    cdef vi[RUN_KEYS] run
    cdef vi smallest = splati(INT_MAX)
    cdef Py_ssize_t first, i
    if n_nearest == 1:
        for i in range(n_buckets):
            smallest = imin(smallest, buckets[i * TILE_VECTORS])
        keys[0] = smallest
        return
    for i in range(n_nearest + 1):
        keys[i] = smallest
    for first from 0 <= first < n_buckets by RUN_KEYS:
        for i in range(RUN_KEYS):
            run[i] = buckets[(first + i) * TILE_VECTORS] if first + i < n_buckets else smallest
        insert_run(keys, n_nearest + 1, run)
    for i in range(n_buckets, n_nearest):
        keys[i] = keys[0]


cdef bint search_block(
    const SearchContext* context, Workspace* workspace, const Py_ssize_t* rows, Py_ssize_t count,
    bint is_int8,
) noexcept nogil:
    """Label up to MAX_TILE_ROWS `rows`, and return whether the precision was sufficient."""
    cdef Py_ssize_t d = context.centers.n_features, stride = get_packed_stride(d, is_int8)
    cdef Py_ssize_t first, lane, rank, n_nearest = context.n_nearest
    cdef Py_ssize_t k = get_length(&context.searched, workspace.cell)
    cdef const Py_ssize_t* searched = get_indices(&context.searched, workspace.cell)
    cdef vi[N_BUCKETS * TILE_VECTORS] buckets
    cdef vi[MAX_NEAREST + 1] keys
    cdef const int* lane_keys = <const int*>keys
    cdef int index_mask = get_index_mask(k)
    cdef int* labels
    cdef double code_scale, sq_distances = 0, sq_code_scales = 0
    cdef const vf* packed = workspace.rows
    cdef vf* centers = workspace.centers[is_int8]
    cdef KeyBits nearest
    if not workspace.has_centers[is_int8]:
        pack_rows(&workspace.packer, &context.centers, searched, k, is_int8, True, centers)
        workspace.has_centers[is_int8] = True
    pack_rows(&workspace.packer, &context.cells.matrix, rows, count, is_int8, False, workspace.rows)
    for first from 0 <= first < count by LANES:
        if first % TILE_ROWS == 0:
            find_bucket_minima(packed, centers, k, d, is_int8, buckets)
        rank_buckets(buckets + first % TILE_ROWS // LANES, min(k, N_BUCKETS), n_nearest, keys)
        for lane in range(min(count - first, LANES)):
            labels = context.labels + rows[first + lane] * n_nearest
            for rank in range(n_nearest):
                labels[rank] = searched[lane_keys[rank * LANES + lane] & index_mask]
            if is_int8:
                nearest.key = lane_keys[lane]
                code_scale = get_row_field(packed, stride, lane, CODE_SCALE_FIELD)
                sq_distances += nearest.sq_distance
                sq_code_scales += code_scale * code_scale
        packed += stride
    return is_int8_sufficient(sq_distances, sq_code_scales)


cdef void search_rows(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SearchContext* context = <SearchContext*>data
    cdef Workspace* workspace = context.workspaces[thread]
    cdef Py_ssize_t first, cell = context.task_cells[task], start = context.task_starts[task]
    cdef Py_ssize_t count, stop = min(start + TASK_ROWS, get_length(&context.cells.rows, cell))
    cdef const Py_ssize_t* rows = get_indices(&context.cells.rows, cell)
    cdef bint is_int8 = context.centers.n_features >= MIN_INT8_FEATURES
    if workspace.cell != cell:
        workspace.cell, workspace.has_centers[0], workspace.has_centers[1] = cell, False, False
        set_offset(&workspace.packer.transform, get_offset(&context.cells, cell))
    for first from start <= first < stop by MAX_TILE_ROWS:
        count = min(stop - first, MAX_TILE_ROWS)
        while not search_block(context, workspace, rows + first, count, is_int8):
            is_int8 = False


cdef Py_ssize_t plan_tasks(list owner, SearchContext* context) except -1:
    cdef const Cells* cells = &context.cells
    cdef Py_ssize_t cell, start, n_tasks = 0
    cdef Py_ssize_t capacity = cells.count + cells.rows.indptr[cells.count] // TASK_ROWS
    allocate(owner, &context.task_cells, capacity)
    allocate(owner, &context.task_starts, capacity)
    for cell in range(cells.count):
        for start from 0 <= start < get_length(&cells.rows, cell) by TASK_ROWS:
            if get_length(&context.searched, cell) == 0:
                raise ValueError(f"Cell {cell} has rows, but `searched` lists no center for it.")
            context.task_cells[n_tasks], context.task_starts[n_tasks] = cell, start
            n_tasks += 1
    return n_tasks


def search_cells(
    cnp.ndarray X, members, cnp.ndarray offsets, double scale, cnp.ndarray centers, searched,
    Py_ssize_t n_nearest, int n_threads,
):
    """Return labels (n, n_nearest), nearest first, and whether every value was within range.

    `members` and `searched` are (indptr, indices) of each cell's rows and centers. The nearest
    center is repeated if there are too few. O(d) per pair of a row and a listed center.
    """
    if n_nearest not in (1, RUN_KEYS, MAX_NEAREST):
        raise ValueError(f"n_nearest={n_nearest} must be 1, 4 or 8.")
    cdef list memory = []
    cdef SearchContext context
    context.cells, context.n_nearest = view_cells(X, None, members, offsets, scale), n_nearest
    cdef Py_ssize_t n = context.cells.matrix.n_rows, d = context.cells.matrix.n_features
    context.centers = view_centers(get_centers_data(centers, d), len(centers), d)
    context.searched = view_index_lists(searched, context.cells.count)
    cdef cnp.ndarray labels = new_matrix(n, n_nearest, cnp.NPY_INT32)
    context.labels = <int*>cnp.PyArray_DATA(labels)
    cdef Py_ssize_t n_tasks = plan_tasks(memory, &context), k = context.searched.max_length
    n_threads = choose_thread_count(n_threads, n * (k + 32.0) * (d + 16) / 32)
    allocate_per_thread(memory, &context.workspaces, n_threads, 1)
    cdef Workspace* workspace
    cdef int thread, is_int8
    for thread in range(n_threads):
        workspace = context.workspaces[thread]
        workspace.cell = -1
        allocate_packer(memory, &workspace.packer, &context.cells)
        allocate(memory, &workspace.rows, get_packed_size(MAX_TILE_ROWS, d, False))
        for is_int8 in range(2):
            allocate(memory, &workspace.centers[is_int8], get_packed_size(k, d, is_int8))
    run_tasks(search_rows, &context, n_tasks, n_threads)
    cdef bint has_clamped = False
    for thread in range(n_threads):
        has_clamped |= context.workspaces[thread].packer.has_clamped
    return labels, not has_clamped
