"""What a caller says about a file, and what the samples are wanted for."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

Key = str | int  # a column's name, or its position from 0


class Purpose(Enum):
    """It decides what becomes of text, and of a label that no option names."""

    SAMPLES = auto()  # numbers, and the labels if there are any
    CLASSES = auto()  # a mixed table, whose labels are classes
    VALUES = auto()  # the same, with numbers to predict
    RANKING = auto()  # the same, with relevance labels and query ids
    VECTORS = auto()  # numbers alone; columns of text are left out
    RECORDS = auto()  # numbers and text, and no label

    @property
    def is_for_a_model(self) -> bool:
        return self in (Purpose.CLASSES, Purpose.VALUES, Purpose.RANKING)


@dataclass(frozen=True)
class Options:
    """`read_samples` describes most of these. `categories` are columns of numbers that are to be read as text."""

    label: Key | None = "auto"
    likely_label: Key | None = None
    id_column: Key | None = None
    qid: Key | None = None
    columns: Sequence[Key] | None = None
    ignore: Sequence[Key] = ()
    features: Sequence[Key] = ()
    categories: Sequence[Key] = ()
    fills_blanks: bool = False  # whether the caller will, so that a missing number is NaN and no error
    as_records: bool = False  # whether a CSV row of only empty cells counts, and batches keep their text as `written`
    inherited: bool = False  # whether `label`, `id_column` and `ignore` were meant for an earlier table
    n_features: int | None = None
    header: bool | None = None
    decimal: str | None = None
    quotes: bool = True
    encoding: str = "utf-8-sig"
    zero_based: bool = False
    n_threads: int | None = None

    @property
    def names(self) -> set[str]:
        """The column names that the options mention."""
        keys = [self.likely_label, self.id_column, self.qid, *self.ignore, *self.features, *self.categories]
        keys += [*(self.columns or ()), None if self.label == "auto" else self.label]
        return {key for key in keys if isinstance(key, str)}


def spelled(purpose: Purpose, option: str, key: Key = "COLUMN") -> str:
    """An option as its user writes it: a keyword of `read_samples`, or else a flag of a command."""
    if purpose is not Purpose.SAMPLES:
        return f"--{option} {key!r}" if " " in str(key) else f"--{option} {key}"
    value = key if key == "COLUMN" else repr(key)
    forms = {"label": "label={}", "id": "id_column={}", "ignore": "ignore=[{}]", "feature": "features=[{}]"}
    return forms[option].format(value)
