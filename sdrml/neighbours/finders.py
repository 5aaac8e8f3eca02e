"""Ways to find the nearest of the first `n_rows` rows of a store, which only ever grows at its end.

Scanning needs nothing. A tree or cells cover the rows that were there when they were built, and later rows are scanned.
Each returns int32 rows and float32 squared Euclidean distances, of shape (n_queries, k), nearest first.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.threads import map_chunks
from sdrml.neighbours.index import Padded
from sdrml.neighbours.pages import first_rows
from sdrml.neighbours.scoring import bitmap_of, nearest
from sdrml.neighbours.stores import Store
from sdrml.storage.state import State

TREE_LEAF_ROWS = 32
TREE_NEIGHBOUR_COST = 700 * costs.CONVERT_VALUE
TWIN_WIDTH = 8  # times k rows are fetched to get past a row's twins
TWIN_RATIO = 1 / 9  # of squared distances


def past_twins(rows: np.ndarray, squared: np.ndarray, k: int) -> tuple[Padded, np.ndarray]:
    """From a stored row's TWIN_WIDTH * k nearest: the k that follow itself and its twins, and how many twins it has.

    A twin is a repeat or a slightly changed copy, as oversampling and augmentation make: a row that is under a third as
    far as the last one fetched. New samples have no twins, so a test on stored rows must do without them.
    """
    n_close = np.count_nonzero(squared <= TWIN_RATIO * squared[:, -1:], axis=1)
    places = np.minimum(n_close, rows.shape[1] - k)[:, None] + np.arange(k)
    return (np.take_along_axis(rows, places, axis=1), np.take_along_axis(squared, places, axis=1)), n_close - 1


class Scan:
    def find(self, store: Store, n_rows: int, queries: Store, k: int, n_threads: int | None) -> Padded:
        return nearest(store, bitmap_of(slice(n_rows), len(store)), queries, k, math.inf, n_threads)

    def state(self) -> dict[str, Any]:
        return {"method": "scan"}


@dataclass
class Tree:
    """An exact k-d tree, which beats a scan among many rows of a few features."""

    tree: Any

    @classmethod
    def build(cls, store: Store, n_rows: int) -> Self:
        from scipy.spatial import KDTree

        return cls(KDTree(store.as_matrix()[:n_rows], TREE_LEAF_ROWS, balanced_tree=False, compact_nodes=False))

    def state(self) -> dict[str, Any]:
        return {"method": "tree", "n_covered": self.tree.n}

    @classmethod
    def from_state(cls, state: State, store: Store, n_rows: int) -> Self:
        state.check(not store.is_sparse, "a tree needs dense vectors")
        return cls.build(store, state.integer("n_covered", 1, n_rows))

    def find(self, store: Store, n_rows: int, queries: Store, k: int, n_threads: int | None) -> Padded:
        points, ranks = queries.as_matrix(), np.arange(1, min(k, self.tree.n) + 1)
        query_cost = (len(ranks) + TREE_LEAF_ROWS / 4) * TREE_NEIGHBOUR_COST
        parts = map_chunks(lambda a, b: self.tree.query(points[a:b], ranks)[1], len(points), query_cost, n_threads)
        rows = np.concatenate(parts).astype(np.int32)
        query_of = np.repeat(first_rows(len(rows)), len(ranks))
        squared = store.kernel.distances(rows.ravel(), queries.kernel, query_of).reshape(rows.shape)
        if n_rows > self.tree.n:
            later = nearest(store, bitmap_of(slice(self.tree.n, n_rows), len(store)), queries, k, math.inf, n_threads)
            rows, squared = np.hstack([rows, later[0]]), np.hstack([squared, later[1]])
        order = np.argsort(squared, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(rows, order, axis=1), np.take_along_axis(squared, order, axis=1)
