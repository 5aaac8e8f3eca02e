"""The index of a TextMemory: sets of n-grams, MinHash bands that name candidates, and a scan that misses nothing.

Two texts of similarity s agree in each band with a chance of s ** 3, whatever else is held. So a search looks in as
many bands as its threshold and recall call for, and scans if there are too few. Every candidate is compared exactly.
"""

import functools
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.text import CheckedTexts
from sdrml._core.threads import map_chunks, slices, thread_count
from sdrml.neighbours.index import Index, Padded
from sdrml.neighbours.ngram_store import NgramStore
from sdrml.neighbours.pages import RaggedRows, first_rows
from sdrml.neighbours.scoring import bitmap_of
from sdrml.storage.state import State
from sdrml_ext.bands import Bands, share_a_key
from sdrml_ext.ngram_sets import BANDS, HASHES_PER_BAND
from sdrml_ext.prefixes import Scan, match_earlier

MARGIN = 30  # while there are bands to spare, a miss is made this many times rarer than was promised
NEAR_COPY = 0.7  # a search with no threshold first looks this close, which settles each query with enough such matches
FEWEST_STEPS = 256  # along its chains that a query may always take
# In nanoseconds.
QUERY_COST = 400
STEP_COST = 8
SCAN_BYTE_COST = 0.15  # of a stored byte
FILE_BYTE_COST = 1.0  # of a query's byte, before a scan
PAIR_COST = 0.5  # of a query and a row in a scan with a low threshold


class TextIndex(Index):
    """Whether a match is found depends on the two texts alone, and never on the batch or on what else is held."""

    same = 1.0
    batch_items = 8192
    repeat_recall = 0.0

    def __init__(self, ngram: int, multipliers: np.ndarray, store: NgramStore | None = None) -> None:
        self.ngram, self.multipliers = ngram, multipliers
        self.store, self.bands = store or NgramStore(RaggedRows.empty()), Bands()

    @classmethod
    def from_seed(cls, ngram: int, seed: int) -> Self:
        multipliers = np.random.default_rng(seed).integers(0, 2**32, BANDS * HASHES_PER_BAND, np.uint32)
        return cls(ngram, multipliers | np.uint32(1))

    @classmethod
    def from_state(cls, state: State, ngram: int, n_threads: int | None) -> Self:
        multipliers = state.tensor("multipliers", np.uint32, (BANDS * HASHES_PER_BAND,))
        index = cls(ngram, multipliers, NgramStore.from_state(state.part("sets")))
        index._reserve(len(index), n_threads)
        index._enter(np.flatnonzero(index.store.rows.lengths).astype(np.int32), n_threads)
        return index

    def state(self) -> dict[str, Any]:
        return {"multipliers": self.multipliers, "sets": self.store.state()}

    def __len__(self) -> int:
        return len(self.store)

    @property
    def nbytes(self) -> int:
        return self.store.nbytes + self.bands.nbytes

    def emptied(self) -> Self:
        return type(self)(self.ngram, self.multipliers)

    def read(self, items: CheckedTexts, start: int, stop: int, n_threads: int | None) -> NgramStore:
        def hash_part(first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
            return items.ngram_hashes(start + first, start + last, self.ngram)

        parts = map_chunks(hash_part, stop - start, items.cost(start, stop), n_threads)
        return NgramStore.of(parts, self.multipliers, n_threads)

    def take(self, rows: np.ndarray) -> NgramStore:
        return self.store.take(rows)

    def put(self, rows: np.ndarray, batch: NgramStore, positions: np.ndarray, n_threads: int | None) -> None:
        self._reserve(int(rows[-1]) + 1, n_threads)
        self.store.put(rows, batch, positions)
        self._enter(rows, n_threads)

    def clear(self, rows: np.ndarray) -> None:
        self.bands.remove(rows)
        self.store.clear(rows)

    def similarities(self, rows: np.ndarray, batch: NgramStore, positions: np.ndarray) -> np.ndarray:
        return self.store.kernel.similarities(rows, batch.kernel, positions)

    def search(
        self, held: np.ndarray, queries: NgramStore, k: int, least: float, recall: float, n_threads: int | None
    ) -> Padded:
        search, pending = _Search(self.store, held, queries, k, n_threads), first_rows(len(queries))
        if not self.bands.n_rows:
            return search.result
        if least == 0 and (n_bands := bands_needed(NEAR_COPY, recall)):
            search.scan(search.walk(self.bands, pending, NEAR_COPY, n_bands), NEAR_COPY, n_bands)
            pending = pending[search.result[0][:, -1] < 0]
        if n_bands := bands_needed(least, recall):
            pending = search.walk(self.bands, pending, least, n_bands)
        search.scan(pending, least, n_bands)
        return search.result

    def search_among(
        self, items: NgramStore, queries: NgramStore, k: int, least: float, n_threads: int | None
    ) -> Padded:
        search = _Search(items, bitmap_of(first_rows(len(items)), len(items)), queries, k, n_threads)
        search.scan(first_rows(len(queries)), least, 0)
        return search.result

    def match_earlier(
        self,
        batch: NgramStore,
        is_new: np.ndarray,
        to_beat: np.ndarray,
        least: float,
        recall: float,
        n_threads: int | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        n_bands = bands_needed(least, recall)
        involved = first_rows(len(batch))
        if n_bands:
            involved = involved[share_a_key(batch.kernel, n_bands)]
        sources, similarities = np.full(len(batch), -1, np.int32), to_beat.copy()
        match_earlier(batch.kernel, involved, is_new.view(np.uint8), least, n_bands, sources, similarities)
        return sources, similarities

    def probes(self, rows: np.ndarray, others: np.ndarray, similarity: float, rng: np.random.Generator) -> NgramStore:
        """Each loses some n-grams, and gains as many new ones as the similarity allows. Which ones does not matter."""
        hashes, counts = self.store.take(rows).hashes()
        similarity = max(similarity, 0.01)  # or there would be no end to the new ones
        n_kept = rng.integers(np.ceil(similarity * counts).astype(np.int64), counts, endpoint=True)
        n_new = np.maximum((n_kept / similarity).astype(np.int64) - counts, 0)
        changed = rng.integers(0, 2**64, int((n_kept + n_new).sum()), np.uint64)
        changed[_leading(n_kept, n_kept + n_new)] = hashes[_leading(n_kept, counts)]
        return NgramStore.of([(changed, n_kept + n_new)], self.multipliers, 1)

    def _reserve(self, n_rows: int, n_threads: int | None) -> None:
        if full := self.bands.too_small_for(n_rows):

            def grow(start: int, stop: int) -> None:
                for band in full[start:stop]:
                    self.bands.reserve(band, n_rows)

            map_chunks(grow, len(full), len(self) * costs.WRITE_CELL, n_threads)

    def _enter(self, rows: np.ndarray, n_threads: int | None) -> None:
        def enter(start: int, stop: int) -> None:
            self.bands.add(start, stop, self.store.kernel, rows)

        map_chunks(enter, BANDS, len(rows) * costs.WRITE_CELL, n_threads)


@functools.lru_cache
def bands_needed(least: float, recall: float) -> int:
    """How many bands find a match of this similarity with this chance; 0 if all of them together do not."""
    miss_per_band = 1 - least**HASHES_PER_BAND
    if miss_per_band**BANDS > 1 - recall or miss_per_band == 1:
        return 0
    enough = (n for n in range(1, BANDS) if miss_per_band**n <= (1 - recall) / MARGIN)
    return next(enough, BANDS)


class _Search:
    """One search. Its two methods give the same answers, and write them to `result` at the queries' positions."""

    def __init__(self, store: NgramStore, held: np.ndarray, queries: NgramStore, k: int, n_threads: int | None) -> None:
        self.store, self.held, self.queries, self.k, self.n_threads = store, held, queries, k, n_threads
        self.result = np.empty((len(queries), k), np.int32), np.zeros((len(queries), k), np.float32)
        self.result[0].fill(-1)
        self.scan_cost = store.nbytes * SCAN_BYTE_COST
        self.filing_cost = queries.nbytes / max(len(queries), 1) * FILE_BYTE_COST  # per query

    def walk(self, bands: Bands, positions: np.ndarray, least: float, n_bands: int) -> np.ndarray:
        """Follow the queries' chains. Returns the positions for which a scan is quicker, as among templated texts.

        Each round may take as long as a scan for the queries that are left would, so the fewer, the further they go.
        """
        steps_tried = 0
        while len(positions):
            most_steps = FEWEST_STEPS + int((self.scan_cost / len(positions) + self.filing_cost) / STEP_COST)
            if most_steps < 2 * steps_tried:
                break
            positions, steps_tried = self._walk_round(bands, positions, least, n_bands, most_steps), most_steps
        return positions

    def scan(self, positions: np.ndarray, least: float, n_bands: int) -> None:
        """Go through all rows, once for each thread's share of the queries."""
        if not len(positions):
            return
        groups = np.array_split(positions, min(thread_count(self.n_threads), len(positions)))
        scans: list[Any] = [None] * len(groups)

        def prepare(first: int, last: int) -> None:
            for group in range(first, last):
                scans[group] = Scan(self.queries.kernel, groups[group], self.k, least, n_bands)

        map_chunks(prepare, len(groups), len(groups[0]) * self.filing_cost, self.n_threads)
        row_cost = self.scan_cost / len(self.store) + len(groups[0]) * PAIR_COST * (1 - least)
        for rows in slices(len(self.store), row_cost):
            self._scan_rows(scans, rows, row_cost)
        for scan in scans:
            scan.finish(*self.result)

    def _walk_round(self, bands: Bands, positions: np.ndarray, least: float, n_bands: int, steps: int) -> np.ndarray:
        def walk(start: int, stop: int) -> np.ndarray:
            some = positions[start:stop]
            stored, queries = self.store.kernel, self.queries.kernel
            return some[bands.search(stored, self.held, queries, some, least, n_bands, steps, *self.result)]

        query_cost = QUERY_COST if len(positions) == len(self.queries) else steps * STEP_COST / 2
        return np.concatenate(map_chunks(walk, len(positions), query_cost, self.n_threads))

    def _scan_rows(self, scans: list[Scan], rows: slice, row_cost: float) -> None:
        def search(first: int, last: int) -> None:
            for scan in scans[first:last]:
                scan.search(self.store.kernel, self.held, rows.start, rows.stop)

        map_chunks(search, len(scans), (rows.stop - rows.start) * row_cost, self.n_threads)


def _leading(n_first: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """For runs of these counts, end to end: the mask of the first `n_first` of each."""
    return np.repeat(np.tile([True, False], len(counts)), np.column_stack([n_first, counts - n_first]).ravel())
