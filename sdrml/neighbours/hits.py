"""Neighbours by the overlap of their codes in an SDRMap, with no distance computed."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml.encoders.hasher import PCAHasher
from sdrml.memory.sdr_map import SDRMap, slot_count
from sdrml.neighbours.index import Padded
from sdrml.neighbours.pages import first_rows
from sdrml.neighbours.stores import Store
from sdrml.storage.state import State

SDR_LEN, CUE_LEN = 32, 48  # a cue is longer than a stored code, so that a noisy copy still covers it
WRITES_PER_SLOT = 8  # sets sdr_size, and with it the time of a query
CELLS_PER_WRITE = 3  # sets slot_size, and with it how much is overwritten
MAX_SDR_SIZE = 16384  # past it the slots grow instead, since encoding takes time in step with it
MAX_COMPONENTS = 256
FIT_ROWS = 8192
STORED_AT_ONCE = 16384


@dataclass
class Hits:
    """As the classes in `finders`, but it gives each row's hits in place of a distance, and pads with row -1."""

    hasher: PCAHasher
    table: SDRMap  # its ids are rows
    sdr_len: int
    cue_len: int

    @classmethod
    def build(cls, store: Store, seed: int, n_threads: int | None) -> Self:
        """The rows must be in random order, so that no run of similar ones overwrites an earlier run."""
        n_writes = len(store) * slot_count(SDR_LEN)
        wanted = 64 * math.ceil(math.sqrt(2 * n_writes / WRITES_PER_SLOT) / 64)
        sdr_size = min(max(wanted, 8 * CUE_LEN), MAX_SDR_SIZE)
        slot_size = 8 * math.ceil(n_writes * CELLS_PER_WRITE / slot_count(sdr_size) / 8)
        # Each distinct vector counts once: else the gains would mute the bits of a much repeated one.
        distinct = np.unique(store.take(first_rows(min(len(store), 8 * FIT_ROWS))).fingerprints(), return_index=True)[1]
        sample = store.take(np.sort(distinct)[:FIT_ROWS].astype(np.int32)).as_matrix()
        n_components = min(store.n_features, MAX_COMPONENTS)
        hasher = PCAHasher.fit(sample, sdr_size, SDR_LEN, seed, n_threads, n_components=n_components, whitening=0)
        hits = cls(hasher, SDRMap(sdr_size, slot_size), SDR_LEN, CUE_LEN)
        hits.enter(store, first_rows(len(store)), n_threads)
        return hits

    def state(self) -> dict[str, Any]:
        lengths = {"sdr_len": self.sdr_len, "cue_len": self.cue_len}
        return {"method": "hits", "hasher": self.hasher.state(), "map": self.table} | lengths

    @classmethod
    def from_state(cls, state: State, store: Store, n_rows: int) -> Self:
        entries, table = state.part("hasher"), state.value("map", SDRMap)
        entries.choice("expansion", ["pca"])
        hasher = PCAHasher.restore(entries, store.n_features)
        state.check(len(hasher.gains) == table.sdr_size, "the hasher and the map must have the same sdr_size")
        return cls(hasher, table, *(state.integer(name, 2, table.sdr_size) for name in ("sdr_len", "cue_len")))

    def enter(self, store: Store, rows: np.ndarray, n_threads: int | None) -> None:
        self.table.n_threads = n_threads
        for start in range(0, len(rows), STORED_AT_ONCE):
            some = rows[start : start + STORED_AT_ONCE]
            self.table.store(some, self.hasher.encode(store.take(some).as_matrix(), [self.sdr_len], n_threads)[0])

    def find(self, store: Store, n_rows: int, queries: Store, k: int, n_threads: int | None) -> Padded:
        self.table.n_threads = n_threads
        rows, hits = self.table.query(self.hasher.encode(queries.as_matrix(), [self.cue_len], n_threads)[0], k).padded(
            k
        )
        is_held = (rows >= 0) & (rows < n_rows)  # an interrupted `enter` can leave later rows in the map
        return np.where(is_held, rows, np.int32(-1)), hits * is_held
