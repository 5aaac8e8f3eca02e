"""Write results: figures as a table or JSON, and rows as CSV or JSON."""

import csv
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from sdrml._core.files import check_destination, replacing
from sdrml._core.terminal import printable

FORMULA = re.compile(r"\s*[=@]|\s*[-+](?![0-9.]*$)")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None], plot: Path | None = None) -> None:
    """Before any work, refuse an output that cannot be written, or that would replace an input or another output."""
    if plot:
        from sdrml.plots import check_format

        check_format(plot)
    read = [file for path in inputs if path for file in _files_behind(path) if file.exists()]
    targets = [check_destination(path) for path in (*outputs, plot) if path]
    for target in targets:
        if target.exists() and any(os.path.samefile(target, file) for file in read):
            raise ValueError(f"{target} is an input, and will not be overwritten; choose another name")
        if targets.count(target) > 1:
            raise ValueError(f"{target} is named for two outputs")


def _files_behind(path: Path) -> list[Path]:
    """A path, and the files that a reader may open for it."""
    folder = path if path.is_dir() else path.parent
    return [path, *(folder.glob("*[-.]idx*") if path.is_dir() or "idx" in path.name else folder.glob("*.query"))]


def show(figures: dict[str, Any], as_json: bool, text: str | None = None) -> None:
    """Print named figures; `text` takes their place for people."""
    if as_json:
        print(json.dumps(figures, default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value)))
    elif text is not None:
        print(text)
    else:
        width = max(map(len, figures))
        for name, value in figures.items():
            print(
                f"{name.replace('_', ' '):{width}}  {printable(f'{value:.4g}' if isinstance(value, float) else value)}"
            )


def write_rows(header: list[str], rows: Iterable[Sequence[Any]], path: Path | None, as_json: bool) -> None:
    rows = iter(rows)
    rows = chain(list(islice(rows, 1)), rows)  # a bad setting fails here, before anything is written
    with _destination(path) as file:
        if as_json:
            file.write("[")
            for i, row in enumerate(rows):
                file.write(",\n" * bool(i) + json.dumps(dict(zip(header, row, strict=True))))
            file.write("]\n")
        else:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(_cell, header))
            writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    return "'" * bool(FORMULA.match(value)) + printable(value)


@contextmanager
def _destination(path: Path | None) -> Iterator[IO[str]]:
    if path is None:
        yield sys.stdout
    else:
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file
