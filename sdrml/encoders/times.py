"""Read a column of times, and find what a time zone's clocks show."""

import bisect
import functools
import numbers
import reprlib
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pyarrow as pa

from sdrml._core.checks import RowError
from sdrml._core.spellings import as_datetime, as_timestamps
from sdrml.encoders.columns import Column, holds_numbers, is_blank, python_values
from sdrml.encoders.scalar import as_numbers
from sdrml_ext.fields import FIRST_DAY, LAST_DAY

DAY = 86_400  # seconds
MISSING = np.iinfo(np.int64).min  # NumPy's NaT
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
BLOCK_DAYS = 1024  # days whose offsets are worked out and cached together
FEW_BLOCKS = 32  # over a longer span, only the blocks in which a time falls are worked out


@dataclass(slots=True)
class Times:
    """Ticks since 1970. They count in UTC if there is a `zone` to read them in, and else on the local clock."""

    ticks: np.ndarray
    ticks_per_second: int = 1
    zone: str | None = None

    def offsets(self) -> tuple[np.ndarray | None, int]:
        """The zone's table over the days of these times, as `fields.write_times` takes it, and its first day."""
        if self.zone in (None, "UTC"):
            return None, 0
        block_ticks = BLOCK_DAYS * DAY * self.ticks_per_second
        lowest, highest = FIRST_DAY // BLOCK_DAYS, LAST_DAY // BLOCK_DAYS
        first, last = int(self.ticks.min(initial=-(MISSING + 1))), int(self.ticks.max(initial=MISSING))
        if last == MISSING:
            return None, 0
        if first == MISSING:
            first = int(self.ticks.min(initial=last, where=self.ticks != MISSING))
        first, last = (min(max(end // block_ticks, lowest), highest) for end in (first, last))
        if first == last:
            return _block_offsets(self.zone, first), first * BLOCK_DAYS
        blocks: Any = range(first, last + 1)
        if len(blocks) > FEW_BLOCKS:
            blocks = np.unique((self.ticks // block_ticks).clip(first, last)).tolist()
        table = np.zeros((last - first + 1, BLOCK_DAYS, 3), np.int32)
        for block in blocks:
            table[block - first] = _block_offsets(self.zone, block)
        return table.reshape(-1, 3), first * BLOCK_DAYS

    def milliseconds(self) -> np.ndarray:
        """The ticks as milliseconds, in float64 with NaN for a missing time."""
        seconds, rest = np.divmod(self.ticks, self.ticks_per_second)
        return np.where(self.ticks == MISSING, np.nan, seconds * 1000.0 + rest * 1000 / self.ticks_per_second)

    def clock_seconds(self) -> np.ndarray:
        """Whole seconds since 1970 on the local clock, as float64 with NaN for a missing time."""
        seconds = self.ticks // self.ticks_per_second
        table, first_day = self.offsets()
        if table is not None:
            before, change, after = table[(seconds // DAY - first_day).clip(0, len(table) - 1)].T
            seconds = seconds + np.where(seconds % DAY < change, before, after)
        return np.where(self.ticks == MISSING, np.nan, seconds)


def as_times(column: Column, zone: str | None) -> Times:
    """Read datetimes, dates, ISO 8601 texts or Unix seconds. Instants are read in `zone`, or else in their own."""
    if not isinstance(column, np.ndarray):
        column = _parsed_in_bulk(column)
        if pa.types.is_timestamp(column.type):
            ticks = column.cast(pa.int64())
            ticks = (ticks.fill_null(MISSING) if ticks.null_count else ticks).to_numpy()
            return Times(ticks, TICKS_PER_SECOND[column.type.unit], column.type.tz and (zone or column.type.tz))
        if holds_numbers(column.type):
            column = as_numbers(column)
    if isinstance(column, np.ndarray) and column.dtype.kind == "M":
        unit, step = np.datetime_data(column.dtype)
        if unit not in TICKS_PER_SECOND or step != 1 or not (column.dtype.isnative and column.flags.aligned):
            column, unit = column.astype("M8[s]"), "s"
        return Times(column.view(np.int64), TICKS_PER_SECOND[unit])
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        seconds = np.floor(column, dtype=np.float64).clip((FIRST_DAY - 1) * DAY, (LAST_DAY + 1) * DAY)
        return Times(np.where(np.isnan(seconds), MISSING, seconds).astype(np.int64), 1, zone)
    clock = None if zone is None else find_zone(zone)
    return Times(
        np.array([clock_seconds(row, value, clock) for row, value in enumerate(python_values(column))], np.int64)
    )


@functools.lru_cache
def find_zone(name: str) -> tzinfo:
    """The zone of a name such as "Europe/Paris", or of an offset such as "+05:30"."""
    try:
        return (datetime.strptime(name, "%z").tzinfo or UTC) if name.startswith(("+", "-")) else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"there is no time zone {name!r}; give a name like 'Europe/Paris', or '+05:30'") from None


def check_zone(timezone: Any) -> str | None:
    if timezone is not None:
        if not isinstance(timezone, str):
            raise TypeError(f"timezone must be a name such as 'Europe/Paris', not {timezone!r}")
        find_zone(timezone)
    return timezone


def not_a_time(row: int, value: Any) -> RowError:
    return RowError(
        "X",
        row,
        f"is {reprlib.repr(value)}, but this column must hold times of the years 1 to 9999: datetimes, dates, "
        "ISO 8601 texts such as '2024-01-31 18:30', or seconds since 1970",
    )


def _parsed_in_bulk(column: Column) -> Column:
    """An Arrow column as timestamps if it holds dates, or texts without an offset; else the column as it is."""
    if pa.types.is_date(column.type):
        return column.cast(pa.timestamp("ms"))
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return as_timestamps(column) or column
    return column


def clock_seconds(row: int, value: Any, zone: tzinfo | None) -> int:
    """The seconds from 1970 to one time, both on the local clock."""
    if is_blank(value):
        return MISSING
    try:
        time = value
        if isinstance(value, str):
            is_count = value.isdecimal() and len(value) > len("20240131")
            time = EPOCH + timedelta(seconds=int(value)) if is_count else as_datetime(value)
        elif isinstance(value, np.datetime64):
            return int(value.astype("M8[s]").astype(np.int64))
        elif not isinstance(value, date) and isinstance(value, numbers.Real) and not isinstance(value, bool):
            time = EPOCH + timedelta(seconds=float(value))
        if isinstance(time, datetime) and zone is not None and time.tzinfo is not None:
            time = time.astimezone(zone)
    except (ValueError, OverflowError):
        raise not_a_time(row, value) from None
    if not isinstance(time, date):
        raise not_a_time(row, value)
    since_midnight = 3600 * time.hour + 60 * time.minute + time.second if isinstance(time, datetime) else 0
    return (time.toordinal() - 1 + FIRST_DAY) * DAY + since_midnight


@functools.lru_cache(maxsize=512)
def _block_offsets(zone_name: str, block: int) -> np.ndarray:
    """For each day of a block: its first offset from UTC, the second at which that changes, and its last offset."""
    zone = find_zone(zone_name)

    def offset(second: int) -> int:
        second = min(max(second, (FIRST_DAY + 1) * DAY), (LAST_DAY - 1) * DAY)  # the local time must exist too
        return ((EPOCH + timedelta(seconds=second)).astimezone(zone).utcoffset() or timedelta()) // timedelta(seconds=1)

    midnights = [(block * BLOCK_DAYS + day) * DAY for day in range(BLOCK_DAYS + 1)]
    offsets = np.array([offset(midnight) for midnight in midnights])
    changes = np.full(BLOCK_DAYS, DAY)
    for day in np.flatnonzero(np.diff(offsets)):
        seconds, after = range(midnights[day], midnights[day + 1]), offsets[day + 1]
        changes[day] = bisect.bisect_left(seconds, True, key=lambda second: offset(second) == after)
    return np.column_stack([offsets[:-1], changes, offsets[1:]]).astype(np.int32)
