"""Query the table of an SDRMap. Cues must have passed `codes.copy_checked`.

Each pair of bits has a slot, and storing a code writes its id to one cell of each of its pairs' slots. A query
reads the slots of the cue's pairs, and counts how often each id stands there. Take the cue {0, 1, 3}:

    pair     slot    cells
    (0, 1)   0       7  .  9  .
    (0, 3)   3       .  7  .  4
    (1, 3)   4       9  .  .  7

`gather` lists the occupied cells, 7 9 7 4 9 7, and counting.pyx ranks them: id 7 has three hits, id 9 has two and
id 4 has one. A cell holds `cell_value(id)`, which sorts as the id does, so ids are restored only in the answer.

The slots lie scattered in a large table, so the next cue's are prefetched meanwhile; see lookahead.pxd.
"""

from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy

from sdrml_ext.arena cimport Arena
from sdrml_ext.counting cimport Counting, allocate, best_values, lines_fetched_by_counting
from sdrml_ext.lookahead cimport Lookahead, fetch_one, fetch_rest
from sdrml_ext.simd cimport LANES, compress, i32, i64, intp, mask_nonzero, require, u32, u64
from sdrml_ext.slots cimport cell_value, longest_row, pair_slots
from sdrml_ext.topk cimport best_first, item_of, score_of, sort_smallest

import numpy as np

cdef enum:
    LINE = 16  # cells in a cache line
    PACE_BITS = 16  # binary places of the number of lines to prefetch per slot, which is a fraction
    FIRST_ROOM = 64  # ids per cue that the answer has room for before it must grow

cdef struct Table:
    const u32* cells  # (n_slots, slot_size); 0 marks an empty cell
    intp slot_size


cdef inline intp list_slots(const i32[::1] bits, const i64[::1] offsets, intp cue, i32* padded_cue,
                            u32* slots) noexcept nogil:
    """Write the slots of a cue's pairs to slots OUT, and count them. A cue past the last has none.

    padded_cue OUT gets a copy of the cue, since `pair_slots` reads past its end.
    """
    if cue >= offsets.shape[0] - 1 or offsets[cue + 1] == offsets[cue]:
        return 0
    cdef intp sdr_len = offsets[cue + 1] - offsets[cue]
    memcpy(padded_cue, &bits[offsets[cue]], sdr_len * sizeof(i32))
    return pair_slots(padded_cue, sdr_len, slots)


cdef inline intp lines_per_slot(Table table) noexcept nogil:
    """The most cache lines that one slot can touch."""
    cdef bint starts_on_line = <size_t>table.cells % (LINE * sizeof(u32)) == 0
    cdef bint fits_lines = LINE % table.slot_size == 0 or table.slot_size % LINE == 0
    cdef intp n_lines = (table.slot_size + LINE - 1) // LINE
    return n_lines if starts_on_line and fits_lines else n_lines + 1


cdef Lookahead list_lines(Table table, const u32* slots, intp n_slots, const u32** lines) noexcept nogil:
    """Write an address in each cache line of slots (n_slots,) IN to lines OUT, and return them ready to prefetch."""
    cdef intp i, line, per_slot = lines_per_slot(table)
    cdef const u32* slot
    for i in range(n_slots):
        slot = table.cells + slots[i] * table.slot_size
        for line in range(per_slot):
            lines[i * per_slot + line] = slot + min(line * LINE, table.slot_size - 1)
    return Lookahead(lines, lines + n_slots * per_slot)


cdef inline intp copy_occupied(const u32* cells, u32* out) noexcept nogil:
    """Copy those of LANES cells that are occupied, and count them."""
    return compress(out, cells, mask_nonzero(cells))


cdef intp gather(Table table, const u32* slots, intp n_slots, u32* values, Lookahead* ahead,
                 intp n_lines_left) noexcept nogil:
    """Copy the occupied cells of some slots, and count them.

    slots : (n_slots,) IN.
    values : (n_slots * slot_size,) OUT.
    ahead : IN/OUT. All but `n_lines_left` of its lines are prefetched, an equal share with each slot.
    """
    cdef intp i, cell, n = 0, slot_size = table.slot_size
    cdef intp in_whole_lines = slot_size - slot_size % LINE, in_whole_vectors = slot_size - slot_size % LANES
    cdef intp n_lines = max(ahead.stop - ahead.line - n_lines_left, 0)
    cdef intp pace = (n_lines << PACE_BITS) // max(n_slots, 1)
    cdef Lookahead due = ahead[0]
    cdef const u32* slot
    cdef int vector
    for i in range(n_slots):
        slot = table.cells + slots[i] * slot_size
        due.stop = ahead.line + ((i + 1) * pace >> PACE_BITS)
        cell = 0
        while cell < in_whole_lines:
            fetch_one(&due)
            for vector in range(LINE // LANES):
                n += copy_occupied(slot + cell + vector * LANES, values + n)
            cell += LINE
        fetch_rest(&due)
        while cell < in_whole_vectors:
            n += copy_occupied(slot + cell, values + n)
            cell += LANES
        for cell in range(in_whole_vectors, slot_size):
            values[n] = slot[cell]
            n += slot[cell] != 0
    ahead.line = due.line
    return n


cdef inline void write_answer(const u64* ranked, intp n, i32[:, ::1] found, intp first) noexcept nogil:
    """Write the ids and hits of ranked (n,) IN to the two rows of found OUT, from column `first` on."""
    cdef intp i
    for i in range(n):
        found[0, first + i] = <i32>cell_value(<i32>item_of(ranked[i]))  # cell_value is its own inverse
        found[1, first + i] = score_of(ranked[i])


def query(const u32[:, ::1] table, const i32[::1] bits, const i64[::1] offsets, intp max_ids, i32 min_hits,
          intp n_ordered):
    """For each cue, find the ids with the most hits. Among equal hits the lower id is better.

    Parameters
    ----------
    table : uint32 (n_slots, slot_size) IN
    bits : int32 (n_bits,) IN
    offsets : int64 (n_cues + 1,) IN
        Cue i is bits[offsets[i]:offsets[i + 1]].
    max_ids, min_hits : int
        A cue gets up to `max_ids` >= 1 ids, each with at least `min_hits` >= 1 hits.
    n_ordered : int
        Only this many of a cue's first ids are sure to be in order, best first.

    Returns
    -------
    ends : int64 (n_cues + 1,)
    found : int32 (2, n_found)
        A row of ids and a row of hits. Cue i has the columns ends[i]:ends[i + 1].
    """
    cdef intp n_cues = offsets.shape[0] - 1, longest = longest_row(offsets)
    cdef intp most_slots = longest * (longest - 1) // 2, most_values = most_slots * table.shape[1]
    cdef intp cue, n_slots, n_next_slots, n_ranked, n_values = 0, n_found = 0
    if most_values > INT32_MAX:
        raise ValueError(f"a cue of {longest} bits reads {most_values:,} cells; the limit is 2,147,483,647")
    cdef Table source = Table(&table[0, 0], table.shape[1])
    cdef Arena arena = Arena()
    cdef i32* padded_cue = <i32*>arena.take(longest * sizeof(i32))
    cdef u32* slots = <u32*>arena.take(most_slots * sizeof(u32))
    cdef u32* next_slots = <u32*>arena.take(most_slots * sizeof(u32))
    cdef u32* values = <u32*>arena.take(most_values * sizeof(u32))
    cdef const u32** lines = <const u32**>arena.take(most_slots * lines_per_slot(source) * sizeof(void*))
    cdef Counting work
    work.max_ids, work.min_hits, work.n_ordered = max_ids, min_hits, min(n_ordered, max_ids)
    allocate(&work, arena, most_values)

    ends_array = np.empty(n_cues + 1, np.int64)
    found_array = np.empty((2, n_cues * min(max_ids, <intp>FIRST_ROOM)), np.int32)
    cdef i64[::1] ends = ends_array
    cdef i32[:, ::1] found = found_array
    with nogil:
        ends[0] = 0
        n_slots = list_slots(bits, offsets, 0, padded_cue, slots)
        work.ahead = list_lines(source, slots, n_slots, lines)
        for cue in range(n_cues):
            fetch_rest(&work.ahead)  # whatever of this cue's slots is still missing
            n_next_slots = list_slots(bits, offsets, cue + 1, padded_cue, next_slots)
            work.ahead = list_lines(source, next_slots, n_next_slots, lines)
            # Leave the counting its share of the prefetches, judged by the number of values of the cue before.
            n_values = gather(source, slots, n_slots, values, &work.ahead, lines_fetched_by_counting(n_values))
            n_ranked = best_values(&work, values, n_values)
            if n_found + n_ranked > found.shape[1]:
                with gil:
                    found_array = np.concatenate([found_array, np.empty((2, n_found + n_ranked), np.int32)], axis=1)
                    found = found_array
            write_answer(work.ranked, n_ranked, found, n_found)
            n_found += n_ranked
            ends[cue + 1] = n_found
            slots, next_slots, n_slots = next_slots, slots, n_next_slots
    return ends_array, found_array[:, :n_found]


def merge(const i64[:, ::1] parts, const i32[::1] ids, const i32[::1] hits, intp max_ids):
    """For each cue, find the best `max_ids` in several answers that share no id.

    Parameters
    ----------
    parts : int64 (n_answers, n_cues + 1) IN
        Answer p to cue i is ids[parts[p, i]:parts[p, i + 1]], with its hits.
    ids, hits : int32 (n_ids,) IN
    max_ids : int

    Returns
    -------
    ends, found
        As `query` returns them, with every id in order.
    """
    cdef intp cue, part, i, n_offered, n_kept, most_offered = 0, n_found = 0, n_cues = parts.shape[1] - 1
    require(ids.shape[0] == hits.shape[0], "hits must have one entry per id")
    require(n_cues >= 0, "parts must have one column per cue, and one more")
    for cue in range(n_cues):
        n_offered = 0
        for part in range(parts.shape[0]):
            require(0 <= parts[part, cue] <= parts[part, cue + 1] <= ids.shape[0],
                    "a row of parts must never decrease, and must stay within ids")
            n_offered += parts[part, cue + 1] - parts[part, cue]
        most_offered = max(most_offered, n_offered)
        n_found += min(n_offered, max_ids)
    cdef Arena arena = Arena()
    cdef u64* ranked = <u64*>arena.take(most_offered * sizeof(u64))
    ends_array, found_array = np.zeros(n_cues + 1, np.int64), np.empty((2, n_found), np.int32)
    cdef i64[::1] ends = ends_array
    cdef i32[:, ::1] found = found_array
    with nogil:
        for cue in range(n_cues):
            n_offered = 0
            for part in range(parts.shape[0]):
                for i in range(parts[part, cue], parts[part, cue + 1]):
                    ranked[n_offered] = best_first(hits[i], cell_value(ids[i]))
                    n_offered += 1
            n_kept = min(n_offered, max_ids)
            sort_smallest(ranked, n_offered, n_kept)
            write_answer(ranked, n_kept, found, ends[cue])
            ends[cue + 1] = ends[cue] + n_kept
    return ends_array, found_array
