"""Exact neighbours among rows of a few features, where a k-d tree beats any code."""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sdrml.neighbours.index import NeighbourIndex
from sdrml_ext import neighbours, scan

TREE_FEATURES = 8  # with more, a tree visits most rows and a scan is quicker


class ExactIndex(NeighbourIndex):
    """An index that is only appended to and builds no map. Older rows are in a tree, the newest are scanned."""

    n_in_tree = 0
    _tree: Any = None

    def maintain(self, n_threads: int | None) -> None:
        n_features = self.vectors.shape[1]
        if n_features <= TREE_FEATURES and self.n_used - self.n_in_tree > max(512 << n_features, self.n_used // 16):
            self._plant(self.n_used)

    def _plant(self, n_rows: int) -> None:
        if n_rows:
            self._tree = KDTree(self.vectors[:n_rows], 32, balanced_tree=False, compact_nodes=False)
            self.n_in_tree = n_rows

    def _query_work(self, k: int) -> float:
        return 5000 + 500 * k if self.n_in_tree else super()._query_work(k)

    def _search_some(
        self, queries: np.ndarray, bound: float, cues: np.ndarray | None, rows: np.ndarray, squared: np.ndarray
    ) -> None:
        scan.nearest(self.vectors, self.held, self.n_in_tree, self.n_used, queries, bound, rows, squared)
        if self.n_in_tree:
            k = min(rows.shape[1], self.n_in_tree)
            ends, older = (
                np.arange(len(queries) + 1, dtype=np.int64) * k,
                self._tree.query(queries, k)[1].astype(np.int32).ravel(),
            )
            neighbours.rescore(self.vectors, self.held, queries, ends, older, rows.copy(), bound, rows, squared)
