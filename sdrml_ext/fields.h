/* For fields.pyx: write first + j to out[j] for j in 0..7, and add `jump` from j = n_before on.
   -DSDRML_PORTABLE selects the portable form. */
#ifndef SDRML_FIELDS_H
#define SDRML_FIELDS_H
#include "simd.h"

#if defined(__GNUC__) && !defined(SDRML_PORTABLE)
#if defined(__AVX2__)
typedef int32_t places __attribute__((vector_size(32), aligned(4), may_alias));
#else
typedef int32_t places __attribute__((vector_size(16), aligned(4), may_alias));
#endif
PRIMITIVE void write_eight(int32_t *out, int32_t first, int32_t n_before, int32_t jump) {
    static const int32_t counting[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (size_t part = 0; part < 8 * sizeof(int32_t) / (sizeof(places)); part++) {
        places j = ((const places *)counting)[part];
        ((places *)out)[part] = first + j + (jump & (j >= n_before));
    }
}
#else
PRIMITIVE void write_eight(int32_t *out, int32_t first, int32_t n_before, int32_t jump) {
    for (int j = 0; j < 8; j++) out[j] = first + j + (j >= n_before ? jump : 0);
}
#endif

/* Write first + j past the caches, to an `out` that is a multiple of 32, so that the old content is not read first.
   Other threads see such writes only after finish_streaming(). */
#if defined(__AVX2__) && !defined(SDRML_PORTABLE)
PRIMITIVE void stream_eight(int32_t *out, int32_t first) {
    __m256i counting = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    _mm256_stream_si256((__m256i *)out, _mm256_add_epi32(_mm256_set1_epi32(first), counting));
}
#define finish_streaming _mm_sfence
#else
#define stream_eight(out, first) write_eight(out, first, 0, 0)
#define finish_streaming() ((void)0)
#endif

#endif
