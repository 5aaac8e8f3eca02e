from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport intp, u8, u64

cdef struct Text:
    const u8* start  # UTF-8
    intp size


cdef class Texts:
    cdef Arena arena
    cdef list owners
    cdef Text* texts
    cdef intp n_texts, room


cdef inline u64 mix64(u64 x) noexcept nogil:
    """SplitMix64's finaliser: a bijection in which every input bit reaches every output bit. It leaves 0 as it is."""
    x = (x ^ (x >> 30)) * <u64>0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * <u64>0x94D049BB133111EBULL
    return x ^ (x >> 31)
