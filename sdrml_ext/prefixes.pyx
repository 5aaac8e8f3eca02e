"""Find every pair of similar sets, by prefix filtering.

A set of n hashes shares at least t * n of them with any set of similarity t. So whichever n - ceil(t * n) + 1 of its
hashes are chosen as its *prefix*, each of its matches has one of them. Some sets, the *members*, are filed under their
rarest hashes, and other sets look up all of theirs. At t = 0.8, for three texts from one template:

    member 0   a b c d e f g p q r     prefix p q r      a b c d e f g p q z   meets member 0 only
    member 1   a b c d e f g s t u     prefix s t u      a b c d e f g x y z   meets none
    member 2   a b c d e f g v w x     prefix v w x

A larger partner must share more: t * (n + m) / (1 + t) hashes if it has m. So the later hashes of a prefix, which are
the commoner ones, serve only small partners, and each posting says up to which size it does.

With `n_bands` above 0, only pairs that agree in one of the first bands count. The result is then that of
`Bands.search`, so it does not matter which of the two a query is given to.
"""

cimport cython
from libc.math cimport ceil
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.bitmaps cimport WORD_ROWS, has_row, row_bit
from sdrml_ext.nearest cimport Nearest
from sdrml_ext.ngram_sets cimport (
    Set,
    Sets,
    first_shared_band,
    jaccard,
    may_reach,
    mirrored,
    offer_match,
    set_in,
    similarity,
    write_matches,
)
from sdrml_ext.simd cimport i32, intp, require, u8, u16, u32, u64

cdef enum:
    MOST_COUNTER_BITS = 22
    MOST_COUNT = 65535
    FILTER_BITS = 5  # the filter has 2 ** 5 bits for each bucket
    STRETCH = 256  # hashes that go through the filter together

cdef struct Member:
    Set set
    const u64* prefix
    intp n_prefix

cdef struct Bucket:
    u32 start, stop  # of the postings that are filed so far

cdef struct Posting:
    u64 hash
    i32 member
    i32 largest  # partner that needs it; a bucket has the largest first


cdef inline int bits_for(intp n) noexcept nogil:
    cdef int bits = 1
    while <intp>1 << bits < n:
        bits += 1
    return bits


@cython.final
cdef class Prefixes:
    """The members are the rows `positions` of `sets`. Each has room in the table, and enters it when it is filed."""

    cdef Arena arena
    cdef Sets sets
    cdef Member* members
    cdef intp n_members, n_bands
    cdef double least  # a little below the threshold, which a similarity may reach by being rounded
    cdef int shift  # from a hash to its bucket
    cdef Bucket* buckets
    cdef Posting* postings
    cdef u32* filter  # a bitmap that is small enough for the cache, and turns most hashes away
    cdef i32* met  # the members that the last call of `meet` found
    cdef i32* n_hits  # by member: how many hashes of its prefix that call found

    def __cinit__(self, Sets sets not None, const i32[::1] positions, float least, intp n_bands):
        sets.check_rows(positions)
        require(0 <= least <= 1, "least must be a similarity")
        self.arena, self.sets, self.n_members, self.n_bands = Arena(), sets, positions.shape[0], n_bands
        self.least = least * (1 - 1e-6)
        self.members = <Member*>self.arena.take(self.n_members * sizeof(Member))
        cdef intp i, n_hashes = 0, n_postings = 0
        cdef Set own
        for i in range(self.n_members):
            own = set_in(sets, positions[i])
            require(own.n > 0, "each member must hold a set")
            self.members[i] = Member(own, own.hashes, min(own.n - <intp>ceil(self.least * own.n) + 1, own.n))
            n_hashes, n_postings = n_hashes + own.n, n_postings + self.members[i].n_prefix
        require(n_postings < 2147483647, "the texts of one batch must have fewer than 2**31 n-grams")
        if self.least > 0:
            self.choose_prefixes(n_hashes, n_postings)
        self.lay_out(n_postings)

    cdef int choose_prefixes(self, intp n_hashes, intp n_postings) except -1:
        """Count the members' hashes roughly. Each takes those that were seen once, then up to 4 times, and so on."""
        cdef int bits = min(bits_for(2 * n_hashes), <int>MOST_COUNTER_BITS)
        cdef Arena scratch = Arena()
        cdef u16* counts = <u16*>scratch.take(sizeof(u16) << bits)
        cdef u64* prefix = <u64*>self.arena.take(n_postings * sizeof(u64))
        cdef u16* count
        cdef Member* member
        cdef intp i, j, n_chosen, above, up_to
        with nogil:
            memset(counts, 0, sizeof(u16) << bits)
            for i in range(self.n_members):
                member = self.members + i
                for j in range(member.set.n):
                    count = counts + (member.set.hashes[j] >> (64 - bits))
                    count[0] += count[0] < MOST_COUNT
            for i in range(self.n_members):
                member, n_chosen, above, up_to = self.members + i, 0, 0, 1
                while n_chosen < member.n_prefix:
                    for j in range(member.set.n):
                        prefix[n_chosen] = member.set.hashes[j]
                        count = counts + (member.set.hashes[j] >> (64 - bits))
                        n_chosen += (above < count[0]) & (count[0] <= up_to)
                        if n_chosen == member.n_prefix:
                            break
                    above, up_to = up_to, 4 * up_to
                member.prefix = prefix
                prefix += n_chosen
        return 0

    cdef int lay_out(self, intp n_postings) except -1:
        cdef int bits = max(bits_for(n_postings), 8)
        cdef intp i, j, n_buckets = <intp>1 << bits
        cdef u32 size, start = 0
        self.shift = 64 - bits
        self.buckets = <Bucket*>self.arena.take(n_buckets * sizeof(Bucket))
        self.filter = <u32*>self.arena.take(n_buckets * sizeof(u32))
        self.postings = <Posting*>self.arena.take(n_postings * sizeof(Posting))
        self.met = <i32*>self.arena.take((self.n_members + 1) * sizeof(i32))
        self.n_hits = <i32*>self.arena.take(self.n_members * sizeof(i32))
        with nogil:
            memset(self.buckets, 0, n_buckets * sizeof(Bucket))
            memset(self.filter, 0, n_buckets * sizeof(u32))
            memset(self.n_hits, 0, self.n_members * sizeof(i32))
            for i in range(self.n_members):
                for j in range(self.members[i].n_prefix):
                    self.buckets[self.members[i].prefix[j] >> self.shift].stop += 1
            for i in range(n_buckets):
                size = self.buckets[i].stop
                self.buckets[i] = Bucket(start, start)
                start += size
        return 0

    cdef inline void file(self, intp member) noexcept nogil:
        cdef intp i, at, n = self.members[member].set.n
        cdef i32 largest = 2147483647
        cdef u64 value
        cdef Bucket* bucket
        for i in range(self.members[member].n_prefix):
            value = self.members[member].prefix[i]
            bucket = self.buckets + (value >> self.shift)
            if self.least > 0:
                largest = <i32>min((n - i) * (1 + self.least) / self.least - n, 2147483647.0)
            at = bucket.stop
            while at > bucket.start and self.postings[at - 1].largest < largest:
                self.postings[at] = self.postings[at - 1]
                at -= 1
            self.postings[at] = Posting(value, <i32>member, largest)
            bucket.stop += 1
            self.filter[value >> self.shift] |= row_bit(value >> (self.shift - FILTER_BITS))

    cdef inline intp meet(self, Set other) noexcept nogil:
        """List in `met` the filed members whose prefix has a hash of `other`. Each must then be given to `compare`."""
        cdef u64 passed[STRETCH]
        cdef intp i, at, member, n_passed, start = 0, n_met = 0
        cdef int filter_shift = self.shift - FILTER_BITS
        cdef const u32* bitmap = self.filter
        cdef i32* met = self.met
        cdef i32* n_hits = self.n_hits
        cdef Bucket bucket
        while start < other.n:
            n_passed = 0
            for i in range(start, min(start + STRETCH, other.n)):
                passed[n_passed] = other.hashes[i]
                n_passed += has_row(bitmap, other.hashes[i] >> filter_shift)
            for i in range(n_passed):
                bucket = self.buckets[passed[i] >> self.shift]
                for at in range(bucket.start, bucket.stop):
                    if self.postings[at].largest < other.n:
                        break
                    if self.postings[at].hash == passed[i]:
                        member = self.postings[at].member
                        met[n_met] = <i32>member
                        n_met += n_hits[member] == 0
                        n_hits[member] += 1
            start += STRETCH
        return n_met

    cdef inline float compare(self, intp number, Set other, float least) noexcept nogil:
        """The similarity of a member that was met, or 0 if it is sure to be below `least`."""
        cdef const Member* member = self.members + number
        cdef intp n_hits = self.n_hits[number]
        self.n_hits[number] = 0
        if self.least == 0:  # every hash is filed
            return jaccard(n_hits, member.set.n, other.n)
        if not may_reach(member.set, other, least):
            return 0
        if self.n_bands and first_shared_band(member.set, other) >= self.n_bands:
            return 0
        return similarity(member.set, other, least)


@cython.final
cdef class Scan:
    """Finds the k best stored rows for the queries at `positions`, in one pass over those rows."""

    cdef Prefixes prefixes
    cdef Nearest* nearest  # by member
    cdef i32* positions
    cdef intp k

    def __cinit__(self, Sets queries not None, const i32[::1] positions, intp k, float least, intp n_bands):
        require(0 < k <= 2147483647, "k must be at least 1")
        self.prefixes, self.k = Prefixes(queries, positions, least, n_bands), k
        cdef intp i, n = positions.shape[0]
        cdef u64* heaps = <u64*>self.prefixes.arena.take(n * k * sizeof(u64))
        self.nearest = <Nearest*>self.prefixes.arena.take(n * sizeof(Nearest))
        self.positions = <i32*>self.prefixes.arena.take(n * sizeof(i32))
        with nogil:
            for i in range(n):
                self.nearest[i], self.positions[i] = Nearest(mirrored(least), 0, k, heaps + i * k), positions[i]
                self.prefixes.file(i)

    def search(self, Sets stored not None, const u32[::1] held, intp start, intp stop):
        """Go through those of the rows start..stop - 1 that are in the bitmap `held`."""
        require(0 <= start <= stop <= min(stored.n_rows, held.shape[0] * WORD_ROWS), "the rows must exist")
        cdef intp row, i, member
        cdef Set own
        cdef Nearest* nearest
        with nogil:
            for row in range(start, stop):
                if not has_row(&held[0], row):
                    continue
                own = set_in(stored, row)
                for i in range(self.prefixes.meet(own)):
                    member = self.prefixes.met[i]
                    nearest = self.nearest + member
                    offer_match(nearest, self.prefixes.compare(member, own, mirrored(nearest.limit)), row)

    def finish(self, i32[:, ::1] rows, float[:, ::1] similarities):
        """Write the results at the queries' positions, best first, and padded with row -1."""
        require(rows.shape[0] == similarities.shape[0] == self.prefixes.sets.n_rows, "each query must have a row")
        require(rows.shape[1] == similarities.shape[1] == self.k, "rows and similarities must have k columns")
        cdef intp i
        with nogil:
            for i in range(self.prefixes.n_members):
                write_matches(self.nearest + i, &rows[self.positions[i], 0], &similarities[self.positions[i], 0])


def match_earlier(Sets sets not None, const i32[::1] positions, const u8[::1] is_new, float least, intp n_bands,
                  i32[::1] sources, float[::1] similarities):
    """Match each of the ascending `positions` with the best earlier one that is new and found no match itself.

    A match counts if it beats the position's entry in `similarities`. It is written there and to `sources`.
    """
    require(is_new.shape[0] == sources.shape[0] == similarities.shape[0] == sets.n_rows, "each row needs its entries")
    cdef Prefixes prefixes = Prefixes(sets, positions, least, n_bands)
    cdef intp item, i, member, position
    cdef u64 heap
    cdef Nearest best
    cdef Set own
    cdef i32 source
    cdef float value
    with nogil:
        for item in range(positions.shape[0]):
            position, own, best = positions[item], prefixes.members[item].set, Nearest(mirrored(least), 0, 1, &heap)
            for i in range(prefixes.meet(own)):
                member = prefixes.met[i]
                offer_match(&best, prefixes.compare(member, own, mirrored(best.limit)), positions[member])
            write_matches(&best, &source, &value)
            if source >= 0 and value > similarities[position]:
                sources[position], similarities[position] = source, value
            elif is_new[position]:
                prefixes.file(item)
