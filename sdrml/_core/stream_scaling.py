"""Keep a scaling right while rows arrive in batches of any size.

Until a first window of rows has been seen, the scaling is learned anew from all of them. From then on it stays, but
for the columns that outgrow it: after each window, a column that was mostly clipped is learned anew from that window,
starting at the row where it changed. Meanwhile the clipping keeps its values small enough to do no harm.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from sdrml._core.matrix import Matrix, stacked
from sdrml._core.scaling import Scaling

WINDOW = 256  # rows
CLIPPED_SHARE = 0.25  # of a column's nonzero values
LEAST_EVIDENCE = 4  # values

Learn = Callable[[Matrix], Scaling]


class StreamScaling(NamedTuple):
    """A scaling and the rows of its unfinished window. It never changes, so a failed call can put the old one back."""

    scaling: Scaling
    is_settled: bool = True
    recent: tuple[Matrix, ...] = ()
    n_recent: int = 0

    @classmethod
    def start(cls, X: Matrix, learn: Learn) -> Self:
        """From the rows of a stream so far."""
        return cls(learn(X)) if X.shape[0] >= WINDOW else cls(learn(X), False, (X.copy(),), X.shape[0])

    def after(self, X: Matrix, learn: Learn) -> Self:
        """The scaling by which to learn from the next rows."""
        if not self.is_settled:
            return self.start(stacked([*self.recent, X]), learn)
        if self.scaling.tails is None:  # nothing is ever clipped
            return self
        if self.n_recent + X.shape[0] < WINDOW:
            return type(self)(self.scaling, True, (*self.recent, X.copy()), self.n_recent + X.shape[0])
        window = stacked([*self.recent, X[:: max(X.shape[0] // WINDOW, 1)]])
        outgrown, first_row = _outgrown(self.scaling, window)
        return type(self)(self.scaling.merged(learn(window[first_row:]), outgrown) if outgrown.any() else self.scaling)

    def state(self) -> dict[str, Any]:
        recent = stacked(list(self.recent)) if self.recent else None
        return self.scaling.state() | {"settled": self.is_settled, "recent_rows": recent}

    @classmethod
    def from_state(cls, state: Any, n_features: int) -> Self:
        """Read what `state()` wrote, from a `sdrml.storage.state.State`."""
        recent = (state.matrix("recent_rows", n_features),) if state.has("recent_rows") else ()
        n_recent = sum(rows.shape[0] for rows in recent)
        return cls(Scaling.from_state(state, n_features), state.value("settled", bool), recent, n_recent)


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
