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
    """List every two documents of one query whose labels differ.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Each document's relevance label. Higher is more relevant.
    qid : array-like of shape (n_samples,)
        Each document's query. The rows of a query need not be adjacent.

    Returns
    -------
    ndarray of shape (n_pairs, 2)
        The two rows of each pair, the more relevant first. Pairs come query by query, in sorted order of `qid`.

    Examples
    --------
    >>> from sdrml.metrics import query_pairs
    >>> query_pairs([0, 2, 1, 0], qid=["a", "a", "b", "b"]).tolist()
    [[1, 0], [2, 3]]
    """
    return Queries(y, qid).pairs()


def misordered_pairs(y: Any, scores: Any, qid: Any) -> float:
    """The share of all pairs whose more relevant document does not score higher.

    The pairs are those of `query_pairs`, and there must be at least one. A tie counts as wrong.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Each document's relevance label. Higher is more relevant.
    scores : array-like of shape (n_samples,)
        Each document's score. Higher ranks first.
    qid : array-like of shape (n_samples,)
        Each document's query. The rows of a query need not be adjacent.

    Returns
    -------
    float
        The share, from 0 to 1. Lower is better.

    Examples
    --------
    >>> from sdrml.metrics import misordered_pairs
    >>> misordered_pairs([1, 0, 1, 0], scores=[0.8, 0.9, 0.3, 0.1], qid=[7, 7, 7, 7])
    0.5
    """
    queries = Queries(y, qid)
    queries.require_pairs()
    n_misordered = queries.loss().misordered(order_keys(_scores(scores, queries)))
    return float(n_misordered / queries.n_pairs.sum())


def ndcg(y: Any, scores: Any, qid: Any, k: int | None = 10, empty: float | None = 0.0) -> float:
    """Normalised discounted cumulative gain of the first k ranks (NDCG@k).

    A document's gain is 2^label - 1, and a label below 0 counts as 0. Rank r, counted from 1, has the discount
    1 / log2(r + 1). Tied scores count as the mean over every order of the tied documents.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Each document's relevance label. Higher is more relevant.
    scores : array-like of shape (n_samples,)
        Each document's score. Higher ranks first.
    qid : array-like of shape (n_samples,)
        Each document's query. The rows of a query need not be adjacent.
    k : int or None, default 10
        How many ranks count. With None, all do.
    empty : float or None, default 0.0
        What a query with no label above 0 scores. With None it is left out.

    Returns
    -------
    float
        The mean over the queries, from 0 to 1. Higher is better.

    Examples
    --------
    >>> from sdrml.metrics import ndcg
    >>> ndcg([0, 0, 1], scores=[0.9, 0.5, 0.1], qid=[7, 7, 7])
    0.5
    """
    queries, ranking = _ranked(y, scores, qid)
    k = None if k is None else check_int("k", k, 1)
    gains = ranking.tie_means(queries.gain_shares(k))
    return _mean(queries, queries.sum_by_query(gains * queries.discounts(k)), empty)


def precision_at_k(y: Any, scores: Any, qid: Any, k: int = 10, empty: float | None = 0.0) -> float:
    """The number of relevant documents among the first k, divided by k.

    A document is relevant if its label is above 0. The divisor is k even if a query has fewer documents.
    Tied scores count as the mean over every order of the tied documents.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Each document's relevance label. Higher is more relevant.
    scores : array-like of shape (n_samples,)
        Each document's score. Higher ranks first.
    qid : array-like of shape (n_samples,)
        Each document's query. The rows of a query need not be adjacent.
    k : int, default 10
        How many ranks count.
    empty : float or None, default 0.0
        What a query with no label above 0 scores. With None it is left out.

    Returns
    -------
    float
        The mean over the queries, from 0 to 1. Higher is better.

    Examples
    --------
    >>> from sdrml.metrics import precision_at_k
    >>> precision_at_k([1, 0, 1, 0], scores=[0.8, 0.9, 0.3, 0.1], qid=[7, 7, 7, 7], k=2)
    0.5
    """
    queries, ranking = _ranked(y, scores, qid)
    in_top = queries.rank < check_int("k", k, 1)
    chance_relevant = ranking.tie_means(queries.labels > 0)
    return _mean(queries, queries.sum_by_query(chance_relevant * in_top) / k, empty)


def mean_average_precision(y: Any, scores: Any, qid: Any, empty: float | None = 0.0) -> float:
    """Mean average precision (MAP): the precision at each relevant document's rank, averaged per query.

    A document is relevant if its label is above 0.
    Tied scores count as the mean over every order of the tied documents.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Each document's relevance label. Higher is more relevant.
    scores : array-like of shape (n_samples,)
        Each document's score. Higher ranks first.
    qid : array-like of shape (n_samples,)
        Each document's query. The rows of a query need not be adjacent.
    empty : float or None, default 0.0
        What a query with no label above 0 scores. With None it is left out.

    Returns
    -------
    float
        The mean over the queries, from 0 to 1. Higher is better.

    Examples
    --------
    >>> from sdrml.metrics import mean_average_precision
    >>> mean_average_precision([1, 0, 0, 1], scores=[0.9, 0.8, 0.3, 0.1], qid=[7, 7, 7, 7])
    0.75
    """
    queries, ranking = _ranked(y, scores, qid)
    is_relevant = queries.labels > 0
    ties = ranking.tie_counts(is_relevant)
    chance_relevant = ties.relevant / ties.size
    # If a position holds a relevant document, those before it in its tie are drawn from the rest of the tie.
    earlier_in_tie = ties.index_in_tie * (ties.relevant - 1) / np.maximum(ties.size - 1, 1)
    precision = chance_relevant * (ties.relevant_before + 1 + earlier_in_tie) / (queries.rank + 1)
    n_relevant = queries.sum_by_query(is_relevant)
    return _mean(queries, queries.sum_by_query(precision) / np.maximum(n_relevant, 1), empty)


def mean_reciprocal_rank(y: Any, scores: Any, qid: Any, empty: float | None = 0.0) -> float:
    """Mean reciprocal rank (MRR): one over the rank, counted from 1, of a query's first relevant document.

    A document is relevant if its label is above 0.
    Tied scores count as the mean over every order of the tied documents.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Each document's relevance label. Higher is more relevant.
    scores : array-like of shape (n_samples,)
        Each document's score. Higher ranks first.
    qid : array-like of shape (n_samples,)
        Each document's query. The rows of a query need not be adjacent.
    empty : float or None, default 0.0
        What a query with no label above 0 scores. With None it is left out.

    Returns
    -------
    float
        The mean over the queries, from 0 to 1. Higher is better.

    Examples
    --------
    >>> from sdrml.metrics import mean_reciprocal_rank
    >>> mean_reciprocal_rank([1, 0, 1, 0], scores=[0.8, 0.9, 0.3, 0.1], qid=[7, 7, 7, 7])
    0.5
    """
    from scipy.special import gammaln

    queries, ranking = _ranked(y, scores, qid)
    ties = ranking.tie_counts(queries.labels > 0)
    in_first_relevant_tie = (ties.relevant_before == 0) & (ties.relevant > 0)
    can_be_first = in_first_relevant_tie & (ties.index_in_tie <= ties.size - ties.relevant)
    # In a tie of n documents, r of them relevant, index j holds the first relevant one if the other r - 1 come
    # later. That has the chance C(n - j - 1, r - 1) / C(n, r), which is taken in logarithms so as not to overflow.
    n, r, j = ties.size[can_be_first], ties.relevant[can_be_first], ties.index_in_tie[can_be_first]
    chance = np.zeros(len(can_be_first))
    chance[can_be_first] = r * np.exp(gammaln(n - j) - gammaln(n - j - r + 1) + gammaln(n - r + 1) - gammaln(n + 1))
    return _mean(queries, queries.sum_by_query(chance / (queries.rank + 1)), empty)


def _scores(scores: Any, queries: Queries) -> np.ndarray:
    vector = finite_vector("scores", scores)
    if len(vector) != len(queries.y):
        raise ValueError(f"scores has {len(vector)} entries, but y has {len(queries.y)}")
    return vector


def _ranked(y: Any, scores: Any, qid: Any) -> tuple[Queries, Ranking]:
    queries = Queries(y, qid)
    return queries, Ranking(queries, _scores(scores, queries))


def _mean(queries: Queries, values: np.ndarray, empty: float | None) -> float:
    """The mean of a value per query, with `empty` for the queries that have no relevant document."""
    has_relevant = queries.labels[queries.offsets[:-1]] > 0
    if empty is None and not has_relevant.any():
        raise ValueError("no query has a relevant document, so with empty=None there is nothing to average")
    return float(values[has_relevant].mean() if empty is None else np.where(has_relevant, values, empty).mean())
