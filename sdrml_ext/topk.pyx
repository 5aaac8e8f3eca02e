"""Top-k selection: the k largest of many floats, and the k smallest of a few keys in order."""

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport (
    LANES, bits_float, compress, compress_positions, float_bits, i32, i64, intp, mask_at_least, require, u64,
)

cdef enum:
    LOWEST = -2147483647 - 1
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


cdef i32 cut_off(const i32* keys, intp n, intp k, intp slack) noexcept nogil:
    """Bisect for a bound that k to k + slack keys reach; if ties allow none, the k-th largest key.

    `keys` is padded to whole blocks with LOWEST.
    """
    cdef i32 least = keys[0], most = keys[0]
    cdef intp i, count, reached = n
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
    return 3 * sizeof(i32) * (whole_blocks(n) + BLOCK)


cdef float largest(const float* values, intp n, intp k, i32* positions, void* scratch) noexcept nogil:
    """Write the positions of the 1 <= k <= n largest values, ascending, and return the least of them.

    Ties go to the lower position. The maxima of about 4k interleaved groups give a bound that
    little more than k values reach, so the exact selection runs on those few.
    """
    cdef intp i, j, start, kept = 0, room = whole_blocks(n) + BLOCK, n_groups = min(whole_blocks(4 * k), n)
    cdef i32* keys = <i32*>scratch
    cdef i32* maxima = keys + room
    cdef i32* places = maxima + room
    cdef i32 key, bound
    cdef unsigned mask

    for j in range(whole_blocks(n_groups)):
        maxima[j] = LOWEST
    start = 0
    while start < n:
        for j in range(min(n_groups, n - start)):
            key = ordered(float_bits(values[start + j]))
            keys[start + j] = key
            maxima[j] = max(maxima[j], key)
        start += n_groups
    bound = cut_off(maxima, n_groups, k, k >> 2)

    for i from 0 <= i < n - LANES + 1 by LANES:
        mask = mask_at_least(keys + i, bound)
        compress_positions(places + kept, <i32>i, mask)
        kept += compress(maxima + kept, keys + i, mask)
    for i in range(n - n % LANES, n):
        places[kept] = <i32>i
        maxima[kept] = keys[i]
        kept += keys[i] >= bound
    for i in range(BLOCK):
        maxima[kept + i] = LOWEST

    bound = cut_off(maxima, kept, k, 0)
    cdef intp ties = k
    for i in range(kept):
        ties -= maxima[i] > bound
    key = 0x7FFFFFFF
    i = j = 0
    while j < k:
        positions[j] = places[i]
        mask = (maxima[i] > bound) | ((maxima[i] == bound) & (ties > 0))
        ties -= maxima[i] == bound
        key = min(key, maxima[i] if mask else key)
        j += mask
        i += 1
    return bits_float(ordered(key))


cdef inline void sift_down(u64* heap, intp n, intp at, u64 key) noexcept nogil:
    cdef intp child = 2 * at + 1
    while child < n:
        child += child + 1 < n and heap[child + 1] > heap[child]
        if heap[child] <= key:
            break
        heap[at] = heap[child]
        at = child
        child = 2 * at + 1
    heap[at] = key


cdef void sort_smallest(u64* keys, intp n, intp k) noexcept nogil:
    """Leave the k <= n smallest keys at the front, ascending. The rest are overwritten or stale."""
    cdef intp i
    cdef u64 key
    for i in range(k // 2 - 1, -1, -1):
        sift_down(keys, k, i, keys[i])
    for i in range(k, n):
        if keys[i] < keys[0]:
            sift_down(keys, k, 0, keys[i])
    for i in range(k - 1, 0, -1):
        key = keys[i]
        keys[i] = keys[0]
        sift_down(keys, i, 0, key)


def select_rows(const float[:, ::1] values, const float[::1] weights, i32[:, ::1] positions, float[::1] least):
    """For each row of `values * weights`: the positions of its largest entries, and the least of those."""
    cdef intp row, i, n = values.shape[1], k = positions.shape[1]
    require(1 <= k <= n == weights.shape[0] and values.shape[0] == positions.shape[0] == least.shape[0])
    cdef Arena arena = Arena()
    cdef void* scratch = arena.take(scratch_bytes(n))
    cdef float* weighted = <float*>arena.take(n * sizeof(float))
    with nogil:
        for row in range(values.shape[0]):
            for i in range(n):
                weighted[i] = values[row, i] * weights[i]
            least[row] = largest(weighted, n, k, &positions[row, 0], scratch)
