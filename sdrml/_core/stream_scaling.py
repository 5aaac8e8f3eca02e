"""Keep a scaling right while rows arrive in batches of any size.

Until a first window of rows has been seen, the scaling is learned anew from all of them. From then on a column keeps
its scale unless that proves badly wrong, since the weights that were learned for it lose their meaning in other units:

- After each window, a column that was mostly clipped is learned anew from that window, starting at the row where it
  changed. Meanwhile the clipping keeps its values small enough to do no harm.
- Whenever the stream has grown by about a quarter, a scaling is learned from a sample of its later rows. A column takes
  that one if it has shrunk to a small part of its size, or if the targets now show that its far values matter.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling
from sdrml._core.spread import FEW_VALUES, nonzero_counts
from sdrml._core.stream_sample import MOSTLY_LATE, WINDOW, Batch, StreamSample

CLIPPED_SHARE = 0.25  # of a column's nonzero values
LEAST_EVIDENCE = 4  # values
TOLERATED_FACTOR = 5  # by which a column's unit or reach may be off, before a review corrects it

# It is given rows and their targets. The targets are None while the rows are too few for them to have a say.
Learn = Callable[[Matrix, np.ndarray | None], Scaling]


class StreamScaling(NamedTuple):
    """A scaling and some rows to check it by. It never changes, so a failed call can put the old one back."""

    scaling: Scaling
    is_settled: bool = True
    sample: StreamSample = StreamSample()
    n_fitted: int = 0  # the rows that `fit` learned the scaling from; no shorter stream overrules them in a review

    @classmethod
    def fit(cls, batch: Batch, learn: Learn) -> Self:
        """From a whole table, of which no row is kept."""
        return cls(learn(*batch), n_fitted=len(batch.targets))

    @classmethod
    def start(cls, batch: Batch, learn: Learn) -> Self:
        """From the rows of a stream so far."""
        sample = StreamSample().after(batch, MOSTLY_LATE)
        is_settled = sample.drawn is not None
        return cls(learn(batch.X, batch.targets if is_settled else None), is_settled, sample)

    def after(self, batch: Batch, learn: Learn) -> Self:
        """The scaling by which to learn from the next rows."""
        if not self.is_settled:
            return self.start(Batch.joined([*self.sample.recent, batch]), learn)
        if self.scaling.tails is None:  # nothing is ever clipped
            return self
        scaling, sample = self.scaling, self.sample.after(batch, MOSTLY_LATE)
        if sample.drawn is not None and not sample.recent:  # a window is full
            if sample.n_passed >= self.n_fitted and sample.is_due_since(self.sample):
                scaling = _reviewed(scaling, learn(*sample.drawn), sample.drawn.X)
            thinned = batch.picked(slice(None, None, max(len(batch.targets) // WINDOW, 1)))
            window = Batch.joined([*self.sample.recent, thinned]).X
            outgrown, first_row = _outgrown(scaling, window)
            if outgrown.any():
                scaling = scaling.merged(learn(window[first_row:], None), outgrown)
        return type(self)(scaling, True, sample, self.n_fitted)

    def state(self) -> dict[str, Any]:
        progress = {"settled": self.is_settled, "n_fitted": self.n_fitted or None}
        return self.scaling.state() | progress | self.sample.state()

    @classmethod
    def from_state(cls, state: Any, n_features: int, n_targets: int) -> Self:
        """Read what `state()` wrote, from a `sdrml.storage.state.State`."""
        sample = StreamSample.from_state(state, n_features, n_targets)
        n_fitted = state.integer("n_fitted") if state.has("n_fitted") else 0
        return cls(Scaling.from_state(state, n_features), state.value("settled", bool), sample, n_fitted)


def _reviewed(scaling: Scaling, fresh: Scaling, sample: Matrix) -> Scaling:
    """Take from `fresh`, which was learned from the sample, the columns to which it gives far more detail or reach."""
    assert scaling.tails is not None and fresh.tails is not None
    limit = scaling.tails[2]
    # What the present scaling makes of the values that the fresh one scales to -1, 0 and 1:
    marks = scaling.dense_copy(np.array([fresh.sources(mark) for mark in (-1, 0, 1)]), 1)
    is_coarse = (TOLERATED_FACTOR * np.diff(marks, axis=0).min(axis=0) < 1) & (np.abs(marks).max(axis=0) < limit)
    is_wrong = is_coarse & (nonzero_counts(sample) >= FEW_VALUES) & (True if fresh.flat is None else ~fresh.flat)
    if (reaches_further := fresh.tails[2] > TOLERATED_FACTOR * limit).any():
        is_wrong |= reaches_further & (_n_clipped(scaling, sample) > 0)
    if (reaches_less := limit > TOLERATED_FACTOR * fresh.tails[2]).any():
        # Far values that once proved to matter may be too few in one sample to prove it again.
        is_wrong &= ~(reaches_less & (_n_clipped(fresh, sample) >= FEW_VALUES))
    return scaling.merged(fresh, is_wrong) if is_wrong.any() else scaling


def _n_clipped(scaling: Scaling, sample: Matrix) -> np.ndarray:
    assert scaling.tails is not None
    values, columns, _ = scaling.rows(sample).nonzero_terms()
    return np.bincount(columns[np.abs(values) >= scaling.tails[2, columns]], minlength=sample.shape[1])


def _outgrown(scaling: Scaling, window: Matrix) -> tuple[np.ndarray, int]:
    """A mask of the columns that are mostly clipped, or that vary for the first time; and the row where that begins."""
    assert scaling.tails is not None
    bounds = scaling.tails[2] if scaling.flat is None else np.where(scaling.flat, 0, scaling.tails[2])
    values, columns, starts = scaling.rows(window).nonzero_terms()
    is_nonzero = values != 0  # the kernel also lists -0.0
    strange = np.flatnonzero(is_nonzero & (np.abs(values) >= bounds[columns]))
    n_strange, n_nonzero = (
        np.bincount(some, minlength=len(bounds)) for some in (columns[strange], columns[is_nonzero])
    )
    outgrown = (n_strange >= LEAST_EVIDENCE) & (n_strange > CLIPPED_SHARE * n_nonzero)
    first_entry = strange[outgrown[columns[strange]]].min(initial=len(values))
    return outgrown, int(np.searchsorted(starts, first_entry, side="right")) - 1
