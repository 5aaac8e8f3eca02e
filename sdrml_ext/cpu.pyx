"""Which instruction sets the CPU and the operating system support."""

cdef extern from *:
    """
    #if defined(__x86_64__) && defined(__GNUC__)
    #define HAS(name) __builtin_cpu_supports(name)
    #define has_avx2() (HAS("avx2") && HAS("fma") && HAS("bmi2"))
    #define has_avx512() (HAS("avx512f") && HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl"))
    #elif defined(_M_X64)
    #include <intrin.h>
    static int has_bits(unsigned leaf7_ebx, unsigned saved_state) {
        int one[4], seven[4];
        __cpuid(one, 1);
        __cpuidex(seven, 7, 0);
        return (one[2] >> 27 & 1) && (_xgetbv(0) & saved_state) == saved_state
            && ((unsigned)seven[1] & leaf7_ebx) == leaf7_ebx;
    }
    #define has_avx2() has_bits(0x120u, 0x6u)
    #define has_avx512() has_bits(0xd0030000u, 0xe6u)
    #else
    #define has_avx2() 0
    #define has_avx512() 0
    #endif
    """
    bint has_avx2()
    bint has_avx512()


def supported_levels():
    """The levels that this machine can run, narrowest first."""
    if not has_avx2():
        return ["baseline"]
    return ["baseline", "avx2", "avx512"] if has_avx512() else ["baseline", "avx2"]
