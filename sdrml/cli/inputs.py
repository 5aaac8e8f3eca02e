"""Open the data that commands are given, and go through it in batches."""

import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from sdrml._core.checks import rows_from
from sdrml._core.terminal import progress
from sdrml.cli.options import given
from sdrml.cli.output import counted, tell

if TYPE_CHECKING:
    from sdrml.datasets.options import Options
    from sdrml.datasets.reader import Part, Reader

Result = TypeVar("Result")

BATCH_CELLS, MIN_BATCH_ROWS, MAX_BATCH_ROWS = 1 << 23, 16, 20_000


def reading_options(label: str | None, **options: Any) -> "Options":
    """The reader's options, from those of a command."""
    from sdrml.datasets.options import Options

    if label is None:
        return Options(**given(**options))
    position = int(label) if label.removeprefix("-").isdecimal() else label
    return Options(label={"none": None, "first": 0, "last": -1}.get(label, position), **given(**options))


def is_split(path: Path) -> bool:
    """Whether a path holds both a training and a test set."""
    if path.suffix.lower() == ".npz" and path.is_file() and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "x_train.npy" in map(str.lower, archive.namelist())
    return path.is_dir()


def read_labelled(reader: "Reader") -> "Part":
    """All samples, which must have labels, and for ranking qids."""
    from sdrml.datasets import ReadError
    from sdrml.datasets.options import Purpose

    data = reader.read()
    if data.y is None:
        cause = "it has no labels; name a table's label column with --label, or give an .npz of X and y"
        raise ReadError(reader.paths[0], cause)
    if reader.purpose is Purpose.RANKING and data.qid is None:
        raise ReadError(reader.paths[0], "it has no qids; give a LETOR file, or name a table's column with --qid")
    return data


def id_name(reader: "Reader") -> str | None:
    """The name for the column of ids in an output, if the input has one."""
    column = reader.roles.id if reader.roles else None
    if column is None:
        return None
    earlier = reader.schema.id if reader.schema else None
    return column.name or (earlier if isinstance(earlier, str) else "id")


def tell_left_out(reader: "Reader", n_zero_rows: int = 0) -> None:
    if reader.left_out:
        tell(f"left out {', '.join(reader.left_out)}")
    if n_zero_rows:
        tell(f"{counted(n_zero_rows, 'row')} of zeros, which cannot match any other")


def with_direction(X: Any) -> tuple[Any, Any]:
    """The rows that are not all zeros, which have no cosine with anything, and their positions."""
    import numpy as np

    from sdrml._core.matrix import as_matrix

    X = X if isinstance(X, np.ndarray) else X.toarray()
    doubtful = np.flatnonzero(X[:, 0] == 0)  # only these need a second look
    zeros = doubtful[~X[doubtful].any(axis=1)]
    if not len(zeros):
        return X, np.arange(len(X))
    rows = np.delete(np.arange(len(X)), zeros)
    return as_matrix(X, None)[rows], rows  # checked whole, so that an error names the right row


def in_batches(description: str, parts: Iterable["Part"], task: Callable[["Part", int], Result]) -> Iterator[Result]:
    """Yield `task(batch, its first row)` under a progress bar. An error names the row of the whole input."""
    n_rows = sum(map(len, parts)) if isinstance(parts, Sequence) else None
    first_row = 0
    with progress(description, n_rows, n_rows is None or n_rows > MAX_BATCH_ROWS) as advance:
        for part in parts:
            step = min(max(BATCH_CELLS // max(part.X.shape[1], 1), MIN_BATCH_ROWS), MAX_BATCH_ROWS)
            for start in range(0, len(part), step):
                batch = part.take(slice(start, start + step))
                with rows_from(first_row):
                    result = task(batch, first_row)
                yield result
                first_row += len(batch)
                advance(len(batch))
