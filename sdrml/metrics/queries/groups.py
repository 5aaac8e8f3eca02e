"""Each query's documents in their ideal order, and the pairs that their labels make."""

from typing import Any

import numpy as np

from sdrml.metrics.queries.checks import finite_vector, query_numbers
from sdrml.metrics.queries.runs import find_runs, offsets_of
from sdrml_ext.losses import Pairwise


class Queries:
    """Documents sorted by query, and within a query by label, best first.

    A document's *row* is its index in the user's arrays, and its *place* is its index in the sorted order.
    A *pair* is two documents of one query whose labels differ. The attributes below are those of this example:

    >>> queries = Queries(y=[0, 1, 2, 0, 2], qid=["a", "b", "a", "b", "a"])
    >>> queries.rows.tolist(), queries.n_pairs.tolist()
    ([2, 4, 0, 1, 3], [2, 1])
    >>> queries.pairs().tolist()
    [[2, 0], [4, 0], [1, 3]]

    Attributes
    ----------
    y : [0, 1, 2, 0, 2]
        Per row, its label.
    offsets : [0, 3, 5]
        Query q has the places offsets[q]:offsets[q + 1].
    sizes : [3, 2]
        Per query, its number of documents.
    n_pairs : [2, 1]
        Per query, its number of pairs.
    rows : [2, 4, 0, 1, 3]
        Per place, the row that stands there.
    labels : [2, 2, 0, 1, 0]
        Per place, its label.
    query : [0, 0, 0, 1, 1]
        Per place, the number of its query.
    query_start : [0, 0, 0, 3, 3]
        Per place, the first place of its query.
    rank : [0, 1, 2, 0, 1]
        Per place, its position within its query, from 0.
    worse_from : [2, 2, 3, 1, 2]
        Per place, the rank from which the labels of its query are lower than its own.
    n_worse : [1, 1, 0, 1, 0]
        Per place, the number of pairs in which it is the better document.
    """

    def __init__(self, y: Any, qid: Any) -> None:
        self.y = finite_vector("y", y)
        _, query_of_row = query_numbers(qid, len(self.y))
        self.rows = np.lexsort((-self.y, query_of_row))
        self.labels = self.y[self.rows]

        self.offsets, self.query = find_runs(query_of_row[self.rows])
        self.sizes = np.diff(self.offsets)
        self.query_start = self.offsets[self.query]
        self.rank = np.arange(len(self.y)) - self.query_start

        # A grade is the documents of one query that share a label. The worse ones begin where it ends.
        grade_offsets, grade = find_runs(self.query, self.labels)
        self.worse_from = grade_offsets[grade + 1] - self.query_start
        self.n_worse = self.sizes[self.query] - self.worse_from
        self.n_pairs = np.add.reduceat(self.n_worse, self.offsets[:-1])

    def sum_by_query(self, values: np.ndarray) -> np.ndarray:
        """Per query, the sum of a value per place."""
        return np.add.reduceat(values, self.offsets[:-1], dtype=np.float64)

    def discounts(self, k: int | None) -> np.ndarray:
        """Per place, the weight of its rank in DCG@k: 1 / log2(rank + 2) for the first k, and then 0."""
        counted = self.rank < (len(self.y) if k is None else k)
        return counted / np.log2(self.rank + 2)

    def gain_shares(self, k: int | None) -> np.ndarray:
        """Per place, its gain 2^label - 1 over its query's ideal DCG@k. A label below 0 counts as 0."""
        labels = self.labels.clip(0)
        best = labels[self.query_start]
        # Dividing a query's gains by 2^best leaves their shares as they are, and a large label cannot overflow.
        gains = np.exp2(labels - best) - np.exp2(-best)
        ideal_dcg = self.sum_by_query(gains * self.discounts(k))[self.query]
        return np.divide(gains, ideal_dcg, out=np.zeros_like(gains), where=ideal_dcg > 0)

    def pairs(self) -> np.ndarray:
        """The two rows of every pair, the more relevant first, with shape (total number of pairs, 2)."""
        better = np.repeat(np.arange(len(self.y)), self.n_worse)
        # The pairs of a place stand together, and its j-th pair is with the j-th of the places that are worse.
        first_pair = offsets_of(self.n_worse)[:-1]
        first_worse = self.query_start + self.worse_from
        worse = np.arange(len(better)) + (first_worse - first_pair)[better]
        return np.column_stack([self.rows[better], self.rows[worse]])

    def require_pairs(self, name: str = "y") -> None:
        """Raise a ValueError that names the labels as `name`, unless some query has a pair."""
        if not self.n_pairs.any():
            hint = " (it has 1 sample)" if len(self.y) == 1 else ""
            raise ValueError(f"{name} has no usable pair: no query holds two documents with different labels{hint}")

    def loss(self, weights: np.ndarray | None = None, by_ndcg: bool = False) -> Pairwise:
        """The compiled pairwise loss over the queries that have a pair.

        `weights` has an entry per query. With `by_ndcg`, a pair is weighted by the change in NDCG if it were swapped.
        """
        if weights is None:
            weights = np.ones(len(self.sizes))
        query_is_used = self.n_pairs > 0
        place_is_used = query_is_used[self.query]
        return Pairwise(
            n_rows=len(self.y),
            ends=offsets_of(self.sizes[query_is_used]),
            members=self.rows[place_is_used].astype(np.int32),
            beats=self.worse_from[place_is_used].astype(np.int32),
            weights=weights[query_is_used].astype(np.float32),
            gains=self.gain_shares(None)[place_is_used].astype(np.float32) if by_ndcg else None,
        )
