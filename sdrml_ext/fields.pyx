"""Write the codes of numbers, times and categories. Which bits they get is part of the file format.

A number turns on a run of bits that slides with its value. The last `sdr_len` bits are kept for a missing value. With
16 bits, 3 of them ON, and a range of 0 to 8:

    far below    ###.............
    0            .###............
    4            .....###........
    8            .........###....
    just above   .........##.#...
    far above    ..........###...
    missing      .............###

Beyond the range the run creeps on one bit at a time, a move for each factor of GROWTH in the distance. On a circle
there is no such margin, and the run wraps round.

Every function writes `sdr_len` columns of `out` per value, from `first_column` on, and adds `first_bit` to each bit.
"""

from libc.math cimport ceil, floor, isfinite, log
from libc.stdint cimport INT64_MIN

from sdrml_ext.simd cimport i32, i64, intp, mix32, prefetch, require, u32, u64

cdef extern from "fields.h" nogil:
    void write_eight(i32* out, i32 first, i32 n_before, i32 jump)
    void stream_eight(i32* out, i32 first)
    void finish_streaming()

cdef enum:
    USUAL_LEN = 8  # the default sdr_len, for which a code is written as one vector
    UNROLLED = 8  # codes per turn of a loop; as many doubles fill a cache line
    STREAMED_ROWS = 1 << 19  # the codes of so many rows would not stay in the caches anyway
    STARTS_PER_MARGIN = 10  # each margin has a tenth of the places where a run can start
    THURSDAY = 3  # the weekday of 1970-01-01, if Monday is 0
    DAYS_IN_400_YEARS = 146097
    ORIGIN = -5 * DAYS_IN_400_YEARS  # a day before the year 1, with the weekday and the season of 1970-01-01

cdef double GROWTH = 1.5

cpdef enum:
    FIRST_DAY = -719162  # 0001-01-01
    LAST_DAY = 2932896  # 9999-12-31

cpdef enum:
    TIME_OF_DAY, DAY_OF_WEEK, SEASON


cdef inline void write_run(i32* code, i32 first, i32 sdr_len) noexcept nogil:
    cdef i32 j
    if sdr_len == USUAL_LEN:
        write_eight(code, first, 0, 0)
    else:
        for j in range(sdr_len):
            code[j] = first + j


cdef inline void write_ring(i32* code, i32 first_bit, i32 start, i32 n_places, i32 sdr_len) noexcept nogil:
    """A run on a ring of `n_places` bits. Those that wrap round come first, so that the code ascends."""
    cdef i32 j, n_wrapped = max(start + sdr_len - n_places, 0)
    if sdr_len == USUAL_LEN:
        write_eight(code, first_bit, n_wrapped, start - n_wrapped)
    else:
        for j in range(sdr_len):
            code[j] = first_bit + j + ((start - n_wrapped) & -<i32>(j >= n_wrapped))


cdef void write_beyond(i32* code, i32 edge, i32 direction, double distance, i32 margin, i32 sdr_len) noexcept nogil:
    """The code that lies `distance` steps beyond the run which starts at `edge`."""
    cdef i64 j, n_moves = <i64>min(ceil(log(1 + distance) / log(GROWTH)), <double>margin * sdr_len)
    for j in range(sdr_len):
        code[j] = (<i64>edge * sdr_len + direction * n_moves + j) // sdr_len + j


cdef inline void write_runs(const i32* starts, intp n, i32 first_bit, i32 sdr_len, i32* code, intp code_step,
                            const char* coming, intp value_bytes, bint streams) noexcept nogil:
    """Write a run per start, past the caches if it `streams`, and meanwhile prefetch the `coming` values."""
    cdef intp i = 0, j
    while sdr_len == USUAL_LEN and i + UNROLLED <= n:
        prefetch(coming + i * value_bytes)
        for j in range(UNROLLED):
            if streams:
                stream_eight(code, first_bit + starts[i + j])
            else:
                write_eight(code, first_bit + starts[i + j], 0, 0)
            code += code_step
        i += UNROLLED
    for j in range(i, n):
        prefetch(coming + j * value_bytes)
        write_run(code, first_bit + starts[j], sdr_len)
        code += code_step


cdef void write_line(const real* values, intp value_step, intp n, double low, double high, i32 sdr_size, i32 sdr_len,
                     i32 first_bit, i32* code, intp code_step) noexcept nogil:
    write_or_stream_line(values, value_step, n, low, high, sdr_size, sdr_len, first_bit, code, code_step, False)


cdef inline void write_or_stream_line(const real* values, intp value_step, intp n, double low, double high,
                                      i32 sdr_size, i32 sdr_len, i32 first_bit, i32* code, intp code_step,
                                      bint streams) noexcept nogil:
    cdef i32 n_starts = sdr_size - 2 * sdr_len + 1
    cdef i32 margin = max(n_starts // STARTS_PER_MARGIN, 1), last = n_starts - 2 * margin - 1
    cdef double steps, scale = last / (high - low)
    cdef double place, too_low = margin - 1, too_high = margin + last + 1
    cdef i32 starts[BLOCK]  # too low or too high for a value that is missing or beyond the range
    cdef i32 n_unusual = 0
    cdef intp i
    for i in range(n):  # no branch here or in write_runs, so the usual values go at the speed of memory
        place = (values[i * value_step] - low) * scale + (margin + 0.5)
        place = place if place > too_low else too_low
        starts[i] = <i32>(place if place < too_high else too_high)
        n_unusual += <u32>(starts[i] - margin) > <u32>last
    write_runs(starts, n, first_bit, sdr_len, code, code_step, <const char*>(values + BLOCK * value_step),
               value_step * sizeof(real), streams)
    for i in range(n):
        if n_unusual == 0:
            break
        if margin <= starts[i] <= margin + last:
            continue
        n_unusual -= 1
        steps = (values[i * value_step] - low) * scale
        if steps < 0:
            write_beyond(code + i * code_step, first_bit + margin, -1, -steps, margin, sdr_len)
        elif steps > 0:
            write_beyond(code + i * code_step, first_bit + margin + last, 1, steps - last, margin, sdr_len)
        else:
            write_run(code + i * code_step, first_bit + sdr_size - sdr_len, sdr_len)


cdef void write_circle(const real* values, intp value_step, intp n, double period, i32 sdr_size, i32 sdr_len,
                       i32 first_bit, i32* code, intp code_step) noexcept nogil:
    cdef i32 start, n_places = sdr_size - sdr_len
    cdef double turns
    cdef intp i
    for i in range(n):
        turns = values[i * value_step] / period
        if isfinite(turns):
            start = <i32>((turns - floor(turns)) * n_places + 0.5)
            write_ring(code, first_bit, start if start < n_places else 0, n_places, sdr_len)
        else:
            write_run(code, first_bit + n_places, sdr_len)
        code += code_step


cdef int check_layout(i32[:, ::1] out, intp n_rows, intp first_column, intp n_codes, i32 sdr_len) except -1:
    require(out.shape[0] == n_rows, "out must have a row per value")
    require(sdr_len > 0, "sdr_len must be positive")
    return require(0 <= first_column <= out.shape[1] - n_codes * sdr_len, "the codes must fit into the rows of out")


cdef void write_columns(const real[:, :] values, const double[:, ::1] scales, i32 sdr_size, i32 sdr_len, i32 first_bit,
                        i32* out, intp code_step) noexcept nogil:
    cdef intp column, n, row = 0, value_step = values.strides[0] // <intp>sizeof(real)
    cdef i32* code
    cdef i32 bit
    cdef bint streams = code_step == USUAL_LEN and values.shape[0] >= STREAMED_ROWS and <size_t>out % 32 == 0
    while row < values.shape[0]:
        n = min(<intp>BLOCK, values.shape[0] - row)
        for column in range(values.shape[1]):
            code, bit = out + row * code_step + column * sdr_len, first_bit + column * sdr_size
            if scales[column, 2] > 0:
                write_circle(&values[row, column], value_step, n, scales[column, 2], sdr_size, sdr_len, bit, code,
                             code_step)
            elif streams:
                write_or_stream_line(&values[row, column], value_step, n, scales[column, 0], scales[column, 1],
                                     sdr_size, sdr_len, bit, code, code_step, True)
            else:
                write_line(&values[row, column], value_step, n, scales[column, 0], scales[column, 1], sdr_size,
                           sdr_len, bit, code, code_step)
        row += n
    if streams:
        finish_streaming()


def write_numbers(values, const double[:, ::1] scales, i32 sdr_size, i32 sdr_len, i32 first_bit, i32[:, ::1] out,
                  intp first_column):
    """Encode an aligned float32 or float64 table. A row of `scales` is a column's low, high and period, or 0."""
    cdef const float[:, :] narrow
    cdef const double[:, :] wide
    check_layout(out, values.shape[0], first_column, values.shape[1], sdr_len)
    require(scales.shape[0] == values.shape[1] and scales.shape[1] == 3, "scales must have three numbers per column")
    require(sdr_size >= 2 * <i64>sdr_len + 3, "sdr_size must be at least 2 * sdr_len + 3")
    if values.itemsize == sizeof(float):
        narrow = values
        with nogil:
            write_columns(narrow, scales, sdr_size, sdr_len, first_bit, &out[0, 0] + first_column, out.shape[1])
    else:
        wide = values
        with nogil:
            write_columns(wide, scales, sdr_size, sdr_len, first_bit, &out[0, 0] + first_column, out.shape[1])


cdef inline i64 floor_divide(i64 a, i64 b) noexcept nogil:
    """For b > 0. If `a` is negative then `~a` is not, and flipping the quotient back rounds it down."""
    cdef i64 flip = -<i64>(a < 0)
    return <i64>(<u64>(a ^ flip) // <u64>b) ^ flip


cdef inline i64 whole_seconds(i64 ticks, i64 ticks_per_second) noexcept nogil:
    """A division by a constant compiles to a multiplication, which is several times faster."""
    if ticks_per_second == 1000000000:
        return floor_divide(ticks, 1000000000)
    if ticks_per_second == 1000000:
        return floor_divide(ticks, 1000000)
    return floor_divide(ticks, 1000) if ticks_per_second == 1000 else ticks


cdef intp read_clock(const i64* ticks, intp tick_step, intp n, i64 ticks_per_second, const i32* zone, intp n_zone_days,
                     i64 zone_first_day, Clock* clock) noexcept nogil:
    """Returns the first time that is out of bounds, or -1."""
    cdef intp i
    cdef i64 seconds
    cdef u64 since_origin, zone_day
    cdef const i32* offsets
    for i in range(n):
        if ticks[i * tick_step] == INT64_MIN:
            clock.days[i], clock.seconds[i] = 0, -1
            continue
        seconds = whole_seconds(ticks[i * tick_step], ticks_per_second)
        if not <i64>FIRST_DAY * DAY <= seconds < (<i64>LAST_DAY + 1) * DAY:
            return i
        since_origin = seconds - <i64>ORIGIN * DAY
        if zone != NULL:
            zone_day = since_origin // <u64>DAY + <u64>(ORIGIN - zone_first_day)
            if zone_day >= <u64>n_zone_days:
                return i
            offsets = zone + 3 * zone_day
            since_origin += offsets[0] if <i32>(since_origin % <u64>DAY) < offsets[1] else offsets[2]
        clock.days[i], clock.seconds[i] = since_origin // <u64>DAY, since_origin % <u64>DAY
    return -1


cdef void write_part(const Clock* clock, intp n, i32 part, i32 sdr_size, i32 sdr_len, i32 first_bit, i32* code,
                     intp code_step) noexcept nogil:
    """A part that is `phase` of its `period` starts at place phase * n_places // period."""
    cdef i32 starts[BLOCK]
    cdef i32 n_places = sdr_size - sdr_len
    cdef double period
    cdef intp i
    if part == TIME_OF_DAY:
        period = DAY
        for i in range(n):
            starts[i] = clock.seconds[i]
    elif part == DAY_OF_WEEK:
        period = 7
        for i in range(n):
            starts[i] = (clock.days[i] + <u32>THURSDAY) % <u32>7
    else:
        period = DAYS_IN_400_YEARS
        for i in range(n):
            starts[i] = clock.days[i] * <u32>400 % <u32>DAYS_IN_400_YEARS
    cdef double inverse = 1 / period
    for i in range(n):  # unlike a division of integers this vectorises; the half keeps rounding from changing it
        starts[i] = <i32>((<double>starts[i] * n_places + 0.5) * inverse)
    for i in range(n):
        if clock.seconds[i] < 0:
            write_run(code + i * code_step, first_bit + n_places, sdr_len)
        else:
            write_ring(code + i * code_step, first_bit, starts[i], n_places, sdr_len)


def write_times(const i64[:] ticks, i64 ticks_per_second, const i32[:, ::1] zone, i64 zone_first_day,
                const i32[::1] parts, i32 sdr_size, i32 sdr_len, i32 first_bit, i32[:, ::1] out, intp first_column):
    """Encode times since 1970, each of their `parts` on a circle. The lowest int64 is a missing time.

    `zone` is None, or has a row per day from `zone_first_day` on: the seconds to add at first, the second of that day
    at which this changes, and the seconds to add from then on. Returns the first row whose time lies outside the years
    1 to 9999 or outside `zone`, or -1.
    """
    check_layout(out, ticks.shape[0], first_column, parts.shape[0], sdr_len)
    require(sdr_size >= 2 * <i64>sdr_len + 3, "sdr_size must be at least 2 * sdr_len + 3")
    require(ticks_per_second in (1, 1000, 1000000, 1000000000), "a tick must be a second, or a ms, us or ns")
    require(zone is None or zone.shape[1] == 3, "zone must have three numbers per day")
    cdef const i32* offsets = NULL if zone is None else <i32*>&zone[0, 0]
    cdef intp part, n, bad = -1, row = 0, n_zone_days = 0 if zone is None else zone.shape[0]
    cdef intp tick_step = ticks.strides[0] // <intp>sizeof(i64)
    cdef Clock clock
    for part in range(parts.shape[0]):
        require(TIME_OF_DAY <= parts[part] <= SEASON, "there is no such part of a time")
    with nogil:
        while row < ticks.shape[0]:
            n = min(<intp>BLOCK, ticks.shape[0] - row)
            bad = read_clock(&ticks[row], tick_step, n, ticks_per_second, offsets, n_zone_days, zone_first_day, &clock)
            if bad >= 0:
                break
            for part in range(parts.shape[0]):
                write_part(&clock, n, parts[part], sdr_size, sdr_len, first_bit + part * sdr_size,
                           &out[row, first_column + part * sdr_len], out.shape[1])
            row += n
    return row + bad if bad >= 0 else -1


def write_categories(const u64[::1] hashes, i32 sdr_size, i32 sdr_len, i32 first_bit, i32[:, ::1] out,
                     intp first_column):
    """Cut the bits into `sdr_len` equal sections, and let each hash choose one bit in every section."""
    check_layout(out, hashes.shape[0], first_column, 1, sdr_len)
    require(sdr_size >= sdr_len, "sdr_size must be at least sdr_len")
    cdef intp row
    cdef u32 j, low, high, section = sdr_size // sdr_len
    cdef i32* code
    with nogil:
        for row in range(hashes.shape[0]):
            code, low, high = &out[row, first_column], <u32>hashes[row], <u32>(hashes[row] >> 32)
            for j in range(<u32>sdr_len):
                code[j] = first_bit + j * section + <u32>(<u64>mix32(mix32(low + j) ^ high) * section >> 32)
