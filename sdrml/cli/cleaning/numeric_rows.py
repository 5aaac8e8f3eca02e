"""De-duplicate files whose whole rows are vectors or measurements, and write each row's earlier match."""

import re
from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sdrml.cli import inputs
from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.cleaning.judge import Judge
from sdrml.cli.options import given
from sdrml.cli.output import write_rows
from sdrml.datasets.options import Options, Purpose
from sdrml.datasets.reader import Reader
from sdrml.neighbours.vector_memory import VectorMemory

MIN_VECTOR_WIDTH = 8  # with fewer columns, unrelated rows often point the same way
MIN_JUDGED_ROWS, MAX_JUDGED_ROWS, ALIKE = 8, 200, 0.9


def write_matches(
    paths: list[Path], measure: str | None, asked: Comparison, options: Options, output: Path | None, as_json: bool
) -> None:
    reader = Reader(paths, options, Purpose.RECORDS if measure == "equal" else Purpose.VECTORS, streams=True)
    parts = iter(reader)
    first = next(parts)
    if measure is None and asked.min_similarity is None:
        _check_cosine_suits(reader, first)
    if measure == "equal":
        finder: EqualRows | SimilarRows = EqualRows()
    else:
        settings = given(capacity=asked.capacity, recall=asked.recall, random_state=asked.seed)
        finder = SimilarRows(Judge(VectorMemory(**settings, n_threads=options.n_threads), asked.min_similarity))
    ids: list[Any] = []

    def rows_of(part: Any, first_row: int) -> Iterator[tuple[Any, ...]]:
        earlier, similarities = finder.find(part, first_row)
        ids.extend(() if part.ids is None else part.ids.tolist())
        names = range(first_row + len(part)) if part.ids is None else ids
        return (
            (names[row], None, None) if match < 0 else (names[row], names[match], round(similarity, 6))
            for row, (match, similarity) in enumerate(zip(earlier, similarities, strict=True), first_row)
        )

    rows = chain.from_iterable(inputs.in_batches("Comparing", chain([first], parts), rows_of))
    write_rows(lambda: [inputs.id_name(reader) or "row", "duplicate_of", "similarity"], rows, output, as_json)
    inputs.tell_left_out(reader, finder.n_zero_rows)


class SimilarRows:
    """Finds each row's earlier match by cosine."""

    def __init__(self, judge: Judge) -> None:
        self.judge, self.n_zero_rows = judge, 0

    def find(self, part: Any, first_row: int) -> tuple[list[int], list[float]]:
        """Each row's earlier row, or -1, and their similarity."""
        X, usable = inputs.with_direction(part.X)
        self.n_zero_rows += len(part) - len(usable)
        earlier, similarities = np.full(len(part), -1), np.zeros(len(part))
        dropped = self.judge.deduplicate(first_row + usable, X)
        earlier[dropped.keys - first_row], similarities[dropped.keys - first_row] = (
            dropped.matches,
            dropped.similarities,
        )
        return earlier.tolist(), similarities.tolist()


class EqualRows:
    """Finds the first row with the same values. It keeps a digest of 16 bytes in place of each distinct row."""

    n_zero_rows = 0

    def __init__(self) -> None:
        self.first_rows: dict[bytes, int] = {}

    def find(self, part: Any, first_row: int) -> tuple[list[int], list[float]]:
        """Each row's earlier row, or -1, and their similarity."""
        X = part.X if isinstance(part.X, np.ndarray) else part.X.toarray()
        numbers = np.ascontiguousarray(X, np.float64) + 0.0  # which makes -0.0 into 0.0
        numbers[np.isnan(numbers)] = np.nan  # one pattern of bits for every blank
        digits = [""] * len(part) if part.lost_digits is None else part.lost_digits
        texts = zip(digits, *(cells.fill_null("").to_pylist() for cells in part.texts), strict=True)
        earlier = []
        for row, (values, words) in enumerate(zip(numbers, texts, strict=True), first_row):
            digest = blake2b(values.tobytes() + ascii(words).encode(), digest_size=16).digest()
            match = self.first_rows.setdefault(digest, row)
            earlier.append(-1 if match == row else match)
        return earlier, [1.0] * len(part)


def _check_cosine_suits(reader: Any, first: Any) -> None:
    """A cosine ignores size, so it calls most rows of measurements alike, however they differ."""
    columns = reader.roles.features if reader.roles and "vector" not in reader.roles.kinds else []
    stems = {re.sub("[0-9]+", "", column.name or "") for column in columns}
    X = inputs.with_direction(first.X[:MAX_JUDGED_ROWS])[0].astype(np.float64)
    distinct = np.array(list({row.tobytes(): row for row in X}.values()))
    reason = None
    if len(stems) > 2:  # the components of a vector are numbered, as e0, e1, e2 are
        reason = "its columns are named like separate measurements"
    elif 0 < len(columns) < MIN_VECTOR_WIDTH:
        reason = f"it has only {len(columns)} columns"
    elif len(distinct) >= MIN_JUDGED_ROWS and np.isfinite(distinct).all():
        directions = distinct / np.linalg.norm(distinct, axis=1, keepdims=True)
        if np.median(np.einsum("ik,jk->ij", directions, directions)[np.triu_indices(len(distinct), 1)]) >= ALIKE:
            reason = "most of its first rows point the same way"
    if reason:
        raise ValueError(
            f"{reader.paths[0]}: {reason}, so the cosine may call different rows duplicates;"
            " give --measure equal to compare the values, or --measure cosine if the rows are vectors"
        )
