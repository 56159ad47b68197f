/* Vector primitives. Their width follows the compiler's target flags.
 *
 * vf, vi and vd hold floats, int32s and doubles, and support C's arithmetic operators.
 * A mask is an unsigned integer with one bit per lane. vector.pxd documents each primitive.
 */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__AVX512VNNI__)
#include <immintrin.h>
#define VEC_AVX512
enum { LANES = 16, TILE_VECTORS = 4, INT8_MAX_CODE = 127, INT8_OFFSET = 128 };
#elif defined(__AVX2__)
#include <immintrin.h>
#define VEC_AVX2
/* Pairs of byte products saturate at 32767, and 2 * (90 + 90) * 90 stays below that. */
enum { LANES = 8, TILE_VECTORS = 2, INT8_MAX_CODE = 90, INT8_OFFSET = 90 };
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VEC_NEON
enum { LANES = 4, TILE_VECTORS = 4, INT8_MAX_CODE = 127, INT8_OFFSET = 0 };
#elif defined(__SSE2__)
#include <emmintrin.h>
enum { LANES = 4, TILE_VECTORS = 2, INT8_MAX_CODE = 127, INT8_OFFSET = 0 };
#else
#error "kmeans_fast needs an x86-64 or a 64-bit Arm CPU"
#endif
enum { DOUBLE_LANES = LANES / 2, TILE_ROWS = LANES * TILE_VECTORS, ALL_LANES = (1 << LANES) - 1 };
enum { LOOKUP_PADDING = 128 };
enum { SORTED_TILE_VECTORS = TILE_ROWS > 16 ? 1 : TILE_VECTORS };
enum { SORTED_TILE_ROWS = LANES * SORTED_TILE_VECTORS };

#define VECTOR(bytes, alignment) __attribute__((vector_size(bytes), aligned(alignment), may_alias))
typedef float vf VECTOR(4 * LANES, 4);
typedef int vi VECTOR(4 * LANES, 4);
typedef unsigned vu VECTOR(4 * LANES, 4);
typedef double vd VECTOR(4 * LANES, 8);
typedef float half_vf VECTOR(2 * LANES, 4);
typedef unsigned mask;

#define INLINE static inline __attribute__((always_inline))

INLINE vf load(const float *p) { return *(const vf *)p; }
INLINE vi loadi(const int *p) { return *(const vi *)p; }
INLINE vd loadd(const double *p) { return *(const vd *)p; }
INLINE void store(float *p, vf v) { *(vf *)p = v; }
INLINE void storei(int *p, vi v) { *(vi *)p = v; }
INLINE void stored(double *p, vd v) { *(vd *)p = v; }
INLINE vf splat(float x) { return x - (vf){0}; }
INLINE vi splati(int x) { return x - (vi){0}; }
INLINE vd splatd(double x) { return x - (vd){0}; }
INLINE vi lane_indices(void) {
    static const int indices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return loadi(indices);
}
INLINE vi as_int(vf v) { return (vi)v; }
INLINE vf as_float(vi v) { return (vf)v; }
INLINE vf to_float(vi v) { return __builtin_convertvector(v, vf); }
INLINE vf zero_tail(vf v, int count) { return (vf)((vi)v & (lane_indices() < count)); }
INLINE void store_narrowed(float *p, vd v) { *(half_vf *)p = __builtin_convertvector(v, half_vf); }
INLINE vf vabs(vf v) { return (vf)((vi)v & 0x7fffffff); }
INLINE vd vabsd(vd v) { return (vd)((vi)v & ~(vi)splatd(-0.0)); }
INLINE int lowest_lane(mask m) { return __builtin_ctz(m); }

/* A tree reduction, whose additions are independent within each level. */
#define TREE_SUM(type, lanes, v)                                                                   \
    type part[lanes];                                                                              \
    memcpy(part, &v, sizeof part);                                                                 \
    for (int width = lanes / 2; width; width /= 2)                                                 \
        for (int i = 0; i < width; i++) part[i] += part[i + width];                                \
    return part[0]
INLINE float vsum(vf v) { TREE_SUM(float, LANES, v); }
INLINE double vsumd(vd v) { TREE_SUM(double, DOUBLE_LANES, v); }

/* A sum that is bit-identical on every instruction set: term i goes to partial sum i % 8. The parts
 * rotate, which needs no index and keeps them in registers; a tree sum is invariant to rotation. */
enum { SUM_PARTS = 8 / DOUBLE_LANES };
typedef struct { vd parts[SUM_PARTS]; } VectorSum;
INLINE VectorSum zero_sum(void) { return (VectorSum){{{0}}}; }
INLINE VectorSum add_terms(VectorSum sum, vd terms) {
    vd first = sum.parts[0] + terms;
    for (int i = 1; i < SUM_PARTS; i++) sum.parts[i - 1] = sum.parts[i];
    sum.parts[SUM_PARTS - 1] = first;
    return sum;
}
INLINE double reduce_sum(VectorSum sum) {
    for (int width = SUM_PARTS / 2; width; width /= 2)
        for (int i = 0; i < width; i++) sum.parts[i] += sum.parts[i + width];
    return vsumd(sum.parts[0]);
}

#if !defined(VEC_AVX512)
typedef short half_vi VECTOR(2 * LANES, 2);
typedef char quarter_vi VECTOR(LANES, 1);
INLINE void store_codes(char *p, vi v, int size, int count) {
    (void)count;
    if (size == 2) *(half_vi *)p = __builtin_convertvector(v, half_vi);
    else *(quarter_vi *)p = __builtin_convertvector(__builtin_convertvector(v, half_vi), quarter_vi);
}
#endif

#if defined(VEC_AVX512)
#include "vector_avx512.h"
#elif defined(VEC_AVX2)
#include "vector_avx2.h"
#else
#include "vector_128.h"
#endif

INLINE vi selecti(mask m, vi yes, vi no) { return (vi)vselect(m, (vf)yes, (vf)no); }

/* Transposes the 4 x 4 words in each 128-bit lane (quad) of four vectors. */
INLINE void transpose_quads(vf *v) {
    vf a = zip_low(v[0], v[2]), b = zip_low(v[1], v[3]);
    vf c = zip_high(v[0], v[2]), d = zip_high(v[1], v[3]);
    v[0] = zip_low(a, b), v[1] = zip_high(a, b), v[2] = zip_low(c, d), v[3] = zip_high(c, d);
}

INLINE void load_transposed(vf *out, const float *words, const unsigned *offsets) {
    vf v[4] = {load_quads(words, offsets), load_quads(words, offsets + 1),
               load_quads(words, offsets + 2), load_quads(words, offsets + 3)};
    transpose_quads(v);
    out[0] = v[0], out[1] = v[1], out[2] = v[2], out[3] = v[3];
}

enum { ADD_FLOATS, ADD_INTS, MAX_FLOATS };
INLINE vf combine(vf a, vf b, int op) {
    if (op == ADD_FLOATS) return a + b;
    if (op == ADD_INTS) return (vf)((vu)a + (vu)b);
    return vmax(a, b);
}
INLINE vf combine_zipped(vf a, vf b, int op) { return combine(zip_low(a, b), zip_high(a, b), op); }

INLINE float reduce_max(vf v) {
#if defined(VEC_AVX512) || defined(VEC_AVX2)
    for (int count = LANES / 8; count; count /= 2) v = vmax(even_quads(v, v), odd_quads(v, v));
#endif
    v = combine_zipped(v, v, MAX_FLOATS);
    return combine_zipped(v, v, MAX_FLOATS)[0];
}

INLINE vf reduce_rows(const vf *rows, int op) {
    vf quads[LANES / 4];
    for (int q = 0; q < LANES / 4; q++, rows += 4)
        quads[q] = combine_zipped(combine_zipped(rows[0], rows[2], op),
                                  combine_zipped(rows[1], rows[3], op), op);
#if defined(VEC_AVX512) || defined(VEC_AVX2)
    for (int count = LANES / 8; count; count /= 2)
        for (int q = 0; q < count; q++)
            quads[q] = combine(even_quads(quads[2 * q], quads[2 * q + 1]),
                               odd_quads(quads[2 * q], quads[2 * q + 1]), op);
#endif
    return quads[0];
}
