"""Take the values and the times that a detector is given, in any form, to the arrays that its kernel reads."""

from datetime import date
from typing import Any

import numpy as np

from sdrml._core.checks import RowError
from sdrml.encoders.columns import ONE_COLUMN, ONE_ROW, are_names, as_table
from sdrml.encoders.scalar import LARGEST, as_numbers
from sdrml.encoders.times import as_times, clock_seconds, find_zone, not_a_time
from sdrml_ext.anomaly import first_too_large, quarter_of, write_quarters

ONE_TIME = (date, str, int, float, np.generic)


def is_one_number(values: Any) -> bool:
    """Whether it is a plain number that needs no further check."""
    return isinstance(values, (float, int)) and -LARGEST <= values <= LARGEST


def as_readings(values: Any, flat_is_one_row: bool) -> tuple[np.ndarray, list[str] | None]:
    """A float64 table with a column per metric and NaN where a value is missing, and the metrics' names if any."""
    if type(values) is dict and are_names(values) and all(map(is_one_number, values.values())):
        return np.array([list(values.values())], np.float64), list(values)
    names = None
    if type(values) is np.ndarray and values.dtype.kind in "iuf" and values.ndim in (1, 2) and values.size:
        readings = np.require(values, np.float64, ["C", "A"])
        if values.ndim == 1:
            readings = readings.reshape(ONE_ROW if flat_is_one_row else ONE_COLUMN)
    else:
        table = as_table(values, ONE_ROW if flat_is_one_row else ONE_COLUMN)
        readings, names = np.empty((table.n_rows, len(table.columns))), table.names
        for index, column in enumerate(table.columns):
            try:
                readings[:, index] = as_numbers(column)
            except RowError as error:
                raise RowError("values", error.row, error.fault, index) from None
    if (position := first_too_large(readings)) >= 0:
        row, index = divmod(position, readings.shape[1])
        fault = f"is {readings[row, index]}, but a value must lie within +-{LARGEST:g}, or be NaN if it is missing"
        raise RowError("values", row, fault, index)
    return readings, names


def as_quarter(timestamp: Any, zone: str | None) -> int:
    """The number of one time's quarter of an hour, on the local clock."""
    try:
        quarter = quarter_of(clock_seconds(0, timestamp, None if zone is None else find_zone(zone)))
        if quarter is None:
            raise not_a_time(0, timestamp)
    except RowError as error:
        raise RowError("timestamps", 0, error.fault) from None
    return quarter


def as_quarters(timestamps: Any, zone: str | None) -> np.ndarray:
    """`as_quarter` for a column of times, or for a single one."""
    if isinstance(timestamps, ONE_TIME):
        return np.array([as_quarter(timestamps, zone)])
    column, *others = as_table(timestamps, ONE_COLUMN).columns
    if others:
        raise ValueError(f"timestamps has {1 + len(others)} columns, but it must have one")
    quarters = np.empty(len(column), np.int64)
    try:
        times = as_times(column, zone)
        if (row := write_quarters(times.ticks, times.ticks_per_second, *times.offsets(), quarters)) >= 0:
            raise not_a_time(row, np.asarray(column[row : row + 1]).astype(str).item())
    except RowError as error:
        raise RowError("timestamps", error.row, error.fault) from None
    return quarters
