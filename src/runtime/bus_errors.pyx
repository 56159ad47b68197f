"""Recovery from reads of a memory mapping past the end of its file."""

from libc.stdint cimport uintptr_t


cdef extern from "runtime/bus_errors.h":
    ctypedef struct Range:
        pass

    Range* register_range(uintptr_t start, uintptr_t stop)
    bint unregister_range(Range* range)


cdef class MappingGuard:
    """Until `release`, a missing page at the addresses `[start, stop)` is replaced by zeros."""

    cdef Range* range

    def __cinit__(self, uintptr_t start, uintptr_t stop):
        self.range = register_range(start, stop)
        if self.range == NULL:
            raise MemoryError

    def release(self):
        """Return whether a page was replaced."""
        cdef bint has_faulted = self.range != NULL and unregister_range(self.range)
        self.range = NULL
        return has_faulted

    def __dealloc__(self):
        if self.range != NULL:
            unregister_range(self.range)
