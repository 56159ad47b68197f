"""Direct float64 distances of sparse rows, bit-identical to those of the dense rows.

Pairwise summation is a binary tree over blocks of columns (see kernels/distance.pxd). Where a row
has no entry, a subtree equals that of the center's squared norm. Each center therefore stores that
tree, and a distance recomputes only the paths from the row's entries to the root: O(nnz log d).
"""

cimport numpy as cnp

from _kmeans_fast.kernels.sparse.matrix cimport (
    CsrMatrix, get_row_nnz, get_row_start, get_row_stop, get_value,
)


cdef extern from *:
    # The expanded form |x|^2 + |c|^2 - 2 x.c is accurate enough for a result only if it is at
    # least this fraction of |x|^2 + |c|^2.
    const double MIN_EXPANDED_FRACTION "1e-3"
    const double UNDERFLOW_ERROR "1e-300"  # bounds that of a squared distance

cdef struct NormTrees:
    const void* centers
    bint is_float32  # as in a model fitted on float32 rows
    Py_ssize_t k
    Py_ssize_t n_features
    Py_ssize_t n_nodes  # per center
    double* nodes
    double* sq_norms  # the roots

cdef struct Entry:
    Py_ssize_t column
    double value

cdef struct Candidates:
    # One thread's workspace for the distances of a row to some centers.
    Py_ssize_t count
    int* labels
    double* sq_distances  # followed by a stack of partial sums
    Entry* entries

cdef int allocate_trees(list memory, NormTrees* trees, Py_ssize_t k, Py_ssize_t d) except -1
cdef Candidates* allocate_candidates(
    list memory, const CsrMatrix* csr, Py_ssize_t k, int n_threads
) except NULL
cdef int set_centers(NormTrees* trees, cnp.ndarray centers) except -1
# A task: builds the tree of one center.
cdef void build_tree(void* trees, Py_ssize_t label, int thread) noexcept nogil
cdef double sum_center_norms(const NormTrees* trees) noexcept nogil
# Sets `candidates.sq_distances`.
cdef void compute_direct_sq_distances(
    const CsrMatrix* csr, Py_ssize_t row, const NormTrees* trees, const Candidates* candidates
) noexcept nogil


cdef inline double get_center_value(const NormTrees* trees, Py_ssize_t index) noexcept nogil:
    if trees.is_float32:
        return (<const float*>trees.centers)[index]
    return (<const double*>trees.centers)[index]


cdef inline double get_expanded_error(const CsrMatrix* csr, Py_ssize_t row) noexcept nogil:
    """Bound the expanded form's difference from the direct one, relative to |x|^2 + |c|^2."""
    return 4.5e-16 * (get_row_nnz(csr.indptr, row) + 100)


cdef inline double compute_dot_product(
    const CsrMatrix* csr, Py_ssize_t row, const NormTrees* trees, Py_ssize_t label
) noexcept nogil:
    cdef Py_ssize_t center = label * csr.n_features
    cdef Py_ssize_t entry = get_row_start(csr.indptr, row), stop = get_row_stop(csr.indptr, row)
    cdef double even = 0, odd = 0
    while entry + 1 < stop:
        even += get_value(csr, entry) * get_center_value(trees, center + csr.indices[entry])
        odd += get_value(csr, entry + 1) * get_center_value(trees, center + csr.indices[entry + 1])
        entry += 2
    if entry < stop:
        even += get_value(csr, entry) * get_center_value(trees, center + csr.indices[entry])
    return even + odd


cdef inline double compute_expanded_sq_distance(
    const CsrMatrix* csr, Py_ssize_t row, const NormTrees* trees, Py_ssize_t label
) noexcept nogil:
    """Return |x|^2 + |c|^2 - 2 x.c in float64. O(nnz of the row)."""
    cdef double dot_product = compute_dot_product(csr, row, trees, label)
    return csr.sq_norms[row] + trees.sq_norms[label] - 2 * dot_product


cdef inline double compute_accurate_sq_distance(
    const CsrMatrix* csr, Py_ssize_t row, const NormTrees* trees, int label, Candidates* candidates
) noexcept nogil:
    """Return the squared distance to about twelve digits, and exactly 0 for equal rows."""
    cdef double sq_distance = compute_expanded_sq_distance(csr, row, trees, label)
    if sq_distance >= MIN_EXPANDED_FRACTION * (csr.sq_norms[row] + trees.sq_norms[label]):
        return sq_distance
    candidates.count, candidates.labels[0] = 1, label
    compute_direct_sq_distances(csr, row, trees, candidates)
    return candidates.sq_distances[0]
