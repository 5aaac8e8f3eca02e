"""A Derivable made of layers, and its compiled training loop."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.checks import RowError, check_fits, check_int, check_real
from sdrml._core.matrix import as_matrix, to_float32
from sdrml._core.seeds import sample_order
from sdrml._core.threads import helpers, map_chunks, slices, thread_count
from sdrml.optim.layers import ACTIVATIONS, Activation, Dense, Identity, Layer
from sdrml.optim.losses import Loss
from sdrml.optim.optimizers import Optimizer
from sdrml.optim.solution import Derivable
from sdrml_ext.rows import Rows
from sdrml_ext.stack import Stack
from sdrml_ext.team import Team
from sdrml_ext.training import Trainer

Shape = tuple[tuple[int, int, int], ...]  # (n_in, n_out, activation) of each dense layer
PREDICT_ROWS = 96
PRODUCTS_PER_STEP = 3  # forward, back to the inputs, and the weights' gradient
PAIR_COST = costs.ADD_VALUE / 2  # per ordered pair of a query's documents, of which half are compared
WORK_PER_THREAD = 12_000  # nanoseconds of a step that are worth another thread


class Network(Derivable):
    """Layers in a row, under a loss. Its batch is `(X, targets)`; its parameters are float32.

    `fitness` and `gradient` work with any layers, your own included. `epochs` is the quick way to
    train, and needs the built-in ones.

    Parameters
    ----------
    layers : sequence of Layer
        They are copied.
    loss : Loss
    seed : int, default 0
        For the first parameters.
    parameters : array-like of shape (n_parameters,), optional
        Parameters to start from instead.

    Examples
    --------
    >>> from sdrml.optim import SGD, Dense, Network, SquaredError
    >>> network = Network([Dense(1, 1)], SquaredError())
    >>> network.batch = [[0], [1]], [1, 3]
    >>> SGD(0.5).minimize(network, 200).parameters.round(2).tolist()
    [2.0, 1.0]
    """

    def __init__(
        self, layers: Sequence[Layer], loss: Loss, seed: int = 0, parameters: np.ndarray | None = None
    ) -> None:
        self.layers, self.loss = [copy.copy(layer) for layer in layers], loss
        offsets = [0, *itertools.accumulate(layer.size for layer in self.layers)]
        check_fits(f"a network of {offsets[-1]:,} parameters", 16 * offsets[-1])
        for layer, offset in zip(self.layers, offsets, strict=False):
            layer.offset = offset
        if parameters is None:
            parameters, rng = np.empty(offsets[-1], np.float32), np.random.default_rng(seed)
            for layer in self.layers:
                layer.initialize(parameters, rng)
        elif np.shape(parameters) != (offsets[-1],):
            raise ValueError(f"these layers have {offsets[-1]} parameters, not {np.shape(parameters)}")
        super().__init__(np.asarray(parameters, np.float32))

    def predict(self, X: Any) -> np.ndarray:
        """The last layer's outputs.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_outputs)

        Examples
        --------
        >>> from sdrml.optim import Dense, Network, SquaredError
        >>> Network([Dense(1, 1)], SquaredError(), parameters=[2, 1]).predict([[3]]).tolist()
        [[7.0]]
        """
        return self._forward(X)[-1]

    def calculate_fitness(self) -> float:
        return self._evaluate()[1]

    def calculate_gradient(self) -> np.ndarray:
        values, _, deltas = self._evaluate()
        gradient = np.empty_like(self.parameters)
        for i, layer in reversed(list(enumerate(self.layers))):
            deltas = layer.backward(self.parameters, values[i], values[i + 1], deltas, gradient)
        return gradient

    @property
    def shape(self) -> Shape:
        """The layers as the compiled code takes them."""
        return shape_of(self.layers)

    def epochs(
        self,
        optimizer: Optimizer,
        X: Any,
        targets: Any,
        n_epochs: int,
        *,
        batch_size: int = 32,
        dropout: float = 0.0,
        shuffle: bool = True,
        seed: Any = 0,
        subset: np.ndarray | None = None,
        sample_weight: np.ndarray | None = None,
        n_threads: int | None = None,
        advance: Callable[[float], None] = lambda share: None,
    ) -> Iterator[tuple[float, float]]:
        """Train in compiled code, an epoch at a time.

        Parameters
        ----------
        optimizer : Optimizer
            Its schedule runs over all the epochs.
        X : array-like or sparse matrix of shape (n_samples, n_features)
        targets : object
            As the loss takes them.
        n_epochs : int
        batch_size : int, default 32
            Samples, or queries, per step.
        dropout : float, default 0.0
            The share of hidden units that is silenced.
        shuffle : bool, default True
        seed : int, default 0
            For the order and the dropout.
        subset : ndarray of shape (n_chosen,), optional
            The positions of the samples to train on. By default all are used.
        sample_weight : ndarray of shape (n_samples,), optional
            A factor on each sample's loss.
        n_threads : int or None, default None
            None uses every core. The result does not depend on it.
        advance : callable, optional
            It is told each share of an epoch that is done.

        Returns
        -------
        iterator of (float, float)
            Each epoch's mean loss and accuracy, as they were during it.

        Examples
        --------
        >>> from sdrml.optim import SGD, Dense, Network, SquaredError
        >>> network = Network([Dense(1, 1)], SquaredError())
        >>> losses = [loss for loss, _ in network.epochs(SGD(0.5), [[0], [1]], [1, 3], 200)]
        >>> losses[-1] < 1e-6
        True
        """
        rows, shape = X if isinstance(X, Rows) else Rows(as_matrix(X, n_threads)), self.shape
        loss, rng = self.loss.bind(targets, shape[-1][1]), np.random.default_rng(seed)
        if (rows.n_rows, rows.n_features) != (loss.n_rows, shape[0][0]):
            raise ValueError(f"X has shape {(rows.n_rows, rows.n_features)}, not {(loss.n_rows, shape[0][0])}")
        if sample_weight is not None:
            loss.weigh(_checked_weights(sample_weight))
        units = sample_order(loss.n_groups, None) if subset is None else np.asarray(subset, np.int64)
        batch_size = min(check_int("batch_size", batch_size, 1), len(units))
        n_steps, sizes = math.ceil(len(units) / batch_size), loss.group_sizes()
        group_cost = PRODUCTS_PER_STEP * _row_cost(shape, rows) * sizes.mean() + np.mean(sizes**2.0) * PAIR_COST
        step_work = batch_size * group_cost
        n_parts = int(min(thread_count(n_threads), step_work // WORK_PER_THREAD or 1)) if batch_size > 2 else 1
        most_rows = int(np.sort(sizes)[-batch_size:].sum()) if sizes.max() > 1 else batch_size
        state, dropout = optimizer.state_for(self.parameters), check_real("dropout", dropout, 0, 0.99)
        trainer = Trainer(
            shape, self.parameters, rows, loss, optimizer.rule, state, batch_size, most_rows, dropout, n_parts
        )
        for epoch in range(check_int("epochs", n_epochs, 1)):
            order, team = rng.permutation(units) if shuffle else units, Team()
            rates = optimizer.rates((epoch + np.arange(n_steps) / n_steps) / n_epochs)
            totals, dropout_seed = np.zeros(2), int(rng.integers(2**32))
            with helpers(team.serve, n_parts - 1, team.dismiss):
                for steps in slices(n_steps, step_work + len(self.parameters) * costs.ADD_VALUE):
                    some = order[steps.start * batch_size : steps.stop * batch_size]
                    totals += trainer.run(team, some, rates[steps], optimizer.n_steps, dropout_seed)
                    optimizer.n_steps += steps.stop - steps.start
                    advance(len(some) / len(units))
                    if not math.isfinite(totals[0]):
                        break
            mean_loss, accuracy = (totals / len(units)).tolist()
            if not (math.isfinite(mean_loss) and np.abs(self.parameters).max() < 1e15):
                raise optimizer.diverged(f"the loss or the weights overflowed in epoch {epoch + 1}")
            optimizer.history.append(mean_loss)
            yield mean_loss, accuracy

    def _forward(self, X: Any) -> list[np.ndarray]:
        values = [to_float32(as_matrix(X, 1), 1)]
        for layer in self.layers:
            values.append(layer.forward(self.parameters, values[-1]))
        return values

    def _evaluate(self) -> tuple[list[np.ndarray], float, np.ndarray]:
        """Every layer's inputs and outputs, the loss, and its derivative; shared by fitness and gradient."""

        def calculate() -> tuple[list[np.ndarray], float, np.ndarray]:
            if self.batch is None:
                raise ValueError("this network has no data yet; set network.batch = X, targets")
            values = self._forward(self.batch[0])
            outputs = np.ascontiguousarray(values[-1], np.float32)
            loss, deltas = self.loss.bind(self.batch[1], outputs.shape[1]), np.zeros_like(outputs)
            if loss.n_rows != len(outputs):
                raise ValueError(f"the batch has {len(outputs)} rows, but {loss.n_rows} targets")
            return values, loss.evaluate(outputs, deltas), deltas

        result: tuple[list[np.ndarray], float, np.ndarray] = self._cached("forward", calculate)
        return result


def shape_of(layers: Sequence[Layer]) -> Shape:
    shape: list[tuple[int, int, int]] = []
    for layer in layers:
        follows_bare_dense = bool(shape) and shape[-1][2] == Identity.kind
        if type(layer) is Dense:
            shape.append((layer.n_in, layer.n_out, Identity.kind))
        elif isinstance(layer, Activation) and type(layer) in ACTIVATIONS.values() and follows_bare_dense:
            shape[-1] = (*shape[-1][:2], layer.kind)
        else:
            raise ValueError("compiled training takes Dense layers, each with at most one built-in activation")
    return tuple(shape)


def outputs_of(shape: Shape, parameters: np.ndarray, rows: Rows, n_threads: int | None) -> np.ndarray:
    """The compiled forward pass of a network with this `shape`."""
    out = np.empty((rows.n_rows, shape[-1][1]), np.float32)

    if len(out) == 1:
        finite = Stack(shape, parameters, rows, 1).predict(0, out)
    else:
        chunk = partial(_predict_some, shape, parameters, rows, out)
        finite = all(map_chunks(chunk, len(out), _row_cost(shape, rows), n_threads))
    if not finite:
        row = np.isfinite(out).all(axis=1).argmin()
        raise RowError("X", row, "is so far outside the training data that the network overflows float32")
    return out


def _checked_weights(sample_weight: Any) -> np.ndarray:
    weights = np.array(sample_weight, np.float32)
    if weights.ndim != 1 or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must be a flat list of finite numbers, each 0 or more")
    return weights


def _predict_some(shape: Shape, parameters: np.ndarray, rows: Rows, out: np.ndarray, start: int, stop: int) -> bool:
    return Stack(shape, parameters, rows, min(stop - start, PREDICT_ROWS)).predict(start, out[start:stop])


def _row_cost(shape: Shape, rows: Rows) -> float:
    return (rows.longest * shape[0][1] + sum(n_in * n_out for n_in, n_out, _ in shape[1:])) * costs.MULTIPLY_ADD
