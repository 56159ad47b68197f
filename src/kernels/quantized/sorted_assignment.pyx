"""The exact nearest center of every row, for passes in which per-row bounds exclude little.

The rows are sorted so that each tile is near few centers, and is multiplied with only those.
"""

cimport cython
cimport numpy as cnp

from _kmeans_fast.kernels.matrix cimport Matrix, get_centers_data
from _kmeans_fast.kernels.proximity cimport sort_by_proximity
from _kmeans_fast.kernels.quantized.centers cimport (
    allocate_packed_centers, count_index_bits, require_simd_over_rows,
)
from _kmeans_fast.kernels.quantized.constants cimport WORD_BYTES
from _kmeans_fast.kernels.quantized.costs cimport estimate_sorted_cost, estimate_sorting_cost
from _kmeans_fast.kernels.quantized.encoding cimport PassCounters, QuantizedMatrix, add_counters
from _kmeans_fast.kernels.quantized.margins cimport GroupLayout
from _kmeans_fast.kernels.quantized.moving_centers cimport *
from _kmeans_fast.kernels.quantized.prefetch cimport allocate_prefetch_queue, enqueue_range
from _kmeans_fast.kernels.quantized.row_order cimport (
    UNKNOWN_INDEX, SortContext, is_sortable, sort_rows,
)
from _kmeans_fast.kernels.quantized.sorted_pass cimport *
from _kmeans_fast.kernels.quantized.sorted_tiles cimport allocate_tile_encoder, get_vector_stride
from _kmeans_fast.kernels.quantized.tile cimport Tile
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport Task, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    MAX_TASK_TILES = 256
    MARGIN_BYTES_PER_ROW = 16  # what labels, bounds, sums and the initialization leave of 64


cdef GroupLayout choose_layout(QuantizedMatrix quantized, Py_ssize_t k) noexcept:
    """Return the smallest groups whose margins fit in the memory that the tiles leave."""
    cdef const Matrix* matrix = &quantized.matrix
    cdef Py_ssize_t d = matrix.n_features, n_bytes = MARGIN_BYTES_PER_ROW
    cdef Py_ssize_t row_bytes = WORD_BYTES * get_vector_stride(&quantized.quantizer)
    if matrix.item_size == 1:  # fewer tiles are stored instead
        n_bytes += d // 8
    else:
        n_bytes += max(0, d * max(matrix.item_size, 4) - row_bytes)
    n_bytes += 64 * k * d // matrix.n_rows
    cdef Py_ssize_t size = ceil_div(k, n_bytes * SORTED_TILE_ROWS // WORD_BYTES)
    cdef Py_ssize_t count = ceil_div(k, size)
    return GroupLayout(size, count, ceil_div(count, LANES), k)


def can_sort_rows(Py_ssize_t n_rows, Py_ssize_t n_clusters):
    """Return whether a SortedAssigner supports these sizes."""
    return is_sortable(n_rows, n_clusters)


@cython.final
cdef class SortedAssigner:
    """SortedAssigner(matrix, centers, labels, bound_gaps=None)

    The labels of a QuantizedMatrix, updated in place as the centers move.

    The initial `labels` and their `bound_gaps` only decide the order of the rows, and may be
    approximate. The first pass is O(n k d). The tiles replace the rows that `matrix` stores.
    """

    cdef QuantizedMatrix quantized
    cdef list memory
    cdef list encoding_memory  # None until the first pass
    cdef SortedContext context
    cdef int n_threads
    cdef bint has_bounds
    cdef bint reverse
    cdef readonly cnp.ndarray labels
    cdef readonly double relative_cost  # of the later passes, over that of sorting and the first

    def __init__(
        self, QuantizedMatrix matrix not None, cnp.ndarray centers, cnp.ndarray labels,
        cnp.ndarray bound_gaps=None,
    ):
        cdef SortedContext* context = &self.context
        cdef Py_ssize_t i, n = matrix.matrix.n_rows, d = matrix.matrix.n_features, k = len(centers)
        cdef const double* values = get_centers_data(centers, d)
        cdef SortContext sort
        if not is_sortable(n, k):
            raise ValueError(f"can_sort_rows() is False for n_rows={n} and n_clusters={k}.")
        self.quantized, self.labels, self.memory = matrix, labels, []
        self.n_threads = matrix.choose_threads(k // 4)
        context.matrix, context.quantizer = &matrix.matrix, matrix.quantizer
        context.labels, context.layout = get_int32_data(labels, n), choose_layout(matrix, k)
        context.n_tiles = ceil_div(n, SORTED_TILE_ROWS)
        context.task_tiles = max(1, min(
            <Py_ssize_t>MAX_TASK_TILES, context.n_tiles // (8 * self.n_threads),
            (1 << 27) // (k * d),  # limits the latency of Ctrl-C
        ))
        allocate_moving_centers(self.memory, &context.centers, &context.quantizer, k)
        if context.layout.size > 1:
            sort_by_proximity(
                context.centers.labels, values, k, d, context.layout.size, matrix.n_threads
            )
        allocate(self.memory, &context.rows, (context.n_tiles + 1) * SORTED_TILE_ROWS)
        allocate(self.memory, &context.packed_indices, (context.n_tiles + 1) * SORTED_TILE_ROWS)
        sort.n_rows, sort.n_centers, sort.labels = n, k, context.labels
        sort.bound_gaps = NULL
        if bound_gaps is not None:
            sort.bound_gaps = <float*>get_array_data(bound_gaps, cnp.NPY_FLOAT32, n)
        sort.rows, sort.packed_indices = context.rows, context.packed_indices
        sort_rows(sort, context.centers.labels, matrix.n_threads)
        for i in range(n, (context.n_tiles + 1) * SORTED_TILE_ROWS):
            context.rows[i], context.packed_indices[i] = context.rows[n - 1], UNKNOWN_INDEX

    cdef int run_tile_tasks(self, Task task) except -1:
        cdef Py_ssize_t n_tasks = ceil_div(self.context.n_tiles, self.context.task_tiles)
        return run_tasks(task, &self.context, n_tasks, self.n_threads, self.reverse)

    cdef int allocate_bounds(self) except -1:
        cdef SortedContext* context = &self.context
        allocate(self.memory, &context.upper, context.n_tiles * SORTED_TILE_VECTORS)
        allocate(self.memory, &context.states, context.n_tiles)
        allocate(self.memory, &context.margins, context.n_tiles * context.layout.n_vectors)
        return allocate(self.memory, &context.group_shifts, context.layout.n_vectors * LANES)

    cdef int allocate_tiles(self) except -1:
        """Prepare for the matrix's current encoding. The bounds do not depend on it."""
        cdef SortedContext* context = &self.context
        cdef QuantizedMatrix quantized = self.quantized
        cdef Py_ssize_t i, k = context.centers.count
        cdef list memory = []
        self.encoding_memory = None
        context.quantizer = quantized.quantizer
        context.tile_vectors = SORTED_TILE_VECTORS * get_vector_stride(&context.quantizer)
        context.n_stored_tiles = min(context.n_tiles, ceil_div(quantized.count_storable_rows(
            WORD_BYTES * get_vector_stride(&context.quantizer),
            WORD_BYTES * (2 + context.layout.count // SORTED_TILE_ROWS),
        ), SORTED_TILE_ROWS))
        context.tiles = <vf*>quantized.replace_rows(
            memory, context.n_stored_tiles * context.tile_vectors * LANES
        )
        if context.margins == NULL:
            self.allocate_bounds()
        for i in range(context.n_tiles):
            context.states[i].status = NOT_ENCODED
        allocate_packed_centers(
            memory, &context.centers.packed, &context.quantizer, k, k, quantized.n_threads
        )
        require_simd_over_rows(&context.centers.packed)
        allocate_per_thread(memory, &context.workspaces, self.n_threads, 1)
        for i in range(self.n_threads):
            self.allocate_workspace(memory, context.workspaces[i])
        self.encoding_memory = memory
        return 0

    cdef int allocate_workspace(self, list owner, Workspace* workspace) except -1:
        cdef const SortedContext* context = &self.context
        cdef Tile* tile = &workspace.tile
        cdef Py_ssize_t k = context.centers.count
        allocate_tile_encoder(owner, &workspace.encoder, &context.quantizer, context.matrix)
        allocate(owner, &workspace.unstored_tile, context.tile_vectors)
        allocate(owner, &workspace.groups, BATCH_GROUPS + context.layout.count + LANES)
        allocate(owner, &workspace.packed_indices, k + context.layout.size + LANES)
        allocate(owner, &workspace.sq_distances, k * SORTED_TILE_VECTORS)
        allocate(owner, &workspace.changed, BATCH_TILES * SORTED_TILE_ROWS + LANES)
        allocate(owner, &workspace.pair_rows, BATCH_PAIRS + k)
        allocate(owner, &workspace.pair_labels, BATCH_PAIRS + k)
        allocate(owner, &workspace.pair_sq_distances, BATCH_PAIRS + k)
        allocate_prefetch_queue(owner, &tile.prefetch_queue)
        enqueue_range(&tile.prefetch_queue, context.tile_vectors * LANES)
        tile.vector_stride, tile.extra_error_per_norm = get_vector_stride(&context.quantizer), 0
        tile.index_mask, tile.out = (1 << count_index_bits(k)) - 1, workspace.sq_distances
        workspace.n_pairs = 0
        return 0

    def update(self, cnp.ndarray centers):
        """Set `labels` for `centers` (k, d)."""
        cdef SortedContext* context = &self.context
        cdef Py_ssize_t i, k = context.centers.count, size = context.layout.size
        cdef PassCounters counters = PassCounters(0, 0, 0)
        cdef double l1_deviation = 0, n_rows = context.matrix.n_rows
        context.center_values = get_float64_data(centers, k * context.matrix.n_features)
        if (
            self.encoding_memory is None
            or context.quantizer.encoding != self.quantized.quantizer.encoding
        ):
            self.allocate_tiles()
        cdef Py_ssize_t n_words = context.quantizer.n_words
        cdef bint is_first_pass = not self.has_bounds
        self.has_bounds = False  # in case of an interruption
        set_next_positions(&context.centers, context.center_values, not is_first_pass)
        zero_items(context.group_shifts, context.layout.n_vectors * LANES)
        for i in range(0 if is_first_pass else k):
            context.group_shifts[i // size] = max(
                context.group_shifts[i // size], context.centers.shifts[i]
            )
        pack_next_positions(&context.centers, count_index_bits(k))
        if is_first_pass or not context.centers.packed.is_in_range:
            self.run_tile_tasks(reset_tiles)
        for i in range(self.n_threads):
            context.workspaces[i].counters = counters
            context.workspaces[i].encoder.l1_deviation = 0
        self.run_tile_tasks(assign_tiles)
        self.has_bounds, self.reverse = True, not self.reverse
        for i in range(self.n_threads):
            add_counters(&counters, &context.workspaces[i].counters)
            l1_deviation += context.workspaces[i].encoder.l1_deviation
        if is_first_pass:
            self.quantized.l1_deviation = l1_deviation
        else:
            self.relative_cost += estimate_sorted_cost(
                n_words, counters.rows_loaded / n_rows, counters.pairs_filtered / n_rows
            ) / estimate_sorting_cost(context.matrix, n_words, k)
        self.quantized.update_encoding(&counters, 1)
