/* Dot products of int8 codes that are added in int16. runs.pxd documents each primitive. */
#pragma once
#include "vector.h"

#if defined(VEC_AVX2)
enum { INT8_RUN_LENGTH = 12 };
INLINE vf extend_run(vf run, vf row, vf center) {
    vi products = (vi)_mm256_maddubs_epi16((__m256i)row, (__m256i)center);
    __asm__("vpaddw %1, %0, %0" : "+x"(run) : "x"(products)); /* as in dot_int16 */
    return run;
}
INLINE vf add_run(vf total, vf run) { return dot_int16(total, run, (vf)splati(0x10001)); }
INLINE vf subtract_bias(vf run, vf center) {
    __m256i products = _mm256_maddubs_epi16(_mm256_set1_epi8(INT8_OFFSET), (__m256i)center);
    return (vf)_mm256_sub_epi16((__m256i)run, products);
}
INLINE vf add_adjacent(vf a, vf b) { return _mm256_hadd_ps(a, b); }
#else
enum { INT8_RUN_LENGTH = 0 };
#define add_run(total, run) (__builtin_trap(), (total) + (run))
#define extend_run(run, row, center) add_run(run, (row) + (center))
#define subtract_bias add_run
#define add_adjacent add_run
#endif
