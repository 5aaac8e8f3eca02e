"""A dense network for classification."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, stacked
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.models.base import Classifier
from sdrml.models.network_model import NetworkModel, scaling
from sdrml.optim import Network, Optimizer, SoftmaxCrossEntropy
from sdrml.storage.state import State
from sdrml_ext.losses import softmax_rows

RATES = {"adam": 0.003, "sgd": 0.1, "rmsprop": 0.002}
STEPS_PER_EPOCH, MAX_BATCH = 100, 128
SCALING_ROWS = 256  # partial_fit goes on learning the scaling until it has seen this many
RUNAWAY_LOSS = 100  # far past any honest mean cross-entropy


@public("sdrml")
class MLPClassifier(Classifier, NetworkModel):
    """A multilayer perceptron with a softmax output, trained in compiled code on dense or sparse input.

    Parameters
    ----------
    hidden_layer_sizes : the width of each hidden layer.
    optimizer : "adam", "sgd", "rmsprop", or an `sdrml.optim` optimizer, which then brings its own
        learning rate, weight decay and schedule.
    learning_rate : None is 0.003 for Adam, 0.1 for SGD and 0.002 for RMSProp at a batch of 128,
        and less for smaller batches.
    batch_size : None is 128, or less if an epoch would have under 100 steps.
    activation : "relu", "sigmoid", "tanh" or "identity".
    schedule : "cosine", "linear" or "constant", over the epochs of `fit`.
    dropout : the share of hidden units that is silenced in training.
    label_smoothing : the share of each target that is spread over all classes.
    validation_fraction : if above 0, this share of each class is held out. The best epoch on it is
        kept, and training stops after `patience` epochs with no better one.
    standardize : whether to scale the features, as learned in `fit` or from the first 256 rows or so.
    init_range : weights and biases start uniform in +-init_range. None is Glorot's rule.
    progress : whether to show a bar on a terminal.

    Attributes
    ----------
    history_ : per epoch, "loss" and "accuracy" during training, and "validation_loss" and
        "validation_accuracy" after it.
    best_epoch_ : the epoch whose weights are kept, counted from 1.
    """

    _seed: int
    _first_rows: Matrix | None

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (200, 100),
        optimizer: str | Optimizer = "adam",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        epochs: int = 10,
        *,
        activation: str = "relu",
        schedule: str = "cosine",
        weight_decay: float = 0.05,
        dropout: float = 0.1,
        label_smoothing: float = 0.02,
        shuffle: bool = True,
        validation_fraction: float = 0.0,
        patience: int = 5,
        standardize: bool = True,
        init_range: float | None = None,
        progress: bool = False,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.epochs = epochs
        self.activation = activation
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.label_smoothing = label_smoothing
        self.shuffle = shuffle
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.standardize = standardize
        self.init_range = init_range
        self.progress = progress
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Train a new network on X, of shape (n_samples, n_features)."""
        X = self._check_X(X, reset=True)
        labels, _ = self._check_y(y, X.shape[0], reset=True)
        network = self._new_network(X)
        held_out = self._hold_out(labels)
        self._run(network, X, labels, check_int("epochs", self.epochs, 1), held_out)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Train for one more epoch on these samples, at a constant rate. New classes may come at any time."""
        reset = not self.__sklearn_is_fitted__()
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes)
        network = self._new_network(X) if reset else self._continued_network(moved)
        self._optimizer.schedule = "constant"
        if self.standardize and (reset or self._first_rows is not None):
            seen = X if reset else stacked([self._first_rows, X])
            self._shift, self._scale = (self._shift, self._scale) if reset else scaling(seen, self.n_threads)
            self._first_rows = seen.copy() if seen.shape[0] < SCALING_ROWS else None
        self._run(network, X, labels, 1, None)
        return self

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """The most probable labels, of shape (n_samples,)."""
        best = self._outputs(self._check_X(X)).argmax(1)
        return self.classes_.take(best)

    @reads
    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities of shape (n_samples, n_classes)."""
        return softmax_rows(self._outputs(self._check_X(X)))

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"classes": self.classes_, "seed": self._seed, "first_rows": self._first_rows}

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._restore_classes(state)
        state.check(self._shape[-1][1] == len(self.classes_), "the last layer needs one output per class")
        self._seed = state.integer("seed")
        self._first_rows = state.matrix("first_rows", self.n_features_in_) if state.has("first_rows") else None

    def _batch_size(self, n_samples: int) -> int:
        if self.batch_size is None:
            return int(np.clip(n_samples // STEPS_PER_EPOCH, 4, MAX_BATCH))
        return check_int("batch_size", self.batch_size, 1)

    def _new_network(self, X: Matrix) -> Network:
        self._seed, self._first_rows = draw_seed(self.random_state), None
        share = min(self._batch_size(X.shape[0]) / MAX_BATCH, 1)
        rates = {name: rate * share ** (0.5 if name == "sgd" else 0.2) for name, rate in RATES.items()}
        return self._start(X, len(self.classes_), SoftmaxCrossEntropy(self.label_smoothing), self._seed, rates)

    def _continued_network(self, moved: np.ndarray) -> Network:
        """Copies of the network and its optimizer, so that a failure changes nothing, with outputs for new classes."""

        def widened(flat: np.ndarray) -> np.ndarray:
            last = np.zeros((self._shape[-1][0] + 1, len(self.classes_)), np.float32)
            n_before = len(flat) - len(last) * len(moved)
            last[:, moved] = flat[n_before:].reshape(len(last), -1)
            return np.concatenate([flat[:n_before], last.ravel()])

        moments = self._optimizer.moments
        assert moments is not None
        state = np.stack([widened(row) for row in moments])
        self._optimizer = self._optimizer.continued(state)
        layers = self._layers([n_in for n_in, _, _ in self._shape] + [len(self.classes_)])
        return Network(layers, SoftmaxCrossEntropy(self.label_smoothing), parameters=widened(self._parameters))

    def _hold_out(self, labels: np.ndarray) -> np.ndarray | None:
        """A mask of the validation samples: an even share of each class, but never its first."""
        share = check_real("validation_fraction", self.validation_fraction, 0, 1, "[)")
        if not share:
            return None
        order = np.lexsort((np.random.default_rng(self._seed).random(len(labels)), labels))
        mask = np.zeros(len(labels), bool)
        mask[order] = (np.diff(np.floor(share * np.arange(len(labels) + 1))) > 0) & (
            np.diff(labels[order], prepend=-1) == 0
        )
        if not mask.any():
            raise ValueError(f"validation_fraction={share} of {len(labels)} samples leaves none to validate on")
        return mask

    def _run(self, network: Network, X: Matrix, labels: np.ndarray, n_epochs: int, held_out: np.ndarray | None) -> None:
        X_valid = None if held_out is None else self._rows(X[np.flatnonzero(held_out)])

        def review(loss: float, accuracy: float) -> tuple[dict[str, float], float | None]:
            if loss > RUNAWAY_LOSS:
                raise self._optimizer.diverged(f"the loss reached {loss:.3g}")
            figures = {"loss": loss, "accuracy": accuracy}
            if held_out is None:
                return figures, None
            outputs, truth = self._outputs(X_valid), labels[held_out]
            figures["validation_loss"] = network.loss.bind(truth, outputs.shape[1]).evaluate(outputs, 0 * outputs)
            figures["validation_accuracy"] = float(np.mean(outputs.argmax(axis=1) == truth))
            return figures, figures["validation_accuracy"] - 1e-9 * figures["validation_loss"]

        options = {
            "batch_size": self._batch_size(X.shape[0]),
            "dropout": self.dropout,
            "shuffle": self.shuffle,
            "seed": [self._seed, self._optimizer.n_steps],
            "subset": None if held_out is None else np.flatnonzero(~held_out),
        }
        self._train(
            network, self._rows(X), labels, n_epochs, review, check_int("patience", self.patience, 1), **options
        )
