"""Predict with the mean of a stream's recent weights, since at a constant rate the latest ones never come to rest."""

from typing import Any

import numpy as np

from sdrml._core.buffers import aligned_copy
from sdrml._core.matrix import Matrix
from sdrml.models.scaled import ScaledModel
from sdrml.storage.state import State

RECENT_SHARE = 0.25  # the mean reaches back over this share of the stream
MOST_ROWS = 1000  # but over no more rows than this
MOST_BATCHES = 3  # or over this many batches, if they hold more rows


class AveragedModel(ScaledModel):
    """On a table of measurements, `partial_fit` steps on from the latest weights and publishes their running mean.

    On pixels and codes, whose classes overlap less, it publishes the latest weights, so that a lesson counts at once.
    """

    _stepped: np.ndarray | None  # the latest weights, or None if they are the published ones
    _n_averaged: int  # rows

    def _prepare(self, X: Matrix, targets: np.ndarray | None, reset: bool, partial: bool) -> None:
        before = None if reset else self._scaling
        super()._prepare(X, targets, reset, partial)
        if reset:
            self._stepped = None
        if reset or self._scaling is not before:  # weights for other units cannot be averaged with the coming ones
            self._n_averaged = 0

    def _latest_or(self, published: np.ndarray) -> np.ndarray:
        return published if self._stepped is None else self._stepped

    def _forget_mean(self) -> None:
        """Note that the published weights are the latest ones, as when they have just gained a class."""
        self._stepped, self._n_averaged = None, 0

    def _averaged(self, mean: np.ndarray, latest: np.ndarray, n_rows: int) -> np.ndarray:
        """The weights to publish, now that a batch of `n_rows` has led to `latest`."""
        scaling = self._scaling
        self._n_averaged += n_rows
        reach = min(RECENT_SHARE * self._n_averaged, max(MOST_ROWS, MOST_BATCHES * n_rows))
        if scaling is None or scaling.shift is None or scaling.tails is None or reach <= n_rows:
            self._stepped = None
            return latest
        self._stepped = latest
        return aligned_copy(mean + n_rows / reach * (latest - mean))

    def _mean_state(self) -> dict[str, Any]:
        return {"latest_weights": self._stepped, "n_averaged": self._n_averaged or None}

    def _restore_mean(self, state: State, shape: tuple[int, ...]) -> None:
        self._stepped = state.optional_tensor("latest_weights", np.float32, shape)
        self._n_averaged = state.integer("n_averaged") if state.has("n_averaged") else 0
