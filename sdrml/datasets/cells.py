"""What a cell's text holds, and what the first cells of a column say about it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from sdrml._core.spellings import DATE, MISSING

Kind = Literal["number", "text", "vector", "empty", "nested"]

CURRENCIES = "$£¥\u20a0-\u20c0"  # for a character class; the range holds € and ₹
NUMBER = re.compile(r"[-+\u2212]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|true|false", re.IGNORECASE)
PLAIN_NUMBERS = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:e[-+][0-9]++)?+\x00)++")
WHOLE = re.compile(r"[-+\u2212]?[0-9]+([.,]0*)?|true|false", re.IGNORECASE)
# Such as $1,200.50, 12 % or (3.5). They are numbers or errors, since as categories they would teach nothing.
AMOUNT = re.compile(
    r"[-+\u2212(]?[$£¥\u20a0-\u20c0]?\s?-?([0-9]{1,3}([.,'\u2019\s][0-9]{2,3})*[.,'\u2019\s][0-9]{3}|[0-9]+)([.,][0-9]+)?"
    r"\s?[%$£¥\u20a0-\u20c0]?[-)]?|[-+]?inf(inity)?",
    re.IGNORECASE,
)
VECTOR = re.compile(
    r"(?!\(.*\]|\[.*\))"  # a bin such as (20, 30] is a category
    r"[\[({]\s*[-+]?\.?[0-9][-+0-9.eE]*+[,\s][-+0-9.eE,\s]*+[\])}]|([-+0-9.eE]++[,\s]++){7,}[-+0-9.eE]+"
)
ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|idx|uuid|guid)|id[ _.-].*|index|key|row|row[ _.]?(id|names?|number|num|no)"
    r"|(user|item|doc|movie|product|customer|passenger|image|sample|order|patient|q)id)|.*[a-z0-9](Id|ID)"
)
# A year of four digits, or a form with one of two: 1/31/20, 31.01.20 or 31-Jan-20. A version such as 1.2.10 is neither.
WITH_A_YEAR = re.compile(r"(19|20)\d\d|^\d\d?/\d\d?/\d\d|^\d\d\.\d\d\.\d\d|^\d\d?-\w{3}-\d\d")
# A number and its unit, such as 637 kg or 80 m2; or a time such as 18:30 or 0:31:50.
WITH_A_UNIT = re.compile(r"-?[0-9][0-9.,]*\s?(?P<unit>[^\s0-9.,:]{1,12}[23]?)|[0-9]+(:[0-5][0-9]){1,2}(\.[0-9]+)?")
MANY_QUANTITIES = 30  # fewer, such as 8 GB and 16 GB, serve well as categories
FEW_WORDS, MANY_NUMBERS = 3, 10  # so few different words among so many different numbers are mistakes
STRAY_SHARE = 0.02  # and so are words that make up no more of a column than this
MAX_CLASSES = 100  # of a column of numbers that looks like classes
MIN_ID_ROWS, MIN_COUNTER_ROWS = 5, 30  # fewer rows may all differ, or count up, by chance
FREE_TEXT_SHARE = 0.95  # of cells that differ, in a column of names or sentences
FREE_TEXT = "text that differs in almost every row"


def is_number(cell: str) -> bool:
    return cell.isdecimal() or bool(NUMBER.fullmatch(cell))


def is_word(cell: str) -> bool:
    """Whether a cell holds something other than a number, an amount or a mark for a missing value."""
    return not is_number(cell) and cell.lower() not in MISSING and not AMOUNT.fullmatch(cell)


def listed(words: Sequence[str], most: int = 8) -> str:
    """The first few words, for a message."""
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")


@dataclass(eq=False)
class Column:
    """A table's column, as its first rows show it.

    Attributes
    ----------
    position : int
        Counted from 0.
    name : str or None
        None if the table has no header.
    sample : list of str
        The first cells, without the blanks around them.
    declared : str or None
        Its kind, if the format says what it is.
    day_first : bool or None
        Whether its dates have the day before the month, if that is known.
    """

    position: int
    name: str | None
    sample: list[str]
    declared: Kind | None = None
    day_first: bool | None = None

    @property
    def title(self) -> str:
        """How a message names the column. It counts from 1, as it does lines."""
        return f"column {self.position + 1} ({self.name[:40]})" if self.name else f"column {self.position + 1}"

    @property
    def key(self) -> str | int:
        """How an option names the column."""
        return self.name or self.position

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often each value occurs, apart from missing ones."""
        return {cell: count for cell, count in Counter(self.sample).items() if cell.lower() not in MISSING}

    @cached_property
    def kind(self) -> Kind:
        """A few words among numbers leave it a column of numbers, so that reading it reports them."""
        if self.declared:
            return self.declared
        if PLAIN_NUMBERS.fullmatch("\0".join([*self.sample, ""])):  # the usual case, told at once
            return "number"
        if not self.counts:
            return "empty"
        words = [cell for cell in self.counts if is_word(cell)]
        n_words, n_cells = sum(self.counts[word] for word in words), sum(self.counts.values())
        if words and 2 * sum(bool(VECTOR.fullmatch(word)) for word in words[:9]) > len(words[:9]):
            return "vector"
        are_rare = n_words < n_cells and n_words <= max(1, STRAY_SHARE * n_cells)
        are_few = len(words) <= FEW_WORDS and len(self.counts) - len(words) > MANY_NUMBERS
        return "number" if are_rare or are_few else "text"

    @cached_property
    def is_whole(self) -> bool:
        """Whether it holds numbers, all of them whole."""
        return self.kind == "number" and all(map(_is_whole, filter(is_number, dict.fromkeys(self.sample))))

    @property
    def numbers(self) -> list[float]:
        """The different numbers in it, in order of appearance."""
        return [_value(cell) for cell in self.counts if is_number(cell)]

    @property
    def width(self) -> int:
        """The length of its first vector."""
        return len(next(filter(None, self.sample), "").strip("[](){}").replace(",", " ").split())

    @property
    def repeats(self) -> bool:
        """Whether it holds a few values again and again, as classes do."""
        if self.kind != "text" and not (self.is_whole and len(self.counts) <= MAX_CLASSES):
            return False
        return 2 * len(self.counts) <= sum(self.counts.values())

    @property
    def is_free_text(self) -> bool:
        """Whether it holds text that hardly ever repeats, as names and sentences do."""
        n_cells = sum(self.counts.values()) if self.kind == "text" else 0
        return n_cells >= MIN_ID_ROWS and len(self.counts) >= FREE_TEXT_SHARE * n_cells

    @cached_property
    def is_iso_date(self) -> bool:
        """Whether it holds dates such as 2020-01-31, with or without a time."""
        return self.kind == "text" and all(re.match(DATE, cell) for cell in self.counts)

    @cached_property
    def is_date(self) -> bool:
        """Whether it holds dates in that form or in another, such as 31.01.2020."""
        if self.is_iso_date:
            return True
        if self.kind != "text" or not all(map(WITH_A_YEAR.search, self.counts)):
            return False
        from sdrml.datasets.dates import holds_dates

        return holds_dates(self)

    @property
    def has_units(self) -> bool:
        """Whether it holds many different quantities as text: numbers with one unit, or times such as 0:31:50."""
        if self.kind != "text" or len(self.counts) <= MANY_QUANTITIES:
            return False
        matches = list(map(WITH_A_UNIT.fullmatch, self.counts))
        return all(matches) and len({(match["unit"] or "").rstrip("s") for match in matches if match}) == 1

    @cached_property
    def has_amounts(self) -> bool:
        """Whether some of its numbers are written with a sign or separators, as money is."""
        return any(not is_number(cell) and AMOUNT.fullmatch(cell) for cell in self.counts)

    @property
    def is_sparse(self) -> bool:
        """Whether it has too few values to be judged: none, or text in under half of the rows that does not repeat."""
        return self.kind == "empty" or (self.is_free_text and 2 * sum(self.counts.values()) < len(self.sample))

    @property
    def is_id(self) -> bool:
        """Whether its name or its numbers are those of an id."""
        if self.name and ID_NAME.fullmatch(self.name):
            return True
        n_rows = len(self.sample)
        if n_rows < MIN_ID_ROWS or not self.is_whole or len(self.counts) < n_rows:
            return False
        numbers = list(map(abs, self.numbers))
        if len(numbers) < n_rows:
            return False
        least, most = min(numbers), max(numbers)
        counts_up = most - least < 2 * n_rows  # in any order, and with some gaps
        if least >= 1e8 or (counts_up and n_rows >= MIN_COUNTER_ROWS):
            return True
        if self.position > 0:
            return False
        if not self.name:
            return counts_up or most >= 1000
        rises = n_rows >= MIN_COUNTER_ROWS and numbers == sorted(numbers)
        return rises or (least >= 1000 and (counts_up or len(f"{least:.0f}") == len(f"{most:.0f}") > 5))


def _value(number: str) -> float:
    return float(number.lower().replace("\u2212", "-").replace(",", ".").replace("true", "1").replace("false", "0"))


def _is_whole(number: str) -> bool:
    return bool(WHOLE.fullmatch(number)) or ("e" in number.lower() and _value(number).is_integer())
