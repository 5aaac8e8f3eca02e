"""A dense network for classification."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.estimator import fits
from sdrml._core.seeds import RandomState
from sdrml._core.shared import reads
from sdrml.models.base import Classifier, ClassWeight
from sdrml.models.mlp_base import MultilayerPerceptron
from sdrml.models.weights import is_weightless, without_weightless
from sdrml.optim import Loss, Network, Optimizer, SoftmaxCrossEntropy
from sdrml.storage.state import State
from sdrml_ext.losses import softmax_rows

RUNAWAY_LOSS = 100  # far past any honest mean cross-entropy


@public("sdrml")
class MLPClassifier(Classifier, MultilayerPerceptron):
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

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (200, 100),
        optimizer: str | Optimizer = "adam",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        epochs: int | None = None,
        *,
        activation: str = "relu",
        schedule: str = "cosine",
        weight_decay: float | None = None,
        dropout: float = 0.1,
        label_smoothing: float = 0.02,
        shuffle: bool = True,
        validation_fraction: float = 0.0,
        patience: int = 5,
        standardize: bool = True,
        class_weight: ClassWeight = None,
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
        self.class_weight = class_weight
        self.init_range = init_range
        self.progress = progress
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new network."""
        X = self._check_X(X, reset=True)
        labels, _ = self._check_y(y, X.shape[0], reset=True)
        weights, X, labels = without_weightless(self._sample_weights(sample_weight, labels), X, labels)
        self._prepare(X, reset=True, partial=False)
        self._run(self._new_network(X, len(self.classes_), partial=False), X, labels, weights, strata=labels)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these samples, at a constant rate. New classes may come at any time."""
        reset = not self.__sklearn_is_fitted__()
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes)
        weights = self._sample_weights(sample_weight, labels, partial=True)
        if not reset and is_weightless(weights):
            network = self._with_new_classes(moved)
            self._shape, self._parameters = network.shape, network.parameters
            return self
        weights, X, labels = without_weightless(weights, X, labels)
        self._prepare(X, reset, partial=True)
        network = self._new_network(X, len(self.classes_), partial=True) if reset else self._with_new_classes(moved)
        self._run(network, X, labels, weights, strata=None)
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
        return super()._fitted_state() | {"classes": self.classes_}

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._restore_classes(state)
        state.check(self._shape[-1][1] == len(self.classes_), "the last layer needs one output per class")

    def _loss(self) -> Loss:
        return SoftmaxCrossEntropy(self.label_smoothing)

    def _with_new_classes(self, moved: np.ndarray) -> Network:
        """A copy of the network with an output for each class. `moved` has the new index of each older one."""

        def widened(flat: np.ndarray) -> np.ndarray:
            last = np.zeros((self._shape[-1][0] + 1, len(self.classes_)), np.float32)
            n_before = len(flat) - len(last) * len(moved)
            last[:, moved] = flat[n_before:].reshape(len(last), -1)
            return np.concatenate([flat[:n_before], last.ravel()])

        return self._continued_network(len(self.classes_), widened)

    def _training_figures(self, loss: float, accuracy: float) -> dict[str, float]:
        if loss > RUNAWAY_LOSS:
            raise self._optimizer.diverged(f"the loss reached {loss:.3g}")
        return {"loss": loss, "accuracy": accuracy}

    def _validation_figures(
        self, loss: float, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> tuple[dict[str, float], float]:
        accuracy = float(np.average(outputs.argmax(axis=1) == targets, weights=weights))
        return {
            "validation_loss": loss,
            "validation_accuracy": accuracy,
        }, accuracy - 1e-9 * loss  # the loss breaks ties
