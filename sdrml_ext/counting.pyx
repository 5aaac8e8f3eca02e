"""Find the values that occur most often in a list, exactly. A value's number of copies is its hits.

In a query most values occur once, and only a few are wanted. So a cheap filter drops most of them before the rest
are counted. Here the one best of seven values is wanted:

    values          A  B  A  C  D  A  E

1. Filter. Each value is hashed to a bucket, and each bucket totals its values. Different values may share a
   bucket, so a total is an upper bound on their hits. With a cut of 3, the values with a lower bound go.

    filter_buckets  2  0  2  2  1  2  0        totals = [2, 1, 4]
    bounds          4  2  4  4  1  4  2
    survivors       A     A  C     A

2. Exact count. Each survivor claims a bucket of a second table, and the last to claim one owns it. A survivor that
   equals its owner hands its hit over. One that does not stays pending, and claims again under another hash.

    survivors       A  A  C  A
    owner_buckets   1  1  1  1                 owners[1] = 3, the last A
    gaps            3  2  1  0                 pending = [0, 1, 2]
    hits            0  0  1  3                 pending = [2]; C then owns a bucket, and keeps its hit

3. Ranking. The best survivor is A, with 3 hits. Every value that was dropped has fewer hits than the cut, and A
   reaches the cut, so the answer is exact. Had A fallen short, the cut would be lowered to A's hits, and the
   filter applied once more. The choice of the cut thus affects only the time.

Whole vectors are read and written past the end of a buffer. An Arena's blocks have room to spare for that.
"""

from libc.stdint cimport UINT16_MAX
from libc.string cimport memset

from sdrml_ext.buckets cimport HASH_BITS, add_to_buckets, bucket_of, entry, table_bits
from sdrml_ext.lookahead cimport fetch_one
from sdrml_ext.simd cimport LANES, compress, compress_positions, count_lanes, mask_at_least, mix32, u16
from sdrml_ext.topk cimport best_first, cut_off, score_of, select_smallest, sort_smallest

cdef enum:
    SPARE_OWNERS = 4096  # a table of owners is made for up to this many more values than it gets
    FILTER_FROM = 32  # values per wanted id; with fewer, the filter costs more than it saves
    SELECTIVE_CUT = 3  # the hits of three shared bits; a lower cut lets most values through
    CHANCE_HITS = 3  # about the most that other values add to a high bucket
    CUT_LIMIT = 64  # the first cut is below this, which is selective enough for any list


cdef inline int owner_bits(intp n) noexcept nogil:
    """log2 of the size of `owners` for n values. It is up to three times as roomy, so that few must claim twice."""
    return table_bits(n + min(2 * n, <intp>SPARE_OWNERS))


cdef inline intp count_groups(intp n_buckets, intp max_ids) noexcept nogil:
    """The size of `maxima`: about four groups per wanted id, so that the highest buckets rarely share one."""
    return min(n_buckets, <intp>1 << table_bits(2 * min(max_ids, n_buckets)))


cdef int allocate(Counting* work, Arena arena, intp most_values) except -1:
    """Give `work` its buffers, for lists of up to `most_values`. Its `max_ids` must be set."""
    cdef intp n_buckets = <intp>1 << table_bits(most_values)
    work.filter_buckets = <u32*>arena.take(most_values * sizeof(u32))
    work.totals = arena.take(n_buckets * sizeof(u32))
    work.maxima = arena.take(count_groups(n_buckets, work.max_ids) * sizeof(u32))
    work.bounds = <i32*>arena.take(most_values * sizeof(i32))
    work.survivors = <u32*>arena.take(most_values * sizeof(u32))
    work.owner_buckets = <u32*>arena.take(most_values * sizeof(u32))
    work.owners = arena.take(sizeof(u32) << owner_bits(most_values))
    work.gaps = <i32*>arena.take(most_values * sizeof(i32))
    work.pending = <i32*>arena.take(most_values * sizeof(i32))
    work.hits = <i32*>arena.take(most_values * sizeof(i32))
    work.finalists = <i32*>arena.take(most_values * sizeof(i32))
    work.finalist_hits = <i32*>arena.take(most_values * sizeof(i32))
    work.ranked = <u64*>arena.take(most_values * sizeof(u64))
    return 0


cdef inline void hash_values(const u32* values, intp n, int n_bits, u32* buckets) noexcept nogil:
    """buckets (n,) OUT = the bucket of each of values (n,) IN."""
    cdef intp i
    for i in range(n):
        buckets[i] = bucket_of(values[i], n_bits)


cdef inline void claim_buckets(const u32* buckets, intp n, entry* owners, Lookahead* ahead) noexcept nogil:
    """For each of buckets (n,) IN, write its position to that bucket of owners OUT. The last one stays."""
    cdef Lookahead lines = ahead[0]
    cdef intp run, i
    for run in range(n // RUN):
        fetch_one(&lines)
        for i in range(RUN):
            owners[buckets[run * RUN + i]] = <entry>(run * RUN + i)
    for i in range(n - n % RUN, n):
        owners[buckets[i]] = <entry>i
    ahead[0] = lines


cdef inline void read_buckets(const u32* buckets, intp n, const entry* table, i32* out,
                              Lookahead* ahead) noexcept nogil:
    """out (n,) OUT = what table IN holds at each of buckets (n,) IN."""
    cdef Lookahead lines = ahead[0]
    cdef intp run, i
    for run in range(n // RUN):
        fetch_one(&lines)
        for i in range(RUN):
            out[run * RUN + i] = table[buckets[run * RUN + i]]
    for i in range(n - n % RUN, n):
        out[i] = table[buckets[i]]
    ahead[0] = lines


cdef inline intp positions_reaching(i32* levels, intp n, i32 least, i32* positions) noexcept nogil:
    """List in positions OUT where levels (n,) IN is `least` >= 1 or more, and count them. Pads `levels` with zeros."""
    cdef intp i = 0, n_kept = 0
    cdef unsigned mask
    memset(levels + n, 0, LANES * sizeof(i32))
    while i < n:
        mask = mask_at_least(levels + i, least)
        compress_positions(positions + n_kept, <i32>i, mask)
        n_kept += count_lanes(mask)
        i += LANES
    return n_kept


cdef inline intp values_reaching(i32* levels, intp n, i32 least, const u32* values, u32* kept) noexcept nogil:
    """As `positions_reaching`, but list in kept OUT what values (n,) IN holds at those positions."""
    cdef intp i = 0, n_kept = 0
    memset(levels + n, 0, LANES * sizeof(i32))
    while i < n:
        n_kept += compress(kept + n_kept, values + i, mask_at_least(levels + i, least))
        i += LANES
    return n_kept


cdef i32 estimate_kth_total(const entry* totals, intp n_buckets, intp k, entry* maxima) noexcept nogil:
    """About the k-th highest of totals (n_buckets,) IN: the k-th highest maximum of interleaved groups of them.

    The groups' maxima go to maxima OUT, and the answer is found among them by bisection.
    """
    cdef intp i, group, n_groups = count_groups(n_buckets, k)
    cdef u32 n_reaching, middle, low = 0, high = CUT_LIMIT
    memset(maxima, 0, n_groups * sizeof(entry))
    for i in range(n_buckets // n_groups):
        for group in range(n_groups):
            maxima[group] = max(maxima[group], totals[i * n_groups + group])
    while high - low > 1:
        middle = (low + high) >> 1
        n_reaching = 0
        for group in range(n_groups):
            n_reaching += maxima[group] >= middle
        low = middle if n_reaching >= k else low
        high = high if n_reaching >= k else middle
    return low


cdef inline i32 fill_filter(Counting* work, const u32* values, intp n, entry* totals) noexcept nogil:
    """Step 1: write work.bounds (n,) for values (n,) IN, and return the first cut to try.

    `totals` is work.totals, with the type of its entries.
    """
    cdef int n_bits = table_bits(n)
    memset(totals, 0, sizeof(entry) << n_bits)
    hash_values(values, n, n_bits, work.filter_buckets)
    add_to_buckets(work.filter_buckets, n, totals, &work.ahead)
    read_buckets(work.filter_buckets, n, totals, work.bounds, &work.ahead)
    cdef i32 total = estimate_kth_total(totals, <intp>1 << n_bits, work.max_ids, <entry*>work.maxima)
    # The last wanted id probably has a few hits less than its bucket's total. Cut that much lower, unless the
    # filter would then stop being selective.
    cdef i32 cut = max(total - CHANCE_HITS, min(total - 1, <i32>SELECTIVE_CUT))
    return max(cut, work.min_hits)


cdef void count_exactly(Counting* work, const u32* values, intp n, entry* owners) noexcept nogil:
    """Step 2: write work.hits (n,) for values (n,) IN, with no probing and no branch to mispredict.

    `owners` is work.owners, with the type of its entries. It needs no clearing, since only claimed buckets are read.
    Equal values claim the same bucket, so either all of them find an equal owner or all stay pending. An owner
    equals itself, so each round settles at least one value.
    """
    cdef u32* buckets = work.owner_buckets
    cdef i32* gaps = work.gaps
    cdef i32* hits = work.hits
    cdef i32* pending = work.pending
    cdef i32 position, owner, is_equal
    cdef u32 salt = 0
    cdef int shift
    cdef intp i, n_pending, n_left
    hash_values(values, n, owner_bits(n), buckets)
    claim_buckets(buckets, n, owners, &work.ahead)
    read_buckets(buckets, n, owners, gaps, &work.ahead)
    for i in range(n):
        gaps[i] -= <i32>i
        hits[i] = 1
    n_pending = positions_reaching(gaps, n, 1, pending)
    while n_pending:
        n_left = 0
        for i in range(n_pending):
            position = pending[i]
            owner = owners[buckets[position]]
            is_equal = values[owner] == values[position]
            hits[position] -= is_equal
            hits[owner] += is_equal
            pending[n_left] = position  # always written, but kept only if n_left moves on
            n_left += 1 - is_equal
        n_pending = n_left
        salt += 1
        shift = HASH_BITS - owner_bits(n_pending)
        for i in range(n_pending):
            position = pending[i]
            buckets[position] = mix32(values[position] + salt) >> shift
            owners[buckets[position]] = <entry>position


cdef intp rank(Counting* work, const u32* values, intp n) noexcept nogil:
    """Step 3: write work.ranked for values (n,) IN, which step 2 has counted, and return its length.

    The first `n_ordered` are in order. If there are `max_ids`, the worst of them is last.
    """
    cdef intp i, n_ranked = 0, max_ids = work.max_ids
    cdef i32* finalists = work.finalists
    cdef i32* finalist_hits = work.finalist_hits
    cdef u64* ranked = work.ranked
    # Most values have one hit, so those are listed only if the others are too few.
    cdef intp n_finalists = positions_reaching(work.hits, n, max(work.min_hits, 2), finalists)
    if n_finalists < max_ids and work.min_hits == 1:
        n_finalists = positions_reaching(work.hits, n, 1, finalists)
    for i in range(n_finalists):
        finalist_hits[i] = work.hits[finalists[i]]
    cdef i32 least_hits = cut_off(finalist_hits, n_finalists, max_ids, 0) if n_finalists > max_ids else 0
    for i in range(n_finalists):
        ranked[n_ranked] = best_first(finalist_hits[i], values[finalists[i]])
        n_ranked += finalist_hits[i] >= least_hits
    if work.n_ordered < max_ids <= n_ranked:
        select_smallest(ranked, n_ranked, max_ids)
        sort_smallest(ranked, max_ids - 1, work.n_ordered)
    else:
        sort_smallest(ranked, n_ranked, min(n_ranked, work.n_ordered))
    return min(n_ranked, max_ids)


cdef intp filter_count_and_rank(Counting* work, const u32* values, intp n, entry* totals,
                                entry* owners) noexcept nogil:
    """`best_values`, given work.totals and work.owners with the type of their entries."""
    cdef intp n_ranked, n_survivors
    cdef i32 cut, hits_needed
    if n < FILTER_FROM * work.max_ids and work.min_hits < SELECTIVE_CUT:
        count_exactly(work, values, n, owners)
        return rank(work, values, n)
    cut = fill_filter(work, values, n, totals)
    while True:
        n_survivors = values_reaching(work.bounds, n, cut, values, work.survivors)
        count_exactly(work, work.survivors, n_survivors, owners)
        n_ranked = rank(work, work.survivors, n_survivors)
        # A value that the filter dropped has fewer hits than the cut. Could that be enough to enter the answer?
        hits_needed = score_of(work.ranked[n_ranked - 1]) if n_ranked == work.max_ids else work.min_hits
        if hits_needed >= cut:
            return n_ranked
        cut = hits_needed


cdef intp best_values(Counting* work, const u32* values, intp n) noexcept nogil:
    """Rank the `max_ids` most frequent values that have `min_hits` or more, and return how many there are.

    work : IN/OUT. The answer is left in work.ranked. Among equal hits the lower value is better.
    values : (n,) IN.
    """
    if n < work.min_hits:
        return 0
    if n <= UINT16_MAX:
        return filter_count_and_rank(work, values, n, <u16*>work.totals, <u16*>work.owners)
    return filter_count_and_rank(work, values, n, <u32*>work.totals, <u32*>work.owners)
