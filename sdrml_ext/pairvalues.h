/* Eight floats at every instruction set, for pairvalues.pyx. -DSDRML_PORTABLE selects the portable forms. */
#ifndef SDRML_PAIRVALUES_H
#define SDRML_PAIRVALUES_H
#include "simd.h"

#if defined(__AVX2__) && !defined(SDRML_PORTABLE)
typedef __m256 octet;
#define octet_load _mm256_loadu_ps
#define octet_store _mm256_storeu_ps
#define octet_all _mm256_set1_ps
#define octet_add _mm256_add_ps
#define octet_mul _mm256_mul_ps
#else
typedef struct { vf parts[8 / LANES]; } octet;
#define EACH_PART for (int part = 0; part < 8 / LANES; part++)
PRIMITIVE octet octet_load(const float *p) { octet v; EACH_PART v.parts[part] = vf_load(p + part * LANES); return v; }
PRIMITIVE void octet_store(float *p, octet v) { EACH_PART vf_store(p + part * LANES, v.parts[part]); }
PRIMITIVE octet octet_all(float x) { octet v; EACH_PART v.parts[part] = vf_all(x); return v; }
PRIMITIVE octet octet_add(octet a, octet b) { EACH_PART a.parts[part] = vf_add(a.parts[part], b.parts[part]); return a; }
PRIMITIVE octet octet_mul(octet a, octet b) { EACH_PART a.parts[part] = vf_mul(a.parts[part], b.parts[part]); return a; }
#endif

#endif
