"""Decide which records of a batch are duplicates. The loop needs only the calls of `Judge`."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import TooLargeError, format_bytes
from sdrml._core.machine import machine_memory
from sdrml.datasets.source import Source
from sdrml.neighbours.keyed_memory import KeyedMemory

MEMORY_SHARE = 2 / 3  # of the machine's, for the rows that are compared with
# Weighing a memory goes through all its keys. So it is done when their number has doubled, or near the limit sooner.
FAR_GROWTH, NEAR_GROWTH, NEAR_SHARE = 2, 1.05, 1 / 20


class Dropped(NamedTuple):
    """The ascending keys of some duplicates, the key that each one matches, and their similarities."""

    keys: np.ndarray
    matches: np.ndarray
    similarities: np.ndarray

    @classmethod
    def joined(cls, parts: list["Dropped"]) -> "Dropped":
        nothing = cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
        return cls(*(np.concatenate(column) for column in zip(nothing, *parts, strict=True)))

    def between(self, start: int, stop: int) -> "Dropped":
        """Those with the keys start..stop - 1."""
        own = slice(*np.searchsorted(self.keys, [start, stop]))
        return Dropped(self.keys[own], self.matches[own], self.similarities[own])


class Judge:
    """Compares items with those in a memory, under int64 keys that ascend. It never forgets unless told to."""

    def __init__(self, memory: KeyedMemory, min_similarity: float | None) -> None:
        self.memory, self.min_similarity = memory, min_similarity
        self._next_check = 0.0

    def for_file(self, source: Source, first_key: int) -> AbstractContextManager["Judge"]:
        """The judge for the records of one file, whose keys count up from `first_key`."""
        return nullcontext(self)

    def deduplicate(self, keys: np.ndarray, items: Any) -> Dropped:
        """Find the duplicates, and remember the other items."""
        found = self.memory.deduplicate(keys, items, self.min_similarity)
        self._check_room()
        return Dropped(keys[found.found], found.keys, found.similarities)

    def remember(self, keys: Any, items: Any) -> None:
        self.memory.add(keys, items)
        self._check_room()

    def look_up(self, keys: np.ndarray, items: Any) -> Dropped:
        """Find the items that match a remembered one, and remember nothing."""
        found = self.memory.search(items, 1, self.min_similarity)
        return Dropped(keys[found.found], found.keys, found.similarities)

    def audit(self) -> float:
        return self.memory.audit(self.min_similarity)

    def _check_room(self) -> None:
        if len(self.memory) < self._next_check:
            return
        n_bytes = self.memory.nbytes
        self._next_check = len(self.memory) * (NEAR_GROWTH if n_bytes > NEAR_SHARE * machine_memory() else FAR_GROWTH)
        if n_bytes > MEMORY_SHARE * machine_memory():
            raise TooLargeError(
                f"the {len(self.memory):,} distinct rows so far take {format_bytes(n_bytes)}, and more would outgrow"
                f" this machine's {format_bytes(machine_memory())}; use a larger machine, split the input, or give"
                " dedup --capacity N to compare each row with only the latest N distinct ones"
            )
