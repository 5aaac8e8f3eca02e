"""VectorMemory's recall under its default settings, against brute force."""

from collections.abc import Callable

import numpy as np

from benchmarks.close_pairs import Pairs, real_pairs
from benchmarks.data import near_copies, rng, unit
from benchmarks.harness import Bench
from sdrml import VectorMemory

N_COPIES = 4000


def natural_duplicates(bench: Bench, name: str, pairs: Pairs, threshold: float) -> None:
    """A miss is a row that was kept although an earlier kept one reaches the threshold."""
    memory = VectorMemory()
    dropped = memory.deduplicate(range(len(pairs.X)), pairs.X, threshold).found
    best = pairs.best_cosines(~dropped[pairs.earlier])
    is_duplicate = best > threshold + 1e-5
    found, barely = dropped[is_duplicate].mean(), dropped[is_duplicate & (best < threshold + 0.02)].mean()
    value = (
        f"{found:.3%} of {is_duplicate.sum():,}; within 0.02 of it {barely:.2%}; `audit` {memory.audit(threshold):.2%}"
    )
    bench.figure(f"Natural duplicates at {threshold}, {name}", value, "99.9%; 99%", found >= 0.999 and barely >= 0.99)


def clusters(n: int, n_clusters: int, cosine_within: float) -> np.ndarray:
    centres = rng.standard_normal((n_clusters, 384), np.float32)
    return near_copies(centres[rng.integers(0, n_clusters, n)], cosine_within**0.5)


def copies(bench: Bench, name: str, X: np.ndarray, cosine: float, threshold: float) -> None:
    """A copy is found if its source or something nearer is."""
    memory, sources = VectorMemory(), X[rng.integers(0, len(X), bench.size(N_COPIES))]
    memory.add(range(len(X)), X)
    shares = [
        np.mean(memory.search(near_copies(sources, each), 1, threshold).padded()[1] > each - 1e-5)
        for each in (cosine, threshold + 1e-4)
    ]
    value = f"copies at {cosine}: {shares[0]:.2%}; at the threshold: {shares[1]:.2%}"
    bench.figure(f"{name}, threshold {threshold}", value, "99%", min(shares) >= 0.99)


def after_removing_duplicates(bench: Bench) -> None:
    X, memory = unit(rng.standard_normal((bench.size(50_000, 3000), 384), np.float32)), VectorMemory()
    memory.add(range(len(X)), X)
    memory.add(range(-10_000, 0), np.tile(X[:100], (100, 1)))
    memory.remove(range(-10_000, 0))
    found = memory.search(near_copies(X[:100], 0.99), 1, 0.9).padded()[0][:, 0] == np.arange(100)
    bench.at_least("Copies of 100 rows, after 100 duplicates of each came and went", found.mean(), 0.99)


def run(bench: Bench) -> None:
    in_order = real_pairs(bench.quick)
    for name, pairs in (("in file order", in_order), ("shuffled", in_order.shuffled())):
        for threshold in (0.8, 0.9, 0.95):
            natural_duplicates(bench, name, pairs, threshold)
    many, fewer = bench.size(200_000, 3000), bench.size(100_000, 3000)
    cases: dict[str, tuple[Callable[[], np.ndarray], float, float]] = {
        "50 topics, cosine 0.67 within": (lambda: clusters(many, 50, 0.67), 0.95, 0.9),
        "20 clusters at 0.86": (lambda: clusters(fewer, 20, 0.86), 0.97, 0.95),
        "20 clusters at 0.96": (lambda: clusters(fewer, 20, 0.96), 0.995, 0.99),
        "Uniform positive, 384-d": (lambda: rng.random((fewer, 384), np.float32), 0.95, 0.9),
        "Gaussian, 8-d": (lambda: rng.standard_normal((many, 8), np.float32), 0.99, 0.98),
        "Gaussian, 16-d": (lambda: rng.standard_normal((many, 16), np.float32), 0.95, 0.9),
    }
    for name, (make, cosine, threshold) in cases.items():
        copies(bench, name, make(), cosine, threshold)
    after_removing_duplicates(bench)
