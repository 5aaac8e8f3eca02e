"""Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from sdrml.datasets.blocks import map_in_order
from sdrml.datasets.cells import Column
from sdrml.datasets.source import ReadError, Source
from sdrml.datasets.table import Batch, Result, Table, sample_size, typed_columns

BATCH_VALUES, MIN_BATCH_ROWS, MAX_BATCH_ROWS = 1 << 20, 64, 1 << 16
BUFFER = 1 << 16  # bytes per column; without a buffer, Arrow reads a whole row group at once


class ParquetTable(Table):
    format = "parquet"

    def __init__(self, source: Source, n_threads: int | None) -> None:
        self.path, self._n_threads = source.path, n_threads
        with self._reporting():
            file = pa.OSFile(str(self.path)) if source.is_plain_file else source.seekable()
            self._file = parquet.ParquetFile(file, buffer_size=BUFFER, pre_buffer=False)
            n_rows = sample_size(self.path, len(self._file.schema_arrow))
            first_rows = next(self._file.iter_batches(n_rows), None)
            if first_rows is None:
                raise ReadError(self.path, "it has no rows of data")
            first_rows.validate(full=True)
            self.columns = typed_columns(first_rows)
        self.is_sampled_whole = len(first_rows) == self._file.metadata.num_rows
        values_per_row = first_rows.nbytes / len(first_rows) / 8
        self._batch_rows = int(np.clip(BATCH_VALUES / max(values_per_row, 1), MIN_BATCH_ROWS, MAX_BATCH_ROWS))

    def map(
        self, convert: Callable[[Batch], Result], numbers: Sequence[Column], others: Sequence[Column]
    ) -> Iterator[Result]:
        def converted(batch: Batch) -> Result:
            with self._reporting():
                return convert(batch)

        positions = sorted({column.position for column in (*numbers, *others)})
        return map_in_order(converted, self._batches(positions), self._n_threads)

    def _batches(self, positions: list[int]) -> Iterator[Batch]:
        names = [str(column.name) for column in self.columns]
        # Arrow picks columns by name, and takes a dot for a path into a nested column.
        can_pick = len(set(names)) == len(names) and not any("." in name for name in names)
        picked = [names[position] for position in positions] if can_pick else None
        n_before = 0
        with self._reporting():
            for cells in self._file.iter_batches(self._batch_rows, columns=picked, use_threads=self._n_threads != 1):
                rows = np.arange(n_before + 1, n_before + len(cells) + 1)
                n_before += len(cells)
                yield Batch(self.path, cells, rows, "row", positions if can_pick else range(len(names)))
        if n_before != self._file.metadata.num_rows:
            raise ReadError(self.path, f"it promises {self._file.metadata.num_rows:,} rows, but has {n_before:,}")

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise ReadError(self.path, f"it is not a whole Parquet file ({error})") from None
