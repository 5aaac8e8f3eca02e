/* Primitives that Cython cannot say. Each has a portable form; -DSDRML_PORTABLE selects those. */
#ifndef SDRML_SIMD_H
#define SDRML_SIMD_H
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__GNUC__)
#define PRIMITIVE static inline __attribute__((always_inline, unused))
#define prefetch(address) __builtin_prefetch(address)
#elif defined(_M_X64)
#include <intrin.h>
#define PRIMITIVE static __forceinline
#define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T0)
#else
#define PRIMITIVE static inline
#define prefetch(address) ((void)(address))
#endif

/* Register tiles unroll only if their sizes are constants, so `cdef inline` must really inline. */
#if defined(__GNUC__)
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline))
#endif

/* vf holds LANES floats. A comparison gives a mask, one bit per lane; NaN is not below anything.
   compress() copies the masked lanes to the front of `out`, may write all LANES, and counts them.
   compress_positions() does so for the numbers first, first + 1, ... */
#if defined(__AVX512F__) && !defined(SDRML_PORTABLE)
#include <immintrin.h>
#define LANES 16
#define count_lanes _mm_popcnt_u32
typedef __m512 vf;
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_all _mm512_set1_ps
#define vf_add _mm512_add_ps
#define vf_sub _mm512_sub_ps
#define vf_mul _mm512_mul_ps
#define vf_max _mm512_max_ps
#define vf_fma _mm512_fmadd_ps
#define vf_sum _mm512_reduce_add_ps
#define mask_not_below(a, b) _mm512_cmp_ps_mask(a, b, _CMP_NLT_UQ)
PRIMITIVE unsigned mask_nonzero(const void *p) {
    __m512i v = _mm512_loadu_si512(p);
    return _mm512_test_epi32_mask(v, v);
}
PRIMITIVE unsigned mask_at_least(const int32_t *p, int32_t bound) {
    return _mm512_cmpge_epi32_mask(_mm512_loadu_si512(p), _mm512_set1_epi32(bound));
}
PRIMITIVE int compress(void *out, const void *p, unsigned mask) {
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi32((__mmask16)mask, _mm512_loadu_si512(p)));
    return count_lanes(mask);
}
PRIMITIVE void compress_positions(int32_t *out, int32_t first, unsigned mask) {
    __m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    lanes = _mm512_add_epi32(lanes, _mm512_set1_epi32(first));
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi32((__mmask16)mask, lanes));
}

#elif defined(__AVX2__) && !defined(SDRML_PORTABLE)
#include <immintrin.h>
#define LANES 8
#define count_lanes _mm_popcnt_u32
typedef __m256 vf;
#define vf_load _mm256_loadu_ps
#define vf_store _mm256_storeu_ps
#define vf_all _mm256_set1_ps
#define vf_add _mm256_add_ps
#define vf_sub _mm256_sub_ps
#define vf_mul _mm256_mul_ps
#define vf_max _mm256_max_ps
#define vf_fma _mm256_fmadd_ps
PRIMITIVE float vf_sum(vf v) {
    __m128 s = _mm_add_ps(_mm256_castps256_ps128(v), _mm256_extractf128_ps(v, 1));
    s = _mm_add_ps(s, _mm_movehl_ps(s, s));
    return _mm_cvtss_f32(_mm_add_ss(s, _mm_movehdup_ps(s)));
}
#define mask_not_below(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_NLT_UQ))
#define LOAD_INTS(p) _mm256_loadu_si256((const __m256i *)(p))
#define FALSE_LANES(v) (255u ^ (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(v)))
PRIMITIVE unsigned mask_nonzero(const void *p) {
    return FALSE_LANES(_mm256_cmpeq_epi32(LOAD_INTS(p), _mm256_setzero_si256()));
}
PRIMITIVE unsigned mask_at_least(const int32_t *p, int32_t bound) {
    return FALSE_LANES(_mm256_cmpgt_epi32(_mm256_set1_epi32(bound), LOAD_INTS(p)));
}
/* Nibble i of set_lanes[mask] is the position of the mask's i-th set bit. */
#define PUT(m, lane, rest) ((m) >> (lane) & 1 ? (rest) << 4 | (lane) : (rest))
#define SET1(m) PUT(m, 0, PUT(m, 1, PUT(m, 2, PUT(m, 3, PUT(m, 4, PUT(m, 5, PUT(m, 6, ((m) >> 7) * 7u)))))))
#define SET4(m) SET1(m), SET1(m + 1), SET1(m + 2), SET1(m + 3)
#define SET16(m) SET4(m), SET4(m + 4), SET4(m + 8), SET4(m + 12)
#define SET64(m) SET16(m), SET16(m + 16), SET16(m + 32), SET16(m + 48)
static const uint32_t set_lanes[256] = {SET64(0), SET64(64), SET64(128), SET64(192)};
PRIMITIVE __m256i lane_order(unsigned mask) {
    return _mm256_srlv_epi32(_mm256_set1_epi32((int)set_lanes[mask]), _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
}
PRIMITIVE int compress(void *out, const void *p, unsigned mask) {
    _mm256_storeu_si256((__m256i *)out, _mm256_permutevar8x32_epi32(LOAD_INTS(p), lane_order(mask)));
    return count_lanes(mask);
}
PRIMITIVE void compress_positions(int32_t *out, int32_t first, unsigned mask) {
    __m256i lanes = _mm256_and_si256(lane_order(mask), _mm256_set1_epi32(7));
    _mm256_storeu_si256((__m256i *)out, _mm256_add_epi32(lanes, _mm256_set1_epi32(first)));
}

#else
#define LANES 4
#define count_lanes(mask) ((int)(0x4332322132212110ull >> 4 * (mask)) & 15)
#define EACH_LANE for (int lane = 0; lane < LANES; lane++)
#if defined(__GNUC__) && !defined(SDRML_PORTABLE) /* SSE2 or NEON */
typedef float vf __attribute__((vector_size(16)));
#define AT(v, lane) (v)[lane]
PRIMITIVE vf vf_add(vf a, vf b) { return a + b; }
PRIMITIVE vf vf_sub(vf a, vf b) { return a - b; }
PRIMITIVE vf vf_mul(vf a, vf b) { return a * b; }
PRIMITIVE vf vf_fma(vf a, vf b, vf c) { return a * b + c; }
#else
typedef struct { float lanes[LANES]; } vf;
#define AT(v, lane) (v).lanes[lane]
PRIMITIVE vf vf_add(vf a, vf b) { EACH_LANE AT(a, lane) += AT(b, lane); return a; }
PRIMITIVE vf vf_sub(vf a, vf b) { EACH_LANE AT(a, lane) -= AT(b, lane); return a; }
PRIMITIVE vf vf_mul(vf a, vf b) { EACH_LANE AT(a, lane) *= AT(b, lane); return a; }
PRIMITIVE vf vf_fma(vf a, vf b, vf c) { EACH_LANE AT(c, lane) += AT(a, lane) * AT(b, lane); return c; }
#endif
#if defined(__SSE2__) && defined(__GNUC__) && !defined(SDRML_PORTABLE)
#include <xmmintrin.h>
#define vf_max _mm_max_ps
#define mask_not_below(a, b) _mm_movemask_ps(_mm_cmpnlt_ps(a, b))
#else
PRIMITIVE vf vf_max(vf a, vf b) {
    EACH_LANE AT(a, lane) = AT(a, lane) > AT(b, lane) ? AT(a, lane) : AT(b, lane);
    return a;
}
PRIMITIVE unsigned mask_not_below(vf a, vf b) {
    unsigned mask = 0;
    EACH_LANE mask |= (unsigned)!(AT(a, lane) < AT(b, lane)) << lane;
    return mask;
}
#endif
PRIMITIVE vf vf_load(const float *p) { vf v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void vf_store(float *p, vf v) { memcpy(p, &v, sizeof v); }
PRIMITIVE vf vf_all(float x) { float same[LANES] = {x, x, x, x}; return vf_load(same); }
PRIMITIVE float vf_sum(vf v) { return (AT(v, 0) + AT(v, 2)) + (AT(v, 1) + AT(v, 3)); }
PRIMITIVE unsigned mask_nonzero(const void *p) {
    uint32_t v[LANES];
    unsigned mask = 0;
    memcpy(v, p, sizeof v);
    EACH_LANE mask |= (unsigned)(v[lane] != 0) << lane;
    return mask;
}
PRIMITIVE unsigned mask_at_least(const int32_t *p, int32_t bound) {
    unsigned mask = 0;
    EACH_LANE mask |= (unsigned)(p[lane] >= bound) << lane;
    return mask;
}
PRIMITIVE int compress(void *out, const void *p, unsigned mask) {
    uint32_t v[LANES];
    int n = 0;
    memcpy(v, p, sizeof v);
    EACH_LANE { memcpy((uint32_t *)out + n, v + lane, 4); n += mask >> lane & 1; }
    return n;
}
PRIMITIVE void compress_positions(int32_t *out, int32_t first, unsigned mask) {
    EACH_LANE { *out = first + lane; out += mask >> lane & 1; }
}
#endif

#if (defined(__x86_64__) || defined(_M_X64)) && !defined(SDRML_PORTABLE)
#include <xmmintrin.h>
PRIMITIVE void transpose_4x4(float *out, ptrdiff_t out_step, const float *p, ptrdiff_t step) {
    __m128 rows[4];
    for (int i = 0; i < 4; i++) rows[i] = _mm_loadu_ps(p + i * step);
    _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
    for (int i = 0; i < 4; i++) _mm_storeu_ps(out + i * out_step, rows[i]);
}
#else
PRIMITIVE void transpose_4x4(float *out, ptrdiff_t out_step, const float *p, ptrdiff_t step) {
    for (int i = 0; i < 16; i++) out[i / 4 * out_step + i % 4] = p[i % 4 * step + i / 4];
}
#endif

/* vu holds one or more uint32 values, and takes C's bitwise operators. */
#if defined(__GNUC__) && !defined(SDRML_PORTABLE)
typedef uint32_t vu __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#else
typedef uint32_t vu;
#endif

PRIMITIVE int32_t float_bits(float x) { int32_t bits; memcpy(&bits, &x, 4); return bits; }
PRIMITIVE float bits_float(int32_t bits) { float x; memcpy(&x, &bits, 4); return x; }

/* Subnormal floats are up to 100 times slower on x86. Returns the mode to restore. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
PRIMITIVE unsigned flush_subnormals(void) { unsigned mode = _mm_getcsr(); _mm_setcsr(mode | 0x8040); return mode; }
#define restore_subnormals _mm_setcsr
#else
#define flush_subnormals() 0u
#define restore_subnormals(mode) ((void)(mode))
#endif

/* Make the compiler address from p. Else GCC keeps a register for each offset from it, and runs out. */
PRIMITIVE const float* as_base(const float* p) {
#ifdef __GNUC__
    __asm__("" : "+r"(p));
#endif
    return p;
}

#endif
