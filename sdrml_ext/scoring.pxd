from sdrml_ext.arena cimport Arena
from sdrml_ext.bitmaps cimport BLOCK_WORDS
from sdrml_ext.linalg cimport Terms
from sdrml_ext.nearest cimport Nearest
from sdrml_ext.simd cimport i32, intp, u8, u32
from sdrml_ext.vectors cimport Vectors

# A block's work for a screen: the queries that have many candidates in it.
cdef struct Crowd:
    intp first_row
    const u32* held  # the block's bitmap
    const u32* candidates  # such a bitmap for each query, by its number; NULL if all held rows are
    i32* queries
    intp n_queries


cdef inline const u32* candidates_of(const Crowd* crowd, intp query) noexcept nogil:
    return crowd.candidates + query * BLOCK_WORDS if crowd.candidates else crowd.held


cdef class Scorer:
    cdef Arena arena
    cdef Vectors stored
    cdef object kept_alive  # the vectors that `queries` point into
    cdef intp n_queries
    cdef Terms* queries
    cdef Nearest* nearest
    cdef u8* blocks_unnarrowed  # per query: how many more go without `narrow`
    cdef float* scratch  # for reading a stored row
    cdef i32* listed  # a block's candidates
    # Rough nanoseconds: for a pair by itself; for a pair in a screen; and for a screen to take in a row.
    cdef float pair_cost, screen_cost, screen_row_cost

    cdef void settle(self, const Crowd* crowd, intp n_held, float saving) noexcept nogil
    cdef void compare(self, intp query, intp first_row, const u32* candidates) noexcept nogil
    cdef intp narrow(self, Nearest* nearest, Terms vector, intp n) noexcept nogil
    cdef void screen(self, const Crowd* crowd) noexcept nogil
