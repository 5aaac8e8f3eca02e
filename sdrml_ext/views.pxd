"""What a stream of numbers has looked like, and how far a new number is from all of that.

A stream has four *views*: its moving averages over 1, 4, 16 and 64 rows. Each view has a line of bits, on which a value
owns one bit. The line is even near the view's centre and logarithmic far from it, so it needs no range:

    place = MIDDLE +- 64 * log2(1 + |value - centre| * scale)        (the logarithm is linear between powers of two)

A bit is ON if a remembered value had it. A value's *distance* is the number of places to the nearest such bit, which
is the number of bits by which a run around it would miss the most similar run:

    seen       ..##.#####.##.......
    value      ......^.............    distance 0
    value      .................^..    distance 5
"""

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from sdrml_ext.simd cimport float_bits, intp, u16, u64

cdef enum:
    N_VIEWS = 4
    LINE_WORDS = 64
    N_PLACES = 64 * LINE_WORDS
    MIDDLE = N_PLACES // 2
    NOWHERE = 0  # the place of a missing value
    FARTHEST = 128  # greater distances count as this
    TAIL_SHARE = 50  # one value in so many, at each end, is left out of the spread
    LONGEST_TAIL = 10
    SAMPLE_SIZE = LONGEST_TAIL * TAIL_SHARE  # values from which a view's centre and spread are judged

cdef struct Stream:
    double averages[N_VIEWS]
    double centres[N_VIEWS]
    double scales[N_VIEWS]  # 2 / spread
    double n_known  # how many values the lines were last drawn from; a metric's repeats count only once

cdef struct Bulk:
    double low
    double centre
    double high


cdef inline void advance(double* averages, double value) noexcept nogil:
    averages[0] = value
    averages[1] += (value - averages[1]) * (1 / 4.0)
    averages[2] += (value - averages[2]) * (1 / 16.0)
    averages[3] += (value - averages[3]) * (1 / 64.0)


cdef inline intp place_of(double value, double centre, double scale) noexcept nogil:
    """The exponent and the first six bits of a float's fraction are a logarithm that every platform agrees on."""
    cdef double offset = (value - centre) * scale, size = 1 + fabs(offset)
    cdef intp steps = (float_bits(<float>(size if size < 4.28e9 else 4.28e9)) - float_bits(1)) >> 17
    return MIDDLE - steps if offset < 0 else MIDDLE + steps


cdef inline bint is_at_an_end(intp place) noexcept nogil:
    return place == 1 or place == N_PLACES - 1


cdef inline bint was_seen(const u64* line, intp place) noexcept nogil:
    return NOWHERE < place < N_PLACES and line[place >> 6] >> (place & 63) & 1


cdef inline void mark_seen(u64* line, intp place) noexcept nogil:
    line[place >> 6 & (LINE_WORDS - 1)] |= <u64>1 << (place & 63)


cdef inline intp distance_to_seen(const u64* line, intp place) noexcept nogil:
    cdef intp distance = 0
    while distance < FARTHEST and not (was_seen(line, place - distance) or was_seen(line, place + distance)):
        distance += 1
    return distance


cdef inline double nth_least(const double* values, intp n, intp rank, double sign) noexcept nogil:
    """For a `rank` from 0 to LONGEST_TAIL. With a `sign` of -1 it is the n-th greatest."""
    cdef double least[LONGEST_TAIL + 1]
    cdef double value
    cdef intp i, j
    for j in range(LONGEST_TAIL + 1):
        least[j] = INFINITY
    for i in range(n):
        value, j = sign * values[i], rank
        if value >= least[rank]:
            continue
        while j > 0 and least[j - 1] > value:
            least[j] = least[j - 1]
            j -= 1
        least[j] = value
    return sign * least[rank]


cdef inline Bulk bulk_of(const double* values, intp step, intp n) noexcept nogil:
    """From an even sample: the bounds of all but the tails, and the mean once the tails are moved in to them."""
    cdef double sample[SAMPLE_SIZE]
    cdef intp i, n_sampled = min(n, <intp>SAMPLE_SIZE)
    cdef double total = 0, stride = <double>n / n_sampled
    cdef Bulk bulk
    for i in range(n_sampled):
        sample[i] = values[<intp>(i * stride) * step]
    bulk.low = nth_least(sample, n_sampled, n_sampled // TAIL_SHARE, 1)
    bulk.high = nth_least(sample, n_sampled, n_sampled // TAIL_SHARE, -1)
    for i in range(n_sampled):
        total += min(max(sample[i], bulk.low), bulk.high) - bulk.low
    bulk.centre = bulk.low + total / n_sampled
    return bulk


cdef inline Bulk redraw(Stream* stream, u64* lines, const double* values, intp n_values, double least_spread,
                        double narrowing, double* averages, u16* places) noexcept nogil:
    """Fit the lines to `values`, and clear them. Returns the bulk of the values, which is never empty.

    values    : (n_values,) IN, oldest first, at least one and none missing
    narrowing : the least spread of each view, as a share of that of the view before
    averages  : (n_values, N_VIEWS) scratch
    places    : (n_values, N_VIEWS) OUT
    """
    cdef intp i, view, n_first
    cdef double total, value_spread
    cdef Bulk bulk, value_bulk
    cdef Stream fitted
    for view in range(N_VIEWS):  # an average starts as the mean of its first span
        n_first, total = min(<intp>1 << 2 * view, n_values), 0
        for i in range(n_first):
            total += values[i] - values[0]
        fitted.averages[view] = values[0] + total / n_first
    for i in range(n_values):
        advance(fitted.averages, values[i])
        for view in range(N_VIEWS):
            averages[i * N_VIEWS + view] = fitted.averages[view]

    value_bulk = bulk_of(averages, N_VIEWS, n_values)
    least_spread = max(least_spread, 1e-13 * fabs(value_bulk.centre))  # anything finer is rounding
    value_spread = value_bulk.high - value_bulk.low
    if value_spread <= least_spread:  # nearly constant: the rare other values set the scale
        value_spread = 0
        for i in range(n_values):
            value_spread += fabs(values[i] - value_bulk.centre) / n_values
        value_spread = max(value_spread, least_spread)
        value_bulk.high = value_bulk.low + value_spread
    fitted.centres[0], fitted.scales[0], fitted.n_known = value_bulk.centre, 2 / value_spread, n_values
    least_spread = value_spread
    for view in range(1, N_VIEWS):
        least_spread *= narrowing
        bulk = bulk_of(averages + view, N_VIEWS, n_values)
        fitted.centres[view] = bulk.centre
        fitted.scales[view] = 2 / max(bulk.high - bulk.low, least_spread)

    for i in range(n_values):
        for view in range(N_VIEWS):
            places[i * N_VIEWS + view] = place_of(averages[i * N_VIEWS + view], fitted.centres[view],
                                                  fitted.scales[view])
    memset(lines, 0, N_VIEWS * LINE_WORDS * sizeof(u64))
    stream[0] = fitted
    return value_bulk
