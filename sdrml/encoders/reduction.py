"""Centre, keep the leading principal components, and whiten them lightly."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_copy
from sdrml._core.matrix import Matrix, column_moments, far_offsets, row_size, sample_rows, to_float32
from sdrml._core.threads import map_chunks, serial_blas
from sdrml.storage.state import State
from sdrml_ext import linalg
from sdrml_ext.rows import Rows

SAMPLE_ROWS = 4096
SAMPLE_CELLS = 1 << 24
BAND = 96  # rows of a product that one thread takes at a time
EXTRA_DIRECTIONS = 16
POWER_STEPS = 2
WHITENING = 0.2  # each component is scaled by eigenvalue ** -WHITENING
EIGENVALUE_FLOOR = 1e-3  # of the largest; noise is not blown up, and directions not yet seen still count


def product(a: Any, b: np.ndarray, n_threads: int | None) -> np.ndarray:
    """a @ b in float32, the same at any thread count. `a` may be sparse."""
    b = np.asarray(b, np.float32)
    if not isinstance(a, np.ndarray):
        return np.asarray(a @ b, np.float32)
    out = np.empty((len(a), b.shape[1]), np.float32)

    def bands(first: int, last: int) -> None:
        linalg.product(a[BAND * first : BAND * last], b, out[BAND * first : BAND * last])

    map_chunks(bands, -(-len(a) // BAND), BAND * b.size * costs.MULTIPLY_ADD, n_threads)
    return out


@dataclass
class Reduction:
    """The affine map `(X - shift) @ weights + bias`, to a few values per row whose mean squared length is about 1."""

    shift: np.ndarray | None  # (n_features,) float64, or None for zeros
    weights: np.ndarray  # (n_features, n_components) float32
    bias: np.ndarray  # (n_components,) float32

    @classmethod
    def fit(
        cls,
        X: Matrix,
        n_components: int,
        rng: np.random.Generator,
        n_threads: int | None,
        residual: float = 0,
        whitening: float = WHITENING,
    ) -> tuple[Self, float]:
        """A reduction to at most `n_components`, and the share of the variance that those keep.

        With `residual`, what they leave out is added at that strength by a random projection, so that no direction
        is invisible.
        """
        sample = sample_rows(X, int(np.clip(SAMPLE_CELLS / max(row_size(X), 1), 256, SAMPLE_ROWS)), rng)
        mean, deviation = column_moments(sample)
        unit = max(deviation.max(), 1e-30) if deviation.any() else 1.0  # keeps float32 products in range
        if isinstance(sample, np.ndarray) or np.prod(sample.shape) <= SAMPLE_CELLS:
            used: Any = slice(None)
            centred, rest = to_float32(sample, n_threads, mean), np.zeros_like(mean)
            centred /= np.float32(unit)
        else:  # too wide to make dense: keep the columns in use, and centre inside the products
            used = np.union1d(sample.indices, np.arange(min(n_components, X.shape[1])))
            centred, rest = sample[:, used] / unit, mean[used] / unit
        with serial_blas():
            variances, axes = _principal_axes(centred, rest, n_components, rng, n_threads)
            explained = float(variances.sum() / np.sum((deviation / unit) ** 2)) if deviation.any() else 1.0
            variances = np.maximum(variances, EIGENVALUE_FLOOR * variances[0] if variances[0] > 0 else 1)
            gains = variances**-whitening
            weights = np.zeros((X.shape[1], len(gains)))
            weights[used] = axes * gains
            if residual and len(gains) < X.shape[1]:
                others = rng.standard_normal(weights.shape)
                others *= residual * gains[-1] / np.sqrt(len(gains))
                others[used] -= axes @ (axes.T @ others[used])
                weights += others
            weights /= np.sqrt(np.sum(variances * gains**2)) * unit
            shift = far_offsets(mean, deviation)
            bias = -(mean if shift is None else mean - shift) @ weights
        return cls(shift, aligned_copy(weights, np.float32), bias.astype(np.float32)), explained

    def state(self) -> dict[str, Any]:
        return {"shift": self.shift, "weights": self.weights, "bias": self.bias}

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        weights = state.tensor("weights", np.float32, (n_features, None))
        state.check(weights.size, "a reduction needs at least one component")
        bias = state.tensor("bias", np.float32, weights.shape[1:])
        return cls(state.optional_tensor("shift", np.float64, (n_features,)), weights, bias)

    @property
    def n_components(self) -> int:
        return len(self.bias)

    def row_cost(self, X: Matrix) -> float:
        return row_size(X) * (costs.TEST_VALUE + self.n_components * costs.MULTIPLY_ADD)

    def project(self, rows: Rows, start: int, stop: int) -> np.ndarray:
        """Reduce some of `Rows(X, self.shift)`."""
        out = np.empty((stop - start, self.n_components), np.float32)
        rows.project(start, self.weights, self.bias, out)
        return out

    def transform(self, X: Matrix, n_threads: int | None) -> np.ndarray:
        rows = Rows(X, self.shift)
        parts = map_chunks(lambda a, b: self.project(rows, a, b), X.shape[0], self.row_cost(X), n_threads)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _principal_axes(
    X: Any, mean: np.ndarray, n_components: int, rng: np.random.Generator, n_threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The largest variances of `X - mean` and their axes, by subspace iteration from a random start."""

    def covariance_times(basis: np.ndarray) -> np.ndarray:
        scores = product(X, np.ascontiguousarray(basis), n_threads) - (mean @ basis).astype(np.float32)
        return product(X.T, scores, n_threads).astype(np.float64) / X.shape[0]

    n_features = X.shape[1]
    if n_features <= 2 * n_components + EXTRA_DIRECTIONS:
        basis = np.eye(n_features)
    else:
        basis = rng.standard_normal((n_features, n_components + EXTRA_DIRECTIONS))
        for _ in range(POWER_STEPS):
            basis = np.linalg.qr(covariance_times(basis))[0]
    variances, rotation = np.linalg.eigh(basis.T @ covariance_times(basis))
    return variances[::-1][:n_components], basis @ rotation[:, ::-1][:, :n_components]
