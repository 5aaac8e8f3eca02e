"""Tables and progress bars. Users' text is shown as text, never taken for markup or control codes."""

import io
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

# Control characters, and the marks that reverse the direction of text.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: Any) -> str:
    return UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def table(header: Sequence[Any], rows: Sequence[Sequence[Any]]) -> str:
    """Aligned columns as plain text: the first to the left, the rest to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for i, name in enumerate(header):
        grid.add_column(Text(printable(name)), justify="right" if i else "left", no_wrap=True)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    out = io.StringIO()
    Console(file=out, width=100_000, color_system=None, force_jupyter=False).print(grid)
    return "\n".join(line.rstrip() for line in out.getvalue().splitlines())


@contextmanager
def progress(description: str, total: float | None, show: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar on stderr. A pipe gets no bar; a notebook does."""
    if not (show and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda amount: bar.advance(task, amount)
