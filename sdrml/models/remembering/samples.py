"""What is known of each remembered sample, besides its vector."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sdrml._core.buffers import grown
from sdrml.storage.state import State


@dataclass(frozen=True)
class Samples:
    """The first `n` entries of each array count. The rest is room to grow, which an older copy never looks at."""

    n: int
    labels: np.ndarray  # int32 class numbers
    weights: np.ndarray  # float32
    numbers: np.ndarray  # int32: each one's place among all the samples given, of which those of weight 0 are not kept
    n_given: int
    class_totals: np.ndarray  # float64 sum of the weights, by class

    @classmethod
    def none(cls) -> Self:
        return cls(0, np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, np.int32), 0, np.zeros(0))

    def with_classes(self, moved: np.ndarray, n_classes: int) -> Self:
        """For more classes, among which the old ones have the numbers `moved`."""
        if n_classes == len(self.class_totals):
            return self
        totals = np.zeros(n_classes)
        totals[moved] = self.class_totals
        return replace(self, labels=grown(moved[self.labels].astype(np.int32), len(self.labels)), class_totals=totals)

    def extended(self, labels: np.ndarray, weights: np.ndarray, numbers: np.ndarray, n_given: int) -> Self:
        """With the kept ones of `n_given` more samples, which have these `numbers` among those."""
        n = self.n + len(labels)
        room = len(self.labels) if n <= len(self.labels) else max(n, 2 * self.n)
        columns = [grown(column, room) for column in (self.labels, self.weights, self.numbers)]
        for column, values in zip(columns, (labels, weights, self.n_given + numbers), strict=True):
            column[self.n : n] = values
        totals = self.class_totals + np.bincount(labels, columns[1][self.n : n], len(self.class_totals))
        return type(self)(n, columns[0], columns[1], columns[2], self.n_given + n_given, totals)

    def of_every_class(self, n_wanted: int, rng: np.random.Generator) -> np.ndarray:
        """Some samples, spread as evenly over the classes as they can be, so that no rare class is overlooked."""
        labels = self.labels[: self.n]
        lots = rng.random(self.n, np.float32) * np.bincount(labels).astype(np.float32)[labels]
        return np.sort(np.argpartition(lots, n_wanted)[:n_wanted]) if n_wanted < self.n else np.arange(self.n)

    @property
    def nbytes(self) -> int:
        return self.labels.nbytes + self.weights.nbytes + self.numbers.nbytes

    def state(self) -> dict[str, Any]:
        columns = {
            "labels": self.labels[: self.n],
            "weights": self.weights[: self.n],
            "numbers": self.numbers[: self.n],
        }
        return columns | {"n_given": self.n_given, "class_totals": self.class_totals}

    @classmethod
    def from_state(cls, state: State, n_classes: int) -> Self:
        labels = state.indices("labels", np.int32, (None,), n_classes)
        weights, numbers = (
            state.tensor("weights", np.float32, labels.shape),
            state.tensor("numbers", np.int32, labels.shape),
        )
        state.check(len(labels) and weights.min() >= 0, "there must be samples, and no weight below 0")
        totals = state.tensor("class_totals", np.float64, (n_classes,))
        return cls(len(labels), labels, weights, numbers, state.integer("n_given", len(labels)), totals)
