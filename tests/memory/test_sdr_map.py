import numpy as np
import pytest
from scipy import sparse
from twins import as_pairs, random_codes

from sdrml import SDRMap
from sdrml.memory import RESERVED_ID, expected_recall, plan


def test_a_code_scores_one_hit_per_pair():
    memory = SDRMap(1024, 4)
    assert as_pairs(memory.query([[1, 2], []])) == [[], []]
    memory.store([0, -7], [[15, 64, 429, 900], range(100, 132)])
    assert as_pairs(memory.query([[900, 15, 64, 429], range(90, 140)])) == [[(0, 6)], [(-7, 496)]]
    assert memory.fill == 502 / (memory.nbytes / 4)
    ids, hits = memory.query([[15, 64], [1]]).padded()
    assert (ids.tolist(), hits.tolist()) == ([[0], [RESERVED_ID]], [[1], [0]])
    memory.clear()
    assert memory.fill == 0


def test_size():
    assert SDRMap(1024, 64).nbytes == 134_086_656
    assert SDRMap(2048, 64).nbytes / 134_086_656 == pytest.approx(4, rel=1e-3)
    with pytest.raises(MemoryError, match="8.0 TiB"):
        SDRMap(65536, 1024)


def test_every_form_of_code_gives_the_same_table(rng):
    codes = random_codes(rng, 9, 50, 5)
    mask = np.zeros((9, 50), bool)
    np.put_along_axis(mask, codes, True, axis=1)
    with_zero = sparse.csr_array(mask | (np.arange(50) == 0), dtype=float)
    with_zero.data[with_zero.indptr[:-1][~mask[:, 0]]] = 0
    expected = SDRMap(50, 4)
    expected.store(range(9), codes)
    forms = [codes.tolist(), codes.astype("B"), codes.astype(">i4"), codes.astype("f"), np.asfortranarray(codes)]
    for form in [*forms, mask, mask.tolist(), sparse.coo_matrix(mask), with_zero, [set(code) for code in codes]]:
        memory = SDRMap(50, 4)
        memory.store(np.arange(9.0), form)
        np.testing.assert_array_equal(memory._table, expected._table)
    assert expected.query(codes[3]) == expected.query(mask[3]) == expected.query([codes[3]])
    assert len(expected.query([])) == len(expected.query(codes[:0])) == 0


@pytest.mark.parametrize(
    ("ids", "codes", "message"),
    [
        ([1, 2], [[1, 2], [3, 64]], r"sdr_list\[1\] has bit 64, but sdr_size=64 allows 0..63"),
        ([1, 2], [[1, 2], [-1, 3]], r"sdr_list\[1\] has bit -1"),
        ([1, 2], [[1, 2], [2**32 + 1, 3]], r"sdr_list\[1\] has bit 4294967297"),
        ([1, 2], [[1, 2], [2**70, 3]], r"sdr_list\[1\] has bit"),
        ([1, 2], [[1, 2], [3, 5, 3]], r"sdr_list\[1\] has bit 3 more than once"),
        ([1, 2], [[1, 2], [3, 4.5]], r"sdr_list\[1\] has 4.5"),
        ([1, 2], [[1, 2], [3, np.nan]], r"sdr_list\[1\] has nan"),
        ([1, 2], [[1, 2], [3]], r"sdr_list\[1\] has 1 ON bits"),
        ([1, 2], [[1, 2], ["a", "b"]], r"sdr_list\[1\] is not"),
        ([1, 2**31], [[1, 2], [3, 4]], r"sdr_id_list\[1\]"),
        ([1, -(2**31)], [[1, 2], [3, 4]], "reserved"),
        ([1, 2.5], [[1, 2], [3, 4]], r"sdr_id_list\[1\] is 2.5"),
        ([1], [[1, 2], [3, 4]], "1 ids, but sdr_list has 2"),
        ([1], np.ones((1, 60), bool), "64 columns"),
    ],
)
def test_bad_input_is_named_and_nothing_is_stored(ids, codes, message):
    memory = SDRMap(64, 2)
    with pytest.raises(ValueError, match=message):
        memory.store(ids, codes)
    assert memory.fill == 0


def test_merge_refuses_another_geometry():
    with pytest.raises(ValueError, match="slot_size=3"):
        SDRMap(64, 2).merge(SDRMap(64, 3))


@pytest.mark.parametrize(
    ("sdr_size", "slot_size", "sdr_len", "cue_len"), [(512, 16, 32, 16), (512, 8, 16, 10), (256, 32, 24, 24)]
)
def test_predicted_capacity_is_within_a_tenth(rng, sdr_size, slot_size, sdr_len, cue_len):
    found = plan(
        budget=SDRMap(sdr_size, slot_size).nbytes, recall=0.9, sdr_len=sdr_len, cue_len=cue_len, sdr_size=sdr_size
    )
    assert found.slot_size == slot_size

    def oldest_recall(n):
        right = []
        for _ in range(6):
            memory, codes, ids = (
                SDRMap(sdr_size, slot_size),
                random_codes(rng, n, sdr_size, sdr_len),
                rng.permutation(n),
            )
            memory.store(ids, codes)
            right += list(memory.query(codes[:150, :cue_len], 1).padded()[0][:, 0] == ids[:150])
        return np.mean(right)

    assert oldest_recall(int(0.9 * found.n_items)) > 0.9 > oldest_recall(int(1.1 * found.n_items))


def test_a_plan_is_the_smallest_table_that_holds():
    found = plan(100_000, recall=0.99)
    assert (
        found.mean_recall > found.oldest_recall >= 0.99 > expected_recall(found.sdr_size, found.slot_size - 1, 100_000)
    )
    assert plan(budget=found.nbytes).n_items >= 100_000
    with pytest.raises(ValueError, match="chance overlaps"):
        plan(10**6, cue_len=3, sdr_size=256)
    with pytest.raises(ValueError, match="too small"):
        plan(budget=10)
