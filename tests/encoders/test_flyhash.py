import numpy as np
import pytest
from scipy import sparse

from sdrml import FlyHash, SDRMap

both = pytest.mark.parametrize("expansion", ["pca", "sparse"])


@both
def test_a_code_depends_on_its_row_alone(mnist, expansion):
    X = mnist[0][:3000]
    encoder = FlyHash(expansion=expansion, n_threads=1).fit(X)
    codes = encoder.encode(X)
    assert codes.shape == (3000, 32) and codes.dtype == np.int32 and (np.diff(codes) > 0).all()
    np.testing.assert_array_equal(np.vstack([encoder.encode(X[i : i + 1]) for i in range(60)]), codes[:60])
    for form in (X.astype("d", "F"), sparse.csc_matrix(X), X.astype("h")):
        np.testing.assert_array_equal(FlyHash(expansion=expansion, n_threads=3).fit(form).encode(form), codes)
    np.testing.assert_array_equal(encoder.transform(X).indices, codes.ravel())
    assert all(set(short) < set(code) for short, code in zip(encoder.encode(X, 9), codes, strict=True))


@both
def test_bits_fire_about_equally_often(mnist, expansion):
    counts = np.bincount(FlyHash(expansion=expansion).fit(mnist[0]).encode(mnist[2]).ravel(), minlength=2048)
    assert counts.min() > 0 and counts.std() < 0.3 * counts.mean()


@pytest.mark.parametrize(
    ("expansion", "n_samples", "n_features"),
    [("pca", 500, 2), *((name, *shape) for name in ("pca", "sparse") for shape in [(1, 8), (3, 400), (500, 30)])],
)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-20, 0), (1e20, 0), (1, 1e9)])
def test_near_rows_share_more_bits_than_far_ones(rng, expansion, n_samples, n_features, scale, offset):
    X = rng.standard_normal((700, n_features))
    encoder = FlyHash(512, 16, expansion=expansion).fit(X[:n_samples] * scale + offset)
    codes, near = (encoder.transform(Z * scale + offset) for Z in (X, X + 0.01 * rng.standard_normal(X.shape)))
    assert encoder.transform(np.zeros((1, n_features))).nnz == 16
    if n_samples > 1:
        assert codes.multiply(near).sum() > 1.5 * codes[1:].multiply(near[:-1]).sum()


def test_length_counts_when_features_are_few(rng):
    encoder = FlyHash().fit(rng.standard_normal((2000, 2)))
    assert not set(encoder.encode([[0.3, 0.3]])[0]) & set(encoder.encode([[1.5, 1.5]])[0])


def test_wide_sparse_rows_stay_sparse(rng):
    X = sparse.random_array((300, 200_000), density=1e-4, random_state=rng, format="csr")
    assert len(np.unique(FlyHash().fit(X).encode(X), axis=0)) > 290


def test_each_input_reaches_spread_units(rng):
    encoder = FlyHash(100, 5, expansion="sparse", spread=7).fit(rng.random((20, 11)))
    assert np.bincount(encoder._hasher.sources).tolist() == [7] * 11


def test_rows_unlike_those_of_the_fit_get_codes_of_their_own():
    rng = np.random.default_rng(0)
    early, later = np.zeros((2, 500, 200))
    early[:, :100], later[:, 100:] = rng.standard_normal((2, 500, 100))
    encoder, memory = FlyHash().fit(early), SDRMap(2048, 4)
    memory.store(np.arange(500), encoder.encode(later))
    copies = later * rng.normal(1, 0.1, later.shape)
    assert memory.query(encoder.encode(copies), 1).ids.tolist() == list(range(500))
