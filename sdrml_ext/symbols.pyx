"""Number the distinct codes of a SequenceMemory, and find the one that a noisy code stands for.

A symbol is filed under each pair of neighbouring bits in its code, and once under the whole code. That is one entry per
bit, so entry e belongs to `bits[e]`. The code 3 8 20 41 is filed under (3, 8), (8, 20), (20, 41) and (3, 8, 20, 41).
The noisy cue 3 8 15 20 looks up (3, 8), (3, 15), (3, 20), (8, 15) and so on, and compares itself with what it finds.

Symbols that are alike form a family, which is named after its first member. All codes must have passed
`codes.copy_checked`.
"""

cimport cython
from libc.string cimport memcmp, memcpy, memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.ascending cimport ascending
from sdrml_ext.codes cimport FEW_CODES
from sdrml_ext.simd cimport i32, i64, intp, mix32, prefetch, require, u8, u32

import numpy as np

cdef enum:
    NONE = -1
    REACH = 4  # a cue pairs each bit with this many of the next, since wrong bits may have come between neighbours
    MOST_PER_PAIR = 32  # only the newest symbols under a pair are compared, which bounds the time of a look-up
    FIRST_ROOM = 256
    MOST_ENTRIES = 1 << 30


cdef inline u32 hash_bits(const i32* bits, intp n) noexcept nogil:
    cdef u32 mixed = 0
    cdef intp i
    for i in range(n):
        mixed = (mixed + <u32>bits[i] + 1) * <u32>0x9E3779B1U
    return mix32(mixed)


@cython.final
cdef class Symbols:
    """The codes seen so far, numbered from 0 in order of their first appearance."""

    def __init__(self, intp sdr_size):
        self.sdr_size = sdr_size
        self.bits, self.starts, self.families = np.zeros(1, np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
        self.grow(FIRST_ROOM)

    @property
    def nbytes(self):
        return 6 * self.bits.nbytes  # all six arrays have one length

    def codes(self):
        """Return copies of the bits of all symbols, end to end, and of their offsets."""
        offsets = np.array(self.starts[:self.n_symbols + 1], np.int64)
        return np.array(self.bits)[:offsets[self.n_symbols]], offsets

    cdef i32 family_of(self, i32 symbol) noexcept nogil:
        """Negative numbers stay as they are."""
        return symbol if symbol < 0 else self.families[symbol]

    cdef void spell(self, i32 symbol, i32* code, intp width) noexcept nogil:
        """Write the first `width` bits of a symbol, padded with -1. A negative symbol has no bits."""
        cdef intp j, length = 0 if symbol < 0 else min(self.length_of(symbol), width)
        if length:
            memcpy(code, &self.bits[self.starts[symbol]], length * sizeof(i32))
        for j in range(length, width):
            code[j] = -1

    cdef int identify(self, const i32* bits, const i64* offsets, intp n_codes, i32* symbols, i32* is_exact,
                      bint add) except -1:
        """Write each code's symbol, and whether it was known bit for bit.

        An unknown code becomes a new symbol if `add` is set. Otherwise it gets the nearest symbol, or -1.
        """
        cdef intp row = 0
        if n_codes <= FEW_CODES:  # most are known as they are, and then need no scratch memory
            while row < n_codes:
                symbols[row] = self.find_exact(bits + offsets[row], offsets[row + 1] - offsets[row])
                if symbols[row] == NONE:
                    break
                is_exact[row] = True
                row += 1
            if row == n_codes:
                return 0
        cdef intp length, longest = 0
        for row in range(n_codes):
            longest = max(longest, offsets[row + 1] - offsets[row])
        cdef Arena arena = Arena()
        cdef i32* scratch = <i32*>arena.take(longest * sizeof(i32))
        cdef const i32* code
        cdef Search search
        search.is_on = <u8*>arena.take(self.sdr_size)
        search.walks = <Walk*>arena.take(REACH * longest * sizeof(Walk))
        search.found = <i32*>arena.take(REACH * longest * sizeof(i32))
        memset(search.is_on, 0, self.sdr_size)
        with nogil:
            for row in range(n_codes):
                length = offsets[row + 1] - offsets[row]
                code = ascending(bits + offsets[row], length, scratch)
                symbols[row] = self.find_exact(code, length)
                is_exact[row] = symbols[row] != NONE
                if is_exact[row] or length == 0:
                    continue
                symbols[row] = self.find_nearest(code, length, add, search)
                if add:
                    symbols[row] = self.append(code, length, symbols[row])
        return 0

    cdef intp length_of(self, i32 symbol) noexcept nogil:
        return self.starts[symbol + 1] - self.starts[symbol]

    cdef i32* bucket(self, const i32* bits, intp n) noexcept nogil:
        return &self.newest[hash_bits(bits, n) & (self.newest.shape[0] - 1)]

    cdef i32 find_exact(self, const i32* code, intp length) noexcept nogil:
        cdef i32 symbol, entry = self.bucket(code, length)[0]
        while entry != NONE:
            symbol = self.owners[entry]
            if self.length_of(symbol) == length:
                if memcmp(&self.bits[self.starts[symbol]], code, length * sizeof(i32)) == 0:
                    return symbol
            entry = self.older[entry]
        return NONE

    cdef double likeness(self, i32 symbol, const u8* is_on, intp length) noexcept nogil:
        """The bits that a symbol shares with a code, as a share of the longer of the two."""
        cdef intp entry, shared = 0
        for entry in range(self.starts[symbol], self.starts[symbol + 1]):
            shared += is_on[self.bits[entry]]
        return <double>shared / max(length, self.length_of(symbol))

    cdef i32 find_nearest(self, const i32* code, intp length, bint among_families, Search search) noexcept nogil:
        """The symbol or family that is most like a code, if they share at least half. Ties go to the oldest.

        All the buckets are walked in step, and each stage fetches for the next, so that their cache misses overlap.
        """
        cdef intp i, j, n_found, n_walks = 0
        cdef i32 symbol, best = NONE
        cdef double likeness, best_likeness = 0.5
        for i in range(length):
            search.is_on[code[i]] = 1
            for j in range(i + 1, min(i + 1 + REACH, length)):
                search.walks[n_walks].pair[0], search.walks[n_walks].pair[1] = code[i], code[j]
                search.walks[n_walks].entry = self.bucket(search.walks[n_walks].pair, 2)[0]
                search.walks[n_walks].n_found = 0
                n_walks += search.walks[n_walks].entry != NONE
        while n_walks:
            n_found = self.step(search.walks, &n_walks, search.found)
            if among_families:
                for i in range(n_found):
                    search.found[i] = self.families[search.found[i]]
            for i in range(n_found):
                prefetch(&self.bits[self.starts[search.found[i]]])
                prefetch(&self.bits[self.starts[search.found[i] + 1] - 1])
            for i in range(n_found):
                symbol = search.found[i]
                likeness = 0 if symbol == best else self.likeness(symbol, search.is_on, length)
                if likeness > best_likeness or (likeness == best_likeness and (best == NONE or symbol < best)):
                    best, best_likeness = symbol, likeness
        for i in range(length):
            search.is_on[code[i]] = 0
        return best

    cdef intp step(self, Walk* walks, intp* n_walks, i32* found) noexcept nogil:
        """Take one entry in each walk, and drop the walks that end. Lists and counts the symbols that were found."""
        cdef intp i, n_found = 0, n_left = 0
        cdef Walk walk
        cdef bint has_pair
        for i in range(n_walks[0]):
            prefetch(&self.bits[walks[i].entry])
            prefetch(&self.owners[walks[i].entry])
            prefetch(&self.older[walks[i].entry])
        for i in range(n_walks[0]):
            walk = walks[i]
            has_pair = (self.bits[walk.entry] == walk.pair[0]) & (self.bits[walk.entry + 1] == walk.pair[1])
            found[n_found] = self.owners[walk.entry]
            n_found += has_pair
            walk.n_found += has_pair
            walk.entry = self.older[walk.entry]
            walks[n_left] = walk
            n_left += (walk.entry != NONE) & (walk.n_found < MOST_PER_PAIR)
        n_walks[0] = n_left
        return n_found

    cdef i32 append(self, const i32* code, intp length, i32 family) except -1 nogil:
        cdef i32 symbol = self.n_symbols
        cdef intp first = self.starts[symbol]
        if first + length >= self.bits.shape[0]:
            with gil:
                self.grow(first + length + 1)
        memcpy(&self.bits[first], code, length * sizeof(i32))
        self.starts[symbol + 1] = first + length
        self.families[symbol] = symbol if family == NONE else family
        self.file(symbol)
        self.n_symbols += 1
        self.n_families += family == NONE
        self.longest = max(self.longest, length)
        return symbol

    cdef void file(self, i32 symbol) noexcept nogil:
        cdef i32 entry, first = self.starts[symbol], last = self.starts[symbol + 1] - 1
        cdef i32* bucket
        for entry in range(first, last + 1):
            if entry < last:
                bucket = self.bucket(&self.bits[entry], 2)
            else:
                bucket = self.bucket(&self.bits[first], self.length_of(symbol))
            self.owners[entry], self.older[entry] = symbol, bucket[0]
            bucket[0] = entry

    cdef int grow(self, intp n_entries) except -1:
        """Make room for at least `n_entries`, and file every symbol again. If that fails, nothing has changed."""
        cdef intp symbol, room = FIRST_ROOM
        require(n_entries <= MOST_ENTRIES, "the distinct codes of a SequenceMemory may have 2**30 ON bits in all")
        while room < n_entries:
            room *= 2
        bits, owners, older, starts, families = np.zeros((5, room), np.int32)
        newest = np.full(room, NONE, np.int32)
        bits[:self.bits.shape[0]] = self.bits
        starts[:self.n_symbols + 1] = self.starts[:self.n_symbols + 1]
        families[:self.n_symbols + 1] = self.families[:self.n_symbols + 1]
        self.bits, self.owners, self.older, self.starts, self.families = bits, owners, older, starts, families
        self.newest = newest
        for symbol in range(self.n_symbols):
            self.file(symbol)
        return 0
