"""The one thread pool, over kernels that release the GIL, and the handling of Ctrl-C."""

import functools
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from sdrml._core.checks import check_int
from sdrml._core.machine import usable_cores

T = TypeVar("T")

MAX_THREADS = 256
# In nanoseconds, as `costs` has them. Waking a thread costs some 50,000; Ctrl-C is seen between chunks.
MIN_CHUNK_WORK = 150_000
MAX_CHUNK_WORK = 20_000_000
CHUNKS_PER_THREAD = 4  # so that a thread that starts late or runs slowly holds up the others only briefly

_pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="sdrml")
_blas_lock = threading.RLock()


def _after_fork() -> None:
    """A child has none of its parent's threads, so forget them and what they held."""
    global _pool, _blas_lock
    _pool = ThreadPoolExecutor(MAX_THREADS, thread_name_prefix="sdrml")
    _blas_lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def check_threads(n_threads: int | None) -> int | None:
    return None if n_threads is None else check_int("n_threads", n_threads, 1, MAX_THREADS)


def thread_count(n_threads: int | None) -> int:
    """Resolve `n_threads`. None is every core that the process may use, or OMP_NUM_THREADS if that is less."""
    if (asked := check_threads(n_threads)) is not None:
        return asked
    cores = min(usable_cores(), MAX_THREADS)
    limit = os.environ.get("OMP_NUM_THREADS", "")  # joblib sets it in its workers
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) else cores


@contextmanager
def helpers(task: Callable[[], None], n_helpers: int, stop: Callable[[], None], join: bool = True) -> Iterator[None]:
    """Run `task` on other threads during the block; afterwards call `stop` and, with `join`, wait for them.

    Only a task that cannot fail, and that touches nothing once it is stopped, may go without `join`.
    """
    futures: list[Future[None]] = []
    try:
        with suppress(RuntimeError):  # no new threads, as at interpreter exit: the caller works alone
            for _ in range(n_helpers):
                futures.append(_pool.submit(task))
        yield
    finally:
        stop()
        started = [future for future in futures if not future.cancel() and join]
        if started:
            wait(started)
    for future in started:
        future.result()


def map_chunks(task: Callable[[int, int], T], n_items: int, item_cost: float, n_threads: int | None) -> list[T]:
    """Return `task(start, stop)` for consecutive chunks of `range(n_items)`.

    `item_cost` is a rough time per item, built from the constants in `costs`. Small jobs stay on the calling thread.
    """
    work = n_items * item_cost
    if work < 2 * MIN_CHUNK_WORK or n_items < 2:
        return [task(0, n_items)] if n_items else []
    n_threads = thread_count(n_threads)
    even_share = work / (CHUNKS_PER_THREAD * n_threads) if n_threads > 1 else work
    chunk_work = min(max(even_share, MIN_CHUNK_WORK), MAX_CHUNK_WORK)
    n_chunks = min(n_items, n_threads * math.ceil(work / (chunk_work * n_threads)))
    results: list[Any] = [None] * n_chunks
    waiting = list(reversed(range(n_chunks)))

    def drain() -> None:
        while True:
            try:
                i = waiting.pop()
            except IndexError:
                return
            results[i] = task(n_items * i // n_chunks, n_items * (i + 1) // n_chunks)

    with helpers(drain, min(n_threads, n_chunks) - 1, waiting.clear):
        drain()
    return results


def slices(n_items: int, item_cost: float) -> Iterator[slice]:
    """Cut a job that must run in order into slices, between which Ctrl-C is seen."""
    step = int(2 * MAX_CHUNK_WORK / max(item_cost, 1)) + 1
    return (slice(start, min(start + step, n_items)) for start in range(0, n_items, step))


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread: its idle threads spin against ours, and its sums depend on their number."""
    with _blas_lock, _blas().limit(limits=1):
        yield


class uninterrupted:
    """Hold back Ctrl-C until a short block ends, so that it cannot leave an object half changed."""

    __slots__ = ("_handler", "_held")

    def __enter__(self) -> None:
        self._held: tuple[Any, ...] = ()
        self._handler = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGINT)
        if callable(self._handler):
            signal.signal(signal.SIGINT, self._hold)

    def _hold(self, *arguments: Any) -> None:
        self._held = arguments

    def __exit__(self, *exception: object) -> None:
        if callable(self._handler):
            signal.signal(signal.SIGINT, self._handler)
            if self._held:
                self._handler(*self._held)
