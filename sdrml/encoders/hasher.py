"""The fly hash's method: expand a vector to many units and keep the strongest. It needs no scikit-learn.

A hasher takes matrices that are already checked. FlyHash adds the checks, and explains the settings.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_copy, aligned_zeros
from sdrml._core.checks import check_fits, check_int
from sdrml._core.matrix import Matrix, column_moments, far_offsets, sample_rows
from sdrml._core.threads import map_chunks, serial_blas
from sdrml.encoders.gains import equal_gains, gain_sample_size, padded_sample
from sdrml.encoders.reduction import Reduction
from sdrml.storage.state import State
from sdrml_ext import expansion, topk
from sdrml_ext.rows import Rows

FEW_COMPONENTS = 16  # up to here a vector's length is encoded too, not only its direction
MIN_MIXED = 64  # values that the components are rotated into
SIGN_COLUMNS = 16  # the signs' columns come in whole vectors at every instruction set
SPARSE_ROWS = 64  # rows whose units the sparse expansion holds at once


class Hasher(ABC):
    gains: np.ndarray  # (sdr_size,) factor on each unit

    def encode(self, X: Matrix, lengths: list[int], n_threads: int | None) -> list[np.ndarray]:
        """For one or two ascending lengths, the (n_samples, length) int32 codes, from one expansion."""
        sdr_size = len(self.gains)
        codes = [np.empty((X.shape[0], check_int("sdr_len", n, 1, sdr_size)), np.int32) for n in lengths]
        rows, row_cost = self._rows(X), self._expansion_cost(X) + sdr_size * costs.RANK_VALUE
        map_chunks(lambda start, stop: self._encode_rows(rows, start, stop, codes), X.shape[0], row_cost, n_threads)
        return codes

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """The entries that its owner saves."""

    @staticmethod
    def from_state(state: State, n_features: int) -> "Hasher":
        if state.choice("expansion", ("pca", "sparse")) == "pca":
            return PCAHasher.restore(state, n_features)
        return SparseHasher.restore(state, n_features)

    @abstractmethod
    def _rows(self, X: Matrix) -> Rows: ...

    @abstractmethod
    def _expansion_cost(self, X: Matrix) -> float: ...

    @abstractmethod
    def _encode_rows(self, rows: Rows, start: int, stop: int, codes: list[np.ndarray]) -> None: ...


@dataclass
class PCAHasher(Hasher):
    """Reduce to principal components, rotate those at random, and expand by Hadamard transforms of random signs."""

    reduction: Reduction
    mix: np.ndarray  # (n_inputs, n_mixed), the rotation; n_mixed is a power of two
    signs: np.ndarray  # (n_mixed, n_columns); each column gives n_mixed units
    gains: np.ndarray

    @classmethod
    def fit(cls, X: Matrix, sdr_size: int, sdr_len: int, seed: int, n_threads: int | None, **settings: Any) -> Self:
        """`settings` are those of `Reduction.fit`."""
        rng = np.random.default_rng(seed)
        n_winners, n_rows = gain_sample_size(sdr_size, sdr_len)
        reduction, _ = Reduction.fit(X, rng=rng, n_threads=n_threads, **settings)
        sample = _lifted(padded_sample(reduction.transform(sample_rows(X, n_rows, rng), n_threads), n_rows, rng))
        n_inputs = sample.shape[1]
        n_mixed = max(1 << (n_inputs - 1).bit_length(), MIN_MIXED)
        n_columns = SIGN_COLUMNS * -(-sdr_size // (SIGN_COLUMNS * n_mixed))
        with serial_blas():
            mix = aligned_copy(np.linalg.qr(rng.standard_normal((n_mixed, n_inputs)))[0].T, np.float32)
        signs = aligned_copy(rng.choice([-1, 1], (n_mixed, n_columns)), np.float32)

        def units(inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
            hadamard, out = expansion.Hadamard(mix, signs, gains), aligned_zeros((len(inputs), sdr_size))
            row_cost = sdr_size * costs.CONVERT_VALUE
            map_chunks(lambda a, b: hadamard.units(inputs[a:b], out[a:b]), len(inputs), row_cost, n_threads)
            return out

        lengths = np.linalg.norm(units(np.eye(n_inputs, dtype=np.float32), np.ones(sdr_size, np.float32)), axis=0)
        gains = equal_gains(units(sample, 1 / lengths), n_winners, n_threads) / lengths
        return cls(reduction, mix, signs, aligned_copy(gains))

    def state(self) -> dict[str, Any]:
        parts = {"reduction": self.reduction.state(), "mix": self.mix, "signs": self.signs}
        return {"expansion": "pca", "gains": self.gains} | parts

    @classmethod
    def restore(cls, state: State, n_features: int) -> Self:
        reduction = Reduction.from_state(state.part("reduction"), n_features)
        n_inputs = _lifted(np.zeros((1, reduction.n_components), np.float32)).shape[1]
        mix = state.tensor("mix", np.float32, (n_inputs, None))
        signs = state.tensor("signs", np.float32, (mix.shape[1], None))
        gains = state.tensor("gains", np.float32, (None,))
        expansion.Hadamard(mix, signs, gains)  # it checks that the three fit together
        return cls(reduction, mix, signs, gains)

    def _rows(self, X: Matrix) -> Rows:
        return Rows(X, self.reduction.shift)

    def _expansion_cost(self, X: Matrix) -> float:
        return self.reduction.row_cost(X) + self.mix.size * costs.MULTIPLY_ADD

    def _encode_rows(self, rows: Rows, start: int, stop: int, codes: list[np.ndarray]) -> None:
        inputs = _lifted(self.reduction.project(rows, start, stop))
        hadamard = expansion.Hadamard(self.mix, self.signs, self.gains)
        hadamard.winners(inputs, codes[-1][start:stop], codes[0][start:stop])


@dataclass
class SparseHasher(Hasher):
    """The classic form: unit u sums the centred inputs sources[ends[u]:ends[u + 1]]."""

    sources: np.ndarray
    ends: np.ndarray
    shift: np.ndarray | None  # the means that are taken off the inputs
    bias: np.ndarray  # (sdr_size,), which takes the other means off the sums
    gains: np.ndarray

    @classmethod
    def fit(cls, X: Matrix, sdr_size: int, sdr_len: int, spread: int | None, seed: int, n_threads: int | None) -> Self:
        """Wire each input to `spread` units."""
        rng, n_features = np.random.default_rng(seed), X.shape[1]
        n_winners, n_rows = gain_sample_size(sdr_size, sdr_len)
        sample = sample_rows(X, n_rows, rng)
        default = int(sdr_size * np.clip(6 / n_features, 0.05, 0.5))
        spread = max(default, 1) if spread is None else check_int("spread", spread, 1, sdr_size)
        check_fits(f"a sparse expansion of {n_features:,} inputs with spread={spread}", 24 * n_features * spread)
        targets = np.concatenate([rng.choice(sdr_size, spread, replace=False) for _ in range(n_features)])
        sources = (np.argsort(targets, kind="stable") // spread).astype(np.int32)
        ends = np.concatenate([[0], np.cumsum(np.bincount(targets, minlength=sdr_size))]).astype(np.int64)
        mean, deviation = column_moments(sample)
        shift = far_offsets(mean, deviation)
        other_means = mean if shift is None else mean - shift
        bias = -np.bincount(targets, np.repeat(other_means, spread), sdr_size).astype(np.float32)

        hasher = cls(sources, ends, shift, bias, np.ones(sdr_size, np.float32))
        rows = hasher._rows(sample)
        units = map_chunks(lambda a, b: hasher._units(rows, a, b), rows.n_rows, hasher._expansion_cost(X), n_threads)
        hasher.gains = equal_gains(padded_sample(np.concatenate(units), n_rows, rng), n_winners, n_threads)
        return hasher

    def state(self) -> dict[str, Any]:
        wiring = {"sources": self.sources, "ends": self.ends, "shift": self.shift, "bias": self.bias}
        return {"expansion": "sparse", "gains": self.gains} | wiring

    @classmethod
    def restore(cls, state: State, n_features: int) -> Self:
        gains = state.tensor("gains", np.float32, (None,))
        sources = state.indices("sources", np.int32, (None,), n_features)
        ends = state.tensor("ends", np.int64, (len(gains) + 1,))
        rises = ends[0] == 0 and ends[-1] == len(sources) > 0 and (np.diff(ends) >= 0).all()
        state.check(rises, "ends must rise from 0 to the number of sources")
        shift = state.optional_tensor("shift", np.float64, (n_features,))
        return cls(sources, ends, shift, state.tensor("bias", np.float32, gains.shape), gains)

    def _rows(self, X: Matrix) -> Rows:
        return Rows(X, self.shift)

    def _expansion_cost(self, X: Matrix) -> float:
        return len(self.sources) * costs.SCATTERED_ADD

    def _encode_rows(self, rows: Rows, start: int, stop: int, codes: list[np.ndarray]) -> None:
        for first in range(start, stop, SPARSE_ROWS):
            last = min(first + SPARSE_ROWS, stop)
            units = self._units(rows, first, last)
            for out in codes:
                topk.select_rows(units, self.gains, out[first:last], np.empty(len(units), np.float32))

    def _units(self, rows: Rows, start: int, stop: int) -> np.ndarray:
        units = np.empty((stop - start, len(self.bias)), np.float32)
        expansion.sparse_units(rows, start, self.ends, self.sources, self.bias, units)
        return units


def _lifted(inputs: np.ndarray) -> np.ndarray:
    """With few components, add the stereographic coordinate: then direction alone tells points apart."""
    if inputs.shape[1] > FEW_COMPONENTS:
        return inputs
    squared = np.square(inputs, dtype=np.float64).sum(axis=1, keepdims=True)
    return np.hstack([inputs, np.minimum((squared - 1) / 2, 1e30).astype(np.float32)])
