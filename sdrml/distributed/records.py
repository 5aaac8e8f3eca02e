"""Parquet and JSON Lines files, cut into partitions that the workers read for themselves."""

import functools
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from sdrml._core.checks import RowError, check_int
from sdrml.datasets.cells import Column
from sdrml.datasets.formats import format_of
from sdrml.datasets.json_table import JsonRecords
from sdrml.datasets.parquet_table import ParquetTable
from sdrml.datasets.source import BLOCK, HEAD, Paths, ReadError, Source, as_paths

PARTITION_BYTES = 16 << 20
ENOUGH_ROWS = 1 << 15  # for a partition of Parquet; a short text takes several times its size once it is hashed


class Partition:
    """`n_rows` consecutive rows. X has the items of those in `rows`; the others have nothing to compare."""

    def __init__(self, keys: Any, X: Any, rows: np.ndarray, n_rows: int, first_key: int = 0) -> None:
        self.first_key = first_key  # with no `keys`, that of the first row of the whole call
        self.keys, self.X, self.rows, self.n_rows = keys, X, rows, n_rows

    @classmethod
    def whole(cls, keys: Any, X: Any) -> Self:
        """A partition of a Dask collection. A series of vectors, one in each cell, becomes a matrix."""
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if hasattr(X, "iloc") and X.ndim == 1 and n_rows and isinstance(X.iloc[0], list | np.ndarray):
            X = np.stack(X.to_numpy())
        return cls(keys, X, np.arange(n_rows), n_rows)

    @contextmanager
    def naming_rows(self) -> Iterator[None]:
        """Make an error about an item name its row."""
        try:
            yield
        except RowError as error:
            raise RowError(error.argument, self.rows[error.row], error.fault, error.column) from None


class Records:
    """The texts or vectors in Parquet or JSON Lines files, as the items of a sharded memory's call.

    The workers read the files, so every machine must see them under the same paths. Rows count through the files in
    the order given. A row whose text is missing or blank, or whose vector is missing or all zeros, has no match and
    is not stored.

    Parameters
    ----------
    paths : str, path, or a list of them
        JSON Lines may be packed with gzip or zstd. Such a file is one partition, as a Parquet row group is at least.
    column : str or list of str
        The column of texts or of vectors. Several columns of text are joined, and a number or date counts as text.
    id : str, optional
        The column of keys. By default a row's key is its number.
    first_key : int, default 0
        With no `id`, the number of the first row.
    partition_bytes : int, default 16 MiB
        About how much of a file a worker reads at a time.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sdrml.distributed import Records, ShardedVectorMemory
    >>> _ = Path("data.jsonl").write_text('{"url": "a", "vector": [1, 0]}\\n{"url": "b", "vector": [2, 0]}\\n')
    >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
    ...     memory.deduplicate(None, Records("data.jsonl", "vector", id="url")).keys.tolist()
    ['a']
    """

    def __init__(
        self,
        paths: Paths,
        column: str | Sequence[str],
        id: str | None = None,
        *,
        first_key: int = 0,
        partition_bytes: int = PARTITION_BYTES,
    ) -> None:
        self.paths = [Path(path).absolute() for path in as_paths(paths)]
        self.columns, self.id = [column] if isinstance(column, str) else list(column), id
        self.first_key = check_int("first_key", first_key, 0, 2**62)
        self.partition_bytes = check_int("partition_bytes", partition_bytes, 1)
        if not self.columns:
            raise ValueError("no column is named")

    def readers(self) -> list[Callable[[], Partition]]:
        """Split the files into partitions for the workers. The client opens each file only to see its layout.

        Returns
        -------
        list of callable
            A function for each partition, in order, which reads it.

        Examples
        --------
        >>> from pathlib import Path
        >>> from sdrml.distributed import Records
        >>> _ = Path("data.jsonl").write_text('{"body": "one short record"}\\n')
        >>> len(Records("data.jsonl", "body").readers())
        1
        """
        pieces = [(path, read) for path in self.paths for read in self._pieces(path)]
        return [
            functools.partial(_partition, path, read, self.columns, self.id, self.first_key) for path, read in pieces
        ]

    def _pieces(self, path: Path) -> list[Callable[[], "Cells"]]:
        if path.exists() and not path.is_file():
            raise ReadError(path, "workers can only read a regular file, not a folder or a pipe")
        names = list(dict.fromkeys([*self.columns, *([self.id] if self.id else [])]))
        with Source(path) as source:
            found = format_of(source, "utf-8")
            if found not in ("jsonl", "parquet") or (found == "parquet" and not source.is_plain_file):
                raise ReadError(path, "workers read JSON Lines or plain Parquet files, and it is neither")
            table = _JsonColumns(source) if found == "jsonl" else ParquetTable(source, 1)
            names_in_file = [str(table.find(name).name) for name in names]
            is_plain = source.is_plain_file
        columns = dict(zip(names, names_in_file, strict=True))
        if found == "parquet":
            return [functools.partial(_read_row_groups, path, columns, *run) for run in self._runs_of_groups(path)]
        assert isinstance(table, _JsonColumns)
        read = functools.partial(_read_lines, path, columns, table.examples(names_in_file))
        if not is_plain:
            return [functools.partial(read, None)]
        starts = range(0, path.stat().st_size, self.partition_bytes)
        return [functools.partial(read, (at, at + self.partition_bytes)) for at in starts]

    def _runs_of_groups(self, path: Path) -> Iterator[tuple[range, int]]:
        """Consecutive row groups that come to a partition, and the number of rows before them."""
        layout = parquet.read_metadata(path)
        first, first_row, n_rows, n_bytes = 0, 0, 0, 0
        for number in range(layout.num_row_groups):
            group = layout.row_group(number)
            n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
            if (
                n_bytes >= self.partition_bytes
                or n_rows - first_row >= ENOUGH_ROWS
                or number == layout.num_row_groups - 1
            ):
                yield range(first, number + 1), first_row
                first, first_row, n_bytes = number + 1, n_rows, 0


# These run on the workers. A reader gives the columns under the user's names, and a function that makes an error about
# one of their rows.

Cells = tuple[dict[str, pa.Array], Callable[[int, str], ReadError]]


def _read_row_groups(path: Path, columns: dict[str, str], groups: range, first_row: int) -> Cells:
    try:
        with parquet.ParquetFile(path, pre_buffer=False) as file:
            table = file.read_row_groups(groups, list(columns.values()), use_threads=False)
    except pa.ArrowException as error:
        raise ReadError(path, f"it is not a whole Parquet file ({error})") from None
    cells = {name: _one_array(table.column(name_in_file).chunks) for name, name_in_file in columns.items()}
    return cells, lambda row, cause: ReadError(path, cause, first_row + row + 1, "row")


def _read_lines(
    path: Path, columns: dict[str, str], examples: dict[str, Any], byte_range: tuple[int, int] | None
) -> Cells:
    with Source(path) if byte_range is None else _Lines(path, *byte_range) as source:
        n_lines_before = source.count_lines_before if isinstance(source, _Lines) else lambda: 0
        try:
            is_blank = isinstance(source, _Lines) and source.is_blank
            batches = [] if is_blank else list(_JsonColumns(source, examples).batches())
        except ReadError as error:
            _, cause, line, _ = error.args
            raise ReadError(path, cause, line and line + n_lines_before()) from None
    lines = np.concatenate([np.zeros(0, np.int64), *(batch.lines for batch in batches)])
    cells = {name: _one_array([batch.cells[key] for batch in batches]) for name, key in columns.items()}
    return cells, lambda row, cause: ReadError(path, cause, int(lines[row]) + n_lines_before())


class _JsonColumns(JsonRecords):
    """With `examples` from the start of the file, it reads just those columns, and as the same types in every range."""

    def __init__(self, source: Source, examples: dict[str, Any] | None = None) -> None:
        self._examples = examples
        super().__init__(source, "utf-8", 1)

    def examples(self, names: list[str]) -> dict[str, Any]:
        """An empty value of each column's type."""
        return {name: type(self._first_values[name])() for name in names}

    def _find_columns(self, start: Any) -> None:
        if self._examples is None:
            super()._find_columns(start)
        else:
            self._first_values = self._examples
            self.columns = [Column(position, name, []) for position, name in enumerate(self._examples)]


class _Lines(Source):
    """The lines of a plain file that start within a range of bytes."""

    def __init__(self, path: Path, start: int, stop: int) -> None:
        with path.open("rb") as file:
            if start:
                file.seek(start - 1)
                file.readline()
            self.start = file.tell()
            text = file.read(max(stop - self.start, 0))
            text += b"" if not text or text.endswith(b"\n") else file.readline()
        self.path, self.head, self.is_blank = path, text[:HEAD], not text or text.isspace()
        self.file, self.is_plain_file = io.BytesIO(text), True

    def __exit__(self, *exception: object) -> None:
        self.file.close()

    def count_lines_before(self) -> int:
        """It reads all that comes before, which only an error message is worth."""
        with open(self.path, "rb") as file:
            return sum(file.read(min(BLOCK, self.start - at)).count(b"\n") for at in range(0, self.start, BLOCK))


def _one_array(chunks: list[pa.Array]) -> pa.Array:
    cells = pa.chunked_array(chunks or [pa.nulls(0)])
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
    return (cells.cast(pa.large_string()) if _is_text(cells) else cells).combine_chunks()


def _partition(
    path: Path, read: Callable[[], Cells], columns: list[str], id_column: str | None, first_key: int
) -> Partition:
    cells, error_at = read()
    arrays = [cells[name] for name in columns]
    n_rows = len(arrays[0])
    if not any(pa.types.is_nested(array.type) for array in arrays):
        try:
            X, rows = _texts(arrays)
        except pa.ArrowException as error:
            raise ReadError(path, f"{', '.join(map(repr, columns))} cannot be read as text ({error})") from None
    elif len(arrays) == 1 and hasattr(arrays[0], "value_lengths"):
        X, rows = _vectors(arrays[0], error_at)
    else:
        raise ReadError(path, f"{', '.join(map(repr, columns))} must be columns of text, or one of lists of numbers")
    if id_column is None:
        return Partition(None, X, rows, n_rows, first_key)
    ids = cells[id_column]
    if ids.null_count:
        raise error_at(pc.index(ids.is_null(), True).as_py(), f"its id, {id_column!r}, is missing")
    return Partition(ids.take(rows).to_numpy(zero_copy_only=False), X, rows, n_rows)


def _is_text(cells: Any) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view())


def _texts(arrays: list[pa.Array]) -> tuple[pa.Array, np.ndarray]:
    """The texts that are more than white space, and their rows."""
    filled = [array.cast(pa.large_string()).fill_null("") for array in arrays]
    texts = filled[0] if len(filled) == 1 else pc.binary_join_element_wise(*filled, pa.scalar("\n", pa.large_string()))
    is_blank = pc.or_(pc.equal(texts, ""), pc.utf8_is_space(texts))
    rows = np.flatnonzero(~is_blank.to_numpy(zero_copy_only=False))
    return texts if len(rows) == len(texts) else texts.take(rows), rows


def _vectors(lists: pa.Array, error_at: Callable[[int, str], ReadError]) -> tuple[np.ndarray, np.ndarray]:
    """The vectors that have a direction, and their rows."""
    lengths = lists.value_lengths().fill_null(0).to_numpy()
    rows = np.flatnonzero(lengths)
    width = lengths[rows[0]] if len(rows) else 1
    if len(odd := rows[lengths[rows] != width]):
        raise error_at(int(odd[0]), f"its vector has {lengths[odd[0]]} values, but an earlier one has {width}")
    X = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
    doubtful = np.flatnonzero(X[:, 0] == 0)  # only these need a second look
    zeros = doubtful[~X[doubtful].any(axis=1)]
    return (np.delete(X, zeros, axis=0), np.delete(rows, zeros)) if len(zeros) else (X, rows)
