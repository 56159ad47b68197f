/* Dot products of int8 codes whose result fits in int16. short_dot.pxd documents each primitive. */
#pragma once
#include "runs.h"

#if defined(VEC_AVX512) || defined(__ARM_FEATURE_DOTPROD)
INLINE vf start_short_dot(vi value) { return (vf)value; }
#define extend_short_dot dot_int8
INLINE vi finish_short_dot(vf total) { return (vi)total; }
#else
/* Each lane holds two int16 sums. They may wrap around, because only their total is read. */
INLINE vf start_short_dot(vi value) { return (vf)(value & 0xffff); }
INLINE vi finish_short_dot(vf total) { return (vi)((vu)total + ((vu)total << 16)) >> 16; }
#if defined(VEC_AVX2)
#define extend_short_dot extend_run
#else
typedef short vs VECTOR(4 * LANES, 4);
typedef unsigned short vus VECTOR(4 * LANES, 4);
INLINE vus extend_high_bytes(vus pairs) { return (vus)((vs)pairs >> 8); }
INLINE vf extend_short_dot(vf total, vf row, vf center) {
    vus high = extend_high_bytes((vus)row) * extend_high_bytes((vus)center);
    vus low = extend_high_bytes((vus)row << 8) * extend_high_bytes((vus)center << 8);
    return (vf)((vus)total + high + low);
}
#endif
#endif

INLINE vi pack_bytes(const vi *codes) {
    return (vi)(((vu)codes[0] & 0xff) | ((vu)codes[1] & 0xff) << 8 | ((vu)codes[2] & 0xff) << 16 |
                (vu)codes[3] << 24);
}
