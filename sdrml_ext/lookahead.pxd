"""Prefetch the next cue's slots, a cache line at a time, while the present cue is counted.

A burst of prefetches would overflow the CPU's queue and be dropped. So the lines are listed first, and the loops
that gather and count each ask for one now and then.
"""

from sdrml_ext.simd cimport prefetch, u32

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
