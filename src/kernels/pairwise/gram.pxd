"""Squared distances between two blocks of wide float64 rows, from their dot products.

|x - y|^2 = |x - o|^2 + |y - o|^2 - 2 (x - o).(y - o) takes half the operations of the direct form.
The origin o is taken from the rows, so it moves with the data. The rounding error is at most
(2 GRAM_FEATURES + 2 d / GRAM_FEATURES + 8) 2^-53 of the first two terms; a distance that is small
relative to those is computed directly. The last bits depend on the instruction set.
"""

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.pairwise.tile cimport zero_vectors
from _kmeans_fast.runtime.memory cimport CACHE_LINE, allocate, prefetch, round_up, zero_items
from _kmeans_fast.simd.vector cimport *


cdef enum:
    GRAM_FEATURES = 128  # per pass
    GRAM_QUERIES = 256  # packed at once, so that they stay in the L2 cache
    GRAM_REFERENCES = 6  # their products with a query tile fill the registers
    MAX_CANCELLATION = 64  # the limit of (|x - o|^2 + |y - o|^2) / |x - y|^2

cdef struct GramBlock:  # rows [start, stop)
    Py_ssize_t start
    Py_ssize_t stop
    double* sq_norms  # relative to the origin

cdef struct Prefetcher:  # for one pass of features of consecutive rows
    const double* row
    Py_ssize_t offset
    Py_ssize_t n_rows

cdef struct Gram:
    const double* rows
    Py_ssize_t n_features
    GramBlock queries
    GramBlock references
    Py_ssize_t stride
    double* products  # [reference][query]; for equal blocks, only those with query <= reference
    double* origin  # of one pass
    double* centered  # [reference of a microkernel][feature of a pass]
    vd* query_tiles


cdef inline int allocate_gram(
    list memory, Gram* gram, const double* rows, Py_ssize_t d, Py_ssize_t max_block_rows
) except -1:
    cdef Py_ssize_t tile_rows = TILE_VECTORS * DOUBLE_LANES
    gram.rows, gram.n_features, gram.stride = rows, d, round_up(max_block_rows, tile_rows)
    allocate(memory, &gram.queries.sq_norms, gram.stride)
    allocate(memory, &gram.references.sq_norms, max_block_rows)
    allocate(memory, &gram.products, round_up(max_block_rows, GRAM_REFERENCES) * gram.stride)
    allocate(memory, &gram.origin, GRAM_FEATURES)
    allocate(memory, &gram.centered, GRAM_REFERENCES * GRAM_FEATURES)
    return allocate(memory, &gram.query_tiles, GRAM_QUERIES // DOUBLE_LANES * GRAM_FEATURES)


cdef inline void choose_origin(
    const Gram* gram, Py_ssize_t feature, Py_ssize_t width
) noexcept nogil:
    """Take the median of three queries, which ignores an outlier."""
    cdef Py_ssize_t j, d = gram.n_features, step = (gram.queries.stop - gram.queries.start) // 4
    cdef const double* row = gram.rows + (gram.queries.start + step) * d + feature
    cdef double first, second
    for j in range(width):
        first, second = row[j], row[step * d + j]
        gram.origin[j] = max(min(first, second), min(max(first, second), row[2 * step * d + j]))


cdef inline void pack_queries(
    const Gram* gram, Py_ssize_t first, Py_ssize_t feature, Py_ssize_t width, vd* tile
) noexcept nogil:
    """Center and transpose a tile of queries, and add to their norms. The last query pads it."""
    cdef const double* rows[DOUBLE_LANES]
    cdef const double* origin = gram.origin  # a store to `tile` could alias the field
    cdef double* sq_norms
    cdef Py_ssize_t v, j, lane, row
    cdef vd squares, values = splatd(0)
    for v in range(TILE_VECTORS):
        for lane in range(DOUBLE_LANES):
            row = min(first + v * DOUBLE_LANES + lane, gram.queries.stop - 1)
            rows[lane] = gram.rows + row * gram.n_features + feature
        squares = splatd(0)
        for j in range(width):
            for lane in range(DOUBLE_LANES):
                (<double*>&values)[lane] = rows[lane][j]
            tile[j * TILE_VECTORS + v] = values = values - splatd(origin[j])
            squares = squares + values * values
        sq_norms = gram.queries.sq_norms + (first - gram.queries.start) + v * DOUBLE_LANES
        stored(sq_norms, loadd(sq_norms) + squares)


cdef inline void center_references(
    const Gram* gram, Py_ssize_t first, Py_ssize_t feature, Py_ssize_t width, bint add_norms
) noexcept nogil:
    """Fill `centered` from row `first` on. The last reference pads it."""
    cdef Py_ssize_t i, j, row, tail = (width - 1) // DOUBLE_LANES * DOUBLE_LANES
    cdef const double* values
    cdef const double* origin = gram.origin
    cdef double* out
    cdef vd diff, squares
    for i in range(GRAM_REFERENCES):
        row, out = min(first + i, gram.references.stop - 1), gram.centered + i * GRAM_FEATURES
        values = gram.rows + row * gram.n_features + feature
        diff = load_partial(values + tail, width - tail) - load_partial(origin + tail, width - tail)
        stored(out + tail, diff)
        squares = diff * diff
        for j from 0 <= j < tail by DOUBLE_LANES:
            diff = loadd(values + j) - loadd(origin + j)
            stored(out + j, diff)
            squares = squares + diff * diff
        if add_norms and row == first + i:
            gram.references.sq_norms[row - gram.references.start] += vsumd(squares)


cdef inline void prefetch_lines(
    Prefetcher* prefetcher, Py_ssize_t n_features, Py_ssize_t count
) noexcept nogil:
    """A few lines between two microkernels load in the background; a burst would stall."""
    while count and prefetcher.n_rows > 0:
        prefetch(prefetcher.row + prefetcher.offset)
        prefetcher.offset += CACHE_LINE // sizeof(double)
        count -= 1
        if prefetcher.offset > GRAM_FEATURES:
            prefetcher[0] = Prefetcher(prefetcher.row + n_features, 0, prefetcher.n_rows - 1)


cdef inline void add_tile_products(
    const vd* tile, const double* references, Py_ssize_t width, double* out, Py_ssize_t stride
) noexcept nogil:
    cdef vd[GRAM_REFERENCES * TILE_VECTORS] sums
    cdef vd value
    cdef double* cells
    cdef Py_ssize_t j, r, v
    zero_vectors(&sums[0], GRAM_REFERENCES * TILE_VECTORS)
    for r in range(GRAM_REFERENCES):
        prefetch(out + r * stride)
    for j in range(width):
        for r in range(GRAM_REFERENCES):
            value = splatd(references[r * GRAM_FEATURES + j])
            for v in range(TILE_VECTORS):
                sums[r * TILE_VECTORS + v] = vfmad(
                    tile[j * TILE_VECTORS + v], value, sums[r * TILE_VECTORS + v]
                )
    for r in range(GRAM_REFERENCES):
        for v in range(TILE_VECTORS):
            cells = out + r * stride + v * DOUBLE_LANES
            stored(cells, loadd(cells) + sums[r * TILE_VECTORS + v])


cdef inline void add_products(
    const Gram* gram, Py_ssize_t first, Py_ssize_t feature, Py_ssize_t width
) noexcept nogil:
    """Add one pass of features, for up to GRAM_QUERIES queries from `first` on."""
    cdef GramBlock queries = gram.queries, references = gram.references
    cdef Py_ssize_t query, row, limit, last = min(first + GRAM_QUERIES, queries.stop)
    cdef Py_ssize_t tile_rows = TILE_VECTORS * DOUBLE_LANES
    cdef Py_ssize_t d = gram.n_features
    cdef double* out
    cdef Prefetcher next_references, next_queries = Prefetcher(
        gram.rows + first * d + feature + width, 0, last - first if feature + width < d else 0
    )
    for query from first <= query < last by tile_rows:
        pack_queries(
            gram, query, feature, width,
            gram.query_tiles + (query - first) // DOUBLE_LANES * GRAM_FEATURES,
        )
    for row from references.start <= row < references.stop by GRAM_REFERENCES:
        center_references(gram, row, feature, width, first == queries.start)
        next_references = Prefetcher(
            gram.rows + (row + GRAM_REFERENCES) * d + feature, 0,
            min(references.stop - row - GRAM_REFERENCES, <Py_ssize_t>GRAM_REFERENCES),
        )
        out = gram.products + (row - references.start) * gram.stride
        limit = min(last, row + GRAM_REFERENCES) if queries.start == references.start else last
        for query from first <= query < limit by tile_rows:
            prefetch_lines(&next_references, d, tile_rows // 2)
            prefetch_lines(&next_queries, d, tile_rows // 2)
            add_tile_products(
                gram.query_tiles + (query - first) // DOUBLE_LANES * GRAM_FEATURES, gram.centered,
                width, out + (query - queries.start), gram.stride,
            )


cdef inline void compute_gram(Gram* gram) noexcept nogil:
    """Compute the products and norms of `gram.queries` and `gram.references`."""
    cdef Py_ssize_t first, feature, width, count = gram.references.stop - gram.references.start
    zero_items(gram.products, round_up(count, GRAM_REFERENCES) * gram.stride)
    zero_items(gram.references.sq_norms, count)
    zero_items(gram.queries.sq_norms, gram.stride)
    for feature from 0 <= feature < gram.n_features by GRAM_FEATURES:
        width = min(gram.n_features - feature, GRAM_FEATURES)
        choose_origin(gram, feature, width)
        for first from gram.queries.start <= first < gram.queries.stop by GRAM_QUERIES:
            add_products(gram, first, feature, width)


cdef inline void expand_sq_distances(
    const Gram* gram, Py_ssize_t first, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
    double* out,
) noexcept nogil:
    """Write out[reference][lane] for queries [first, first + count), references [start, stop)."""
    cdef Py_ssize_t lane, row, q, r, d = gram.n_features, n_lanes = round_up(count, DOUBLE_LANES)
    cdef bint is_diagonal = gram.queries.start == gram.references.start
    cdef double norm_sum, sq_distance
    for row in range(start, stop):
        r = row - gram.references.start
        for lane in range(count):
            q = first + lane - gram.queries.start
            norm_sum = gram.queries.sq_norms[q] + gram.references.sq_norms[r]
            sq_distance = norm_sum - 2 * gram.products[
                q * gram.stride + r if is_diagonal and r < q else r * gram.stride + q
            ]
            if sq_distance * <double>MAX_CANCELLATION < norm_sum:
                sq_distance = compute_sq_distance(
                    gram.rows + row * d, gram.rows + (first + lane) * d, d
                )
            out[lane] = sq_distance
        for lane in range(count, n_lanes):
            out[lane] = 0
        out += n_lanes
