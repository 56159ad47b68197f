"""The single pass that validates a CSR matrix and collects its statistics, and row copies."""

cimport cython
cimport numpy as cnp

from _kmeans_fast.kernels.matrix cimport check_row_index
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

MALFORMED_CSR = "X is not a valid CSR matrix: its indptr or its indices are out of range."

cdef struct CsrStatistics:
    unsigned* last_row  # per column, 1 + the last row with an entry in it
    double l1_deviation
    Py_ssize_t max_row_nnz
    bint has_fractions
    bint has_duplicates
    bint is_malformed

cdef struct ValidationContext:
    const CsrMatrix* csr
    Py_ssize_t block_rows
    bint find_used_columns
    bint find_duplicates
    CsrStatistics* statistics  # per thread

cdef struct GatherContext:
    const CsrMatrix* csr
    const Py_ssize_t* rows
    Py_ssize_t n_rows
    Py_ssize_t block_rows
    Py_ssize_t* indptr  # of the result
    int* indices
    char* values


cdef inline void scan_values(
    CsrMatrix csr, Py_ssize_t start, Py_ssize_t stop, const floating* values,
    CsrStatistics* statistics,
) noexcept nogil:
    cdef Py_ssize_t row, entry, row_stop, first = get_row_start(csr.indptr, start)
    cdef vd vector, l1_norm = splatd(0)
    cdef VectorSum squares
    for row in range(start, stop):
        entry, row_stop = get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)
        squares = zero_sum()
        while row_stop - entry > DOUBLE_LANES:
            prefetch(values + entry + PREFETCH_NNZ)
            vector = load_as_doubles(values + entry)
            squares, l1_norm = add_terms(squares, vector * vector), l1_norm + vabsd(vector)
            entry += DOUBLE_LANES
        prefetch(values + entry + PREFETCH_NNZ)
        vector = load_partial_as_doubles(values + entry, row_stop - entry)
        csr.sq_norms[row] = reduce_sum(add_terms(squares, vector * vector))
        l1_norm = l1_norm + vabsd(vector)
    statistics.l1_deviation += vsumd(l1_norm)
    cdef Py_ssize_t nnz = get_row_start(csr.indptr, stop) - first
    statistics.has_fractions = statistics.has_fractions or not are_integers(values + first, nnz)


cdef inline bint has_sorted_indices(
    CsrMatrix csr, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Return whether the indices increase strictly within each row."""
    cdef Py_ssize_t row, entry, first = get_row_start(csr.indptr, start)
    cdef unsigned n_descents = 0
    for entry in range(first + 1, get_row_start(csr.indptr, stop)):
        n_descents += csr.indices[entry] <= csr.indices[entry - 1]
    for row in range(start, stop):
        entry = get_row_start(csr.indptr, row)
        if first < entry < get_row_stop(csr.indptr, row):
            n_descents -= csr.indices[entry] <= csr.indices[entry - 1]
    return n_descents == 0


cdef void validate_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const ValidationContext* context = <ValidationContext*>data
    cdef CsrMatrix csr = context.csr[0]
    cdef CsrStatistics* statistics = context.statistics + thread
    cdef unsigned* last_row = statistics.last_row
    cdef Py_ssize_t row, entry, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, csr.n_rows)
    # Unsigned, so that a negative value exceeds every limit.
    cdef size_t max_row_nnz = 0, max_offset = get_row_start(csr.indptr, stop)
    cdef unsigned column, max_column = 0
    cdef int has_duplicates = 0
    for row in range(start, stop):
        max_row_nnz = max(max_row_nnz, <size_t>get_row_nnz(csr.indptr, row))
        max_offset = max(max_offset, <size_t>get_row_start(csr.indptr, row))
    if max(max_row_nnz, max_offset) > <size_t>csr.nnz:
        statistics.is_malformed = True
        return
    for entry in range(get_row_start(csr.indptr, start), get_row_start(csr.indptr, stop)):
        max_column = max(max_column, <unsigned>csr.indices[entry])
    if max_column >= csr.n_features:
        statistics.is_malformed = True
        return
    statistics.max_row_nnz = max(statistics.max_row_nnz, <Py_ssize_t>max_row_nnz)
    if csr.is_float32:
        scan_values(csr, start, stop, <const float*>csr.values, statistics)
    else:
        scan_values(csr, start, stop, <const double*>csr.values, statistics)
    if context.find_used_columns or (
        context.find_duplicates and not has_sorted_indices(csr, start, stop)
    ):
        for row in range(start, stop):
            for entry in range(get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)):
                column = csr.indices[entry]
                has_duplicates |= last_row[column] == <unsigned>(row + 1)
                last_row[column] = row + 1
        statistics.has_duplicates |= has_duplicates


cdef void gather_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const GatherContext* context = <GatherContext*>data
    cdef CsrMatrix csr = context.csr[0]
    cdef Py_ssize_t i, source, target, nnz, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, context.n_rows)
    cdef Py_ssize_t size = get_float_size(csr.is_float32)
    csr.compact_indices = csr.indices  # for prefetching
    for i in range(start, stop):
        prefetch_row_entries(&csr, context.rows[min(i + 8, stop - 1)])
        source, target = get_row_start(csr.indptr, context.rows[i]), context.indptr[i]
        nnz = context.indptr[i + 1] - target
        copy_items(context.indices + target, csr.indices + source, nnz)
        copy_items(context.values + target * size, <char*>csr.values + source * size, nnz * size)


@cython.final
cdef class SparseMatrix:
    """SparseMatrix(values, indices, indptr, n_features, weights, n_threads, may_have_duplicates)

    The arrays of a CSR matrix, with int32 `indices`, validated in O(nnz + n + d). The other kernels
    reject it if it `has_duplicates`. `l1_deviation` is the sum of |values|.
    """

    def __init__(
        self, cnp.ndarray values not None, cnp.ndarray indices not None,
        cnp.ndarray indptr not None, int n_features, cnp.ndarray weights, int n_threads,
        bint may_have_duplicates=True,
    ):
        cdef CsrMatrix* csr = &self.csr
        cdef Py_ssize_t n = len(indptr) - 1
        if n < 1 or n_features < 1:
            raise TypeError(f"Expected a non-empty matrix, got shape ({n}, {n_features}).")
        self.memory, self.n_threads = [values, indices, indptr, weights], n_threads
        csr.n_rows, csr.n_features = n, n_features
        csr.is_float32 = cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT
        csr.values = get_array_data(
            values, cnp.NPY_FLOAT if csr.is_float32 else cnp.NPY_DOUBLE, len(values)
        )
        csr.indices = get_int32_data(indices, len(indices))
        csr.indptr.is_int64 = cnp.PyArray_ITEMSIZE(indptr) == sizeof(cnp.int64_t)
        csr.indptr.data = get_array_data(
            indptr, cnp.NPY_INT64 if csr.indptr.is_int64 else cnp.NPY_INT32, n + 1
        )
        csr.weights = get_optional_float64_data(weights, n)
        csr.nnz = get_row_start(csr.indptr, n)
        if get_row_start(csr.indptr, 0) != 0 or not 0 <= csr.nnz <= min(len(values), len(indices)):
            raise ValueError(MALFORMED_CSR)
        allocate(self.memory, &csr.sq_norms, n + LANES)
        zero_items(csr.sq_norms + n, LANES)
        self.validate(may_have_duplicates)

    cdef int validate(self, bint may_have_duplicates) except -1:
        cdef CsrMatrix* csr = &self.csr
        cdef list memory = []
        cdef int thread, n_threads = self.choose_threads(1)
        cdef Py_ssize_t column, d = csr.n_features
        # The search for duplicates usually takes the same pass, so then this costs little.
        cdef bint find_used_columns = csr.nnz < (256 if may_have_duplicates else 8) * d
        cdef ValidationContext context = ValidationContext(
            csr, estimate_row_count(csr, TASK_NNZ), find_used_columns, may_have_duplicates, NULL
        )
        cdef const CsrStatistics* statistics
        allocate_zeros(memory, &context.statistics, n_threads)
        for thread in range(n_threads):
            allocate_zeros(memory, &context.statistics[thread].last_row, round_up(d, LANES))
        run_tasks(validate_block, &context, ceil_div(csr.n_rows, context.block_rows), n_threads)
        cdef unsigned* is_used = context.statistics[0].last_row
        csr.is_integral, csr.n_compact_columns, csr.compact_indices = True, d, csr.indices
        for thread in range(n_threads):
            statistics = context.statistics + thread
            if statistics.is_malformed:
                raise ValueError(MALFORMED_CSR)
            self.l1_deviation += statistics.l1_deviation
            self.has_duplicates |= statistics.has_duplicates
            csr.is_integral &= not statistics.has_fractions
            csr.max_row_nnz = max(csr.max_row_nnz, statistics.max_row_nnz)
            for column in range(d if thread else 0):
                is_used[column] |= statistics.last_row[column]
        return self.compact_columns(is_used) if context.find_used_columns else 0

    cdef int compact_columns(self, unsigned* is_used) except -1:
        """Omit the empty columns if at least half are, as with hashed features or a small batch."""
        cdef CsrMatrix* csr = &self.csr
        cdef Py_ssize_t column, entry, count = 0, d = csr.n_features
        cdef unsigned* compact_column = is_used  # overwritten in place
        cdef int* compact_indices = NULL
        cdef int* used_columns = NULL
        cdef mask lanes
        for column in range(d):
            count += is_used[column] != 0
        if 2 * count > d:
            return 0
        allocate(self.memory, &compact_indices, csr.nnz)
        allocate(self.memory, &used_columns, count + LANES)
        csr.n_compact_columns = count
        csr.compact_indices, csr.used_columns = compact_indices, used_columns
        count = 0
        for column from 0 <= column < d by LANES:
            lanes = ALL_LANES & ~equal(loadi(<int*>is_used + column), splati(0))
            compress_store_indices(used_columns + count, lanes, column)
            count += count_lanes(lanes)
        for column in range(count):
            compact_column[used_columns[column]] = column
        cdef const int* indices = csr.indices  # a store to `compact_indices` could alias the field
        for entry in range(csr.nnz):
            compact_indices[entry] = compact_column[indices[entry]]
        return 0

    cdef int choose_threads(self, double work_per_nonzero) noexcept:
        return choose_thread_count(
            self.n_threads, work_per_nonzero * (self.csr.nnz + 4.0 * self.csr.n_rows)
        )

    cdef const CsrMatrix* get_csr(self) except NULL:
        if self.has_duplicates:
            raise TypeError("Expected a matrix without duplicate entries.")
        return &self.csr

    def get_used_columns(self):
        """Return the non-empty columns, or None if there are none or more than n_features / 2."""
        cdef Py_ssize_t count = self.csr.n_compact_columns
        if self.csr.used_columns == NULL or count == 0:
            return None
        cdef cnp.ndarray columns = new_vector(count, cnp.NPY_INT32)
        copy_items(<int*>cnp.PyArray_DATA(columns), self.csr.used_columns, count)
        return columns

    def gather_rows(self, cnp.ndarray indices):
        """Return (values, indices, indptr) of the rows at `indices` (intp). O(their nnz)."""
        cdef const CsrMatrix* csr = self.get_csr()
        cdef Py_ssize_t i, n = len(indices)
        cdef cnp.ndarray indptr = new_vector(n + 1, cnp.NPY_INTP)
        cdef GatherContext context = GatherContext(
            csr, get_intp_data(indices, n), n, estimate_row_count(csr, TASK_NNZ // 4),
            get_intp_data(indptr, n + 1), NULL, NULL,
        )
        cdef Py_ssize_t nnz = 0
        for i in range(n):
            check_row_index(context.rows[i], csr.n_rows)
            context.indptr[i] = nnz
            nnz += get_row_nnz(csr.indptr, context.rows[i])
        context.indptr[n] = nnz
        cdef cnp.ndarray columns = new_vector(nnz, cnp.NPY_INT32)
        cdef cnp.ndarray values = new_vector(
            nnz, cnp.NPY_FLOAT if csr.is_float32 else cnp.NPY_DOUBLE
        )
        context.indices = <int*>cnp.PyArray_DATA(columns)
        context.values = <char*>cnp.PyArray_DATA(values)
        run_tasks(
            gather_block, &context, ceil_div(n, context.block_rows),
            choose_thread_count(self.n_threads, nnz / 2.0 + 8 * n),
        )
        return values, columns, indptr

    def take(self, cnp.ndarray indices):
        """Return the rows at `indices` (intp) as a dense float64 array."""
        cdef const CsrMatrix* csr = self.get_csr()
        cdef Py_ssize_t i, entry, count = len(indices)
        cdef const Py_ssize_t* rows = get_intp_data(indices, count)
        cdef cnp.npy_intp[2] shape = [count, csr.n_features]
        cdef cnp.ndarray dense = cnp.PyArray_ZEROS(2, shape, cnp.NPY_DOUBLE, 0)
        cdef double* out = <double*>cnp.PyArray_DATA(dense)
        for i in range(count):
            check_row_index(rows[i], csr.n_rows)
            for entry in range(
                get_row_start(csr.indptr, rows[i]), get_row_stop(csr.indptr, rows[i])
            ):
                out[i * csr.n_features + csr.indices[entry]] = get_value(csr, entry)
        return dense
