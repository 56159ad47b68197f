/* Generic functions that take the element size from the pointer's type. See memory.pxd. */
#pragma once
#include <string.h>

#define allocate(owner, table, count) \
    ((*(table) = allocate_bytes(owner, (count) * sizeof **(table), 0)) ? 0 : -1)
#define allocate_zeros(owner, table, count) \
    ((*(table) = allocate_bytes(owner, (count) * sizeof **(table), 1)) ? 0 : -1)
#define allocate_per_thread(owner, tables, n_threads, count) \
    ((*(tables) = allocate_tables(owner, n_threads, (count) * sizeof ***(tables))) ? 0 : -1)
#define copy_items(target, source, count) ((void)sizeof((target) == (source)), memcpy(target, source, (count) * sizeof *(target)))
#define zero_items(target, count) memset(target, 0, (count) * sizeof *(target))

/* AddressSanitizer detects an overrun only if the allocation has no padding and is not reused. */
#if defined(EXACT_ALLOCATION)
static inline void free_exact(PyObject *capsule) { free(PyCapsule_GetPointer(capsule, NULL)); }
static inline PyObject *allocate_exact(size_t size, size_t alignment) {
    void *data;
    return posix_memalign(&data, alignment, size) ? PyErr_NoMemory() : PyCapsule_New(data, NULL, free_exact);
}
#else
#define EXACT_ALLOCATION 0
#define allocate_exact(size, alignment) NULL
#endif
