"""The candidates of a search: the rows of a block whose sketches agree with a query's cue.

A query that lies above planes 0 and 2 and below plane 1, with all three safe, sifts five rows like this:

    row                0  1  2  3  4
    held               1  1  1  0  1
    above plane 0      1  0  1  1  1
    not above plane 1  1  1  1  1  0
    above plane 2      0  1  1  1  1
    all of these       0  0  1  0  0      so only row 2 is compared with the query
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy

from sdrml_ext.bitmaps cimport BLOCK_WORDS, count_rows
from sdrml_ext.calibration cimport GROUP, Test, choose_cue, measure_margins
from sdrml_ext.simd cimport prefetch, require, vu
from sdrml_ext.simd_search cimport VU_WORDS, vu_any
from sdrml_ext.sketch cimport PLANES, block_planes
from sdrml_ext.vectors cimport Vectors, read, scratch_floats

cdef enum:
    BLOCK_VECTORS = BLOCK_WORDS // VU_WORDS
    FIRST_LOOK = 16  # safe planes that leave most blocks with no row
    OPENING = 32  # safe planes that are tested on a whole block, before its vectors of rows go on one by one
    DIGITS = 6  # of the binary counters of disagreements
    LINE_WORDS = 16  # in a cache line
    REST = 8  # blocks that go unsifted after a cue has passed over half of one
    MANY_QUERIES = 64  # from here on the queries read most of a block's planes between them


cdef inline vu agreeing(const u32* planes, Test test) noexcept nogil:
    return (<const vu*>(planes + test.offset))[0] ^ test.flip


cdef inline bint open_block(const Cue* cue, const u32* planes, const u32* held, u32* passed) noexcept nogil:
    """Test the first safe planes on a whole block, in registers. If any row passes, write them all to `passed`."""
    cdef vu rows[BLOCK_VECTORS]
    cdef vu any_row
    cdef intp i = 1, v, stop = min(cue.n_safe, <intp>FIRST_LOOK)
    for v in range(BLOCK_VECTORS):
        rows[v] = (<const vu*>held)[v] & agreeing(planes + v * VU_WORDS, cue.tests[0])
    while True:
        while i < stop:
            for v in range(BLOCK_VECTORS):
                rows[v] &= agreeing(planes + v * VU_WORDS, cue.tests[i])
            i += 1
        any_row = rows[0]
        for v in range(BLOCK_VECTORS):
            any_row |= rows[v]
        if not vu_any(any_row):
            return False
        if stop == min(cue.n_safe, <intp>OPENING):
            break
        stop += GROUP
    for v in range(BLOCK_VECTORS):
        (<vu*>passed)[v] = rows[v] & (<const vu*>held)[v]  # not a plain copy, which would take `rows` out of registers
    return True


cdef inline vu add_two(vu* digit, vu a, vu b) noexcept nogil:
    """Add two bits to a binary digit of each row's counter, and return the carries."""
    cdef vu odd = a ^ b, carry = (a & b) | (digit[0] & odd)
    digit[0] ^= odd
    return carry


cdef inline vu add_four_mistakes(vu* digits, const u32* planes, const Test* tests) noexcept nogil:
    """Count the disagreements on four planes in the two lowest digits, and return the carries out of those."""
    cdef vu first = add_two(digits, ~agreeing(planes, tests[0]), ~agreeing(planes, tests[1]))
    cdef vu second = add_two(digits, ~agreeing(planes, tests[2]), ~agreeing(planes, tests[3]))
    return add_two(digits + 1, first, second)


cdef inline vu finish_rows(const Cue* cue, const u32* planes, vu rows) noexcept nogil:
    """Test the other safe planes, and then the counted ones, on one vector of rows, while any is left."""
    cdef intp j, i = min(cue.n_safe, <intp>OPENING)
    cdef vu digits[DIGITS]
    cdef vu carry, fours
    cdef int digit
    while i < cue.n_safe and vu_any(rows):
        for j in range(GROUP):
            rows &= agreeing(planes, cue.tests[i + j])
        i += GROUP
    # Each row's counter starts at its highest value less the allowed mistakes, so that one more makes it overflow.
    for digit in range(DIGITS):
        digits[digit] = rows & (<u32>(cue.allowed >> digit & 1) - <u32>1)
    while i < cue.n_safe + cue.n_counted and vu_any(rows):
        fours = add_four_mistakes(digits, planes, cue.tests + i)
        carry = add_two(digits + 2, fours, add_four_mistakes(digits, planes, cue.tests + i + 4))
        for digit in range(3, DIGITS):
            digits[digit] ^= carry
            carry &= ~digits[digit]
        rows &= ~carry
        i += GROUP
    return rows


cdef inline void fetch_planes(const u32* planes, const Cue* cue, intp query, intp n_queries) noexcept nogil:
    """Start loading a block. A few queries each fetch their own first planes; many share out the whole block."""
    cdef intp i, line, share = PLANES * BLOCK_WORDS // LINE_WORDS // n_queries
    if n_queries >= MANY_QUERIES:
        for line in range(query * share, (query + 1) * share):
            prefetch(planes + line * LINE_WORDS)
        return
    for i in range(min(cue.n_safe + cue.n_counted, <intp>FIRST_LOOK)):
        for line in range(BLOCK_WORDS // LINE_WORDS):
            prefetch(planes + cue.tests[i].offset + line * LINE_WORDS)


@cython.final
cdef class Sieve:
    """Sifts for the unit queries start..stop - 1, missing each match with no more than `miss_chance`."""

    def __cinit__(self, Sketches sketches not None, const float[::1] shares_above, double miss_chance,
                  Vectors queries not None, intp start, intp stop):
        require(shares_above.shape[0] == PLANES, "shares_above must have an entry per plane")
        require(0 <= start <= stop <= queries.n_rows, "the queries must exist")
        self.arena, self.sketches, self.shares_above, self.miss_chance = Arena(), sketches, shares_above, miss_chance
        self.n_queries = stop - start
        self.plans = <Plan*>self.arena.take(self.n_queries * sizeof(Plan))
        cdef float* units = <float*>self.arena.take(PLANES * sizeof(float))
        cdef float* scratch = <float*>self.arena.take(sketches.projection_floats(queries) * sizeof(float))
        cdef float* row_scratch = <float*>self.arena.take(scratch_floats(queries) * sizeof(float))
        cdef Plan* plan
        cdef intp query
        with nogil:
            for query in range(self.n_queries):
                plan = self.plans + query
                sketches.project(read(queries, start + query, row_scratch), units, scratch)
                measure_margins(units, &plan.margins)
                plan.chosen_for, plan.resting_until, plan.cue.n_safe, plan.cue.n_counted = INFINITY, 0, 0, 0

    cdef intp sift(self, intp query, float limit, intp block, const u32* held, intp n_held, u32* passed) noexcept nogil:
        """Count a block's held rows that may be within squared distance `limit`, and write their bitmap if any."""
        cdef Plan* plan = self.plans + query
        cdef const u32* planes = block_planes(self.sketches, block)
        cdef intp v, n_passed
        if limit < <float>0.9 * plan.chosen_for:  # nearer rows have been found, so a stricter cue will do
            choose_cue(&plan.margins, limit, self.miss_chance, &self.shares_above[0], &plan.cue)
            plan.chosen_for, plan.resting_until = limit, 0
        if block < plan.resting_until or plan.cue.n_safe + plan.cue.n_counted == 0:
            memcpy(passed, held, BLOCK_WORDS * sizeof(u32))
            return n_held
        if block + 1 < self.sketches.n_blocks:
            fetch_planes(block_planes(self.sketches, block + 1), &plan.cue, query, self.n_queries)
        if plan.cue.n_safe == 0:
            memcpy(passed, held, BLOCK_WORDS * sizeof(u32))
        elif not open_block(&plan.cue, planes, held, passed):
            return 0
        for v in range(BLOCK_VECTORS):
            if vu_any((<vu*>passed)[v]):
                (<vu*>passed)[v] = finish_rows(&plan.cue, planes + v * VU_WORDS, (<vu*>passed)[v])
        n_passed = count_rows(passed, BLOCK_WORDS)
        if 2 * n_passed > n_held:
            plan.resting_until = block + REST
        return n_passed
