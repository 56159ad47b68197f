"""A static schedule with work stealing. This is the only OpenMP region."""

from cpython.exc cimport PyErr_Occurred
from cython.parallel cimport parallel, threadid
from libc.math cimport INFINITY
from openmp cimport omp_get_wtime

from _kmeans_fast.runtime.memory cimport CACHE_LINE


cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()

cdef extern from * nogil:
    ctypedef int volatile_int "volatile int"
    const int RELAXED "__ATOMIC_RELAXED"
    Py_ssize_t fetch_and_add "__atomic_fetch_add"(Py_ssize_t*, Py_ssize_t, int memory_order)

cdef double SIGNAL_INTERVAL = 0.05  # all times are in seconds

# Under CPU oversubscription, the OpenMP barrier waits for descheduled threads. While that wait
# exceeds MAX_WAIT_FRACTION of wall time, the calling thread runs the first SERIAL_TIMEOUT of each
# loop alone.
cdef double MAX_WAIT_FRACTION = 0.1
cdef double SERIAL_TIMEOUT = 0.008
cdef double MIN_WAIT = 5e-4  # shorter waits are ignored
cdef double WAIT_BUDGET = 0.01  # the accumulated wait that starts the backoff
cdef double backoff_deadline = 0  # guarded by the GIL

cdef struct TaskQueue:
    Py_ssize_t n_started  # by the queue's owner or by other threads
    double busy_time  # of the owner
    char[CACHE_LINE - 16] padding

cdef struct Loop:
    Task task
    void* context
    Py_ssize_t n_tasks
    int n_threads
    bint reverse
    volatile_int interrupted
    TaskQueue* queues


cdef bint run_worker(Loop* loop, int thread, double timeout) noexcept nogil:
    """Run the thread's own queue, whose data may still be cached, then steal from the others.

    Returns False if `timeout` expired, which only thread 0 checks.
    """
    cdef Py_ssize_t offset, owner, first, stop, index
    cdef double start_time = omp_get_wtime()
    cdef double now, last_check = start_time
    for offset in range(loop.n_threads):
        owner = (thread + offset) % loop.n_threads
        first = loop.n_tasks * owner // loop.n_threads
        stop = loop.n_tasks * (owner + 1) // loop.n_threads
        while not loop.interrupted:
            index = first + fetch_and_add(&loop.queues[owner].n_started, 1, RELAXED)
            if index >= stop:
                break
            loop.task(loop.context, first + stop - 1 - index if loop.reverse else index, thread)
            if thread == 0:
                now = omp_get_wtime()
                if now - start_time > timeout:
                    return False
                if now - last_check > SIGNAL_INTERVAL:
                    with gil:
                        loop.interrupted = run_signal_handlers()
                    last_check = omp_get_wtime()
    loop.queues[thread].busy_time = omp_get_wtime() - start_time
    return True


cdef void run_parallel_region(Loop* loop) noexcept:
    global backoff_deadline
    cdef double start_time, elapsed, max_busy_time = 0
    cdef int thread
    with nogil:
        start_time = omp_get_wtime()
        with parallel(num_threads=loop.n_threads):
            run_worker(loop, threadid(), INFINITY)
        elapsed = omp_get_wtime() - start_time
    for thread in range(loop.n_threads):
        max_busy_time = max(max_busy_time, loop.queues[thread].busy_time)
    cdef double wait = min(elapsed - max_busy_time, WAIT_BUDGET)
    if wait > MIN_WAIT:
        backoff_deadline = max(backoff_deadline, start_time) + wait / MAX_WAIT_FRACTION


cdef int run_tasks(
    Task task, void* context, Py_ssize_t n_tasks, int n_threads, bint reverse=False
) except -1:
    cdef TaskQueue[MAX_THREADS] queues
    cdef int thread
    cdef bint is_done = False
    n_threads = max(1, min(n_threads, n_tasks, <Py_ssize_t>MAX_THREADS))
    cdef Loop loop = Loop(task, context, n_tasks, n_threads, reverse, 0, &queues[0])
    for thread in range(n_threads):
        queues[thread].n_started, queues[thread].busy_time = 0, 0
    if n_threads == 1 or (backoff_deadline - omp_get_wtime()) * MAX_WAIT_FRACTION > WAIT_BUDGET:
        with nogil:
            is_done = run_worker(&loop, 0, INFINITY if n_threads == 1 else SERIAL_TIMEOUT)
    if not is_done:
        run_parallel_region(&loop)
    return -1 if PyErr_Occurred() else 0
