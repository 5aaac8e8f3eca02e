"""Write some of a table's records in the table's own format, with every cell as it came."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from sdrml.cli.cleaning.records import Records
from sdrml.cli.output import binary_destination, safe_cell
from sdrml.datasets.source import ReadError

ADDED = ("duplicate_of", "similarity")
FORMATS = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".tsv": "csv", ".parquet": "parquet"}
PACKINGS = {".gz": "gzip", ".zst": "zstd"}

Added = tuple[list[Any], list[float]]  # each record's cells for the columns ADDED


class RecordWriter:
    """The first records settle the format and columns. With `names_are_numbers`, `duplicate_of` may be integers."""

    def __init__(self, path: Path, file: IO[bytes], closing: ExitStack, names_are_numbers: bool) -> None:
        self.path, self.file, self.closing, self.names_are_numbers = path, file, closing, names_are_numbers
        self.shape: Any = None
        self.writer: Any = None

    def write(self, records: Records, rows: np.ndarray, added: Added | None = None) -> None:
        """Write the records at these ascending positions."""
        shape = _shape(records)
        if self.writer is None:
            self.shape, self.writer = shape, self._new_writer(records, added is not None)
        if shape != self.shape:
            cause = f"its format or columns differ from the first file's, so they cannot both go to {self.path}"
            raise ReadError(records.table.path, cause)
        if len(rows):
            self.writer.write(records, rows, added)

    def _new_writer(self, records: Records, adds: bool) -> Any:
        table, name = records.table, self.path.with_suffix("") if self.path.suffix in PACKINGS else self.path
        if FORMATS.get(name.suffix.lower(), table.format) != table.format:
            raise ValueError(f"{self.path} would hold {table.format}, as the input does; give it a name that says so")
        taken, names = {column.name for column in table.columns}, []
        for added in ADDED if adds else ():
            while added in taken:
                added += "_"
            names.append(added)
        if table.format == "parquet":
            are_numbers = self.names_are_numbers and (records.ids is None or pa.types.is_integer(records.id_type))
            return self.closing.enter_context(_ParquetWriter(self.file, records, names, are_numbers))
        return _JsonWriter(self.file, names) if table.format == "jsonl" else _CsvWriter(self.file, table, names)


@contextmanager
def record_writer(path: Path, names_are_numbers: bool) -> Iterator[RecordWriter]:
    """A name that ends in .gz or .zst is packed so. A file is replaced only if the block succeeds."""
    with binary_destination(path) as file, ExitStack() as closing:
        if packing := PACKINGS.get(path.suffix):
            file = closing.enter_context(pa.CompressedOutputStream(pa.PythonFile(file, "w"), packing))
        yield RecordWriter(path, file, closing, names_are_numbers)


def _shape(records: Records) -> Any:
    """What files must have in common for their records to share one output."""
    table: Any = records.table
    if table.format == "csv":
        return table.format, table.layout.dialect, [column.name for column in table.columns]
    return table.format, records.batch.cells.schema if table.format == "parquet" else None


class _LineWriter:
    """Copies rows byte for byte. A subclass says how cells are added to one."""

    file: IO[bytes]

    def write(self, records: Records, rows: np.ndarray, added: Added | None) -> None:
        assert records.batch.written
        text, spans = records.batch.written
        starts, stops = spans[rows].T
        if added is None:  # rows that touch are copied together
            gaps = np.flatnonzero(starts[1:] != stops[:-1])
            runs = zip(starts[np.append(0, gaps + 1)].tolist(), stops[np.append(gaps, -1)].tolist(), strict=True)
            view = memoryview(text)
            self.file.write(b"".join([view[start:stop] for start, stop in runs]))
        else:
            cells = zip(starts.tolist(), stops.tolist(), *added, strict=True)
            self.file.write(b"".join([self.extended(text[start:stop], *more) for start, stop, *more in cells]))

    def extended(self, row: bytes, *cells: Any) -> bytes:
        raise NotImplementedError


class _JsonWriter(_LineWriter):
    def __init__(self, file: IO[bytes], names: list[str]) -> None:
        self.file, self.names = file, names

    def extended(self, row: bytes, *cells: Any) -> bytes:
        end = row.rindex(b"}")
        added = f', "{self.names[0]}": {json.dumps(cells[0])}, "{self.names[1]}": {cells[1]}'
        return row[:end] + added.encode() + row[end:]


class _CsvWriter(_LineWriter):
    def __init__(self, file: IO[bytes], table: Any, names: list[str]) -> None:
        self.file, self.dialect, self.n_columns = file, table.layout.dialect, len(table.columns)
        heading = table.heading
        if names and table.has_names:
            last_line = heading.rfind(b"\n", 0, -1) + 1
            heading = heading[:last_line] + self.extended(heading[last_line:], *names)
        file.write(heading)

    def extended(self, row: bytes, *cells: Any) -> bytes:
        body, delimiter = row.rstrip(b"\r\n"), self.dialect.delimiter.encode()
        ending = row[len(body) :]
        if body.rstrip(b" ").endswith(delimiter):  # empty cells past the last column would push ours out of line
            n_cells = len(next(self.dialect.rows(row.decode())).cells)
            body = body.rsplit(delimiter, max(n_cells - self.n_columns, 0))[0]
        return delimiter.join([body, *map(self._cell, cells)]) + ending

    def _cell(self, value: Any) -> bytes:
        text = str(safe_cell(value))
        if self.dialect.quotes and ('"' in text or self.dialect.delimiter in text):
            text = '"' + text.replace('"', '""') + '"'
        return text.encode()


class _ParquetWriter:
    def __init__(self, file: IO[bytes], first: Records, names: list[str], names_are_numbers: bool) -> None:
        from pyarrow import parquet

        self.schema, self.names_are_numbers = first.batch.cells.schema, names_are_numbers
        whole = pa.uint64() if first.id_type == pa.uint64() else pa.int64()
        for name, kind in zip(names, (whole if names_are_numbers else pa.string(), pa.float64()), strict=False):
            self.schema = self.schema.append(pa.field(name, kind))
        self.writer = parquet.ParquetWriter(file, self.schema)

    def __enter__(self) -> "_ParquetWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.writer.close()

    def write(self, records: Records, rows: np.ndarray, added: Added | None) -> None:
        columns = records.batch.cells.take(rows).columns
        if added:
            names = added[0] if self.names_are_numbers else list(map(str, added[0]))
            columns += [pa.array(names, self.schema.types[-2]), pa.array(added[1], pa.float64())]
        self.writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=self.schema))
