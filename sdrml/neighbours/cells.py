"""Near neighbours among many dense rows: the rows are sorted into cells, and a query visits only the nearest cells.

How many it visits is measured, so that it finds nearly all the neighbours that a scan would.
The interface is that of `finders`.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_copy
from sdrml._core.threads import map_chunks
from sdrml.encoders.reduction import Reduction
from sdrml.neighbours.finders import TWIN_WIDTH, Scan, past_twins
from sdrml.neighbours.index import Padded
from sdrml.neighbours.scoring import QUERY_COST, bitmap_of, in_groups
from sdrml.neighbours.stores import DenseStore, Store
from sdrml.storage.state import State
from sdrml_ext import topk
from sdrml_ext.rows import Rows

RECALL = 0.997  # of the true neighbours; the missed ones belong to the hardest queries, so 0.97 costs accuracy
FEWEST_VISITED = 1 / 20  # of the cells, since a query may be harder than any probe
MOST_VISITED = 1 / 4  # if more are needed, a scan is as quick
SAMPLE_PER_CELL = 24
LLOYD_STEPS = 2
SCORED_AT_ONCE = 256  # rows whose scores for all cells are held at a time
GROUP_QUERIES = 8192  # few of them visit any one cell, so a group must be large


@dataclass
class Cells:
    """Cell c has the rows ends[c]:ends[c + 1]. A vector's highest score is that of the cell with the nearest centre."""

    scores: Reduction  # x.centre - |centre|^2 / 2 for each cell
    ends: np.ndarray
    n_visited: int

    @classmethod
    def build(
        cls, store: Store, order: np.ndarray, probes: np.ndarray, k: int, n_threads: int | None
    ) -> tuple[Self, np.ndarray] | None:
        """Cells for finding k neighbours, and the random `order` sorted by cell, as they need the rows.

        `probes` are the rows by which it is measured how many cells to visit. Returns None if they would not pay.
        """
        n_rows, n_cells = len(store), math.isqrt(len(store))
        sample = store.take(order[: n_cells * SAMPLE_PER_CELL]).as_matrix()
        scores = _cluster(sample, n_cells, n_threads)

        queries = store.take(probes)
        (neighbours, _), _ = past_twins(*Scan().find(store, n_rows, queries, TWIN_WIDTH * k, n_threads), k)
        their_cells = _own_cells(scores, store.take(neighbours.ravel()), n_threads).reshape(neighbours.shape)
        rank_of_cell = np.argsort(np.argsort(-scores.transform(queries.as_matrix(), n_threads), axis=1), axis=1)
        n_visited = int(np.quantile(np.take_along_axis(rank_of_cell, their_cells, axis=1), RECALL, method="higher")) + 1
        n_visited = max(n_visited, math.ceil(FEWEST_VISITED * n_cells))
        if n_visited > MOST_VISITED * n_cells:
            return None

        cell_of_row = _own_cells(scores, store, n_threads)
        ends = np.concatenate([[0], np.cumsum(np.bincount(cell_of_row, minlength=n_cells))]).astype(np.int64)
        return cls(scores, ends, n_visited), order[np.argsort(cell_of_row[order], kind="stable")]

    def state(self) -> dict[str, Any]:
        return {"method": "cells", "scores": self.scores.state(), "ends": self.ends, "n_visited": self.n_visited}

    @classmethod
    def from_state(cls, state: State, store: Store, n_rows: int) -> Self:
        state.check(not store.is_sparse, "cells need dense vectors")
        scores = Reduction.from_state(state.part("scores"), store.n_features)
        ends = state.indices("ends", np.int64, (scores.n_components + 1,), n_rows + 1)
        state.check(ends[0] == 0 and (np.diff(ends) >= 0).all(), "ends must rise from 0")
        return cls(scores, ends, state.integer("n_visited", 1, scores.n_components))

    def find(self, store: Store, n_rows: int, queries: Store, k: int, n_threads: int | None) -> Padded:
        rows, squared = np.empty((len(queries), k), np.int32), np.empty((len(queries), k), np.float32)
        points, later_rows = Rows(queries.as_matrix(), self.scores.shift), slice(self.ends[-1], n_rows)

        def search(start: int, stop: int) -> None:
            scorer = store.scorer(queries, start, stop, k, math.inf)
            for cells in self._cells_to_visit(points, start, stop):
                scorer.visit(self.ends, cells)
            if n_rows > self.ends[-1]:
                scorer.search(bitmap_of(later_rows, len(store)), None)
            scorer.finish(rows[start:stop], squared[start:stop])

        n_compared = n_rows - self.ends[-1] * (1 - self.n_visited / self.scores.n_components)
        in_groups(search, len(queries), QUERY_COST + n_compared * store.screen_cost(), GROUP_QUERIES, n_threads)
        if len(short := np.flatnonzero(rows[:, -1] < 0).astype(np.int32)):  # their cells hold fewer than k rows
            rows[short], squared[short] = Scan().find(store, n_rows, queries.take(short), k, n_threads)
        return rows, squared

    def _cells_to_visit(self, points: Rows, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """Each query's own cell, which soon gives it a tight limit; and all its cells, with -1 for that one."""
        own, others = np.empty((stop - start, 1), np.int32), np.empty((stop - start, self.n_visited), np.int32)
        ones, unused = np.ones(self.scores.n_components, np.float32), np.empty(SCORED_AT_ONCE, np.float32)
        for first in range(0, stop - start, SCORED_AT_ONCE):
            some = slice(first, min(first + SCORED_AT_ONCE, stop - start))
            scores = self.scores.project(points, start + some.start, start + some.stop)
            own[some, 0] = scores.argmax(axis=1)
            topk.select_rows(scores, ones, others[some], unused[: len(scores)])
        others[others == own] = -1
        return own, others


def _scores_for(centres: np.ndarray, origin: np.ndarray) -> Reduction:
    """Measuring from an origin among the data keeps the digits that tell the cells apart."""
    offsets = centres - origin
    return Reduction(origin, aligned_copy(offsets.T, np.float32), (-(offsets**2).sum(axis=1) / 2).astype(np.float32))


def _cluster(sample: np.ndarray, n_cells: int, n_threads: int | None) -> Reduction:
    """A few steps of k-means, from the first rows of a shuffled sample."""
    centres = sample[:n_cells].astype(np.float64)
    origin = np.median(centres, axis=0)
    for _ in range(LLOYD_STEPS):
        cells = _own_cells(_scores_for(centres, origin), DenseStore.of(sample), n_threads)
        order = np.argsort(cells, kind="stable")
        used, starts, counts = np.unique(cells[order], return_index=True, return_counts=True)
        centres[used] = np.add.reduceat(sample[order], starts) / counts[:, None]
    return _scores_for(centres, origin)


def _own_cells(scores: Reduction, store: Store, n_threads: int | None) -> np.ndarray:
    cells = np.empty(len(store), np.uint16)  # there are fewer than 2^16, and a stable sort of these is a radix sort
    vectors = store.as_matrix()
    rows, cell_cost = Rows(vectors, scores.shift), store.n_features * costs.MULTIPLY_ADD + costs.TEST_VALUE

    def assign(start: int, stop: int) -> None:
        for first in range(start, stop, SCORED_AT_ONCE):
            last = min(first + SCORED_AT_ONCE, stop)
            cells[first:last] = scores.project(rows, first, last).argmax(axis=1)

    map_chunks(assign, len(store), scores.n_components * cell_cost, n_threads)
    return cells
