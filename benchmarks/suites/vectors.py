"""VectorMemory's speed and size, on real embeddings."""

import time
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np

from benchmarks.close_pairs import Pairs, real_pairs
from benchmarks.data import clustered_vectors, near_copies, rng
from benchmarks.harness import Bench, Job, resident_mib
from benchmarks.peers import faiss_bytes, inverted_file
from sdrml import VectorMemory

BATCH, THRESHOLD = 1000, 0.9
RESCORED = 16
Search, Add, Size = Callable[[np.ndarray], np.ndarray], Callable[[np.ndarray, np.ndarray], Any], Callable[[], int]


def ours(X: np.ndarray) -> tuple[Search, Add, Size]:
    memory = VectorMemory()
    return lambda batch: memory.search(batch, 1, THRESHOLD).found, memory.add, lambda: memory.nbytes


def theirs(X: np.ndarray, nprobe: int) -> tuple[Search, Add, Size]:
    """It is trained on a sample of the whole stream, which a real stream would not allow."""
    index = inverted_file(X, RESCORED)
    faiss.extract_index_ivf(index).nprobe = nprobe

    def search(batch: np.ndarray) -> np.ndarray:
        return np.asarray(index.search(batch, 1)[0][:, 0] >= THRESHOLD)

    return search, lambda keys, batch: index.add(batch), lambda: faiss_bytes(index)


def race_stream(bench: Bench, name: str, pairs: Pairs, nprobes: tuple[int, ...]) -> None:
    """The quality is the share found of the rows that have a match in an earlier batch."""
    X = pairs.X
    has_match = pairs.best_cosines(pairs.earlier // BATCH < pairs.later // BATCH) > THRESHOLD + 1e-5

    def job(make: Callable[[np.ndarray], tuple[Search, Add, Size]]) -> Job:
        def stream() -> Any:
            (search, add, size), found = make(X), np.empty(len(X), bool)
            for start in range(0, len(X), BATCH):
                batch = X[start : start + BATCH]
                found[start : start + BATCH] = search(batch)
                add(np.arange(start, start + len(batch)), batch)
            return found, size

        return Job(stream, 1, lambda result: result[0][has_match].mean(), lambda result: result[1]())

    peers = {f"faiss IVF-PQ, nprobe {n}": job(lambda X, n=n: theirs(X, n)) for n in nprobes}
    race = bench.race(f"Search then add {len(X):,} embeddings, {name}", job(ours), peers, 3, floor=None)
    own, peer = (result["nbytes"] / len(X) - X[0].nbytes for result in (race["ours"], race["peers"][race["best"]]))
    bench.figure(f"Bytes per item beyond the vector, {name}", f"{own:.0f}; faiss {peer:.0f}", "700 or less", own <= 700)


def race_flat(bench: Bench, X: np.ndarray) -> None:
    """The queries are rows that are not held."""
    is_query = np.isin(np.arange(len(X)), rng.choice(len(X), bench.size(1000, 50), replace=False))
    queries, held, flat = X[is_query], X[~is_query], faiss.IndexFlatIP(X.shape[1])
    flat.add(held)
    truth = flat.search(queries, 10)[0]

    def share_of_ten(similarities: np.ndarray) -> float:
        return float(np.mean(similarities >= truth[: len(similarities), -1:] - 1e-5))

    def share_of_matches(found: np.ndarray) -> float:
        return float(np.mean(found == (truth[:, 0] >= THRESHOLD)))

    peer = {"faiss Flat": Job(lambda: flat.search(queries, 10)[0], len(queries), share_of_ten, held.nbytes)}
    for recall in (0.99, 1):
        memory = VectorMemory(recall=recall)
        memory.add(range(len(held)), held)
        job = Job(
            lambda memory=memory: memory.search(queries, 10).padded()[1], len(queries), share_of_ten, memory.nbytes
        )
        bench.race(f"The 10 nearest of {len(held):,}, `recall={recall}`", job, peer, 3, unit="queries")
    peer = {
        "faiss Flat": Job(
            lambda: flat.search(queries, 1)[0][:, 0] >= THRESHOLD, len(queries), share_of_matches, held.nbytes
        )
    }
    job = Job(lambda: memory.search(queries, 1, THRESHOLD).found, len(queries), share_of_matches, memory.nbytes)
    bench.race(f"A match at {THRESHOLD} among {len(held):,}, `recall=1`", job, peer, 3, unit="queries")


def growth(bench: Bench) -> None:
    pool, memory, seconds = clustered_vectors(50 * BATCH, 256), VectorMemory(), []
    before = resident_mib()
    for turn in range(bench.size(1100, 5)):
        batch = pool[turn % 50 * BATCH :][:BATCH] + rng.standard_normal(256, np.float32) / 50
        start = time.process_time()
        memory.add(range(turn * BATCH, (turn + 1) * BATCH), batch)
        seconds.append(time.process_time() - start)
    name = f"Growing to {len(memory):,} generated vectors"
    bench.at_most(f"{name}: the slowest `add` of 1,000, in median ones", max(seconds) / np.median(seconds), 100, ".0f")
    resident = (resident_mib() - before) * 2**20 / len(memory) - pool[0].nbytes
    bench.at_most(f"{name}: resident bytes per item beyond the vector", resident, 700, ".0f")


def past_capacity(bench: Bench) -> None:
    capacity = bench.size(50_000, 3000)
    memory = VectorMemory(capacity)
    for turn in range(1, 11):
        X, start = clustered_vectors(capacity, 128), time.perf_counter()
        for first in range(0, capacity, BATCH):
            memory.search(X[first : first + BATCH], 1, THRESHOLD)
            memory.add(np.arange(first, first + BATCH) + turn * capacity, X[first : first + BATCH])
        rate = capacity / (time.perf_counter() - start)
        if turn in (2, 10):
            found = memory.search(near_copies(X[::10], THRESHOLD + 1e-4), 1, THRESHOLD).found.mean()
            value = f"{memory.nbytes / 2**20:.0f} MiB; {rate / 1000:.0f}k items/s; {found:.2%} found at the threshold"
            bench.figure(f"After {turn} times a capacity of {capacity:,} generated vectors", value)


def run(bench: Bench) -> None:
    growth(bench)
    past_capacity(bench)
    pairs = real_pairs(bench.quick)
    race_flat(bench, pairs.X)
    race_stream(bench, "in file order", pairs, (32, 64))
    race_stream(bench, "shuffled", pairs.shuffled(), (32, 64))
