"""Each query's documents in the order of a model's scores, and the ties among them."""

from typing import NamedTuple

import numpy as np

from sdrml.metrics.queries.groups import Queries
from sdrml.metrics.queries.runs import find_runs, offsets_of
from sdrml_ext.topk import float_keys


def order_keys(scores: np.ndarray) -> np.ndarray:
    """int32 keys that sort as the scores do, and are equal where the scores are.

    A float32 gives its key without a sort. A wider score does not fit, so its key is its rank among the scores.
    """
    if scores.dtype == np.float32:
        return float_keys(np.ascontiguousarray(scores))
    _, ranks = np.unique(scores, return_inverse=True)
    return ranks.astype(np.int32)


class TieCounts(NamedTuple):
    """For each position of a `Ranking`, what is known of its tie. The values are those of the example there."""

    size: np.ndarray  # [1, 2, 2, 1, 1]: the documents in the tie
    relevant: np.ndarray  # [1, 1, 1, 0, 1]: the relevant ones among them
    relevant_before: np.ndarray  # [0, 1, 1, 0, 0]: the query's relevant documents that score higher
    index_in_tie: np.ndarray  # [0, 0, 1, 0, 0]: how many positions of the tie come before this one


class Ranking:
    """The documents of `queries` sorted by query, and within a query by score, highest first.

    A document's *position* is its index in this order. A query's positions span the same range as its places, so
    `queries.rank` and `queries.discounts` hold for positions too. A *tie* is the documents of one query that share
    a score, even if there is only one. The attributes below are those of this example:

    >>> queries = Queries(y=[0, 1, 2, 0, 2], qid=["a", "b", "a", "b", "a"])
    >>> ranking = Ranking(queries, scores=np.array([0.5, 0.1, 0.5, 0.7, 0.9]))
    >>> ranking.tie_means(queries.labels).tolist()
    [2.0, 1.0, 1.0, 0.0, 1.0]
    >>> [counts.tolist() for counts in ranking.tie_counts(queries.labels > 0)]
    [[1, 2, 2, 1, 1], [1, 1, 1, 0, 1], [0, 1, 1, 0, 0], [0, 0, 1, 0, 0]]

    Attributes
    ----------
    places : [1, 0, 2, 4, 3]
        Per position, the place that stands there. Within a tie the order is arbitrary.
    tie_offsets : [0, 1, 3, 4, 5]
        Tie t has the positions tie_offsets[t]:tie_offsets[t + 1].
    tie : [0, 1, 1, 2, 3]
        Per position, the number of its tie.
    """

    def __init__(self, queries: Queries, scores: np.ndarray) -> None:
        self.queries = queries
        score_of_place = scores[queries.rows]
        # One sort is quicker than a sort by two columns. Keys differ by less than 2^32, so queries cannot mix.
        self.places = np.argsort(queries.query * 2**32 - order_keys(score_of_place))
        self.tie_offsets, self.tie = find_runs(queries.query, score_of_place[self.places])

    def tie_means(self, values: np.ndarray) -> np.ndarray:
        """Per position, the mean over its tie of a value per place: what it holds on average over all orders."""
        totals = np.add.reduceat(values[self.places], self.tie_offsets[:-1], dtype=np.float64)
        means = totals / np.diff(self.tie_offsets)
        return np.asarray(means[self.tie])

    def tie_counts(self, is_relevant: np.ndarray) -> TieCounts:
        """Count the documents in and before each position's tie, given which places are relevant."""
        relevant_up_to = offsets_of(is_relevant[self.places])  # entry i counts those in the first i positions
        start, stop = self.tie_offsets[self.tie], self.tie_offsets[self.tie + 1]
        return TieCounts(
            size=stop - start,
            relevant=relevant_up_to[stop] - relevant_up_to[start],
            relevant_before=relevant_up_to[start] - relevant_up_to[self.queries.query_start],
            index_in_tie=np.arange(len(start)) - start,
        )
