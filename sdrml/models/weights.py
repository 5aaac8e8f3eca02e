"""Weights on samples: check them, drop the rows that they switch off, and bring them to a mean of 1."""

from typing import Any, NamedTuple, Self

import numpy as np

from sdrml._core.checks import RowError
from sdrml.storage.state import State


def check_sample_weight(sample_weight: Any, n_samples: int) -> np.ndarray | None:
    """A float64 copy with a weight of 0 or more per sample. A single number stands for all of them."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight).astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_samples, weights)
    if weights.shape != (n_samples,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_samples} samples")
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        row = usable.argmin()
        raise RowError("sample_weight", row, f"is {weights[row]}, but every weight must be finite and 0 or more")
    return weights


def is_weightless(weights: np.ndarray | None) -> bool:
    """Whether every weight is 0. Such a batch of a stream teaches nothing, and is no fault."""
    return weights is not None and not weights.any()


def without_weightless(weights: np.ndarray | None, *tables: Any) -> tuple[Any, ...]:
    """The weights and the tables, less the rows of weight 0, so that those cannot even affect the scaling."""
    if weights is None or weights.all():
        return weights, *tables
    if is_weightless(weights):
        raise ValueError("every sample's weight is zero, so there is nothing to learn")
    kept = np.flatnonzero(weights)
    return weights[kept], *(table[kept] for table in tables)


class MeanWeight(NamedTuple):
    """The mean weight of all samples so far. Gradient steps use weights relative to it, so their unit is no matter."""

    n_samples: int = 0
    mean: float = 1.0

    def after(self, weights: np.ndarray | None, n_samples: int) -> Self:
        total = self.n_samples + n_samples
        batch_mean = 1.0 if weights is None else float(weights.mean())
        return type(self)(total, self.mean * (self.n_samples / total) + batch_mean * (n_samples / total))

    def relative(self, weights: np.ndarray | None) -> np.ndarray | None:
        return None if weights is None else weights / self.mean

    def state(self) -> dict[str, Any]:
        return {"n_weighed": self.n_samples, "mean_weight": self.mean}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state.integer("n_weighed"), state.real("mean_weight", 0, ends="()"))
