"""Give each category of a column a hash, which is the same in every process and however the value is spelled."""

import hashlib
import math
import numbers
import re
import reprlib
import unicodedata
from collections.abc import Hashable
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from sdrml._core import costs
from sdrml._core.checks import RowError
from sdrml._core.spellings import NULL_MARKS
from sdrml._core.text import text_buffers
from sdrml._core.threads import slices
from sdrml.encoders.columns import Column, is_missing, python_values
from sdrml_ext.categories import TextNumbers

SPELLINGS = {"false": "0", "true": "1"} | dict.fromkeys(NULL_MARKS, "")
WHOLE_NUMBER = re.compile(r"(-?[0-9]+)\.0+")
FEW_ROWS = 16  # so few that finding the distinct values first would gain nothing
MOST_KEPT_BYTES = 8 << 20  # of the texts that a hasher keeps between calls; some 100,000 short ones fit
TEXT_TYPES = (pa.string(), pa.large_string())


class CategoryHasher:
    """Hashes columns. It keeps the hashes of the Arrow texts that it has met, since later calls mostly repeat them."""

    def __init__(self) -> None:
        # A call takes the one item out, and puts it back if all went well. A second thread meanwhile starts afresh.
        self._kept: list[tuple[TextNumbers, np.ndarray]] = []

    def hash(self, column: Column) -> tuple[np.ndarray, np.ndarray | None]:
        """Return uint64 hashes, and each row's place among them as int32; or a hash for each row, and None.

        There may be hashes that no row has.
        """
        if isinstance(column, np.ndarray) and column.dtype.kind in "mM":  # in any unit, as Python's own objects
            column = column.astype(f"{column.dtype.kind}8[us]")
        if len(column) <= FEW_ROWS:
            return _hashes(python_values(column)), None
        if not isinstance(column, np.ndarray) and column.type in TEXT_TYPES:
            return self._hash_texts(column)
        values, places = _distinct(column)
        if isinstance(values, list):
            return _hashes(values, places), places
        hashes, text_places = self._hash_texts(values)
        return hashes[text_places], places

    def _hash_texts(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        try:
            known, hashes = self._kept.pop()
        except IndexError:
            known, hashes = TextNumbers(), np.empty(0, np.uint64)
        places, start = np.empty(len(column), np.int32), 0
        for data, offsets in text_buffers(column.fill_null("") if column.null_count else column):
            for rows in slices(len(offsets) - 1, costs.FETCH_SLOT):
                known.number(data, offsets[rows.start : rows.stop + 1], places[start:][rows])
            start += len(offsets) - 1
        if known.n_texts > len(hashes):
            hashes = np.concatenate([hashes, _hashes(known.texts(len(hashes)))])
        if known.nbytes <= MOST_KEPT_BYTES:
            self._kept = [(known, hashes)]
        return hashes, places


def _hashes(values: list[Any], places: np.ndarray | None = None) -> np.ndarray:
    """A uint64 for each value. With `places`, an error names the first row that has the value's place."""
    digests = []
    for place, value in enumerate(values):
        text = _as_text(value)
        if text is None:
            row = place if places is None else int(np.argmax(places == place))
            raise RowError("X", row, f"is {reprlib.repr(value)}, but a category must be a text, a number or the like")
        digests.append(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64, copy=False)


def _distinct(column: Column) -> tuple[Any, np.ndarray | None]:
    """A column's distinct values, and each row's place among them; or all its values and None.

    The values are a list, except that Arrow's texts stay in an Arrow array.
    """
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
            return list(known), np.array(places, np.int32)
        encoded = column.dictionary_encode()
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    except (TypeError, pa.ArrowException):  # values that cannot be compared in bulk
        return python_values(column), None
    values = pa.chunked_array([encoded.dictionary, pa.nulls(1, encoded.dictionary.type)])
    places = encoded.indices.cast(pa.int32()).fill_null(len(encoded.dictionary)).to_numpy()
    return values if values.type in TEXT_TYPES else values.to_pylist(), places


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
