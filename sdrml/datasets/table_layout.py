"""Work out from a CSV file's first rows how it is laid out, and which columns are the label and the features."""

import csv
import io
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sdrml._core.checks import check_choice
from sdrml._core.files import StrPath
from sdrml.datasets.source import ReadError

Label = str | int | None
HEAD_ROWS, HEAD_CELLS = 1000, 40_000
MAX_COLUMNS = 200_000
LABEL_NAMES = ("label", "labels", "class", "target", "digit", "category", "y")
NUMBER = re.compile(r"[-+\u2212]?([0-9][0-9.,]*|[.,][0-9]+)(e[-+]?[0-9]+)?|true|false", re.IGNORECASE)
MISSING = ("na", "n/a", "#n/a", "nan", "null", "none", "?", "-")
THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}([.,][0-9]{3})+")


class Layout(NamedTuple):
    delimiter: str
    decimal: str
    skip: int  # lines before the data
    names: list[str] | None
    columns: list[tuple[str, ...]]  # the first rows' cells

    def title(self, column: int) -> str:
        name = "".join((self.names or [])[column : column + 1])
        return f"column {column + 1}" + f" ({name})" * bool(name)


def rows_of(path: StrPath, text: str, delimiter: str, first_line: int = 1) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of its last line."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            if any(cells := [cell.strip() for cell in row]):
                yield first_line + reader.line_num - 1, cells
    except csv.Error as error:
        raise ReadError(path, f"it is not CSV ({error})", first_line + reader.line_num - 1) from None


def find_layout(path: StrPath, head: str, header: bool | None, decimal: str | None) -> Layout:
    delimiter, width = _delimiter(path, head)
    if width > MAX_COLUMNS:
        raise ReadError(path, f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    rows = list(itertools.islice(rows_of(path, head, delimiter), max(min(HEAD_CELLS // width, HEAD_ROWS), 20)))
    if rows and re.match(r"\S+\s+qid:", " ".join(rows[-1][1])):
        raise ReadError(path, "it is a LETOR file, which read_letor and the ranknet model take")
    used = max((sum(map(bool, cells)) for _, cells in rows), default=0)
    n_titles = 0
    while n_titles < len(rows) - 1 and _is_title(rows[n_titles][1], width, used):
        n_titles += 1
    if not rows:
        raise ReadError(path, "it is empty")
    line, first = rows[n_titles]
    below = [cells for _, cells in rows[n_titles + 1 :] if len(cells) == width]
    if header is None:
        header = _is_header(path, line, first, below)
    # With no header to follow, a title might be a row of data that lacks some values.
    doubtful = (
        any(_is_number(cell) for _, cells in rows[:n_titles] for cell in cells) or width == 2 or _is_name(first[0])
    )
    if n_titles and not header and doubtful:
        raise ReadError(path, f"it has {sum(map(bool, rows[0][1]))} values, but other rows have {used}", rows[0][0])
    if header and n_titles == len(rows) - 1:
        raise ReadError(path, "it has a header but no rows of data")
    if len(first) != width and not (header and len(first) == used < width):
        raise ReadError(path, f"it has {len(first)} columns, but other rows have {width}", line)
    names = None
    if header:  # rows that end in a delimiter have one more column than it
        names = [first[0].removeprefix("# "), *first[1:]] + [""] * (width - len(first))
    data = below if header else [first, *below]
    if not data:
        raise ReadError(path, f"it has {len(rows[-1][1])} columns, but the header has {width}", rows[-1][0])
    columns = list(zip(*data, strict=True))
    mark = _decimal_mark(path, columns, delimiter) if decimal is None else check_choice("decimal", decimal, (".", ","))
    return Layout(delimiter, mark, line if header else rows[n_titles - 1][0] if n_titles else 0, names, columns)


def choose_columns(
    path: StrPath,
    layout: Layout,
    label: Label,
    likely: Label,
    n_features: int | None,
    wanted: Sequence[str] | None,
    ignore: Sequence[str],
) -> tuple[int | None, list[int]]:
    """The label's column, and the features' columns."""
    names = layout.names or []

    def named(name: str) -> int:
        if names.count(name) != 1:
            listed = (
                ", ".join(names[:8]) + (", ..." if len(names) > 8 else "") if names else "none, as it has no header"
            )
            raise ReadError(
                path, f"it needs one column named {name!r}, but has {names.count(name)}; its names: {listed}"
            )
        return names.index(name)

    # A column with neither a name nor values is padding. A nameless first one holds row labels, from pandas or R.
    present = [i for i, cells in enumerate(layout.columns) if any(cells) or (names and names[i])]
    left_out = {named(name) for name in ignore} | ({0} if names and names[0] in ("", "Unnamed: 0") else set())
    usable = [i for i in range(present[0], present[-1] + 1) if i not in left_out]
    features = [named(name) for name in wanted] if wanted is not None and names else None
    if label == "auto" and "auto" not in names:
        others = usable if features is None else sorted(set(usable) - set(features))
        if names:
            column = (
                named(likely) if isinstance(likely, str) and likely in names else _label_by_name(path, layout, others)
            )
        elif type(likely) is int and likely in usable and len(usable) - 1 == n_features:
            column = likely
        else:
            column = _label_by_place(path, layout, usable, len(usable) if likely is False else n_features)
    elif isinstance(label, str):
        column = named(label)
    elif label is not None and not -len(usable) <= label < len(layout.columns):
        raise ReadError(path, f"label={label}, but it has {len(layout.columns)} columns")
    else:
        column = label if label is None or label >= 0 else usable[label]
    features = [i for i in usable if i != column] if features is None else features
    if column is not None and label == "auto" and not any(layout.columns[column]):  # left for predictions to fill
        column = None
    if not features:
        raise ReadError(path, "it has no column of features")
    return column, features


def _is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def _is_whole(cell: str) -> bool:
    try:
        return not float(cell.replace(",", ".")) % 1 > 0  # infinity is left for the parser to refuse
    except ValueError:
        return False


def _is_name(cell: str) -> bool:
    return bool(cell) and not _is_number(cell) and cell.lower() not in MISSING


def _is_text(cells: Sequence[str]) -> bool:
    return 2 * sum(n for cell, n in Counter(cells[:50]).items() if cell and not _is_number(cell)) > len(cells[:50])


def _delimiter(path: StrPath, head: str) -> tuple[str, int]:
    """The candidate that splits the most rows alike. In a tie a comma comes late, since it may be a decimal mark."""
    lines = [line for line in head.split("\n", 400)[:400] if line.strip()][:40]
    best = 0, "\t", 1
    for delimiter in "\t;|, ":
        if 2 * sum(delimiter in line for line in lines) > len(lines) and not (delimiter == " " and best[0]):
            widths = Counter(len(cells) for _, cells in rows_of(path, "\n".join(lines), delimiter))
            n_rows, width = max(((n_rows, width) for width, n_rows in widths.items()), default=(0, 1))
            if width > 1 and n_rows > best[0]:
                best = n_rows, delimiter, width
    return best[1:]


def _is_title(cells: list[str], width: int, used: int) -> bool:
    filled = [cell for cell in cells if cell]
    sparse = len(filled) == 1 < used or (len(filled) < used - 1 and 2 * len(filled) <= used + 1)
    remark = filled[0].startswith(("#", "sep=")) and len(cells) != width
    return (sparse or remark) and not _is_number(filled[0])


def _is_header(path: StrPath, line: int, first: list[str], below: list[list[str]]) -> bool:
    numeric = [
        i for i, cells in enumerate(zip(first, *below, strict=False)) if any(cells[1:]) and not _is_text(cells[1:])
    ]
    words = [i for i in (numeric if below else range(len(first))) if _is_name(first[i])]
    if any(cell.lower() in LABEL_NAMES[:-1] for cell in first) or 2 * len(words) > len(numeric if below else first):
        return True
    numbers = [cell for cell in first if _is_number(cell)]
    if len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]:  # as pandas names columns by default
        if len(numbers) < len(first) and (words or not first[0]):
            return True
        if len(numbers) > 4 or not all(_is_whole(cell) for cells in below[:5] for cell in cells):
            raise ReadError(path, "0, 1, 2, ... may be column names or data; set header to true or false", line)
    rising = all(map(str.isdecimal, numbers)) and sorted(set(map(float, numbers))) == list(map(float, numbers))
    for name, *cells in zip(first, *below, strict=False):  # such as wavelengths, and then `species`
        if rising and _is_name(name) and _is_text(cells) and name not in cells and 3 * len(set(cells)) <= len(cells):
            raise ReadError(path, f"{name[:40]!r} may be a column name or a label; set header to true or false", line)
    return False


def _decimal_mark(path: StrPath, columns: list[tuple[str, ...]], delimiter: str) -> str:
    commas = [cell for cells in columns for cell in cells if "," in cell and _is_number(cell)]
    points = [cell for cells in columns for cell in cells if "." in cell and _is_number(cell)]
    clear = Counter(max(".,", key=cell.rfind) for cell in points + commas if not THOUSANDS.fullmatch(cell))
    if clear:
        return clear.most_common(1)[0][0]
    if commas or (points and delimiter == ";"):
        cause = f"{(commas or points)[0]!r} may have a decimal mark or a thousands separator"
        raise ReadError(path, f"{cause}; set decimal, or save the numbers with no separators")
    return "."


def _label_by_name(path: StrPath, layout: Layout, usable: list[int]) -> int | None:
    assert layout.names
    names = [name.lower() for name in layout.names]
    for name in LABEL_NAMES[: -1 if "x" in names else None]:  # beside an x, y is a coordinate
        found = [i for i in usable if names[i] == name]
        if len(found) > 1:
            raise ReadError(path, f"it has {len(found)} columns named {name!r}; set label to a position")
        if found:
            return found[0]
    text = [i for i in usable if _is_text(layout.columns[i])]
    return text[0] if len(text) == 1 else None


def _label_by_place(path: StrPath, layout: Layout, usable: list[int], n_features: int | None) -> int | None:
    text = [i for i in usable if _is_text(layout.columns[i])]
    if len(text) == 1:
        return text[0]

    def whole(i: int) -> bool:
        return all(_is_whole(cell) or not _is_number(cell) or cell.isalpha() for cell in set(layout.columns[i]))

    first, last, n = usable[0], usable[-1], len(usable)
    image = any(n >= 64 and math.isqrt(n // depth) ** 2 * depth == n for depth in (1, 3))
    if n == 1 or n == n_features or (n_features is None and image):
        return None
    kinds = [len(set(layout.columns[i])) if whole(i) else math.inf for i in (first, last)]
    if kinds[0] == math.inf:
        return last if kinds[1] < math.inf and (n_features or not whole(usable[-2])) else None
    n_rows = len(layout.columns[first])
    both_stand_out = kinds[1] < math.inf and not all(map(whole, usable[1:-1]))
    if kinds[1] > 1 and (both_stand_out or kinds[0] == 1 < kinds[1] <= n_rows / 3 or kinds[0] > max(3 * kinds[1], 30)):
        raise ReadError(path, "it has no header, and the label may be the first column or the last; set label")
    return first
