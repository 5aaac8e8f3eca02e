"""SDRMap beside exact searches, on generated codes of 32 bits and on FlyHash's codes of MNIST."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

import sdrml_ext
from benchmarks.data import as_packed, mnist, random_codes, rng, scattered_ids
from benchmarks.harness import THREADS, Bench, Job, each, resident_mib
from benchmarks.inverted_index import InvertedIndex
from benchmarks.peers import exact_searches
from sdrml import FlyHash, SDRMap
from sdrml._core.checks import format_bytes
from sdrml.memory import plan

PLAIN_INDEX, BLOCKED_INDEX = "C inverted index", "C inverted index in blocks"
SIZES = [("1M", 10**6, 4096, 32, 40), ("100k", 10**5, 2048, 64, 8)]  # codes, sdr_size, a roomy slot_size, target

Quality = Callable[[np.ndarray], float]  # from the row that was found first for each of the first cues


def filled(n: int, sdr_size: int, slot_size: int, sdr_len: int = 32, threads: int = THREADS) -> Any:
    """A map, its ids and codes, and a job that queries it with half of some codes."""
    memory, ids, codes = SDRMap(sdr_size, slot_size, threads), scattered_ids(n), random_codes(n, sdr_size, sdr_len)
    memory.store(ids, codes)
    rows = rng.integers(0, n, min(n, 640_000 // sdr_len))
    cues = codes[rows, : max(sdr_len // 2, 6)]
    job = Job(
        lambda: memory.query(cues),
        len(cues),
        lambda found: np.mean(found.padded()[0][:, 0] == ids[rows]),
        memory.nbytes,
    )
    return memory, ids, codes, rows, cues, job


def race_queries(
    bench: Bench, name: str, n: int, sdr_size: int, slot_size: int, target: float = 1, **options: int
) -> Any:
    _, _, codes, rows, cues, job = parts = filled(n, sdr_size, slot_size, **options)
    few = max(min(len(rows), 10**8 // n), 256)
    peers = exact_searches(codes, sdr_size, cues[:few], rows[:few], options.get("threads", THREADS))
    return bench.race(name, job, peers, target, unit="cues"), parts


def index_jobs(codes: np.ndarray, sdr_size: int) -> Callable[[np.ndarray, int, int, Quality], dict[str, Job]]:
    """Build both inverted indexes. The result makes their jobs, from cues, a number of ids, threads and a quality."""
    indexes = {PLAIN_INDEX: InvertedIndex(codes, sdr_size, False), BLOCKED_INDEX: InvertedIndex(codes, sdr_size, True)}

    def jobs(cues: np.ndarray, k: int, threads: int, quality: Quality) -> dict[str, Job]:
        few = cues[: 10**9 // len(codes)]
        return {
            name: Job(partial(index.query, few, k, threads), len(few), lambda found: quality(found[:, 0]), index.nbytes)
            for name, index in indexes.items()
        }

    return jobs


def best_id_job(memory: SDRMap, ids: np.ndarray, cues: np.ndarray, quality: Quality) -> Job:
    """Ask for the best id alone. `ids` are those of the stored rows."""
    order = np.argsort(ids)

    def score(found: Any) -> float:
        best_ids, hits = (column[:, 0] for column in found.padded())
        rows = order[np.searchsorted(ids[order], np.where(hits > 0, best_ids, ids[0]))]
        return quality(np.where(hits > 0, rows, -1))

    return Job(lambda: memory.query(cues, 1), len(cues), score, memory.nbytes)


def share_equal(expected: np.ndarray) -> Quality:
    return lambda found: float(np.mean(found == expected[: len(found)]))


def with_wrong_bits(cues: np.ndarray, codes: np.ndarray, sdr_size: int, n_wrong: int) -> np.ndarray:
    """Replace the first `n_wrong` bits of each cue by bits that its code lacks."""
    drawn = random_codes(len(cues), sdr_size, codes.shape[1] + n_wrong)
    is_in_code = (drawn[:, :, None] == codes[:, None, :]).any(axis=2)
    wrong = np.take_along_axis(drawn, np.argsort(is_in_code, axis=1, kind="stable")[:, :n_wrong], axis=1)
    return np.hstack([wrong, cues[:, n_wrong:]])


def race_generated(bench: Bench, label: str, n: int, sdr_size: int, slot_size: int, target: float) -> Any:
    """The top 4 from a roomy table, then the best id from a planned one. Returns what `filled` gave for the first."""
    _, ids, codes, rows, cues, job = parts = filled(n, sdr_size, slot_size)
    indexes, is_right = index_jobs(codes, sdr_size), share_equal(rows)
    few = max(min(len(rows), 10**8 // n), 256)
    peers = indexes(cues, 4, THREADS, is_right) | exact_searches(codes, sdr_size, cues[:few], rows[:few])
    # These hold a column and a value per ON bit and an offset per column, and a bit per position.
    peers["sparse_dot_topn"].nbytes = 8 * codes.size + 4 * (sdr_size + 1)
    peers["faiss BinaryFlat"].nbytes = n * sdr_size // 8
    bench.race(f"Top 4, {label} generated codes, {sdr_size} x {slot_size}", job, peers, unit="cues")

    memory = SDRMap(sdr_size, plan(n, recall=0.999, sdr_size=sdr_size).slot_size, n_threads=1)
    memory.store(ids, codes)
    work = f"Best id, one thread, {label} generated codes, {sdr_size} x {memory.slot_size}"
    peers = indexes(cues, 1, 1, is_right)
    race = bench.race(work, best_id_job(memory, ids, cues, is_right), peers, target, unit="cues")
    bench.at_least(f"Right id first, {label} generated codes", race["ours"]["quality"], 0.999)
    ratio = race["peers"][PLAIN_INDEX]["seconds"] / race["ours"]["seconds"]
    bench.at_least(f"Best id, {label} generated codes, times as fast as the index without blocks", ratio, target, ".1f")

    noisy = with_wrong_bits(cues, codes[rows], sdr_size, 4)
    peers = indexes(noisy, 1, 1, is_right)
    bench.race(f"{work}, 4 of 16 bits wrong", best_id_job(memory, ids, noisy, is_right), peers, unit="cues")
    return parts


def race_mnist(bench: Bench) -> None:
    """Real codes crowd on some pairs of bits, and have close rivals."""
    X, y, X_test, y_test = mnist(bench.size(60_000))
    encoder = FlyHash().fit(X)
    codes, ids, memory = encoder.encode(X), scattered_ids(len(X)), SDRMap(n_threads=1)
    memory.store(ids, codes)
    indexes, rows = index_jobs(codes, memory.sdr_size), rng.integers(0, len(X), len(X_test))

    def has_right_digit(found: np.ndarray) -> float:
        return float(np.mean((found >= 0) & (y[found] == y_test[: len(found)])))

    for name, cues, quality in [
        ("half of a stored code", rng.permuted(codes[rows], axis=1)[:, :16], share_equal(rows)),
        ("a test image's code", encoder.encode(X_test[:2000]), has_right_digit),
    ]:
        work = f"Best id, one thread, FlyHash of MNIST, {memory.sdr_size} x {memory.slot_size}, from {name}"
        bench.race(work, best_id_job(memory, ids, cues, quality), indexes(cues, 1, 1, quality), unit="cues")


def race_store(bench: Bench, memory: SDRMap, ids: np.ndarray, codes: np.ndarray) -> None:
    import faiss

    packed = as_packed(codes[:20_000], memory.sdr_size)

    def build_graph() -> Any:
        graph = faiss.IndexBinaryHNSW(memory.sdr_size, 16)
        graph.add(packed)
        return graph

    def graph_bytes(graph: Any) -> int:
        return len(faiss.serialize_index_binary(graph)) * len(codes) // len(packed)

    peers = {
        BLOCKED_INDEX: Job(lambda: InvertedIndex(codes, memory.sdr_size, True), len(ids), nbytes=attrgetter("nbytes")),
        "faiss BinaryHNSW16": Job(build_graph, len(packed), nbytes=graph_bytes),
    }
    ours = Job(lambda: memory.store(ids, codes), len(ids), nbytes=memory.nbytes)
    bench.race("Store 100k generated codes", ours, peers, unit="codes")


def run(bench: Bench) -> None:
    resident_memory(bench)
    for label, n, sdr_size, slot_size, target in SIZES:
        memory, ids, codes, _, cues, job = race_generated(
            bench, label, bench.size(n), bench.size(sdr_size, 512), slot_size, target
        )
    race_mnist(bench)
    race_store(bench, memory, ids, codes)
    bench.figure("The table of the timings below", format_bytes(memory.nbytes))

    memory.n_threads = 1
    batch, single = bench.time(job)["seconds"], bench.time(each(memory.query, cues[:5000]))["seconds"]
    bench.at_most(
        f"One cue per call ({single * 1e6:.1f} us), in batch times per cue on one thread", single / batch, 4, ".2f"
    )
    bench.figure("A query in a batch, on one thread", f"{batch * 1e6:.1f} us")
    for level in sdrml_ext.LEVELS:
        command = [sys.executable, "-m", __name__, *["--quick"] * bench.quick]
        rates = json.loads(subprocess.check_output(command, env=os.environ | {"SDRML_SIMD": level}))
        for threads, (queries, stores, encodings) in rates.items():
            value = f"{queries:,.0f}k cues/s; {stores:,.0f}k stores/s; {encodings:,.0f}k encodings/s"
            bench.figure(f"{level}, {threads} thread{'s' * (threads != '1')}", value)


def resident_memory(bench: Bench) -> None:
    ids, codes = scattered_ids(20_000), random_codes(20_000, 1024, 32)
    SDRMap(1024, 1).store(ids, codes)  # so that threads and scratch memory exist beforehand
    before, memory = resident_mib(), SDRMap(1024, 64)
    memory.store(ids, codes)
    written = resident_mib()
    for turn in range(bench.size(20)):
        memory.store(ids ^ turn + 1, codes)
    share = (written - before) * 2**20 / memory.nbytes
    bench.figure("Resident memory over `nbytes`, 1024 x 64", f"{share:.3f}", "within 3%", abs(share - 1) < 0.03)
    bench.at_most("Its growth in MiB over 400,000 more stores", resident_mib() - written, 1, ".1f")


def rates_at_this_level(bench: Bench) -> dict[int, list[float]]:
    memory, ids, codes, _, _, job = filled(bench.size(10**5), bench.size(2048, 512), 64)
    X = mnist(bench.size(20_000))[0]
    encoder, rates = FlyHash().fit(X), {}
    for memory.n_threads in (1, THREADS):
        encoder.n_threads = memory.n_threads
        jobs = job, Job(lambda: memory.store(ids, codes), len(ids)), Job(lambda: encoder.encode(X), len(X))
        rates[memory.n_threads] = [1e-3 / bench.time(each_job)["seconds"] for each_job in jobs]
    return rates


if __name__ == "__main__":
    print(json.dumps(rates_at_this_level(Bench("--quick" in sys.argv))))
