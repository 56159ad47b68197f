"""Greedy k-means++ within each cell, on approximate distances.

The next seed goes to the cell with the largest potential (its sum of weight * D^2) per seed. A
cell's sequence of seeds depends on no other cell, so most of it is computed in parallel.
"""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t

from _kmeans_fast.kernels.approximate.cells cimport *
from _kmeans_fast.kernels.approximate.packing cimport *
from _kmeans_fast.kernels.approximate.tile cimport *
from _kmeans_fast.kernels.approximate.transform cimport set_offset
from _kmeans_fast.kernels.matrix cimport get_row_weight
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    N_TRIALS = 8  # candidates per seed
    SUM_LANES = 16  # row i adds to partial sum i % SUM_LANES, on every instruction set

cdef struct Cell:
    const Py_ssize_t* rows
    Py_ssize_t n_rows
    uint64_t random_state
    bint is_int8
    double sq_code_scales  # weighted
    vf* packed_rows
    float* weights  # relative to the largest of all cells, and 0 for the padding
    float* closest  # each row's D^2
    Py_ssize_t n_seeds  # computed so far, at most `n_rows`
    Py_ssize_t n_selected  # of those
    Py_ssize_t* seeds
    double* potentials  # after each seed

cdef struct Workspace:
    Packer packer
    vf* packed_candidates
    vf* sq_distances  # (tile, candidate, vector)
    double* cumulative_sums  # per SUM_LANES rows

cdef struct SeedingContext:
    Cells cells
    Cell* states
    Py_ssize_t* targets  # per cell, the number of seeds to compute in parallel
    Workspace** workspaces  # per thread


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    """A linear congruential generator with the constants of Knuth's MMIX."""
    state[0] = state[0] * 6364136223846793005ULL + 1442695040888963407ULL
    return (state[0] >> 11) / <double>(1ULL << 53)


cdef void draw_candidates(
    Cell* cell, double* cumulative_sums, Py_ssize_t* candidates, int count
) noexcept nogil:
    """Draw rows in proportion to weight * D^2."""
    cdef Py_ssize_t chunk, i, low, high, n_chunks = ceil_div(cell.n_rows, SUM_LANES)
    cdef double target, total = 0
    cdef float[4] sums
    cdef int trial
    for chunk in range(n_chunks):
        zero_items(&sums[0], 4)
        for i in range(SUM_LANES):
            sums[i % 4] += cell.weights[chunk * SUM_LANES + i] * cell.closest[chunk * SUM_LANES + i]
        cumulative_sums[chunk] = total
        total += (sums[0] + sums[1]) + (sums[2] + sums[3])
    for trial in range(count):
        target, low, high = draw_uniform(&cell.random_state) * total, 0, n_chunks
        while high - low > 1:
            chunk = (low + high) // 2
            low, high = (chunk, high) if cumulative_sums[chunk] <= target else (low, chunk)
        target -= cumulative_sums[low]
        candidates[trial] = cell.seeds[0]  # if the potential is 0
        for i in range(low * SUM_LANES, (low + 1) * SUM_LANES):
            if target >= 0 and cell.weights[i] * cell.closest[i] > 0:
                candidates[trial] = cell.rows[i]
                target -= cell.weights[i] * cell.closest[i]


cdef double add_best_candidate(
    const SeedingContext* context, Workspace* workspace, Cell* cell, const Py_ssize_t* candidates,
    int count, Py_ssize_t* best_row,
) noexcept nogil:
    """Update `cell.closest` with the candidate that gives the lowest potential, and return that."""
    cdef Py_ssize_t first, c, v, i, best = 0, d = context.cells.matrix.n_features
    cdef Py_ssize_t stride = get_packed_stride(d, cell.is_int8)
    cdef float[N_TRIALS * SUM_LANES] sums
    cdef double potential, min_potential = INFINITY
    cdef vf* tile
    cdef float* total
    pack_rows(
        &workspace.packer, &context.cells.matrix, candidates, count, cell.is_int8, True,
        workspace.packed_candidates,
    )
    zero_items(&sums[0], N_TRIALS * SUM_LANES)
    for first from 0 <= first < cell.n_rows by TILE_ROWS:
        tile = workspace.sq_distances + first // LANES * N_TRIALS
        compute_tile_sq_distances(
            cell.packed_rows + first // LANES * stride, workspace.packed_candidates, 0, count, d,
            cell.is_int8, tile,
        )
        for c in range(count):
            for v in range(TILE_VECTORS):
                i = first + v * LANES
                tile[v] = vmin(vabs(tile[v]), load(cell.closest + i))
                total = sums + c * SUM_LANES + <size_t>i % SUM_LANES
                store(total, load(total) + tile[v] * load(cell.weights + i))
            tile += TILE_VECTORS
    for c in range(count):
        potential = 0
        for i in range(SUM_LANES):
            potential += sums[c * SUM_LANES + i]
        if potential < min_potential:
            best, min_potential = c, potential
    for first from 0 <= first < cell.n_rows by TILE_ROWS:
        tile = workspace.sq_distances + first // LANES * N_TRIALS + best * TILE_VECTORS
        copy_items(cell.closest + first, <float*>tile, TILE_ROWS)
    best_row[0] = candidates[best]
    return min_potential


cdef void pack_cell(
    const SeedingContext* context, Workspace* workspace, Cell* cell, bint is_int8
) noexcept nogil:
    """Pack the rows, and give them all the same D^2, which exceeds every real one."""
    cdef Py_ssize_t i, stride = get_packed_stride(context.cells.matrix.n_features, True)
    cdef double code_scale
    cell.is_int8, cell.sq_code_scales = is_int8, 0
    pack_rows(
        &workspace.packer, &context.cells.matrix, cell.rows, cell.n_rows, is_int8, False,
        cell.packed_rows,
    )
    for i in range(round_up(cell.n_rows, MAX_TILE_ROWS)):
        cell.closest[i] = 1e37
    for i in range(cell.n_rows if is_int8 else 0):
        code_scale = get_row_field(cell.packed_rows, stride, i, CODE_SCALE_FIELD)
        cell.sq_code_scales += cell.weights[i] * code_scale * code_scale


cdef void add_seed(const SeedingContext* context, Workspace* workspace, Cell* cell) noexcept nogil:
    cdef Py_ssize_t[N_TRIALS] candidates
    cdef Py_ssize_t i, last = cell.n_seeds
    cdef int count = N_TRIALS if last else 1
    draw_candidates(cell, workspace.cumulative_sums, candidates, count)
    cdef double potential = add_best_candidate(
        context, workspace, cell, candidates, count, cell.seeds + last
    )
    if not is_int8_sufficient(potential, cell.sq_code_scales):
        pack_cell(context, workspace, cell, False)
        for i in range(last + 1):
            potential = add_best_candidate(context, workspace, cell, cell.seeds + i, 1, candidates)
    cell.potentials[last], cell.n_seeds = potential, last + 1


cdef void extend_cell(void* data, Py_ssize_t index, int thread) noexcept nogil:
    """Compute seeds until there are `targets[index]`."""
    cdef const SeedingContext* context = <SeedingContext*>data
    cdef Workspace* workspace = context.workspaces[thread]
    cdef Cell* cell = context.states + index
    cdef bint is_int8 = context.cells.matrix.n_features >= MIN_INT8_FEATURES
    if cell.n_seeds < context.targets[index]:
        set_offset(&workspace.packer.transform, get_offset(&context.cells, index))
        if cell.n_seeds == 0:
            pack_cell(context, workspace, cell, is_int8)
    while cell.n_seeds < context.targets[index]:
        add_seed(context, workspace, cell)


cdef int initialize_cells(list owner, SeedingContext* context, const uint64_t* states) except -1:
    """Set the target of each cell to 1 if it has weight, and otherwise to 0."""
    cdef const Cells* cells = &context.cells
    cdef Py_ssize_t index, i, n, d = cells.matrix.n_features, total_size = 0
    cdef double max_weight = 0
    cdef vf* packed_rows
    cdef Cell* cell
    for i in range(cells.matrix.n_rows):
        max_weight = max(max_weight, get_row_weight(&cells.matrix, i))
    for index in range(cells.count):
        total_size += get_packed_size(get_length(&cells.rows, index), d, False)
    allocate(owner, &packed_rows, total_size)
    allocate_zeros(owner, &context.states, cells.count)
    allocate_zeros(owner, &context.targets, cells.count)
    for index in range(cells.count):
        cell, n = context.states + index, get_length(&cells.rows, index)
        cell.rows, cell.n_rows = get_indices(&cells.rows, index), n
        cell.packed_rows, cell.random_state = packed_rows, states[index]
        packed_rows += get_packed_size(n, d, False)
        allocate_zeros(owner, &cell.weights, round_up(n, MAX_TILE_ROWS))
        allocate(owner, &cell.closest, round_up(n, MAX_TILE_ROWS))
        allocate(owner, &cell.seeds, n)
        allocate(owner, &cell.potentials, n)
        for i in range(n):
            cell.weights[i] = get_row_weight(&cells.matrix, cell.rows[i]) / max_weight
            if cell.weights[i] > 0:
                cell.seeds[0], context.targets[index] = cell.rows[i], 1
    return 0


cdef inline double get_last_potential(const Cell* cell) noexcept nogil:
    return cell.potentials[cell.n_seeds - 1] if cell.n_seeds else 0


cdef inline double get_priority(const Cell* cell) noexcept nogil:
    """Return the potential per seed, or -1 if the cell can take no further seed."""
    if cell.n_seeds == 0 or cell.n_selected == cell.n_rows:
        return -1
    return cell.potentials[cell.n_selected - 1] / cell.n_selected if cell.n_selected else INFINITY


cdef void plan_targets(SeedingContext* context, Py_ssize_t total_count) noexcept:
    """Predict the cells' counts of `total_count` seeds, as if no potential changed."""
    cdef Py_ssize_t index
    cdef double total = 0
    cdef const Cell* cell
    for index in range(context.cells.count):
        total += get_last_potential(context.states + index)
    for index in range(context.cells.count if 0 < total < INFINITY else 0):
        cell = context.states + index
        context.targets[index] = min(
            <Py_ssize_t>(get_last_potential(cell) / total * total_count + 0.5), cell.n_rows
        )


cdef Py_ssize_t select_seeds(SeedingContext* context, steps, int n_threads) except -1:
    """Set each cell's `n_selected`, and return their sum."""
    cdef Py_ssize_t index, best, n_selected = 0, n_seeds = len(steps), n_cells = context.cells.count
    cdef Cell* cell
    cdef double* priorities
    cdef list memory = []
    allocate(memory, &priorities, n_cells)
    run_tasks(extend_cell, context, n_cells, n_threads)
    for index in range(n_cells):
        priorities[index] = get_priority(context.states + index)
    for _ in steps:
        best = 0
        for index in range(n_cells):
            best = index if priorities[index] > priorities[best] else best
        if priorities[best] < 0:
            break
        cell = context.states + best
        if cell.n_selected == cell.n_seeds:
            plan_targets(context, n_selected + min((n_seeds - n_selected) // 2, n_seeds // 8))
            context.targets[best] = max(context.targets[best], cell.n_seeds + 1)
            run_tasks(extend_cell, context, n_cells, n_threads)
        cell.n_selected, n_selected = cell.n_selected + 1, n_selected + 1
        priorities[best] = get_priority(cell)
    return n_selected


def seed_cells(
    cnp.ndarray X, cnp.ndarray weights, members, cnp.ndarray offsets, double scale,
    steps, cnp.ndarray random_states, int n_threads,
):
    """Return (indptr, indices) of each cell's seeds: one per item of `steps`, while rows last.

    `members` is (indptr, indices) of each cell's rows, and `random_states` has a uint64 per cell.
    `steps` may be a progress bar. A seed is O(n_cells), plus O(d) per row of its cell.
    """
    cdef list memory = []
    cdef SeedingContext context
    context.cells = view_cells(X, weights, members, offsets, scale)
    cdef Py_ssize_t i, n_cells = context.cells.count, d = context.cells.matrix.n_features
    cdef Py_ssize_t n = round_up(context.cells.rows.max_length, MAX_TILE_ROWS)
    initialize_cells(
        memory, &context, <uint64_t*>get_array_data(random_states, cnp.NPY_UINT64, n_cells)
    )
    n_threads = choose_thread_count(min(n_threads, n_cells), len(steps) * n * (d + 16.0) / 16)
    allocate_per_thread(memory, &context.workspaces, n_threads, 1)
    cdef Workspace* workspace
    for i in range(n_threads):
        workspace = context.workspaces[i]
        allocate_packer(memory, &workspace.packer, &context.cells)
        allocate(memory, &workspace.packed_candidates, get_packed_size(N_TRIALS, d, False))
        allocate(memory, &workspace.sq_distances, n // LANES * N_TRIALS)
        allocate(memory, &workspace.cumulative_sums, n // SUM_LANES)
    cdef Py_ssize_t n_seeds = select_seeds(&context, steps, n_threads)
    cdef cnp.ndarray indptr = new_vector(n_cells + 1, cnp.NPY_INTP)
    cdef cnp.ndarray indices = new_vector(n_seeds, cnp.NPY_INTP)
    cdef Py_ssize_t* starts = get_intp_data(indptr, n_cells + 1)
    cdef Py_ssize_t* seeds = <Py_ssize_t*>cnp.PyArray_DATA(indices)
    starts[0] = 0
    for i in range(n_cells):
        copy_items(seeds + starts[i], context.states[i].seeds, context.states[i].n_selected)
        starts[i + 1] = starts[i] + context.states[i].n_selected
    return indptr, indices
