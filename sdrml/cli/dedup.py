import sys
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, Any

from typer import Option

from sdrml.cli import inputs
from sdrml.cli.options import (
    Decimal,
    Encoding,
    Header,
    Ignore,
    Json,
    LabelColumn,
    Output,
    Seed,
    Threads,
    Vectors,
    given,
)
from sdrml.cli.output import check_outputs, write_rows


def dedup(
    vectors: Vectors,
    min_similarity: Annotated[float | None, Option(help="The cosine that makes a duplicate; by default 0.9.")] = None,
    capacity: Annotated[int | None, Option(help="Compare with this many latest distinct rows; by default all.")] = None,
    output: Output = None,
    label: LabelColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """For each row, write the earlier row that it duplicates, if any. A .npy file is streamed."""
    import numpy as np

    from sdrml._core.machine import machine_memory
    from sdrml._core.matrix import as_matrix
    from sdrml.neighbours.vector_memory import VectorMemory, full_bytes

    check_outputs([output], [vectors])
    X = inputs.read_vectors(vectors, inputs.csv_options(label, header, decimal, encoding) | given(ignore=ignore)).X
    window = len(X) if capacity is None else capacity
    while capacity is None and window > 1 and full_bytes(window, X.shape[1]) > machine_memory() / 3:
        window //= 2
    memory = VectorMemory(window, **given(random_state=seed, n_threads=threads))
    settings, must_tell = given(min_similarity=min_similarity), capacity is None and window < len(X)

    def check(batch: Any, start: int) -> Any:
        """Each row's earlier key, or -1, and the similarity. A row of zeros has no direction, and is passed over."""
        nonlocal must_tell
        usable = np.flatnonzero(as_matrix(batch, threads).any(axis=1))
        keys, similarities = np.full(len(batch), -1), np.zeros(len(batch))
        found = memory.deduplicate(start + usable, batch[usable], **settings)
        keys[usable], similarities[usable] = (part[:, 0] for part in found.padded())
        if must_tell and len(memory) == window:
            must_tell = False
            print(f"sdrml: memory holds {window:,} rows, so from here only the latest are compared", file=sys.stderr)
        return zip(keys.tolist(), similarities.tolist(), strict=True)

    def rows() -> Iterator[tuple[Any, ...]]:
        for row, (key, similarity) in enumerate(chain.from_iterable(inputs.in_batches("Comparing", X, check))):
            yield (row, None, None) if key < 0 else (row, key, round(similarity, 6))

    write_rows(["row", "duplicate_of", "similarity"], rows(), output, as_json)
