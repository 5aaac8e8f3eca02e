"""Learn a gain for each unit of a fly hash, so that all bits are ON about equally often."""

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_zeros
from sdrml._core.threads import map_chunks
from sdrml_ext import linalg, topk

WINS_PER_UNIT = 32  # the sample that sets the gains is large enough for this many
GAIN_CELLS = 1 << 24
GAIN_STEPS = 2


def gain_sample_size(sdr_size: int, sdr_len: int) -> tuple[int, int]:
    """The winners per row, and the number of rows, by which the gains are set."""
    n_winners = max(min(sdr_len, sdr_size // 8), 1)
    return n_winners, max(min(WINS_PER_UNIT * sdr_size // n_winners, GAIN_CELLS // sdr_size), 16)


def padded_sample(sample: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Pad a centred sample to `n_rows` with Gaussian rows of its spread, so few rows cannot overfit the gains."""
    if len(sample) >= n_rows:
        return sample
    noise = rng.standard_normal((n_rows - len(sample), sample.shape[1]), np.float32)
    spread = np.sqrt(np.square(sample, dtype=np.float64).mean(axis=0))
    noise *= np.maximum(spread, spread.max() / 30 or 1).astype(np.float32)
    return np.vstack([sample, noise])


def equal_gains(units: np.ndarray, n_winners: int, n_threads: int | None) -> np.ndarray:
    """Gains with which each unit is among a row's `n_winners` strongest about equally often.

    In turn, find the level that wins in each row, and the gain that lifts each unit to that level
    in its fair share of the rows.
    """

    def inverse_levels(values: np.ndarray, weights: np.ndarray, k: int) -> np.ndarray:
        level = np.empty(len(values), np.float32)

        def chunk(a: int, b: int) -> None:
            topk.select_rows(values[a:b], weights, np.empty((b - a, k), np.int32), level[a:b])

        map_chunks(chunk, len(values), values.shape[1] * costs.RANK_VALUE, n_threads)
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
