"""Measure where a sample's columns lie and how far they spread, unmoved by outliers. `scaling` has the formula."""

import numpy as np

from sdrml._core.matrix import Matrix
from sdrml_ext.rows import Rows

FENCE = 10  # an outlier lies this many times the width of the column's bulk away from that bulk
CODE_GAP = 50  # among flags or counts, a code for "missing" is at least this many times any other value
STRAIGHT_DEVIATIONS = 4  # the straight part reaches at least this far
TAIL_ROOM = 2  # outliers end up at most this many times as far out as the straight part reaches
FEW_VALUES = 16  # fewer than this say nothing about a column's shape
KNEE = 0.1  # the share of a long-tailed column that lies on the straight part
SKEW = 2.5  # a long tail: one outer decile is this many times as far from the median as the other


def standardised(sample: np.ndarray, unskew: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shift, the size (1 / scale) and the tails of each column. Only those of an unusual shape are sorted."""
    shift, deviation, farthest, is_plain = _moments(sample)
    unusual = np.flatnonzero(~is_plain)
    if len(unusual):
        columns = np.array(sample.T[unusual], np.float64, order="C")
        columns.sort(axis=1)
        low, high = _bulk(columns)
        margin = FENCE * (high - low)
        inliers = (columns >= (low - margin)[:, None]) & (columns <= (high + margin)[:, None])
        shift[unusual], deviation[unusual], farthest[unusual] = _inlier_moments(columns, inliers)
    size = np.maximum(farthest, STRAIGHT_DEVIATIONS * deviation)
    gain = np.divide(size, deviation, out=np.ones_like(size), where=deviation > 0)
    tails = np.array([gain, np.zeros_like(gain), TAIL_ROOM * gain])
    if unskew and len(unusual):
        sides = _tail_sides(columns, low, high)
        for row in np.flatnonzero(sides):  # a long lower tail is the mirror image of a long upper one
            column, side = unusual[row], sides[row]
            values = side * columns[row, ::side][inliers[row, ::side].argmax() :]
            end, size[column], (slope, centre, limit) = _logarithmic(values)
            shift[column], tails[:, column] = side * end, (slope, side * centre, limit)
    return shift, size, tails


def nonzero_counts(X: Matrix) -> np.ndarray:
    """Per column, the number of values that are not 0."""
    if isinstance(X, np.ndarray):
        return np.asarray((X != 0).sum(axis=0, dtype=np.int32))
    return np.bincount(X.indices[X.data != 0], minlength=X.shape[1])


def largest_inliers(sample: Matrix, counts: np.ndarray, peaks: np.ndarray) -> np.ndarray:
    """Each column's peak or, if that is an outlier among its `counts` nonzero values, the top decile of those.

    A code for "missing" may be any share of them. It is one value that dwarfs all the others, and is left out.
    """
    magnitudes = abs(sample)
    n_large = _n_above(magnitudes, peaks / FENCE)
    n_codes = _n_above(magnitudes, peaks * (1 - 1e-6))
    n_codes *= (n_codes == n_large) & (counts - n_codes >= FEW_VALUES)
    if n_codes.any():
        n_codes *= n_codes == _n_above(magnitudes, peaks / CODE_GAP)
    size, suspects = peaks.copy(), np.flatnonzero((counts >= FEW_VALUES) & (n_large - n_codes <= counts / 10))
    if len(suspects):
        columns = magnitudes[:, suspects]
        columns = np.sort(columns if isinstance(columns, np.ndarray) else columns.toarray(), axis=0)
        n_skipped = n_codes + (counts - n_codes) // 10
        size[suspects] = columns[-1 - n_skipped[suspects], np.arange(len(suspects))]
    return size


def _n_above(X: Matrix, bounds: np.ndarray) -> np.ndarray:
    """Per column, the number of values above its bound, which lies from 0 to the column's peak."""
    if isinstance(X, np.ndarray):
        return np.asarray((bounds.astype(X.dtype) < X).sum(axis=0, dtype=np.int32))
    return np.bincount(X.indices[X.data > bounds.astype(X.dtype)[X.indices]], minlength=len(bounds))


def _moments(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each column's mean, deviation and farthest distance from the mean, and whether its shape is plain.

    A plain column is nearly symmetric, with light tails. Kurtosis less squared skewness is large if a few values lie
    far out. It is close to 1, its least, if many do, for then the column is in effect two points.
    """
    first = sample[0].astype(np.float64)
    with np.errstate(all="ignore"):
        mean = first + Rows(sample, first).column_sums(0, len(sample))[0] / len(sample)
        powers = Rows(sample, mean).column_powers()
        variance, third, fourth = powers[1:4] / len(sample)
        squared_skewness = third**2 / variance**3
        heaviness = fourth / variance**2 - squared_skewness
    return mean, np.sqrt(variance), powers[4], (squared_skewness < 0.3) & (heaviness > 1.5) & (heaviness < 5)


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
    """Each sorted row's mean, deviation and farthest distance from the mean, over its inliers."""
    counts = inliers.sum(axis=1)
    first = columns[np.arange(len(columns)), inliers.argmax(axis=1)]  # taken off, so that equal values give exactly 0
    offsets = (columns - first[:, None]) * inliers
    mean = offsets.sum(axis=1) / counts
    deviation = np.sqrt(np.maximum(np.einsum("ij,ij->i", offsets, offsets) / counts - mean**2, 0))
    return first + mean, deviation, np.maximum(mean, offsets.max(axis=1) - mean)


def _tail_sides(columns: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """For each sorted row, 1 or -1 if its bulk low..high has a long upper or lower tail, and otherwise 0."""
    first, stop = (columns < low[:, None]).sum(axis=1), (columns <= high[:, None]).sum(axis=1)
    median = columns[np.arange(len(columns)), (first + stop - 1) // 2]
    n_distinct = (columns[:, 1:] > columns[:, :-1]).sum(axis=1) + 1
    above, below = high - median, median - low
    has_lower_tail = (below > SKEW * above) & (columns[:, 0] != 0)  # one that stops at 0, as pixels do, is not long
    return np.asarray((n_distinct >= FEW_VALUES) * ((above > SKEW * below).astype(int) - has_lower_tail))


def _logarithmic(values: np.ndarray) -> tuple[float, float, list[float]]:
    """The shift, size and tails that put most of some ascending values on the bent part."""
    above = values[np.searchsorted(values, values[0], side="right") :]
    size = above[int(KNEE * len(above))] - values[0]
    scaled = (values - values[0]) / size
    bent = np.minimum(scaled, 1) + np.log(np.maximum(scaled, 1))
    deviation = bent.std()
    return values[0], size, [1 / deviation, bent.mean() / deviation, TAIL_ROOM * STRAIGHT_DEVIATIONS]
