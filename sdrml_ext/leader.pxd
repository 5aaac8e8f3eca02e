from sdrml_ext.arena cimport Arena
from sdrml_ext.gathering cimport Table
from sdrml_ext.lookahead cimport Lookahead
from sdrml_ext.simd cimport i32, intp, u32

cdef enum:
    LEAST_SLOTS = 45  # those of 10 bits; a shorter cue is counted whole just as quickly

# The search for a cue's best id, and its buffers. leader.pyx shows it in a worked example.
cdef struct Search:
    Table table
    Lookahead* ahead  # the lines to prefetch meanwhile
    intp burst  # how many of them are prefetched between two steps
    # The cue:
    const u32* slots
    intp n_slots
    intp n_read  # how many of its slots have been read
    bint is_crowded  # whether so few cells are empty that dropping them would cost more than it saves
    # What has been read:
    u32* cells  # a copy of the slots; their empty cells are kept only if the table is crowded
    intp n_cells
    u32* buckets  # per cell: its bucket in `totals`
    u32* totals  # per bucket: how many values other than the leader fell in it
    int n_bits  # log2 of the number of buckets
    # The best value so far:
    u32 leader
    i32 hits  # its hits in all of the cue's slots, read or not
    i32* hits_before  # per slot, and one more: its hits in the slots before that one
    # A value that may replace it:
    u32* challenger_cells  # per slot: the cell in which it would stand
    i32* challenger_hits_before


cdef int allocate_search(Search* search, Arena arena, intp most_slots) except -1
cdef bint find_leader(Search* search, const u32* slots, intp n_slots) noexcept nogil
