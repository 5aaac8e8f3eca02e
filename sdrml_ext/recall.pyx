"""Query the table of an SDRMap. Cues must have passed `codes.copy_checked`.

Each pair of bits has a slot, and storing a code writes its id to one cell of each of its pairs' slots. A query
reads the slots of the cue's pairs, and counts how often each id stands there. Take the cue {0, 1, 3}:

    pair     slot    cells
    (0, 1)   0       7  .  9  .
    (0, 3)   3       .  7  .  4
    (1, 3)   4       9  .  .  7

`gather` lists the occupied cells, 7 9 7 4 9 7, and counting.pyx ranks them: id 7 has three hits, id 9 has two and
id 4 has one. A cell holds `cell_value(id)`, which sorts as the id does, so ids are restored only in the answer.

If only the best id is wanted, leader.pyx can usually prove which it is from part of the slots.

The slots lie scattered in a large table, so the next cue's are prefetched meanwhile; see lookahead.pxd.
"""

from libc.stdint cimport INT32_MAX
from libc.string cimport memcpy

from sdrml_ext.arena cimport Arena
from sdrml_ext.counting cimport Counting, allocate, best_values, lines_fetched_by_counting
from sdrml_ext.gathering cimport Table, drop_empty, gather, lines_per_slot, list_lines
from sdrml_ext.leader cimport LEAST_SLOTS, Search, allocate_search, find_leader
from sdrml_ext.lookahead cimport fetch_rest
from sdrml_ext.simd cimport i32, i64, intp, require, u32, u64
from sdrml_ext.slots cimport cell_value, longest_row, pair_slots
from sdrml_ext.topk cimport best_first, item_of, score_of, sort_smallest

import numpy as np

cdef enum:
    FIRST_ROOM = 64  # ids per cue that the answer has room for before it must grow
    CLEAR_HITS = 8  # more than chance gives to the best id
    LONGEST_PAUSE = 256

# A search for a leader that fails is wasted, and the cues of a batch tend to be alike. So a search is made only if
# the cue before had an id with CLEAR_HITS. Near ties defeat it all the same, so a failure is followed by a pause, in
# which cues are counted whole. Failures make the next pause longer, and successes make it shorter.
cdef struct Pause:
    intp length
    intp n_left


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


cdef inline intp rank_by_leader(Search* search, Counting* work, Pause* pause, const u32* slots,
                                intp n_slots) noexcept nogil:
    """Write the best value in slots (n_slots,) IN to work.ranked. Return 1, or 0 if it has too few hits."""
    if find_leader(search, slots, n_slots):
        pause.length //= 2
        work.ranked[0] = best_first(search.hits, search.leader)
        return search.hits >= work.min_hits
    pause.n_left = pause.length
    pause.length = min(4 * pause.length + 1, <intp>LONGEST_PAUSE)
    return best_values(work, search.cells, drop_empty(search.cells, search.n_cells))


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
    cdef intp cue, n_slots, n_next_slots, n_lines, n_ranked = 0, n_values = 0, n_found = 0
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
    cdef Search search
    cdef Pause pause = Pause(0, 0)
    cdef bint follows_clear_id, seeks_leaders = max_ids == 1 and n_cues > 1 and most_slots >= LEAST_SLOTS
    if seeks_leaders:
        search.table, search.ahead, search.cells = source, &work.ahead, values
        allocate_search(&search, arena, most_slots)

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
            follows_clear_id = n_ranked > 0 and score_of(work.ranked[0]) >= CLEAR_HITS
            if seeks_leaders and follows_clear_id and n_slots >= LEAST_SLOTS and pause.n_left == 0:
                n_ranked = rank_by_leader(&search, &work, &pause, slots, n_slots)
            else:
                pause.n_left = max(pause.n_left - 1, 0)
                # Leave the counting its share of the prefetches, judged by the number of values of the cue before.
                n_lines = work.ahead.stop - work.ahead.line - lines_fetched_by_counting(n_values)
                n_values = gather(source, slots, n_slots, values, &work.ahead, n_lines)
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
