"""A query's k nearest rows so far. Of rows at the same distance, the lower comes first.

A few rows are kept in order, since moving all of them takes less time than the branches of a heap, which the CPU cannot
foresee. Many rows are kept in a heap, with the worst on top.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT64_MAX
from libc.string cimport memcpy

from sdrml_ext.simd cimport bits_float, float_bits, i32, i64, intp, u32, u64
from sdrml_ext.simd_search cimport middle_keys
from sdrml_ext.topk cimport sort_smallest

cdef enum:
    MOST_IN_ORDER = 192
    MOVED_AT_ONCE = 4  # keys, by `middle_keys`

cdef struct Nearest:
    float limit  # a row that is farther than this is of no interest
    intp n, k
    u64* keys  # room for k


cdef inline u64 key_of(float distance, intp row) noexcept nogil:
    """A distance is never negative, so its bits sort as it does, and so does the key, with or without a sign."""
    return <u64>float_bits(distance) << 32 | <u32>row


cdef inline float distance_of(u64 key) noexcept nogil:
    return bits_float(<i32>(key >> 32))


cdef inline u64 insert_in_order(Nearest* nearest, i64 key) noexcept nogil:
    """Each place takes the middle one of its own key, the key before it and the new key. Returns the worst key."""
    cdef i64* keys = <i64*>nearest.keys
    cdef i64 lowest[MOVED_AT_ONCE]
    cdef intp i
    if nearest.n < nearest.k:
        keys[nearest.n] = INT64_MAX
        nearest.n += 1
    cdef intp first = nearest.n
    cdef i64 worst = min(keys[first - 1], max(keys[first - 2], key) if first > 1 else key)
    if first <= MOVED_AT_ONCE:
        for i in range(first - 1, 0, -1):
            keys[i] = min(keys[i], max(keys[i - 1], key))
    else:
        middle_keys(lowest, keys + 1, key)  # beforehand, since the last of the other moves may overlap these
        while first > MOVED_AT_ONCE + 1:
            first -= MOVED_AT_ONCE
            middle_keys(keys + first, keys + first, key)
        memcpy(keys + 1, lowest, sizeof(lowest))
    keys[0] = min(keys[0], key)
    return worst


cdef inline u64 insert_in_heap(Nearest* nearest, u64 key) noexcept nogil:
    """Returns the worst key."""
    cdef u64* keys = nearest.keys
    cdef intp child, at = nearest.n
    if nearest.n < nearest.k:
        nearest.n += 1
        while at and keys[(at - 1) >> 1] < key:
            keys[at] = keys[(at - 1) >> 1]
            at = (at - 1) >> 1
        keys[at] = key
    elif key < keys[0]:
        at = 0
        while 2 * at + 1 < nearest.k:
            child = 2 * at + 1
            child += keys[min(child + 1, nearest.k - 1)] > keys[child]
            if keys[child] < key:
                break
            keys[at] = keys[child]
            at = child
        keys[at] = key
    return keys[0]


cdef inline void offer(Nearest* nearest, float distance, intp row) noexcept nogil:
    """Take a row in if it is one of the k nearest."""
    if not distance <= nearest.limit:
        return
    cdef u64 key = key_of(distance, row)
    cdef u64 worst = insert_in_order(nearest, key) if nearest.k <= MOST_IN_ORDER else insert_in_heap(nearest, key)
    if nearest.n == nearest.k:
        nearest.limit = distance_of(worst)


cdef inline void write_nearest(Nearest* nearest, i32* rows, float* distances) noexcept nogil:
    """Write k rows, nearest first, padded with row -1 at an infinite distance. No more can be offered afterwards."""
    cdef intp i
    if nearest.k > MOST_IN_ORDER:
        sort_smallest(nearest.keys, nearest.n, nearest.n)
    for i in range(nearest.k):
        rows[i] = <i32>nearest.keys[i] if i < nearest.n else -1
        distances[i] = distance_of(nearest.keys[i]) if i < nearest.n else INFINITY
