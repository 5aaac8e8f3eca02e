"""The kernels of the search for neighbours, beside plain NumPy."""

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import hadamard

from sdrml.neighbours.candidates import Candidates
from sdrml.neighbours.pages import RaggedRows, first_rows
from sdrml.neighbours.scoring import bitmap_of, nearest
from sdrml.neighbours.stores import DenseStore, SparseStore
from sdrml_ext import votes
from sdrml_ext.row_table import RowTable
from sdrml_ext.tally import Tally

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
SIZES = st.integers(1, 70)


def store_of(X, form):
    if form == "sparse":
        return SparseStore(RaggedRows.empty(), X.shape[1]).read(sparse.csr_array(X.astype("f")), False, 1)
    return DenseStore.of(X.astype(form))


def one_by_one(store, held, queries, k, limit, make_sieve=None):
    parts = [
        nearest(store, held, queries.take(row), k, limit, 1, make_sieve) for row in first_rows(len(queries))[:, None]
    ]
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


@given(
    SEEDS,
    SIZES,
    SIZES,
    SIZES,
    st.sampled_from([1, 4, 5, 6, 40, 193]),
    st.booleans(),
    st.sampled_from([*"feB", "sparse"]),
)
def test_nearest_with_ties(rng, n, m, d, k, bounded, form):
    vectors, queries, held = rng.integers(0, 4, (3 * n, d)), rng.integers(0, 4, (m, d)), rng.random(3 * n) < 0.8
    exact = twins.squared_distances(queries, vectors)
    limit = float(np.median(exact)) if bounded else np.inf
    exact = np.pad(np.where(held & (exact <= limit), exact, np.inf), ((0, 0), (0, k)), constant_values=np.inf)
    expected = np.sort(exact)[:, :k]
    rows, squared = nearest(
        store_of(vectors, form), bitmap_of(held.nonzero()[0], 3 * n), store_of(queries, form), k, limit, 1
    )
    np.testing.assert_array_equal(rows, np.where(expected < np.inf, np.argsort(exact, kind="stable")[:, :k], -1))
    np.testing.assert_array_equal(squared, expected)


@pytest.mark.parametrize(("d", "k"), [(2, 3), (20, 192), (40, 20), (63, 300), (130, 1), (384, 4), (1030, 2)])
@pytest.mark.parametrize("data", ["near copies", "equal signs", "outliers", "tiny", "huge"])
def test_the_screen_in_bytes_loses_nothing(rng, d, k, data):
    vectors = rng.standard_normal((2500, d))
    if data == "equal signs":  # the largest sums that the bytes allow
        vectors = rng.choice([-1, 1], (2500, 1)) + 0.01 * vectors
    elif data == "outliers":
        vectors[rng.random(vectors.shape) < 0.002] = -9999
    queries = vectors[rng.integers(0, 2500, 40)] + 0.005 * rng.standard_normal((40, d))
    scale = {"tiny": 1e-17, "huge": 1e15}.get(data, 1)
    arguments = store_of(vectors * scale, "f"), bitmap_of(slice(2500), 2500), store_of(queries * scale, "f"), k, np.inf
    np.testing.assert_array_equal(nearest(*arguments, 1), one_by_one(*arguments))


def test_the_screen_allows_for_the_rounding_of_very_long_sums(rng):
    vectors = np.repeat(rng.choice([-1, 1], (1, 30_000)), 40, axis=0) + 1e-6 * rng.standard_normal((40, 30_000))
    arguments = store_of(vectors, "f"), bitmap_of(slice(40), 40), store_of(rng.random((12, 30_000)), "f"), 2, np.inf
    np.testing.assert_array_equal(nearest(*arguments, 1), one_by_one(*arguments))


@given(SEEDS, SIZES, st.sampled_from([3, 2500]))
def test_visiting_cells(rng, d, longest):
    ends = np.cumsum([0, *rng.integers(0, longest, 4), 1])
    vectors, queries = rng.integers(0, 9, (ends[-1], d)), rng.integers(0, 9, (30, d))
    cells = rng.permuted(np.tile(np.arange(-1, 5, dtype="i"), (30, 1)), axis=1)[:, :3].copy()
    scorer = store_of(vectors, "f").scorer(store_of(queries, "f"), 0, 30, 1, np.inf)
    scorer.visit(ends, cells)
    scorer.finish(np.empty((30, 1), "i"), squared := np.empty((30, 1), "f"))
    visited = (np.repeat(np.arange(5), np.diff(ends)) == cells[:, :, None]).any(axis=1)
    np.testing.assert_array_equal(
        squared[:, 0], np.where(visited, twins.squared_distances(queries, vectors), np.inf).min(1)
    )


def sketched(store):
    candidates = Candidates.for_store(store, 0)
    candidates.extend_to(len(store))
    candidates.write(store, first_rows(len(store)), 3)
    return candidates


@pytest.mark.parametrize("d", [1, 100, 128, 300, 1024, 1100])
def test_a_sketch_holds_the_signs_of_random_rotations(rng, d):
    vectors = twins.unit(rng.standard_normal((70, d)))
    candidates = sketched(store_of(vectors, "f"))
    signs, width = candidates.projection, candidates.projection.shape[1]
    matrix = hadamard(width, float)
    mixed = (np.pad(vectors, ((0, 0), (0, width - d))) * signs[0] @ matrix * signs[1]) @ matrix / width
    units = np.hstack([mixed * row @ matrix for row in signs[2:]])[:, :1024]
    candidates.clear(np.array([5], "i"))
    bits = np.unpackbits(candidates.sketches.as_array().view("B").reshape(1024, -1), axis=1, bitorder="little").T
    clear = (np.abs(units) > 1e-4) & (np.arange(70) != 5)[:, None]
    np.testing.assert_array_equal(bits[:70][clear], units[clear] > 0)
    assert not bits[5].any() and not bits[70:].any() and abs(units.std() - 1) < 0.05


@pytest.mark.parametrize("form", ["f", "sparse"])
@pytest.mark.parametrize(("cosine", "recall"), [(0.99, 0.99), (0.9, 0.99), (0.8, 0.9), (0.6, 0.99)])
def test_the_sieve_keeps_its_promise_and_passes_little_else(rng, form, cosine, recall):
    vectors = twins.unit(rng.standard_normal((2100, 48)))
    store, held, limit = store_of(vectors, form), bitmap_of(slice(2100), 2100), 2 - 2 * cosine + 1e-5
    candidates = sketched(store)

    def found(queries):
        def make_sieve(*which):
            return candidates.sieve(held, recall, *which)

        arguments = store, held, store_of(queries, form), 1, limit
        rows = nearest(*arguments, 2, make_sieve)[0]
        np.testing.assert_array_equal(
            rows[:50], one_by_one(store, held, store_of(queries[:50], form), 1, limit, make_sieve)[0]
        )
        return np.mean(rows >= 0)

    copies = twins.noisy_copies(rng, vectors, cosine)
    assert found(copies) >= recall
    candidates = sketched(
        store_of(vectors[::-1], form)
    )  # wrong sketches: now only a sieve that sifts nothing finds them
    assert found(copies) < 0.05


@given(SEEDS)
def test_the_row_table_shares_and_reuses_rows(rng):
    table, row_of = RowTable(np.zeros(0, "Q"), np.zeros(0, "i")), {}
    for _ in range(6):
        fingerprints = rng.integers(0, 150, 60).astype("Q") << np.uint64(20)
        rows, new = table.assign(fingerprints)
        for position, fingerprint in enumerate(fingerprints.tolist()):
            assert (position in new) == (fingerprint not in row_of)
            assert rows[position] == row_of.setdefault(fingerprint, min(set(range(200)) - set(row_of.values())))
        table.release(np.array([row_of.pop(fingerprint) for fingerprint in list(row_of)[::3]], "i"))
        np.testing.assert_array_equal(table.held, bitmap_of(list(row_of.values()), 200))


@given(SEEDS, SIZES, st.integers(1, 25), st.sampled_from(["f", "sparse"]))
def test_blend(rng, d, k, form):
    vectors, queries = rng.standard_normal((30, d), "f"), rng.standard_normal((11, d), "f")
    rows, weights = rng.integers(0, 30, (10, k), "i"), np.empty((10, k))
    votes.blend(store_of(vectors, form).kernel, store_of(queries, form).kernel, 1, rows, 0.3, 0.1, weights)
    for offsets, found in zip(vectors[rows] - queries[1:, None], weights, strict=True):
        squared = (offsets**2).sum(axis=1)
        system = offsets @ offsets.T + np.diag(0.3 * squared + 0.1 * squared.mean())
        np.testing.assert_allclose(system @ found, 1, rtol=1e-3)


@given(SEEDS, st.integers(1, 25))
def test_tally(rng, k):
    labels, weights, blend = rng.integers(0, 5, (9, k), "i"), rng.random((9, k), "f"), rng.random((9, k)) - 0.3
    is_equal, prior, mixture = rng.random((9, k)) < 0.05, rng.dirichlet(np.ones(5)), rng.dirichlet(np.ones(5), 2)
    tally, shares = Tally(labels, weights, blend, is_equal.view("B"), prior), mixture[np.arange(9) % 2]
    found, chances = tally.probabilities(shares), tally.chances_of(np.arange(9, dtype="i") % 5)
    np.testing.assert_array_equal(tally.best_classes(shares), found.argmax(axis=1))
    for q in range(9):
        ways = is_equal[q], blend[q], 1, np.arange(k) < 5
        totals = [np.bincount(labels[q], weights[q] * each, 5).clip(0) for each in ways]
        opinions = [total / total.sum() if total.any() else prior for total in totals]
        np.testing.assert_allclose(found[q], mixture[q % 2] @ [*opinions, prior], rtol=1e-6)
        np.testing.assert_allclose(chances[q], np.array([*opinions, prior])[:, q % 5], rtol=1e-6)
