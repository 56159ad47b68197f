"""Typed allocation, checked pointers into NumPy arrays, and prefetching."""

cimport numpy as cnp


cdef extern from "runtime/module.h":
    pass

cdef extern from "runtime/memory.h":
    # `allocate(owner, &table, count)` points `table` at `count` uninitialized items of its own
    # type. They are aligned to a cache line, and live as long as the list `owner`.
    int allocate(list owner, void* table, Py_ssize_t count) except -1
    int allocate_zeros(list owner, void* table, Py_ssize_t count) except -1
    # For `T** tables`: tables[thread] is a separate allocation of `count` items.
    int allocate_per_thread(list owner, void* tables, int n_threads, Py_ssize_t count) except -1
    # memcpy and memset for `count` items of the type of `target`.
    void copy_items(void* target, const void* source, Py_ssize_t count) nogil
    void zero_items(void* target, Py_ssize_t count) nogil

cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) nogil

cdef enum:
    CACHE_LINE = 64

# The macros of memory.h call allocate_bytes and allocate_tables by their C names.
cdef void* allocate_bytes "allocate_bytes"(list owner, Py_ssize_t n_bytes, bint zeroed) except NULL

# The data of `array`. Raises TypeError unless it is contiguous, with `size` items of `dtype`.
cdef void* get_array_data(cnp.ndarray array, int dtype, Py_ssize_t size) except NULL


cdef inline void* allocate_tables "allocate_tables"(
    list owner, int count, Py_ssize_t n_bytes
) except NULL:
    cdef void** tables = <void**>allocate_bytes(owner, count * sizeof(void*), False)
    cdef int i
    for i in range(count):
        tables[i] = allocate_bytes(owner, n_bytes, False)
    return tables


cdef inline double* get_float64_data(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <double*>get_array_data(array, cnp.NPY_DOUBLE, size)


cdef inline double* get_optional_float64_data(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return NULL if array is None else get_float64_data(array, size)


cdef inline int* get_int32_data(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <int*>get_array_data(array, cnp.NPY_INT32, size)


cdef inline Py_ssize_t* get_intp_data(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <Py_ssize_t*>get_array_data(array, cnp.NPY_INTP, size)


cdef inline cnp.ndarray new_vector(cnp.npy_intp size, int dtype):
    return cnp.PyArray_EMPTY(1, &size, dtype, 0)


cdef inline cnp.ndarray new_matrix(Py_ssize_t n_rows, Py_ssize_t n_columns, int dtype):
    cdef cnp.npy_intp[2] shape = [n_rows, n_columns]
    return cnp.PyArray_EMPTY(2, shape, dtype, 0)


cdef inline Py_ssize_t ceil_div(Py_ssize_t value, Py_ssize_t divisor) noexcept nogil:
    return (value + divisor - 1) // divisor


cdef inline Py_ssize_t round_up(Py_ssize_t value, Py_ssize_t multiple) noexcept nogil:
    return ceil_div(value, multiple) * multiple


cdef inline Py_ssize_t get_float_size(bint is_float32) noexcept nogil:
    return sizeof(float) if is_float32 else sizeof(double)


cdef inline void prefetch_range(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef const char* line = <const char*>start
    cdef const char* last = line + n_bytes - 1
    while line < last:
        prefetch(line)
        line += CACHE_LINE
    prefetch(last)
