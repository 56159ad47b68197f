"""A parallel counting sort of the rows, which makes consecutive rows near the same centers.

The key is a row's center, then the exponent of its bound gap, which separates the cluster's
boundary from its interior. The order affects speed, but never a label.
"""

from libc.string cimport memcpy

from _kmeans_fast.runtime.memory cimport (
    allocate, allocate_per_thread, ceil_div, round_up, zero_items,
)
from _kmeans_fast.runtime.parallel cimport run_tasks


cdef enum:
    CHUNK_ROWS_PER_CENTER = 768  # each chunk is sorted alone, so that its rows share a cache
    MAX_BUCKETS = 8  # per center; the last is for a gap of at least the rows' typical norm
    FLOAT_EXPONENT_BIAS = 127
    UNKNOWN_INDEX = -1

cdef struct SortContext:
    Py_ssize_t n_rows
    Py_ssize_t chunk_rows
    unsigned n_centers
    int n_buckets
    const int* labels
    const float* bound_gaps  # if `n_buckets` > 1
    int* index_of_label
    int** offsets  # per thread, per key
    int* rows
    int* packed_indices


cdef inline bint is_sortable(Py_ssize_t n_rows, Py_ssize_t n_centers) noexcept nogil:
    """Row indices are int32, and a center's index replaces the low bits of a float32 distance."""
    return n_rows < 1 << 30 and 2 <= n_centers <= 1 << 18


cdef inline void visit_rows(
    SortContext context, Py_ssize_t start, int* offsets, bint scatters
) noexcept nogil:
    cdef Py_ssize_t row, key
    cdef int index, bits = 0
    for row in range(start, min(start + context.chunk_rows, context.n_rows)):
        index = context.index_of_label[min(<unsigned>context.labels[row], context.n_centers)]
        key = max(index, 0) * context.n_buckets
        if context.n_buckets > 1:
            memcpy(&bits, context.bound_gaps + row, sizeof(bits))
            key += min(max((bits >> 23) - FLOAT_EXPONENT_BIAS + MAX_BUCKETS, 0), MAX_BUCKETS - 1)
        if scatters:
            context.rows[offsets[key]], context.packed_indices[offsets[key]] = row, index
        offsets[key] += 1


cdef inline void sort_chunk(void* context_pointer, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef SortContext context = (<SortContext*>context_pointer)[0]
    cdef Py_ssize_t key, n_keys = context.n_centers * context.n_buckets
    cdef int* offsets = context.offsets[thread]
    cdef int start = chunk * context.chunk_rows, total = start
    zero_items(offsets, n_keys)
    visit_rows(context, start, offsets, False)
    for key in range(n_keys):
        offsets[key], total = total, total + offsets[key]
    visit_rows(context, start, offsets, True)


cdef inline int sort_rows(SortContext context, const int* center_labels, int n_threads) except -1:
    """Write the sorted `rows`, and the index of each one's label in `center_labels`.

    Any other label gets UNKNOWN_INDEX. `bound_gaps` may be NULL.
    """
    cdef list memory = []
    cdef Py_ssize_t i, k = context.n_centers
    cdef Py_ssize_t n_chunks = ceil_div(context.n_rows, CHUNK_ROWS_PER_CENTER * max(k, 32))
    n_threads = min(n_threads, n_chunks)
    context.chunk_rows = ceil_div(context.n_rows, round_up(n_chunks, n_threads))
    context.n_buckets = MAX_BUCKETS if context.bound_gaps != NULL else 1
    allocate(memory, &context.index_of_label, k + 1)
    allocate_per_thread(memory, &context.offsets, n_threads, k * context.n_buckets)
    context.index_of_label[k] = UNKNOWN_INDEX
    for i in range(k):
        context.index_of_label[center_labels[i]] = i
    return run_tasks(sort_chunk, &context, ceil_div(context.n_rows, context.chunk_rows), n_threads)
