import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdrml_ext import expansion, fingerprints, linalg, neighbours, scan, topk, votes
from sdrml_ext.rows import Rows

SIZES = st.sampled_from([1, 2, 3, 5, 7, 8, 15, 16, 17, 33, 97, 112, 200, 300])
SEEDS = st.integers(0, 1000).map(np.random.default_rng)


@given(SEEDS, SIZES, SIZES, SIZES, st.sampled_from("CF"), st.sampled_from("CF"))
def test_product(rng, m, n, k, order_a, order_b):
    a, b = rng.standard_normal((m, k)).astype("f", order_a), rng.standard_normal((k, n)).astype("f", order_b)
    out, row, flipped = np.empty((m, n), "f"), np.empty((1, n), "f"), np.empty((n, m), "f")
    linalg.product(a, b, out)
    np.testing.assert_allclose(out, a.astype("d") @ b, atol=1e-4)
    linalg.product(a[-1:], b, row)
    np.testing.assert_array_equal(row, out[-1:])
    linalg.transposed(out, flipped)
    np.testing.assert_array_equal(flipped, out.T)


@given(SEEDS, st.one_of(SIZES, st.just(2048)), st.floats(0, 1), st.sampled_from([1, 3, 10**6]))
def test_top_k_with_ties(rng, n, share, levels):
    k = max(int(share**3 * n), 1)
    values, weights = rng.integers(-levels, levels, (4, n)).astype("f"), rng.choice([1, 2], n).astype("f")
    positions, least = np.empty((4, k), "i"), np.empty(4, "f")
    topk.select_rows(values, weights, positions, least)
    np.testing.assert_array_equal(positions, twins.largest(values * weights, k))
    np.testing.assert_array_equal(least, np.sort(values * weights)[:, -k])


def test_top_k_stays_in_bounds_on_nan():
    values = np.full((3, 37), -1, "i").view("f")
    values[1], values[2, ::2] = np.nan, np.inf
    positions = np.empty((3, 20), "i")
    topk.select_rows(values, np.ones(37, "f"), positions, np.empty(3, "f"))
    assert positions.max() < 37 and (np.diff(positions) > 0).all()


@given(SEEDS, SIZES, SIZES, SIZES, st.sampled_from("Bqfd"), st.sampled_from([0.1, 1]))
def test_rows_read_every_layout_alike(rng, m, d, width, dtype, density):
    X = (rng.integers(0, 200, (m, d)) * (rng.random((m, d)) < density)).astype(dtype)
    weights, bias = rng.standard_normal((d, width), "f"), rng.standard_normal(width, "f")
    shift, scale, results = rng.random(d), rng.random(d, "f"), []
    for form in (X, np.asfortranarray(X), X[::-1, ::-1].copy()[::-1, ::-1], sparse.csr_array(X)):
        out, projected = np.empty((m, d), "f"), np.empty((m, width), "f")
        Rows(form, shift, scale).read(0, out)
        np.testing.assert_allclose(out, (X - shift) * scale, rtol=1e-5)
        Rows(form, threshold=99.5).read(0, out)
        np.testing.assert_array_equal(out, X > 99.5)
        Rows(form).project(0, weights, bias, projected)
        results.append(projected)
        assert Rows(form).first_zero() == next(iter(np.flatnonzero(~X.any(axis=1))), -1)
        np.testing.assert_allclose(Rows(form).column_sums(0, m), [X.sum(0, "d"), (X.astype("d") ** 2).sum(0)])
    np.testing.assert_allclose(results[0], X.astype("d") @ weights + bias, atol=0.02)
    assert all(np.array_equal(results[0], other) for other in results)


@given(SEEDS, SIZES, st.sampled_from([8, 16, 32, 64, 128, 256]), st.floats(0.1, 1))
def test_hadamard_expansion(rng, d, n_mixed, share):
    n_units = int(share * 32 * n_mixed)
    inputs, mix = rng.standard_normal((3, d), "f"), rng.standard_normal((d, n_mixed), "f")
    signs, gains = rng.choice([-1, 1], (n_mixed, 32)).astype("f"), rng.random(n_units, "f")
    units, codes, shorter = np.empty((3, n_units), "f"), np.empty((3, 20), "i"), np.empty((3, 7), "i")
    kernel = expansion.Hadamard(mix, signs, gains)
    kernel.units(inputs, units)
    kernel.winners(inputs, codes, shorter)
    np.testing.assert_allclose(units, twins.hadamard_units(inputs, mix, signs, gains), atol=2e-3)
    np.testing.assert_array_equal(codes, twins.largest(units, 20))
    np.testing.assert_array_equal(shorter, twins.largest(units, 7))


@given(SEEDS, SIZES, SIZES, SIZES)
def test_sparse_expansion(rng, m, d, n_units):
    X, bias, wiring = rng.standard_normal((m, d), "f"), rng.random(n_units, "f"), rng.random((n_units, d)) < 0.3
    wiring[0, 0] = True
    csr, out = sparse.csr_array(wiring), np.empty((m, n_units), "f")
    expansion.sparse_units(Rows(X), 0, csr.indptr.astype(np.int64), csr.indices, bias, out)
    np.testing.assert_allclose(out, X @ wiring.T + bias, atol=1e-4)


@given(SEEDS, SIZES, SIZES, SIZES, st.sampled_from([1, 3, 40]), st.booleans())
def test_scan_and_rescore(rng, n, m, d, k, bounded):
    vectors, queries = rng.integers(0, 4, (n, d)).astype("f"), rng.integers(0, 4, (m, d)).astype("f")
    held = (rng.random(n) < 0.8).astype("B")
    exact = twins.squared_distances(queries, vectors)
    bound = float(np.median(exact)) if bounded else np.inf
    exact = np.pad(np.where(held & (exact <= bound), exact, np.inf), ((0, 0), (0, k)), constant_values=np.inf)
    nearest = np.sort(exact)[:, :k]
    expected = np.where(nearest < np.inf, np.argsort(exact, kind="stable")[:, :k], -1)
    scanned, rows, squared = np.empty((m, k), "i"), np.empty((m, k), "i"), np.empty((m, k), "f")
    scan.nearest(vectors, held, 0, n, queries, bound, scanned, squared)
    np.testing.assert_array_equal(scanned, expected)
    np.testing.assert_array_equal(squared, nearest)
    everything = np.tile(rng.permutation(n), m).astype("i")
    neighbours.rescore(vectors, held, queries, np.arange(m + 1) * n, everything, scanned, bound, rows, squared)
    np.testing.assert_array_equal(rows, expected)
    np.testing.assert_array_equal(squared, nearest)


@pytest.mark.parametrize(("d", "k"), [(5, 3), (40, 20), (130, 1), (384, 1), (384, 4)])
def test_screening_by_heads_loses_nothing_in_any_batch(rng, d, k):
    vectors = (rng.standard_normal((9000, d)) / np.arange(1, d + 1)).astype("f")
    queries, held = vectors[:35] + np.float32(0.01), (rng.random(9000) < 0.9).astype("B")
    found = [(np.empty((35, k), "i"), np.empty((35, k), "f")) for _ in range(3)]
    scan.nearest(vectors, held, 0, 9000, queries, np.inf, *found[0])
    for i in range(35):
        scan.nearest(vectors, held, 0, 9000, queries[i : i + 1], np.inf, *(part[i : i + 1] for part in found[1]))
    everything, none = np.tile(np.arange(9000, dtype="i"), 35), np.full((35, 1), -1, "i")
    neighbours.rescore(vectors, held, queries, np.arange(36) * 9000, everything, none, np.inf, *found[2])
    np.testing.assert_array_equal(found[0], found[2])
    np.testing.assert_array_equal(found[1], found[2])


def test_screening_allows_for_the_rounding_of_very_long_sums(rng):
    vectors, queries = (rng.choice(np.float32([-1, 1]), (n, 58_000)) / np.float32(58_000**0.5) for n in (16, 32))
    rows, squared = np.empty((32, 1), "i"), np.empty((32, 1), "f")
    scan.nearest(vectors, np.ones(16, "B"), 0, 16, queries, np.inf, rows, squared)
    differences = (queries[:, None] != vectors).sum(axis=2)
    np.testing.assert_allclose(squared[:, 0], 4 / 58_000 * differences.min(axis=1), rtol=1e-3)


@given(SEEDS, SIZES, SIZES)
def test_as_cosines(rng, m, k):
    rows, squared = rng.integers(0, 99, (m, k), "i"), np.sort(rng.choice([0, 0.5, 3, np.inf], (m, k)).astype("f"))
    ends, found, cosines = neighbours.as_cosines(rows, squared, -0.25)
    np.testing.assert_array_equal(np.diff(ends), np.isfinite(squared).sum(axis=1))
    np.testing.assert_array_equal(found, rows[np.isfinite(squared)])
    np.testing.assert_array_equal(cosines, np.maximum(1 - squared[np.isfinite(squared)] / 2, -0.25))


@given(SEEDS, SIZES)
def test_normalize_and_first_of_kind(rng, d):
    raw = rng.standard_normal((8, d), "f")[rng.integers(0, 8, 30)] * rng.choice([1e-20, 1, 1e20], (30, 1)).astype("f")
    vectors = np.empty_like(raw)
    assert neighbours.read_unit(Rows(raw), 0, vectors)
    np.testing.assert_allclose(vectors, twins.unit(raw), atol=1e-6)
    rows, squared = np.full(30, -1, "i"), np.full(30, np.inf, "f")
    neighbours.first_of_kind(vectors, vectors @ vectors.T, 1e-9, rows, squared)
    first = (twins.squared_distances(vectors, vectors) < 1e-9).argmax(axis=1)
    np.testing.assert_array_equal(rows, np.where(first == np.arange(30), -1, -2 - first))


@pytest.mark.parametrize("n_buckets", [1, 7, 100])
def test_fingerprints_list_equal_rows_newest_first(rng, n_buckets):
    kinds = rng.integers(0, 6, 50)
    examples = rng.standard_normal((6, 9), "f")
    heads, links, found = np.zeros(n_buckets, "I"), np.zeros((50, 3), "I"), np.empty((6, 4), "i")
    held, gone = np.zeros(50, "B"), rng.permutation(50)[:35].astype("i")
    assert fingerprints.link(heads, links, held, examples[kinds], np.arange(50, dtype="i")) == 50
    fingerprints.unlink(heads, links, held, gone)
    assert set(np.flatnonzero(held == 0)) == set(gone)
    fingerprints.look_up(heads, links, examples, found)
    for kind, rows in enumerate(found):
        assert rows[rows >= 0].tolist() == np.setdiff1d(np.flatnonzero(kinds == kind), gone)[::-1][:4].tolist()


@given(SEEDS, SIZES, st.integers(1, 25))
def test_blend(rng, d, k):
    vectors, queries = rng.standard_normal((30, d), "f"), rng.standard_normal((11, d), "f")
    rows, weights = rng.integers(0, 30, (11, k), "i"), np.empty((11, k))
    votes.blend(vectors, queries, rows, 0.3, 0.1, weights)
    for offsets, found in zip(vectors[rows] - queries[:, None], weights, strict=True):
        squared = (offsets**2).sum(axis=1)
        np.testing.assert_allclose(
            (offsets @ offsets.T + np.diag(0.3 * squared + 0.1 * squared.mean())) @ found, 1, rtol=1e-3
        )
