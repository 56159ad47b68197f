"""Dot products of sparse rows with a panel: a few vectors of centers, stored column by column."""

from cython cimport floating

from _kmeans_fast.kernels.sparse.matrix cimport *
from _kmeans_fast.runtime.memory cimport ceil_div, round_up
from _kmeans_fast.simd.vector cimport *


cdef enum:
    PANEL_VECTORS = 4
    SHORT_TILE_NNZ = 12 * LANES  # the limit of nnz * n_vectors for multiply_short_rows


cdef inline void add_entry(
    vf* sums, const CsrMatrix* csr, Py_ssize_t entry, const floating* panel, int n_vectors,
    bint is_float32,
) noexcept nogil:
    cdef const vf* centers = <const vf*>panel + <Py_ssize_t>csr.compact_indices[entry] * n_vectors
    cdef const float* floats = <const float*>csr.values
    cdef const double* doubles = <const double*>csr.values
    cdef int v
    for v in range(n_vectors):
        if floating is float:
            sums[v] = vfma(
                splat(floats[entry] if is_float32 else <float>doubles[entry]), centers[v], sums[v]
            )
        else:
            (<vd*>sums)[v] = (<vd*>sums)[v] + (<const vd*>centers)[v] * splatd(
                floats[entry] if is_float32 else doubles[entry]
            )


cdef inline void multiply_long_rows(
    const CsrMatrix* matrix, Py_ssize_t start, Py_ssize_t stop, const floating* panel, vf* out,
    int n_vectors, bint is_float32,
) noexcept nogil:
    cdef CsrMatrix csr = matrix[0]
    cdef vf[PANEL_VECTORS] even, odd  # two dependency chains hide the latency of the additions
    cdef Py_ssize_t row, entry, last
    cdef int v
    for row in range(start, stop):
        for v in range(n_vectors):
            even[v] = odd[v] = splat(0)
        entry, last = get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row) - 1
        prefetch_entries(&csr, entry + PREFETCH_NNZ, is_float32)
        while entry < last:
            add_entry(even, &csr, entry, panel, n_vectors, is_float32)
            add_entry(odd, &csr, entry + 1, panel, n_vectors, is_float32)
            entry += 2
        if entry == last:
            add_entry(even, &csr, entry, panel, n_vectors, is_float32)
        for v in range(n_vectors):
            if floating is float:
                out[v] = even[v] + odd[v]
            else:
                (<vd*>out)[v] = (<vd*>even)[v] + (<vd*>odd)[v]
        out += PANEL_VECTORS


cdef inline void multiply_short_rows(
    const CsrMatrix* matrix, Py_ssize_t start, Py_ssize_t stop, const floating* panel, vf* out,
    int n_vectors, bint is_float32,
) noexcept nogil:
    """Loop once over the entries of all rows, which avoids a mispredicted branch per row."""
    cdef CsrMatrix csr = matrix[0]
    cdef int[SHORT_TILE_NNZ + LANES] offsets  # per entry, the offset of its row in `out`
    cdef Py_ssize_t row, entry, first = get_row_start(csr.indptr, start)
    cdef int v, offset = 0
    for row in range(start, stop):
        entry = get_row_start(csr.indptr, row)
        prefetch_entries(&csr, entry + PREFETCH_NNZ, is_float32)
        while True:
            storei(&offsets[entry - first], splati(offset))
            entry += LANES
            if entry >= get_row_stop(csr.indptr, row):
                break
        for v in range(n_vectors):
            out[offset + v] = splat(0)
        offset += PANEL_VECTORS
    # Interleave four ranges of entries, because the additions of one row depend on each other.
    cdef Py_ssize_t i, part, nnz = get_row_start(csr.indptr, stop) - first, quarter = nnz >> 2
    for i in range(quarter):
        for part in range(4):
            entry = i + part * quarter
            add_entry(out + offsets[entry], &csr, first + entry, panel, n_vectors, is_float32)
    for entry in range(4 * quarter, nnz):
        add_entry(out + offsets[entry], &csr, first + entry, panel, n_vectors, is_float32)


cdef inline void multiply_specialized(
    const CsrMatrix* csr, Py_ssize_t start, Py_ssize_t stop, const floating* panel, vf* out,
    int n_vectors,
) noexcept nogil:
    cdef Py_ssize_t nnz = get_row_start(csr.indptr, stop) - get_row_start(csr.indptr, start)
    # float64 products are results, not bounds, so their order must not depend on LANES.
    cdef bint are_short = sizeof(floating) == sizeof(float) and nnz * n_vectors <= SHORT_TILE_NNZ
    if are_short and csr.is_float32:
        multiply_short_rows(csr, start, stop, panel, out, n_vectors, True)
    elif are_short:
        multiply_short_rows(csr, start, stop, panel, out, n_vectors, False)
    elif csr.is_float32:
        multiply_long_rows(csr, start, stop, panel, out, n_vectors, True)
    else:
        multiply_long_rows(csr, start, stop, panel, out, n_vectors, False)


cdef inline void multiply_rows(
    const CsrMatrix* csr, Py_ssize_t start, Py_ssize_t stop, const floating* panel, floating* out,
    int n_vectors,
) noexcept nogil:
    """Write the dot products of up to LANES rows to `out`, PANEL_VECTORS vectors apart."""
    if n_vectors == 1:
        multiply_specialized(csr, start, stop, panel, <vf*>out, 1)
    elif n_vectors == 2:
        multiply_specialized(csr, start, stop, panel, <vf*>out, 2)
    elif n_vectors == 3:
        multiply_specialized(csr, start, stop, panel, <vf*>out, 3)
    else:
        multiply_specialized(csr, start, stop, panel, <vf*>out, PANEL_VECTORS)


cdef inline vf multiply_entries(
    const floating* values, const int* indices, const float* vector
) noexcept nogil:
    """Return the products of LANES entries. Scalar loads are faster than a gather instruction."""
    cdef vf products, factors = splat(0)
    cdef int lane
    for lane in range(LANES):
        (<float*>&factors)[lane] = vector[indices[lane]]
    if floating is float:
        products = load(values)
    else:
        products = narrow_pair(loadd(values), loadd(values + DOUBLE_LANES))
    return products * factors


cdef inline void multiply_rows_by_vector(
    CsrMatrix csr, Py_ssize_t start, Py_ssize_t stop, const floating* values, const float* vector,
    float* out,
) noexcept nogil:
    """Write the rows' dot products with one `vector`, which is indexed by compact column."""
    cdef const int* indices = csr.compact_indices
    cdef Py_ssize_t row, entry, row_stop
    cdef vf sums
    for row in range(start, stop):
        entry, row_stop = get_row_start(csr.indptr, row), get_row_stop(csr.indptr, row)
        if row_stop + LANES > csr.nnz:  # whole vectors would read past the last entry
            out[row - start] = 0
            for entry in range(entry, row_stop):
                out[row - start] += <float>values[entry] * vector[indices[entry]]
            continue
        sums = splat(0)
        while row_stop - entry > LANES:
            prefetch_entries(&csr, entry + PREFETCH_NNZ, floating is float)
            sums = sums + multiply_entries(values + entry, indices + entry, vector)
            entry += LANES
        out[row - start] = vsum(sums + zero_tail(
            multiply_entries(values + entry, indices + entry, vector), row_stop - entry
        ))


cdef inline int count_panel_vectors(Py_ssize_t n_remaining_centers, int lanes) noexcept nogil:
    return min(ceil_div(n_remaining_centers, lanes), PANEL_VECTORS)


cdef inline Py_ssize_t choose_block_rows(
    const CsrMatrix* csr, Py_ssize_t k, int n_threads
) noexcept nogil:
    """Return enough rows to amortize a panel, but few enough to cache their dot products."""
    cdef Py_ssize_t n_rows = min(
        estimate_row_count(csr, min(4 * csr.n_compact_columns + 4096, (1 << 25) // k)),
        ceil_div(1 << 18, k),
        ceil_div(csr.n_rows, 4 * n_threads),
    )
    return round_up(n_rows, LANES)
