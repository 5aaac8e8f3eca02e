"""Prefetch the next cue's slots, a cache line at a time, while the present cue is counted.

All the prefetches at once would overflow the CPU's queue. So the lines are listed first, and the loops that gather
and count each ask for a few now and then.
"""

from sdrml_ext.simd cimport intp, prefetch, u32

cdef enum:
    RUN = 16  # values that are counted between two prefetches

# The part of a list of cache lines that has not been asked for yet. A hot loop works on a local copy, which stays
# in registers.
cdef struct Lookahead:
    const u32** line
    const u32** stop


cdef inline void fetch_one(Lookahead* ahead) noexcept nogil:
    """Prefetch the next line, if any is left."""
    if ahead.line < ahead.stop:
        prefetch(ahead.line[0])
        ahead.line += 1


cdef inline void fetch_rest(Lookahead* ahead) noexcept nogil:
    """Prefetch all the lines that are left."""
    while ahead.line < ahead.stop:
        fetch_one(ahead)


cdef inline void fetch_some(Lookahead* ahead, intp n_lines) noexcept nogil:
    """Prefetch the next `n_lines` lines, or as many as are left."""
    cdef Lookahead due = Lookahead(ahead.line, ahead.line + min(n_lines, ahead.stop - ahead.line))
    cdef int i
    while due.stop - due.line >= 4:  # unrolled
        for i in range(4):
            prefetch(due.line[i])
        due.line += 4
    fetch_rest(&due)
    ahead.line = due.line
