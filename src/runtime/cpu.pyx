"""CPU detection and OpenMP state. Safe to import on any CPU."""

cdef extern from "runtime/cpu.h":
    const char* instruction_set_names[]
    int get_instruction_set_level()
    int omp_get_max_threads()
    void release_thread_pool()


def get_instruction_sets():
    """Return the names of the kernel builds that this CPU supports, fastest first."""
    return [instruction_set_names[i].decode() for i in range(get_instruction_set_level(), -1, -1)]


def get_max_threads():
    """Return the calling thread's OpenMP limit, which OMP_NUM_THREADS and threadpoolctl set."""
    return omp_get_max_threads()


def release_threads():
    """Terminate the calling thread's idle OpenMP workers; the next kernel starts new ones."""
    release_thread_pool()
