"""The multiclass perceptron."""

from typing import Any, Self

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.models.base import ClassWeight
from sdrml.models.linear import SteppedClassifier
from sdrml.models.target_scaling import for_classes
from sdrml.models.weights import is_weightless, without_weightless
from sdrml.storage.state import State
from sdrml_ext.linear import Samples


@public("sdrml")
class Perceptron(SteppedClassifier):
    """A linear classifier that learns only from its mistakes.

    Each class has a vector of weights. After a mistake, the sample is added to the weights of the right class, and
    subtracted from those of the predicted one.

    Parameters
    ----------
    epochs : int, default 20
        Passes in `fit`.
    learning_rate : float, default 0.01
        It matters only with a random start.
    decay : float, default 0.0
        The rate in epoch e, counted from 0, is learning_rate / (1 + decay * e).
    bias : bool, default True
        Whether each class has a bias. Without one, the features are scaled but not centred.
    init : {"zeros", "random"}, default "zeros"
        "random" starts from weights uniform in +-1.
    shuffle : bool, default True
        Whether each epoch takes the samples in a new order.
    average : bool, default True
        Whether to predict with the mean of the weights over all steps, which is much steadier.
    standardize : bool, default True
        Whether to scale the features robustly, so that units, offsets and outliers do not matter.
    class_weight : dict, "balanced" or None, default None
        A factor on the weight of each label's samples. "balanced" gives all classes the same total; it needs `fit`.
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
        The "accuracy" of each epoch on the training samples as they came, and with `validation`, the
        "validation_accuracy" after it. `partial_fit` keeps the last 1,000.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdrml import Perceptron
    >>> X, y = load_iris(return_X_y=True)
    >>> Perceptron().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    _latest: np.ndarray  # the weights after the last step, of which `_weights` may be the mean over time
    _lag: np.ndarray
    _n_seen: int
    _n_epochs: int
    _seed: int

    def __init__(
        self,
        epochs: int = 20,
        *,
        learning_rate: float = 0.01,
        decay: float = 0.0,
        bias: bool = True,
        init: str = "zeros",
        shuffle: bool = True,
        average: bool = True,
        standardize: bool = True,
        class_weight: ClassWeight = None,
        progress: bool = False,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.decay = decay
        self.bias = bias
        self.init = init
        self.shuffle = shuffle
        self.average = average
        self.standardize = standardize
        self.class_weight = class_weight
        self.progress = progress
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any, validation: tuple[Any, Any] | None = None, sample_weight: Any = None) -> Self:
        """Start anew, and train for `epochs` passes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            The labels: all numbers or all text.
        validation : tuple of X and y, optional
            Samples that are scored after each epoch, and not learned from.
        sample_weight : array-like of shape (n_samples,), optional
            How much each sample counts. One of weight 0 is left out.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import Perceptron
        >>> model = Perceptron().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict([[1, 0]]).tolist()
        ['a']
        """
        return self._learn(X, y, None, sample_weight, validation, partial=False)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Train for one more epoch on these samples. New classes may come at any time.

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
        >>> from sdrml import Perceptron
        >>> model = Perceptron().partial_fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.partial_fit([[1, 1]], ["c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        return self._learn(X, y, classes, sample_weight, None, partial=True)

    @reads
    def decision_function(self, X: Any) -> np.ndarray:
        """The score of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            For two classes it has shape (n_samples,), and is the lead of the second.

        Examples
        --------
        >>> from sdrml import Perceptron
        >>> model = Perceptron().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> (model.decision_function([[1, 0], [0, 1]]) > 0).tolist()
        [False, True]
        """
        scores = self._scores(self._check_X(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def _fitted_state(self) -> dict[str, Any]:
        progress = {"n_seen": self._n_seen, "n_epochs": self._n_epochs, "seed": self._seed}
        return super()._fitted_state() | {"latest_weights": self._latest, "lag": self._lag} | progress

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._latest = state.tensor("latest_weights", np.float32, self._weights.shape)
        self._lag = state.tensor("lag", np.float64, self._weights.shape)
        self._n_seen, self._seed = state.integer("n_seen", 1), state.integer("seed")
        self._n_epochs = state.integer("n_epochs", 1)

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        scaling = Scaling.fit(X, self.n_threads, centre=bool(self.bias))  # centring would be a bias by another name
        return for_classes(scaling, X, targets)

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, validation: Any, partial: bool) -> Self:
        rate, decay = check_real("learning_rate", self.learning_rate, 0, ends="()"), check_real("decay", self.decay, 0)
        n_epochs = 1 if partial else check_int("epochs", self.epochs, 1)
        reset = not (partial and self.__sklearn_is_fitted__())
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes, partial)
        if len(moved) < len(self.classes_):
            self._move_classes(moved)
        self._latest = self._widened(None if reset else self._latest, moved)
        self._lag = self._widened(None if reset else self._lag, moved, np.float64)
        weights = self._sample_weights(sample_weight, labels, partial)
        if partial and is_weightless(weights):
            if reset:
                return self._left_unfitted()
            self._publish()
            return self
        weights, X, labels = without_weightless(weights, X, labels)
        settled = self._scaling if not reset and self._stream and self._stream.is_settled else None
        self._prepare(X, labels, reset, partial)
        if reset:
            self._seed, self._n_seen, self._n_epochs = draw_seed(self.random_state), 0, 0
        elif settled is not None and settled is not self._scaling and settled.shift is not None:
            self._lag[:], self._n_seen = 0, 0  # a column has a new unit, so the mean of the weights starts anew
        rng = np.random.default_rng([self._seed, self._n_seen])
        if check_choice("init", self.init, ("zeros", "random")) == "random" and reset:
            start = self._latest[: None if self.bias else -1, : len(self.classes_)]
            start[:] = rng.uniform(-1, 1, start.shape)

        samples = Samples(self._training_rows(X), labels, len(self.classes_), weights)
        for parts in self._passes(X, n_epochs, rng if self.shuffle else None, self.progress):
            n_right, now = 0, rate / (1 + decay * self._n_epochs)
            for order in parts:
                n_right += samples.perceptron(order, self._latest, self._lag, now, self.bias, self._n_seen)
                self._n_seen += len(order)
            self._n_epochs += 1
            self.history_.setdefault("accuracy", []).append(n_right / len(labels))
            if validation is not None:
                self._publish()
                self.history_.setdefault("validation_accuracy", []).append(float(self.score(*validation)))
        self._publish()
        return self

    def _publish(self) -> None:
        with np.errstate(all="ignore"):
            self._weights = (
                (self._latest - self._lag / self._n_seen).astype(np.float32) if self.average else self._latest
            )
        self._check_overflow(self.learning_rate)
