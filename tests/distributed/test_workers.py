"""Workers that die, are retired, or look idle."""

import os
import time

import numpy as np
import psutil
import pytest

from sdrml import VectorMemory
from sdrml.distributed import ShardedSDRMap, ShardedVectorMemory, ShardsLostError, local_cluster, residence


@pytest.fixture
def X(rng, monkeypatch):
    monkeypatch.setattr("sdrml.distributed.feeds.FIRST_PART_ITEMS", 300)
    return rng.standard_normal((300, 32))[rng.integers(0, 300, 900)] + 0.1 * rng.standard_normal((900, 32))


def test_an_adaptive_cluster_keeps_the_workers_that_hold_shards(client):
    def may_close():
        return client.sync(client.scheduler.workers_to_close, n=2)

    with ShardedSDRMap(64, 4, n_shards=1, client=client) as memory:
        assert set(may_close()) == set(client.nthreads()) - {memory._placement.homes[0]}
    client.submit(int).result()  # by now the scheduler has heard that the shard is freed
    assert len(may_close()) == 2


def test_shards_outlive_a_rebalance_and_then_a_cluster_that_shrinks_by_itself(X):
    def move_all_that_can_go(dask_scheduler):
        dask_scheduler.MEMORY_REBALANCE_SENDER_MIN = dask_scheduler.MEMORY_REBALANCE_HALF_GAP = 0
        dask_scheduler.MEMORY_REBALANCE_MEASURE = "managed_total"

    with local_cluster(2, n_threads=2) as client, ShardedVectorMemory(n_shards=1, client=client) as memory:
        memory.add(range(900), X)
        home = memory._placement.homes[0]
        other_data = client.scatter([bytes(10_000)] * 10, workers=[home], hash=False)
        (last := client.submit(int)).result()  # by now the scheduler has heard which results are freed
        client.run_on_scheduler(move_all_that_can_go)
        client.rebalance()
        assert len(set(map(tuple, client.who_has(other_data).values()))) == 2
        del other_data, last
        client.cluster.adapt(minimum=0, maximum=2, interval="20ms", wait_count=1)
        deadline = time.monotonic() + 30
        while len(client.nthreads()) > 1 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert list(client.nthreads()) == [home] and len(memory) == 900


@pytest.mark.parametrize("moment", ["midway", "at the end"])
def test_a_call_that_loses_a_worker_is_undone_and_can_be_repeated(client, X, tmp_path, moment):
    local = VectorMemory()
    with ShardedVectorMemory(n_shards=2, client=client) as memory:
        for each in (local, memory):
            each.deduplicate(range(100), X[:100])
        memory.save(tmp_path)
        n_saved, rounds = len(memory), memory.deduplicate_in_rounds(range(100, 900), X[100:])
        n_rows = len(next(rounds))
        while moment == "at the end" and n_rows < 800:
            n_rows += len(next(rounds))
        psutil.Process(client.run(os.getpid)[memory._placement.homes[1]]).kill()
        with pytest.raises(ShardsLostError, match=r"shards \[1\]"):
            list(rounds)
        assert memory.restore() == [1] and len(memory) == n_saved
        found = memory.deduplicate(range(100, 900), X[100:])
        np.testing.assert_array_equal(found.keys, local.deduplicate(range(100, 900), X[100:]).keys)


def test_a_worker_that_dies_with_an_answer_ready_is_not_waited_for(client, monkeypatch):
    with ShardedVectorMemory(n_shards=1, client=client) as memory:
        placement = memory._placement
        process, fetch = psutil.Process(client.run(os.getpid)[placement.homes[0]]), placement._fetch
        monkeypatch.setattr(placement, "_fetch", lambda futures: process.kill() or fetch(futures))
        with pytest.raises(ShardsLostError):
            len(memory)


def test_a_shard_goes_with_its_anchor_whatever_its_worker_has_heard_but_not_to_disk(client, X):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()

    with ShardedVectorMemory(n_shards=1, client=client) as memory:
        memory.add(range(900), X)
        placement, home = memory._placement, memory._placement.homes[0]
        client.run(spill)
        assert len(memory) == 900 and placement.homes[0] == home
        client.replicate([placement._anchors[0]])
        assert len(memory) == 900 and placement.homes[0] != home
        client.run(residence.release, placement.token, workers=[placement.homes[0]])  # as if it had never arrived
        assert len(memory) == 900 and placement.homes[0] == home


def test_a_retired_worker_hands_its_shards_over_even_during_a_call(client, X):
    with ShardedVectorMemory(n_shards=2, client=client) as memory, ShardedSDRMap(64, 4, 2, client) as table:
        table.store(range(20), [[i, i + 20] for i in range(20)])
        rounds = memory.deduplicate_in_rounds(None, X)
        results, retired = [next(rounds)], memory._placement.homes[0]
        client.cluster.scale(3)
        assert list(client.retire_workers([retired])) == [retired]
        keys = np.concatenate([each.keys for each in (*results, *rounds)])
        np.testing.assert_array_equal(keys, VectorMemory().deduplicate(range(900), X).keys)
        assert table.query([[i, i + 20] for i in range(20)]).ids.tolist() == list(range(20))
        assert retired not in client.nthreads() and len(memory) == 900 - len(keys)
