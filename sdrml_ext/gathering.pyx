"""Read slots from the table of an SDRMap: list their cache lines for prefetching, and copy their occupied cells."""

from libc.string cimport memcpy, memset

from sdrml_ext.lookahead cimport fetch_one, fetch_rest, fetch_some
from sdrml_ext.simd cimport LANES, compress, mask_nonzero, vf_load, vf_store

cdef enum:
    NARROW_RUN = 16  # slots of fewer than LANES cells that are copied between two bursts of prefetches
    PACE_BITS = 16  # binary places of the number of lines to prefetch per slot, which is a fraction
    ALL_LANES = (1 << LANES) - 1  # a mask


cdef intp lines_per_slot(Table table) noexcept nogil:
    """The most cache lines that one slot can touch."""
    cdef bint starts_on_line = <size_t>table.cells % (LINE * sizeof(u32)) == 0
    cdef bint fits_lines = LINE % table.slot_size == 0 or table.slot_size % LINE == 0
    cdef intp n_lines = (table.slot_size + LINE - 1) // LINE
    return n_lines if starts_on_line and fits_lines else n_lines + 1


cdef inline void write_lines(Table table, const u32* slots, intp n_slots, intp per_slot,
                             const u32** lines) noexcept nogil:
    """Write `per_slot` addresses for each of slots (n_slots,) IN to lines OUT. The last is that of its last cell."""
    cdef intp i, line
    cdef const u32* slot
    for i in range(n_slots):
        slot = table.cells + <size_t>slots[i] * <u32>table.slot_size
        for line in range(per_slot - 1):
            lines[i * per_slot + line] = slot + line * LINE
        lines[i * per_slot + per_slot - 1] = slot + table.slot_size - 1


cdef Lookahead list_lines(Table table, const u32* slots, intp n_slots, const u32** lines) noexcept nogil:
    """Write an address in each cache line of slots (n_slots,) IN to lines OUT, and return them ready to prefetch."""
    cdef intp per_slot = lines_per_slot(table)
    # The usual sizes are spelled out, since the loop vectorises only if `per_slot` is a constant.
    if per_slot == 1:
        write_lines(table, slots, n_slots, 1, lines)
    elif per_slot == 2:
        write_lines(table, slots, n_slots, 2, lines)
    elif per_slot == 3:
        write_lines(table, slots, n_slots, 3, lines)
    elif per_slot == 4:
        write_lines(table, slots, n_slots, 4, lines)
    else:
        write_lines(table, slots, n_slots, per_slot, lines)
    return Lookahead(lines, lines + n_slots * per_slot)


cdef inline u32* append_occupied(const u32* cells, unsigned lanes, u32* end) noexcept nogil:
    """Of LANES cells, write those that are occupied and in the mask `lanes` at end OUT. Return the new end."""
    return end + <unsigned>compress(end, cells, mask_nonzero(cells) & lanes)


cdef inline u32* append_lines(const u32* cells, intp n_lines, u32* end, Lookahead* due) noexcept nogil:
    """`append_occupied` for n_lines * LINE cells. Prefetch from `due` meanwhile."""
    cdef const u32* stop = cells + n_lines * LINE
    cdef int vector
    while cells < stop:
        fetch_one(due)
        for vector in range(LINE // LANES):
            end = append_occupied(cells + vector * LANES, ALL_LANES, end)
        cells += LINE
    return end


cdef inline u32* append_tail(const u32* slot, intp slot_size, u32* end) noexcept nogil:
    """`append_occupied` for the cells that `append_lines` leaves of a slot of at least LANES cells."""
    cdef size_t vector, n_odd = <size_t>slot_size % LANES, tail = <size_t>slot_size % LINE
    for vector in range(tail // LANES):
        end = append_occupied(slot + slot_size - tail + vector * LANES, ALL_LANES, end)
    if n_odd:  # the last vector ends where the slot ends, so its first lanes have been copied already
        end = append_occupied(slot + slot_size - LANES, <unsigned>ALL_LANES << (LANES - n_odd), end)
    return end


cdef inline void move_cells(const u32* cells, intp width, u32* out) noexcept nogil:
    """Copy cells (width,) IN to out OUT, in one move if `width` is a constant."""
    if width == LANES:
        vf_store(<float*>out, vf_load(<const float*>cells))  # GCC would make two moves of a memcpy
    else:
        memcpy(out, cells, width * sizeof(u32))


cdef inline void move_slots(Table table, const u32* slots, intp n_slots, intp width, u32* out) noexcept nogil:
    """`copy_slots`, in moves of `width` <= slot_size cells. The last move of a slot may overlap the one before."""
    cdef intp i, cell, last = table.slot_size - width
    cdef const u32* slot
    for i in range(n_slots):
        slot = table.cells + slots[i] * table.slot_size
        move_cells(slot, width, out)
        cell = width
        while cell < last:
            move_cells(slot + cell, width, out + cell)
            cell += width
        move_cells(slot + last, width, out + last)
        out += table.slot_size


cdef void copy_slots(Table table, const u32* slots, intp n_slots, u32* out) noexcept nogil:
    """Copy all cells of slots (n_slots,) IN to out (n_slots * slot_size,) OUT.

    No move is wider than a slot, or it would reach into a line that was not prefetched.
    """
    if table.slot_size >= LANES:
        move_slots(table, slots, n_slots, LANES, out)
    elif table.slot_size >= 8:
        move_slots(table, slots, n_slots, 8, out)
    elif table.slot_size >= 4:
        move_slots(table, slots, n_slots, 4, out)
    else:
        move_slots(table, slots, n_slots, 1, out)


cdef intp drop_empty(u32* values, intp n) noexcept nogil:
    """Move the occupied cells of values (n,) IN/OUT to the front, and count them."""
    cdef intp i = 0, n_kept = 0
    memset(values + n, 0, LANES * sizeof(u32))
    while i < n:
        n_kept += compress(values + n_kept, values + i, mask_nonzero(values + i))
        i += LANES
    return n_kept


cdef inline intp gather_wide(Table table, const u32* slots, intp n_slots, u32* values, Lookahead* ahead, intp pace,
                             bint has_tail) noexcept nogil:
    """`gather` for slots of LANES cells or more. `has_tail` is a constant, so that the loop need not test it."""
    cdef intp i
    cdef u32* end = values
    cdef Lookahead due = ahead[0]
    cdef const u32** first_line = due.line
    cdef const u32* slot
    for i in range(n_slots):
        slot = table.cells + slots[i] * table.slot_size
        due.stop = first_line + ((i + 1) * pace >> PACE_BITS)
        end = append_lines(slot, <size_t>table.slot_size // LINE, end, &due)
        fetch_rest(&due)
        if has_tail:
            end = append_tail(slot, table.slot_size, end)
    ahead.line = due.line
    return end - values


cdef intp gather(Table table, const u32* slots, intp n_slots, u32* values, Lookahead* ahead,
                 intp n_lines) noexcept nogil:
    """Copy the occupied cells of some slots, and count them.

    slots : (n_slots,) IN.
    values : (n_slots * slot_size,) OUT.
    ahead : IN/OUT. Up to `n_lines` of its lines are prefetched, an equal share with each slot.
    """
    cdef intp pace = (max(min(n_lines, ahead.stop - ahead.line), 0) << PACE_BITS) // max(n_slots, 1)
    if table.slot_size % LINE == 0:
        return gather_wide(table, slots, n_slots, values, ahead, pace, False)
    if table.slot_size >= LANES:
        return gather_wide(table, slots, n_slots, values, ahead, pace, True)
    cdef intp n_some, first = 0
    while first < n_slots:
        n_some = min(n_slots - first, <intp>NARROW_RUN)
        copy_slots(table, slots + first, n_some, values + first * table.slot_size)
        fetch_some(ahead, n_some * pace >> PACE_BITS)
        first += n_some
    return drop_empty(values, n_slots * table.slot_size)
