/* The primitives of vector.h for AVX2. */
enum { HAS_INT8_DOT = 1, HAS_INT16_DOT = 1 };

INLINE vf vfma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vd vfmad(vd a, vd b, vd c) { return _mm256_fmadd_pd(a, b, c); }
INLINE vf vmin(vf a, vf b) { return _mm256_min_ps(a, b); }
INLINE vf vmax(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf vsqrt(vf v) { return _mm256_sqrt_ps(v); }
INLINE vi imin(vi a, vi b) { return (vi)_mm256_min_epi32((__m256i)a, (__m256i)b); }
INLINE vi imax(vi a, vi b) { return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b); }
INLINE vi round_to_int(vf v) { return (vi)_mm256_cvtps_epi32(v); }
INLINE mask less_equal(vf a, vf b) { return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ)); }
INLINE mask equal(vi a, vi b) { return _mm256_movemask_ps((vf)(a == b)); }
INLINE mask less_equald(vd a, vd b) { return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LE_OQ)); }
INLINE vd select_lessd(vd a, vd b, vd yes, vd no) { return _mm256_blendv_pd(no, yes, _mm256_cmp_pd(a, b, _CMP_LT_OQ)); }
INLINE double reduce_mind(vd v) {
    __m128d pair = _mm_min_pd(_mm256_castpd256_pd128(v), _mm256_extractf128_pd(v, 1));
    return pair[0] < pair[1] ? pair[0] : pair[1];
}
INLINE int count_lanes(mask m) { return __builtin_popcount(m); }

INLINE vf vselect(mask m, vf yes, vf no) {
    vi shifts = {31, 30, 29, 28, 27, 26, 25, 24};
    return _mm256_blendv_ps(no, yes, (vf)_mm256_sllv_epi32((__m256i)splati(m), (__m256i)shifts));
}

/* Per mask, a byte per lane: how many set lanes precede it, and the indices of the set lanes. */
static uint8_t lane_ranks[256][8], set_lanes[256][8];
__attribute__((constructor)) static void fill_lane_tables(void) {
    for (int m = 0; m < 256; m++)
        for (int lane = 0, rank = 0; lane < 8; lane++)
            if (m >> lane & 1) lane_ranks[m][lane] = rank, set_lanes[m][rank++] = lane;
}
INLINE __m256i load_lanes(const uint8_t *p) { return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)p)); }
INLINE void compress_store_indices(int *out, mask m, int first) { storei(out, (vi)load_lanes(set_lanes[m]) + first); }
INLINE vf expand(mask m, vf v, vf rest) {
    return vselect(m, _mm256_permutevar8x32_ps(v, load_lanes(lane_ranks[m])), rest);
}

INLINE vf lookup_8(const float *table, vi index) { return _mm256_permutevar8x32_ps(load(table), (__m256i)index); }
INLINE vf lookup_16(const float *table, vi index) {
    return _mm256_blendv_ps(lookup_8(table, index), lookup_8(table + 8, index), (vf)((vu)index << 28));
}
INLINE vf lookup(const float *table, vi index, ptrdiff_t size) {
    if (size <= 8) return lookup_8(table, index);
    if (size <= 16) return lookup_16(table, index);
    if (size <= 32) return _mm256_blendv_ps(lookup_16(table, index), lookup_16(table + 16, index), (vf)((vu)index << 27));
    return _mm256_i32gather_ps(table, (__m256i)index, 4);
}

INLINE vf narrow_pair(vd low, vd high) { return _mm256_set_m128(_mm256_cvtpd_ps(high), _mm256_cvtpd_ps(low)); }
INLINE vd load_widened(const float *p) { return _mm256_cvtps_pd(_mm_loadu_ps(p)); }
INLINE vd load_partial(const double *p, int n) {
    return _mm256_maskload_pd(p, (__m256i)((vi){0, 0, 1, 1, 2, 2, 3, 3} < n));
}
INLINE vd load_partial_widened(const float *p, int n) {
    return _mm256_cvtps_pd(_mm_maskload_ps(p, _mm_cmpgt_epi32(_mm_set1_epi32(n), _mm_setr_epi32(0, 1, 2, 3))));
}

INLINE vf zip_low(vf a, vf b) { return _mm256_unpacklo_ps(a, b); }
INLINE vf zip_high(vf a, vf b) { return _mm256_unpackhi_ps(a, b); }
INLINE vf even_quads(vf a, vf b) { return _mm256_permute2f128_ps(a, b, 0x20); }
INLINE vf odd_quads(vf a, vf b) { return _mm256_permute2f128_ps(a, b, 0x31); }
INLINE vf load_quads(const float *words, const unsigned *offsets) {
    return _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(words + offsets[0])), _mm_loadu_ps(words + offsets[4]), 1);
}

INLINE vf dot_int16(vf total, vf row, vf center) {
    vi products = (vi)_mm256_madd_epi16((__m256i)row, (__m256i)center);
    /* With the intrinsic, the compiler reassociates the additions and spills registers. */
    __asm__("vpaddd %1, %0, %0" : "+x"(total) : "x"(products));
    return total;
}
INLINE vf dot_int8(vf total, vf row, vf center) {
    return dot_int16(total, (vf)_mm256_maddubs_epi16((__m256i)row, (__m256i)center), (vf)splati(0x10001));
}
