"""The index of a VectorMemory: a store of unit vectors, their sketches, and exact scoring by cosine."""

import functools
import math
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from sdrml._core.checks import RowError
from sdrml._core.matrix import Matrix, all_finite
from sdrml.neighbours.candidates import Candidates
from sdrml.neighbours.index import Index, Padded
from sdrml.neighbours.pages import first_rows
from sdrml.neighbours.scoring import bitmap_of, nearest
from sdrml.neighbours.stores import SCREEN_QUERIES, NoDirection, Store
from sdrml.storage.state import State
from sdrml_ext.rows import Rows
from sdrml_ext.vectors import as_cosines

SCAN_ROWS = 2048  # up to this many rows, a scan is as quick as a sieve, and exact
NEAR_COPY = 0.85  # a search this close costs little, and settles every query that has enough such matches
NOISE_VALUES = 16  # in the random part of a sparse probe


class VectorIndex(Index):
    """With `sketched` false it only scans. Nothing here is learned from the data, so nothing is ever rebuilt."""

    same = 1 - 1e-5  # an embedding that is computed again differs by rounding

    def __init__(self, store: Store, sketched: bool, seed: int) -> None:
        self.store, self.sketched, self.seed = store, sketched, seed
        self.candidates: Candidates | None = None

    @classmethod
    def from_state(cls, state: State, dtype: DTypeLike, sketched: bool, seed: int, n_threads: int | None) -> Self:
        index = cls(Store.from_state(state.part("vectors"), dtype), sketched, seed)
        if state.has("sketches"):
            index.candidates = Candidates.from_state(state.part("sketches"), index.store)
        index._sketch_all_if_due(n_threads)
        return index

    def state(self) -> dict[str, Any]:
        return {"vectors": self.store.state(), "sketches": self.candidates.state() if self.candidates else None}

    def __len__(self) -> int:
        return len(self.store)

    @property
    def nbytes(self) -> int:
        return self.store.nbytes + (self.candidates.nbytes if self.candidates else 0)

    def emptied(self) -> Self:
        return type(self)(self.store.emptied(), self.sketched, self.seed)

    def read(self, items: Matrix, start: int, stop: int, n_threads: int | None) -> Store:
        try:
            return self.store.read(items if stop - start == items.shape[0] else items[start:stop], True, n_threads)
        except NoDirection:
            check_directions(items, n_threads)
            raise

    def take(self, rows: np.ndarray) -> Store:
        return self.store.take(rows)

    def put(self, rows: np.ndarray, batch: Store, positions: np.ndarray, n_threads: int | None) -> None:
        if self.candidates:
            self.candidates.extend_to(int(rows[-1]) + 1)
        self.store.put(rows, batch, positions)
        if self.candidates:
            self.candidates.write(self.store, rows, n_threads)
        self._sketch_all_if_due(n_threads)

    def clear(self, rows: np.ndarray) -> None:
        self.store.clear(rows)
        if self.candidates:
            self.candidates.clear(rows)

    def similarities(self, rows: np.ndarray, batch: Store, positions: np.ndarray) -> np.ndarray:
        return as_cosines(self.store.kernel.distances(rows, batch.kernel, positions), -1)

    def search(
        self, held: np.ndarray, queries: Store, k: int, least: float, recall: float, n_threads: int | None
    ) -> Padded:
        make_sieve = functools.partial(self.candidates.sieve, held, recall) if self.candidates and recall < 1 else None
        is_cheap_to_try = make_sieve or (k == 1 and len(queries) >= SCREEN_QUERIES)
        first_try = NEAR_COPY if is_cheap_to_try and least < NEAR_COPY - 0.1 else least
        rows, squared = nearest(self.store, held, queries, k, _limit(first_try), n_threads, make_sieve)
        if first_try > least and len(unsettled := np.flatnonzero(rows[:, -1] < 0).astype(np.int32)):
            rest = queries if len(unsettled) == len(queries) else queries.take(unsettled)
            rows[unsettled], squared[unsettled] = nearest(
                self.store, held, rest, k, _limit(least), n_threads, make_sieve
            )
        return rows, as_cosines(squared, least)

    def search_among(self, items: Store, queries: Store, k: int, least: float, n_threads: int | None) -> Padded:
        rows, squared = nearest(items, bitmap_of(slice(len(items)), len(items)), queries, k, _limit(least), n_threads)
        return rows, as_cosines(squared, least)

    def probes(self, rows: np.ndarray, others: np.ndarray, similarity: float, rng: np.random.Generator) -> Store:
        """Every second one turns towards its other row, as real neighbours do, and the rest in a random direction."""
        sources = self.store.take(rows).as_matrix()
        noise_weights = np.where(np.arange(len(rows)) % 2, 1e3, 1e-3)[:, None].astype(np.float32)
        directions = self.store.take(others).as_matrix() + self._noise(len(rows), rng) * noise_weights
        sideways = directions - sources * (directions * sources).sum(axis=1).reshape(-1, 1)
        lengths = np.sqrt((sideways * sideways).sum(axis=1)).reshape(-1, 1)
        cosine = min(similarity + 1e-4, 1)  # so that rounding leaves it above the threshold
        turned = sources * cosine + sideways * (math.sqrt(1 - cosine**2) / np.maximum(lengths, 1e-6))
        return self.read(turned.tocsr().sorted_indices() if self.store.is_sparse else turned, 0, len(rows), 1)

    def _noise(self, n_rows: int, rng: np.random.Generator) -> Matrix:
        n_features = self.store.n_features
        if not self.store.is_sparse:
            return rng.standard_normal((n_rows, n_features), np.float32) / np.float32(math.sqrt(n_features))
        from scipy.sparse import csr_array

        places = np.repeat(np.arange(n_rows), NOISE_VALUES), rng.integers(0, n_features, n_rows * NOISE_VALUES)
        return csr_array((rng.standard_normal(n_rows * NOISE_VALUES, np.float32), places), (n_rows, n_features))

    def _sketch_all_if_due(self, n_threads: int | None) -> None:
        if self.sketched and not self.candidates and len(self.store) > SCAN_ROWS:
            candidates = Candidates.for_store(self.store, self.seed)
            candidates.extend_to(len(self.store))
            candidates.write(self.store, first_rows(len(self.store)), n_threads)
            self.candidates = candidates


def check_directions(X: Matrix, n_threads: int | None) -> None:
    if (row := Rows(all_finite(X, n_threads)).first_zero()) >= 0:
        raise RowError("X", row, "is all zeros, so it has no direction and no cosine similarity") from None


def _limit(least: float) -> float:
    """For unit vectors, squared distance = 2 - 2 cos. The margin is half a float32 step of the cosine."""
    return math.inf if least == -1 else 2 - 2 * least + 6e-8
