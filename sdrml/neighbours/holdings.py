"""What a keyed memory holds, kept in step: the keys, the rows that they name, and the index of the items there."""

from typing import Any, Self

import numpy as np

from sdrml._core.threads import uninterrupted
from sdrml.memory.matches import Neighbours
from sdrml.neighbours.index import Batch, Index, all_matches
from sdrml.neighbours.keys import Key, as_keys
from sdrml.neighbours.pages import first_rows
from sdrml.storage.state import State
from sdrml_ext.key_book import KeyBook
from sdrml_ext.row_table import RowTable

UNLIMITED = 2**31 - 1  # keys
COPIED_AT_ONCE = 4096  # items


class Holdings:
    """Equal items share one row, which is freed with the last of its keys. So removing one key never harms another."""

    def __init__(self, index: Index) -> None:
        self.index, self.keys = index, KeyBook()
        self.rows = RowTable(np.zeros(0, np.uint64), np.zeros(0, np.int32))

    def state(self) -> dict[str, Any]:
        keys = self.keys.oldest_keys(len(self.keys))
        return {
            "index": self.index.state(),
            "keys": np.array(keys, np.int64) if self.keys.all_int64 else keys,
            "key_rows": self.keys.rows_of(keys),
            "fingerprints": self.rows.fingerprints,
        }

    @classmethod
    def from_state(cls, state: State, index: Index) -> Self:
        """The owner has restored the index, from the entry of that name."""
        holdings, saved_keys = cls(index), state.value("keys", np.ndarray | list)
        keys = as_keys(saved_keys)
        rows = state.indices("key_rows", np.int32, (len(keys),), len(index))
        if state.has("fingerprints"):
            fingerprints = state.tensor("fingerprints", np.uint64, (len(index),))
        else:
            parts = [index.take(some).fingerprints() for some in _in_steps(first_rows(len(index)))]
            fingerprints = np.concatenate([np.zeros(0, np.uint64), *parts])
        holdings.rows = RowTable(fingerprints, rows)
        holdings.keys.reserve(len(keys), len(index))
        holdings.keys.place(keys, rows, UNLIMITED)
        holdings.keys.all_int64 &= isinstance(saved_keys, np.ndarray)
        state.check(len(holdings.keys) == len(keys), "a key is listed twice")
        return holdings

    @property
    def nbytes(self) -> int:
        return self.index.nbytes + self.keys.nbytes + self.rows.nbytes

    def store(self, keys: list[Key], batch: Batch, capacity: int, n_threads: int | None) -> list[Key]:
        """Hold each item under its key, all or none of them. Returns the keys that were pushed out."""
        fingerprints = batch.fingerprints()
        self.keys.reserve(len(keys), self.rows.n_rows + len(keys))
        with uninterrupted():
            rows = self._rows_for(batch, fingerprints, n_threads)
            evicted, vacated = self.keys.place(keys, rows, capacity)
            self._free(vacated)
        return evicted

    def remove(self, keys: list[Key]) -> None:
        with uninterrupted():
            self._free(self.keys.remove(keys))

    def newest(self, n_keys: int, n_threads: int | None) -> Self:
        """New holdings of the newest keys alone, with no gaps between their rows."""
        keys, other = self.keys.oldest_keys(len(self.keys))[-n_keys:], type(self)(self.index.emptied())
        for some in _in_steps(keys):
            other.store(some, self.index.take(self.keys.rows_of(some)), UNLIMITED, n_threads)
        other.keys.all_int64 = self.keys.all_int64
        return other

    def search(self, queries: Batch, k: int | None, least: float, recall: float, n_threads: int | None) -> Neighbours:
        """For each query up to k keys, or with None all, whose items have a similarity of at least `least`."""
        if k is not None:
            rows, similarities = self.index.search(
                self.rows.held, queries, min(k, self.rows.n_held) or 1, least, recall, n_threads
            )
            return Neighbours(*self.keys.name(rows.ravel(), similarities.ravel(), k, len(rows)))

        def best_rows(batch: Batch, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
            return self.index.search(self.rows.held, batch, n_rows, least, recall, n_threads)

        found = all_matches(best_rows, queries, self.rows.n_held)
        return Neighbours(*self.keys.name(found.rows, found.similarities, UNLIMITED, len(queries), found.ends))

    def _rows_for(self, batch: Batch, fingerprints: np.ndarray, n_threads: int | None) -> np.ndarray:
        """Each item's row: that of an equal item, or else a free one to which it is copied."""
        rows, new = self.rows.assign(fingerprints)
        try:
            if len(new):
                self.index.put(rows[new], batch, new, n_threads)
            if len(new) < len(rows):
                shared = np.delete(first_rows(len(rows)), new)
                unequal = shared[self.index.similarities(rows[shared], batch, shared) < self.index.same]
                if len(unequal):  # different items with one fingerprint: they try the next
                    rows[unequal] = self._rows_for(batch.take(unequal), fingerprints[unequal] + np.uint64(1), n_threads)
        except BaseException:
            self.rows.release(rows[new])
            raise
        return rows

    def _free(self, rows: np.ndarray) -> None:
        if len(rows):
            self.rows.release(rows)
            self.index.clear(rows)


def _in_steps(items: Any) -> list[Any]:
    return [items[start : start + COPIED_AT_ONCE] for start in range(0, len(items), COPIED_AT_ONCE)]
