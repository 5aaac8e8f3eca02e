"""The regressor that keeps a value for each pair of bits."""

import itertools
import math
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import RegressorMixin
from sklearn.utils.validation import column_or_1d

from sdrml._core import costs
from sdrml._core.buffers import aligned_zeros
from sdrml._core.catalogue import public
from sdrml._core.checks import RowError, check_fits, check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix, stacked
from sdrml._core.seeds import RandomState, draw_seed, sample_order
from sdrml._core.shared import reads
from sdrml._core.stream_sample import MOSTLY_LATE, Batch, StreamSample
from sdrml._core.threads import check_threads, map_chunks, slices
from sdrml.encoders.scalar import ScalarEncoder
from sdrml.memory.codes import Codes, are_ones, as_codes, chosen_bits
from sdrml.memory.sdr_map import MAX_SDR_SIZE
from sdrml.models.ranges import reviewed
from sdrml.models.relevance import SAMPLE_ROWS, fields_of, useful_columns
from sdrml.storage.estimators import PersistentEstimator
from sdrml.storage.state import State
from sdrml_ext import pairvalues

LARGEST_TARGET = 1e30  # leaves room for sums of float32 values
FLOAT64 = np.dtype(np.float64)
SETTLING_ROWS = 1024  # `partial_fit` keeps its rows until it has this many
AUTO_STEPS, MOST_AUTO_EPOCHS = 50_000, 10  # by default, `fit` makes enough passes for this many steps
FIT_RATES = 4.0, 0.0  # the step size in `fit`, at its start and at its end, as multiples of `learning_rate`
ALL_COLUMNS_BITS = 4096  # in a wide table the columns share this many bits, so that the values stay few
COLUMN_BITS = 8, 64  # the least and the most for a column of numbers
FEW_COLUMNS, FEW_ROWS = 6, 50  # up to so many, `fit` does not look for useless columns
MOST_FLAGS = 128  # up to so many columns of zeros and ones may be flags, for which a zero says as much as a one
MOST_SEARCHED_BITS = 1024  # of codes that differ in length; more bits than this count only together
TRIAL_ROWS, TRIAL_STEPS = 4000, 6000  # for comparing the useful columns with all of them

Samples = Matrix | Codes


@public("sdrml")
class SDRRegressor(RegressorMixin, PersistentEstimator):
    """Predicts a number from a code, by keeping a value for each bit and for each pair of bits.

    The prediction is a baseline plus the mean of the code's values. Learning moves these values part of the way to the
    target, one sample at a time. Since pairs have values, it learns how any two features interact.

    Zeros and ones such as an encoder's `transform` gives are taken as codes. Any other table, even of flags, is first
    put through a `ScalarEncoder`. For a table with text, dates or missing values, put a `RecordEncoder` in front.
    `fit` leaves out the columns on which the target does not depend, if that does better on held-out rows.

    Parameters
    ----------
    learning_rate : float, default 0.1
        The share of the way to the target that `partial_fit` moves a prediction. In `fit` the share starts four times
        as high, and falls to 0.
    epochs : int, optional
        The passes that `fit` makes, each in a new random order. By default it is one for 50,000 rows or more, and up
        to ten for fewer.
    sdr_size : int, optional
        If it is given, X is not a table but codes of this size, in any form that `SDRMap` takes.
    random_state : int, Generator or RandomState, default 0
        The seed for the order of the samples in `fit`.
    n_threads : int, optional
        For encoding and `predict`. By default, every core that the process may use.

    Attributes
    ----------
    baseline_ : float
        The mean target in `fit`, or in the first rows of `partial_fit`.
    columns_ : ndarray of shape (n_used,), or None
        The columns of X that are used, or None for all.
    encoder_ : ScalarEncoder or None
        The encoder of those columns, if they hold numbers and not bits.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml import SDRRegressor
    >>> X = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    >>> model = SDRRegressor().fit(X, X[:, 0] * X[:, 1])
    >>> model.predict([[0.8, 0.5], [-0.8, 0.5]]).round(1).tolist()
    [0.4, -0.4]
    """

    baseline_: float
    columns_: np.ndarray | None
    encoder_: ScalarEncoder | None
    _values: np.ndarray  # float32, in the layout of `pairvalues`
    _first_rows: Matrix | None  # with `_first_targets`: all that `partial_fit` has seen, until it has settled
    _first_targets: np.ndarray | None
    _sample: StreamSample | None  # of a stream of numbers that has settled

    def __init__(
        self,
        learning_rate: float = 0.1,
        epochs: int | None = None,
        *,
        sdr_size: int | None = None,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.learning_rate = learning_rate
        self.epochs = epochs
        self.sdr_size = sdr_size
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any) -> Self:
        """Forget all, and learn from these samples.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features), or codes if `sdr_size` is set
        y : array of shape (n_samples,)

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import SDRRegressor
        >>> SDRRegressor(sdr_size=8).fit([[0, 1], [2, 3]], [10, 20]).predict([2, 3]).round().tolist()
        [20.0]
        """
        self._checked_rate()
        samples, targets = self._check_samples(X, y, reset=True)
        epochs = check_int("epochs", _passes(AUTO_STEPS, len(targets)) if self.epochs is None else self.epochs, 1)
        seed = draw_seed(self.random_state)
        self._train(samples, targets, self._choose_columns(samples, targets, seed), epochs, seed)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Learn from more samples, in their order.

        A stream may start with a single row. The first 1,024 rows are kept, and learned again each time that their
        number doubles, since the baseline and the columns' ranges come from them.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features), or codes if `sdr_size` is set
        y : array of shape (n_samples,), or a number for one sample

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import SDRRegressor
        >>> model = SDRRegressor(learning_rate=0.5)
        >>> for x in [1, 2, 3] * 20:
        ...     _ = model.partial_fit([[x]], x * x)
        >>> model.predict([[3]]).round().tolist()
        [9.0]
        """
        rate, is_new = self._checked_rate(), not self.__sklearn_is_fitted__()
        is_plain = not is_new and self._is_plain_row(X, y)
        samples, targets = (X, y) if is_plain else self._check_samples(X, y, reset=is_new)
        if is_new:
            self._first_rows = self._first_targets = self._sample = None
        if is_new or self._first_rows is not None:
            samples, targets = self._settle(samples, targets)
        elif self._sample is not None and self.encoder_ is not None:
            earlier, self._sample = self._sample, self._sample.after(Batch.of(samples), MOSTLY_LATE)
            if self._sample.drawn is not None and self._sample.is_due_since(earlier):
                sample = _dense(self._used(self._sample.drawn.X))
                self.encoder_, self._values = reviewed(self.encoder_, self._values, sample)
        if len(targets) == 1 and self.encoder_ is not None:
            code = self.encoder_.encode(_dense(self._used(samples)))
            pairvalues.learn_one(self._values, code, targets.item(), self.baseline_, rate)
        else:
            self._learn(self._as_codes(samples), targets, sample_order(len(targets), None), rate, rate)
        return self

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """Predict a number for each sample.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_samples, n_features), or codes if `sdr_size` is set

        Returns
        -------
        ndarray of float64, shape (n_samples,)

        Examples
        --------
        >>> from sdrml import SDRRegressor
        >>> SDRRegressor().fit([[1.5], [2.5]], [7, 7]).predict([[2.0]]).tolist()
        [7.0]
        """
        return self._predict(self._check_features(X, reset=False))

    def _predict(self, samples: Samples) -> np.ndarray:
        codes = self._as_codes(samples)
        out = np.empty(codes.n_codes)

        def predict_rows(a: int, b: int) -> None:
            pairvalues.predict(self._values, codes.bits, codes.offsets[a : b + 1], self.baseline_, out[a:b])

        map_chunks(predict_rows, len(out), codes.mean_pairs * costs.ADD_VALUE, self.n_threads)
        return out

    def _checked_rate(self) -> float:
        return check_real("learning_rate", self.learning_rate, 0, 1, "(]")

    def _is_plain_row(self, X: Any, y: Any) -> bool:
        """Whether a stream's sample is sound as it is. For one row, the general checks take longer than the step."""
        return (
            type(X) is type(y) is np.ndarray
            and X.dtype is y.dtype is FLOAT64
            and (X.shape, y.shape) == ((1, self.n_features_in_), (1,))
            and self.sdr_size is None
            and "feature_names_in_" not in vars(self)
            and X.flags.aligned
            and y.flags.aligned
            and math.hypot(y.item(), *X.tolist()[0]) <= LARGEST_TARGET  # which no NaN passes
        )

    def _check_features(self, X: Any, reset: bool) -> Samples:
        if self.sdr_size is None:
            return self._check_X(X, reset)
        if reset:
            check_threads(self.n_threads)
            self.n_features_in_ = check_int("sdr_size", self.sdr_size, 1, MAX_SDR_SIZE)
            self.__dict__.pop("feature_names_in_", None)
        self._check_fitted()
        if not reset and (self.encoder_ is not None or self.columns_ is not None):
            raise ValueError("this SDRRegressor was fitted on a table; after setting sdr_size, fit it again")
        return as_codes(X, self.n_features_in_, name="X", padded=True)

    def _check_samples(self, X: Any, y: Any, reset: bool) -> tuple[Samples, np.ndarray]:
        samples = self._check_features(X, reset)
        n_samples = samples.n_codes if isinstance(samples, Codes) else samples.shape[0]
        if n_samples == 0:
            raise ValueError("X has 0 samples, but SDRRegressor needs at least 1")
        return samples, _as_targets(y, n_samples)

    def _train(self, samples: Samples, targets: np.ndarray, columns: np.ndarray | None, epochs: int, seed: int) -> None:
        """Start afresh on these columns, and make shuffled passes with a falling step."""
        first_rate, last_rate = (min(factor * self._checked_rate(), 1) for factor in FIT_RATES)
        self._start(samples, targets, columns)
        codes, rng, change = self._as_codes(samples), np.random.default_rng(seed), (last_rate - first_rate) / epochs
        for epoch in range(epochs):
            rate = first_rate + epoch * change
            self._learn(codes, targets, sample_order(len(targets), rng), rate, rate + change)

    def _choose_columns(self, samples: Samples, targets: np.ndarray, seed: int) -> np.ndarray | None:
        """The useful columns, or None if all the columns together do as well on held-out rows."""
        if isinstance(samples, Codes) or self.n_features_in_ <= FEW_COLUMNS or len(targets) <= FEW_ROWS:
            return None
        self._start(samples, targets)  # refuses a table that is too wide, before any search
        rows = np.random.default_rng(seed).permutation(len(targets))[:SAMPLE_ROWS]
        is_binary, samples, targets = _is_binary(samples), samples[rows], targets[rows]
        if is_binary != _is_binary(samples) or (columns := _useful(samples, targets)) is None:
            return None
        # The trial searches again without the held-out rows, or these would favour the columns that they chose.
        n_held = min(len(rows), TRIAL_ROWS) // 4
        trial_columns = _useful(samples[n_held:], targets[n_held:])
        if trial_columns is None or is_binary != _is_binary(samples[n_held:TRIAL_ROWS]):
            return None
        errors, epochs = [], _passes(TRIAL_STEPS, 3 * n_held)
        for choice in trial_columns, None:
            self._train(samples[n_held:TRIAL_ROWS], targets[n_held:TRIAL_ROWS], choice, epochs, seed)
            errors.append(np.sum((self._predict(samples[:n_held]) - targets[:n_held]) ** 2))
        return columns if errors[0] < errors[1] else None

    def _start(self, samples: Any, targets: np.ndarray, columns: np.ndarray | None = None) -> None:
        """Choose the encoding and the baseline, and set all values to 0."""
        self.encoder_, self.baseline_, self.columns_ = None, float(targets.mean()), columns
        self._first_rows = self._first_targets = self._sample = None
        is_narrow = self._n_columns() <= MOST_FLAGS
        if self.sdr_size is None and (not _is_binary(samples) or (is_narrow and _are_flags(self._used(samples)))):
            size = int(np.clip(ALL_COLUMNS_BITS // self._n_columns(), *COLUMN_BITS))
            self._check_width(size * self._n_columns())
            encoder = ScalarEncoder(size, max(size // 8, 2), n_threads=self.n_threads)
            self.encoder_ = encoder.fit(_dense(self._used(samples)))
        self._values = aligned_zeros((self._check_width(self._n_bits()),))

    def _used(self, samples: Matrix) -> Matrix:
        return samples if self.columns_ is None else samples[:, self.columns_]

    def _n_columns(self) -> int:
        return self.n_features_in_ if self.columns_ is None else len(self.columns_)

    def _n_bits(self) -> int:
        return self._n_columns() if self.encoder_ is None else self.encoder_.sdr_size_

    def _check_width(self, n_bits: int) -> int:
        """Return the number of values that codes of `n_bits` need."""
        if n_bits > MAX_SDR_SIZE:
            raise ValueError(
                f"the {self.n_features_in_:,} columns of X make codes of {n_bits:,} bits, but SDRRegressor takes at "
                f"most {MAX_SDR_SIZE:,}; put a FlyHash in front"
            )
        check_fits(f"a value for each pair of {n_bits:,} bits", 4 * pairvalues.row_start(n_bits))
        return pairvalues.row_start(n_bits)

    def _settle(self, samples: Samples, targets: np.ndarray) -> tuple[Samples, np.ndarray]:
        """Keep a batch with the first rows, and start afresh if it is time. Returns what is now to be learned."""
        rows = samples.to_csr(self.n_features_in_).sorted_indices() if isinstance(samples, Codes) else samples
        all_targets, is_due = targets, True
        if self._first_rows is not None and self._first_targets is not None:
            rows, all_targets = stacked([self._first_rows, rows]), np.concatenate([self._first_targets, targets])
            has_doubled = len(all_targets).bit_length() > len(self._first_targets).bit_length()
            is_due = has_doubled or (self.encoder_ is None and not _is_binary(samples))
        if is_due:
            self._start(rows, all_targets)
        if len(all_targets) < SETTLING_ROWS:
            self._first_rows, self._first_targets = rows.copy(), all_targets.copy()
        elif self.encoder_ is not None:
            self._sample = StreamSample().after(Batch.of(rows), MOSTLY_LATE)
        return (rows, all_targets) if is_due else (samples, targets)

    def _as_codes(self, samples: Samples) -> Codes:
        if isinstance(samples, Codes):
            return samples
        if self.encoder_ is not None:
            bits = self.encoder_.encode(_dense(self._used(samples)))
            return Codes(bits.ravel(), np.arange(0, bits.size + 1, bits.shape[1], dtype=np.int64))
        if not _is_binary(samples):
            entries = csr_array(samples).tocoo()
            first = np.argmax((entries.data != 0) & (entries.data != 1))
            fault = f"is {entries.data[first]}, but this SDRRegressor has learned from zeros and ones, as codes"
            raise RowError("X", entries.row[first], fault, int(entries.col[first]))
        if self.columns_ is None or isinstance(samples, np.ndarray):
            return _bits_as_codes(self._used(samples))
        return chosen_bits(samples, self.columns_, "X")

    def _learn(self, codes: Codes, targets: np.ndarray, order: np.ndarray, rate: float, last_rate: float) -> None:
        change = (last_rate - rate) / len(order)
        for some in slices(len(order), 2 * codes.mean_pairs * costs.ADD_VALUE):
            samples = codes.bits, codes.offsets, targets
            pairvalues.learn(self._values, *samples, self.baseline_, order[some], rate + some.start * change, change)

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "baseline": self.baseline_,
            "columns": self.columns_,
            "encoder": self.encoder_,
            "values": self._values,
            "first_rows": self._first_rows,
            "first_targets": self._first_targets,
            "stream": self._sample and self._sample.state(),
        }

    def _restore_fitted(self, state: State) -> None:
        self.baseline_, self.encoder_ = state.real("baseline"), state.value("encoder", ScalarEncoder | None)
        self.columns_ = (
            state.indices("columns", np.int32, (None,), self.n_features_in_) if state.has("columns") else None
        )
        if self.encoder_ is not None:
            n_columns = getattr(self.encoder_, "n_features_in_", None)
            state.check(n_columns == self._n_columns(), "the encoder must be fitted to the same columns")
        self._values = state.tensor("values", np.float32, (self._check_width(self._n_bits()),))
        self._first_rows = state.matrix("first_rows", self.n_features_in_) if state.has("first_rows") else None
        n_first = 0 if self._first_rows is None else self._first_rows.shape[0]
        self._first_targets = state.optional_tensor("first_targets", np.float64, (n_first,))
        state.check((self._first_rows is None) == (self._first_targets is None), "the first rows need their targets")
        self._sample = None
        if state.has("stream"):
            self._sample = StreamSample.from_state(state.part("stream"), self.n_features_in_, n_targets=0)


def _passes(n_steps: int, n_rows: int) -> int:
    return min(math.ceil(n_steps / n_rows), MOST_AUTO_EPOCHS)


def _useful(samples: Matrix, targets: np.ndarray) -> np.ndarray | None:
    """The columns on which the targets depend, or None if that is all or none. A code's fields stay whole."""
    if not _is_binary(samples):
        is_useful = useful_columns(_dense(samples), targets)
    elif np.ptp((codes := _bits_as_codes(samples)).lengths) == 0 and len(codes.bits):
        keys, spans = fields_of(codes)
        kept = list(itertools.compress(spans, useful_columns(keys, targets)))
        return np.concatenate(kept).astype(np.int32) if 0 < len(kept) < len(spans) else None
    elif samples.shape[1] <= MOST_SEARCHED_BITS:
        is_useful = useful_columns(_dense(samples), targets)
    else:
        return None
    return np.flatnonzero(is_useful).astype(np.int32) if 0 < is_useful.sum() < len(is_useful) else None


def _are_flags(bits: Matrix) -> bool:
    """Whether a few columns of zeros and ones are yes and no. An encoder would turn on equally many in each row."""
    lengths = _bits_as_codes(bits).lengths
    return bool(lengths.min() < max(lengths.max(), 1))


def _bits_as_codes(bits: Matrix) -> Codes:
    return as_codes(bits != 0 if isinstance(bits, np.ndarray) else bits, bits.shape[1], name="X")


def _is_binary(samples: Samples) -> bool:
    if isinstance(samples, Codes):
        return True
    if not isinstance(samples, np.ndarray) and are_ones(samples.data):
        return True
    values = samples if isinstance(samples, np.ndarray) else samples.data
    return all(((part == 0) | (part == 1)).all() for part in (values[:1], values))  # the start mostly settles it


def _dense(samples: Matrix) -> np.ndarray:
    return samples if isinstance(samples, np.ndarray) else samples.toarray()


def _as_targets(y: Any, n_samples: int) -> np.ndarray:
    if y is None:
        raise ValueError("SDRRegressor requires y to be passed, but the target y is None")
    targets = np.asarray(y)
    if targets.ndim > 1 or targets.dtype.kind == "c":
        targets = column_or_1d(targets, warn=True)
    try:
        targets = np.ascontiguousarray(targets, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers: {error}") from None
    if len(targets) != n_samples:
        raise ValueError(f"X has {n_samples} rows, but y has {len(targets)} targets")
    if not (abs(targets[0]) if n_samples == 1 else np.abs(targets).max()) <= LARGEST_TARGET:
        row = int(np.argmin(np.abs(targets) <= LARGEST_TARGET))
        value = "NaN" if np.isnan(targets[row]) else targets[row]
        raise RowError("y", row, f"is {value}, but every target must be finite, and at most {LARGEST_TARGET:g} in size")
    return targets
