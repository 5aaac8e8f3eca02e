"""Write to the table of an SDRMap. Codes must have passed `codes.copy_checked`."""

from libc.string cimport memcpy

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport (
    LANES, compress, i32, i64, intp, mask_at_least, mix32, prefetch, require, u32, u64,
)
from sdrml_ext.slots cimport cell_index, cell_value, longest_row, pair_slots

cdef enum:
    AHEAD = 48  # cells between a prefetch and its write
    QUEUE = 2048  # cells whose addresses are computed before any is written


cdef inline intp own_slots(u32* slots, intp n, u32 part, u32 n_parts, i32* distance) noexcept nogil:
    """Keep the slots of this part. Runs of 256 slots are dealt out, so hot regions are shared evenly."""
    cdef intp i, kept = 0
    cdef u32 owner
    for i in range(n):
        owner = ((((slots[i] >> 8) * <u32>0x9E3779B1U) >> 16) * n_parts) >> 16
        distance[i] = -<i32>(owner ^ part)
    for i in range(LANES):
        distance[n + i] = -1
    i = 0
    while i < n:
        kept += compress(slots + kept, slots + i, mask_at_least(distance + i, 0))
        i += LANES
    return kept


cdef inline void flush(u32* table, u64* cells, const u32* values, intp n, bint remove) noexcept nogil:
    cdef intp i
    for i in range(AHEAD):
        cells[n + i] = 0
    for i in range(AHEAD):
        prefetch(table + cells[i])
    for i in range(n):
        prefetch(table + cells[i + AHEAD])
        if not remove:
            table[cells[i]] = values[i]
        elif table[cells[i]] == values[i]:
            table[cells[i]] = 0


def write(u32[:, ::1] table, const i32[::1] ids, const i32[::1] bits, const i64[::1] offsets, bint remove,
          u32 part, u32 n_parts):
    """Store or remove each code, in order, in the slots that belong to `part` of `n_parts`.

    Parts share no slot, so they may run at once without locks and still give one result.
    """
    require(ids.shape[0] == offsets.shape[0] - 1, "ids must have one entry per code")
    cdef intp row, i, n, queued = 0, longest = longest_row(offsets), most = longest * (longest - 1) // 2
    cdef u32 mixed_id, value, slot_size = table.shape[1]
    cdef Arena arena = Arena()
    cdef i32* code = <i32*>arena.take(longest * sizeof(i32))
    cdef u32* slots = <u32*>arena.take(most * sizeof(u32))
    cdef i32* distance = <i32*>arena.take(most * sizeof(i32))
    cdef u64* cells = <u64*>arena.take((QUEUE + most + AHEAD) * sizeof(u64))
    cdef u32* values = <u32*>arena.take((QUEUE + most) * sizeof(u32))
    with nogil:
        for row in range(ids.shape[0]):
            n = offsets[row + 1] - offsets[row]
            memcpy(code, &bits[offsets[row]], n * sizeof(i32))
            n = pair_slots(code, n, slots)
            if n_parts > 1:
                n = own_slots(slots, n, part, n_parts, distance)
            mixed_id = mix32(<u32>ids[row])
            value = cell_value(ids[row])
            for i in range(n):
                cells[queued + i] = cell_index(mixed_id, slots[i], slot_size)
                values[queued + i] = value
            queued += n
            if queued >= QUEUE or row == ids.shape[0] - 1:
                flush(&table[0, 0], cells, values, queued, remove)
                queued = 0


def overlay(u32[::1] cells, const u32[::1] newer):
    """Copy the occupied cells of `newer` over `cells`."""
    cdef intp i
    require(cells.shape[0] == newer.shape[0], "newer must have as many cells as the table")
    with nogil:
        for i in range(cells.shape[0]):
            cells[i] = newer[i] if newer[i] else cells[i]
