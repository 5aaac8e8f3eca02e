"""From samples to the vectors whose Euclidean distances decide who is a neighbour."""

import math

import numpy as np
from scipy.sparse import csr_array

from sdrml._core import costs
from sdrml._core.buffers import aligned_zeros
from sdrml._core.matrix import Matrix, far_offsets, readable
from sdrml._core.threads import map_chunks
from sdrml.encoders.reduction import Reduction
from sdrml.neighbours.stores import DenseStore
from sdrml_ext import vectors
from sdrml_ext.rows import Rows

VIEW_HEIGHT = 0.7  # of a reduced row's typical length
MAX_LENGTH, MIN_LENGTH = 1e18, 1e-15  # squared distances must fit float32
SAMPLE_ROWS = 256
FEW_FEATURES = 16  # with no more, a row of zeros is an ordinary point


def needs_rounding(X: Matrix) -> bool:
    return isinstance(X, np.ndarray) and X.dtype.itemsize == 8


def origin_for(X: Matrix) -> np.ndarray | None:
    """What to take off 64-bit columns that lie so far from 0 that float32 would lose their differences.

    It goes by the middle nine tenths of a sample, so that outliers neither cause such a shift nor prevent one.
    """
    if not needs_rounding(X):
        return None
    sample = np.sort(X[:: len(X) // SAMPLE_ROWS + 1].astype(np.float64), axis=0)
    low, high = sample[len(sample) // 20], sample[-1 - len(sample) // 20]
    return far_offsets((low + high) / 2, (high - low) / 2)


def check_lengths(X: Matrix, is_whole_table: bool, n_threads: int | None) -> None:
    """Squared distances must neither overflow float32 nor all vanish in it."""
    if X.dtype.itemsize == 1:
        return
    values = X if isinstance(X, np.ndarray) else X.data

    def peak(start: int, stop: int) -> float:
        return max(float(values[start:stop].max()), -float(values[start:stop].min()))

    largest = max(map_chunks(peak, len(values), values[:1].size * costs.TEST_VALUE, n_threads), default=0)
    if largest * math.sqrt(X.shape[1]) >= MAX_LENGTH:
        raise ValueError(f"X has values too large for distances in float32; scale them to under {MAX_LENGTH:g}")
    if is_whole_table and 0 < largest < MIN_LENGTH:
        raise ValueError(f"X has only values too small for distances in float32; scale them to over {MIN_LENGTH:g}")


def has_unit_rows(X: Matrix) -> bool:
    """Whether the rows were scaled to length 1, as TF-IDF rows and most embeddings are, apart from rows of zeros."""
    squared = _squared_lengths(X[:: X.shape[0] // SAMPLE_ROWS + 1])
    return bool(X.shape[1] > FEW_FEATURES and squared.any() and np.allclose(squared[squared > 0], 1, atol=0.01))


def with_zero_rows_moved(X: Matrix) -> Matrix:
    """Among rows of length 1, a row of zeros, such as an empty text, is nearer to a query than most true neighbours.

    So it is moved to (-1, 0, 0, ...), which is as far from them as an unrelated row.
    """
    if Rows(X).first_zero() < 0:
        return X
    rows = np.flatnonzero(_squared_lengths(X) == 0)
    return readable(X + csr_array((np.full(len(rows), -1, np.float32), (rows, np.zeros_like(rows))), X.shape))


def _squared_lengths(X: Matrix) -> np.ndarray:
    values = X.astype(np.float32, copy=False)
    return np.asarray((values * values).sum(axis=1))


def reduced(X: Matrix, reduction: Reduction, n_threads: int | None) -> DenseStore:
    """The principal components, put onto a sphere as seen from a point off their plane. So length still counts."""
    rows, out = Rows(X, reduction.shift), aligned_zeros((X.shape[0], reduction.n_components + 1))

    def chunk(start: int, stop: int) -> bool:
        part = out[start:stop]
        part[:, :-1], part[:, -1] = reduction.project(rows, start, stop), VIEW_HEIGHT
        return vectors.read_unit(Rows(part), 0, part)

    row_cost = reduction.row_cost(X) + 2 * out.shape[1] * costs.CONVERT_VALUE
    if not all(map_chunks(chunk, len(out), row_cost, n_threads)):
        raise ValueError("X has values so far beyond the training data that its components overflow float32")
    return DenseStore.of(out)
