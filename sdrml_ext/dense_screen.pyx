"""Screen many pairs of dense vectors in bytes, where an instruction does four times the work that it does in floats.

Each vector, less a common centre, is rounded to whole multiples of a step of its own. Let q' and x' be the rounded
query and row, and e_q and e_x their distances from the originals. By the triangle inequality, x can be within distance
R of q only if |q' - x'| <= R + e_q + e_x. With A = R + e_q, that is

    2 q'.x' + 2 A e_x - (|x'|^2 - e_x^2) >= |q'|^2 - A^2.

Only the few pairs that pass are compared in floats, so the screen changes no result. The same holds for the first few
features alone, the *head*, since leaving features out only shortens a distance. The head grows or shrinks so that
little time goes to pairs that pass in vain.
"""

cimport cython
from libc.math cimport sqrtf

from sdrml_ext.bitmaps cimport BLOCK_ROWS, WORD_ROWS
from sdrml_ext.linalg cimport transpose
from sdrml_ext.nearest cimport offer
from sdrml_ext.scoring cimport Crowd, Scorer, candidates_of
from sdrml_ext.simd cimport (
    LANES, compress_positions, count_lanes, i32, intp, mask_not_below, require, u8, u16, u32, vf, vf_add, vf_all,
    vf_fma, vf_load, vf_max, vf_mul, vf_store, vf_sub, vf_sum,
)
from sdrml_ext.simd_search cimport vs, vs_add_products, vs_all4, vs_load, vs_pair_sums
from sdrml_ext.vectors cimport Vectors, dense_distance, fetch, read, scratch_floats

# Products are summed in int16. Of each four features, the first two go to one sum and the others to another, and the
# sums are emptied after each CHUNK of features. The values that go to one sum have a length of at most LONGEST_PART
# before rounding and 181 after it, so by the Cauchy-Schwarz inequality the sum is at most 181^2 < 2^15.
cdef enum:
    CHUNK = 128
    CHUNK_WORDS = CHUNK // 4
    LONGEST_PART = 176
    LARGEST = 90  # rows are raised by this to make them unsigned; two products are at most 2 * 180 * 90 < 2^15
    TILE_QUERIES = 6  # a tile holds TILE_QUERIES x PANEL_ROWS sums in registers
    PANEL_ROWS = 2 * LANES
    HEAD_STEP = 32
    REVIEW_ROWS = 1024  # the fewest rows after which the head may shrink

cdef struct Rounded:
    float step
    float squared_length  # of the rounded vector, a little understated to allow for rounding in float32
    float error  # its distance from the original, a little overstated

cdef struct Query:
    Rounded rounded
    float twice_step, twice_reach, needed  # the terms 2 step, 2 A and |q'|^2 - A^2 of the test
    u32* values  # its signed bytes, four to a word
    u32* offsets  # per chunk, two int16 that cancel what raising the rows by LARGEST adds to the sums

# PANEL_ROWS rows, side by side.
cdef struct Panel:
    u32* values  # (head / 4, PANEL_ROWS) words of four unsigned bytes
    float steps[PANEL_ROWS]
    float errors[PANEL_ROWS]
    float offsets[PANEL_ROWS]  # e_x^2 - |x'|^2
    float* earlier  # (TILE_QUERIES, PANEL_ROWS) a tile's products over the chunks before its last
    const float* originals[PANEL_ROWS]


cdef inline intp padded(intp n, intp multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline float step_for(const float* centred, intp n) noexcept nogil:
    """The finest step with which the limits above hold. `n` is a multiple of LANES."""
    cdef float lanes[LANES]
    cdef float first_part, second_part, longest = 0, largest = 0
    cdef vf value, squares, peaks = vf_all(0)
    cdef intp lane, stop, i = 0
    while i < n:
        squares, stop = vf_all(0), min(i + CHUNK, n)
        while i < stop:
            value = vf_load(centred + i)
            value = vf_mul(value, value)
            squares, peaks = vf_add(squares, value), vf_max(peaks, value)
            i += LANES
        vf_store(lanes, squares)
        first_part = second_part = 0
        for lane in range(LANES // 4):
            first_part += lanes[4 * lane] + lanes[4 * lane + 1]
            second_part += lanes[4 * lane + 2] + lanes[4 * lane + 3]
        longest = max(longest, max(first_part, second_part))
    vf_store(lanes, peaks)
    for lane in range(LANES):
        largest = max(largest, lanes[lane])
    # The floor serves vectors so short that their squares vanish in float32.
    return sqrtf(max(max(longest / (LONGEST_PART * LONGEST_PART), largest / (LARGEST * LARGEST)), <float>1e-36))


cdef Rounded round_vector(const float* vector, const float* centre, intp head, i32 raised, float* scratch,
                          u8* out) noexcept nogil:
    """Write the rounded values of a head, plus `raised`. Both buffers have room for it, padded to HEAD_STEP."""
    cdef intp i, n = padded(head, HEAD_STEP)
    cdef Rounded result
    cdef vf value, whole, squares = vf_all(0), errors = vf_all(0)
    cdef vf shifter = vf_all(12582912)  # adding and taking off 1.5 * 2^23 rounds to a whole number
    for i in range(n // LANES - HEAD_STEP // LANES, n // LANES):
        vf_store(scratch + i * LANES, vf_all(0))
    for i in range(head):
        scratch[i] = vector[i] - centre[i]
    result.step = step_for(scratch, n)
    cdef vf per_step = vf_all(1 / result.step)
    for i in range(n // LANES):
        value = vf_mul(vf_load(scratch + i * LANES), per_step)
        whole = vf_sub(vf_add(value, shifter), shifter)
        value = vf_sub(value, whole)
        squares, errors = vf_fma(whole, whole, squares), vf_fma(value, value, errors)
        vf_store(scratch + i * LANES, whole)
    for i in range(n):
        out[i] = <u8>(<i32>scratch[i] + raised)
    cdef float total = vf_sum(squares), slack = rounding(head)
    result.squared_length = total * result.step * result.step * (1 - slack)
    result.error = (sqrtf(vf_sum(errors)) * (1 + slack) + sqrtf(total) * <float>1e-6) * result.step
    return result


cdef inline float rounding(intp n) noexcept nogil:
    """The most, as a share, by which a float32 sum of n squares can be off."""
    return <float>2e-6 + n * <float>3e-8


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
            left_side = vf_fma(vf_all(queries[q].twice_reach), vf_load(panel.errors + half * LANES),
                               vf_load(panel.offsets + half * LANES))
            left_side = vf_fma(vf_mul(product, vf_load(panel.steps + half * LANES)), vf_all(queries[q].twice_step),
                               left_side)
            mask |= <u32>mask_not_below(left_side, vf_all(queries[q].needed)) << half * LANES
        passed[q] = mask
        any_passed |= mask
    return any_passed != 0


@cython.final
cdef class DenseScorer(Scorer):
    """A Scorer for dense vectors. It screens only if it has a `centre`, a point among the vectors."""

    cdef const float[::1] centre
    cdef intp n_features
    cdef intp head
    cdef intp patience  # rows that must be screened before the head shrinks
    cdef intp n_screened  # rows since the last change of head
    cdef float time_screening, time_comparing  # estimated for those rows
    cdef Query* rounded  # per query
    cdef Query** crowd
    cdef Panel panel
    cdef float* floats  # for `round_vector`
    cdef float* converted  # a panel's rows, if they are not stored as float32
    cdef u8* by_row  # a panel's bytes before they are put side by side

    def __cinit__(self, Vectors stored, Vectors queries, intp start, intp stop, intp k, float limit, centre):
        require(not stored.is_sparse, "the vectors must be dense")
        cdef intp query, d = stored.n_features, room = padded(d, HEAD_STEP), words = room // 4 + room // CHUNK + 1
        self.n_features, self.pair_cost = d, 8 + d / <float>12
        if centre is None:
            self.screen_cost = 2 * self.pair_cost  # so that it never pays
            return
        self.centre = centre
        require(self.centre.shape[0] == d, "the centre must have a value per feature")
        self.rounded = <Query*>self.arena.take(self.n_queries * sizeof(Query))
        self.crowd = <Query**>self.arena.take((self.n_queries + TILE_QUERIES) * sizeof(Query*))
        cdef u32* values = <u32*>self.arena.take(self.n_queries * words * sizeof(u32))
        for query in range(self.n_queries):
            self.rounded[query].values = values + query * words
            self.rounded[query].offsets = values + query * words + room // 4
        self.panel.values = <u32*>self.arena.take(PANEL_ROWS * room)
        self.panel.earlier = <float*>self.arena.take(TILE_QUERIES * PANEL_ROWS * sizeof(float))
        self.by_row = <u8*>self.arena.take(PANEL_ROWS * room)
        self.floats = <float*>self.arena.take(room * sizeof(float))
        self.converted = <float*>self.arena.take(PANEL_ROWS * scratch_floats(stored) * sizeof(float))
        self.patience = REVIEW_ROWS
        self.set_head(d // 4 if limit < 0.5 else d)  # a limit is given for unit vectors, and 0.5 is a cosine of 0.75

    cdef void set_head(self, intp wanted) noexcept nogil:
        cdef intp query
        self.head = min(padded(max(wanted, 1), HEAD_STEP), self.n_features)
        self.screen_cost, self.screen_row_cost = (16 + self.head) / <float>(16 * LANES), 30 + self.head / <float>4
        self.n_screened, self.time_screening, self.time_comparing = 0, 0, 0
        for query in range(self.n_queries):
            self.rounded[query].rounded.step = 0  # which marks it as still to be rounded

    cdef void set_reach(self, intp query) noexcept nogil:
        """Bring a query's terms up to date with its limit."""
        cdef Query* own = self.rounded + query
        cdef float reach = (sqrtf(self.nearest[query].limit) + own.rounded.error) * (1 + rounding(self.n_features))
        own.twice_reach, own.needed = 2 * reach, own.rounded.squared_length - reach * reach

    cdef void round_query(self, intp query) noexcept nogil:
        cdef Query* own = self.rounded + query
        cdef const signed char* values = <const signed char*>own.values
        cdef intp chunk, word, n_words = padded(self.head, 4) // 4
        cdef i32 first_sum, second_sum
        own.rounded = round_vector(self.queries[query].values, &self.centre[0], self.head, 0, self.floats,
                                   <u8*>own.values)
        own.twice_step = 2 * own.rounded.step
        for chunk in range((4 * n_words + CHUNK - 1) // CHUNK):
            first_sum = second_sum = 0
            for word in range(chunk * CHUNK_WORDS, min((chunk + 1) * CHUNK_WORDS, n_words)):
                first_sum += values[4 * word] + values[4 * word + 1]
                second_sum += values[4 * word + 2] + values[4 * word + 3]
            own.offsets[chunk] = <u16>(-LARGEST * first_sum) | <u32><u16>(-LARGEST * second_sum) << 16

    cdef void line_up(self, const Crowd* crowd) noexcept nogil:
        """Make the crowd's queries ready, and list them in whole tiles by repeating the last."""
        cdef intp i, query
        for i in range(padded(crowd.n_queries, TILE_QUERIES)):
            query = crowd.queries[min(i, crowd.n_queries - 1)]
            if self.rounded[query].rounded.step == 0:
                self.round_query(query)
            self.set_reach(query)
            self.crowd[i] = self.rounded + query

    cdef void load_panel(self, intp first_row) noexcept nogil:
        """Rows past the last are filled with copies of it. No query has those among its candidates."""
        cdef intp i, row, room = padded(self.head, HEAD_STEP), last = self.stored.n_rows - 1
        cdef Rounded rounded
        for i in range(PANEL_ROWS):
            row = min(first_row + i, last)
            fetch(self.stored, min(row + 4, last), self.head * self.stored.item_bytes)
            self.panel.originals[i] = read(self.stored, row, self.converted + i * scratch_floats(self.stored)).values
            rounded = round_vector(self.panel.originals[i], &self.centre[0], self.head, LARGEST, self.floats,
                                   self.by_row + i * room)
            self.panel.steps[i], self.panel.errors[i] = rounded.step, rounded.error
            self.panel.offsets[i] = rounded.error * rounded.error - rounded.squared_length
        transpose(<float*>self.panel.values, PANEL_ROWS, <const float*>self.by_row, room // 4, PANEL_ROWS, room // 4)

    cdef intp compare_passed(self, intp query, intp first_row, u32 mask) noexcept nogil:
        """Compare a query with the panel's rows in `mask`, and count them."""
        cdef i32 places[PANEL_ROWS]
        cdef intp i, n = 0
        cdef int half
        cdef unsigned lanes
        for half in range(2):
            lanes = mask >> half * LANES & ((1 << LANES) - 1)
            compress_positions(places + n, half * LANES, lanes)
            n += count_lanes(lanes)
        for i in range(n):
            offer(self.nearest + query,
                  dense_distance(self.queries[query].values, self.panel.originals[places[i]], self.n_features,
                                 self.nearest[query].limit),
                  first_row + places[i])
        self.set_reach(query)
        return n

    cdef intp screen_panel(self, const Crowd* crowd, intp place) noexcept nogil:
        """Screen the panel at this place in the block. Returns how many pairs had to be compared."""
        cdef u32 passed[TILE_QUERIES]
        cdef u32 mask
        cdef intp q, query, first = 0, n_compared = 0, n_words = padded(self.head, 4) // 4
        while first < crowd.n_queries:
            if test_tile(self.crowd + first, &self.panel, n_words, passed):
                for q in range(min(<intp>TILE_QUERIES, crowd.n_queries - first)):
                    if passed[q]:
                        query = crowd.queries[first + q]
                        mask = passed[q] & rows_at(candidates_of(crowd, query), place)
                        n_compared += self.compare_passed(query, crowd.first_row + place, mask)
            first += TILE_QUERIES
        return n_compared

    cdef void screen(self, const Crowd* crowd) noexcept nogil:
        cdef intp panel, place, n_compared
        self.line_up(crowd)
        for panel in range(BLOCK_ROWS // PANEL_ROWS):
            place = panel * PANEL_ROWS
            if not rows_at(crowd.held, place):
                continue
            self.load_panel(crowd.first_row + place)
            n_compared = self.screen_panel(crowd, place)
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
