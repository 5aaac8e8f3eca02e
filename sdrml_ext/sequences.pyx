"""Learn and predict sequences of codes: `symbols` numbers the codes, and `contexts` counts what follows the numbers.

A second tree has the same history, told in families of alike symbols. It stays empty until two symbols are alike.

Each job has two entries to the same steps. One takes a part of a batch that has passed `codes.copy_checked`. The other,
whose name ends in `_few`, does a whole small call at once, since Python's part of that would take longer than the job.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals

from sdrml_ext.codes cimport FEW_CODES, Few, new_array, read_few
from sdrml_ext.contexts cimport START, ContextTree
from sdrml_ext.simd cimport i32, i64, intp, require
from sdrml_ext.symbols cimport Symbols

import numpy as np

cdef enum:
    BLOCK = 1024  # steps that go through one stage together

cdef object INT32 = np.dtype(np.int32)

# What is known of each code of a sequence whose next steps are to be predicted.
cdef struct Cues:
    i32* symbols
    i32* families
    i32* is_exact  # whether it was known bit for bit


cdef Cues cues_in(i32[:, ::1] table, intp start, intp stop) except *:
    require(table.shape[0] == 3, "cues must have three rows")
    require(0 <= start < stop <= table.shape[1], "start and stop must enclose some steps of the sequence")
    return Cues(&table[0, 0], &table[1, 0], &table[2, 0])


@cython.final
cdef class Sequences:
    """All that a SequenceMemory has learned."""

    cdef readonly Symbols symbols
    cdef readonly ContextTree tree
    cdef ContextTree family_tree

    def __init__(self, intp sdr_size, intp max_context):
        self.symbols = Symbols(sdr_size)
        self.tree, self.family_tree = ContextTree(max_context), ContextTree(max_context)

    @property
    def nbytes(self):
        return self.symbols.nbytes + self.tree.nbytes + self.family_tree.nbytes

    @cython.boundscheck(False)  # a batch of no codes has no first bit
    def learn(self, const i32[::1] bits, const i64[::1] offsets, bint resume):
        """Learn the codes as a new sequence, or with `resume` as more of the last one."""
        self.learn_codes(&bits[0], &offsets[0], offsets.shape[0] - 1, resume)

    def learn_few(self, source, bint resume):
        """`learn`, if `codes.read_few` takes the source. Returns whether it did."""
        cdef Few few
        if not read_few(source, self.symbols.sdr_size, 1, &few):
            return False
        self.learn_codes(few.bits, few.offsets, few.n_codes, resume)
        return True

    def add_symbols(self, const i32[::1] bits, const i64[::1] offsets):
        """Number some codes, but add nothing to the history."""
        cdef i32[:, ::1] found = np.empty((2, offsets.shape[0]), np.int32)
        self.symbols.identify(&bits[0], &offsets[0], offsets.shape[0] - 1, &found[0, 0], &found[1, 0], True)

    def add_steps(self, const i32[::1] steps):
        """Add symbols to the history, in which -1 starts a sequence."""
        cdef intp i
        for i in range(steps.shape[0]):
            require(START <= steps[i] < self.symbols.n_symbols, "there is no such symbol")
        if steps.shape[0]:
            self.extend(&steps[0], steps.shape[0])

    @cython.boundscheck(False)  # a batch of empty codes has no first bit
    def identify(self, const i32[::1] bits, const i64[::1] offsets, i32[:, ::1] cues, intp start, intp stop):
        """For codes start..stop - 1 of one sequence, fill those columns of `cues`, which has shape (3, n_codes)."""
        require(offsets.shape[0] == cues.shape[1] + 1, "cues must have a column per code")
        self.fill_cues(&bits[0], &offsets[0], cues_in(cues, start, stop), start, stop)

    def predict(self, i32[:, ::1] cues, i32[:, ::1] out, intp start, intp stop):
        """Write the codes that are expected after steps start..stop - 1. `identify` must have filled all of `cues`."""
        require(out.shape[0] == cues.shape[1] and out.shape[1] > 0, "out must have a row per code")
        cdef Cues known = cues_in(cues, start, stop)
        with nogil:
            self.write_expected(known, start, stop, &out[0, 0], out.shape[1])

    def predict_few(self, source):
        """Return the code that is expected after each, as wide as the longest symbol.

        Returns None unless `codes.read_few` takes the source and there is a symbol.
        """
        cdef Few few
        cdef i32 symbols[FEW_CODES]
        cdef i32 families[FEW_CODES]
        cdef i32 is_exact[FEW_CODES]
        cdef Cues cues = Cues(&symbols[0], &families[0], &is_exact[0])
        cdef void* out
        if not (self.symbols.longest and read_few(source, self.symbols.sdr_size, 0, &few)):
            return None
        result = new_array((few.n_codes, self.symbols.longest), INT32, &out)
        self.fill_cues(few.bits, few.offsets, cues, 0, few.n_codes)
        self.write_expected(cues, 0, few.n_codes, <i32*>out, self.symbols.longest)
        return result

    cdef int learn_codes(self, const i32* bits, const i64* offsets, intp n_codes, bint resume) except -1:
        cdef i32 steps[BLOCK]
        cdef i32 is_exact[BLOCK]
        cdef intp n, done = 0
        if not (resume and self.tree.n_steps):
            steps[0] = START
            self.extend(steps, 1)
        while done < n_codes:
            n = min(<intp>BLOCK, n_codes - done)
            self.symbols.identify(bits, offsets + done, n, steps, is_exact, True)
            self.extend(steps, n)
            done += n
        return 0

    cdef int extend(self, const i32* steps, intp n_steps) except -1:
        """Add to the history. The family tree catches up on all that it lacks, so Ctrl-C cannot make it skip steps."""
        cdef i32 families[BLOCK]
        cdef intp i, n
        self.tree.learn(steps, n_steps)
        while self.symbols.n_families < self.symbols.n_symbols and self.family_tree.n_steps < self.tree.n_steps:
            n = min(<intp>BLOCK, self.tree.n_steps - self.family_tree.n_steps)
            for i in range(n):
                families[i] = self.symbols.family_of(self.tree.steps[self.family_tree.n_steps + i])
            self.family_tree.learn(families, n)
            PyErr_CheckSignals()
        return 0

    cdef int fill_cues(self, const i32* bits, const i64* offsets, Cues cues, intp start, intp stop) except -1:
        cdef intp place
        self.symbols.identify(bits, offsets + start, stop - start, cues.symbols + start, cues.is_exact + start, False)
        for place in range(start, stop):
            cues.families[place] = self.symbols.family_of(cues.symbols[place])
        return 0

    cdef inline bint is_noisy(self, Cues cues, intp place) noexcept nogil:
        """Noise does not repeat itself. If a cue is only near a code that was seen once, both are taken for noisy."""
        if cues.is_exact[place] or self.family_tree.n_steps == 0:
            return False
        return self.tree.n_sightings(cues.symbols[place]) <= 1

    cdef void write_expected(self, Cues cues, intp start, intp stop, i32* out, intp width) noexcept nogil:
        """Each run of noisy cues goes to the family tree, and each run of other cues to the tree of symbols."""
        cdef i32 expected[BLOCK]
        cdef intp place, end
        cdef bint is_noisy
        while start < stop:
            is_noisy, end = self.is_noisy(cues, start), start + 1
            while end < min(stop, start + <intp>BLOCK) and self.is_noisy(cues, end) == is_noisy:
                end += 1
            if is_noisy:
                self.family_tree.predict(cues.families, start, end, expected)
            else:
                self.tree.predict(cues.symbols, start, end, expected)
            for place in range(start, end):
                self.symbols.spell(expected[place - start], out + place * width, width)
            start = end
