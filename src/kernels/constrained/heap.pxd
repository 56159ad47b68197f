"""A binary min-heap of rows, ordered by key and then by row index."""

from libc.stdlib cimport realloc


cdef struct Entry:
    double key
    int row

cdef struct EntryList:
    Entry* entries
    Py_ssize_t size
    Py_ssize_t capacity


cdef inline bint is_less(Entry first, Entry second) noexcept nogil:
    return (first.key < second.key) | ((first.key == second.key) & (first.row < second.row))


cdef inline int append_entry(EntryList* target, Entry entry) except -1 nogil:
    """The owner of `target` frees its entries."""
    cdef void* entries
    if target.size == target.capacity:
        entries = realloc(target.entries, (2 * target.size + 16) * sizeof(Entry))
        if entries == NULL:
            with gil:
                raise MemoryError
        target.entries, target.capacity = <Entry*>entries, 2 * target.size + 16
    target.entries[target.size] = entry
    target.size += 1
    return 0


cdef inline int push_entry(EntryList* heap, Entry entry) except -1 nogil:
    cdef Py_ssize_t index = heap.size
    append_entry(heap, entry)
    while index > 0 and is_less(entry, heap.entries[(index - 1) // 2]):
        heap.entries[index] = heap.entries[(index - 1) // 2]
        index = (index - 1) // 2
    heap.entries[index] = entry
    return 0


cdef inline void sift_down(EntryList* heap, Py_ssize_t index, Entry entry) noexcept nogil:
    cdef Entry* entries = heap.entries
    cdef Py_ssize_t child = 2 * index + 1, size = heap.size
    while child < size:
        if child + 1 < size:
            child += is_less(entries[child + 1], entries[child])
        if not is_less(entries[child], entry):
            break
        entries[index] = entries[child]
        index, child = child, 2 * child + 1
    entries[index] = entry


cdef inline void build_heap(EntryList* heap) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(heap.size // 2 - 1, -1, -1):
        sift_down(heap, index, heap.entries[index])


cdef inline void pop_entry(EntryList* heap) noexcept nogil:
    """Move the minimum to the first index past the heap, as heapsort does."""
    cdef Entry minimum = heap.entries[0]
    heap.size -= 1
    sift_down(heap, 0, heap.entries[heap.size])
    heap.entries[heap.size] = minimum
