import sys
from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from sdrml.cli import inputs
from sdrml.cli.options import Decimal, Encoding, Header, Json, LabelColumn, Output, Seed, Threads, Vectors, given
from sdrml.cli.output import check_outputs, write_rows


def dedup(
    vectors: Vectors,
    min_similarity: Annotated[float | None, Option(help="The cosine that makes a duplicate; by default 0.9.")] = None,
    capacity: Annotated[int | None, Option(help="Compare with this many latest distinct rows; by default all.")] = None,
    output: Output = None,
    label: LabelColumn = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """For each row, write the earlier row that it duplicates, if any. A .npy file is streamed."""
    from sdrml._checks import machine_memory
    from sdrml.memory.vector_memory import VectorMemory, full_bytes

    check_outputs([output], [vectors])
    X = inputs.read_vectors(vectors, inputs.csv_options(label, header, decimal, encoding)).X
    window = len(X) if capacity is None else capacity
    while capacity is None and window > 1 and full_bytes(window, X.shape[1]) > machine_memory() / 3:
        window //= 2
    memory, settings = (
        VectorMemory(window, **given(random_state=seed, n_threads=threads)),
        given(min_similarity=min_similarity),
    )

    def check(batch: Any, start: int) -> Any:
        found = memory.deduplicate(range(start, start + len(batch)), batch, **settings)
        if capacity is None and len(memory) == window < len(X) and not full:
            full.append(True)
            print(f"sdrml: memory holds {window:,} rows, so from here only the latest are compared", file=sys.stderr)
        return found.padded()

    def rows() -> Iterator[tuple[Any, ...]]:
        pairs = (
            zip(*(part[:, 0].tolist() for part in found), strict=True)
            for found in inputs.in_batches("Comparing", X, check)
        )
        for row, (key, similarity) in enumerate(pair for batch in pairs for pair in batch):
            yield (row, None, None) if key < 0 else (row, key, round(similarity, 6))

    full: list[bool] = []
    write_rows(["row", "duplicate_of", "similarity"], rows(), output, as_json)
