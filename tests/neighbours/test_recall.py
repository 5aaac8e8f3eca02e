"""VectorMemory finds a match right at the threshold as often as `recall` says, on any data and after any history."""

import numpy as np
import pytest
from scipy import sparse
from twins import noisy_copies, unit

from sdrml import VectorMemory

N = 12_000


def clusters(rng, n_clusters, cosine_within, d=96):
    centres = rng.standard_normal((n_clusters, d))
    return noisy_copies(rng, centres[rng.integers(0, n_clusters, N)], cosine_within**0.5)


def filled(X, **options):
    memory = VectorMemory(**options)
    for start in range(0, X.shape[0], 1000):
        memory.add(range(X.shape[0])[start : start + 1000], X[start : start + 1000])
    return memory


def share_found(memory, rng, X, threshold):
    """Of copies that only just match, each by its own source."""
    sources = rng.choice(memory.keys(), 2000)
    found = memory.search(noisy_copies(rng, X[sources], threshold + 1e-4), None, threshold)
    return np.mean([source in keys for source, (keys, _) in zip(sources, found, strict=True)])


CASES = {
    "topics": (lambda rng: clusters(rng, 50, 0.67), 0.9),
    "dense clusters": (lambda rng: clusters(rng, 20, 0.86), 0.95),
    "very dense clusters": (lambda rng: clusters(rng, 20, 0.96), 0.99),
    "uniform positive": (lambda rng: rng.random((N, 64)), 0.95),
    "8 dimensions": (lambda rng: rng.standard_normal((N, 8)), 0.9),
    "one large value": (lambda rng: np.eye(200)[rng.integers(0, 200, N)] + 0.01 * rng.random((N, 200)), 0.99),
    "a drift": (lambda rng: np.cumsum(rng.standard_normal((N, 64)), axis=0) / 20 + rng.standard_normal((N, 64)), 0.98),
    "a low threshold": (lambda rng: rng.standard_normal((N, 128)), 0.6),
}


@pytest.mark.parametrize("case", CASES)
def test_the_promise_holds(rng, case):
    X, threshold = CASES[case][0](rng), CASES[case][1]
    memory = filled(X, capacity=9000)
    assert share_found(memory, rng, X, threshold) >= 0.99 and memory.audit(threshold) >= 0.99
    assert (memory.search(X[3000::7]).similarities == 1).all()


def test_the_promise_holds_between_real_digits(mnist):
    X = unit(mnist[0][:10_000])
    queries, sources = np.nonzero(X[9000:] @ X[:9000].T > 0.8001)
    found = filled(X[:9000]).search(X[9000:], None, 0.8)
    pairs = set(zip(np.repeat(np.arange(1000), found.counts).tolist(), found.keys.tolist(), strict=True))
    assert len(queries) > 10_000 and np.mean([pair in pairs for pair in zip(queries, sources, strict=True)]) >= 0.998


def test_the_promise_holds_between_sparse_rows(rng):
    columns, ends = rng.integers(0, 2**20, (N, 10)), 10 * np.arange(N + 1)
    changed = np.column_stack([columns[:, :9], rng.integers(0, 2**20, N)])  # a cosine of 0.9
    X, copies = (sparse.csr_array((np.ones(10 * N), each.ravel(), ends), (N, 2**20)) for each in (columns, changed))
    memory = filled(X)
    assert memory.search(copies, min_similarity=0.8999).found.mean() >= 0.99 and memory.audit() >= 0.99


@pytest.mark.parametrize("recall", [0.9, 0.99, 1])
@pytest.mark.parametrize("case", ["topics", "a low threshold"])
def test_the_ten_nearest(rng, case, recall):
    X = unit(CASES[case][0](rng))
    truth = np.sort(X[:300] @ X[300:].T)[:, ::-1][:, :10]
    similarities = filled(X[300:], recall=recall).search(X[:300], 10).padded()[1]
    assert np.mean(similarities >= truth[:, -1:] - 1e-6) >= recall


def test_audit_measures_what_searches_find(rng):
    X = rng.standard_normal((N, 64))
    memory = filled(X, recall=0.3)
    assert 0.3 <= (audited := memory.audit(0.8)) < 0.97 and abs(audited - share_found(memory, rng, X, 0.8)) < 0.04
    assert filled(X, recall=1).audit(0.8) == VectorMemory().audit() == 1
    memory = filled(X)
    memory._holdings.index.candidates.clear(np.arange(N // 2, dtype="i"))
    assert 0.4 < memory.audit() < 0.6
