import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sdrml.cli import inputs
from sdrml.cli.options import Decimal, Encoding, Header, Json, LabelColumn, Output, Plot, Threads, Vectors, given
from sdrml.cli.output import check_outputs, write_rows


def search(
    file: Annotated[Path, Argument(metavar="FILE", help="A memory that `index` saved.")],
    vectors: Vectors,
    k: Annotated[int | None, Option("-k", "--k", help="Matches per query; by default 1.")] = None,
    min_similarity: Annotated[float | None, Option(help="Leave out matches below this cosine.")] = None,
    output: Output = None,
    label: LabelColumn = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    threads: Threads = None,
    plot: Plot = None,
    as_json: Json = False,
) -> None:
    """Write each query's best matches. One with none gets a row with no key. --plot draws the first few."""
    from sdrml import VectorMemory
    from sdrml.storage import describe, load, verify

    check_outputs([output], [file, vectors], plot)
    verify(file)
    memory = load(file, mmap=True)
    if not isinstance(memory, VectorMemory):
        raise ValueError(f"{file} holds a {type(memory).__name__}, not a VectorMemory from `sdrml index`")
    memory.n_threads, settings = threads, given(k=k, min_similarity=min_similarity)
    options = given(columns=describe(file)["notes"].get("feature_names")) | inputs.csv_options(
        label, header, decimal, encoding
    )
    data = inputs.read_vectors(vectors, options)
    found = inputs.in_batches("Searching", data.X, lambda X, start: memory.search(X, **settings))

    def rows() -> Iterator[tuple[Any, ...]]:
        queries = itertools.count()
        for batch in found:
            matches = zip(batch.keys.tolist(), batch.similarities.astype(float).round(6).tolist(), strict=True)
            for (start, stop), query in zip(itertools.pairwise(batch.offsets.tolist()), queries, strict=False):
                if start == stop:
                    yield query, None, None, None
                for rank in range(1, stop - start + 1):
                    yield query, rank, *next(matches)

    write_rows(["query", "rank", "key", "similarity"], rows(), output, as_json)
    if plot:
        _draw(memory, data, settings, plot)


def _draw(memory: Any, data: Any, settings: dict[str, Any], path: Path) -> None:
    import numpy as np

    from sdrml.plots import plot_recall

    cues = data.X[:6].astype(np.float64)
    keys, similarities = (part[:, :5] for part in memory.search(cues, **settings).padded())
    found = similarities > -np.inf
    recalled = np.zeros((*keys.shape, cues.shape[1]))
    recalled[found] = memory.vectors(keys[found])
    titles = [
        [f"{key}: {s:.2f}" if s > -np.inf else "" for key, s in zip(*row, strict=True)]
        for row in zip(keys, similarities, strict=True)
    ]
    plot_recall(cues / np.linalg.norm(cues, axis=1, keepdims=True), recalled, titles, path, data.image_shape)
