"""The base of every object that threads may share, and the marks for its methods."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from sdrml._core.locks import ReadWriteLock

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner", bound="Shared")


class Shared:
    """An object with one lock, which also guards all of its internal parts."""

    __slots__ = ("__dict__", "__weakref__", "_before_writing", "_lock")
    _lock: ReadWriteLock
    _before_writing: Callable[[Any], None] | None  # if set, it makes the object writable or refuses the write

    def __new__(cls, *args: Any, **options: Any) -> Self:
        self = super().__new__(cls)
        self._lock = ReadWriteLock()
        self._before_writing = None
        return self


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
        if (prepare := self._before_writing) is not None:
            prepare(self)
        return self._lock.write(method, self, *args, **options)

    return locked


def while_unchanged(objects: list[Shared], task: Callable[[], T]) -> T:
    """Return `task()`, run while no thread writes to any of the objects."""
    if not objects:
        return task()
    return objects[0]._lock.read(while_unchanged, objects[1:], task)
