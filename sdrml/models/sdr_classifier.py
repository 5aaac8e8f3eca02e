"""A softmax layer on sparse codes that learns on line."""

from typing import Any, Self

import numpy as np

from sdrml._core.buffers import aligned_copy
from sdrml._core.catalogue import public
from sdrml._core.checks import check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, column_moments, stacked
from sdrml._core.scaling import Scaling
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.models.averaged import AveragedModel
from sdrml.models.base import ClassWeight
from sdrml.models.linear import ALL_ROWS, SteppedClassifier
from sdrml.models.target_scaling import for_classes
from sdrml.models.weights import MeanWeight, is_weightless, without_weightless
from sdrml.storage.state import State
from sdrml_ext.linear import Samples
from sdrml_ext.losses import softmax_rows

STEP = 4.0  # how far a wholly wrong answer moves a sample's own scores, at the default rate
CENTRED_STEP = 0.5  # the same for a table of measurements, whose classes overlap more than those of codes
EPOCHS = 6, 100  # the fewest and the most by default; between them, as many as it takes to make LEAST_STEPS steps
LEAST_STEPS = 20_000
ROWS_FOR_RANGES = 16  # fewer do not show the range of a column


@public("sdrml")
class SDRClassifier(SteppedClassifier, AveragedModel):
    """A linear classifier of sparse codes, which learns from one sample at a time.

    Each bit has a row of weights, with one for each class. The probabilities p are the softmax of the sum of the ON
    bits' rows. Learning adds learning_rate * (target - p) to those rows.

    X has a column per bit, as an encoder's `transform` gives it. Values other than 1 weight their rows. With
    `standardize` it also learns a bias, so on a table it is a logistic regression.

    Parameters
    ----------
    learning_rate : float or None, default None
        By default 4 divided by the mean squared length of the first samples. For codes that is their number of ON bits,
        with the bias as one more. For centred features 0.5 takes the place of 4.
    epochs : int or None, default None
        The passes over the data in `fit`. By default 6, or up to 100 if 6 would make under 20,000 steps.
    decay : bool, default True
        Whether `fit` lowers the rate in a straight line to 0. `partial_fit` keeps it constant.
    shuffle : bool, default True
        Whether `fit` shuffles. `partial_fit` keeps the order.
    standardize : bool, default True
        Whether to scale the features robustly, so that units, offsets and outliers do not matter. Codes stay as they
        are.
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
        The "accuracy" of each pass on the samples as they came. `partial_fit` keeps the last 1,000.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdrml import SDRClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> SDRClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.85
    True
    """

    _mean_weight: MeanWeight
    _default_rate: float

    def __init__(
        self,
        learning_rate: float | None = None,
        epochs: int | None = None,
        *,
        decay: bool = True,
        shuffle: bool = True,
        standardize: bool = True,
        class_weight: ClassWeight = None,
        progress: bool = False,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.decay = decay
        self.shuffle = shuffle
        self.standardize = standardize
        self.class_weight = class_weight
        self.progress = progress
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Start anew, and train for `epochs` passes.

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
        >>> from sdrml import SDRClassifier
        >>> model = SDRClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict([[1, 0]]).tolist()
        ['a']
        """
        return self._learn(X, y, None, sample_weight, partial=False)

    @fits
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from each sample once. New classes may come at any time.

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
        >>> from sdrml import SDRClassifier
        >>> model = SDRClassifier().partial_fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.partial_fit([[1, 1]], ["c"]).classes_.tolist()
        ['a', 'b', 'c']
        """
        return self._learn(X, y, classes, sample_weight, partial=True)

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
        >>> from sdrml import SDRClassifier
        >>> model = SDRClassifier().fit([[1, 0], [0, 1]], ["a", "b"])
        >>> model.predict_proba([[0, 1]]).argmax(axis=1).tolist()
        [1]
        """
        return softmax_rows(self._scores(self._check_X(X)))

    def _fitted_state(self) -> dict[str, Any]:
        steps = {"default_rate": self._default_rate} | self._mean_weight.state() | self._mean_state()
        return super()._fitted_state() | steps

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        self._default_rate, self._mean_weight = state.real("default_rate", 0), MeanWeight.from_state(state)
        self._restore_mean(state, self._weights.shape)

    def _learn(self, X: Any, y: Any, classes: Any, sample_weight: Any, partial: bool) -> Self:
        if _lists_positions(X):
            raise ValueError("X looks like bit positions from encode(); give the binary matrix from transform()")
        reset = not (partial and self.__sklearn_is_fitted__())
        X = self._check_X(X, reset)
        labels, moved = self._check_y(y, X.shape[0], reset, classes, partial)
        weights = self._sample_weights(sample_weight, labels, partial)
        if partial and reset and is_weightless(weights):
            return self._left_unfitted()
        if len(moved) < len(self.classes_):
            self._weights = self._widened(None if reset else self._latest_or(self._weights), moved)
            self._move_classes(moved)
            self._forget_mean()
        if partial and is_weightless(weights):
            return self
        weights, X, labels = without_weightless(weights, X, labels)
        first = () if reset or self._stream is None or self._stream.is_settled else self._stream.sample.recent
        self._prepare(X, labels, reset, partial)
        if reset or first:  # the rate settles with the scaling
            self._default_rate = self._rate_for(stacked([*(batch.X for batch in first), X]))
        self._mean_weight = (MeanWeight() if reset else self._mean_weight).after(weights, len(labels))
        samples = Samples(self._training_rows(X), labels, len(self.classes_), self._mean_weight.relative(weights))
        if partial:
            self._train_once(X, samples)
        else:
            rng = np.random.default_rng(draw_seed(self.random_state)) if self.shuffle else None
            self._train(X, samples, self._n_epochs(len(labels)), rng, self.decay)
        return self

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        return for_classes(Scaling.fit(X, self.n_threads), X, targets)

    def _train_once(self, X: Matrix, samples: Samples) -> None:
        """The pass of `partial_fit`. A few codes change few weights, so only those are copied in case it fails."""
        if self._is_centred or self._stepped is not None or isinstance(X, np.ndarray) or X.nnz >= X.shape[1]:
            mean, self._weights = self._weights, aligned_copy(self._latest_or(self._weights))
            self._train(X, samples, 1, None, decay=False)
            self._weights = self._averaged(mean, self._weights, X.shape[0])
            return
        changing = np.append(X.indices, X.shape[1])  # the last row is the bias
        before = self._weights[changing]
        try:
            self._train(X, samples, 1, None, decay=False, changing=changing)
        except BaseException:
            self._weights[changing] = before
            raise

    @property
    def _is_centred(self) -> bool:
        return self._scaling is not None and self._scaling.shift is not None

    @property
    def _bias_input(self) -> float:
        """The bias is the weight of an input that is always this. Without one, a row of zeros could learn no class."""
        return float(self._scaling is not None)

    def _n_epochs(self, n_samples: int) -> int:
        if self.epochs is None:
            return int(np.clip(LEAST_STEPS // n_samples, *EPOCHS))
        return check_int("epochs", self.epochs, 1)

    def _rate_for(self, X: Matrix) -> float:
        """The rate at which a step moves a typical sample's own scores by STEP."""
        sample = X[:: X.shape[0] // 1024 + 1]
        mean, deviation = column_moments(sample if self._scaling is None else self._scaling.transform(sample, 1))
        mean_square_length = float(np.sum(mean**2 + deviation**2))
        return (CENTRED_STEP if self._is_centred else STEP) / (mean_square_length + self._bias_input or 1.0)

    def _train(
        self,
        X: Matrix,
        samples: Samples,
        n_epochs: int,
        rng: np.random.Generator | None,
        decay: bool,
        changing: np.ndarray | slice = ALL_ROWS,
    ) -> None:
        rate = self._default_rate
        if self.learning_rate is not None:
            rate = check_real("learning_rate", self.learning_rate, 0, ends="()")
        n_samples, done = X.shape[0], 0
        for parts in self._passes(X, n_epochs, rng, self.progress):
            n_right = 0
            for order in parts:
                rates = rate * (1 - decay * np.arange(done, done + len(order)) / float(n_epochs * n_samples))
                n_right += samples.softmax(order, self._weights, rates, self._bias_input)
                done += len(order)
            self.history_.setdefault("accuracy", []).append(n_right / n_samples)
        self._check_overflow(rate, changing)


def _lists_positions(X: Any) -> bool:
    """Whether each row ascends, as bit positions do. So may an age, a year and a price, but their ranges lie apart."""
    is_int32_table = isinstance(X, np.ndarray) and X.dtype == np.int32 and X.ndim == 2
    if not (is_int32_table and X.shape[1] > 3 and X.size and (np.diff(X) > 0).all() and X.min() >= 0):
        return False
    return len(X) < ROWS_FOR_RANGES or bool(np.mean(X.max(axis=0)[:-1] >= X.min(axis=0)[1:]) > 0.9)
