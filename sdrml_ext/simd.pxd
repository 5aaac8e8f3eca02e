"""Fixed-width types and the primitives of simd.h.

Cython makes a C loop of `range` only if the step is a literal number. So the kernels use `while` to step by
a named constant, such as LANES.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

ctypedef uint8_t u8
ctypedef uint16_t u16
ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef int32_t i32
ctypedef int64_t i64
ctypedef Py_ssize_t intp

cdef extern from "simd.h" nogil:
    enum: LANES
    ctypedef struct vf:
        pass
    ctypedef unsigned int vu
    vf vf_load(const float* p)
    void vf_store(float* p, vf v)
    vf vf_all(float x)
    vf vf_add(vf a, vf b)
    vf vf_sub(vf a, vf b)
    vf vf_mul(vf a, vf b)
    vf vf_max(vf a, vf b)
    vf vf_fma(vf a, vf b, vf c)
    float vf_sum(vf v)
    unsigned mask_nonzero(const void* p)
    unsigned mask_at_least(const i32* p, i32 bound)
    unsigned mask_not_below(vf a, vf b)
    int compress(void* out, const void* p, unsigned mask)
    void compress_positions(i32* out, i32 first, unsigned mask)
    int count_lanes(unsigned mask)
    void transpose_4x4(float* out, intp out_step, const float* p, intp step)
    const float* as_base(const float* p)
    void prefetch(const void* address)
    i32 float_bits(float x)
    float bits_float(i32 bits)
    unsigned flush_subnormals()
    void restore_subnormals(unsigned mode)


cdef inline u32 mix32(u32 x) noexcept nogil:
    """MurmurHash3's finaliser: a bijection in which every input bit reaches every output bit."""
    x = (x ^ (x >> 16)) * <u32>0x85EBCA6BU
    x = (x ^ (x >> 13)) * <u32>0xC2B2AE35U
    return x ^ (x >> 16)


cdef inline float exp32(float x) noexcept nogil:
    """exp(x) to about 2 units in the last place, with x held within +-87. Unlike libm's, it vectorises."""
    x = -87 if x < -87 else 87 if x > 87 else x
    cdef float rounded = x * <float>1.44269504 + <float>12582912  # 1.5 * 2^23 rounds to a whole number
    cdef float n = rounded - <float>12582912
    cdef float r = x - n * <float>0.693359375 + n * <float>2.12194440e-4
    cdef float p = <float>(1 / 120.0) + r * <float>(1 / 720.0)
    p = 1 + r * (1 + r * (<float>0.5 + r * (<float>(1 / 6.0) + r * (<float>(1 / 24.0) + r * p))))
    return p * bits_float(<i32>((<u32>float_bits(rounded) + 127) << 23))


cdef inline int require(bint holds, str message) except -1:
    """Guard an unchecked loop. `message` says what would be right; a literal costs nothing while the check holds."""
    if not holds:
        raise ValueError(message)
    return 0
