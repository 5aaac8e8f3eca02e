"""Options that several commands share. An option that is not given is left to the library's default."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Json = Annotated[bool, Option("--json", help="Write JSON, for scripts.")]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a picture (.png, .svg or .pdf).")]
Threads = Annotated[int | None, Option(help="Threads to use; by default every core.")]
Seed = Annotated[int | None, Option(help="Seed for all that is random.")]
ModelFile = Annotated[Path, Argument(metavar="FILE", help="A model that `train` saved.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="CSV, IDX file or folder, .npy, .npz, bitmaps; LETOR for ranknet.")
]
Vectors = Annotated[Path, Argument(metavar="VECTORS", help="A vector per row: .npy, .npz, CSV or IDX.")]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here instead of to stdout.")]
LabelColumn = Annotated[str | None, Option(help="CSV: the label column's name or position from 0, `last`, or `none`.")]
Ignore = Annotated[list[str] | None, Option(metavar="NAME", help="CSV: a column to leave out; may be repeated.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="CSV: whether the first row holds names.")]
Decimal = Annotated[str | None, Option(help="CSV: the decimal mark, if it is ambiguous.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files, if not UTF-8.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
