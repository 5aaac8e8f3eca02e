"""A softmax layer on sparse codes that learns on line."""

from typing import Any, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, column_moments, row_major
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.models.linear import LinearClassifier
from sdrml.storage.state import State
from sdrml_ext.linear import Samples
from sdrml_ext.losses import softmax_rows
from sdrml_ext.rows import Rows

STEP = 4.0  # how far a wholly wrong answer moves a sample's own scores, at the default rate


@public("sdrml")
class SDRClassifier(LinearClassifier):
    """Sum the ON bits' rows of weights, take the softmax p, and add rate * (target - p) to those rows.

    X has a column per bit, as an encoder's `transform` gives it. Values other than 1 weight their rows.

    Parameters
    ----------
    learning_rate : None is 4 over the first data's mean number of ON bits (its mean squared length).
    epochs : passes in `fit`.
    decay : whether `fit` lowers the rate in a straight line to 0. `partial_fit` keeps it constant.
    shuffle : whether `fit` shuffles. `partial_fit` keeps the order.
    progress : whether to show a bar on a terminal.

    Attributes
    ----------
    history_ : "accuracy" of each pass on the samples as they came.
    """

    history_: dict[str, list[float]]
    _default_rate: float

    def __init__(
        self,
        learning_rate: float | None = None,
        epochs: int = 6,
        *,
        decay: bool = True,
        shuffle: bool = True,
        progress: bool = False,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.decay = decay
        self.shuffle = shuffle
        self.progress = progress
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Start anew, and train on X, of shape (n_samples, sdr_size)."""
        rng = np.random.default_rng(draw_seed(self.random_state)) if self.shuffle else None
        return self._learn(X, y, None, True, check_int("epochs", self.epochs, 1), rng, self.decay)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from each sample once. New classes may come at any time."""
        return self._learn(X, y, classes, not self.__sklearn_is_fitted__(), 1, None, False)

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n_samples, n_classes)."""
        return softmax_rows(self._scores(self._check_X(X)))

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"default_rate": self._default_rate, "history": self.history_}

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._default_rate, self.history_ = state.real("default_rate", 0), state.curves("history")

    def _learn(
        self, X: Any, y: Any, classes: Any, reset: bool, n_epochs: int, rng: np.random.Generator | None, decay: bool
    ) -> Self:
        if _lists_positions(X):
            raise ValueError("X looks like bit positions from encode(); give the binary matrix from transform()")
        X = row_major(self._check_X(X, reset), self.n_threads)
        labels, moved = self._check_y(y, X.shape[0], reset, classes)
        if reset:
            self._default_rate = STEP / _mean_square_length(X)
        rate = self._default_rate
        if self.learning_rate is not None:
            rate = check_real("learning_rate", self.learning_rate, 0, ends="()")
        self._weights = self._widened(None if reset else self._weights, moved)
        self.history_ = {"accuracy": [] if reset else list(self.history_["accuracy"])}
        samples, done = Samples(Rows(X), labels, len(self.classes_)), 0
        for parts in self._passes(X, n_epochs, rng, self.progress):
            n_right = 0
            for order in parts:
                rates = rate * (1 - decay * np.arange(done, done + len(order)) / (n_epochs * len(labels)))
                n_right += samples.softmax(order, self._weights, rates)
                done += len(order)
            self.history_["accuracy"].append(n_right / len(labels))
        self._check_weights(rate)
        return self


def _lists_positions(X: Any) -> bool:
    is_int32_table = isinstance(X, np.ndarray) and X.dtype == np.int32 and X.ndim == 2
    return is_int32_table and X.shape[1] > 3 and bool((np.diff(X) > 0).all())


def _mean_square_length(X: Matrix) -> float:
    mean, deviation = column_moments(X[:: X.shape[0] // 1024 + 1])
    return float(np.sum(mean**2 + deviation**2)) or 1.0
