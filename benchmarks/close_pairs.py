"""The truth that recall is measured against: every pair of the real embeddings with a cosine of 0.8 or more."""

from typing import NamedTuple

import numpy as np

from benchmarks import corpora
from benchmarks.data import clustered_vectors, near_copies, rng
from sdrml import VectorMemory

LOWEST = 0.8
BATCH, CHECKED_ROWS = 4096, 300


class Pairs(NamedTuple):
    """Rows `later[i]` and `earlier[i]` of X have cosine `cosines[i]`."""

    X: np.ndarray
    later: np.ndarray
    earlier: np.ndarray
    cosines: np.ndarray

    def shuffled(self) -> "Pairs":
        order = np.random.default_rng(0).permutation(len(self.X))
        places = np.argsort(order)
        first, second = places[self.later], places[self.earlier]
        return Pairs(self.X[order], np.maximum(first, second), np.minimum(first, second), self.cosines)

    def best_cosines(self, counts: np.ndarray) -> np.ndarray:
        """For each row, its highest cosine with an earlier one among the pairs that count; 0 if there is none."""
        best = np.zeros(len(self.X), np.float32)
        np.maximum.at(best, self.later[counts], self.cosines[counts])
        return best


def real_pairs(quick: bool) -> Pairs:
    """A quick run downloads nothing, and takes generated vectors instead."""
    if quick:
        X = clustered_vectors(4000, 256)
        X = np.vstack([X, *(near_copies(X[:200], cosine + 0.01) for cosine in (0.8, 0.9, 0.95))]).astype(np.float32)
        return Pairs(X, *_exact_pairs(X))
    X, cached = corpora.all_embeddings(), corpora.CACHE / "close-pairs.npz"
    if not cached.exists():
        np.savez(cached, *_exact_pairs(X))
    return Pairs(X, *np.load(cached).values())


def _exact_pairs(X: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From an exact memory, which is several times as quick as NumPy. Some rows are checked against NumPy."""
    memory, parts = VectorMemory(recall=1), []
    for start in range(0, len(X), BATCH):
        rows = np.arange(start, min(start + BATCH, len(X)))
        memory.add(rows, X[rows])
        found = memory.search(X[rows], None, LOWEST)
        later = np.repeat(rows, found.counts)
        parts.append([column[found.keys < later] for column in (later, found.keys, found.similarities)])
    later, earlier, cosines = (np.concatenate(column) for column in zip(*parts, strict=True))
    checked = rng.choice(len(X), CHECKED_ROWS)
    for row, products in zip(checked, X[checked] @ X.T, strict=True):
        assert set(np.flatnonzero(products[:row] > LOWEST + 1e-5)) <= set(earlier[later == row])
    return later, earlier, cosines
