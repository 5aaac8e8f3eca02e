"""Top-k selection: the k largest of many floats, and the k smallest of a few keys in order."""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from sdrml_ext.arena cimport Arena
from sdrml_ext.simd cimport (
    LANES, compress, compress_positions, count_lanes, i32, i64, intp, mask_at_least, mask_not_below, mix32, require,
    u32, u64, vf, vf_all, vf_load, vf_max, vf_mul, vf_store,
)

import numpy as np

cdef enum:
    LOWEST = -2147483647 - 1
    FEW = 16
    FOLD = 4  # vectors in a run; each of its lanes has a peak
    RUN = FOLD * LANES
    BLOCK = 32  # loops over whole blocks vectorise with no remainder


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


cdef inline i32 key_of(float value) noexcept nogil:
    """Always above LOWEST, which marks padding."""
    return max(order_key(value), <i32>LOWEST + 1)


cdef inline vf product(const float* values, const float* weights, intp at) noexcept nogil:
    return vf_mul(vf_load(values + at), vf_load(weights + at)) if weights else vf_load(values + at)


cdef inline float rough_bound(float* peaks, intp n, intp k, i32* keys) noexcept nogil:
    """A bound that k peaks reach, and few more: about the k-th largest maximum of 3k interleaved groups."""
    cdef intp first, i, n_groups = whole_blocks(min(3 * k, n))
    cdef float* maxima = <float*>keys + n_groups
    cdef vf most[BLOCK]
    cdef int v
    if n < k:
        return -INFINITY
    for i in range(BLOCK):
        peaks[n + i] = -INFINITY
    first = 0
    while first < n_groups:
        for v in range(BLOCK // LANES):
            most[v] = vf_load(peaks + first + v * LANES)
        i = first + n_groups
        while i < n:
            for v in range(BLOCK // LANES):
                most[v] = vf_max(most[v], vf_load(peaks + i + v * LANES))
            i += n_groups
        for v in range(BLOCK // LANES):
            vf_store(maxima + first + v * LANES, most[v])
        first += BLOCK
    for i in range(n_groups):
        keys[i] = key_of(maxima[i])
    return float_of_key(cut_off(keys, min(n_groups, n), k, k >> 2))


cdef inline intp shortlist(const float* values, const float* weights, intp n, intp k, i32* places, i32* keys,
                           float* peaks, i32* listed) noexcept nogil:
    """List the places and keys of little more than the k largest products, and count them."""
    cdef intp i, at, kept = 0, n_listed = 0, n_runs = n // RUN
    cdef vf most, bound
    cdef int v
    cdef unsigned mask
    for i in range(n_runs):
        most = product(values, weights, i * RUN)
        for v in range(1, FOLD):
            most = vf_max(most, product(values, weights, i * RUN + v * LANES))
        vf_store(peaks + i * LANES, most)
    cdef float least = rough_bound(peaks, n_runs * LANES, k, keys)
    bound = vf_all(least)
    for i in range(n_runs):
        listed[n_listed] = <i32>i
        n_listed += mask_not_below(vf_load(peaks + i * LANES), bound) != 0
    for i in range(n_listed):
        for v in range(FOLD):
            at = listed[i] * RUN + v * LANES
            mask = mask_not_below(product(values, weights, at), bound)
            compress_positions(places + kept, <i32>at, mask)
            kept += count_lanes(mask)
    for i in range(n_runs * RUN, n):
        places[kept] = <i32>i
        kept += not (values[i] * weights[i] if weights else values[i]) < least
    for i in range(kept):
        peaks[i] = values[places[i]] * weights[places[i]] if weights else values[places[i]]
    for i in range(kept):
        keys[i] = key_of(peaks[i])
    return kept


cdef float largest(const float* values, const float* weights, intp n, intp k, i32* positions,
                   void* scratch) noexcept nogil:
    """Write the positions of the 1 <= k <= n largest values * weights, ascending, and return the least of them.

    `weights` may be NULL. Ties go to the lower position.
    """
    cdef intp i, j, kept, room = whole_blocks(n) + BLOCK
    cdef i32* keys = <i32*>scratch
    cdef i32* places = keys + room
    cdef i32 bound
    cdef u32 margin = 0xFFFFFFFFU
    if weights:
        kept = shortlist(values, weights, n, k, places, keys, <float*>places + room, places + 2 * room)
    else:
        kept = shortlist(values, NULL, n, k, places, keys, <float*>places + room, places + 2 * room)

    bound = cut_off(keys, kept, k, 0)
    for i in range(whole_blocks(kept)):
        margin = min(margin, <u32>keys[i] - <u32>bound)  # keys below the bound wrap around
    i = kept
    for _ in range(count_at_least(keys, kept, bound) - k):  # drop the ties that there is no room for
        i -= 1
        while keys[i] != bound:
            i -= 1
        keys[i] = LOWEST
    j = 0
    i = 0
    while i < kept:
        j += compress(places + j, places + i, mask_at_least(keys + i, bound))
        i += LANES
    memcpy(positions, places, k * sizeof(i32))
    return float_of_key(<i32>(<u32>bound + margin))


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


cdef void sort_between(u64* keys, intp n, intp first, intp k) noexcept nogil:
    """Of n distinct keys, put those of rank first..k - 1 in their places: a quicksort that skips the rest."""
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
            if first < below:
                sort_between(keys, below, first, below)
            keys, n, first, k = keys + below + 1, n - below - 1, first - below - 1, k - below - 1
    if k > 0:
        sort_few(keys, n)


def float_keys(const float[::1] values):
    """int32 keys that sort as the values do, and are equal where the values are."""
    cdef intp i
    result = np.empty(values.shape[0], np.int32)
    cdef i32[::1] keys = result
    with nogil:
        for i in range(values.shape[0]):
            keys[i] = order_key(values[i] + <float>0)  # adding 0 turns -0.0 into 0.0
    return result


def select_rows(const float[:, ::1] values, const float[::1] weights, i32[:, ::1] positions, float[::1] least):
    """For each row of `values * weights`: the positions of its largest entries, and the least of those."""
    cdef intp row, n = values.shape[1], k = positions.shape[1]
    require(1 <= k <= n, "positions must have at least one column, and no more than values")
    require(weights.shape[0] == n, "weights must have one entry per column of values")
    require(values.shape[0] == positions.shape[0] == least.shape[0],
            "positions and least must have one row per row of values")
    cdef Arena arena = Arena()
    cdef void* scratch = arena.take(scratch_bytes(n))
    with nogil:
        for row in range(values.shape[0]):
            least[row] = largest(&values[row, 0], &weights[0], n, k, &positions[row, 0], scratch)
