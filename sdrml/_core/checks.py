"""Checks of settings, with one wording for their errors."""

import math
import numbers
import operator
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, SupportsIndex

from sdrml._core.machine import machine_memory


def check_int(name: str, value: Any, low: int, high: float = math.inf) -> int:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        allowed = f"at least {low}" if high == math.inf else f"in {low}..{high}"
        raise ValueError(f"{name}={value}, but it must be {allowed}")
    return int(value)


def check_real(name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> float:
    """Check for a finite number in an interval; `ends` gives its brackets, such as "(]"."""
    if type(value) is not float and (isinstance(value, bool) or not isinstance(value, numbers.Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    on_open_end = (number == low and ends[0] == "(") or (number == high and ends[1] == ")")
    if not (math.isfinite(number) and low <= number <= high) or on_open_end:
        raise ValueError(f"{name}={value}, but it must be a finite number in {ends[0]}{low:g}, {high:g}{ends[1]}")
    return number


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r}, but it must be one of {', '.join(map(repr, choices))}")
    return value


def format_bytes(n_bytes: float) -> str:
    units = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB"]
    power = min(max(int(n_bytes).bit_length() - 1, 0) // 10, len(units) - 1)
    return f"{n_bytes / 1024**power:,.{1 if power else 0}f} {units[power]}"


class TooLargeError(MemoryError, ValueError):
    """The settings or the data ask for more memory than the machine has."""


def check_fits(what: str, n_bytes: int) -> None:
    if n_bytes > machine_memory():
        raise TooLargeError(
            f"{what} needs {format_bytes(n_bytes)} ({n_bytes:,} bytes), "
            f"but this machine has {format_bytes(machine_memory())} of memory"
        )


class RowError(ValueError):
    """One row of an argument is wrong. It reads as `X[3] is all zeros`, or with a column as `X[3, 7] is NaN`."""

    def __init__(self, argument: str, row: SupportsIndex, fault: str, column: int | None = None) -> None:
        super().__init__(argument, row, fault, column)
        self.argument, self.row, self.fault, self.column = argument, operator.index(row), fault, column

    def __str__(self) -> str:
        place = self.row if self.column is None else f"{self.row}, {self.column}"
        return f"{self.argument}[{place}] {self.fault}"


@contextmanager
def rows_from(first: int) -> Iterator[None]:
    """For work on a batch that starts at row `first`: make a RowError name the row of the whole."""
    try:
        yield
    except RowError as error:
        raise RowError(error.argument, first + error.row, error.fault, error.column) from None
