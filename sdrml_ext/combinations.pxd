"""Which values of two metrics have been seen together.

Each metric's value has a code as ScalarEncoder writes it, with one ON bit in 64. Metrics a < b own table
b(b - 1)/2 + a, which has a bit for each pair of their bits: bit i of word j is ON if a had bit i while b had bit j.
"""

from sdrml_ext.simd cimport i32, intp, u64

cdef enum:
    CODE_SIZE = 64
    MISSING_BIT = CODE_SIZE - 1
    WIDEST = 31  # greater distances count as this


cdef inline bint mark_pair(u64* table, i32 bit_a, i32 bit_b) noexcept nogil:
    """Returns whether the pair is new. A pair with a missing value is left out."""
    if bit_a == MISSING_BIT or bit_b == MISSING_BIT or table[bit_b] >> bit_a & 1:
        return False
    table[bit_b] |= <u64>1 << bit_a
    return True


cdef inline intp distance_to_pair(const u64* table, i32 bit_a, i32 bit_b) noexcept nogil:
    """By how many places both bits must be widened into runs, until a pair of the runs' bits has been seen."""
    cdef u64 run_a = <u64>1 << bit_a, seen_with_run_b = table[bit_b]
    cdef intp distance = 0
    while distance < WIDEST and not run_a & seen_with_run_b:
        distance += 1
        run_a |= run_a << 1 | run_a >> 1
        seen_with_run_b |= table[max(bit_b - distance, 0)] | table[min(bit_b + distance, <intp>MISSING_BIT)]
    return distance
