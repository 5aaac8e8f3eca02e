"""The encoder of dates and times."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import RowError, check_choice
from sdrml._core.threads import map_chunks
from sdrml.encoders.column_encoder import BIT_COST, ColumnEncoder
from sdrml.encoders.columns import Column, kind_of
from sdrml.encoders.scalar import NumberField, check_run, usual_range
from sdrml.encoders.times import MISSING, as_times, check_zone, not_a_time
from sdrml.storage.state import State
from sdrml_ext import fields

PARTS = {"time_of_day": fields.TIME_OF_DAY, "day_of_week": fields.DAY_OF_WEEK, "season": fields.SEASON}
TREND = "trend"  # the part that does not come round


@dataclass(frozen=True)
class TimeField:
    """Each part of a time is a run of `sdr_len` bits on a circle of its own, or for the trend on a line."""

    kind: ClassVar[str] = "times"
    sdr_size: int
    sdr_len: int
    parts: tuple[str, ...]
    timezone: str | None
    trend: NumberField | None = None  # of the seconds on the local clock; it is the last part

    @classmethod
    def checked(cls, sdr_size: Any, sdr_len: Any, parts: Any, timezone: Any) -> Self:
        parts = tuple(
            check_choice("parts", part, [*PARTS, TREND]) for part in ([parts] if isinstance(parts, str) else parts)
        )
        if not 0 < len(set(parts)) == len(parts):
            raise ValueError(f"parts={parts}, but it must name one or more of {', '.join([*PARTS, TREND])}, each once")
        if TREND in parts[:-1]:
            raise ValueError(f"parts={parts}, but {TREND!r} must come last")
        return cls(*check_run(sdr_size, sdr_len), parts, check_zone(timezone))

    @cached_property
    def n_bits(self) -> int:
        return self.sdr_size * len(self.parts)

    @cached_property
    def n_on(self) -> int:
        return self.sdr_len * len(self.parts)

    @cached_property
    def part_numbers(self) -> np.ndarray:
        return np.array([PARTS[part] for part in self.parts if part != TREND], np.int32)

    def write(self, column: Column, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None) -> None:
        times = as_times(column, self.timezone)
        settings = (times.ticks_per_second, *times.offsets(), self.part_numbers, self.sdr_size, self.sdr_len, first_bit)

        def write_rows(a: int, b: int) -> int | None:
            bad_row = fields.write_times(times.ticks[a:b], *settings, out[a:b], first_column)
            return None if bad_row < 0 else a + bad_row

        for bad_row in map_chunks(write_rows, len(out), self.n_on * BIT_COST, n_threads):
            if bad_row is not None:
                raise not_a_time(bad_row, np.asarray(column[bad_row : bad_row + 1]).astype(str).item())
        if self.trend:
            first_bit, first_column = first_bit + self.n_bits - self.sdr_size, first_column + self.n_on - self.sdr_len
            self.trend.write(times.clock_seconds(), first_bit, out, first_column, n_threads)

    def state(self) -> dict[str, Any]:
        return {
            "sdr_size": self.sdr_size,
            "sdr_len": self.sdr_len,
            "parts": list(self.parts),
            "timezone": self.timezone,
            "trend": self.trend and self.trend.state(),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        sizes = state.value("sdr_size"), state.value("sdr_len")
        field = cls.checked(*sizes, state.items("parts", str), state.value("timezone"))
        state.check(state.has("trend") == (TREND in field.parts), "the trend needs both its part and its range")
        if TREND not in field.parts:
            return field
        trend = NumberField.from_state(state.part("trend"))
        state.check((trend.n_bits, trend.n_on) == sizes, "the trend must have the size of the other parts")
        return replace(field, trend=trend)


@public("sdrml")
class DateEncoder(ColumnEncoder):
    """Turn times into codes that overlap if the times are near in the day, on the same weekday, or near in the year.

    Each part is a run of bits on a circle, so 23:59 is next to midnight and December is next to January. A missing time
    has bits of its own. The codes of the parts, and then of the columns, are joined.

    It takes the times of NumPy, pandas and Arrow, `datetime` and `date` objects, ISO 8601 texts, and numbers, which are
    seconds since 1970 in UTC.

    Parameters
    ----------
    sdr_size, sdr_len : int, default 64 and 8
        The number of bits per part, and how many of them are ON.
    parts : sequence of str, default ("time_of_day", "day_of_week", "season")
        Which parts to encode, in order. The last may be "trend", which tells early from late in the span of `fit`.
    timezone : str, optional
        A name such as "Europe/Paris", or an offset such as "+05:30". Times that have a zone, and numbers, are read on
        its clock. By default each is read on the clock of its own zone. A time without a zone is always taken as it is.
    n_threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    sdr_size_, sdr_len_ : int
        The bits in a whole row's code, and how many of them are ON.

    Examples
    --------
    >>> from sdrml import DateEncoder, overlap
    >>> encoder = DateEncoder(parts=["time_of_day"], timezone="Asia/Tokyo").fit([["2024-01-31 09:00"]])
    >>> others = ["2024-06-01 09:00", "2024-01-31 10:00", "2024-01-31 21:00", "2024-01-31T00:00Z"]
    >>> overlap(encoder.encode("2024-01-31 09:00"), encoder.encode(others)).tolist()
    [8, 6, 0, 8]
    """

    _field_types: ClassVar = {TimeField.kind: TimeField}

    def __init__(
        self,
        sdr_size: int = 64,
        sdr_len: int = 8,
        *,
        parts: Sequence[str] = ("time_of_day", "day_of_week", "season"),
        timezone: str | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.parts = parts
        self.timezone = timezone
        self.n_threads = n_threads

    def fit_field(self, column: Column) -> TimeField:
        field = TimeField.checked(self.sdr_size, self.sdr_len, self.parts, self.timezone)
        times = as_times(column, field.timezone)  # even with nothing to learn, a column of something else is refused
        if _spell_dates(times.ticks // times.ticks_per_second) and kind_of(column) == "numbers":
            fault = "looks like a date such as 20240131, but a number is seconds since 1970; give dates as text"
            raise RowError("X", 0, fault)
        if TREND not in field.parts:
            return field
        ends = usual_range(times.clock_seconds())
        return replace(field, trend=NumberField(field.sdr_size, field.sdr_len, *ends, 0.0))


def _spell_dates(seconds: np.ndarray) -> bool:
    """Whether the digits of each number are a year from 1900 to 2099, a month and a day."""
    numbers = seconds[seconds != MISSING]
    if not (len(numbers) and numbers.min() >= 1900_01_01 and numbers.max() <= 2099_12_31):
        return False
    return bool((np.isin(numbers // 100 % 100, range(1, 13)) & np.isin(numbers % 100, range(1, 32))).all())
