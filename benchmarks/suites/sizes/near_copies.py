"""TextMemory and VectorMemory. The quality is the share found of the near copies."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import faiss
import numpy as np
from rensa import RMinHashDeduplicator

from benchmarks import text_peers
from benchmarks.data import near_copies
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.peers import faiss_bytes, faiss_deduplicated, faiss_drops
from benchmarks.suites.text import deduplicated
from benchmarks.suites.vectors import RESCORED, THRESHOLD
from benchmarks.untuned import COPY_COSINE, NPROBE, mixed_texts, sizes, vectors_with_copies
from sdrml import TextMemory, VectorMemory

MOST_PEER_TEXTS = 64_000
CALLS_PER_RUN, N_SPARE = 300, 3300  # a job is run at most eleven times
SEARCH_NPROBES = 1, 4, 16


def one_per_call(is_dropped: Callable[[int], bool], first: int, truth: np.ndarray, nbytes: Any = None) -> Job:
    """Each run takes the next rows of the stream, so that none has been seen before."""
    rows = itertools.count(first)

    def run() -> dict[int, bool]:
        return {row: is_dropped(row) for row in itertools.islice(rows, CALLS_PER_RUN)}

    return Job(run, CALLS_PER_RUN, lambda drops: np.mean([drops[row] for row in drops if truth[row]]), nbytes)


def race_texts(bench: Bench, n: int, stream: list[str]) -> None:
    truth, texts, few = deduplicated(stream[: n + N_SPARE], recall=1)[0], stream[:n], stream[: min(n, MOST_PEER_TEXTS)]

    def share_found(dropped: np.ndarray) -> float:
        return float(dropped[truth[: len(dropped)]].mean())

    ours = Job(lambda: deduplicated(texts), n, lambda result: share_found(result[0]), lambda result: result[1].nbytes)
    peers = {name: Job(partial(text_peers.PEERS[name], few), len(few), share_found) for name in ("rensa", "gaoya")}
    bench.race(f"TextMemory: de-duplicate {n:,}", ours, peers, unit="texts")

    memory = TextMemory(n_threads=THREADS)
    memory.deduplicate(range(n), texts)
    index = RMinHashDeduplicator(text_peers.THRESHOLD, text_peers.N_HASHES, True, text_peers.N_BANDS)
    index.add_pairs((str(row), text_peers.ngrams(text)) for row, text in enumerate(few))
    ours = one_per_call(lambda row: memory.deduplicate(row, stream[row]).found[0], n, truth, lambda _: memory.nbytes)
    peer = one_per_call(
        lambda row: not index.add_pairs([(str(row), text_peers.ngrams(stream[row]))])[0], len(few), truth
    )
    bench.race(f"TextMemory of {n:,}: de-duplicate one per call", ours, {"rensa": peer}, unit="texts")


def race_vectors(bench: Bench, n: int) -> None:
    stream, is_copy = vectors_with_copies(n + N_SPARE)
    X, filled = stream[:n], {}

    def ours() -> np.ndarray:
        filled["memory"] = VectorMemory(n_threads=THREADS)
        return filled["memory"].deduplicate(range(n), X, THRESHOLD).found

    def theirs() -> np.ndarray:
        dropped, filled["index"] = faiss_deduplicated(X, THRESHOLD, NPROBE, RESCORED)
        return dropped

    def share_found(dropped: np.ndarray) -> float:
        return float(dropped[is_copy[:n]].mean())

    peers = {f"faiss IVF-PQ, nprobe {NPROBE}": Job(theirs, n, share_found, lambda _: faiss_bytes(filled["index"]))}
    own = Job(ours, n, share_found, lambda _: filled["memory"].nbytes)
    bench.race(f"VectorMemory: de-duplicate {n:,}", own, peers, unit="vectors")
    memory, index = filled["memory"], filled["index"]

    own = one_per_call(lambda row: memory.deduplicate(row, stream[row], THRESHOLD).found[0], n, is_copy, memory.nbytes)
    peer = one_per_call(lambda row: faiss_drops(index, stream[row, None], THRESHOLD)[0], n, is_copy, faiss_bytes(index))
    bench.race(f"VectorMemory of {n:,}: de-duplicate one per call", own, dict.fromkeys(peers, peer), unit="vectors")
    race_searches(bench, n, memory, index, near_copies(X[~is_copy[:n]][-2000:], COPY_COSINE))


def race_searches(bench: Bench, n: int, memory: VectorMemory, index: Any, queries: np.ndarray) -> None:
    """Every query is a near copy of a held row."""
    queries, index_bytes = queries.astype(np.float32), faiss_bytes(index)

    def theirs(nprobe: int, batch: np.ndarray) -> np.ndarray:
        inverted.nprobe = nprobe
        return np.asarray(index.search(batch, 1)[0][:, 0] >= THRESHOLD)

    def job(search: Callable[[np.ndarray], np.ndarray], batches: Any, nbytes: int) -> Job:
        return Job(each(search, batches).run, sum(map(len, batches)), np.mean, nbytes)

    inverted = faiss.extract_index_ivf(index)
    for interface, batches in {"a batch": [queries], "one per call": queries[:CALLS_PER_RUN, None]}.items():
        ours = job(lambda batch: memory.search(batch, 1, THRESHOLD).found, batches, memory.nbytes)
        peers = {f"faiss IVF-PQ, nprobe {p}": job(partial(theirs, p), batches, index_bytes) for p in SEARCH_NPROBES}
        bench.race(f"VectorMemory of {n:,}: search, {interface}", ours, peers, floor=None, unit="queries")


def run(bench: Bench) -> None:
    faiss.omp_set_num_threads(THREADS)
    for n in sizes(bench, 64_000):
        race_texts(bench, n, mixed_texts(n + N_SPARE, bench.quick))
        race_vectors(bench, n)
