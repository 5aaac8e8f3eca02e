from sdrml_ext.arena cimport Arena
from sdrml_ext.lookahead cimport RUN, Lookahead
from sdrml_ext.simd cimport i32, intp, u32, u64

# What a query asks for, and the buffers that answer it. counting.pyx shows them in a worked example.
cdef struct Counting:
    intp max_ids
    i32 min_hits
    intp n_ordered  # how many of the best ids must be in order
    Lookahead ahead  # the lines to prefetch meanwhile
    # Step 1, the filter:
    u32* filter_buckets  # per value: its bucket in `totals`
    void* totals  # per bucket: how many values fell in it
    void* maxima  # per group of buckets: its highest total
    i32* bounds  # per value: its bucket's total, which its hits cannot exceed
    u32* survivors  # the values whose bound reaches the cut
    # Step 2, the exact count:
    u32* owner_buckets  # per survivor: its bucket in `owners`
    void* owners  # per bucket: the position of the last survivor that claimed it
    i32* gaps  # per survivor: how far after it its first owner stands, so 0 for an owner
    i32* pending  # the positions of the survivors that have not found an equal owner yet
    i32* hits  # per survivor: one copy of each value holds the number of all copies, and the others hold 0
    # Step 3, the ranking:
    i32* finalists  # the positions of the survivors with enough hits
    i32* finalist_hits  # per finalist: its hits
    u64* ranked  # the answer, as keys `best_first(hits, value)`


cdef int allocate(Counting* work, Arena arena, intp most_values) except -1
cdef intp best_values(Counting* work, const u32* values, intp n) noexcept nogil


cdef inline intp lines_fetched_by_counting(intp n_values) noexcept nogil:
    """The lines that counting can prefetch. It makes two passes over all values, and fetches one line per run."""
    return 2 * (n_values // RUN)
