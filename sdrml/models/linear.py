"""What the one-layer classifiers share: a row of weights per input, and scores that are sums of rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_copy, aligned_zeros
from sdrml._core.checks import check_fits
from sdrml._core.matrix import Matrix, row_size
from sdrml._core.seeds import sample_order
from sdrml._core.shared import reads
from sdrml._core.terminal import progress
from sdrml._core.threads import map_chunks, slices
from sdrml.models.base import Classifier
from sdrml.models.scaled import ScaledModel
from sdrml.storage.state import State
from sdrml_ext.linear import shuffled
from sdrml_ext.rows import Rows

WIDTH_STEP = 16  # columns come in whole vectors at every instruction set
ALL_ROWS = slice(None)


class LinearClassifier(Classifier):
    _weights: np.ndarray  # (n_features + 1, n_classes and padding); the last row is the bias

    @property
    def coef_(self) -> np.ndarray:
        """Weights of shape (n_classes, n_features)."""
        return self._weights[:-1, : len(self.classes_)].T

    @property
    def intercept_(self) -> np.ndarray:
        """Biases of shape (n_classes,)."""
        return self._weights[-1, : len(self.classes_)]

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """The label with the highest score.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from sdrml import Perceptron
        >>> model = Perceptron().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict([[0, 1]]).tolist()
        ['b']
        """
        best = self._scores(self._check_X(X)).argmax(axis=1)
        return self.classes_[best]

    def _fitted_state(self) -> dict[str, Any]:
        return {"classes": self.classes_, "weights": self._weights}

    def _restore_fitted(self, state: State) -> None:
        self._restore_classes(state)
        self._weights = state.tensor("weights", np.float32, self._weights_shape())

    def _weights_shape(self) -> tuple[int, int]:
        return self.n_features_in_ + 1, WIDTH_STEP * -(-len(self.classes_) // WIDTH_STEP)

    def _rows(self, X: Matrix) -> Rows:
        """The inputs as the weights see them."""
        raise NotImplementedError

    def _scores(self, X: Matrix) -> np.ndarray:
        rows, weights = self._rows(X), self._weights
        out = np.empty((X.shape[0], weights.shape[1]), np.float32)
        map_chunks(
            lambda a, b: rows.project(a, weights[:-1], weights[-1], out[a:b]),
            len(out),
            self._row_cost(X),
            self.n_threads,
        )
        scores = np.ascontiguousarray(out[:, : len(self.classes_)])
        if not scores.max() < np.inf:
            raise ValueError("X has values so large that the scores overflow float32; scale them down")
        return scores

    def _row_cost(self, X: Matrix) -> float:
        return row_size(X) * (costs.ADD_VALUE + len(self.classes_) * costs.MULTIPLY_ADD)

    def _widened(self, weights: np.ndarray | None, moved: np.ndarray, dtype: Any = np.float32) -> np.ndarray:
        """A copy of `weights` with zero columns for new classes; all zeros for None."""
        if weights is not None and len(moved) == len(self.classes_):
            return aligned_copy(weights)
        shape = self._weights_shape()
        check_fits(f"a model of {shape[0] - 1:,} features and {len(self.classes_):,} classes", 24 * shape[0] * shape[1])
        wider = aligned_zeros(shape, dtype)
        if weights is not None:
            wider[:, moved] = weights[:, : len(moved)]
        return wider


class SteppedClassifier(ScaledModel, LinearClassifier):
    """A one-layer classifier that learns on scaled inputs, a sample at a time."""

    @property
    def coef_(self) -> np.ndarray:
        """Weights of shape (n_classes, n_features), in X's own units.

        The scores are `X @ coef_.T + intercept_`, but for outliers, which the model first pulls in.

        Examples
        --------
        >>> from sdrml import Perceptron
        >>> model = Perceptron().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.coef_.shape, model.intercept_.shape
        ((2, 2), (2,))
        """
        return super().coef_ if self._scaling is None else super().coef_ * self._scaling.slopes()

    @property
    def intercept_(self) -> np.ndarray:
        """Biases of shape (n_classes,)."""
        if self._scaling is None:
            return super().intercept_
        return np.asarray(super().intercept_ - self.coef_ @ self._scaling.middles())

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | self._scaling_state()

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._restore_scaling(state, n_targets=1)

    def _passes(
        self, X: Matrix, n_epochs: int, rng: np.random.Generator | None, show: bool
    ) -> Iterator[Iterator[np.ndarray]]:
        """For each epoch, its order of the samples in parts, between which Ctrl-C is seen. No `rng` is no shuffling."""
        with progress("Training", n_epochs, show) as advance:
            for _ in range(n_epochs):
                n = X.shape[0]
                order = sample_order(n, None) if rng is None else shuffled(n, int(rng.integers(2**32)))
                yield (order[part] for part in slices(len(order), 2 * self._row_cost(X)))
                advance(1)

    def _check_overflow(self, learning_rate: float, rows: np.ndarray | slice = ALL_ROWS) -> None:
        if not np.isfinite(self._weights[rows]).all():
            raise ValueError(f"the weights overflowed; scale X down, or try a learning_rate below {learning_rate:g}")
