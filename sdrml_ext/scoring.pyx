"""The search itself: for each block of rows, take each query's candidates, and keep the nearest by exact distance.

A few candidates are compared one by one. Where many queries each have many, a subclass *screens* them all together,
which is quicker. Both ways give the same result, so it depends on neither the batch nor the number of threads.
"""

from libc.math cimport INFINITY

from sdrml_ext.bitmaps cimport BLOCK_ROWS, BLOCK_WORDS, count_rows, list_rows, set_first_rows
from sdrml_ext.nearest cimport offer, write_nearest
from sdrml_ext.sieve cimport Sieve
from sdrml_ext.simd cimport LANES, i64, require, u64
from sdrml_ext.vectors cimport STRETCH, check_comparable, dense_distance, distance, fetch, read, scratch_floats

import numpy as np

cdef enum:
    AHEAD = 4  # rows between a prefetch and its use
    FETCHED_BYTES = 512  # of a row; a distance is often given up within these
    MOST_FETCHED_BYTES = 4096  # the same, for a query that is near none of the rows
    REST = 16  # blocks that go without `narrow` after it has left most rows of one
    FEWEST_NARROWED = 8  # rows; fewer are compared at once


cdef class Scorer:
    """Finds, for the queries start..stop - 1, the k nearest stored rows within squared distance `limit`."""

    def __cinit__(self, Vectors stored not None, Vectors queries not None, intp start, intp stop, intp k, float limit,
                  *options):
        check_comparable(stored, queries)
        require(0 <= start <= stop <= queries.n_rows, "the queries must exist")
        require(0 < k <= 2147483647, "k must be at least 1")
        self.arena, self.stored, self.n_queries = Arena(), stored, stop - start
        self.kept_alive = queries
        self.queries = <Terms*>self.arena.take(self.n_queries * sizeof(Terms))
        self.nearest = <Nearest*>self.arena.take(self.n_queries * sizeof(Nearest))
        self.blocks_unnarrowed = <u8*>self.arena.take(self.n_queries)
        self.scratch = <float*>self.arena.take(scratch_floats(stored) * sizeof(float))
        self.listed = <i32*>self.arena.take((BLOCK_ROWS + LANES) * sizeof(i32))
        cdef u64* keys = <u64*>self.arena.take(self.n_queries * k * sizeof(u64))
        cdef float* converted = <float*>self.arena.take(self.n_queries * scratch_floats(queries) * sizeof(float))
        cdef intp query
        for query in range(self.n_queries):
            self.queries[query] = read(queries, start + query, converted + query * scratch_floats(queries))
            self.nearest[query] = Nearest(limit, 0, k, keys + query * k)
            self.blocks_unnarrowed[query] = 0

    def search(self, const u32[::1] held, Sieve sieve):
        """Go through the rows of the bitmap `held`: all of them, or those that the sieve passes."""
        cdef intp n_blocks = (self.stored.n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS
        require(held.shape[0] >= n_blocks * BLOCK_WORDS, "held must cover every block")
        require(n_blocks == 0 or no_row_from(&held[0], self.stored.n_rows, n_blocks), "a held row must exist")
        cdef bint sifting = sieve is not None
        if sifting:
            require(sieve.n_queries == self.n_queries, "the sieve must be for the same queries")
            require(sieve.sketches.n_blocks >= n_blocks, "every block must have sketches")
        cdef Arena arena = Arena()
        cdef u32* candidates = <u32*>arena.take(self.n_queries * BLOCK_WORDS * sizeof(u32)) if sifting else NULL
        cdef Crowd crowd = Crowd(0, NULL, candidates, <i32*>arena.take(self.n_queries * sizeof(i32)), 0)
        cdef intp block, query, n_held, n_candidates
        cdef float saving, total_saving
        with nogil:
            for block in range(n_blocks):
                crowd.first_row, crowd.held, crowd.n_queries = block * BLOCK_ROWS, &held[block * BLOCK_WORDS], 0
                n_candidates = n_held = count_rows(crowd.held, BLOCK_WORDS)
                if n_held == 0:
                    continue
                total_saving = 0
                for query in range(self.n_queries):
                    if sifting:
                        n_candidates = sieve.sift(query, self.nearest[query].limit, block, crowd.held, n_held,
                                                  candidates + query * BLOCK_WORDS)
                    if n_candidates == 0:
                        continue
                    saving = n_candidates * self.pair_cost - n_held * self.screen_cost
                    if saving <= 0:
                        self.compare(query, crowd.first_row, candidates_of(&crowd, query))
                        continue
                    total_saving += saving
                    crowd.queries[crowd.n_queries] = <i32>query
                    crowd.n_queries += 1
                self.settle(&crowd, n_held, total_saving)

    def visit(self, const i64[::1] ends, const i32[:, ::1] cells):
        """Let query q go through the rows ends[c]:ends[c + 1] of each cell c in cells[q], where -1 is padding."""
        cdef intp cell, first, stop, n_cells = ends.shape[0] - 1
        require(cells.shape[0] == self.n_queries, "cells must have a row per query")
        for cell in range(n_cells):
            require(0 <= ends[cell] <= ends[cell + 1] <= self.stored.n_rows, "a cell's rows must exist")
        flat = np.ravel(cells)
        require(flat.max(initial=-1) < n_cells, "a visited cell must exist")
        by_cell = np.argsort((flat + 1).astype(np.uint16 if n_cells < 65535 else np.uint32), kind="stable")
        cdef i32[::1] visitors = (by_cell // cells.shape[1]).astype(np.int32)
        cdef const i64[::1] starts = np.searchsorted(flat[by_cell], np.arange(n_cells + 1)).astype(np.int64)
        cdef u32 window[BLOCK_WORDS]
        cdef Crowd crowd = Crowd(0, &window[0], NULL, NULL, 0)
        with nogil:
            for cell in range(n_cells):
                crowd.n_queries, first = starts[cell + 1] - starts[cell], ends[cell]
                while crowd.n_queries and first < ends[cell + 1]:  # a block's worth of its rows at a time
                    crowd.first_row, crowd.queries = first, &visitors[starts[cell]]
                    stop = min(ends[cell + 1], first + BLOCK_ROWS)
                    set_first_rows(window, stop - first)
                    self.settle(&crowd, stop - first,
                                crowd.n_queries * (stop - first) * (self.pair_cost - self.screen_cost))
                    first = stop

    cdef void settle(self, const Crowd* crowd, intp n_held, float saving) noexcept nogil:
        """Screen for a crowd if what its pairs save outweighs taking in the rows. Else compare them one by one."""
        cdef intp i
        if saving > n_held * self.screen_row_cost:
            self.screen(crowd)
            return
        for i in range(crowd.n_queries):
            self.compare(crowd.queries[i], crowd.first_row, candidates_of(crowd, crowd.queries[i]))

    def finish(self, i32[:, ::1] rows, float[:, ::1] squared):
        """Write each query's rows and their squared distances, nearest first, padded with -1 and infinity."""
        cdef intp query
        require(rows.shape[0] == squared.shape[0] == self.n_queries, "rows and squared must have a row per query")
        require(not self.n_queries or rows.shape[1] == squared.shape[1] == self.nearest.k, "each must have k columns")
        with nogil:
            for query in range(self.n_queries):
                write_nearest(self.nearest + query, &rows[query, 0], &squared[query, 0])

    cdef void compare(self, intp query, intp first_row, const u32* candidates) noexcept nogil:
        cdef Nearest* nearest = self.nearest + query
        cdef Terms vector = self.queries[query]
        cdef intp i, n = list_rows(candidates, first_row, self.listed)
        cdef intp n_listed = n, n_bytes = FETCHED_BYTES
        cdef bint seeks_near_copies = nearest.k == 1 or (nearest.n < nearest.k and nearest.limit < INFINITY)
        if self.blocks_unnarrowed[query]:
            self.blocks_unnarrowed[query] -= 1
            n_bytes = MOST_FETCHED_BYTES
        elif seeks_near_copies and n >= FEWEST_NARROWED and not vector.positions and vector.n >= 2 * STRETCH:
            n = self.narrow(nearest, vector, n)
            self.blocks_unnarrowed[query] = REST if 2 * n > n_listed else 0
        for i in range(min(n, <intp>AHEAD)):
            fetch(self.stored, self.listed[i], n_bytes)
        for i in range(n):
            if i + AHEAD < n:
                fetch(self.stored, self.listed[i + AHEAD], n_bytes)
            offer(nearest, distance(vector, read(self.stored, self.listed[i], self.scratch), nearest.limit),
                  self.listed[i])

    cdef intp narrow(self, Nearest* nearest, Terms vector, intp n) noexcept nogil:
        """Drop the listed rows whose first STRETCH values are already too far, and count the rest.

        If only one row is wanted, that with the nearest start sets the limit, since a near copy's source has it.
        """
        cdef float starts[BLOCK_ROWS]
        cdef float least = INFINITY
        cdef intp i, best = 0, n_left = 0
        for i in range(n):
            fetch(self.stored, self.listed[min(i + 2 * AHEAD, n - 1)], STRETCH * self.stored.item_bytes)
            starts[i] = dense_distance(vector.values, read(self.stored, self.listed[i], self.scratch).values, STRETCH,
                                       INFINITY)
            best = i if starts[i] < least else best
            least = min(least, starts[i])
        if nearest.k == 1:
            least = distance(vector, read(self.stored, self.listed[best], self.scratch), nearest.limit)
            nearest.limit = min(nearest.limit, least)
        for i in range(n):
            self.listed[n_left] = self.listed[i]  # always written, but kept only if n_left moves on
            n_left += starts[i] <= nearest.limit
        return n_left

    cdef void screen(self, const Crowd* crowd) noexcept nogil:
        """Do what `compare` would for each of the crowd's queries. Subclasses write this, and set the costs."""


cdef bint no_row_from(const u32* bitmap, intp first, intp n_blocks) noexcept:
    cdef intp word, n_beyond = 0
    if first % 32 and bitmap[first // 32] >> first % 32:
        return False
    for word in range((first + 31) // 32, n_blocks * BLOCK_WORDS):
        n_beyond += bitmap[word] != 0
    return n_beyond == 0
