"""The lock that guards a shared object, also across a fork.

Invariants:

1. While a thread writes to an object, no other thread reads it or writes to it.
2. A thread that holds a lock may take it again, except that a reader may not start to write.
3. Threads take turns: one that writes in a loop cannot keep the others waiting.
4. Every lock is taken in a `with` statement, so Ctrl-C never leaves one held.
5. A forked child gets each object whole, or refuses to use it. A fork holds back new writes, and waits up to
   FORK_PATIENCE for those in progress. It cannot wait for ever, since a writer may be waiting for the forking thread.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

FORK_PATIENCE = 5.0  # seconds
FORK_POLL = 0.001  # seconds between looks at whether the writers are done

_all_locks: "weakref.WeakSet[ReadWriteLock]" = weakref.WeakSet()
_writing_threads: set[int] = set()  # those inside `write`, of any lock
_no_fork_pending = threading.RLock()  # held by the thread that forks


class ReadWriteLock:
    """Many readers or one writer."""

    def __init__(self) -> None:
        self._gate: Any = threading.RLock()  # held by a writer throughout, and by a reader only while it signs in
        self._queue = threading.RLock()  # held by the next thread in line for the gate
        self._readers: dict[int, Any] = {}  # for each reading thread, a lock that it holds until it is done
        self._writer: int | None = None  # the thread that is changing the object
        _all_locks.add(self)

    def read(self, task: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Return `task(*args, **options)`, run while no other thread writes."""
        thread = threading.get_ident()
        if thread in self._readers or thread == self._writer:
            return task(*args, **options)
        reading = threading.Lock()
        try:
            with reading:
                with self._queue, self._gate:
                    self._readers[thread] = reading
                return task(*args, **options)
        finally:
            self._readers.pop(thread, None)

    def write(self, task: Callable[..., T], /, *args: Any, **options: Any) -> T:
        """Return `task(*args, **options)`, run alone."""
        thread = threading.get_ident()
        if thread == self._writer:
            return task(*args, **options)
        outermost = thread not in _writing_threads
        try:
            if outermost:
                with _no_fork_pending:
                    _writing_threads.add(thread)
            with self._queue, self._gate:  # wait in line, behind any thread that came earlier
                pass
            with self._gate:
                for reading in self._readers.copy().values():
                    with reading:  # wait until that reader is done
                        pass
                try:
                    self._writer = thread
                    return task(*args, **options)
                finally:
                    self._writer = None
        finally:
            if outermost:
                _writing_threads.discard(thread)

    def forget_other_threads(self) -> None:
        """In a forked child only the forking thread lives on, so what the others held would never be released."""
        half_changed = isinstance(self._gate, _ShutGate) or self._writer not in (None, threading.get_ident())
        self._gate = _ShutGate() if half_changed else threading.RLock()
        self._queue, self._readers = threading.RLock(), {}
        if half_changed:
            self._writer = None


class _ShutGate:
    """The gate of an object that a child process got half changed."""

    def __enter__(self) -> NoReturn:
        raise RuntimeError(
            "this process was forked while another thread was changing this object, so its copy is half changed; "
            "fork once that call has returned, or use multiprocessing's spawn method"
        )

    def __exit__(self, *exception: object) -> None:
        pass


def _wait_for_writers() -> None:
    _no_fork_pending.acquire()
    deadline = time.monotonic() + FORK_PATIENCE
    while _writing_threads - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(FORK_POLL)


def _resume_in_parent() -> None:
    _no_fork_pending.release()


def _start_child() -> None:
    global _no_fork_pending
    _no_fork_pending = threading.RLock()
    _writing_threads.intersection_update({threading.get_ident()})
    for lock in _all_locks:
        lock.forget_other_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_writers, after_in_parent=_resume_in_parent, after_in_child=_start_child)
