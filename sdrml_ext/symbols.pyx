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
from sdrml_ext.simd cimport i32, i64, intp, mix32, require, u8, u32
from sdrml_ext.slots cimport longest_row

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

    cdef i32[::1] bits, owners, older  # per entry: its bit, its symbol, and the entry before it in its bucket
    cdef i32[::1] newest  # per bucket; their number is a power of 2
    cdef i32[::1] starts, families  # per symbol
    cdef intp sdr_size
    cdef readonly intp n_symbols, n_families, longest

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

    def family_of(self, const i32[::1] symbols):
        """Return each symbol's family. Negative numbers stay as they are."""
        result = np.empty(symbols.shape[0], np.int32)
        cdef i32[::1] out = result
        cdef intp i
        for i in range(symbols.shape[0]):
            require(symbols[i] < self.n_symbols, "there is no such symbol")
            out[i] = symbols[i] if symbols[i] < 0 else self.families[symbols[i]]
        return result

    def spell(self, const i32[::1] symbols, intp width):
        """Return the first `width` bits of each symbol, padded with -1. A negative symbol has no bits."""
        result = np.empty((symbols.shape[0], width), np.int32)
        cdef i32[:, ::1] out = result
        cdef intp i, j, length
        for i in range(symbols.shape[0]):
            require(symbols[i] < self.n_symbols, "there is no such symbol")
            length = 0 if symbols[i] < 0 else self.length_of(symbols[i])
            for j in range(width):
                out[i, j] = self.bits[self.starts[symbols[i]] + j] if j < length else -1
        return result

    def identify(self, const i32[::1] bits, const i64[::1] offsets, i32[::1] symbols, u8[::1] is_exact, bint add):
        """Write each code's symbol, and whether it was known bit for bit.

        An unknown code becomes a new symbol if `add` is set. Otherwise it gets the nearest symbol, or -1.
        """
        cdef intp row, length, n_codes = offsets.shape[0] - 1
        require(symbols.shape[0] == n_codes == is_exact.shape[0], "symbols and is_exact must have an entry per code")
        cdef Arena arena = Arena()
        cdef i32* scratch = <i32*>arena.take(longest_row(offsets) * sizeof(i32))
        cdef u8* is_on = <u8*>arena.take(self.sdr_size)
        cdef const i32* code
        memset(is_on, 0, self.sdr_size)
        with nogil:
            for row in range(n_codes):
                length = offsets[row + 1] - offsets[row]
                code = ascending(&bits[0] + offsets[row], length, scratch)
                symbols[row] = self.find_exact(code, length)
                is_exact[row] = symbols[row] != NONE
                if is_exact[row] or length == 0:
                    continue
                symbols[row] = self.find_nearest(code, length, is_on, add)
                if add:
                    symbols[row] = self.append(code, length, symbols[row])

    cdef inline intp length_of(self, i32 symbol) noexcept nogil:
        return self.starts[symbol + 1] - self.starts[symbol]

    cdef inline i32* bucket(self, const i32* bits, intp n) noexcept nogil:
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

    cdef i32 find_nearest(self, const i32* code, intp length, u8* is_on, bint among_families) noexcept nogil:
        """The symbol or family that is most like a code, if they share at least half. Ties go to the oldest."""
        cdef intp i, j, n_compared
        cdef i32 entry, symbol, best = NONE
        cdef i32 pair[2]
        cdef double likeness, best_likeness = 0.5
        for i in range(length):
            is_on[code[i]] = 1
        for i in range(length):
            for j in range(i + 1, min(i + 1 + REACH, length)):
                pair[0], pair[1] = code[i], code[j]
                entry, n_compared = self.bucket(pair, 2)[0], 0
                while entry != NONE and n_compared < MOST_PER_PAIR:
                    if self.is_filed_under(entry, pair):
                        n_compared += 1
                        symbol = self.families[self.owners[entry]] if among_families else self.owners[entry]
                        likeness = 0 if symbol == best else self.likeness(symbol, is_on, length)
                        if likeness > best_likeness or (likeness == best_likeness and (best == NONE or symbol < best)):
                            best, best_likeness = symbol, likeness
                    entry = self.older[entry]
        for i in range(length):
            is_on[code[i]] = 0
        return best

    cdef inline bint is_filed_under(self, i32 entry, const i32* pair) noexcept nogil:
        if self.bits[entry] != pair[0] or entry + 1 == self.starts[self.owners[entry] + 1]:
            return False
        return self.bits[entry + 1] == pair[1]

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
