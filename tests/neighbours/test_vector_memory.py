import copy

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer
from twins import as_pairs, noisy_copies, unit

from sdrml import VectorMemory
from sdrml.neighbours.stores import Store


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


def test_deduplicate_through_the_sieve(rng):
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


def test_hashed_texts_stay_sparse(rng):
    texts = [" ".join(f"w{word}" for word in rng.integers(0, 5000, 40)) for _ in range(3000)]
    X, memory = HashingVectorizer().transform([*texts, texts[5] + " more"]), VectorMemory()
    assert memory.deduplicate(range(3001), X).keys.tolist() == [5] and memory.nbytes < 3000 * 1000
    assert abs(memory.vectors([7, 2]) - X[[7, 2]]).max() < 1e-7
    assert memory.search(X[9].toarray()).keys.tolist() == [9]
    np.testing.assert_allclose(
        memory.search(X[:50], 3).padded()[1], -np.sort(-(X[:50] @ X[:3000].T).toarray())[:, :3], atol=1e-6
    )


def test_float16_halves_the_vectors_and_little_else_is_held(rng):
    X = rng.standard_normal((20_000, 256), "f")
    whole, half = VectorMemory(), VectorMemory(dtype=np.float16)
    for memory in (whole, half):
        memory.add([f"document-{i}" for i in range(20_000)], X)
    assert whole.nbytes - half.nbytes == 2 * X.size and whole.nbytes < X.nbytes + 400 * len(X)
    queries = noisy_copies(rng, X[:100], 0.95)
    np.testing.assert_allclose(half.search(queries).similarities, whole.search(queries).similarities, atol=1e-4)
    assert half.search(X[:100], min_similarity=1).found.all()


def test_growing_leaves_the_held_vectors_where_they_are(rng):
    memory = filled(rng.standard_normal((17_000, 4)), capacity=100_000)
    pages = memory._holdings.index.store.rows.arrays
    memory.add(range(17_000, 70_000), rng.standard_normal((53_000, 4)))
    assert all(old is new for old, new in zip(pages, memory._holdings.index.store.rows.arrays[:2], strict=True))


def test_different_vectors_with_one_fingerprint_stay_apart(rng, monkeypatch):
    monkeypatch.setattr(Store, "fingerprints", lambda store: np.zeros(len(store), np.uint64))
    X = rng.standard_normal((9, 5))
    np.testing.assert_allclose(filled(X, batch=4).vectors(range(9)), unit(X), atol=1e-6)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_removed_vector_is_not_left_in_the_file(form, tmp_path):
    memory, X = VectorMemory(), np.eye(2, 1000) * 3 + np.eye(2, 1000, 5) * [[4], [3]]
    memory.add([1, 2], form(X))
    memory.remove(1)
    memory.save(tmp_path / "memory")
    assert np.float32(0.8).tobytes() not in (tmp_path / "memory").read_bytes()


@pytest.mark.parametrize("options", [{"recall": 0}, {"recall": 99}, {"dtype": "int8"}, {"capacity": 0}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        VectorMemory(**options)


def test_columns_of_vectors_and_named_rows(rng):
    X, memory = rng.standard_normal((4, 3)), VectorMemory()
    memory.add(range(4), frame := pd.DataFrame(X, columns=list("abc")))
    for form in (pd.Series(list(X), index=list("wxyz")), [sparse.csr_matrix(row) for row in X]):
        assert memory.search(form).keys.tolist() == [0, 1, 2, 3]
    assert memory.search(frame.iloc[2]).keys.tolist() == [2]
    with pytest.raises(ValueError, match="name or order"):
        memory.search(frame.iloc[2][list("cab")])
