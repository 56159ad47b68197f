"""The exact nearest center of every row, by filter-and-refine on blocks of rows."""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY

from _kmeans_fast.kernels.distance cimport (
    Pairs, compute_block_inertias, compute_pair_sq_distances, get_min_block_rows,
)
from _kmeans_fast.kernels.matrix cimport Matrix, fetch_window, get_row_address, view_centers
from _kmeans_fast.kernels.quantized.block cimport (
    Block, Groups, allocate_block, collect_active_rows, scatter_active_rows,
)
from _kmeans_fast.kernels.quantized.bounds cimport (
    activate_all_rows, add_max_other_shift, update_bound_gaps,
)
from _kmeans_fast.kernels.quantized.calibration cimport estimate_offset_and_scale
from _kmeans_fast.kernels.quantized.centers cimport allocate_packed_centers, count_index_bits
from _kmeans_fast.kernels.quantized.constants cimport WORD_BYTES
from _kmeans_fast.kernels.quantized.contraction cimport (
    Contraction, contract_rows, encode_contracted_rows, find_gaps,
)
from _kmeans_fast.kernels.quantized.costs cimport *
from _kmeans_fast.kernels.quantized.encoding cimport (
    EncodingBuffers, PassCounters, QuantizedMatrix, add_counters, allocate_encoding_buffers,
    encode_rows,
)
from _kmeans_fast.kernels.quantized.filter cimport filter_active_rows
from _kmeans_fast.kernels.quantized.moving_centers cimport *
from _kmeans_fast.kernels.quantized.outliers cimport (
    assign_far_groups, assign_out_of_range_rows, rescale_far_rows,
)
from _kmeans_fast.kernels.quantized.quantizer cimport Quantizer, count_words, is_in_range
from _kmeans_fast.kernels.quantized.rerank cimport rerank_ambiguous_rows
from _kmeans_fast.kernels.quantized.row_order cimport is_sortable
from _kmeans_fast.kernels.quantized.tile cimport TILE_CENTERS
from _kmeans_fast.runtime.memory cimport (
    allocate, allocate_per_thread, ceil_div, get_float64_data, get_float_size, new_vector, round_up,
)
from _kmeans_fast.runtime.parallel cimport run_tasks
from _kmeans_fast.simd.vector cimport INT8_OFFSET, LANES

cnp.import_array()

cdef enum:
    MAX_BLOCK_ROWS = 2048
    MAX_BLOCK_BYTES = 1 << 19  # so that later steps read the rows from the L2 cache
    MAX_GROUPS = 64
    SAMPLED_ROWS = 128  # to estimate the fraction of active rows

cdef enum Output:  # of a pass, in addition to the labels
    NO_OUTPUT
    SQ_DISTANCES  # per row
    INERTIAS  # per `get_min_block_rows` rows, so that their sum is independent of the threads

cdef struct Workspace:
    Block block
    # Only for rows that the matrix does not store.
    float* words
    EncodingBuffers buffers
    double* window
    double* contracted_batch
    double l1_deviation

cdef struct AssignmentContext:
    const Matrix* matrix
    const double* centers
    Py_ssize_t block_rows
    Py_ssize_t first_block
    int* labels
    Output output
    double* out
    Workspace** workspaces  # per thread
    const float* words
    Py_ssize_t n_stored_rows
    double l1_deviation  # of `words`
    bint is_single_pass
    # Only in a single pass.
    Contraction contraction
    double max_center_norm
    # Otherwise. See Block.
    bint has_bounds
    float* bound_gap
    const float* shifts


cdef inline void start_block(
    const AssignmentContext* context, Block* block, Py_ssize_t index
) noexcept nogil:
    block.matrix, block.centers = context.matrix, context.centers
    block.start = (context.first_block + index) * context.block_rows
    block.labels = context.labels + block.start
    block.n_rows = min(context.block_rows, context.matrix.n_rows - block.start)
    block.n_vectors = ceil_div(block.n_rows, LANES)
    block.bound_gap = NULL if context.is_single_pass else context.bound_gap + block.start


cdef void assign_block(
    const AssignmentContext* context, Block* block, double l1_deviation
) noexcept nogil:
    if context.has_bounds:
        update_bound_gaps(block, context.shifts)
    else:
        activate_all_rows(block)
    if not (block.packed_centers.is_in_range and is_in_range(block.quantizer, l1_deviation)):
        assign_out_of_range_rows(block)
    if context.is_single_pass:
        assign_far_groups(block, context.max_center_norm)
    if collect_active_rows(block):
        if filter_active_rows(block):
            rerank_ambiguous_rows(block)
        scatter_active_rows(block)
    if context.output == SQ_DISTANCES:
        compute_pair_sq_distances(
            block.matrix, Pairs(block.n_rows, block.start, NULL, block.labels), block.centers,
            context.out + block.start, block.row_buffer,
        )
    elif context.output == INERTIAS:
        compute_block_inertias(
            block.matrix, block.start, block.start + block.n_rows, block.centers, context.labels,
            context.out,
        )


cdef void assign_stored_block(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const AssignmentContext* context = <AssignmentContext*>context_pointer
    cdef Block* block = &context.workspaces[thread].block
    start_block(context, block, index)
    block.words, block.prefetches_next_block = (
        context.words + block.start * block.quantizer.stride, False
    )
    assign_block(context, block, context.l1_deviation)


cdef void encode_and_assign_block(
    void* context_pointer, Py_ssize_t index, int thread
) noexcept nogil:
    cdef const AssignmentContext* context = <AssignmentContext*>context_pointer
    cdef const Matrix* matrix = context.matrix
    cdef Workspace* workspace = context.workspaces[thread]
    cdef Block* block = &workspace.block
    cdef Matrix window
    cdef double deviation
    start_block(context, block, index)
    block.words = workspace.words
    block.prefetches_next_block = matrix.row_stride > max(0, matrix.column_stride)
    block.next_block = <const float*>get_row_address(matrix, block.start + context.block_rows)
    block.next_block_stride = matrix.row_stride // WORD_BYTES
    if context.output != NO_OUTPUT:  # convert the rows once, for encoding and for the output
        window = fetch_window(matrix, block.start, block.n_rows, workspace.window)
        block.matrix = &window
    if context.contraction.n_columns:
        deviation = encode_contracted_rows(
            &context.contraction, block.quantizer, block.matrix, block.start,
            block.start + block.n_rows, &workspace.buffers, workspace.contracted_batch,
            workspace.words,
        )
    else:
        deviation = encode_rows(
            block.quantizer, block.matrix, block.start, block.start + block.n_rows, INT8_OFFSET,
            &workspace.buffers, workspace.words,
        )
        if context.is_single_pass:
            rescale_far_rows(block, workspace.words, deviation, context.max_center_norm)
    workspace.l1_deviation += deviation
    assign_block(context, block, deviation)


cdef void run_block(void* context_pointer, Py_ssize_t index, int thread) noexcept nogil:
    cdef const AssignmentContext* context = <AssignmentContext*>context_pointer
    cdef Py_ssize_t stop = (context.first_block + index + 1) * context.block_rows
    if min(stop, context.matrix.n_rows) <= context.n_stored_rows:
        assign_stored_block(context_pointer, index, thread)
    else:
        encode_and_assign_block(context_pointer, index, thread)


cdef Groups choose_groups(const Quantizer* quantizer, Py_ssize_t k) noexcept:
    """Smaller groups make re-ranking cheaper, but each costs a load of the row."""
    cdef Py_ssize_t count = min(k // (72 + 1200 // (quantizer.n_words + 4)), MAX_GROUPS)
    cdef Py_ssize_t size = round_up(ceil_div(k, max(1, count)), TILE_CENTERS)
    return Groups(ceil_div(k, size), size, k, count_index_bits(size))


cdef Py_ssize_t choose_block_rows(QuantizedMatrix quantized, Py_ssize_t k, int n_threads) noexcept:
    cdef const Matrix* matrix = &quantized.matrix
    cdef Py_ssize_t n = round_up(matrix.n_rows, LANES), min_rows = get_min_block_rows(matrix)
    cdef Py_ssize_t row_bytes = WORD_BYTES * quantized.quantizer.stride
    if not quantized.stores_rows:
        row_bytes += get_float_size(matrix.is_float32) * matrix.n_features
    cdef Py_ssize_t max_rows = max(min_rows, min(
        <Py_ssize_t>MAX_BLOCK_ROWS, MAX_BLOCK_BYTES // row_bytes,
        (1 << 31) // (k * matrix.n_features),  # limits the latency of Ctrl-C
    ))
    # Blocks of equal size, and equally many per thread.
    return round_up(ceil_div(n, round_up(ceil_div(n, max_rows), n_threads)), min_rows)


@cython.final
cdef class QuantizedAssigner:
    """QuantizedAssigner(matrix, n_clusters)

    The labels of a QuantizedMatrix, updated as the centers move. A pass is O(n k d) at worst.
    Memory is O(n) for the bounds, plus O(k d).
    """

    cdef QuantizedMatrix quantized
    cdef list memory  # for the current encoding
    cdef bint is_allocated
    cdef Quantizer quantizer  # the matrix's, recalibrated if there is a contraction
    cdef MovingCenters centers
    cdef double* contracted_centers
    cdef Groups groups
    cdef AssignmentContext context
    cdef int n_threads
    cdef bint reverse
    cdef double excess_cost  # per row: what a SortedAssigner would have saved so far
    cdef readonly cnp.ndarray labels
    cdef readonly cnp.ndarray bound_gaps  # None in a single pass

    def __init__(self, QuantizedMatrix matrix not None, Py_ssize_t n_clusters):
        cdef Py_ssize_t n = matrix.matrix.n_rows
        self.quantized, self.groups.n_centers = matrix, n_clusters
        self.labels = new_vector(round_up(n, LANES), cnp.NPY_INT32)[:n]
        self.context.matrix, self.context.is_single_pass = &matrix.matrix, matrix.is_single_pass
        self.context.labels = <int*>cnp.PyArray_DATA(self.labels)
        if not matrix.is_single_pass:
            self.bound_gaps = new_vector(round_up(n, LANES), cnp.NPY_FLOAT32)[:n]
            self.context.bound_gap = <float*>cnp.PyArray_DATA(self.bound_gaps)

    cdef bint is_stale(self) noexcept:
        return not self.is_allocated or self.quantizer.encoding != self.quantized.quantizer.encoding

    cdef int contract_centers(self, const double* centers) except -1:
        """Set the contraction for `centers`. If there is one, calibrate on its result."""
        cdef Contraction* contraction = &self.context.contraction
        cdef Py_ssize_t k = self.groups.n_centers, d = self.quantizer.n_features
        cdef Matrix matrix = view_centers(centers, k, d)
        find_gaps(contraction, self.context.matrix, centers, k)
        if contraction.n_columns:
            allocate(self.memory, &self.contracted_centers, k * d)
            contract_rows(contraction, &matrix, 0, k, self.contracted_centers)
            matrix = view_centers(self.contracted_centers, k, d)
            estimate_offset_and_scale(self.memory, &self.quantizer, &matrix, False)
        return 0

    cdef int allocate_tables(self, const double* centers) except -1:
        """Allocate all tables for the matrix's current encoding."""
        cdef QuantizedMatrix quantized = self.quantized
        cdef AssignmentContext* context = &self.context
        cdef Py_ssize_t thread, k = self.groups.n_centers
        self.memory, self.is_allocated, context.has_bounds = [], False, False
        quantized.store_rows()
        self.memory.append(quantized.row_memory)
        self.n_threads = quantized.choose_threads(k)
        context.block_rows = choose_block_rows(quantized, k, self.n_threads)
        self.quantizer = quantized.quantizer
        self.groups = choose_groups(&self.quantizer, k)
        if context.is_single_pass:
            self.contract_centers(centers)
        allocate_moving_centers(self.memory, &self.centers, &self.quantizer, k)
        allocate_packed_centers(
            self.memory, &self.centers.packed, &self.quantizer, k, min(self.groups.size, k),
            quantized.n_threads,
        )
        context.words, context.n_stored_rows = quantized.rows.words, quantized.n_stored_rows
        context.l1_deviation, context.shifts = quantized.l1_deviation, self.centers.shifts
        allocate_per_thread(self.memory, &context.workspaces, self.n_threads, 1)
        for thread in range(self.n_threads):
            self.allocate_workspace(context.workspaces[thread])
        self.is_allocated = True
        return 0

    cdef int allocate_workspace(self, Workspace* workspace) except -1:
        cdef const Matrix* matrix = self.context.matrix
        cdef Block* block = &workspace.block
        cdef Py_ssize_t n_rows = self.context.block_rows
        block.quantizer, block.groups = &self.quantizer, self.groups
        block.packed_centers, workspace.window = &self.centers.packed, NULL
        allocate_block(self.memory, block, n_rows)
        block.max_upper = INFINITY
        if self.context.contraction.n_columns:
            block.max_upper = 0.99 * self.context.contraction.margin * self.quantizer.scale
            allocate(
                self.memory, &workspace.contracted_batch,
                self.quantizer.batch_rows * matrix.n_features,
            )
        if not self.quantized.stores_rows:
            allocate(self.memory, &workspace.words, count_words(block.quantizer, n_rows))
            allocate_encoding_buffers(self.memory, &workspace.buffers, block.quantizer, matrix)
            if matrix.convert != NULL:
                allocate(self.memory, &workspace.window, n_rows * matrix.n_features)
        return 0

    cdef void move_centers(self, const double* centers) noexcept:
        if self.context.contraction.n_columns:
            centers = self.contracted_centers
        set_next_positions(&self.centers, centers, self.context.has_bounds)
        if self.context.has_bounds:
            add_max_other_shift(self.centers.shifts, self.groups.n_centers)

    cdef int pack_centers(self, const double* centers) except -1:
        cdef AssignmentContext* context = &self.context
        pack_next_positions(&self.centers, self.groups.index_bits)
        if context.contraction.n_columns:
            self.centers.packed.base_quantization_error += (
                context.contraction.rounding_error * self.quantizer.scale
            )
        if context.is_single_pass:  # the pass adds the deviation of the rows
            self.quantized.l1_deviation = self.centers.exclusion.l1_deviation
        context.centers, context.max_center_norm = centers, self.centers.exclusion.max_norm
        return 0

    cdef bint is_sorting_faster(self) noexcept:
        """Return whether a SortedAssigner is likely to repay its setup.

        As in the ski rental problem, past losses predict later ones; here by half, since a run
        with few active rows tends to end soon.
        """
        cdef const AssignmentContext* context = &self.context
        cdef Py_ssize_t i, row, n = context.matrix.n_rows, k = self.groups.n_centers
        if not (context.has_bounds and n > 2 * SAMPLED_ROWS and is_sortable(n, k)):
            return False
        cdef Py_ssize_t n_words = self.quantizer.n_words
        cdef double active_fraction = 0
        for i in range(SAMPLED_ROWS):
            row = i * n // SAMPLED_ROWS
            active_fraction += context.bound_gap[row] <= context.shifts[context.labels[row]]
        active_fraction /= SAMPLED_ROWS
        cdef double pass_cost = estimate_unsorted_cost(n_words, k, active_fraction)
        cdef double sorted_cost = estimate_sorted_cost(
            n_words, 1, min(k, 3 + active_fraction * (4 + 0.12 * k))
        )
        cdef double setup_cost = estimate_sorting_cost(context.matrix, n_words, k)
        cdef double n_passes = 1 + 3 * active_fraction * active_fraction  # far from convergence
        if setup_cost - pass_cost <= self.excess_cost / 2 + n_passes * (pass_cost - sorted_cost):
            return True
        self.excess_cost = max(0.0, self.excess_cost + pass_cost - sorted_cost)
        return False

    cdef int run_blocks(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t n_blocks) except -1:
        cdef QuantizedMatrix quantized = self.quantized
        cdef Workspace** workspaces = self.context.workspaces
        cdef PassCounters counters = PassCounters(0, 0, 0)
        cdef int thread
        for thread in range(self.n_threads):
            workspaces[thread].block.counters, workspaces[thread].l1_deviation = counters, 0
        self.context.first_block = first
        run_tasks(run_block, &self.context, stop - first, self.n_threads, self.reverse)
        for thread in range(self.n_threads):
            add_counters(&counters, &workspaces[thread].block.counters)
            if quantized.is_single_pass:
                quantized.l1_deviation += workspaces[thread].l1_deviation
        if not quantized.is_single_pass or stop < n_blocks:
            quantized.update_encoding(&counters, <double>(stop - first) / n_blocks)
        return 0

    cdef bint run_pass(
        self, cnp.ndarray centers, Output output, double* out, bint may_decline=False
    ) except -1:
        cdef AssignmentContext* context = &self.context
        cdef const double* values = get_float64_data(
            centers, self.groups.n_centers * context.matrix.n_features
        )
        if self.is_stale() or context.is_single_pass:  # a contraction depends on the centers
            self.allocate_tables(values)
        self.move_centers(values)
        if may_decline and self.is_sorting_faster():
            return False
        self.pack_centers(values)
        context.output, context.out = output, out
        cdef Py_ssize_t n_probed = 0, n_blocks = ceil_div(context.matrix.n_rows, context.block_rows)
        if not context.has_bounds and n_blocks > 4 * self.n_threads:
            # An encoding that is too coarse is very slow, so test it on a few blocks first.
            n_probed = self.n_threads
            self.run_blocks(0, n_probed, n_blocks)
            if self.is_stale():
                return self.run_pass(centers, output, out)
        self.run_blocks(n_probed, n_blocks, n_blocks)
        context.has_bounds = not context.is_single_pass
        self.reverse = context.has_bounds and not self.reverse
        return True

    def try_update(self, cnp.ndarray centers):
        """Like `update`, but return False and change nothing if a SortedAssigner should go on."""
        return self.run_pass(centers, NO_OUTPUT, NULL, True)

    def update(self, cnp.ndarray centers, cnp.ndarray sq_distances=None):
        """Set `labels` for `centers` (k, d), and write `sq_distances` (n,) if it is given."""
        if sq_distances is None:
            self.run_pass(centers, NO_OUTPUT, NULL)
        else:
            self.run_pass(
                centers, SQ_DISTANCES, get_float64_data(sq_distances, self.context.matrix.n_rows)
            )

    def compute_inertia(self, cnp.ndarray centers):
        """Set `labels` for `centers` (k, d), and return the weighted sum of squared distances."""
        if not self.context.is_single_pass:
            raise TypeError(
                "compute_inertia() requires a QuantizedMatrix created with `centers`; "
                "otherwise use ClusterSums.compute_inertia()."
            )
        cdef const Matrix* matrix = self.context.matrix
        inertias = new_vector(ceil_div(matrix.n_rows, get_min_block_rows(matrix)), cnp.NPY_DOUBLE)
        self.run_pass(centers, INERTIAS, <double*>cnp.PyArray_DATA(inertias))
        return float(inertias.sum())
