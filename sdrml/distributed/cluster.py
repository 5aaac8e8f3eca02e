"""Start a cluster on this machine: on loopback only, and without changing the caller's environment."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

from distributed import Client, LocalCluster, Nanny

from sdrml._core.checks import check_int
from sdrml._core.machine import machine_memory
from sdrml._core.threads import MAX_THREADS, thread_count

# Dask has glibc give back every freed block of 64 KiB or more. Each batch then gets fresh pages from the system, which
# doubles the time of a de-duplication. These let a worker keep the blocks of one round for the next.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": str(64 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}


@contextmanager
def local_cluster(n_workers: int, n_threads: int | None = None, memory_limit: int | str = "auto") -> Iterator[Client]:
    """Run Dask worker processes on 127.0.0.1, with no dashboard, for the length of a `with` block.

    Unlike Dask's own `LocalCluster`, it does not leave `OMP_NUM_THREADS=1` in this process's environment. A script
    that calls it needs the usual `if __name__ == "__main__":` guard.

    Parameters
    ----------
    n_workers : int
        How many worker processes to start.
    n_threads : int, optional
        The threads of all workers together; by default every core. Each worker has at least one.
    memory_limit : int or str, default "auto"
        For each worker, in bytes or as text such as "2GiB". By default they share the machine's memory evenly.

    Yields
    ------
    distributed.Client

    Examples
    --------
    >>> from sdrml.distributed import local_cluster
    >>> with local_cluster(1) as own_client:
    ...     len(own_client.nthreads())
    1
    """
    n_workers = check_int("n_workers", n_workers, 1, MAX_THREADS)
    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=max(thread_count(n_threads) // n_workers, 1),
        memory_limit=machine_memory() // n_workers if memory_limit == "auto" else memory_limit,
        worker_class=TidyNanny,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,  # Dask takes a shard for a leak, and would warn of it
    )
    with cluster, Client(cluster, set_as_default=False, direct_to_workers=True) as client:
        yield client


class TidyNanny(Nanny):
    """A nanny sets variables in its own process for its worker to inherit, at each start. This one unsets them."""

    # The nannies of a process start their workers side by side. The first notes the values, and the last resets them.
    _n_starting: ClassVar[int] = 0
    _earlier_values: ClassVar[dict[str, str | None]] = {}

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.pre_spawn_env.update(MALLOC_SETTINGS)

    async def instantiate(self) -> Any:
        if not TidyNanny._n_starting:
            TidyNanny._earlier_values = {name: os.environ.get(name) for name in self.pre_spawn_env}
        TidyNanny._n_starting += 1
        try:
            return await super().instantiate()
        finally:
            TidyNanny._n_starting -= 1
            if not TidyNanny._n_starting:
                for name, value in TidyNanny._earlier_values.items():
                    if value is None:
                        os.environ.pop(name, None)
                    else:
                        os.environ[name] = value
