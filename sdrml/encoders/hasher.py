"""The fly hash's method: expand a vector to many units and keep the strongest. It needs no scikit-learn."""

from typing import Any

import numpy as np

from sdrml._core.buffers import aligned_copy, aligned_zeros
from sdrml._core.checks import check_fits, check_int
from sdrml._core.matrix import Matrix, column_moments, far_offsets, sample_rows
from sdrml._core.threads import map_chunks, serial_blas
from sdrml.encoders.reduction import Reduction
from sdrml.storage.persistent import Persistent
from sdrml_ext import expansion, linalg, topk
from sdrml_ext.rows import Rows

FEW_COMPONENTS = 16  # up to here a vector's length is encoded too, not only its direction
WINS_PER_UNIT = 32  # the sample that sets the gains is large enough for this many
GAIN_CELLS = 1 << 24
GAIN_STEPS = 2
SPARSE_ROWS = 64  # rows whose units the sparse expansion holds at once


class Hasher(Persistent):
    """Fits and encodes matrices that are already checked. FlyHash adds the checks, and explains the settings."""

    _reduction: Reduction | None

    def _fit_pca(
        self, X: Matrix, sdr_size: int, sdr_len: int, seed: int, n_threads: int | None, **reduction: Any
    ) -> None:
        rng, (n_winners, n_rows) = np.random.default_rng(seed), _gain_sample(sdr_size, sdr_len)
        self._reduction = Reduction(X, rng=rng, n_threads=n_threads, **reduction)
        inputs = self._reduction.transform(sample_rows(X, n_rows, rng), n_threads)
        self._fit_hadamard(_lifted(_filled(inputs, n_rows, rng)), sdr_size, n_winners, rng, n_threads)

    def _fit_sparse(
        self, X: Matrix, sdr_size: int, sdr_len: int, spread: int | None, seed: int, n_threads: int | None
    ) -> None:
        rng, (n_winners, n_rows) = np.random.default_rng(seed), _gain_sample(sdr_size, sdr_len)
        self._reduction, sample = None, sample_rows(X, n_rows, rng)
        self._connect(sample, sdr_size, spread, rng)
        rows = Rows(sample, self._shift)
        units = map_chunks(lambda a, b: self._sparse_units(rows, a, b), rows.n_rows, 10_000, n_threads)
        self.gains_ = _equal_gains(_filled(np.concatenate(units), n_rows, rng), n_winners, n_threads)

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

    def _fit_hadamard(
        self, inputs: np.ndarray, sdr_size: int, n_winners: int, rng: np.random.Generator, n_threads: int | None
    ) -> None:
        """Rotate the components at random into 64 or more, and expand those by Hadamard transforms of random signs."""
        n_inputs = inputs.shape[1]
        n_mixed = max(1 << (n_inputs - 1).bit_length(), 64)
        with serial_blas():
            self._mix = aligned_copy(np.linalg.qr(rng.standard_normal((n_mixed, n_inputs)))[0].T, np.float32)
        self._signs = aligned_copy(rng.choice([-1, 1], (n_mixed, 16 * -(-sdr_size // (16 * n_mixed)))), np.float32)

        def units(rows: np.ndarray, gains: np.ndarray) -> np.ndarray:
            hadamard, out = expansion.Hadamard(self._mix, self._signs, gains), aligned_zeros((len(rows), sdr_size))
            map_chunks(lambda a, b: hadamard.units(rows[a:b], out[a:b]), len(rows), sdr_size, n_threads)
            return out

        lengths = np.linalg.norm(units(np.eye(n_inputs, dtype=np.float32), np.ones(sdr_size, np.float32)), axis=0)
        self.gains_ = aligned_copy(_equal_gains(units(inputs, 1 / lengths), n_winners, n_threads) / lengths)

    def _connect(self, sample: Matrix, sdr_size: int, spread: int | None, rng: np.random.Generator) -> None:
        """Wire each input to `spread` units. A unit sums its centred inputs."""
        n_features = sample.shape[1]
        default = int(sdr_size * np.clip(6 / n_features, 0.05, 0.5))
        spread = max(default, 1) if spread is None else check_int("spread", spread, 1, sdr_size)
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


def _gain_sample(sdr_size: int, sdr_len: int) -> tuple[int, int]:
    """The winners per row, and the number of rows, by which the gains are set."""
    n_winners = max(min(sdr_len, sdr_size // 8), 1)
    return n_winners, max(min(WINS_PER_UNIT * sdr_size // n_winners, GAIN_CELLS // sdr_size), 16)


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
