"""A view of a CSR matrix, read in place. The indices of a row may be in any order."""

cimport cython
cimport numpy as cnp
from cython cimport floating

from _kmeans_fast.runtime.memory cimport get_float_size, prefetch


cdef enum:
    TASK_NNZ = 1 << 15
    PREFETCH_NNZ = 512  # the prefetch distance; hardware prefetching lags on short rows

cdef struct Indptr:
    const void* data
    bint is_int64  # or else int32

cdef struct CsrMatrix:
    Py_ssize_t n_rows
    Py_ssize_t n_features
    Py_ssize_t nnz
    Py_ssize_t max_row_nnz
    Indptr indptr
    const int* indices
    const void* values
    bint is_float32  # or else float64
    bint is_integral  # whether all values are integers
    const double* weights  # NULL for all ones
    double* sq_norms  # per row, padded with LANES zeros
    # Tables of centers are indexed by compact column, which omits the empty columns if at least
    # half are empty. Otherwise it is the column itself.
    Py_ssize_t n_compact_columns
    const int* compact_indices  # `indices`, as compact columns
    const int* used_columns  # per compact column, the column; NULL if none is omitted


@cython.final
cdef class SparseMatrix:
    cdef list memory
    cdef CsrMatrix csr
    cdef int n_threads
    cdef readonly double l1_deviation
    cdef readonly bint has_duplicates

    cdef int validate(self, bint may_have_duplicates) except -1
    cdef int compact_columns(self, unsigned* is_used) except -1
    # The thread count for a pass of `work_per_nonzero` vector operations.
    cdef int choose_threads(self, double work_per_nonzero) noexcept
    # Raises TypeError if the matrix has duplicates.
    cdef const CsrMatrix* get_csr(self) except NULL


cdef inline Py_ssize_t get_row_start(Indptr indptr, Py_ssize_t row) noexcept nogil:
    if indptr.is_int64:
        return (<const cnp.int64_t*>indptr.data)[row]
    return (<const int*>indptr.data)[row]


cdef inline Py_ssize_t get_row_stop(Indptr indptr, Py_ssize_t row) noexcept nogil:
    return get_row_start(indptr, row + 1)


cdef inline Py_ssize_t get_row_nnz(Indptr indptr, Py_ssize_t row) noexcept nogil:
    return get_row_stop(indptr, row) - get_row_start(indptr, row)


cdef inline double get_value(const CsrMatrix* csr, Py_ssize_t entry) noexcept nogil:
    if csr.is_float32:
        return (<const float*>csr.values)[entry]
    return (<const double*>csr.values)[entry]


cdef inline Py_ssize_t get_column(const CsrMatrix* csr, Py_ssize_t compact_column) noexcept nogil:
    return compact_column if csr.used_columns == NULL else csr.used_columns[compact_column]


cdef inline double get_csr_weight(const CsrMatrix* csr, Py_ssize_t row) noexcept nogil:
    return 1.0 if csr.weights == NULL else csr.weights[row]


cdef inline void prefetch_entries(
    const CsrMatrix* csr, Py_ssize_t entry, bint is_float32
) noexcept nogil:
    prefetch(<const char*>csr.values + entry * get_float_size(is_float32))
    prefetch(csr.compact_indices + entry)


cdef inline void prefetch_row_entries(const CsrMatrix* csr, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t entry, first = get_row_start(csr.indptr, row)
    cdef Py_ssize_t stop = min(get_row_stop(csr.indptr, row), first + PREFETCH_NNZ)
    for entry from first <= entry < stop by 16:  # the indices of one cache line
        prefetch_entries(csr, entry, csr.is_float32)


cdef inline Py_ssize_t estimate_row_count(const CsrMatrix* csr, Py_ssize_t nnz) noexcept nogil:
    """Return how many average rows hold `nnz` entries, with an overhead of 4 entries per row."""
    return 1 + nnz // (4 + csr.nnz // csr.n_rows)


cdef inline double compute_row_pair_sq_distance(
    const CsrMatrix* csr, Py_ssize_t row, Py_ssize_t other, double* diffs
) noexcept nogil:
    """Return the squared distance of two rows. `diffs` (compact) is zero before and after."""
    cdef const int* columns = csr.compact_indices
    cdef Py_ssize_t entry
    cdef double diff, total = 0
    for entry in range(get_row_start(csr.indptr, other), get_row_stop(csr.indptr, other)):
        diffs[columns[entry]] = get_value(csr, entry)
    for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
        diff, diffs[columns[entry]] = diffs[columns[entry]] - get_value(csr, entry), 0
        total += diff * diff
    for entry in range(get_row_start(csr.indptr, other), get_row_stop(csr.indptr, other)):
        diff, diffs[columns[entry]] = diffs[columns[entry]], 0
        total += diff * diff
    return total


cdef inline bint are_integers(const floating* values, Py_ssize_t count) noexcept nogil:
    """Return whether all values are integers. The test is inexact for magnitudes above 2^22."""
    cdef floating shift = 3 << 22 if floating is float else 3LL << 51  # adding it rounds
    cdef Py_ssize_t i, first
    cdef int has_fraction = 0
    for first from 0 <= first < count by 512:
        for i in range(first, min(first + 512, count)):
            has_fraction |= (values[i] + shift) - shift != values[i]
        if has_fraction:
            return False
    return True
