"""Nearest neighbours among numbered rows: candidates from an SDRMap, then exact distances."""

import math
from typing import Any

import numpy as np

from sdrml._core.buffers import aligned_zeros, grown, touch
from sdrml._core.threads import map_chunks, slices, uninterrupted
from sdrml.encoders.hasher import PCAHasher
from sdrml.memory.matches import Matches
from sdrml.memory.sdr_map import SDRMap
from sdrml.neighbours.design import Design
from sdrml_ext import fingerprints, neighbours, scan

SCAN_ROWS = 2048  # up to this many rows, or SCAN_CELLS values, a scan is as quick as the map
SCAN_CELLS = 1 << 19
BLOCK = 16  # queries that a scan takes at once
FIT_ROWS = 8192
TOUCH_CELLS = 1 << 23  # values whose pages are made resident at a time
# Refit when, since the last fit, codes share bits this much more, or the encoder sees this much less of the rows.
MORE_CROWDED, LESS_SEEN = 1.3, 0.9


class NeighbourIndex:
    """float32 vectors in rows that the owner numbers. The owner also does the locking.

    A small index is scanned. A larger one fits an encoder and keeps its rows in a map, which is
    rebuilt when it has taken as many changes as it was sized for, or when the data has drifted
    away from what the encoder knows. Crowded slots can still lose a row, so each row is
    also filed under a fingerprint of its values, which an equal query always finds.

    `scan_rows` is the size up to which no map is built; None picks it by cost.
    """

    def __init__(self, n_features: int, design: Design, seed: int, scan_rows: int | None = None) -> None:
        self.design = design
        self.seed = seed
        self.scan_rows = max(SCAN_ROWS, SCAN_CELLS // n_features) if scan_rows is None else scan_rows
        self.vectors = np.zeros((0, n_features), np.float32)
        self.held = np.zeros(0, np.uint8)
        self.n_held = self.n_used = 0  # rows from n_used on have never been held
        self.heads, self.links = np.zeros(1, np.uint32), np.zeros((0, 3), np.uint32)
        self.encoder: PCAHasher | None = None
        self.map: SDRMap | None = None
        self.codes = np.zeros((0, design.sdr_len), np.uint16)
        self.sized_for = self.changes = self.next_check = 0
        self.crowding = self.seen = 0.0

    @property
    def room(self) -> int:
        return len(self.vectors)

    @property
    def nbytes(self) -> int:
        arrays = (self.vectors, self.held, self.heads, self.links, self.codes)
        return sum(array.nbytes for array in arrays) + (self.map.nbytes if self.map else 0)

    def reserve(self, room: int) -> None:
        """Make room for rows 0..room - 1."""
        bigger = {name: grown(getattr(self, name), room) for name in ("vectors", "held", "codes")}
        heads, links = aligned_zeros((2 * room,), np.uint32), aligned_zeros((room, 3), np.uint32)
        fingerprints.link(heads, links, bigger["held"], bigger["vectors"], self._held_rows())
        vars(self).update(bigger, heads=heads, links=links)

    def encode(self, vectors: np.ndarray, n_threads: int | None, bound: float | None = None) -> list[Any]:
        """The codes to store, and with a `bound` also the cues for it; None for each while there is no map."""
        lengths = [self.design.sdr_len] if bound is None else [self.design.sdr_len, self.design.cue(bound)[0]]
        return self.encoder.encode(vectors, lengths, n_threads) if self.encoder else [None] * len(lengths)

    def put(self, rows: np.ndarray, vectors: np.ndarray, codes: np.ndarray | None, n_threads: int | None) -> None:
        """Hold vectors, with their codes from `encode`, in distinct int32 rows. Call `maintain` afterwards."""
        self._vacate(rows, n_threads)
        stretch = TOUCH_CELLS // vectors.shape[1] + 1
        ahead = (self.n_used // stretch + 1) * stretch  # past n_used, so these rows hold nothing yet
        if self.n_used + len(rows) >= ahead:
            touch(self.vectors[ahead : ahead + stretch], n_threads)
        self.vectors[rows] = vectors
        self._hold(rows, codes, n_threads)

    def _hold(self, rows: np.ndarray, codes: np.ndarray | None, n_threads: int | None) -> None:
        self.n_used = max(self.n_used, fingerprints.link(self.heads, self.links, self.held, self.vectors, rows))
        self.n_held += len(rows)
        if self.map and codes is not None:
            self.codes[rows] = codes
            self.map.n_threads = n_threads
            self.map.store(rows, codes)
            self.changes += len(rows)

    def append(self, vectors: np.ndarray, n_threads: int | None) -> None:
        """Hold vectors in the next rows and maintain the map. If that fails, none of them stays.

        An index with no room yet takes the array as its own.
        """
        first = self.n_used
        rows = np.arange(first, first + len(vectors), dtype=np.int32)
        if not self.room:
            self.vectors = vectors
        if rows[-1] >= len(self.held):
            self.reserve(max(first + len(rows), 2 * first))
        if self.vectors is not vectors:
            self.vectors[first : first + len(rows)] = vectors
        codes = self.encode(vectors, n_threads)[0]
        try:
            with uninterrupted():
                self._hold(rows, codes, n_threads)
            self.maintain(n_threads)
        except BaseException:
            self._vacate(rows, n_threads)
            self.n_used = first
            raise

    def _vacate(self, rows: np.ndarray, n_threads: int | None) -> None:
        """Drop those of these rows that are held."""
        self.drop(rows.compress(self.held.take(rows)), n_threads)

    def drop(self, rows: np.ndarray, n_threads: int | None) -> None:
        """Let go of distinct rows that are held."""
        if not len(rows):
            return
        self.n_held -= len(rows)
        fingerprints.unlink(self.heads, self.links, self.held, rows)
        if self.map:
            self.map.n_threads = n_threads
            self.map.remove(rows, self.codes[rows].astype(np.int32))

    def maintain(self, n_threads: int | None) -> None:
        """Build or rebuild the map if it is due. The cost per change stays constant on average."""
        if self.map is None:
            due = self.n_held > self.scan_rows
        else:
            due = self.n_held > self.sized_for or (self.changes >= self.sized_for and self.n_held > 0)
            if not due and self.changes >= self.next_check and self.n_held:
                self.next_check = self.changes + max(self.n_held // 8, 512)
                crowding, seen = self._fitness(n_threads)
                due = crowding > MORE_CROWDED * self.crowding or seen < LESS_SEEN * self.seen
        if due:
            self._rebuild(n_threads)

    def hits(self, queries: np.ndarray, max_ids: int, n_threads: int | None) -> Matches:
        """The rows whose codes agree most with each query's, with no distance computed."""
        assert self.map
        return self.map._query(self._cues(queries, n_threads), max_ids, 1, n_threads)

    def _cues(self, queries: np.ndarray, n_threads: int | None) -> np.ndarray:
        assert self.encoder
        return self.encoder.encode(queries, [self.design.cue_len], n_threads)[0]

    def search(
        self,
        queries: np.ndarray,
        k: int,
        n_threads: int | None,
        bound: float = math.inf,
        cues: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's k nearest rows with squared distance up to `bound`, and those distances; padded with -1, inf."""
        rows, squared = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
        if len(queries) <= BLOCK:
            self._search_some(queries, bound, cues, rows, squared)
            return rows, squared

        def blocks(first: int, last: int) -> None:
            some = slice(BLOCK * first, BLOCK * last)
            self._search_some(queries[some], bound, None if cues is None else cues[some], rows[some], squared[some])

        map_chunks(blocks, -(-len(queries) // BLOCK), BLOCK * self._query_work(k), n_threads)
        return rows, squared

    def _search_some(
        self, queries: np.ndarray, bound: float, cues: np.ndarray | None, rows: np.ndarray, squared: np.ndarray
    ) -> None:
        k = rows.shape[1]
        if not (wanted := self._n_candidates(k)):
            scan.nearest(self.vectors, self.held, 0, self.n_used, queries, bound, rows, squared)
            return
        assert self.map
        cues = self._cues(queries, 1) if cues is None else cues
        matches = self.map._query(cues, wanted, self.design.cue(bound)[1], 1, n_ordered=k)
        equal = np.empty((len(queries), k + 1), np.int32)
        fingerprints.look_up(self.heads, self.links, queries, equal)
        neighbours.rescore(self.vectors, self.held, queries, matches.offsets, matches.ids, equal, bound, rows, squared)
        if bound == math.inf and k <= self.n_held and len(short := (rows[:, -1] < 0).nonzero()[0]):
            found = rows[short], squared[short]  # for these the map knew too few rows
            scan.nearest(self.vectors, self.held, 0, self.n_used, queries[short], bound, *found)
            rows[short], squared[short] = found

    def _n_candidates(self, k: int) -> int:
        """How many rows to ask the map for; 0 if a scan is better."""
        wanted = max(self.design.n_candidates, 4 * k)
        return wanted if self.map and wanted <= self.n_used // 8 else 0

    def _query_work(self, k: int) -> float:
        wanted = self._n_candidates(k)
        return 15_000 + 100 * wanted if wanted else 300 * k + self.n_used * (self.vectors.shape[1] + 4) / 30

    def _held_rows(self) -> np.ndarray:
        return np.flatnonzero(self.held[: self.n_used]).astype(np.int32)

    def _rebuild(self, n_threads: int | None) -> None:
        """Fit and fill a new map beside the old one, which stays in use if this fails."""
        design, rng = self.design, np.random.default_rng(self.seed)
        rows = rng.permutation(self._held_rows())  # so that no run of similar rows overwrites an earlier one
        sdr_size, slot_size = design.geometry(self.room)
        # Each distinct vector counts once: else the gains would mute the bits of a much repeated one.
        sample = rows[: 8 * FIT_ROWS]
        sample = sample[np.sort(np.unique(self.links[sample, 2], return_index=True)[1])[:FIT_ROWS]]
        reduction = {"n_components": design.n_components, "residual": design.residual, "whitening": design.whitening}
        encoder = PCAHasher.fit(self.vectors[sample], sdr_size, design.sdr_len, self.seed, n_threads, **reduction)
        new_codes = encoder.encode(self.vectors[: self.n_used], [design.sdr_len], n_threads)[0].astype(np.uint16)
        new_map = SDRMap(sdr_size, slot_size, n_threads)
        for some in slices(len(rows), 5000):  # a slice at a time, so the codes are not all copied at once
            new_map.store(rows[some], new_codes[rows[some]].astype(np.int32))
        with uninterrupted():
            self.codes[: self.n_used] = new_codes
            self.encoder, self.map = encoder, new_map
            self.crowding, self.seen = self._fitness(n_threads)
            self.sized_for, self.changes, self.next_check = self.room, 0, max(self.n_held // 8, 512)

    def _fitness(self, n_threads: int | None) -> tuple[float, float]:
        """How often held codes share a bit (1 if bits are used evenly), and the rows' mean reduced energy."""
        assert self.map and self.encoder and self.encoder.reduction
        rows = self._held_rows()
        counts = np.bincount(self.codes[rows[:: len(rows) // 32768 + 1]].ravel()).astype(np.float64)
        reduced = self.encoder.reduction.transform(self.vectors[rows[:: len(rows) // 1024 + 1]], n_threads)
        crowding = self.map.sdr_size * np.sum(counts * (counts - 1)) / counts.sum() ** 2
        return float(crowding), float(np.square(reduced, dtype=np.float64).sum() / len(reduced))
