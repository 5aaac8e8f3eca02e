"""Work out from a CSV file's first rows how it is written: its delimiter, titles, header and decimal mark."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sdrml._core.files import StrPath
from sdrml.datasets.cells import Column, is_number, is_word, listed
from sdrml.datasets.label_guess import LABEL_NAMES
from sdrml.datasets.source import ReadError
from sdrml.datasets.table import sample_size

DELIMITERS = "\t;|,"  # in a tie the comma comes last, since it may be a decimal mark
SNIFFED_ROWS = 40
MARKED_NUMBERS = 2000  # by which the decimal mark is judged
QUOTED = r'"(?:[^"]++|"")*+"'
THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}([.,][0-9]{3})+")


class Row(NamedTuple):
    line: int
    cells: list[str]
    next_line: int


@dataclass(frozen=True)
class Dialect:
    """How rows are cut into cells. A space as the delimiter stands for any run of spaces and tabs."""

    delimiter: str
    quotes: bool = True

    def rows(self, text: str) -> Iterator[Row]:
        """The rows that are not empty, with no blanks around their cells. It is for a few rows, and checks nothing."""
        position, line = 0, 1
        while position < len(text):
            stop = text.index("\n", position) + 1
            plain = text[position:stop]
            if self.quotes and '"' in plain:
                cells, stop = self._quoted_row(text, position)
            elif self.delimiter == " ":
                cells = [cell for cell in plain.strip("\r\n").replace("\t", " ").split(" ") if cell]
            else:
                cells = list(map(str.strip, plain.split(self.delimiter)))
            next_line = line + text.count("\n", position, stop)
            if any(cells):
                yield Row(line, cells, next_line)
            position, line = stop, next_line

    def _quoted_row(self, text: str, position: int) -> tuple[list[str], int]:
        cells = []
        while True:
            found = _cell_pattern(self.delimiter).match(text, position)
            assert found  # any text that ends in a newline matches
            quoted, plain, ending = found.groups()
            if quoted or plain.strip() or self.delimiter != " ":
                cells.append((quoted[1:-1].replace('""', '"') if quoted else plain).strip())
            position = found.end()
            if ending == "\n":
                return cells, position


@functools.cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark = " \t" if delimiter == " " else re.escape(delimiter)
    return re.compile(rf" *+(?:({QUOTED}) *?\r*|([^{mark}\n]*))([{mark}\n])")


@dataclass
class Layout:
    dialect: Dialect
    first_line: int  # after the titles and the header
    columns: list[Column]
    n_cells: int  # in a row. Those past the columns are empty, as when each row ends in a delimiter
    n_promised: int | None = None  # the count on the first line of a file of word vectors
    has_words: bool = False


def find_layout(path: StrPath, text: str, header: bool | None, quotes: bool, names: Collection[str]) -> Layout:
    """The layout of a file that starts with `text`. A first row that has one of `names` is a header."""
    dialect, width = _dialect(text, quotes)
    n_sampled = sample_size(path, width)
    if not header and (words := _word_vectors(path, text, dialect)):
        return words
    rows = list(itertools.islice(dialect.rows(text), n_sampled + SNIFFED_ROWS))
    if not rows:
        raise ReadError(path, "it is empty")

    n_filled = max(sum(map(bool, row.cells)) for row in rows)
    titles = list(itertools.takewhile(lambda row: _is_title(row.cells, width, n_filled), rows[:-1]))
    first, *below = rows[len(titles) :]
    data = [row.cells for row in below if len(row.cells) == width][:n_sampled]
    given = first.cells
    if len(given) == width - 1 and all(map(is_word, given)) and _starts_with_row_labels(data):
        given = ["", *given]  # R writes no name above its row labels
    if header is None:
        header = _is_header(path, first._replace(cells=given), data, names)
    if not header:
        # With no header below it, a title may be a row of data that lacks some values.
        are_titles = width > 2 and not is_word(first.cells[0])
        are_titles &= not any(is_number(cell) for row in titles for cell in row.cells)
        if not are_titles and not all(row.cells[0].startswith(("#", "sep=")) for row in titles):
            first = rows[0]
        data = [row.cells for row in rows if row.line >= first.line and len(row.cells) == width][:n_sampled]
        first_line = max((row.next_line for row in titles if row.line < first.line), default=1)
        return Layout(dialect, first_line, _columns([None] * width, data or [[""] * width]), width)

    if not below:
        raise ReadError(path, "it has a header but no rows of data")
    n_names = max(position for position, name in enumerate(given) if name) + 1
    if n_names > width or not data or any(any(cells[len(given) :]) for cells in data):
        wrong = next((row for row in below if len(row.cells) != len(given)), below[0])
        raise ReadError(path, f"it has {len(wrong.cells)} columns, but the header has {len(given)}", wrong.line)
    padded = [given[0].removeprefix("# "), *given[1:], *[""] * width][:width]
    return Layout(dialect, first.next_line, _columns(padded, data), width)


def decimal_mark(path: StrPath, columns: Sequence[Column], delimiter: str) -> str:
    """The mark that these columns of numbers use. 1,250 alone does not tell."""
    marked = (cell for column in columns for cell in column.sample if "," in cell or "." in cell)
    numbers = list(itertools.islice(filter(is_number, marked), MARKED_NUMBERS))
    clear = Counter("," if "," in cell else "." for cell in numbers if not THOUSANDS.fullmatch(cell))
    if clear:
        return clear.most_common(1)[0][0]
    for cell in numbers:
        if "," in cell or delimiter == ";":
            cause = f"{cell!r} may have a decimal mark or a thousands separator"
            raise ReadError(path, f"{cause}; set decimal, or save the numbers with no separators")
    return "."


def _columns(names: Sequence[str | None], data: list[list[str]]) -> list[Column]:
    """The columns, without those at the end that have neither a name nor values."""
    samples = zip(*data, strict=True)
    columns = [Column(i, name, list(sample)) for i, (name, sample) in enumerate(zip(names, samples, strict=True))]
    while len(columns) > 1 and not columns[-1].name and not any(columns[-1].sample):
        columns.pop()
    return columns


def _dialect(text: str, quotes: bool) -> tuple[Dialect, int]:
    """The delimiter that cuts the most rows into the same number of cells, and that number."""
    best, best_width, best_share = Dialect(",", quotes), 1, 0.0
    for delimiter in DELIMITERS + " ":
        if delimiter not in text or (delimiter == " " and best_share):
            continue
        rows = [row.cells for row in itertools.islice(Dialect(delimiter, quotes).rows(text), SNIFFED_ROWS)]
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if 2 * widths.total() <= len(rows):
            continue
        n_rows, width = max((n_rows, width) for width, n_rows in widths.items())
        if n_rows / len(rows) > best_share and not (delimiter == " " and n_rows < len(rows) and _is_prose(text, rows)):
            best, best_width, best_share = Dialect(delimiter, quotes), width, n_rows / len(rows)
    return best, best_width


def _is_prose(text: str, rows: list[list[str]]) -> bool:
    """Whether rows that were cut at spaces are sentences: few of their words are numbers, and no name is quoted."""
    words = [cell for cells in rows for cell in cells[:SNIFFED_ROWS]]
    return 3 * sum(map(is_number, words)) < len(words) and not re.match(r'"[^"]*" +"', text)


def _word_vectors(path: StrPath, text: str, dialect: Dialect) -> Layout | None:
    """The layout of GloVe and word2vec text: a word and its numbers on each line, perhaps after a line of two counts.

    Quotes are words like any other there.
    """
    if dialect.delimiter != " ":
        return None
    plain = Dialect(" ", quotes=False)
    rows = list(itertools.islice(plain.rows(text), SNIFFED_ROWS))
    counts, n_promised = rows[0].cells, None
    are_counts = len(counts) == 2 and all(re.fullmatch("[0-9]{1,18}", count) for count in counts)
    if are_counts and len(rows) > 1 and len(rows[1].cells) == int(counts[1]) + 1 > 2:
        n_promised, rows = int(counts[0]), rows[1:]
    width = len(rows[0].cells)
    sample_size(path, width)
    data = [row.cells for row in rows if len(row.cells) == width]
    columns = _columns([None] * width, data)
    if n_promised is None:
        words = columns[0].sample
        are_quoted = all(word.startswith('"') for word in words)
        are_words = columns[0].is_free_text and len(set(words)) == len(words) and not are_quoted
        if not (are_words and width > 2 and all(map(is_number, data[0][1:]))):
            return None
    columns[0].declared = "text"
    return Layout(plain, rows[0].line, columns, width, n_promised, has_words=True)


def _starts_with_row_labels(data: list[list[str]]) -> bool:
    """Whether the cell that rows have beyond the header is their first, and not an empty one at their end."""
    return any(cells[-1] for cells in data) and len({cells[0] for cells in data}) == len(data)


def _is_title(cells: list[str], width: int, n_filled: int) -> bool:
    """Whether a row is a remark, or starts with a word and fills at most half of the cells that others do."""
    filled = [cell for cell in cells if cell]
    is_sparse = len(filled) == 1 < n_filled or (len(filled) < n_filled - 1 and 2 * len(filled) <= n_filled + 1)
    is_sparse &= not (width == len(cells) == 2 and not cells[0])  # pandas writes no name above its index
    is_remark = filled[0].startswith(("#", "sep=")) and len(cells) != width
    return (is_sparse or is_remark) and not is_number(filled[0])


def _is_header(path: StrPath, first: Row, data: list[list[str]], names: Collection[str]) -> bool:
    cells = first.cells
    if any(is_word(cell) and (cell in names or cell.lower() in LABEL_NAMES - {"y"}) for cell in cells):
        return True
    if not data:
        return 2 * sum(map(is_word, cells)) > len(cells)
    columns = _columns([*cells, *[""] * len(data[0])][: len(data[0])], data[:SNIFFED_ROWS])
    numeric = [column for column in columns if column.kind in ("number", "vector")]
    n_words = sum(
        is_word(str(column.name)) and Column(0, None, [str(column.name)]).kind == "text" for column in numeric
    )
    if 2 * n_words > sum(bool(column.name) for column in numeric):  # words above numbers
        return True

    # A name does not come again in its column, as a category does.
    categories = [column for column in columns if column.kind == "text" and column.repeats]
    unseen = [
        str(c.name) for c in categories if is_word(str(c.name)) and all(c.name != row[c.position] for row in data)
    ]
    if not numeric:
        return 2 * len(unseen) > len(categories) if categories else all(map(is_word, cells))

    numbers = [cell for cell in cells if is_number(cell)]
    if len(numbers) > 1 and numbers == [str(i) for i in range(len(numbers))]:  # as pandas names columns by default
        if len(numbers) < len(cells) and (n_words or unseen or not cells[0]):
            return True
        if len(numbers) > 4 or not all(column.is_whole for column in numeric):
            raise ReadError(path, "0, 1, 2, ... may be column names or data; set header to true or false", first.line)
    rise = all(map(str.isdecimal, numbers)) and sorted(set(map(float, numbers))) == list(map(float, numbers))
    if rise and unseen:  # such as wavelengths, and then `species`
        cause = f"{unseen[0][:40]!r} may be a column name or a label; set header to true or false"
        raise ReadError(path, cause, first.line)
    if rise and len(numbers) > 1 and len(data) > 1 and not any(column.is_whole for column in numeric):  # such as years
        cause = f"{listed(numbers, 3)} may be column names or data; set header to true or false"
        raise ReadError(path, cause, first.line)
    return False
