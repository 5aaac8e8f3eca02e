"""The steps of a fast Hadamard transform."""

from sdrml_ext.simd cimport LANES, intp, vf, vf_add, vf_load, vf_store, vf_sub


cdef inline void butterfly(vf* x, int radix) noexcept nogil:
    """A Hadamard transform of 2, 4 or 8 vectors, in registers."""
    cdef int stage, i, gap
    for stage in range(3):
        gap = 1 << stage
        for i in range(radix):
            if gap < radix and not i & gap:
                x[i], x[i + gap] = vf_add(x[i], x[i + gap]), vf_sub(x[i], x[i + gap])


cdef inline void hadamard_pass(float* units, intp n, intp gap, int radix) noexcept nogil:
    cdef vf x[8]
    cdef intp group, i
    cdef int r
    for group in range(n // (radix * gap)):
        i = group * radix * gap
        while i < (group * radix + 1) * gap:
            for r in range(radix):
                x[r] = vf_load(units + i + r * gap)
            butterfly(x, radix)
            for r in range(radix):
                vf_store(units + i + r * gap, x[r])
            i += LANES


cdef inline void hadamard_passes(float* units, intp d, intp width) noexcept nogil:
    """Finish the transform of each column of units (d, width), whose runs of 8 rows are already transformed."""
    cdef intp gap = 8
    while gap < d:
        if d == 2 * gap:
            hadamard_pass(units, d * width, gap * width, 2)
            gap *= 2
        elif d == 8 * gap:
            hadamard_pass(units, d * width, gap * width, 8)
            gap *= 8
        else:
            hadamard_pass(units, d * width, gap * width, 4)
            gap *= 4
