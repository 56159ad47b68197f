"""The Cython declarations of vector.h and sqrt.h.

The suffix `i` marks a primitive for int32 lanes (`vi`), and `d` one for float64 lanes (`vd`).
The vector types are declared as scalars so that Cython passes their arithmetic on to C.
Wrap a scalar operand in `splat`.
"""

from cython cimport floating


cdef extern from "simd/vector.h" nogil:
    enum:
        LANES  # floats in a vector
        DOUBLE_LANES
        ALL_LANES  # the full mask
        TILE_VECTORS  # vectors of rows that a tile keeps in registers
        TILE_ROWS
        SORTED_TILE_VECTORS  # likewise for a tile whose rows share their bounds: at most 16 rows
        SORTED_TILE_ROWS
        HAS_INT8_DOT  # whether dot_int8 is available
        HAS_INT16_DOT
        INT8_MAX_CODE  # int8 codes lie in [-INT8_MAX_CODE, INT8_MAX_CODE]
        INT8_OFFSET  # the bias that dot_int8 requires in each code of a row
        LOOKUP_PADDING  # the minimum allocated length of a table for `lookup`
        ADD_FLOATS, ADD_INTS, MAX_FLOATS  # the values of `op`

    ctypedef float vf
    ctypedef int vi
    ctypedef double vd
    ctypedef unsigned int mask

    vf load(const float*)
    vi loadi(const int*)
    vd loadd(const double*)
    vd load_widened(const float*)
    # The first `count` values, then zeros; memory past them is not read.
    vd load_partial(const double*, int count)
    vd load_partial_widened(const float*, int count)
    void store(float*, vf)
    void storei(int*, vi)
    void stored(double*, vd)
    void store_narrowed(float*, vd)
    # The low `size` bytes of the first `count` lanes, up to a whole word; may write 3 words more.
    void store_codes(char*, vi, int size, int count)
    vf zero_tail(vf, int count)  # zeros the lanes from `count` on
    vf narrow_pair(vd low, vd high)
    vf splat(float)
    vi splati(int)
    vd splatd(double)
    vi lane_indices()

    vi as_int(vf)  # reinterprets the bits
    vf as_float(vi)
    vf to_float(vi)  # converts the value
    vi round_to_int(vf)

    vf vfma(vf a, vf b, vf c)  # a * b + c; the operators themselves are never fused
    vd vfmad(vd a, vd b, vd c)
    vf vmin(vf, vf)
    vf vmax(vf, vf)
    vi imin(vi, vi)
    vi imax(vi, vi)
    vf vabs(vf)
    vd vabsd(vd)
    vf vsqrt(vf)
    float vsum(vf)
    double vsumd(vd)
    double reduce_mind(vd)
    float reduce_max(vf)
    # vfma, vfmad, vsum and vsumd round differently on each instruction set, so only bounds may use
    # them. A VectorSum does not, if it is given consecutive vectors of terms.
    ctypedef struct VectorSum:
        pass
    VectorSum zero_sum()
    VectorSum add_terms(VectorSum, vd)
    double reduce_sum(VectorSum)
    # Adds to each lane of `total` the dot product of that lane's four int8 codes. All operands
    # hold integer bits; they are typed as floats so that one loop serves every encoding.
    vf dot_int8(vf total, vf row, vf center)
    vf dot_int16(vf total, vf row, vf center)  # likewise for two int16 codes

    mask less_equal(vf a, vf b)
    mask less_equald(vd a, vd b)
    mask equal(vi a, vi b)
    vd select_lessd(vd a, vd b, vd yes, vd no)  # `yes` where a < b
    vf vselect(mask, vf yes, vf no)
    vi selecti(mask, vi yes, vi no)
    int count_lanes(mask)
    int lowest_lane(mask)
    # Writes `first + lane` for each set lane, contiguously; may write a whole vector.
    void compress_store_indices(int* out, mask, int first)
    # Scatters the first lanes of `values` to the set lanes; the others come from `rest`.
    vf expand(mask, vf values, vf rest)
    # table[index] in each lane; may read LOOKUP_PADDING entries of a shorter table.
    vf lookup(const float* table, vi index, Py_ssize_t size)
    # Lane r of out[j] is words[offsets[r] + j], for j < 4.
    void load_transposed(vf* out, const float* words, const unsigned* offsets)
    vf combine(vf, vf, int op)
    # Lane r is the reduction of all lanes of rows[r], for LANES rows.
    vf reduce_rows(const vf* rows, int op)


cdef extern from "simd/sqrt.h" nogil:
    vd vsqrtd(vd)
    # For finite values the relative error is below 2e-7 and 1e-12; exact at 0.
    vf fast_sqrt(vf)
    vd fast_sqrtd(vd)
    # The root of max(value, FLT_MIN), to within this relative error.
    vf estimate_sqrt(vf)
    const float SQRT_ESTIMATE_ERROR


cdef inline vd load_as_doubles(const floating* values) noexcept nogil:
    if floating is float:
        return load_widened(values)
    else:
        return loadd(values)


cdef inline vd load_partial_as_doubles(const floating* values, int count) noexcept nogil:
    if floating is float:
        return load_partial_widened(values, count)
    else:
        return load_partial(values, count)


cdef inline vd load_row_vector(const floating* row, Py_ssize_t v, Py_ssize_t d) noexcept nogil:
    """Load vector `v` of a row of `d` values, padded with zeros."""
    return load_partial_as_doubles(row + v * DOUBLE_LANES, min(d - v * DOUBLE_LANES, DOUBLE_LANES))
