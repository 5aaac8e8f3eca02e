"""What a metric did at the same time on earlier days and in earlier weeks.

Time is cut into quarters of an hour, numbered on the local clock. A ring holds a `Visit` for each quarter of the last
three weeks. A visit bears its quarter's number, so gaps and times that go backwards need no care of their own.
"""

from libc.math cimport INFINITY, NAN, fabs

from sdrml_ext.simd cimport i64, intp

cdef enum:
    QUARTER = 900  # seconds
    DAY_QUARTERS = 96
    WEEK_QUARTERS = 7 * DAY_QUARTERS
    N_VISITS = 2048
    N_PERIODS = 3  # days, or weeks, that are looked back on
    NO_TIME = -1

cdef struct Visit:
    double quarter
    double n_values
    double mean
    double peak  # of the novelty
    double last_row


cdef inline const Visit* visit_of(const Visit* visits, i64 quarter) noexcept nogil:
    cdef const Visit* visit = visits + (quarter & (N_VISITS - 1))
    return visit if visit.quarter == quarter else NULL


cdef inline double least_miss(const Visit* visits, i64 quarter, i64 period, double value) noexcept nogil:
    """The value minus the nearest of the last periods' means, or infinity if there is none.

    Unlike an average of them, the nearest bears no echo of an incident, and follows a change after one period.
    """
    cdef double miss = INFINITY
    cdef const Visit* visit
    cdef intp back
    for back in range(1, N_PERIODS + 1):
        visit = visit_of(visits, quarter - back * period)
        if visit != NULL and fabs(value - visit.mean) < fabs(miss):
            miss = value - visit.mean
    return miss


cdef inline void average_error(double* mean, double error) noexcept nogil:
    mean[0] += (min(error * error, 1.0) - mean[0]) * (1 / 2048.0)


cdef inline double seasonal_miss(const Visit* visits, i64 quarter, double value, double* errors,
                                 double spread) noexcept nogil:
    """The lesser of the misses by day and by week, or as far as weeks have had smaller `errors`, that by week; or NaN.

    The errors are mean squares, in units of `spread` and at most 1 each. With a spread of 0 they play no part.
    """
    cdef double by_day = least_miss(visits, quarter, DAY_QUARTERS, value)
    cdef double by_week = least_miss(visits, quarter, WEEK_QUARTERS, value)
    if by_week == INFINITY:
        return NAN if by_day == INFINITY else by_day
    if by_day == INFINITY:
        return by_week
    cdef double ratio = errors[1] / errors[0] if errors[0] > 0 else INFINITY
    cdef double least = by_day if fabs(by_day) < fabs(by_week) else by_week
    if not spread > 0:
        return least
    average_error(errors, by_day / spread)
    average_error(errors + 1, by_week / spread)
    return least + (by_week - least) / (1 + (ratio * ratio) * (ratio * ratio))


cdef inline bint shows_weekly_cycle(const double* errors) noexcept nogil:
    """Whether the misses by day have been large, and far larger than those by week."""
    return errors[0] > 0.005 and errors[0] > 4 * errors[1]


cdef inline double change_in_a_week(const Visit* visits, i64 quarter, double value) noexcept nogil:
    """The value minus the mean at this time a week ago, or else on the earliest day since; or 0."""
    cdef const Visit* visit
    cdef intp days
    for days in range(7, 0, -1):
        visit = visit_of(visits, quarter - days * DAY_QUARTERS)
        if visit != NULL:
            return value - visit.mean
    return 0


cdef inline double forgotten_peak(const Visit* visits, i64 quarter, i64 oldest_row) noexcept nogil:
    """The novelty that two of the last days and weeks reached at about this time, in rows before `oldest_row`.

    If rows come quickly, a daily or weekly event is forgotten before it returns. This tells that it is a habit. One
    earlier event would not do, since it may have been an incident that fell at the same time by chance.
    """
    cdef double peak, highest = 0, second_highest = 0
    cdef const Visit* visit
    cdef intp back, shift, by_week
    for by_week in range(2):
        for back in range(1, N_PERIODS + 1):
            peak = 0
            for shift in range(-1, 2):
                visit = visit_of(visits, quarter + shift - back * (WEEK_QUARTERS if by_week else DAY_QUARTERS))
                if visit != NULL and visit.last_row < oldest_row:
                    peak = max(peak, visit.peak)
            highest, second_highest = max(highest, peak), max(second_highest, min(highest, peak))
    return second_highest


cdef inline void record_visit(Visit* visits, i64 quarter, i64 row, double value, double novelty) noexcept nogil:
    cdef Visit* visit = visits + (quarter & (N_VISITS - 1))
    if visit.quarter != quarter:
        visit.quarter, visit.n_values, visit.mean, visit.peak = quarter, 0, 0, 0
    visit.n_values += 1
    visit.mean += (value - visit.mean) / visit.n_values
    visit.peak, visit.last_row = max(visit.peak, novelty), row
