"""Bring a code's bits into ascending order."""

from libc.stdlib cimport qsort
from libc.string cimport memcpy

from sdrml_ext.simd cimport i32, intp


cdef inline int compare_bits(const void* a, const void* b) noexcept nogil:
    return (<const i32*>a)[0] - (<const i32*>b)[0]


cdef inline const i32* ascending(const i32* code, intp length, i32* scratch) noexcept nogil:
    """The code itself if it is in order, as an encoder's codes are, or else a sorted copy in `scratch`."""
    cdef intp i
    cdef int n_descents = 0
    for i in range(1, length):
        n_descents += code[i] < code[i - 1]
    if n_descents == 0:
        return code
    memcpy(scratch, code, length * sizeof(i32))
    qsort(scratch, length, sizeof(i32), compare_bits)
    return scratch
