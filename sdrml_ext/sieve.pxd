cimport cython

from sdrml_ext.arena cimport Arena
from sdrml_ext.calibration cimport Cue, Margins
from sdrml_ext.simd cimport intp, u32
from sdrml_ext.sketch cimport Sketches

cdef struct Plan:
    float chosen_for  # the squared distance that the cue was chosen for
    intp resting_until  # the block at which a cue that passed too many rows is tried again
    Cue cue
    Margins margins


@cython.final
cdef class Sieve:
    cdef Arena arena
    cdef Sketches sketches
    cdef const float[::1] shares_above
    cdef double miss_chance
    cdef intp n_queries
    cdef Plan* plans

    cdef intp sift(self, intp query, float limit, intp block, const u32* held, intp n_held, u32* passed) noexcept nogil
