"""JSON Lines: one object on each line, whose keys are the columns."""

import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from sdrml.datasets.blocks import map_in_order, text_blocks
from sdrml.datasets.cells import Column
from sdrml.datasets.json_rows import ARROW_TYPES, ONE_PER_LINE, SURROGATE, Block, checked_rows
from sdrml.datasets.source import BLOCK, ReadError, Source
from sdrml.datasets.table import SAMPLE_ROWS, Batch, Result, Table, sample_size, typed_columns
from sdrml_ext import records

NAN_OUTSIDE_STRINGS = re.compile(rb'("(?:[^"\\\n]++|\\.)*+")|NaN')
LONGEST_FOR_ARROW = 900_000  # bytes in a line; Arrow 27 refuses one of over a million, whatever its block size


class JsonTable(Table):
    format = "jsonl"
    _keeps_text = False

    def __init__(self, source: Source, encoding: str, n_threads: int | None) -> None:
        self.path, self._n_threads = source.path, n_threads
        blocks = self._blocks_of(source, encoding)
        text, spans, lines = first = next(blocks)
        self._blocks = itertools.chain([first], blocks)
        self._parsing = pyarrow.json.ParseOptions(explicit_schema=pa.schema([]))
        self.late_names: list[str] = []
        self._find_columns((text[: spans[:SAMPLE_ROWS][-1, 1]], spans[:SAMPLE_ROWS], lines[:SAMPLE_ROWS]))
        self.is_sampled_whole = len(lines) < sample_size(self.path, len(self.columns)) and len(text) < BLOCK

    def _find_columns(self, start: Block) -> None:
        first_rows = self._parse(start)
        # Arrow would turn text that looks like a date into a timestamp, and so change how it is written.
        names = first_rows.schema.names
        textual = (pa.string(), pa.timestamp("s"))
        strings = pa.schema([(field.name, pa.string()) for field in first_rows.schema if field.type in textual])
        self._parsing = pyarrow.json.ParseOptions(explicit_schema=strings)
        if pa.timestamp("s") in first_rows.schema.types:
            first_rows = self._parse(start).select(names)
        self.columns = typed_columns(first_rows[: sample_size(self.path, len(names))])

    def map(
        self, convert: Callable[[Batch], Result], numbers: Sequence[Column], others: Sequence[Column]
    ) -> Iterator[Result]:
        names = [str(column.name) for column in self.columns]

        def parse_and_convert(block: Block) -> tuple[Result, list[str]]:
            cells = self._parse(block)
            found = dict(zip(cells.schema.names, cells.columns, strict=True))
            arrays = [found.pop(name) if name in found else pa.nulls(len(cells)) for name in names]
            cells = pa.record_batch([*arrays, *found.values()], names=[*names, *found])
            batch = Batch(self.path, cells, block[2], "line", range(cells.num_columns))
            batch.written = block[:2] if self._keeps_text else None
            return convert(batch), list(found)

        for result, late_names in map_in_order(parse_and_convert, self._blocks, self._n_threads):
            self.late_names += [name for name in late_names if name not in self.late_names]
            yield result

    def _blocks_of(self, source: Source, encoding: str) -> Iterator[Block]:
        line = 1
        for text in text_blocks(source, encoding):
            rows, _, n_lines, _ = records.scan(text, ord(" "), False)
            if len(rows):
                yield text, rows[:, :2], line + rows[:, 2]
            line += n_lines

    def _parse(self, block: Block) -> pa.RecordBatch:
        text, spans, lines = block
        for row in np.flatnonzero(np.frombuffer(text, np.uint8)[spans[:, 0]] != ord("{")):
            if not text[slice(*spans[row])].lstrip().startswith(b"{"):
                raise ReadError(self.path, f"it does not start with {{, but {ONE_PER_LINE}", int(lines[row]))
        if (spans[:, 1] - spans[:, 0]).max() > LONGEST_FOR_ARROW:
            return self._parse_in_python(block)
        try:
            try:
                table = self._read(text)
            except pa.ArrowException:  # Python writes NaN for a missing number, which is not JSON
                table = self._read(NAN_OUTSIDE_STRINGS.sub(lambda found: found[1] or b"null", text))
        except pa.ArrowException as error:
            raise self._fault(block, str(error)) from None
        if table.num_rows != len(lines):
            raise self._fault(block, ONE_PER_LINE)
        return table.combine_chunks().to_batches()[0]

    def _parse_in_python(self, block: Block) -> pa.RecordBatch:
        rows = self._checked_rows(block)
        try:
            if self._parsing.unexpected_field_behavior == "ignore":
                return pa.RecordBatch.from_pylist(rows, self._parsing.explicit_schema)
            return pa.RecordBatch.from_struct_array(pa.array(rows))
        except pa.ArrowException as error:
            raise self._fault(block, str(error)) from None

    def _checked_rows(self, block: Block) -> list[dict[str, Any]]:
        only_these = self._parsing.unexpected_field_behavior == "ignore"
        return checked_rows(self.path, block, self._parsing.explicit_schema, only_these)

    def _read(self, text: bytes) -> pa.Table:
        return pyarrow.json.read_json(
            pa.BufferReader(text),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
            self._parsing,
        )

    def _fault(self, block: Block, message: str) -> ReadError:
        """The error for a block that Arrow refused. Its message may name a row of the block, counted from 0."""
        text, spans, lines = block
        named = re.search(r"\.? in row ([0-9]+)$", message)
        n_rows = min(int(named[1]) + 1, len(lines)) if named else len(lines)
        try:
            self._checked_rows((text, spans[:n_rows], lines[:n_rows]))
        except ReadError as error:
            return error
        cause = message[: named.start()] if named else f"{message}, on this line or one of the next {n_rows - 1:,}"
        return ReadError(self.path, cause.removeprefix("JSON parse error: "), int(lines[n_rows - 1 if named else 0]))


class JsonRecords(JsonTable):
    """Parses only the columns that `map` is asked for. The others may hold anything, even values of mixed types."""

    _keeps_text = True

    def _find_columns(self, start: Block) -> None:
        text, spans, lines = start
        decoder = json.JSONDecoder(parse_constant=lambda _: None)  # NaN is how Python writes a missing value
        self._first_values: dict[str, Any] = {}
        for place, (row_start, row_stop) in enumerate(spans.tolist()):
            try:
                row = decoder.decode(text[row_start:row_stop].decode())
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict) or SURROGATE.search("".join(row)):
                raise self._fault((text, spans[place : place + 1], lines[place : place + 1]), ONE_PER_LINE)
            self._first_values |= {name: row[name] for name in row if self._first_values.get(name) is None}
        sample_size(self.path, len(self._first_values))
        self.columns = [
            Column(position, name, [str(value)], "vector" if isinstance(value, list) else None)
            for position, (name, value) in enumerate(self._first_values.items())
        ]

    def map(
        self, convert: Callable[[Batch], Result], numbers: Sequence[Column], others: Sequence[Column]
    ) -> Iterator[Result]:
        names = [str(column.name) for column in (*numbers, *others)]
        schema = pa.schema({name: ARROW_TYPES.get(type(self._first_values[name]), pa.string()) for name in names})
        self._parsing = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
        return super().map(convert, numbers, others)
