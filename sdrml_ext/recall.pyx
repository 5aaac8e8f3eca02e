"""Count the ids in a cue's slots, exactly. Cues must have passed `codes.copy_checked`.

Most ids stand in only one of the slots. So where few are wanted, each is first counted in a small hashed
filter, whose buckets can only overestimate, and only the ids in high buckets are then counted exactly.
"""

from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport (
    LANES, compress, compress_positions, count_lanes, i32, i64, intp, mask_at_least, mask_nonzero, mix32, prefetch,
    require, u16, u32, u64,
)
from sdrml_ext.slots cimport cell_value, longest_row, pair_slots
from sdrml_ext.topk cimport cut_off, select_smallest, sort_smallest

import numpy as np

# A bucket holds a count or a position. Neither exceeds the number of values, so the narrow type serves up to 65,535.
ctypedef fused counter:
    u16
    u32

cdef enum:
    LINE = 16  # cells in a cache line
    RUN = 16  # values counted between prefetches
    FILTER_FROM = 32  # values per wanted id

cdef struct Work:
    const u32* table
    intp slot_size
    intp n_ordered
    u32* values  # the occupied cells of the cue's slots
    u32* buckets  # each value's place in `hashed`
    void* hashed
    i32* levels  # each value's count in the filter
    u32* maxima
    u32* survivors  # the values that passed the filter
    i32* hits  # one occurrence of each value gets the count of all, and the others 0
    i32* listed  # positions that are still of interest
    u64* ranked  # ~hits << 32 | value, so ascending order is best first
    const u32** lines  # the next cue's cache lines, fetched while this cue is counted
    const u32** next_line
    const u32** last_line


cdef inline int bits_for(intp n) noexcept nogil:
    """log2 of the hash table size for n entries."""
    cdef int n_bits = 6
    while (<intp>1 << n_bits) < 2 * n and n_bits < 32:
        n_bits += 1
    return n_bits


cdef void list_lines(Work* w, const u32* slots, intp n_slots) noexcept nogil:
    cdef intp i, line, slot_size = w.slot_size, per_slot = (slot_size + LINE - 1) // LINE
    cdef const u32* slot
    cdef const u32* table = w.table
    cdef const u32** lines = w.lines
    per_slot += LINE % slot_size != 0 and slot_size % LINE != 0 or <size_t>table % 64 != 0
    for i in range(n_slots):
        slot = table + slots[i] * slot_size
        for line in range(per_slot):
            lines[i * per_slot + line] = slot + min(line * LINE, slot_size - 1)
    w.next_line = lines
    w.last_line = lines + n_slots * per_slot


cdef inline const u32** fetch(const u32** line, const u32** last) noexcept nogil:
    """Prefetch one line, if any is left. A burst would overflow the CPU's queue and be dropped."""
    if line < last:
        prefetch(line[0])
        line += 1
    return line


cdef intp gather(Work* w, const u32* slots, intp n_slots, intp leave) noexcept nogil:
    """Copy the occupied cells to `values`, and count them. Prefetches all but `leave` of the lines."""
    cdef intp i, cell, n = 0, slot_size = w.slot_size, whole = slot_size - slot_size % LINE
    cdef const u32* table = w.table
    cdef const u32* slot
    cdef u32* values = w.values
    cdef const u32** line = w.next_line
    cdef const u32** goal
    cdef intp pace = (max(w.last_line - line - leave, 0) << 16) // max(n_slots, 1)
    cdef int part
    for i in range(n_slots):
        slot = table + slots[i] * slot_size
        goal = w.next_line + ((i + 1) * pace >> 16)
        for cell from 0 <= cell < whole by LINE:
            line = fetch(line, goal)
            for part in range(LINE // LANES):
                n += compress(values + n, slot + cell + part * LANES, mask_nonzero(slot + cell + part * LANES))
        while line < goal:
            line = fetch(line, goal)
        for cell from whole <= cell < slot_size - LANES + 1 by LANES:
            n += compress(values + n, slot + cell, mask_nonzero(slot + cell))
        for cell in range(slot_size - slot_size % LANES, slot_size):
            values[n] = slot[cell]
            n += slot[cell] != 0
    w.next_line = line
    return n


cdef inline void hash_values(Work* w, const u32* values, intp n, counter* hashed, int n_bits, i32* seen,
                             bint counting) noexcept nogil:
    """Enter each value in its bucket, as a count or as its position. Then give each what its bucket holds."""
    cdef intp i, j, whole = n - n % RUN
    cdef const u32** line = w.next_line
    cdef const u32** last = w.last_line
    cdef u32* buckets = w.buckets
    for i in range(n):
        buckets[i] = (values[i] * <u32>0x9E3779B1U) >> (32 - n_bits)
    for i from 0 <= i < whole by RUN:
        line = fetch(line, last)
        for j in range(RUN):
            hashed[buckets[i + j]] = hashed[buckets[i + j]] + 1 if counting else <counter>(i + j)
    for i in range(whole, n):
        hashed[buckets[i]] = hashed[buckets[i]] + 1 if counting else <counter>i
    for i from 0 <= i < whole by RUN:
        line = fetch(line, last)
        for j in range(RUN):
            seen[i + j] = hashed[buckets[i + j]]
    for i in range(whole, n):
        seen[i] = hashed[buckets[i]]
    w.next_line = line


cdef inline intp sift(i32* levels, intp n, i32 least, const u32* values, void* out) noexcept nogil:
    """List the values, or with NULL the positions, whose level is `least` >= 1 or more, and count them."""
    cdef intp i, kept = 0
    cdef unsigned mask
    memset(levels + n, 0, LANES * sizeof(i32))
    for i from 0 <= i < n by LANES:
        mask = mask_at_least(levels + i, least)
        if values:
            compress(<u32*>out + kept, values + i, mask)
        else:
            compress_positions(<i32*>out + kept, <i32>i, mask)
        kept += count_lanes(mask)
    return kept


cdef u32 likely_cut(const counter* counts, intp size, intp k, counter* maxima) noexcept nogil:
    """Estimate the k-th highest bucket from the maxima of interleaved groups of buckets."""
    cdef intp i, j, n_groups = min(size, <intp>1 << bits_for(2 * min(k, size)))
    cdef u32 reached, middle, low = 0, high = 64
    memset(maxima, 0, n_groups * sizeof(counter))
    for i in range(size // n_groups):
        for j in range(n_groups):
            maxima[j] = max(maxima[j], counts[i * n_groups + j])
    while high - low > 1:
        middle = (low + high) >> 1
        reached = 0
        for j in range(n_groups):
            reached += maxima[j] >= middle
        low = middle if reached >= k else low
        high = high if reached >= k else middle
    return low


cdef void count_exactly(Work* w, const u32* values, intp n, counter* owners) noexcept nogil:
    """Fill `hits`, with no probing and no branch to mispredict.

    Each value claims a bucket. Equal values share one, so either all find an equal owner there, or all claim anew.
    """
    cdef u32* buckets = w.buckets
    cdef i32* hits = w.hits
    cdef i32* listed = w.listed
    cdef i32 at, owner, equal
    cdef u32 salt = 0
    cdef int shift
    cdef intp i, n_left, n_listed
    hash_values(w, values, n, owners, bits_for(n + min(2 * n, 4096)), hits, False)
    for i in range(n):
        hits[i] -= <i32>i
    n_listed = sift(hits, n, 1, NULL, listed)
    for i in range(n):
        hits[i] = 1
    while n_listed:
        n_left = 0
        for i in range(n_listed):
            at = listed[i]
            owner = owners[buckets[at]]
            equal = values[owner] == values[at]
            hits[at] -= equal
            hits[owner] += equal
            listed[n_left] = at
            n_left += 1 - equal
        n_listed, salt, shift = n_left, salt + 1, 32 - bits_for(n_left + min(2 * n_left, 4096))
        for i in range(n_listed):
            at = listed[i]
            buckets[at] = mix32(values[at] + salt) >> shift
            owners[buckets[at]] = <counter>at


cdef intp rank(Work* w, const u32* values, intp n, intp max_ids, i32 min_hits) noexcept nogil:
    """Put the best of the counted values in `ranked`, and count them."""
    cdef intp i, kept = 0, found = sift(w.hits, n, max(min_hits, 2), NULL, w.listed)
    if found < max_ids and min_hits == 1:
        found = sift(w.hits, n, 1, NULL, w.listed)
    cdef i32* hits = <i32*>w.buckets
    for i in range(found):
        hits[i] = w.hits[w.listed[i]]
    cdef i32 least = cut_off(hits, found, max_ids, 0) if found > max_ids else 0
    for i in range(found):
        w.ranked[kept] = <u64><u32>~hits[i] << 32 | values[w.listed[i]]
        kept += hits[i] >= least
    if w.n_ordered < max_ids <= kept:
        select_smallest(w.ranked, kept, max_ids)
        kept = max_ids - 1  # the worst stays last
        sort_smallest(w.ranked, kept, w.n_ordered)
        return max_ids
    sort_smallest(w.ranked, kept, min(kept, w.n_ordered))
    return min(kept, max_ids)


cdef intp best_ids(Work* w, counter* hashed, intp n, intp max_ids, i32 min_hits) noexcept nogil:
    """Rank the best of the n values in `ranked`, and count them."""
    if n < min_hits:
        return 0
    if n < FILTER_FROM * max_ids and min_hits < 3:
        count_exactly(w, w.values, n, hashed)
        return rank(w, w.values, n, max_ids, min_hits)
    cdef int n_bits = bits_for(n)
    cdef intp found, n_survivors
    cdef i32 cut, last
    memset(hashed, 0, sizeof(counter) << n_bits)
    hash_values(w, w.values, n, hashed, n_bits, w.levels, True)
    # Chance company raises a bucket a little above its best id, so cut a little below the estimate.
    # Below 3, the hits of three shared bits, the filter lets most values through.
    cut = likely_cut(hashed, <intp>1 << n_bits, max_ids, <counter*>w.maxima)
    cut = max(min_hits, cut - 3, min(cut - 1, 3))
    while True:
        n_survivors = sift(w.levels, n, cut, w.values, w.survivors)
        count_exactly(w, w.survivors, n_survivors, hashed)
        found = rank(w, w.survivors, n_survivors, max_ids, min_hits)
        # Every id with `cut` hits survived, so the answer is exact if its last id has that many.
        last = ~<i32>(w.ranked[max_ids - 1] >> 32) if found == max_ids else min_hits
        if last >= cut:
            return found
        cut = last


cdef inline intp load_cue(const i32[::1] bits, const i64[::1] offsets, intp row, i32* code, u32* slots) noexcept nogil:
    if row >= offsets.shape[0] - 1 or offsets[row + 1] == offsets[row]:
        return 0
    memcpy(code, &bits[offsets[row]], (offsets[row + 1] - offsets[row]) * sizeof(i32))
    return pair_slots(code, offsets[row + 1] - offsets[row], slots)


cdef inline void unpack(const u64* ranked, intp n, i32[:, ::1] found, intp first) noexcept nogil:
    cdef intp i
    for i in range(n):
        found[0, first + i] = <i32>cell_value(<i32>ranked[i])
        found[1, first + i] = ~<i32>(ranked[i] >> 32)


def query(const u32[:, ::1] table, const i32[::1] bits, const i64[::1] offsets, intp max_ids, i32 min_hits,
          intp n_ordered, bint count=True):
    """Returns (ends, found): cue i owns the columns ends[i]:ends[i + 1] of `found`, whose rows are ids and hits.

    Only a cue's first `n_ordered` are sure to be in order.
    With `count` false the slots are read and nothing is found: the floor for a query's time.
    """
    cdef intp n_cues = offsets.shape[0] - 1, longest = longest_row(offsets)
    cdef intp most_slots = longest * (longest - 1) // 2, most = most_slots * table.shape[1]
    cdef intp row, n_slots, n_next, n_values = 0, n, total = 0, hash_size = <intp>1 << bits_for(most)
    if most >= <intp>1 << 31:
        raise ValueError(f"a cue of {longest} bits reads {most:,} cells; the limit is 2,147,483,647")
    cdef Arena arena = Arena()
    cdef i32* code = <i32*>arena.take(longest * sizeof(i32))
    cdef u32* slots = <u32*>arena.take(most_slots * sizeof(u32))
    cdef u32* next_slots = <u32*>arena.take(most_slots * sizeof(u32))
    cdef Work w
    w.table = &table[0, 0]
    w.slot_size = table.shape[1]
    w.n_ordered = min(n_ordered, max_ids)
    w.values = <u32*>arena.take(most * sizeof(u32))
    w.buckets = <u32*>arena.take(most * sizeof(u32))
    w.hashed = arena.take(sizeof(u32) << bits_for(most + min(2 * most, 4096)))
    w.levels = <i32*>arena.take(most * sizeof(i32))
    w.survivors = <u32*>arena.take(most * sizeof(u32))
    w.hits = <i32*>arena.take(most * sizeof(i32))
    w.listed = <i32*>arena.take(most * sizeof(i32))
    w.maxima = <u32*>arena.take(sizeof(u32) << bits_for(2 * min(max_ids, hash_size)))
    w.ranked = <u64*>arena.take(most * sizeof(u64))
    w.lines = <const u32**>arena.take((most // LINE + 2 * most_slots) * sizeof(void*))

    ends_array = np.empty(n_cues + 1, np.int64)
    found_array = np.empty((2, n_cues * min(max_ids, 64)), np.int32)
    cdef i64[::1] ends = ends_array
    cdef i32[:, ::1] found = found_array
    with nogil:
        ends[0] = 0
        n_slots = load_cue(bits, offsets, 0, code, slots)
        list_lines(&w, slots, n_slots)
        for row in range(n_cues):
            while w.next_line < w.last_line:
                w.next_line = fetch(w.next_line, w.last_line)
            n_next = load_cue(bits, offsets, row + 1, code, next_slots)
            list_lines(&w, next_slots, n_next)
            n = n_values = gather(&w, slots, n_slots, 2 * (n_values // RUN) if count else 0)
            slots, next_slots, n_slots = next_slots, slots, n_next
            if not count:
                n = 0
            elif n < 65536:
                n = best_ids(&w, <u16*>w.hashed, n, max_ids, min_hits)
            else:
                n = best_ids(&w, <u32*>w.hashed, n, max_ids, min_hits)
            if total + n > found.shape[1]:
                with gil:
                    found_array = np.concatenate([found_array, np.empty((2, total + n), np.int32)], axis=1)
                    found = found_array
            unpack(w.ranked, n, found, total)
            total += n
            ends[row + 1] = total
    return ends_array, found_array[:, :total]


def merge(const i64[:, ::1] parts, const i32[::1] ids, const i32[::1] hits, intp max_ids):
    """Returns (ends, found), as `query` does, for the best of several answers that share no id.

    Answer p to cue i is ids[parts[p, i]:parts[p, i + 1]], with its hits.
    """
    cdef intp row, part, i, n, longest = 0, total = 0, n_cues = parts.shape[1] - 1
    require(ids.shape[0] == hits.shape[0] and n_cues >= 0)
    for row in range(n_cues):
        n = 0
        for part in range(parts.shape[0]):
            require(0 <= parts[part, row] <= parts[part, row + 1] <= ids.shape[0])
            n += parts[part, row + 1] - parts[part, row]
        longest, total = max(longest, n), total + min(n, max_ids)
    cdef Arena arena = Arena()
    cdef u64* ranked = <u64*>arena.take(longest * sizeof(u64))
    ends_array, found_array = np.zeros(n_cues + 1, np.int64), np.empty((2, total), np.int32)
    cdef i64[::1] ends = ends_array
    cdef i32[:, ::1] found = found_array
    with nogil:
        for row in range(n_cues):
            n = 0
            for part in range(parts.shape[0]):
                for i in range(parts[part, row], parts[part, row + 1]):
                    ranked[n] = <u64><u32>~hits[i] << 32 | cell_value(ids[i])
                    n += 1
            sort_smallest(ranked, n, min(n, max_ids))
            unpack(ranked, min(n, max_ids), found, ends[row])
            ends[row + 1] = ends[row] + min(n, max_ids)
    return ends_array, found_array
