/* Square roots of reduced precision, and of doubles. vector.pxd documents them. */
#pragma once
#include <float.h>

#include "vector.h"

#if defined(VEC_AVX512)
INLINE vd vsqrtd(vd v) { return _mm512_sqrt_pd(v); }
#elif defined(VEC_AVX2)
INLINE vd vsqrtd(vd v) { return _mm256_sqrt_pd(v); }
#elif defined(VEC_NEON)
INLINE vd vsqrtd(vd v) { return vsqrtq_f64(v); }
#else
INLINE vd vsqrtd(vd v) { return _mm_sqrt_pd(v); }
#endif

#if defined(VEC_AVX512)
/* With y the 14-bit estimate of 1 / sqrt(v) and p = v y y, the root is v y / sqrt(p), and p is
 * so close to 1 that two or three terms of the series for 1 / sqrt(p) suffice. */
INLINE vf fast_sqrt(vf v) {
    vf y = _mm512_rsqrt14_ps(vmax(v, splat(FLT_MIN))), root = v * y;
    return root * vfma(root * y, splat(-0.5f), splat(1.5f));
}
INLINE vd fast_sqrtd(vd v) {
    vd y = _mm512_rsqrt14_pd(_mm512_max_pd(v, splatd(DBL_MIN))), root = v * y, p = root * y;
    return root * vfmad(vfmad(p, splatd(0.375), splatd(-1.25)), p, splatd(1.875));
}
#else
INLINE vf fast_sqrt(vf v) { return vsqrt(v); }
INLINE vd fast_sqrtd(vd v) { return vsqrtd(v); }
#endif

#define SQRT_ESTIMATE_ERROR 0x1p-11f
INLINE vf estimate_sqrt(vf v) {
    v = vmax(v, splat(FLT_MIN));
#if defined(VEC_AVX512)
    return v * _mm512_rsqrt14_ps(v);
#elif defined(VEC_AVX2)
    return v * _mm256_rsqrt_ps(v);
#elif defined(VEC_NEON)
    return vsqrt(v);
#else
    return v * _mm_rsqrt_ps(v);
#endif
}
