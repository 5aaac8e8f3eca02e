"""The spatial pooler: columns compete by their overlap with the input, and the winners learn."""

cimport cython
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.linalg cimport nonzeros
from sdrml_ext.rows cimport Rows
from sdrml_ext.simd cimport (
    bits_float, exp32, float_bits, flush_subnormals, i32, i64, intp, prefetch, require, restore_subnormals, u8, u32, vu,
)
from sdrml_ext.topk cimport largest, scratch_bytes

import numpy as np

cdef enum:
    WORDS = 16
    BLOCK = 32 * WORDS  # columns; column c of a block is bit c // WORDS of word c % WORDS

cdef struct Settings:
    intp n_winners
    float density, stimulus_threshold, increment, decrement, connected, boost_strength, period, min_overlap_share

cdef struct Work:
    float* input  # 1 where ON
    i32* on
    float* values
    i32* counts
    float* overlaps
    float* changes
    void* selection


cdef inline void count_bits(const u32* wires, const i32* on, intp n_on, i32* counts, int n_digits) noexcept nogil:
    """For each of a block's columns, count the ON inputs that are wired to it.

    The counts are kept as binary digits across words, so one operation serves every bit of a vector.
    Inputs are added two at a time; on[n_on] must have no wires.
    """
    cdef vu digits[16]
    cdef vu a, b, carry, count
    cdef intp i, part, word
    cdef int digit, bit
    for part in range(<intp>(WORDS * sizeof(u32) // sizeof(vu))):
        word = part * sizeof(vu) // sizeof(u32)
        memset(digits, 0, n_digits * sizeof(vu))
        for i in range(0, n_on, 2):
            a = (<const vu*>(wires + <intp>on[i] * WORDS + word))[0]
            b = (<const vu*>(wires + <intp>on[i + 1] * WORDS + word))[0]
            carry = (a & b) | (digits[0] & (a ^ b))
            digits[0] ^= a ^ b
            for digit in range(1, n_digits):
                digits[digit] ^= carry
                carry &= ~digits[digit]
        for bit in range(32):
            count = digits[0] >> bit & 1
            for digit in range(1, n_digits):
                count |= (digits[digit] >> bit & 1) << digit
            (<vu*>(counts + bit * WORDS + word))[0] = count


@cython.final
cdef class Pooler:
    """Works in place on a pooler's arrays. Column c has sizes[c] synapses, the first of its row.

    `activity` has three rows: each column's win rate, overlap rate and boost.
    """

    cdef Arena arena
    cdef Settings settings
    cdef const i32[:, ::1] sources
    cdef const i32[::1] sizes
    cdef const float[:, ::1] permanences
    cdef const float[:, ::1] activity
    cdef object arrays
    cdef intp n_inputs, n_columns, pool
    cdef intp n_blocks
    cdef u32* wires  # (n_blocks, n_inputs + 1, WORDS): a bit for each connection. The extra input has none.
    cdef i32* n_connected  # per column
    cdef u8* saturated  # per column: all its permanences are 1

    def __cinit__(self, Settings settings, intp n_inputs, sources, sizes, permanences, activity):
        self.arena, self.settings, self.n_inputs, self.arrays = Arena(), settings, n_inputs, (permanences, activity)
        self.sources, self.sizes, self.permanences, self.activity = sources, sizes, permanences, activity
        self.n_columns, self.pool = sources.shape
        cdef intp c, j
        require(permanences.shape == sources.shape, "permanences must have the shape of sources")
        require(len(sizes) == self.n_columns, "sizes must have one entry per column")
        require(activity.shape == (3, self.n_columns), "activity must have the shape (3, n_columns)")
        require(1 <= settings.n_winners <= self.n_columns, "the number of winners must be in 1..n_columns")
        require(self.n_columns < 2147483647, "a pooler must have fewer than 2,147,483,647 columns")
        require(0 < self.pool < 65536, "a column must have room for 1 to 65,535 synapses")
        require(self.pool % 8 == 0, "the rows of sources must be padded to a multiple of 8 synapses")
        require(0 < n_inputs < 2147483647, "n_inputs must be in 1..2,147,483,646")
        require(settings.connected >= 0.01, "the permanence at which a synapse connects must be 0.01 or more")
        self.n_blocks = (self.n_columns + BLOCK - 1) // BLOCK
        self.wires = <u32*>self.arena.take(self.n_blocks * (n_inputs + 1) * WORDS * sizeof(u32))
        self.n_connected = <i32*>self.arena.take(self.n_columns * sizeof(i32))
        self.saturated = <u8*>self.arena.take(self.n_columns)
        memset(self.wires, 0, self.n_blocks * (n_inputs + 1) * WORDS * sizeof(u32))
        for c in range(self.n_columns):
            require(0 <= self.sizes[c] <= self.pool, "every size must be from 0 to the length of a row of sources")
            self.n_connected[c] = self.saturated[c] = 0
            for j in range(self.pool):
                require(0 <= self.sources[c, j] < n_inputs, "every source must be in 0..n_inputs - 1")
                require(0 <= self.permanences[c, j] <= 1, "every permanence must be between 0 and 1")
                if j < self.sizes[c] and self.permanences[c, j] >= settings.connected:
                    self.flip(c, j, 1)

    cdef inline void flip(self, intp c, intp j, i32 change) noexcept nogil:
        """Connect (+1) or disconnect (-1) a synapse."""
        self.wires[(c // BLOCK * (self.n_inputs + 1) + self.sources[c, j]) * WORDS + c % WORDS] ^= <u32>1 << (
            c % BLOCK // WORDS
        )
        self.n_connected[c] += change

    cdef void adapt(self, intp c, float* changes) noexcept nogil:
        """Add `changes` to a column's permanences, within [0, 1]. `changes` is overwritten."""
        cdef intp j, n = self.sizes[c]
        cdef float* permanences = <float*>&self.permanences[c, 0]
        cdef float new, connected = self.settings.connected
        cdef i32 crossed = 0, full = 1
        for j in range(self.pool):
            new = min(max(permanences[j] + changes[j], <float>0), <float>1) * (<i32>j < <i32>n)
            crossed |= (new >= connected) != (permanences[j] >= connected)
            full &= (new == 1) | (<i32>j >= <i32>n)
            changes[j], permanences[j] = permanences[j], new
        self.saturated[c] = <u8>full
        if crossed:
            for j in range(n):
                if (changes[j] >= connected) != (permanences[j] >= connected):
                    self.flip(c, j, 1 if permanences[j] >= connected else -1)

    cdef void bump(self, intp c, float* changes) noexcept nogil:
        cdef intp j
        for j in range(self.pool):
            changes[j] = self.settings.connected / 10
        self.adapt(c, changes)

    cdef void make_able(self, intp c, float* changes) noexcept nogil:
        """Raise a column until it has the connections to reach the stimulus threshold."""
        while self.n_connected[c] < min(self.settings.stimulus_threshold, self.sizes[c]) and not self.saturated[c]:
            self.bump(c, changes)

    cdef intp compete(self, Rows rows, intp row, Work* w, i32* winners) noexcept nogil:
        cdef intp i, n_on, n_winners = 0
        cdef double total = 0
        cdef const float* boosts = &self.activity[2, 0]
        cdef const u32* wires
        cdef i32* counts = w.counts
        rows.dense(row, w.input)
        n_on = nonzeros(w.input, self.n_inputs, w.on, w.values)
        for i in range(n_on):
            total += w.values[i]
        total /= self.n_inputs
        if n_on:
            for i in range(self.n_inputs):
                w.input[i] = w.input[i] >= total
        n_on = nonzeros(w.input, self.n_inputs, w.on, w.values)
        w.on[n_on] = <i32>self.n_inputs
        for i in range(self.n_blocks):
            wires = self.wires + i * (self.n_inputs + 1) * WORDS
            if self.pool < 32:
                count_bits(wires, w.on, n_on, counts + i * BLOCK, 5)
            else:
                count_bits(wires, w.on, n_on, counts + i * BLOCK, 16)
        for i in range(self.n_columns):
            w.overlaps[i] = counts[i] * boosts[i]
        largest(w.overlaps, NULL, self.n_columns, self.settings.n_winners, winners, w.selection)
        for i in range(self.settings.n_winners):
            winners[n_winners] = winners[i]
            n_winners += w.overlaps[winners[i]] >= self.settings.stimulus_threshold
        return n_winners

    cdef void learn_from(self, Work* w, const i32* winners, intp n_winners, i64 n_seen) noexcept nogil:
        cdef intp i, j, c, lane
        cdef float* changes
        cdef const float* by_input = w.input
        cdef Settings s = self.settings
        cdef float* win_rates = <float*>&self.activity[0, 0]
        cdef float* overlap_rates = <float*>&self.activity[1, 0]
        cdef float* boosts = <float*>&self.activity[2, 0]
        cdef float step = 1 / min(s.period, <float>n_seen)
        cdef const i32* sources
        cdef i32 highest = 0
        for c in range(self.n_columns):
            win_rates[c] *= 1 - step
            overlap_rates[c] += step * ((w.counts[c] > 0) - overlap_rates[c])
            highest = max(highest, float_bits(overlap_rates[c]))  # floats from 0 up order as their bits do
        for i in range(self.n_inputs):
            w.input[i] = s.increment if w.input[i] else -s.decrement
        # Two loops: a vector load straight after these scalar stores would have to wait for them.
        for i in range(n_winners):
            sources, changes = &self.sources[winners[i], 0], w.changes + i * self.pool
            c = winners[min(i + 8, n_winners - 1)]
            for j in range(0, self.pool + 15, 16):
                prefetch(&self.sources[c, min(j, self.pool - 1)])
                prefetch(&self.permanences[c, min(j, self.pool - 1)])
            for j in range(0, self.pool, 8):
                for lane in range(8):
                    changes[j + lane] = by_input[sources[j + lane]]
        for i in range(n_winners):
            win_rates[winners[i]] += step
            self.adapt(winners[i], w.changes + i * self.pool)
            self.make_able(winners[i], w.changes)
        for c in range(self.n_columns):
            boosts[c] = exp32(s.boost_strength * (s.density - win_rates[c]))
            w.overlaps[c] = (overlap_rates[c] < s.min_overlap_share * bits_float(highest)) & (self.saturated[c] == 0)
        for i in range(nonzeros(w.overlaps, self.n_columns, w.on, w.values)):
            self.bump(w.on[i], w.changes)

    cdef Work workspace(self, Arena arena, Rows rows) except *:
        require(rows.n_features == self.n_inputs, "the rows must have one feature per input of the pooler")
        cdef Work w
        w.input = <float*>arena.take(self.n_inputs * sizeof(float))
        w.on = <i32*>arena.take(max(self.n_inputs, self.n_columns) * sizeof(i32))
        w.values = <float*>arena.take(max(self.n_inputs, self.n_columns) * sizeof(float))
        w.counts = <i32*>arena.take(self.n_blocks * BLOCK * sizeof(i32))
        w.overlaps = <float*>arena.take(self.n_columns * sizeof(float))
        w.changes = <float*>arena.take(self.settings.n_winners * self.pool * sizeof(float))
        w.selection = arena.take(scratch_bytes(self.n_columns))
        return w

    def encode(self, Rows rows not None, intp start, i64[::1] counts):
        """Return the winning columns of the rows from `start` on, end to end, and write how many each has."""
        cdef intp i, total = 0
        cdef Arena arena = Arena()
        cdef Work w = self.workspace(arena, rows)
        require(0 <= start <= rows.n_rows - counts.shape[0],
                "start and the length of counts must select rows that exist")
        result = np.empty(counts.shape[0] * self.settings.n_winners, np.int32)
        cdef i32[::1] winners = result
        with nogil:
            for i in range(counts.shape[0]):
                counts[i] = self.compete(rows, start + i, &w, &winners[total])
                total += counts[i]
        return result[:total]

    def learn(self, Rows rows not None, const i64[::1] order, i64 n_seen):
        """Learn from these rows in turn, after `n_seen` earlier ones."""
        cdef intp i
        cdef unsigned mode
        cdef Arena arena = Arena()
        cdef Work w = self.workspace(arena, rows)
        cdef i32* winners = <i32*>arena.take(self.settings.n_winners * sizeof(i32))
        if not all([array.flags.writeable for array in self.arrays]):
            raise ValueError("this pooler's arrays are read-only")
        for i in range(order.shape[0]):
            require(0 <= order[i] < rows.n_rows, "every entry of order must be in 0..n_rows - 1")
        with nogil:
            mode = flush_subnormals()
            if n_seen == 0:
                for i in range(self.n_columns):
                    self.make_able(i, w.changes)
            for i in range(order.shape[0]):
                self.learn_from(&w, winners, self.compete(rows, order[i], &w, winners), n_seen + i + 1)
            restore_subnormals(mode)
