"""Find a cue's best id, exactly, without counting all of its slots.

An id can stand in only one cell of a slot, and `cell_index` says which. So the hits of a given id cost one cell per
slot, and any id gains at most one hit from each slot that has not been read. Take a cue with 120 slots:

1. Read the first 40 slots, and total their values in hashed buckets. The highest total is 21, and the most frequent
   value in that bucket is A. A is the leader.
2. Look at A's own cell in all 120 slots. A has 55 hits.
3. Without A, the highest total is 4. A rival may thus have 4 hits in the slots that were read, and 80 in the others.
   That could beat A, so read on, up to slot 72.
4. Without A, the highest total is now 6, and 48 slots are left. No rival can have more than 54 hits, so A is the best.

If a bucket overtakes the leader on the way, its most frequent value challenges the leader. If a rival could still tie
when all slots are read, the search has failed, and the cue is left to counting.pyx. So the constants below affect only
the time.
"""

from libc.string cimport memset

from sdrml_ext.buckets cimport add_to_buckets, bucket_of, table_bits
from sdrml_ext.gathering cimport LINE, copy_slots, gather
from sdrml_ext.lookahead cimport fetch_some
from sdrml_ext.simd cimport LANES, compress, compress_positions, mask_at_least, mask_nonzero, mix32, u64
from sdrml_ext.slots cimport cell_index, cell_value

cdef enum:
    PROBED_SLOTS = 4  # slots from which the table's fill is judged
    LOAD_PART = 8  # the values of one in this many slots fill half of the buckets at most
    CROWDED_PERCENT = 60
    N_SPARE = 16  # buckets for empty cells
    FIRST_PART = 3  # one in this many slots is read before a leader is chosen
    SAMPLE = 8  # values of a bucket among which its most frequent one is sought
    MARGIN = 3  # about how much the highest total grows while more slots are read
    N_BURSTS = 12  # a burst prefetches this part of the next cue's lines


cdef int allocate_search(Search* search, Arena arena, intp most_slots) except -1:
    """Give `search` its buffers, for cues of up to `most_slots` slots. Its `table`, `ahead` and `cells` must be set."""
    cdef intp most_buckets = <intp>1 << table_bits(most_slots // LOAD_PART * search.table.slot_size)
    search.buckets = <u32*>arena.take(most_slots * search.table.slot_size * sizeof(u32))
    search.totals = <u32*>arena.take((most_buckets + N_SPARE) * sizeof(u32))
    search.hits_before = <i32*>arena.take((most_slots + 1) * sizeof(i32))
    search.challenger_cells = <u32*>arena.take(most_slots * sizeof(u32))
    search.challenger_hits_before = <i32*>arena.take((most_slots + 1) * sizeof(i32))
    return 0


cdef inline void start(Search* search, const u32* slots, intp n_slots) noexcept nogil:
    """Begin a cue with nothing read and no leader, and with buckets that suit the fill of its first slots."""
    cdef intp n_occupied = gather(search.table, slots, PROBED_SLOTS, search.cells, search.ahead, 0)
    search.is_crowded = 100 * n_occupied >= CROWDED_PERCENT * PROBED_SLOTS * search.table.slot_size
    search.n_bits = table_bits(n_slots // LOAD_PART * n_occupied // PROBED_SLOTS)
    search.burst = (search.ahead.stop - search.ahead.line) // N_BURSTS
    search.slots, search.n_slots, search.n_read, search.n_cells = slots, n_slots, 0, 0
    search.leader, search.hits = 0, 0
    memset(search.totals, 0, ((<intp>1 << search.n_bits) + N_SPARE) * sizeof(u32))
    memset(search.hits_before, 0, (n_slots + 1) * sizeof(i32))


cdef inline void hash_cells(const u32* cells, intp n, int n_bits, u32* buckets) noexcept nogil:
    """buckets (n,) OUT = the bucket of each of cells (n,) IN. Works in whole vectors, past the end of both.

    Empty cells go to spare buckets after the others. They take turns, since additions to one bucket would have to
    wait for each other.
    """
    cdef u32 i, spare
    for i in range(<u32>(n + LANES - 1) // LANES * LANES):
        spare = (1U << n_bits) + i % N_SPARE
        buckets[i] = bucket_of(cells[i], n_bits) | (spare if cells[i] == 0 else 0)  # 0 hashes to 0


cdef void read_up_to(Search* search, intp stop) noexcept nogil:
    """Read the unread slots before `stop`, and add their values, but for the leader, to the totals."""
    cdef const u32* slots = search.slots + search.n_read
    cdef intp n_slots = stop - search.n_read, n_cells = n_slots * search.table.slot_size
    cdef u32* cells = search.cells + search.n_cells
    cdef u32* buckets = search.buckets + search.n_cells
    if search.is_crowded:
        copy_slots(search.table, slots, n_slots, cells)
        fetch_some(search.ahead, search.burst)
    else:
        n_cells = gather(search.table, slots, n_slots, cells, search.ahead, n_cells // LINE)
    hash_cells(cells, n_cells, search.n_bits, buckets)
    add_to_buckets(buckets, n_cells, search.totals, search.ahead)
    cdef i32 leader_hits = search.hits_before[stop] - search.hits_before[search.n_read]
    search.totals[bucket_of(search.leader, search.n_bits)] -= leader_hits
    search.n_read = stop
    search.n_cells += n_cells


cdef i32 highest_total(const Search* search) noexcept nogil:
    """The most hits that a value other than the leader can have in the slots that have been read."""
    cdef intp i, quarter = (<intp>1 << search.n_bits) // 4
    cdef const u32* low = search.totals
    cdef const u32* high = search.totals + 2 * quarter
    cdef u32 highest = 0
    for i in range(quarter):  # four at a time, so that few steps must wait for the one before
        highest = max(highest, max(max(low[i], low[quarter + i]), max(high[i], high[quarter + i])))
    return highest


cdef u32 first_bucket_reaching(const Search* search, i32 total) noexcept nogil:
    """The first bucket that holds `total` or more. There must be one."""
    cdef i32 found[LANES]
    cdef i32 first = 0
    while not mask_at_least(<const i32*>search.totals + first, total):
        first += LANES
    compress_positions(found, first, mask_at_least(<const i32*>search.totals + first, total))
    return found[0]


cdef intp sample_bucket(Search* search, u32 bucket, u32* sample) noexcept nogil:
    """Copy the first SAMPLE or fewer values of a bucket to sample (SAMPLE + LANES,) OUT, and count them."""
    cdef u32 differences[LANES]
    cdef const u32* cells = search.cells
    cdef u32* buckets = search.buckets
    cdef intp lane, i = 0, n = 0, n_cells = search.n_cells
    memset(buckets + n_cells, 0xFF, LANES * sizeof(u32))  # no bucket has this number
    while i < n_cells and n < SAMPLE:
        for lane in range(LANES):
            differences[lane] = buckets[i + lane] ^ bucket
        n += compress(sample + n, cells + i, mask_nonzero(differences) ^ ((1U << LANES) - 1))
        i += LANES
    return min(n, <intp>SAMPLE)


cdef u32 frequent_value(Search* search, u32 bucket) noexcept nogil:
    """The value that is most frequent in a sample of a bucket, which must not be empty."""
    cdef u32 sample[2 * SAMPLE + LANES]
    cdef intp i, j, n = sample_bucket(search, bucket, sample)
    memset(sample + n, 0, SAMPLE * sizeof(u32))
    cdef i32 copies, most_copies = 0
    cdef u32 best = 0
    for i in range(n):
        copies = 0
        for j in range(SAMPLE):
            copies += sample[j] == sample[i]
        best = sample[i] if copies > most_copies else best
        most_copies = max(most_copies, copies)
    return best


cdef i32 count_challenger(Search* search, u32 value) noexcept nogil:
    """Count a value's hits in all of the cue's slots, and fill search.challenger_hits_before."""
    cdef u32 mixed_id = mix32(cell_value(<i32>value))  # cell_value is its own inverse
    cdef u32 slot_size = <u32>search.table.slot_size
    cdef const u32* table = search.table.cells
    cdef const u32* slots = search.slots
    cdef u32* own_cells = search.challenger_cells
    cdef i32* hits_before = search.challenger_hits_before
    cdef i32 hits = 0
    cdef intp i, n_slots = search.n_slots
    for i in range(n_slots):  # kept apart from the loop below, so that it vectorises
        own_cells[i] = <u32>(cell_index(mixed_id, slots[i], slot_size) - <u64>slots[i] * slot_size)
    hits_before[0] = 0
    for i in range(n_slots):
        hits += table[<u64>slots[i] * slot_size + own_cells[i]] == value
        hits_before[i + 1] = hits
    return hits


cdef bint challenge(Search* search, i32 total) noexcept nogil:
    """Let a value from a bucket that holds `total` replace the leader if it has more hits. Return whether it did."""
    cdef u32 bucket = first_bucket_reaching(search, total)
    fetch_some(search.ahead, search.burst)
    cdef u32 value = frequent_value(search, bucket)
    fetch_some(search.ahead, search.burst)
    cdef i32 hits = count_challenger(search, value)
    if hits <= search.hits:
        return False
    search.totals[bucket_of(search.leader, search.n_bits)] += search.hits_before[search.n_read]
    search.hits_before, search.challenger_hits_before = search.challenger_hits_before, search.hits_before
    search.leader, search.hits = value, hits
    search.totals[bucket] -= search.hits_before[search.n_read]
    fetch_some(search.ahead, search.burst)
    return True


cdef bint find_leader(Search* search, const u32* slots, intp n_slots) noexcept nogil:
    """Try to prove that one value has more hits than any other in some slots, and return whether that worked.

    search : IN/OUT. The answer is its `leader` and `hits`. After a failure, its `cells` hold all of the slots.
    slots : (n_slots,) IN. There must be LEAST_SLOTS or more.
    """
    cdef intp stop = n_slots // FIRST_PART
    cdef i32 rival_hits
    start(search, slots, n_slots)
    while search.n_read < n_slots:
        read_up_to(search, stop)
        fetch_some(search.ahead, search.burst)
        rival_hits = highest_total(search)
        if rival_hits > search.hits_before[search.n_read] and challenge(search, rival_hits):
            rival_hits = highest_total(search)
        if rival_hits + (n_slots - search.n_read) < search.hits:
            return True
        stop = min(n_slots - search.hits + rival_hits + MARGIN, n_slots)
    return False
