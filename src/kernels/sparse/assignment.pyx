"""Assignment of sparse rows: a float32 filter on |c|^2 - 2 x.c, then exact distances.

With u = 2^-24 and m entries in the row, the error of the float32 value is at most
2 (m + 8) u |x| |c| + 8 u |c|^2, plus terms for underflow and for the rounding of direct distances.
"""

cimport cython
cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs, sqrt

from _kmeans_fast.kernels.distance cimport PAIRWISE_BLOCK
from _kmeans_fast.kernels.normalize cimport estimate_sq_norm
from _kmeans_fast.kernels.sparse.centering cimport center_dense_columns
from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.kernels.sparse.norm_tree cimport *
from _kmeans_fast.kernels.sparse.product cimport (
    PANEL_VECTORS, choose_block_rows, count_panel_vectors, multiply_rows, multiply_rows_by_vector,
)
from _kmeans_fast.runtime.memory cimport *
from _kmeans_fast.runtime.parallel cimport choose_thread_count, run_tasks
from _kmeans_fast.simd.vector cimport *

cnp.import_array()

cdef enum:
    PANEL_CENTERS = PANEL_VECTORS * LANES
    PACK_COLUMNS = 496  # per task
    UNRESOLVED = -1

cdef double UNIT_ROUNDOFF = 6.1e-8  # of float32, rounded up
cdef double MAX_FILTER_SQ_NORM = 1e36
# Up to this squared norm, float32 is exact for integers, which resolves the ties of count data.
cdef double MAX_INTEGRAL_SQ_NORM = 1 << 22

cdef struct AssignContext:
    const CsrMatrix* csr
    CsrMatrix filter_csr  # the rows minus `origin`, which the filter's norms and products refer to
    double* origin  # NULL for 0
    double* filter_sq_norms  # per center
    NormTrees trees
    bint has_trees  # if not, `trees.sq_norms` are estimates, and there are no direct distances
    bint normalizes_centers
    double* scales  # per center, the factor that normalizes it, or 1
    float* centers_float32  # (k, stride), by compact column
    Py_ssize_t stride
    char* has_moved  # per center, whether its row of `centers_float32` has changed
    char* is_integral  # per center, whether the filter can be exact for it
    bint all_integral
    Py_ssize_t n_packed
    int* packed_labels  # the centers in the panels, padded to whole vectors
    float* panels
    float* norms  # |c|
    float* lower_sq_norms  # |c|^2, minus its error bound unless `all_integral`
    bint is_in_range  # whether the centers are within MAX_FILTER_SQ_NORM
    vf* cached_dots  # (tiles of LANES rows, k), reused for unmoved centers; NULL for no cache
    bint is_cache_valid
    vf** dot_buffers  # per thread, one block of dot products, if there is no cache
    Candidates* candidates  # per thread
    Py_ssize_t block_rows
    int* labels
    double* sq_distances  # NULL unless requested


cdef inline double estimate_centered_sq_norm(
    const floating* center, double scale, const double* origin, Py_ssize_t d
) noexcept nogil:
    cdef VectorSum squares = zero_sum()
    cdef vd diff
    cdef Py_ssize_t j, tail = (d - 1) // DOUBLE_LANES
    for j from 0 <= j < tail * DOUBLE_LANES by DOUBLE_LANES:
        diff = load_as_doubles(center + j) * splatd(scale) - loadd(origin + j)
        squares = add_terms(squares, diff * diff)
    diff = load_row_vector(center, tail, d) * splatd(scale) - load_row_vector(origin, tail, d)
    return reduce_sum(add_terms(squares, diff * diff))


cdef inline void downcast_center(
    const AssignContext* context, Py_ssize_t label, const floating* centers
) noexcept nogil:
    cdef CsrMatrix csr = context.filter_csr
    cdef const double* origin = context.origin
    cdef const floating* center = centers + label * csr.n_features
    cdef float* out = context.centers_float32 + label * context.stride
    cdef double* sq_norm = context.trees.sq_norms + label
    cdef double scale = 1
    cdef Py_ssize_t j, n_columns = csr.n_compact_columns
    cdef int has_moved = not context.is_cache_valid or origin != NULL or context.normalizes_centers
    if not context.has_trees:
        sq_norm[0] = estimate_sq_norm(center, csr.n_features)
    if context.normalizes_centers:  # NaN makes the center a candidate for every row
        scale = 1 / sqrt(sq_norm[0]) if 1e-200 < sq_norm[0] < 1e200 else NAN
        sq_norm[0] = 1
    for j in range(0 if has_moved else n_columns):
        has_moved |= out[j] != <float>center[get_column(&csr, j)]
    if origin == NULL:
        for j in range(n_columns if has_moved else 0):
            out[j] = <float>(center[get_column(&csr, j)] * scale)
        context.filter_sq_norms[label] = sq_norm[0] if scale > 0 else NAN
    else:
        for j in range(n_columns):
            out[j] = <float>(center[get_column(&csr, j)] * scale - origin[get_column(&csr, j)])
        context.filter_sq_norms[label] = estimate_centered_sq_norm(
            center, scale, origin, csr.n_features
        )
    zero_items(out + n_columns, context.stride - n_columns)
    context.scales[label], context.has_moved[label] = scale, has_moved
    context.is_integral[label] = (
        csr.is_integral
        and not context.normalizes_centers
        and sq_norm[0] <= MAX_INTEGRAL_SQ_NORM
        and are_integers(center, csr.n_features)
    )


cdef void prepare_center(void* data, Py_ssize_t label, int thread) noexcept nogil:
    cdef AssignContext* context = <AssignContext*>data
    if context.has_trees:
        build_tree(&context.trees, label, thread)
    if context.trees.is_float32:
        downcast_center(context, label, <const float*>context.trees.centers)
    else:
        downcast_center(context, label, <const double*>context.trees.centers)


cdef void pack_panels(void* data, Py_ssize_t task, int thread) noexcept nogil:
    cdef const AssignContext* context = <AssignContext*>data
    cdef Py_ssize_t first, j, start = task * PACK_COLUMNS, stride = context.stride
    cdef Py_ssize_t count = min(stride - start, PACK_COLUMNS)
    cdef float[LANES * PACK_COLUMNS] by_center
    cdef unsigned[LANES] offsets
    cdef vf[4] words
    cdef const float* center
    cdef vf* panel
    cdef int v, i, n_vectors
    storei(<int*>offsets, lane_indices() * splati(PACK_COLUMNS))
    for first from 0 <= first < context.n_packed by PANEL_CENTERS:
        n_vectors = count_panel_vectors(context.n_packed - first, LANES)
        panel = <vf*>(context.panels + first * stride) + start * n_vectors
        for v in range(n_vectors):
            for i in range(LANES):
                j = context.packed_labels[first + v * LANES + i]
                center = context.centers_float32 + j * stride
                copy_items(&by_center[offsets[i]], center + start, count)
            for j from 0 <= j < count by 4:
                load_transposed(words, &by_center[j], offsets)
                for i in range(4):
                    panel[(j + i) * n_vectors + v] = words[i]


cdef void pack_difference(const AssignContext* context) noexcept nogil:
    cdef const float* centers = context.centers_float32
    cdef float* difference = context.panels
    cdef Py_ssize_t j, stride = context.stride
    for j in range(stride):
        difference[j] = centers[stride + j] - centers[j]


cdef void multiply_block_by_difference(
    const AssignContext* context, Py_ssize_t start, Py_ssize_t stop, vf* dots
) noexcept nogil:
    """For two centers, subtract x.c0 from both dot products, which leaves their order unchanged.

    The error of x.(c1 - c0) is within the sum of the two centers' error bounds.
    """
    cdef CsrMatrix csr = context.filter_csr
    cdef const float* vector = context.panels
    cdef Py_ssize_t row, last
    cdef float* out
    for row from start <= row < stop by LANES:
        dots[0] = dots[1] = splat(0)
        last, out = min(row + LANES, stop), <float*>(dots + 1)
        if csr.is_float32:
            multiply_rows_by_vector(csr, row, last, <const float*>csr.values, vector, out)
        else:
            multiply_rows_by_vector(csr, row, last, <const double*>csr.values, vector, out)
        dots += 2


cdef void multiply_block(
    const AssignContext* context, Py_ssize_t start, Py_ssize_t stop, vf* dots
) noexcept nogil:
    """Update the dot products with the packed centers, panel by panel so that each stays cached."""
    cdef float[LANES * PANEL_CENTERS] by_row
    cdef unsigned[LANES] offsets
    cdef vf[4] words
    cdef vf* tile
    cdef Py_ssize_t first, row, c, i
    zero_items(&by_row[0], LANES * PANEL_CENTERS)
    storei(<int*>offsets, lane_indices() * splati(PANEL_CENTERS))
    for first from 0 <= first < context.n_packed by PANEL_CENTERS:
        tile = dots
        for row from start <= row < stop by LANES:
            multiply_rows(
                &context.filter_csr, row, min(row + LANES, stop),
                context.panels + first * context.stride, &by_row[0],
                count_panel_vectors(context.n_packed - first, LANES),
            )
            for c from 0 <= c < min(context.n_packed - first, PANEL_CENTERS) by 4:
                load_transposed(words, &by_row[c], offsets)
                for i in range(4):
                    tile[context.packed_labels[first + c + i]] = words[i]
            tile += context.trees.k


cdef void prune_candidates(
    const AssignContext* context, Py_ssize_t row, Candidates* candidates
) noexcept nogil:
    """Remove the candidates that the expanded form in float64 excludes."""
    cdef const CsrMatrix* csr = context.csr
    cdef const NormTrees* trees = &context.trees
    cdef double relative_error = get_expanded_error(csr, row)
    if not context.has_trees:  # the norms are sums of n_features terms in any order
        relative_error += 4.5e-16 * csr.n_features
    cdef double norm_sum, sq_distance, error, upper_bound = INFINITY
    cdef Py_ssize_t i, label, n_remaining = 0
    for i in range(candidates.count):
        label = candidates.labels[i]
        norm_sum = csr.sq_norms[row] + trees.sq_norms[label]
        sq_distance = (
            norm_sum - 2 * context.scales[label] * compute_dot_product(csr, row, trees, label)
        )
        error = relative_error * norm_sum + UNDERFLOW_ERROR
        candidates.sq_distances[i] = sq_distance - error
        upper_bound = min(upper_bound, sq_distance + error)
    for i in range(candidates.count):
        candidates.labels[n_remaining] = candidates.labels[i]
        n_remaining += not candidates.sq_distances[i] > upper_bound
    candidates.count = n_remaining


cdef int find_nearest_candidate(
    const CsrMatrix* csr, Py_ssize_t row, const NormTrees* trees, const Candidates* candidates
) noexcept nogil:
    cdef Py_ssize_t i, best = 0
    if candidates.count > 1:
        compute_direct_sq_distances(csr, row, trees, candidates)
    for i in range(1, candidates.count):
        if candidates.sq_distances[i] < candidates.sq_distances[best]:
            best = i
    return candidates.labels[best]


cdef inline vf compute_lower_bound(
    const AssignContext* context, const vf* dots, Py_ssize_t label, vf dot_error
) noexcept nogil:
    """Return a lower bound of |c|^2 - 2 x.c, where `dot_error` is 2 (m + 8) u |x|."""
    cdef vf base = vfma(
        dot_error, splat(-context.norms[label]), splat(context.lower_sq_norms[label])
    )
    return vfma(dots[label], splat(-2), base)


cdef inline bint is_exact_tie(
    const AssignContext* context, const Candidates* candidates, const vf* dots, int lane
) noexcept nogil:
    """Guess that nothing can prune the candidates: the first two have equal norms and products."""
    if candidates.count < 2:
        return True
    cdef int first = candidates.labels[0], second = candidates.labels[1]
    cdef const double* sq_norms = context.trees.sq_norms
    return (
        (<const float*>(dots + first))[lane] == (<const float*>(dots + second))[lane]
        and fabs(sq_norms[first] - sq_norms[second]) <= 1e-13 * sq_norms[first]
    )


cdef void assign_tile(
    const AssignContext* context, Py_ssize_t start, int n_rows, const vf* dots,
    Candidates* candidates,
) noexcept nogil:
    cdef const CsrMatrix* csr = context.csr
    cdef float[LANES] row_nnz
    cdef vf bound, best = splat(INFINITY), second = best
    cdef vi nearest = splati(0)
    cdef Py_ssize_t label, row, k = context.trees.k
    cdef int lane
    store(row_nnz, splat(0))
    for lane in range(n_rows):
        row_nnz[lane] = get_row_nnz(context.filter_csr.indptr, start + lane)
    cdef const double* row_sq_norms = context.filter_csr.sq_norms + start
    cdef vf sq_norms = narrow_pair(loadd(row_sq_norms), loadd(row_sq_norms + DOUBLE_LANES))
    cdef vf relative_error = (load(row_nnz) + splat(8)) * splat(2 * UNIT_ROUNDOFF)
    cdef vf dot_error = relative_error * vsqrt(sq_norms + splat(1e-36))
    cdef mask exact = 0
    if context.all_integral:
        exact = less_equal(sq_norms, splat(MAX_INTEGRAL_SQ_NORM))
    dot_error = vselect(exact, splat(0), dot_error)
    for label in range(k):
        bound = compute_lower_bound(context, dots, label, dot_error)
        nearest = selecti(less_equal(best, bound), nearest, splati(label))
        second = vmin(second, vmax(best, bound))
        best = vmin(best, bound)
    storei(context.labels + start, nearest)
    cdef vf norm = lookup(context.norms, nearest, k)
    cdef vf upper_bound = (
        best + norm * vfma(norm, splat(20 * UNIT_ROUNDOFF), dot_error * splat(2.01))
        + vfma(sq_norms, splat(1e-13), splat(1e-27))
    )
    cdef mask out_of_range = ALL_LANES
    if context.is_in_range:
        out_of_range = ~less_equal(sq_norms, splat(MAX_FILTER_SQ_NORM))
    cdef mask ambiguous = (less_equal(second, upper_bound) | out_of_range) & ~exact
    ambiguous &= ALL_LANES >> (LANES - n_rows)
    while ambiguous:
        lane = lowest_lane(ambiguous)
        ambiguous &= ambiguous - 1
        row, candidates.count = start + lane, 0
        for label in range(k):
            bound = compute_lower_bound(context, dots, label, dot_error)
            candidates.labels[candidates.count] = label
            candidates.count += (less_equal(bound, upper_bound) | out_of_range) >> lane & 1
        if not context.has_trees or (
            csr.n_features > PAIRWISE_BLOCK and not is_exact_tie(context, candidates, dots, lane)
        ):
            prune_candidates(context, row, candidates)
        if context.has_trees or candidates.count == 1:
            context.labels[row] = find_nearest_candidate(csr, row, &context.trees, candidates)
        else:
            context.labels[row] = UNRESOLVED


cdef void assign_block(void* data, Py_ssize_t block, int thread) noexcept nogil:
    cdef const AssignContext* context = <AssignContext*>data
    cdef Candidates candidates = context.candidates[thread]
    cdef Py_ssize_t row, k = context.trees.k, start = block * context.block_rows
    cdef Py_ssize_t stop = min(start + context.block_rows, context.csr.n_rows)
    cdef vf* dots = (
        context.dot_buffers[thread] if context.cached_dots == NULL
        else context.cached_dots + start // LANES * k
    )
    if k == 2:
        multiply_block_by_difference(context, start, stop, dots)
    else:
        multiply_block(context, start, stop, dots)
    for row from start <= row < stop by LANES:
        assign_tile(context, row, min(stop - row, LANES), dots, &candidates)
        dots += k
    for row in range(start, stop if context.sq_distances != NULL else start):
        context.sq_distances[row] = compute_accurate_sq_distance(
            context.csr, row, &context.trees, context.labels[row], &candidates
        )


@cython.final
cdef class SparseAssigner:
    """SparseAssigner(matrix, k, iterative)

    Labels for sparse rows. An update is O(k (nnz + n + d)). If `iterative`, and the n k dot
    products are small relative to the rows and centers, those of unmoved centers are reused.
    """

    cdef SparseMatrix matrix
    cdef list memory
    cdef AssignContext context
    cdef int n_threads
    cdef int n_packing_threads
    cdef readonly cnp.ndarray labels
    cdef readonly double l1_deviation  # of the rows and the last centers

    def __init__(self, SparseMatrix matrix not None, Py_ssize_t k, bint iterative):
        cdef AssignContext* context = &self.context
        cdef const CsrMatrix* csr = matrix.get_csr()
        cdef Py_ssize_t n_tiles = ceil_div(csr.n_rows, LANES), k_padded = round_up(k, LANES)
        cdef Py_ssize_t n = n_tiles * LANES, n_columns = csr.n_compact_columns
        cdef cnp.ndarray padded_labels = new_vector(n, cnp.NPY_INT32)
        cdef list memory = []
        self.matrix, self.memory, self.labels = matrix, memory, padded_labels[: csr.n_rows]
        self.n_threads = matrix.choose_threads(k_padded // LANES)
        self.n_packing_threads = choose_thread_count(matrix.n_threads, k * (csr.n_features / 8.0))
        context.csr, context.labels = csr, <int*>cnp.PyArray_DATA(padded_labels)
        context.stride = round_up(n_columns, LANES)
        context.block_rows = choose_block_rows(csr, k, self.n_threads)
        allocate_trees(memory, &context.trees, k, csr.n_features)
        context.candidates = allocate_candidates(memory, csr, k, self.n_threads)
        center_dense_columns(memory, csr, &context.filter_csr, &context.origin)
        allocate(memory, &context.scales, k)
        allocate(memory, &context.filter_sq_norms, k)
        allocate(memory, &context.panels, (1 if k == 2 else k_padded) * context.stride)
        allocate(memory, &context.centers_float32, k * context.stride)
        allocate(memory, &context.norms, k + LOOKUP_PADDING)
        allocate(memory, &context.lower_sq_norms, k)
        allocate(memory, &context.packed_labels, k_padded)
        allocate(memory, &context.has_moved, k)
        allocate(memory, &context.is_integral, k)
        # For short rows, recomputing the dot products is as fast as reading them.
        if iterative and k > 2 and 16 * n <= csr.nnz and n * k <= 4 * (csr.nnz + k * n_columns):
            allocate(memory, &context.cached_dots, n_tiles * k)
        else:
            n_tiles = context.block_rows // LANES
            allocate_per_thread(memory, &context.dot_buffers, self.n_threads, n_tiles * k)

    cdef void summarize_centers(self) noexcept:
        cdef AssignContext* context = &self.context
        cdef Py_ssize_t label, i
        cdef double sq_norm
        context.n_packed, context.is_in_range, context.all_integral = 0, True, True
        for label in range(context.trees.k):
            context.all_integral &= context.is_integral[label]
            context.packed_labels[context.n_packed] = label
            context.n_packed += context.has_moved[label]
        for i in range(context.n_packed, round_up(context.n_packed, LANES)):
            context.packed_labels[i] = context.packed_labels[i - 1]
        cdef double lower_factor = 1 if context.all_integral else 1 - 8 * UNIT_ROUNDOFF
        for label in range(context.trees.k):
            sq_norm = context.filter_sq_norms[label]
            context.is_in_range &= sq_norm <= MAX_FILTER_SQ_NORM
            context.norms[label] = <float>sqrt(sq_norm)
            context.lower_sq_norms[label] = <float>(sq_norm * lower_factor)

    def update(self, cnp.ndarray centers, cnp.ndarray sq_distances=None):
        """Set `labels` for `centers` (k, d), and fill `sq_distances` unless it is None."""
        self.context.has_trees, self.context.normalizes_centers = True, False
        self.run_pass(centers, sq_distances)

    def filter_centers(self, cnp.ndarray centers, bint normalizes_centers):
        """Like `update`, but a row that needs direct distances gets the label -1.

        This reads the centers once. `normalizes_centers` scales each to unit norm as it is read.
        """
        self.context.has_trees, self.context.normalizes_centers = False, normalizes_centers
        self.run_pass(centers, None)

    cdef int run_pass(self, cnp.ndarray centers, cnp.ndarray sq_distances) except -1:
        cdef AssignContext* context = &self.context
        cdef Py_ssize_t n = context.csr.n_rows, n_tasks = ceil_div(context.stride, PACK_COLUMNS)
        set_centers(&context.trees, centers)
        context.sq_distances = get_optional_float64_data(sq_distances, n)
        run_tasks(prepare_center, context, context.trees.k, self.n_packing_threads)
        self.summarize_centers()
        self.l1_deviation = self.matrix.l1_deviation + sum_center_norms(&context.trees)
        if context.trees.k == 2:
            pack_difference(context)
        else:
            run_tasks(pack_panels, context, n_tasks, self.n_packing_threads)
        run_tasks(assign_block, context, ceil_div(n, context.block_rows), self.n_threads)
        context.is_cache_valid = context.cached_dots != NULL
        return 0
