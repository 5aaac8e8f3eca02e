"""A table as a stream of Arrow record batches, whatever its format."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from sdrml._core.files import StrPath
from sdrml.datasets.cells import Column, Kind, listed
from sdrml.datasets.source import ReadError

Result = TypeVar("Result")

SAMPLE_ROWS, SAMPLE_CELLS, MIN_SAMPLE_ROWS = 1000, 40_000, 30
MAX_COLUMNS = 200_000


@dataclass
class Batch:
    """Consecutive rows of a table.

    Attributes
    ----------
    path : str or path
        The file that they came from.
    cells : pyarrow.RecordBatch
        A CSV file's cells are the text that was written, with only its quoting undone.
    lines : ndarray of shape (n_rows,)
        The line on which each row starts, counted from 1. For Parquet, the row's number.
    unit : str
        What `lines` counts: "line" or "row".
    positions : sequence of int
        The position in the table of each column of `cells`.
    decimal : str
        The decimal mark of numbers that are still text.
    pixels : ndarray or None
        The columns that were asked for as numbers, if they were read straight into bytes; `cells` then lacks them.
    written : (bytes, ndarray of shape (n_rows, 2)) or None
        For records of CSV and JSON Lines, some of the file's text as UTF-8, and where each row starts and stops in it.
    """

    path: StrPath
    cells: pa.RecordBatch
    lines: np.ndarray
    unit: str
    positions: Sequence[int]
    decimal: str = "."
    pixels: np.ndarray | None = None
    written: tuple[bytes, np.ndarray] | None = None

    def __post_init__(self) -> None:
        self._places = {position: place for place, position in enumerate(self.positions)}

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, column: Column) -> pa.Array:
        """The cells of one of the table's columns."""
        return self.cells.column(self._places[column.position])

    def select(self, columns: Sequence[Column]) -> pa.RecordBatch:
        """The cells of several of the table's columns."""
        return self.cells.select([self._places[column.position] for column in columns])

    def error(self, row: int, cause: str) -> ReadError:
        """An error about one of these rows, which names the file and the line."""
        return ReadError(self.path, cause, int(self.lines[row]), self.unit)


class Table(ABC):
    """An open table, as `open_table` gives it. Its rows can be read once.

    Attributes
    ----------
    path : str or path
    columns : list of Column
        Each has a `position`, a `name`, and a `sample` of its first cells.
    format : str
        "csv", "jsonl" or "parquet".
    """

    path: StrPath
    columns: list[Column]
    format: str
    is_sampled_whole = False  # whether the columns' samples hold every row
    has_words = False  # whether it is a file of word vectors, whose first column is their key
    late_names: Sequence[str] = ()  # of columns that turned up only after the first rows

    @property
    def has_names(self) -> bool:
        """Whether the columns have names."""
        return self.columns[0].name is not None

    def batches(self) -> Iterator[Batch]:
        """Yield every row with every column, in order."""
        return self.map(lambda batch: batch, [], self.columns)

    @abstractmethod
    def map(
        self, convert: Callable[[Batch], Result], numbers: Sequence[Column], others: Sequence[Column]
    ) -> Iterator[Result]:
        """Yield `convert(batch)` for every batch, in order. It runs on several threads, and must change nothing.

        A batch has at least the columns `numbers` and `others`. The first may come parsed as numbers already.
        """

    def find(self, key: str | int) -> Column:
        """The column with this name or position. Text that names no column may be a position, `first` or `last`."""
        position = key if not isinstance(key, str) else {"first": 0, "last": -1}.get(key)
        if isinstance(key, str) and key.removeprefix("-").isdecimal():
            position = int(key)
        in_range = position is not None and -len(self.columns) <= position < len(self.columns)
        if (isinstance(key, str) or not in_range) and (named := self.named(str(key))):
            return named
        if position is None:
            raise self.lacks(str(key))
        if not in_range:
            raise ReadError(self.path, f"it has no column at position {position}; they are 0..{len(self.columns) - 1}")
        return self.columns[position]

    def named(self, name: object) -> Column | None:
        """The one column with this name, or failing that with a name that differs only in case, spaces or `_`."""
        if not isinstance(name, str):
            return None
        found = self._by_name.get(name) or self._by_loose_name.get(_loosely(name), [])
        return found[0] if len(found) == 1 else None

    def lacks(self, name: str) -> ReadError:
        """The error for a name that no column has, or several."""
        names = listed([str(column.name) for column in self.columns]) if self.has_names else "none, as it has no header"
        n_found = len(self._by_name.get(name, []))
        return ReadError(self.path, f"it needs one column named {name!r}, but has {n_found}; its names: {names}")

    @cached_property
    def _by_name(self) -> dict[str, list[Column]]:
        return self._grouped(str)

    @cached_property
    def _by_loose_name(self) -> dict[str, list[Column]]:
        return self._grouped(_loosely)

    def _grouped(self, spelling: Callable[[str], str]) -> dict[str, list[Column]]:
        groups: dict[str, list[Column]] = {}
        for column in self.columns:
            if column.name is not None:
                groups.setdefault(spelling(column.name), []).append(column)
        return groups


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace(" ", "").replace("_", "")


def sample_size(path: StrPath, n_columns: int) -> int:
    """How many rows a table's columns are judged by."""
    if n_columns > MAX_COLUMNS:
        raise ReadError(path, f"it has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if not n_columns:
        raise ReadError(path, "it has no columns")
    return max(min(SAMPLE_CELLS // n_columns, SAMPLE_ROWS), MIN_SAMPLE_ROWS)


def is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def is_numeric(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def typed_columns(first_rows: pa.RecordBatch) -> list[Column]:
    """The columns of a table whose format has types. Strings are judged by their text, as in a CSV file."""
    columns = []
    for position, (name, cells) in enumerate(zip(first_rows.schema.names, first_rows.columns, strict=True)):
        declared: Kind | None = None
        if is_list(cells.type) and is_numeric(cells.type.value_type):
            declared = "vector"
        elif pa.types.is_nested(cells.type) or "binary" in str(cells.type):
            declared = "nested"
        elif is_numeric(cells.type) or pa.types.is_temporal(cells.type):
            declared = "number" if is_numeric(cells.type) else None
            cells = cells.cast(pa.string())
        if declared == "vector":  # the first one tells their length
            cells = (cells.drop_null() if cells.null_count else cells)[:1]
        values = [] if declared == "nested" else cells.to_pylist()
        sample = ["" if value is None else str(value).strip() for value in values]
        columns.append(Column(position, name, sample, declared))
    return columns
