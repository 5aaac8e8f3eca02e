from pathlib import Path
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
    Quotes,
    Seed,
    Threads,
    Vectors,
    given,
)
from sdrml.cli.output import check_binary_output, check_outputs, save_and_show


def index(
    vectors: Vectors,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the memory.")],
    keys: Annotated[
        Path | None, Option(metavar="FILE", help="A key per line; by default --id, or row numbers.")
    ] = None,
    capacity: Annotated[int | None, Option(help="Room for this many; by default the number of rows.")] = None,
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
    """Put vectors into a VectorMemory and save it, for `search`."""
    import numpy as np

    from sdrml import VectorMemory
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Reader

    check_outputs([output], [*vectors, keys])
    check_binary_output(output)
    if keys and id_column is not None:
        raise ValueError("--keys and --id both give the keys; choose one")
    options = inputs.reading_options(
        label, id_column=id_column, ignore=ignore, features=feature, header=header, decimal=decimal, quotes=quotes,
        encoding=encoding, n_threads=threads,
    )  # fmt: skip
    reader = Reader(vectors, options, Purpose.VECTORS, streams=True)
    data = reader.read()
    if keys:
        data.ids = np.array(_read_keys(keys, len(data), options.encoding), object)
    elif data.ids is not None:
        _check_distinct(data.ids.tolist())
    if capacity is not None and capacity < len(data):
        raise ValueError(f"--capacity {capacity} is less than the {len(data):,} vectors, so some would be lost")
    memory = VectorMemory(capacity or len(data), **given(random_state=seed, n_threads=threads))

    def add(part: Any, first_row: int) -> int:
        """Returns the number of rows of zeros."""
        X, rows = inputs.with_direction(part.X)
        if len(rows):
            memory.add(first_row + rows if part.ids is None else part.ids[rows].tolist(), X)
        return len(part) - len(rows)

    n_zero_rows = sum(inputs.in_batches("Indexing", [data], add))
    if not len(memory):
        raise ValueError(f"{vectors[0]}: every row is all zeros, so none could ever be found")
    memory.n_threads = None
    figures = {"vectors": len(memory), "features": memory.n_features, "capacity": memory.capacity}
    figures |= {"bytes": memory.nbytes, "zero_rows": n_zero_rows}
    save_and_show(memory, reader.schema.as_notes() if reader.schema else {}, output, figures, as_json)
    inputs.tell_left_out(reader, n_zero_rows)


def _read_keys(path: Path, n_rows: int, encoding: str) -> list[str]:
    from sdrml.datasets.blocks import numbered_lines
    from sdrml.datasets.source import ReadError, Source

    first_line: dict[str, int] = {}
    with Source(path) as source:
        for line, key in numbered_lines(source, encoding):
            if first_line.setdefault(key, line) != line:
                cause = f"the key {key[:40]!r} is also on line {first_line[key]}, whose vector would be lost"
                raise ReadError(path, cause, line)
    if len(first_line) != n_rows:
        raise ReadError(path, f"it has {len(first_line):,} keys, but there are {n_rows:,} vectors")
    return list(first_line)


def _check_distinct(ids: list[Any]) -> None:
    first_row: dict[Any, int] = {}
    for row, key in enumerate(ids):
        if first_row.setdefault(key, row) != row:
            rows = f"rows {first_row[key]} and {row}, counted from 0,"
            raise ValueError(f"{rows} both have the id {str(key)[:40]!r}, so one vector would be lost")
