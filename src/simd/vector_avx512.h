/* The primitives of vector.h for AVX-512 with VNNI. */
enum { HAS_INT8_DOT = 1, HAS_INT16_DOT = 1 };

INLINE vf vfma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vd vfmad(vd a, vd b, vd c) { return _mm512_fmadd_pd(a, b, c); }
INLINE vf vmin(vf a, vf b) { return _mm512_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf vsqrt(vf v) { return _mm512_sqrt_ps(v); }
INLINE vi imin(vi a, vi b) { return (vi)_mm512_min_epi32((__m512i)a, (__m512i)b); }
INLINE vi imax(vi a, vi b) { return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b); }
INLINE vi round_to_int(vf v) { return (vi)_mm512_cvtps_epi32(v); }
INLINE mask less_equal(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
INLINE mask equal(vi a, vi b) { return _mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b); }
INLINE mask less_equald(vd a, vd b) { return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ); }
INLINE vd select_lessd(vd a, vd b, vd yes, vd no) { return _mm512_mask_blend_pd(_mm512_cmp_pd_mask(a, b, _CMP_LT_OQ), no, yes); }
INLINE double reduce_mind(vd v) { return _mm512_reduce_min_pd(v); }
INLINE vf vselect(mask m, vf yes, vf no) { return _mm512_mask_blend_ps(m, no, yes); }
INLINE int count_lanes(mask m) { return __builtin_popcount(m); }
INLINE vf expand(mask m, vf v, vf rest) { return _mm512_mask_expand_ps(rest, m, v); }

INLINE void compress_store_indices(int *out, mask m, int first) {
    vi lanes = lane_indices() + first;
    storei(out, (vi)_mm512_mask_compress_epi32((__m512i)lanes, m, (__m512i)lanes));
}

INLINE vf lookup_32(const float *table, vi index) {
    return _mm512_permutex2var_ps(load(table), (__m512i)index, load(table + 16));
}
INLINE vf select_by_bit(vi index, int bit, vf set, vf clear) {
    return vselect(_mm512_test_epi32_mask((__m512i)index, (__m512i)splati(bit)), set, clear);
}
INLINE vf lookup_64(const float *table, vi index) {
    return select_by_bit(index, 32, lookup_32(table + 32, index), lookup_32(table, index));
}
INLINE vf lookup(const float *table, vi index, ptrdiff_t size) {
    if (size <= 32) return lookup_32(table, index);
    if (size <= 128) return select_by_bit(index, 64, lookup_64(table + 64, index), lookup_64(table, index));
    return _mm512_i32gather_ps((__m512i)index, table, 4);
}

INLINE vf narrow_pair(vd low, vd high) {
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(low)), _mm512_cvtpd_ps(high), 1);
}
INLINE vd load_widened(const float *p) { return _mm512_cvtps_pd(_mm256_loadu_ps(p)); }
INLINE vd load_partial(const double *p, int n) { return _mm512_maskz_loadu_pd((1 << n) - 1, p); }
INLINE vd load_partial_widened(const float *p, int n) {
    return _mm512_cvtps_pd(_mm256_maskz_loadu_ps((1 << n) - 1, p));
}

INLINE void store_codes(char *p, vi v, int size, int count) {
    __m256i shorts = _mm512_cvtepi32_epi16((__m512i)v);
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)v);
    if (size == 1) _mm_storeu_si128((__m128i *)p, bytes);
    else if (count == LANES) _mm256_storeu_si256((__m256i *)p, shorts);
    else _mm256_mask_storeu_epi16(p, (2 << count) - 1, shorts);
}

INLINE vf zip_low(vf a, vf b) { return _mm512_unpacklo_ps(a, b); }
INLINE vf zip_high(vf a, vf b) { return _mm512_unpackhi_ps(a, b); }
INLINE vf even_quads(vf a, vf b) { return _mm512_shuffle_f32x4(a, b, 0x88); }
INLINE vf odd_quads(vf a, vf b) { return _mm512_shuffle_f32x4(a, b, 0xdd); }
INLINE vf load_quads(const float *words, const unsigned *offsets) {
    __m512 v = _mm512_castps128_ps512(_mm_loadu_ps(words + offsets[0]));
    v = _mm512_insertf32x4(v, _mm_loadu_ps(words + offsets[4]), 1);
    v = _mm512_insertf32x4(v, _mm_loadu_ps(words + offsets[8]), 2);
    return _mm512_insertf32x4(v, _mm_loadu_ps(words + offsets[12]), 3);
}

/* With the intrinsic, GCC copies every accumulator on every step. */
INLINE vf dot_int8(vf total, vf row, vf center) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(row), "v"(center));
    return total;
}
INLINE vf dot_int16(vf total, vf row, vf center) {
    __asm__("vpdpwssd %2, %1, %0" : "+v"(total) : "v"(row), "v"(center));
    return total;
}
