"""Screen many pairs of dense vectors in bytes, where an instruction does four times the work that it does in floats.

rounding.pxd makes the bytes. Let q' and x' be the rounded query and row, and e_q and e_x their distances from the
originals. By the triangle inequality, x can be within distance R of q only if |q' - x'| <= R + e_q + e_x. With
A = R + e_q, that is

    2 q'.x' + 2 A e_x - (|x'|^2 - e_x^2) >= |q'|^2 - A^2.

Only the few pairs that pass are compared in floats, so the screen changes no result. The same holds for the first few
features alone, the *head*, since leaving features out only shortens a distance. The head grows or shrinks so that
little time goes to pairs that pass in vain.
"""

cimport cython
from libc.math cimport INFINITY, sqrtf
from libc.string cimport memcpy

from sdrml_ext.bitmaps cimport BLOCK_ROWS, WORD_ROWS
from sdrml_ext.linalg cimport Terms, transpose
from sdrml_ext.nearest cimport offer
from sdrml_ext.rounding cimport CHUNK, HEAD_STEP, LARGEST, PANEL_ROWS, Rounding, float_slack, padded, round_panel
from sdrml_ext.scoring cimport Crowd, Scorer, candidates_of
from sdrml_ext.simd cimport (
    LANES, compress_positions, count_lanes, i32, intp, mask_not_below, require, u8, u16, u32, vf, vf_add, vf_all,
    vf_fma, vf_load, vf_mul, vf_store,
)
from sdrml_ext.simd_search cimport vs, vs_add_products, vs_all4, vs_load, vs_pair_sums
from sdrml_ext.vectors cimport Vectors, dense_distance, fetch, read, scratch_floats

cdef enum:
    CHUNK_WORDS = CHUNK // 4
    TILE_QUERIES = 6  # a tile holds TILE_QUERIES x PANEL_ROWS sums in registers
    REVIEW_ROWS = 1024  # the fewest rows after which the head may shrink
    PAIRS_AT_ONCE = 256  # that have passed, and are compared together
    CENTRE_LEVELS = 3  # so 27 queries choose it
    SHORT_ROW = 128  # features; giving up on a distance halfway saves less than the branch costs

cdef struct Query:
    float twice_step  # 0 until the query has been rounded
    float squared_length, error
    float twice_reach, needed  # the terms 2 A and |q'|^2 - A^2 of the test
    u32* values  # its signed bytes, four to a word
    u32* offsets  # per chunk, two int16 that cancel what raising the rows by LARGEST adds to the sums

# PANEL_ROWS rows, side by side.
cdef struct Panel:
    Rounding rows
    u32* values  # (head / 4, PANEL_ROWS) words of four unsigned bytes
    float offsets[PANEL_ROWS]  # e_x^2 - |x'|^2
    float* earlier  # (TILE_QUERIES, PANEL_ROWS) a tile's products over the chunks before its last

# The rows of a panel that have passed for one query.
cdef struct Passed:
    i32 query
    u32 rows


cdef void find_centre(const Terms* vectors, intp n, int n_levels, float* out) noexcept nogil:
    """A point among n >= 1 vectors that no outlier can move far: the median of such points for each third of them.

    out (2 n_levels + 1, n_features) OUT gets it in its first row. The other rows are scratch.
    """
    cdef intp i, third, d = vectors.n
    if n_levels == 0 or n < 3:
        memcpy(out, vectors[n // 2].values, d * sizeof(float))
        return
    for third in range(3):
        find_centre(vectors + n // 3 * third, n // 3, n_levels - 1, out + third * d)
    for i in range(d):
        out[i] = max(min(out[i], out[d + i]), min(max(out[i], out[d + i]), out[2 * d + i]))


cdef void set_offsets(Query* query, intp n_words) noexcept nogil:
    cdef const signed char* values = <const signed char*>query.values
    cdef intp chunk, word
    cdef i32 first_sum, second_sum
    for chunk in range((n_words + CHUNK_WORDS - 1) // CHUNK_WORDS):
        first_sum = second_sum = 0
        for word in range(chunk * CHUNK_WORDS, min((chunk + 1) * CHUNK_WORDS, n_words)):
            first_sum += values[4 * word] + values[4 * word + 1]
            second_sum += values[4 * word + 2] + values[4 * word + 3]
        query.offsets[chunk] = <u16>(-LARGEST * first_sum) | <u32><u16>(-LARGEST * second_sum) << 16


cdef inline void multiply_chunk(Query** queries, const Panel* panel, intp chunk, intp n_words,
                                vs* sums) noexcept nogil:
    """sums[2 q + half] = the products of query q with one half of the panel's rows, over one chunk of the head."""
    cdef const u32* values[TILE_QUERIES]
    cdef vs first_rows, last_rows, query
    cdef intp word
    cdef int q
    for q in range(TILE_QUERIES):
        values[q] = queries[q].values
        sums[2 * q] = sums[2 * q + 1] = vs_all4(queries[q].offsets + chunk)
    for word in range(chunk * CHUNK_WORDS, min((chunk + 1) * CHUNK_WORDS, n_words)):
        first_rows = vs_load(panel.values + word * PANEL_ROWS)
        last_rows = vs_load(panel.values + word * PANEL_ROWS + LANES)
        for q in range(TILE_QUERIES):
            query = vs_all4(values[q] + word)
            sums[2 * q] = vs_add_products(sums[2 * q], first_rows, query)
            sums[2 * q + 1] = vs_add_products(sums[2 * q + 1], last_rows, query)


cdef inline bint test_tile(Query** queries, Panel* panel, intp n_words, u32* passed) noexcept nogil:
    """For each of TILE_QUERIES queries, write a mask of the panel's rows that pass. Returns whether any does."""
    cdef vs sums[2 * TILE_QUERIES]
    cdef vf product, left_side
    cdef intp chunk, last_chunk = (n_words - 1) // CHUNK_WORDS
    cdef int i, q, half
    cdef u32 mask, any_passed = 0
    for chunk in range(last_chunk):
        multiply_chunk(queries, panel, chunk, n_words, sums)
        for i in range(2 * TILE_QUERIES):
            product = vs_pair_sums(sums[i])
            if chunk:
                product = vf_add(product, vf_load(panel.earlier + i * LANES))
            vf_store(panel.earlier + i * LANES, product)
    multiply_chunk(queries, panel, last_chunk, n_words, sums)
    for q in range(TILE_QUERIES):
        mask = 0
        for half in range(2):
            product = vs_pair_sums(sums[2 * q + half])
            if last_chunk:
                product = vf_add(product, vf_load(panel.earlier + (2 * q + half) * LANES))
            left_side = vf_fma(vf_all(queries[q].twice_reach), vf_load(panel.rows.errors + half * LANES),
                               vf_load(panel.offsets + half * LANES))
            product = vf_mul(product, vf_load(panel.rows.steps + half * LANES))
            left_side = vf_fma(product, vf_all(queries[q].twice_step), left_side)
            mask |= <u32>mask_not_below(left_side, vf_all(queries[q].needed)) << half * LANES
        passed[q] = mask
        any_passed |= mask
    return any_passed != 0


@cython.final
cdef class DenseScorer(Scorer):
    """A Scorer for dense vectors. With `screens` false, it compares every pair in floats."""

    cdef intp n_features
    cdef intp head
    cdef intp patience  # rows that must be screened before the head shrinks
    cdef intp n_screened  # rows since the last change of head
    cdef float time_screening, time_comparing  # estimated for those rows
    cdef Query* rounded  # per query
    cdef Query** crowd
    cdef Panel panel
    cdef Passed* passed  # room for every query
    cdef float* converted  # a panel's rows, if they are not stored as float32

    def __cinit__(self, Vectors stored, Vectors queries, intp start, intp stop, intp k, float limit, bint screens):
        require(not stored.is_sparse, "the vectors must be dense")
        cdef intp query, d = stored.n_features, room = padded(d, HEAD_STEP), words = room // 4 + room // CHUNK + 1
        self.n_features, self.pair_cost = d, 8 + d / <float>12
        if not screens or not self.n_queries:
            self.screen_cost = 2 * self.pair_cost  # so that it never pays
            return
        require(self.n_queries < 1 << 26, "a screen takes fewer than 2**26 queries")
        cdef float* centre = <float*>self.arena.take((2 * CENTRE_LEVELS + 1) * d * sizeof(float))
        find_centre(self.queries, self.n_queries, CENTRE_LEVELS, centre)
        self.rounded = <Query*>self.arena.take(self.n_queries * sizeof(Query))
        self.crowd = <Query**>self.arena.take((self.n_queries + TILE_QUERIES) * sizeof(Query*))
        cdef u32* values = <u32*>self.arena.take(self.n_queries * words * sizeof(u32))
        for query in range(self.n_queries):
            self.rounded[query].values = values + query * words
            self.rounded[query].offsets = values + query * words + room // 4
        self.panel.values = <u32*>self.arena.take(PANEL_ROWS * room)
        self.panel.earlier = <float*>self.arena.take(TILE_QUERIES * PANEL_ROWS * sizeof(float))
        self.panel.rows.centre, self.panel.rows.values = centre, <u8*>self.arena.take(PANEL_ROWS * room)
        self.passed = <Passed*>self.arena.take((self.n_queries + 1) * sizeof(Passed))
        self.converted = <float*>self.arena.take(PANEL_ROWS * scratch_floats(stored) * sizeof(float))
        self.patience = REVIEW_ROWS
        self.set_head(d // 4 if limit < 0.5 else d)  # a limit is given for unit vectors, and 0.5 is a cosine of 0.75

    cdef void set_head(self, intp wanted) noexcept nogil:
        cdef intp query
        self.panel.rows.head = self.head = min(padded(max(wanted, 1), HEAD_STEP), self.n_features)
        self.screen_cost, self.screen_row_cost = (16 + self.head) / <float>(16 * LANES), 30 + self.head / <float>4
        self.n_screened, self.time_screening, self.time_comparing = 0, 0, 0
        for query in range(self.n_queries):
            self.rounded[query].twice_step = 0

    cdef inline void set_reach(self, intp query) noexcept nogil:
        """Bring a query's terms up to date with its limit."""
        cdef Query* own = self.rounded + query
        cdef float reach = (sqrtf(self.nearest[query].limit) + own.error) * (1 + float_slack(self.n_features))
        own.twice_reach, own.needed = 2 * reach, own.squared_length - reach * reach

    cdef void round_queries(self, const i32* queries, intp n) noexcept nogil:
        """Round 1 to PANEL_ROWS queries."""
        cdef Rounding* work = &self.panel.rows
        cdef Query* own
        cdef intp i, room = padded(self.head, HEAD_STEP)
        for i in range(PANEL_ROWS):
            work.originals[i] = self.queries[queries[min(i, n - 1)]].values
        round_panel(work, 0)
        for i in range(n):
            own = self.rounded + queries[i]
            own.twice_step, own.squared_length, own.error = 2 * work.steps[i], work.squared_lengths[i], work.errors[i]
            memcpy(own.values, work.values + i * room, room)
            set_offsets(own, padded(self.head, 4) // 4)

    cdef void line_up(self, const Crowd* crowd) noexcept nogil:
        """Make the crowd's queries ready, and list them in whole tiles by repeating the last."""
        cdef i32 waiting[PANEL_ROWS]
        cdef intp i, query, n_waiting = 0
        for i in range(crowd.n_queries):
            waiting[n_waiting] = crowd.queries[i]
            n_waiting += self.rounded[crowd.queries[i]].twice_step == 0
            if n_waiting == PANEL_ROWS or (n_waiting and i == crowd.n_queries - 1):
                self.round_queries(waiting, n_waiting)
                n_waiting = 0
        for i in range(padded(crowd.n_queries, TILE_QUERIES)):
            query = crowd.queries[min(i, crowd.n_queries - 1)]
            self.set_reach(query)
            self.crowd[i] = self.rounded + query

    cdef void load_panel(self, intp first_row) noexcept nogil:
        """Rows past the last are filled with copies of it. No query has those among its candidates."""
        cdef Rounding* rows = &self.panel.rows
        cdef intp i, n_words = padded(self.head, HEAD_STEP) // 4, last = self.stored.n_rows - 1
        for i in range(PANEL_ROWS):
            rows.originals[i] = read(self.stored, min(first_row + i, last),
                                     self.converted + i * scratch_floats(self.stored)).values
        round_panel(rows, LARGEST)
        for i in range(PANEL_ROWS):
            self.panel.offsets[i] = rows.errors[i] * rows.errors[i] - rows.squared_lengths[i]
        transpose(<float*>self.panel.values, PANEL_ROWS, <const float*>rows.values, n_words, PANEL_ROWS, n_words)

    cdef intp screen_panel(self, const Crowd* crowd, intp place) noexcept nogil:
        """List in `passed` the queries for which a row of the panel at this place in the block passes, and count them.

        Meanwhile the next panel's rows are prefetched.
        """
        cdef u32 masks[TILE_QUERIES]
        cdef Passed* end = self.passed
        cdef intp q, first = 0, n_words = padded(self.head, 4) // 4, ahead = crowd.first_row + place + PANEL_ROWS
        cdef intp stop = min(ahead + PANEL_ROWS, self.stored.n_rows)
        cdef intp per_tile = PANEL_ROWS * TILE_QUERIES // crowd.n_queries + 1
        while first < crowd.n_queries:
            for _ in range(min(per_tile, stop - ahead)):
                fetch(self.stored, ahead, self.head * self.stored.item_bytes)
                ahead += 1
            if test_tile(self.crowd + first, &self.panel, n_words, masks):
                for q in range(min(<intp>TILE_QUERIES, crowd.n_queries - first)):
                    end.query = crowd.queries[first + q]
                    end.rows = masks[q] & rows_at(candidates_of(crowd, end.query), place)
                    end += end.rows != 0  # always written, but kept only if `end` moves on
            first += TILE_QUERIES
        return end - self.passed

    cdef intp compare_passed(self, intp n_passed, intp first_row) noexcept nogil:
        """Compare the pairs in `passed` exactly, and count them."""
        cdef i32 pairs[PAIRS_AT_ONCE + PANEL_ROWS]
        cdef intp i, n_pairs = 0, n_compared = 0
        cdef int half
        cdef unsigned lanes
        for i in range(n_passed):
            for half in range(2):
                lanes = self.passed[i].rows >> half * LANES & ((1 << LANES) - 1)
                compress_positions(pairs + n_pairs, self.passed[i].query * PANEL_ROWS + half * LANES, lanes)
                n_pairs += count_lanes(lanes)
            if n_pairs >= PAIRS_AT_ONCE or i == n_passed - 1:
                self.compare_pairs(pairs, n_pairs, first_row)
                n_compared, n_pairs = n_compared + n_pairs, 0
        for i in range(n_passed):
            self.set_reach(self.passed[i].query)
        return n_compared

    cdef void compare_pairs(self, i32* pairs, intp n_pairs, intp first_row) noexcept nogil:
        """A pair is a cell of the table (n_queries, PANEL_ROWS). The first loop has no branch to mispredict."""
        cdef float distances[PAIRS_AT_ONCE + PANEL_ROWS]
        cdef intp i, n_near = 0, n_features = self.n_features
        cdef u32 pair
        cdef float limit, distance
        for i in range(n_pairs):
            pair = pairs[i]
            limit = self.nearest[pair // PANEL_ROWS].limit
            distance = dense_distance(self.queries[pair // PANEL_ROWS].values,
                                      self.panel.rows.originals[pair % PANEL_ROWS], n_features,
                                      limit if n_features > SHORT_ROW else INFINITY)
            pairs[n_near], distances[n_near] = pair, distance
            n_near += distance <= limit
        for i in range(n_near):
            pair = pairs[i]
            offer(self.nearest + pair // PANEL_ROWS, distances[i], first_row + pair % PANEL_ROWS)

    cdef void screen(self, const Crowd* crowd) noexcept nogil:
        cdef intp panel, place, n_compared
        self.line_up(crowd)
        for panel in range(BLOCK_ROWS // PANEL_ROWS):
            place = panel * PANEL_ROWS
            if not rows_at(crowd.held, place):
                continue
            self.load_panel(crowd.first_row + place)
            n_compared = self.compare_passed(self.screen_panel(crowd, place), crowd.first_row + place)
            self.n_screened += PANEL_ROWS
            self.time_screening += PANEL_ROWS * (self.screen_row_cost + crowd.n_queries * self.screen_cost)
            self.time_comparing += n_compared * self.pair_cost
            if self.review_head():
                self.line_up(crowd)

    cdef bint review_head(self) noexcept nogil:
        """Lengthen the head if comparing takes much of the time, or shorten it if hardly any. True if it did."""
        if self.head < self.n_features and self.time_comparing > self.time_screening / 3 and self.n_screened >= 64:
            self.patience *= 2
            self.set_head(self.head + self.head // (1 if self.time_comparing > 3 * self.time_screening else 8))
            return True
        if self.n_screened < self.patience:
            return False
        if self.head > HEAD_STEP and self.time_comparing < self.time_screening / 25:
            self.set_head((self.head - self.head // 8) // HEAD_STEP * HEAD_STEP)
            return True
        self.n_screened, self.time_screening, self.time_comparing = 0, 0, 0
        return False


cdef inline u32 rows_at(const u32* block, intp place) noexcept nogil:
    """The PANEL_ROWS bits of a block's bitmap from this place on."""
    return block[place // WORD_ROWS] >> place % WORD_ROWS & <u32>0xFFFFFFFFU >> (WORD_ROWS - PANEL_ROWS)
