"""Turn the hashes of texts into sets in rows, or into sparse codes."""

from libc.string cimport memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.nearest cimport write_nearest
from sdrml_ext.pages cimport end_of
from sdrml_ext.simd cimport mix32, require, u8
from sdrml_ext.texts cimport mix64

import numpy as np

cdef enum:
    N_MINIMA = N_BANDS * BAND_HASHES
    FEW = 64  # hashes that are sorted by counting the smaller ones
    PART_HASHES = 16  # that a part is meant to have when more are split up
    MOST_PART_BITS = 10

BANDS, HASHES_PER_BAND, SUMMARY_WORDS = N_BANDS, BAND_HASHES, sizeof(Summary) // 4


cdef class Sets:
    """A view of `RaggedRows` whose spans are even, and either empty or longer than a summary."""

    def __cinit__(self, Pages pages not None, const i64[:, ::1] spans not None, intp n_rows):
        require(spans.shape[1] == 2 and 0 <= n_rows <= spans.shape[0], "each row must have a span")
        pages.check_holds(n_rows, 0)
        self.pages, self.spans, self.n_rows = pages, spans, n_rows

    cdef int check_rows(self, const i32[::1] rows) except -1:
        return require(end_of(rows) <= self.n_rows, "each row must exist")

    def fingerprints(self):
        """A uint64 for each row, which equal sets share."""
        result = np.zeros(self.n_rows, np.uint64)
        cdef u64[::1] fingerprints = result
        cdef intp row, i
        cdef u64 total
        cdef Set own
        with nogil:
            for row in range(self.n_rows):
                own, total = set_in(self, row), 0
                for i in range(own.n):
                    total += own.hashes[i] ^ own.hashes[i] >> 31
                fingerprints[row] = total
        return result

    def similarities(self, const i32[::1] rows, Sets others not None, const i32[::1] other_rows):
        """The float32 similarity of each row with the corresponding one of `others`."""
        require(rows.shape[0] == other_rows.shape[0], "each row must have one partner")
        self.check_rows(rows)
        others.check_rows(other_rows)
        result = np.empty(rows.shape[0], np.float32)
        cdef float[::1] values = result
        cdef intp i
        with nogil:
            for i in range(rows.shape[0]):
                values[i] = similarity(set_in(self, rows[i]), set_in(others, other_rows[i]), 0)
        return result


cdef void write_matches(Nearest* nearest, i32* rows, float* similarities) noexcept nogil:
    """Write k rows, best first, padded with row -1 at similarity 0. No more can be offered afterwards."""
    cdef intp i
    write_nearest(nearest, rows, similarities)
    for i in range(nearest.k):
        similarities[i] = mirrored(similarities[i]) if rows[i] >= 0 else 0


cdef inline intp sort_few(const u64* hashes, intp n, u64* out) noexcept nogil:
    """A hash's place is the number of smaller ones, which takes no branch to find. Repeats leave places empty."""
    cdef i64 signed_hashes[FEW + 8]  # AVX2 compares only signed numbers
    cdef u64 placed[FEW]
    cdef u8 is_taken[FEW]
    cdef intp i, j, place, n_distinct = 0, n_padded = (n + 7) & ~7
    for i in range(n):
        signed_hashes[i] = <i64>(hashes[i] ^ <u64>1 << 63)
    for i in range(8):
        signed_hashes[n + i] = 0x7FFFFFFFFFFFFFFFLL
    memset(is_taken, 0, FEW)
    for i in range(n):
        place = 0
        for j in range(n_padded):
            place += signed_hashes[j] < signed_hashes[i]
        placed[place], is_taken[place] = hashes[i], True
    for i in range(n):
        out[n_distinct] = placed[i]
        n_distinct += is_taken[i]
    return n_distinct


cdef intp sort_distinct(u64* hashes, intp n, u64* spare, u64* out, int n_bits) noexcept nogil:
    """Write the distinct hashes to `out` in ascending order, and count them. They differ only in their low `n_bits`.

    Hashes are spread evenly, so their top bits split them into small parts. `hashes` and `spare` each have room for n,
    and are overwritten. `out` may be either of them, or lie before it.
    """
    if n <= FEW:
        return sort_few(hashes, n, out)
    if n_bits == 0:
        out[0] = hashes[0]
        return 1
    cdef intp ends[1 << MOST_PART_BITS]
    cdef int part_bits = 1
    while part_bits < min(<int>MOST_PART_BITS, n_bits) and n >> part_bits > PART_HASHES:
        part_bits += 1
    cdef int shift = n_bits - part_bits
    cdef intp i, part, start = 0, n_distinct = 0, n_parts = 1 << part_bits
    memset(ends, 0, n_parts * sizeof(intp))
    for i in range(n):
        ends[hashes[i] >> shift & (n_parts - 1)] += 1
    for part in range(n_parts):
        ends[part], start = start, start + ends[part]
    for i in range(n):
        part = hashes[i] >> shift & (n_parts - 1)
        spare[ends[part]] = hashes[i]
        ends[part] += 1
    start = 0
    for part in range(n_parts):
        n_distinct += sort_distinct(spare + start, ends[part] - start, hashes + start, out + n_distinct, shift)
        start = ends[part]
    return n_distinct


cdef inline void summarise(const u64* hashes, intp n, const u32* multipliers, Summary* summary) noexcept nogil:
    """Each odd multiplier shuffles the hashes. Two sets have the same first one with a chance of their similarity."""
    cdef u32 minima[N_MINIMA]
    cdef u8 flips[64 * PARITY_WORDS]
    cdef intp i, j
    cdef u32 low
    cdef u64 eight
    for j in range(N_MINIMA):
        minima[j] = 0xFFFFFFFFU
    for i in range(n):
        low = <u32>hashes[i]
        for j in range(N_MINIMA):
            minima[j] = min(minima[j], low * multipliers[j])
    for j in range(N_BANDS):
        summary.keys[j] = 0
    for i in range(BAND_HASHES):
        for j in range(N_BANDS):
            summary.keys[j] = mix32(summary.keys[j] + minima[i * N_BANDS + j])
    memset(flips, 0, sizeof(flips))
    for i in range(n):
        flips[<u8>(hashes[i] >> 32)] ^= 1
    for j in range(PARITY_WORDS):
        summary.parities[j] = 0
        for i in range(8):
            memcpy(&eight, flips + 64 * j + 8 * i, 8)
            summary.parities[j] |= eight << i


cdef intp longest(const u64[::1] hashes, const i64[::1] counts) except -1:
    cdef intp i, n_left = hashes.shape[0], most = 0
    for i in range(counts.shape[0]):
        require(0 < counts[i] <= n_left, "each text must have at least one of the hashes")
        n_left, most = n_left - counts[i], max(most, counts[i])
    return most


def write_sets(u64[::1] hashes, const i64[::1] counts, const u32[::1] multipliers, Pages pages not None,
               i64[:, ::1] spans, intp first_row):
    """Write each text's set to a row, from `first_row` on, and cut the row's span to fit. This uses up `hashes`."""
    require(multipliers.shape[0] == N_MINIMA, "each hash of each band must have a multiplier")
    require(pages.writable, "the pages must be writable")
    cdef Arena arena = Arena()
    cdef u64* spare = <u64*>arena.take(longest(hashes, counts) * sizeof(u64))
    cdef Summary** rows = <Summary**>arena.take(counts.shape[0] * sizeof(Summary*))
    cdef intp i, n, start = 0, summary_words = sizeof(Summary) // 4
    for i in range(counts.shape[0]):
        rows[i] = <Summary*>pages.span(spans, first_row + i)
        require(spans[first_row + i, 1] >= summary_words + 2 * counts[i], "each row must have room for its set")
    with nogil:
        for i in range(counts.shape[0]):
            n = sort_distinct(&hashes[start], counts[i], spare, <u64*>(rows[i] + 1), 64)
            summarise(<u64*>(rows[i] + 1), n, &multipliers[0], rows[i])
            spans[first_row + i, 1] = summary_words + 2 * n
            start += counts[i]


def write_codes(u64[::1] hashes, const i64[::1] counts, intp sdr_size, i32[:, ::1] codes):
    """Write each text's code, in no order. This uses up `hashes`.

    The n-grams take turns, the smallest hash first, and each turn draws one bit, until the code is full.
    """
    cdef intp sdr_len = codes.shape[1]
    require(codes.shape[0] == counts.shape[0], "each text must have a row of codes")
    require(0 < sdr_len <= sdr_size <= 2147483647, "sdr_len must lie between 1 and sdr_size")
    cdef Arena arena = Arena()
    cdef u64* spare = <u64*>arena.take(longest(hashes, counts) * sizeof(u64))
    cdef u8* is_on = <u8*>arena.take(sdr_size)
    cdef u64* own
    cdef intp text, i, n, n_on, bit, start = 0
    with nogil:
        memset(is_on, 0, sdr_size)
        for text in range(counts.shape[0]):
            own, start = &hashes[start], start + counts[text]
            for i in range(counts[text]):
                own[i] = mix64(own[i])
            n, n_on, i = sort_distinct(own, counts[text], spare, own, 64), 0, 0
            while n_on < sdr_len:
                own[i] += <u64>0x9E3779B97F4A7C15ULL
                bit = (mix64(own[i]) >> 32) * sdr_size >> 32
                codes[text, n_on] = <i32>bit
                n_on += not is_on[bit]
                is_on[bit], i = True, i + 1 if i + 1 < n else 0
            for i in range(sdr_len):
                is_on[codes[text, i]] = False
