"""One pass over sorted tiles: each is multiplied with its active centers, and then re-ranked."""

from libc.math cimport INFINITY

from _kmeans_fast.kernels.distance cimport Pairs, compute_pair_sq_distances
from _kmeans_fast.kernels.matrix cimport Matrix
from _kmeans_fast.kernels.quantized.centers cimport PackedCenters
from _kmeans_fast.kernels.quantized.encoding cimport PassCounters
from _kmeans_fast.kernels.quantized.margins cimport *
from _kmeans_fast.kernels.quantized.microkernel cimport multiply_sorted_tile
from _kmeans_fast.kernels.quantized.moving_centers cimport MovingCenters
from _kmeans_fast.kernels.quantized.outliers cimport find_label_brute_force
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer
from _kmeans_fast.kernels.quantized.row_order cimport UNKNOWN_INDEX
from _kmeans_fast.kernels.quantized.sorted_tiles cimport TileEncoder, attach_tile, encode_tile
from _kmeans_fast.kernels.quantized.tile cimport (
    Tile, compute_filter_threshold, compute_upper_bound, get_valid_lanes,
)
from _kmeans_fast.runtime.memory cimport prefetch_range
from _kmeans_fast.simd.vector cimport *


cdef enum:
    BATCH_TILES = 32  # whose active groups are listed together, so that their latencies overlap
    BATCH_GROUPS = 2048
    BATCH_PAIRS = 128
    MAX_BURST_WORDS = 320  # larger tiles are prefetched during the product, a line at a time

cdef enum TileStatus:
    NOT_ENCODED
    ENCODED
    OUT_OF_RANGE

cdef struct TileState:
    float own_shift
    TileStatus status

cdef struct Workspace:
    Tile tile
    PassCounters counters
    TileEncoder encoder
    vf* unstored_tile
    int* groups  # the active groups of each tile in the batch
    int* packed_indices  # the centers of one tile's groups
    vf* sq_distances  # (center, vector)
    # The positions whose label has changed.
    Py_ssize_t n_changed
    int* changed
    # The candidates of the ambiguous rows; those of one row are consecutive.
    Py_ssize_t n_pairs
    int* pair_rows
    int* pair_labels
    double* pair_sq_distances

cdef struct SortedContext:
    const Matrix* matrix
    Quantizer quantizer
    const double* center_values
    MovingCenters centers
    GroupLayout layout
    float* group_shifts
    int* labels
    # Per position in the sorted order. The last row is repeated as padding.
    int* rows
    int* packed_indices  # of `labels`, or UNKNOWN_INDEX
    vf* upper
    # Per tile.
    Py_ssize_t n_tiles
    Py_ssize_t n_stored_tiles  # each pass encodes the later ones
    Py_ssize_t task_tiles
    Py_ssize_t tile_vectors
    TileState* states
    vf* margins
    vf* tiles
    Workspace** workspaces  # per thread


cdef inline void reset_bounds(const SortedContext* context, Py_ssize_t index) noexcept nogil:
    """Make all groups of tile `index` active."""
    cdef Py_ssize_t v, n_vectors = context.layout.n_vectors
    cdef vf* margins = context.margins + index * n_vectors
    for v in range(n_vectors):
        margins[v] = vselect(
            get_valid_lanes(v, context.layout.count), splat(-1), splat(INFINITY)
        )
    for v in range(SORTED_TILE_VECTORS):
        context.upper[index * SORTED_TILE_VECTORS + v] = splat(INFINITY)
    context.states[index].own_shift = 0


cdef inline void assign_brute_force(
    const SortedContext* context, Workspace* workspace, Py_ssize_t index
) noexcept nogil:
    cdef Py_ssize_t position, start = index * SORTED_TILE_ROWS
    reset_bounds(context, index)
    for position in range(start, min(start + SORTED_TILE_ROWS, context.matrix.n_rows)):
        context.packed_indices[position] = UNKNOWN_INDEX
        context.labels[context.rows[position]] = find_label_brute_force(
            context.matrix, context.rows[position], context.center_values, context.centers.count,
            workspace.encoder.row_buffer,
        )


cdef inline void rerank_pairs(const SortedContext* context, Workspace* workspace) noexcept nogil:
    cdef const int* rows = workspace.pair_rows
    cdef const int* labels = workspace.pair_labels
    cdef const double* sq_distances = workspace.pair_sq_distances
    cdef Py_ssize_t i, best = 0, count = workspace.n_pairs
    compute_pair_sq_distances(
        context.matrix, Pairs(count, 0, rows, labels), context.center_values,
        workspace.pair_sq_distances, workspace.encoder.row_buffer,
    )
    for i in range(1, count + 1):
        if i == count or rows[i] != rows[best]:
            context.labels[rows[best]], best = labels[best], i
        elif sq_distances[i] < sq_distances[best] or (
            sq_distances[i] == sq_distances[best] and labels[i] < labels[best]
        ):
            best = i
    workspace.counters.pairs_reranked += count
    workspace.n_pairs = 0


cdef inline void enqueue_candidates(
    const SortedContext* context, Workspace* workspace, Py_ssize_t position, float threshold,
    const int* packed_indices, Py_ssize_t count,
) noexcept nogil:
    """Queue the row at `position` with each listed center within its `threshold`."""
    cdef const float* sq_distances = <float*>workspace.sq_distances + position % SORTED_TILE_ROWS
    cdef Py_ssize_t i, n_pairs = workspace.n_pairs
    cdef int* labels = workspace.pair_labels
    if position >= context.matrix.n_rows:
        return
    for i in range(count):
        labels[n_pairs] = packed_indices[i]
        n_pairs += sq_distances[i * SORTED_TILE_ROWS] <= threshold
    for i in range(workspace.n_pairs, n_pairs):
        workspace.pair_rows[i] = context.rows[position]
        labels[i] = context.centers.labels[labels[i]]
    context.packed_indices[position], workspace.n_pairs = UNKNOWN_INDEX, n_pairs
    if n_pairs > BATCH_PAIRS:
        rerank_pairs(context, workspace)


cdef inline void select_labels(
    const SortedContext* context, Workspace* workspace, Py_ssize_t index, const int* packed_indices,
    Py_ssize_t count, vf* upper,
) noexcept nogil:
    """Queue the label changes and the ambiguous rows of the multiplied tile, and set `upper`."""
    cdef const Tile* tile = &workspace.tile
    cdef const PackedCenters* centers = &context.centers.packed
    cdef Py_ssize_t position
    cdef float[LANES] thresholds
    cdef vi nearest
    cdef mask ambiguous_mask, changed_mask
    cdef int v, lane
    for v in range(SORTED_TILE_VECTORS):
        position = index * SORTED_TILE_ROWS + v * LANES
        upper[v] = compute_upper_bound(tile, centers, v, as_float(tile.smallest[v]))
        store(thresholds, compute_filter_threshold(tile, centers, v, upper[v]))
        ambiguous_mask = less_equal(as_float(tile.second_smallest[v]), load(thresholds))
        nearest = tile.smallest[v] & splati(tile.index_mask)
        changed_mask = ALL_LANES & ~ambiguous_mask
        changed_mask &= ~equal(nearest, loadi(context.packed_indices + position))
        storei(context.packed_indices + position, nearest)
        compress_store_indices(workspace.changed + workspace.n_changed, changed_mask, position)
        workspace.n_changed += count_lanes(changed_mask)
        while ambiguous_mask:
            lane = lowest_lane(ambiguous_mask)
            ambiguous_mask &= ambiguous_mask - 1
            enqueue_candidates(
                context, workspace, position + lane, thresholds[lane], packed_indices, count
            )


cdef inline vf* get_tile(
    const SortedContext* context, Workspace* workspace, Py_ssize_t index
) noexcept nogil:
    if index < context.n_stored_tiles:
        return context.tiles + index * context.tile_vectors
    return workspace.unstored_tile


cdef inline void assign_tile(
    const SortedContext* context, Workspace* workspace, Py_ssize_t index, const int* groups,
    Py_ssize_t n_groups,
) noexcept nogil:
    cdef Tile* tile = &workspace.tile
    cdef const PackedCenters* centers = &context.centers.packed
    cdef TileState* state = context.states + index
    cdef vf* stored = get_tile(context, workspace, index)
    cdef vf* margins = context.margins + index * context.layout.n_vectors
    cdef vf[SORTED_TILE_VECTORS] upper
    cdef const int* packed_indices = groups
    cdef Py_ssize_t count = n_groups
    if state.status == NOT_ENCODED:
        state.status = OUT_OF_RANGE
        if encode_tile(
            &workspace.encoder, &context.quantizer, context.matrix,
            context.rows + index * SORTED_TILE_ROWS, stored,
        ):
            state.status = ENCODED if index < context.n_stored_tiles else NOT_ENCODED
    if state.status == OUT_OF_RANGE or not centers.is_in_range:
        assign_brute_force(context, workspace, index)
        return
    if context.layout.size > 1:
        packed_indices = workspace.packed_indices
        count = expand_groups(&context.layout, groups, n_groups, workspace.packed_indices)
    attach_tile(tile, centers, stored)
    multiply_sorted_tile(tile, centers, packed_indices, count)
    select_labels(context, workspace, index, packed_indices, count, upper)
    replace_upper_bounds(
        context.upper + index * SORTED_TILE_VECTORS, upper, margins, context.layout.n_vectors
    )
    if context.layout.size > 1:
        reduce_groups(workspace.sq_distances, count, context.layout.size)
    compute_margins(tile, centers, upper, workspace.sq_distances, groups, n_groups, <float*>margins)
    state.own_shift = 0
    workspace.counters.rows_loaded += SORTED_TILE_ROWS
    workspace.counters.pairs_filtered += SORTED_TILE_ROWS * count


cdef inline Py_ssize_t assign_batch(
    const SortedContext* context, Workspace* workspace, Py_ssize_t index, Py_ssize_t stop
) noexcept nogil:
    """Process some of tiles [index, stop), and return the index of the next."""
    cdef Py_ssize_t[BATCH_TILES + 1] indices, offsets
    cdef Py_ssize_t i, count, position, n_active = 0, n_vectors = context.layout.n_vectors
    cdef Tile* tile = &workspace.tile
    cdef vf* next_tile
    offsets[0] = 0
    while index < stop and n_active < BATCH_TILES and offsets[n_active] < BATCH_GROUPS:
        count = collect_active_groups(
            context.margins + index * n_vectors, <vf*>context.group_shifts, n_vectors,
            &context.states[index].own_shift, workspace.groups + offsets[n_active],
        )
        indices[n_active], offsets[n_active + 1] = index, offsets[n_active] + count
        n_active += count * context.layout.size > 1  # a single active center is already the label
        index += 1
    indices[n_active], workspace.n_changed = min(index, context.n_tiles - 1), 0
    for i in range(n_active):
        next_tile = get_tile(context, workspace, indices[i + 1])
        if context.tile_vectors * LANES > MAX_BURST_WORDS:
            tile.prefetch_queue.words = <float*>next_tile
            tile.prefetch_queue.next = tile.prefetch_queue.lines
        else:
            prefetch_range(next_tile, context.tile_vectors * sizeof(vf))
        assign_tile(
            context, workspace, indices[i], workspace.groups + offsets[i],
            offsets[i + 1] - offsets[i],
        )
    for i in range(workspace.n_changed):
        position = workspace.changed[i]
        if position < context.matrix.n_rows:
            context.labels[context.rows[position]] = context.centers.labels[
                context.packed_indices[position]
            ]
    return index


cdef inline void assign_tiles(void* context_pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SortedContext* context = <SortedContext*>context_pointer
    cdef Workspace* workspace = context.workspaces[thread]
    cdef Py_ssize_t index = task * context.task_tiles
    cdef Py_ssize_t stop = min(index + context.task_tiles, context.n_tiles)
    while index < stop:
        index = assign_batch(context, workspace, index, stop)
    rerank_pairs(context, workspace)


cdef inline void reset_tiles(void* context_pointer, Py_ssize_t task, int thread) noexcept nogil:
    cdef const SortedContext* context = <SortedContext*>context_pointer
    cdef Py_ssize_t index, start = task * context.task_tiles
    for index in range(start, min(start + context.task_tiles, context.n_tiles)):
        reset_bounds(context, index)
        context.states[index].status = NOT_ENCODED
