"""The encoder of numbers."""

import reprlib
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from sdrml._core.catalogue import public
from sdrml._core.checks import RowError, check_int, check_real
from sdrml._core.spread import FENCE, FEW_VALUES
from sdrml._core.threads import map_chunks
from sdrml.encoders.column_encoder import BIT_COST, MAX_FIELD_SIZE, ColumnEncoder, Field
from sdrml.encoders.columns import Column, holds_numbers, is_blank, python_values
from sdrml.storage.state import State
from sdrml_ext import fields

FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
SAMPLE_SIZE = 20_000  # values from which the bulk of a column is judged
BULK = 0.05, 0.95  # the quantiles that bound the bulk; a value further out than the bulk is wide is an outlier
LARGEST, NARROWEST = 1e300, 1e-300  # bounds on a range, within which its width and its inverse are finite


def check_run(sdr_size: Any, sdr_len: Any) -> tuple[int, int]:
    """Check that a run has room to slide, beside the bits for a missing value."""
    sdr_size, sdr_len = check_int("sdr_size", sdr_size, 1, MAX_FIELD_SIZE), check_int("sdr_len", sdr_len, 1)
    if sdr_size < 2 * sdr_len + 3:
        raise ValueError(f"sdr_size={sdr_size}, but with sdr_len={sdr_len} it must be at least {2 * sdr_len + 3}")
    return sdr_size, sdr_len


@dataclass(frozen=True)
class NumberField:
    """Numbers on the line from `low` to `high`, or on a circle if `period` is not 0."""

    kind: ClassVar[str] = "numbers"
    n_bits: int
    n_on: int
    low: float
    high: float
    period: float

    @cached_property
    def scales(self) -> np.ndarray:
        return np.array([[self.low, self.high, self.period]])

    def write(self, column: Column, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None) -> None:
        self.write_alike(as_numbers(column)[:, None], self.scales, first_bit, out, first_column, n_threads)

    def write_alike(
        self,
        X: np.ndarray,
        scales: np.ndarray,
        first_bit: int,
        out: np.ndarray,
        first_column: int,
        n_threads: int | None,
    ) -> None:
        """Write several columns, which have the size of this one but `scales` of their own."""
        if len(X) == 1:  # as in a stream, where sharing out the work would take longer than doing it
            fields.write_numbers(X, scales, self.n_bits, self.n_on, first_bit, out, first_column)
            return

        def write_rows(a: int, b: int) -> None:
            fields.write_numbers(X[a:b], scales, self.n_bits, self.n_on, first_bit, out[a:b], first_column)

        map_chunks(write_rows, len(X), X.shape[1] * self.n_on * BIT_COST, n_threads)

    def state(self) -> dict[str, Any]:
        return {
            "sdr_size": self.n_bits,
            "sdr_len": self.n_on,
            "low": self.low,
            "high": self.high,
            "period": self.period,
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        sizes = check_run(state.value("sdr_size"), state.value("sdr_len"))
        return cls(*sizes, *_checked_range((state.value("low"), state.value("high"))), state.real("period", 0))


@public("sdrml")
class ScalarEncoder(ColumnEncoder):
    """Turn numbers into codes whose overlap falls evenly with their distance.

    A number turns on a run of `sdr_len` bits, which slides along as the number grows. Beyond the fitted range the run
    creeps on with the logarithm of the distance, so that far values still differ. A missing value has `sdr_len` bits of
    its own. Each column gets `sdr_size` bits, and the columns' codes are joined.

    Parameters
    ----------
    sdr_size, sdr_len : int, default 64 and 8
        The number of bits per column, and how many of them are ON.
    period : float, optional
        For values that come round, such as 360 for an angle. Numbers that differ by it get the same code.
    value_range : (float, float), optional
        The range over which the run slides evenly. By default it is each column's own, apart from far outliers.
    n_threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    ranges_ : ndarray of shape (n_columns, 2)
        The low and high end of each column's range.
    sdr_size_, sdr_len_ : int
        The bits in a whole row's code, and how many of them are ON.

    Examples
    --------
    >>> from sdrml import ScalarEncoder, overlap
    >>> encoder = ScalarEncoder().fit([[0], [40]])
    >>> overlap(encoder.encode(20), encoder.encode([20, 21, 24, 28, None])).tolist()
    [8, 7, 4, 0, 0]
    """

    _field_types: ClassVar = {NumberField.kind: NumberField}
    _scales: np.ndarray  # (n_columns, 3): low, high and period

    def __init__(
        self,
        sdr_size: int = 64,
        sdr_len: int = 8,
        period: float | None = None,
        *,
        value_range: tuple[float, float] | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.period = period
        self.value_range = value_range
        self.n_threads = n_threads

    def fit_field(self, column: Column) -> NumberField:
        sizes, values = check_run(self.sdr_size, self.sdr_len), as_numbers(column)
        if self.period is None:
            return NumberField(
                *sizes, *_checked_range(usual_range(values) if self.value_range is None else self.value_range), 0.0
            )
        if self.value_range is not None:
            raise ValueError("give period or value_range, but not both: a periodic value has no ends")
        period = check_real("period", self.period, NARROWEST, LARGEST)
        return NumberField(*sizes, 0.0, period, period)

    @property
    def ranges_(self) -> np.ndarray:
        """The low and high end of each column's range."""
        return self._scales[:, :2].copy()

    def _set_fields(self, fields: list[Field | None]) -> None:
        numbers = [field for field in fields if isinstance(field, NumberField)]
        if len(numbers) < len(fields) or len({(field.n_bits, field.n_on) for field in numbers}) > 1:
            raise ValueError("all columns of a ScalarEncoder must have one sdr_size and one sdr_len")
        super()._set_fields(fields)
        self._scales = np.concatenate([field.scales for field in numbers])

    def _encode(self, X: Any, flat_shape: tuple[int, int] | None) -> np.ndarray:
        """A plain array of floats is encoded in one sweep, and not column by column."""
        is_plain = type(X) is np.ndarray and X.dtype in FLOATS and X.flags.aligned
        if not (is_plain and X.shape[1:] == (self.n_features_in_,) and isinstance(self._fields[0], NumberField)):
            return super()._encode(X, flat_shape)
        out = self._empty_codes(len(X))
        self._fields[0].write_alike(X, self._scales, 0, out, 0, self.n_threads)
        return out


def as_numbers(column: Column) -> np.ndarray:
    """A column as aligned float32 or float64, with NaN for a missing value and seconds for a duration."""
    if not isinstance(column, np.ndarray):
        if holds_numbers(column.type):
            column = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        elif pa.types.is_duration(column.type):
            column = column.to_numpy(zero_copy_only=False)
    if isinstance(column, np.ndarray):
        if column.dtype in FLOATS and column.flags.aligned:
            return column
        if column.dtype.kind in "biuf":
            return column.astype(np.float64)
        if column.dtype.kind == "m":
            return np.asarray(column / np.timedelta64(1, "s"))
        if column.dtype.kind == "M":
            column = column.astype("M8[s]")  # or nanoseconds would pass for plain numbers
    return np.array([_as_number(row, value) for row, value in enumerate(python_values(column))], np.float64)


def usual_range(values: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, leaving out missing ones and far outliers. It is never empty."""
    values = values[np.isfinite(values)].astype(np.float64).clip(-LARGEST / 2, LARGEST / 2)
    if not len(values):
        return 0.0, 1.0
    values = _without_codes(values)
    sample = values if len(values) <= SAMPLE_SIZE else np.random.default_rng(0).choice(values, SAMPLE_SIZE)
    low, high = np.quantile(sample, BULK[0], method="lower"), np.quantile(sample, BULK[1], method="higher")
    if low == high and (others := values[values != low]).size:  # nearly constant: the rare values set the scale
        low, high = (
            min(low, np.quantile(others, BULK[0], method="lower")),
            max(high, np.quantile(others, BULK[1], method="higher")),
        )
    inliers = values[(values >= low - (high - low)) & (values <= high + (high - low))]
    low, high = float(inliers.min()), float(inliers.max())
    if high - low >= NARROWEST:
        return low, high
    reach = abs(low) if abs(low) >= NARROWEST else 1.0
    return low - reach, low + reach


def _without_codes(values: np.ndarray) -> np.ndarray:
    """Leave out the least and the greatest value if it lies far from all others, as a code such as -9999 does.

    It may fill any share of the column, so quantiles would not find it. It still gets a code of its own, in a margin.
    """
    others = values[(values > values.min()) & (values < values.max())]
    if len(others) < FEW_VALUES or (low := others.min()) == (high := others.max()):
        return values
    return values[(values >= low - FENCE * (high - low)) & (values <= high + FENCE * (high - low))]


def _checked_range(ends: Any) -> tuple[float, float]:
    if np.shape(ends) != (2,):
        raise ValueError(f"value_range={ends!r}, but it must be a pair of numbers, (low, high)")
    low, high = (check_real("an end of value_range", end, -LARGEST, LARGEST) for end in ends)
    if high - low < NARROWEST:
        raise ValueError(f"value_range={ends!r}, but its low end must be below its high end")
    return low, high


def _as_number(row: int, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        if is_blank(value):
            return np.nan
        if isinstance(value, timedelta):
            return value.total_seconds()
        raise RowError("X", row, f"is {reprlib.repr(value)}, but this column must hold numbers") from None
