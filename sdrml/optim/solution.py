"""A point in parameter space that knows its fitness and gradient, and computes each only when it must."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from sdrml._core.buffers import aligned_copy
from sdrml_ext.update import same_bytes


class Solution(ABC):
    """A flat vector of parameters, and a fitness to be minimised. Subclasses write `calculate_fitness`.

    The fitness may depend on `parameters`, which may be edited in place, and on `batch`. A cached
    value is compared with the parameters that it came from, so it is never stale.

    Parameters
    ----------
    parameters : array-like of shape (n_parameters,)
        The starting point, which is copied.
    batch : object, optional
        The data that the fitness is computed on.

    Examples
    --------
    >>> from sdrml.optim import Solution
    >>> class Distance(Solution):
    ...     def calculate_fitness(self):
    ...         return abs(self.parameters - self.batch).sum()
    >>> Distance([1, 2], batch=5).fitness()
    7.0
    """

    _cached_for = b""  # the parameters that the cache's values came from

    def __init__(self, parameters: Any, batch: Any = None) -> None:
        values = np.asarray(parameters)
        if values.ndim != 1 or not len(values):
            raise ValueError(f"parameters must be a flat vector with some values, but they have shape {values.shape}")
        self._parameters = aligned_copy(values, np.float32 if values.dtype == np.float32 else np.float64)
        self.batch = batch

    @property
    def parameters(self) -> np.ndarray:
        """The vector: float32 if it was given so, else float64. Assigning to it copies into it."""
        return self._parameters

    @parameters.setter
    def parameters(self, values: Any) -> None:
        if np.shape(values) != self._parameters.shape:
            raise ValueError(f"parameters have shape {self._parameters.shape}, not {np.shape(values)}")
        self._parameters[:] = values

    @property
    def batch(self) -> Any:
        """The data that the fitness is computed on: a read-only copy of what was assigned."""
        return self._batch

    @batch.setter
    def batch(self, batch: Any) -> None:
        self._batch = _frozen(batch)
        self._cache: dict[str, Any] = {}

    @abstractmethod
    def calculate_fitness(self) -> float:
        """Compute the fitness of `self.parameters` on `self.batch`. Subclasses write this, and callers use `fitness`.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> from sdrml.optim import Sphere
        >>> Sphere([3, 4]).calculate_fitness()
        25.0
        """

    def fitness(self) -> float:
        """The fitness, computed only if the parameters or the batch have changed.

        Returns
        -------
        float

        Examples
        --------
        >>> from sdrml.optim import Sphere
        >>> Sphere([3, 4]).fitness()
        25.0
        """
        return float(self._cached("fitness", self.calculate_fitness))

    def __getstate__(self) -> dict[str, Any]:
        """The attributes without the cache, and with the batch as plain containers."""
        kept = {name: value for name, value in vars(self).items() if name not in ("_cache", "_cached_for")}
        return kept | {"_batch": _thawed(self._batch)}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _cached_for=b"")
        self._parameters, self.batch = aligned_copy(self._parameters), _thawed(self._batch)

    def _cached(self, name: str, calculate: Callable[[], Any]) -> Any:
        if not same_bytes(self._cached_for, self._parameters.view(np.uint8)):
            self._cache, self._cached_for = {}, self._parameters.tobytes()
        cache = self._cache  # `calculate` may try other parameters, and so replace it
        if name not in cache:
            cache[name] = calculate()
        return cache[name]


class Derivable(Solution):
    """A Solution with a gradient. Subclasses also write `calculate_gradient`.

    Parameters
    ----------
    parameters : array-like of shape (n_parameters,)
        The starting point, which is copied.
    batch : object, optional
        The data that the fitness is computed on.

    Examples
    --------
    >>> from sdrml.optim import Derivable
    >>> class Bowl(Derivable):
    ...     def calculate_fitness(self):
    ...         return self.parameters @ self.parameters
    ...     def calculate_gradient(self):
    ...         return 2 * self.parameters
    >>> Bowl([1, 2]).gradient().tolist()
    [2.0, 4.0]
    """

    @abstractmethod
    def calculate_gradient(self) -> Any:
        """Compute the derivative of the fitness by each parameter. Subclasses write this, and callers use `gradient`.

        Returns
        -------
        array-like of shape (n_parameters,)

        Examples
        --------
        >>> from sdrml.optim import Sphere
        >>> Sphere([3, 4]).calculate_gradient().tolist()
        [6.0, 8.0]
        """

    def gradient(self) -> np.ndarray:
        """The gradient, computed only if the parameters or the batch have changed.

        Returns
        -------
        ndarray of shape (n_parameters,)
            It is read-only.

        Examples
        --------
        >>> from sdrml.optim import Sphere
        >>> Sphere([3, 4]).gradient().tolist()
        [6.0, 8.0]
        """
        view: np.ndarray = self._cached("gradient", self._checked_gradient).view()
        view.flags.writeable = False
        return view

    def before_moving(self) -> tuple[float, np.ndarray]:
        """The fitness and the gradient, for an optimizer that is about to change the parameters.

        They would be out of date at once, so unless the cache is in use they are neither copied nor kept.

        Returns
        -------
        fitness : float
        gradient : ndarray of shape (n_parameters,)
            To be used at once, and not written to.

        Examples
        --------
        >>> from sdrml.optim import Sphere
        >>> Sphere([3, 4]).before_moving()
        (25.0, array([6., 8.]))
        """
        is_overridden = type(self).fitness is not Solution.fitness or type(self).gradient is not Derivable.gradient
        if is_overridden or (self._cache and same_bytes(self._cached_for, self._parameters.view(np.uint8))):
            return self.fitness(), self.gradient()
        fitness = float(self.calculate_fitness())
        gradient = self._checked(np.ascontiguousarray(self.calculate_gradient(), self._parameters.dtype))
        return fitness, gradient.copy() if np.may_share_memory(gradient, self._parameters) else gradient

    def _checked_gradient(self) -> np.ndarray:
        return self._checked(np.array(self.calculate_gradient(), self._parameters.dtype))

    def _checked(self, gradient: np.ndarray) -> np.ndarray:
        if gradient.shape != self._parameters.shape:
            raise ValueError(f"calculate_gradient returned shape {gradient.shape}, not {self._parameters.shape}")
        return gradient


def _frozen(batch: Any) -> Any:
    """A copy that later edits of the original cannot reach, and whose own arrays cannot be edited."""
    if isinstance(batch, tuple | list) and not hasattr(batch, "_fields"):
        return tuple(map(_frozen, batch))
    if isinstance(batch, dict):
        return _FrozenDict({key: _frozen(value) for key, value in batch.items()})
    batch = copy.deepcopy(batch)
    array = batch.data if hasattr(batch, "nnz") else batch
    if isinstance(array, np.ndarray):
        array.flags.writeable = False
    return batch


def _thawed(batch: Any) -> Any:
    """A frozen batch with plain dicts again."""
    if type(batch) is tuple:
        return tuple(map(_thawed, batch))
    return {key: _thawed(value) for key, value in batch.items()} if isinstance(batch, _FrozenDict) else batch


class _FrozenDict(Mapping[Any, Any]):
    """A dict that cannot be edited. Pickles from release 0.2 name this class."""

    def __init__(self, items: dict[Any, Any]) -> None:
        self._items = items

    def __getitem__(self, key: Any) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
