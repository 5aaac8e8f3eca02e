"""Find the rows that agree with a query in the key of some band.

Each band is a hash table whose buckets are chains of rows, linked both ways. A chain grows without limit, so no row
ever pushes another out. With four buckets, and rows 0 to 4 added in that order:

    row        0  1  2  3  4        bucket 0   4 -> 2 -> 0
    bucket     0  3  0  1  0        bucket 1   3
                                    bucket 3   1
"""

cimport cython
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.bitmaps cimport WORD_ROWS, has_row
from sdrml_ext.nearest cimport Nearest
from sdrml_ext.ngram_sets cimport (
    N_BANDS,
    Set,
    Sets,
    first_shared_band,
    may_reach,
    mirrored,
    offer_match,
    set_in,
    similarity,
    write_matches,
)
from sdrml_ext.pages cimport end_of
from sdrml_ext.simd cimport i32, intp, prefetch, require, u8, u32, u64

import numpy as np

cdef enum:
    NO_ROW = -1
    UNLINKED = -2  # as the row before one that is in no chain
    AHEAD = 16  # rows between a prefetch and its use
    MIN_ROOM = 64
    MAX_ROOM = 2147483647
    BUCKETS_PER_ROW = 1
    HASHES_PER_STEP = 8  # that are compared in the time of one step along a chain
    MARKS_PER_KEY = 64  # in `share_a_key`, so that few keys meet by chance

cdef struct Link:
    u32 key
    i32 before, after

cdef struct Band:
    i32* first  # by bucket
    Link* links  # by row
    intp room  # for rows
    intp n_rows  # whose links have been written


cdef inline i32* bucket_of(const Band* band, u32 key) noexcept nogil:
    return band.first + (<u64>key * <u64>(BUCKETS_PER_ROW * band.room) >> 32)


cdef inline void link(Band* band, i32 row, u32 key) noexcept nogil:
    cdef i32* first = bucket_of(band, key)
    band.links[row] = Link(key, NO_ROW, first[0])
    # In an empty bucket the row writes to its own link, which spares a branch that cannot be predicted.
    band.links[row if first[0] == NO_ROW else first[0]].before = row
    band.links[row].before, first[0] = NO_ROW, row


cdef inline void unlink(Band* band, i32 row) noexcept nogil:
    cdef Link own = band.links[row]
    if own.before == UNLINKED:
        return
    if own.before == NO_ROW:
        bucket_of(band, own.key)[0] = own.after
    else:
        band.links[own.before].after = own.after
    if own.after != NO_ROW:
        band.links[own.after].before = own.before
    band.links[row].before = UNLINKED


@cython.final
cdef class Bands:
    """Different bands may be changed by different threads at once."""

    cdef Band bands[N_BANDS]
    cdef list arrays  # by band: those that `first` and `links` point to

    def __cinit__(self):
        self.arrays = [None] * N_BANDS

    @property
    def nbytes(self):
        """The links beyond the last row have never been written, and so take no memory."""
        cdef intp i, total = 0
        for i in range(N_BANDS):
            total += self.bands[i].room * BUCKETS_PER_ROW * sizeof(i32) + self.bands[i].n_rows * sizeof(Link)
        return total

    @property
    def n_rows(self):
        """One more than the highest row that was ever entered."""
        return self.bands[0].n_rows

    def too_small_for(self, intp n_rows):
        """The numbers of the bands that must grow to take so many rows."""
        return [number for number in range(N_BANDS) if self.bands[number].room < n_rows]

    def reserve(self, intp number, intp n_rows):
        """Make room in one band. Each doubles at other sizes than the rest, so that no one add pays for them all."""
        require(0 <= number < N_BANDS and n_rows <= MAX_ROOM, "the band must exist, and the rows fit int32")
        cdef Band grown, old = self.bands[number]
        if n_rows <= old.room:
            return
        cdef intp row, room = old.room or MIN_ROOM + MIN_ROOM * number // N_BANDS
        while room < n_rows:
            room = min(2 * room, <intp>MAX_ROOM)
        cdef i32[::1] first = np.empty(BUCKETS_PER_ROW * room, np.int32)
        cdef u8[::1] links = np.empty(room * sizeof(Link), np.uint8)
        grown = Band(&first[0], <Link*>&links[0], room, old.n_rows)
        with nogil:
            memset(grown.first, NO_ROW, BUCKETS_PER_ROW * room * sizeof(i32))
            for row in range(old.n_rows):
                prefetch(bucket_of(&grown, old.links[min(row + AHEAD, old.n_rows - 1)].key))
                grown.links[row].before = UNLINKED
                if old.links[row].before != UNLINKED:
                    link(&grown, <i32>row, old.links[row].key)
        self.bands[number], self.arrays[number] = grown, (first, links)

    def add(self, intp start, intp stop, Sets sets not None, const i32[::1] rows):
        """Enter these rows of `sets` in the bands start..stop - 1."""
        require(0 <= start <= stop <= N_BANDS, "the bands must exist")
        sets.check_rows(rows)
        cdef intp number, i, n = rows.shape[0], n_rows = end_of(rows)
        for number in range(start, stop):
            require(n_rows <= self.bands[number].room, "room for the rows must be reserved")
        for i in range(n):
            require(sets.spans[rows[i], 1] > 0, "each row must hold a set")
        cdef Arena arena = Arena()
        cdef u32* keys = <u32*>arena.take((stop - start) * n * sizeof(u32))  # band by band
        cdef const u32* own
        cdef Band* band
        with nogil:
            for i in range(n):
                own = &set_in(sets, rows[i]).summary.keys[0]
                for number in range(start, stop):
                    keys[(number - start) * n + i] = own[number]
            for number in range(start, stop):
                band, own = self.bands + number, keys + (number - start) * n
                for i in range(band.n_rows, n_rows):
                    band.links[i] = Link(0, UNLINKED, NO_ROW)
                band.n_rows = max(band.n_rows, n_rows)
                for i in range(n):
                    prefetch(bucket_of(band, own[min(i + AHEAD, n - 1)]))
                    unlink(band, rows[i])
                    link(band, rows[i], own[i])

    def remove(self, const i32[::1] rows):
        cdef intp number, i
        for number in range(N_BANDS):
            for i in range(rows.shape[0]):
                if 0 <= rows[i] < self.bands[number].n_rows:
                    unlink(self.bands + number, rows[i])

    def search(self, Sets stored not None, const u32[::1] held, Sets queries not None, const i32[::1] positions,
               float least, intp n_bands, intp most_steps, i32[:, ::1] rows, float[:, ::1] similarities):
        """For the queries at `positions`, write the best rows of the bitmap `held` that share one of the first bands.

        Returns a mask of the positions that were given up after `most_steps`.
        """
        cdef intp i, number, n = positions.shape[0], k = rows.shape[1]
        queries.check_rows(positions)
        require(0 < n_bands <= N_BANDS and 0 <= least <= 1, "the bands must exist, and least be a similarity")
        require(rows.shape[0] == similarities.shape[0] == queries.n_rows, "each query must have a row of results")
        require(0 < k == similarities.shape[1], "rows and similarities must have k columns")
        require(held.shape[0] * WORD_ROWS >= stored.n_rows > 0, "held must cover every row, and there must be one")
        for number in range(n_bands):
            require(0 < self.bands[number].n_rows <= stored.n_rows, "the bands must be those of the stored rows")
        result = np.zeros(n, bool)
        cdef u8[::1] given_up = result.view(np.uint8)
        cdef Arena arena = Arena()
        cdef u64* heap = <u64*>arena.take(k * sizeof(u64))
        cdef Nearest nearest
        cdef const u32* keys
        with nogil:
            for i in range(n):
                keys = &set_in(queries, positions[min(i + 4, n - 1)]).summary.keys[0]
                for number in range(n_bands):
                    prefetch(bucket_of(self.bands + number, keys[number]))
                keys = &set_in(queries, positions[min(i + 2, n - 1)]).summary.keys[0]
                for number in range(n_bands):
                    prefetch(self.bands[number].links + max(bucket_of(self.bands + number, keys[number])[0], 0))
                nearest = Nearest(mirrored(least), 0, k, heap)
                given_up[i] = not self.walk(stored, &held[0], set_in(queries, positions[i]), n_bands, most_steps,
                                            &nearest)
                write_matches(&nearest, &rows[positions[i], 0], &similarities[positions[i], 0])
        return result

    cdef inline bint walk(self, Sets stored, const u32* held, Set query, intp n_bands, intp steps_left,
                          Nearest* nearest) noexcept nogil:
        """Go along the query's chains in step, so that their reads overlap. Says whether the ends were reached."""
        cdef i32 cursors[N_BANDS]
        cdef i32 numbers[N_BANDS]  # the band of each cursor
        cdef i32 met_rows[N_BANDS]
        cdef i32 met_in[N_BANDS]
        cdef intp i, n_going, n_met, n_cursors = 0
        cdef i32 number, row
        cdef Link own
        cdef Set candidate
        for number in range(n_bands):
            row = bucket_of(self.bands + number, query.summary.keys[number])[0]
            cursors[n_cursors], numbers[n_cursors] = row, number
            n_cursors += row != NO_ROW
        while n_cursors and steps_left > 0:
            n_going = n_met = 0
            for i in range(n_cursors):
                row, number = cursors[i], numbers[i]
                own = self.bands[number].links[row]
                met_rows[n_met], met_in[n_met] = row, number
                n_met += own.key == query.summary.keys[number]
                cursors[n_going], numbers[n_going] = own.after, number
                n_going += own.after != NO_ROW
            steps_left, n_cursors = steps_left - n_cursors, n_going
            for i in range(n_met):
                prefetch(set_in(stored, met_rows[i]).summary)
            for i in range(n_met):
                candidate = set_in(stored, met_rows[i])
                if candidate.n <= 0 or not may_reach(query, candidate, mirrored(nearest.limit)):
                    continue
                # A row that agrees in several bands is compared in the first of them only.
                if has_row(held, met_rows[i]) and first_shared_band(query, candidate) == met_in[i]:
                    offer_match(nearest, similarity(query, candidate, mirrored(nearest.limit)), met_rows[i])
                    steps_left -= query.n // HASHES_PER_STEP
        return n_cursors == 0


def share_a_key(Sets sets not None, intp n_bands):
    """A mask that has every row that agrees with another in one of the first bands, and few other rows."""
    require(0 < n_bands <= N_BANDS, "the bands must exist")
    result = np.zeros(sets.n_rows, bool)
    cdef u8[::1] shares = result.view(np.uint8)
    cdef intp number, row, n = sets.n_rows
    cdef u64 n_marks = min(MARKS_PER_KEY * n, <intp>MAX_ROOM)
    cdef Arena arena = Arena()
    cdef u8* marks = <u8*>arena.take(n_marks)  # how many keys fell on each, up to 2
    cdef u32* places = <u32*>arena.take(n_bands * n * sizeof(u32))  # band by band
    cdef const u32* own
    for row in range(n):
        require(sets.spans[row, 1] > 0, "each row must hold a set")
    with nogil:
        for row in range(n):
            own = &set_in(sets, row).summary.keys[0]
            for number in range(n_bands):
                places[number * n + row] = own[number] * n_marks >> 32
        for number in range(n_bands):
            own = places + number * n
            memset(marks, 0, n_marks)
            for row in range(n):
                marks[own[row]] += marks[own[row]] < 2
            for row in range(n):
                shares[row] |= marks[own[row]] >> 1
    return result
