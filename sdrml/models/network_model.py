"""What MLPClassifier and RankNet share: scaling, building the network, and the loop over epochs."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.matrix import Matrix, column_moments, column_peaks, row_major
from sdrml._core.terminal import progress
from sdrml.optim import SGD, Adam, Dense, Layer, Loss, Network, Optimizer, RMSProp
from sdrml.optim.layers import ACTIVATIONS
from sdrml.optim.network import Shape, outputs_of, shape_of
from sdrml.storage.estimators import PersistentEstimator
from sdrml.storage.state import State
from sdrml_ext.rows import Rows

OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {"adam": Adam, "sgd": SGD, "rmsprop": RMSProp}
SMALL_CELLS = 1 << 22


class NetworkModel(PersistentEstimator):
    hidden_layer_sizes: Sequence[int] | int
    activation: str
    optimizer: str | Optimizer
    learning_rate: float | None
    weight_decay: float
    schedule: str
    init_range: float | None
    standardize: bool
    progress: bool
    history_: dict[str, list[float]]
    best_epoch_: int
    _activation: str
    _optimizer: Optimizer
    _parameters: np.ndarray
    _shape: Shape
    _shift: np.ndarray | None
    _scale: np.ndarray | None

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "widths": [n_out for _, n_out, _ in self._shape],
            "activation": self._activation,
            "parameters": self._parameters,
            "shift": self._shift,
            "scale": self._scale,
            "optimizer": self._optimizer,
            "history": self.history_,
            "best_epoch": self.best_epoch_,
        }

    def _restore_fitted(self, state: State) -> None:
        self._activation = state.choice("activation", ACTIVATIONS)
        layers = self._layers([self.n_features_in_, *state.items("widths", int)])
        state.check(layers, "a network needs at least one layer")
        self._shape = shape_of(layers)
        self._parameters = state.tensor("parameters", np.float32, (sum(layer.size for layer in layers),))
        self._shift = state.optional_tensor("shift", np.float64, (self.n_features_in_,))
        self._scale = state.optional_tensor("scale", np.float32, (self.n_features_in_,))
        self._optimizer = state.value("optimizer", Optimizer)
        self.history_, self.best_epoch_ = state.curves("history"), state.integer("best_epoch", 1)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each layer's (n_in, n_out) weights. The first layer sees the scaled inputs."""
        return [block[:-1] for block in self._blocks(self._parameters)]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """Each layer's biases."""
        return [block[-1] for block in self._blocks(self._parameters)]

    def _blocks(self, flat: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([(n_in + 1) * n_out for n_in, n_out, _ in self._shape])
        return [
            part.reshape(n_in + 1, -1) for part, (n_in, _, _) in zip(np.split(flat, ends), self._shape, strict=False)
        ]

    def _rows(self, X: Matrix) -> Rows:
        """The scaled rows, to be read many times. A small table is scaled once and for all."""
        rows = Rows(row_major(X, self.n_threads), self._shift, self._scale)
        if self._shift is None or X.shape[0] * X.shape[1] > SMALL_CELLS:
            return rows
        scaled = np.empty(X.shape, np.float32)
        rows.read(0, scaled)
        return Rows(scaled)

    def _outputs(self, X: Matrix | Rows) -> np.ndarray:
        rows = X if type(X) is Rows else Rows(X, self._shift, self._scale)
        return outputs_of(self._shape, self._parameters, rows, self.n_threads)

    def _start(self, X: Matrix, n_outputs: int, loss: Loss, seed: int, default_rates: dict[str, float]) -> Network:
        """Set the scaling and the optimizer, and return a new network."""
        self._shift, self._scale = scaling(X, self.n_threads) if self.standardize else (None, None)
        self._optimizer = self._new_optimizer(default_rates)
        self._activation = check_choice("activation", self.activation, ACTIVATIONS)
        hidden = [
            check_int("hidden_layer_sizes", n, 1) for n in np.atleast_1d(np.array(self.hidden_layer_sizes, object))
        ]
        network = Network(self._layers([X.shape[1], *hidden, n_outputs]), loss, seed)
        if self.init_range is not None:
            limit = check_real("init_range", self.init_range, 0, ends="()")
            network.parameters = np.random.default_rng(seed).uniform(-limit, limit, len(network.parameters))
        self.history_ = {}
        return network

    def _layers(self, widths: list[int]) -> Sequence[Layer]:
        return [layer for pair in pairwise(widths) for layer in (Dense(*pair), ACTIVATIONS[self._activation]())][:-1]

    def _new_optimizer(self, default_rates: dict[str, float]) -> Optimizer:
        if isinstance(self.optimizer, Optimizer):
            optimizer = copy.deepcopy(self.optimizer)
            optimizer.reset()
            return optimizer
        name = check_choice("optimizer", self.optimizer, OPTIMIZERS)
        rate = default_rates[name] if self.learning_rate is None else self.learning_rate
        return OPTIMIZERS[name](rate, weight_decay=self.weight_decay, schedule=self.schedule)

    def _train(
        self,
        network: Network,
        rows: Rows,
        targets: Any,
        n_epochs: int,
        review: Callable[[float, float], tuple[dict[str, float], float | None]],
        patience: int | None,
        **options: Any,
    ) -> None:
        """Run the epochs. After each, `review(loss, accuracy)` gives figures for the history and a validation score.

        If there are scores, the best epoch's weights are kept, and `patience` epochs with no better one end the run.
        """
        self._shape, self._parameters = network.shape, network.parameters
        self.history_ = {name: list(values) for name, values in self.history_.items()}
        best: tuple[float, int, np.ndarray] | None = None
        with progress("Training", n_epochs, self.progress) as advance:
            options |= {"n_threads": self.n_threads, "advance": advance}
            for epoch, totals in enumerate(network.epochs(self._optimizer, rows, targets, n_epochs, **options), 1):
                figures, score = review(*totals)
                for name, value in figures.items():
                    self.history_.setdefault(name, []).append(value)
                if score is not None and (best is None or score >= best[0]):
                    best = score, epoch, network.parameters.copy()
                if best and patience and epoch - best[1] >= patience:
                    break
        self.best_epoch_ = best[1] if best else len(next(iter(self.history_.values())))
        if best:
            network.parameters = best[2]


def scaling(X: Matrix, n_threads: int | None) -> tuple[np.ndarray | None, np.ndarray]:
    """The shift and the scale that bring features to about unit size.

    Data that is mostly zeros, such as pixels or codes, keeps its zeros. There a column is scaled by
    its largest value, so that rare features are not blown up, and centred only if it lies far from 0.
    """
    mean, deviation = column_moments(X, n_threads)
    if isinstance(X, np.ndarray) and np.count_nonzero(sample := X[:: len(X) // 256 + 1]) > sample.size / 2:
        shift, size = mean, np.where(deviation > 0, deviation, np.abs(mean))
    else:
        far = (np.abs(mean) > 3 * deviation) & (deviation > 0)
        shift, size = np.where(far, mean, 0), np.where(far, deviation, column_peaks(X, n_threads))
    typical = np.median(size[size > 0]) if size.any() else 1
    return shift if shift.any() else None, (1 / np.where(size > 0, size, typical).clip(1e-30)).astype(np.float32)
