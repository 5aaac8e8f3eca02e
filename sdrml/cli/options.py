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
    list[Path],
    Argument(
        metavar="DATA...",
        help="CSV, Parquet, JSON Lines, libsvm, LETOR, IDX file or folder, .npy, .npz or bitmaps; - is stdin.",
    ),
]
Vectors = Annotated[
    list[Path],
    Argument(
        metavar="DATA...",
        help="Records in JSON Lines, Parquet or CSV; or vectors in those, .npy, .npz, .fvecs or IDX; - is stdin.",
    ),
]
TextColumns = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A column of text to compare; may be repeated.")
]
VectorColumn = Annotated[str | None, Option(metavar="COLUMN", help="Compare the embeddings in this column.")]
Embed = Annotated[
    str | None, Option(metavar="MODEL", help="Compare --text by meaning: a sentence-transformers name or folder.")
]
Ngram = Annotated[int | None, Option(help="Words per n-gram of --text; by default 3.")]
Recall = Annotated[float | None, Option(help="The chance of finding a match at the threshold; by default 0.99.")]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here instead of to stdout.")]
LabelColumn = Annotated[
    str | None, Option(metavar="COLUMN", help="The label column: a name, a position from 0, `last`, or `none`.")
]
IdColumn = Annotated[
    str | None, Option("--id", metavar="COLUMN", help="A key that is carried to the output, and is no feature.")
]
Ignore = Annotated[list[str] | None, Option(metavar="COLUMN", help="A column to leave out; may be repeated.")]
Feature = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A feature, although it looks like an id; may be repeated.")
]
QidColumn = Annotated[str | None, Option(metavar="COLUMN", help="ranknet: a table's column of query ids.")]
Quotes = Annotated[bool, Option("--quotes/--no-quotes", help="CSV: whether quotes enclose cells, or are plain text.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="CSV: whether the first row holds names.")]
Decimal = Annotated[str | None, Option(help="CSV: the decimal mark, if it is ambiguous.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files, if not UTF-8.")]


def refuse_given(reason: str, **options: Any) -> None:
    """Raise an error if one of these options, which would have no effect, was given."""
    for name in given(**options):
        raise ValueError(f"--{name.replace('_', '-')} {reason}")


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
