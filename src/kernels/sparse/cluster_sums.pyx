"""The center update for sparse rows: float64 sums, updated only for rows that change cluster.

One task owns a cluster and adds its rows in order, so the result is independent of the number of
threads. A cluster with cancellation in its sums is recomputed. If the cancellation remains, the
cluster's radius is small relative to its norm, and a second pass corrects its mean.
"""

cimport cython
cimport numpy as cnp

from _kmeans_fast.kernels.accumulator cimport CANCELLATION_THRESHOLD, NO_LABEL
from _kmeans_fast.kernels.sparse.distance cimport compute_assigned
from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

import numpy as np

cnp.import_array()

cdef struct SparseCluster:
    double weight
    double weight_removed
    double squares  # the sum of weight * |x|^2
    double squares_added  # the same over all rows ever added
    double scatter  # the sum of weight * |x - mean|^2
    Py_ssize_t count
    bint stores_mean  # whether its row of `sums` is already divided by the weight

cdef struct SumsContext:
    const CsrMatrix* csr
    SparseCluster* clusters
    Py_ssize_t stride  # the compact columns, padded with zeros
    double* sums  # (k, stride)
    unsigned* counts  # of the entries in each sum, so that removing the last gives exactly 0
    bint is_first_update
    const int* labels
    Py_ssize_t* move_indptr  # cluster c adds or removes moves[move_indptr[c]:move_indptr[c + 1]]
    Py_ssize_t* moves
    double** buffers  # per thread, by compact column
    double* means
    double* weights
    double* weight_added


cdef void clear_cluster(const SumsContext* context, Py_ssize_t label) noexcept nogil:
    zero_items(context.clusters + label, 1)
    zero_items(context.sums + label * context.stride, context.stride)
    zero_items(context.counts + label * context.stride, context.stride)


cdef inline void accumulate_row(
    const SumsContext* context, const CsrMatrix* csr, SparseCluster* cluster, Py_ssize_t label,
    Py_ssize_t row, int sign,
) noexcept nogil:
    cdef double* sums = context.sums + label * context.stride
    cdef unsigned* counts = context.counts + label * context.stride
    cdef double weight = sign * get_csr_weight(csr, row)
    cdef Py_ssize_t entry, j
    for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
        j = csr.compact_indices[entry]
        counts[j] += sign
        sums[j] += weight * get_value(csr, entry)
        if sign < 0:
            sums[j] *= counts[j] != 0
    cluster.count += sign
    cluster.weight += weight
    cluster.squares += weight * csr.sq_norms[row]
    if sign > 0:
        cluster.squares_added += weight * csr.sq_norms[row]
    else:
        cluster.weight_removed -= weight


cdef void apply_moves(const SumsContext* context, Py_ssize_t label) noexcept nogil:
    cdef CsrMatrix csr = context.csr[0]
    cdef SparseCluster cluster = context.clusters[label]  # a local copy avoids false sharing
    cdef Py_ssize_t move, row, stop = context.move_indptr[label + 1]
    cdef size_t offset_size = sizeof(cnp.int64_t) if csr.indptr.is_int64 else sizeof(int)
    cdef double weight_added = 0
    for move in range(context.move_indptr[label], stop):
        row = context.moves[min(move + 16, stop - 1)]
        prefetch(<const char*>csr.indptr.data + row * offset_size)
        prefetch(csr.sq_norms + row)
        prefetch(context.labels + row)
        row = context.moves[min(move + 8, stop - 1)]
        prefetch_row_entries(&csr, row)
        row = context.moves[move]
        if context.labels[row] == label:
            accumulate_row(context, &csr, &cluster, label, row, 1)
            weight_added += get_csr_weight(&csr, row)
        else:
            accumulate_row(context, &csr, &cluster, label, row, -1)
    context.clusters[label], context.weight_added[label] = cluster, weight_added


cdef bint update_scatter(const SumsContext* context, Py_ssize_t label) noexcept nogil:
    """Set scatter = sum w |x|^2 - |sum w x|^2 / sum w, and return whether it is accurate."""
    cdef SparseCluster* cluster = context.clusters + label
    cdef const double* sums = context.sums + label * context.stride
    cdef Py_ssize_t j
    cdef vd total, inverse_weight = splatd(1 / cluster.weight)
    cdef VectorSum squares = zero_sum()
    for j from 0 <= j < context.stride by DOUBLE_LANES:
        total = loadd(sums + j)
        squares = add_terms(squares, total * inverse_weight * total)
    cluster.scatter = cluster.squares - reduce_sum(squares)
    return (
        cluster.weight >= CANCELLATION_THRESHOLD * cluster.weight_removed
        and cluster.scatter >= CANCELLATION_THRESHOLD * cluster.squares_added
    )


cdef void recompute_cluster(
    const SumsContext* context, Py_ssize_t label, double* residuals
) noexcept nogil:
    cdef CsrMatrix csr = context.csr[0]
    cdef SparseCluster* cluster = context.clusters + label
    cdef double* mean = context.sums + label * context.stride
    cdef Py_ssize_t row, entry, j
    clear_cluster(context, label)
    for row in range(csr.n_rows):
        if context.labels[row] == label and get_csr_weight(&csr, row) > 0:
            accumulate_row(context, &csr, cluster, label, row, 1)
    if update_scatter(context, label):
        return
    cluster.stores_mean = True
    for j in range(csr.n_compact_columns):
        mean[j] /= cluster.weight
        residuals[j] = 0
    for row in range(csr.n_rows):
        if context.labels[row] == label:
            for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
                j = csr.compact_indices[entry]
                residuals[j] += get_csr_weight(&csr, row) * (get_value(&csr, entry) - mean[j])
    # A column that is zero in some row spans the origin, and needs no correction.
    for j in range(csr.n_compact_columns):
        if context.counts[label * context.stride + j] == cluster.count:
            mean[j] += residuals[j] / cluster.weight


cdef void update_cluster(void* data, Py_ssize_t label, int thread) noexcept nogil:
    cdef const SumsContext* context = <SumsContext*>data
    cdef CsrMatrix csr = context.csr[0]
    cdef const SparseCluster* cluster = context.clusters + label
    cdef const double* sums = context.sums + label * context.stride
    cdef double* mean = context.means + label * csr.n_features
    cdef Py_ssize_t j
    if context.is_first_update:
        clear_cluster(context, label)
    context.weight_added[label] = 0
    if context.move_indptr[label] < context.move_indptr[label + 1]:
        apply_moves(context, label)
        if cluster.count == 0:
            clear_cluster(context, label)
        elif cluster.stores_mean or not update_scatter(context, label):
            recompute_cluster(context, label, context.buffers[thread])
    context.weights[label] = cluster.weight
    cdef double divisor = 1 if cluster.stores_mean or cluster.count == 0 else cluster.weight
    if csr.used_columns == NULL:
        for j in range(csr.n_features):
            mean[j] = sums[j] / divisor
    else:
        zero_items(mean, csr.n_features)
        for j in range(csr.n_compact_columns):
            mean[csr.used_columns[j]] = sums[j] / divisor


cdef double compute_inertia_from_sums(
    const SumsContext* context, Py_ssize_t label, const double* center
) noexcept nogil:
    """Return scatter + weight * |mean - center|^2. Requires that no column is omitted."""
    cdef const SparseCluster* cluster = context.clusters + label
    cdef Py_ssize_t v, d = context.csr.n_features
    cdef const vd* sums = <const vd*>(context.sums + label * context.stride)
    cdef vd diff, inverse_weight = splatd(1 / cluster.weight)
    cdef VectorSum squares = zero_sum()
    if cluster.count == 0:
        return 0
    for v in range(ceil_div(d, DOUBLE_LANES)):
        diff = sums[v] * inverse_weight - load_row_vector(center, v, d)
        squares = add_terms(squares, diff * diff)
    return cluster.scatter + cluster.weight * reduce_sum(squares)


@cython.final
cdef class SparseClusterSums:
    """SparseClusterSums(matrix, k)

    The sums of each cluster's sparse rows. An update is O(n + k d + nnz of the rows moved).
    """

    cdef SparseMatrix matrix
    cdef list memory
    cdef SumsContext context
    cdef Py_ssize_t* changed_rows
    cdef Py_ssize_t k
    cdef int n_threads
    cdef readonly cnp.ndarray labels  # those that the sums reflect

    def __init__(self, SparseMatrix matrix not None, Py_ssize_t k):
        cdef SumsContext* context = &self.context
        cdef const CsrMatrix* csr = matrix.get_csr()
        self.matrix, self.memory, self.k = matrix, [], k
        self.labels = np.full(csr.n_rows, NO_LABEL, np.int32)
        self.n_threads = choose_thread_count(matrix.n_threads, csr.nnz + k * (csr.n_features / 8.0))
        context.csr, context.is_first_update = csr, True
        context.stride = round_up(csr.n_compact_columns, CACHE_LINE // sizeof(unsigned))
        allocate(self.memory, &context.clusters, k)
        allocate(self.memory, &context.sums, k * context.stride)
        allocate(self.memory, &context.counts, k * context.stride)
        allocate(self.memory, &context.move_indptr, k + 2)
        allocate(self.memory, &context.moves, 2 * csr.n_rows)
        allocate(self.memory, &self.changed_rows, csr.n_rows)
        allocate_per_thread(self.memory, &context.buffers, self.n_threads, csr.n_compact_columns)

    cdef void sort_moves(self) noexcept:
        """Counting-sort the changed rows of positive weight by their old and new clusters."""
        cdef const int* labels = self.context.labels
        cdef int* previous_labels = <int*>cnp.PyArray_DATA(self.labels)
        cdef Py_ssize_t i, row, label, count = 0, n = self.context.csr.n_rows
        cdef Py_ssize_t* moves = self.context.moves
        cdef Py_ssize_t* changed = self.changed_rows
        cdef Py_ssize_t* cursors = self.context.move_indptr + 1
        cdef const double* weights = self.context.csr.weights
        cdef bint has_previous = not self.context.is_first_update
        for row in range(n):
            changed[count] = row
            count += (labels[row] != previous_labels[row]) & (weights == NULL or weights[row] > 0)
        zero_items(self.context.move_indptr, self.k + 2)
        for i in range(count):
            cursors[labels[changed[i]] + 1] += 1
            if has_previous:
                cursors[previous_labels[changed[i]] + 1] += 1
        for label in range(self.k):
            cursors[label + 1] += cursors[label]
        for i in range(count):
            row = changed[i]
            moves[cursors[labels[row]]] = row
            cursors[labels[row]] += 1
            if has_previous:
                moves[cursors[previous_labels[row]]] = row
                cursors[previous_labels[row]] += 1
        copy_items(previous_labels, labels, n)

    def update(self, cnp.ndarray labels):
        """See `ClusterSums.update`."""
        cdef SumsContext* context = &self.context
        cdef cnp.ndarray means = new_matrix(self.k, context.csr.n_features, cnp.NPY_DOUBLE)
        cdef cnp.ndarray weights = new_vector(self.k, cnp.NPY_DOUBLE)
        cdef cnp.ndarray weight_added = new_vector(self.k, cnp.NPY_DOUBLE)
        context.labels = get_int32_data(labels, context.csr.n_rows)
        context.means = <double*>cnp.PyArray_DATA(means)
        context.weights = <double*>cnp.PyArray_DATA(weights)
        context.weight_added = <double*>cnp.PyArray_DATA(weight_added)
        self.sort_moves()
        run_tasks(update_cluster, context, self.k, self.n_threads)
        context.is_first_update = False
        return means, weights, weight_added

    def compute_inertia(self, cnp.ndarray centers):
        """See `ClusterSums.compute_inertia`."""
        cdef const SumsContext* context = &self.context
        cdef const CsrMatrix* csr = context.csr
        if context.is_first_update:
            raise RuntimeError("update() must be called before compute_inertia().")
        cdef Py_ssize_t c, row, d = csr.n_features
        cdef const double* values = get_float64_data(centers, self.k * d)
        cdef bint from_sums = csr.used_columns == NULL
        for c in range(self.k):
            from_sums &= not context.clusters[c].stores_mean
        if from_sums:
            return np.array(
                [compute_inertia_from_sums(context, c, values + c * d) for c in range(self.k)]
            )
        cdef cnp.ndarray terms = compute_assigned(self.matrix, centers, self.labels)
        cdef double* term_data = <double*>cnp.PyArray_DATA(terms)
        for row in range(csr.n_rows if csr.weights != NULL else 0):
            term_data[row] *= csr.weights[row]
        return np.bincount(self.labels, terms, self.k)
