"""A dense network for classification."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling
from sdrml._core.seeds import RandomState
from sdrml._core.shared import reads
from sdrml.models.base import Classifier, ClassWeight
from sdrml.models.mlp_base import MultilayerPerceptron
from sdrml.models.target_scaling import for_classes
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
    hidden_layer_sizes : int or sequence of int, default (200, 100)
        The width of each hidden layer.
    optimizer : {"adam", "sgd", "rmsprop"} or Optimizer, default "adam"
        An `sdrml.optim` optimizer brings its own learning rate, weight decay and schedule.
    learning_rate : float or None, default None
        By default 0.003 for Adam, 0.1 for SGD and 0.002 for RMSProp at a batch of 128, and less for smaller batches.
    batch_size : int or None, default None
        The samples in each step. By default 128, or fewer if an epoch would have under 100 steps.
    epochs : int or None, default None
        The passes over the data. By default 10, or up to 200 if 10 would make under 1,500 steps.
    activation : {"relu", "sigmoid", "tanh", "identity"}, default "relu"
        The activation function of the hidden layers.
    schedule : {"cosine", "linear", "constant"}, default "cosine"
        How the learning rate falls over the epochs of `fit`.
    weight_decay : float or None, default None
        How strongly each step shrinks the weights, as in AdamW. The default falls from 1.5 for 200 samples to 0.05 for
        20,000. For SGD, and in `partial_fit`, it is 0.05.
    dropout : float, default 0.1
        The share of hidden units that is silenced in training.
    label_smoothing : float, default 0.02
        The share of each target that is spread over all classes.
    shuffle : bool, default True
        Whether each epoch takes the samples in a new order.
    validation_fraction : float, default 0.0
        If above 0, this share of the samples is held out, and the best epoch on it is kept.
    patience : int, default 5
        With validation, training stops after this many epochs with no better one.
    standardize : bool, default True
        Whether to scale the features robustly, so that units, offsets and outliers do not matter.
    class_weight : dict, "balanced" or None, default None
        A factor on the weight of each label's samples. "balanced" gives all classes the same total; it needs `fit`.
    init_range : float or None, default None
        Weights and biases start uniform in +-init_range. By default Glorot's rule sets the range.
    progress : bool, default False
        Whether to show a bar on a terminal.
    random_state : int, Generator, RandomState or None, default 0
        The seed. None draws a new one.
    n_threads : int or None, default None
        None uses every core. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    history_ : dict of lists
        Per epoch, "loss" and "accuracy" during training, and "validation_loss" and "validation_accuracy" after it.
        `partial_fit` keeps the last 1,000.
    best_epoch_ : int
        The epoch whose weights are kept, counted from 1.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdrml import MLPClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> MLPClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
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
        """Train a new network.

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
        >>> from sdrml import MLPClassifier
        >>> model = MLPClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict([[1, 0]]).tolist()
        ['a']
        """
        X = self._check_X(X, reset=True)
        labels, _ = self._check_y(y, X.shape[0], reset=True)
        weights, X, labels = without_weightless(self._sample_weights(sample_weight, labels), X, labels)
        self._prepare(X, labels, reset=True, partial=False)
        self._run(self._new_network(X, len(self.classes_), partial=False), X, labels, weights, strata=labels)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these samples, at a constant rate. New classes may come at any time.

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
        >>> from sdrml import MLPClassifier
        >>> model = MLPClassifier().partial_fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.partial_fit([[1, 1]], ["c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        reset = not self.__sklearn_is_fitted__()
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes, partial=True)
        if len(moved) < len(self.classes_):
            self._move_classes(moved)
        weights = self._sample_weights(sample_weight, labels, partial=True)
        if is_weightless(weights):
            if reset:
                return self._left_unfitted()
            if len(moved) < len(self.classes_):
                network = self._with_new_classes(moved)
                self._shape, self._parameters = network.shape, network.parameters
            return self
        weights, X, labels = without_weightless(weights, X, labels)
        self._prepare(X, labels, reset, partial=True)
        network = self._new_network(X, len(self.classes_), partial=True) if reset else self._with_new_classes(moved)
        self._run(network, X, labels, weights, strata=None)
        return self

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """The most probable label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)

        Examples
        --------
        >>> from sdrml import MLPClassifier
        >>> model = MLPClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict([[0, 1]]).tolist()
        ['b']
        """
        best = self._outputs(self._check_X(X)).argmax(1)
        return self.classes_.take(best)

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
        >>> from sdrml import MLPClassifier
        >>> model = MLPClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict_proba([[0, 1]]).argmax(axis=1).tolist()
        [1]
        """
        return softmax_rows(self._outputs(self._check_X(X)))

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"classes": self.classes_}

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._restore_classes(state)
        state.check(self._shape[-1][1] == len(self.classes_), "the last layer needs one output per class")

    def _n_targets(self) -> int:
        return 1

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        return for_classes(super()._learn_scaling(X, targets), X, targets)

    def _loss(self) -> Loss:
        return SoftmaxCrossEntropy(self.label_smoothing)

    def _with_new_classes(self, moved: np.ndarray) -> Network:
        """A copy of the network with an output for each class. `moved` has the new index of each older one."""

        def widened(flat: np.ndarray) -> np.ndarray:
            last = np.zeros((self._shape[-1][0] + 1, len(self.classes_)), np.float32)
            n_before = len(flat) - len(last) * len(moved)
            last[:, moved] = flat[n_before:].reshape(len(last), -1)
            return np.concatenate([flat[:n_before], last.ravel()])

        network = self._continued_network(len(self.classes_), widened)
        if len(moved) < len(self.classes_):
            self._forget_mean()
        return network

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
