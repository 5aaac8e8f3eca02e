"""The items that `index` stores and `search` asks for, from records or from files of vectors."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.terminal import progress
from sdrml.cli import inputs
from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.output import counted, tell
from sdrml.datasets.options import Options


class Items(NamedTuple):
    """Consecutive rows, of which those at `compared` have a text or a vector that can be compared."""

    names: np.ndarray  # of all the rows: their ids, or else their numbers
    compared: np.ndarray
    X: Any

    @classmethod
    def of(cls, ids: np.ndarray | None, first_row: int, n_rows: int, compared: np.ndarray, X: Any) -> "Items":
        return cls(first_row + np.arange(n_rows) if ids is None else ids, compared, X)

    @classmethod
    def of_vectors(cls, part: Any, first_row: int) -> "Items":
        X, compared = inputs.with_direction(part.X)
        return cls.of(part.ids, first_row, len(part), compared, X)


def record_items(description: str, paths: Sequence[Path], comparison: Comparison, options: Options) -> Iterator[Items]:
    """Yield the items under a progress bar, and at the end say how many records had none."""
    from sdrml.cli.cleaning.records import RecordReader

    n_rows = n_empty = 0
    with progress(description, None, True) as advance:
        for records in RecordReader(comparison, options).read_all(paths):
            X = comparison.items(records.contents) if len(records.compared) else []
            yield Items.of(records.ids, n_rows, len(records), records.compared, X)
            n_rows, n_empty = n_rows + len(records), n_empty + len(records) - len(records.compared)
            advance(len(records))
    if n_empty:
        tell(f"{counted(n_empty, 'empty record')}, which cannot match any other")
