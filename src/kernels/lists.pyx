"""Converts a list of rows of Python numbers, without NumPy's search for a dtype and a shape."""

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_Check
from cpython.long cimport PyLong_AsDouble, PyLong_CheckExact
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS

from _kmeans_fast.runtime.memory cimport new_matrix

cnp.import_array()


cdef inline Py_ssize_t get_row_length(row) noexcept:
    return PySequence_Fast_GET_SIZE(row) if type(row) is list or type(row) is tuple else 0


def convert_number_rows(list rows not None):
    """Return a float64 matrix, or None unless `rows` are equally long lists or tuples of numbers.

    Only float and int count as numbers. O(n d).
    """
    cdef Py_ssize_t i, j, n = len(rows), d = get_row_length(rows[0]) if n else 0
    for i in range(n):
        if get_row_length(rows[i]) != d:
            return None
    if d == 0:
        return None
    cdef cnp.ndarray matrix = new_matrix(n, d, cnp.NPY_DOUBLE)
    cdef double* out = <double*>cnp.PyArray_DATA(matrix)
    cdef PyObject** cells
    for i in range(n):
        if len(rows) != n or get_row_length(rows[i]) != d:  # the allocation may release the GIL
            return None
        cells = PySequence_Fast_ITEMS(rows[i])
        for j in range(d):
            if PyFloat_Check(<object>cells[j]):
                out[i * d + j] = PyFloat_AS_DOUBLE(<object>cells[j])
            elif PyLong_CheckExact(<object>cells[j]):
                out[i * d + j] = PyLong_AsDouble(<object>cells[j])
            else:
                return None
    return matrix
