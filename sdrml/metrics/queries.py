"""Documents grouped by query, for the ranking loss and the ranking metrics."""

from typing import Any

import numpy as np

from sdrml_ext.losses import Pairwise


def query_numbers(qid: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct qids in sorted order, and each row's index among them."""
    if qid is None:
        raise ValueError("qid is missing: give each row's query")
    qid = np.asarray(qid)
    if qid.shape != (n_rows,):
        raise ValueError(f"qid has shape {qid.shape}, but there are {n_rows} rows; it needs one query id per row")
    if qid.dtype.kind == "f" and np.isnan(qid).any():
        raise ValueError(f"qid[{np.isnan(qid).argmax()}] is NaN")
    return np.unique(qid, return_inverse=True)


def finite_vector(name: str, values: Any) -> np.ndarray:
    vector = np.asarray(values, np.float64)
    if vector.ndim != 1 or not len(vector):
        raise ValueError(f"{name} must be a flat list of numbers, one per row, but it has shape {vector.shape}")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name}[{np.isfinite(vector).argmin()}] is NaN or infinite")
    return vector


def order_keys(scores: np.ndarray) -> np.ndarray:
    """int32 values that are in the order of the scores, and equal where they are."""
    if scores.dtype != np.float32:
        return np.unique(scores, return_inverse=True)[1].astype(np.int32)
    bits = (scores + np.float32(0)).view(np.int32)  # adding 0 turns -0 into 0
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


def runs(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of rows that are equal in every column: where they start (and the last ends), and each row's run."""
    new = np.zeros(len(columns[0]), bool)
    new[0] = True
    for column in columns:
        new[1:] |= column[1:] != column[:-1]
    return np.append(np.flatnonzero(new), len(new)), np.cumsum(new) - 1


class Queries:
    """Rows sorted by query and then by label, best first. Query q has the places ends[q]:ends[q + 1].

    Each attribute but `ends` and `n_pairs` has an entry per place.
    """

    def __init__(self, y: Any, qid: Any) -> None:
        self.y = finite_vector("y", y)
        self.query_of_row = query_numbers(qid, len(self.y))[1]
        self.members = np.lexsort((-self.y, self.query_of_row))
        self.labels = self.y[self.members]
        self.ends, self.query = runs(self.query_of_row[self.members])
        level_ends, level = runs(self.query, self.labels)
        self.first = self.ends[self.query]
        self.beats = level_ends[level + 1] - self.first  # the rank from which labels are worse
        self.n_worse = np.diff(self.ends)[self.query] - self.beats
        self.n_pairs = np.add.reduceat(self.n_worse, self.ends[:-1])
        self.rank = np.arange(len(self.y)) - self.first

    def total(self, values: np.ndarray) -> np.ndarray:
        """Each query's sum of a value per place."""
        return np.add.reduceat(values, self.ends[:-1], dtype=np.float64)

    def discounts(self, k: int | None) -> np.ndarray:
        return (self.rank < (k or len(self.y))) / np.log2(self.rank + 2)

    def gain_shares(self, k: int | None) -> np.ndarray:
        """Each place's gain 2^label - 1 over its query's ideal DCG@k. A label below 0 counts as 0."""
        labels = self.labels.clip(0)
        gains = np.exp2(labels - labels[self.first]) - np.exp2(-labels[self.first])  # scaled, so it cannot overflow
        ideal = self.total(gains * self.discounts(k))[self.query]
        return np.divide(gains, ideal, out=np.zeros_like(gains), where=ideal > 0)

    def pairs(self) -> np.ndarray:
        """(n_pairs, 2) rows, the more relevant first."""
        better = np.repeat(np.arange(len(self.y)), self.n_worse)
        worse = np.arange(len(better)) + (self.first + self.beats - np.cumsum(self.n_worse) + self.n_worse)[better]
        return np.column_stack([self.members[better], self.members[worse]])

    def require_pairs(self, name: str = "y") -> None:
        if not self.n_pairs.any():
            few = " (it has 1 sample)" * (len(self.y) == 1)
            raise ValueError(f"{name} has no usable pair: no query holds two documents with different labels{few}")

    def loss(self, weights: np.ndarray | None = None, by_ndcg: bool = False) -> Pairwise:
        """The pairwise loss over the queries that have a pair."""
        usable = self.n_pairs > 0
        places = usable[self.query]
        return Pairwise(
            len(self.y),
            np.concatenate([[0], np.cumsum(np.diff(self.ends)[usable])]).astype(np.int64),
            self.members[places].astype(np.int32),
            self.beats[places].astype(np.int32),
            (np.ones(len(usable)) if weights is None else weights)[usable].astype(np.float32),
            self.gain_shares(None)[places].astype(np.float32) if by_ndcg else None,
        )


class Ranking:
    """The places of `queries` sorted by score within each query, and the ties among them."""

    def __init__(self, queries: Queries, scores: np.ndarray) -> None:
        self.queries = queries
        by_place = scores[queries.members]
        self.order = np.argsort((queries.query << 32) - order_keys(by_place))
        self.tie_ends, self.tie = runs(queries.query, by_place[self.order])

    def tie_means(self, values: np.ndarray) -> np.ndarray:
        """What each rank holds on average, given a value per place."""
        totals = np.add.reduceat(values[self.order], self.tie_ends[:-1], dtype=np.float64)
        return np.asarray((totals / np.diff(self.tie_ends))[self.tie])

    def tie_counts(self, relevant: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Per rank: its tie's size, the relevant documents in the tie and before it, and its position in the tie."""
        so_far = np.concatenate([[0], np.cumsum(relevant[self.order])])
        start, stop = self.tie_ends[self.tie], self.tie_ends[self.tie + 1]
        before = so_far[start] - so_far[self.queries.first]
        return stop - start, so_far[stop] - so_far[start], before, np.arange(len(start)) - start
