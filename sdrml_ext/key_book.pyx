"""The keys of a memory: their order of age, and the row of the store that each one names.

Keys whose items are equal name the same row, and are called twins. Each key has a numbered slot, and the slots are
linked in rings, oldest first: one ring of all keys, and one of each row's twins. With the keys a, b, c and d added in
that order, and c's item equal to a's:

    slot       0  1  2  3        all keys      0 -> 1 -> 2 -> 3
    key        a  b  c  d        row 0's keys  0 -> 2
    row        0  1  0  2        row 1's keys  1
"""

cimport cython

from sdrml_ext.simd cimport i32, i64, intp, require, u64

import sys

import numpy as np

cdef enum:
    NO_SLOT = -1
    PART_BITS = 6
    # The columns of `slots`. A ring has two, for the slot before and the slot after.
    BY_AGE = 0
    BY_ROW = 2
    ROW = 4
    N_COLUMNS = 5


def grown(array, intp n_rows, int filler):
    """A copy with more rows. Zeros take no memory until they are written."""
    bigger = np.zeros((n_rows, *array.shape[1:]), np.int32)
    bigger[:len(array)] = array
    if filler:
        bigger[len(array):] = filler
    return bigger


@cython.final
cdef class KeyBook:
    """Keys are str or int, as `as_keys` gives them."""

    cdef list parts  # dicts from key to slot. A dict pauses to grow, so the keys are spread over many small ones.
    cdef intp n_keys
    cdef list key_of  # by slot; None where it is free
    cdef list free_slots
    cdef i32[:, ::1] slots
    cdef i32[::1] oldest_of_row
    cdef i32 oldest
    cdef public bint all_int64  # whether every key ever placed fits int64

    def __cinit__(self):
        self.parts = [{} for _ in range(1 << PART_BITS)]
        self.key_of, self.free_slots, self.oldest, self.all_int64 = [], [], NO_SLOT, True
        self.slots, self.oldest_of_row = np.zeros((0, N_COLUMNS), np.int32), np.zeros(0, np.int32)

    def __len__(self):
        return self.n_keys

    def __contains__(self, key):
        return key in self.part_of(key)

    @property
    def nbytes(self):
        containers = sum(map(sys.getsizeof, (*self.parts, self.key_of, self.free_slots)))
        entries = sum([sum(map(sys.getsizeof, part)) for part in self.parts]) + self.n_keys * sys.getsizeof(2**30)
        return containers + entries + self.slots[:len(self.key_of)].nbytes + self.oldest_of_row.nbytes

    def oldest_keys(self, intp n):
        """The n oldest keys, oldest first."""
        cdef list keys = []
        cdef i32 slot = self.oldest
        for _ in range(min(n, self.n_keys)):
            keys.append(self.key_of[slot])
            slot = self.slots[slot, BY_AGE + 1]
        return keys

    def rows_of(self, list keys):
        """Each key's int32 row, or -1 if it is not held."""
        result = np.empty(len(keys), np.int32)
        cdef i32[::1] rows = result
        cdef intp i
        for i in range(len(keys)):
            slot = self.part_of(keys[i]).get(keys[i])
            rows[i] = -1 if slot is None else self.slots[<intp>slot, ROW]
        return result

    def reserve(self, intp n_more_keys, intp n_rows):
        """Make room, so that `place` need not allocate."""
        if self.n_keys + n_more_keys > self.slots.shape[0]:
            self.slots = grown(np.asarray(self.slots), 2 * (self.n_keys + n_more_keys), 0)
        if n_rows > self.oldest_of_row.shape[0]:
            self.oldest_of_row = grown(np.asarray(self.oldest_of_row), n_rows * 7 // 4, NO_SLOT)

    def place(self, list keys, const i32[::1] rows, intp capacity):
        """Make each key in turn the newest, with its row, and push out the oldest keys beyond `capacity`.

        Returns the keys that were pushed out, and the ascending int32 rows that are left with no key.
        """
        cdef intp i
        cdef list evicted = [], vacated = []
        require(len(keys) == rows.shape[0], "each key needs one row")
        require(self.n_keys + len(keys) <= self.slots.shape[0], "room for the keys must be reserved")
        for i in range(rows.shape[0]):
            require(0 <= rows[i] < self.oldest_of_row.shape[0], "room for the rows must be reserved")
        for i in range(len(keys)):
            self.take_out(keys[i], vacated)
            self.put_in(keys[i], rows[i])
            if self.n_keys > capacity:
                evicted.append(self.key_of[self.oldest])
                self.take_out(self.key_of[self.oldest], vacated)
        return evicted, self.still_vacant(vacated)

    def remove(self, list keys):
        """Forget those of the keys that are held. Returns the ascending int32 rows that are left with no key."""
        cdef list vacated = []
        for key in keys:
            self.take_out(key, vacated)
        return self.still_vacant(vacated)

    def name(self, const i32[::1] rows, const float[::1] similarities, intp k, intp n_queries, ends=None):
        """Turn each query's rows into at most k keys, twins oldest first. Returns (ends, keys, similarities).

        Query i has rows[ends[i]:ends[i + 1]], in which -1 is padding. With no `ends`, all have equally many.
        """
        cdef const i64[::1] row_ends = ends
        cdef intp query, i, n_own, first, stop, width = rows.shape[0] // max(n_queries, 1)
        cdef i32 slot
        cdef list keys = [], sources = []
        require(rows.shape[0] == similarities.shape[0], "each row needs one similarity")
        require(n_queries >= 0 and (ends is None or row_ends.shape[0] == n_queries + 1), "each query needs an end")
        key_ends_array = np.zeros(n_queries + 1, np.int64)
        cdef i64[::1] key_ends = key_ends_array
        for query in range(n_queries):
            first = query * width if ends is None else row_ends[query]
            stop = first + width if ends is None else row_ends[query + 1]
            require(0 <= first and stop <= rows.shape[0], "a query's rows must exist")
            n_own = 0
            for i in range(first, stop):
                slot = self.oldest_of_row[rows[i]] if 0 <= rows[i] < self.oldest_of_row.shape[0] else NO_SLOT
                while slot != NO_SLOT and n_own < k:
                    keys.append(self.key_of[slot])
                    sources.append(similarities[i])
                    n_own += 1
                    slot = self.slots[slot, BY_ROW + 1]
                    if slot == self.oldest_of_row[rows[i]]:
                        break
            key_ends[query + 1] = len(keys)
        return key_ends_array, np.array(keys, np.int64 if self.all_int64 else object), np.array(sources, np.float32)

    cdef inline dict part_of(self, key):
        """Runs of 256 whole numbers stay together, since keys are often counted up."""
        return <dict>self.parts[(<u64>hash(key) >> 8) * <u64>0x9E3779B97F4A7C15ULL >> (64 - PART_BITS)]

    cdef int put_in(self, key, i32 row) except -1:
        cdef i32 slot
        if self.free_slots:
            slot = self.free_slots.pop()
            self.key_of[slot] = key
        else:
            slot = len(self.key_of)
            self.key_of.append(key)
        self.part_of(key)[key] = slot
        self.n_keys += 1
        self.all_int64 = self.all_int64 and type(key) is int and key <= 9223372036854775807
        self.slots[slot, ROW] = row
        self.join(slot, BY_AGE, &self.oldest)
        self.join(slot, BY_ROW, &self.oldest_of_row[row])
        return 0

    cdef int take_out(self, key, list vacated) except -1:
        held = self.part_of(key).pop(key, None)
        if held is None:
            return 0
        cdef i32 slot = held, row = self.slots[slot, ROW]
        self.leave(slot, BY_AGE, &self.oldest)
        self.leave(slot, BY_ROW, &self.oldest_of_row[row])
        self.key_of[slot] = None
        self.n_keys -= 1
        self.free_slots.append(held)
        if self.oldest_of_row[row] == NO_SLOT:
            vacated.append(row)
        return 0

    cdef inline void join(self, i32 slot, intp ring, i32* oldest) noexcept:
        """Make a slot the newest of a ring, which is the place just before its oldest."""
        if oldest[0] == NO_SLOT:
            oldest[0] = self.slots[slot, ring] = slot
        cdef i32 newest = self.slots[oldest[0], ring]
        self.slots[slot, ring], self.slots[slot, ring + 1] = newest, oldest[0]
        self.slots[newest, ring + 1] = self.slots[oldest[0], ring] = slot

    cdef inline void leave(self, i32 slot, intp ring, i32* oldest) noexcept:
        cdef i32 before = self.slots[slot, ring], after = self.slots[slot, ring + 1]
        self.slots[before, ring + 1], self.slots[after, ring] = after, before
        if oldest[0] == slot:
            oldest[0] = NO_SLOT if after == slot else after

    cdef object still_vacant(self, list rows):
        """A row may have been left and taken again within one call."""
        return np.array(sorted({row for row in rows if self.oldest_of_row[<intp>row] == NO_SLOT}), np.int32)
