"""The fly hash: expand a vector to many units and keep the strongest."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix

from sdrml._buffers import aligned_copy, aligned_zeros
from sdrml._checks import check_choice, check_fits, check_int, check_real
from sdrml._estimator import RandomState, draw_seed, fits
from sdrml._matrix import Matrix, column_moments, far_offsets, sample_rows
from sdrml._persistent import reads
from sdrml._threads import map_chunks, serial_blas
from sdrml.encoders.base import Encoder
from sdrml.encoders.reduction import Reduction
from sdrml_ext import expansion, linalg, topk
from sdrml_ext.rows import Rows

FEW_COMPONENTS = 16  # up to here a vector's length is encoded too, not only its direction
WINS_PER_UNIT = 32  # the sample that sets the gains is large enough for this many
GAIN_CELLS = 1 << 24
GAIN_STEPS = 2
SPARSE_ROWS = 64  # rows whose units the sparse expansion holds at once


class FlyHash(Encoder):
    """Turn vectors into sparse codes, such that similar vectors share many bits.

    A row's code does not depend on the other rows in its batch, nor on the number of threads.

    Parameters
    ----------
    sdr_size : number of units, and so of bits.
    sdr_len : how many of the strongest units are ON.
    expansion : "pca" reduces to `n_components` lightly whitened principal components and expands
        those in random directions. "sparse" is the classic form: each input reaches `spread` units.
    n_components : principal components that "pca" keeps.
    residual : strength, from 0 to 1, with which "pca" also encodes what the components leave out.
        Raise it if later data may differ from the data of the fit.
    spread : units per input for "sparse". None is a twentieth of them, or more if inputs are few.

    Attributes
    ----------
    gains_ : (sdr_size,) factor on each unit, learned so that all bits are ON about equally often.
    """

    def __init__(
        self,
        sdr_size: int = 2048,
        sdr_len: int = 32,
        *,
        expansion: str = "pca",
        n_components: int = 48,
        residual: float = 0.0,
        spread: int | None = None,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.expansion = expansion
        self.n_components = n_components
        self.residual = residual
        self.spread = spread
        self.random_state = random_state
        self.n_threads = n_threads

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the projection and the gains from a sample of X, of shape (n_samples, n_features)."""
        sdr_size = check_int("sdr_size", self.sdr_size, 2, 1 << 20)
        sdr_len = check_int("sdr_len", self.sdr_len, 1, sdr_size)
        X = self._check_X(X, reset=True)
        rng = np.random.default_rng(draw_seed(self.random_state))
        n_winners = max(min(sdr_len, sdr_size // 8), 1)
        n_rows = max(min(WINS_PER_UNIT * sdr_size // n_winners, GAIN_CELLS // sdr_size), 16)
        if check_choice("expansion", self.expansion, ("pca", "sparse")) == "pca":
            n_components = check_int("n_components", self.n_components, 1)
            residual = check_real("residual", self.residual, 0, 1)
            self._reduction: Reduction | None = Reduction(X, n_components, rng, self.n_threads, residual)
            inputs = self._reduction.transform(sample_rows(X, n_rows, rng), self.n_threads)
            self._fit_hadamard(_lifted(_filled(inputs, n_rows, rng)), sdr_size, n_winners, rng)
        else:
            self._reduction = None
            sample = sample_rows(X, n_rows, rng)
            self._connect(sample, sdr_size, rng)
            rows = Rows(sample, self._shift)
            units = map_chunks(lambda a, b: self._sparse_units(rows, a, b), rows.n_rows, 10_000, self.n_threads)
            self.gains_ = _equal_gains(_filled(np.concatenate(units), n_rows, rng), n_winners, self.n_threads)
        return self

    @reads
    def encode(self, X: Any, sdr_len: int | None = None) -> np.ndarray:
        """Return (n_samples, sdr_len) int32 bit positions, each row ascending.

        A shorter code is a subset of a longer one.
        """
        return self._encode(self._check_X(X), [self.sdr_len if sdr_len is None else sdr_len], self.n_threads)[0]

    @reads
    def transform(self, X: Any) -> csr_matrix:
        """Return the codes as a binary (n_samples, sdr_size) CSR matrix."""
        codes = self.encode(X)
        return self._as_csr(codes.ravel(), np.arange(len(codes) + 1) * codes.shape[1])

    @property
    def _n_features_out(self) -> int:
        return len(self.gains_)

    def _encode(self, X: Matrix, lengths: list[int], n_threads: int | None) -> list[np.ndarray]:
        """Codes of one or two ascending lengths, from one expansion of a matrix that is already checked."""
        codes = [np.empty((X.shape[0], check_int("sdr_len", n, 1, len(self.gains_))), np.int32) for n in lengths]
        reduction = self._reduction
        rows = Rows(X, reduction.shift if reduction else self._shift)

        def chunk(start: int, stop: int) -> None:
            if reduction:
                inputs = _lifted(reduction.project(rows, start, stop))
                hadamard = expansion.Hadamard(self._mix, self._signs, self.gains_)
                hadamard.winners(inputs, codes[-1][start:stop], codes[0][start:stop])
                return
            for first in range(start, stop, SPARSE_ROWS):
                units = self._sparse_units(rows, first, min(first + SPARSE_ROWS, stop))
                for out in codes:
                    topk.select_rows(units, self.gains_, out[first:][: len(units)], np.empty(len(units), np.float32))

        work = reduction.row_work(X) + self._mix.size / 30 if reduction else len(self._sources) / 15
        map_chunks(chunk, X.shape[0], work + len(self.gains_), n_threads)
        return codes

    def _fit_hadamard(self, inputs: np.ndarray, sdr_size: int, n_winners: int, rng: np.random.Generator) -> None:
        """Rotate the components at random into 64 or more, and expand those by Hadamard transforms of random signs."""
        n_inputs = inputs.shape[1]
        n_mixed = max(1 << (n_inputs - 1).bit_length(), 64)
        with serial_blas():
            self._mix = aligned_copy(np.linalg.qr(rng.standard_normal((n_mixed, n_inputs)))[0].T, np.float32)
        self._signs = aligned_copy(rng.choice([-1, 1], (n_mixed, 16 * -(-sdr_size // (16 * n_mixed)))), np.float32)

        def units(rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
            hadamard, out = expansion.Hadamard(self._mix, self._signs, gains), aligned_zeros((len(rows), sdr_size))
            map_chunks(lambda a, b: hadamard.units(rows[a:b], out[a:b]), len(rows), sdr_size, self.n_threads)
            return out

        lengths = np.linalg.norm(units(np.eye(n_inputs, dtype=np.float32), np.ones(sdr_size, np.float32)), axis=0)
        self.gains_ = _equal_gains(units(inputs, 1 / lengths), n_winners, self.n_threads) / lengths

    def _connect(self, sample: Matrix, sdr_size: int, rng: np.random.Generator) -> None:
        """Wire each input to `spread` units. A unit sums its centred inputs."""
        n_features = sample.shape[1]
        default = int(sdr_size * np.clip(6 / n_features, 0.05, 0.5))
        spread = max(default, 1) if self.spread is None else check_int("spread", self.spread, 1, sdr_size)
        check_fits(f"a sparse expansion of {n_features:,} inputs with spread={spread}", 24 * n_features * spread)
        targets = np.concatenate([rng.choice(sdr_size, spread, replace=False) for _ in range(n_features)])
        self._sources = (np.argsort(targets, kind="stable") // spread).astype(np.int32)
        self._ends = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=sdr_size))]).astype(np.int64)
        mean, deviation = column_moments(sample)
        self._shift = far_offsets(mean, deviation)
        rest = mean if self._shift is None else mean - self._shift
        self._bias = -np.bincount(targets, np.repeat(rest, spread), sdr_size).astype(np.float32)

    def _sparse_units(self, rows: Rows, start: int, stop: int) -> np.ndarray:
        units = np.empty((stop - start, len(self._bias)), np.float32)
        expansion.sparse_units(rows, start, self._ends, self._sources, self._bias, units)
        return units


def _lifted(inputs: np.ndarray) -> np.ndarray:
    """With few components, add the stereographic coordinate: then direction alone tells points apart."""
    if inputs.shape[1] > FEW_COMPONENTS:
        return inputs
    squared = np.square(inputs, dtype=np.float64).sum(axis=1, keepdims=True)
    return np.hstack([inputs, np.minimum((squared - 1) / 2, 1e30).astype(np.float32)])


def _filled(sample: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Pad a centred sample to `n_rows` with Gaussian rows of its spread, so few rows cannot overfit the gains."""
    if len(sample) >= n_rows:
        return sample
    noise = rng.standard_normal((n_rows - len(sample), sample.shape[1]), np.float32)
    spread = np.sqrt(np.square(sample, dtype=np.float64).mean(axis=0))
    noise *= np.maximum(spread, spread.max() / 30 or 1).astype(np.float32)
    return np.vstack([sample, noise])


def _equal_gains(units: np.ndarray, n_winners: int, n_threads: int | None) -> np.ndarray:
    """Gains with which each unit is among a row's `n_winners` strongest about equally often.

    In turn, find the level that wins in each row, and the gain that lifts each unit to that level
    in its fair share of the rows.
    """

    def inverse_levels(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
        level = np.empty(len(values), np.float32)

        def chunk(a: int, b: int) -> None:
            topk.select_rows(values[a:b], weights, np.empty((b - a, k), np.int32), level[a:b])

        map_chunks(chunk, len(values), values.shape[1], n_threads)
        usable = np.isfinite(level) & (level > 1e-30)
        typical = np.median(level[usable]) if usable.any() else np.float32(1)
        return 1 / np.where(usable, np.maximum(level, typical / 30), typical)

    n_rows, n_units = units.shape
    by_unit = aligned_zeros((n_units, n_rows))
    linalg.transposed(units, by_unit)
    gains = np.ones(n_units, np.float32)
    for _ in range(GAIN_STEPS):
        gains = inverse_levels(by_unit, inverse_levels(units, gains, n_winners), max(n_rows * n_winners // n_units, 1))
    return gains
