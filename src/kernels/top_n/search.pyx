"""The exact n nearest centers of every row, by filter-and-refine on blocks of rows."""

cimport numpy as cnp
from libc.math cimport sqrt

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.matrix cimport Matrix, fetch_window, get_centers_data, get_row_address
from _kmeans_fast.kernels.quantized.centers cimport (
    PackedCenters, allocate_packed_centers, pack_centers,
)
from _kmeans_fast.kernels.quantized.constants cimport ROUND_UP, UNDERFLOW_MARGIN
from _kmeans_fast.kernels.quantized.encoding cimport (
    EncodingBuffers, PassCounters, QuantizedMatrix, add_counters, allocate_encoding_buffers,
    encode_rows,
)
from _kmeans_fast.kernels.quantized.microkernel cimport compute_approx_sq_distances
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer, count_words, is_in_range
from _kmeans_fast.kernels.quantized.tile cimport (
    CENTER_BATCH, INDEX_PADDING, Tile, allocate_tile, compute_filter_threshold, get_valid_lanes,
    load_tile, pad_row_indices,
)
from _kmeans_fast.kernels.top_n.ranking cimport *
from _kmeans_fast.kernels.top_n.shortlist cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 64  # share each batch of centers while it is cached; a multiple of TILE_ROWS
    TASK_WORK = 1 << 22  # multiply-adds
    MAX_KEYED_CENTERS = 1 << 23  # labels must fit in the significand of a key
    PREFETCH_BYTES = 512
    MIN_READS_PER_FLOAT32_CENTER = 8  # that pay for its copy

cdef struct Workspace:
    Tile* tiles
    Shortlist* shortlists  # per vector of rows
    int* row_indices
    float* words
    EncodingBuffers buffers
    double* converted
    Matrix window  # the rows of the block
    mask* lane_masks  # per candidate of a shortlist, the rows that need its exact distance
    int* labels  # one row's such candidates
    double* row  # the one that is being ranked
    PassCounters counters
    double l1_deviation

cdef struct SearchContext:
    const Matrix* matrix
    const Quantizer* quantizer
    const double* centers
    float* float32_centers  # NULL, or the same values in half the cache
    PackedCenters packed_centers
    Py_ssize_t start  # the rows of the current parallel loop
    Py_ssize_t stop
    Py_ssize_t task_rows
    Ranking rankings  # of row 0
    Workspace** workspaces  # per thread


cdef inline void load_row(const Workspace* workspace, Py_ssize_t row) noexcept nogil:
    cdef const void* values = get_row_address(&workspace.window, row)
    cdef double* out = workspace.row
    cdef Py_ssize_t j, d = workspace.window.n_features
    if workspace.window.is_float32:
        for j in range(d):
            out[j] = (<const float*>values)[j]
    else:
        copy_items(out, <const double*>values, d)


cdef inline double compute_exact_sq_distance(
    const SearchContext* context, const Workspace* workspace, int label
) noexcept nogil:
    cdef Py_ssize_t d = workspace.window.n_features
    if context.float32_centers != NULL:
        return compute_sq_distance(context.float32_centers + label * d, workspace.row, d)
    return compute_sq_distance(context.centers + label * d, workspace.row, d)


cdef inline void prefetch_center(const SearchContext* context, int label) noexcept nogil:
    """Prefetch the start of a center; the hardware continues."""
    cdef Py_ssize_t d = context.matrix.n_features
    cdef const void* center = context.centers + label * d
    if context.float32_centers != NULL:
        center = context.float32_centers + label * d
    prefetch_range(center, min(d * sizeof(float), <size_t>PREFETCH_BYTES))


cdef void rank_brute_force(
    const SearchContext* context, Workspace* workspace, Py_ssize_t row
) noexcept nogil:
    cdef Ranking ranking = get_row_ranking(context.rankings, row)
    cdef int label
    clear_ranking(ranking)
    load_row(workspace, row)
    for label in range(context.packed_centers.n_centers):
        offer_center(ranking, label, compute_exact_sq_distance(context, workspace, label))
    workspace.counters.pairs_reranked += context.packed_centers.n_centers


cdef inline void rank_keys(
    const SearchContext* context, Workspace* workspace, const Shortlist* shortlist,
    Py_ssize_t start, Py_ssize_t n_rows,
) noexcept nogil:
    """Fill the rankings of `n_rows` from `start` with the centers of their smallest keys."""
    cdef const int* keys = <const int*>shortlist.keys
    cdef Py_ssize_t lane, rank
    cdef Ranking ranking
    cdef int label
    cdef double sq_distance
    for lane in range(n_rows):
        ranking = get_row_ranking(context.rankings, start + lane)
        load_row(workspace, start + lane)
        for rank in range(ranking.size):
            if lane + 1 < n_rows:
                prefetch_center(context, keys[rank * LANES + lane + 1] & shortlist.label_mask)
            label = keys[rank * LANES + lane] & shortlist.label_mask
            sq_distance = compute_exact_sq_distance(context, workspace, label)
            insert_center(ranking, rank, label, sq_distance)


cdef inline void rank_other_candidates(
    const SearchContext* context, Workspace* workspace, const Shortlist* shortlist,
    const Tile* tile, int v, Py_ssize_t start, mask rows,
) noexcept nogil:
    """Offer to the rankings of `rows` each other center that may precede their last entry."""
    cdef Py_ssize_t i, last = context.rankings.size - 1
    cdef float[LANES] radii
    cdef vi key, last_key = shortlist.keys[last]
    cdef mask remaining
    cdef int lane, label
    cdef double sq_distance
    for lane in range(LANES):
        sq_distance = 0
        if rows >> lane & 1:
            sq_distance = get_row_ranking(context.rankings, start + lane).sq_distances[last]
        radii[lane] = <float>(sqrt(sq_distance) * context.quantizer.scale + UNDERFLOW_MARGIN)
    cdef vf threshold = compute_filter_threshold(
        tile, &context.packed_centers, v, load(radii) * splat(ROUND_UP)
    )
    cdef Py_ssize_t count, n_kept = 0
    for i in range(shortlist.n_candidates):  # branchless, because the comparison is unpredictable
        label = shortlist.labels[i]
        key = make_key(shortlist.sq_distances[i], label, shortlist.label_mask)
        remaining = rows & less_equal(shortlist.sq_distances[i], threshold)
        remaining &= ~equal(imin(key, last_key), key)
        shortlist.labels[n_kept], workspace.lane_masks[n_kept] = label, remaining
        n_kept += remaining != 0
    while rows:
        lane, count = lowest_lane(rows), 0
        rows &= rows - 1
        for i in range(n_kept):
            workspace.labels[count] = shortlist.labels[i]
            count += workspace.lane_masks[i] >> lane & 1
        if count:
            prefetch_center(context, workspace.labels[0])
            load_row(workspace, start + lane)
        for i in range(count):
            prefetch_center(context, workspace.labels[min(i + 1, count - 1)])
            sq_distance = compute_exact_sq_distance(context, workspace, workspace.labels[i])
            offer_center(
                get_row_ranking(context.rankings, start + lane), workspace.labels[i], sq_distance
            )
        workspace.counters.pairs_reranked += count


cdef inline void rank_vector(
    const SearchContext* context, Workspace* workspace, const Shortlist* shortlist,
    const Tile* tile, int v, Py_ssize_t start, Py_ssize_t n_rows,
) noexcept nogil:
    """Write the results of the first LANES of `n_rows` rows from `start`."""
    cdef Py_ssize_t size = context.rankings.size
    cdef mask ambiguous_rows = get_valid_lanes(0, n_rows) & less_equal(
        get_key_floor(shortlist, size),
        compute_rank_threshold(shortlist, tile, &context.packed_centers, v, size - 1),
    )
    rank_keys(context, workspace, shortlist, start, min(n_rows, <Py_ssize_t>LANES))
    if ambiguous_rows:
        rank_other_candidates(context, workspace, shortlist, tile, v, start, ambiguous_rows)


cdef void filter_block(
    const SearchContext* context, Workspace* workspace, Py_ssize_t n_rows
) noexcept nogil:
    """Fill the shortlists of the `n_rows` encoded rows."""
    cdef const PackedCenters* centers = &context.packed_centers
    cdef Py_ssize_t i, first, count, n_tiles = ceil_div(n_rows, TILE_ROWS)
    cdef Tile* tile
    cdef int v
    for i from 0 <= i < n_rows by LANES:
        storei(workspace.row_indices + i, lane_indices() + splati(i))
        clear_shortlist(workspace.shortlists + i // LANES)
    pad_row_indices(workspace.row_indices, n_rows)
    for i in range(n_tiles):
        load_tile(
            workspace.tiles + i, centers, workspace.words, context.quantizer.stride,
            workspace.row_indices + i * TILE_ROWS, n_rows - i * TILE_ROWS,
        )
    for first from 0 <= first < centers.n_centers by CENTER_BATCH:
        count = min(centers.n_centers - first, CENTER_BATCH)
        for i in range(n_tiles):
            tile = workspace.tiles + i
            compute_approx_sq_distances(tile, centers, first, count)
            for v in range(tile.n_vectors):
                update_shortlist(
                    workspace.shortlists + i * TILE_VECTORS + v, tile, centers, v, first, count
                )
    workspace.counters.pairs_filtered += n_rows * centers.n_centers


cdef void search_block(
    const SearchContext* context, Workspace* workspace, Py_ssize_t start, Py_ssize_t n_rows
) noexcept nogil:
    cdef Py_ssize_t i
    workspace.window = fetch_window(context.matrix, start, n_rows, workspace.converted)
    cdef double deviation = encode_rows(
        context.quantizer, &workspace.window, start, start + n_rows, INT8_OFFSET,
        &workspace.buffers, workspace.words,
    )
    workspace.l1_deviation += deviation
    if context.packed_centers.is_in_range and is_in_range(context.quantizer, deviation):
        filter_block(context, workspace, n_rows)
        for i from 0 <= i < n_rows by LANES:
            rank_vector(
                context, workspace, workspace.shortlists + i // LANES,
                workspace.tiles + i // TILE_ROWS, i // LANES % TILE_VECTORS, start + i, n_rows - i,
            )
    else:
        for i in range(start, start + n_rows):
            rank_brute_force(context, workspace, i)


cdef void search_blocks(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const SearchContext* context = <SearchContext*>context_pointer
    cdef Py_ssize_t row, start = context.start + index * context.task_rows
    cdef Py_ssize_t stop = min(start + context.task_rows, context.stop)
    for row from start <= row < stop by BLOCK_ROWS:
        search_block(context, context.workspaces[thread], row, min(stop - row, BLOCK_ROWS))


cdef int allocate_workspace(
    list owner, Workspace* workspace, const SearchContext* context
) except -1:
    cdef const Matrix* matrix = context.matrix
    cdef Py_ssize_t i, n_rows = min(matrix.n_rows, BLOCK_ROWS), size = context.rankings.size
    allocate(owner, &workspace.tiles, ceil_div(n_rows, TILE_ROWS))
    for i in range(ceil_div(n_rows, TILE_ROWS)):
        allocate_tile(owner, workspace.tiles + i, &context.packed_centers)
    allocate(owner, &workspace.shortlists, ceil_div(n_rows, LANES))
    for i in range(ceil_div(n_rows, LANES)):
        allocate_shortlist(owner, workspace.shortlists + i, size, context.packed_centers.n_centers)
    allocate(owner, &workspace.row_indices, n_rows + INDEX_PADDING)
    allocate(owner, &workspace.words, count_words(context.quantizer, n_rows))
    allocate(owner, &workspace.converted, n_rows * matrix.n_features * (matrix.convert != NULL))
    allocate(owner, &workspace.lane_masks, context.packed_centers.n_centers)
    allocate(owner, &workspace.labels, context.packed_centers.n_centers)
    allocate(owner, &workspace.row, matrix.n_features)
    return allocate_encoding_buffers(owner, &workspace.buffers, context.quantizer, matrix)


cdef int search_rows(SearchContext* context, QuantizedMatrix quantized, Py_ssize_t k) except -1:
    """Search from row `context.start` on, until the end or a change of the encoding."""
    cdef list memory = []
    cdef PackedCenters* centers = &context.packed_centers
    cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
    cdef int thread, n_threads = quantized.choose_threads(k)
    allocate_packed_centers(memory, centers, context.quantizer, k, k, quantized.n_threads)
    pack_centers(centers, context.centers, 0)
    centers.is_in_range = centers.is_in_range and k <= MAX_KEYED_CENTERS
    quantized.l1_deviation += centers.encoded.l1_deviation
    allocate_per_thread(memory, &context.workspaces, n_threads, 1)
    for thread in range(n_threads):
        allocate_workspace(memory, context.workspaces[thread], context)
    context.task_rows = BLOCK_ROWS * max(
        1, min(TASK_WORK // (k * (d + 16)), n // (8 * n_threads)) // BLOCK_ROWS
    )
    # An encoding that is too coarse is very slow, so test it on a few tasks first.
    context.stop = min(n, context.start + n_threads * context.task_rows)
    cdef PassCounters counters
    while context.start < n and centers.encoded.quantizer.encoding == context.quantizer.encoding:
        zero_items(&counters, 1)
        for thread in range(n_threads):
            context.workspaces[thread].counters = counters
            context.workspaces[thread].l1_deviation = 0
        run_tasks(
            search_blocks, context, ceil_div(context.stop - context.start, context.task_rows),
            n_threads,
        )
        for thread in range(n_threads):
            add_counters(&counters, &context.workspaces[thread].counters)
            quantized.l1_deviation += context.workspaces[thread].l1_deviation
        if context.stop < n:
            quantized.update_encoding(&counters, <double>(context.stop - context.start) / n)
        context.start, context.stop = context.stop, n
    return 0


cdef float* downcast_centers(list owner, const double* centers, Py_ssize_t size) except? NULL:
    """Return a float32 copy, or NULL if that would round a value."""
    cdef float* copy
    cdef Py_ssize_t i
    cdef bint is_exact = True
    allocate(owner, &copy, size)
    for i in range(size):
        copy[i] = <float>centers[i]
        is_exact &= copy[i] == centers[i]
    return copy if is_exact else NULL


def find_nearest_centers(
    QuantizedMatrix matrix not None, cnp.ndarray centers, Py_ssize_t n_nearest,
    cnp.ndarray sq_distances=None,
):
    """Return the labels (n, n_nearest) of each row's nearest `centers`, with the nearest first.

    With `sq_distances` (n, n_nearest), which is filled, the others are in order of distance, and
    otherwise of label. `matrix` must have been created with `centers`. O(n k (d + n_nearest)).
    """
    cdef SearchContext context
    cdef Py_ssize_t n = matrix.matrix.n_rows, k = len(centers)
    check_nearest_count(n_nearest, k)
    if matrix.stores_rows:
        raise TypeError("find_nearest_centers() requires a QuantizedMatrix created with `centers`.")
    cdef cnp.ndarray labels = new_matrix(n, n_nearest, cnp.NPY_INT32)
    context.matrix, context.quantizer = &matrix.matrix, &matrix.quantizer
    context.centers = get_centers_data(centers, matrix.matrix.n_features)
    cdef list memory = []
    context.float32_centers, context.start, matrix.l1_deviation = NULL, 0, 0
    if n * n_nearest >= MIN_READS_PER_FLOAT32_CENTER * k:
        context.float32_centers = downcast_centers(memory, context.centers, centers.size)
    context.rankings = Ranking(
        n_nearest, <int*>cnp.PyArray_DATA(labels),
        get_optional_float64_data(sq_distances, n * n_nearest),
    )
    if sq_distances is None:
        allocate(memory, &context.rankings.sq_distances, n * n_nearest)
    while context.start < n:
        search_rows(&context, matrix, k)
    if sq_distances is None:
        labels[:, 1:].sort(axis=1)
    return labels
