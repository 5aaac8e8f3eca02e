"""Classify by remembering: every sample is stored once, and its nearest stored neighbours vote."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, kept, stacked, to_float32
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.models.base import Classifier, ClassWeight
from sdrml.models.remembering import space, voting
from sdrml.models.remembering.learning import Learner, serves_badly
from sdrml.models.remembering.recollection import Recollection
from sdrml.models.remembering.samples import Samples
from sdrml.models.remembering.strategy import choose_strategy
from sdrml.models.weights import is_weightless, without_weightless
from sdrml.neighbours.stores import Store
from sdrml.storage.state import State

MAX_VOTERS = 512
FIRST_ROWS = 256  # 64-bit samples are kept as they came until there are this many to choose the origin by
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30
REFIT_GROWTH = 1.5  # the search is chosen and built anew when the samples have grown by this factor
# Between refits, a reduction is watched: new samples that it serves badly bring the refit forward.
REVIEW_GROWTH, REVIEW_ROWS = 1 + 1 / 128, 32


@public("sdrml")
class MemoryClassifier(Classifier):
    """A nearest-neighbour classifier that learns in one shot, and chooses its search to suit the data.

    It compares samples by Euclidean distance, so scale features that have different units. A large, wide table is
    first reduced to a few principal components, but only if held-out samples show that this costs no accuracy.

    Parameters
    ----------
    rescore : bool, default True
        If true, neighbours are ranked by distance. If false, they are recalled from an SDRMap and vote by their hits,
        and no distance is computed.
    n_neighbors : int, default 20
        How many neighbours vote.
    n_components : int, optional
        Reduce a large table to this many components, with no check. By default 47 and 159 are tried.
    class_weight : dict, "balanced" or None, default None
        A factor on the votes of each class. "balanced" gives every class the same total, and works only in `fit`.
    random_state : int, Generator or None, default 0
    n_threads : int, optional
        By default every core that the process may use.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, in ascending order.

    Examples
    --------
    >>> from sdrml import MemoryClassifier
    >>> model = MemoryClassifier().fit([[0, 0], [0, 1], [5, 5], [5, 6]], ["low", "low", "high", "high"])
    >>> model.partial_fit([[9, 0]], ["wide"]).predict([[0, 0.4], [9, 0.1]]).tolist()
    ['low', 'wide']
    """

    _seed: int
    _origin: np.ndarray | None  # taken off features so far from 0 that float32 would lose their differences
    _first_rows: np.ndarray | None
    _unit_rows: bool  # whether the samples have length 1
    _recollection: Recollection
    _unreduced: list[Matrix]  # the samples in order, kept only while they are reduced, to fit the reduction anew
    _n_at_refit: int
    _n_at_review: int

    def __init__(
        self,
        rescore: bool = True,
        *,
        n_neighbors: int = 20,
        n_components: int | None = None,
        class_weight: ClassWeight = None,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.rescore = rescore
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.class_weight = class_weight
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget everything, and remember these samples.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Labels: text or whole numbers.
        sample_weight : array of shape (n_samples,), optional
            A factor on each sample's vote. A sample of weight 0 is not stored.

        Returns
        -------
        MemoryClassifier
            This model.

        Examples
        --------
        >>> from sdrml import MemoryClassifier
        >>> MemoryClassifier().fit([[0], [1]], ["no", "yes"]).classes_.tolist()
        ['no', 'yes']
        """
        return self._learn(X, y, None, sample_weight, reset=True, partial=False)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Remember more samples.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        y : array of shape (n_samples,)
            Labels: text or whole numbers.
        classes : array of shape (n_classes,), optional
            Labels to announce. It is never needed, since new classes may come at any time.
        sample_weight : array of shape (n_samples,), optional
            A factor on each sample's vote. A sample of weight 0 is not stored.

        Returns
        -------
        MemoryClassifier
            This model.

        Examples
        --------
        >>> from sdrml import MemoryClassifier
        >>> MemoryClassifier().partial_fit([[0]], ["no"]).partial_fit([[1]], ["yes"]).predict([[1]]).tolist()
        ['yes']
        """
        return self._learn(X, y, classes, sample_weight, reset=not self.__sklearn_is_fitted__(), partial=True)

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each sample.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from sdrml import MemoryClassifier
        >>> MemoryClassifier().fit([[0], [1]], ["no", "yes"]).predict([[0.9]]).tolist()
        ['yes']
        """
        best = voting.best_classes(*self._votes(X))
        return self.classes_[best]

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)

        Examples
        --------
        >>> from sdrml import MemoryClassifier
        >>> MemoryClassifier().fit([[0], [1]], ["no", "yes"]).predict_proba([[0.5]]).round(2).tolist()
        [[0.5, 0.5]]
        """
        return voting.probabilities(*self._votes(X))

    @reads
    def kneighbors(self, X: Any, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Find the nearest training samples. Among 32,768 or more of over 16 features, a few may be missed.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
        n_neighbors : int, optional
            By default as many as vote.
        return_distance : bool, default True
            If false, only the indices are returned.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Euclidean, in the reduced space if there is one. With `rescore=False` hits take their place.
        indices : ndarray of shape (n_samples, n_neighbors)
            Each neighbour's place among all the samples given since the model was first fitted. With `rescore=False`,
            -1 pads a short row.

        Examples
        --------
        >>> from sdrml import MemoryClassifier
        >>> distances, indices = MemoryClassifier().fit([[0], [3]], ["no", "yes"]).kneighbors([[2]])
        >>> distances.tolist(), indices.tolist()
        ([[1.0, 2.0]], [[1, 0]])
        """
        queries, recollection = self._queries(X), self._recollection
        samples = recollection.samples
        k = (
            min(self._n_voters(), samples.n)
            if n_neighbors is None
            else check_int("n_neighbors", n_neighbors, 1, samples.n)
        )
        rows, scores = recollection.neighbours(queries, k, self.n_threads)
        indices = np.where(rows < 0, -1, samples.numbers[recollection.sample_of_row[rows.clip(0)]]).astype(np.intp)
        if not return_distance:
            return indices
        return scores if recollection.by_hits else np.sqrt(scores, dtype=np.float64), indices

    @property
    def nbytes(self) -> int:
        """Bytes held: the vectors, their labels, any map, and the samples that are kept for a reduction."""
        self._check_fitted()
        arrays = [part for X in self._unreduced for part in ([X.data, X.indices] if sparse.issparse(X) else [X])]
        return self._recollection.nbytes + sum(array.nbytes for array in arrays)

    @property
    def table_nbytes(self) -> int:
        """Bytes in the SDRMap, which only `rescore=False` has."""
        self._check_fitted()
        return self._recollection.table_nbytes

    def _fitted_state(self) -> dict[str, Any]:
        return self._recollection.state() | {
            "classes": self.classes_,
            "seed": self._seed,
            "origin": self._origin,
            "first_rows": self._first_rows,
            "unit_rows": self._unit_rows,
            "unreduced": stacked(self._unreduced) if self._unreduced else None,
            "n_at_refit": self._n_at_refit,
            "n_at_review": self._n_at_review,
        }

    def _restore_fitted(self, state: State) -> None:
        self._restore_classes(state)
        self._seed = state.integer("seed")
        self._origin = state.optional_tensor("origin", np.float64, (self.n_features_in_,))
        self._recollection = Recollection.from_state(state, self.n_features_in_, len(self.classes_))
        n_samples = self._recollection.samples.n
        self._first_rows = state.optional_tensor("first_rows", np.float64, (n_samples, self.n_features_in_))
        self._unit_rows = state.value("unit_rows", bool)
        self._unreduced = [state.matrix("unreduced", self.n_features_in_)] if state.has("unreduced") else []
        n_kept = sum(X.shape[0] for X in self._unreduced)
        state.check(n_kept == (n_samples if self._recollection.reduction else 0), "only reduced samples are all kept")
        self._n_at_refit = state.integer("n_at_refit", 1, n_samples)
        self._n_at_review = state.integer("n_at_review", 1, n_samples)

    def _n_voters(self) -> int:
        return check_int("n_neighbors", self.n_neighbors, 1, MAX_VOTERS)

    def _prepared(self, X: Matrix, is_whole_table: bool = False) -> Matrix:
        """A query is treated just as a sample is, so that an equal one lies at distance 0."""
        if self._origin is not None or space.needs_rounding(X):
            X = to_float32(X, self.n_threads, self._origin)
        space.check_lengths(X, is_whole_table, self.n_threads)
        return space.with_zero_rows_moved(X) if self._unit_rows else X

    def _queries(self, X: Any) -> Store:
        X = self._check_X(X)
        return self._recollection.embed(self._prepared(X), self.n_threads)

    def _votes(self, X: Any) -> tuple[voting.Ballots, np.ndarray, np.ndarray]:
        queries, recollection = self._queries(X), self._recollection
        ballots = recollection.ballots(queries, self._n_voters(), self.n_threads)
        return ballots, recollection.samples.class_totals, recollection.mixture

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, reset: bool, partial: bool) -> Self:
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes, partial)
        weights, n_given = self._sample_weights(sample_weight, labels, partial), len(labels)
        samples = (Samples.none() if reset else self._recollection.samples).with_classes(moved, len(self.classes_))
        if partial and is_weightless(weights):
            if reset:
                return self._left_unfitted()
            self._recollection = self._recollection.passing_over(samples, n_given)
            return self
        weights, X, labels, numbers = without_weightless(weights, X, labels, np.arange(n_given))
        weights = np.ones(len(labels)) if weights is None else weights
        if not MIN_WEIGHT <= weights.min() <= weights.max() <= MAX_WEIGHT:
            raise ValueError(f"a weight must be 0, or between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}")
        n_before, samples = samples.n, samples.extended(labels, weights, numbers, n_given)
        if reset:
            self._seed = draw_seed(self.random_state)
            self._start_over(X, samples)
            return self
        keeps_first_rows = self._first_rows is not None and isinstance(X, np.ndarray)
        self._first_rows = stacked([self._first_rows, X]) if keeps_first_rows else None
        if samples.n < REFIT_GROWTH * self._n_at_refit:
            self._append(X, samples)
        elif self._first_rows is not None:
            self._start_over(self._first_rows, samples)
        else:
            self._refit(stacked([*self._all_samples(), self._prepared(X)]), samples, is_own=True)
        if self._recollection.first_recent > n_before:
            self._recollection = replace(self._recollection, first_recent=n_before)
        return self

    def _start_over(self, X: Matrix, samples: Samples) -> None:
        """Learn from all the samples as they were given."""
        self._origin, self._unit_rows = space.origin_for(X), False
        self._first_rows = X.astype(np.float64) if space.needs_rounding(X) and len(X) < FIRST_ROWS else None
        prepared = self._prepared(X, is_whole_table=samples.n > 1)
        self._refit(prepared, samples, is_own=prepared is not X)

    def _append(self, X: Matrix, samples: Samples) -> None:
        prepared = self._prepared(X)
        self._recollection = self._recollection.extended(prepared, samples, self._seed, self.n_threads)
        if self._recollection.reduction:
            self._keep_unreduced(kept(X, self.n_threads) if prepared is X else prepared)
            self._review_reduction()

    def _refit(self, X: Matrix, samples: Samples, is_own: bool) -> None:
        """Choose and build the search for all the prepared samples. `is_own` says that nobody else can change X."""
        if not self._unit_rows and space.has_unit_rows(X):
            self._unit_rows, X = True, space.with_zero_rows_moved(X)
        n_components = None if self.n_components is None else check_int("n_components", self.n_components, 1)
        strategy = choose_strategy(samples.n, X.shape[1], Store.suits_sparse(X), self.rescore, n_components)
        self._recollection = Learner(X, samples, self._n_voters(), self._seed, self.n_threads).learn(strategy)
        self._unreduced = [X if is_own else kept(X, self.n_threads)] if self._recollection.reduction else []
        self._n_at_refit = self._n_at_review = samples.n

    def _all_samples(self) -> list[Matrix]:
        """The samples so far, in order and in parts."""
        recollection = self._recollection
        if recollection.reduction:
            return self._unreduced
        return [recollection.store.take(recollection.rows_of(np.arange(recollection.samples.n))).as_matrix()]

    def _keep_unreduced(self, X: Matrix) -> None:
        """Parts of like size are joined, so that there are few even if the samples come one by one."""
        parts = [*self._unreduced, X]
        while len(parts) > 2 and parts[-2].shape[0] <= parts[-1].shape[0]:
            parts[-2:] = [stacked(parts[-2:])]
        self._unreduced = parts

    def _review_reduction(self) -> None:
        """New classes may differ only in directions that the reduction leaves out."""
        recollection, n_before = self._recollection, self._n_at_review
        samples = recollection.samples
        if self.n_components is not None or samples.n < max(REVIEW_GROWTH * n_before, n_before + REVIEW_ROWS):
            return
        self._n_at_review = samples.n
        if serves_badly(recollection, n_before, self._n_voters(), self._seed, self.n_threads):
            self._refit(stacked(self._unreduced), samples, is_own=True)
