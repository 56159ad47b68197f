"""Keeps the smallest integer keys of each SIMD lane, without branches."""

from _kmeans_fast.simd.vector cimport imax, imin, vi


cdef enum:
    RUN_KEYS = 4  # the width of the sorting and merging networks


cdef inline int get_index_mask(Py_ssize_t count) noexcept nogil:
    """Return the low bits of a key that hold an index below `count`."""
    cdef int index_mask = 0
    while index_mask < count - 1:
        index_mask = 2 * index_mask + 1
    return index_mask


cdef inline void sort_pair(vi* low, vi* high) noexcept nogil:
    low[0], high[0] = imin(low[0], high[0]), imax(low[0], high[0])


cdef inline void sort_run(vi* run) noexcept nogil:
    sort_pair(run, run + 1)
    sort_pair(run + 2, run + 3)
    sort_pair(run, run + 2)
    sort_pair(run + 1, run + 3)
    sort_pair(run + 1, run + 2)


cdef inline void merge_runs(vi* low, vi* high) noexcept nogil:
    """Batcher's odd-even merge of two sorted runs; `low` gets the smaller half."""
    cdef int i
    for i in range(RUN_KEYS):
        sort_pair(low + i, high + i)
    sort_pair(low + 2, high)
    sort_pair(low + 3, high + 1)
    sort_pair(low + 1, low + 2)
    sort_pair(low + 3, high)
    sort_pair(high + 1, high + 2)


cdef inline void insert_run(vi* keys, Py_ssize_t n_keys, vi* run) noexcept nogil:
    """Merge the keys of `run` into the ascending `keys`, and drop the largest."""
    cdef vi[RUN_KEYS] low
    cdef Py_ssize_t i, rank
    sort_run(run)
    for rank from 0 <= rank < n_keys - 1 by RUN_KEYS:
        for i in range(RUN_KEYS):
            low[i] = keys[rank + i]
        merge_runs(low, run)
        for i in range(RUN_KEYS):
            keys[rank + i] = low[i]
    keys[n_keys - 1] = imin(keys[n_keys - 1], run[0])
