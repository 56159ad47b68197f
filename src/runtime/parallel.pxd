"""The parallel loop: indexed tasks on OpenMP threads, without the GIL, interruptible by Ctrl-C."""

# `thread` is less than the `n_threads` of run_tasks. A task should take well under a second.
ctypedef void (*Task)(void* context, Py_ssize_t index, int thread) noexcept nogil

cdef enum:
    MAX_THREADS = 256
    WORK_PER_THREAD = 20000  # the cost of waking a thread, in vector operations

# Calls task(context, index, thread) for each index in [0, n_tasks), in any order. Repeated passes
# over data larger than the cache get more cache hits if `reverse` alternates between them.
cdef int run_tasks(
    Task task, void* context, Py_ssize_t n_tasks, int n_threads, bint reverse=*
) except -1


cdef inline int choose_thread_count(int n_threads, double work) noexcept nogil:
    """Return how many of `n_threads` to use for about `work` vector operations."""
    return <int>max(1.0, min(<double>n_threads, work / <double>WORK_PER_THREAD))
