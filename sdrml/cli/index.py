from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sdrml.cli import inputs
from sdrml.cli.options import (
    Decimal,
    Embed,
    Encoding,
    Feature,
    Header,
    IdColumn,
    Ignore,
    Json,
    LabelColumn,
    Ngram,
    Quotes,
    Recall,
    Seed,
    TextColumns,
    Threads,
    VectorColumn,
    Vectors,
    given,
    refuse_given,
)
from sdrml.cli.output import check_binary_output, check_outputs, save_and_show


def index(
    data: Vectors,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to save the memory.")],
    text: TextColumns = None,
    vector: VectorColumn = None,
    embed: Embed = None,
    ngram: Ngram = None,
    recall: Recall = None,
    keys: Annotated[
        Path | None, Option(metavar="FILE", help="A key per line; by default --id, or row numbers.")
    ] = None,
    capacity: Annotated[int | None, Option(help="Room for this many; by default there is no limit.")] = None,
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
    """Put texts or vectors into a memory and save it, for `search`."""
    from sdrml import VectorMemory
    from sdrml.cli.cleaning.comparison import Comparison
    from sdrml.cli.cleaning.items import Items, record_items
    from sdrml.cli.cleaning.judge import Judge
    from sdrml.datasets.options import Purpose
    from sdrml.datasets.reader import Reader

    check_outputs([output], [*data, keys])
    check_binary_output(output)
    if keys and id_column is not None:
        raise ValueError("--keys and --id both give the keys; choose one")
    options = inputs.reading_options(
        label, id_column=id_column, ignore=ignore, features=feature, header=header, decimal=decimal, quotes=quotes,
        encoding=encoding, n_threads=threads,
    )  # fmt: skip
    listed_keys = _read_keys(keys, options.encoding) if keys else None

    if text or vector is not None:
        reason = "does not apply to records, which are compared by --text or --vector"
        refuse_given(reason, label=label, ignore=ignore, feature=feature, decimal=decimal)
        comparison = Comparison(text, vector, embed, ngram, None, recall, capacity, seed).completed()
        memory: Any = comparison.new_memory(threads)
        filling = _Filling(Judge(memory, None), listed_keys)
        for items in record_items("Indexing", data, comparison, options):
            filling.add(items)
        reader, notes = None, Comparison(text, vector, embed).as_notes()
    else:
        refuse_given("needs --text COLUMN", embed=embed, ngram=ngram)
        memory = VectorMemory(capacity, **given(recall=recall, random_state=seed, n_threads=threads))
        filling, reader = (
            _Filling(Judge(memory, None), listed_keys),
            Reader(data, options, Purpose.VECTORS, streams=True),
        )
        list(inputs.in_batches("Indexing", reader, lambda part, row: filling.add(Items.of_vectors(part, row))))
        notes = reader.schema.as_notes() if reader.schema else {}

    if listed_keys is not None and len(listed_keys) != filling.n_rows:
        raise ValueError(f"{keys}: it has {len(listed_keys):,} keys, but there are {filling.n_rows:,} rows")
    if not len(memory):
        raise ValueError(f"{data[0]}: every row is {'all zeros' if reader else 'empty'}, so none could ever be found")
    memory.n_threads, n_left_out = None, filling.n_rows - len(memory)
    if isinstance(memory, VectorMemory):
        figures = {"vectors": len(memory), "features": memory.n_features, "zero_rows": n_left_out}
    else:
        figures = {"texts": len(memory), "ngram": memory.ngram, "empty": n_left_out}
    save_and_show(memory, notes, output, figures | {"capacity": memory.capacity, "bytes": memory.nbytes}, as_json)
    if reader:
        inputs.tell_left_out(reader, n_left_out)


class _Filling:
    """Adds rows to a memory, and refuses whatever would lose one."""

    def __init__(self, judge: Any, listed_keys: list[str] | None) -> None:
        self.judge, self.listed_keys, self.n_rows = judge, listed_keys, 0
        self.row_of_id: dict[Any, int] = {}

    def add(self, items: Any) -> None:
        first_row, names, memory = self.n_rows, items.names.tolist(), self.judge.memory
        self.n_rows += len(names)
        if self.listed_keys is not None:
            names = self.listed_keys[first_row : self.n_rows]
            if self.n_rows > len(self.listed_keys):
                return  # the rows are only counted, for the error
        elif items.names.dtype == object:
            self._check_distinct(names, first_row)
        if memory.capacity and len(memory) + len(items.compared) > memory.capacity:
            raise ValueError(f"--capacity {memory.capacity} is less than the number of rows, so some would be lost")
        if len(items.compared):
            self.judge.remember([names[row] for row in items.compared.tolist()], items.X)

    def _check_distinct(self, ids: list[Any], first_row: int) -> None:
        for row, key in enumerate(ids, first_row):
            if self.row_of_id.setdefault(key, row) != row:
                rows = f"rows {self.row_of_id[key]} and {row}, counted from 0,"
                raise ValueError(f"{rows} both have the id {str(key)[:40]!r}, so one of them would be lost")


def _read_keys(path: Path, encoding: str) -> list[str]:
    from sdrml.datasets.blocks import numbered_lines
    from sdrml.datasets.source import ReadError, Source

    first_line: dict[str, int] = {}
    with Source(path) as source:
        for line, key in numbered_lines(source, encoding):
            if first_line.setdefault(key, line) != line:
                cause = f"the key {key[:40]!r} is also on line {first_line[key]}, whose row would be lost"
                raise ReadError(path, cause, line)
    return list(first_line)
