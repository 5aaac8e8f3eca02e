"""Classify by remembering: every sample is stored once, and its nearest stored neighbours vote."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse

from sdrml._core.buffers import aligned_zeros, grown
from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, column_moments, far_offsets, kept, sample_rows, stacked, to_float32
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml._core.threads import map_chunks
from sdrml.encoders.reduction import Reduction
from sdrml.models.base import Classifier
from sdrml.neighbours.design import Design
from sdrml.neighbours.exact_index import ExactIndex
from sdrml.neighbours.index import SCAN_ROWS, NeighbourIndex
from sdrml.storage.state import State
from sdrml_ext import neighbours, votes
from sdrml_ext.rows import Rows

RESCORED = Design(
    sdr_len=10,
    cue_len=20,
    n_components=48,
    n_candidates=200,
    writes_per_slot=8,
    cells_per_write=2,
    max_sdr_size=3072,
    whitening=0,
)
BY_HITS = Design(
    sdr_len=32, cue_len=48, n_components=48, n_candidates=0, writes_per_slot=8, cells_per_write=3, whitening=0
)
NARROW = 16  # tables of up to this many features are searched exactly, at any length
SMALL_CELLS = 1 << 20  # values in a table that is worth neither a reduction nor a map
EXACT_CELLS = 1 << 25  # values in the largest wide table that is searched exactly
COMPONENTS, MORE_COMPONENTS = 47, 159  # with the height, these make whole vectors
VIEW_HEIGHT = 0.7  # of a reduced row's typical length
ENOUGH_VARIANCE = 0.7
REFIT_GROWTH = 1.5
OWN_PENALTY, SHARED_PENALTY = 0.3, 0.1  # see votes.blend
MAX_VOTERS = 512
VOTE_CELLS = 1 << 16  # totals that `predict` holds at once
MAX_LENGTH = 1e18  # of a row that is not reduced: squared distances must fit float32


@public("sdrml")
class MemoryClassifier(Classifier):
    """A nearest-neighbour classifier on an SDRMap, which learns in one shot and sizes itself to the data.

    Tables of few rows or few features are searched exactly by Euclidean distance. Larger ones go
    through the map, and wide ones are first reduced to a few components. The
    samples are kept, so that `partial_fit` can fit the reduction anew as the data grows.

    Parameters
    ----------
    rescore : if true, the map's candidates are re-ranked by exact distance. If false, the best
        ids vote by their hits alone, and no distance is computed.
    n_neighbors : how many neighbours vote. Their weights are those of the mix of them that comes
        closest to the query, or with `rescore=False` their hits squared.
    n_components : principal components kept of a wide table. None is 47 if those hold most of the
        variance; if not, the table is searched exactly while that is affordable, and then 159 are kept.
    """

    _seed: int
    _by_hits: bool
    _origin: np.ndarray | None
    _samples: list[Matrix]
    _reduction: Reduction | None
    _labels: np.ndarray
    _sample_of_row: np.ndarray
    _n_at_refit: int
    _index: NeighbourIndex

    def __init__(
        self,
        rescore: bool = True,
        *,
        n_neighbors: int = 20,
        n_components: int | None = None,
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
        labels, weights = self._votes(X)
        step = VOTE_CELLS // len(self.classes_) + 1
        parts = (self._totals(labels[i : i + step], weights[i : i + step]) for i in range(0, len(labels), step))
        return self.classes_[np.concatenate([totals.argmax(axis=1) for totals in parts])]

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the votes, of shape (n_samples, n_classes)."""
        shares = self._totals(*self._votes(X)).clip(0)
        return shares / shares.sum(axis=1, keepdims=True)

    def _votes(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each query's voters: their class numbers and their weights."""
        vectors, rows, scores = self._neighbours(X, None)
        if self._by_hits:
            rows, weights = rows.clip(0), scores.astype(np.float64) ** 2
        else:
            weights = np.empty(rows.shape)

            def blend(a: int, b: int) -> None:
                votes.blend(self._index.vectors, vectors[a:b], rows[a:b], OWN_PENALTY, SHARED_PENALTY, weights[a:b])

            map_chunks(blend, len(rows), rows.shape[1] ** 2 * (2 + vectors.shape[1] / 25), self.n_threads)
        return self._labels.take(self._sample_of_row.take(rows)), weights

    def _totals(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        n_classes = len(self.classes_)
        cells = labels + n_classes * np.arange(len(labels))[:, None]
        shares = np.bincount(cells.ravel(), weights.ravel(), len(labels) * n_classes).reshape(-1, n_classes)
        if not weights[:, 0].all():  # a cue that recalls nothing gets the class frequencies
            shares[~shares.any(axis=1)] = np.bincount(self._labels[: self._index.n_held], minlength=n_classes)
        return shares

    @reads
    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Return `(distances, indices)` of the nearest training samples, each (n_samples, n_neighbors).

        Distances are Euclidean, in the reduced space if there is one. With `rescore=False` hits
        take their place, and 0 hits with index -1 pad a short row.
        """
        _, rows, scores = self._neighbours(X, n_neighbors)
        indices = np.where(rows < 0, np.intp(-1), self._sample_of_row[rows.clip(0)]).astype(np.intp)
        if not return_distance:
            return indices
        return scores if self._by_hits else np.sqrt(scores, dtype=np.float64), indices

    @property
    def nbytes(self) -> int:
        """Bytes held: the map, the vectors and the kept samples."""
        self._check_fitted()
        samples = [part for X in self._samples for part in ([X.data, X.indices] if sparse.issparse(X) else [X])]
        return self._index.nbytes + 2 * self._labels.nbytes + sum(part.nbytes for part in samples)

    @property
    def table_nbytes(self) -> int:
        """Bytes in the SDRMap; 0 if the data is searched exactly."""
        self._check_fitted()
        return self._index.map.nbytes if self._index.map else 0

    def _neighbours(self, X: Any, k: int | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The embedded queries, their neighbours' rows, and the squared distances or hits."""
        X = self._check_X(X)
        n_held = self._index.n_held
        k = min(self._n_voters(), n_held) if k is None else check_int("n_neighbors", k, 1, n_held)
        vectors = self._embed(X if self._origin is None else to_float32(X, self.n_threads, self._origin))
        if self._by_hits:
            return vectors, *self._index.hits(vectors, k, self.n_threads).padded(k)
        return vectors, *self._index.search(vectors, k, self.n_threads)

    def _n_voters(self) -> int:
        return check_int("n_neighbors", self.n_neighbors, 1, MAX_VOTERS)

    def _learn(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        self._n_voters()
        n_components = check_int("n_components", COMPONENTS if self.n_components is None else self.n_components, 1)
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes)
        if reset:
            self._seed, self._by_hits = draw_seed(self.random_state), not self.rescore
            sample = sample_rows(X, 256, np.random.default_rng(self._seed))
            self._origin = None if X.dtype.itemsize < 8 or sparse.issparse(X) else far_offsets(*column_moments(sample))
            self._samples = []
            self._reduction = None
            self._labels, self._sample_of_row, self._n_at_refit = labels[:0], labels[:0], 0
        elif len(moved) < len(self.classes_):
            self._labels = moved[self._labels].astype(np.int32)
        n_before = 0 if reset else self._index.n_held
        n_rows, n_features = n_before + len(labels), X.shape[1]
        if n_rows > len(self._labels):
            self._labels = grown(self._labels, max(n_rows, 2 * n_before))
            self._sample_of_row = grown(self._sample_of_row, len(self._labels))
        self._labels[n_before:n_rows] = labels

        wide = n_features > max(n_components, NARROW)
        if self._origin is not None or (not sparse.issparse(X) and (X.dtype.itemsize == 8 or not wide)):
            X = to_float32(X, self.n_threads, self._origin)
        else:
            X = kept(X, self.n_threads)
        large = n_rows * n_features > (SMALL_CELLS if n_rows > SCAN_ROWS else EXACT_CELLS)
        if wide and large and n_rows >= REFIT_GROWTH * self._n_at_refit:
            X = stacked([*self._samples, X])
            self._samples, self._n_at_refit, n_before = [], n_rows, 0
            self._reduction = self._reduce(X, n_components)
        # Ties go to the lower row, so rows are shuffled: else data sorted by class would favour the first.
        order = np.random.default_rng([self._seed, n_before]).permutation(X.shape[0])
        vectors = self._embed(X, order)
        if n_before == 0:
            self._start_index(
                vectors.shape[1], not self._by_hits and not self._reduction and (wide or n_features <= NARROW)
            )
        self._index.append(vectors, self.n_threads)
        self._sample_of_row[n_before:n_rows] = n_before + order
        if wide:
            self._samples.append(X)
        return self

    def _start_index(self, width: int, exact: bool) -> None:
        design = (BY_HITS if self._by_hits else RESCORED)._replace(n_components=min(width, 256))
        scan_rows = 0 if self._by_hits else max(SCAN_ROWS, SMALL_CELLS // (width + 4))
        self._index = (ExactIndex if exact else NeighbourIndex)(width, design, self._seed, scan_rows)

    def _fitted_state(self) -> dict[str, Any]:
        n = self._index.n_held
        return {
            "classes": self.classes_, "seed": self._seed, "by_hits": self._by_hits, "origin": self._origin,
            "samples": stacked(self._samples) if self._samples else None, "n_at_refit": self._n_at_refit,
            "reduction": self._reduction and self._reduction.state(), "labels": self._labels[:n],
            "sample_of_row": self._sample_of_row[:n], "vectors": self._index.vectors[:n],
            "exact": isinstance(self._index, ExactIndex),
        }  # fmt: skip

    def _restore_fitted(self, state: State) -> None:
        self._restore_classes(state)
        d = self.n_features_in_
        self._seed, self._by_hits = state.integer("seed"), state.value("by_hits", bool)
        self._origin, self._n_at_refit = state.optional_tensor("origin", np.float64, (d,)), state.integer("n_at_refit")
        self._samples = [state.matrix("samples", d)] if state.has("samples") else []
        self._reduction = Reduction.from_state(state.part("reduction"), d) if state.has("reduction") else None
        self._labels = state.indices("labels", np.int32, (None,), len(self.classes_))
        self._sample_of_row = state.indices("sample_of_row", np.int32, self._labels.shape, len(self._labels))
        vectors = state.tensor("vectors", np.float32, (len(self._labels), None))
        self._start_index(vectors.shape[1], state.value("exact", bool))
        self._index.append(vectors.copy(), self.n_threads)

    def _reduce(self, X: Matrix, n_components: int) -> Reduction | None:
        """The reduction for a wide table, or None if it is better searched as it is."""
        rng = np.random.default_rng(self._seed)
        reduction, explained = Reduction.fit(X, n_components, rng, self.n_threads)
        if self.n_components is not None or explained >= ENOUGH_VARIANCE:
            return reduction
        if X.shape[0] * X.shape[1] <= EXACT_CELLS and not self._by_hits:
            return None
        return Reduction.fit(X, MORE_COMPONENTS, rng, self.n_threads)[0]

    def _embed(self, X: Matrix, order: np.ndarray | None = None) -> np.ndarray:
        """The rows as the index holds them; with `order`, row order[i] comes i-th."""
        reduction = self._reduction
        rows = Rows(X, reduction.shift if reduction else None)
        out = aligned_zeros((rows.n_rows, reduction.n_components + 1 if reduction else rows.n_features))
        if order is not None:
            places = np.empty_like(order)
            places[order] = np.arange(len(order))

        def chunk(start: int, stop: int) -> None:
            part = out[start:stop] if order is None else np.empty_like(out[start:stop])
            if reduction:
                part[:, :-1], part[:, -1] = reduction.project(rows, start, stop), VIEW_HEIGHT
            else:
                rows.read(start, part)
            if not max(part.max(), -part.min()) * math.sqrt(part.shape[1]) < MAX_LENGTH:
                raise ValueError(f"X has values too large for distances in float32; scale them to under {MAX_LENGTH:g}")
            if reduction:  # onto a sphere, as seen from off the plane, so that length still counts
                neighbours.read_unit(Rows(part), 0, part)
            if order is not None:
                out[places[start:stop]] = part

        map_chunks(chunk, len(out), 4 * out.shape[1] + (reduction.row_cost(X) if reduction else 0), self.n_threads)
        return out
