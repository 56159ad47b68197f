"""A partition of a matrix's rows into cells, which are processed independently."""

cimport numpy as cnp

from _kmeans_fast.kernels.matrix cimport Matrix, view_matrix
from _kmeans_fast.runtime.memory cimport get_float64_data, get_intp_data


cdef struct IndexLists:
    # List i is indices[indptr[i]:indptr[i + 1]].
    const Py_ssize_t* indptr
    const Py_ssize_t* indices
    Py_ssize_t max_length

cdef struct Cells:
    Matrix matrix
    Py_ssize_t count
    IndexLists rows
    const double* offsets  # per cell, a point near its rows
    double scale  # a power of two that makes a typical deviation from it about 1


cdef inline IndexLists view_index_lists(lists, Py_ssize_t count) except *:
    """The caller keeps the tuple `lists`, of indptr and indices, alive."""
    indptr, indices = lists
    cdef IndexLists view = IndexLists(get_intp_data(indptr, count + 1), NULL, 0)
    view.indices = get_intp_data(indices, view.indptr[count])
    cdef Py_ssize_t i
    for i in range(count):
        view.max_length = max(view.max_length, get_length(&view, i))
    return view


cdef inline Py_ssize_t get_length(const IndexLists* lists, Py_ssize_t i) noexcept nogil:
    return lists.indptr[i + 1] - lists.indptr[i]


cdef inline const Py_ssize_t* get_indices(const IndexLists* lists, Py_ssize_t i) noexcept nogil:
    return lists.indices + lists.indptr[i]


cdef inline Cells view_cells(
    cnp.ndarray X, cnp.ndarray weights, members, cnp.ndarray offsets, double scale
) except *:
    cdef Matrix matrix = view_matrix(X, weights)
    cdef Py_ssize_t count = len(offsets)
    return Cells(
        matrix, count, view_index_lists(members, count),
        get_float64_data(offsets, count * matrix.n_features), scale,
    )


cdef inline const double* get_offset(const Cells* cells, Py_ssize_t cell) noexcept nogil:
    return cells.offsets + cell * cells.matrix.n_features
