"""Squared Euclidean distances, and a running list of the nearest rows."""

from libc.math cimport INFINITY

from sdrml_ext.simd cimport (
    LANES, bits_float, float_bits, i32, intp, u32, u64, vf, vf_add, vf_all, vf_fma, vf_load, vf_sub, vf_sum,
)
from sdrml_ext.topk cimport select_smallest, sort_smallest

cdef enum:
    STRETCH = 96  # values between looks at whether a distance is already too great


cdef inline float rounding(intp n) noexcept nogil:
    """The most, as a share, by which two float32 sums of the same n terms differ if their orders do."""
    return <float>(1e-4 + n * 1.2e-7)


cdef inline float distance(const float* a, const float* b, intp n, float give_up) noexcept nogil:
    """The squared distance, or some value above `give_up` as soon as that is certain."""
    cdef vf gap, even = vf_all(0), odd = vf_all(0)
    cdef float total = 0
    cdef intp i = 0, stop, whole = n - n % (2 * LANES)
    while i < whole:
        stop = min(i + STRETCH, whole)
        while i < stop:
            gap = vf_sub(vf_load(a + i), vf_load(b + i))
            even = vf_fma(gap, gap, even)
            gap = vf_sub(vf_load(a + i + LANES), vf_load(b + i + LANES))
            odd = vf_fma(gap, gap, odd)
            i += 2 * LANES
        total = vf_sum(vf_add(even, odd))
        if total > give_up:
            return total
    if n - whole >= LANES:
        gap = vf_sub(vf_load(a + whole), vf_load(b + whole))
        total = vf_sum(vf_fma(gap, gap, vf_add(even, odd)))
        whole += LANES
    for i in range(whole, n):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


cdef inline float offer(u64* keys, intp* n, intp k, float squared, intp row, float bound) noexcept nogil:
    """List a row if it is within `bound`, and return the new bound. The list has room for 2k, and is then cut to k.

    The keys' ascending order is nearest first, then the lower row.
    """
    keys[n[0]] = <u64><u32>float_bits(squared) << 32 | <u32>row
    n[0] += squared <= bound
    if n[0] < 2 * k:
        return bound
    select_smallest(keys, 2 * k, k)
    n[0] = k
    return bits_float(<i32>(keys[k - 1] >> 32))


cdef inline void write_nearest(u64* keys, intp n, intp k, i32* rows, float* squared) noexcept nogil:
    """The best k of a list, padded with row -1 at an infinite distance."""
    cdef intp i
    sort_smallest(keys, n, min(n, k))
    for i in range(k):
        rows[i] = <i32>keys[i] if i < n else -1
        squared[i] = bits_float(<i32>(keys[i] >> 32)) if i < n else INFINITY
