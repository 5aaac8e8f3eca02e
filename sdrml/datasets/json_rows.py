"""Read JSON Lines row by row, with Python's parser. It is slow, but takes lines of any length and names each fault."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from sdrml._core.files import StrPath
from sdrml.datasets.source import ReadError

Block = tuple[bytes, np.ndarray, np.ndarray]  # the text, the start and stop of each row in it, and each row's line
Place = tuple[str, ...]  # the keys that lead to a value. An item of a list has the key ITEM

ITEM = "[]"
ONE_PER_LINE = "JSON Lines has one whole object on each line"
INT64 = range(-(2**63), 2**63)
SURROGATE = re.compile("[\ud800-\udfff]")  # the parser joins those that come in pairs
KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string(), list: pa.list_(pa.float64())}


def checked_rows(path: StrPath, block: Block, schema: pa.Schema, only_these: bool) -> list[dict[str, Any]]:
    """The rows of a block, if each key's values fit one Arrow column.

    `schema` has the types that earlier rows have settled. With `only_these`, other keys may change their type.
    """
    text, spans, lines = block
    types: dict[Place, type] = {
        (field.name,): kind for field in schema for kind, its_type in ARROW_TYPES.items() if field.type == its_type
    }
    types |= {(*place, ITEM): float for place, kind in types.items() if kind is list}
    decoder = json.JSONDecoder(parse_constant=_refuse_infinity, parse_int=_as_arrow_reads_it)
    rows = []
    for (start, stop), line in zip(spans.tolist(), lines.tolist(), strict=True):
        try:
            rows.append(decoder.decode(text[start:stop].decode()))
            values = list(_values(rows[-1], ()))
        except (ValueError, RecursionError) as error:
            raise ReadError(path, f"it is not JSON ({getattr(error, 'msg', error)}); {ONE_PER_LINE}", line) from None
        if not isinstance(rows[-1], dict):
            raise ReadError(path, f"it does not start with {{, but {ONE_PER_LINE}", line)
        for place, value in values:
            if value is not None and not only_these:
                types.setdefault(place, float if type(value) is int else type(value))
            if fault := _fault(place, value, types.get(place)):
                raise ReadError(path, f"the key {'.'.join(place).replace('.' + ITEM, ITEM)[:60]!r} {fault}", line)
    return rows


def _values(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    """A value and all that it holds, each with its place."""
    yield place, value
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _values(inner, (*place, key))
    elif isinstance(value, list):
        for inner in value:
            yield from _values(inner, (*place, ITEM))


def _fault(place: Place, value: Any, expected: type | None) -> str | None:
    for text in (*place[-1:], value):
        if isinstance(text, str) and (half := SURROGATE.search(text)):
            return f"has \\u{ord(half[0]):x}, a lone surrogate: half of a character that was cut in two; remove it"
    if isinstance(value, float) and math.isinf(value):
        return "has a number that is too large for 64 bits"
    if value is None or expected is None:
        return None
    if KINDS[type(value)] != KINDS[expected]:
        return f"has {KINDS[type(value)]}, but {KINDS[expected]} before; all its values must be of one type"
    if expected is int and isinstance(value, float):
        what = "a number of 2^63 or more" if abs(value) >= INT64.stop else f"{value}, but whole numbers before"
        return f"has {what}; save its values as text, in quotes"
    return None


def _as_arrow_reads_it(digits: str) -> int | float:
    return number if (number := int(digits)) in INT64 else float(digits)


def _refuse_infinity(word: str) -> None:
    if word != "NaN":
        raise ValueError(f"{word} is no number")
