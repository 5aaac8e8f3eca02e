"""Consecutive rows of a call, encoded once and then sent to every shard."""

import copy
from typing import Any, Self

import numpy as np

from sdrml._core.buffers import read_only_view
from sdrml._core.checks import RowError
from sdrml.distributed.sharding import shard_of_keys
from sdrml.neighbours.holdings import Holdings
from sdrml.neighbours.keyed_memory import KeyedMemory
from sdrml.neighbours.keys import Key, as_keys
from sdrml.neighbours.stores import DenseStore
from sdrml.storage.state import State


class Form:
    """A local memory, seen from inside. An empty one checks and encodes items just as the shards' memories do.

    This is the one class of the package that uses what KeyedMemory keeps for its subclasses.
    """

    def __init__(self, memory: KeyedMemory) -> None:
        self.memory = memory

    @property
    def holdings(self) -> Holdings | None:
        """None until the first items settle what all must be like, such as the length of a vector."""
        return self.memory._holdings

    def check_similarity(self, min_similarity: float) -> float:
        return self.memory._check_similarity(min_similarity)

    def check(self, X: Any) -> tuple[Any, int]:
        """The items as the index reads them, and how many there are. An error names the first bad one."""
        items, n_items = self.memory._check_items(X)
        self.memory._check_values(items)
        return items, n_items

    def settled_by(self, X: Any) -> Self:
        """This empty form, once X has been its first items."""
        items, n_items = self.memory._check_items(X)
        if self.holdings is not None or not n_items:
            return self
        memory = copy.copy(self.memory)
        memory._adopt(memory._holdings_with_room(items, 0), X)
        return type(self)(memory)

    def emptied(self) -> Self:
        """A form with the same settings and no items."""
        memory = type(self.memory).__new__(type(self.memory))
        vars(memory).update(vars(self.memory))
        memory._holdings = self.holdings and Holdings(self.holdings.index.emptied())
        return type(self)(memory)

    def encode(self, items: Any, start: int, stop: int, n_threads: int | None) -> Any:
        """A Batch of some checked items."""
        assert self.holdings is not None
        return self.holdings.index.read(items, start, stop, n_threads)


class Part:
    """Some rows of a call. It is a plain class, since Dask would look through a tuple or a dataclass item by item.

    `batch` holds the items, and `rows` their places among the part's `n_rows`. Those are fewer if some rows have
    nothing to compare. With no `keys`, an item's key is `first_key` plus its row in the whole call.
    """

    def __init__(
        self, batch: Any, keys: np.ndarray | None, rows: np.ndarray, n_rows: int, n_shards: int, first_key: int = 0
    ) -> None:
        self.n_rows = n_rows
        self.batch, self.keys, self.rows, self.n_shards, self.first_key = batch, keys, rows, n_shards, first_key
        self.homes = None if keys is None else shard_of_keys(keys, n_shards)

    def __len__(self) -> int:
        return len(self.rows)

    def __sizeof__(self) -> int:
        return int(getattr(self.batch, "nbytes", 0)) + 3 * self.rows.nbytes

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"batch": None if self.batch is None else (type(self.batch), self.batch.state())}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        if self.batch is not None:
            self.batch = _restore_batch(*self.batch)

    def cut(self, span: "Span") -> "Round":
        """The items of a span, with their keys and shards."""
        some = slice(span.start, span.stop)
        rows = span.first_row + self.rows[some]
        batch = self.batch
        if batch is not None and len(rows) < len(self):
            batch = batch.take(np.arange(span.start, span.stop, dtype=np.int32))
        if self.keys is None or self.homes is None:
            keys = self.first_key + rows
            return Round(batch, keys, rows, shard_of_keys(keys, self.n_shards), is_numbered=True)
        return Round(batch, self.keys[some], rows, self.homes[some])


class Span:
    """Items start..stop - 1 of a part, whose own row 0 is `first_row` of the call."""

    def __init__(self, start: int, stop: int, first_row: int) -> None:
        self.start, self.stop, self.first_row = start, stop, first_row


class Round:
    """The items that the shards work on together. Each array has an entry per item; `rows` count through the call."""

    def __init__(
        self, batch: Any, keys: np.ndarray, rows: np.ndarray, homes: np.ndarray, is_numbered: bool = False
    ) -> None:
        self.batch, self.keys, self.rows, self.homes = batch, keys, rows, homes
        self.is_numbered = is_numbered  # whether the keys are row numbers, because the caller gave none

    def __len__(self) -> int:
        return len(self.rows)

    def positions_of(self, shard: int) -> np.ndarray:
        """The positions of the items whose keys belong to a shard."""
        return np.flatnonzero(self.homes == shard).astype(np.int32)

    def refuse_key(self, position: int, fault: str) -> None:
        key: Key = self.keys[position : position + 1].tolist()[0]
        advice = "give each item a key of its own, or replace an item with add()"
        if self.is_numbered:
            advice = "row numbers start afresh in each call, so give keys, or give Records an `id` or a `first_key`"
        raise RowError("keys", self.rows[position], f"is {key!r}, which {fault}; {advice}")


def key_array(keys: Any) -> np.ndarray:
    """Checked keys: int64 if they all fit that, else objects."""
    if isinstance(keys, range) and max(abs(keys.start), abs(keys.stop), abs(keys.step)) < 2**62:
        return np.arange(keys.start, keys.stop, keys.step, dtype=np.int64)
    if hasattr(keys, "__array__") and (array := np.asarray(keys)).ndim == 1 and array.dtype.kind == "i":
        return array.astype(np.int64, copy=False)
    checked = as_keys(keys)
    fits = all(type(key) is int and key < 2**63 for key in checked)
    return np.fromiter(checked, np.int64 if fits else object, len(checked))


def _restore_batch(kind: Any, entries: dict[str, Any]) -> Any:
    """The arrays are made read-only, and so are used where they arrived, with no copy."""
    entries = _read_only(entries)
    dtype = [entries["pages"][0]["rows"].dtype] if kind is DenseStore else []
    return kind.from_state(State(entries, "a part"), *dtype)


def _read_only(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _read_only(entry) for name, entry in value.items()}
    if isinstance(value, list):
        return [_read_only(entry) for entry in value]
    return read_only_view(value) if isinstance(value, np.ndarray) else value
