"""The Cython declarations of fixed_width.h."""

cdef extern from "simd/fixed_width.h" nogil:
    enum:
        FIXED_LANES

    ctypedef float v8

    void clear_fixed(v8* sum)
    void add_sq_diffs(v8* sum, const float* x, const float* c)  # of FIXED_LANES values
    void add_observed_sq_diffs(v8* sum, const float* x, const float* c)  # skips NaN in `x`
    void reduce_four(const v8* sums, float* out)  # out[i] is the sum of the lanes of sums[i]
