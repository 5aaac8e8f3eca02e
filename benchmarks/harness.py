"""Time sdrml beside its peers in one process, and keep the results."""

import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from memory_profiler import memory_usage

THREADS = 2
MAX_RUNS, MIN_RUNS = 9, 3
ENOUGH_SECONDS = 0.6  # more than MIN_RUNS are made only within this time
LONG_SECONDS = 4  # a job this long is run once


@dataclass
class Job:
    """`run` handles `n` items. `quality` turns its result into a score from 0 to 1.

    `nbytes` is what the contestant holds, or a function that gets that from the result.
    """

    run: Callable[[], Any]
    n: int = 1
    quality: Callable[[Any], float] | None = None
    nbytes: int | Callable[[Any], int] | None = None


@dataclass
class Bench:
    quick: bool
    races: list[dict[str, Any]] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)

    def size(self, full: int, quick: int | None = None) -> int:
        return (quick or max(full // 100, 1)) if self.quick else full

    def time(self, job: Job) -> dict[str, Any]:
        """The median time per item, and the quality."""
        time.sleep(0 if self.quick else 0.15)  # the last contestant's threads may still spin
        times: list[float] = []
        while True:
            start = time.perf_counter()
            result = job.run()
            times.append(time.perf_counter() - start)
            enough = len(times) == MAX_RUNS or (len(times) >= MIN_RUNS and sum(times) > ENOUGH_SECONDS)
            if self.quick or enough or times[0] > LONG_SECONDS:
                return {
                    "seconds": statistics.median(times) / job.n,
                    "quality": job.quality and float(job.quality(result)),
                    "nbytes": job.nbytes(result) if callable(job.nbytes) else job.nbytes,
                }

    def race(
        self,
        work: str,
        ours: Job,
        peers: dict[str, Job],
        target: float = 1,
        floor: float | None = 0,
        unit: str = "",
        tolerance: float = 0,
    ) -> Any:
        """Compare with the fastest peer whose quality reaches `floor`; if none does, with the fastest.

        A floor of None is our own quality, or the best peer's if that is less, with the `tolerance` taken off.
        """
        peak = peak_mib(ours.run)  # this is also the warm-up
        own, others = self.time(ours), {name: self.time(job) for name, job in peers.items()}
        if floor is None:
            floor = min(own["quality"], max(result["quality"] for result in others.values())) - tolerance
        good = [name for name, result in others.items() if (result["quality"] or 0) >= floor]
        best = min(good or others, key=lambda name: others[name]["seconds"])
        ratio = others[best]["seconds"] / own["seconds"]
        self.races.append(
            {
                "work": work,
                "unit": unit,
                "ours": own,
                "peers": others,
                "best": best,
                "ratio": ratio,
                "target": target,
                "peak": peak,
            }
        )
        print(f"{work}: {ratio:.2f}x {best} (target {target:g}x)", own, others, flush=True)
        return self.races[-1]

    def figure(self, name: str, value: str, target: str = "", met: bool | None = None) -> None:
        self.figures.append({"name": name, "value": value, "target": target, "met": None if met is None else bool(met)})
        print(f"{name}: {value}", f"(target {target}: {'met' if met else 'MISSED'})" * bool(target), flush=True)

    def at_least(self, name: str, value: float, target: float, form: str = ".2%") -> None:
        self.figure(name, f"{value:{form}}", f"{target:{form}} or more", value >= target)

    def at_most(self, name: str, value: float, target: float, form: str) -> None:
        self.figure(name, f"{value:{form}}", f"{target:{form}} or less", value <= target)


def resident_mib() -> float:
    return float(memory_usage(-1, interval=0.002, max_iterations=1, max_usage=True))


def peak_mib(task: Callable[[], Any]) -> float:
    """How far resident memory rises during a task. A thread watches, since a fork would break up huge pages."""
    readings, done = [resident_mib()], threading.Event()

    def watch() -> None:
        while not done.wait(0.003):
            readings.append(resident_mib())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = task()
        readings.append(resident_mib())
        del result
    finally:
        done.set()
        watcher.join()
    return max(readings) - readings[0]


def each(task: Callable[[Any], Any], items: Any, quality: Callable[[list[Any]], float] | None = None) -> Job:
    """A job of one call per item. `quality` gets the list of their results."""
    items = list(items)
    return Job(lambda: [task(item) for item in items], len(items), quality)
