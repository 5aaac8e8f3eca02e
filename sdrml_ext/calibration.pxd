from sdrml_ext.simd cimport i32, intp, u8, u32
from sdrml_ext.sketch cimport PLANES

cdef enum:
    GROUP = 8  # planes are tested in groups of this many
    MOST_MISTAKES = 48  # where a match may differ on more planes than this, nearly every row passes
    LEVELS = 64

# A query's units, in short: how far it lies from each plane, and on which side.
cdef struct Margins:
    u8 levels[PLANES]
    u8 is_above[PLANES]
    i32 n_at_level[LEVELS]

# One plane of a cue.
cdef struct Test:
    u32 offset  # of its bitmap within a block, in words
    u32 flip  # all ones if the query lies below it, so that `bitmap ^ flip` has the rows on the query's side

# A row passes if it agrees on the first n_safe tests, and disagrees on at most `allowed` of the next n_counted.
cdef struct Cue:
    intp n_safe, n_counted, allowed
    Test tests[PLANES + GROUP]

cdef void measure_margins(const float* units, Margins* margins) noexcept nogil
cdef void choose_cue(const Margins* margins, float squared_distance, double miss_chance, const float* shares_above,
                     Cue* cue) noexcept nogil
