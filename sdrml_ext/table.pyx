"""Write to the table of an SDRMap. Codes must have passed `codes.copy_checked`.

The pairs that share their higher bit have neighbouring slots, the *region* of that bit. The codes {1, 2, 5} and
{0, 2, 5} can be written in two orders:

    code by code    (1, 2)  (1, 5) (2, 5)  |  (0, 2)  (0, 5) (2, 5)
    bit by bit      (1, 2)  (0, 2)         |  (1, 5) (2, 5)  (0, 5) (2, 5)

Either way each slot gets its writes in the order of the codes, so the tables are the same. Code by code, nearly every
write waits for a cache line of its own. Bit by bit, a region stays in the cache until all its writes are done, so a
large batch reads the table only once, from front to back.
"""

from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport LANES, compress, i32, i64, intp, mask_at_least, mix32, prefetch, require, u32, u64
from sdrml_ext.slots cimport cell_index, cell_value, first_slot, longest_row

cdef enum:
    LINE = 16  # cells in a cache line
    AHEAD = 48  # cells between a prefetch and its write
    CODES_AHEAD = 24  # the same for the codes that have a bit
    QUEUE = 512  # writes whose cells are computed before any is made
    LINES_PER_WRITE = 2  # a batch goes bit by bit if the table has no more cache lines than this for each write

cdef struct Writer:
    u32* table
    u32 slot_size
    bint remove
    # The batch:
    const i32* ids
    const i32* bits
    const i64* offsets
    intp n_codes
    i32* padded_code
    # The writes that wait:
    intp n_queued
    u32* slots
    u32* mixed_ids
    u32* values
    u64* cells


cdef void flush(Writer* writer) noexcept nogil:
    cdef u32* table = writer.table
    cdef const u32* slots = writer.slots
    cdef const u32* mixed_ids = writer.mixed_ids
    cdef const u32* values = writer.values
    cdef u64* cells = writer.cells
    cdef u32 slot_size = writer.slot_size
    cdef intp i, n = writer.n_queued
    for i in range(n):
        cells[i] = cell_index(mixed_ids[i], slots[i], slot_size)
    for i in range(AHEAD):
        cells[n + i] = 0
    for i in range(AHEAD):
        prefetch(table + cells[i])
    if writer.remove:
        for i in range(n):
            prefetch(table + cells[i + AHEAD])
            if table[cells[i]] == values[i]:
                table[cells[i]] = 0
    else:
        for i in range(n):
            prefetch(table + cells[i + AHEAD])
            table[cells[i]] = values[i]
    writer.n_queued = 0


cdef inline void write_pairs(Writer* writer, intp row, i32 high) noexcept nogil:
    """Queue the writes of one code's pairs whose higher bit is `high`."""
    cdef const i32* code = writer.bits + writer.offsets[row]
    cdef intp lane, n_left = writer.offsets[row + 1] - writer.offsets[row], at = writer.n_queued
    cdef u32 mixed_id = mix32(<u32>writer.ids[row]), value = cell_value(writer.ids[row])
    cdef u32 slots[LANES]
    cdef u32* mixed_ids = writer.mixed_ids
    cdef u32* values = writer.values
    cdef unsigned lower
    if writer.offsets[row + 1] + LANES > writer.offsets[writer.n_codes]:  # a whole vector would pass the end of bits
        code = <const i32*>memcpy(writer.padded_code, code, n_left * sizeof(i32))
    while n_left > 0:
        lower = ~mask_at_least(code, high) & ((1U << min(n_left, <intp>LANES)) - 1)
        for lane in range(LANES):
            slots[lane] = first_slot(high) + code[lane]
        for lane in range(LANES):
            mixed_ids[at + lane] = mixed_id
        for lane in range(LANES):
            values[at + lane] = value
        at += compress(writer.slots + at, slots, lower)
        code += LANES
        n_left -= LANES
    writer.n_queued = at
    if at >= QUEUE:
        flush(writer)


cdef void write_code_by_code(Writer* writer, u32 part, u32 n_parts) noexcept nogil:
    cdef intp row, i
    for row in range(writer.n_codes):
        for i in range(writer.offsets[row], writer.offsets[row + 1]):
            if <u32>writer.bits[i] % n_parts == part:
                write_pairs(writer, row, writer.bits[i])


cdef i32* list_codes_by_bit(const Writer* writer, intp sdr_size, u32 part, u32 n_parts, intp* ends,
                            Arena arena) except NULL:
    """For each of this part's bits in turn, list the codes that have it. ends (sdr_size,) OUT says where each stops."""
    cdef const i32* bits = writer.bits
    cdef const i64* offsets = writer.offsets
    cdef char* is_own = <char*>arena.take(sdr_size)
    cdef intp i, row, bit, n_codes, n_listed = 0
    with nogil:
        memset(ends, 0, sdr_size * sizeof(intp))
        for i in range(offsets[0], offsets[writer.n_codes]):
            ends[bits[i]] += 1
        for bit in range(sdr_size):
            is_own[bit], n_codes = bit % n_parts == part, ends[bit]
            ends[bit] = n_listed
            n_listed += n_codes * is_own[bit]
    cdef i32* rows = <i32*>arena.take((n_listed + 2 * CODES_AHEAD) * sizeof(i32))
    with nogil:
        for bit in range(sdr_size):  # other parts' bits are all written past the end, which spares a branch
            ends[bit] = ends[bit] if is_own[bit] else n_listed
        for row in range(writer.n_codes):
            for i in range(offsets[row], offsets[row + 1]):
                bit = bits[i]
                rows[ends[bit]] = <i32>row
                ends[bit] += is_own[bit]
        memset(rows + n_listed, 0, 2 * CODES_AHEAD * sizeof(i32))
    return rows


cdef inline void fetch_codes(const Writer* writer, const i32* rows) noexcept nogil:
    """Prefetch for the rows that follow in a list: first where a code lies, and later the code."""
    cdef const i64* place = writer.offsets + rows[CODES_AHEAD]
    prefetch(writer.offsets + rows[2 * CODES_AHEAD])
    prefetch(writer.ids + rows[2 * CODES_AHEAD])
    prefetch(writer.bits + place[0])
    prefetch(writer.bits + (place[0] + place[1]) // 2)
    prefetch(writer.bits + place[1] - 1)


cdef void write_region(Writer* writer, i32 bit, const i32* rows, intp n_rows, i32 next_bit) noexcept nogil:
    """Write the pairs of some codes whose higher bit is `bit`. Meanwhile, prefetch the region of `next_bit`."""
    cdef const u32* line = writer.table + <u64>first_slot(next_bit) * writer.slot_size
    cdef intp i, n_lines = <intp>next_bit * writer.slot_size // LINE, pace = n_lines // max(n_rows, 1) + 1
    for i in range(n_rows):
        fetch_codes(writer, rows + i)
        for _ in range(min(pace, n_lines - i * pace)):
            prefetch(line)
            line += LINE
        write_pairs(writer, rows[i], bit)


cdef int write_bit_by_bit(Writer* writer, intp sdr_size, u32 part, u32 n_parts) except -1:
    cdef Arena arena = Arena()
    cdef intp* ends = <intp*>arena.take(sdr_size * sizeof(intp))
    cdef const i32* rows = list_codes_by_bit(writer, sdr_size, part, n_parts, ends, arena)
    cdef intp next_bit, bit = part, first = 0
    with nogil:
        while bit < sdr_size:
            next_bit = bit + n_parts
            write_region(writer, bit, rows + first, ends[bit] - first, next_bit if next_bit < sdr_size else 0)
            first, bit = ends[bit], next_bit
    return 0


def write(u32[:, ::1] table, intp sdr_size, const i32[::1] ids, const i32[::1] bits, const i64[::1] offsets,
          bint remove, u32 part, u32 n_parts):
    """Store or remove each code, in order, in the regions of the bits that leave `part` when divided by `n_parts`.

    Parts share no slot, so they may run at once without locks and still give one result.
    """
    require(ids.shape[0] == offsets.shape[0] - 1, "ids must have one entry per code")
    require(table.shape[0] == sdr_size * (sdr_size - 1) // 2, "the table must have a slot per pair of bits")
    require(part < n_parts, "part must be less than n_parts")
    cdef intp longest = longest_row(offsets), room = QUEUE + longest + AHEAD
    if longest == 0:
        return
    cdef Arena arena = Arena()
    cdef Writer writer
    writer.table, writer.slot_size, writer.remove, writer.n_queued = &table[0, 0], table.shape[1], remove, 0
    writer.ids, writer.bits, writer.offsets, writer.n_codes = &ids[0], &bits[0], &offsets[0], ids.shape[0]
    writer.padded_code = <i32*>arena.take(longest * sizeof(i32))
    writer.slots = <u32*>arena.take(room * sizeof(u32))
    writer.mixed_ids = <u32*>arena.take(room * sizeof(u32))
    writer.values = <u32*>arena.take(room * sizeof(u32))
    writer.cells = <u64*>arena.take(room * sizeof(u64))
    cdef double n_bits = offsets[writer.n_codes] - offsets[0], n_writes = n_bits * (n_bits / writer.n_codes - 1) / 2
    if n_writes * LINES_PER_WRITE * LINE >= table.shape[0] * table.shape[1]:
        write_bit_by_bit(&writer, sdr_size, part, n_parts)
    else:
        with nogil:
            write_code_by_code(&writer, part, n_parts)
    with nogil:
        flush(&writer)


def overlay(u32[::1] cells, const u32[::1] newer):
    """Copy the occupied cells of `newer` over `cells`."""
    cdef intp i
    require(cells.shape[0] == newer.shape[0], "newer must have as many cells as the table")
    with nogil:
        for i in range(cells.shape[0]):
            cells[i] = newer[i] if newer[i] else cells[i]
