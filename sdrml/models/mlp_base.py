"""What MLPClassifier and MLPRegressor share: their defaults by the size of the data, validation, and streams."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdrml._core.checks import check_int, check_real
from sdrml._core.matrix import Matrix
from sdrml._core.seeds import RandomState, draw_seed
from sdrml.models.averaged import AveragedModel
from sdrml.models.network_model import NetworkModel
from sdrml.models.weights import MeanWeight
from sdrml.optim import Loss, Network
from sdrml.storage.state import State

RATES = {"adam": 0.003, "sgd": 0.1, "rmsprop": 0.002}  # at a batch of MAX_BATCH
# A smaller batch has a noisier gradient, so its rate is multiplied by (batch / MAX_BATCH) ** power. For SGD that keeps
# the noise of a step level. Adam and RMSProp already divide by the gradient's size, noise included, and need less.
RATE_POWERS = {"adam": 0.2, "sgd": 0.5, "rmsprop": 0.2}
STEPS_PER_EPOCH, MAX_BATCH = 100, 128
EPOCHS = 10, 200  # the fewest and the most by default; between them, as many as it takes to make LEAST_STEPS steps
LEAST_STEPS = 1500
# The default weight decay by the number of samples, since small tables overfit sooner. In between it is interpolated.
DECAY_SAMPLES, DECAYS = (200, 2000, 20_000), (1.5, 0.45, 0.05)


class MultilayerPerceptron(NetworkModel, AveragedModel):
    """A subclass supplies the loss, the figures of the history, and targets in the form that the loss takes."""

    batch_size: int | None
    epochs: int | None
    weight_decay: float | None
    dropout: float
    shuffle: bool
    validation_fraction: float
    patience: int
    random_state: RandomState
    _seed: int
    _mean_weight: MeanWeight

    def _loss(self) -> Loss:
        raise NotImplementedError

    def _training_figures(self, loss: float, accuracy: float) -> dict[str, float]:
        """What the history keeps of an epoch. It raises if the loss has run away."""
        raise NotImplementedError

    def _validation_figures(
        self, loss: float, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> tuple[dict[str, float], float]:
        """What the history keeps of the held-out samples, and a score by which higher is better."""
        raise NotImplementedError

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"seed": self._seed} | self._mean_weight.state() | self._mean_state()

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._seed, self._mean_weight = state.integer("seed"), MeanWeight.from_state(state)
        self._restore_mean(state, self._parameters.shape)

    def _batch_size(self, n_samples: int) -> int:
        if self.batch_size is None:
            return min(max(n_samples // STEPS_PER_EPOCH, 4), MAX_BATCH)
        return check_int("batch_size", self.batch_size, 1)

    def _n_epochs(self, n_samples: int) -> int:
        if self.epochs is None:
            n_steps = -(-n_samples // self._batch_size(n_samples))
            return int(np.clip(LEAST_STEPS // n_steps, *EPOCHS))
        return check_int("epochs", self.epochs, 1)

    def _weight_decay(self, n_samples: int, partial: bool) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        if partial or self.optimizer == "sgd":  # a stream may be of any length, and SGD's rate is much larger
            return DECAYS[-1]
        return float(np.exp(np.interp(np.log(n_samples), np.log(DECAY_SAMPLES), np.log(DECAYS))).round(3))

    def _new_network(self, X: Matrix, n_outputs: int, partial: bool) -> Network:
        self._seed, self._mean_weight = draw_seed(self.random_state), MeanWeight()
        share = min(self._batch_size(X.shape[0]) / MAX_BATCH, 1)
        rates = {name: rate * share ** RATE_POWERS[name] for name, rate in RATES.items()}
        return self._start(X, n_outputs, self._loss(), self._seed, rates, self._weight_decay(X.shape[0], partial))

    def _continued_network(self, n_outputs: int, widened: Callable[[np.ndarray], np.ndarray] = np.copy) -> Network:
        """Copies of the network and its optimizer, so that a failure changes nothing.

        `widened` copies a vector with an entry per parameter, and makes room in it for any new outputs.
        """
        moments = self._optimizer.moments
        assert moments is not None
        self._optimizer = self._optimizer.continued(np.stack([widened(row) for row in moments]))
        layers = self._layers([n_in for n_in, _, _ in self._shape] + [n_outputs])
        return Network(layers, self._loss(), parameters=widened(self._latest_or(self._parameters)))

    def _hold_out(self, strata: np.ndarray) -> np.ndarray | None:
        """A mask of the validation samples: an even share of each stratum, but never its first."""
        share = check_real("validation_fraction", self.validation_fraction, 0, 1, "[)")
        if not share:
            return None
        order = np.lexsort((np.random.default_rng(self._seed).random(len(strata)), strata))
        is_due = np.diff(np.floor(share * np.arange(len(strata) + 1))) > 0
        mask = np.zeros(len(strata), bool)
        mask[order] = is_due & (np.diff(strata[order], prepend=-1) == 0)
        if not mask.any():
            raise ValueError(f"validation_fraction={share} of {len(strata)} samples leaves none to validate on")
        return mask

    def _run(
        self, network: Network, X: Matrix, targets: np.ndarray, weights: np.ndarray | None, strata: np.ndarray | None
    ) -> None:
        """Train as `fit` does, holding out samples evenly from the `strata`. With none, as `partial_fit` does."""
        if strata is None:
            self._optimizer.schedule, n_epochs, held_out = "constant", 1, None
        else:
            n_epochs, held_out = self._n_epochs(X.shape[0]), self._hold_out(strata)
        self._mean_weight = self._mean_weight.after(weights, X.shape[0])
        weights = self._mean_weight.relative(weights)
        validate = None if held_out is None else self._validator(network, X, targets, weights, held_out)
        batch_weight = 1.0 if weights is None else float(weights.mean())

        def review(loss: float, accuracy: float) -> tuple[dict[str, float], float | None]:
            figures = self._training_figures(loss / batch_weight, accuracy)
            more_figures, score = ({}, None) if validate is None else validate()
            return figures | more_figures, score

        options = {
            "batch_size": self._batch_size(X.shape[0]),
            "dropout": self.dropout,
            "shuffle": self.shuffle,
            "seed": [self._seed, self._optimizer.n_steps],
            "subset": None if held_out is None else np.flatnonzero(~held_out),
            "sample_weight": weights,
        }
        patience = check_int("patience", self.patience, 1)
        mean = self._parameters if self._n_averaged else network.parameters
        self._train(network, self._training_rows(X), targets, n_epochs, review, patience, **options)
        if strata is None:
            self._parameters = self._averaged(mean, self._parameters, X.shape[0])

    def _validator(
        self, network: Network, X: Matrix, targets: np.ndarray, weights: np.ndarray | None, held_out: np.ndarray
    ) -> Callable[[], tuple[dict[str, float], float]]:
        """A function that judges the network, as it then is, on the held-out samples."""
        rows, truth = self._training_rows(X[np.flatnonzero(held_out)]), targets[held_out]
        own_weights = None if weights is None else weights[held_out] / weights[held_out].mean()
        loss = network.loss.bind(truth, network.shape[-1][1])
        if own_weights is not None:
            loss.weigh(own_weights.astype(np.float32))

        def validate() -> tuple[dict[str, float], float]:
            outputs = self._outputs(rows)
            return self._validation_figures(loss.evaluate(outputs, np.zeros_like(outputs)), outputs, truth, own_weights)

        return validate
