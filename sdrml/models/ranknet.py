"""RankNet (Burges et al., 2005): a network scores each document, and learns from pairs."""

import warnings
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from sdrml._core.catalogue import public
from sdrml._core.checks import check_choice, check_int
from sdrml._core.estimator import fits
from sdrml._core.files import StrPath
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads
from sdrml.metrics.queries import Queries, Ranking, order_keys, query_numbers
from sdrml.models.network_model import NetworkModel
from sdrml.models.weights import check_sample_weight, without_weightless
from sdrml.optim import Optimizer, PairwiseLogistic
from sdrml.storage.state import State

RATES = {"adam": 0.006, "sgd": 0.01, "rmsprop": 0.002}
EPOCHS = 20, 200  # by default as many, within these ends, as make LEAST_STEPS steps
LEAST_STEPS = 800
VALIDATION_K = 10
MAX_ROWS_WITHOUT_QID = 1000  # scikit-learn's checks fit small tables with none


@public("sdrml")
class RankNet(NetworkModel):
    """A small network that learns to put the documents of a search query in order of relevance.

    For every two documents of a query with different labels it minimises log(1 + exp(worse - better)), where `better`
    is the score of the more relevant one.

    Parameters
    ----------
    hidden_layer_sizes : int or sequence of int, default (32,)
        The width of each hidden layer. The output is one linear unit.
    epochs : int or None, default None
        The passes over the data. By default 20, or up to 200 if 20 would make under 800 steps.
    optimizer : {"adam", "sgd", "rmsprop"} or Optimizer, default "adam"
        An `sdrml.optim` optimizer brings its own learning rate, weight decay and schedule.
    learning_rate : float or None, default None
        By default 0.006 for Adam, 0.01 for SGD and 0.002 for RMSProp.
    batch_size : int or None, default None
        Queries, or pairs, per step. None is 1 pair, or queries for 40 steps an epoch, up to 8.
    activation : {"relu", "sigmoid", "tanh", "identity"}, default "relu"
        The activation function of the hidden layers.
    update : {"query", "pair"}, default "query"
        "query" runs each document forward and backward once per epoch, with its pairs' gradients summed into it. "pair"
        is the classic form, with a step for each pair.
    lambdarank : bool or None, default None
        Whether to weight a pair by the change in NDCG if it were swapped. None does so unless `update` is "pair".
    balance : float or None, default None
        A query's loss is divided by its number of pairs to this power, so that large queries do not rule. None is 0
        with lambdarank and 0.5 without.
    schedule : {"cosine", "linear", "constant"}, default "cosine"
        How the learning rate falls over the epochs of `fit`.
    weight_decay : float, default 0.4
        As in AdamW.
    dropout : float, default 0.2
        The share of hidden units that is silenced in training.
    patience : int or None, default None
        With `validation`, stop after this many epochs with no better NDCG@10. None never stops early.
    standardize : bool, default True
        Whether to scale the features robustly, so that units, offsets and outliers do not matter.
    init_range : float or None, default None
        Weights and biases start uniform in +-init_range. By default Glorot's rule sets the range.
    progress : bool, default False
        Whether to show a bar on a terminal.
    random_state : int, Generator, RandomState or None, default 0
        The seed. None draws a new one.
    n_threads : int or None, default None
        None uses every core. The result does not depend on it.

    Attributes
    ----------
    history_ : dict of lists
        After each epoch, the share of "misordered" training pairs (a tie counts as wrong), and with `validation` also
        "validation_misordered" and "validation_ndcg".
    best_epoch_ : int
        The epoch whose weights are kept, counted from 1.

    Examples
    --------
    >>> from sdrml import RankNet
    >>> X, y, qid = [[1], [3], [2], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
    >>> ranker = RankNet().fit(X, y, qid)
    >>> ranker.score(X, y, qid)
    1.0
    """

    __metadata_request__fit: ClassVar = {"qid": True}
    __metadata_request__score: ClassVar = {"qid": True}

    _grouped: bool  # whether it was trained with a qid

    def __init__(
        self,
        hidden_layer_sizes: Sequence[int] | int = (32,),
        epochs: int | None = None,
        *,
        optimizer: str | Optimizer = "adam",
        learning_rate: float | None = None,
        batch_size: int | None = None,
        activation: str = "relu",
        update: str = "query",
        lambdarank: bool | None = None,
        balance: float | None = None,
        schedule: str = "cosine",
        weight_decay: float = 0.4,
        dropout: float = 0.2,
        patience: int | None = None,
        standardize: bool = True,
        init_range: float | None = None,
        progress: bool = False,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.epochs = epochs
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.activation = activation
        self.update = update
        self.lambdarank = lambdarank
        self.balance = balance
        self.schedule = schedule
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.patience = patience
        self.standardize = standardize
        self.init_range = init_range
        self.progress = progress
        self.random_state = random_state
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @fits
    def fit(
        self, X: Any, y: Any, qid: Any = None, validation: tuple[Any, Any, Any] | None = None, sample_weight: Any = None
    ) -> Self:
        """Train a new network.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each document's relevance. Higher is better.
        qid : array-like of shape (n_samples,)
            Each document's query. The rows of a query need not be adjacent. With none, up to 1,000 rows are taken as
            one query.
        validation : tuple of X, y and qid, optional
            The epoch with the best NDCG@10 on these documents is kept.
        sample_weight : array-like of shape (n_samples,), optional
            A pair counts by the geometric mean of its two weights. To weight a query, give all its rows that weight.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import RankNet
        >>> X, y, qid = [[1], [3], [2], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
        >>> ranker = RankNet().fit(X, y, qid)
        >>> ranker.history_["misordered"][-1]
        0.0
        """
        if y is None:
            raise ValueError("RankNet requires y to be passed, but the target y is None")
        self._grouped = qid is not None
        X, queries = self._check_data(X, y, qid, "y", reset=True)
        weights = check_sample_weight(sample_weight, X.shape[0])
        if weights is not None:
            numbers = queries.query[np.argsort(queries.rows)]
            weights, X, labels, numbers = without_weightless(weights, X, queries.y, numbers)
            weights, queries = weights / weights.mean(), Queries(labels, numbers)
        per_pair = check_choice("update", self.update, ("query", "pair")) == "pair"
        seed = draw_seed(self.random_state)
        self._prepare(X, None, reset=True, partial=False)
        network = self._start(X, 1, self._loss(per_pair), seed, RATES, self.weight_decay)
        rows = self._training_rows(X)
        watched = {"misordered": (rows, queries, queries.loss())}
        if validation is not None:
            X_valid, valid = self._check_data(*validation, name="validation", reset=False)
            watched["validation_misordered"] = self._training_rows(X_valid), valid, valid.loss()
            gains, discounts = valid.gain_shares(VALIDATION_K), valid.discounts(VALIDATION_K) / len(valid.n_pairs)

        def review(loss: float, accuracy: float) -> tuple[dict[str, float], float | None]:
            figures = {}
            for name, (documents, grouping, pairs) in watched.items():
                scores = self._outputs(documents).ravel()
                figures[name] = float(pairs.misordered(order_keys(scores)) / grouping.n_pairs.sum())
            if validation is not None:
                figures["validation_ndcg"] = float(np.sum(Ranking(valid, scores).tie_means(gains) * discounts))
            return figures, figures.get("validation_ndcg")

        batch_size, n_epochs = self._plan(queries, per_pair)
        options = {"batch_size": batch_size, "dropout": self.dropout, "sample_weight": weights}
        patience = None if self.patience is None else check_int("patience", self.patience, 1)
        self._train(network, rows, queries, n_epochs, review, patience, seed=seed, **options)
        return self

    @reads
    def predict(self, X: Any) -> np.ndarray:
        """Score documents.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            In input order. Only their order within a query has meaning.

        Examples
        --------
        >>> from sdrml import RankNet
        >>> X, y, qid = [[1], [3], [2], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
        >>> ranker = RankNet().fit(X, y, qid)
        >>> int(ranker.predict([[4], [1]]).argmax())
        0
        """
        return self._outputs(self._check_X(X)).ravel()

    def rank(self, X: Any, qid: Any) -> dict[Any, np.ndarray]:
        """Sort the documents of each query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        qid : array-like of shape (n_samples,)
            Each document's query. The rows of a query need not be adjacent.

        Returns
        -------
        dict
            For each query, in order of first appearance, the numbers of its rows from best to worst.

        Examples
        --------
        >>> from sdrml import RankNet
        >>> X, y, qid = [[1], [3], [2], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
        >>> ranker = RankNet().fit(X, y, qid)
        >>> ranker.rank(X, qid)["b"].tolist()
        [3, 2]
        """
        scores = self.predict(X)
        names, numbers = query_numbers(qid, len(scores))
        groups = np.split(np.lexsort((-scores, numbers)), np.cumsum(np.bincount(numbers))[:-1])
        return dict(sorted(zip(names.tolist(), groups, strict=True), key=lambda item: item[1].min()))

    def score(self, X: Any, y: Any, qid: Any = None, sample_weight: Any = None) -> float:
        """NDCG@10, as `sdrml.metrics.ndcg` defines it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Each document's relevance. Higher is better.
        qid : array-like of shape (n_samples,)
            Each document's query. The rows of a query need not be adjacent.
        sample_weight : array-like of shape (n_samples,), optional
            A query counts by the mean weight of its rows.

        Returns
        -------
        float
            The mean over the queries, from 0 to 1.

        Examples
        --------
        >>> from sdrml import RankNet
        >>> X, y, qid = [[1], [3], [2], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
        >>> ranker = RankNet().fit(X, y, qid)
        >>> ranker.score(X, y, qid, sample_weight=[1, 1, 3, 3])
        1.0
        """
        scores = self.predict(X)
        queries = self._queries(y, qid, len(scores), "y")
        gains = Ranking(queries, scores).tie_means(queries.gain_shares(VALIDATION_K))
        by_query = queries.sum_by_query(gains * queries.discounts(VALIDATION_K))
        weights = check_sample_weight(sample_weight, len(scores))
        if weights is None:
            return float(by_query.mean())
        query_weights, by_query = without_weightless(
            queries.sum_by_query(weights[queries.rows]) / queries.sizes, by_query
        )
        return float(np.average(by_query, weights=query_weights))

    def plot_history(self, path: StrPath | None = None) -> Any:
        """Draw the share of misordered pairs by epoch.

        Parameters
        ----------
        path : str or path, optional
            Where to save the picture.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from sdrml import RankNet
        >>> X, y, qid = [[1], [3], [2], [4]], [0, 1, 0, 2], ["a", "a", "b", "b"]
        >>> ranker = RankNet().fit(X, y, qid)
        >>> figure = ranker.plot_history("misordered.png")
        """
        from sdrml.plots import plot_curves

        self._check_fitted()
        names = {"misordered": "training", "validation_misordered": "validation"}
        curves = {label: self.history_[name] for name, label in names.items() if name in self.history_}
        return plot_curves(curves, path, ylabel="share of pairs misordered")

    def _fitted_state(self) -> dict[str, Any]:
        return super()._fitted_state() | {"trained_with_qid": self._grouped}

    def _restore_fitted(self, state: State) -> None:
        super()._restore_fitted(state)
        state.check(self._shape[-1][1] == 1, "a ranking network has one output")
        self._grouped = state.value("trained_with_qid", bool)

    def _loss(self, per_pair: bool) -> PairwiseLogistic:
        lambdarank = not per_pair if self.lambdarank is None else self.lambdarank
        default_balance = 0.0 if lambdarank else 0.5  # NDCG already gives each query the same say
        return PairwiseLogistic(lambdarank, default_balance if self.balance is None else self.balance, per_pair)

    def _plan(self, queries: Queries, per_pair: bool) -> tuple[int, int]:
        """The batch size and the number of epochs."""
        n_units = max(int(queries.n_pairs.sum() if per_pair else np.count_nonzero(queries.n_pairs)), 1)
        default_batch = 1 if per_pair else int(np.clip(n_units // 40, 1, 8))
        batch_size = default_batch if self.batch_size is None else check_int("batch_size", self.batch_size, 1)
        if self.epochs is None:
            return batch_size, int(np.clip(LEAST_STEPS // -(-n_units // batch_size), *EPOCHS))
        return batch_size, check_int("epochs", self.epochs, 1)

    def _qid(self, qid: Any, n_rows: int) -> Any:
        if qid is not None:
            return qid
        if self._grouped:
            raise ValueError(
                "qid is missing, though the model was trained with one; in cross-validation, "
                "pass it in params with sklearn.set_config(enable_metadata_routing=True)"
            )
        if n_rows > MAX_ROWS_WITHOUT_QID:
            raise ValueError(f"qid is missing; if all {n_rows:,} rows are one query, give them all the same qid")
        warnings.warn("no qid was given, so all rows are taken as one query", stacklevel=2)
        return np.zeros(n_rows, int)

    def _check_data(self, X: Any, y: Any, qid: Any, name: str, reset: bool) -> tuple[Any, Queries]:
        X = self._check_X(X, reset)
        queries = self._queries(y, qid, X.shape[0], name)
        queries.require_pairs(name)
        return X, queries

    def _queries(self, y: Any, qid: Any, n_rows: int, name: str) -> Queries:
        if len(np.asarray(y)) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but {name} has {len(y)} labels")
        return Queries(y, self._qid(qid, n_rows))
