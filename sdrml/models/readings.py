"""Take the values and the times that a detector is given, in any form, to the arrays that its kernel reads."""

from datetime import date
from typing import Any

import numpy as np

from sdrml._core.checks import RowError
from sdrml.encoders.columns import ONE_COLUMN, ONE_ROW, Column, as_table
from sdrml.encoders.scalar import LARGEST, as_numbers
from sdrml.encoders.times import Times, as_times, clock_seconds, find_zone, not_a_time
from sdrml_ext.anomaly import first_too_large, write_quarters

ONE_TIME = (date, str, int, float, np.generic)


def as_readings(values: Any, flat_is_one_row: bool) -> tuple[np.ndarray, list[str] | None]:
    """A float64 table with a column per metric and NaN where a value is missing, and the metrics' names if any."""
    names = None
    if isinstance(values, float):
        readings = np.array(values, ndmin=2)
    elif type(values) is np.ndarray and values.dtype.kind in "iuf" and values.ndim in (1, 2) and values.size:
        readings = np.require(values, np.float64, "CA")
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


def as_quarters(timestamps: Any, zone: str | None) -> np.ndarray:
    """The number of each time's quarter of an hour, on the local clock."""
    column: Column
    try:
        if isinstance(timestamps, ONE_TIME):
            column = [timestamps]
            times = Times(np.array([clock_seconds(0, timestamps, None if zone is None else find_zone(zone))]))
        else:
            column, *others = as_table(timestamps, ONE_COLUMN).columns
            if others:
                raise ValueError(f"timestamps has {1 + len(others)} columns, but it must have one")
            times = as_times(column, zone)
        quarters = np.empty(len(column), np.int64)
        if (row := write_quarters(times.ticks, times.ticks_per_second, *times.offsets(), quarters)) >= 0:
            raise not_a_time(row, np.asarray(column[row : row + 1]).astype(str).item())
    except RowError as error:
        raise RowError("timestamps", error.row, error.fault) from None
    return quarters
