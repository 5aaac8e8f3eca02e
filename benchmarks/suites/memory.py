"""SDRMap on random codes of 32 bits, with cues of 16 and the top 4."""

import json
import os
import subprocess
import sys
from typing import Any

import numpy as np

import sdrml_ext
from benchmarks.data import as_packed, random_codes, rng, scattered_ids
from benchmarks.harness import THREADS, Bench, Job, each, resident_mib
from benchmarks.peers import exact_searches
from sdrml import SDRMap


def filled(n: int, sdr_size: int, slot_size: int, sdr_len: int = 32, threads: int = THREADS) -> Any:
    """A map, its ids and codes, and a job that queries it with half of some codes."""
    memory, ids, codes = SDRMap(sdr_size, slot_size, threads), scattered_ids(n), random_codes(n, sdr_size, sdr_len)
    memory.store(ids, codes)
    rows = rng.integers(0, n, min(n, 640_000 // sdr_len))
    cues = codes[rows, : max(sdr_len // 2, 6)]
    return (
        memory,
        ids,
        codes,
        rows,
        cues,
        Job(lambda: memory.query(cues), len(cues), lambda found: np.mean(found.padded()[0][:, 0] == ids[rows])),
    )


def race_queries(
    bench: Bench, name: str, n: int, sdr_size: int, slot_size: int, target: float = 1, **options: int
) -> Any:
    _, _, codes, rows, cues, job = parts = filled(n, sdr_size, slot_size, **options)
    few = max(min(len(rows), 10**8 // n), 256)
    peers = exact_searches(codes, sdr_size, cues[:few], rows[:few], options.get("threads", THREADS))
    return bench.race(name, job, peers, target, unit="cues"), parts


def run(bench: Bench) -> None:
    resident_memory(bench)
    for label, n, sdr_size, slot_size, target in [("1M", 10**6, 4096, 32, 200), ("100k", 10**5, 2048, 64, 20)]:
        name = f"Query, {label} codes, {sdr_size} x {slot_size}"
        race, (memory, ids, codes, _, cues, job) = race_queries(
            bench, name, bench.size(n), bench.size(sdr_size, 512), slot_size, target
        )
        bench.at_least(f"Right id first, {label} codes", race["ours"]["quality"], 0.999)

    import faiss

    packed = as_packed(codes[:20_000], memory.sdr_size)
    hnsw = Job(lambda: faiss.IndexBinaryHNSW(memory.sdr_size, 16).add(packed), len(packed))
    bench.race("Store", Job(lambda: memory.store(ids, codes), len(ids)), {"faiss BinaryHNSW16": hnsw}, 20, unit="codes")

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
    from benchmarks.data import mnist
    from sdrml import FlyHash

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
