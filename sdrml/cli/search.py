from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sdrml.cli import inputs
from sdrml.cli.options import (
    Decimal,
    Encoding,
    Header,
    IdColumn,
    Ignore,
    Json,
    LabelColumn,
    Output,
    Plot,
    Quotes,
    Threads,
    Vectors,
    given,
)
from sdrml.cli.output import check_outputs, write_rows

PLOTTED_QUERIES, PLOTTED_MATCHES = 6, 5


def search(
    file: Annotated[Path, Argument(metavar="FILE", help="A memory that `index` saved.")],
    vectors: Vectors,
    k: Annotated[int | None, Option("-k", "--k", help="Matches per query; by default 1.")] = None,
    min_similarity: Annotated[float | None, Option(help="Leave out matches below this cosine.")] = None,
    output: Output = None,
    label: LabelColumn = None,
    id_column: IdColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    quotes: Quotes = True,
    encoding: Encoding = None,
    threads: Threads = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Write each query's best matches. One with none gets a row with no key. --plot draws the first few."""
    import numpy as np

    from sdrml import VectorMemory
    from sdrml.datasets.columns import Schema
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Reader
    from sdrml.storage import describe, load, verify

    check_outputs([output], [file, *vectors], plot)
    verify(file)
    memory = load(file, mmap=True)
    if not isinstance(memory, VectorMemory):
        raise ValueError(f"{file} holds a {type(memory).__name__}, not a VectorMemory from `sdrml index`")
    memory.n_threads, settings = threads, given(k=k, min_similarity=min_similarity)
    options = inputs.reading_options(
        label, id_column=id_column, ignore=ignore, header=header, decimal=decimal, quotes=quotes, encoding=encoding,
        n_features=memory.n_features, n_threads=threads,
    )  # fmt: skip
    reader = Reader(vectors, options, Purpose.VECTORS, Schema.from_notes(describe(file)["notes"]), streams=True)
    cues: list[Any] = []
    n_zero_rows = 0

    def rows_of(part: Any, first_row: int) -> list[tuple[Any, ...]]:
        nonlocal n_zero_rows
        X, usable = inputs.with_direction(part.X)
        n_zero_rows += len(part) - len(usable)
        cues.extend(X[: PLOTTED_QUERIES - len(cues)].copy())
        found = memory.search(X, **settings)
        n_matches = np.zeros(len(part), int)
        n_matches[usable] = np.diff(found.offsets)
        matches = zip(found.keys.tolist(), found.similarities.astype(float).round(6).tolist(), strict=True)
        queries = range(first_row, first_row + len(part)) if part.ids is None else part.ids.tolist()
        rows: list[tuple[Any, ...]] = []
        for query, count in zip(queries, n_matches.tolist(), strict=True):
            for rank in range(1, count + 1):
                rows.append((query, rank, *next(matches)))
            if not count:
                rows.append((query, None, None, None))
        return rows

    rows = chain.from_iterable(inputs.in_batches("Searching", reader, rows_of))
    write_rows(lambda: ["query", "rank", "key", "similarity"], rows, output, as_json)
    inputs.tell_left_out(reader, n_zero_rows)
    if plot and cues:
        _draw(memory, np.array(cues, np.float64), reader.image_shape, settings, plot)


def _draw(memory: Any, cues: Any, image_shape: tuple[int, ...] | None, settings: dict[str, Any], path: Path) -> None:
    import numpy as np

    from sdrml.plots import plot_recall

    keys, similarities = (part[:, :PLOTTED_MATCHES] for part in memory.search(cues, **settings).padded())
    found = similarities > -np.inf
    recalled = np.zeros((*keys.shape, cues.shape[1]))
    recalled[found] = memory.vectors(keys[found])
    titles = [
        [f"{key}: {s:.2f}" if s > -np.inf else "" for key, s in zip(*row, strict=True)]
        for row in zip(keys, similarities, strict=True)
    ]
    plot_recall(cues / np.linalg.norm(cues, axis=1, keepdims=True), recalled, titles, path, image_shape)
