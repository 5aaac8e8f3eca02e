import json
import os
from pathlib import Path

import dask.array as da
import numpy as np
import psutil
import pytest
from kinds import KINDS
from twins import as_pairs, random_codes

import sdrml
from sdrml.distributed import ShardedSDRMap, ShardsLostError, residence
from sdrml.distributed.sharding import shard_of


@pytest.fixture
def items(rng):
    return rng.permutation(4000) * 1000 - 2_000_000, random_codes(rng, 4000, 128, 10)


def test_the_hash_is_splitmix64_and_deals_evenly():
    assert shard_of([0], 2**32)[0] == 0xE220A839  # the generator's first output from seed 0
    assert np.bincount(shard_of(np.arange(0, 160_000, 4), 4)).min() > 9700


def test_answers_equal_those_of_local_shards(client, items, monkeypatch):
    monkeypatch.setattr("sdrml.distributed.sharded_map.MESSAGE_BITS", 5000)
    ids, codes = items
    local, cues = [sdrml.SDRMap(128, 4) for _ in range(3)], [*codes[:900, :6], [], [3]]
    for i, shard in enumerate(local):
        own = shard_of(ids, 3) == i
        shard.store(ids[own], codes[own])
        shard.remove(ids[:99][own[:99]], codes[:99][own[:99], :4])
    rows = zip(*(as_pairs(shard.queryExtended(cues, 1)) for shard in local), strict=True)
    expected = [sorted((pair for part in row for pair in part), key=lambda pair: (-pair[1], pair[0])) for row in rows]
    with ShardedSDRMap(128, 4, 3, client) as sharded:
        sharded.store(ids, codes)
        sharded.remove(ids[:99], [*codes[:98, :4], codes[98, :4].tolist()])
        assert as_pairs(sharded.query(cues)) == [row[:4] for row in expected]
        assert as_pairs(sharded.queryExtended(cues, 3)) == [[pair for pair in row if pair[1] >= 3] for row in expected]
        assert len(sharded.query([])) == 0


def test_a_dask_array_is_made_and_stored_on_the_workers(client, items):
    ids, codes = items
    here = os.getpid()

    def only_on_workers(block):
        assert os.getpid() != here
        return block

    bad = codes.copy()
    bad[3500, 0] = 128
    with ShardedSDRMap(128, 4, 3, client) as lazy, ShardedSDRMap(128, 4, 3, client) as plain:
        with pytest.raises(ValueError, match=r"sdr_list\[3500\] has bit 128"):
            lazy.store(ids, da.from_array(bad, 700))
        assert lazy.fill == 0
        lazy.store(ids, da.from_array(codes, (700, 5)).map_blocks(only_on_workers, meta=codes[:0]))
        plain.store(ids, codes)
        assert lazy.queryExtended(codes, 2) == plain.queryExtended(codes, 2)


def test_shards_that_do_not_fit_are_refused(client):
    with pytest.raises(MemoryError, match="memory limit of 1.0 GiB"):
        ShardedSDRMap(2048, 64, 4, client)


def test_save_is_whole_or_absent_and_loads_on_other_workers(client, items, tmp_path, monkeypatch):
    ids, codes = items
    with ShardedSDRMap(128, 4, 1, client) as sharded:
        sharded.store(ids, codes)
        sharded.save(tmp_path)
        sharded.save(tmp_path)
        before = sharded.query(codes)
        assert len(list(tmp_path.iterdir())) == 2
        sharded.clear()
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("sdrml.distributed.manifest.replacing", lambda path: 1 / 0)
            sharded.save(tmp_path)
    assert (
        sdrml.load(tmp_path / json.loads((tmp_path / "manifest.json").read_text())["shards"][0]).query(codes) == before
    )
    for name in ("OMP_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_", "PYTHONHASHSEED"):
        monkeypatch.delenv(name, raising=False)
    environment = dict(os.environ)
    with ShardedSDRMap.load(tmp_path) as own_cluster:
        assert dict(os.environ) == environment
        assert list(own_cluster.client.run(os.getenv, "OMP_NUM_THREADS").values()) == ["1"]
        assert own_cluster.query(codes) == before and len(own_cluster.client.nthreads()) == 1
        services = own_cluster.client.cluster.scheduler.http_server._sockets.values()
        assert {socket.getsockname()[0] for socket in services} == {"127.0.0.1"}


def test_a_dead_worker_is_named_and_its_shards_restored(client, items, tmp_path):
    ids, codes = items
    with ShardedSDRMap(128, 4, 4, client) as sharded:
        sharded.store(ids, codes)
        sharded.save(tmp_path)
        before = sharded.query(codes)
        psutil.Process(client.run(os.getpid)[sharded._placement.homes[1]]).kill()
        for call in (lambda: sharded.query(codes), lambda: sharded.store(ids, codes), lambda: sharded.save(tmp_path)):
            with pytest.raises(ShardsLostError, match=r"shards \[1, 3\]"):
                call()
        assert sharded.restore() == [1, 3]
        assert sharded.query(codes) == before

        home = sharded._placement.homes[0]
        client.run(residence.release, sharded._placement.token, workers=[home])  # as after a restart in place
        with pytest.raises(ShardsLostError):
            sharded.query(codes)
        assert 0 in sharded.restore() and sharded.query(codes) == before


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_folders_of_older_releases_open(client, version):
    folder = Path(__file__).parent.parent / "files"
    with ShardedSDRMap.load(folder / f"shards.{version}", client) as old:
        np.testing.assert_array_equal(KINDS["SDRMap"].answer(old), np.load(folder / f"answers.{version}.npz")["shards"])
