from sdrml_ext.simd cimport i32, i64, intp, u32

ctypedef fused real:
    float
    double

cdef enum:
    BLOCK = 256  # rows that are finished together, while their part of `out` is in the cache
    DAY = 86400  # seconds

# A block of times on the local clock. Days count from ORIGIN, and a missing time has second -1.
cdef struct Clock:
    u32 days[BLOCK]
    i32 seconds[BLOCK]

cdef void write_line(const real* values, intp value_step, intp n, double low, double high, i32 sdr_size, i32 sdr_len,
                     i32 first_bit, i32* code, intp code_step) noexcept nogil
cdef intp read_clock(const i64* ticks, intp tick_step, intp n, i64 ticks_per_second, const i32* zone, intp n_zone_days,
                     i64 zone_first_day, Clock* clock) noexcept nogil
