"""The sharded keyed memories give what the local ones do."""

from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array

from sdrml import TextMemory, VectorMemory
from sdrml.distributed import ShardedTextMemory, ShardedVectorMemory
from sdrml.distributed.parts import key_array
from sdrml.distributed.sharding import shard_of_keys


def drifting_vectors(rng, n):
    """Walks in which neighbours match and second neighbours often do not, so that each verdict hangs on the last."""
    steps = rng.standard_normal((n // 20, 20, 24)) * np.r_[1, [0.4] * 19][:, None]
    return np.cumsum(steps, axis=1).reshape(n, -1)


def drifting_texts(rng, n):
    words, starts = rng.integers(0, 10**6, 4 * n + 40), np.cumsum(rng.integers(1, 5, n))
    return np.array([" ".join(map(str, words[start : start + rng.integers(28, 36)])) for start in starts], object)


@pytest.fixture(params=["vectors", "texts"])
def kind(request):
    if request.param == "vectors":
        return VectorMemory, ShardedVectorMemory, drifting_vectors
    return TextMemory, ShardedTextMemory, drifting_texts


@pytest.fixture(autouse=True)
def small_rounds(monkeypatch):
    monkeypatch.setattr("sdrml.distributed.feeds.FIRST_PART_ITEMS", 100)


def assert_same(ours, expected):
    np.testing.assert_array_equal(ours.offsets, expected.offsets)
    np.testing.assert_allclose(ours.similarities, expected.similarities, atol=1e-5)


def test_a_key_has_one_shard_whatever_comes_with_it():
    keys = [0, -1, 2**40, -(2**63), 2**63 - 1]
    mixed = shard_of_keys(key_array([*keys, 2**64 - 1, "a", "\ud800"]), 1000)
    assert mixed[:5].tolist() == shard_of_keys(key_array(keys), 1000).tolist()
    assert shard_of_keys(key_array(["a"]), 2**32)[0] == shard_of_keys(key_array([0xE8B7BE43]), 2**32)[0]  # its CRC-32


@pytest.mark.parametrize("shuffled", [False, True])
def test_deduplicate_acts_item_by_item_and_again_alike(client, kind, rng, shuffled):
    Local, Sharded, make = kind
    X, keys = make(rng, 5000), [f"k{i}" for i in range(5000)]
    X = rng.permutation(X) if shuffled else X
    local = Local(recall=1)
    expected = local.deduplicate(keys, X)
    assert 0.3 < expected.found.mean() < 0.9
    with Sharded(recall=1, n_shards=3, client=client) as sharded:
        first = sharded.deduplicate(keys, X)
        assert_same(first, expected)
        assert (first.keys == expected.keys).mean() > 0.99  # the others are ties
        assert sorted(sharded.keys()) == sorted(local.keys())
        assert_same(sharded.deduplicate(keys, X), expected)
        assert len(sharded) == len(local)


def test_a_call_that_repeats_some_keys_names_the_same_matches(client, kind, rng):
    Local, Sharded, make = kind
    X, local = make(rng, 1000), Local(recall=1)
    with Sharded(recall=1, n_shards=2, client=client) as sharded:
        for n_keys in (200, 700):
            keys = rng.permutation(1000)[:n_keys]
            assert_same(sharded.deduplicate(keys, X[keys]), local.deduplicate(keys, X[keys]))


def test_a_key_that_comes_again_is_refused_although_its_first_item_was_dropped(client, kind, rng):
    _, Sharded, make = kind
    X = make(rng, 400)
    X[1] = X[0]
    with Sharded(n_shards=2, client=client) as memory:
        with pytest.raises(ValueError, match=r"keys\[399\] is 1, which also stands at an earlier position"):
            memory.deduplicate([*range(399), 1], X)
        X[399] = X[1]
        assert len(memory) == 0 and memory.deduplicate([*range(399), 1], X).found[[1, 399]].all()


def test_the_other_calls_agree_with_a_local_memory(client, kind, rng, tmp_path):
    Local, Sharded, make = kind
    X, local = make(rng, 400), Local()
    with Sharded(n_shards=3, client=client) as sharded:
        assert sharded.search(X[:3]).counts.tolist() == [0, 0, 0] and len(sharded.deduplicate([], X[:0])) == 0
        for memory in (local, sharded):
            assert memory.add(range(300), X[:300]) == memory.add(["new", 7], X[300:302]) == []
            assert memory.remove([1, 2, "absent"]) == 2
        assert len(sharded) == 299 and "new" in sharded and 1 not in sharded
        assert sharded.nbytes > 0 and sharded.audit() > 0.98
        sharded.save(tmp_path)
    with Sharded.load(tmp_path, client) as loaded:
        for k, least in ((1, None), (5, 0.5), (None, 0.6)):
            assert_same(loaded.search(X, k, least), local.search(X, k, least))
        assert loaded.search(X[300:302]).keys.tolist() == ["new", 7]
        assert_same(loaded.deduplicate(range(1000, 1400), X), local.deduplicate(range(1000, 1400), X))
    other = ShardedTextMemory if Sharded is ShardedVectorMemory else ShardedVectorMemory
    with pytest.raises(ValueError, match=f"holds the shards of a {Local.__name__}"):
        other.load(tmp_path, client)


def test_each_shard_keeps_its_share_of_the_capacity(client, rng):
    X = rng.standard_normal((600, 64))
    with ShardedVectorMemory(100, n_shards=3, client=client) as memory:
        evicted = memory.add(range(300), X[:300]) + memory.deduplicate(range(300, 600), X[300:]).evicted
        assert len(memory) == 100 and min(memory.keys()) > 400
        evicted += memory.resize(10)
        assert len(memory) == 10 and sorted(evicted + memory.keys()) == list(range(600))
        with pytest.raises(ValueError, match="capacity=2"):
            memory.resize(2)


def test_a_refused_call_changes_nothing(client, rng):
    X = rng.standard_normal((600, 16))
    bad = np.where(np.arange(600)[:, None] == 555, 0, X)
    with ShardedVectorMemory(n_shards=2, client=client) as memory:
        memory.add("held", -X[0])
        for call in (memory.add, memory.deduplicate):
            for items in (bad, da.from_array(bad, (250, 16))):
                with pytest.raises(ValueError, match=r"X\[555\] is all zeros"):
                    call(range(600), items)
        with pytest.raises(ValueError, match=r"keys\[599\] is 'held', which is already held with other content"):
            memory.deduplicate([*range(599), "held"], X)
        with pytest.raises(ValueError, match=r"keys\[599\] is 598, which also stands at position 598"):
            memory.deduplicate([*range(599), 598], X)
        with pytest.raises(ValueError, match="X has 3 features"):
            memory.add(1, [1, 2, 3])
        rounds = memory.deduplicate_in_rounds(None, X)
        next(rounds)
        with pytest.raises(RuntimeError, match="is under way"):
            len(memory)
        rounds.close()
        assert memory.keys() == ["held"]


@pytest.mark.parametrize("form", ["float16", "sparse"])
def test_vectors_come_back_in_the_order_asked(client, rng, form):
    X = rng.standard_normal((50, 1000)) * (rng.random((50, 1000)) < 0.05)
    with ShardedVectorMemory(dtype="float16" if form == "float16" else "float32", client=client) as memory:
        memory.deduplicate(None, csr_array(X) if form == "sparse" else X)
        held = memory.vectors([9, 3, 40])
        unit = X / np.linalg.norm(X, axis=1, keepdims=True)
        np.testing.assert_allclose(held.toarray() if form == "sparse" else held, unit[[9, 3, 40]], atol=1e-3)
        with pytest.raises(KeyError):
            memory.vectors(50)


def test_a_worker_that_is_full_refuses_more(client, rng):
    def limit(n_bytes, dask_worker):
        dask_worker.memory_manager.memory_limit = n_bytes

    def used():
        import psutil

        return psutil.Process().memory_info().rss

    with ShardedVectorMemory(n_shards=1, client=client) as memory:
        home = memory._placement.homes[0]
        client.run(limit, client.run(used)[home] / 0.72, workers=[home])
        try:
            with pytest.raises(MemoryError, match="use more workers"):
                memory.deduplicate(None, rng.standard_normal((100, 16)))
        finally:
            client.run(limit, 1 << 30)


def test_a_folder_of_format_3_opens(client):
    with ShardedTextMemory.load(Path(__file__).parent.parent / "files" / "text-shards.v3", client) as old:
        result = old.deduplicate(range(20), [f"The text with the number {i}." for i in range(20)])
        assert result.keys.tolist() == [f"key{i}" for i in range(20)]
