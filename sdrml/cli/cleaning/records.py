"""Read a table's records a batch at a time, with the text or vector that each is compared by."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.inputs import with_direction
from sdrml.datasets import values
from sdrml.datasets.cells import Column
from sdrml.datasets.formats import TABLES, format_of, table_of
from sdrml.datasets.options import Options
from sdrml.datasets.source import ReadError, Source
from sdrml.datasets.table import Batch, Table

SPACE = ord(" ")


@dataclass
class Records:
    """Consecutive records. A record with no text, or with a vector of zeros, cannot be compared."""

    table: Table
    batch: Batch
    ids: np.ndarray | None
    id_type: pa.DataType | None
    texts: pa.Array | None  # of all the records
    compared: np.ndarray  # the positions of those that can be compared
    contents: Any  # their texts or vectors

    def __len__(self) -> int:
        return len(self.batch)


@dataclass
class RecordReader:
    """With `whole`, the batches have all that is needed to write the records again."""

    comparison: Comparison
    options: Options
    whole: bool = False

    def read_all(self, paths: Sequence[Path]) -> Iterator[Records]:
        for path in paths:
            with Source(path) as source:
                yield from self.read(source)

    def read(self, source: Source) -> Iterator[Records]:
        comparison, table = self.comparison, self._open(source)
        texts = [table.find(key) for key in comparison.text or ()]
        vector = None if comparison.vector is None else table.find(comparison.vector)
        id_column = None if self.options.id_column is None else table.find(self.options.id_column)
        if vector and vector.kind != "vector":
            raise ReadError(table.path, f"{vector.title} does not hold a list of numbers in each row")

        def convert(batch: Batch) -> Records:
            text = _joined([_strings(batch, column) for column in texts]) if texts else None
            contents, compared = _vectors(batch, vector) if vector else _not_blank(text)
            ids = _ids(batch, id_column, compared) if id_column else None
            id_type = batch.column(id_column).type if id_column else None
            return Records(table, batch, ids, id_type, text, compared, contents)

        needed = [*texts, *filter(None, (vector, id_column))]
        return table.map(convert, [], table.columns if self.whole and table.format == "parquet" else needed)

    def _open(self, source: Source) -> Table:
        found = format_of(source, self.options.encoding)
        if found == "jsonl":
            from sdrml.datasets.json_table import JsonRecords

            return JsonRecords(source, self.options.encoding, self.options.n_threads)
        if found not in TABLES:
            raise ReadError(source.path, "it has no columns to name; give JSON Lines, Parquet or CSV")
        keys = [*(self.comparison.text or ()), self.comparison.vector, self.options.id_column]
        names = {key for key in keys if isinstance(key, str)}
        options = dataclasses.replace(self.options, as_records=True)
        if options.header is None and any(
            key not in ("first", "last") and not key.lstrip("-").isdecimal() for key in names
        ):
            options = dataclasses.replace(options, header=True)  # a column can have a name only in a header
        table = table_of(source, found, options, names)
        if table.format == "csv" and self.comparison.vector is None:
            _check_layout(table, self.comparison.text or [], is_header_guessed=options.header is None)
        return table


def _check_layout(table: Any, text_keys: list[str], is_header_guessed: bool) -> None:
    """Prose misleads the guesses that suit tables of numbers: it is cut at spaces, and its rows look like names."""
    texts = [table.find(key) for key in text_keys]
    are_single_words = not any(" " in cell for column in texts for cell in column.sample)
    are_named = all(table.named(key) for key in text_keys)
    if table.layout.dialect.delimiter == " " and are_single_words and not are_named:
        cause = "its rows would be cut at spaces, and only single words compared"
        raise ReadError(table.path, f"{cause}; save it as CSV with a header, and give --text the column's name")
    has_numbers = any(column.kind in ("number", "vector") for column in table.columns)
    if is_header_guessed and table.has_names and not has_numbers and not are_named:
        raise ReadError(table.path, "its first row may be column names or a record; give --header or --no-header")


def _ids(batch: Batch, column: Column, compared: np.ndarray) -> np.ndarray:
    """A record that is not compared needs no id.

    Strings are taken as they came, which also spares the import of Arrow's functions, a tenth of a short run.
    """
    cells = batch.column(column)
    if pa.types.is_string(cells.type) and all((ids := np.array(cells.to_pylist(), object))[compared]):
        return ids
    return values.as_keys(batch, column, "id", compared)


def _vectors(batch: Batch, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The vectors that are neither missing nor all zeros, and their positions."""
    cells = batch.column(column)
    rows = np.arange(len(batch))
    if pa.types.is_string(cells.type):
        rows = _not_blank(cells)[1]
    elif cells.null_count:
        rows = rows[cells.is_valid().to_numpy(zero_copy_only=False)]
    if len(rows) < len(batch):
        batch = dataclasses.replace(batch, cells=batch.cells.take(rows), lines=batch.lines[rows])
    X, compared = with_direction(values.as_vectors(batch, column))
    return X, rows[compared]


def _strings(batch: Batch, column: Column) -> pa.Array:
    cells = batch.column(column)
    return cells if pa.types.is_string(cells.type) else values.as_text(batch, column)


def _joined(columns: list[pa.Array]) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    import pyarrow.compute as pc

    return pc.binary_join_element_wise(*columns, "\n", null_handling="replace")


def _not_blank(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """The texts that are neither missing nor only white space, and their positions."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    has_text = np.diff(starts) > 0
    if texts.null_count:
        has_text &= texts.is_valid().to_numpy(zero_copy_only=False)
    rows = np.flatnonzero(has_text)
    first_bytes = np.frombuffer(data or b"", np.int8)[starts[rows]]  # those beyond ASCII are negative
    for row in rows[first_bytes <= SPACE].tolist():
        has_text[row] = not texts[row].as_py().isspace()
    return texts if has_text.all() else texts.filter(has_text), np.flatnonzero(has_text)
