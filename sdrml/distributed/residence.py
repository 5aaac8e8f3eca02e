"""How a shard lives on a worker, and how it moves when that worker is retired.

A shard lives in its worker's process and not in Dask's store, so Dask never copies, spills or recomputes it. The
store holds a small `Anchor` in its place. Before Dask retires a worker it copies the store to other workers, and an
anchor that leaves a retiring worker takes its shard along.
"""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import psutil
from distributed import SchedulerPlugin, WorkerPlugin, get_worker
from distributed.core import Status

from sdrml._core.checks import TooLargeError, format_bytes

Name = tuple[str, int]  # the token of a sharded memory, and the number of one of its shards

ANCHOR_PREFIX = "sdrml-anchor"
HEADROOM = 256 << 20  # for a call's items and answers


class Resident(NamedTuple):
    shard: Any
    lock: threading.Lock


_residents: dict[Name, Resident] = {}
_workers: list[Any] = []  # of this process; Dask tells only a task which one it runs on


class ShardMissing(LookupError):
    """This worker does not hold the shard. The task has changed nothing."""


class Anchor:
    """Stands for a shard in Dask's store. With a `shard`, it settles that on the worker where it is made."""

    def __init__(self, name: Name, shard: Any = None) -> None:
        self.name = name
        if shard is not None:
            _residents[name] = Resident(shard, threading.Lock())

    def __reduce__(self) -> tuple[Any, ...]:
        """Dask also pickles an anchor to spill it, and then the shard stays where it is."""
        resident = _residents.get(self.name)
        if resident is None or not any(map(_is_retiring, _workers)):
            return Anchor, (self.name,)
        with resident.lock:  # a running task ends first, and `run` starts no other
            return Anchor, (self.name, resident.shard)


class NoteWorker(WorkerPlugin):
    """Lets an anchor see the state of its worker, on those that join later too."""

    name = "sdrml-note-worker"
    idempotent = True

    def setup(self, worker: Any) -> None:
        _workers.append(worker)


class KeepWorkersWithShards(SchedulerPlugin):
    """An adaptive cluster takes a worker with no tasks for idle, however many shards it holds."""

    name = "sdrml-keep-workers-with-shards"
    idempotent = True

    def valid_workers_downscaling(self, scheduler: Any, workers: list[Any]) -> list[Any]:
        return [worker for worker in workers if not any(_is_anchor(task.key) for task in worker.has_what)]


def staying_workers(dask_scheduler: Any) -> list[str]:
    """For the scheduler to run: the addresses of the workers that are not on their way out."""
    workers = dask_scheduler.workers.items()
    return [address for address, worker in workers if worker.status in (Status.running, Status.paused)]


def settle(name: Name, make_shard: Callable[[], Any]) -> Anchor:
    """Make a shard, and keep it on this worker."""
    return Anchor(name, make_shard())


def run(name: Name, task: Callable[..., Any], *arguments: Any) -> Any:
    """Return `task(shard, *arguments)`."""
    if (resident := _residents.get(name)) is None:
        raise ShardMissing(name[1])
    with resident.lock:
        if _is_retiring(get_worker()):
            raise ShardMissing(name[1])
        resident.shard.n_threads = get_worker().state.nthreads
        return task(resident.shard, *arguments)


def shards_here(token: str) -> list[int]:
    """The shards of one memory that this worker holds."""
    return [number for owner, number in list(_residents) if owner == token]


def release(token: str) -> None:
    for number in shards_here(token):
        del _residents[token, number]


def check_room(n_bytes: int, may_spill: bool = False) -> None:
    """Refuse what would take this worker to where Dask pauses or restarts it, or by default to where it spills."""
    worker = get_worker()
    manager = worker.memory_manager
    fractions = [manager.memory_pause_fraction, not may_spill and manager.memory_spill_fraction]
    if manager.memory_limit:
        room = min(filter(None, fractions), default=0.9) * manager.memory_limit - psutil.Process().memory_info().rss
        room -= min(HEADROOM, manager.memory_limit / 10)
        if n_bytes > room:
            raise TooLargeError(
                f"worker {worker.address} would take on {format_bytes(n_bytes)} more for its shards, but its memory "
                f"limit of {format_bytes(manager.memory_limit)} leaves room for {format_bytes(max(room, 0))}; "
                "use more workers, smaller shards or a higher limit"
            )


def _is_retiring(worker: Any) -> bool:
    return bool(worker.status == Status.closing_gracefully)


def _is_anchor(key: Any) -> bool:
    return isinstance(key, str) and key.startswith(ANCHOR_PREFIX)
