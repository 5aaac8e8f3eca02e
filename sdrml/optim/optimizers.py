"""SGD, Adam and RMSProp. The arithmetic is in `sdrml_ext/update.pxd`."""

import itertools
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np

from sdrml._core.buffers import aligned_zeros, kernel_ready
from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.threads import map_chunks, uninterrupted
from sdrml.optim.solution import Derivable
from sdrml.storage.persistent import Persistent, writes
from sdrml_ext import update

# Each maps the share of the run that is done to a factor on the learning rate.
SCHEDULES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "constant": np.ones_like,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + np.cos(np.pi * done)) / 2,
}
Schedule = str | Callable[[float], float]


class DivergenceError(ArithmeticError, ValueError):
    """Training ran away to huge or undefined values."""


class Optimizer(Persistent):
    """Minimises a Derivable. It keeps its state between calls, so use one per problem, or `reset` it.

    Parameters
    ----------
    learning_rate : the step size.
    weight_decay : each step first shrinks the parameters by learning_rate * weight_decay, as in AdamW.
    schedule : "constant", "linear", "cosine", or a function from the share of the run that is done
        to a factor on the learning rate.

    Attributes
    ----------
    history : the fitness before each step of `minimize` or `step`; a network's epoch adds its mean.
    """

    _state: np.ndarray | None

    def __init__(self, learning_rate: float, weight_decay: float, schedule: Schedule, **rule: float) -> None:
        self.learning_rate = check_real("learning_rate", learning_rate, 0, ends="()")
        self.schedule = schedule if callable(schedule) else check_choice("schedule", schedule, SCHEDULES)
        decay = check_real("weight_decay", weight_decay, 0)
        self.rule = {"weight_decay": decay, "beta1": 0.0, "beta2": 0.0, "epsilon": 0.0} | rule
        self.reset()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._state = None if self._state is None else kernel_ready(self._state)

    def __repr__(self) -> str:
        momentum = f", momentum={self.rule['beta1']}" if isinstance(self, SGD) and self.rule["beta1"] else ""
        return f"{type(self).__name__}(learning_rate={self.learning_rate}{momentum})"

    def reset(self) -> None:
        """Forget the momentum, the step count and the history."""
        self.history: list[float] = []
        self.n_steps = 0
        self._state = None

    def rates(self, done: np.ndarray) -> np.ndarray:
        """The learning rates at these shares of a run."""
        factor = np.vectorize(self.schedule, "d") if callable(self.schedule) else SCHEDULES[self.schedule]
        return np.asarray(self.learning_rate * factor(done), np.float64)

    def state_for(self, parameters: np.ndarray) -> np.ndarray:
        """The running mean and mean square of the gradient, as two rows."""
        if self._state is None:
            self._state = aligned_zeros((2, len(parameters)), parameters.dtype)
        if self._state.shape[1:] != parameters.shape or self._state.dtype != parameters.dtype:
            raise ValueError("this optimizer holds the state of another problem; call reset() or make a new one")
        return self._state

    def continued(self, state: np.ndarray) -> Self:
        """An optimizer that goes on from this one's step count, with another state."""
        other = type(self).__new__(type(self))
        vars(other).update(vars(self), history=[], _state=state)
        return other

    def diverged(self, what: str) -> DivergenceError:
        return DivergenceError(
            f"training diverged: {what}. Try a learning_rate below {self.learning_rate:g}, or scale the inputs"
        )

    @writes
    def step(self, solution: Derivable, learning_rate: float | None = None) -> None:
        """Move the parameters once. If they would not stay finite, they stay as they are and an error is raised."""
        parameters, state = solution.parameters, self.state_for(solution.parameters)
        with np.errstate(over="ignore", invalid="ignore"):
            fitness, gradient = solution.fitness(), solution.gradient()
        rate = self.learning_rate if learning_rate is None else learning_rate

        def take(trial: bool) -> bool:
            chunk = partial(update.take_step, self.rule, rate, self.n_steps + 1, gradient, parameters, state, trial)
            return all(map_chunks(chunk, len(parameters), 0.5, None))

        if not (math.isfinite(fitness) and take(trial=True)):
            raise self.diverged(f"the fitness is {fitness:g} at step {self.n_steps + 1}")
        with uninterrupted():
            take(trial=False)
            self.n_steps += 1
            self.history.append(fitness)

    @writes
    def minimize(self, solution: Derivable, steps: int = 1000, batches: Iterable[Any] | None = None) -> Derivable:
        """Take `steps` steps in place, over which the schedule runs. Each takes the next of `batches`, in a cycle."""
        rates = self.rates(np.arange(check_int("steps", steps, 0)) / max(steps, 1))
        for rate, batch in zip(rates, itertools.cycle([None] if batches is None else batches), strict=False):
            if batches is not None:
                solution.batch = batch
            self.step(solution, rate)
        return solution


class SGD(Optimizer):
    """v = momentum * v + g, and a step along v; with `nesterov`, along g + momentum * v."""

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


class RMSProp(Optimizer):
    """s = decay * s + (1 - decay) * g^2, and a step along g / (sqrt(s) + epsilon)."""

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


class Adam(Optimizer):
    """Kingma and Ba's rule: a step along m / (sqrt(v) + epsilon), for bias-corrected means of g and g^2."""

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
