"""The spatial pooler of hierarchical temporal memory."""

import math
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from sdrml._core import costs
from sdrml._core.catalogue import public
from sdrml._core.checks import check_fits, check_int, check_real
from sdrml._core.estimator import fits
from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling
from sdrml._core.seeds import RandomState, draw_seed, sample_order
from sdrml._core.shared import reads
from sdrml._core.stream_sample import Batch
from sdrml._core.stream_scaling import StreamScaling
from sdrml._core.threads import map_chunks, slices, uninterrupted
from sdrml.encoders.base import Encoder
from sdrml.encoders.runs import as_runs, inputs_per_feature
from sdrml.storage.state import State
from sdrml_ext.pooler import Pooler
from sdrml_ext.rows import Rows

LEARN_SYNAPSE = 3 * costs.SCATTERED_ADD  # per synapse of all columns, though only the winners' change
FEWEST_PIXELS = 64  # fewer features than this, with no input_shape, are a table of measurements
TABLE_POOL = 4  # times stimulus_threshold: half of a pool is connected, and half of a table's inputs are ON
CHECKED_ROWS = 16, 128  # the fewest from which the codes are judged, and about how many are
RULES = ("density", "stimulus_threshold", "increment", "decrement", "connected", "boost_strength", "min_overlap_share")


@public("sdrml")
class SpatialPooler(Encoder):
    """Turn images into sparse codes by columns that compete for them and learn. The defaults suit 28x28 images.

    Inputs at or above their row's mean are ON; a row of zeros has none. Each column watches a random pool of the
    inputs around its centre, with no wrap-around. Its overlap is the count of its connected ON inputs, times its
    boost. The best `density` of all columns win, if they reach `stimulus_threshold`, so codes may differ in length.

    Fewer than 64 features, with no `input_shape`, are taken as a table. Each is scaled and spelled out as a run of
    ON inputs, and every column draws its pool from all of them.

    Parameters
    ----------
    input_shape : tuple of int or None, default None
        None is a square if the number of features allows, else a line. Axes past those of `column_shape`, such as
        colour, are watched whole.
    column_shape : tuple of int, default (79, 79)
        The grid of columns. Each column is one bit of the code.
    radius : int, default 7
        How far from its centre a column looks.
    pool_share : float, default 0.1
        A column's pool is this share of the inputs within the radius, and at least `stimulus_threshold` of them.
    density : float, default 0.1
        The share of the columns that may win.
    stimulus_threshold : float, default 6
        The least overlap of a winner.
    increment, decrement : float, default 0.14 and 0.02
        A winner's change of permanence for ON and for other inputs.
    connected : float, default 0.5
        The permanence from which a synapse counts.
    boost_strength : float, default 7.0
        boost = exp(boost_strength * (density - win rate)).
    period : int, default 1402
        The span of the moving averages of win rate and overlap rate.
    min_overlap_share : float, default 0.2
        A column whose overlap rate is below this share of the highest gains connected / 10 on each synapse.
    epochs : int, default 1
        Passes in `fit`.
    shuffle : bool, default True
        Whether `fit` shuffles the rows.
    random_state : int, Generator, RandomState or None, default 0
        The seed. None draws a new one.
    n_threads : int or None, default None
        None uses every core. The result does not depend on it.

    Attributes
    ----------
    sources_, permanences_ : ndarray of shape (n_columns, pool)
        The input and the permanence of each synapse.
    pool_sizes_ : ndarray of shape (n_columns,)
        How many of each row's synapses, from the first, are in use.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sdrml import SpatialPooler
    >>> X = load_iris().data
    >>> pooler = SpatialPooler(column_shape=(20, 20))
    >>> pooler.fit_transform(X).shape
    (150, 400)
    """

    sources_: np.ndarray
    pool_sizes_: np.ndarray
    permanences_: np.ndarray
    _settings: dict[str, Any]  # as they were at the fit
    _activity: np.ndarray  # three rows: each column's win rate, overlap rate and boost
    _n_seen: np.ndarray
    _stream: StreamScaling | None  # only a table is scaled
    _run_width: int  # inputs per feature: 1, or more for a table
    _kernel: Pooler

    def __init__(
        self,
        input_shape: tuple[int, ...] | None = None,
        column_shape: tuple[int, ...] = (79, 79),
        *,
        radius: int = 7,
        pool_share: float = 0.1,
        density: float = 0.1,
        stimulus_threshold: float = 6,
        increment: float = 0.14,
        decrement: float = 0.02,
        connected: float = 0.5,
        boost_strength: float = 7.0,
        period: int = 1402,
        min_overlap_share: float = 0.2,
        epochs: int = 1,
        shuffle: bool = True,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.input_shape = input_shape
        self.column_shape = column_shape
        self.radius = radius
        self.pool_share = pool_share
        self.density = density
        self.stimulus_threshold = stimulus_threshold
        self.increment = increment
        self.decrement = decrement
        self.connected = connected
        self.boost_strength = boost_strength
        self.period = period
        self.min_overlap_share = min_overlap_share
        self.epochs = epochs
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_threads = n_threads

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "rules": self._settings,
            "sources": self.sources_,
            "pool_sizes": self.pool_sizes_,
            "permanences": self.permanences_,
            "activity": self._activity,
            "n_seen": int(self._n_seen[0]),
            "table": self._stream and {"scaling": self._stream.state(), "run_width": self._run_width},
        }

    def _restore_fitted(self, state: State) -> None:
        rules = state.part("rules")
        self._settings = {name: rules.real(name, 0) for name in RULES}
        self._settings |= {name: rules.integer(name, 1) for name in ("n_winners", "period")}
        self.sources_ = state.tensor("sources", np.int32, (None, None))
        self.pool_sizes_ = state.tensor("pool_sizes", np.int32, self.sources_.shape[:1])
        self.permanences_ = state.tensor("permanences", np.float32, self.sources_.shape)
        self._activity = state.tensor("activity", np.float32, (3, len(self.sources_)))
        self._n_seen = np.array([state.integer("n_seen")], np.int64)
        self._stream, self._run_width = None, 1
        if state.has("table"):
            table = state.part("table")
            self._stream = StreamScaling.from_state(table.part("scaling"), self.n_features_in_, n_targets=0)
            self._run_width = table.integer("run_width", 2, 1024)
        self._start_kernel()  # it checks the values

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Start anew, and learn from each row `epochs` times. Data whose codes would say nothing is refused.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sdrml import SpatialPooler
        >>> X = load_iris().data
        >>> pooler = SpatialPooler(column_shape=(20, 20))
        >>> pooler.fit(X).pool_sizes_.shape
        (400,)
        """
        X, n_epochs = self._check_X(X, reset=True), check_int("epochs", self.epochs, 1)
        self._stream = StreamScaling.fit(Batch.of(X), self._learn_scaling) if self._is_table(X) else None
        rng, rows = self._wire(), self._rows(X)
        for _ in range(n_epochs):
            self._learn(rows, sample_order(rows.n_rows, rng if self.shuffle else None))
        self._check_codes(X)
        return self

    @fits
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Learn from each row once, in order.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sdrml import SpatialPooler
        >>> X = load_iris().data
        >>> pooler = SpatialPooler(column_shape=(20, 20))
        >>> pooler.partial_fit(X[::2]).partial_fit(X[1::2]).n_features_in_
        4
        """
        reset = not self.__sklearn_is_fitted__()
        X = self._check_X(X, reset)
        if reset:
            self._stream = StreamScaling.start(Batch.of(X), self._learn_scaling) if self._is_table(X) else None
            self._wire()
        elif self._stream is not None:
            self._stream = self._stream.after(Batch.of(X), self._learn_scaling)
        self._learn(self._rows(X), sample_order(X.shape[0], None))
        if reset:
            self._check_codes(X)
        return self

    @reads
    def encode(self, X: Any) -> list[np.ndarray]:
        """Each row's winning columns. Nothing is learned.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        list of ndarray of shape (n_winners,)
            An ascending int32 array for each row. Their lengths may differ.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sdrml import SpatialPooler
        >>> X = load_iris().data
        >>> pooler = SpatialPooler(column_shape=(20, 20))
        >>> len(pooler.fit(X).encode(X)[0])
        40
        """
        bits, offsets = self._winners(self._check_X(X))
        return np.split(bits, offsets[1:-1])

    @reads
    def transform(self, X: Any) -> csr_matrix:
        """The codes as a binary matrix.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        CSR matrix of shape (n_samples, n_columns)

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from sdrml import SpatialPooler
        >>> X = load_iris().data
        >>> pooler = SpatialPooler(column_shape=(20, 20))
        >>> pooler.fit(X).transform(X[:1]).nnz
        40
        """
        return self._as_csr(*self._winners(self._check_X(X)))

    @property
    def _n_features_out(self) -> int:
        return len(self.sources_)

    def _is_table(self, X: Matrix) -> bool:
        return self.input_shape is None and X.shape[1] < FEWEST_PIXELS

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        return Scaling.fit(X, self.n_threads, unskew=True)

    def _rows(self, X: Matrix) -> Rows:
        """The inputs that the columns watch."""
        if self._stream is None:
            return Rows(X)
        return Rows(as_runs(self._stream.scaling.dense_copy(X, self.n_threads), self._run_width))

    def _check_codes(self, X: Matrix) -> None:
        """Refuse data whose codes would say nothing: most of them empty, or all alike for rows that differ."""
        fewest, about = CHECKED_ROWS
        sample = X[:: X.shape[0] // about + 1]
        sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
        sample = np.array(list({row.tobytes(): row for row in sample if row.any()}.values()))
        if len(sample) < fewest:
            return
        bits, offsets = self._winners(sample)
        if np.count_nonzero(np.diff(offsets)) < len(sample) / 2:
            raise ValueError(
                f"most rows of X get no ON bit, since no column sees stimulus_threshold={self.stimulus_threshold} of "
                "their ON inputs; lower it, raise pool_share or radius, or use sdrml.FlyHash"
            )
        if len({code.tobytes() for code in np.split(bits, offsets[1:-1])}) == 1:
            raise ValueError(
                "all rows of X get the same code, since the same features are above the mean in each row; "
                "bring the features to one scale first, or use sdrml.ScalarEncoder"
            )

    def _winners(self, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
        rows = self._rows(X)
        counts = np.empty(rows.n_rows, np.int64)
        work = self.sources_.size * costs.SCATTERED_ADD
        parts = map_chunks(lambda a, b: self._kernel.encode(rows, a, counts[a:b]), len(counts), work, self.n_threads)
        return np.concatenate(parts), np.concatenate([[0], np.cumsum(counts)])

    def _learn(self, rows: Rows, order: np.ndarray) -> None:
        for part in slices(len(order), self.sources_.size * LEARN_SYNAPSE):
            with uninterrupted():
                self._kernel.learn(rows, order[part], int(self._n_seen[0]))
                self._n_seen += len(order[part])

    def _start_kernel(self) -> None:
        arrays = self.sources_, self.pool_sizes_, self.permanences_, self._activity
        self._kernel = Pooler(self._settings, self.n_features_in_ * self._run_width, *arrays)

    def _shapes(self) -> tuple[list[int], list[int]]:
        """The input's and the columns' shapes, with as many axes for the input as for the columns, or more."""
        side = math.isqrt(self.n_features_in_)
        guess = (side, side) if side**2 == self.n_features_in_ else (self.n_features_in_,)
        shape = guess if self.input_shape is None else self.input_shape
        inputs = [check_int("input_shape", n, 1) for n in np.atleast_1d(shape)]
        columns = [check_int("column_shape", n, 1) for n in np.atleast_1d(self.column_shape)]
        if self._stream is not None:  # a table's features have no neighbours, so each column watches them all
            return [1, self.n_features_in_ * self._run_width], [math.prod(columns)]
        if math.prod(inputs) != self.n_features_in_:
            raise ValueError(
                f"input_shape={self.input_shape} needs {math.prod(inputs)} features, but X has {self.n_features_in_}"
            )
        last = min(len(inputs), len(columns)) - 1
        return inputs, [*columns[:last], math.prod(columns[last:])]

    def _wire(self) -> np.random.Generator:
        """Draw each column's pool and its first permanences, half of them connected."""
        self._run_width = 1 if self._stream is None else inputs_per_feature(self.n_features_in_)
        inputs, columns = self._shapes()
        n_columns, radius = math.prod(columns), check_int("radius", self.radius, 0)
        shares = ("increment", "decrement", "min_overlap_share")
        self._settings = {name: check_real(name, getattr(self, name), 0, 1) for name in shares} | {
            "density": check_real("density", self.density, 0, 1, "(]"),
            "n_winners": max(round(self.density * n_columns), 1),
            "stimulus_threshold": check_real("stimulus_threshold", self.stimulus_threshold, 0),
            "connected": check_real("connected", self.connected, 0.011, 1),
            "boost_strength": check_real("boost_strength", self.boost_strength, 0, 50),
            "period": check_int("period", self.period, 1),
        }
        pool_share = check_real("pool_share", self.pool_share, 0, 1, "(]")
        spans = [min(2 * radius + 1, n) for n in inputs[: len(columns)]] + inputs[len(columns) :]
        check_fits(f"a pooler of {n_columns:,} columns", n_columns * (32 * math.prod(spans) + self.n_features_in_ // 8))

        # A box of `spans` inputs that covers each column's neighbourhood, and the part of it within the radius.
        box, near = np.zeros((n_columns, 1), np.int64), np.ones((n_columns, 1), bool)
        places = np.unravel_index(np.arange(n_columns), columns)
        for axis, (n, span) in enumerate(zip(inputs, spans, strict=True)):
            local = axis < len(columns)
            centre = ((places[axis] + 0.5) * n / columns[axis]).astype(int) if local else np.zeros(n_columns, int)
            line = np.clip(centre - radius, 0, n - span)[:, None] + np.arange(span)
            within = (np.abs(line - centre[:, None]) <= radius) | (not local)
            box = (box[:, :, None] * n + line[:, None]).reshape(n_columns, -1)
            near = (near[:, :, None] & within[:, None]).reshape(n_columns, -1)

        rng, n_near = np.random.default_rng(draw_seed(self.random_state)), near.sum(axis=1)
        smallest = max(math.ceil(self.stimulus_threshold), 1) * (1 if self._stream is None else TABLE_POOL)
        sizes = np.maximum(np.round(pool_share * n_near), smallest)
        self.pool_sizes_ = np.minimum(sizes, n_near).astype(np.int32)
        pool = 8 * math.ceil(check_int("the largest pool", self.pool_sizes_.max(), 1, 65528) / 8)
        chosen = np.argsort(rng.random(box.shape, np.float32) + ~near, axis=1).take(range(pool), axis=1, mode="clip")
        self.sources_ = np.take_along_axis(box, chosen, axis=1).astype(np.int32)
        draws = np.interp(rng.random((n_columns, pool)), [0, 0.5, 1], [0, self.connected, 1])
        self.permanences_ = (draws * (np.arange(pool) < self.pool_sizes_[:, None])).astype(np.float32)
        self._activity = np.repeat(np.array([[0], [0], [1]], np.float32), n_columns, axis=1)
        self._n_seen = np.zeros(1, np.int64)  # an array, so that it stays in step with the others if a fit is cut short
        self._start_kernel()
        return rng
