"""Bring a user's matrix into a form that `sdrml_ext.rows.Rows` reads, with no copy where none is needed."""

from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_copy, aligned_zeros
from sdrml._core.checks import RowError
from sdrml._core.threads import map_chunks
from sdrml_ext.rows import KINDS, Rows

Matrix = Any  # a 2-D ndarray or a canonical csr_array, of a dtype in KINDS
BAND = 4096  # rows per partial sum; fixed, so that the sums do not depend on the threads


def is_plain(X: Any) -> bool:
    """Whether X needs no conversion, and so can skip scikit-learn's slower checks."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in KINDS and X.size > 0 and X.flags.aligned


def as_matrix(X: Any, n_threads: int | None) -> Matrix:
    """Check that X is a 2-D table of finite numbers."""
    return all_finite(readable(X), n_threads)


def all_finite(X: Matrix, n_threads: int | None) -> Matrix:
    if X.dtype.kind == "f":
        check, n_rows = Rows(X).first_not_finite, X.shape[0]
        for row in map_chunks(check, n_rows, row_size(X) * costs.TEST_VALUE, n_threads):
            if row >= 0:
                raise _not_finite(X, row)
    return X


def row_size(X: Matrix) -> float:
    """Values stored per row."""
    return float(X.shape[1] if isinstance(X, np.ndarray) else X.nnz / max(X.shape[0], 1))


def to_float32(X: Matrix, n_threads: int | None, shift: np.ndarray | None = None) -> np.ndarray:
    """A dense copy of `X - shift`."""
    rows, out = Rows(X, shift), aligned_zeros(X.shape)
    map_chunks(lambda a, b: rows.read(a, out[a:b]), X.shape[0], X.shape[1] * costs.CONVERT_VALUE, n_threads)
    return out


def kept(X: Matrix, n_threads: int | None) -> Matrix:
    """X as it is now: a copy, unless the array that owns its memory is read-only."""
    if not isinstance(X, np.ndarray):
        return X.copy()
    owner = X if X.base is None else X.base
    frozen = isinstance(owner, np.ndarray) and owner.flags.owndata and not (owner.flags.writeable or X.flags.writeable)
    return X if frozen else aligned_copy(X, n_threads=n_threads)


def stacked(parts: list[Matrix]) -> Matrix:
    from scipy import sparse

    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def row_major(X: Matrix, n_threads: int | None) -> Matrix:
    """X with each row's values side by side, for reading in shuffled order."""
    return X if not isinstance(X, np.ndarray) or X.strides[1] == X.itemsize else aligned_copy(X, n_threads=n_threads)


def sample_rows(X: Matrix, n_rows: int, rng: np.random.Generator) -> Matrix:
    """Up to `n_rows` rows, drawn without replacement."""
    return X if X.shape[0] <= n_rows else X[np.sort(rng.choice(X.shape[0], n_rows, replace=False))]


def column_moments(X: Matrix, n_threads: int | None = 1) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation, in float64."""
    if not isinstance(X, np.ndarray):
        values = X.data.astype(np.float64)
        mean = np.bincount(X.indices, values, X.shape[1]) / X.shape[0]
        squares = np.bincount(X.indices, (values - mean[X.indices]) ** 2, X.shape[1])
        zeros = X.shape[0] - np.bincount(X.indices, minlength=X.shape[1])
        return mean, np.sqrt((squares + zeros * mean**2) / X.shape[0])
    first = np.array(X[0], np.float64)
    rows, n_bands = Rows(X, first), -(-len(X) // BAND)

    def bands(a: int, b: int) -> list[np.ndarray]:
        return [rows.column_sums(BAND * i, min(BAND * (i + 1), len(X))) for i in range(a, b)]

    parts = map_chunks(bands, n_bands, BAND * X.shape[1] * costs.ADD_VALUE, n_threads)
    sums = np.sum([band for part in parts for band in part], axis=0) / len(X)
    return first + sums[0], np.sqrt(np.maximum(sums[1] - sums[0] ** 2, 0))


def column_peaks(X: Matrix, n_threads: int | None) -> np.ndarray:
    """Each column's largest absolute value, in float64."""
    if not isinstance(X, np.ndarray):
        peaks = np.zeros(X.shape[1])
        np.maximum.at(peaks, X.indices, np.abs(X.data, dtype=np.float64))
        return peaks
    parts = map_chunks(lambda a, b: [X[a:b].max(0), X[a:b].min(0)], len(X), X[0].nbytes * costs.READ_BYTE, n_threads)
    return np.asarray(np.abs(parts, dtype=np.float64).max(axis=(0, 1)))


def far_offsets(mean: np.ndarray, deviation: np.ndarray) -> np.ndarray | None:
    """The means to take off before a cast to float32: only those that dwarf the spread, so zeros stay zeros."""
    shift = np.where(np.abs(mean) > 100 * deviation, mean, 0.0)
    return shift if shift.any() else None


def readable(X: Any, min_rows: int = 1) -> Matrix:
    """Check that X is a 2-D table of numbers, which may yet be NaN."""
    if is_plain(X):
        return X
    if not (type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "biuf"):
        from sklearn.utils import check_array

        X = check_array(X, accept_sparse="csr", dtype="numeric", ensure_all_finite=False, ensure_min_samples=min_rows)
    if isinstance(X, np.ndarray):
        if X.dtype.kind not in "biuf":
            X = X.astype(np.float64)
        return np.require(X.view(np.uint8) if X.dtype == bool else X, _kernel_dtype(X.dtype), ["A", "E"])
    from scipy.sparse import csr_array

    X = csr_array(X, dtype=_kernel_dtype(X.dtype))
    X.check_format()
    if not X.has_canonical_format:
        X = X.astype(np.float64)  # a copy, in which repeated entries can add up without overflow
        X.sum_duplicates()
    return X


def _kernel_dtype(dtype: np.dtype) -> np.dtype:
    if dtype in KINDS:
        return dtype
    return np.dtype(np.uint8 if dtype.kind == "b" else np.float32 if dtype.itemsize <= 2 else np.float64)


def _not_finite(X: Matrix, row: int) -> ValueError:
    values = X[row] if isinstance(X, np.ndarray) else X[[row]].toarray()[0]
    column = int(np.argmin(np.abs(values) <= np.finfo(np.float32).max))
    value = "NaN" if np.isnan(values[column]) else values[column]
    return RowError("X", row, f"is {value}, but every value must be finite and within float32's range", column)
