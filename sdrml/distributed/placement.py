"""Which worker holds each shard: place shards, run tasks on them, follow those that move, and notice lost ones."""

import asyncio
import concurrent.futures
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from distributed import Client, Future

from sdrml.distributed import residence

POLL_SECONDS = 0.5  # between looks at whether the workers are still there


class ShardsLostError(RuntimeError):
    """Workers died, and their shards with them.

    Attributes
    ----------
    shards : list of int
        The lost ones.

    Examples
    --------
    >>> from sdrml.distributed import ShardsLostError
    >>> ShardsLostError({3, 1}).shards
    [1, 3]
    """

    def __init__(self, shards: Iterable[int]) -> None:
        self.shards = sorted(shards)
        super().__init__(self.shards)

    def __str__(self) -> str:
        return f"shards {self.shards} were lost with their workers; call restore() to load them from the last save"


class Placement:
    """The shards of one memory on a cluster. Its owner lets one thread use it at a time."""

    def __init__(self, client: Client, n_shards: int) -> None:
        self.client, self.n_shards, self.token = client, n_shards, uuid.uuid4().hex
        self.homes: dict[int, str] = {}  # each shard's worker
        self.lost: set[int] = set()
        self._anchors: dict[int, Future] = {}
        client.register_plugin(residence.KeepWorkersWithShards())

    def place(self, makers: Mapping[int, Callable[[], Any]], sizes: Mapping[int, int]) -> None:
        """Make these shards, of so many bytes, each on the worker that has the fewest."""
        if not (workers := sorted(self._staying_workers())):
            raise RuntimeError("the cluster has no workers; start some, and call client.wait_for_workers")
        load = Counter(home for shard, home in self.homes.items() if shard not in makers)
        n_bytes = Counter[str]()
        for shard in makers:
            home = self.homes[shard] = min(workers, key=load.__getitem__)
            load[home] += 1
            n_bytes[home] += sizes[shard]
        self.lost -= set(makers)
        try:
            self._results([self._submit_to(home, residence.check_room, n) for home, n in n_bytes.items()])
            for shard, make in makers.items():
                key = f"{residence.ANCHOR_PREFIX}-{uuid.uuid4().hex}"
                name, home = (self.token, shard), self.homes[shard]
                self._anchors[shard] = self._submit_to(home, residence.settle, name, make, key=key)
            for shard in makers:  # an anchor is never fetched, since it would bring its shard along
                self._wait_for(self._anchors[shard])
                if failure := self._anchors[shard].exception():
                    raise failure
        except BaseException as error:
            self.lost |= set(makers)
            self._anchors = {shard: anchor for shard, anchor in self._anchors.items() if shard not in makers}
            if isinstance(error, residence.ShardMissing):
                raise ShardsLostError(self.lost) from None
            raise

    def submit(self, shard: int, task: Callable[..., Any], *arguments: Any) -> Future:
        """Start `task(the shard itself, *arguments)` on its worker."""
        return self._submit_to(self.homes[shard], residence.run, (self.token, shard), task, *arguments)

    def submit_to_all(self, task: Callable[..., Any], *arguments: Any) -> list[Future]:
        return [self.submit(shard, task, *arguments) for shard in range(self.n_shards)]

    def run_on_all(self, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        """The result of `task(shard, *arguments)` for each shard."""
        return self.gather(lambda: self.submit_to_all(task, *arguments))

    def run_on_survivors(self, task: Callable[..., Any], *arguments: Any) -> None:
        """Run `task(shard, *arguments)` for each shard that is not lost."""
        lost = self.find_lost()
        self._results([self.submit(shard, task, *arguments) for shard in range(self.n_shards) if shard not in lost])

    def gather(self, start: Callable[[], list[Future]], started: list[Future] | None = None) -> list[Any]:
        """The results of the tasks that `start` submits, unless they are already `started`.

        If a shard moves before they end, they are all started again, so running one twice must do no harm.
        """
        while True:
            if self.lost:
                raise ShardsLostError(self.lost)
            futures, started = started or start(), None
            try:
                return self._results(futures)
            except Exception as error:
                if self.find_lost():
                    raise ShardsLostError(self.lost) from None
                if not isinstance(error, residence.ShardMissing):
                    raise
                time.sleep(POLL_SECONDS / 10)  # the shard may still be on its way

    def send_ahead(self, data: Future) -> list[Future]:
        """Have the workers with shards fetch some data now, and hold it for as long as the result is kept."""
        return [self._submit_to(home, bool, data) for home in set(self.homes.values())]

    def result_of(self, future: Future) -> Any:
        """The result of a task that any worker may run, and so goes on when shards move."""
        while True:
            try:
                self._wait_for(future)
                return future.result()
            except residence.ShardMissing:
                if self.find_lost():
                    raise ShardsLostError(self.lost) from None

    def find_lost(self) -> list[int]:
        """Ask the workers what they hold, and follow the shards that have moved. Returns those that none holds."""
        answers = self.client.run(residence.shards_here, self.token, on_error="ignore")
        staying = self._staying_workers()
        for shard in self.homes.keys() - self.lost:
            holders = [worker for worker, shards in answers.items() if shard in shards]
            if not holders:
                self.lost.add(shard)
                continue
            ranks = {each: (answers[each][shard], each not in staying, each != self.homes[shard]) for each in holders}
            home = self.homes[shard] = min(holders, key=ranks.__getitem__)
            if answers[home][shard] and home in staying:  # its retirement was called off
                self.client.run(residence.take_back, (self.token, shard), workers=[home])
        return sorted(self.lost)

    def release(self) -> None:
        """Free the shards."""
        self._anchors.clear()
        if self.client.status == "running":
            self.client.run(residence.release, self.token, on_error="ignore")

    def _staying_workers(self) -> set[str]:
        """The workers that are alive, and are not being retired."""
        return set(self.client.run_on_scheduler(residence.staying_workers))

    def _submit_to(self, worker: str, task: Callable[..., Any], *arguments: Any, **options: Any) -> Future:
        future: Future = self.client.submit(task, *arguments, workers=[worker], pure=False, **options)
        return future

    def _results(self, futures: list[Future]) -> list[Any]:
        """All the results, or an error. A task for a dead worker would wait for ever, so the workers are watched."""
        try:
            for future in futures:
                self._wait_for(future)
            return self._fetch(futures)
        except BaseException:
            # `client.cancel` makes the scheduler drop the client if a later task, with no future, waits for these.
            for future in futures:
                future.release()
            raise

    def _fetch(self, futures: list[Future]) -> list[Any]:
        """If a worker dies with a result that is ready, Dask waits for that worker to make it again."""

        async def gather() -> list[Any]:
            return list(await self.client.gather(futures, asynchronous=True))

        loop: Any = self.client.loop
        fetching = asyncio.run_coroutine_threadsafe(gather(), loop.asyncio_loop)
        try:
            self._wait_for(fetching)
            return fetching.result()
        finally:
            fetching.cancel()

    def _wait_for(self, future: Future | concurrent.futures.Future[Any]) -> None:
        while True:
            try:
                future.exception(POLL_SECONDS)
                return
            except TimeoutError:
                homes = {home for shard, home in self.homes.items() if shard not in self.lost}
                if not homes <= self._staying_workers():
                    raise residence.ShardMissing from None
