"""Read the rows of a table as times, values and the series that they belong to."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from sdrml.cli.output import tell
from sdrml.datasets.cells import Column, listed
from sdrml.datasets.columns import ROW_LABEL_NAMES
from sdrml.datasets.dates import DateReader, UnknownOrderError, holds_dates
from sdrml.datasets.formats import TABLES, format_of, table_of
from sdrml.datasets.options import Options
from sdrml.datasets.source import ReadError, Source
from sdrml.datasets.table import Batch
from sdrml.datasets.values import as_numbers, as_text

TIME_NAMES = ("timestamp", "time", "datetime", "date", "ts")
TRICKLE_ROWS = 100  # a pipe that starts with fewer may take days to bring a date that tells the order
NUMBER_ADVICE = "a metric needs finite numbers with no units, and an empty cell where one is missing"
KEY_SEPARATOR = "\t"  # between the cells of several --by columns


@dataclass
class Rows:
    batch: Batch
    values: np.ndarray  # a column per metric
    times: np.ndarray | None
    series: dict[str, np.ndarray]  # each series' key, and the positions of its rows


class Feed:
    """An open table and what its columns are for. Iterating over it gives `Rows`, in order."""

    def __init__(
        self,
        source: Source,
        options: Options,
        time: str | None,
        metrics: list[str],
        by: list[str],
        day_first: bool | None,
        timezone: str | None,
        is_continued: bool,
    ) -> None:
        if (found := format_of(source, options.encoding)) not in TABLES:
            raise ReadError(source.path, f"its format is {found}, but detect reads CSV, Parquet and JSON Lines")
        self.table = table_of(source, found, options, [*filter(None, [time]), *metrics, *by])
        self.by = [self.table.find(key) for key in by]
        self.metrics = [self.table.find(key) for key in metrics]
        self.time = self._likely_time() if time is None else self.table.find(time)
        self.metrics = self.metrics or [self._only_metric()]
        used = [*self.metrics, *self.by, self.time]
        if twice := next((column for column in used if used.count(column) > 1), None):
            raise ReadError(source.path, f"{twice.title} is named more than once among --time, --value and --by")
        self.metric_names = [str(column.key) for column in self.metrics]
        self._dates = self.time and DateReader(self.time, day_first, timezone, is_continued)
        self._given_order, self._is_live = day_first, source.is_live

    @property
    def day_first(self) -> bool | None:
        """Whether days come before months, if that was given or has shown."""
        return self._dates.day_first if self._dates else self._given_order

    def __iter__(self) -> Iterator[Rows]:
        """Batches with ambiguous dates are held back until a later date settles them."""
        held: list[Batch] = []
        doubt = None
        for batch in self.table.map(lambda batch: batch, self.metrics, self.table.columns):
            try:
                rows = self._read(batch)
            except UnknownOrderError as error:
                if doubt and self._is_live and len(held) == 1 and len(held[0]) < TRICKLE_ROWS:
                    tell(f"{doubt}; until a date tells, no row is answered")
                doubt = doubt or error
                rows = None
            if rows is None or (held and self.day_first is None):
                held.append(batch)
                continue
            yield from map(self._read, held)
            yield rows
            held, doubt = [], None
        if doubt:
            raise doubt

    def _read(self, batch: Batch) -> Rows:
        times = self._dates.read(batch) if self._dates else None
        values = as_numbers(batch, self.metrics, blanks=True, advice=NUMBER_ADVICE)
        return Rows(batch, values, times, self._series(batch))

    def _series(self, batch: Batch) -> dict[str, np.ndarray]:
        if not self.by:
            return {"": np.arange(len(batch))}
        cells = [as_text(batch, column).fill_null("") for column in self.by]
        keys = pc.binary_join_element_wise(*cells, KEY_SEPARATOR).dictionary_encode()
        codes = np.asarray(keys.indices)
        positions = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return dict(zip(keys.dictionary.to_pylist(), positions, strict=True))

    def _likely_time(self) -> Column | None:
        """The column that is named like one of times, or else the one that holds dates."""
        named = [column for name in TIME_NAMES if (column := self.table.named(name))]
        named = [column for column in named if column not in self.metrics + self.by]
        others = [column for column in self.table.columns if column not in self.metrics + self.by]
        named = named or [column for column in others if holds_dates(column)]
        if len(named) > 1:
            raise ReadError(self.table.path, f"{named[0].title} or {named[1].title} may be the times; give --time")
        if named:
            tell(f"took {named[0].title} as the times")
        elif any(column.kind == "text" and column not in self.by for column in self.table.columns):
            tell("took no column as the times; give --time to follow daily and weekly cycles")
        return named[0] if named else None

    def _only_metric(self) -> Column:
        others = [column for column in self.table.columns if column is not self.time and column not in self.by]
        numeric = [column for column in others if column.kind in ("number", "empty")]
        numeric = [column for column in numeric if column.name not in ROW_LABEL_NAMES] or numeric
        if not others:
            raise ReadError(self.table.path, "it has no column left for a metric to watch")
        if len(numeric) != 1:
            choices = listed([str(column.key) for column in numeric or others])
            raise ReadError(self.table.path, f"give --value for each metric to watch; there are: {choices}")
        return numeric[0]


@contextmanager
def keeping_progress(is_live: bool) -> Iterator[list[BaseException]]:
    """A pipe cannot be read again, so Ctrl-C, SIGTERM or a bad line only ends it, and what was learned is kept.

    The list that is yielded then holds the exception, for the caller to raise once all is saved.
    """
    caught: list[BaseException] = []
    if not is_live or threading.current_thread() is not threading.main_thread():
        yield caught
        return
    before = signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    try:
        yield caught
    except (KeyboardInterrupt, ReadError, BrokenPipeError) as error:
        caught.append(error)
    finally:
        signal.signal(signal.SIGTERM, before)
        signal.signal(signal.SIGINT, interrupt)
