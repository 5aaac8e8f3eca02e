"""Sets of rows as bitmaps: row r is bit r % 32 of word r // 32. A search takes the rows a block at a time."""

from sdrml_ext.simd cimport LANES, compress_positions, count_lanes, i32, intp, u32

cdef enum:
    WORD_ROWS = 32
    BLOCK_ROWS = 2048
    BLOCK_WORDS = BLOCK_ROWS // WORD_ROWS


cdef inline bint has_row(const u32* bitmap, intp row) noexcept nogil:
    return bitmap[row >> 5] >> (row & 31) & 1


cdef inline u32 row_bit(intp row) noexcept nogil:
    return <u32>1 << (row & 31)


cdef inline void set_first_rows(u32* block, intp n) noexcept nogil:
    """Make a block's bitmap hold just its first n rows."""
    cdef intp word
    for word in range(BLOCK_WORDS):
        block[word] = <u32>0xFFFFFFFFU if word < n // WORD_ROWS else 0
    if n % WORD_ROWS:
        block[n // WORD_ROWS] = row_bit(n) - 1


cdef inline intp count_rows(const u32* bitmap, intp n_words) noexcept nogil:
    """Add the bits in pairs, then in fours, then in bytes; unlike a popcount instruction, this vectorises."""
    cdef intp i
    cdef u32 bits, total = 0
    for i in range(n_words):
        bits = bitmap[i] - (bitmap[i] >> 1 & <u32>0x55555555U)
        bits = (bits & <u32>0x33333333U) + (bits >> 2 & <u32>0x33333333U)
        total += ((bits + (bits >> 4)) & <u32>0x0F0F0F0FU) * <u32>0x01010101U >> 24
    return total


cdef inline intp list_rows(const u32* block, intp first_row, i32* rows) noexcept nogil:
    """List a block's rows in ascending order, and count them. `rows` has room for BLOCK_ROWS + LANES."""
    cdef intp word, n = 0
    cdef int part
    cdef unsigned mask
    for word in range(BLOCK_WORDS):
        if block[word]:
            for part in range(WORD_ROWS // LANES):
                mask = block[word] >> part * LANES & ((1 << LANES) - 1)
                compress_positions(rows + n, <i32>(first_row + word * WORD_ROWS + part * LANES), mask)
                n += count_lanes(mask)
    return n
