from sdrml_ext.lookahead cimport Lookahead
from sdrml_ext.simd cimport intp, u32

cdef enum:
    LINE = 16  # cells in a cache line

cdef struct Table:
    const u32* cells  # (n_slots, slot_size); 0 marks an empty cell
    intp slot_size


cdef intp lines_per_slot(Table table) noexcept nogil
cdef Lookahead list_lines(Table table, const u32* slots, intp n_slots, const u32** lines) noexcept nogil
cdef void copy_slots(Table table, const u32* slots, intp n_slots, u32* out) noexcept nogil
cdef intp drop_empty(u32* values, intp n) noexcept nogil
cdef intp gather(Table table, const u32* slots, intp n_slots, u32* values, Lookahead* ahead,
                 intp n_lines) noexcept nogil
