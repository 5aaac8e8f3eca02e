"""The keys of a VectorMemory: which row each one has, and which is the oldest."""

import numbers
import sys
from collections import OrderedDict
from typing import Any

import numpy as np

from sdrml._core.checks import RowError

Key = int | str
MAX_KEY_LENGTH = 65536
MIN_KEY, MAX_KEY = -(2**63), 2**64 - 1


def as_keys(keys: Any) -> list[Key]:
    """Check one key or many: strings, or whole numbers that fit 64 bits, signed or not."""
    if type(keys) is int and MIN_KEY <= keys <= MAX_KEY:
        return [keys]
    if isinstance(keys, str | bytes) or not hasattr(keys, "__iter__"):
        keys = [keys]
    if hasattr(keys, "__array__"):
        keys = np.atleast_1d(keys)
        if keys.ndim == 1 and keys.dtype.kind in "iu":
            return list(keys.tolist())
    checked = list(keys)
    for i, key in enumerate(checked):
        if isinstance(key, str):
            if len(key) > MAX_KEY_LENGTH:
                raise RowError("keys", i, f"has {len(key):,} characters; the limit is {MAX_KEY_LENGTH:,}")
            checked[i] = key if type(key) is str else "".join(key)  # a plain str, whatever a subclass prints as
        elif type(key) is int or (isinstance(key, numbers.Integral) and not isinstance(key, bool)):
            if not MIN_KEY <= int(key) <= MAX_KEY:
                raise RowError("keys", i, f"is {key}, which does not fit 64 bits")
            checked[i] = int(key)
        else:
            raise TypeError(f"keys[{i}] is {key!r}, but a key is a string or a whole number")
    return checked


class KeyRing:
    """Gives each key a row below `capacity`. When all are taken, the oldest key gives up its own."""

    def __init__(self, capacity: int, by_row: np.ndarray | None = None, oldest_first: Any = (), free: Any = ()) -> None:
        self.capacity = capacity
        self.by_row = np.zeros(0, np.int64) if by_row is None else by_row
        rows = np.asarray(oldest_first, np.int32)
        self.rows: OrderedDict[Key, int] = OrderedDict(zip(self.by_row[rows].tolist(), rows.tolist(), strict=True))
        self.free: list[int] = np.asarray(free).tolist()

    def state(self) -> tuple[int, np.ndarray, np.ndarray, np.ndarray]:
        """The arguments that rebuild this ring."""
        return self.capacity, self.by_row, np.fromiter(self.rows.values(), np.int32), np.array(self.free, np.int32)

    @property
    def nbytes(self) -> int:
        entries = sum(map(sys.getsizeof, self.rows)) + len(self.rows) * sys.getsizeof(self.capacity)
        return sys.getsizeof(self.rows) + sys.getsizeof(self.free) + self.by_row.nbytes + entries

    def reserve(self, room: int) -> None:
        self.by_row = np.concatenate([self.by_row, np.zeros(room - len(self.by_row), self.by_row.dtype)])

    def place(self, key: Key) -> int:
        """Make a key the newest, and return its row. The caller enters it in `by_row`."""
        rows = self.rows
        row = rows.pop(key, None)
        if row is None:
            row = self.free.pop() if self.free else len(rows) if len(rows) < self.capacity else rows.popitem(False)[1]
        rows[key] = row
        return row

    def place_all(self, keys: list[Key]) -> list[int]:
        """`place` each key in turn."""
        first = len(self.rows)
        if (
            self.free
            or first + len(keys) > self.capacity
            or len(set(keys)) < len(keys)
            or not self.rows.keys().isdisjoint(keys)
        ):
            return list(map(self.place, keys))
        rows = list(range(first, first + len(keys)))
        self.rows.update(zip(keys, rows, strict=True))
        return rows

    def admit(self, keys: list[Key]) -> None:
        """Make `by_row` able to hold these keys."""
        if self.by_row.dtype != object and (str in map(type, keys) or max(keys, default=0) >= 2**63):  # type: ignore[operator]
            self.by_row = self.by_row.astype(object)

    def release(self, keys: list[Key]) -> np.ndarray:
        """Forget those of the keys that are held, and return their rows."""
        rows = [row for key in keys if (row := self.rows.pop(key, None)) is not None]
        self.free += rows
        places = np.array(rows, np.int32)
        self.by_row.put(places, 0)
        return places
