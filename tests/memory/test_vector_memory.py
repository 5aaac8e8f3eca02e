import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from twins import as_pairs, noisy_copies, unit

from sdrml import VectorMemory


def filled(X, capacity=None, batch=1000):
    memory = VectorMemory(capacity or len(X))
    for start in range(0, len(X), batch):
        memory.add(range(start, min(start + batch, len(X))), X[start : start + batch])
    return memory


def test_similarities_are_true_cosines(rng):
    X, queries = rng.standard_normal((6000, 100)), rng.standard_normal((50, 100))
    for memory in (filled(X[:40]), filled(X)):
        keys, similarities = memory.search(queries, k=5).padded()
        np.testing.assert_allclose(similarities, np.einsum("qd,qkd->qk", unit(queries), unit(X)[keys]), atol=1e-6)
        assert (np.diff(similarities) <= 0).all()
        assert not memory.search(queries, min_similarity=0.9).counts.any()
    assert memory._index.map is not None


def test_keys_window_and_replacement():
    memory, eye = VectorMemory(3), np.eye(5)
    assert as_pairs(memory.search(eye[0])) == [[]]
    memory.add(["a", 2**64 - 1, "1"], eye[:3])
    memory.add("a", eye[3])
    memory.add(1, sparse.csr_array(eye[4:]))
    assert memory.keys() == ["1", "a", 1] and 2**64 - 1 not in memory
    assert as_pairs(memory.search(eye, 3, 0.5)) == [[], [], [("1", 1)], [("a", 1)], [(1, 1)]]
    assert memory.remove(["a", "unknown"]) == 1 and len(memory) == 2
    assert sorted(map(str, memory.search(eye[3], k=9).keys)) == ["1", "1"]


@pytest.mark.parametrize(
    ("keys", "X", "message"),
    [
        ([1, 2], [[1, 0], [0, 0]], r"X\[1\] is all zeros"),
        ([1, 2], [[1, 0], [0, np.nan]], r"X\[1, 1\] is NaN"),
        ([1, 2.5], [[1, 0], [0, 1]], r"keys\[1\] is 2.5"),
        ([1, 2**64], [[1, 0], [0, 1]], "64 bits"),
        ([1], [[1, 0], [0, 1]], "1 entries"),
        ([1], [[1, 0, 0]], "3 features"),
    ],
)
def test_bad_input_changes_nothing(keys, X, message):
    memory = VectorMemory(1)
    memory.add("kept", [1, 1])
    for call in (memory.add, memory.deduplicate):
        with pytest.raises((ValueError, TypeError), match=message):
            call(keys, X)
    assert memory.keys() == ["kept"]


def test_a_capacity_beyond_the_machine_is_refused():
    with pytest.raises(MemoryError, match="2,000,000,000 vectors"):
        VectorMemory(2_000_000_000).add(0, np.ones(4096))


@pytest.mark.parametrize("stream", ["file order", "by class", "duplicates", "drift"])
def test_nothing_is_lost_within_capacity(rng, mnist, stream):
    X, y = mnist[0][:20_000], mnist[1][:20_000]
    if stream == "by class":
        X = X[np.argsort(y, kind="stable")]
    elif stream == "duplicates":
        X = np.vstack([X[:5000], X[rng.integers(0, 3, 15_000)]])
    elif stream == "drift":
        X = np.cumsum(rng.standard_normal((20_000, 64)), axis=0) / 20 + rng.standard_normal((20_000, 64))
    assert (filled(X).search(X).similarities > 1 - 1e-6).all()


def test_near_copies_are_found_after_the_data_moves_elsewhere(rng):
    X = np.zeros((30_000, 300))
    for part in range(3):
        X[10_000 * part :][:10_000, 100 * part :][:, :100] = rng.standard_normal((10_000, 100))
    memory = filled(X, capacity=15_000)
    held = np.arange(15_000, 30_000, 5)
    assert np.mean(memory.search(noisy_copies(rng, X[held], 0.9)).keys == held) >= 0.995
    assert memory.search(X[:15_000:5]).keys.min() >= 15_000


def test_memory_is_flat_past_capacity(rng):
    memory, sizes = VectorMemory(9000), []
    for turn in range(6):
        memory.add(range(9000 * turn + 1000, 9000 * turn + 10_000), rng.standard_normal((9000, 64), "f"))
        sizes.append(memory.nbytes)
    assert max(sizes) < 1.03 * sizes[1]


def test_add_after_search_stores_what_it_is_given(rng):
    X, new = rng.standard_normal((9000, 64)), rng.standard_normal((10, 64))
    searched, plain = filled(X, 10_000), filled(X, 10_000)
    searched.search(new)
    searched.add(range(-10, 0), new)
    searched.search(new)
    searched.add(range(-20, -10), -new)
    plain.add([*range(-10, 0), *range(-20, -10)], np.vstack([new, -new]))
    np.testing.assert_array_equal(searched._index.map._table, plain._index.map._table)


@pytest.mark.parametrize(("capacity", "n_kinds", "n_keys"), [(1, 3, 900), (7, 12, 900), (50, 60, 40), (1000, 300, 900)])
def test_deduplicate_is_search_then_add_row_by_row(rng, capacity, n_kinds, n_keys):
    X = noisy_copies(rng, rng.standard_normal((n_kinds, 32))[rng.integers(0, n_kinds, 900)], 0.96)
    keys, plain, expected = [f"k{i % n_keys}" if i > 300 else i for i in range(900)], VectorMemory(capacity), []
    for key, x in zip(keys, X, strict=True):
        expected += as_pairs(plain.search(x, 1, 0.92))
        if not expected[-1]:
            plain.add(key, x)
    memory = VectorMemory(capacity)
    assert as_pairs(memory.deduplicate(keys, X, 0.92)) == expected
    assert memory.keys() == plain.keys()


def test_deduplicate_through_the_map(rng):
    X = rng.standard_normal((8000, 128))
    found = VectorMemory(20_000).deduplicate(range(10_000), np.vstack([X, noisy_copies(rng, X[::4], 0.95)]))
    assert not found.counts[:8000].any()
    np.testing.assert_array_equal(found.keys, np.arange(0, 8000, 4))


def test_a_copy_is_independent_and_frames_keep_their_columns():
    frame, memory = pd.DataFrame(np.eye(3), columns=list("abc")), VectorMemory(3)
    memory.add([1, 2, 3], frame)
    copy.copy(memory).add(9, [1, 1, 1])
    np.testing.assert_array_equal(memory.vectors([1, 2, 3]), frame)
    with pytest.raises(ValueError, match="name or order"):
        memory.search(frame[list("cab")])


def test_near_copies_of_a_much_repeated_vector_are_found(rng):
    X = rng.standard_normal((4000, 200))
    X = np.vstack([X, X[rng.integers(0, 10, 16_000)]])
    assert np.mean(filled(X).search(noisy_copies(rng, X[::10], 0.9)).similarities > 0.8999) > 0.99


def test_a_refused_first_add_sets_neither_width_nor_columns():
    memory = VectorMemory(5)
    with pytest.raises(ValueError, match=r"X\[1\] is all zeros"):
        memory.add([1, 2], pd.DataFrame({"a": [1, 0], "b": [1, 0]}))
    memory.add([3], pd.DataFrame({"c": [1]}))
    assert memory.keys() == [3]


def test_touching_pages_ahead_spares_the_held_vectors(rng, monkeypatch):
    monkeypatch.setattr("sdrml.neighbours.index.TOUCH_CELLS", 100)
    X, memory = rng.choice([-0.25, 0.25], (300, 16)), VectorMemory(200)
    for keys in np.split(np.arange(300), np.sort(rng.integers(0, 300, 40))):
        memory.add(keys, X[keys])
        memory.remove(keys[::5])
    np.testing.assert_array_equal(memory.vectors(memory.keys()), X[memory.keys()])
