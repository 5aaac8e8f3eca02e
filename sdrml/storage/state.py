"""Read an object's state entry by entry, checking each on the way."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sdrml._core.buffers import aligned_copy, is_own_buffer, read_only_view
from sdrml._core.checks import check_choice, check_int, check_real
from sdrml._core.matrix import Matrix, readable

Shape = tuple[int | None, ...]  # None allows any length on that axis


class State:
    """The named entries that an object wrote, as its `_restore` method reads them.

    Arrays that are read-only or lie in somebody else's file are *borrowed*: they are used where they are and never
    written to. With `own_arrays` they are copied like all others.
    """

    def __init__(self, entries: Any, path: str, own_arrays: bool = False) -> None:
        if not isinstance(entries, dict):
            raise TypeError(f"{path} must be a dict of named entries, not a {type(entries).__name__}")
        self._unread = dict(entries)
        self._path = path
        self._own_arrays = own_arrays
        self._parts: list[State] = []
        self._has_borrowed = False

    @property
    def has_borrowed(self) -> bool:
        return self._has_borrowed or any(part.has_borrowed for part in self._parts)

    def check(self, holds: Any, fault: str) -> None:
        """For what must hold between entries."""
        if not holds:
            raise ValueError(f"{self._path}: {fault}")

    def check_all_read(self) -> None:
        self.check(not self._unread, f"it has entries that this release does not know: {list(self._unread)}")
        for part in self._parts:
            part.check_all_read()

    def has(self, name: str) -> bool:
        """Whether an optional entry is there. One that is left out or None is not, and needs no reading."""
        if self._unread.get(name) is None:
            self._unread.pop(name, None)
        return name in self._unread

    def value(self, name: str, kind: Any = object) -> Any:
        """An entry of a given type, or union of types."""
        self.check(name in self._unread, f"the entry {name!r} is missing")
        value = self._unread.pop(name)
        self.check(isinstance(value, kind), f"{name} cannot be a {type(value).__name__}")
        return value

    def integer(self, name: str, low: int = 0, high: float = math.inf) -> int:
        return check_int(f"{self._path}.{name}", self.value(name), low, high)

    def real(self, name: str, low: float = -math.inf, high: float = math.inf, ends: str = "[]") -> float:
        return check_real(f"{self._path}.{name}", self.value(name), low, high, ends)

    def choice(self, name: str, choices: Collection[str]) -> str:
        return check_choice(f"{self._path}.{name}", self.value(name), choices)

    def items(self, name: str, kind: Any) -> list[Any]:
        """A list whose items all have a given type."""
        items = list(self.value(name, list))
        self.check(all(isinstance(item, kind) for item in items), f"{name} holds an item of the wrong type")
        return items

    def curves(self, name: str) -> dict[str, list[float]]:
        """Named lists of numbers, such as a model's history."""
        part = self.part(name)
        return {curve: part.items(curve, int | float) for curve in list(part._unread)}

    def part(self, name: str) -> "State":
        """A group of entries."""
        self._parts.append(State(self.value(name), f"{self._path}.{name}", self._own_arrays))
        return self._parts[-1]

    def parts(self, name: str) -> list["State"]:
        """A list of groups of entries."""
        listed = enumerate(self.value(name, list))
        parts = [State(entries, f"{self._path}.{name}.{i}", self._own_arrays) for i, entries in listed]
        self._parts += parts
        return parts

    def tensor(self, name: str, dtype: DTypeLike | list[DTypeLike], shape: Shape) -> np.ndarray:
        """An array of a given dtype, or of one of a list of them, laid out for the kernels."""
        array = self.value(name, np.ndarray)
        allowed = [np.dtype(each) for each in (dtype if isinstance(dtype, list) else [dtype])]
        self.check(array.dtype in allowed, f"{name} has dtype {array.dtype}, not {' or '.join(map(str, allowed))}")
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        self.check(fits, f"{name} has shape {array.shape}, not {shape}")
        return self._adopt(array)

    def optional_tensor(self, name: str, dtype: DTypeLike | list[DTypeLike], shape: Shape) -> np.ndarray | None:
        return self.tensor(name, dtype, shape) if self.has(name) else None

    def indices(self, name: str, dtype: DTypeLike, shape: Shape, stop: int, low: int = 0) -> np.ndarray:
        """A tensor whose values all lie in low..stop - 1."""
        array = self.tensor(name, dtype, shape)
        within = not array.size or (low <= array.min() and array.max() < stop)
        self.check(within, f"{name} has a value outside {low}..{stop - 1}")
        return array

    def matrix(self, name: str, n_features: int) -> Matrix:
        """Samples, dense or CSR, which their owner keeps and never writes to."""
        matrix = self.value(name)
        self.check(getattr(matrix, "shape", ())[1:] == (n_features,), f"{name} must have {n_features} columns")
        return readable(matrix)

    def _adopt(self, array: np.ndarray) -> np.ndarray:
        if is_own_buffer(array):
            return array
        foreign = isinstance(array, np.memmap) or not array.flags.writeable
        if foreign and array.flags.c_contiguous and array.flags.aligned and not self._own_arrays:
            self._has_borrowed = True
            return read_only_view(array)
        return aligned_copy(array, n_threads=None)
