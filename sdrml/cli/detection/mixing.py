"""Notice a table that holds several series, which would be scored as one if no --by told them apart."""

import re

import numpy as np
import pyarrow as pa

from sdrml.cli.detection.feed import Feed, Rows
from sdrml.datasets.cells import ID_NAME, Column, listed
from sdrml.datasets.values import as_text

MIN_STEPS = 20  # from a row to the next of its series; with fewer, any pattern may be chance
ENOUGH_STEPS, MOST_ROWS = 200, 20_000  # after which no more rows are looked at
TIED_SHARE = 1 / 4  # of the steps, in which time stands still
TURNS_SHARE = 0.4  # of the steps, in which a column changes; two series in random order give a half
CALMER = 4  # how many times smaller the jumps are within true series than in their mixture
QUICK_STEP = 3600  # seconds; if rows are further apart, a column that takes turns may be the weekday or the shift
SOURCE_NAME = re.compile(r"(.*[ _.-])?(host|node|server|machine|instance|device|sensor|station|series|metric)(.?name)?")


class MixingCheck:
    """Looks at the first rows. A column tells series apart if its values repeat, and one of these holds:

    - Many rows have the time of the row before, but another value in this column.
    - Its values take turns, and it is named like an id or a source of readings.
    - Its values take turns in bursts, as when hosts are polled one after another.
    - It is text or is named like an id, and a metric jumps far less among the rows with one of its values. If there are
      times, its values must also take turns within the hour, since the status of a single series does not.
    """

    def __init__(self, feed: Feed) -> None:
        used = [*feed.metrics, *feed.by, feed.time]
        others = [column for column in feed.table.columns if column not in used]
        self._columns = [column for column in others if column.kind == "text" or column.is_whole]
        self._path = feed.table.path
        self._seen: list[Rows] = []
        self._n_rows = 0

    def check(self, rows: Rows) -> None:
        if not self._columns:
            return
        self._seen.append(rows)
        self._n_rows += len(rows.batch)
        if self._n_rows <= MIN_STEPS:
            return
        series = self._series()
        before, after = _steps(series)
        if len(before) >= MIN_STEPS and (names := self._telling_columns(series, before, after)):
            # No ReadError, since after one of those the state of a pipe is saved.
            raise ValueError(
                f"{self._path}: it seems to hold several series, told apart by {listed(names)};"
                f" give --by {names[0]}, or --as-one to score them together"
            )
        if len(before) >= ENOUGH_STEPS or self._n_rows >= (MOST_ROWS if len(self._seen) == 1 else ENOUGH_STEPS):
            self._columns, self._seen = [], []

    def _series(self) -> np.ndarray:
        """The number of each row's series, as far as --by tells them apart."""
        numbers: dict[str, int] = {}
        parts = [np.empty(len(rows.batch), np.int64) for rows in self._seen]
        for part, rows in zip(parts, self._seen, strict=True):
            for key, positions in rows.series.items():
                part[positions] = numbers.setdefault(key, len(numbers))
        return np.concatenate(parts)[:MOST_ROWS]

    def _telling_columns(self, series: np.ndarray, before: np.ndarray, after: np.ndarray) -> list[str]:
        """Their names, with those of text first."""
        values = np.concatenate([rows.values for rows in self._seen])
        seconds = self._seconds()
        is_tied, step = seconds[before] == seconds[after], _usual_step(seconds, before, after)
        mixed_jumps = _mean_jumps(values, before, after)

        def tells_series_apart(column: Column) -> bool:
            """The rules of the class's description, in turn."""
            codes = self._codes(column)
            own_before, own_after = _steps(series * len(codes) + codes)
            if 2 * len(own_before) < len(before):  # its values hardly repeat
                return False
            changes = codes[before] != codes[after]
            if is_tied.mean() >= TIED_SHARE and changes[is_tied].mean() > 1 / 2:
                return True

            takes_turns = changes.mean() >= TURNS_SHARE
            if takes_turns and _names_a_source(column):
                return True

            takes_turns_quickly = takes_turns and step < QUICK_STEP
            step_if_evenly_spaced = _usual_step(seconds, own_before, own_after) / len(np.unique(codes))
            if takes_turns_quickly and 2 * step < step_if_evenly_spaced:
                return True

            has_times = not np.isnan(step)
            if (has_times and not takes_turns_quickly) or not (column.kind == "text" or _names_a_source(column)):
                return False
            return bool((CALMER * _mean_jumps(values, own_before, own_after) < mixed_jumps).any())

        text_first = sorted(self._columns, key=lambda column: column.kind != "text")
        return [str(column.key) for column in text_first if tells_series_apart(column)]

    def _seconds(self) -> np.ndarray:
        """Each row's time in seconds since 1970, or NaN if it has none."""
        if self._seen[0].times is None:
            return np.full(self._n_rows, np.nan)
        times = np.concatenate([rows.times for rows in self._seen])
        return np.asarray((times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))

    def _codes(self, column: Column) -> np.ndarray:
        """A number for each row's value in this column."""
        cells = pa.concat_arrays([as_text(rows.batch, column) for rows in self._seen])[:MOST_ROWS]
        return np.asarray(cells.fill_null("").dictionary_encode().indices)


def _names_a_source(column: Column) -> bool:
    """Whether its name is like `user_id` or `host`."""
    name = column.name or ""
    return bool(ID_NAME.fullmatch(name) or SOURCE_NAME.fullmatch(name.lower()))


def _steps(series: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row that is not the last of its series, and the next one of that series."""
    order = np.argsort(series, kind="stable")
    stays = series[order[1:]] == series[order[:-1]]
    return order[:-1][stays], order[1:][stays]


def _usual_step(seconds: np.ndarray, before: np.ndarray, after: np.ndarray) -> float:
    """The median time that these steps take, or NaN if they have no times."""
    steps = np.abs(seconds[after] - seconds[before])
    return np.nan if np.isnan(steps).all() else float(np.nanmedian(steps))


def _mean_jumps(values: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each metric, over the steps that have both values."""
    jumps = np.abs(values[after] / 2 - values[before] / 2)  # halved, so that no difference overflows
    return np.asarray(np.nansum(jumps / np.maximum((~np.isnan(jumps)).sum(axis=0), 1), axis=0))
