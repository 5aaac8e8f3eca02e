"""Naive Bayes on binary pixels."""

from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.utils import Tags

from sdrml._core import costs
from sdrml._core.catalogue import public
from sdrml._core.checks import check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, row_size
from sdrml._core.shared import reads
from sdrml._core.threads import map_chunks, slices, thread_count
from sdrml.models.linear import LinearClassifier
from sdrml.storage.state import State
from sdrml_ext.linear import Samples
from sdrml_ext.rows import Rows


@public("sdrml")
class NaiveBayes(LinearClassifier):
    """Bernoulli naive Bayes with class priors, which picks the class of highest posterior in log space.

    Parameters
    ----------
    alpha : Laplace smoothing; P(on | class) = (count + alpha) / (samples + 2 alpha).
    threshold : a value above this is ON. The default suits binary data and counts; for grey
        images, try half the brightest value.

    Attributes
    ----------
    pixel_probabilities_ : (n_classes, n_features) chance that each input is ON.
    class_counts_ : (n_classes,) samples seen.
    """

    _alpha: float
    _counts: np.ndarray
    class_counts_: np.ndarray

    def __init__(self, alpha: float = 0.01, *, threshold: float = 0.0, n_threads: int | None = None) -> None:
        self.alpha = alpha
        self.threshold = threshold
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it sees only whether each value is above the threshold
        return tags

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Count the ON inputs of X, of shape (n_samples, n_features), by class."""
        return self._learn(X, y, None, reset=True)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Count more samples. New classes may come at any time."""
        return self._learn(X, y, classes, reset=not self.__sklearn_is_fitted__())

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """Posteriors of shape (n_samples, n_classes)."""
        return np.exp(self.predict_log_proba(X))

    @reads
    def predict_log_proba(self, X: Any) -> np.ndarray:
        return np.asarray(log_softmax(self._scores(self._check_X(X)).astype(np.float64), axis=1))

    @property
    def pixel_probabilities_(self) -> np.ndarray:
        return np.asarray((self._counts + self._alpha) / (self.class_counts_[:, None] + 2 * self._alpha))

    @reads
    def odds_ratio(self, label: Any, other: Any) -> np.ndarray:
        """For each input, P(on | label) / P(on | other). Above 1, being ON speaks for `label`."""
        self._check_fitted()
        first, second = self.pixel_probabilities_[self._indices([label, other])]
        return np.asarray(first / second)

    @reads
    def typical_examples(self, X: Any, y: Any) -> dict[Any, tuple[int, int]]:
        """For each class in y, the rows of X that are most and least likely under that class."""
        X, labels = self._check_X(X), self._indices(y)
        if len(labels) != X.shape[0]:
            raise ValueError(f"X has {X.shape[0]} rows, but y has {len(labels)} labels")
        rows, log_odds = Rows(X, threshold=self._threshold), self._log_odds().T.astype(np.float32, order="C")
        scores = np.empty((len(labels), len(self.classes_)), np.float32)
        rows.project(0, log_odds, np.zeros(len(self.classes_), np.float32), scores)
        members = {c: np.flatnonzero(labels == c) for c in np.unique(labels)}
        names = self.classes_.tolist()
        return {
            names[c]: (int(own[scores[own, c].argmax()]), int(own[scores[own, c].argmin()]))
            for c, own in members.items()
        }

    def _fitted_state(self) -> dict[str, Any]:
        counts = {"on_counts": self._counts, "class_counts": self.class_counts_.astype(np.int64)}
        return super()._fitted_state() | {"alpha": self._alpha, "threshold": self._threshold} | counts

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._alpha, self._threshold = state.real("alpha", 0, ends="()"), state.real("threshold")
        self._counts = state.tensor("on_counts", np.float64, (len(self.classes_), self.n_features_in_))
        self.class_counts_ = state.tensor("class_counts", np.int64, self.classes_.shape)

    def _indices(self, labels: Any) -> np.ndarray:
        index = {label: i for i, label in enumerate(self.classes_.tolist())}
        try:
            return np.array([index[label] for label in np.ravel(labels).tolist()])
        except KeyError as error:
            raise ValueError(f"{error} is not one of the classes") from None

    def _log_odds(self) -> np.ndarray:
        return np.log(self._counts + self._alpha) - np.log(self.class_counts_[:, None] - self._counts + self._alpha)

    def _learn(self, X: Any, y: Any, classes: Any, reset: bool) -> Self:
        self._alpha = check_real("alpha", self.alpha, 0, ends="()")
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes)
        self._weights, n_classes = self._widened(None, moved), len(self.classes_)
        counts, class_counts = np.zeros((n_classes, X.shape[1])), np.bincount(labels, minlength=n_classes)
        if reset:
            self._threshold = check_real("threshold", self.threshold)
        else:
            counts[moved] = self._counts
            class_counts[moved] += self.class_counts_
        self._count(X, labels, counts)
        self._counts, self.class_counts_ = counts, class_counts

        log_odds, sizes = self._log_odds(), class_counts[:, None]
        all_off = (np.log(sizes - counts + self._alpha) - np.log(sizes + 2 * self._alpha)).sum(axis=1)
        with np.errstate(divide="ignore"):  # a class that is announced but not yet seen is impossible
            bias = all_off + np.log(class_counts)
        # What all classes share changes no posterior; without it, float32 sums stay small and precise.
        self._weights[:-1, :n_classes] = (log_odds - log_odds.mean(axis=0)).T
        self._weights[-1, :n_classes] = bias - bias.max()
        return self

    def _count(self, X: Matrix, labels: np.ndarray, counts: np.ndarray) -> None:
        """Each thread counts some rows in a table of its own, unless such tables would cost more than they save."""
        rows, work = Rows(X, threshold=self._threshold), row_size(X) * costs.TEST_VALUE
        n_shares = min(thread_count(self.n_threads), int(len(labels) * work / counts.size) + 1)
        tables = [counts, *(np.zeros_like(counts) for _ in range(1, n_shares))]
        samples = [Samples(rows, labels, len(counts)) for _ in tables]

        def count(orders: list[np.ndarray], start: int, stop: int) -> None:
            for share in range(start, stop):
                samples[share].count(orders[share], tables[share])

        for part in slices(len(labels), work / n_shares):
            orders = np.array_split(np.arange(part.start, part.stop, dtype=np.int64), n_shares)
            map_chunks(partial(count, orders), n_shares, len(orders[0]) * work, n_shares)
        for table in tables[1:]:
            counts += table
