"""The allocator. NumPy owns large buffers: it requests huge pages and reports to tracemalloc."""

cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.list cimport PyList_GET_ITEM
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport PyObject
from libc.string cimport memset

cnp.import_array()

cdef extern from "Python.h":
    Py_ssize_t count_references "Py_REFCNT"(PyObject*)

cdef extern from "runtime/memory.h":
    const bint EXACT_ALLOCATION
    object allocate_exact(size_t size, size_t alignment)

cdef enum:
    MIN_POOLED_BYTES = 1 << 17
    MAX_POOL_BYTES = 1 << 26

# The page faults of new memory cost more than a pass over it, so the most recent buffers are
# pooled for the next restart, split or batch. A buffer is free when only this list refers to it.
cdef list buffer_pool = []


cdef cnp.ndarray acquire_buffer(Py_ssize_t n_bytes):
    cdef Py_ssize_t i, size, total = n_bytes, best = -1, best_size = 2 * n_bytes
    cdef PyObject* pooled
    if n_bytes > MAX_POOL_BYTES // 2:
        return new_vector(n_bytes, cnp.NPY_UINT8)
    for i in range(len(buffer_pool)):
        pooled = PyList_GET_ITEM(buffer_pool, i)
        size = cnp.PyArray_SIZE(<cnp.ndarray>pooled)
        total += size
        if count_references(pooled) == 1 and n_bytes <= size < best_size:
            best, best_size = i, size
    if best >= 0:
        buffer = buffer_pool.pop(best)
    else:
        while total > MAX_POOL_BYTES:
            total -= len(buffer_pool.pop(0))
        buffer = new_vector(n_bytes, cnp.NPY_UINT8)
    buffer_pool.append(buffer)
    return buffer


cdef void* allocate_bytes(list owner, Py_ssize_t n_bytes, bint zeroed) except NULL:
    if EXACT_ALLOCATION:
        owner.append(allocate_exact(n_bytes, CACHE_LINE))
        return memset(PyCapsule_GetPointer(owner[len(owner) - 1], NULL), 0, n_bytes * zeroed)
    cdef cnp.npy_intp size = n_bytes + CACHE_LINE
    cdef void* data
    if size < MIN_POOLED_BYTES and not zeroed:  # much cheaper to create than an array
        buffer = PyBytes_FromStringAndSize(NULL, size)
        data = PyBytes_AS_STRING(buffer)
    else:
        buffer = cnp.PyArray_ZEROS(1, &size, cnp.NPY_UINT8, 0) if zeroed else acquire_buffer(size)
        data = cnp.PyArray_DATA(buffer)
    owner.append(buffer)
    return <void*>((<size_t>data + CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE)


cdef void* get_array_data(cnp.ndarray array, int dtype, Py_ssize_t size) except NULL:
    if (
        array is None
        or not cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        or not cnp.PyArray_ISCARRAY_RO(array)
        or cnp.PyArray_SIZE(array) != size
    ):
        raise TypeError(f"Expected {size} contiguous {cnp.PyArray_DescrFromType(dtype)} values.")
    return cnp.PyArray_DATA(array)
