"""Bring every column to about unit size, in a way that outliers, skew and offsets cannot spoil.

Each column goes through

    bend((x - shift) * scale) * gain - centre,  clipped to -limit..limit

where `bend(t)` is `t` for |t| <= 1, and grows like a logarithm beyond. The numbers are chosen by the column's kind:

- An ordinary column is standardised by the mean and deviation of its inliers, which all lie on the straight part.
- With `unskew`, a column with a long tail lies on the bent part, so that its logarithm is standardised.
- In a table that is mostly zeros, such as pixels or counts, a column is divided by its largest inlier. Zeros stay
  zeros, and rare features are not blown up.
- A column whose far values matter is `straightened`: all its values lie on the straight part.
"""

import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_empty
from sdrml._core.matrix import Matrix, column_moments, column_peaks, row_major, sample_rows
from sdrml._core.spread import TAIL_ROOM, largest_inliers, nonzero_counts, standardised
from sdrml._core.threads import map_chunks
from sdrml_ext.rows import Rows, Scaler

SAMPLE_ROWS = 512, 2048  # the most for which the sample has SAMPLE_CELLS, within these ends
SAMPLE_CELLS = 1 << 20
FULL_SHARE = 0.8  # a column with a greater share of nonzeros is centred even in a table that is mostly zeros
SIZE_RANGE = 1e-37, 1e37  # their inverses are normal float32 numbers
TAIL_REACH = 30  # a straightened column stays straight this many times as far out as its farthest value
NARROW, FOLD = 64, 16  # shorter rows fill vectors badly, so this many of them are scaled as one long row
SMALL_CELLS = 1 << 22  # a table this small is worth a scaled copy, if it is to be read many times


@dataclass
class Scaling:
    """A robust scaling of each column, learned by `fit`. The module's docstring has the formula.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(50, 5, (1000, 2))
    >>> X[0, 0] = -9999
    >>> scaled = Scaling.fit(X).transform(X)
    >>> round(float(scaled[1:, 0].std()), 1), bool(scaled.min() > -10)
    (1.0, True)
    """

    shift: np.ndarray | None  # (n_features,) float64, or None for zeros
    scale: np.ndarray  # (n_features,) float32
    tails: np.ndarray | None  # (3, n_features) float32: gain, centre and limit. None: nothing is bent or clipped
    flat: np.ndarray | None = None  # (n_features,) bool: the columns that never varied, whose scale is a guess

    @classmethod
    def fit(cls, X: Matrix, n_threads: int | None = None, unskew: bool = False, centre: bool = True) -> Self:
        """Learn from X, which is finite and as `as_matrix` gives it. The same rows always give the same scaling.

        Without `centre`, zeros stay zeros in every column.
        """
        (sample,) = scaling_sample(X)
        n_rows, n_features = sample.shape
        values = sample if isinstance(sample, np.ndarray) else sample.data
        n_nonzero = np.count_nonzero(values if values.dtype == np.uint8 else values != 0)
        keeps_zeros = not centre or n_nonzero <= n_rows * n_features / 2
        shift, size = np.zeros(n_features), np.ones(n_features)
        tails = np.repeat(np.array([[1], [0], [TAIL_ROOM]], np.float32), n_features, axis=1)
        if keeps_zeros and n_nonzero and n_nonzero == np.count_nonzero(values == 1):  # flags or codes
            return cls(None, size.astype(np.float32), tails)

        centred = np.full(n_features, centre)
        if keeps_zeros:
            counts = nonzero_counts(sample)
            centred &= counts > FULL_SHARE * n_rows
            size = largest_inliers(sample, counts, column_peaks(X, n_threads))
        if centred.any():
            columns = sample if centred.all() else sample[:, np.flatnonzero(centred)]
            columns = columns if isinstance(columns, np.ndarray) else columns.toarray()
            shift[centred], size[centred], tails[:, centred] = standardised(columns, unskew)
        unsure = np.flatnonzero(centred & (size == 0))
        if len(unsure) and X.shape[0] > n_rows:  # the sample may have missed a rare value
            size[unsure] = column_moments(X[:, unsure], n_threads)[1] * np.sqrt(X.shape[0])
        flat = size == 0
        size[flat] = np.abs(shift[flat])
        return cls(shift if shift.any() else None, _inverse(size), tails, flat if flat.any() else None)

    def rows(self, X: Matrix) -> Rows:
        """X as the kernels read it, scaled on the way."""
        return Rows(X, None, None, None, self._scaler)

    def transform(self, X: Matrix, n_threads: int | None = None) -> Matrix:
        """X scaled, as float32. A sparse matrix stays sparse."""
        if isinstance(X, np.ndarray):
            return self.dense_copy(X, n_threads)
        from scipy.sparse import csr_array

        values, columns, starts = self.rows(X).nonzero_terms()
        return csr_array((values, columns, starts.astype(np.int32) if starts[-1] < 2**31 else starts), shape=X.shape)

    def dense_copy(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        """X scaled, as a float32 array."""
        out, (n_rows, n_features), n_done = aligned_empty(X.shape), X.shape, 0
        if n_features < NARROW and n_rows >= FOLD**2 and isinstance(X, np.ndarray) and X.flags.c_contiguous:
            n_done, width = n_rows - n_rows % FOLD, FOLD * n_features
            parts = (None if part is None else np.tile(part, FOLD) for part in (self.shift, self.scale, self.tails))
            folded = Rows(X[:n_done].reshape(-1, width), None, None, None, Scaler(width, *parts))
            _read_all(folded, out[:n_done].reshape(-1, width), costs.TEST_VALUE, n_threads)
        _read_all(self.rows(X[n_done:] if n_done else X), out[n_done:], costs.CONVERT_VALUE, n_threads)
        return out

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's lowest and highest ordinary value, in X's own units, as learned without `unskew`.

        Clipping to them pulls outliers in, and leaves the columns' units and all inliers of the sample as they are.
        """
        reach = np.full(len(self.scale), np.inf) if self.tails is None else TAIL_ROOM / self.scale.astype(np.float64)
        return self._shifts - reach, self._shifts + reach

    def middles(self) -> np.ndarray:
        """The value in each column that is scaled to 0."""
        return self.sources(0)

    def sources(self, scaled: float) -> np.ndarray:
        """The value in each column that is scaled to this one."""
        if self.tails is None:
            return np.asarray(self._shifts + scaled / self.scale.astype(np.float64))
        bent = (self.tails[1].astype(np.float64) + scaled) / self.tails[0]
        unbent = np.where(np.abs(bent) > 1, np.sign(bent) * np.exp(np.abs(bent) - 1), bent)
        return np.asarray(self._shifts + unbent / self.scale)

    def slopes(self) -> np.ndarray:
        """Without `unskew`, ordinary values are scaled to `(x - middles()) * slopes()`."""
        return np.asarray(self.scale.astype(np.float64) * (1 if self.tails is None else self.tails[0]))

    def merged(self, other: Self, columns: np.ndarray) -> Self:
        """A scaling that is `other` in the columns of a mask, and this one elsewhere. Both must have tails."""
        assert self.tails is not None and other.tails is not None
        shift = np.where(columns, other._shifts, self._shifts)
        flat = np.where(columns, other.flat is not None and other.flat, self.flat is not None and self.flat)
        scale, tails = np.where(columns, other.scale, self.scale), np.where(columns, other.tails, self.tails)
        return type(self)(shift if shift.any() else None, scale, tails, flat if flat.any() else None)

    def straightened(self, X: Matrix, columns: np.ndarray) -> Self:
        """A scaling in which these columns of X have no outliers. A column that kept its zeros still does."""
        if not len(columns):
            return self
        assert self.tails is not None
        part, shift, scale, tails = X[:, columns], self._shifts.copy(), self.scale.copy(), self.tails.copy()
        mean, deviation = column_moments(part)
        centred = (shift[columns] != 0) | (tails[1, columns] != 0)
        nonzero_size = np.hypot(mean, deviation) * np.sqrt(X.shape[0] / nonzero_counts(part))
        shift[columns] = mean * centred
        ends = [end if isinstance(end, np.ndarray) else end.toarray().ravel() for end in (part.min(0), part.max(0))]
        scale[columns] = _inverse(TAIL_REACH * np.abs(ends - shift[columns]).max(axis=0))
        gain = 1 / (scale[columns] * np.where(centred, deviation, nonzero_size))
        tails[:, columns] = gain, np.zeros_like(gain), TAIL_ROOM * gain
        return type(self)(shift if shift.any() else None, scale, tails, self.flat)

    def state(self) -> dict[str, Any]:
        return {"shift": self.shift, "scale": self.scale, "tails": self.tails, "flat": self.flat}

    @classmethod
    def from_state(cls, state: Any, n_features: int) -> Self:
        """Read what `state()` wrote, from a `sdrml.storage.state.State`."""
        return cls(
            state.optional_tensor("shift", np.float64, (n_features,)),
            state.tensor("scale", np.float32, (n_features,)),
            state.optional_tensor("tails", np.float32, (3, n_features)),
            state.optional_tensor("flat", np.bool_, (n_features,)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.state()  # without the compiled scaler, which cannot be copied

    @functools.cached_property
    def _scaler(self) -> Scaler:
        return Scaler(len(self.scale), self.shift, self.scale, self.tails)

    @property
    def _shifts(self) -> np.ndarray:
        return np.zeros(len(self.scale)) if self.shift is None else self.shift


def scaling_sample(X: Matrix, *companions: np.ndarray) -> tuple[Any, ...]:
    """The rows of X that a scaling is learned from, and the same rows of each companion."""
    fewest, most = SAMPLE_ROWS
    n_rows = min(max(SAMPLE_CELLS // X.shape[1], fewest), most)
    if X.shape[0] <= n_rows:
        return X, *companions
    return tuple(table[_sampled_places(X.shape[0], n_rows)] for table in (X, *companions))


@functools.lru_cache(maxsize=1)  # one fit asks several times
def _sampled_places(n_all: int, n_rows: int) -> np.ndarray:
    return np.asarray(sample_rows(np.arange(n_all), n_rows, np.random.default_rng(0)))


def training_rows(X: Matrix, scaling: Scaling | None, n_threads: int | None) -> Rows:
    """The scaled rows, to be read many times and in any order. A small centred table is scaled once and for all."""
    if scaling is None:
        return Rows(row_major(X, n_threads))
    if scaling.shift is not None and X.shape[0] > 1 and X.shape[0] * X.shape[1] <= SMALL_CELLS:
        return Rows(scaling.dense_copy(X, n_threads))
    return scaling.rows(row_major(X, n_threads))


def _read_all(rows: Rows, out: np.ndarray, value_cost: float, n_threads: int | None) -> None:
    map_chunks(lambda a, b: rows.read(a, out[a:b]), len(out), out.shape[1] * value_cost, n_threads)


def _inverse(size: np.ndarray) -> np.ndarray:
    """1 / size in float32. A column of size 0 borrows the typical size, in case it comes to life later."""
    if not size.all():
        size = np.where(size > 0, size, np.median(size[size > 0]) if size.any() else 1)
    return np.asarray(1 / size.clip(*SIZE_RANGE), np.float32)
