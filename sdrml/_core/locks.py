"""The lock that guards a shared object, also across a fork."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

FORK_PATIENCE = 5.0  # seconds; not for ever, since a writer may be waiting for the thread that forks

_locks: "weakref.WeakValueDictionary[int, ReadWriteLock]" = weakref.WeakValueDictionary()
_writers: dict["ReadWriteLock", int] = {}  # the writes in progress, an outer one before those inside it
_forking = threading.local()


class ReadWriteLock:
    """Many readers or one writer. A reader may read again, and a writer may read or write again.

    A writer holds the gate, also while it waits for readers to finish. Whoever waits for the gate holds
    the queue, or else a thread that writes in a loop would take the gate again before the waiter had woken.
    """

    def __init__(self) -> None:
        self.reset(threading.RLock())
        _locks[id(self)] = self

    def reset(self, gate: Any) -> None:
        self.gate, self._queue = gate, threading.RLock()
        self._readers: dict[int, Any] = {}

    def read(self, task: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Return `task(*args, **options)`, run while no other thread writes."""
        reader = threading.get_ident()
        if reader in self._readers:
            return task(*args, **options)
        busy = threading.Lock()
        try:
            with busy:
                if _writers.get(self, reader) != reader:
                    self._wait_in_turn()
                with self.gate:
                    self._readers[reader] = busy
                return task(*args, **options)
        finally:
            self._readers.pop(reader, None)

    def write(self, task: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Return `task(*args, **options)`, run alone."""
        nested = _writers.get(self) == (writer := threading.get_ident())
        if not nested:
            self._wait_in_turn()
        with self.gate:
            for busy in self._readers.copy().values():
                with busy:
                    pass
            try:
                _writers[self] = writer
                return task(*args, **options)
            finally:
                if not nested:
                    _writers.pop(self, None)

    def _wait_in_turn(self) -> None:
        with self._queue, self.gate:
            pass

    def take_gate(self, timeout: float) -> bool:
        """Wait in turn for the gate, which the caller must release."""
        if not self._queue.acquire(timeout=timeout / 2):
            return False
        try:
            return bool(self.gate.acquire(timeout=timeout / 2))
        finally:
            self._queue.release()


class _Shut:
    """The gate of an object that a child process got half changed."""

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            "this process was forked while another thread was changing this object, so its copy is half changed; "
            "fork once that call has returned, or use multiprocessing's spawn method"
        )

    def __exit__(self, *exception: object) -> None:
        pass


def _all_locks() -> list[ReadWriteLock]:
    return [lock for reference in _locks.valuerefs() if (lock := reference())]


def _pause_writers() -> None:
    """Take every gate. While waiting for one, give back the idle ones, since its writer may need them.

    Those that were waited for are kept for a while, or two busy writers would never both be caught at rest.
    """
    deadline, _forking.gates, n_kept = time.monotonic() + FORK_PATIENCE, [], 0
    while (busy := _take_free_gates()) and (left := deadline - time.monotonic()) > 0:
        _resume_writers(n_kept)
        if busy[0].take_gate(min(left, FORK_PATIENCE / 2)):
            _forking.gates.append(busy[0].gate)
        else:
            _resume_writers()
        n_kept = len(_forking.gates)


def _take_free_gates() -> list[ReadWriteLock]:
    """Returns the other locks, those of outer writes first."""
    busy = []
    for lock in [*_writers.copy(), *_all_locks()]:
        if isinstance(lock.gate, _Shut):
            continue
        if lock.gate.acquire(blocking=False):
            _forking.gates.append(lock.gate)
        else:
            busy.append(lock)
    return busy


def _resume_writers(n_kept: int = 0) -> None:
    while len(_forking.gates) > n_kept:
        _forking.gates.pop().release()


def _forget_other_threads() -> None:
    for lock in _all_locks():
        torn = isinstance(lock.gate, _Shut) or _writers.get(lock) not in (None, threading.get_ident())
        lock.reset(_Shut() if torn else threading.RLock())
    _writers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_writers, after_in_parent=_resume_writers, after_in_child=_forget_other_threads)
