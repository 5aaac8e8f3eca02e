"""Top-k selection: the k largest of many floats, and the k smallest of a few keys in order."""

from libc.string cimport memcpy

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport (
    LANES, bits_float, compress, compress_positions, count_lanes, float_bits, i32, i64, intp, mask_at_least, mix32,
    require, u32, u64,
)

cdef enum:
    LOWEST = -2147483647 - 1
    FEW = 16
    BLOCK = 32  # loops over whole blocks vectorise with no remainder


cdef inline i32 ordered(i32 bits) noexcept nogil:
    """Map a float's bits to an integer of the same order; its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


cdef inline intp whole_blocks(intp n) noexcept nogil:
    return (n + BLOCK - 1) & -BLOCK


cdef inline intp count_at_least(const i32* keys, intp n, i32 bound) noexcept nogil:
    cdef i32 count = 0
    cdef intp i
    for i in range(whole_blocks(n)):
        count += keys[i] >= bound
    return count


cdef i32 cut_off(i32* keys, intp n, intp k, intp slack) noexcept nogil:
    """Bisect for a bound that k to k + slack keys reach; if ties allow none, the k-th largest key.

    Pads `keys` with a block of LOWEST.
    """
    cdef i32 least = keys[0], most = keys[0]
    cdef intp i, count, reached = n
    for i in range(BLOCK):
        keys[n + i] = LOWEST
    for i in range(n):
        least = min(least, keys[i])
        most = max(most, keys[i])
    cdef i64 middle, low = least, high = <i64>most + 1
    while reached > k + slack and high - low > 1:
        middle = (low + high) >> 1
        count = count_at_least(keys, n, <i32>middle)
        low = middle if count >= k else low
        high = high if count >= k else middle
        reached = count if count >= k else reached
    return <i32>low


cdef intp scratch_bytes(intp n) noexcept nogil:
    return 4 * sizeof(i32) * (whole_blocks(n) + BLOCK)


cdef inline i32 key_of(const float* values, const float* weights, intp i) noexcept nogil:
    """Always above LOWEST, which marks padding."""
    return max(ordered(float_bits(values[i] * weights[i] if weights else values[i])), <i32>LOWEST + 1)


cdef inline void fold(const float* values, const float* weights, intp n, intp n_groups, i32* keys,
                      i32* maxima) noexcept nogil:
    """Write the keys, padded to whole blocks, and the maxima of those that lie a multiple of n_groups apart."""
    cdef intp first, i, j, whole = n - n % BLOCK
    cdef i32 block[BLOCK]
    cdef i32 most[BLOCK]
    for first from 0 <= first < n_groups by BLOCK:
        for j in range(BLOCK):
            most[j] = LOWEST
        i = first
        while i < whole:
            for j in range(BLOCK):
                block[j] = key_of(values, weights, i + j)
                most[j] = max(most[j], block[j])
            memcpy(keys + i, block, sizeof(block))
            i += n_groups
        memcpy(maxima + first, most, sizeof(most))
    for i in range(whole, whole_blocks(n)):
        keys[i] = key_of(values, weights, i) if i < n else LOWEST
        maxima[i % n_groups] = max(maxima[i % n_groups], keys[i])


cdef float largest(const float* values, const float* weights, intp n, intp k, i32* positions,
                   void* scratch) noexcept nogil:
    """Write the positions of the 1 <= k <= n largest values * weights, ascending, and return the least of them.

    `weights` may be NULL. Ties go to the lower position. The maxima of about 4k interleaved groups
    give a bound that little more than k values reach, so the exact selection runs on those few.
    """
    cdef intp i, j, kept = 0, n_blocks = 0, room = whole_blocks(n) + BLOCK, n_groups = whole_blocks(min(4 * k, n))
    cdef i32* keys = <i32*>scratch
    cdef i32* maxima = keys + room
    cdef i32* places = maxima + room
    cdef i32* blocks = places + room
    cdef i32 key, bound
    cdef unsigned mask

    if weights:
        fold(values, weights, n, n_groups, keys, maxima)
    else:
        fold(values, NULL, n, n_groups, keys, maxima)
    bound = cut_off(maxima, min(n_groups, n), k, k >> 2)

    for i from 0 <= i < n by BLOCK:
        mask = 0
        for j in range(BLOCK // LANES):
            mask |= mask_at_least(keys + i + j * LANES, bound)
        blocks[n_blocks] = <i32>i
        n_blocks += mask != 0
    for i in range(n_blocks):
        for j in range(BLOCK // LANES):
            mask = mask_at_least(keys + blocks[i] + j * LANES, bound)
            compress_positions(places + kept, blocks[i] + <i32>j * LANES, mask)
            kept += count_lanes(mask)
    for i in range(kept):
        maxima[i] = keys[places[i]]

    bound = cut_off(maxima, kept, k, 0)
    key = 0x7FFFFFFF
    for i in range(kept):
        key = min(key, maxima[i] if maxima[i] >= bound else 0x7FFFFFFF)
    i = kept
    for _ in range(count_at_least(maxima, kept, bound) - k):  # drop the ties that there is no room for
        i -= 1
        while maxima[i] != bound:
            i -= 1
        maxima[i] = LOWEST
    j = 0
    for i from 0 <= i < kept by LANES:
        j += compress(places + j, places + i, mask_at_least(maxima + i, bound))
    memcpy(positions, places, k * sizeof(i32))
    return bits_float(ordered(key))


cdef inline void sort_few(u64* keys, intp n) noexcept nogil:
    """Put each of up to FEW keys at its rank, with no branch to mispredict."""
    cdef i64 shifted[FEW]
    cdef intp i, j, rank
    for i in range(FEW):
        shifted[i] = <i64>(keys[i] ^ (<u64>1 << 63)) if i < n else 0x7FFFFFFFFFFFFFFF
    for i in range(n):
        rank = 0
        for j in range(FEW):
            rank += shifted[j] < shifted[i]
        keys[rank] = <u64>shifted[i] ^ (<u64>1 << 63)


cdef void sort_smallest(u64* keys, intp n, intp k) noexcept nogil:
    """Leave the k smallest of n distinct keys at the front, ascending: a quicksort that skips the rest."""
    cdef intp i, below
    cdef u64 key, pivot
    while n > FEW and k > 0:
        i = (<u64>mix32(<u32>(keys[0] + n)) * <u32>n) >> 32
        pivot, keys[i] = keys[i], keys[n - 1]
        below = 0
        for i in range(n - 1):
            key = keys[i]
            keys[i] = keys[below]
            keys[below] = key
            below += key < pivot
        keys[n - 1] = keys[below]
        keys[below] = pivot
        if below >= k:
            n = below
        else:
            sort_smallest(keys, below, below)
            keys, n, k = keys + below + 1, n - below - 1, k - below - 1
    if k > 0:
        sort_few(keys, n)


def select_rows(const float[:, ::1] values, const float[::1] weights, i32[:, ::1] positions, float[::1] least):
    """For each row of `values * weights`: the positions of its largest entries, and the least of those."""
    cdef intp row, n = values.shape[1], k = positions.shape[1]
    require(1 <= k <= n == weights.shape[0] and values.shape[0] == positions.shape[0] == least.shape[0])
    cdef Arena arena = Arena()
    cdef void* scratch = arena.take(scratch_bytes(n))
    with nogil:
        for row in range(values.shape[0]):
            least[row] = largest(&values[row, 0], &weights[0], n, k, &positions[row, 0], scratch)
