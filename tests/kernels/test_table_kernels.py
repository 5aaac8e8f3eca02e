import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from twins import as_pairs, random_codes

from sdrml import SDRMap
from sdrml_ext import recall

IDS = st.one_of(st.integers(-(2**31) + 1, 2**31 - 1), st.integers(-3, 3))


@given(st.data(), st.integers(2, 40), st.sampled_from([1, 2, 7, 8, 16, 24, 33, 112]))
def test_store_remove_and_query_match_the_twin(data, sdr_size, slot_size):
    bits = st.integers(0, sdr_size - 1)
    items = data.draw(st.lists(st.tuples(IDS, st.lists(bits, min_size=2, unique=True)), min_size=1, max_size=30))
    cues = data.draw(st.lists(st.lists(bits, unique=True), min_size=1, max_size=6))
    max_ids, min_hits = data.draw(st.integers(1, 9)), data.draw(st.integers(1, 6))
    ours, twin = SDRMap(sdr_size, slot_size), twins.Map(sdr_size, slot_size)
    for memory in (ours, twin):
        memory.store(*zip(*items, strict=True))
        memory.remove(*zip(*items[::3], strict=True))
    np.testing.assert_array_equal(ours._table, twin.table)
    assert as_pairs(ours.query(cues, max_ids, min_hits)) == twin.query(cues, max_ids, min_hits)
    assert as_pairs(ours.queryExtended(cues, min_hits)) == twin.query(cues, None, min_hits)


@pytest.mark.parametrize(("slot_size", "cue_len"), [(7, 8), (16, 16), (64, 12), (40, 100)])
def test_counting_is_exact_in_a_crowded_table(rng, slot_size, cue_len):
    ours, twin = SDRMap(128, slot_size), twins.Map(128, slot_size)
    ours.store(rng.integers(-(2**31) + 1, 2**31, 9000), random_codes(rng, 9000, 128, 10))
    twin.table = ours._table
    cues = random_codes(rng, 300 // cue_len, 128, cue_len)
    everything = twin.query(cues)
    for max_ids, min_hits in [(1, 1), (4, 1), (4, 4), (100, 2), (10**6, 1)]:
        expected = [[pair for pair in row if pair[1] >= min_hits][:max_ids] for row in everything]
        assert as_pairs(ours.query(cues, max_ids, min_hits)) == expected


def assert_best_ids_match_the_twin(memory, cues, min_hits=1):
    """A leader is sought only within a batch, after a cue with a clear answer. So each cue follows such a one."""
    clear = np.arange(memory.sdr_size - 12, memory.sdr_size)
    memory.store([77], clear)
    twin = twins.Map(2, 1)
    twin.table = memory._table
    for cue in cues:
        assert as_pairs(memory.query([clear, cue], 1, min_hits))[1:] == twin.query([cue], 1, min_hits)
    batch = [each for cue in cues for each in (clear, cue)]  # here failures bring pauses, and buffers are used again
    assert as_pairs(memory.query(batch, 1, min_hits)) == twin.query(batch, 1, min_hits)


@pytest.mark.parametrize("slot_size", [1, 2, 3, 5, 8, 13, 16, 30, 64])
@pytest.mark.parametrize("writes_per_cell", [0.1, 3])
def test_the_best_id_is_exact_for_cues_of_every_age_and_length(rng, slot_size, writes_per_cell):
    memory = SDRMap(256, slot_size, 1)
    n = int(writes_per_cell * memory._table.size / 276)
    codes = random_codes(rng, n, 256, 24)
    memory.store(rng.integers(-(2**31) + 1, 2**31, n), codes)
    cues = [rng.permutation(codes[row])[: rng.integers(9, 25)] for row in rng.integers(0, n, 40)]
    cues += [np.union1d(first[:9], second[:9]) for first, second in codes[rng.integers(0, n, (20, 2))]]
    cues += [*random_codes(rng, 5, 256, 16), []]
    assert_best_ids_match_the_twin(memory, cues)
    assert_best_ids_match_the_twin(memory, cues[::4], min_hits=40)


@pytest.mark.parametrize("is_crowded", [False, True])
@pytest.mark.parametrize("rival_id", [-5, 9])
@pytest.mark.parametrize("hits", [12, 40, 59])
def test_a_rival_in_the_last_slots_wins_ties_and_near_ties(rng, is_crowded, rival_id, hits):
    """Id 3 stands in the slots that are read first, and its rival in those that a hasty search would never read."""
    cue = np.arange(16)
    pairs = [[low, high] for high in cue for low in range(high)]
    for rival_hits in (hits - 1, hits, hits + 1):
        memory = SDRMap(64, 13, 1)
        if is_crowded:
            memory.store(np.arange(100, 100 + 30 * len(pairs)), pairs * 30)
        memory.store([3] * hits, pairs[:hits])
        memory.store([rival_id] * rival_hits, pairs[-rival_hits:])
        winner = max((hits, -3), (rival_hits, -rival_id))
        assert as_pairs(memory.query([cue, cue], 1)) == [[(-winner[1], winner[0])]] * 2
        assert_best_ids_match_the_twin(memory, [cue, cue[::-1], rng.permutation(cue)])


def test_the_best_id_is_exact_among_near_copies(rng):
    memory, families = SDRMap(256, 30, 1), random_codes(rng, 40, 240, 20)
    codes = [rng.permutation(family)[:18] for family in families for _ in range(5)]
    memory.store(rng.permutation(len(codes)) << 16, codes)
    assert_best_ids_match_the_twin(memory, [*families, *codes[::3]])


def test_one_id_may_have_more_hits_than_a_narrow_counter_holds():
    memory = SDRMap(400, 1, 1)
    memory.store([5], np.arange(400))
    assert as_pairs(memory.query(np.arange(400))) == [[(5, 79800)]]
    assert as_pairs(memory.query([np.arange(400)] * 2, 1)) == [[(5, 79800)]] * 2


@pytest.mark.parametrize("n_threads", [2, 3, 7])
def test_threads_write_the_same_table(rng, n_threads):
    codes, ids = random_codes(rng, 6000, 256, 20), rng.permutation(6000)
    one, many = SDRMap(256, 7, 1), SDRMap(256, 7, n_threads)
    for memory in (one, many):
        memory.store(ids, codes)
        memory.remove(ids[::2], codes[::2])
    np.testing.assert_array_equal(one._table, many._table)
    assert one.query(codes) == many.query(codes)


def test_merge_is_storing_afterwards(rng):
    codes = random_codes(rng, 400, 64, 8)
    first, second, both = SDRMap(64, 3), SDRMap(64, 3), twins.Map(64, 3)
    first.store(range(200), codes[:200])
    second.store(range(200, 400), codes[200:])
    both.store(range(400), codes)
    first.merge(second)
    np.testing.assert_array_equal(first._table, both.table)


@pytest.mark.parametrize(
    ("parts", "n_hits", "message"),
    [
        ([[0, 2]], 1, "hits must have one entry per id"),
        ([[]], 2, "parts must have one column per cue"),
        ([[0, 3]], 2, "must stay within ids"),
    ],
)
def test_a_refused_call_names_its_cause(parts, n_hits, message):
    with pytest.raises(ValueError, match=message):
        recall.merge(np.array(parts, np.int64), np.ones(2, np.int32), np.ones(n_hits, np.int32), 4)


@pytest.mark.parametrize("n_threads", [1, 2, 3, 7])
def test_a_large_batch_gives_the_table_of_single_stores(rng, n_threads):
    """The batch is written bit by bit, and a single code is not."""
    codes = [code[: rng.integers(2, 41)] for code in random_codes(rng, 2000, 300, 40)]
    ids, together, singly = rng.integers(-50, 50, 2000), SDRMap(300, 5, n_threads), SDRMap(300, 5)
    for method, some in [(SDRMap.store, slice(None)), (SDRMap.remove, slice(0, None, 3))]:
        method(together, ids[some], codes[some])
        for sdr_id, code in zip(ids[some], codes[some], strict=True):
            method(singly, [sdr_id], [code])
        np.testing.assert_array_equal(together._table, singly._table)
