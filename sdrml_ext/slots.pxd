"""Where a code lives in the table. This layout is part of the file format."""

from sdrml_ext.simd cimport i32, i64, intp, mix32, u32, u64


cdef inline u32 cell_value(i32 sdr_id) noexcept nogil:
    """Flipping the sign bit makes 0 mean empty, and keeps the order of ids. Its own inverse."""
    return <u32>sdr_id ^ <u32>0x80000000U


cdef inline u64 cell_index(u32 mixed_id, u32 slot, u32 slot_size) noexcept nogil:
    return <u64>slot * slot_size + ((<u64>mix32(mixed_id ^ slot) * slot_size) >> 32)


cdef inline u32 first_slot(u32 high) noexcept nogil:
    """The slots of the pairs (0, high), (1, high) and so on follow each other from here."""
    return high * (high - 1) >> 1


cdef inline intp pair_slots(const i32* bits, intp sdr_len, u32* slots) noexcept nogil:
    """Write the slot b(b - 1)/2 + a of each pair a < b, and count them.

    Works in whole runs of 8, so `bits` must be readable, and `slots` writable, 8 past the end.
    """
    cdef intp i, j, lane, n = 0
    cdef u32 run[8]
    cdef u32 b
    for j in range(1, sdr_len):
        b = bits[j]
        for i in range(0, j, 8):
            for lane in range(8):
                run[lane] = bits[i + lane]
            for lane in range(8):
                slots[n + i + lane] = first_slot(max(run[lane], b)) + min(run[lane], b)
        n += j
    return n


cdef inline intp longest_row(const i64[::1] offsets) noexcept nogil:
    cdef intp row, longest = 0
    for row in range(offsets.shape[0] - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    return longest
