"""Read a column of dates and times, as people export them."""

import functools
import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdrml._core.spellings import MISSING, as_timestamps
from sdrml.datasets.cells import Column
from sdrml.datasets.table import Batch
from sdrml.datasets.values import as_text

DAY = 86_400  # seconds
FIRST_SECOND, LAST_SECOND = (
    np.datetime64(time, "s").astype(np.int64) for time in ("0001-01-01", "9999-12-31T23:59:59")
)
SPREADSHEET_DAYS = range(36_526, 54_789)  # how Excel numbers the days of 2000 to 2049
MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {name[:n]: month for month, name in enumerate(MONTHS.split(), 1) for n in range(3, len(name) + 1)}
WEEKDAY = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*")

# The patterns are for Arrow, and for text in lower case.
COMPACT = r"^((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)"  # 20240131, which may go on as t183000
NUMBER = r"^-?\d+(\.\d*)?(e\+?\d+)?$"
YEAR, MONTH, DAY_OF_MONTH = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
HOUR, SIXTIETH = r"([01]\d|2[0-4])", r"[0-5]\d"
DIGITS_OF_A_DATE = "^({})$".format(  # all of which are also numbers of seconds, or of their fractions
    "|".join([
        rf"{YEAR}({MONTH}({DAY_OF_MONTH}{HOUR}({SIXTIETH}{SIXTIETH}(\d{{1,9}}))?)?)?",  # 2024, 202401, 2024013118
        rf"[23]\d{MONTH}{DAY_OF_MONTH}({HOUR}({SIXTIETH}){{0,2}})?",  # 240131, 2401311830
        rf"([0-3]?\d{MONTH}|[01]?\d{DAY_OF_MONTH}){YEAR}",  # 31012024, 1312024
        rf"{YEAR}[0-3]\d\d",  # 2024031, with the day of the year
    ])
)  # fmt: skip
ZONE_NAME = r" ?(\([^()]*\)|\[[^\[\]]*\])$"  # as JavaScript and Java add after the offset
MOMENT = (
    r"^(?P<day>.*?)(?:(?:t|:|_|,? +(?:(?:at|@) +)?)(?P<hours>\d\d?):(?P<minutes>\d\d)"
    r"(?::(?P<seconds>\d\d)(?:[.,:]\d+)?)?"
    r"[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)? ?(?P<zone>[a-z]{1,5})? ?"
    r"(?:(?P<sign>[-+])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?(?: [a-z]{3,5})?(?P<year> \d{4})?)?$"
)


class UnknownOrderError(ValueError):
    """A date such as 01/02/2024 or 24/01/31 came before any that tells which of its numbers is the day."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row  # of its batch


class DateReader:
    """Reads the batches of one column in turn, and learns on the way whether days come before months.

    Times are given on the local clock. For a time with an offset from UTC, or a number of seconds, milliseconds,
    microseconds or nanoseconds since 1970, that is the clock of `timezone` if there is one. All else stays as written.

    Small numbers count seconds from some start. But a column that begins with a spreadsheet's number for a day, or
    with numbers that are all like 2024013118, is refused, unless it `is_continued` from rows that were read before.
    """

    def __init__(
        self, column: Column, day_first: bool | None = None, timezone: str | None = None, is_continued: bool = False
    ) -> None:
        self.column, self.day_first, self.timezone = column, day_first, timezone
        self._is_continued = is_continued

    def read(self, batch: Batch) -> np.ndarray:
        """The times as datetime64[s], with NaT where one is missing.

        After an UnknownOrderError the batch may be read again, once a later one has set `day_first`.
        """
        written = as_text(batch, self.column)
        if (times := as_timestamps(written)) is not None:  # the usual case: ISO 8601 with no offset
            return np.asarray(times.to_numpy(zero_copy_only=False)).astype("M8[s]")
        text = _lower_without_zone_name(written)
        text = pc.replace_substring_regex(text, r"^(\d{4}-\d\d)$", r"\1-01")  # a month
        text = pc.replace_substring_regex(text, r"^(\d+),(\d+)$", r"\1.\2")  # a decimal comma
        text = pc.replace_substring_regex(
            text, COMPACT + r"[t_ ]?([0-2]\d)([0-5]\d)([0-5]\d)($|\D)", r"\1-\2-\3 \4:\5:\6\7"
        )
        text = pc.replace_substring_regex(text, COMPACT + r"[t_ ]?([0-2]\d)([0-5]\d)$", r"\1-\2-\3 \4:\5")
        text = pc.replace_substring_regex(text, COMPACT + r"($|[t ])", r"\1-\2-\3\4")
        is_number = pc.match_substring_regex(text, NUMBER)
        is_missing = _flags(pc.is_in(text, pa.array(MISSING)))
        seconds, offsets = self._spelled(batch, pc.if_else(pc.or_(is_number, is_missing), "", text))
        counted = _flags(is_number)
        seconds[counted], offsets[counted] = _epoch_seconds(text.filter(is_number)), 0

        if (wrong := ~is_missing & ~((seconds >= FIRST_SECOND) & (seconds <= LAST_SECOND))).any():
            raise self._fault(batch, int(wrong.argmax()), "which is not a date such as 2024-01-31 18:30")
        if counted.any() and not self._is_continued:
            if int(seconds[first := int(counted.argmax())]) in SPREADSHEET_DAYS:
                cause = "which may count seconds or a spreadsheet's days; save the column as dates"
                raise self._fault(batch, first, cause)
            if pc.all(pc.match_substring_regex(text.filter(is_number), DIGITS_OF_A_DATE)).as_py():
                cause = "which is ambiguous: it may count seconds, or be the digits of a date"
                raise self._fault(batch, first, f"{cause}; save the column as dates such as 2024-01-31 18:30")
            self._is_continued = True
        if self.timezone is not None and (are_instants := ~np.isnan(offsets)).any():
            instants = pa.array((seconds - offsets)[are_instants].astype(np.int64), pa.timestamp("s", self.timezone))
            seconds[are_instants] = pc.local_timestamp(instants).cast(pa.int64()).to_numpy()
        return np.where(is_missing, np.datetime64("NaT"), np.nan_to_num(seconds).astype("M8[s]"))

    def _spelled(self, batch: Batch, text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The seconds since 1970 on the clock as written, and its offset from UTC. Each is NaN if there is none."""
        fields = pc.extract_regex(text, MOMENT)

        def field(name: str) -> pa.Array:
            return pc.struct_field(fields, name).fill_null("")

        def number(name: str) -> np.ndarray:
            return np.asarray(pc.utf8_lpad(field(name), 1, "0").cast(pa.float64()))

        def is_one_of(name: str, *words: str) -> np.ndarray:
            return _flags(pc.is_in(field(name), pa.array(words)))

        days = self._days(batch, pc.binary_join_element_wise(field("day"), field("year"), ""))
        hours, minutes, seconds = number("hours"), number("minutes"), number("seconds")
        has_half = is_one_of("half", "a", "p")
        is_valid = (hours <= np.where(has_half, 12, 24)) & (minutes < 60) & (seconds <= 60)
        hours = np.where(has_half, hours % 12 + 12 * is_one_of("half", "p"), hours)
        offsets = np.where(is_one_of("sign", "-"), -60, 60) * (60 * number("zone_hours") + number("zone_minutes"))
        has_offset = is_one_of("sign", "-", "+") | is_one_of("zone", "z", "utc", "gmt")
        return (
            np.where(is_valid, DAY * days + 3600 * hours + 60 * minutes + seconds, np.nan),
            np.where(has_offset, offsets, np.nan),
        )

    def _days(self, batch: Batch, text: pa.Array) -> np.ndarray:
        """The days since 1970, or NaN. Many rows share a date, so each is read only once."""
        encoded = text.dictionary_encode()
        codes = np.asarray(encoded.indices)
        readings = np.array([_readings(each) for each in encoded.dictionary.to_pylist()]).reshape(-1, 3)[codes]
        if_day_first, if_month_first, _ = readings.T
        has_one_order = np.isnan(if_day_first) != np.isnan(if_month_first)
        if self.day_first is None:
            self.day_first = _day_first_in(readings)
        if self.day_first is None:
            self._refuse_ambiguous(batch, readings)
        days = if_day_first if self.day_first else if_month_first
        if (contradicts := has_one_order & np.isnan(days)).any():
            first = "day" if self.day_first else "month"
            raise self._fault(batch, int(contradicts.argmax()), f"but its dates are read with the {first} first")
        return np.asarray(days)

    def _refuse_ambiguous(self, batch: Batch, readings: np.ndarray) -> None:
        """Refuse the first date whose readings give different days."""
        is_ambiguous = np.fmax.reduce(readings, axis=1) > np.fmin.reduce(readings, axis=1)
        if not is_ambiguous.any():
            return
        row = int(is_ambiguous.argmax())
        cause = "either the day or the month may come first; give --day-first or --month-first"
        if not np.isnan(readings[row, 2]):
            cause = "the year may come first or last; if last, give --day-first or --month-first"
            cause += ", and else save the years with four digits"
        raise UnknownOrderError(str(self._fault(batch, row, f"which is ambiguous: {cause}")), row)

    def _fault(self, batch: Batch, row: int, cause: str) -> ValueError:
        cell = str(as_text(batch, self.column)[row].as_py())
        return batch.error(row, f"{self.column.title} has {cell[:40]!r}, {cause}")


def holds_dates(column: Column) -> bool:
    """Whether a column's first cells are all dates in words or with marks between their numbers, in any order."""
    if column.kind != "text":
        return False
    return not np.isnan(_first_readings(column)).all(axis=1).any()


def day_first_in(column: Column) -> bool | None:
    """Whether the day comes before the month in a column of dates, or None if its first cells do not tell."""
    return _day_first_in(_first_readings(column))


def _lower_without_zone_name(written: pa.Array) -> pa.Array:
    """Cells in the form that the patterns above are for. A missing one becomes empty."""
    return pc.replace_substring_regex(pc.utf8_lower(written).fill_null(""), r"(\d)" + ZONE_NAME, r"\1")


def _first_readings(column: Column) -> np.ndarray:
    """A row of `_readings` for each of a column's different first cells."""
    text = _lower_without_zone_name(pa.array(list(column.counts)))
    moments = pc.extract_regex(text, MOMENT).to_pylist()
    return np.array([_readings(moment["day"] + moment["year"] if moment else "") for moment in moments])


def _day_first_in(readings: np.ndarray) -> bool | None:
    """The order of the first date that has only one reading."""
    no_day_first, no_month_first, no_year_first = np.isnan(readings).T
    tells_order = (no_day_first != no_month_first) & no_year_first
    return bool(no_month_first[tells_order.argmax()]) if tells_order.any() else None


@functools.lru_cache(maxsize=4096)
def _readings(text: str) -> tuple[float, float, float]:
    """A date's day since 1970 if the day comes first, if the month does, and if a year of two digits does.

    Each is NaN where that gives no date. A date that leaves no doubt has its day in the first two.
    """
    words = re.split(r"[-/., ]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text).strip(". "))
    words = [word for word in words if not WEEKDAY.fullmatch(word)]
    numbers = [word for word in words if re.fullmatch("[0-9]{1,4}", word)]
    months = [MONTH_NUMBERS[word] for word in words if word in MONTH_NUMBERS]
    if len(words) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        return np.nan, np.nan, np.nan
    if len(numbers[0]) == 4:
        day = _day(numbers[0], months[0] if months else int(numbers[1]), int(numbers[-1]))
    elif months:
        day = _day(numbers[1], months[0], int(numbers[0]))
    else:
        first, second, third = map(int, numbers)
        return _day(numbers[2], second, first), _day(numbers[2], first, second), _day(numbers[0], second, third)
    return day, day, np.nan


def _day(year: str, month: int, day: int) -> float:
    """A year of two digits lies in 1969 to 2068, as in POSIX."""
    if len(year) not in (2, 4):
        return np.nan
    full_year = int(year) if len(year) == 4 else 1969 + (int(year) - 69) % 100
    try:
        return (date(full_year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan


def _epoch_seconds(text: pa.Array) -> np.ndarray:
    """The size of a number tells its unit: 1e11 seconds would be the year 5138, and as milliseconds it is 1973."""
    numbers = np.asarray(text.cast(pa.float64()))
    return np.asarray(np.floor(numbers / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))))


def _flags(array: pa.Array) -> np.ndarray:
    return np.asarray(array.to_numpy(zero_copy_only=False))
