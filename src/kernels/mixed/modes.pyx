"""The center update of k-prototypes for categorical columns: each cluster's most frequent code."""

cimport cython
cimport numpy as cnp

from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks

cnp.import_array()

cdef enum:
    MIN_TABLE_SIZE = 4096
    MIN_ROWS_PER_MOVE = 4  # with more moves, counting all rows takes less time

cdef struct ModeContext:
    const double* codes
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    const Py_ssize_t* level_counts
    const double* weights
    const int* labels
    int* previous_labels
    Py_ssize_t* moved_rows
    Py_ssize_t n_moved  # -1 to count all rows
    Py_ssize_t k
    Py_ssize_t batch_table_size
    double** batch_tables  # per thread, the weight of each level in a batch of clusters
    double** kept_tables  # per column, the count of each level in all clusters; or NULL
    double* modes


cdef inline void count_levels(
    const ModeContext* context, const double* codes, Py_ssize_t n_levels, Py_ssize_t first,
    Py_ssize_t count, double* table,
) noexcept nogil:
    cdef Py_ssize_t row, label
    zero_items(table, count * n_levels)
    for row in range(context.n_rows):
        label = context.labels[row] - first
        if <size_t>label < <size_t>count:
            table[label * n_levels + <Py_ssize_t>codes[row]] += (
                1 if context.weights == NULL else context.weights[row]
            )


cdef void find_column_modes(void* data, Py_ssize_t column, int thread) noexcept nogil:
    cdef ModeContext context = (<ModeContext*>data)[0]
    cdef const double* codes = context.codes + column * context.n_rows
    cdef bint is_kept = context.kept_tables[column] != NULL
    cdef double* table = context.kept_tables[column] if is_kept else context.batch_tables[thread]
    cdef Py_ssize_t n_levels = context.level_counts[column]
    cdef Py_ssize_t batch = context.batch_table_size // n_levels
    cdef Py_ssize_t i, first, count, row, label, level, mode
    for first from 0 <= first < context.k by batch:
        count = min(batch, context.k - first)
        if is_kept and context.n_moved >= 0:
            for i in range(context.n_moved):
                row = context.moved_rows[i]
                table[context.previous_labels[row] * n_levels + <Py_ssize_t>codes[row]] -= 1
                table[context.labels[row] * n_levels + <Py_ssize_t>codes[row]] += 1
        else:
            count_levels(&context, codes, n_levels, first, count, table)
        for label in range(count):
            mode = 0
            for level in range(n_levels):
                if table[label * n_levels + level] > table[label * n_levels + mode]:
                    mode = level
            context.modes[(first + label) * context.n_columns + column] = mode


@cython.final
cdef class ClusterModes:
    """ClusterModes(codes, level_counts, weights, k, n_threads)

    Row j of `codes` lies in [0, level_counts[j]). Memory is O(n) per column. Counts are updated
    for the rows that change cluster; sums of `weights` would cancel, so they are recomputed.
    """

    cdef list memory
    cdef ModeContext context
    cdef bint is_first_update
    cdef int n_threads

    def __init__(
        self, cnp.ndarray codes, cnp.ndarray level_counts, cnp.ndarray weights, Py_ssize_t k,
        int n_threads,
    ):
        cdef ModeContext* context = &self.context
        cdef Py_ssize_t column, n_columns = len(codes), n = codes.shape[1]
        cdef Py_ssize_t size, max_levels = level_counts.max(), min_size = MIN_TABLE_SIZE
        self.memory, self.is_first_update = [codes, level_counts, weights], True
        self.n_threads = choose_thread_count(min(n_threads, n_columns), 2.0 * n * n_columns)
        context.n_rows, context.n_columns, context.k = n, n_columns, k
        context.codes = get_float64_data(codes, n_columns * n)
        context.level_counts = get_intp_data(level_counts, n_columns)
        context.weights = get_optional_float64_data(weights, n)
        context.batch_table_size = min(k * max_levels, max(max_levels, 4 * n, min_size))
        allocate_per_thread(
            self.memory, &context.batch_tables, self.n_threads, context.batch_table_size
        )
        allocate(self.memory, &context.previous_labels, n)
        allocate(self.memory, &context.moved_rows, n)
        allocate_zeros(self.memory, &context.kept_tables, n_columns)
        for column in range(n_columns if weights is None else 0):
            size = k * context.level_counts[column]
            if size <= n:
                allocate(self.memory, &context.kept_tables[column], size)

    def update(self, cnp.ndarray labels):
        """Return each cluster's code with the most weight, the lowest on a tie: (k, n_columns)."""
        cdef ModeContext* context = &self.context
        cdef cnp.ndarray modes = new_matrix(context.k, context.n_columns, cnp.NPY_DOUBLE)
        cdef Py_ssize_t row, n_moved = 0, n = context.n_rows
        cdef const int* new = get_int32_data(labels, n)
        cdef const int* old = context.previous_labels
        cdef Py_ssize_t* moved_rows = context.moved_rows
        for row in range(0 if self.is_first_update else n):
            moved_rows[n_moved] = row
            n_moved += new[row] != old[row]
        context.n_moved = -1 if self.is_first_update or MIN_ROWS_PER_MOVE * n_moved > n else n_moved
        context.labels, context.modes = new, <double*>cnp.PyArray_DATA(modes)
        run_tasks(find_column_modes, context, context.n_columns, self.n_threads)
        copy_items(context.previous_labels, new, n)
        self.is_first_update = False
        return modes
