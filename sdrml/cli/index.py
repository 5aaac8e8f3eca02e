from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sdrml.cli import inputs
from sdrml.cli.options import Decimal, Encoding, Header, Ignore, Json, LabelColumn, Seed, Threads, Vectors, given
from sdrml.cli.output import check_outputs, show


def index(
    vectors: Vectors,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the memory.")],
    keys: Annotated[Path | None, Option(metavar="FILE", help="A key per line; by default row numbers from 0.")] = None,
    capacity: Annotated[int | None, Option(help="Room for this many; by default the number of rows.")] = None,
    label: LabelColumn = None,
    ignore: Ignore = None,
    header: Header = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    seed: Seed = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Put vectors into a VectorMemory and save it, for `search`."""
    from sdrml import VectorMemory, save

    check_outputs([output], [vectors, keys])
    data = inputs.read_vectors(vectors, inputs.csv_options(label, header, decimal, encoding) | given(ignore=ignore))
    names = range(len(data.X)) if keys is None else _read_keys(keys, len(data.X), encoding)
    if capacity is not None and capacity < len(data.X):
        raise ValueError(f"--capacity {capacity} is less than the {len(data.X):,} vectors, so some would be lost")
    memory = VectorMemory(capacity or len(data.X), **given(random_state=seed, n_threads=threads))
    for _ in inputs.in_batches("Indexing", data.X, lambda X, start: memory.add(names[start : start + len(X)], X)):
        pass
    memory.n_threads = None
    save(memory, output, given(feature_names=data.feature_names))
    show(
        {"vectors": len(memory), "features": memory.n_features, "capacity": memory.capacity, "bytes": memory.nbytes},
        as_json,
    )


def _read_keys(path: Path, n_rows: int, encoding: str | None) -> Any:
    from sdrml.datasets.source import ReadError, text_blocks

    lines = "".join(text_blocks(path, encoding or "utf-8-sig")).split("\n")
    first_line: dict[str, int] = {}
    for line, key in enumerate(map(str.strip, lines), 1):
        if key and first_line.setdefault(key, line) != line:
            raise ReadError(
                path, f"the key {key[:40]!r} is also on line {first_line[key]}, whose vector would be lost", line
            )
    if len(first_line) != n_rows:
        raise ReadError(path, f"it has {len(first_line):,} keys, but there are {n_rows:,} vectors")
    return list(first_line)
