"""The base of every object that can be saved, and shared between threads."""

import copy
import functools
import os
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import numpy as np

from sdrml._core.locks import ReadWriteLock

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner", bound="Persistent")


class Persistent:
    """Its state is its `__dict__`, whose names are part of the file format. The lock lives outside it."""

    __slots__ = ("__dict__", "__weakref__", "_lock", "_read_only")
    _lock: ReadWriteLock
    _read_only: bool

    def __new__(cls, *args: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._lock = ReadWriteLock()
        self._read_only = False
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Snapshot(self, {id(self): self}).__reduce__()

    def __copy__(self) -> Self:
        """A shallow copy would share tables under another lock, so every copy is deep."""
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = type(self).__new__(type(self))
        other.__setstate__(self._lock.read(lambda: copy.deepcopy(self.__getstate__(), memo)))
        return other

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `sdrml.load` opens. If the save fails, an older file at `path` stays whole."""
        from sdrml.storage import save

        save(self, path)

    def _check_writable(self) -> None:
        if self._read_only:
            raise ValueError(f"this {type(self).__name__} is read-only; load it with mmap=False to change it")


class _Snapshot:
    """An object as it is now. Pickle reads the arrays later, with no lock held, so it gets copies.

    `seen` gives what stands for each object that was met before, so that sharing and cycles survive.
    """

    def __init__(self, owner: Persistent, seen: dict[int, Any]) -> None:
        seen.setdefault(id(owner), self)
        self.kind = type(owner)
        self.state = owner._lock.read(lambda: _detached(owner.__getstate__(), seen))

    def __reduce__(self) -> tuple[Any, ...]:
        return Persistent.__new__, (self.kind,), self.state


def _detached(value: Any, seen: dict[int, Any]) -> Any:
    if isinstance(value, Persistent):
        return seen[id(value)] if id(value) in seen else _Snapshot(value, seen)
    if type(value) in (list, tuple):
        return type(value)(_detached(item, seen) for item in value)
    if type(value) is dict:
        return {name: _detached(item, seen) for name, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) and value.flags.writeable else value


def reads(method: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Mark a method that may run beside other readers, but not beside a writer."""

    @functools.wraps(method)
    def locked(self: Owner, /, *args: P.args, **options: P.kwargs) -> T:
        return self._lock.read(method, self, *args, **options)

    return locked


def writes(method: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Mark a method that changes the object, and so runs alone."""

    @functools.wraps(method)
    def locked(self: Owner, /, *args: P.args, **options: P.kwargs) -> T:
        self._check_writable()
        return self._lock.write(method, self, *args, **options)

    return locked
