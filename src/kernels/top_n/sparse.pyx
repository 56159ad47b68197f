"""The n nearest centers of sparse rows, from the expanded form where that is unambiguous."""

cimport numpy as cnp
from libc.math cimport INFINITY

from _kmeans_fast.kernels.sparse.distance cimport PANEL_CENTERS, pack_center_panels
from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.kernels.sparse.norm_tree cimport *
from _kmeans_fast.kernels.sparse.product cimport (
    choose_block_rows, count_panel_vectors, multiply_rows,
)
from _kmeans_fast.kernels.top_n.ranking cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport DOUBLE_LANES, LANES

cnp.import_array()

cdef struct SearchContext:
    const CsrMatrix* csr
    NormTrees trees
    const double* panels
    Py_ssize_t block_rows
    Ranking rankings
    bint orders_by_label
    Candidates* candidates  # per thread
    double** expanded  # per thread, (row of the block, center)


cdef inline bint accept_expanded_form(
    const SearchContext* context, Py_ssize_t row, const double* expanded, Ranking ranking
) noexcept nogil:
    """Write the distances of a ranking by upper bounds, if they are accurate and in its order."""
    cdef double norm_sum, error, sq_distance, previous_upper = -INFINITY
    cdef Py_ssize_t rank
    for rank in range(ranking.size):
        sq_distance = expanded[ranking.labels[rank]]
        norm_sum = context.csr.sq_norms[row] + context.trees.sq_norms[ranking.labels[rank]]
        error = get_expanded_error(context.csr, row) * norm_sum + UNDERFLOW_ERROR
        if sq_distance < MIN_EXPANDED_FRACTION * norm_sum or sq_distance - error <= previous_upper:
            return False
        ranking.sq_distances[rank], previous_upper = sq_distance, sq_distance + error
    return True


cdef void rank_row(
    const SearchContext* context, Py_ssize_t row, const double* expanded, Candidates* candidates
) noexcept nogil:
    cdef Ranking ranking = get_row_ranking(context.rankings, row)
    cdef const double* sq_norms = context.trees.sq_norms
    cdef double relative_error = get_expanded_error(context.csr, row)
    cdef double row_error = relative_error * context.csr.sq_norms[row] + UNDERFLOW_ERROR
    cdef Py_ssize_t i, label, count = 0, k = context.trees.k
    cdef int* labels = candidates.labels
    clear_ranking(ranking)
    for label in range(k):
        offer_center(ranking, label, expanded[label] + relative_error * sq_norms[label])
    cdef double threshold = ranking.sq_distances[ranking.size - 1] + 2 * row_error
    for label in range(k):
        labels[count] = label
        count += not expanded[label] - relative_error * sq_norms[label] > threshold
    if not (
        count == ranking.size and threshold < INFINITY
        and accept_expanded_form(context, row, expanded, ranking)
    ):
        candidates.count = count
        compute_direct_sq_distances(context.csr, row, &context.trees, candidates)
        clear_ranking(ranking)
        for i in range(count):
            offer_center(ranking, labels[i], candidates.sq_distances[i])
    if context.orders_by_label:
        order_by_label(ranking)


cdef void search_block(void* context_pointer, Py_ssize_t block, int thread) noexcept nogil:
    cdef const SearchContext* context = <SearchContext*>context_pointer
    cdef const CsrMatrix* csr = context.csr
    cdef const double* sq_norms = context.trees.sq_norms
    cdef Candidates candidates = context.candidates[thread]
    cdef double[LANES * PANEL_CENTERS] dots
    cdef double* out
    cdef double sq_norm
    cdef Py_ssize_t c, first, tile, row, k = context.trees.k, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, csr.n_rows)
    for first from 0 <= first < k by PANEL_CENTERS:
        for tile from start <= tile < stop by LANES:
            multiply_rows(
                csr, tile, min(tile + LANES, stop), context.panels + first * csr.n_compact_columns,
                &dots[0], count_panel_vectors(k - first, DOUBLE_LANES),
            )
            for row in range(tile, min(tile + LANES, stop)):
                out, sq_norm = context.expanded[thread] + (row - start) * k, csr.sq_norms[row]
                for c in range(min(k - first, PANEL_CENTERS)):
                    out[first + c] = (
                        sq_norm + sq_norms[first + c] - 2 * dots[(row - tile) * PANEL_CENTERS + c]
                    )
    for row in range(start, stop):
        rank_row(context, row, context.expanded[thread] + (row - start) * k, &candidates)


def find_sparse_nearest_centers(
    SparseMatrix matrix not None, cnp.ndarray centers, Py_ssize_t n_nearest,
    cnp.ndarray sq_distances=None,
):
    """Return what `find_nearest_centers` does, and the L1 deviation. O(k (nnz + n + d))."""
    cdef list memory = []
    cdef SearchContext context
    cdef const CsrMatrix* csr = matrix.get_csr()
    cdef Py_ssize_t n = csr.n_rows, k = len(centers)
    check_nearest_count(n_nearest, k)
    cdef int n_threads = matrix.choose_threads(k)
    cdef cnp.ndarray labels = new_matrix(n, n_nearest, cnp.NPY_INT32)
    context.csr, context.orders_by_label = csr, sq_distances is None
    context.rankings = Ranking(
        n_nearest, <int*>cnp.PyArray_DATA(labels),
        get_optional_float64_data(sq_distances, n * n_nearest),
    )
    if sq_distances is None:
        allocate(memory, &context.rankings.sq_distances, n * n_nearest)
    allocate_trees(memory, &context.trees, k, csr.n_features)
    set_centers(&context.trees, centers)
    context.candidates = allocate_candidates(memory, csr, k, n_threads)
    context.block_rows = choose_block_rows(csr, k, n_threads)
    allocate_per_thread(memory, &context.expanded, n_threads, context.block_rows * k)
    run_tasks(
        build_tree, &context.trees, k,
        choose_thread_count(matrix.n_threads, k * (csr.n_features / 8.0)),
    )
    context.panels = pack_center_panels(memory, csr, &context.trees, n_threads)
    run_tasks(search_block, &context, ceil_div(n, context.block_rows), n_threads)
    return labels, matrix.l1_deviation + sum_center_norms(&context.trees)
