/* Float32 vectors of a fixed width. With no FMA, their arithmetic is bit-identical on every
 * instruction set. fixed_width.pxd documents each primitive. */
#pragma once
#include "vector.h"

enum { FIXED_LANES = 8 };
typedef float v8 VECTOR(32, 4);
typedef int v8i VECTOR(32, 4);
typedef float v4 VECTOR(16, 4);

/* A macro: without AVX, a function that takes or returns v8 has no stable ABI. */
#define add_sq_diffs(sum, x, c) (*(sum) += (*(const v8 *)(x) - *(const v8 *)(c)) * (*(const v8 *)(x) - *(const v8 *)(c)))
#define add_observed_sq_diffs(sum, x, c) do { \
    v8 values_ = *(const v8 *)(x), diffs_ = values_ - *(const v8 *)(c); \
    *(sum) += (v8)((v8i)(diffs_ * diffs_) & (((*(const v8i *)(x) & 0x7fffffff) - 0x7f800001) >> 31)); \
} while (0)
#define clear_fixed(sum) (*(sum) = (v8){0})

INLINE v4 add_halves(const v8 *v) { return (v4){(*v)[0], (*v)[1], (*v)[2], (*v)[3]} + (v4){(*v)[4], (*v)[5], (*v)[6], (*v)[7]}; }
INLINE v4 add_pairs(v4 a, v4 b) { return (v4){a[0], a[2], b[0], b[2]} + (v4){a[1], a[3], b[1], b[3]}; }
INLINE void reduce_four(const v8 *sums, float *out) {
    *(v4 *)out = add_pairs(add_pairs(add_halves(sums), add_halves(sums + 1)),
                           add_pairs(add_halves(sums + 2), add_halves(sums + 3)));
}
