"""SGD, Adam and RMSProp. The arithmetic is in `sdrml_ext/update.pxd`."""

import itertools
import math
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any, Self

import numpy as np

from sdrml._core.buffers import aligned_zeros
from sdrml._core.catalogue import public, public_base
from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.shared import writes
from sdrml._core.threads import helpers, slices, thread_count, uninterrupted
from sdrml.optim.solution import Derivable
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext import update
from sdrml_ext.team import Team

# Each maps the share of the run that is done to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
}
# The parameters that are worth a thread. Fewer lie in the caller's cache, with their gradient and moments, and moving
# them to another core and back for the next gradient can cost more than the whole step.
SHARE_BYTES = 8 << 20
STEP_COST = 5000  # of the smallest step, as `costs` has times
Schedule = str | Callable[[float], float]


class DivergenceError(ArithmeticError, ValueError):
    """Training ran away to huge or undefined values.

    Examples
    --------
    >>> from sdrml.optim import SGD, DivergenceError, Rosenbrock
    >>> try:
    ...     SGD(1.0).minimize(Rosenbrock([3, -3]))
    ... except DivergenceError as error:
    ...     print(error)
    training diverged: ...
    """


class Optimizer(Persistent):
    """Minimises a Derivable. It keeps its state between calls, so use one per problem, or `reset` it.

    Parameters
    ----------
    learning_rate : float
        The step size.
    weight_decay : float
        Each step first shrinks the parameters by learning_rate * weight_decay, as in AdamW.
    schedule : {"constant", "linear", "cosine"} or callable
        A callable maps the share of the run that is done to a factor on the learning rate.
    **rule : float
        The constants of the update rule, such as `beta1`. The subclasses set them.

    Attributes
    ----------
    history : list of float
        The fitness before each step of `minimize` or `step`. A network's epoch adds its mean.

    Examples
    --------
    >>> from sdrml.optim import Adam, Optimizer
    >>> isinstance(Adam(), Optimizer)
    True
    """

    rule: dict[str, float]  # the settings as the kernel takes them
    history: list[float]
    n_steps: int
    moments: np.ndarray | None  # the running mean and mean square of the gradient, as two rows

    def __init__(self, learning_rate: float, weight_decay: float, schedule: Schedule, **rule: float) -> None:
        self.learning_rate = check_real("learning_rate", learning_rate, 0, ends="()")
        self.schedule = schedule if callable(schedule) else check_choice("schedule", schedule, SCHEDULES)
        decay = check_real("weight_decay", weight_decay, 0)
        self.rule = {"weight_decay": decay, "beta1": 0.0, "beta2": 0.0, "epsilon": 0.0} | rule
        self.history, self.n_steps, self.moments = [], 0, None

    def _settings(self) -> dict[str, Any]:
        """The constructor's arguments that are particular to the update rule."""
        raise NotImplementedError

    def _state(self) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "schedule": self.schedule,
            "settings": {"weight_decay": self.rule["weight_decay"]} | self._settings(),
            "n_steps": self.n_steps,
            "history": np.array(self.history, np.float64),
            "moments": self.moments,
        }

    def _restore(self, state: State) -> None:
        checked = public_base(type(self))(schedule=state.value("schedule"), **state.value("settings", dict))
        self.rule, self.schedule = checked.rule, checked.schedule
        self.learning_rate, self.n_steps = state.real("learning_rate"), state.integer("n_steps")
        self.history = state.tensor("history", np.float64, (None,)).tolist()
        self.moments = state.optional_tensor("moments", [np.float32, np.float64], (2, None))

    def __repr__(self) -> str:
        momentum = f", momentum={self.rule['beta1']}" if isinstance(self, SGD) and self.rule["beta1"] else ""
        return f"{type(self).__name__}(learning_rate={self.learning_rate}{momentum})"

    @writes
    def reset(self) -> None:
        """Forget the momentum, the step count and the history.

        Examples
        --------
        >>> from sdrml.optim import SGD, Sphere
        >>> optimizer, point = SGD(0.25), Sphere([8])
        >>> optimizer.step(point)
        >>> optimizer.reset()
        >>> optimizer.history
        []
        """
        self.history = []
        self.n_steps = 0
        self.moments = None

    def rates(self, done: np.ndarray) -> np.ndarray:
        """The learning rates at these shares of a run.

        Parameters
        ----------
        done : ndarray of shape (n_steps,)
            How much of the run is done at each step, from 0 to 1.

        Returns
        -------
        ndarray of shape (n_steps,)

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml.optim import SGD
        >>> SGD(0.5, schedule="linear").rates(np.array([0, 0.5])).tolist()
        [0.5, 0.25]
        """
        factor = np.vectorize(self.schedule, "d") if callable(self.schedule) else SCHEDULES[self.schedule]
        return np.asarray(self.learning_rate * factor(done), np.float64)

    @writes
    def state_for(self, parameters: np.ndarray) -> np.ndarray:
        """The `moments`, ready for steps on these parameters to write to.

        Parameters
        ----------
        parameters : ndarray of shape (n_parameters,)

        Returns
        -------
        ndarray of shape (2, n_parameters)

        Examples
        --------
        >>> from sdrml.optim import SGD, Sphere
        >>> optimizer, point = SGD(0.25), Sphere([8])
        >>> optimizer.state_for(point.parameters).shape
        (2, 1)
        """
        if self.moments is None:
            self.moments = aligned_zeros((2, len(parameters)), parameters.dtype)
        if self.moments.shape[1:] != parameters.shape or self.moments.dtype != parameters.dtype:
            raise ValueError("this optimizer holds the state of another problem; call reset() or make a new one")
        return self.moments

    def continued(self, state: np.ndarray) -> Self:
        """An optimizer that goes on from this one's step count, with another state.

        Parameters
        ----------
        state : ndarray of shape (2, n_parameters)
            The new `moments`.

        Returns
        -------
        Optimizer

        Examples
        --------
        >>> from sdrml.optim import SGD, Sphere
        >>> optimizer, point = SGD(0.25), Sphere([8])
        >>> optimizer.step(point)
        >>> optimizer.continued(optimizer.moments.copy()).n_steps
        1
        """
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), history=[], moments=state)
        return other

    def diverged(self, what: str) -> DivergenceError:
        """The error to raise when training has run away.

        Parameters
        ----------
        what : str
            What was seen.

        Returns
        -------
        DivergenceError

        Examples
        --------
        >>> from sdrml.optim import SGD
        >>> print(SGD(0.5).diverged("the loss is inf"))
        training diverged: the loss is inf. Try a learning_rate below 0.5, or scale the inputs
        """
        return DivergenceError(
            f"training diverged: {what}. Try a learning_rate below {self.learning_rate:g}, or scale the inputs"
        )

    @writes
    def step(self, solution: Derivable, learning_rate: float | None = None) -> None:
        """Move the parameters once. If they would not stay finite, they stay as they are and an error is raised.

        Parameters
        ----------
        solution : Derivable
        learning_rate : float, optional
            Another rate, for this step alone.

        Examples
        --------
        >>> from sdrml.optim import SGD, Sphere
        >>> optimizer, point = SGD(0.25), Sphere([8])
        >>> optimizer.step(point)
        >>> point.parameters.tolist()
        [4.0]
        """
        parameters, state = solution.parameters, self.state_for(solution.parameters)
        with np.errstate(over="ignore", invalid="ignore"):
            fitness, gradient = solution.before_moving()
        rate = self.learning_rate if learning_rate is None else learning_rate
        n_shares = parameters.nbytes // SHARE_BYTES
        team, n_parts = Team(), min(thread_count(None), n_shares) if n_shares > 1 else 1
        arguments = self.rule, rate, self.n_steps + 1, gradient, parameters, state
        # Every part is done when `take_step` returns, so there is no need to wait until the helpers have left.
        helped = helpers(team.serve, n_parts - 1, team.dismiss, join=False) if n_parts > 1 else nullcontext()
        with uninterrupted(), helped:
            if not (math.isfinite(fitness) and update.take_step(team, n_parts, *arguments)):
                raise self.diverged(f"the fitness is {fitness:g} at step {self.n_steps + 1}")
            self.n_steps += 1
            self.history.append(fitness)

    @writes
    def minimize(self, solution: Derivable, steps: int = 1000, batches: Iterable[Any] | None = None) -> Derivable:
        """Take steps in place.

        Parameters
        ----------
        solution : Derivable
        steps : int, default 1000
            The schedule runs over them.
        batches : iterable, optional
            Each step takes the next of these as `solution.batch`, in a cycle.

        Returns
        -------
        Derivable
            `solution` itself.

        Examples
        --------
        >>> from sdrml.optim import SGD, Sphere
        >>> optimizer, point = SGD(0.25), Sphere([8])
        >>> optimizer.minimize(point, steps=3).parameters.tolist()
        [1.0]
        """
        runs = slices(check_int("steps", steps, 0), STEP_COST)  # so that a huge number of steps takes no memory
        rates = (rate for run in runs for rate in self.rates(np.arange(run.start, run.stop) / steps))
        for rate, batch in zip(rates, itertools.cycle([None] if batches is None else batches), strict=False):
            if batches is not None:
                solution.batch = batch
            self.step(solution, rate)
        return solution


@public("sdrml.optim")
class SGD(Optimizer):
    """Gradient descent, with optional momentum.

    For the gradient g it keeps the velocity v = momentum * v + g. It steps against v, or with `nesterov` against
    g + momentum * v.

    Parameters
    ----------
    learning_rate : float, default 0.01
        The step size.
    momentum : float, default 0.0
        From 0 to below 1.
    nesterov : bool, default False
        Whether to look a step ahead.
    weight_decay : float, default 0.0
        Each step first shrinks the parameters by learning_rate * weight_decay, as in AdamW.
    schedule : {"constant", "linear", "cosine"} or callable, default "constant"
        A callable maps the share of the run that is done to a factor on the learning rate.

    Examples
    --------
    >>> from sdrml.optim import SGD, Sphere
    >>> SGD(0.05, momentum=0.5).minimize(Sphere([3, 4]), steps=300).fitness() < 0.01
    True
    """

    def __init__(
        self,
        learning_rate: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        *,
        weight_decay: float = 0.0,
        schedule: Schedule = "constant",
    ) -> None:
        momentum = check_real("momentum", momentum, 0, 1, "[)")
        method = update.Method.PLAIN if not momentum else update.Method.NESTEROV if nesterov else update.Method.MOMENTUM
        super().__init__(learning_rate, weight_decay, schedule, method=int(method), beta1=momentum)

    def _settings(self) -> dict[str, Any]:
        return {"momentum": self.rule["beta1"], "nesterov": self.rule["method"] == update.Method.NESTEROV}


@public("sdrml.optim")
class RMSProp(Optimizer):
    """Gradient descent that divides each parameter's step by the recent size of its gradient.

    For the gradient g it keeps s = decay * s + (1 - decay) * g^2, and steps against g / (sqrt(s) + epsilon).

    Parameters
    ----------
    learning_rate : float, default 0.001
        The step size.
    decay : float, default 0.9
        The share of the gradient's mean square that is kept at each step.
    epsilon : float, default 1e-8
        Added to the divisor.
    weight_decay : float, default 0.0
        Each step first shrinks the parameters by learning_rate * weight_decay, as in AdamW.
    schedule : {"constant", "linear", "cosine"} or callable, default "constant"
        A callable maps the share of the run that is done to a factor on the learning rate.

    Examples
    --------
    >>> from sdrml.optim import RMSProp, Sphere
    >>> RMSProp(0.05).minimize(Sphere([3, 4]), steps=300).fitness() < 0.01
    True
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        decay: float = 0.9,
        epsilon: float = 1e-8,
        *,
        weight_decay: float = 0.0,
        schedule: Schedule = "constant",
    ) -> None:
        rule = {"beta2": check_real("decay", decay, 0, 1, "[)"), "epsilon": check_real("epsilon", epsilon, 1e-30)}
        super().__init__(learning_rate, weight_decay, schedule, method=int(update.Method.RMSPROP), **rule)

    def _settings(self) -> dict[str, Any]:
        return {"decay": self.rule["beta2"], "epsilon": self.rule["epsilon"]}


@public("sdrml.optim")
class Adam(Optimizer):
    """Kingma and Ba's Adam: gradient descent with momentum, and with a step size for each parameter.

    It steps against m / (sqrt(v) + epsilon), where m and v are bias-corrected running means of the gradient and of its
    square.

    Parameters
    ----------
    learning_rate : float, default 0.001
        The step size.
    beta1, beta2 : float, default 0.9 and 0.999
        The decays of the gradient's mean and of its mean square.
    epsilon : float, default 1e-8
        Added to the divisor.
    weight_decay : float, default 0.0
        Each step first shrinks the parameters by learning_rate * weight_decay, as in AdamW.
    schedule : {"constant", "linear", "cosine"} or callable, default "constant"
        A callable maps the share of the run that is done to a factor on the learning rate.

    Examples
    --------
    >>> from sdrml.optim import Adam, Sphere
    >>> Adam(0.1).minimize(Sphere([3, 4]), steps=300).fitness() < 0.01
    True
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        *,
        weight_decay: float = 0.0,
        schedule: Schedule = "constant",
    ) -> None:
        rule = {name: check_real(name, value, 0, 1, "[)") for name, value in {"beta1": beta1, "beta2": beta2}.items()}
        rule["epsilon"] = check_real("epsilon", epsilon, 1e-30)
        super().__init__(learning_rate, weight_decay, schedule, method=int(update.Method.ADAM), **rule)

    def _settings(self) -> dict[str, Any]:
        return {name: self.rule[name] for name in ("beta1", "beta2", "epsilon")}
