"""Read the rows of a CSV file whose layout is known."""

import re
from collections import Counter
from typing import Any

import numpy as np

from sdrml._core.files import StrPath
from sdrml.datasets.source import ReadError, Samples, check_size, map_blocks
from sdrml.datasets.table_layout import Layout, rows_of
from sdrml_ext import pixels

PLAIN_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"


def read_table(path: StrPath, encoding: str, layout: Layout, label: int | None, features: list[int]) -> Samples:
    """X is uint8 if every value is a whole number in 0..255, else float64."""
    parser = BlockParser(path, layout, label, features)
    blocks = [block for block in map_blocks(path, encoding, parser.parse, layout.skip) if len(block[0])]
    check_size(path, sum(X.size for X, _, _ in blocks) * max(X.itemsize for X, _, _ in blocks))
    y = None
    if label is not None:
        texts = [text for _, labels, _ in blocks for text in labels]
        y = _labels(texts, layout.decimal)
        if (stray := _stray_label(texts) if y.dtype == object else None) is not None:
            for _, labels, first_line in blocks:
                if stray in labels:
                    cause = f"{layout.title(label)} has {stray!r} among labels that are numbers"
                    raise ReadError(path, cause, _line_of(path, encoding, layout, first_line, labels.index(stray)))
    names = layout.names
    X = np.concatenate([X for X, _, _ in blocks])
    return Samples(X, y, names and [names[i] for i in features], names[label] if names and label is not None else label)


class BlockParser:
    """Parses a block as bytes if it can, else as floats, else as text that is tidied and checked cell by cell."""

    def __init__(self, path: StrPath, layout: Layout, label: int | None, features: list[int]) -> None:
        self.path, self.layout, self.label, self.features = path, layout, label, features
        self.keys = [str(i) for i in range(len(layout.columns))]
        named = layout.names or [""] * len(self.keys)
        self.padding = [i for i, cells in enumerate(layout.columns) if not (any(cells) or named[i] or i in features)]
        self.places = np.full(len(self.keys), -1, np.int32)
        self.places[features] = np.arange(len(features))

    def parse(self, text: bytes, first_line: int) -> tuple[np.ndarray, list[str], int]:
        for attempt in (self._parse_bytes, self._parse_floats):
            if (block := attempt(text)) and all(label and label[0] != '"' for label in block[1]):
                return *block, first_line
        return *self._parse_untidy(text, first_line), first_line

    def _parse_bytes(self, text: bytes) -> tuple[np.ndarray, list[str]] | None:
        if self.padding or self.label in self.features or np.count_nonzero(self.places >= 0) < len(self.features):
            return None
        text = text.removeprefix("\ufeff".encode())  # as Arrow does
        found = pixels.parse(text, ord(self.layout.delimiter), self.places, -1 if self.label is None else self.label)
        if found is None:
            return None
        return found[0], [] if self.label is None else [text[a:b].decode().strip() for a, b in found[1].tolist()]

    def _parse_floats(self, text: bytes) -> tuple[np.ndarray, list[str]] | None:
        import pyarrow as pa
        from pyarrow import csv

        types = dict.fromkeys(self.keys, pa.string()) | {self.keys[i]: pa.float64() for i in self.features}
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=self.keys),
                csv.ParseOptions(delimiter=self.layout.delimiter),
                csv.ConvertOptions(column_types=types, null_values=[], decimal_point=self.layout.decimal),
            )
        except pa.ArrowInvalid:
            return None
        if not table.num_rows:
            return np.zeros((0, 0), np.uint8), []
        X = table.select(self.features).combine_chunks().to_batches()[0].to_tensor().to_numpy()
        if not np.isfinite(X).all() or any(any(self._texts(table, i)) for i in self.padding):
            return None
        return _narrowed(X), self._texts(table, self.label)

    def _texts(self, table: Any, column: int | None) -> list[str]:
        return [] if column is None else [cell.strip() for cell in table.column(column).to_pylist()]

    def _parse_untidy(self, text: bytes, first_line: int) -> tuple[np.ndarray, list[str]]:
        import pyarrow as pa
        import pyarrow.compute as pc

        layout, rows = self.layout, list(rows_of(self.path, text.decode(), self.layout.delimiter, first_line))
        least = max([*self.features, self.label or 0]) + 1
        for line, cells in rows:
            if len(cells) < least or any(cells[len(self.keys) :]) or any(any(cells[i : i + 1]) for i in self.padding):
                cause = f"it has {len(cells)} columns, but other rows have {len(self.keys) - len(self.padding)}"
                raise ReadError(
                    self.path, cause + (f"; {layout.title(len(cells))} is missing" * (len(cells) < least)), line
                )
            if self.label is not None and not cells[self.label]:
                raise ReadError(self.path, f"{layout.title(self.label)}, the label, is empty", line)
        values = pc.utf8_lower(pa.array([cells[i] for _, cells in rows for i in self.features], pa.large_string()))
        swaps = {"\u2212": "-", "true": "1", "false": "0"} | ({".": "!", ",": "."} if layout.decimal == "," else {})
        for old, new in swaps.items():
            values = pc.replace_substring(values, old, new)
        X = pc.if_else(pc.match_substring_regex(values, PLAIN_NUMBER), values, "nan").cast(pa.float64()).to_numpy()
        if not np.isfinite(X).all():
            row, place = divmod(int(np.isfinite(X).argmin()), len(self.features))
            cell = rows[row][1][self.features[place]]
            fault = f"has {cell[:40]!r}, which is not a plain number with {layout.decimal!r} as its decimal mark"
            fault += "; the ignore option leaves a column out" * (not any(map(str.isdigit, cell)) or row == 0)
            raise ReadError(
                self.path, f"{layout.title(self.features[place])} {fault if cell else 'is empty'}", rows[row][0]
            )
        labels = [] if self.label is None else [cells[self.label] for _, cells in rows]
        return _narrowed(X.reshape(len(rows), len(self.features))), labels


def _narrowed(X: np.ndarray) -> np.ndarray:
    if not all(((part >= 0) & (part <= 255) & (part == np.floor(part))).all() for part in (X[:1], X)):
        return X
    return X.astype(np.uint8)


def _as_number(text: str, decimal: str) -> int | float | None:
    """A label as a number, unless that would lose what sets it apart, such as the zeros of 007."""
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,17})", text):
        return int(text)
    text = text.replace(decimal, ".")
    if re.fullmatch(r"[-+]?(0|[1-9][0-9]{0,14})\.[0-9]*([eE][-+]?[0-9])?|[-+]?[0-9](\.[0-9]+)?[eE][-+]0[0-9]", text):
        return float(text)
    return None


def _labels(texts: list[str], decimal: str) -> np.ndarray:
    numbers = {text: _as_number(text, decimal) for text in set(texts)}
    if {text.lower() for text in numbers} <= {"true", "false"}:
        return np.array([text.lower() == "true" for text in texts])
    whole = all(number is not None and number % 1 == 0 and abs(number) < 2**63 for number in numbers.values())
    if None in numbers.values() or (not whole and len(set(numbers.values())) < len(numbers)):  # as 1.1 and 1.10
        return np.array(texts, object)
    return np.array([numbers[text] for text in texts], np.int64 if whole else np.float64)


def _stray_label(texts: list[str]) -> str | None:
    """A word among labels that are otherwise numbers, if it is too rare to be a class."""
    counts = Counter(texts)
    words = [text for text in counts if not re.fullmatch(r"[-+]?[0-9.,]+", text)]
    n_words = sum(counts[word] for word in words)
    return words[0] if words and len(texts) > 2 and n_words <= max(len(texts) // 200, 1) else None


def _line_of(path: StrPath, encoding: str, layout: Layout, first_line: int, row: int) -> int:
    """The line of a row of the block that starts at `first_line`."""

    def find(text: bytes, start: int) -> int:
        return list(rows_of(path, text.decode(), layout.delimiter, start))[row][0] if start == first_line else 0

    return max(map_blocks(path, encoding, find, layout.skip))
