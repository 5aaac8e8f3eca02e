"""Write results: figures as a table or JSON, and rows as CSV or JSON."""

import csv
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from sdrml._core.files import check_destination, replacing
from sdrml._core.terminal import printable

DESCRIPTOR = re.compile(r"/dev/(stdout|stderr)|(?:/dev|/proc/self)/fd/([0-9]+)")
MAX_LINKS = 8
FORMULA = re.compile(r"\s*[=@]|\s*[-+](?![0-9.]*$)")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None], plot: Path | None = None) -> None:
    """Before any work, refuse an output that cannot be written, or that would replace an input or another output."""
    if plot:
        from sdrml.plots import check_format

        check_format(plot)
    read = [file for path in inputs if path for file in _files_behind(path) if file.is_file()]
    targets = [check_destination(path) for path in outputs if path and not is_stream(path)]
    targets += [check_destination(plot)] if plot else []
    for target in targets:
        if target.exists() and any(os.path.samefile(target, file) for file in read):
            raise ValueError(f"{target} is an input, and will not be overwritten; choose another name")
        if targets.count(target) > 1:
            raise ValueError(f"{target} is named for two outputs")


def check_binary_output(path: Path | None) -> None:
    if path and is_stdout(path) and sys.stdout.isatty():
        raise ValueError("a saved file is not for a terminal; give -o FILE, or redirect the output")


def is_stdout(path: Path) -> bool:
    return str(path) == "-" or _descriptor(path) == 1


def _descriptor(path: Path) -> int | None:
    """The open file that a path such as /dev/stdout or /dev/fd/3 stands for, also through links."""
    for _ in range(MAX_LINKS):
        if named := DESCRIPTOR.fullmatch(os.path.abspath(path)):
            return {"stdout": 1, "stderr": 2}.get(named[1]) or int(named[2])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def is_stream(path: Path) -> bool:
    """Whether an output is written to as it is, since it cannot be replaced: stdout, a pipe or a device."""
    return is_stdout(path) or _descriptor(path) is not None or path.is_fifo() or path.is_char_device()


def _files_behind(path: Path) -> list[Path]:
    """A path, and the files that a reader may open for it."""
    if str(path) == "-":
        return [Path("/dev/stdin")]
    folder = path if path.is_dir() else path.parent
    return [path, *(folder.glob("*[-.]idx*") if path.is_dir() or "idx" in path.name else folder.glob("*.query"))]


def tell(message: str) -> None:
    """Say something beside the results, on stderr."""
    print(f"sdrml: {printable(message)}", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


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


def write_rows(
    header: Callable[[], list[str]], rows: Iterable[Sequence[Any]], path: Path | None, as_json: bool
) -> None:
    """Write rows as they come. `header` is called once the first has, when the input's columns are known."""
    rows = iter(rows)
    rows = chain(list(islice(rows, 1)), rows)  # a bad setting fails here, before anything is written
    names: list[str] = []
    for name in reversed(header()):  # the user's id column may have the name of one of ours
        names.insert(0, f"{name}_" if name in names else name)
    with open_output(path) as file:
        if as_json:
            file.write("[")
            for i, row in enumerate(rows):
                file.write(",\n" * bool(i) + json.dumps(dict(zip(names, row, strict=True))))
            file.write("]\n")
        else:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(map(safe_cell, names))
            writer.writerows(map(safe_cell, row) for row in rows)


def safe_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    return "'" * bool(FORMULA.match(value)) + printable(value)


def save_and_show(obj: Any, notes: dict[str, Any], path: Path | None, *shown: Any) -> None:
    """Save an object if there is a path, and then `show` the figures: on stderr, if the object went to stdout."""
    from sdrml.storage import save

    if path and is_stream(path):
        with tempfile.TemporaryDirectory() as folder, _open_stream(path, "b") as stream:
            save(obj, draft := Path(folder, "saved"), notes)
            with draft.open("rb") as file:
                shutil.copyfileobj(file, stream)
    elif path:
        save(obj, path, notes)
    with redirect_stdout(sys.stderr if path and is_stdout(path) else sys.stdout):
        show(*shown)


@contextmanager
def open_output(path: Path | None) -> Iterator[IO[str]]:
    """Open stdout, a stream or a file for text. A file is replaced only once all is written."""
    if path is None or is_stream(path):
        with _open_stream(path or Path("-"), "t") as stream:
            yield stream
    else:
        with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            yield file


@contextmanager
def binary_destination(path: Path) -> Iterator[IO[bytes]]:
    """A stream as it is, or else a file that takes the place of `path` if the block succeeds."""
    if is_stream(path):
        with _open_stream(path, "b") as stream:
            yield stream
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            yield file


@contextmanager
def _open_stream(path: Path, mode: str) -> Iterator[IO[Any]]:
    """An open descriptor is written where it stands: opening its path anew would empty a log that it appends to."""
    if is_stdout(path):
        yield sys.stdout.buffer if mode == "b" else sys.stdout
        return
    descriptor = _descriptor(path)
    as_text: dict[str, Any] = {"encoding": "utf-8", "newline": ""} if mode == "t" else {}
    with open(path if descriptor is None else os.dup(descriptor), f"w{mode}", **as_text) as stream:
        yield stream
