import numpy as np
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from sdrml_ext import expansion, linalg, topk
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
