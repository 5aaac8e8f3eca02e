"""Recall against speed, for VectorMemory and for approximate peers at each of their settings. It draws the chart."""

import time
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np

from benchmarks.close_pairs import real_pairs
from benchmarks.data import ROOT
from benchmarks.harness import Bench, Job
from benchmarks.peers import faiss_bytes, inverted_file
from sdrml import VectorMemory
from sdrml._core.checks import format_bytes
from sdrml.plots import finish, new_figure

N_HELD, N_QUERIES, THRESHOLD = 100_000, 2000, 0.9
DEFAULT = "sdrml", "recall=0.99"
Search = Callable[[np.ndarray, int, float | None], np.ndarray]  # (queries, k, threshold) -> similarities


def contestants(bench: Bench, X: np.ndarray) -> dict[tuple[str, str], tuple[Search, int]]:
    """For each family and setting, its search and its bytes."""
    found: dict[tuple[str, str], tuple[Search, int]] = {}

    def built(family: str, start: float, nbytes: int) -> None:
        bench.figure(f"Building {family}", f"{time.perf_counter() - start:.2f} s; {format_bytes(nbytes)}")

    for recall in (0.1, 0.5, 0.9, 0.99, 1):
        start, memory = time.perf_counter(), VectorMemory(recall=recall)
        memory.add(range(len(X)), X)
        if recall == 0.99:
            built("sdrml", start, memory.nbytes)
        found["sdrml", f"recall={recall}"] = (lambda Q, k, t, m=memory: m.search(Q, k, t).padded(k)[1]), memory.nbytes

    def graph() -> Any:
        return faiss.IndexHNSWFlat(X.shape[1], 16, faiss.METRIC_INNER_PRODUCT)

    for family, make, setting, values in (
        ("faiss IVF-PQ", lambda: inverted_file(X, 16), "nprobe", (4, 16, 64, 256)),
        ("faiss HNSW16", graph, "efSearch", (16, 64, 256, 1024)),
    ):
        start, index = time.perf_counter(), make()
        index.add(X)
        built(family, start, nbytes := faiss_bytes(index))
        for value in values:

            def search(Q: np.ndarray, k: int, _: Any, index: Any = index, pair: Any = (setting, value)) -> np.ndarray:
                faiss.ParameterSpace().set_index_parameter(index, *pair)
                return np.asarray(index.search(Q, k)[0])

            found[family, f"{setting}={value}"] = search, nbytes
    return found


def draw(axes: Any, title: str, race: dict[str, Any]) -> None:
    results = race["peers"] | race["lower_recalls"] | {", ".join(DEFAULT): race["ours"]}
    for family in dict.fromkeys(name.split(",")[0] for name in reversed(results)):
        points = sorted(
            (1 / each["seconds"], each["quality"]) for name, each in results.items() if name.startswith(family)
        )
        axes.plot([100 * quality for _, quality in points], [speed for speed, _ in points], "o-", label=family)
    default = 100 * race["ours"]["quality"], 1 / race["ours"]["seconds"]
    axes.annotate("default", default, xytext=(-48, 14), textcoords="offset points", arrowprops={"arrowstyle": "-"})
    axes.set(title=title, xlabel="found, of what brute force finds (%)", ylabel="queries per second", yscale="log")
    axes.margins(y=0.12)
    axes.grid(alpha=0.3, which="both")
    axes.legend(loc="lower left")


def run(bench: Bench) -> None:
    pairs, n_held = real_pairs(bench.quick).shuffled(), bench.size(N_HELD, 2500)
    X, n_queries = pairs.X[:n_held], bench.size(N_QUERIES)
    has_match = pairs.best_cosines(pairs.earlier < n_held)[n_held:] > THRESHOLD + 1e-5
    copies, others = pairs.X[n_held:][has_match][:n_queries], pairs.X[n_held:][:n_queries]
    tenth = np.partition(others @ X.T, -10, axis=1)[:, -10, None] - 1e-5
    searches, figure = contestants(bench, X), new_figure(10, 4)
    tasks = {
        f"A near copy, at cosine {THRESHOLD} or more": (copies, 1, THRESHOLD, THRESHOLD),
        "The 10 nearest": (others, 10, None, tenth),
    }
    for axes, (title, (queries, k, threshold, needed)) in zip(figure.subplots(1, 2), tasks.items(), strict=True):
        jobs = {
            ", ".join(name): Job(
                lambda search=search, arguments=(queries, k, threshold): search(*arguments),
                len(queries),
                lambda similarities, needed=needed: np.mean(similarities >= needed),
                nbytes,
            )
            for name, (search, nbytes) in searches.items()
        }
        ours = {name: jobs.pop(name) for name in list(jobs) if name.startswith("sdrml")}
        race = bench.race(f"{title}, among {n_held:,}", ours.pop(", ".join(DEFAULT)), jobs, floor=None, unit="queries")
        draw(axes, title, race | {"lower_recalls": {name: bench.time(job) for name, job in ours.items()}})
    finish(figure, ROOT / ("build" if bench.quick else "docs") / "recall.png")
