"""The encoder of categories."""

import hashlib
import math
import numbers
import re
import reprlib
import unicodedata
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from sdrml._core.catalogue import public
from sdrml._core.checks import RowError, check_int
from sdrml._core.spellings import NULL_MARKS
from sdrml._core.threads import map_chunks
from sdrml.encoders.column_encoder import BIT_COST, MAX_FIELD_SIZE, ColumnEncoder
from sdrml.encoders.columns import Column, is_missing, python_values
from sdrml.storage.state import State
from sdrml_ext import fields

SPELLINGS = {"false": "0", "true": "1"} | dict.fromkeys(NULL_MARKS, "")
WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
FEW_ROWS = 16  # so few that finding the distinct values first would gain nothing
BITS_PER_CATEGORY = 4  # when the size is chosen from the data
CHOSEN_SECTION = 16, 128  # the least and the most bits per ON bit, when the size is chosen from the data


@dataclass(frozen=True)
class CategoryField:
    """Each value chooses its bits by a hash, so there is nothing to remember."""

    kind: ClassVar[str] = "categories"
    n_bits: int
    n_on: int

    def write(self, column: Column, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None) -> None:
        hashes = category_hashes(column)

        def write_rows(a: int, b: int) -> None:
            fields.write_categories(hashes[a:b], self.n_bits, self.n_on, first_bit, out[a:b], first_column)

        map_chunks(write_rows, len(hashes), self.n_on * BIT_COST, n_threads)

    def state(self) -> dict[str, Any]:
        return {"sdr_size": self.n_bits, "sdr_len": self.n_on}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(*_checked_sizes(state.value("sdr_size"), state.value("sdr_len")))


@public("sdrml")
class CategoryEncoder(ColumnEncoder):
    """Turn categories into codes that share few bits, whether or not `fit` saw them.

    A value's bits come from a hash of its text, so it has the same code in every process and on every machine. Two
    values share `sdr_len**2 / sdr_size` bits on average. Equal numbers are one category whatever their type, so 3, 3.0
    and "3" have one code. All missing values have one code too. The columns' codes are joined.

    Parameters
    ----------
    sdr_size : int, optional
        The number of bits per column. By default it is four for each category that `fit` sees, but at least 16 and at
        most 128 for each ON bit.
    sdr_len : int, default 8
        The number of ON bits per column.
    n_threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    sdr_size_, sdr_len_ : int
        The bits in a whole row's code, and how many of them are ON.

    Examples
    --------
    >>> from sdrml import CategoryEncoder, overlap
    >>> encoder = CategoryEncoder(1024).fit([["red"], ["green"]])
    >>> overlap(encoder.encode("red"), encoder.encode(["red", "green", "never seen"])).tolist()
    [8, 0, 0]
    """

    _field_types: ClassVar = {CategoryField.kind: CategoryField}

    def __init__(self, sdr_size: int | None = None, sdr_len: int = 8, *, n_threads: int | None = None) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.n_threads = n_threads

    def fit_field(self, column: Column) -> CategoryField:
        sdr_size, hashes = self.sdr_size, category_hashes(column)
        if sdr_size is None:
            sdr_len, n_categories = check_int("sdr_len", self.sdr_len, 1), len(pa.array(hashes).unique())
            sdr_size = sdr_len * int(np.clip(-(-BITS_PER_CATEGORY * n_categories // sdr_len), *CHOSEN_SECTION))
        return CategoryField(*_checked_sizes(sdr_size, self.sdr_len))


def category_hashes(column: Column) -> np.ndarray:
    """A uint64 for each value. Each distinct value is hashed only once."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM":  # in any unit, as Python's own objects
        column = column.astype(f"{column.dtype.kind}8[us]")
    values, places = (python_values(column), None) if len(column) <= FEW_ROWS else _distinct(column)
    digests = []
    for place, value in enumerate(values):
        text = _as_text(value)
        if text is None:
            row = place if places is None else int(np.argmax(places == place))
            raise RowError("X", row, f"is {reprlib.repr(value)}, but a category must be a text, a number or the like")
        digests.append(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())
    hashes = np.frombuffer(b"".join(digests), "<u8").astype(np.uint64, copy=False)
    return hashes if places is None else hashes[places]


def _distinct(column: Column) -> tuple[list[Any], np.ndarray | None]:
    """A column's distinct values, and each row's place among them; or all its values and None."""
    if (
        isinstance(column, np.ndarray)
        and column.dtype.kind in "biuf"
        and column.dtype.isnative
        and column.itemsize <= 8
    ):
        column = pa.array(column)
    try:
        if isinstance(column, np.ndarray):
            known: dict[Any, int] = {}
            places = [known.setdefault(value, len(known)) for value in column.tolist()]
            return list(known), np.array(places)
        encoded = column.dictionary_encode()
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    except (TypeError, pa.ArrowException):  # values that cannot be compared in bulk
        return python_values(column), None
    places = encoded.indices.cast(pa.int64()).fill_null(len(encoded.dictionary)).to_numpy()
    return [*encoded.dictionary.to_pylist(), None], places


def _as_text(value: Any) -> str | None:
    """The text that stands for a category, or None if the value cannot be one. It is part of the file format."""
    if isinstance(value, str):  # a file may spell a blank, a truth value or a whole number in several ways
        text = unicodedata.normalize("NFC", value).strip()
        return SPELLINGS.get(text.lower(), text) if (whole := WHOLE_NUMBER.fullmatch(text)) is None else whole[1]
    if not isinstance(value, Hashable) or type(value).__repr__ is object.__repr__:  # that text holds an address
        return None
    if is_missing(value):
        return ""
    if isinstance(value, numbers.Integral | np.bool_):
        return str(int(value))
    if isinstance(value, numbers.Real | Decimal):
        return str(math.floor(value)) if float(value).is_integer() else repr(float(value))
    return _as_text(value.decode(errors="surrogateescape")) if isinstance(value, bytes) else str(value)


def _checked_sizes(sdr_size: Any, sdr_len: Any) -> tuple[int, int]:
    sdr_size = check_int("sdr_size", sdr_size, 2, MAX_FIELD_SIZE)
    return sdr_size, check_int("sdr_len", sdr_len, 1, sdr_size // 2)
