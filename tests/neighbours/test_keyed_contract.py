"""What every memory of items under keys must do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse
from twins import as_pairs, noisy_copies

import sdrml


@dataclass
class Sort:
    make: Callable  # (capacity=None, **options) -> memory
    items: (
        Callable  # (rng, kinds) -> an item per kind; those of one kind are close, some above `threshold` and some below
    )
    threshold: float
    has_ties: bool = False  # whether different items are often exactly as similar to a third


def vectors(rng, kinds):
    return noisy_copies(rng, np.random.default_rng(1).standard_normal((max(kinds) + 1, 32))[kinds], 0.96)


def sparse_vectors(rng, kinds):
    columns = (np.asarray(kinds)[:, None] * 7 + 1000 * np.arange(32)).ravel()
    return sparse.csr_array((vectors(rng, kinds).ravel(), columns, 32 * np.arange(len(kinds) + 1)), (len(kinds), 2**20))


def texts(rng, kinds):
    """Each has the 30 words of its kind, of which it loses one or two, and ends in a word of its own."""
    words = np.asarray(kinds)[:, None] * 30 + np.arange(31)
    words[np.arange(len(words)), rng.integers(0, 30, (2, len(words)))] = -1
    words[:, -1] = rng.integers(2**40, 2**41, len(words))
    return [" ".join(map(str, row[row >= 0].tolist())) for row in words]


SORTS = {
    "texts": Sort(lambda *given, **options: sdrml.TextMemory(*given, ngram=1, **options), texts, 0.83, True),
    "vectors": Sort(sdrml.VectorMemory, vectors, 0.92),
    "float16": Sort(lambda *given, **options: sdrml.VectorMemory(*given, dtype="float16", **options), vectors, 0.92),
    "sparse": Sort(sdrml.VectorMemory, sparse_vectors, 0.92),
}


@pytest.fixture(params=SORTS)
def sort(request):
    return SORTS[request.param]


def pick(items, positions):
    return [items[i] for i in positions] if isinstance(items, list) else items[np.asarray(positions)]


def test_evicted_keys_are_reported(sort, rng):
    memory, items = sort.make(3), sort.items(rng, range(6))
    assert memory.add("abc"[:1], items[:1]) == [] and memory.add([2**64 - 1, 7], items[1:3]) == []
    assert memory.add(["d", "a", "e"], items[3:]) == [2**64 - 1, 7]  # "a" was pushed out too, but came back
    assert memory.keys() == ["d", "a", "e"] and 7 not in memory
    assert memory.deduplicate(["f", "g"], pick(items, [0, 5])).evicted == ["d"]
    assert memory.remove(["a", "unknown"]) == 1 and memory.keys() == ["e", "f"]


def test_it_grows_and_can_be_resized(sort, rng):
    memory, items = sort.make(), sort.items(rng, range(5000))
    assert memory.add(range(5000), items) == [] and memory.capacity is None
    full = memory.nbytes
    assert memory.resize(4000) == list(range(1000)) and memory.resize(100) == list(range(1000, 4900))
    assert memory.nbytes < full / 10 and memory.add(0, items[:1]) == [4900]
    assert memory.resize(None) == [] and memory.add(1, items[1:2]) == []
    found = memory.search(items, min_similarity=0.999)
    assert np.flatnonzero(found.found).tolist() == found.keys.tolist() == sorted(memory.keys())


def test_equal_items_share_a_row_and_removing_one_harms_no_other(sort, rng):
    memory, items = sort.make(), sort.items(rng, range(3000))
    memory.add(range(3000), items)
    alone, twins = memory.nbytes, np.arange(10_000) % 100
    memory.add(range(3000, 13_000), pick(items, twins))
    assert memory.nbytes < alone + 10_000 * 250
    assert memory.search(items[7:8], None, 0.999).keys.tolist() == [7, *range(3007, 13_000, 100)]
    assert memory.search(items[7:8], 2).keys.tolist() == [7, 3007]
    memory.remove([*range(3000, 12_900), *range(50)])
    assert memory.search(items[:100]).keys.tolist() == [*range(12_900, 12_950), *range(50, 100)]


def test_every_match_is_given_with_k_none(sort, rng):
    memory, items = sort.make(recall=1), sort.items(rng, np.arange(900) % 3)
    memory.add(range(900), items)
    everything, some = memory.search(items[:5], 900), memory.search(items[:5], None, sort.threshold)
    assert as_pairs(some) == [[pair for pair in row if pair[1] >= sort.threshold] for row in as_pairs(everything)]
    assert some.counts.min() > 20 and memory.search(items[:5], None) == everything


@pytest.mark.parametrize(("capacity", "n_kinds"), [(1, 3), (7, 12), (50, 60), (None, 300)])
def test_deduplicate_is_search_then_add_item_by_item(sort, rng, capacity, n_kinds):
    items, keys = sort.items(rng, rng.integers(0, n_kinds, 600)), [f"k{i}" if i > 300 else i for i in range(600)]
    plain, expected, evicted = sort.make(capacity), [], []
    for i, key in enumerate(keys):
        expected += as_pairs(plain.search(items[i : i + 1], 1, sort.threshold))
        if not expected[-1]:
            evicted += plain.add(key, items[i : i + 1])
    memory = sort.make(capacity)
    result = memory.deduplicate(keys, items, sort.threshold)
    assert result.evicted == evicted and memory.keys() == plain.keys()
    # A tie goes to the lower row, and which rows are free after an eviction depends on the batches.
    compared = slice(1, None) if sort.has_ties and capacity else slice(None)
    assert [[pair[compared] for pair in row] for row in as_pairs(result)] == [
        [pair[compared] for pair in row] for row in expected
    ]


def test_running_a_batch_again_gives_the_same_result(sort, rng):
    memory, items = sort.make(), sort.items(rng, rng.integers(0, 2500, 7000))
    memory.deduplicate(range(4000), items[:4000], sort.threshold)  # a job that failed midway
    first, kept = memory.deduplicate(range(7000), items, sort.threshold), memory.keys()
    assert kept == np.flatnonzero(~first.found).tolist() and 1000 < first.found.sum() < 5000
    assert memory.deduplicate(range(7000), items, sort.threshold) == first and memory.keys() == kept


def test_deduplicate_refuses_a_key_with_other_content(sort, rng):
    memory, items = sort.make(), sort.items(rng, range(3000))
    memory.deduplicate(range(10), items[:10])
    with pytest.raises(ValueError, match=r"keys\[2989\] is 4, which is already held with other content"):
        memory.deduplicate([*range(10, 2999), 4], items[10:])
    with pytest.raises(ValueError, match=r"keys\[1\] is 'a', which also stands at position 0"):
        memory.deduplicate(["a", "a"], items[10:12])
    assert memory.keys() == list(range(10))
    assert as_pairs(memory.deduplicate(["a", "a"], pick(items, [10, 10]))) == [[], [("a", 1)]]


def test_results_do_not_depend_on_the_threads(sort, rng):
    items, results = sort.items(rng, rng.integers(0, 3000, 6000)), []
    for n_threads in (1, 3):
        memory = sort.make(recall=0.8, n_threads=n_threads)
        results.append([memory.deduplicate(range(5000), items[:5000], sort.threshold), memory.search(items[5000:], 3)])
    assert results[0] == results[1]


def test_a_large_memory_is_saved_whole(sort, rng, tmp_path):
    memory, items = sort.make(18_000), sort.items(rng, np.arange(21_000) % 9000)
    memory.add(range(20_000), items[:20_000])
    memory.remove(range(2000, 20_000, 7))
    memory.save(tmp_path / "memory")
    loaded, mapped = sdrml.load(tmp_path / "memory"), sdrml.load(tmp_path / "memory", mmap=True)
    assert mapped.search(items[::50], 3) == memory.search(items[::50], 3) and mapped.audit() >= 0.99
    assert loaded.deduplicate(range(21_000, 22_000), items[20_000:]) == memory.deduplicate(
        range(21_000, 22_000), items[20_000:]
    )
    assert loaded.keys() == memory.keys() and loaded.search(items[::50], 3) == memory.search(items[::50], 3)


@pytest.mark.parametrize("n_features", [32, 33])
def test_mapped_sketches_are_aligned_for_their_words(rng, tmp_path, n_features):
    memory = sdrml.VectorMemory()
    memory.add(range(5000), rng.standard_normal((5000, n_features)))
    memory.save(tmp_path / "memory")
    pages = sdrml.load(tmp_path / "memory", mmap=True)._holdings.index.candidates.sketches.arrays
    assert pages and all(page.ctypes.data % 4 == 0 for page in pages)
