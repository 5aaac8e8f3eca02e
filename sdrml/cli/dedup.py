import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import chain
from typing import Annotated, Any

from typer import Option

from sdrml.cli import inputs
from sdrml.cli.options import (
    Decimal,
    Encoding,
    Feature,
    Header,
    IdColumn,
    Ignore,
    Json,
    LabelColumn,
    Output,
    Quotes,
    Seed,
    Threads,
    Vectors,
    given,
)
from sdrml.cli.output import check_outputs, tell, write_rows

Measure = StrEnum("Measure", {name: name for name in ("cosine", "equal")})  # type: ignore[misc]
MEMORY_SHARE = 1 / 3  # of the machine's, for the rows that are compared with
MIN_VECTOR_WIDTH = 8  # with fewer columns, unrelated rows often point the same way
MIN_JUDGED_ROWS, MAX_JUDGED_ROWS, ALIKE = 8, 200, 0.9


def dedup(
    vectors: Vectors,
    min_similarity: Annotated[float | None, Option(help="The cosine that makes a duplicate; by default 0.9.")] = None,
    measure: Annotated[Measure | None, Option(help="Compare rows by their cosine, or find equal ones.")] = None,
    capacity: Annotated[int | None, Option(help="Compare with this many latest distinct rows; by default all.")] = None,
    output: Output = None,
    label: LabelColumn = None,
    id_column: IdColumn = None,
    ignore: Ignore = None,
    feature: Feature = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """For each row, write the earlier row that it duplicates, if any. The input is streamed."""
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Reader

    check_outputs([output], vectors)
    if measure == "equal" and (min_similarity is not None or capacity is not None):
        raise ValueError("--min-similarity and --capacity do not apply to --measure equal")
    options = inputs.reading_options(
        label, id_column=id_column, ignore=ignore, features=feature, header=header, decimal=decimal, quotes=quotes,
        encoding=encoding, n_threads=threads, fills_blanks=measure == "equal",
    )  # fmt: skip
    reader = Reader(vectors, options, Purpose.RECORDS if measure == "equal" else Purpose.VECTORS, streams=True)
    parts = iter(reader)
    first = next(parts)
    if measure is None and min_similarity is None:
        _check_cosine_suits(reader, first)
    if measure == "equal":
        finder: EqualRows | SimilarRows = EqualRows()
    else:
        is_whole = len(vectors) == 1 and reader.format in ("npy", "npz", "idx", "bitmaps")
        window = capacity if capacity is not None else _window(len(first) if is_whole else None, first.X.shape[1])
        may_forget = capacity is None and not (is_whole and window == len(first))
        finder = SimilarRows(window, may_forget, min_similarity, given(random_state=seed, n_threads=threads))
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

    def __init__(self, window: int, may_forget: bool, min_similarity: float | None, settings: dict[str, Any]) -> None:
        from sdrml import VectorMemory

        self.memory, self.window = VectorMemory(window, **settings), window
        self.must_tell, self.threshold = may_forget, given(min_similarity=min_similarity)
        self.n_zero_rows = 0

    def find(self, part: Any, first_row: int) -> tuple[list[int], list[float]]:
        """Each row's earlier row, or -1, and their similarity."""
        import numpy as np

        X, usable = inputs.with_direction(part.X)
        self.n_zero_rows += len(part) - len(usable)
        earlier, similarities = np.full(len(part), -1), np.zeros(len(part))
        found = self.memory.deduplicate(first_row + usable, X, **self.threshold)
        matched = usable[np.diff(found.offsets) > 0]
        earlier[matched], similarities[matched] = found.keys, found.similarities
        if self.must_tell and len(self.memory) == self.window:
            self.must_tell = False
            tell(f"memory holds {self.window:,} rows, so from here only the latest are compared")
        return earlier.tolist(), similarities.tolist()


class EqualRows:
    """Finds the first row with the same values. It keeps a digest of 16 bytes in place of each distinct row."""

    n_zero_rows = 0

    def __init__(self) -> None:
        self.first_rows: dict[bytes, int] = {}

    def find(self, part: Any, first_row: int) -> tuple[list[int], list[float]]:
        """Each row's earlier row, or -1, and their similarity."""
        from hashlib import blake2b

        import numpy as np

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


def _window(n_rows: int | None, n_features: int) -> int:
    """How many rows to hold: all, or as many as the share of memory allows."""
    from sdrml._core.machine import machine_memory
    from sdrml.neighbours.vector_memory import full_bytes

    window = n_rows or 1 << 28
    while window > 1 and full_bytes(window, n_features) > MEMORY_SHARE * machine_memory():
        window //= 2
    return window


def _check_cosine_suits(reader: Any, first: Any) -> None:
    """A cosine ignores size, so it calls most rows of measurements alike, however they differ."""
    import numpy as np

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
