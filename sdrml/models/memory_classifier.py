"""Classify by remembering: every sample is stored once, and its nearest stored neighbours vote."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from sdrml._buffers import grown
from sdrml._checks import check_int
from sdrml._estimator import RandomState, draw_seed, fits
from sdrml._matrix import Matrix, column_moments, copied, far_offsets, sample_rows, to_float32
from sdrml._persistent import reads
from sdrml.encoders.reduction import Reduction
from sdrml.memory.index import SCAN_ROWS, Design, NeighbourIndex
from sdrml.models.base import Classifier
from sdrml_ext import neighbours

RESCORED = Design(sdr_len=12, cue_len=16, n_components=48, n_candidates=48, writes_per_slot=8, cells_per_write=2)
BY_HITS = Design(sdr_len=32, cue_len=32, n_components=48, n_candidates=0, writes_per_slot=15, cells_per_write=2)
NARROW = 16  # tables of up to this many features are searched exactly, at any length
EXACT_CELLS = 1 << 24  # wider ones are reduced past this many values, or SCAN_ROWS rows
REFIT_GROWTH = 1.5
HIT_POWER = 4
MAX_LENGTH = 1e18  # of a row that is not reduced: squared distances must fit float32


class MemoryClassifier(Classifier):
    """A nearest-neighbour classifier on an SDRMap, which learns in one shot and sizes itself to the data.

    Tables of few rows or few features are searched exactly by Euclidean distance. Larger ones go
    through the map, and wide ones are first reduced to `n_components` values of unit length. The
    samples are kept, so that `partial_fit` can fit the reduction anew as the data grows.

    Parameters
    ----------
    rescore : if true, the map's candidates are re-ranked by exact distance. If false, the best
        ids vote by their hits alone, and no distance is computed.
    n_neighbors : how many neighbours vote; nearer ones count more.
    n_components : principal components kept of a wide table.
    """

    def __init__(
        self,
        rescore: bool = True,
        *,
        n_neighbors: int = 5,
        n_components: int = 48,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.rescore = rescore
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Remember X, of shape (n_samples, n_features), and its labels."""
        return self._learn(X, y, None, reset=True)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Remember more samples. New classes may come at any time, so `classes` is optional."""
        return self._learn(X, y, classes, reset=not self.__sklearn_is_fitted__())

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """The label with the most votes, of shape (n_samples,)."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the votes, of shape (n_samples, n_classes)."""
        self._check_fitted()
        scores, rows = self.kneighbors(X, min(check_int("n_neighbors", self.n_neighbors, 1), self._index.n_held))
        if self._by_hits:
            weights = (scores / np.maximum(scores[:, :1], 1)) ** HIT_POWER
        else:
            weights = 1 / (0.05 + scores / np.maximum(scores[:, -1:], 1e-30))
        n_classes = len(self.classes_)
        cells = self._labels[rows] + n_classes * np.arange(len(rows))[:, None]
        votes = np.bincount(cells.ravel(), weights.ravel(), len(rows) * n_classes).reshape(-1, n_classes)
        if not weights[:, 0].all():  # a cue that recalls nothing gets the class frequencies
            votes[weights[:, 0] == 0] = np.bincount(self._labels[: self._index.n_held], minlength=n_classes)
        return votes / votes.sum(axis=1, keepdims=True)

    @reads
    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return `(distances, indices)` of the nearest training samples, each (n_samples, n_neighbors).

        Distances are Euclidean, in the reduced space if there is one. With `rescore=False` hits
        take their place, and 0 hits with index -1 pad a short row.
        """
        X = self._check_X(X)
        k = check_int("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors, 1, self._index.n_held)
        vectors = self._embed(X if self._origin is None else to_float32(X, self.n_threads, self._origin))
        if self._by_hits:
            rows, scores = self._index.hits(vectors, k, self.n_threads).padded(k)
        else:
            rows, squared = self._index.search(vectors, k, self.n_threads)
            scores = np.sqrt(squared, dtype=np.float64)
        indices = np.maximum(rows, -1, dtype=np.intp)
        return (scores, indices) if return_distance else indices

    @property
    def nbytes(self) -> int:
        """Bytes held: the map, the vectors and the kept samples."""
        self._check_fitted()
        kept = [part for X in self._samples for part in ([X.data, X.indices] if sparse.issparse(X) else [X])]
        return self._index.nbytes + self._labels.nbytes + sum(part.nbytes for part in kept)

    @property
    def table_nbytes(self) -> int:
        """Bytes in the SDRMap; 0 if the data is searched exactly."""
        self._check_fitted()
        return self._index.map.nbytes if self._index.map else 0

    def _learn(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        check_int("n_neighbors", self.n_neighbors, 1)
        n_components = check_int("n_components", self.n_components, 1)
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes)
        if reset:
            self._seed, self._by_hits = draw_seed(self.random_state), not self.rescore
            sample = sample_rows(X, 256, np.random.default_rng(self._seed))
            self._origin = None if X.dtype.itemsize < 8 or sparse.issparse(X) else far_offsets(*column_moments(sample))
            self._samples: list[Matrix] = []
            self._reduction: Reduction | None = None
            self._labels, self._n_at_refit = labels[:0], 0
        elif len(moved) < len(self.classes_):
            self._labels = moved[self._labels].astype(np.int32)
        n_before = 0 if reset else self._index.n_held
        n_rows, n_features = n_before + len(labels), X.shape[1]
        if n_rows > len(self._labels):
            self._labels = grown(self._labels, max(n_rows, 2 * n_before))
        self._labels[n_before:n_rows] = labels

        wide = n_features > max(n_components, NARROW)
        if self._origin is not None or (not sparse.issparse(X) and (X.dtype.itemsize == 8 or not wide)):
            X = to_float32(X, self.n_threads, self._origin)
        else:
            X = copied(X, self.n_threads)
        large = n_rows > SCAN_ROWS or n_rows * n_features > EXACT_CELLS
        if wide and large and n_rows >= REFIT_GROWTH * self._n_at_refit:
            X = _stacked([*self._samples, X])
            self._samples, self._n_at_refit, n_before = [], n_rows, 0
            self._reduction = Reduction(X, n_components, np.random.default_rng(self._seed), self.n_threads)
        vectors = self._embed(X)
        if n_before == 0:
            design = (BY_HITS if self._by_hits else RESCORED)._replace(n_components=n_components)
            scan_rows = 0 if self._by_hits else 2**31 if n_features <= NARROW else None
            self._index: NeighbourIndex = NeighbourIndex(vectors.shape[1], design, self._seed, scan_rows)
        self._index.append(vectors, self.n_threads)
        if wide:
            self._samples.append(X)
        return self

    def _embed(self, X: Matrix) -> np.ndarray:
        if self._reduction:
            vectors = self._reduction.transform(X, self.n_threads)
        else:
            vectors = to_float32(X, self.n_threads)
        if not max(vectors.max(), -vectors.min()) * np.sqrt(vectors.shape[1]) < MAX_LENGTH:
            raise ValueError(f"X has values too large for distances in float32; scale them to under {MAX_LENGTH:g}")
        if self._reduction:
            neighbours.normalize(vectors)
        return vectors


def _stacked(parts: list[Matrix]) -> Matrix:
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)
