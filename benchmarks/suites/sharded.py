"""The sharded memories, on one-thread workers on this machine."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
from distributed import Client
from pyarrow import parquet

from benchmarks import corpora
from benchmarks.data import random_codes, scattered_ids
from benchmarks.harness import Bench, Job, resident_mib
from sdrml import SDRMap, TextMemory, VectorMemory
from sdrml.distributed import Records, ShardedSDRMap, ShardedTextMemory, ShardedVectorMemory, local_cluster, residence
from sdrml.distributed.sharding import merge_matches, shard_of

MEMORIES = {"texts": (TextMemory, ShardedTextMemory), "embeddings": (VectorMemory, ShardedVectorMemory)}
GROUP_ROWS = {"texts": 32768, "embeddings": 16384}  # of the Parquet files
SMALL_LIMIT, N_SMALL_WORKERS = 830 << 20, 8


def capacity(bench: Bench, client: Client) -> None:
    """Near the limit of one shard, where recall is most sensitive."""
    recalls = {}
    for n_shards in (1, 4):
        n = bench.size(130_000) * n_shards
        ids, codes = scattered_ids(n), random_codes(n, 1024, 32)
        with ShardedSDRMap(1024, bench.size(64), n_shards, client) as memory:
            memory.store(ids, codes)
            right = memory.query(codes[:, :16][::10], 1).padded()[0][:, 0] == ids[::10]
        recalls[n_shards] = right.mean()
        value = f"{right.mean():.2%}; of the oldest tenth {right[: len(right) // 10].mean():.2%}"
        bench.figure(f"Recall of {n:,} codes in {n_shards} x (1024 x 64)", value)
    bench.at_most("Recall lost by four shards with four times the codes", recalls[1] - recalls[4], 0.005, ".2%")


def throughput(bench: Bench, client: Client) -> None:
    n, sdr_size = bench.size(200_000), bench.size(2048, 256)
    ids, codes = scattered_ids(n), random_codes(n, sdr_size, 32)
    cues, local = codes[: n // 2, :16].copy(), [SDRMap(sdr_size, 64, 1) for _ in range(2)]
    with ShardedSDRMap(sdr_size, 64, 2, client) as sharded, ThreadPoolExecutor(2) as pool:

        def store_locally() -> None:
            home = shard_of(ids, 2)
            list(pool.map(lambda i: local[i].store(ids[home == i], codes[home == i]), range(2)))

        jobs = {
            "Stores": (lambda: sharded.store(ids, codes), store_locally, n),
            "Queries": (
                lambda: sharded.query(cues),
                lambda: merge_matches(list(pool.map(lambda s: s.query(cues), local)), 4),
                len(cues),
            ),
        }
        for name, (remote, here, count) in jobs.items():
            there, nearby = (count / bench.time(Job(task))["seconds"] for task in (remote, here))
            bench.at_least(
                f"{name} on two workers ({there / 1e3:.0f}k/s), as a share of two local threads",
                there / nearby,
                0.7,
                ".0%",
            )


def corpus(bench: Bench, kind: str, names: Any = corpora.CORPORA) -> Any:
    """The real texts or embeddings. The quick mode makes up a few, with repeats."""
    if bench.quick:
        rng = np.random.default_rng(0)
        X = rng.standard_normal((1500, 256), np.float32)[rng.integers(0, 1500, 2000)]
        return X if kind == "embeddings" else [" ".join(map(str, row)) for row in X[:, :8]]
    if kind == "texts":
        return [text for name in names for text in corpora.texts(name)]
    return np.concatenate([corpora.embeddings(name) for name in names])


def write_parquet(X: Any, path: Path, group_rows: int) -> Path:
    cells = pa.array(X) if isinstance(X, list) else pa.FixedSizeListArray.from_arrays(X.ravel(), X.shape[1])
    parquet.write_table(pa.table({"item": cells}), path, group_rows, use_dictionary=False)
    return path


def agreement(bench: Bench, client: Client, kind: str) -> None:
    """On the descriptions, which have the most duplicates, and chains of them."""
    local, sharded = MEMORIES[kind]
    X = corpus(bench, kind, ["descriptions"])
    kept = ~local().deduplicate(range(len(X)), X).found
    for n_shards in (2, 4):
        with sharded(n_shards=n_shards, client=client) as memory:
            also_kept = ~memory.deduplicate(None, X).found
        name = f"Rows of {len(X):,} {kind} that {n_shards} shards and one memory both keep, of those that either keeps"
        bench.at_least(name, (kept & also_kept).sum() / (kept | also_kept).sum(), 0.999, ".3%")


def deduplication_speed(bench: Bench, client: Client, kind: str, folder: Path) -> None:
    local, sharded = MEMORIES[kind]
    X = corpus(bench, kind)
    path = write_parquet(X, folder / f"{kind}.parquet", GROUP_ROWS[kind])

    def from_file() -> Any:
        cells = parquet.read_table(path).column("item")
        return cells if kind == "texts" else cells.combine_chunks().flatten().to_numpy().reshape(len(X), -1)

    def on_workers(items: Any) -> None:
        with sharded(n_shards=2, client=client) as memory:
            memory.deduplicate(None, items)

    sources = {"in memory": (X, lambda: X), "in a Parquet file": (Records(path, "item"), from_file)}
    for source, (items, read) in sources.items():
        here = bench.time(Job(lambda read=read: local(n_threads=2).deduplicate(range(len(X)), read())))["seconds"]
        there = bench.time(Job(lambda items=items: on_workers(items)))["seconds"]
        name = f"{len(X):,} {kind} {source} on two workers ({there:.2f} s), as a share of two local threads"
        bench.at_least(name, here / there, 0.7, ".0%")


def killed_midway(bench: Bench, client: Client, folder: Path) -> None:
    """Kill one of the benchmark's own workers once it holds some of the texts, and run the command again."""
    texts = corpus(bench, "texts")
    (folder / "texts.jsonl").write_text("".join(json.dumps({"body": text}) + "\n" for text in texts))

    def start(name: str, *options: str) -> subprocess.Popen[bytes]:
        outputs = [f"--{kind}={folder}/{name}-{kind}.jsonl" for kind in ("kept", "removed")]
        arguments = [f"{folder}/texts.jsonl", "--text=body", f"--state={folder}/{name}", *outputs, *options]
        return subprocess.Popen([sys.executable, "-m", "sdrml", "dedup", *arguments], stdout=subprocess.DEVNULL)

    def keys_held() -> int:
        return sum(len(resident.shard.form.memory) for resident in list(residence._residents.values()))

    start("local").wait()
    on_cluster = f"--scheduler={client.scheduler.address}"
    first_try, victim = start("sharded", on_cluster), min(client.nthreads())
    while first_try.poll() is None and client.run(keys_held)[victim] < len(texts) // 4:
        time.sleep(0.02)
    psutil.Process(client.run(os.getpid)[victim]).kill()
    statuses = [first_try.wait(), start("sharded", on_cluster).wait()]
    is_right = statuses == [1, 0] and all(
        (folder / f"local-{kind}.jsonl").read_bytes() == (folder / f"sharded-{kind}.jsonl").read_bytes()
        for kind in ("kept", "removed")
    )
    name = f"Outputs for {len(texts):,} texts after a worker is killed halfway, against those of one machine"
    bench.figure(name, "equal" if is_right else f"different, with statuses {statuses}", "equal", is_right)


def beyond_one_worker(bench: Bench, folder: Path) -> None:
    """The embeddings three times, with their components in another order each time, which makes them new ones."""
    X = corpus(bench, "embeddings")
    orders = [np.random.default_rng(seed).permutation(X.shape[1]) for seed in range(3)]
    paths = [write_parquet(X.take(order, axis=1), folder / f"{i}.parquet", 4096) for i, order in enumerate(orders)]
    n_rows, n_bytes = len(orders) * len(X), len(orders) * X.nbytes
    del X
    n_workers, limit = bench.size(N_SMALL_WORKERS, 1), SMALL_LIMIT
    with (
        local_cluster(n_workers, n_workers, limit) as client,
        ShardedVectorMemory(n_shards=n_workers, client=client) as memory,
    ):
        resident = [
            resident_mib() for _ in memory.deduplicate_in_rounds(None, Records(paths, "item", partition_bytes=4 << 20))
        ]
        name = f"{n_rows:,} embeddings on {n_workers} workers of {limit >> 20} MiB, as a multiple of that limit"
        bench.at_least(name, n_bytes / limit, 1.5, ".2f")
        bench.figure("What their shards then hold", f"{len(memory):,} vectors in {memory.nbytes >> 20:,} MiB")
    early = len(resident) // 10
    bench.at_most("MiB that the client gains after the first tenth", max(resident[early:]) - resident[early], 20, ".1f")


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with local_cluster(2, n_threads=2) as client:
            capacity(bench, client)
            throughput(bench, client)
            for kind in MEMORIES:
                agreement(bench, client, kind)
                deduplication_speed(bench, client, kind, Path(folder))
            if not bench.quick:  # so few texts are done before a worker can be killed
                killed_midway(bench, client, Path(folder))
        beyond_one_worker(bench, Path(folder))
