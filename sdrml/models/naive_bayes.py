"""Naive Bayes on binary pixels."""

import functools
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.utils import Tags

from sdrml._core import costs
from sdrml._core.catalogue import public
from sdrml._core.checks import check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, row_size, stacked
from sdrml._core.shared import reads
from sdrml._core.stream_sample import EVEN, WINDOW, Batch, StreamSample
from sdrml._core.threads import map_chunks, slices, thread_count
from sdrml.models.base import ClassWeight
from sdrml.models.linear import LinearClassifier
from sdrml.models.thresholds import learned_thresholds
from sdrml.models.weights import is_weightless, without_weightless
from sdrml.storage.state import State
from sdrml_ext.linear import Samples
from sdrml_ext.rows import Rows

CHANGED_SHARE = 0.2  # a stream moves a threshold if the new one reads this share of the rows differently


class FirstRows(NamedTuple):
    """The start of a stream. It is counted anew with each batch, until it is long enough to settle the thresholds."""

    X: Matrix
    labels: np.ndarray
    weights: np.ndarray


@public("sdrml")
class NaiveBayes(LinearClassifier):
    """Bernoulli naive Bayes with class priors, which picks the class of highest posterior in log space.

    Parameters
    ----------
    alpha : float, default 0.01
        Laplace smoothing: P(on | class) = (count + alpha) / (samples + 2 alpha).
    threshold : float or None, default None
        A value above this is ON. None learns one per feature: 0 for flags, pixels and sparse counts, and otherwise a
        cut near the middle. `partial_fit` moves one that later rows prove wrong.
    class_weight : dict, "balanced" or None, default None
        A factor on the weight of each label's samples. "balanced" gives all classes the same total; it needs `fit`.
    n_threads : int or None, default None
        None uses every core. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_counts_ : ndarray of shape (n_classes,)
        The samples seen, or the sum of their weights.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdrml import NaiveBayes
    >>> X, y = load_iris(return_X_y=True)
    >>> NaiveBayes().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    _alpha: float
    _threshold: float
    _offsets: np.ndarray | None  # what each feature's threshold adds to `_threshold`; None is zeros
    _counts: np.ndarray
    _first_rows: FirstRows | None
    _sample: StreamSample | None  # of a stream that learns its thresholds; the targets are the label and the weight
    class_counts_: np.ndarray

    def __init__(
        self,
        alpha: float = 0.01,
        *,
        threshold: float | None = None,
        class_weight: ClassWeight = None,
        n_threads: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.threshold = threshold
        self.class_weight = class_weight
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it sees only whether each value is above the threshold
        return tags

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start anew, and count the ON inputs by class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels: all numbers or all text.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts. One of weight 0 is left out.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict([[1, 0]]).tolist()
        ['a']
        """
        return self._learn(X, y, None, sample_weight, partial=False)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Count more samples. New classes may come at any time.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels: all numbers or all text.
        classes : array-like of shape (n_classes,), optional
            Labels to include before any sample has them.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts. One of weight 0 is left out.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().partial_fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.partial_fit([[1, 1]], ["c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        return self._learn(X, y, classes, sample_weight, partial=True)

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict_proba([[0, 1]]).argmax(axis=1).tolist()
        [1]
        """
        return np.exp(self.predict_log_proba(X))

    @reads
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of the probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The columns follow `classes_`.

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict_log_proba([[0, 1]]).argmax(axis=1).tolist()
        [1]
        """
        return np.asarray(log_softmax(self._scores(self._check_X(X)).astype(np.float64), axis=1))

    @property
    def thresholds_(self) -> np.ndarray:
        """The value above which each feature is ON. Its shape is (n_features,).

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> NaiveBayes().fit([[10], [20]], ["a", "b"]).thresholds_.tolist()
        [15.0]
        """
        return self._threshold + (np.zeros(self.n_features_in_) if self._offsets is None else self._offsets)

    @property
    def pixel_probabilities_(self) -> np.ndarray:
        """The chance that each input is ON. Its shape is (n_classes, n_features).

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.pixel_probabilities_.round(2).tolist()
        [[0.99, 0.01], [0.01, 0.99]]
        """
        return np.asarray((self._counts + self._alpha) / (self.class_counts_[:, None] + 2 * self._alpha))

    @reads
    def odds_ratio(self, label: Any, other: Any) -> np.ndarray:
        """For each input, P(on | label) / P(on | other). Above 1, being ON speaks for `label`.

        Parameters
        ----------
        label, other : labels
            Two of `classes_`.

        Returns
        -------
        ndarray of shape (n_features,)

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> (model.odds_ratio("a", "b") > 1).tolist()
        [True, False]
        """
        self._check_fitted()
        first, second = self.pixel_probabilities_[self._indices([label, other])]
        return np.asarray(first / second)

    @reads
    def typical_examples(self, X: Any, y: Any) -> dict[Any, tuple[int, int]]:
        """For each class in y, the rows of X that are most and least likely under that class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels: all numbers or all text.

        Returns
        -------
        dict
            By label, the row numbers of the most and the least likely sample.

        Examples
        --------
        >>> from sdrml import NaiveBayes
        >>> model = NaiveBayes().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.typical_examples([[0, 1], [1, 0]], ["a", "a"])
        {'a': (1, 0)}
        """
        X, labels = self._check_X(X), self._indices(y)
        if len(labels) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but y has {len(labels)} labels")
        rows, log_odds = self._rows(X), self._log_odds().T.astype(np.float32, order="C")
        scores = np.empty((len(labels), len(self.classes_)), np.float32)
        rows.project(0, log_odds, np.zeros(len(self.classes_), np.float32), scores)
        members = {c: np.flatnonzero(labels == c) for c in np.unique(labels)}
        names = self.classes_.tolist()
        return {
            names[c]: (int(own[scores[own, c].argmax()]), int(own[scores[own, c].argmin()]))
            for c, own in members.items()
        }

    def _fitted_state(self) -> dict[str, Any]:
        first = self._first_rows
        return super()._fitted_state() | {
            "alpha": self._alpha,
            "threshold": self._threshold,
            "threshold_offsets": self._offsets,
            "on_counts": self._counts,
            "class_counts": self.class_counts_,
            "first_rows": first and {"rows": first.X, "labels": first.labels, "sample_weights": first.weights},
            "stream": self._sample and self._sample.state(),
        }

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._alpha, self._threshold = state.real("alpha", 0, ends="()"), state.real("threshold")
        self._offsets = state.optional_tensor("threshold_offsets", np.float64, (self.n_features_in_,))
        self._counts = state.tensor("on_counts", np.float64, (len(self.classes_), self.n_features_in_))
        self.class_counts_ = state.tensor("class_counts", [np.int64, np.float64], self.classes_.shape)
        self._first_rows = self._sample = None
        if state.has("stream"):
            self._sample = StreamSample.from_state(state.part("stream"), self.n_features_in_, n_targets=2)
        if state.has("first_rows"):
            first = state.part("first_rows")
            X = first.matrix("rows", self.n_features_in_)
            labels = first.indices("labels", np.int32, X.shape[:1], len(self.classes_))
            self._first_rows = FirstRows(X, labels, first.tensor("sample_weights", np.float64, X.shape[:1]))

    def _indices(self, labels: Any) -> np.ndarray:
        index = {label: i for i, label in enumerate(self.classes_.tolist())}
        try:
            return np.array([index[label] for label in np.ravel(labels).tolist()])
        except KeyError as error:
            raise ValueError(f"{error} is not one of the classes") from None

    def _log_odds(self) -> np.ndarray:
        return np.asarray(np.log(self._counts + self._alpha) - np.log(self._off_counts() + self._alpha))

    def _off_counts(self) -> np.ndarray:
        return np.maximum(self.class_counts_[:, None] - self._counts, 0)  # sums of weights may round either way

    def _rows(self, X: Matrix) -> Rows:
        return Rows(X, self._offsets, None, self._threshold)

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, partial: bool) -> Self:
        self._alpha = check_real("alpha", self.alpha, 0, ends="()")
        reset = not (partial and self.__sklearn_is_fitted__())
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes, partial)
        weights = self._sample_weights(sample_weight, labels, partial)
        if not (partial and is_weightless(weights)):
            weights, X, labels = without_weightless(weights, X, labels)
        elif reset:
            return self._left_unfitted()
        if not reset and self._first_rows is not None:
            X, labels, weights = self._after_first_rows(moved, X, labels, weights)
            reset = True
        if reset:
            self._set_thresholds(X, labels, weights, partial)

        self._weights, n_classes = self._widened(None, moved), len(self.classes_)
        counts, class_counts = np.zeros((n_classes, X.shape[1])), np.bincount(labels, weights, n_classes)
        if not reset:
            counts[moved] = self._counts
            class_counts = class_counts.astype(np.result_type(class_counts, self.class_counts_))
            class_counts[moved] += self.class_counts_
        self._count(X, labels, weights, counts)
        self._counts, self.class_counts_ = counts, class_counts
        if self._sample is not None:
            if not reset and len(moved) < n_classes:
                self._sample = self._sample.relabelled(moved)
            if not is_weightless(weights):
                self._follow_stream(self._sample, X, labels, weights)
        self._set_weights()
        return self

    def _after_first_rows(
        self, moved: np.ndarray, X: Matrix, labels: np.ndarray, weights: np.ndarray | None
    ) -> tuple[Matrix, np.ndarray, np.ndarray | None]:
        """The stream so far, ending with this batch."""
        assert self._first_rows is not None
        first = self._first_rows
        weights = np.concatenate([first.weights, np.ones(len(labels)) if weights is None else weights])
        labels = np.concatenate([moved[first.labels], labels], dtype=np.int32)
        weights, X, labels = without_weightless(weights, stacked([first.X, X]), labels)
        return X, labels, None if np.all(weights == 1) else weights

    def _set_thresholds(self, X: Matrix, labels: np.ndarray, weights: np.ndarray | None, partial: bool) -> None:
        self._first_rows = self._sample = None
        if self.threshold is not None:
            self._threshold, self._offsets = check_real("threshold", self.threshold), None
            return
        self._threshold, self._offsets = 0.0, learned_thresholds(X, labels, weights)
        if partial and len(labels) < WINDOW:
            self._first_rows = FirstRows(X.copy(), labels, np.ones(len(labels)) if weights is None else weights)
        elif partial:
            self._sample = StreamSample()

    def _follow_stream(self, earlier: StreamSample, X: Matrix, labels: np.ndarray, weights: np.ndarray | None) -> None:
        """Sample a batch that has been counted, and from time to time check the thresholds against the sample."""
        targets = np.column_stack([labels, np.ones(len(labels)) if weights is None else weights])
        self._sample = earlier.after(Batch(X, targets), EVEN)
        if earlier.drawn is not None and self._sample.drawn is not None and self._sample.is_due_since(earlier):
            self._move_thresholds(self._sample.drawn)

    def _move_thresholds(self, sample: Batch) -> None:
        """Replace the thresholds that do not suit the sample, as when the first rows were all of one class.

        The rows that were counted are gone, so the counts of those features are estimated from the sample.
        """
        labels, weights = sample.labels, sample.targets[:, 1]
        old, fresh = self.thresholds_, learned_thresholds(sample.X, labels, weights)
        fresh = np.zeros_like(old) if fresh is None else fresh
        features = np.flatnonzero(fresh != old)
        values = sample.X[:, features]
        values = values if isinstance(values, np.ndarray) else values.toarray()
        is_on = values > fresh[features]
        is_wrong = np.mean(is_on != (values > old[features]), axis=0) > CHANGED_SHARE
        if not is_wrong.any():
            return
        features, is_on, weights = features[is_wrong], is_on[:, is_wrong], weights / weights.mean()
        # Each class gets one more row, an average one, so that a class that the sample lacks says nothing.
        n_on = np.tile(np.average(is_on, axis=0, weights=weights), (len(self.classes_), 1))
        np.add.at(n_on, labels, is_on * weights[:, None])
        n_rows = np.bincount(labels, weights, len(self.classes_)) + 1
        self._counts[:, features] = n_on * (self.class_counts_ / n_rows)[:, None]
        old[features] = fresh[features]
        self._offsets = old

    def _set_weights(self) -> None:
        log_odds, class_counts, n_classes = self._log_odds(), self.class_counts_, len(self.classes_)
        log_sizes = np.log(class_counts[:, None] + 2 * self._alpha)
        all_off = (np.log(self._off_counts() + self._alpha) - log_sizes).sum(axis=1)
        with np.errstate(divide="ignore"):  # a class that is announced but not yet seen is impossible
            bias = all_off + np.log(class_counts)
        # What all classes share changes no posterior; without it, float32 sums stay small and precise.
        self._weights[:-1, :n_classes] = (log_odds - log_odds.mean(axis=0)).T
        self._weights[-1, :n_classes] = bias - bias.max()

    def _count(self, X: Matrix, labels: np.ndarray, weights: np.ndarray | None, counts: np.ndarray) -> None:
        """Each thread counts some rows in a table of its own, unless such tables would cost more than they save."""
        rows, work = self._rows(X), row_size(X) * costs.TEST_VALUE
        n_shares = min(thread_count(self.n_threads), int(len(labels) * work / counts.size) + 1)
        tables = [counts, *(np.zeros_like(counts) for _ in range(1, n_shares))]
        samples = [Samples(rows, labels, len(counts), weights) for _ in tables]

        def count(orders: list[np.ndarray], start: int, stop: int) -> None:
            for share in range(start, stop):
                samples[share].count(orders[share], tables[share])

        for part in slices(len(labels), work / n_shares):
            orders = np.array_split(np.arange(part.start, part.stop, dtype=np.int64), n_shares)
            map_chunks(functools.partial(count, orders), n_shares, len(orders[0]) * work, n_shares)
        for table in tables[1:]:
            counts += table
