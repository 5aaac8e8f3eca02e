"""A query's k nearest rows so far. Of rows at the same distance, the lower comes first."""

from libc.math cimport INFINITY

from sdrml_ext.simd cimport bits_float, float_bits, i32, intp, u64
from sdrml_ext.topk cimport best_first, item_of, score_of, sort_smallest

cdef struct Nearest:
    float limit  # a row that is farther than this is of no interest
    intp n, k
    u64* keys  # a heap with the worst row on top; room for k


cdef inline float distance_of(u64 key) noexcept nogil:
    return bits_float(-score_of(key))


cdef inline void offer(Nearest* nearest, float distance, intp row) noexcept nogil:
    """Take a row in if it is one of the k nearest. A distance is never negative, so its bits sort as it does."""
    if not distance <= nearest.limit:
        return
    cdef u64 key = best_first(-float_bits(distance), row)
    cdef u64* keys = nearest.keys
    cdef intp child, at = nearest.n
    if nearest.n < nearest.k:
        nearest.n += 1
        while at and keys[(at - 1) >> 1] < key:
            keys[at] = keys[(at - 1) >> 1]
            at = (at - 1) >> 1
    elif key < keys[0]:
        at = 0
        while 2 * at + 1 < nearest.k:
            child = 2 * at + 1
            child += keys[min(child + 1, nearest.k - 1)] > keys[child]
            if keys[child] < key:
                break
            keys[at] = keys[child]
            at = child
    else:
        return
    keys[at] = key
    if nearest.n == nearest.k:
        nearest.limit = distance_of(keys[0])


cdef inline void write_nearest(Nearest* nearest, i32* rows, float* distances) noexcept nogil:
    """Write k rows, nearest first, padded with row -1 at an infinite distance. This uses up the heap."""
    cdef intp i
    sort_smallest(nearest.keys, nearest.n, nearest.n)
    for i in range(nearest.k):
        rows[i] = <i32>item_of(nearest.keys[i]) if i < nearest.n else -1
        distances[i] = distance_of(nearest.keys[i]) if i < nearest.n else INFINITY
