"""CSV files and their relatives: other delimiters, and word vectors."""

import codecs
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from sdrml._core.checks import check_choice, format_bytes
from sdrml.datasets.blocks import MAX_ROW, map_in_order, text_blocks
from sdrml.datasets.cells import Column
from sdrml.datasets.csv_layout import QUOTED, decimal_mark, find_layout
from sdrml.datasets.options import Options
from sdrml.datasets.source import BLOCK, ReadError, Source
from sdrml.datasets.table import MIN_SAMPLE_ROWS, Batch, Result, Table, sample_size
from sdrml_ext import pixels, records

MAX_START = 16 * BLOCK  # bytes that are searched for the first rows
BLANKS = ["", "NA", "N/A", "NULL", "null", "?"]  # the commonest; the others are found in a second, slower pass
TOTALS = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)
NO_QUOTES = "if quotes are plain text in this file, set quotes to false (--no-quotes)"


class Block(NamedTuple):
    """Whole rows, with no blank lines between them, and the line on which each starts."""

    text: bytes
    lines: np.ndarray
    written: tuple[bytes, np.ndarray]  # as `Batch` has it


class CsvTable(Table):
    format = "csv"

    def __init__(self, source: Source, options: Options, names: Collection[str]) -> None:
        self.path, self._n_threads = source.path, options.n_threads
        self._decimal = options.decimal and check_choice("decimal", options.decimal, (".", ","))
        texts = text_blocks(source, options.encoding)
        start = next(texts, b"")
        n_awaited = source.head.count(b"\n") - 1 if source.is_live else MIN_SAMPLE_ROWS
        while records.count_lines(start) <= n_awaited and len(start) < MAX_START and (more := next(texts, b"")):
            start += more
        self.layout = find_layout(self.path, start.decode(), options.header, options.quotes, names)
        self.columns, self.has_words = self.layout.columns, self.layout.has_words
        n_sampled = sample_size(self.path, self.layout.n_cells)
        self.is_sampled_whole = len(self.columns[0].sample) < n_sampled and len(start) < BLOCK
        position = 0
        for _ in range(self.layout.first_line - 1):
            position = start.index(b"\n", position) + 1
        bom = codecs.BOM_UTF8 if source.head.startswith(codecs.BOM_UTF8) else b""
        self.heading = bom + start[:position]  # all that comes before the first row of data
        self._texts = itertools.chain([start[position:]], texts)
        self._delimiter, self._as_records = self.layout.dialect.delimiter, options.as_records

    def map(
        self, convert: Callable[[Batch], Result], numbers: Sequence[Column], others: Sequence[Column]
    ) -> Iterator[Result]:
        # The label may be the only column that shows the decimal mark.
        numeric = [*numbers, *(column for column in others if column.kind == "number")] if numbers else []
        decimal = self._decimal or decimal_mark(self.path, numeric, self._delimiter)
        as_numbers = {column.position for column in numbers} - {column.position for column in others}
        places = np.full(self.layout.n_cells, -1, np.int32)
        places[[column.position for column in numbers]] = np.arange(len(numbers))
        may_be_pixels = 0 < len(numbers) == len(as_numbers)
        every_position = list(range(self.layout.n_cells))

        def parse_and_convert(block: Block) -> Result:
            def convert_rows(batch: Batch) -> Result:
                batch.written = block.written if self._as_records else None
                return convert(batch)

            if may_be_pixels and (found := pixels.parse(block.text, len(block.lines), ord(self._delimiter), places)):
                rest = [*np.flatnonzero(places < 0).tolist(), self.layout.n_cells] if places.min() < 0 else []
                return convert_rows(self._batch(found[1], block.lines, rest, (), decimal, found[0]))
            with suppress(pa.ArrowInvalid, ReadError):  # as text, the cells are tidied, or the fault is named
                return convert_rows(self._batch(block.text, block.lines, every_position, as_numbers, decimal))
            return convert_rows(self._batch_of_text(block, decimal))

        return map_in_order(parse_and_convert, self._blocks(), self._n_threads)

    def _blocks(self) -> Iterator[Block]:
        """Cut the text between rows. A row with an open quote waits for the text that follows."""
        line, n_rows = self.layout.first_line, 0
        waiting: list[bytes] = []
        last_row, last_line = b"", 0
        for text in itertools.chain(self._texts, [b""]):
            waiting += [text] if text else []
            if not waiting or (text and len(waiting) > 1 and sum(map(len, waiting)) < 2 * len(waiting[0])):
                continue  # scanning again only when the text has doubled keeps the time linear
            text = b"".join(waiting)
            try:
                rows, n_bytes, n_lines, untidy = self._scan(text)
            except records.QuoteError as error:
                opening, closing = (line + offset for offset in error.args)
                where = "" if closing == opening else f", on line {closing}"
                cause = f'a cell opens with a quote ("), and text follows the next quote{where}; {NO_QUOTES}'
                raise ReadError(self.path, cause, opening) from None
            if len(rows):
                last_row, last_line = text[rows[-1, 0] : rows[-1, 1]][:40], line + int(rows[-1, 2])
                tidy = self._tidied(text, rows) if untidy else self._spaced(text[:n_bytes])
                yield Block(tidy, line + rows[:, 2], (text, rows[:, :2]))
            line, n_rows = line + n_lines, n_rows + len(rows)
            waiting = [text[n_bytes:]] if n_bytes < len(text) else []
            if len(text) - n_bytes > MAX_ROW:
                raise ReadError(self.path, f'a quote (") does not close within {format_bytes(MAX_ROW)}', line)
        if waiting:
            raise ReadError(self.path, f'a cell opens with a quote ("), which is never closed; {NO_QUOTES}', line)
        self._refuse_totals(last_row, last_line)
        if self.layout.n_promised not in (None, n_rows):
            raise ReadError(self.path, f"it promises {self.layout.n_promised:,} vectors, but has {n_rows:,}")

    def _scan(self, text: bytes) -> tuple[np.ndarray, int, int, bool]:
        return records.scan(text, ord(self._delimiter), self.layout.dialect.quotes, self._as_records)

    def _refuse_totals(self, last_row: bytes, line: int) -> None:
        """A spreadsheet's row of totals would pass for a sample wherever its first cell is read as text."""
        first_cell = last_row.decode(errors="ignore").split(self._delimiter)[0].strip('" ')
        if TOTALS.fullmatch(first_cell) and not self.has_words and self.columns[0].sample.count(first_cell) <= 1:
            raise ReadError(self.path, f"the last row starts with {first_cell!r}, as totals do; remove it", line)

    def _tidied(self, text: bytes, rows: np.ndarray) -> bytes:
        """The rows alone, with no spaces outside their quotes."""
        text = b"".join([text[start:stop] for start, stop in rows[:, :2].tolist()])
        if self._delimiter != " " and self.layout.dialect.quotes and (b' "' in text or b'" ' in text):
            text = re.sub(rf"(?<![^{re.escape(self._delimiter)}\n]) *+({QUOTED}) *".encode(), rb"\1", text)
        return self._spaced(text)

    def _spaced(self, text: bytes) -> bytes:
        """Where spaces are the delimiter, leave one space between cells and none at the ends of a row."""
        if self._delimiter != " ":
            return text
        if self.layout.dialect.quotes and b'"' in text:
            if b"\t" in text:
                text = re.sub(rf"(?<![^ \t\n])({QUOTED})|\t".encode(), lambda found: found[1] or b" ", text)
            spare = rf"(?<![^ \n])({QUOTED})|(?<![^\n]) +| ++(?=[\r\n])|( ) +"
            return re.sub(spare.encode(), rb"\1\2", text)
        text = text.replace(b"\t", b" ")
        while b"  " in text:
            text = text.replace(b"  ", b" ")
        return b"\n".join([line.strip(b" \r") for line in text.split(b"\n")])

    def _batch(
        self,
        text: bytes | np.ndarray,
        lines: np.ndarray,
        positions: list[int],
        as_numbers: Collection[int],
        decimal: str,
        as_pixels: np.ndarray | None = None,
    ) -> Batch:
        """Have Arrow parse rows that hold the cells at `positions`."""
        if not positions:
            return Batch(self.path, pa.record_batch([], names=[]), lines, "line", [], decimal, as_pixels)
        if bytes(text[:3]) == codecs.BOM_UTF8:  # part of a cell here, which Arrow would drop from the very start
            text = b"\n" + bytes(text)
        keys = list(map(str, positions))
        number, string = pa.float64(), pa.string()
        types = {str(position): number if position in as_numbers else string for position in positions}
        table = csv.read_csv(
            pa.BufferReader(pa.py_buffer(text)),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=keys),
            csv.ParseOptions(delimiter=self._delimiter, quote_char='"' if self.layout.dialect.quotes else False),
            csv.ConvertOptions(column_types=types, null_values=BLANKS, decimal_point=decimal, check_utf8=False),
        )
        if table.num_rows != len(lines):
            raise pa.ArrowInvalid("some rows were split or joined")
        cells = table.combine_chunks().to_batches()[0]
        kept = [position for position in positions if position < len(self.columns)]
        for place in range(len(kept), len(positions)):  # cells past the last column
            if any(cell.strip() for cell in cells.column(place).unique().to_pylist()):
                row = next(row for row, cell in enumerate(cells.column(place).to_pylist()) if cell.strip())
                raise self._uneven(positions[place] + 1, int(lines[row]))
        names = [self.columns[position].name or str(position) for position in kept]
        cells = pa.record_batch(cells.columns[: len(kept)], names=names)
        return Batch(self.path, cells, lines, "line", kept, decimal, as_pixels)

    def _batch_of_text(self, block: Block, decimal: str) -> Batch:
        """All cells as text. If Arrow refuses the rows as they are, they are evened out, or the fault is named."""
        every_position = list(range(self.layout.n_cells))
        with suppress(pa.ArrowInvalid):
            return self._batch(block.text, block.lines, every_position, (), decimal)
        text, spans = block.written
        rows = [
            self._evened(self._tidied(text, spans[row : row + 1]).decode(), line)
            for row, line in enumerate(block.lines.tolist())
        ]
        with suppress(pa.ArrowInvalid):
            return self._batch(b"".join(rows), block.lines, every_position, (), decimal)
        for row, evened in enumerate(rows):
            try:
                self._batch(evened, block.lines[row : row + 1], every_position, (), decimal)
            except pa.ArrowInvalid:
                break
        raise ReadError(self.path, f"its quotes do not set its cells apart; {NO_QUOTES}", int(block.lines[row]))

    def _evened(self, text: str, line: int) -> bytes:
        """Give a row as many cells as the others, where only empty ones at its end differ. Else name the fault."""
        if "\r" in re.sub(QUOTED if self.layout.dialect.quotes else "$", "", text).rstrip("\r\n"):
            raise ReadError(self.path, "it has a carriage return in the middle of a row", line)
        row = next(self.layout.dialect.rows(text), None)
        if row is None:
            return (self._delimiter * (self.layout.n_cells - 1) + "\n").encode()
        if len(row.cells) < len(self.columns) or any(row.cells[len(self.columns) :]):
            raise self._uneven(len(row.cells), line)
        n_spare = len(row.cells) - self.layout.n_cells
        kept = text.rstrip("\r\n").rsplit(self._delimiter, max(n_spare, 0))[0]
        return (kept + self._delimiter * -n_spare + "\n").encode()

    def _uneven(self, n_cells: int, line: int) -> ReadError:
        cause = f"it has {n_cells} columns, but other rows have {len(self.columns)}"
        if n_cells < len(self.columns):
            cause += f"; {self.columns[n_cells].title} is missing"
        return ReadError(self.path, cause, line)
