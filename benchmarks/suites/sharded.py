"""ShardedSDRMap on two one-thread workers."""

from concurrent.futures import ThreadPoolExecutor

from distributed import Client, LocalCluster

from benchmarks.data import random_codes, scattered_ids
from benchmarks.harness import Bench, Job
from sdrml import SDRMap
from sdrml.distributed import ShardedSDRMap
from sdrml.distributed.sharding import merge_matches, shard_of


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


def run(bench: Bench) -> None:
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        capacity(bench, client)
        throughput(bench, client)
