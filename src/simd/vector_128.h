/* The primitives of vector.h for 128-bit vectors: NEON, and the SSE2 of baseline x86-64. */

/* An integer dot product that is slower than float32 here; its encoding is never selected. */
#define UNAVAILABLE(total, row, center) (__builtin_trap(), (total) + (row) + (center))

#if defined(VEC_NEON)
INLINE vf vfma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vd vfmad(vd a, vd b, vd c) { return vfmaq_f64(c, a, b); }
INLINE vf vmin(vf a, vf b) { return vminq_f32(a, b); }
INLINE vf vmax(vf a, vf b) { return vmaxq_f32(a, b); }
INLINE vf vsqrt(vf v) { return vsqrtq_f32(v); }
INLINE vi imin(vi a, vi b) { return vminq_s32(a, b); }
INLINE vi imax(vi a, vi b) { return vmaxq_s32(a, b); }
INLINE vi round_to_int(vf v) { return vcvtnq_s32_f32(v); }
INLINE mask to_mask(vi condition) { return vaddvq_s32(condition & (vi){1, 2, 4, 8}); }
INLINE vf zip_low(vf a, vf b) { return vzip1q_f32(a, b); }
INLINE vf zip_high(vf a, vf b) { return vzip2q_f32(a, b); }
enum { HAS_INT16_DOT = 0 };
#define dot_int16 UNAVAILABLE
#else
INLINE vf vfma(vf a, vf b, vf c) { return a * b + c; }
INLINE vd vfmad(vd a, vd b, vd c) { return a * b + c; }
INLINE vf vmin(vf a, vf b) { return _mm_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm_max_ps(a, b); }
INLINE vf vsqrt(vf v) { return _mm_sqrt_ps(v); }
INLINE vi imin(vi a, vi b) { return b ^ ((a ^ b) & (a < b)); }
INLINE vi imax(vi a, vi b) { return a ^ ((a ^ b) & (a < b)); }
INLINE vi round_to_int(vf v) { return (vi)_mm_cvtps_epi32(v); }
INLINE mask to_mask(vi condition) { return _mm_movemask_ps((vf)condition); }
INLINE vf zip_low(vf a, vf b) { return _mm_unpacklo_ps(a, b); }
INLINE vf zip_high(vf a, vf b) { return _mm_unpackhi_ps(a, b); }
enum { HAS_INT16_DOT = 1 };
INLINE vf dot_int16(vf total, vf row, vf center) { return (vf)_mm_add_epi32((__m128i)total, _mm_madd_epi16((__m128i)row, (__m128i)center)); }
#endif

#if defined(__ARM_FEATURE_DOTPROD)
enum { HAS_INT8_DOT = 1 };
INLINE vf dot_int8(vf total, vf row, vf center) { return (vf)vdotq_s32((int32x4_t)total, (int8x16_t)row, (int8x16_t)center); }
#else
enum { HAS_INT8_DOT = 0 };
#define dot_int8 UNAVAILABLE
#endif

INLINE mask less_equal(vf a, vf b) { return to_mask(a <= b); }
INLINE mask equal(vi a, vi b) { return to_mask(a == b); }
INLINE mask less_equald(vd a, vd b) { return (a[0] <= b[0]) | (a[1] <= b[1]) << 1; }
INLINE vd select_lessd(vd a, vd b, vd yes, vd no) { return (vd)(((vi)yes & (vi)(a < b)) | ((vi)no & ~(vi)(a < b))); }
INLINE double reduce_mind(vd v) { return v[0] < v[1] ? v[0] : v[1]; }
INLINE int count_lanes(mask m) { return 0x4332322132212110ull >> 4 * m & 7; }
INLINE vf load_quads(const float *words, const unsigned *offsets) { return load(words + offsets[0]); }
INLINE vf narrow_pair(vd low, vd high) { return (vf){low[0], low[1], high[0], high[1]}; }
INLINE vd load_widened(const float *p) { return (vd){p[0], p[1]}; }
INLINE vd load_partial(const double *p, int n) { return (vd){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0}; }
INLINE vd load_partial_widened(const float *p, int n) { return (vd){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0}; }

INLINE vf vselect(mask m, vf yes, vf no) {
    vi selected = ((vi){1, 2, 4, 8} & (int)m) != 0;
    return (vf)(((vi)yes & selected) | ((vi)no & ~selected));
}

INLINE vf expand(mask m, vf v, vf rest) {
    return vselect(m, (vf){v[0], v[m & 1], v[count_lanes(m & 3)], v[count_lanes(m & 7)]}, rest);
}

INLINE void compress_store_indices(int *out, mask m, int first) {
    for (int lane = 0; lane < 4; lane++) *out = first + lane, out += m >> lane & 1;
}

INLINE vf lookup(const float *table, vi index, ptrdiff_t size) {
    (void)size;
    return (vf){table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}
