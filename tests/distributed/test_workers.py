"""Workers that die, are retired, or look idle."""

import os

import numpy as np
import psutil
import pytest

from sdrml import VectorMemory
from sdrml.distributed import ShardedSDRMap, ShardedVectorMemory, ShardsLostError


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


def test_a_call_that_loses_a_worker_is_undone_and_can_be_repeated(client, X, tmp_path):
    local = VectorMemory()
    with ShardedVectorMemory(n_shards=2, client=client) as memory:
        for each in (local, memory):
            each.deduplicate(range(100), X[:100])
        memory.save(tmp_path)
        n_saved, rounds = len(memory), memory.deduplicate_in_rounds(range(100, 900), X[100:])
        next(rounds)
        psutil.Process(client.run(os.getpid)[memory._placement.homes[1]]).kill()
        with pytest.raises(ShardsLostError, match=r"shards \[1\]"):
            list(rounds)
        assert memory.restore() == [1] and len(memory) == n_saved
        found = memory.deduplicate(range(100, 900), X[100:])
        np.testing.assert_array_equal(found.keys, local.deduplicate(range(100, 900), X[100:]).keys)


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
