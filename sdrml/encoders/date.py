"""The encoder of dates and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import check_choice
from sdrml._core.threads import map_chunks
from sdrml.encoders.column_encoder import BIT_COST, ColumnEncoder
from sdrml.encoders.columns import Column
from sdrml.encoders.scalar import check_run
from sdrml.encoders.times import as_times, find_zone, not_a_time
from sdrml.storage.state import State
from sdrml_ext import fields

PARTS = {"time_of_day": fields.TIME_OF_DAY, "day_of_week": fields.DAY_OF_WEEK, "season": fields.SEASON}


@dataclass(frozen=True)
class TimeField:
    """Each part of a time is a run of `sdr_len` bits on a circle of its own."""

    kind: ClassVar[str] = "times"
    sdr_size: int
    sdr_len: int
    parts: tuple[str, ...]
    timezone: str | None

    @classmethod
    def checked(cls, sdr_size: Any, sdr_len: Any, parts: Any, timezone: Any) -> Self:
        parts = tuple(check_choice("parts", part, PARTS) for part in ([parts] if isinstance(parts, str) else parts))
        if not 0 < len(set(parts)) == len(parts):
            raise ValueError(f"parts={parts}, but it must name one or more of {', '.join(PARTS)}, each once")
        if timezone is not None:
            if not isinstance(timezone, str):
                raise TypeError(f"timezone must be a name such as 'Europe/Paris', not {timezone!r}")
            find_zone(timezone)
        return cls(*check_run(sdr_size, sdr_len), parts, timezone)

    @cached_property
    def n_bits(self) -> int:
        return self.sdr_size * len(self.parts)

    @cached_property
    def n_on(self) -> int:
        return self.sdr_len * len(self.parts)

    @cached_property
    def part_numbers(self) -> np.ndarray:
        return np.array([PARTS[part] for part in self.parts], np.int32)

    def write(self, column: Column, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None) -> None:
        times = as_times(column, self.timezone)
        settings = (times.ticks_per_second, *times.offsets(), self.part_numbers, self.sdr_size, self.sdr_len, first_bit)

        def write_rows(a: int, b: int) -> int | None:
            bad_row = fields.write_times(times.ticks[a:b], *settings, out[a:b], first_column)
            return None if bad_row < 0 else a + bad_row

        for bad_row in map_chunks(write_rows, len(out), self.n_on * BIT_COST, n_threads):
            if bad_row is not None:
                raise not_a_time(bad_row, np.asarray(column[bad_row : bad_row + 1]).astype(str).item())

    def state(self) -> dict[str, Any]:
        return {
            "sdr_size": self.sdr_size,
            "sdr_len": self.sdr_len,
            "parts": list(self.parts),
            "timezone": self.timezone,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        sizes = state.value("sdr_size"), state.value("sdr_len")
        return cls.checked(*sizes, state.items("parts", str), state.value("timezone"))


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
        Which parts to encode, in order.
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
        as_times(column, field.timezone)  # there is nothing to learn, but a column of something else is refused now
        return field
