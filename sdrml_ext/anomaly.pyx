"""Score each row of a stream by how unlike the remembered rows it is: the kernel of AnomalyDetector.

A metric gives three streams: its value, its miss against earlier days and weeks (seasons.pxd), and the size of its jump
from the row before. Each stream has four views, and each view a distance to what it has seen (views.pxd):

    novelty = sum over the twelve views of weight * log(1 + distance / tolerance)

Several metrics also have a novelty for each pair of them (combinations.pxd). The score is what exceeds the metric's
usual novelty, squashed so that ALARM becomes 0.5. With a patience of 2, a lasting step goes like this:

    value      5     5     9     9     9     9     9
    novelty    0     0     12    11    10    2     0       a row is learned only once `patience` more have passed
    score      0     0     0.8   0.4   0.4   0.2   0       after an alarm, scores are held under the threshold

Now and then all lines and tables are drawn afresh from the last `memory` rows. That fits them to the values' range, and
is how the rest is forgotten.
"""

cimport cython
from libc.math cimport NAN, fabs, isnan, log, log1p, sqrt
from libc.string cimport memset

from sdrml_ext.arena cimport Arena
from sdrml_ext.combinations cimport CODE_SIZE, MISSING_BIT, distance_to_pair, mark_pair
from sdrml_ext.fields cimport BLOCK, Clock, read_clock, write_line
from sdrml_ext.seasons cimport (
    DAY_QUARTERS,
    N_VISITS,
    NO_TIME,
    QUARTER,
    Visit,
    change_in_a_week,
    forgotten_peak,
    record_visit,
    seasonal_miss,
    shows_weekly_cycle,
)
from sdrml_ext.simd cimport flush_subnormals, i32, i64, intp, require, restore_subnormals, u16, u64
from sdrml_ext.views cimport (
    LINE_WORDS,
    N_VIEWS,
    NOWHERE,
    Bulk,
    Stream,
    advance,
    distance_to_seen,
    is_at_an_end,
    mark_seen,
    place_of,
    redraw,
    was_seen,
)

cdef enum:
    VALUE, MISS, JUMP, N_STREAMS

cdef enum:
    N_LINES = N_STREAMS * N_VIEWS
    WARM_UP = 64  # values that a stream needs before it counts
    SHORTEST_WAIT = 16  # rows between two drawings

cdef double ALARM = 2.7  # the novelty that scores 0.5
cdef double TOLERANCE = 4  # places
cdef double YOUTH = 200  # with this few values known, the tolerance is doubled
cdef double JUMP_WEIGHT = 0.75  # beside a miss, which shows the same jump; all else weighs 1
cdef double NARROWING = 0.7  # see `redraw`; it keeps the slow averages of mere noise from raising alarms
cdef double JUMP_NARROWING = 0.25  # lower, so that a stuck sensor shows
cdef double USUAL_SPAN = 200  # rows over which the usual novelty is averaged
cdef double HABIT_MARGIN = 1.5  # how much more novel than last time a habit may be
cdef double LARGEST = 1e300  # beyond this, sums of values could overflow

cdef struct Counts:
    i64 n_rows  # that had a value
    i64 next_drawing  # the value of n_rows at which it is due
    i64 calm_needed  # rows without an alarm until the incident is over

cdef struct Metric:
    Stream streams[N_STREAMS]
    double last_value
    double last_quarter
    double rows_waited  # since the last value
    double usual_wait  # between two values, in quarters if they have times and else in rows
    double seasonal_errors[2]
    double is_weekly
    double usual_novelty
    double drift  # an average of how far the values are from a week ago
    double drift_limit  # above 0 from an alarm until the drift is back within it
    double low  # the range of the metric's code
    double high


def layout(intp n_metrics, intp memory, intp patience):
    """The dtype and shape of each array of a Watcher. All start as zeros."""
    cdef intp n_pairs = n_metrics * (n_metrics - 1) // 2
    return {
        "counts": ("int64", (sizeof(Counts) // sizeof(i64),)),
        "metrics": ("float64", (n_metrics, sizeof(Metric) // sizeof(double))),
        "recent": ("float64", (n_metrics, N_STREAMS, memory)),
        "lines": ("uint64", (n_metrics, N_LINES, LINE_WORDS)),
        "waiting": ("uint16", (n_metrics, patience + 1, N_LINES)),
        "visits": ("float64", (n_metrics, N_VISITS, sizeof(Visit) // sizeof(double))),
        "pair_tables": ("uint64", (n_pairs, CODE_SIZE)),
        "pair_reaches": ("float64", (n_pairs,)),
    }


cdef void* start_of(array) except? NULL:
    cdef unsigned char[::1] raw = array.reshape(-1).view("uint8")
    return &raw[0] if raw.shape[0] else NULL


def first_too_large(const double[:, ::1] values):
    """The position of the first value that is infinite or nearly so, counted row by row; or -1."""
    cdef intp i
    for i in range(values.shape[0] * values.shape[1]):
        if fabs((&values[0, 0])[i]) > LARGEST:
            return i
    return -1


cdef inline i64 quarter_at(const Clock* clock, intp i) noexcept nogil:
    return <i64>clock.days[i] * DAY_QUARTERS + clock.seconds[i] // QUARTER if clock.seconds[i] >= 0 else <i64>NO_TIME


def quarter_of(i64 seconds):
    """What `write_quarters` gives for one time on the local clock, or None if it is out of bounds."""
    cdef Clock clock
    return quarter_at(&clock, 0) if read_clock(&seconds, 1, 1, 1, NULL, 0, 0, &clock) < 0 else None


def write_quarters(const i64[:] ticks, i64 ticks_per_second, const i32[:, ::1] zone, i64 zone_first_day, i64[::1] out):
    """Number the quarter of an hour of each time. The arguments and the result are those of `fields.write_times`."""
    require(out.shape[0] == ticks.shape[0], "out must have an entry per time")
    require(zone is None or zone.shape[1] == 3, "zone must have three numbers per day")
    cdef const i32* offsets = NULL if zone is None else <i32*>&zone[0, 0]
    cdef intp i, n, bad, row = 0, n_zone_days = 0 if zone is None else zone.shape[0]
    cdef intp tick_step = ticks.strides[0] // <intp>sizeof(i64)
    cdef Clock clock
    while row < ticks.shape[0]:
        n = min(<intp>BLOCK, ticks.shape[0] - row)
        bad = read_clock(&ticks[row], tick_step, n, ticks_per_second, offsets, n_zone_days, zone_first_day, &clock)
        if bad >= 0:
            return row + bad
        for i in range(n):
            out[row + i] = quarter_at(&clock, i)
        row += n
    return -1


cdef inline intp count_changes(const double* values, intp n) noexcept nogil:
    """A value that repeats the one before shows nothing new. So a rate that is mostly 0 stays young, and tolerant."""
    cdef intp i, n_changes = 1
    for i in range(1, n):
        n_changes += values[i] != values[i - 1]
    return n_changes


cdef inline double jump_to(Metric* metric, double value, i64 quarter) noexcept nogil:
    """The distance from the last value. It is NaN after a gap, in which the metric may have moved there calmly."""
    cdef bint has_times = quarter != NO_TIME and metric.last_quarter > 0
    cdef double wait = fabs(quarter - metric.last_quarter) if has_times else metric.rows_waited
    cdef double jump = fabs(value - metric.last_value) if wait <= 4 * metric.usual_wait + 1 else NAN
    metric.usual_wait += (wait - metric.usual_wait) * (1 / 16.0)
    metric.last_value, metric.last_quarter, metric.rows_waited = value, quarter, 0
    return jump if metric.streams[VALUE].n_known > 0 else NAN


@cython.final
cdef class Watcher:
    """Works on the arrays of `layout`, and has no state of its own."""

    cdef dict arrays
    cdef intp n_metrics, memory, patience
    cdef Counts* counts
    cdef Metric* metrics
    cdef double* recent  # a ring for each stream
    cdef u64* lines
    cdef u16* waiting  # a ring of the places that are not learned yet
    cdef Visit* visits
    cdef u64* pair_tables
    cdef double* pair_reaches  # the distance that is as novel as ALARM, or 0 if too little is known
    cdef double alarm  # ALARM, raised so that many metrics give no more false alarms than one
    cdef Arena arena
    cdef double* novelties  # scratch, per metric
    cdef i32* code  # scratch, per metric

    def __init__(self, dict arrays, intp n_metrics, intp memory, intp patience):
        require(n_metrics > 0 and 0 <= patience < memory - 1, "there must be a metric, and more memory than patience")
        for name, (dtype, shape) in layout(n_metrics, memory, patience).items():
            array = arrays[name]
            require(array.dtype == dtype and array.shape == shape and array.flags.carray, "an array is out of layout")
        self.arrays, self.n_metrics, self.memory, self.patience = dict(arrays), n_metrics, memory, patience
        self.counts = <Counts*>start_of(arrays["counts"])
        self.metrics = <Metric*>start_of(arrays["metrics"])
        self.recent = <double*>start_of(arrays["recent"])
        self.lines = <u64*>start_of(arrays["lines"])
        self.waiting = <u16*>start_of(arrays["waiting"])
        self.visits = <Visit*>start_of(arrays["visits"])
        self.pair_tables = <u64*>start_of(arrays["pair_tables"])
        self.pair_reaches = <double*>start_of(arrays["pair_reaches"])
        require(self.counts.n_rows >= 0, "the number of rows cannot be negative")
        self.alarm = ALARM * (1 + 0.15 * log(<double>n_metrics))
        self.arena = Arena()
        self.novelties = <double*>self.arena.take(n_metrics * sizeof(double))
        self.code = <i32*>self.arena.take(n_metrics * sizeof(i32))

    def update(self, const double[:, ::1] values, const i64[::1] quarters, double threshold, double[:, ::1] out):
        """Score and learn rows.

        values   : (n_rows, n_metrics) IN, NaN where missing
        quarters : (n_rows,) IN, from `write_quarters`; or None
        out      : (n_rows, n_metrics) OUT, the scores
        """
        cdef intp row = 0, n_rows = values.shape[0]
        require(values.shape[1] == self.n_metrics, "values must have a column per metric")
        require(out.shape[0] == n_rows and out.shape[1] == self.n_metrics, "out must have the shape of values")
        require(quarters is None or quarters.shape[0] == n_rows, "quarters must have an entry per row")
        cdef bint has_times = quarters is not None
        cdef unsigned mode
        while row < n_rows:
            if self.counts.n_rows >= self.counts.next_drawing:
                self.draw()
            with nogil:
                mode = flush_subnormals()
                while row < n_rows and self.counts.n_rows < self.counts.next_drawing:
                    self.take_row(&values[row, 0], quarters[row] if has_times else NO_TIME, threshold, &out[row, 0])
                    row += 1
                restore_subnormals(mode)

    def update_one(self, double value, quarter, double threshold):
        """The score of a single metric's next value. It spares the cost of passing arrays."""
        require(self.n_metrics == 1, "there must be a single metric")
        cdef i64 number = NO_TIME if quarter is None else quarter
        cdef double score
        if self.counts.n_rows >= self.counts.next_drawing:
            self.draw()
        cdef unsigned mode = flush_subnormals()
        self.take_row(&value, number, threshold, &score)
        restore_subnormals(mode)
        return score

    cdef inline double* ring(self, intp metric, intp stream) noexcept nogil:
        return self.recent + (N_STREAMS * metric + stream) * self.memory

    cdef inline u16* waiting_places(self, intp metric, i64 row) noexcept nogil:
        return self.waiting + (metric * (self.patience + 1) + row % (self.patience + 1)) * N_LINES

    cdef inline bint is_settling(self, intp metric) noexcept nogil:
        """Whether an incident is over, but has left the metric at another level than a week ago."""
        return self.metrics[metric].drift_limit > 0 and self.counts.calm_needed <= 0

    cdef void take_row(self, const double* values, i64 quarter, double threshold, double* scores) noexcept nogil:
        cdef intp metric, n_present = 0
        cdef double novelty
        for metric in range(self.n_metrics):
            scores[metric] = 0
            self.metrics[metric].rows_waited += 1
            n_present += not isnan(values[metric])
        if n_present == 0:
            return
        for metric in range(self.n_metrics):
            self.novelties[metric] = self.own_novelty(metric, values[metric], quarter)
        if self.n_metrics > 1:
            self.write_pair_novelties(values, scores)
        for metric in range(self.n_metrics):
            if not isnan(values[metric]):
                novelty = max(self.novelties[metric], scores[metric])
                scores[metric] = self.score(metric, values[metric], quarter, novelty)
        self.follow_incident(scores, threshold)
        self.counts.n_rows += 1

    cdef double own_novelty(self, intp index, double value, i64 quarter) noexcept nogil:
        """Learn the row whose wait is over, and move the metric's views on to a new value."""
        cdef Metric* metric = self.metrics + index
        cdef u64* lines = self.lines + index * N_LINES * LINE_WORDS
        cdef u16* places = self.waiting_places(index, self.counts.n_rows)
        cdef intp line, position = self.counts.n_rows % self.memory
        cdef double miss = NAN, jump = NAN
        for line in range(N_LINES):
            if places[line] != NOWHERE:
                mark_seen(lines + line * LINE_WORDS, places[line])
            places[line] = NOWHERE
        if not isnan(value):
            jump = jump_to(metric, value, quarter)
            if quarter != NO_TIME:
                miss = self.miss_of(index, value, quarter)
        self.ring(index, VALUE)[position] = value
        self.ring(index, MISS)[position] = miss
        self.ring(index, JUMP)[position] = jump

        cdef double of_value = self.stream_novelty(metric, VALUE, value, lines, places)
        cdef double of_miss = self.stream_novelty(metric, MISS, miss, lines, places)
        cdef double of_jump = self.stream_novelty(metric, JUMP, jump, lines, places)
        if self.is_settling(index):  # at a new level every phase of a cycle is new, so only the jumps can tell
            return of_jump
        return of_value + of_miss + (of_jump if isnan(miss) else JUMP_WEIGHT * of_jump)

    cdef inline double miss_of(self, intp index, double value, i64 quarter) noexcept nogil:
        """Misses that only show the guide to be wrong are not kept, since beside them nothing would stand out."""
        cdef Metric* metric = self.metrics + index
        cdef double* misses = self.ring(index, MISS)
        cdef double spread = metric.high - metric.low
        cdef intp position
        if not metric.is_weekly and shows_weekly_cycle(metric.seasonal_errors):
            metric.is_weekly = True
            for position in range(self.memory):
                if fabs(misses[position]) > spread / 4:  # as on the first weekend
                    misses[position] = NAN
            self.draw_soon()
        if metric.drift_limit > 0:  # an incident says nothing of whether days or weeks are the better guide
            spread = 0
        cdef double miss = seasonal_miss(self.visits + index * N_VISITS, quarter, value, metric.seasonal_errors, spread)
        return NAN if self.is_settling(index) and fabs(miss) > 8 * metric.drift_limit else miss

    cdef inline void draw_soon(self) noexcept nogil:
        self.counts.next_drawing = min(self.counts.next_drawing, self.counts.n_rows + 2 * WARM_UP)

    cdef inline double stream_novelty(self, Metric* metric, intp kind, double value, const u64* lines,
                                      u16* places) noexcept nogil:
        cdef Stream* stream = &metric.streams[kind]
        cdef const u64* line
        cdef intp view, place
        cdef double novelty = 0
        if isnan(value) or stream.n_known == 0:
            return 0
        advance(stream.averages, value)
        for view in range(N_VIEWS):
            place = place_of(stream.averages[view], stream.centres[view], stream.scales[view])
            places[kind * N_VIEWS + view] = place
            line = lines + (kind * N_VIEWS + view) * LINE_WORDS
            if was_seen(line, place) or stream.n_known < WARM_UP:
                continue
            novelty += log1p(distance_to_seen(line, place) / (TOLERANCE * (1 + YOUTH / stream.n_known)))
            if is_at_an_end(place):  # as after a flat start: the line is far too fine
                self.draw_soon()
        return novelty

    cdef inline void encode(self, intp metric, const double* values, intp n, i32* code) noexcept nogil:
        """For up to BLOCK values. One beyond the bulk counts as its edge, since a pair with a rare value is no news."""
        cdef double low = self.metrics[metric].low, high = self.metrics[metric].high
        cdef double usual[BLOCK]
        cdef intp i
        for i in range(n):
            usual[i] = low if values[i] < low else high if values[i] > high else values[i]
        write_line(<const double*>usual, 1, n, low, high, CODE_SIZE, 1, 0, code, 1)

    cdef void write_pair_novelties(self, const double* values, double* out) noexcept nogil:
        """Learn the row whose wait is over. Raise `out` for both metrics of a new pair, if neither is new by itself."""
        cdef intp a, b, pair = 0
        cdef i64 ripe_row = self.counts.n_rows - self.patience - 1
        cdef double share
        if ripe_row < 0:
            return
        for b in range(self.n_metrics):
            self.encode(b, self.ring(b, VALUE) + ripe_row % self.memory, 1, self.code + b)
            for a in range(b):
                mark_pair(self.pair_tables + (pair + a) * CODE_SIZE, self.code[a], self.code[b])
            pair += b
        pair = 0
        for b in range(self.n_metrics):
            self.encode(b, values + b, 1, self.code + b)
            if self.novelties[b] >= self.alarm or self.is_settling(b):
                self.code[b] = MISSING_BIT
            for a in range(b):
                if self.code[a] != MISSING_BIT and self.code[b] != MISSING_BIT and self.pair_reaches[pair] > 0:
                    share = distance_to_pair(self.pair_tables + pair * CODE_SIZE, self.code[a], self.code[b])
                    if share > 0:
                        share /= self.pair_reaches[pair]
                        out[a] = max(out[a], self.alarm * share * share)
                        out[b] = max(out[b], self.alarm * share * share)
                pair += 1

    cdef inline double score(self, intp index, double value, i64 quarter, double novelty) noexcept nogil:
        """Take off what is usual for the metric and for this time, and remember the visit."""
        cdef Metric* metric = self.metrics + index
        cdef Visit* visits = self.visits + index * N_VISITS
        cdef double excess = novelty - metric.usual_novelty, change = 0
        metric.usual_novelty += excess * (1 / USUAL_SPAN)
        if quarter != NO_TIME:
            if excess > 0:
                excess -= HABIT_MARGIN * forgotten_peak(visits, quarter, self.counts.n_rows - self.memory)
            change = change_in_a_week(visits, quarter, value)
            record_visit(visits, quarter, self.counts.n_rows, value, novelty)
        metric.drift += (change - metric.drift) * (1 / 16.0)
        return excess / (excess + self.alarm) if excess > 0 else 0

    cdef inline void follow_incident(self, double* scores, double threshold) noexcept nogil:
        """Hold the scores under the threshold while an incident lasts, and note which metrics it has moved."""
        cdef bint was_open = self.counts.calm_needed > 0
        cdef Metric* metric
        cdef intp index
        self.counts.calm_needed -= was_open
        for index in range(self.n_metrics):
            metric = self.metrics + index
            if scores[index] >= threshold:
                self.counts.calm_needed = self.patience
                if metric.drift_limit == 0 and metric.streams[MISS].n_known >= WARM_UP:
                    metric.drift_limit = 1 / metric.streams[MISS].scales[0]
            elif not was_open and fabs(metric.drift) < metric.drift_limit:
                metric.drift_limit = 0
            if was_open:
                scores[index] *= threshold

    cdef int draw(self) except -1:
        """Draw all lines and tables afresh. It is done often while little is known, and then four times per memory."""
        cdef intp metric, n_kept = min(self.counts.n_rows, <i64>self.memory)
        cdef Arena scratch = Arena()
        cdef double* values = <double*>scratch.take(n_kept * sizeof(double))
        cdef double* averages = <double*>scratch.take(n_kept * N_VIEWS * sizeof(double))
        cdef u16* places = <u16*>scratch.take(n_kept * N_VIEWS * sizeof(u16))
        cdef i64* rows = <i64*>scratch.take(n_kept * sizeof(i64))
        cdef i32* codes = <i32*>scratch.take(n_kept * self.n_metrics * sizeof(i32))
        cdef unsigned mode
        with nogil:
            mode = flush_subnormals()
            for metric in range(self.n_metrics):
                self.draw_lines(metric, n_kept, values, rows, averages, places)
            if self.n_metrics > 1:
                self.draw_tables(n_kept, values, codes)
            restore_subnormals(mode)
        self.counts.next_drawing = self.counts.n_rows + max(n_kept // 4, <intp>SHORTEST_WAIT)
        return 0

    cdef intp recall(self, intp metric, intp kind, intp n_kept, double* values, i64* rows) noexcept nogil:
        """Write the values of a stream that are remembered and not missing, and their rows. Returns how many."""
        cdef const double* ring = self.ring(metric, kind)
        cdef i64 row, first_row = self.counts.n_rows - n_kept
        cdef intp n = 0, position = first_row % self.memory
        for row in range(first_row, self.counts.n_rows):
            values[n], rows[n] = ring[position], row
            n += not isnan(ring[position])
            position = position + 1 if position + 1 < self.memory else 0
        return n

    cdef void draw_lines(self, intp index, intp n_kept, double* values, i64* rows, double* averages,
                         u16* places) noexcept nogil:
        cdef Metric* metric = self.metrics + index
        cdef i64 first_waiting = self.counts.n_rows - self.patience - 1
        cdef double narrowing, least_spread = 1 / LARGEST
        cdef intp kind, i, view, n, n_telling = 0
        cdef u64* lines
        cdef Bulk bulk
        memset(self.waiting_places(index, 0), NOWHERE, (self.patience + 1) * N_LINES * sizeof(u16))
        for kind in range(N_STREAMS):
            n = self.recall(index, kind, n_kept, values, rows)
            metric.streams[kind].n_known = n
            if n == 0:
                continue
            lines = self.lines + (index * N_LINES + kind * N_VIEWS) * LINE_WORDS
            narrowing = JUMP_NARROWING if kind == JUMP else NARROWING
            bulk = redraw(&metric.streams[kind], lines, values, n, least_spread, narrowing, averages, places)
            if kind == VALUE:
                n_telling = max(count_changes(values, n), <intp>WARM_UP)
                metric.low, metric.high = bulk.low, bulk.high
                # In the other streams, whatever is far finer than the values is rounding.
                least_spread = max(least_spread, 1e-6 * (bulk.high - bulk.low), 1e-13 * fabs(bulk.centre))
            metric.streams[kind].n_known = min(n, n_telling)
            for i in range(n):
                for view in range(N_VIEWS):
                    if rows[i] < first_waiting:
                        mark_seen(lines + view * LINE_WORDS, places[i * N_VIEWS + view])
                    else:
                        self.waiting_places(index, rows[i])[kind * N_VIEWS + view] = places[i * N_VIEWS + view]

    cdef void draw_tables(self, intp n_kept, double* values, i32* codes) noexcept nogil:
        """A pair's reach is short if its metrics keep close to a curve, and long if they scatter or little is known."""
        cdef intp a, b, i, n_both, n_cells, pair = 0, n_ripe = max(n_kept - self.patience - 1, 0)
        cdef double for_many_pairs = log(self.n_metrics / 2.0)
        cdef u64* table
        for b in range(self.n_metrics):
            for i in range(n_ripe):
                values[i] = self.ring(b, VALUE)[(self.counts.n_rows - n_kept + i) % self.memory]
            i = 0
            while i < n_ripe:
                self.encode(b, values + i, min(<intp>BLOCK, n_ripe - i), codes + b * n_ripe + i)
                i += BLOCK
            for a in range(b):
                table, n_both, n_cells = self.pair_tables + pair * CODE_SIZE, 0, 0
                memset(table, 0, CODE_SIZE * sizeof(u64))
                for i in range(n_ripe):
                    n_both += (codes[a * n_ripe + i] != MISSING_BIT) & (codes[b * n_ripe + i] != MISSING_BIT)
                    n_cells += mark_pair(table, codes[a * n_ripe + i], codes[b * n_ripe + i])
                self.pair_reaches[pair] = 0
                if n_both >= WARM_UP:
                    self.pair_reaches[pair] = 2 + for_many_pairs + n_cells / 800.0 + 200 / sqrt(<double>n_both)
                pair += 1
