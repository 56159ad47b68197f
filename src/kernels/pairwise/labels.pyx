"""Passes over labels that the scores need, and for which NumPy is several times slower."""

cimport numpy as cnp

from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.simd.vector cimport *

import numpy as np

cnp.import_array()

cdef enum:
    SUMS_PER_CLUSTER = 8  # row i adds to sum i % 8, so that consecutive additions are independent


def mark_present_labels(cnp.ndarray labels, Py_ssize_t k):
    """Return whether each value in [0, k) occurs in `labels`, which lie in that range. O(n + k)."""
    cdef Py_ssize_t row, n = len(labels)
    cdef const int* values = get_int32_data(labels, n)
    cdef cnp.ndarray is_present = np.zeros(k, np.bool_)
    cdef char* flags = <char*>cnp.PyArray_DATA(is_present)
    with nogil:
        for row in range(n):
            flags[values[row]] = True
    return is_present


def sum_distances_by_cluster(cnp.ndarray sq_distances, cnp.ndarray labels, Py_ssize_t k):
    """Return the sum of sqrt(sq_distances) for each label in [0, k). O(n + k)."""
    cdef Py_ssize_t start, row, count, n = len(labels)
    cdef const int* label_data = get_int32_data(labels, n)
    cdef const double* values = get_float64_data(sq_distances, n)
    cdef cnp.ndarray sums = np.zeros((k, SUMS_PER_CLUSTER))
    cdef double* cells = <double*>cnp.PyArray_DATA(sums)
    cdef double[DOUBLE_LANES] distances
    with nogil:
        for start from 0 <= start < n by DOUBLE_LANES:
            count = min(n - start, DOUBLE_LANES)
            stored(distances, vsqrtd(load_partial(values + start, count)))
            for row in range(start, start + count):
                cells[
                    <size_t>label_data[row] * SUMS_PER_CLUSTER + <size_t>row % SUMS_PER_CLUSTER
                ] += distances[row - start]
    return sums.sum(axis=1)


cdef inline Py_ssize_t assign_codes(
    const unsigned* keys, Py_ssize_t n, Py_ssize_t n_words, Py_ssize_t* table, int bits,
    Py_ssize_t* codes, Py_ssize_t* first_rows,
) noexcept nogil:
    """Fibonacci hashing with linear probing. Each of the 2^bits buckets holds code + 1, or 0."""
    cdef Py_ssize_t row, i, n_unique = 0
    cdef cnp.uint64_t bucket
    cdef const unsigned* key
    cdef unsigned differences
    for row in range(n):
        key, bucket = keys + row * n_words, 0
        for i in range(n_words):
            bucket = (bucket + key[i]) * 0x9E3779B97F4A7C15ULL
        bucket >>= 64 - bits
        while table[bucket]:
            differences = 0
            for i in range(n_words):
                differences |= key[i] ^ keys[first_rows[table[bucket] - 1] * n_words + i]
            if differences == 0:
                break
            bucket = (bucket + 1) & ((1ULL << bits) - 1)
        if table[bucket] == 0:
            first_rows[n_unique] = row
            n_unique += 1
            table[bucket] = n_unique
        codes[row] = table[bucket] - 1
    return n_unique


def factorize_rows(cnp.ndarray keys):
    """Give the bytewise distinct rows of `keys` codes, in order of first occurrence. O(keys.size).

    Returns the code of each row, and the first row of each code.
    """
    cdef Py_ssize_t n_unique, n = len(keys), n_bytes = cnp.PyArray_NBYTES(keys)
    cdef Py_ssize_t word_size = sizeof(unsigned), n_words = n_bytes // (word_size * max(n, 1))
    cdef bint is_contiguous = cnp.PyArray_CHKFLAGS(keys, cnp.NPY_ARRAY_CARRAY_RO)  # any byte order
    if not is_contiguous or word_size * n * n_words != n_bytes:
        raise TypeError("`keys` must be C-contiguous, with a multiple of 4 bytes per row.")
    cdef list memory = []
    cdef int bits = int(n + n // 2 + 1).bit_length()
    cdef const unsigned* words = <const unsigned*>cnp.PyArray_DATA(keys)
    cdef Py_ssize_t* table = NULL
    allocate_zeros(memory, &table, <Py_ssize_t>1 << bits)
    cdef cnp.ndarray codes = new_vector(n, cnp.NPY_INTP), first_rows = new_vector(n, cnp.NPY_INTP)
    cdef Py_ssize_t* code_data = <Py_ssize_t*>cnp.PyArray_DATA(codes)
    cdef Py_ssize_t* first_row_data = <Py_ssize_t*>cnp.PyArray_DATA(first_rows)
    with nogil:
        if n_words == 2:  # float64, int64 and object pointers
            n_unique = assign_codes(words, n, 2, table, bits, code_data, first_row_data)
        else:
            n_unique = assign_codes(words, n, n_words, table, bits, code_data, first_row_data)
    return codes, first_rows[:n_unique]


def group_equal_rows(cnp.ndarray labels):
    """Return a stable order that makes equal rows of `labels` adjacent, and the offset of each run.

    A sum over one run serves all m columns of `labels` (n, m). O(n m), by counting sort.
    """
    codes, first_rows = factorize_rows(labels)
    cdef Py_ssize_t row, n = len(labels), n_runs = len(first_rows)
    cdef cnp.ndarray order = new_vector(n, cnp.NPY_INTP), offsets = np.zeros(n_runs + 2, np.intp)
    np.bincount(codes).cumsum(out=offsets[2:])
    cdef const Py_ssize_t* runs = <const Py_ssize_t*>cnp.PyArray_DATA(codes)
    cdef Py_ssize_t* rows = <Py_ssize_t*>cnp.PyArray_DATA(order)
    # cursors[run] advances from the start of the run to its end, which is offsets[run + 1].
    cdef Py_ssize_t* cursors = <Py_ssize_t*>cnp.PyArray_DATA(offsets) + 1
    for row in range(n):
        rows[cursors[runs[row]]] = row
        cursors[runs[row]] += 1
    return order, offsets[:n_runs + 1]
