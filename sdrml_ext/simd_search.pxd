"""The primitives of simd_search.h."""

from sdrml_ext.simd cimport i64, intp, u16, vf, vu

cdef extern from "simd_search.h" nogil:
    enum: VU_WORDS
    ctypedef struct vs:
        pass
    vs vs_load(const void* p)
    vs vs_all4(const void* p)
    vs vs_add_products(vs sum, vs unsigned_bytes, vs signed_bytes)
    vf vs_pair_sums(vs sum)
    vf vf_lane_hadamard(vf v)
    bint vu_any(vu v)
    void middle_keys(i64* out, const i64* p, i64 key)
    void halves_to_floats(float* out, const u16* p, intp n)
