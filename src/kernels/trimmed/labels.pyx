"""Which dense rows are beyond a cutoff distance, with bounds that skip most distances.

If no center moves by more than s, neither does any row's distance, nor the cutoff. A row therefore
stays on its side of the cutoff until the sum of those shifts exceeds its margin. The cutoff usually
moves by much less than s, so each update first assumes that, and then verifies it.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport copysign, fabs, signbit, sqrt
from libc.string cimport memmove

from _kmeans_fast.kernels.distance cimport Pairs, compute_pair_sq_distances, compute_sq_distance
from _kmeans_fast.kernels.matrix cimport Matrix, get_row_weight, view_matrix
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    BLOCK_ROWS = 4096

cdef double ROUND_UP = 1.000001
cdef double ASSUMED_CUTOFF_SHIFT = 0.125  # times s
cdef double MAX_EXPIRY = 1e30
cdef double MIN_SHIFT = 1e-30  # covers underflow

cdef struct ExpiredRows:  # of one block
    Py_ssize_t count
    Py_ssize_t offset  # of their values in `sq_distances`
    double trimmed_weight

cdef struct TrimmingContext:
    Matrix matrix
    int k
    const double* centers
    const int* nearest
    int* labels
    double cutoff
    double scale  # of the next two
    double total_shift
    float* expiries  # per row, the `total_shift` that exhausts its margin; negative if trimmed
    bint has_expiries
    ExpiredRows* blocks
    double* sq_distances
    double** buffers  # per thread, one row


cdef inline Py_ssize_t find_expired_rows(
    const TrimmingContext* context, Py_ssize_t start, Py_ssize_t size, int* rows
) noexcept nogil:
    cdef const float* expiries = context.expiries + start
    cdef vf total_shift = splat(context.total_shift)
    cdef Py_ssize_t i, count = 0
    cdef mask lanes
    for i from 0 <= i < size by LANES:
        lanes = less_equal(vabs(load(expiries + i)), total_shift)
        lanes &= (1 << min(size - i, <Py_ssize_t>LANES)) - 1
        compress_store_indices(rows + count, lanes, i)
        count += count_lanes(lanes)
    return count


cdef void compute_block_distances(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef TrimmingContext context = (<TrimmingContext*>data)[0]
    cdef Py_ssize_t i, row, start = block * BLOCK_ROWS
    cdef Py_ssize_t count = min(<Py_ssize_t>BLOCK_ROWS, context.matrix.n_rows - start)
    cdef int[BLOCK_ROWS + LANES] rows
    cdef int[BLOCK_ROWS] labels
    cdef Pairs pairs = Pairs(count, start, NULL, context.nearest + start)
    cdef double trimmed_weight = 0
    if context.has_expiries:
        pairs.count = find_expired_rows(&context, start, count, rows)
        pairs.rows, pairs.labels = &rows[0], &labels[0]
        for i in range(pairs.count):
            row = start + rows[i]
            labels[i] = context.nearest[row]
            trimmed_weight += get_row_weight(&context.matrix, row) * (
                signbit(context.expiries[row]) != 0
            )
    context.blocks[block] = ExpiredRows(pairs.count, start, trimmed_weight)
    compute_pair_sq_distances(
        &context.matrix, pairs, context.centers, context.sq_distances + start,
        context.buffers[thread],
    )


cdef void label_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef TrimmingContext context = (<TrimmingContext*>data)[0]
    cdef Py_ssize_t i, start = block * BLOCK_ROWS, count = context.blocks[block].count
    cdef Py_ssize_t size = min(<Py_ssize_t>BLOCK_ROWS, context.matrix.n_rows - start)
    cdef const double* sq_distances = context.sq_distances + context.blocks[block].offset
    cdef float* expiries = context.expiries + start
    cdef int[BLOCK_ROWS + LANES] rows
    cdef float[BLOCK_ROWS] buffer
    cdef float* out = expiries if count == size else buffer
    cdef double margin, max_expiry = MAX_EXPIRY
    for i in range(count):
        margin = context.cutoff - sqrt(sq_distances[i])
        out[i] = copysign(
            min(fabs(margin) * context.scale + context.total_shift, max_expiry), margin
        )
    if count < size:
        for i in range(find_expired_rows(&context, start, size, rows)):
            expiries[rows[i]] = buffer[i]
    for i in range(start, start + size):
        context.labels[i] = max(context.nearest[i], (<int*>context.expiries)[i] >> 31 & context.k)


@cython.final
cdef class TrimmedLabeler:
    """TrimmedLabeler(X, weights, k, n_threads)

    An update calls `compute_expired_distances`, again if `verify_cutoff` fails, and `apply_cutoff`.
    """

    cdef list memory
    cdef TrimmingContext context
    cdef cnp.ndarray nearest, labels, sq_distances
    cdef double* previous_centers
    cdef double unverified_shift  # the s of an update whose cutoff is not yet verified
    cdef Py_ssize_t n_blocks
    cdef int n_threads

    def __init__(self, cnp.ndarray X, cnp.ndarray weights, int k, int n_threads):
        cdef TrimmingContext* context = &self.context
        context.matrix, context.k = view_matrix(X, weights), k
        cdef Py_ssize_t n = context.matrix.n_rows, d = context.matrix.n_features
        self.memory, self.n_blocks = [X, weights], ceil_div(n, BLOCK_ROWS)
        self.n_threads = choose_thread_count(n_threads, n * (2 + d / 4.0))
        self.labels, self.sq_distances = new_vector(n, cnp.NPY_INT32), new_vector(n, cnp.NPY_DOUBLE)
        context.labels = get_int32_data(self.labels, n)
        context.sq_distances = get_float64_data(self.sq_distances, n)
        allocate(self.memory, &context.expiries, n + LANES)
        zero_items(context.expiries + n, LANES)
        allocate(self.memory, &context.blocks, self.n_blocks)
        allocate(self.memory, &self.previous_centers, k * d)
        allocate_per_thread(self.memory, &context.buffers, self.n_threads, d)

    cdef void add_center_shift(self) noexcept:
        cdef TrimmingContext* context = &self.context
        cdef Py_ssize_t label, d = context.matrix.n_features
        cdef double sq_shift = 0
        for label in range(context.k):
            sq_shift = max(sq_shift, compute_sq_distance(
                context.centers + label * d, self.previous_centers + label * d, d
            ))
        self.unverified_shift = sqrt(sq_shift)
        self.add_shift((1 + ASSUMED_CUTOFF_SHIFT) * self.unverified_shift)

    cdef void add_shift(self, double shift) noexcept:
        cdef TrimmingContext* context = &self.context
        context.total_shift += context.scale * (shift + 1e-9 * context.cutoff)
        context.total_shift = context.total_shift * ROUND_UP + MIN_SHIFT

    def compute_expired_distances(self, cnp.ndarray centers, cnp.ndarray nearest):
        """Find the rows that may cross the cutoff, given each row's `nearest` of `centers`.

        Returns their squared distances, their weights or None, and their trimmed weight so far.
        """
        cdef TrimmingContext* context = &self.context
        cdef Py_ssize_t block, count = 0, size = context.k * context.matrix.n_features
        cdef ExpiredRows* expired
        cdef double trimmed_weight = 0
        context.centers, self.nearest = get_float64_data(centers, size), nearest
        context.nearest = get_int32_data(nearest, context.matrix.n_rows)
        if context.has_expiries:
            self.add_center_shift()
        copy_items(self.previous_centers, context.centers, size)
        run_tasks(compute_block_distances, context, self.n_blocks, self.n_threads)
        for block in range(self.n_blocks):
            expired = context.blocks + block
            memmove(
                context.sq_distances + count, context.sq_distances + expired.offset,
                expired.count * sizeof(double),
            )
            expired.offset = count
            count += expired.count
            trimmed_weight += expired.trimmed_weight
        return self.sq_distances[:count], self.gather_weights(count), trimmed_weight

    cdef cnp.ndarray gather_weights(self, Py_ssize_t count):
        cdef TrimmingContext* context = &self.context
        if context.matrix.weights == NULL or count == context.matrix.n_rows:
            return self.memory[1]
        cdef cnp.ndarray weights = new_vector(count, cnp.NPY_DOUBLE)
        cdef double* out = get_float64_data(weights, count)
        cdef int[BLOCK_ROWS + LANES] rows
        cdef Py_ssize_t i, start, size
        for start from 0 <= start < context.matrix.n_rows by BLOCK_ROWS:
            size = min(<Py_ssize_t>BLOCK_ROWS, context.matrix.n_rows - start)
            for i in range(find_expired_rows(context, start, size, rows)):
                out[0] = context.matrix.weights[start + rows[i]]
                out += 1
        return weights

    def verify_cutoff(self, double cutoff):
        """Return whether the other rows keep their side of `cutoff`. If not, more rows expire."""
        cdef double shift = self.unverified_shift
        if shift == 0 or fabs(cutoff - self.context.cutoff) <= ASSUMED_CUTOFF_SHIFT * shift:
            return True
        self.add_shift((1 - ASSUMED_CUTOFF_SHIFT) * shift)
        return False

    def apply_cutoff(self, double cutoff):
        """Return the labels, with k for the rows beyond `cutoff`. The next call overwrites them."""
        cdef TrimmingContext* context = &self.context
        if not context.has_expiries:
            context.scale = 1 / cutoff if cutoff > 0 else 1
        context.cutoff = cutoff
        run_tasks(label_block, context, self.n_blocks, self.n_threads)
        context.has_expiries = True
        return self.labels
