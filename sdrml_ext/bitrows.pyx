"""Tables whose rows are sets of bits: the kernels of DyadicMemory and TriadicMemory.

A cue addresses some rows. Storing turns a code's bits ON in each of them. Recalling counts, for each bit, the rows in
which it is ON, and keeps the bits with the highest counts.

The counts are *bit-sliced*: plane p holds binary digit p of every count, so one vector operation serves hundreds of
counters. Five rows of four bits give:

    rows    1 1 0 0     counts    5 3 1 0
            1 0 0 0     plane 2   1 0 0 0
            1 1 1 0     plane 1   0 1 0 0
            1 1 0 0     plane 0   1 1 1 0
            1 0 0 0

Bit b of a row is bit b % 32 of its word b // 32. All codes must have passed `codes.copy_checked`.
"""

cimport cython
from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport i32, i64, intp, prefetch, require, u32, vu
from sdrml_ext.slots cimport longest_row, pair_slots

cdef extern from "bitrows.h" nogil:
    int count_ones(u32 word)
    int lowest_one(u32 word)

cdef enum:
    WORD = 32  # bits
    LINE = 16  # words in a cache line; a row is a whole number of lines
    GROUP = 8  # rows that are added up before their carry goes to the planes above the third
    MAX_PLANES = 33


@cython.final
cdef class Cues:
    """The rows that each cue of a batch addresses.

    With one code per cue, each pair of its bits has a row, as in `pair_slots`. With two, bit a of the first and bit b
    of the second have row a * second_size + b.
    """

    cdef const i32[::1] bits, second_bits
    cdef const i64[::1] offsets, second_offsets
    cdef u32 second_size
    cdef intp longest
    cdef readonly intp n_cues, most_rows

    def __init__(self, first, second=None, u32 second_size=0):
        self.bits, self.offsets = first.bits, first.offsets
        self.n_cues, self.longest = self.offsets.shape[0] - 1, longest_row(self.offsets)
        if second is None:
            self.most_rows = self.longest * (self.longest - 1) // 2
            return
        self.second_bits, self.second_offsets, self.second_size = second.bits, second.offsets, second_size
        require(second_size > 0, "second_size must be positive")
        require(self.second_offsets.shape[0] == self.offsets.shape[0], "both parts must have one code per cue")
        self.most_rows = self.longest * longest_row(self.second_offsets)

    @cython.boundscheck(False)  # a batch of empty codes has no first bit
    cdef intp list_rows(self, intp cue, u32* rows, i32* scratch) noexcept nogil:
        """Write the rows of one cue, and count them. `scratch` has room for the longest code."""
        cdef intp i, j, n = 0, length = self.offsets[cue + 1] - self.offsets[cue]
        cdef const i32* code = &self.bits[0] + self.offsets[cue]
        if self.second_size == 0:
            memcpy(scratch, code, length * sizeof(i32))
            return pair_slots(scratch, length, rows)
        cdef const i32* second = &self.second_bits[0] + self.second_offsets[cue]
        cdef intp second_length = self.second_offsets[cue + 1] - self.second_offsets[cue]
        cdef u32 first_row
        for i in range(length):
            first_row = <u32>code[i] * self.second_size
            for j in range(second_length):
                rows[n + j] = first_row + <u32>second[j]
            n += second_length
        return n


# One code, ready to be written: the rows, the code as a row of bits, and the first word of each line that has any.
cdef struct Write:
    u32* rows
    intp n_rows
    u32* words
    intp* lines
    intp n_lines


cdef int make_room(Write* write, Arena arena, intp most_rows, intp n_words) except -1:
    write.rows = <u32*>arena.take(most_rows * sizeof(u32))
    write.words = <u32*>arena.take(n_words * sizeof(u32))
    write.lines = <intp*>arena.take(n_words // LINE * sizeof(intp))
    write.n_rows = write.n_lines = 0
    memset(write.words, 0, n_words * sizeof(u32))
    return 0


cdef inline void set_code(Write* write, const i32* code, intp length, unsigned char* is_listed) noexcept nogil:
    """Replace the code of a write. `is_listed` has a flag per line, which is 0 before and after."""
    cdef intp i, line, n_lines = 0
    for i in range(write.n_lines):
        memset(write.words + write.lines[i], 0, LINE * sizeof(u32))
    for i in range(length):
        write.words[<u32>code[i] // WORD] |= <u32>1 << (<u32>code[i] % WORD)
        line = <u32>code[i] // (WORD * LINE)
        write.lines[n_lines] = line * LINE
        n_lines += 1 - is_listed[line]
        is_listed[line] = 1
    for i in range(n_lines):
        is_listed[write.lines[i] // LINE] = 0
    write.n_lines = n_lines


cdef inline intp keep_rows(u32* rows, intp n, u32 first_row, u32 n_owned) noexcept nogil:
    cdef intp i, kept = 0
    cdef u32 row
    for i in range(n):
        row = rows[i]
        rows[kept] = row
        kept += row - first_row < n_owned
    return kept


cdef inline void write_and_fetch(u32* table, intp n_words, Write now, Write coming) noexcept nogil:
    """Carry out one write. The lines of the next are prefetched at the same pace, so that none is dropped."""
    cdef intp i, j, part
    cdef u32* row
    cdef vu* line
    cdef const vu* code
    for i in range(max(now.n_rows, coming.n_rows)):
        if i < coming.n_rows:
            row = table + coming.rows[i] * n_words
            for j in range(coming.n_lines):
                prefetch(row + coming.lines[j])
        if i < now.n_rows:
            row = table + now.rows[i] * n_words
            for j in range(now.n_lines):
                line, code = <vu*>(row + now.lines[j]), <const vu*>(now.words + now.lines[j])
                for part in range(<intp>(LINE * sizeof(u32) // sizeof(vu))):
                    line[part] = line[part] | code[part]


def store(u32[:, ::1] table, Cues cues not None, codes, intp start, intp stop, intp first_row, intp stop_row):
    """Turn ON the bits of codes start..stop - 1 in the rows of their cues, within rows first_row..stop_row - 1.

    Calls for different ranges of rows may run at once.
    """
    cdef const i32[::1] bits = codes.bits
    cdef const i64[::1] offsets = codes.offsets
    cdef intp cue, n_words = table.shape[1]
    require(offsets.shape[0] - 1 == cues.n_cues, "there must be one code per cue")
    require(0 <= start <= stop <= cues.n_cues, "start and stop must lie within the cues")
    require(n_words % LINE == 0, "a row must be a whole number of cache lines")
    cdef Arena arena = Arena()
    cdef Write now, coming
    make_room(&now, arena, cues.most_rows, n_words)
    make_room(&coming, arena, cues.most_rows, n_words)
    cdef i32* scratch = <i32*>arena.take(cues.longest * sizeof(i32))
    cdef unsigned char* is_listed = <unsigned char*>arena.take(n_words // LINE)
    memset(is_listed, 0, n_words // LINE)
    with nogil:
        for cue in range(start, stop + 1):
            coming.n_rows = 0
            if cue < stop:
                coming.n_rows = cues.list_rows(cue, coming.rows, scratch)
                if stop_row - first_row < table.shape[0]:
                    coming.n_rows = keep_rows(coming.rows, coming.n_rows, first_row, stop_row - first_row)
                set_code(&coming, &bits[0] + offsets[cue], offsets[cue + 1] - offsets[cue], is_listed)
            write_and_fetch(&table[0, 0], n_words, now, coming)
            now, coming = coming, now


cdef inline vu add_two(vu* digits, vu a, vu b) noexcept nogil:
    """A full adder in every bit: add a and b to `digits`, and return the carries."""
    cdef vu odd = digits[0] ^ a
    cdef vu carries = (digits[0] & a) | (odd & b)
    digits[0] = odd ^ b
    return carries


cdef inline void add_group(vu* planes, intp n_planes, intp n_vectors, const vu** rows,
                           const vu** coming) noexcept nogil:
    """Add GROUP rows to the planes, and prefetch as many rows of the next cue."""
    cdef intp v, i, plane
    cdef vu ones, twos, fours, twos_a, twos_b, fours_a, fours_b, carries, digits
    for v in range(n_vectors):
        if v * sizeof(vu) % (LINE * sizeof(u32)) == 0:
            for i in range(GROUP):
                prefetch(coming[i] + v)
        ones, twos, fours = planes[v], planes[n_vectors + v], planes[2 * n_vectors + v]
        twos_a = add_two(&ones, rows[0][v], rows[1][v])
        twos_b = add_two(&ones, rows[2][v], rows[3][v])
        fours_a = add_two(&twos, twos_a, twos_b)
        twos_a = add_two(&ones, rows[4][v], rows[5][v])
        twos_b = add_two(&ones, rows[6][v], rows[7][v])
        fours_b = add_two(&twos, twos_a, twos_b)
        carries = add_two(&fours, fours_a, fours_b)
        planes[v], planes[n_vectors + v], planes[2 * n_vectors + v] = ones, twos, fours
        for plane in range(3, n_planes):
            digits = planes[plane * n_vectors + v]
            planes[plane * n_vectors + v] = digits ^ carries
            carries = digits & carries


cdef inline void mark_at_least(const u32* planes, intp n_planes, intp n_words, i64 bound, u32* marks) noexcept nogil:
    """Mark the counts that reach `bound`, by comparing from the lowest digit up."""
    cdef intp plane, w
    memset(marks, 0 if bound >> n_planes else 255, n_words * sizeof(u32))
    for plane in range(n_planes):
        if bound >> plane & 1:
            for w in range(n_words):
                marks[w] &= planes[plane * n_words + w]
        elif not bound >> n_planes:
            for w in range(n_words):
                marks[w] |= planes[plane * n_words + w]


cdef inline void choose_highest(const u32* planes, intp n_planes, intp n_words, intp k, u32* undecided,
                                u32* chosen) noexcept nogil:
    """Mark as `chosen` the k `undecided` bits with the highest counts, or all of them. Ties go to the lowest bits.

    The undecided bits agree in all digits read so far. Those with a 1 in the next digit are chosen if there is room
    for all of them. If there is not, they alone stay undecided.
    """
    cdef intp plane, w, n_high, room = k
    cdef const u32* digits
    cdef u32 lowest
    memset(chosen, 0, n_words * sizeof(u32))
    for plane in range(n_planes - 1, -1, -1):
        digits, n_high = planes + plane * n_words, 0
        for w in range(n_words):
            n_high += count_ones(undecided[w] & digits[w])
        if n_high > room:
            for w in range(n_words):
                undecided[w] &= digits[w]
            continue
        for w in range(n_words):
            chosen[w] |= undecided[w] & digits[w]
            undecided[w] &= ~digits[w]
        room -= n_high
        if room == 0:
            return
    for w in range(n_words):
        while undecided[w] and room:
            lowest = undecided[w] & (~undecided[w] + 1)
            chosen[w] |= lowest
            undecided[w] ^= lowest
            room -= 1


cdef inline void list_bits(const u32* marks, intp n_words, u32* busy_words, i32* out, intp width) noexcept nogil:
    """Write the positions of the marks, ascending, and then -1 up to `width`."""
    cdef intp i, w, n = 0, n_busy = 0
    cdef u32 word
    for w in range(n_words):  # listed without a branch, since it is a toss-up whether a word has a mark
        busy_words[n_busy] = w
        n_busy += marks[w] != 0
    for i in range(n_busy):
        word = marks[busy_words[i]]
        while word:
            out[n] = busy_words[i] * WORD + lowest_one(word)
            word &= word - 1
            n += 1
    for i in range(n, width):
        out[i] = -1


cdef inline void read_counts(const u32* planes, intp n_planes, intp n_words, const i32* bits, i64* out,
                             intp n) noexcept nogil:
    """The count of each of these bits, and 0 for a -1."""
    cdef intp i, plane
    for i in range(n):
        out[i] = 0
        if bits[i] >= 0:
            for plane in range(n_planes):
                out[i] |= <i64>(planes[plane * n_words + <u32>bits[i] // WORD] >> (<u32>bits[i] % WORD) & 1) << plane


def recall(const u32[:, ::1] table, Cues cues not None, i64 min_hits, i32[:, ::1] out, intp start, intp stop,
           i64[:, ::1] hits=None):
    """For cues start..stop - 1, fill the rows of `out` with the strongest bits that are ON in `min_hits` rows.

    `hits`, if it is given, gets the count of each of those bits.
    """
    cdef bint wants_hits = hits is not None
    cdef intp cue, i, n_planes, n_rows = 0, n_coming, n_words = table.shape[1], room = cues.most_rows + GROUP
    require(0 <= start <= stop <= cues.n_cues == out.shape[0], "out must have a row per cue, from start to stop")
    require(n_words % LINE == 0, "a row must be a whole number of cache lines")
    require(min_hits > 0, "min_hits must be positive")
    require(not wants_hits or (hits.shape[0] == out.shape[0] and hits.shape[1] == out.shape[1]),
            "hits must have the shape of out")
    cdef Arena arena = Arena()
    cdef u32* numbers = <u32*>arena.take(room * sizeof(u32))
    cdef const vu** rows = <const vu**>arena.take(room * sizeof(vu*))
    cdef const vu** coming = <const vu**>arena.take(room * sizeof(vu*))
    cdef i32* scratch = <i32*>arena.take(cues.longest * sizeof(i32))
    cdef u32* planes = <u32*>arena.take(MAX_PLANES * n_words * sizeof(u32))
    cdef u32* undecided = <u32*>arena.take(n_words * sizeof(u32))
    cdef u32* chosen = <u32*>arena.take(n_words * sizeof(u32))
    cdef u32* empty_row = <u32*>arena.take(n_words * sizeof(u32))
    memset(empty_row, 0, n_words * sizeof(u32))
    with nogil:
        for cue in range(start - 1, stop):  # the first turn only lists the rows of cue `start`
            n_coming = cues.list_rows(cue + 1, numbers, scratch) if cue + 1 < stop else 0
            for i in range(n_coming):
                coming[i] = <const vu*>&table[numbers[i], 0]
            for i in range(n_coming, max(n_rows, n_coming) + GROUP):
                coming[i] = <const vu*>empty_row
            if cue >= start:
                n_planes = 3
                while n_rows >> n_planes:
                    n_planes += 1
                memset(planes, 0, n_planes * n_words * sizeof(u32))
                i = 0
                while i < n_rows:
                    add_group(<vu*>planes, n_planes, n_words * sizeof(u32) // sizeof(vu), rows + i, coming + i)
                    i += GROUP
                mark_at_least(planes, n_planes, n_words, min_hits, undecided)
                choose_highest(planes, n_planes, n_words, out.shape[1], undecided, chosen)
                list_bits(chosen, n_words, undecided, &out[cue, 0], out.shape[1])
                if wants_hits:
                    read_counts(planes, n_planes, n_words, &out[cue, 0], &hits[cue, 0], out.shape[1])
            rows, coming, n_rows = coming, rows, n_coming


cdef inline void transpose_squares(u32* band, intp n_words) noexcept nogil:
    """In a band of 32 rows, transpose each square of 32 by 32 bits, by swapping ever smaller corners."""
    cdef intp row, w, half = WORD // 2
    cdef u32 differing, low_halves = 0xFFFF
    cdef u32* upper
    cdef u32* lower
    while half:
        for row in range(WORD):
            if not row & half:
                upper, lower = band + row * n_words, band + (row + half) * n_words
                for w in range(n_words):
                    differing = ((upper[w] >> half) ^ lower[w]) & low_halves
                    upper[w] ^= differing << half
                    lower[w] ^= differing
        half //= 2
        low_halves ^= low_halves << half


def transpose(const u32[:, :, :] source, u32[:, :, ::1] out, intp start, intp stop):
    """For i in start..stop - 1, set bit j of out[i, k] to bit k of source[i, j]. Both are (size, size, n_words)."""
    cdef intp i, band_number, row, n_rows, size = source.shape[1], n_words = source.shape[2]
    require(source.strides[2] == sizeof(u32), "the words of a row must lie side by side")
    require(out.shape[1] == size and out.shape[2] == n_words, "out must have the shape of source")
    require(size <= n_words * WORD, "a row must have a bit for each row")
    require(0 <= start <= stop <= min(source.shape[0], out.shape[0]), "start and stop must lie within the tables")
    cdef Arena arena = Arena()
    cdef u32* band = <u32*>arena.take(WORD * n_words * sizeof(u32))
    cdef u32* column
    with nogil:
        for i in range(start, stop):
            for band_number in range((size + WORD - 1) // WORD):
                n_rows = min(<intp>WORD, size - band_number * WORD)
                for row in range(n_rows):
                    memcpy(band + row * n_words, &source[i, band_number * WORD + row, 0], n_words * sizeof(u32))
                memset(band + n_rows * n_words, 0, (WORD - n_rows) * n_words * sizeof(u32))
                transpose_squares(band, n_words)
                column = &out[i, 0, band_number]
                for row in range(size):
                    column[row * n_words] = band[<size_t>row % WORD * n_words + <size_t>row // WORD]


def count_on(const u32[:, ::1] table):
    """Count the ON bits of a table."""
    cdef intp row, w
    cdef i64 n_on = 0
    with nogil:
        for row in range(table.shape[0]):
            for w in range(table.shape[1]):
                n_on += count_ones(table[row, w])
    return n_on
