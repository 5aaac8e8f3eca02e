"""Turn a batch's cells into numbers, vectors, text and labels, or name the cell that is none."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from sdrml._core.files import StrPath
from sdrml._core.spellings import DATE, MISSING, NULL_MARKS, as_milliseconds
from sdrml.datasets import money
from sdrml.datasets.cells import MAX_CLASSES, Column, is_word
from sdrml.datasets.source import ReadError
from sdrml.datasets.table import Batch, is_list, is_numeric

PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
OTHER_USES = "the ignore option leaves a column out, and train's --category reads it as text"
STRAY_LABEL_SHARE = 0.005  # words that make up no more of the labels than this, among numbers, are no class
LOOKALIKES = ("Na", "na", "Nan", "Null")  # of the marks for a missing label, which no program spells so


def as_numbers(
    batch: Batch, columns: Sequence[Column], blanks: bool, advice: str = OTHER_USES, with_money: bool = False
) -> np.ndarray:
    """A row-major matrix of these columns. With `blanks` a missing value is NaN, and without it is an error.

    `advice` ends the error for a cell that is no number. Dates are read only with `blanks`, and money with either flag.
    """
    cells = batch.select(columns)
    types = set(cells.schema.types)
    if not all(is_numeric(kind) and kind != pa.float16() for kind in types):
        arrays = [_parsed(batch, column, blanks, blanks or with_money) for column in columns]
        cells = pa.record_batch(arrays, names=[""] * len(arrays))
    has_nulls = any(array.null_count for array in cells.columns)
    X: np.ndarray = cells.to_tensor(null_to_nan=has_nulls).to_numpy()
    if X.dtype.kind == "f" and not np.isfinite(X).all():
        wrong = np.isinf(X) if blanks else ~np.isfinite(X)
        if wrong.any():
            row, place = divmod(int(wrong.argmax()), len(columns))
            raise _not_a_number(batch, columns[place], row, advice)
    return X


def lost_digits(batch: Batch, columns: Sequence[Column], X: np.ndarray) -> np.ndarray:
    """For each row, the text of the whole numbers that are too long for float64 to tell apart."""
    digits = np.full(len(batch), "", object)
    for place in np.flatnonzero((np.abs(X, dtype=np.float64) >= 2.0**53).any(axis=0)).tolist():
        cells = as_text(batch, columns[place]).to_pylist()
        for row in np.flatnonzero(np.abs(X[:, place], dtype=np.float64) >= 2.0**53).tolist():
            number = cells[row].replace(",", ".").replace("\u2212", "-")
            digits[row] += f"{int(Decimal(number)) if re.match(PLAIN_NUMBER, number) else number} "
    return digits


def narrowed(X: np.ndarray) -> np.ndarray:
    """X as bytes if every value is a whole number in 0..255, else as floats."""
    if X.dtype == np.uint8 or not X.size:
        return X
    if all(((part >= 0) & (part <= 255) & (part == np.floor(part))).all() for part in (X[:1], X)):
        return X.astype(np.uint8)
    return X if X.dtype.kind == "f" else X.astype(np.float64)


def as_vectors(batch: Batch, column: Column) -> np.ndarray:
    """The matrix of a column that holds a vector in each cell: a list, or text such as `[0.5, 1]`."""
    import pyarrow.compute as pc

    cells = batch.column(column)
    if not is_list(cells.type):
        inside = pc.ascii_trim(as_text(batch, column), "[](){} \r\n")
        cells = pc.ascii_split_whitespace(pc.replace_substring(inside, ",", " "))
    if cells.null_count:
        raise batch.error(pc.index(cells.is_null(), True).as_py(), f"{column.title} is empty")
    lengths = _to_numpy(pc.list_value_length(cells))
    width = column.width
    if len(uneven := np.flatnonzero(lengths != width)) or not width:
        row = int(uneven[0]) if len(uneven) else 0
        raise batch.error(row, f"{column.title} has a vector of length {lengths[row]}, but the first has {width}")
    values = cells.flatten()
    try:
        numbers = values if values.type == pa.float32() else values.cast(pa.float64(), safe=False)
    except pa.ArrowException:
        numbers = _plain_numbers(values.cast(pa.string()))
    X = _to_numpy(numbers).reshape(len(batch), width)
    if not np.isfinite(X).all():
        place = int(np.isfinite(X).argmin())
        value = str(values[place].as_py())[:40]
        raise batch.error(place // width, f"{column.title} has {value!r} in its vector, which is not a finite number")
    return X


def as_text(batch: Batch, column: Column) -> pa.Array:
    """A column as strings with no blanks around them."""
    import pyarrow.compute as pc

    try:
        return pc.utf8_trim_whitespace(batch.column(column).cast(pa.string()))
    except pa.ArrowException:
        raise batch.error(0, f"{column.title} holds {batch.column(column).type}, not numbers or text") from None


def as_keys(batch: Batch, column: Column, role: str, needed: np.ndarray | slice = slice(None)) -> np.ndarray:
    """A column of keys: text as it was written, or whole numbers where the format has them.

    The rows that are `needed` must have one.
    """
    cells = batch.column(column)
    keys = np.array((cells if pa.types.is_integer(cells.type) else as_text(batch, column)).to_pylist(), object)
    rows = np.arange(len(keys))[needed]
    if len(blank := rows[np.equal(keys[rows], None) | (keys[rows] == "")]):  # type: ignore[call-overload]
        raise batch.error(blank[0], f"{column.title}, the {role}, is empty")
    if pa.types.is_floating(cells.type):  # as pandas stores whole numbers in a column that once had a gap
        numbers = _to_numpy(cells)
        if len(rounded := np.flatnonzero(np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1))):
            cause = "holds floating-point numbers or ones of 2^63 or more, and this one may have lost digits"
            raise batch.error(rounded[0], f"{column.title}, the {role}, {cause}; save the {role}s as text")
        are_whole = numbers % 1 == 0
        keys[are_whole] = list(map(str, numbers[are_whole].astype(np.int64).tolist()))
    return keys


class LabelCells(NamedTuple):
    """A batch's labels, whose type is settled only when all are known."""

    path: StrPath
    title: str
    unit: str
    decimal: str
    distinct: list[str]
    first_lines: list[int]  # of each distinct label
    codes: np.ndarray  # each row's place in `distinct`


def label_cells(batch: Batch, column: Column) -> LabelCells:
    cells = batch.column(column)
    encoded = (cells if is_numeric(cells.type) else as_text(batch, column)).dictionary_encode(null_encoding="encode")
    codes = _to_numpy(encoded.indices)
    # An é is one class whether it is saved as one character or, as on macOS, as a letter and an accent.
    distinct = ["" if label is None else normalize("NFC", str(label)) for label in encoded.dictionary.to_pylist()]
    # Codes are given in order of appearance, so a label first occurs where their running maximum reaches it.
    first_rows = np.searchsorted(np.maximum.accumulate(codes), np.arange(len(distinct)))
    for label, row in zip(distinct, first_rows.tolist(), strict=True):
        if not label:
            raise batch.error(row, f"{column.title}, the label, is empty")
        if "\n" in label:
            raise batch.error(row, f'{column.title}, the label, runs over several lines; is a quote (") astray?')
    first_lines = batch.lines[first_rows].tolist()
    return LabelCells(batch.path, column.title, batch.unit, batch.decimal, distinct, first_lines, codes)


def as_labels(parts: Sequence[LabelCells]) -> np.ndarray:
    """The labels of all batches: numbers or booleans if all are, and else the user's own text."""
    counts: dict[str, int] = {}
    numbers: dict[str, int | float | None] = {}
    for part in parts:
        for label, count in zip(part.distinct, np.bincount(part.codes).tolist(), strict=True):
            counts[label] = counts.get(label, 0) + count
            if label not in numbers:
                numbers[label] = _label_number(label, part.decimal)
    if stray := _stray_labels(counts):
        part = next(part for part in parts if stray.intersection(part.distinct))
        place = next(place for place, label in enumerate(part.distinct) if label in stray)
        has_words = any(map(is_word, counts.keys() - stray))
        why = ", which marks a missing label" if has_words else " among labels that are numbers"
        cause = f"{part.title} has {part.distinct[place][:40]!r}{why}"
        raise ReadError(part.path, cause, part.first_lines[place], part.unit)

    values: dict[str, Any] = numbers
    are_whole = all(number is not None and number % 1 == 0 and abs(number) < 2**63 for number in numbers.values())
    dtype: Any = np.int64 if are_whole else np.float64
    if {label.lower() for label in counts} <= {"true", "false"}:
        values, dtype = {label: label.lower() == "true" for label in counts}, bool
    elif None in numbers.values() or (not are_whole and len(set(numbers.values())) < len(numbers)):  # as 1.1 and 1.10
        values, dtype = {label: label for label in counts}, object
    return np.concatenate([np.array([values[label] for label in part.distinct], dtype)[part.codes] for part in parts])


def _stray_labels(counts: dict[str, int]) -> set[str]:
    """The marks for a missing value, and among labels that are numbers the words that are too rare to be a class."""
    missing = {label for label in counts if label.lower() in MISSING}
    words = {label for label in counts if is_word(label)}
    n_rows = sum(counts.values())
    if len(missing | words) == len(counts):
        # NA is a class among codes such as EU and AS, and so is null in a long list of words.
        are_codes = all(len(word) <= 3 and word.isupper() for word in words) and any(len(word) == 2 for word in words)
        marks = {label for label in missing if label.lower() in NULL_MARKS and label not in LOOKALIKES}
        return marks - ({"NA"} if are_codes else set()) if 1 < len(words) <= MAX_CLASSES else set()
    are_rare = n_rows > 2 and sum(counts[word] for word in words) <= max(STRAY_LABEL_SHARE * n_rows, 1)
    return missing | words if are_rare or not words else set()


def _label_number(text: str, decimal: str) -> int | float | None:
    """A label as a number, unless that would lose what sets it apart, such as the zeros of 007."""
    text = text.replace("\u2212", "-")
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    text = text.replace(decimal, ".")
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,14})\.[0-9]*([eE][-+]?[0-9])?|[-+]?[0-9](\.[0-9]+)?[eE][-+]0[0-9]", text):
        return float(text)
    return None


def _to_numpy(array: pa.Array) -> np.ndarray:
    """A view of an array of numbers, or a copy with NaN for its nulls. Arrow's own `to_numpy` imports pandas."""
    if array.null_count:
        return np.asarray(array.to_numpy(zero_copy_only=False))
    return np.from_dlpack(array)


def _parsed(batch: Batch, column: Column, blanks: bool, with_money: bool) -> pa.Array:
    """A column as float64. Text may have blanks around it, a typeset minus, or be true or false."""
    import pyarrow.compute as pc

    cells = batch.column(column)
    if is_numeric(cells.type):
        return cells.cast(pa.float64(), safe=False)
    if batch.decimal == "." and pa.types.is_string(cells.type) and not column.is_date:
        with suppress(pa.ArrowInvalid):  # the usual case, in which no cell needs tidying
            return cells.cast(pa.float64())
    if blanks and column.is_date and not column.is_iso_date:
        return _other_dates(batch, column)
    text = pc.utf8_lower(as_text(batch, column))
    is_missing = pc.is_in(text, pa.array([*MISSING, None], pa.string()))
    dates = as_milliseconds(text) if blanks and (column.is_date or column.kind == "empty") else None
    if with_money and column.has_amounts:
        text = money.as_plain_text(text, column, batch.decimal)
    swaps = {"\u2212": "-", "true": "1", "false": "0"} | ({".": "!", ",": "."} if batch.decimal == "," else {})
    for old, new in swaps.items():
        text = pc.replace_substring(text, old, new)
    numbers = dates if dates is not None and dates.null_count < len(dates) else _plain_numbers(text)
    # A word becomes infinite, so that the caller reports the first fault in the order of the rows.
    return pc.if_else(is_missing, numbers, numbers.fill_null(np.inf)) if blanks else numbers


def _other_dates(batch: Batch, column: Column) -> pa.Array:
    """Dates in any form that people export, as milliseconds since 1970."""
    from sdrml.datasets.dates import DateReader, UnknownOrderError

    try:
        times = DateReader(column, column.day_first, "UTC").read(batch)
    except UnknownOrderError as error:
        cell = str(as_text(batch, column)[error.row].as_py())[:40]
        cause = f"{column.title} has {cell!r}, in which the order of day, month and year is not clear"
        raise batch.error(error.row, f"{cause}; save its dates as 2020-01-31, or else {OTHER_USES}") from None
    return pa.array((times - np.datetime64(0, "s")) / np.timedelta64(1, "ms"), from_pandas=True)


def _plain_numbers(text: pa.Array) -> pa.Array:
    """Strings as float64, and null where one is no number."""
    import pyarrow.compute as pc

    return pc.if_else(pc.match_substring_regex(text, PLAIN_NUMBER), text, None).cast(pa.float64())


def _not_a_number(batch: Batch, column: Column, row: int, advice: str) -> ReadError:
    value = batch.column(column)[row].as_py()
    cell = "" if value is None else str(value).strip()
    if not cell:
        return batch.error(row, f"{column.title} is empty")
    cause = f"{column.title} has {cell[:40]!r}, which is not a plain number with {batch.decimal!r} as its decimal mark"
    if column.is_iso_date and not re.match(DATE, cell):
        cause = f"{column.title} has {cell[:40]!r}, which is not a date such as 2020-01-31"
    if cell.lower() not in MISSING:
        cause += f"; {advice}"
    return batch.error(row, cause)
