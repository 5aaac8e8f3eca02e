"""Test problems, a gradient checker, and a comparison of optimizers."""

import copy
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.files import StrPath
from sdrml._core.terminal import table
from sdrml.optim.optimizers import SGD, Adam, DivergenceError, Optimizer, RMSProp
from sdrml.optim.solution import Derivable


class Sphere(Derivable):
    """A test problem: a round bowl, with its minimum 0 at the origin.

    The fitness is the sum of x^2.

    Parameters
    ----------
    parameters : array-like of shape (n_parameters,)
        The starting point, which is copied.
    batch : object, optional
        It is not used.

    Examples
    --------
    >>> from sdrml.optim import Sphere
    >>> round(Sphere([3, 4]).fitness(), 6)
    25.0
    """

    def calculate_fitness(self) -> float:
        return float(np.sum(self.parameters**2))

    def calculate_gradient(self) -> np.ndarray:
        return 2 * self.parameters


class Rosenbrock(Derivable):
    """A test problem: a bent valley, with its minimum 0 at all ones.

    The fitness is the sum of 100 (x[i + 1] - x[i]^2)^2 + (1 - x[i])^2.

    Parameters
    ----------
    parameters : array-like of shape (n_parameters,)
        The starting point, which is copied.
    batch : object, optional
        It is not used.

    Examples
    --------
    >>> from sdrml.optim import Rosenbrock
    >>> round(Rosenbrock([0, 0]).fitness(), 6)
    1.0
    """

    def calculate_fitness(self) -> float:
        x = self.parameters
        return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))

    def calculate_gradient(self) -> np.ndarray:
        x = self.parameters
        bend = 200 * (x[1:] - x[:-1] ** 2)
        return np.append(-2 * x[:-1] * bend - 2 * (1 - x[:-1]), 0) + np.append(0, bend)


class Rastrigin(Derivable):
    """A test problem: a grid of local minima, with the lowest, 0, at the origin.

    The fitness is the sum of x^2 + 10 (1 - cos 2 pi x).

    Parameters
    ----------
    parameters : array-like of shape (n_parameters,)
        The starting point, which is copied.
    batch : object, optional
        It is not used.

    Examples
    --------
    >>> from sdrml.optim import Rastrigin
    >>> round(Rastrigin([1, 0]).fitness(), 6)
    1.0
    """

    def calculate_fitness(self) -> float:
        return float(np.sum(self.parameters**2 + 10 * (1 - np.cos(2 * np.pi * self.parameters))))

    def calculate_gradient(self) -> np.ndarray:
        return 2 * self.parameters + 20 * np.pi * np.sin(2 * np.pi * self.parameters)


class Ackley(Derivable):
    """A test problem: a rippled funnel, with its minimum 0 at the origin.

    The fitness is 20 (1 - exp(-0.2 r)) + e - exp(mean cos 2 pi x), where r is the root mean square of x.

    Parameters
    ----------
    parameters : array-like of shape (n_parameters,)
        The starting point, which is copied.
    batch : object, optional
        It is not used.

    Examples
    --------
    >>> from sdrml.optim import Ackley
    >>> round(Ackley([0, 0]).fitness(), 6)
    0.0
    """

    def calculate_fitness(self) -> float:
        x = self.parameters
        return float(-20 * np.expm1(-0.2 * np.sqrt(np.mean(x**2))) + np.e - np.exp(np.mean(np.cos(2 * np.pi * x))))

    def calculate_gradient(self) -> np.ndarray:
        x = self.parameters
        rms = np.sqrt(np.mean(x**2))
        funnel = 4 * np.exp(-0.2 * rms) * x / (rms or 1)
        return (funnel + 2 * np.pi * np.exp(np.mean(np.cos(2 * np.pi * x))) * np.sin(2 * np.pi * x)) / len(x)


def check_gradient(solution: Derivable, step: float | None = None, max_checks: int = 500) -> float:
    """Compare a gradient with central differences.

    Parameters
    ----------
    solution : Derivable
        It is not changed.
    step : float, optional
        The relative size of the differences. By default 1e-3 in float32 and 1e-6 in float64.
    max_checks : int, default 500
        At most this many parameters are tried.

    Returns
    -------
    float
        The relative error. A right gradient gives under 1e-6 in float64, and under about 1e-2 in float32.

    Examples
    --------
    >>> from sdrml.optim import Rosenbrock, check_gradient
    >>> check_gradient(Rosenbrock([-1.2, 1.0])) < 1e-6
    True
    """
    probe = copy.deepcopy(solution)
    x = probe.parameters
    step = step or (1e-3 if x.dtype == np.float32 else 1e-6)
    places = np.random.default_rng(0).permutation(len(x))[:max_checks]
    claimed, measured = probe.gradient()[places].astype(np.float64), np.empty(len(places))
    for i, place in enumerate(places):
        centre, ends = x[place], []
        for sign in (1, -1):
            x[place] = centre + sign * step * max(abs(centre), 1)
            ends.append((probe.fitness(), float(x[place])))
        x[place] = centre
        measured[i] = (ends[0][0] - ends[1][0]) / (ends[0][1] - ends[1][1])
    return float(np.linalg.norm(claimed - measured) / np.linalg.norm([claimed, measured], axis=1).max(initial=1e-12))


class Run(NamedTuple):
    history: list[float]  # the fitness at the start and after each step
    seconds: float
    diverged: bool


class Comparison(dict[str, Run]):
    """Each optimizer's run by its name, as `compare` returns them. It prints as a table.

    A run has the `history` of the fitness, its `seconds`, and whether it `diverged`.

    Examples
    --------
    >>> from sdrml.optim import SGD, Sphere, compare
    >>> runs = compare(Sphere([8]), {"plain": SGD(0.25)}, steps=2)
    >>> runs["plain"].diverged
    False
    """

    def __str__(self) -> str:
        rows = [
            [
                name,
                "diverged" if run.diverged else f"{run.history[-1]:.4g}",
                f"{min(run.history):.4g}",
                f"{run.seconds:.3f}",
            ]
            for name, run in self.items()
        ]
        return table(["optimizer", "final fitness", "best fitness", "seconds"], rows)

    def plot(self, path: StrPath | None = None) -> Any:
        """Draw the fitness by step.

        Parameters
        ----------
        path : str or path, optional
            Where to save the picture.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from sdrml.optim import SGD, Sphere, compare
        >>> runs = compare(Sphere([8]), {"plain": SGD(0.25)}, steps=2)
        >>> figure = runs.plot("runs.png")
        """
        from sdrml.plots import plot_curves

        curves = {name: run.history for name, run in self.items()}
        positive = all(min(history) >= 0 for history in curves.values())
        return plot_curves(curves, path, xlabel="step", ylabel="fitness", first=0, log_y=positive)


def compare(
    problem: Derivable,
    optimizers: Iterable[Optimizer] | Mapping[str, Optimizer] | None = None,
    steps: int = 1000,
    plot: StrPath | None = None,
) -> Comparison:
    """Run a fresh copy of each optimizer from the problem's present point.

    Parameters
    ----------
    problem : Derivable
        It is not changed.
    optimizers : iterable or dict of Optimizer, optional
        By default SGD with and without momentum, RMSProp and Adam.
    steps : int, default 1000
        For each optimizer.
    plot : str or path, optional
        Where to save a picture.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sdrml.optim import SGD, Sphere, compare
    >>> runs = compare(Sphere([8]), {"plain": SGD(0.25)}, steps=2)
    >>> runs["plain"].history
    [64.0, 16.0, 4.0]
    """
    if optimizers is None:
        optimizers = [SGD(0.001), SGD(0.001, 0.9), RMSProp(0.01), Adam(0.05)]
    if not isinstance(optimizers, Mapping):
        optimizers = {f"{i}. {optimizer!r}": optimizer for i, optimizer in enumerate(optimizers, 1)}
    result = Comparison()
    for name, original in optimizers.items():
        optimizer, solution, start = copy.deepcopy(original), copy.deepcopy(problem), time.perf_counter()
        optimizer.reset()
        try:
            last = [optimizer.minimize(solution, steps).fitness()]
        except DivergenceError:
            last = []
        result[name] = Run(optimizer.history + last or [np.inf], time.perf_counter() - start, diverged=not last)
    if plot is not None:
        result.plot(plot)
    return result
