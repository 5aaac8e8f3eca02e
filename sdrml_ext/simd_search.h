/* The primitives that only the search kernels need. As in simd.h, each has a portable form.

   vf_lane_hadamard(v)          a Hadamard transform across the lanes of v, the nearest lanes first
   vu_any(v)                    whether any bit is set
   halves_to_floats(out, p, n)  convert n finite float16 values
   middle_keys(out, p, key)     out[i] = the middle one of p[i - 1] <= p[i] and key, for i in 0..3; out may be p

   vs holds 2 * LANES int16 sums, or 4 * LANES bytes.
   vs_load(p), vs_all4(p)       load a vector; or repeat the four bytes at p throughout
   vs_add_products(sum, u, s)   each sum gains two products of an unsigned byte of u and a signed byte of s. The two
                                must add up to an int16. The sum may wrap around.
   vs_pair_sums(sum)            LANES floats, each the total of two neighbouring sums */
#ifndef SDRML_SIMD_SEARCH_H
#define SDRML_SIMD_SEARCH_H
#include "simd.h"

PRIMITIVE int32_t four_bytes(const void *p) { int32_t value; memcpy(&value, p, 4); return value; }

#if LANES == 16
#define WIDE(name) _mm512_##name
typedef __m512i vs_register;
#define LOAD_BYTES _mm512_loadu_si512
PRIMITIVE vf lane_butterfly(vf v, vf partners, __mmask16 upper) {
    return _mm512_mask_sub_ps(_mm512_add_ps(v, partners), upper, partners, v);
}
PRIMITIVE vf vf_lane_hadamard(vf v) {
    v = lane_butterfly(v, _mm512_permute_ps(v, 0xB1), 0xAAAA);
    v = lane_butterfly(v, _mm512_permute_ps(v, 0x4E), 0xCCCC);
    v = lane_butterfly(v, _mm512_shuffle_f32x4(v, v, 0xB1), 0xF0F0);
    return lane_butterfly(v, _mm512_shuffle_f32x4(v, v, 0x4E), 0xFF00);
}

#elif LANES == 8
#define WIDE(name) _mm256_##name
typedef __m256i vs_register;
#define LOAD_BYTES LOAD_INTS
PRIMITIVE vf vf_lane_hadamard(vf v) {
    v = vf_fma(v, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(v, 0xB1));
    v = vf_fma(v, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(v, 0x4E));
    return vf_fma(v, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1), _mm256_permute2f128_ps(v, v, 1));
}

#else
#if defined(__GNUC__) && !defined(SDRML_PORTABLE) /* SSE2 or NEON, on a little-endian machine */
typedef uint16_t vs __attribute__((vector_size(16)));
typedef int16_t vs_signed __attribute__((vector_size(16)));
#define SUM(v, i) (v)[i]
PRIMITIVE vs vs_add_products(vs sum, vs u, vs s) {
    return sum + (u & 255) * (vs)((vs_signed)(s << 8) >> 8) + (u >> 8) * (vs)((vs_signed)s >> 8);
}
#else
typedef struct { uint16_t sums[2 * LANES]; } vs;
#define SUM(v, i) (v).sums[i]
PRIMITIVE vs vs_add_products(vs sum, vs u, vs s) {
    for (int i = 0; i < 2 * LANES; i++)
        SUM(sum, i) += (SUM(u, i) & 255) * (int8_t)SUM(s, i) + (SUM(u, i) >> 8) * (int8_t)(SUM(s, i) >> 8);
    return sum;
}
#endif
PRIMITIVE vs vs_load(const void *p) { vs v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vs vs_all4(const void *p) {
    int32_t x = four_bytes(p), same[LANES] = {x, x, x, x};
    return vs_load(same);
}
PRIMITIVE vf vs_pair_sums(vs sum) {
    float totals[LANES];
    EACH_LANE totals[lane] = (float)((int16_t)SUM(sum, 2 * lane) + (int16_t)SUM(sum, 2 * lane + 1));
    return vf_load(totals);
}
PRIMITIVE vf vf_lane_hadamard(vf v) {
    float a = AT(v, 0) + AT(v, 1), b = AT(v, 0) - AT(v, 1), c = AT(v, 2) + AT(v, 3), d = AT(v, 2) - AT(v, 3);
    float mixed[LANES] = {a + c, b + d, a - c, b - d};
    return vf_load(mixed);
}
#endif

#if LANES >= 8
#if defined(__GNUC__) /* GCC spills registers in a loop whose sums change their type on every turn */
typedef uint16_t vs __attribute__((vector_size(4 * LANES)));
#define AS_SUMS(v) ((vs)(v))
#define AS_REGISTER(v) ((vs_register)(v))
#else
typedef vs_register vs;
#define AS_SUMS(v) (v)
#define AS_REGISTER(v) (v)
#endif
PRIMITIVE vs vs_load(const void *p) { return AS_SUMS(LOAD_BYTES(p)); }
PRIMITIVE vs vs_all4(const void *p) { return AS_SUMS(WIDE(set1_epi32)(four_bytes(p))); }
PRIMITIVE vs vs_add_products(vs sum, vs u, vs s) {
    return AS_SUMS(WIDE(add_epi16)(AS_REGISTER(sum), WIDE(maddubs_epi16)(AS_REGISTER(u), AS_REGISTER(s))));
}
PRIMITIVE vf vs_pair_sums(vs sum) { return WIDE(cvtepi32_ps)(WIDE(madd_epi16)(AS_REGISTER(sum), WIDE(set1_epi16)(1))); }
#endif

enum { VU_WORDS = sizeof(vu) / sizeof(uint32_t) };
PRIMITIVE int vu_any(vu v) {
#if !defined(__GNUC__) || defined(SDRML_PORTABLE)
    return v != 0;
#elif LANES == 16
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v) != 0;
#elif LANES == 8
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
#else
    return (v[0] | v[1] | v[2] | v[3]) != 0;
#endif
}

PRIMITIVE void middle_keys(int64_t *out, const int64_t *p, int64_t key) {
#if LANES >= 8
    __m256i before = _mm256_loadu_si256((const __m256i *)(p - 1)), own = _mm256_loadu_si256((const __m256i *)p);
    __m256i middle = _mm256_set1_epi64x(key);
    middle = _mm256_blendv_epi8(middle, before, _mm256_cmpgt_epi64(before, middle));
    _mm256_storeu_si256((__m256i *)out, _mm256_blendv_epi8(own, middle, _mm256_cmpgt_epi64(own, middle)));
#else
    for (int i = 3; i >= 0; i--) {
        int64_t middle = p[i - 1] > key ? p[i - 1] : key;
        out[i] = p[i] > middle ? middle : p[i];
    }
#endif
}

PRIMITIVE void halves_to_floats(float *out, const uint16_t *p, ptrdiff_t n) {
    ptrdiff_t i = 0;
#if LANES >= 8 /* every CPU with AVX2 has F16C */
    for (; i + 8 <= n; i += 8) _mm256_storeu_ps(out + i, _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)(p + i))));
#endif
    for (; i < n; i++) { /* with its bits in float32's places, the exponent is 112 too low */
        uint32_t bits = (uint32_t)(p[i] & 0x8000) << 16 | (uint32_t)(p[i] & 0x7FFF) << 13;
        out[i] = bits_float((int32_t)bits) * 5192296858534827628530496329220096.0f;
    }
}

#endif
