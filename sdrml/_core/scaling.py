"""Bring every column to about unit size, in a way that outliers, skew and offsets cannot spoil.

Each column goes through

    bend((x - shift) * scale) * gain - centre,  clipped to -limit..limit

where `bend(t)` is `t` for |t| <= 1, and grows like a logarithm beyond. The numbers are chosen by the column's kind:

- An ordinary column is standardised by the mean and deviation of its inliers, which all lie on the straight part.
- With `unskew`, a column with a long upper tail lies on the bent part, so that its logarithm is standardised.
- In a table that is mostly zeros, such as pixels or counts, a column is divided by its largest inlier. Zeros stay
  zeros, and rare features are not blown up.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml._core.matrix import Matrix, column_moments, column_peaks, sample_rows

SAMPLE_ROWS = 2048
FENCE = 10  # an outlier lies this many times the width of the column's bulk away from that bulk
STRAIGHT_DEVIATIONS = 4  # the straight part reaches at least this far
TAIL_ROOM = 2  # outliers end up at most this many times as far out as the straight part reaches
FULL_SHARE = 0.8  # a column with a greater share of nonzeros is centred even in a table that is mostly zeros
FEW_VALUES = 16  # fewer than this say nothing about a column's shape
SKEW = 2.5  # a long tail: the top decile is this many times as far from the median as the bottom decile
SIZE_RANGE = 1e-37, 1e37  # their inverses are normal float32 numbers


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

    @classmethod
    def fit(cls, X: Matrix, n_threads: int | None = None, unskew: bool = False) -> Self:
        """Learn from X, which is finite and as `as_matrix` gives it. The same rows always give the same scaling."""
        sample = sample_rows(X, SAMPLE_ROWS, np.random.default_rng(0))
        n_rows, n_features = sample.shape
        n_nonzero = np.asarray((sample != 0).sum(axis=0)).ravel()
        mostly_zeros = n_nonzero.sum() <= n_rows * n_features / 2
        if mostly_zeros and X.dtype == np.uint8:  # pixels or flags: a byte has no room for an outlier
            return cls(None, _inverse(column_peaks(X, n_threads)), None)

        shift, size = np.zeros(n_features), np.zeros(n_features)
        tails = np.repeat([[1.0], [0.0], [TAIL_ROOM]], n_features, axis=1)
        centred = n_nonzero > FULL_SHARE * n_rows if mostly_zeros else np.ones(n_features, bool)
        if mostly_zeros:
            peaks = column_peaks(X, n_threads)
            centred &= ~_holds_flags(sample, peaks, centred)
            size = _largest_inliers(sample, peaks)
        if centred.any():
            columns = _sorted_columns(sample, centred)
            shift[centred], size[centred], tails[:, centred] = _standardised(columns, unskew)
        flat = np.flatnonzero(centred & (size == 0))
        if len(flat):  # the sample may have missed a rare value
            deviation = column_moments(X[:, flat], n_threads)[1]
            size[flat] = np.where(deviation > 0, deviation * np.sqrt(X.shape[0]), np.abs(shift[flat]))
        return cls(shift if shift.any() else None, _inverse(size), tails.astype(np.float32))

    def transform(self, X: Matrix, n_threads: int | None = None) -> Matrix:
        """X scaled, as float32. A sparse matrix stays sparse."""
        if isinstance(X, np.ndarray):
            return self._scaled(X, slice(None))
        return self._transform_sparse(X)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's lowest and highest ordinary value, in X's own units, as learned without `unskew`.

        Clipping to them pulls outliers in, and leaves the columns' units and all inliers of the sample as they are.
        """
        reach = np.full(len(self.scale), np.inf) if self.tails is None else TAIL_ROOM / self.scale.astype(np.float64)
        middle = 0 if self.shift is None else self.shift
        return middle - reach, middle + reach

    def state(self) -> dict[str, Any]:
        return {"shift": self.shift, "scale": self.scale, "tails": self.tails}

    @classmethod
    def from_state(cls, state: Any, n_features: int) -> Self:
        """Read what `state()` wrote, from a `sdrml.storage.state.State`."""
        return cls(
            state.optional_tensor("shift", np.float64, (n_features,)),
            state.tensor("scale", np.float32, (n_features,)),
            state.optional_tensor("tails", np.float32, (3, n_features)),
        )

    def _scaled(self, values: np.ndarray, columns: Any) -> np.ndarray:
        shift = 0.0 if self.shift is None else self.shift[columns]
        scaled = (values.astype(np.float64) - shift) * self.scale[columns]
        if self.tails is not None:
            gain, centre, limit = self.tails[:, columns]
            scaled = np.clip(bend(scaled) * gain - centre, -limit, limit)
        return np.asarray(scaled, np.float32)

    def _transform_sparse(self, X: Matrix) -> Matrix:
        """Scale the stored values, after storing every cell of the few columns in which zero does not stay zero."""
        from scipy.sparse import csr_array

        moved = np.flatnonzero(self._scaled(np.zeros(X.shape[1]), slice(None)))
        values = np.where(np.isin(X.indices, moved), np.float32(0), self._scaled(X.data, X.indices))
        result = csr_array((values, X.indices.copy(), X.indptr.copy()), shape=X.shape)
        if len(moved):
            block = csr_array(self._scaled(X[:, moved].toarray(), moved))
            columns = moved.astype(block.indices.dtype)[block.indices]
            result = result + csr_array((block.data, columns, block.indptr), shape=X.shape)
        return result


def bend(values: np.ndarray) -> np.ndarray:
    """The identity on -1..1, continued smoothly by a logarithm."""
    return np.asarray(np.clip(values, -1, 1) + np.sign(values) * np.log(np.maximum(np.abs(values), 1)))


def _inverse(size: np.ndarray) -> np.ndarray:
    """1 / size in float32. A column of size 0 borrows the typical size, in case it comes to life later."""
    typical = np.median(size[size > 0]) if size.any() else 1
    return np.asarray(1 / np.where(size > 0, size, typical).clip(*SIZE_RANGE), np.float32)


def _sorted_columns(sample: Matrix, chosen: np.ndarray) -> np.ndarray:
    """The chosen columns as ascending float64 rows."""
    part = sample if chosen.all() else sample[:, np.flatnonzero(chosen)]
    columns = np.array((part if isinstance(part, np.ndarray) else part.toarray()).T, np.float64, order="C")
    columns.sort(axis=1)
    return columns


def _holds_flags(sample: Matrix, peaks: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Which of the chosen columns hold both 0 and their peak, and nothing else."""
    columns, flags = _sorted_columns(sample, chosen), np.zeros(len(peaks), bool)
    flags[chosen] = ((columns == 0) | (columns == peaks[chosen, None])).all(axis=1) & (columns[:, 0] == 0)
    return flags


def _largest_inliers(sample: Matrix, peaks: np.ndarray) -> np.ndarray:
    """Each column's peak or, if that is an outlier among its nonzero values, the top decile of those."""
    if isinstance(sample, np.ndarray):
        columns = np.ascontiguousarray(sample.T)
        counts, values = np.count_nonzero(columns, axis=1), columns[columns != 0]
    else:
        columns = sample.tocsc(copy=True)
        columns.eliminate_zeros()
        counts, values = np.diff(columns.indptr), columns.data
    magnitudes, ends, size = np.abs(values, dtype=np.float64), np.cumsum(counts), peaks.copy()
    # Only a column with many values far below its peak needs a closer look.
    owners = np.repeat(np.arange(len(peaks)), counts)
    n_small = np.bincount(owners, magnitudes * FENCE < peaks[owners], len(peaks))
    for column in np.flatnonzero((counts >= FEW_VALUES) & (n_small >= 0.9 * counts)):
        size[column] = np.quantile(magnitudes[ends[column] - counts[column] : ends[column]], 0.9, method="lower")
    return size


def _bulk(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the middle 80% of each sorted row, or of a wider part where that is all one value.

    A code for "missing", such as -9999, may fill any share of a column. So copies of the smallest and the largest
    value are left out, wherever enough other values remain.
    """
    each, n = np.arange(len(columns)), columns.shape[1]
    first, last = (columns == columns[:, :1]).sum(axis=1), n - 1 - (columns == columns[:, -1:]).sum(axis=1)
    varied = (last - first >= FEW_VALUES) & (columns[each, first % n] < columns[each, last])
    first, last = np.where(varied, first, 0), np.where(varied, last, n - 1)
    low, high = columns[each, first], columns[each, last]
    for share in (0.001, 0.01, 0.1):
        skipped = np.ceil(share * (last - first) - 0.5).astype(np.intp)
        lower, upper = columns[each, first + skipped], columns[each, last - skipped]
        low, high = np.where(lower < upper, lower, low), np.where(lower < upper, upper, high)
    return low, high


def _inlier_moments(columns: np.ndarray, inliers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sorted row's mean and deviation over its inliers, and how far from the mean the straight part reaches."""
    counts = inliers.sum(axis=1)
    first = columns[np.arange(len(columns)), inliers.argmax(axis=1)]  # taken off, so that equal values give exactly 0
    offsets = (columns - first[:, None]) * inliers
    mean = offsets.sum(axis=1) / counts
    deviation = np.sqrt(np.maximum(np.einsum("ij,ij->i", offsets, offsets) / counts - mean**2, 0))
    farthest = np.maximum(mean, offsets.max(axis=1) - mean)
    return first + mean, deviation, np.maximum(farthest, STRAIGHT_DEVIATIONS * deviation)


def _standardised(columns: np.ndarray, unskew: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shift, the size (1 / scale) and the tails for some columns, given as sorted rows."""
    low, high = _bulk(columns)
    margin = FENCE * (high - low)
    inliers = (columns >= (low - margin)[:, None]) & (columns <= (high + margin)[:, None])
    shift, deviation, size = _inlier_moments(columns, inliers)
    gain = np.divide(size, deviation, out=np.ones_like(size), where=deviation > 0)
    tails = np.stack([gain, np.zeros_like(gain), TAIL_ROOM * gain])
    if unskew:
        for row in _long_tailed(columns, low, high):
            values = columns[row, inliers[row].argmax() :]
            shift[row] = values[0]
            size[row] = np.quantile(values[values > values[0]], 0.1) - values[0]
            bent = bend((values - values[0]) / size[row])
            tails[:, row] = 1 / bent.std(), bent.mean() / bent.std(), TAIL_ROOM * STRAIGHT_DEVIATIONS
    return shift, size, tails


def _long_tailed(columns: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The sorted rows that have many distinct values, and whose bulk low..high has a long upper tail."""
    first, stop = (columns < low[:, None]).sum(axis=1), (columns <= high[:, None]).sum(axis=1)
    median = columns[np.arange(len(columns)), (first + stop - 1) // 2]
    n_distinct = (columns[:, 1:] > columns[:, :-1]).sum(axis=1) + 1
    return np.flatnonzero((n_distinct >= FEW_VALUES) & (high - median > SKEW * (median - low)))
