"""Keep a random sample of a stream, so that what a model took from its first rows can be checked again later.

Rows wait in `recent` until they fill a window, and only then are some of them drawn into the sample. So a call with one
row costs next to nothing, and the memory has a bound however long the stream runs.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np

from sdrml._core.matrix import Matrix, stacked

WINDOW = 256  # rows
SAMPLE_ROWS = 512
REVIEWS_PER_DOUBLING = 3  # of the stream's length
# Row n enters the sample with the chance recency * SAMPLE_ROWS / n, in the place of any other.
EVEN = 1  # all rows so far are equally likely to be in the sample
MOSTLY_LATE = 4  # in the long run, 15 of 16 rows come from the latter half of the stream


class Batch(NamedTuple):
    X: Matrix
    targets: np.ndarray  # (n_rows, n_targets) float64. For a classifier, column 0 is the index of the class

    @classmethod
    def of(cls, X: Matrix, targets: np.ndarray | None = None) -> Self:
        """`targets` may be flat, or None for a model that has none."""
        return cls(X, np.empty((X.shape[0], 0)) if targets is None else targets.astype(float).reshape(len(targets), -1))

    @classmethod
    def joined(cls, batches: list[Self]) -> Self:
        return cls(stacked([batch.X for batch in batches]), np.concatenate([batch.targets for batch in batches]))

    @property
    def labels(self) -> np.ndarray:
        return self.targets[:, 0].astype(np.int32)

    def picked(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.X[rows], self.targets[rows])

    def relabelled(self, moved: np.ndarray) -> Self:
        """`moved` has the new index of each class."""
        return type(self)(self.X, np.column_stack([moved[self.labels], self.targets[:, 1:]]))


class StreamSample(NamedTuple):
    """It never changes, so a failed call can put the old one back."""

    drawn: Batch | None = None
    n_passed: int = 0  # the rows from which the sample was drawn
    recent: tuple[Batch, ...] = ()
    n_recent: int = 0

    def after(self, batch: Batch, recency: int) -> Self:
        n_recent = self.n_recent + len(batch.targets)
        if n_recent < WINDOW:
            return type(self)(self.drawn, self.n_passed, (*self.recent, Batch(batch.X.copy(), batch.targets)), n_recent)
        numbers = self.n_passed + np.arange(n_recent)
        rng = np.random.default_rng(self.n_passed)
        places = np.where(numbers < SAMPLE_ROWS, numbers, rng.integers(np.maximum(numbers // recency + 1, SAMPLE_ROWS)))
        # For each place in the sample, its row among the held ones followed by the batch. The last to claim it wins.
        held = [*([self.drawn] if self.drawn else []), *self.recent]
        n_drawn = min(self.n_passed, SAMPLE_ROWS)
        owners, entering = np.arange(min(numbers[-1] + 1, SAMPLE_ROWS)), np.flatnonzero(places < SAMPLE_ROWS)
        np.maximum.at(owners, places[entering], n_drawn + entering)
        owners.sort()
        n_held = n_drawn + self.n_recent
        parts = [Batch.joined(held).picked(owners[owners < n_held])] if held else []
        parts.append(batch.picked(owners[owners >= n_held] - n_held))
        return type(self)(Batch.joined(parts), self.n_passed + n_recent)

    def is_due_since(self, earlier: Self) -> bool:
        """Whether the stream has grown enough for a review. Their number grows with the logarithm of its length."""
        if self.n_passed == earlier.n_passed:
            return False
        before, now = (int(REVIEWS_PER_DOUBLING * math.log2(sample.n_passed + 1)) for sample in (earlier, self))
        return now > before

    def relabelled(self, moved: np.ndarray) -> Self:
        recent = tuple(batch.relabelled(moved) for batch in self.recent)
        return self._replace(drawn=self.drawn and self.drawn.relabelled(moved), recent=recent)

    def state(self) -> dict[str, Any]:
        recent = Batch.joined(list(self.recent)) if self.recent else None
        return {
            "sample_rows": self.drawn and self.drawn.X,
            "sample_targets": self.drawn and self.drawn.targets,
            "n_passed": self.n_passed or None,
            "recent_rows": recent and recent.X,
            "recent_targets": recent and recent.targets,
        }

    @classmethod
    def from_state(cls, state: Any, n_features: int, n_targets: int) -> Self:
        """Read what `state()` wrote, from a `sdrml.storage.state.State`. Older files have rows with no targets."""

        def read(name: str) -> Batch | None:
            rows = state.matrix(f"{name}_rows", n_features) if state.has(f"{name}_rows") else None
            shape = 0 if rows is None else rows.shape[0], n_targets
            targets = state.optional_tensor(f"{name}_targets", np.float64, shape)
            return None if rows is None else Batch(rows, np.zeros(shape) if targets is None else targets)

        drawn, recent = read("sample"), read("recent")
        n_passed = state.integer("n_passed", 1, 2**62) if state.has("n_passed") else 0
        n_drawn = len(drawn.targets) if drawn else 0
        state.check(n_drawn == min(n_passed, SAMPLE_ROWS), f"{n_drawn} rows cannot be the sample of {n_passed}")
        return cls(drawn, n_passed, (recent,) if recent else (), len(recent.targets) if recent else 0)
