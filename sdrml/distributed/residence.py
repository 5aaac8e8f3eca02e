"""How a shard lives on a worker, and how it moves when that worker is retired.

A shard lives in its worker's process and not in Dask's store, so Dask never copies, spills or recomputes it. The
store holds a small `Anchor` in its place. Before Dask retires a worker it copies the store to other workers, and an
anchor that is sent to another worker takes its shard along.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import psutil
from distributed import SchedulerPlugin, get_worker
from distributed.core import Status
from distributed.protocol import dask_deserialize, dask_serialize, deserialize, serialize

from sdrml._core.checks import TooLargeError, format_bytes

Name = tuple[str, int]  # the token of a sharded memory, and the number of one of its shards

ANCHOR_PREFIX = "sdrml-anchor"
HEADROOM = 256 << 20  # for a call's items and answers


@dataclass
class Resident:
    shard: Any
    lock: threading.Lock = field(default_factory=threading.Lock)
    is_sent: bool = False  # to another worker. It takes no more tasks here, but is kept in case it does not arrive


_residents: dict[Name, Resident] = {}


class ShardMissing(LookupError):
    """This worker does not hold the shard. The task has changed nothing."""


class Anchor:
    """Stands for a shard in Dask's store. With a `shard`, it settles that on the worker where it is made."""

    def __init__(self, name: Name, shard: Any = None) -> None:
        self.name = name
        if shard is not None:
            _residents[name] = Resident(shard)


@dask_serialize.register(Anchor)
def _pack(anchor: Anchor, context: dict[str, Any] | None = None) -> Any:
    """Dask also packs an anchor to spill it. Then there is no recipient, and the shard stays where it is.

    The worker's status would not tell, since the request for the anchor may overtake the news of its retirement.
    """
    resident = _residents.get(anchor.name)
    shard = None
    if resident is not None and "recipient" in (context or {}):
        with resident.lock:  # a running task ends first
            shard, resident.is_sent = resident.shard, True
    return serialize((anchor.name, shard), serializers=["pickle"], on_error="raise", iterate_collection=False)


@dask_deserialize.register(Anchor)
def _unpack(header: dict[str, Any], frames: list[Any]) -> Anchor:
    return Anchor(*deserialize(header, frames))


class KeepWorkersWithShards(SchedulerPlugin):
    """An adaptive cluster takes a worker with no tasks for idle, however many shards it holds.

    Such a worker is known by its anchors, so `rebalance` must leave them where they are.
    """

    name = "sdrml-keep-workers-with-shards"
    idempotent = True

    async def start(self, scheduler: Any) -> None:
        async def rebalance(keys: list[Any] | None = None, **options: Any) -> Any:
            if keys is None:
                keys = [key for key, task in scheduler.tasks.items() if task.who_has and not _is_anchor(key)]
            return await scheduler.rebalance(keys=keys, **options)

        scheduler.handlers["rebalance"] = rebalance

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
        if resident.is_sent:
            raise ShardMissing(name[1])
        resident.shard.n_threads = get_worker().state.nthreads
        return task(resident.shard, *arguments)


def shards_here(token: str) -> dict[int, bool]:
    """The shards of one memory that this worker holds, and for each whether it has been sent on."""
    return {number: resident.is_sent for (owner, number), resident in list(_residents.items()) if owner == token}


def take_back(name: Name) -> None:
    """Go on with a shard that was sent, but never arrived."""
    _residents[name].is_sent = False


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


def _is_anchor(key: Any) -> bool:
    return isinstance(key, str) and key.startswith(ANCHOR_PREFIX)
