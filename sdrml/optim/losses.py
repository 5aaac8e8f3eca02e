"""What a Network minimises."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from sdrml._core.checks import check_fits, check_real
from sdrml.metrics.queries import Queries
from sdrml_ext import losses

TOP_GRADE = 4  # of the usual scale of relevance, for which the gain 2^label - 1 was made


class Loss(ABC):
    """What a Network minimises. The subclasses say what their targets are.

    Examples
    --------
    >>> from sdrml.optim import Loss, SquaredError
    >>> isinstance(SquaredError(), Loss)
    True
    """

    @abstractmethod
    def bind(self, targets: Any, n_outputs: int) -> losses.Loss:
        """The compiled loss for these targets.

        Parameters
        ----------
        targets : object
            One per sample.
        n_outputs : int
            The width of the network's last layer.

        Returns
        -------
        sdrml_ext.losses.Loss

        Examples
        --------
        >>> from sdrml.optim import SquaredError
        >>> SquaredError().bind([1.0, 2.0, 3.0], 1).n_rows
        3
        """


class SoftmaxCrossEntropy(Loss):
    """The mean of -log softmax(outputs)[label]. Targets are class numbers from 0.

    Parameters
    ----------
    label_smoothing : float, default 0.0
        The share of each target that is spread over all classes.

    Examples
    --------
    >>> from sdrml.optim import Dense, Network, SoftmaxCrossEntropy
    >>> network = Network([Dense(1, 2)], SoftmaxCrossEntropy(), parameters=[0] * 4)
    >>> network.batch = [[1], [2]], [0, 1]
    >>> round(network.fitness(), 3)
    0.693
    """

    def __init__(self, label_smoothing: float = 0.0) -> None:
        self.label_smoothing = check_real("label_smoothing", label_smoothing, 0, 1, "[)")

    def bind(self, targets: Any, n_outputs: int) -> losses.Loss:
        labels = np.asarray(targets)
        if labels.ndim != 1 or labels.dtype.kind not in "iu" or labels.min() < 0 or labels.max() >= n_outputs:
            raise ValueError(f"targets must be a flat list of whole numbers in 0..{n_outputs - 1}")
        return losses.CrossEntropy(labels.astype(np.int32), n_outputs, self.label_smoothing)


class SquaredError(Loss):
    """The mean over samples of half the summed (output - target)^2.

    Examples
    --------
    >>> from sdrml.optim import Dense, Network, SquaredError
    >>> network = Network([Dense(1, 1)], SquaredError(), parameters=[0] * 2)
    >>> network.batch = [[1], [2]], [2, 4]
    >>> round(network.fitness(), 3)
    5.0
    """

    def bind(self, targets: Any, n_outputs: int) -> losses.Loss:
        values = np.array(targets, np.float32, order="C").reshape(len(targets), -1)
        if values.shape[1] != n_outputs or not np.isfinite(values).all():
            raise ValueError(f"targets must be finite, with {n_outputs} per sample")
        return losses.SquaredError(values)


class PairwiseLogistic(Loss):
    """RankNet's loss: the sum of log(1 + exp(worse - better)) over each query's pairs. Targets are `(y, qid)`.

    Parameters
    ----------
    lambdarank : bool, default False
        Whether a pair is weighted by the change in NDCG if it were swapped. For this, labels outside 0..4 are replaced
        by evenly spaced grades within it.
    balance : float, default 0.0
        A query's loss is divided by its number of pairs to this power.
    per_pair : bool, default False
        Whether each pair is a unit of training, rather than each query.

    Examples
    --------
    >>> from sdrml.optim import Dense, Network, PairwiseLogistic
    >>> network = Network([Dense(1, 1)], PairwiseLogistic(), parameters=[0] * 2)
    >>> network.batch = [[1], [2]], ([0, 1], ["q", "q"])
    >>> round(network.fitness(), 3)
    0.693
    """

    def __init__(self, lambdarank: bool = False, balance: float = 0.0, per_pair: bool = False) -> None:
        if per_pair and lambdarank:
            raise ValueError("lambdarank needs whole queries, so it cannot update per pair")
        self.lambdarank, self.balance, self.per_pair = lambdarank, check_real("balance", balance, 0, 1), per_pair

    def bind(self, targets: Any, n_outputs: int) -> losses.Loss:
        if n_outputs != 1:
            raise ValueError(f"a ranking network has one output, not {n_outputs}")
        queries = targets if isinstance(targets, Queries) else Queries(*targets)
        queries.require_pairs()
        if self.lambdarank:
            queries = _graded(queries)
        if not self.per_pair:
            return queries.loss(np.maximum(queries.n_pairs, 1.0) ** -self.balance, self.lambdarank)
        n = int(queries.n_pairs.sum())
        check_fits(f"a list of {n:,} pairs", 64 * n)
        members, beats = queries.pairs().astype(np.int32).ravel(), np.tile(np.array([1, 2], np.int32), n)
        ends = 2 * np.arange(n + 1, dtype=np.int64)
        return losses.Pairwise(len(queries.y), ends, members, beats, np.ones(n, np.float32))


def _graded(queries: Queries) -> Queries:
    """The same queries with labels in 0..TOP_GRADE, in the same order.

    With labels in the hundreds the gain of a query's best document would dwarf all others, and with labels below 0
    there would be no gain at all. Either way most pairs would teach nothing.
    """
    if queries.y.min() >= 0 and queries.y.max() <= TOP_GRADE:
        return queries
    distinct, ranks = np.unique(queries.y, return_inverse=True)
    return Queries(ranks * min(TOP_GRADE / (len(distinct) - 1), 1), queries.query[np.argsort(queries.rows)])
