"""Ranking metrics.

Conventions for ranking: a higher score ranks first. A document is relevant if its label is above 0.
Tied scores count as the mean over every order of the tied documents, so file order earns nothing.
A metric is the mean over queries, and a query with no relevant document scores `empty`; with
`empty=None` it is left out.
"""

from typing import Any

import numpy as np

from sdrml._core.checks import check_int
from sdrml.metrics.queries import Queries, Ranking, finite_vector, order_keys


def query_pairs(y: Any, qid: Any) -> np.ndarray:
    """Every two rows of one query whose labels differ, the more relevant first: (n_pairs, 2), query by query."""
    return Queries(y, qid).pairs()


def misordered_pairs(y: Any, scores: Any, qid: Any) -> float:
    """The share of all pairs whose more relevant document does not score higher. A tie counts as wrong."""
    queries = Queries(y, qid)
    queries.require_pairs()
    return float(queries.loss().misordered(order_keys(_scores(scores, queries))) / queries.n_pairs.sum())


def ndcg(y: Any, scores: Any, qid: Any, k: int | None = 10, empty: float | None = 0.0) -> float:
    """NDCG@k, with gain 2^label - 1 and discount 1 / log2(rank + 1). `k=None` takes every rank."""
    queries, ranking = _ranked(y, scores, qid)
    k = None if k is None else check_int("k", k, 1)
    return _mean(queries, queries.total(ranking.tie_means(queries.gain_shares(k)) * queries.discounts(k)), empty)


def precision_at_k(y: Any, scores: Any, qid: Any, k: int = 10, empty: float | None = 0.0) -> float:
    """Relevant documents among the first k, over k, even if the query has fewer documents."""
    queries, ranking = _ranked(y, scores, qid)
    in_top = queries.rank < check_int("k", k, 1)
    return _mean(queries, queries.total(ranking.tie_means(queries.labels > 0) * in_top) / k, empty)


def mean_average_precision(y: Any, scores: Any, qid: Any, empty: float | None = 0.0) -> float:
    """MAP: the precision at each relevant document's rank, averaged per query."""
    queries, ranking = _ranked(y, scores, qid)
    n, r, before, j = ranking.tie_counts(queries.labels > 0)
    # Place j of a tie holds a relevant document with chance r / n; then j others are drawn from the rest.
    precision = r / n * (before + 1 + j * (r - 1) / np.maximum(n - 1, 1)) / (queries.rank + 1)
    return _mean(queries, queries.total(precision) / np.maximum(queries.total(queries.labels > 0), 1), empty)


def mean_reciprocal_rank(y: Any, scores: Any, qid: Any, empty: float | None = 0.0) -> float:
    """MRR: one over the rank of the first relevant document."""
    from scipy.special import gammaln

    queries, ranking = _ranked(y, scores, qid)
    n, r, before, j = ranking.tie_counts(queries.labels > 0)
    possible = (before == 0) & (r > 0) & (j <= n - r)
    n, r, j = n[possible], r[possible], j[possible]
    chance = np.zeros(len(possible))  # of being the first relevant one: C(n - j - 1, r - 1) / C(n, r)
    chance[possible] = r * np.exp(gammaln(n - j) - gammaln(n - j - r + 1) + gammaln(n - r + 1) - gammaln(n + 1))
    return _mean(queries, queries.total(chance / (queries.rank + 1)), empty)


def _scores(scores: Any, queries: Queries) -> np.ndarray:
    vector = finite_vector("scores", scores)
    if len(vector) != len(queries.y):
        raise ValueError(f"scores has {len(vector)} entries, but y has {len(queries.y)}")
    return vector


def _ranked(y: Any, scores: Any, qid: Any) -> tuple[Queries, Ranking]:
    queries = Queries(y, qid)
    return queries, Ranking(queries, _scores(scores, queries))


def _mean(queries: Queries, values: np.ndarray, empty: float | None) -> float:
    has_relevant = queries.labels[queries.ends[:-1]] > 0
    if empty is None and not has_relevant.any():
        raise ValueError("no query has a relevant document, so with empty=None there is nothing to average")
    return float(values[has_relevant].mean() if empty is None else np.where(has_relevant, values, empty).mean())
