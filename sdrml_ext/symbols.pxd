cimport cython

from sdrml_ext.simd cimport i32, i64, intp, u8

# The way along the bucket of one of a cue's pairs.
cdef struct Walk:
    i32 pair[2]
    i32 entry
    i32 n_found

# Scratch memory for finding the nearest symbol.
cdef struct Search:
    u8* is_on  # per bit; 0 between searches
    Walk* walks
    i32* found


@cython.final
cdef class Symbols:
    cdef i32[::1] bits, owners, older  # per entry: its bit, its symbol, and the entry before it in its bucket
    cdef i32[::1] newest  # per bucket; their number is a power of 2
    cdef i32[::1] starts, families  # per symbol
    cdef intp sdr_size
    cdef readonly intp n_symbols, n_families, longest

    cdef int identify(self, const i32* bits, const i64* offsets, intp n_codes, i32* symbols, i32* is_exact,
                      bint add) except -1
    cdef i32 family_of(self, i32 symbol) noexcept nogil
    cdef void spell(self, i32 symbol, i32* code, intp width) noexcept nogil
    cdef intp length_of(self, i32 symbol) noexcept nogil
    cdef i32* bucket(self, const i32* bits, intp n) noexcept nogil
    cdef i32 find_exact(self, const i32* code, intp length) noexcept nogil
    cdef double likeness(self, i32 symbol, const u8* is_on, intp length) noexcept nogil
    cdef i32 find_nearest(self, const i32* code, intp length, bint among_families, Search search) noexcept nogil
    cdef intp step(self, Walk* walks, intp* n_walks, i32* found) noexcept nogil
    cdef i32 append(self, const i32* code, intp length, i32 family) except -1 nogil
    cdef void file(self, i32 symbol) noexcept nogil
    cdef int grow(self, intp n_entries) except -1
