"""The source of candidates among unit vectors: a sketch of each, from which a sieve passes the few that may match.

`sdrml_ext/sketch.pyx` describes the sketches, and `sdrml_ext/calibration.pyx` why the recall holds on any data.
"""

import math
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_copy
from sdrml._core.threads import map_chunks
from sdrml.neighbours.pages import PagedRows
from sdrml.neighbours.stores import Store
from sdrml.storage.state import State
from sdrml_ext.sieve import Sieve
from sdrml_ext.sketch import N_PLANES, ROWS_PER_BLOCK, Sketches, projection_shape

SKETCH_WORDS = N_PLANES // 32  # as bytes, the pages of a mapped file would not be aligned for the kernels
WORD_ROWS = 32  # rows whose bits share a word, and so must be written by one thread
SKETCH_COST = N_PLANES * costs.ADD_VALUE
# The sieve is allowed this share of the misses that the recall allows. The rest is a margin: its projections are only
# nearly normal, and a measurement on a few thousand matches should still show the recall that was asked for.
MISS_SHARE = 0.5


class Candidates:
    """The sketches of a store's rows."""

    def __init__(self, projection: np.ndarray, sketches: PagedRows) -> None:
        self.projection, self.sketches = projection, sketches
        self._kernel = self._new_kernel()
        self._shares_above: np.ndarray | None = None  # they only order the planes, so they may be out of date
        self._n_written = 0  # rows since those were measured

    @classmethod
    def for_store(cls, store: Store, seed: int) -> Self:
        """With a random projection, and no rows yet."""
        rng, shape = np.random.default_rng(seed), projection_shape(store.n_features, store.is_sparse)
        projection = rng.standard_normal(shape) if store.is_sparse else rng.choice([-1, 1], shape)
        return cls(aligned_copy(projection, np.float32), PagedRows([], SKETCH_WORDS, np.uint32))

    @classmethod
    def from_state(cls, state: State, store: Store) -> Self:
        projection = state.tensor("projection", np.float32, projection_shape(store.n_features, store.is_sparse))
        sketches = PagedRows.from_state(state.parts("pages"), SKETCH_WORDS, np.uint32)
        state.check(sketches.n_rows % ROWS_PER_BLOCK == 0, "the sketches must come in whole blocks")
        state.check(sketches.n_rows >= len(store), "each vector needs a sketch")
        return cls(projection, sketches)

    def state(self) -> dict[str, Any]:
        return {"projection": self.projection, "pages": self.sketches.state()}

    @property
    def nbytes(self) -> int:
        return self.projection.nbytes + self.sketches.nbytes

    def extend_to(self, n_rows: int) -> None:
        if n_rows > self.sketches.n_rows:
            self.sketches.extend_to(ROWS_PER_BLOCK * math.ceil(n_rows / ROWS_PER_BLOCK))
            self._kernel = self._new_kernel()

    def write(self, store: Store, rows: np.ndarray, n_threads: int | None) -> None:
        """Sketch these ascending rows of the store."""

        def some(start: int, stop: int) -> None:
            self._kernel.write(store.kernel, rows[_word_start(rows, start) : _word_start(rows, stop)])

        map_chunks(some, len(rows), SKETCH_COST, n_threads)
        self._n_written += len(rows)
        if self._n_written > ROWS_PER_BLOCK + len(store) // 16:
            self._shares_above, self._n_written = None, 0

    def clear(self, rows: np.ndarray) -> None:
        self._kernel.write(None, rows)

    def sieve(self, held: np.ndarray, recall: float, queries: Store, start: int, stop: int) -> Sieve:
        """The kernel that passes each match of some of the queries with a chance of at least `recall`."""
        if (shares := self._shares_above) is None:
            shares = self._shares_above = self._kernel.shares_above(held)
        return Sieve(self._kernel, shares, MISS_SHARE * (1 - recall), queries.kernel, start, stop)

    def _new_kernel(self) -> Sketches:
        return Sketches(self.sketches.pages, self.sketches.n_rows // ROWS_PER_BLOCK, self.projection)


def _word_start(rows: np.ndarray, position: int) -> int:
    """The first position among ascending rows that lies in the same word as this one."""
    if position in (0, len(rows)):
        return position
    return int(np.searchsorted(rows, rows[position] // WORD_ROWS * WORD_ROWS))
