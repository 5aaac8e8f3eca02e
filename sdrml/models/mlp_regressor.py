"""A dense network for regression."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array

from sdrml._core.catalogue import public
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling
from sdrml._core.seeds import RandomState
from sdrml._core.shared import reads
from sdrml.models.mlp_base import MultilayerPerceptron
from sdrml.models.target_scaling import for_targets
from sdrml.models.weights import check_sample_weight, is_weightless, without_weightless
from sdrml.optim import Loss, Network, Optimizer, SquaredError
from sdrml.storage.state import State

RUNAWAY_LOSS = 1e6  # far past any honest error on targets of unit size


class TargetMoments(NamedTuple):
    """The mean and the variance of each target over all samples so far. The network learns standardised targets."""

    n_samples: int
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, targets: np.ndarray) -> Self:
        offsets = targets - targets[0]  # so that equal targets have a variance of exactly 0
        return cls(len(targets), targets[0] + offsets.mean(axis=0), offsets.var(axis=0))

    def joined(self, other: Self) -> Self:
        share = other.n_samples / (self.n_samples + other.n_samples)
        gap = other.mean - self.mean
        variance = (1 - share) * self.variance + share * other.variance + share * (1 - share) * gap**2
        return type(self)(self.n_samples + other.n_samples, self.mean + share * gap, variance)

    @property
    def deviation(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.variance))

    def standardised(self, targets: np.ndarray) -> np.ndarray:
        return np.asarray((targets - self.mean) / np.where(self.variance > 0, self.deviation, 1))


@public("sdrml")
class MLPRegressor(MultiOutputMixin, RegressorMixin, MultilayerPerceptron):
    """A multilayer perceptron that minimises the squared error, trained in compiled code on dense or sparse input.

    It standardises the targets itself, so they may have any unit.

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
    dropout : float, default 0.0
        The share of hidden units that is silenced in training.
    shuffle : bool, default True
        Whether each epoch takes the samples in a new order.
    validation_fraction : float, default 0.0
        If above 0, this share of the samples is held out, and the best epoch on it is kept.
    patience : int, default 5
        With validation, training stops after this many epochs with no better one.
    standardize : bool, default True
        Whether to scale the features robustly, so that units, offsets and outliers do not matter.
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
    history_ : dict of lists
        Per epoch, "loss" during training and "validation_loss" after it: half the squared error of the standardised
        targets. `partial_fit` keeps the last 1,000.
    best_epoch_ : int
        The epoch whose weights are kept, counted from 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml import MLPRegressor
    >>> X = np.random.default_rng(0).random((400, 2))
    >>> y = 1e6 * X[:, 0] * X[:, 1]
    >>> MLPRegressor().fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.98
    True
    """

    _targets: TargetMoments
    _is_flat: bool  # whether y has one axis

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
        dropout: float = 0.0,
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
        self.shuffle = shuffle
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.standardize = standardize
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
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts. One of weight 0 is left out.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import MLPRegressor
        >>> MLPRegressor().fit([[0], [1]], [10, 20]).predict([[1]]).round().tolist()
        [20.0]
        """
        X = self._check_X(X, reset=True)
        targets = self._check_y(y, X.shape[0], reset=True)
        weights, X, targets = without_weightless(check_sample_weight(sample_weight, len(targets)), X, targets)
        self._prepare(X, targets, reset=True, partial=False)
        self._targets = TargetMoments.of(targets)
        targets = self._targets.standardised(targets)
        network = self._new_network(X, targets.shape[1], partial=False)
        self._run(network, X, targets, weights, strata=np.zeros(len(targets), int))
        return self

    @fits
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these samples, at a constant rate.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts. One of weight 0 is left out.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import MLPRegressor
        >>> model = MLPRegressor().partial_fit([[0]], [10]).partial_fit([[1]], [20])
        >>> len(model.history_["loss"])
        2
        """
        reset = not self.__sklearn_is_fitted__()
        X = self._check_X(X, reset)
        targets = self._check_y(y, X.shape[0], reset)
        weights = check_sample_weight(sample_weight, len(targets))
        if is_weightless(weights):
            return self._left_unfitted() if reset else self
        weights, X, targets = without_weightless(weights, X, targets)
        self._prepare(X, targets, reset, partial=True)
        if reset:
            network, self._targets = self._new_network(X, targets.shape[1], partial=True), TargetMoments.of(targets)
        else:
            network = self._continued_network(targets.shape[1])
            self._change_units(network, self._targets.joined(TargetMoments.of(targets)))
        self._run(network, X, self._targets.standardised(targets), weights, strata=None)
        return self

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """Predict the targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            With as many axes as y had.

        Examples
        --------
        >>> from sdrml import MLPRegressor
        >>> MLPRegressor().fit([[0], [1]], [[1, 5], [2, 6]]).predict([[0]]).round().tolist()
        [[1.0, 5.0]]
        """
        predictions = self._outputs(self._check_X(X)) * self._targets.deviation + self._targets.mean
        return np.asarray(predictions[:, 0] if self._is_flat else predictions)

    def _fitted_state(self) -> dict[str, Any]:
        n_samples, mean, variance = self._targets
        targets = {"n_seen": n_samples, "target_mean": mean, "target_variance": variance, "flat_targets": self._is_flat}
        return super()._fitted_state() | targets

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        mean, variance = (
            state.tensor(name, np.float64, self._shape[-1][1:2]) for name in ("target_mean", "target_variance")
        )
        state.check((variance >= 0).all(), "target_variance cannot be negative")
        self._targets = TargetMoments(state.integer("n_seen", 1), mean, variance)
        self._is_flat = state.value("flat_targets", bool)

    def _check_y(self, y: Any, n_samples: int, reset: bool) -> np.ndarray:
        """The targets as float64, of shape (n_samples, n_targets)."""
        if y is None:
            raise ValueError("MLPRegressor requires y to be passed, but the target y is None")
        is_plain = type(y) is np.ndarray and y.dtype.kind == "f" and y.ndim in (1, 2) and y.size > 0
        if is_plain and np.isfinite(y).all():  # for a small batch, `check_array` would take a fifth of the call
            values = y.astype(np.float64, copy=False)
        else:
            values = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if len(values) != n_samples:
            raise ValueError(f"X has {n_samples} rows, but y has {len(values)} targets")
        if np.abs(values).max() > np.finfo(np.float32).max:
            raise ValueError(f"y holds {values.flat[np.abs(values).argmax()]:g}, which is beyond float32's range")
        targets: np.ndarray = values.reshape(n_samples, -1)
        if reset:
            self._is_flat = values.ndim == 1
        elif targets.shape[1] != len(self._targets.mean):
            raise ValueError(f"y has {targets.shape[1]} columns, but the model learned {len(self._targets.mean)}")
        return targets

    def _loss(self) -> Loss:
        return SquaredError()

    def _n_targets(self) -> int:
        return self._shape[-1][1]

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        plain = Scaling.fit(X, self.n_threads)
        if targets is None:
            return plain
        unskewed = Scaling.fit(X, self.n_threads, unskew=True)
        return for_targets(plain, unskewed, X, TargetMoments.of(targets).standardised(targets))

    def _change_units(self, network: Network, moments: TargetMoments) -> None:
        """Standardise the targets by new moments, and rewrite the last layer so that its predictions stay the same."""
        old, self._parameters = self._targets, self._parameters.copy()
        has_varied = old.variance > 0  # until then the outputs count for nothing, and the weights keep their start
        for parameters in (network.parameters, self._parameters):  # the latest ones, and their mean
            last = self._blocks(parameters)[-1]
            last *= np.divide(old.deviation, moments.deviation, out=np.ones_like(old.mean), where=has_varied)
            last[-1] += np.where(has_varied, moments.standardised(old.mean), 0)
        self._targets = moments

    def _training_figures(self, loss: float, accuracy: float) -> dict[str, float]:
        if loss > RUNAWAY_LOSS * len(self._targets.mean):
            raise self._optimizer.diverged(f"the loss reached {loss:.3g}")
        return {"loss": loss}

    def _validation_figures(
        self, loss: float, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray | None
    ) -> tuple[dict[str, float], float]:
        return {"validation_loss": loss}, -loss
