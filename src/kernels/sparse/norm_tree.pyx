"""Construction and traversal of the centers' summation trees."""

cimport numpy as cnp
from libc.math cimport sqrt

from _kmeans_fast.kernels.distance cimport (
    PAIRWISE_BLOCK, compute_block_sq_distance, get_left_length,
)
from _kmeans_fast.kernels.sparse.matrix cimport get_row_nnz
from _kmeans_fast.runtime.memory cimport (
    allocate, get_array_data, get_float_size, prefetch_range, zero_items,
)

cnp.import_array()

cdef enum:
    MIN_BLOCK = PAIRWISE_BLOCK // 2
    MAX_TREE_DEPTH = 32
    PREFETCH_BYTES = 4096

cdef double[PAIRWISE_BLOCK] ZEROS


cdef inline size_t get_node_index(size_t start, size_t length) noexcept nogil:
    """Leaves get even indices from their start, and inner nodes odd ones from their split."""
    if length <= PAIRWISE_BLOCK:
        return 2 * (start // MIN_BLOCK)
    return 2 * ((start + get_left_length(length)) // MIN_BLOCK) - 1


cdef int allocate_trees(list memory, NormTrees* trees, Py_ssize_t k, Py_ssize_t d) except -1:
    trees.k, trees.n_features, trees.n_nodes = k, d, 2 * (d // MIN_BLOCK) + 1
    allocate(memory, &trees.sq_norms, k)
    return allocate(memory, &trees.nodes, k * trees.n_nodes)


cdef Candidates* allocate_candidates(
    list memory, const CsrMatrix* csr, Py_ssize_t k, int n_threads
) except NULL:
    cdef Candidates* candidates = NULL
    cdef int thread
    allocate(memory, &candidates, n_threads)
    for thread in range(n_threads):
        allocate(memory, &candidates[thread].labels, k)
        allocate(memory, &candidates[thread].sq_distances, k * MAX_TREE_DEPTH)
        allocate(memory, &candidates[thread].entries, csr.max_row_nnz)
    return candidates


cdef int set_centers(NormTrees* trees, cnp.ndarray centers) except -1:
    trees.is_float32 = centers is not None and cnp.PyArray_TYPE(centers) == cnp.NPY_FLOAT
    trees.centers = get_array_data(
        centers, cnp.NPY_FLOAT if trees.is_float32 else cnp.NPY_DOUBLE, trees.k * trees.n_features
    )
    return 0


cdef inline double compute_leaf(
    const NormTrees* trees, Py_ssize_t label, Py_ssize_t start, const double* block,
    Py_ssize_t length,
) noexcept nogil:
    """Return the squared distance of `block` to a center's columns [start, start + length)."""
    cdef Py_ssize_t index = label * trees.n_features + start
    if trees.is_float32:
        return compute_block_sq_distance(<const float*>trees.centers + index, block, length)
    return compute_block_sq_distance(<const double*>trees.centers + index, block, length)


cdef double build_subtree(
    const NormTrees* trees, Py_ssize_t label, Py_ssize_t start, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t left = get_left_length(length)
    cdef Py_ssize_t item_size = get_float_size(trees.is_float32)
    cdef size_t address = <size_t>trees.centers + (label * trees.n_features + start) * item_size
    cdef double total
    if length <= PAIRWISE_BLOCK:
        prefetch_range(<const void*>(address + PREFETCH_BYTES), length * item_size)
        total = compute_leaf(trees, label, start, ZEROS, length)
    else:
        total = build_subtree(trees, label, start, left)
        total += build_subtree(trees, label, start + left, length - left)
    trees.nodes[label * trees.n_nodes + get_node_index(start, length)] = total
    return total


cdef void build_tree(void* data, Py_ssize_t label, int thread) noexcept nogil:
    cdef const NormTrees* trees = <NormTrees*>data
    trees.sq_norms[label] = build_subtree(trees, label, 0, trees.n_features)


cdef double sum_center_norms(const NormTrees* trees) noexcept nogil:
    cdef Py_ssize_t label
    cdef double total = 0
    for label in range(trees.k):
        total += sqrt(trees.sq_norms[label])
    return total


cdef void evaluate_leaf(
    const NormTrees* trees, const Candidates* candidates, const Entry* entries, Py_ssize_t nnz,
    Py_ssize_t start, Py_ssize_t length, double* out,
) noexcept nogil:
    cdef double[PAIRWISE_BLOCK] block
    cdef const double* nodes = trees.nodes + get_node_index(start, length)
    cdef Py_ssize_t i, label
    cdef double sq_norm = -1
    zero_items(&block[0], PAIRWISE_BLOCK)
    for i in range(nnz):
        block[entries[i].column - start] = entries[i].value
    for i in range(candidates.count):
        label = candidates.labels[i]
        if nodes[label * trees.n_nodes] != 0:
            out[i] = compute_leaf(trees, label, start, block, length)
            continue
        # Ties occur mostly with seeds, which are sparse rows, so most of their leaves are zero.
        if sq_norm < 0:
            sq_norm = compute_block_sq_distance(&block[0], &ZEROS[0], length)
        out[i] = sq_norm


cdef void evaluate_subtree(
    const NormTrees* trees, const Candidates* candidates, Entry* entries, Py_ssize_t nnz,
    Py_ssize_t start, Py_ssize_t length, double* out,
) noexcept nogil:
    cdef Py_ssize_t i, left_nnz = 0, count = candidates.count, left = get_left_length(length)
    cdef const double* nodes = trees.nodes + get_node_index(start, length)
    cdef Entry entry
    if nnz == 0:
        for i in range(count):
            out[i] = nodes[candidates.labels[i] * trees.n_nodes]
    elif length <= PAIRWISE_BLOCK:
        evaluate_leaf(trees, candidates, entries, nnz, start, length, out)
    else:
        for i in range(nnz):  # a branch-free partition by column
            entry = entries[i]
            entries[i] = entries[left_nnz]
            entries[left_nnz] = entry
            left_nnz += entry.column < start + left
        evaluate_subtree(trees, candidates, entries, left_nnz, start, left, out)
        evaluate_subtree(
            trees, candidates, entries + left_nnz, nnz - left_nnz, start + left, length - left,
            out + count,
        )
        for i in range(count):
            out[i] += out[count + i]


cdef void compute_direct_sq_distances(
    const CsrMatrix* csr, Py_ssize_t row, const NormTrees* trees, const Candidates* candidates
) noexcept nogil:
    cdef Py_ssize_t i, first = get_row_start(csr.indptr, row), nnz = get_row_nnz(csr.indptr, row)
    for i in range(nnz):
        candidates.entries[i] = Entry(csr.indices[first + i], get_value(csr, first + i))
    evaluate_subtree(
        trees, candidates, candidates.entries, nnz, 0, csr.n_features, candidates.sq_distances
    )
