"""The nearest center of incomplete rows: a float32 filter, and float64 for the ambiguous rows.

A center's shift over the observed features is at most its full shift, so a row's upper bound and
its lower bound for each group of centers (Ding et al. 2015) stay valid. A NaN bound excludes none.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, ilogb, ldexp, sqrt

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.incomplete.groups cimport Groups, build_groups, get_group_stop
from _kmeans_fast.kernels.incomplete.rows cimport *
from _kmeans_fast.kernels.incomplete.tile cimport *
from _kmeans_fast.kernels.matrix cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    MAX_BLOCK_ROWS = 1008  # whole tiles; a power of two would map all groups to one cache set
    MAX_BLOCK_VALUES = 1 << 17
    MAX_GROUPS = 64
    MAX_GROUP_VALUES = 1 << 16
    ORIGIN_CANDIDATES = 7
    # The dot form is slower than the direct one outside these limits.
    MIN_DOT_FEATURES = 24
    MIN_DOT_CENTERS = 8
    MIN_VALUES_PER_MISSING = 3
    MIN_ROWS_PER_AMBIGUOUS = 8

cdef float ROUND_UP = 1.000001

cdef struct Workspace:
    double* buffer  # one row
    double* filled
    ScaledRows rows  # the active rows of a block
    bint allows_dot_form

cdef struct AssignmentContext:
    Matrix matrix
    Py_ssize_t block_rows
    const double* centers
    double* origin
    float* float32_origin
    double scale
    Groups groups
    ScaledCenters* scaled_centers  # per group
    float* label_shifts
    float* group_shifts
    int* labels
    float* upper
    float* lower  # (n_blocks, n_groups, block_rows), for the centers other than the row's own
    bint has_bounds
    Workspace* workspaces

cdef struct Block:
    Py_ssize_t start
    Py_ssize_t n_rows
    int* labels
    float* upper
    float* lower


cdef void scale_group(void* data, Py_ssize_t group, int thread) noexcept nogil:
    cdef AssignmentContext context = (<AssignmentContext*>data)[0]
    cdef ScaledCenters scaled = context.scaled_centers[group]
    cdef Py_ssize_t i, j, d = context.matrix.n_features, start = group * context.groups.size
    cdef Py_ssize_t count = scaled.count
    cdef const double* center
    cdef float* panel
    cdef float* squares
    cdef double value, sq_norm
    for i in range(round_up(count, PANEL_CENTERS)):
        center = context.centers + context.groups.order[start + min(i, count - 1)] * d
        panel, sq_norm = scaled.panels + (i - i % PANEL_CENTERS) * d + i % PANEL_CENTERS, 0
        for j in range(d):
            value = (center[j] - context.origin[j]) * context.scale
            # The padding is never nearest.
            value = max(-MAX_COORDINATE, min(value if i < count else INFINITY, MAX_COORDINATE))
            panel[j * PANEL_CENTERS] = value
            sq_norm += value * value
        scaled.sq_norms[i] = sq_norm
        if scaled.squares != NULL:
            squares = scaled.squares + (i - i % CHUNK_CENTERS) * d + i % CHUNK_CENTERS
            for j in range(d):
                squares[j * CHUNK_CENTERS] = panel[j * PANEL_CENTERS] * panel[j * PANEL_CENTERS]


cdef inline void update_bounds(const AssignmentContext* context, Block block) noexcept nogil:
    cdef Py_ssize_t i, group
    cdef float* lower
    cdef vf shifts
    for i from 0 <= i < block.n_rows by LANES:
        shifts = lookup(
            context.label_shifts, imax(loadi(block.labels + i), splati(0)), context.groups.n_centers
        )
        store(block.upper + i, (load(block.upper + i) + shifts) * splat(ROUND_UP))
    for group in range(context.groups.count if context.groups.count > 1 else 0):
        lower, shifts = block.lower + group * context.block_rows, splat(context.group_shifts[group])
        for i from 0 <= i < block.n_rows by LANES:
            store(lower + i, (load(lower + i) - shifts) * splat(1 / ROUND_UP))


cdef inline mask get_undecided_lanes(
    const float* lower, const float* upper, Py_ssize_t count
) noexcept nogil:
    """Return those of the first `count` lanes where `lower` does not exceed `upper`."""
    cdef mask is_decided = less_equal(splat(MIN_DISTANCE), load(lower) - load(upper))
    return ~is_decided & ((1 << min(count, <Py_ssize_t>LANES)) - 1)


cdef inline Py_ssize_t find_undecided_rows(
    const AssignmentContext* context, Block block, int* out
) noexcept nogil:
    cdef Py_ssize_t i, group, count = 0
    cdef mask lanes
    for i from 0 <= i < block.n_rows by LANES:
        lanes = 0
        for group in range(context.groups.count):
            lanes |= get_undecided_lanes(
                block.lower + group * context.block_rows + i, block.upper + i, block.n_rows - i
            )
        compress_store_indices(out + count, lanes, i)
        count += count_lanes(lanes)
    return count


cdef inline void scale_rows(
    const AssignmentContext* context, const Workspace* workspace, Py_ssize_t start,
    const int* active, Py_ssize_t count,
) noexcept nogil:
    cdef Matrix matrix = context.matrix
    cdef Py_ssize_t i, j, v, d = matrix.n_features, ahead = get_prefetch_distance(&matrix)
    cdef const double* origin = context.origin
    cdef const float* float32_origin = context.float32_origin
    cdef double scale = context.scale
    cdef ScaledRows rows = workspace.rows
    cdef const void* values
    cdef float* out
    cdef int n_missing = 0
    cdef mask lanes
    cdef vd diff
    for i in range(count):
        prefetch_row(&matrix, start + active[min(i + ahead, count - 1)])
        values = fetch_rows(&matrix, start + active[i], 1, workspace.buffer)
        out = rows.values + i * rows.stride
        if matrix.is_float32 and d >= LANES:
            for v in range(ceil_div(d, LANES)):
                j = min(v * LANES, d - LANES)  # the last vector overlaps the one before
                store(
                    out + j,
                    (load(<const float*>values + j) - load(float32_origin + j)) * splat(scale),
                )
        else:
            for v in range(ceil_div(d, DOUBLE_LANES)):
                j = v * DOUBLE_LANES
                diff = load_values(values, matrix.is_float32, v, d) - loadd(origin + j)
                store_narrowed(out + j, diff * splatd(scale))
    for i in range(count if workspace.allows_dot_form else 0):
        out = rows.values + i * rows.stride
        for j from 0 <= j < d by LANES:
            lanes = less_equal(load(out + j), load(out + j)) ^ ALL_LANES
            compress_store_indices(rows.missing_features + n_missing, lanes, j)
            n_missing += count_lanes(lanes)
        rows.indptr[i + 1] = n_missing


cdef inline void filter_single_group(
    const AssignmentContext* context, const ScaledRows* rows, Block block, const int* active,
    Py_ssize_t n_active, bint is_direct,
) noexcept nogil:
    cdef Py_ssize_t i, row, first, width = get_tile_rows(is_direct)
    cdef int[MAX_TILE_ROWS] indices  # into `active`
    cdef TileBounds bounds
    for first from 0 <= first < n_active by width:
        for i from 0 <= i < width by LANES:
            storei(indices + i, imin(lane_indices() + splati(first + i), splati(n_active - 1)))
        compute_tile_bounds(rows, indices, context.scaled_centers, &bounds, is_direct)
        for i in range(min(width, n_active - first)):
            row = active[first + i]
            block.labels[row], block.upper[row] = bounds.index[i], bounds.upper[i]
            block.lower[row] = bounds.second_lower[i]


cdef inline void filter_groups(
    const AssignmentContext* context, const ScaledRows* rows, Block block, const int* active,
    Py_ssize_t n_active, bint is_direct,
) noexcept nogil:
    """Recompute the `active` rows' bounds for their own group, and for those not excluded."""
    cdef Groups groups = context.groups
    cdef Py_ssize_t i, row, group, first, count, width = get_tile_rows(is_direct)
    cdef int[MAX_BLOCK_ROWS + LANES] selected
    cdef int[MAX_BLOCK_ROWS] active_indices  # per row
    cdef int[MAX_TILE_ROWS] indices  # into `active`
    # Per active row, its best bounds so far. The extra entry absorbs the others, with no branch.
    cdef float[MAX_BLOCK_ROWS + 1] upper
    cdef float[MAX_BLOCK_ROWS + 1] second_lower
    cdef int[MAX_BLOCK_ROWS + 1] labels
    cdef float* lower
    cdef mask lanes
    cdef TileBounds bounds
    for i in range(n_active):
        row = active[i]
        active_indices[row], upper[i], second_lower[i] = i, INFINITY, 0
        labels[i] = max(0, block.labels[row])
        block.lower[groups.group_of_label[labels[i]] * context.block_rows + row] = 0
    for group in range(groups.count):
        lower, count = block.lower + group * context.block_rows, 0
        for i from 0 <= i < block.n_rows by LANES:
            lanes = get_undecided_lanes(lower + i, block.upper + i, block.n_rows - i)
            compress_store_indices(selected + count, lanes, i)
            count += count_lanes(lanes)
        for first from 0 <= first < count by width:
            for i in range(width):
                indices[i] = active_indices[selected[min(first + i, count - 1)]]
            compute_tile_bounds(rows, indices, context.scaled_centers + group, &bounds, is_direct)
            for i in range(min(width, count - first)):
                lower[selected[first + i]] = bounds.lower[i]
                row = max(indices[i], MAX_BLOCK_ROWS * (bounds.upper[i] >= upper[indices[i]]))
                upper[row], second_lower[row] = bounds.upper[i], bounds.second_lower[i]
                labels[row] = groups.label_of_packed_index[
                    (group << groups.index_bits) + bounds.index[i]
                ]
    for i in range(n_active):
        row, group = active[i], groups.group_of_label[labels[i]]
        block.labels[row], block.upper[row] = labels[i], upper[i]
        block.lower[group * context.block_rows + row] = second_lower[i]


cdef inline void filter_rows(
    const AssignmentContext* context, const ScaledRows* rows, Block block, const int* active,
    Py_ssize_t n_active, bint is_direct,
) noexcept nogil:
    if context.groups.count == 1:
        filter_single_group(context, rows, block, active, n_active, is_direct)
    else:
        filter_groups(context, rows, block, active, n_active, is_direct)


cdef void rerank_row(
    const AssignmentContext* context, const Workspace* workspace, Block block, Py_ssize_t row
) noexcept nogil:
    cdef const Groups* groups = &context.groups
    cdef Py_ssize_t i, group, label, d = context.matrix.n_features
    cdef Py_ssize_t own_group = groups.group_of_label[block.labels[row]]
    cdef const void* values = fetch_rows(&context.matrix, block.start + row, 1, workspace.buffer)
    cdef double sq_distance, best = INFINITY
    cdef float* lower = block.lower + row
    if count_missing(values, context.matrix.is_float32, d) == d:
        block.labels[row], block.upper[row] = -1, 0
        for group in range(groups.count):
            lower[group * context.block_rows] = INFINITY
        return
    block.labels[row] = 0
    for group in range(groups.count):
        if group != own_group and lower[group * context.block_rows] > block.upper[row]:
            continue
        lower[group * context.block_rows] = 0
        for i in range(group * groups.size, get_group_stop(groups, group)):
            label = groups.order[i]
            sq_distance = compute_observed_sq_distance(
                values, context.matrix.is_float32, context.centers + label * d, d, workspace.filled
            )
            if sq_distance < best or (sq_distance == best and label < block.labels[row]):
                best, block.labels[row] = sq_distance, label


cdef void assign_block(void* data, Py_ssize_t index, int thread) noexcept nogil:
    cdef AssignmentContext context = (<AssignmentContext*>data)[0]
    cdef Workspace* workspace = context.workspaces + thread
    cdef Py_ssize_t i, start = index * context.block_rows
    cdef Block block = Block(
        start, min(context.block_rows, context.matrix.n_rows - start), context.labels + start,
        context.upper + start, context.lower + start * context.groups.count,
    )
    cdef int[MAX_BLOCK_ROWS + LANES] rows
    if context.has_bounds:
        update_bounds(&context, block)
    else:
        zero_items(block.labels, context.block_rows)
        zero_items(block.upper, context.block_rows)
        zero_items(block.lower, context.block_rows * context.groups.count)
    cdef Py_ssize_t n_active = find_undecided_rows(&context, block, rows)
    scale_rows(&context, workspace, start, rows, n_active)
    if workspace.allows_dot_form and (
        MIN_VALUES_PER_MISSING * workspace.rows.indptr[n_active]
        <= n_active * context.matrix.n_features
    ):
        filter_rows(&context, &workspace.rows, block, rows, n_active, False)
    else:
        filter_rows(&context, &workspace.rows, block, rows, n_active, True)
    cdef Py_ssize_t n_ambiguous = find_undecided_rows(&context, block, rows)
    for i in range(n_ambiguous):
        rerank_row(&context, workspace, block, rows[i])
    if MIN_ROWS_PER_AMBIGUOUS * n_ambiguous > block.n_rows:
        workspace.allows_dot_form = False


@cython.final
cdef class IncompleteAssigner:
    """IncompleteAssigner(X, k, n_threads, is_single_pass=False)

    `labels` holds each row's nearest center, or -1 for a row with no value. `X` has no infinity.
    """

    cdef readonly cnp.ndarray labels
    cdef list memory
    cdef AssignmentContext context
    cdef double* previous_centers
    cdef Py_ssize_t group_size
    cdef bint allows_dot_form
    cdef int n_threads

    def __init__(self, cnp.ndarray X, Py_ssize_t k, int n_threads, bint is_single_pass=False):
        cdef AssignmentContext* context = &self.context
        context.matrix, context.groups.n_centers = view_matrix(X, None), k
        cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
        cdef Py_ssize_t n_groups = min(
            ceil_div(k, CHUNK_CENTERS * (1 + 16 // d)), 8 + d // 4, <Py_ssize_t>MAX_GROUPS
        )
        if is_single_pass:  # without bounds, groups only keep the centers in the cache
            n_groups = min(n_groups, ceil_div(k * d, MAX_GROUP_VALUES))
        self.group_size = round_up(ceil_div(k, n_groups), PANEL_CENTERS)
        self.allows_dot_form = d >= MIN_DOT_FEATURES and k >= MIN_DOT_CENTERS
        self.n_threads = choose_thread_count(n_threads, n * (k + 4) * (d + 2) / 8.0)
        cdef Py_ssize_t max_rows = min(ceil_div(MAX_BLOCK_VALUES, d), ceil_div(n, self.n_threads))
        context.block_rows = min(round_up(max_rows, 2 * MAX_TILE_ROWS), <Py_ssize_t>MAX_BLOCK_ROWS)
        cdef Py_ssize_t thread, n_padded = round_up(n, context.block_rows)
        cdef cnp.ndarray padded_labels = new_vector(n_padded, cnp.NPY_INT32)
        self.memory, self.labels = [X], padded_labels[:n]
        context.labels = <int*>cnp.PyArray_DATA(padded_labels)
        allocate(self.memory, &context.upper, n_padded)
        allocate(self.memory, &context.lower, n_padded * n_groups)
        allocate_zeros(self.memory, &context.origin, get_padded_length(d))
        allocate(self.memory, &context.float32_origin, d)
        allocate(self.memory, &context.label_shifts, k + LOOKUP_PADDING)
        allocate(self.memory, &context.group_shifts, n_groups)
        allocate(self.memory, &self.previous_centers, k * d)
        allocate(self.memory, &context.workspaces, self.n_threads)
        for thread in range(self.n_threads):
            self.allocate_workspace(context.workspaces + thread)

    cdef int allocate_workspace(self, Workspace* workspace) except -1:
        cdef ScaledRows* rows = &workspace.rows
        cdef Py_ssize_t i, d = self.context.matrix.n_features
        cdef Py_ssize_t n_rows = min(self.context.block_rows, self.context.matrix.n_rows)
        workspace.allows_dot_form = self.allows_dot_form
        rows.stride = round_up(d, LANES) if self.allows_dot_form else get_padded_length(d)
        allocate(self.memory, &workspace.buffer, d)
        allocate(self.memory, &workspace.filled, get_padded_length(d))
        allocate(self.memory, &rows.values, n_rows * rows.stride)
        for i in range(n_rows if rows.stride > d else 0):
            zero_items(rows.values + i * rows.stride + d, rows.stride - d)
        allocate(self.memory, &rows.tile, 2 * DIRECT_VECTORS * rows.stride)
        if self.allows_dot_form:
            allocate(self.memory, &rows.missing_features, n_rows * d + LANES)
            allocate_zeros(self.memory, &rows.indptr, n_rows + 1)
        return 0

    cdef int group_centers(self) except -1:
        cdef AssignmentContext* context = &self.context
        cdef Py_ssize_t group, size = self.group_size, d = context.matrix.n_features
        cdef ScaledCenters* scaled
        build_groups(self.memory, &context.groups, context.centers, d, size, self.n_threads)
        allocate(self.memory, &context.scaled_centers, context.groups.count)
        for group in range(context.groups.count):
            scaled = context.scaled_centers + group
            scaled.count = get_group_stop(&context.groups, group) - group * size
            scaled.n_features, scaled.squares = d, NULL
            allocate(self.memory, &scaled.panels, size * d)
            allocate(self.memory, &scaled.sq_norms, size + LOOKUP_PADDING)
            if self.allows_dot_form:
                allocate_zeros(self.memory, &scaled.squares, round_up(size, CHUNK_CENTERS) * d)
        return 0

    cdef void choose_origin_and_scale(self) noexcept:
        """Use the medoid of a few centers, and its distance to the nearest of the others."""
        cdef AssignmentContext* context = &self.context
        cdef Py_ssize_t a, b, d = context.matrix.n_features
        cdef Py_ssize_t count = min(context.groups.n_centers, <Py_ssize_t>ORIGIN_CANDIDATES)
        cdef double distance, total, unit, min_total = INFINITY
        cdef int exponent = 0
        for a in range(count):
            total, unit = 0, INFINITY
            for b in range(count):
                distance = sqrt(
                    compute_sq_distance(context.centers + a * d, context.centers + b * d, d)
                )
                total += distance
                unit = min(unit, distance) if distance > 0 else unit
            if total < min_total:
                min_total, exponent = total, -ilogb(unit) if total > 0 else 0
                copy_items(context.origin, context.centers + a * d, d)
        if context.matrix.is_float32:  # rows and centers need the same origin and scale
            exponent = max(-120, min(exponent, 120))
            for a in range(d):
                context.float32_origin[a] = <float>context.origin[a]
                context.origin[a] = context.float32_origin[a]
        context.scale = ldexp(1, exponent)

    cdef void compute_shifts(self) noexcept:
        cdef AssignmentContext* context = &self.context
        cdef Py_ssize_t label, group, k = context.groups.n_centers, d = context.matrix.n_features
        cdef float shift, largest = 0, second = 0
        zero_items(context.group_shifts, context.groups.count)
        for label in range(k):
            shift = ROUND_UP * context.scale * sqrt(compute_sq_distance(
                context.centers + label * d, self.previous_centers + label * d, d
            ))
            context.label_shifts[label], group = shift, context.groups.group_of_label[label]
            context.group_shifts[group] = max(context.group_shifts[group], shift)
            largest, second = max(largest, shift), max(second, min(largest, shift))
        # With one group only the bounds' difference matters, so the upper one takes both shifts.
        for label in range(k if context.groups.count == 1 else 0):
            shift = context.label_shifts[label]
            context.label_shifts[label] = shift + (second if shift == largest else largest)

    def update(self, cnp.ndarray centers):
        """Update `labels` for float64 `centers` (k, d). O(n k d) at worst."""
        cdef AssignmentContext* context = &self.context
        cdef Py_ssize_t size = context.groups.n_centers * context.matrix.n_features
        cdef Py_ssize_t n_blocks = ceil_div(context.matrix.n_rows, context.block_rows)
        context.centers = get_float64_data(centers, size)
        if context.has_bounds:
            self.compute_shifts()
        else:
            self.group_centers()
            self.choose_origin_and_scale()
        copy_items(self.previous_centers, context.centers, size)
        run_tasks(
            scale_group, context, context.groups.count, choose_thread_count(self.n_threads, size)
        )
        run_tasks(assign_block, context, n_blocks, self.n_threads)
        context.has_bounds = True
