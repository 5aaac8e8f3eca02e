"""What the multilayer models share: building the network, and the loop over epochs."""

import copy
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling
from sdrml._core.terminal import progress
from sdrml.models.scaled import ScaledModel
from sdrml.optim import SGD, Adam, Dense, Layer, Loss, Network, Optimizer, RMSProp
from sdrml.optim.layers import ACTIVATIONS
from sdrml.optim.network import Shape, outputs_of, shape_of
from sdrml.storage.state import State
from sdrml_ext.rows import Rows

OPTIMIZERS: dict[str, Callable[..., Optimizer]] = {"adam": Adam, "sgd": SGD, "rmsprop": RMSProp}


class NetworkModel(ScaledModel):
    hidden_layer_sizes: Sequence[int] | int
    activation: str
    optimizer: str | Optimizer
    learning_rate: float | None
    schedule: str
    init_range: float | None
    progress: bool
    best_epoch_: int
    _activation: str
    _optimizer: Optimizer
    _parameters: np.ndarray
    _shape: Shape

    def _fitted_state(self) -> dict[str, Any]:
        return self._scaling_state() | {
            "widths": [n_out for _, n_out, _ in self._shape],
            "activation": self._activation,
            "parameters": self._parameters,
            "optimizer": self._optimizer,
            "best_epoch": self.best_epoch_,
        }

    def _restore_fitted(self, state: State) -> None:
        self._activation = state.choice("activation", ACTIVATIONS)
        layers = self._layers([self.n_features_in_, *state.items("widths", int)])
        state.check(layers, "a network needs at least one layer")
        self._shape = shape_of(layers)
        self._parameters = state.tensor("parameters", np.float32, (sum(layer.size for layer in layers),))
        self._restore_scaling(state, self._n_targets())
        self._optimizer = state.value("optimizer", Optimizer)
        self.best_epoch_ = state.integer("best_epoch", 1)

    @property
    def coefs_(self) -> list[np.ndarray]:
        """Each layer's (n_in, n_out) weights. The first layer sees the scaled inputs.

        Examples
        --------
        >>> from sdrml import MLPClassifier
        >>> model = MLPClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> [weights.shape for weights in model.coefs_]
        [(2, 200), (200, 100), (100, 2)]
        """
        return [block[:-1] for block in self._blocks(self._parameters)]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """Each layer's biases.

        Examples
        --------
        >>> from sdrml import MLPClassifier
        >>> model = MLPClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> [len(biases) for biases in model.intercepts_]
        [200, 100, 2]
        """
        return [block[-1] for block in self._blocks(self._parameters)]

    def _blocks(self, flat: np.ndarray) -> list[np.ndarray]:
        blocks, start = [], 0
        for n_in, n_out, _ in self._shape:
            blocks.append(flat[start : start + (n_in + 1) * n_out].reshape(n_in + 1, n_out))
            start += blocks[-1].size
        return blocks

    def _n_targets(self) -> int:
        """The columns of targets that the scaling is given."""
        return 0

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        return Scaling.fit(X, self.n_threads, unskew=True)

    def _outputs(self, X: Matrix | Rows) -> np.ndarray:
        rows = X if type(X) is Rows else self._rows(X)
        return outputs_of(self._shape, self._parameters, rows, self.n_threads)

    def _start(
        self, X: Matrix, n_outputs: int, loss: Loss, seed: int, default_rates: dict[str, float], weight_decay: float
    ) -> Network:
        """Set the optimizer, and return a new network."""
        self._optimizer = self._new_optimizer(default_rates, weight_decay)
        self._activation = check_choice("activation", self.activation, ACTIVATIONS)
        hidden = [
            check_int("hidden_layer_sizes", n, 1) for n in np.atleast_1d(np.array(self.hidden_layer_sizes, object))
        ]
        network = Network(self._layers([X.shape[1], *hidden, n_outputs]), loss, seed)
        if self.init_range is not None:
            limit = check_real("init_range", self.init_range, 0, ends="()")
            network.parameters = np.random.default_rng(seed).uniform(-limit, limit, len(network.parameters))
        self.best_epoch_ = 0
        return network

    def _layers(self, widths: list[int]) -> Sequence[Layer]:
        return [layer for pair in pairwise(widths) for layer in (Dense(*pair), ACTIVATIONS[self._activation]())][:-1]

    def _new_optimizer(self, default_rates: dict[str, float], weight_decay: float) -> Optimizer:
        if isinstance(self.optimizer, Optimizer):
            optimizer = copy.deepcopy(self.optimizer)
            optimizer.reset()
            return optimizer
        name = check_choice("optimizer", self.optimizer, OPTIMIZERS)
        rate = default_rates[name] if self.learning_rate is None else self.learning_rate
        return OPTIMIZERS[name](rate, weight_decay=weight_decay, schedule=self.schedule)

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
        self.best_epoch_ = best[1] if best else self.best_epoch_ + n_epochs
        if best:
            network.parameters = best[2]
