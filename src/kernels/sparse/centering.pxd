"""A centered copy of a CSR matrix that is far from the origin, as with a column of timestamps.

The error of a dot product grows with the norms, so a filter on such rows excludes no center. Only
columns that most rows have an entry in can hold an offset, and centering those keeps rows sparse.
"""

cimport numpy as cnp

from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.kernels.sparse.norm_tree cimport MIN_EXPANDED_FRACTION
from _kmeans_fast.runtime.memory cimport allocate, allocate_zeros, zero_items
from _kmeans_fast.simd.vector cimport LANES


cdef enum:
    PROBE_PAIRS = 8


cdef inline Py_ssize_t find_offset_row(const CsrMatrix* csr, double* diffs) noexcept nogil:
    """Return a row that is much nearer to a different row than to the origin, or -1."""
    cdef Py_ssize_t pair, row, n = csr.n_rows
    for pair in range(min(PROBE_PAIRS, n // 2)):
        row = n // 2 * pair // min(PROBE_PAIRS, n // 2)
        if 0 < compute_row_pair_sq_distance(csr, row, row + n // 2, diffs) < (
            MIN_EXPANDED_FRACTION * csr.sq_norms[row]
        ):
            return row
    return -1


cdef inline int center_dense_columns(
    list memory, const CsrMatrix* csr, CsrMatrix* centered, double** origin_out
) except -1:
    """Set `centered` to `csr` minus an origin (n_features,), in float32 and by compact column.

    If `csr` is not far from the origin, `centered` is `csr` itself and the origin is NULL.
    """
    cdef list temporaries = []
    cdef double* diffs = NULL
    centered[0], origin_out[0] = csr[0], NULL
    allocate_zeros(temporaries, &diffs, csr.n_compact_columns)
    cdef Py_ssize_t origin_row = find_offset_row(csr, diffs)
    if origin_row < 0:
        return 0

    # Per compact column, first the number of entries, and then 1 + its index in `dense_columns`.
    cdef Py_ssize_t* column_table = NULL
    cdef int* dense_columns = NULL
    cdef double* origin = NULL
    cdef Py_ssize_t i, row, entry, dense_index, first, nnz = csr.nnz, n_dense = 0, n = csr.n_rows
    allocate_zeros(temporaries, &column_table, csr.n_compact_columns)
    allocate(temporaries, &dense_columns, get_row_nnz(csr.indptr, origin_row))
    allocate_zeros(memory, &origin, csr.n_features)
    for entry in range(csr.nnz):
        column_table[csr.compact_indices[entry]] += 1
    for entry in range(get_row_start(csr.indptr, origin_row), get_row_stop(csr.indptr, origin_row)):
        if 2 * column_table[csr.compact_indices[entry]] > n:
            origin[csr.indices[entry]] = get_value(csr, entry)
            dense_columns[n_dense] = csr.compact_indices[entry]
            nnz += n - column_table[dense_columns[n_dense]]
            n_dense += 1
    if not n_dense:
        return 0
    zero_items(column_table, csr.n_compact_columns)
    for i in range(n_dense):
        column_table[dense_columns[i]] = i + 1

    cdef cnp.int64_t* indptr = NULL
    cdef int* indices = NULL
    cdef float* values = NULL
    cdef double sq_norm
    allocate(memory, &indptr, n + 1)
    allocate(memory, &indices, nnz)
    allocate(memory, &values, nnz)
    allocate(memory, &centered.sq_norms, n + LANES)
    zero_items(centered.sq_norms + n, LANES)
    indptr[0] = nnz = 0
    for row in range(n):  # each row starts with all dense columns
        first, nnz, sq_norm = nnz, nnz + n_dense, 0
        for i in range(n_dense):
            indices[first + i] = dense_columns[i]
            values[first + i] = <float>-origin[get_column(csr, dense_columns[i])]
        for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
            dense_index = column_table[csr.compact_indices[entry]]
            i = first + dense_index - 1 if dense_index else nnz
            indices[i] = csr.compact_indices[entry]
            values[i] = <float>(get_value(csr, entry) - origin[csr.indices[entry]])
            nnz += dense_index == 0
        for i in range(first, nnz):
            sq_norm += <double>values[i] * values[i]
        indptr[row + 1], centered.sq_norms[row] = nnz, sq_norm
    centered.nnz, centered.indptr, centered.values = nnz, Indptr(indptr, True), values
    centered.indices, centered.compact_indices = NULL, indices
    centered.is_float32, centered.is_integral, origin_out[0] = True, False, origin
    return 0
