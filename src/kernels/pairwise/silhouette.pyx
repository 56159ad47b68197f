"""The silhouette's sums (Rousseeuw 1987): distances from each query to each cluster of references.

Several labelings share one pass. The references are sorted into runs that have the same label in
every labeling, and a cluster index numbers the clusters of all labelings consecutively.

In general a task compares one query tile with all references, in a private table of sums. If the
queries are the references and a table for all of them is small, the symmetric pass computes each
distance once and adds it for both rows. In both cases the shapes alone determine the order of the
additions; the numbers of threads and of lanes do not.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from _kmeans_fast.kernels.pairwise.distance_sums cimport *
from _kmeans_fast.kernels.pairwise.distances cimport compute_tile_sq_distances
from _kmeans_fast.kernels.pairwise.gram cimport *
from _kmeans_fast.kernels.pairwise.sparse_tile cimport *
from _kmeans_fast.kernels.pairwise.tile cimport *
from _kmeans_fast.kernels.sparse.matrix cimport CsrMatrix, SparseMatrix
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

import numpy as np

cnp.import_array()

cdef enum:
    # The row blocks of the symmetric pass.
    MIN_BLOCK_ROWS = 128
    MAX_BLOCK_ROWS = 1024
    TARGET_BLOCK_COUNT = 64
    WIDE_ROW_SIZE = 512  # values
    MIN_GRAM_FEATURES = 128
    # Its table may have this many clusters, or this many cells, or about the size of the data.
    SHARED_TABLE_CLUSTERS = 32
    SHARED_TABLE_CELLS = 1 << 22

cdef struct RowSet:
    Py_ssize_t n_rows
    const char* dense
    const CsrMatrix* sparse

cdef struct SumTable:
    double* sums  # [cluster index][query]
    Py_ssize_t stride

cdef struct Workspace:  # the vectors hold floats or doubles
    vf* dense_tile
    SparseTile sparse_tile
    Gram gram
    vf* sq_distances  # [reference of a chunk][vector]
    vf* reference_sums  # [reference of a block][WIDE_PARTS]
    SumTable table

cdef struct SilhouetteContext:
    RowSet queries
    RowSet references
    Py_ssize_t n_features
    bint is_sparse
    bint is_float32
    SumOptions options
    Py_ssize_t tile_rows
    Py_ssize_t n_labelings
    Py_ssize_t n_runs
    Py_ssize_t n_clusters  # of all labelings
    const Py_ssize_t* run_offsets
    const Py_ssize_t* run_clusters  # [labeling][run]: the cluster index
    const Py_ssize_t* cluster_offsets  # per labeling, its first cluster index
    const double* cluster_sizes
    const int* labels  # [labeling][query]
    double* intra_sums  # [labeling][query]
    double* nearest_means
    Workspace* workspaces  # per thread
    # For the symmetric pass.
    bint uses_gram
    double* shared_sums  # [cluster index][query]
    Py_ssize_t block_rows
    Py_ssize_t n_blocks
    Py_ssize_t round


cdef Py_ssize_t find_run(const SilhouetteContext* context, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t middle, low = 0, high = context.n_runs
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if context.run_offsets[middle] <= row else (low, middle)
    return low


cdef inline SumTable view_shared_table(
    const SilhouetteContext* context, Py_ssize_t first_query
) noexcept nogil:
    return SumTable(context.shared_sums + first_query, context.queries.n_rows)


cdef inline void add_run_sums(
    const SilhouetteContext* context, Py_ssize_t run, const double* sums, Py_ssize_t count,
    SumTable table,
) noexcept nogil:
    """Add the distances from `count` queries to `run` to the run's cluster in each labeling."""
    cdef Py_ssize_t i, query
    cdef double* cells
    for i in range(context.n_labelings):
        cells = table.sums + context.run_clusters[i * context.n_runs + run] * table.stride
        for query in range(count):
            cells[query] += sums[query]


cdef void add_tile_sums(
    const SilhouetteContext* context, Workspace* workspace, Py_ssize_t first, Py_ssize_t count,
    Py_ssize_t start, Py_ssize_t stop, SumTable table, real_vector* reference_sums,
) noexcept nogil:
    """Compare queries [first, first + count) with references [start, stop).

    Adds to `table` and, in the symmetric pass, to reference_sums[reference - start].
    """
    cdef double[TILE_ROWS] sums
    cdef real_vector tail_mask
    cdef real_vector* sq_distances = <real_vector*>workspace.sq_distances
    cdef Py_ssize_t d = context.n_features, row_bytes = d * get_float_size(real_vector is vf)
    cdef Py_ssize_t lanes = get_lane_count(real_vector is vf), n_vectors = ceil_div(count, lanes)
    cdef Py_ssize_t lane, chunk, chunk_stop, run_stop, row = start, run = find_run(context, start)
    cdef bint is_sparse = real_vector is vd and context.is_sparse
    cdef SumOptions options = context.options
    if is_sparse:
        pack_sparse_tile(&workspace.sparse_tile, first, count)
    elif real_vector is vf:
        pack_query_tile(
            workspace.dense_tile, <const float*>context.queries.dense + first * d, count, d
        )
    elif not context.uses_gram:
        pack_query_tile(
            workspace.dense_tile, <const double*>context.queries.dense + first * d, count, d
        )
    for lane in range(lanes):
        if real_vector is vf:
            (<float*>&tail_mask)[lane] = (n_vectors - 1) * lanes + lane < count
        else:
            (<double*>&tail_mask)[lane] = (n_vectors - 1) * lanes + lane < count
    zero_items(sums, TILE_ROWS)
    while row < stop:
        chunk, chunk_stop = row, min(row + CHUNK_ROWS, stop)
        if is_sparse:
            compute_sparse_tile_sq_distances(
                &workspace.sparse_tile, context.references.sparse, chunk, chunk_stop,
                <vd*>sq_distances,
            )
        elif real_vector is vd and context.uses_gram:
            expand_sq_distances(
                &workspace.gram, first, count, chunk, chunk_stop, <double*>sq_distances
            )
        else:
            compute_tile_sq_distances(
                <real_vector*>workspace.dense_tile, n_vectors,
                context.references.dense + chunk * row_bytes, chunk_stop - chunk, d, sq_distances,
                options.reproducible,
            )
        while row < chunk_stop:
            run_stop = min(chunk_stop, context.run_offsets[run + 1])
            add_distances(
                sq_distances + (row - chunk) * n_vectors, run_stop - row, sums, reference_sums,
                tail_mask, options, n_vectors,
            )
            if options.by_reference:
                reference_sums += (run_stop - row) * WIDE_PARTS
            row = run_stop
            if row == context.run_offsets[run + 1] or row == stop:
                add_run_sums(context, run, sums, count, table)
                zero_items(sums, TILE_ROWS)
                run += 1


cdef void write_results(
    const SilhouetteContext* context, Py_ssize_t first, Py_ssize_t count, SumTable table
) noexcept nogil:
    """Set `intra_sums` and `nearest_means` of queries [first, first + count); destroys `table`."""
    cdef Py_ssize_t i, query, cluster, offset
    cdef double* cells
    cdef double* nearest
    cdef double size
    for i in range(context.n_labelings):
        offset = i * context.queries.n_rows + first
        nearest = context.nearest_means + offset
        for query in range(count):
            cluster = context.cluster_offsets[i] + context.labels[offset + query]
            cells = table.sums + cluster * table.stride
            context.intra_sums[offset + query] = cells[query]
            nearest[query] = cells[query] = INFINITY
        for cluster in range(context.cluster_offsets[i], context.cluster_offsets[i + 1]):
            cells, size = table.sums + cluster * table.stride, context.cluster_sizes[cluster]
            for query in range(count if size else 0):
                nearest[query] = min(cells[query] / size, nearest[query])


cdef void process_tile(void* data, Py_ssize_t index, int thread) noexcept nogil:
    cdef const SilhouetteContext* context = <SilhouetteContext*>data
    cdef Workspace* workspace = context.workspaces + thread
    cdef SumTable table = workspace.table
    cdef Py_ssize_t first = index * context.tile_rows, stop = context.references.n_rows
    cdef Py_ssize_t count = min(context.tile_rows, context.queries.n_rows - first)
    zero_items(table.sums, table.stride * context.n_clusters)
    if context.is_float32:
        add_tile_sums(context, workspace, first, count, 0, stop, table, <vf*>NULL)
    else:
        add_tile_sums(context, workspace, first, count, 0, stop, table, <vd*>NULL)
    write_results(context, first, count, table)


cdef void add_block_sums(
    const SilhouetteContext* context, Workspace* workspace, Py_ssize_t first, Py_ssize_t start,
    real_vector* reference_sums,
) noexcept nogil:
    """Add the distances between the blocks at rows `first` and `start`, for the rows of both.

    On the diagonal (`first == start`), a segment as long as the largest tile of any instruction
    set is compared with itself and with the later rows; only the latter get `reference_sums`.
    """
    cdef Py_ssize_t n = context.queries.n_rows, run = find_run(context, first)
    cdef Py_ssize_t last = min(first + context.block_rows, n)
    cdef Py_ssize_t stop = min(start + context.block_rows, n)
    cdef Py_ssize_t row, count, part, segment_stop, mirror_start = start
    cdef Py_ssize_t max_tile_rows = 4 * WIDE_PARTS * get_lane_count(real_vector is vf)
    cdef bint is_diagonal = first == start
    cdef double[MAX_BLOCK_ROWS] sums
    while first < last:
        segment_stop = min(last, context.run_offsets[run + 1])
        if is_diagonal:
            segment_stop = min(segment_stop, first + max_tile_rows)
            start, mirror_start = first, segment_stop
        zero_vectors(reference_sums, (stop - start) * WIDE_PARTS)
        part = 0
        while first < segment_stop:
            count = min(context.tile_rows, segment_stop - first)
            add_tile_sums(
                context, workspace, first, count, start, stop, view_shared_table(context, first),
                reference_sums + part,
            )
            first += count
            part = (part + TILE_VECTORS) % WIDE_PARTS
        for row in range(mirror_start, stop):
            sums[row - mirror_start] = sum_wide_vector(reference_sums + (row - start) * WIDE_PARTS)
        add_run_sums(
            context, run, sums, stop - mirror_start, view_shared_table(context, mirror_start)
        )
        run += first == context.run_offsets[run + 1]


cdef void compare_blocks(
    const SilhouetteContext* context, Py_ssize_t block, Py_ssize_t other_block, int thread
) noexcept nogil:
    cdef Workspace* workspace = context.workspaces + thread
    cdef Py_ssize_t first = block * context.block_rows, start = other_block * context.block_rows
    if max(first, start) >= context.queries.n_rows:
        return
    cdef Gram* gram = &workspace.gram
    if context.uses_gram:
        gram.queries.start, gram.references.start = first, start
        gram.queries.stop = min(first + context.block_rows, context.queries.n_rows)
        gram.references.stop = min(start + context.block_rows, context.queries.n_rows)
        compute_gram(gram)
    if context.is_float32:
        add_block_sums(context, workspace, first, start, workspace.reference_sums)
    else:
        add_block_sums(context, workspace, first, start, <vd*>workspace.reference_sums)


cdef void process_block_pair(void* data, Py_ssize_t index, int thread) noexcept nogil:
    """Round-robin schedule: round r pairs block r with the last, and r + index with r - index.

    No block is in two tasks of a round, so they add to the shared table without locks.
    """
    cdef const SilhouetteContext* context = <SilhouetteContext*>data
    cdef Py_ssize_t last = context.n_blocks - 1
    cdef Py_ssize_t other_block = (context.round + last - index) % last if index else last
    compare_blocks(context, (context.round + index) % last, other_block, thread)


cdef void process_diagonal_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const SilhouetteContext* context = <SilhouetteContext*>data
    cdef Py_ssize_t n = context.queries.n_rows, first = min(block * context.block_rows, n)
    cdef Py_ssize_t count = min(context.block_rows, n - first)
    compare_blocks(context, block, block, thread)
    write_results(context, first, count, view_shared_table(context, first))


cdef int run_symmetric_pass(list memory, SilhouetteContext* context, int n_threads) except -1:
    cdef Py_ssize_t i, n = context.queries.n_rows
    # Packing a tile of wide rows misses the cache, which only a larger block amortizes.
    cdef Py_ssize_t min_rows = MIN_BLOCK_ROWS * (
        2 if context.uses_gram or context.n_features >= WIDE_ROW_SIZE else 1
    )
    cdef Py_ssize_t count = max(min(n // min_rows, TARGET_BLOCK_COUNT), ceil_div(n, MAX_BLOCK_ROWS))
    cdef cnp.ndarray table = np.zeros(n * context.n_clusters)
    context.shared_sums = <double*>cnp.PyArray_DATA(table)
    context.n_blocks = round_up(count, 4)  # so that a round has an even number of tasks
    context.block_rows = round_up(ceil_div(n, context.n_blocks), WIDE_PARTS * LANES)
    for i in range(n_threads if context.uses_gram else 0):
        allocate_gram(
            memory, &context.workspaces[i].gram, <const double*>context.queries.dense,
            context.n_features, context.block_rows,
        )
    for i in range(context.n_blocks - 1):
        context.round = i
        run_tasks(process_block_pair, context, context.n_blocks // 2, n_threads)
        PyErr_CheckSignals()
    return run_tasks(process_diagonal_block, context, context.n_blocks, n_threads)


cdef bint is_symmetric_pass_faster(const SilhouetteContext* context, Py_ssize_t row_size) noexcept:
    cdef Py_ssize_t n = context.references.n_rows
    cdef Py_ssize_t wide_lanes = WIDE_PARTS * get_lane_count(context.is_float32)
    return (
        n >= MIN_BLOCK_ROWS * (4 if row_size < WIDE_ROW_SIZE else 2)
        and context.n_clusters <= max(SHARED_TABLE_CLUSTERS, SHARED_TABLE_CELLS // n, row_size // 2)
        # A tile ends with its run. For long rows, that costs only the unused lanes.
        and context.n_runs * (2 * wide_lanes if row_size < 64 else wide_lanes) <= n
    )


cdef RowSet view_rows(const SilhouetteContext* context, rows) except *:
    cdef const CsrMatrix* csr
    if context.is_sparse:
        csr = (<SparseMatrix?>rows).get_csr()
        if csr.n_features != context.n_features:
            raise TypeError(f"Expected n_features={context.n_features}, got {csr.n_features}.")
        return RowSet(csr.n_rows, NULL, csr)
    cdef int dtype = cnp.NPY_FLOAT if context.is_float32 else cnp.NPY_DOUBLE
    cdef Py_ssize_t n = len(rows)
    return RowSet(n, <const char*>get_array_data(rows, dtype, n * context.n_features), NULL)


cdef int allocate_workspace(
    list memory, Workspace* workspace, const SilhouetteContext* context
) except -1:
    if context.is_sparse:
        allocate_sparse_tile(memory, &workspace.sparse_tile, context.queries.sparse)
    else:
        allocate(memory, &workspace.dense_tile, context.n_features * TILE_VECTORS)
    if context.options.by_reference:
        allocate(memory, &workspace.reference_sums, MAX_BLOCK_ROWS * WIDE_PARTS)
    else:
        workspace.table.stride = context.tile_rows
        allocate(memory, &workspace.table.sums, context.tile_rows * context.n_clusters)
    return allocate(memory, &workspace.sq_distances, CHUNK_ROWS * TILE_VECTORS)


def compute_cluster_distances(
    queries not None, cnp.ndarray labels, references not None, cnp.ndarray run_offsets,
    cnp.ndarray run_clusters, cnp.ndarray cluster_offsets, cnp.ndarray cluster_sizes, int n_threads,
    bint reproducible=True,
):
    """Return each query's summed distance to its cluster, and its minimum mean distance to another.

    `queries` (q, d) and `references` (n, d) are both float32 arrays, both float64 arrays, or both a
    SparseMatrix with sorted indices. `labels` and the results are (m, q), for m labelings;
    SilhouetteContext describes the other arrays. With `reproducible`, the results are bit-identical
    on every instruction set. O(q n d + q m n_runs).
    """
    cdef list memory = []
    cdef SilhouetteContext context
    context.is_sparse = isinstance(queries, SparseMatrix)
    context.is_float32 = not context.is_sparse and queries.dtype == np.float32
    context.n_features = (
        (<SparseMatrix>queries).csr.n_features if context.is_sparse else queries.shape[1]
    )
    context.queries = view_rows(&context, queries)
    context.references = view_rows(&context, references)
    cdef Py_ssize_t thread, q = context.queries.n_rows, n = context.references.n_rows
    cdef Py_ssize_t m = len(labels), lanes = get_lane_count(context.is_float32)
    cdef cnp.ndarray intra_sums = new_matrix(m, q, cnp.NPY_DOUBLE)
    cdef cnp.ndarray nearest_means = new_matrix(m, q, cnp.NPY_DOUBLE)
    context.tile_rows, context.n_labelings = TILE_VECTORS * lanes, m
    context.n_runs, context.n_clusters = len(run_offsets) - 1, len(cluster_sizes)
    context.run_offsets = get_intp_data(run_offsets, context.n_runs + 1)
    context.run_clusters = get_intp_data(run_clusters, m * context.n_runs)
    context.cluster_offsets = get_intp_data(cluster_offsets, m + 1)
    context.cluster_sizes = get_float64_data(cluster_sizes, context.n_clusters)
    context.labels = get_int32_data(labels, m * q)
    context.intra_sums = <double*>cnp.PyArray_DATA(intra_sums)
    context.nearest_means = <double*>cnp.PyArray_DATA(nearest_means)

    cdef Py_ssize_t row_size = context.n_features
    if context.is_sparse:
        row_size = context.references.sparse.nnz // n
    cdef bint is_symmetric = queries is references and is_symmetric_pass_faster(&context, row_size)
    context.uses_gram = is_symmetric and row_size >= MIN_GRAM_FEATURES and not (
        reproducible or context.is_sparse or context.is_float32
    )
    context.options = SumOptions(reproducible, is_symmetric)
    n_threads = choose_thread_count(n_threads, <double>q * n * (row_size + 12) / lanes)
    allocate(memory, &context.workspaces, n_threads)
    for thread in range(n_threads):
        allocate_workspace(memory, context.workspaces + thread, &context)
    if is_symmetric:
        run_symmetric_pass(memory, &context, n_threads)
    else:
        run_tasks(process_tile, &context, ceil_div(q, context.tile_rows), n_threads)
    return intra_sums, nearest_means
