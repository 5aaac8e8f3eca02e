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
    TextColumns,
    Threads,
    VectorColumn,
    Vectors,
    given,
    refuse_given,
)
from sdrml.cli.output import check_outputs, write_rows

PLOTTED_QUERIES, PLOTTED_MATCHES = 6, 5


def search(
    file: Annotated[Path, Argument(metavar="FILE", help="A memory that `index` or `dedup` saved.")],
    data: Vectors,
    text: TextColumns = None,
    vector: VectorColumn = None,
    k: Annotated[int | None, Option("-k", "--k", help="Matches per query; by default 1.")] = None,
    min_similarity: Annotated[float | None, Option(help="Leave out matches below this similarity.")] = None,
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

    from sdrml import TextMemory, VectorMemory
    from sdrml.cli.cleaning.comparison import Comparison
    from sdrml.cli.cleaning.items import Items, record_items
    from sdrml.cli.cleaning.state_file import LEDGER, ledger_of
    from sdrml.datasets.columns import Schema
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Reader
    from sdrml.storage import describe, load, verify

    check_outputs([output], [file, *data], plot)
    verify(file)
    memory, notes = load(file, mmap=True), describe(file)["notes"]
    if not isinstance(memory, VectorMemory | TextMemory):
        raise ValueError(f"{file} holds a {type(memory).__name__}, not a VectorMemory or TextMemory from `sdrml index`")
    memory.n_threads, settings = threads, given(k=k, min_similarity=min_similarity)
    options = inputs.reading_options(
        label, id_column=id_column, ignore=ignore, header=header, decimal=decimal, quotes=quotes, encoding=encoding,
        n_features=getattr(memory, "n_features", None), n_threads=threads,
    )  # fmt: skip
    names_of: Any = ledger_of(memory).names if hasattr(memory, LEDGER) else np.ndarray.tolist
    saved, header_row = Comparison.from_notes(notes), ["query", "rank", "key", "similarity"]

    def rows_of(items: Items) -> list[tuple[Any, ...]]:
        found = memory.search(items.X, **settings)
        n_matches = np.zeros(len(items.names), int)
        n_matches[items.compared] = found.counts
        matches = zip(names_of(found.keys), found.similarities.astype(float).round(6).tolist(), strict=True)
        rows: list[tuple[Any, ...]] = []
        for query, count in zip(items.names.tolist(), n_matches.tolist(), strict=True):
            for rank in range(1, count + 1):
                rows.append((query, rank, *next(matches)))
            if not count:
                rows.append((query, None, None, None))
        return rows

    if text or vector is not None or isinstance(memory, TextMemory) or (saved and saved.text and not saved.vector):
        refuse_given("does not apply to records", label=label, ignore=ignore, decimal=decimal, plot=plot)
        saved = saved or Comparison()
        embed = None if vector else saved.embed
        asked = Comparison(text, vector, embed, whole_texts=saved.whole_texts) if text or vector else saved
        if asked.completed().by_wording != isinstance(memory, TextMemory):
            raise ValueError(f"{file} holds a {type(memory).__name__}, which cannot be searched by that kind of column")
        batches = map(rows_of, record_items("Searching", data, asked, options))
        write_rows(lambda: header_row, chain.from_iterable(batches), output, as_json)
        return

    reader = Reader(data, options, Purpose.VECTORS, Schema.from_notes(notes), streams=True)
    cues: list[Any] = []
    n_zero_rows = 0

    def rows_of_vectors(part: Any, first_row: int) -> list[tuple[Any, ...]]:
        nonlocal n_zero_rows
        items = Items.of_vectors(part, first_row)
        n_zero_rows += len(part) - len(items.compared)
        cues.extend(items.X[: PLOTTED_QUERIES - len(cues)].copy())
        return rows_of(items)

    rows = chain.from_iterable(inputs.in_batches("Searching", reader, rows_of_vectors))
    write_rows(lambda: header_row, rows, output, as_json)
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
