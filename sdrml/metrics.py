"""Ranking metrics, and the report that every classifier shares.

Conventions for ranking: a higher score ranks first. A document is relevant if its label is above 0.
Tied scores count as the mean over every order of the tied documents, so file order earns nothing.
A metric is the mean over queries, and a query with no relevant document scores `empty`; with
`empty=None` it is left out.
"""

from typing import Any, NamedTuple

import numpy as np

from sdrml._checks import check_fits, check_int
from sdrml._files import StrPath
from sdrml._queries import Queries, Ranking, finite_vector, order_keys
from sdrml._terminal import table

MAX_MATRIX_CLASSES = 40  # a wider confusion matrix is left out of the text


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


class Report(NamedTuple):
    """`confusion[i, j]` counts the samples of `classes[i]` that were predicted as `classes[j]`. Prints as a table."""

    classes: np.ndarray
    confusion: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def class_accuracy(self) -> np.ndarray:
        """The share of each class that was predicted right; NaN for a class with no sample."""
        counts = self.confusion.sum(axis=1)
        return np.asarray(np.diag(self.confusion) / np.where(counts, counts, np.nan))

    def __str__(self) -> str:
        shown = len(self.classes) if len(self.classes) <= MAX_MATRIX_CLASSES else 0
        rows = [
            [label, counts.sum(), f"{share:.2%}" if counts.any() else "-", *counts[:shown]]
            for label, counts, share in zip(self.classes, self.confusion, self.class_accuracy, strict=True)
        ]
        header = ["class", "samples", "accuracy", *(f"as {label}" for label in self.classes[:shown])]
        right, total = np.trace(self.confusion), self.confusion.sum()
        return f"Accuracy {self.accuracy:.2%} ({right:,} of {total:,})\n{table(header, rows)}"

    def plot(self, path: StrPath | None = None) -> Any:
        """Draw the confusion matrix; returns the figure."""
        from sdrml.plots import plot_confusion

        return plot_confusion(self.classes, self.confusion, path)


def classification_report(y_true: Any, y_pred: Any) -> Report:
    """Accuracy overall and per class, and the confusion matrix, for any classifier's predictions."""
    from sklearn.utils.multiclass import unique_labels

    y_true, y_pred = np.ravel(y_true), np.ravel(y_pred)
    if len(y_true) != len(y_pred) or not len(y_true):
        raise ValueError(f"y_true has {len(y_true)} labels and y_pred has {len(y_pred)}; they need as many, and some")
    classes = unique_labels(*(np.repeat(np.unique(y), 3) for y in (y_true, y_pred)))  # repeated, or it warns
    check_fits(f"a confusion matrix of {len(classes):,} classes", 8 * len(classes) ** 2)
    cells = np.searchsorted(classes, y_true) * len(classes) + np.searchsorted(classes, y_pred)
    return Report(classes, np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1))
