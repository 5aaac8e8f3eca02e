"""VectorMemory on streams."""

import time
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from usearch.index import Index

from benchmarks.data import clustered_vectors, mnist, near_copies, rng, unit
from benchmarks.embeddings import sentence_embeddings
from benchmarks.harness import THREADS, Bench, Job, resident_mib
from sdrml import VectorMemory

BATCH = 1000
Store = tuple[
    Callable[[np.ndarray], Any], Callable[[np.ndarray, np.ndarray], Any], Callable[[], float]
]  # search, add, bytes


def ours(X: np.ndarray) -> Store:
    memory = VectorMemory(len(X))
    return lambda batch: memory.search(batch, 1, 0.85).padded()[0][:, 0], memory.add, lambda: memory.nbytes


def from_faiss(index: Any) -> Store:
    def size() -> float:
        sizes: list[int] = []
        faiss.write_index(index, faiss.PyCallbackIOWriter(lambda data: sizes.append(len(data)) or len(data)))
        return sum(sizes)

    return lambda batch: index.search(batch, 1)[1][:, 0], lambda keys, batch: index.add(batch), size


def inverted_file(X: np.ndarray, nprobe: int) -> Store:
    index = faiss.index_factory(X.shape[1], f"IVF{min(1024, len(X) // 40)},PQ96x4fs,RFlat", faiss.METRIC_INNER_PRODUCT)
    index.train(X[:40_000])
    faiss.extract_index_ivf(index).nprobe, index.k_factor = nprobe, 2
    return from_faiss(index)


def from_usearch(X: np.ndarray) -> Store:
    index = Index(ndim=X.shape[1], metric="cos", dtype="i8", expansion_add=40, expansion_search=32)

    def search(batch: np.ndarray) -> Any:
        return index.search(batch, 1, threads=THREADS).keys[:, 0] if len(index) else np.full(len(batch), -1)

    return search, lambda keys, batch: index.add(keys, batch, threads=THREADS), lambda: index.serialized_length


def race_stream(bench: Bench, label: str, n: int, target: float, graphs: bool) -> None:
    """Search then add, batch by batch. One row in ten is a copy, at cosine 0.9, of a row from an earlier batch."""
    X, copies = clustered_vectors(n), np.arange(BATCH, n, 10)
    sources = (rng.random(len(copies)) * (copies // BATCH * BATCH)).astype(int) | 1
    X[copies], per_item = near_copies(X[sources]), {}

    def job(name: str, make: Callable[[np.ndarray], Store]) -> Job:
        def stream() -> Any:
            (search, add, size), found = make(X), np.empty(n, np.int64)
            for start in range(0, n, BATCH):
                found[start : start + BATCH] = search(X[start : start + BATCH])
                add(np.arange(start, start + BATCH), X[start : start + BATCH])
            return found, size

        def quality(result: Any) -> float:
            per_item[name] = result[1]() / n
            return float(np.mean(np.sum(X[result[0][copies]] * X[copies], axis=1) > 0.8999))

        return Job(stream, 1, quality)

    makers = {f"faiss IVF1024,PQ96x4fs,RFlat nprobe {p}": lambda X, p=p: inverted_file(X, p) for p in (2, 4)}
    if graphs:
        makers["faiss HNSW16"] = lambda X: from_faiss(faiss.IndexHNSWFlat(X.shape[1], 16, faiss.METRIC_INNER_PRODUCT))
        makers["usearch i8"] = from_usearch
    peers = {name: job(name, make) for name, make in makers.items()}
    race = bench.race(f"Stream of {label} vectors, search then add", job("sdrml", ours), peers, target, floor=0.995)
    bench.at_least(f"Copies found, {label}", race["ours"]["quality"], 0.995)
    sizes = {name.split(" nprobe")[0]: size for name, size in per_item.items()}
    bench.figure(f"Bytes per item, {label}", "; ".join(f"{name}: {size:,.0f}" for name, size in sizes.items()))


def nothing_lost(bench: Bench) -> None:
    X, y, _, _ = mnist(bench.size(60_000, 3000))
    texts = sentence_embeddings(bench.size(20_000, 100))[1]
    steps = rng.standard_normal((len(X), 384), np.float32)
    streams = {
        "MNIST in file order": X,
        "MNIST sorted by class": X[np.argsort(y, kind="stable")],
        f"{len(texts):,} MiniLM sentences": texts,
        "sentences, then twice as many exact duplicates": np.vstack(
            [texts, texts[rng.integers(0, 20, 2 * len(texts))]]
        ),
        "a drifting stream": np.cumsum(steps, axis=0) / 100 + rng.standard_normal(steps.shape, np.float32),
        "Gaussian vectors": steps,
    }
    for name, vectors in streams.items():
        memory = VectorMemory(len(vectors))
        for start in range(0, len(vectors), BATCH):
            memory.add(range(len(vectors))[start : start + BATCH], vectors[start : start + BATCH])
        held = np.mean(memory.search(vectors).similarities > 1 - 1e-6)
        near = [np.mean(memory.search(near_copies(vectors[::5], c)).similarities > c - 1e-4) for c in (0.99, 0.9)]
        value = f"{held:.2%}; copies at cosine 0.99: {near[0]:.2%}; at 0.9: {near[1]:.2%}"
        bench.figure(f"Held vectors found: {name}", value, "99.9% of held ones", held >= 0.999)


def past_capacity(bench: Bench) -> None:
    capacity, turns = bench.size(50_000, 3000), []
    memory = VectorMemory(capacity)
    for turn in range(10):
        X, start = unit(clustered_vectors(capacity)), time.perf_counter()
        for first in range(0, capacity, BATCH):
            memory.search(X[first : first + BATCH], 1, 0.85)
            memory.add(np.arange(first, first + BATCH) + turn * capacity, X[first : first + BATCH])
        rate = capacity / (time.perf_counter() - start)
        turns.append((resident_mib(), rate / 1000, np.mean(memory.search(near_copies(X[::10])).similarities > 0.8999)))
    for turn in (2, 6, 10):
        bench.figure(
            f"After {turn} times a capacity of {capacity:,}",
            "{:.0f} MiB resident; {:.0f}k items/s; {:.2%} found".format(*turns[turn - 1]),
        )


def run(bench: Bench) -> None:
    past_capacity(bench)
    race_stream(bench, "100k", bench.size(100_000, 3000), 2, graphs=True)
    if not bench.quick:
        race_stream(bench, "1M", 1_000_000, 2, graphs=False)
    nothing_lost(bench)
