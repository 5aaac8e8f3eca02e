"""Which rows of a store are in use, and which row holds an item with a given fingerprint."""

cimport cython

from sdrml_ext.bitmaps cimport BLOCK_ROWS, WORD_ROWS, has_row, row_bit
from sdrml_ext.simd cimport i32, intp, mix32, prefetch, require, u32, u64

import numpy as np

cdef enum:
    NO_ROW = -1
    AHEAD = 8  # items between a prefetch and its use
    MIN_ROOM = 64


@cython.final
cdef class RowTable:
    """Gives each distinct fingerprint the lowest free row. The rows that hash to one bucket form a chain.

    `fingerprints` has one entry for each row that was ever used, and `rows` lists those that are in use.
    """

    cdef readonly intp n_rows  # no row from here on has ever been used
    cdef readonly intp n_held
    cdef readonly object held  # the uint32 bitmap of the rows in use, in whole blocks
    cdef u32[::1] held_words
    cdef u64[::1] fingerprint_of
    cdef i32[::1] first_in_bucket, next_in_bucket
    cdef intp lowest_free  # no row below it is free

    def __cinit__(self, const u64[::1] fingerprints, const i32[::1] rows):
        cdef intp i
        self.n_rows, self.fingerprint_of = fingerprints.shape[0], np.array(fingerprints)
        self.held = np.zeros(0, np.uint32)
        self.grow(self.n_rows)
        for i in range(rows.shape[0]):
            require(0 <= rows[i] < self.n_rows, "each row must have a fingerprint")
            if not has_row(&self.held_words[0], rows[i]):
                self.hold(rows[i])

    @property
    def fingerprints(self):
        return np.asarray(self.fingerprint_of[:self.n_rows])

    @property
    def nbytes(self):
        return self.held.nbytes + self.fingerprint_of.nbytes + self.first_in_bucket.nbytes + self.next_in_bucket.nbytes

    def assign(self, const u64[::1] fingerprints):
        """Each fingerprint's int32 row, and the int32 positions of those that took a free one."""
        cdef intp i, row, n = fingerprints.shape[0], n_new = 0
        if self.n_held + n > self.fingerprint_of.shape[0]:
            self.grow(self.n_held + n)
        rows_array, new_array = np.empty(n, np.int32), np.empty(n, np.int32)
        cdef i32[::1] rows = rows_array, new = new_array
        for i in range(n):
            prefetch(self.bucket(fingerprints[min(i + AHEAD, n - 1)]))
            row = self.bucket(fingerprints[i])[0]
            while row != NO_ROW and self.fingerprint_of[row] != fingerprints[i]:
                row = self.next_in_bucket[row]
            if row == NO_ROW:
                row = self.free_row()
                self.fingerprint_of[row] = fingerprints[i]
                self.hold(row)
                new[n_new] = <i32>i
                n_new += 1
            rows[i] = <i32>row
        return rows_array, new_array[:n_new]

    def release(self, const i32[::1] rows):
        """Free distinct rows that are in use."""
        cdef intp i, row
        cdef i32* link
        for i in range(rows.shape[0]):
            row = rows[i]
            require(0 <= row < self.n_rows and has_row(&self.held_words[0], row), "a released row must be in use")
            link = self.bucket(self.fingerprint_of[row])
            while link[0] != row:
                link = &self.next_in_bucket[link[0]]
            link[0] = self.next_in_bucket[row]
            self.held_words[row // WORD_ROWS] &= ~row_bit(row)
            self.fingerprint_of[row] = 0
            self.n_held, self.lowest_free = self.n_held - 1, min(self.lowest_free, row)

    cdef inline i32* bucket(self, u64 fingerprint) noexcept:
        cdef u32 mixed = mix32(<u32>fingerprint ^ <u32>(fingerprint >> 32))
        return &self.first_in_bucket[<u64>mixed * self.first_in_bucket.shape[0] >> 32]

    cdef inline void link(self, intp row) noexcept:
        cdef i32* first = self.bucket(self.fingerprint_of[row])
        self.next_in_bucket[row] = first[0]
        first[0] = <i32>row

    cdef inline void hold(self, intp row) noexcept:
        self.link(row)
        self.held_words[row // WORD_ROWS] |= row_bit(row)
        self.n_held, self.n_rows = self.n_held + 1, max(self.n_rows, row + 1)

    cdef inline intp free_row(self) noexcept:
        if self.n_held == self.n_rows:
            self.lowest_free = self.n_rows
        while has_row(&self.held_words[0], self.lowest_free):
            if self.held_words[self.lowest_free // WORD_ROWS] == <u32>0xFFFFFFFFU:
                self.lowest_free += WORD_ROWS - self.lowest_free % WORD_ROWS
            else:
                self.lowest_free += 1
        return self.lowest_free

    cdef int grow(self, intp wanted) except -1:
        """Make room for half as many rows again. All is allocated first, so that a failure changes nothing."""
        require(wanted < 2147483647, "a memory holds fewer than 2**31 distinct items")
        cdef intp row, room = min(max(wanted + wanted // 2, <intp>MIN_ROOM), 2147483647)
        fingerprints = np.zeros(room, np.uint64)
        links = np.full(room, NO_ROW, np.int32), np.zeros(room, np.int32)
        held = np.zeros((room // BLOCK_ROWS + 1) * (BLOCK_ROWS // WORD_ROWS), np.uint32)
        fingerprints[:self.n_rows], held[:len(self.held)] = self.fingerprints, self.held
        self.held, self.held_words, self.fingerprint_of = held, held, fingerprints
        self.first_in_bucket, self.next_in_bucket = links
        for row in range(self.n_rows):
            if has_row(&self.held_words[0], row):
                self.link(row)
        return 0
