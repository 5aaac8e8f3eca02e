"""The columns of numbers that a `TablePreparer` derives from a date: its time of day, its weekday and its season."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import fdtrc

from sdrml._core.checks import check_choice
from sdrml._core.matrix import sample_rows
from sdrml.encoders.times import DAY, Times, check_zone
from sdrml.storage.state import State
from sdrml_ext.fields import FIRST_DAY, LAST_DAY

WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday")  # from 1970-01-01 on
SAMPLE_ROWS = 20_000  # from which it is judged whether a part varies
SMALL_TABLE = 2000  # rows
FALSE_ALARMS = 0.02  # the chance that such a table keeps a useless part
MOST_CLASSES = 20  # numbers that take more values are quantities
LEAST_CHANGE = 0.1  # of a part that varies; the first days of several years differ by less in their season


def _waves(turns: np.ndarray, n_waves: int) -> np.ndarray:
    """Sines and cosines of 1 to `n_waves` periods per turn. Each row has length 1, as that of a category has."""
    angles = (2 * np.pi * turns).astype(np.float32)
    waves = [wave(speed * angles) for speed in range(1, n_waves + 1) for wave in (np.sin, np.cos)]
    return np.asarray(np.column_stack(waves) / np.float32(np.sqrt(n_waves)))


class Cycle(NamedTuple):
    """A part of a date that comes round. `columns` takes how far round it has come, from 0 to 1."""

    seconds: int
    names: tuple[str, ...]
    columns: Callable[[np.ndarray], np.ndarray]


# A day often has two peaks, so it gets a second wave. Neighbouring weekdays need not be alike, so each gets a column.
CYCLES = {
    "time_of_day": Cycle(DAY, ("sin_24h", "cos_24h", "sin_12h", "cos_12h"), lambda turns: _waves(turns, 2)),
    "day_of_week": Cycle(
        7 * DAY,
        tuple(f"weekday={day}" for day in WEEKDAYS),
        lambda turns: np.eye(7, dtype=np.float32).take((7 * turns).astype(np.intp), axis=0),
    ),
    "season": Cycle(round(365.2425 * DAY), ("sin_year", "cos_year"), lambda turns: _waves(turns, 1)),
}


@dataclass(frozen=True)
class DateFeatures:
    """What is derived from one column of dates. `place` counts among the table's columns of numbers."""

    place: int
    parts: tuple[str, ...]
    timezone: str | None  # whose clock is read; None for UTC

    @classmethod
    def fit(cls, place: int, milliseconds: np.ndarray, timezone: str | None, y: Any) -> Self:
        """Take the parts that vary. Over less than half of its cycle, a part says no more than the date itself.

        A small table cannot afford useless columns. If it comes with targets `y`, a part must also bear on those.
        """
        rows = sample_rows(np.flatnonzero(~np.isnan(milliseconds)), SAMPLE_ROWS, np.random.default_rng(0))
        if not len(rows):
            return cls(place, (), timezone)
        seconds = _clock_seconds(milliseconds[rows], timezone)
        parts = [
            part
            for part, cycle in CYCLES.items()
            if np.ptp(seconds) >= cycle.seconds / 2 and np.ptp(_columns(cycle, seconds), axis=0).max() > LEAST_CHANGE
        ]
        if len(milliseconds) < SMALL_TABLE and np.shape(y) == milliseconds.shape:
            targets = _as_columns(np.asarray(y)[rows])
            parts = [part for part in parts if _bears_on(CYCLES[part], seconds, targets)]
        return cls(place, tuple(parts), timezone)

    @property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in CYCLES[part].names]

    def write(self, milliseconds: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, which has a column for each of `names`. A missing date gets zeros."""
        is_blank = np.isnan(milliseconds)
        if is_blank.all():
            out[:] = 0
            return
        seconds = _clock_seconds(np.where(is_blank, milliseconds[is_blank.argmin()], milliseconds), self.timezone)
        start = 0
        for cycle in map(CYCLES.__getitem__, self.parts):
            out[:, start : start + len(cycle.names)] = _columns(cycle, seconds)
            start += len(cycle.names)
        out[is_blank] = 0

    def state(self) -> dict[str, Any]:
        return {"place": self.place, "parts": list(self.parts), "timezone": self.timezone}

    @classmethod
    def from_state(cls, state: State, n_numbers: int) -> Self:
        parts = tuple(check_choice("parts", part, CYCLES) for part in state.items("parts", str))
        return cls(state.integer("place", 0, n_numbers - 1), parts, check_zone(state.value("timezone")))


def _as_columns(y: np.ndarray) -> np.ndarray:
    """Targets as numbers: a column of 0 and 1 for each class, or the ranks of a quantity."""
    distinct, ranks = np.unique(y if y.dtype.kind in "biuf" else y.astype(str), return_inverse=True)
    is_quantity = y.dtype.kind in "iuf" and len(distinct) > MOST_CLASSES
    return ranks[:, None].astype(float) if is_quantity else np.eye(len(distinct))[ranks]


def _bears_on(cycle: Cycle, seconds: np.ndarray, targets: np.ndarray) -> bool:
    """An F-test: whether a linear fit to the part explains more of a column of `targets` than chance would."""
    inputs = np.column_stack([np.ones(len(seconds)), _columns(cycle, seconds)])
    weights, _, rank, _ = np.linalg.lstsq(inputs, targets, rcond=1e-4)
    n_explaining, n_free = rank - 1, len(seconds) - rank
    explained, left = np.var(inputs @ weights, axis=0), np.var(targets - inputs @ weights, axis=0)
    if not n_explaining or not n_free or not targets.var(axis=0).any():
        return False
    ratio = np.max(explained / n_explaining / np.maximum(left / n_free, 1e-30))
    return bool(fdtrc(n_explaining, n_free, ratio) * targets.shape[1] < FALSE_ALARMS)


def _clock_seconds(milliseconds: np.ndarray, timezone: str | None) -> np.ndarray:
    """Whole seconds since 1970 on a zone's clock, as int64. None may be missing."""
    seconds = np.floor(milliseconds / 1000).clip(FIRST_DAY * DAY, LAST_DAY * DAY).astype(np.int64)
    return Times(seconds, 1, timezone).clock_seconds().astype(np.int64)


def _columns(cycle: Cycle, seconds: np.ndarray) -> np.ndarray:
    """The middle of each second is taken, so that rounding cannot move midnight into the day before."""
    return cycle.columns((seconds % cycle.seconds + 0.5) / cycle.seconds)
