import numpy as np
import pytest
from scipy import sparse

from sdrml._core.scaling import Scaling
from sdrml.storage.state import State


def scaled(X, **options):
    return Scaling.fit(X, **options).transform(X)


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e4, 1), (0, 1e-3), (1.7e9, 1e-2), (0, 1e30)])
def test_ordinary_columns_are_standardised(offset, unit):
    X = np.random.default_rng(0).normal(size=(500, 4))
    assert np.allclose(scaled(X * unit + offset), (X - X.mean(0)) / X.std(0), atol=1e-3)


@pytest.mark.parametrize("unskew", [False, True])
@pytest.mark.parametrize("code", [-9999, 9999, 3e38])
@pytest.mark.parametrize("n_bad", [1, 20, 400])
def test_a_code_for_missing_leaves_the_other_values_alone(n_bad, code, unskew):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:n_bad, 0] = code
    result = scaled(X, unskew=unskew)
    assert result[n_bad:, 0].std() == pytest.approx(1, abs=0.01)
    assert 4 < abs(result[0, 0]) < 10
    low, high = Scaling.fit(X).bounds()
    assert ((low > X) | (high < X)).sum() == n_bad


@pytest.mark.parametrize("sign", [1, -1])
def test_unskew_standardises_the_logarithm(sign):
    logs = np.random.default_rng(0).normal(size=(3000, 3))
    X = sign * np.exp(2 * logs)
    result = sign * scaled(X, unskew=True)
    assert np.allclose(Scaling.fit(X, unskew=True).middles(), sign, atol=0.3)
    assert all(np.corrcoef(result[:, i], logs[:, i])[0, 1] > 0.99 for i in range(3))
    assert np.allclose(result.mean(0), 0, atol=0.1)
    assert np.allclose(result.std(0), 1, atol=0.1)


def test_zeros_stay_zeros_and_sparse_equals_dense():
    rng = np.random.default_rng(0)
    X = np.column_stack([np.eye(20)[rng.integers(20, size=1000)], rng.lognormal(10, 1, 1000)])
    X[0, 0] = 9999
    result = scaled(X, unskew=True)
    assert np.array_equal(result[1:, :20], X[1:, :20])
    assert result[:, 20].std() == pytest.approx(1, abs=0.01)
    assert np.allclose(scaled(sparse.csr_array(X), unskew=True).toarray(), result, atol=1e-5)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 50_000])
def test_constant_and_rare_columns_stay_small(n_rows):
    X = np.column_stack([np.arange(n_rows), np.full(n_rows, 0.1), np.zeros(n_rows), np.full(n_rows, 5.0)])
    X[-1, 3] = 7
    result = scaled(X, unskew=True)
    assert not result[:, 1:3].any()
    assert np.abs(result).max() < 100
    assert n_rows == 1 or result[-1, 3] > result[0, 3] + 0.5


def test_state_round_trip():
    X = np.random.default_rng(0).lognormal(size=(100, 3))
    scaling = Scaling.fit(X, unskew=True)
    assert np.array_equal(Scaling.from_state(State(scaling.state(), "scaling"), 3).transform(X), scaling.transform(X))


@pytest.mark.parametrize("dtype", "Bqfd")
@pytest.mark.parametrize("centred_share", [0, 0.3, 1])
def test_the_kernel_follows_the_formula_in_every_layout(dtype, centred_share):
    rng = np.random.default_rng(0)
    X = (rng.integers(0, 256, (50, 37)) * (rng.random((50, 37)) < 0.4)).astype(dtype)
    centred = rng.random(37) < centred_share
    shift, scale = 100 * centred * rng.random(37), np.logspace(-3, 3, 37, dtype="f")
    gain, centre, limit = tails = np.array([1 + centred, centred * rng.random(37), np.full(37, 9)], "f")
    t = (X - shift) * scale
    expected = np.clip((t.clip(-1, 1) + np.sign(t) * np.log(np.abs(t).clip(1))) * gain - centre, -limit, limit)
    scaling = Scaling(shift if centred_share else None, scale, tails)
    compressed = sparse.csr_array(X)
    results = [scaling.dense_copy(form, 1) for form in (X, np.asfortranarray(X), compressed)]
    np.testing.assert_allclose(results[0], expected, atol=1e-5)
    assert all(np.array_equal(results[0], other) for other in [*results, scaling.transform(compressed).toarray()])


@pytest.mark.parametrize("n_rows", [256, 1003])
def test_a_narrow_table_is_scaled_as_its_rows_are(n_rows):
    X = np.random.default_rng(0).standard_t(2, (n_rows, 5)) * np.arange(1, 6) + 7
    scaling = Scaling.fit(X, unskew=True)
    assert np.array_equal(scaling.transform(X), np.vstack([scaling.transform(row[None]) for row in X]))
