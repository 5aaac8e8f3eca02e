"""Each operation on sizes, shapes and layouts that nothing was tuned on. The target is only to be ahead."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB
from threadpoolctl import threadpool_limits

from benchmarks.data import blobs
from benchmarks.harness import THREADS, Bench, Job
from benchmarks.peers import faiss_classifier, numpy_encoder, their_averaged_perceptron, their_perceptron
from benchmarks.suites.memory import race_queries
from benchmarks.suites.mlp import race_training
from sdrml import FlyHash, MemoryClassifier, NaiveBayes, Perceptron

FAISS_SETTINGS = [(4, 3), (4, 20), (8, 20), (16, 20), (32, 20)]  # nprobe and votes; tried until one is as accurate
EQUAL_ACCURACY = 0.01  # a peer that is no further behind counts as equally accurate
MAPS = {
    "10k codes": (10_000, 1024, 32, {}),
    "slot size 7": (100_000, 4096, 7, {}),
    "slot size 112": (100_000, 1024, 112, {}),
    "codes of 8 bits": (100_000, 1024, 16, {"sdr_len": 8}),
    "codes of 128 bits": (20_000, 4096, 16, {"sdr_len": 128}),
    "one thread": (100_000, 2048, 64, {"threads": 1}),
}
TABLES = {  # rows, features, classes, dtype, order, threads
    "6,000 x 100": (6000, 100, 10, "f", "C", THREADS),
    "600,000 x 100": (600_000, 100, 10, "f", "C", THREADS),
    "20 features, 2 classes": (60_000, 20, 2, "f", "C", THREADS),
    "5,000 features": (6000, 5000, 10, "f", "C", THREADS),
    "1,000 classes": (20_000, 100, 1000, "f", "C", THREADS),
    "float64, Fortran order": (30_000, 500, 10, "d", "F", THREADS),
    "one thread": (30_000, 500, 10, "f", "C", 1),
}


def race_table(
    bench: Bench,
    name: str,
    n: int,
    n_features: int,
    n_classes: int,
    dtype: str,
    order: Any,
    threads: int,
    target: float = 1,
    rank: int = 16,
) -> None:
    """`target` is for the Perceptron and the MemoryClassifier."""
    X, y = blobs(bench.size(n, 600) * 7 // 6, bench.size(n_features, 20), bench.size(n_classes, 2), rank)
    cut = len(y) * 6 // 7
    X, X_test, y, y_test = (
        np.asarray(X[:cut], dtype, order),
        np.asarray(X[cut:][:10_000], dtype, order),
        y[:cut],
        y[cut:][:10_000],
    )

    def job(task: Callable[[], Any]) -> Job:
        return Job(task, 1, lambda predicted: np.mean(predicted == y_test))

    def both(model: Any) -> Job:
        return job(lambda: model.fit(X, y).predict(X_test))

    encoder = FlyHash(n_threads=threads).fit(X)
    bench.race(
        f"Encode: {name}", Job(lambda: encoder.encode(X), len(X)), {"NumPy": numpy_encoder(X[:3000])}, unit="rows"
    )
    ours, peers = MemoryClassifier(n_threads=threads), {}
    floor = ours.fit(X, y).score(X_test, y_test) - EQUAL_ACCURACY
    for nprobe, k in FAISS_SETTINGS:
        classify = partial(faiss_classifier, X, y, X_test, threads, nprobe, k)
        peers[f"faiss IVF, nprobe {nprobe}, {k} votes"] = job(classify)
        if np.mean(classify() == y_test) >= floor:
            break
    bench.race(f"MemoryClassifier: {name}", both(ours), peers, target, None, tolerance=EQUAL_ACCURACY)
    bench.race(
        f"NaiveBayes: {name}", both(NaiveBayes(n_threads=threads)), {"BernoulliNB": both(BernoulliNB(alpha=0.01))}
    )
    bench.race(
        f"Perceptron, 3 epochs: {name}",
        both(Perceptron(3, n_threads=threads)),
        {"scikit-learn": both(their_perceptron(3, threads)), "averaged": both(their_averaged_perceptron(3, threads))},
        target,
    )
    race_training(bench, f"MLP, batch 128: {name}", X, y, "adam", 128, threads=threads, test=(X_test, y_test))


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    for name, (n, sdr_size, slot_size, options) in MAPS.items():
        race_queries(bench, f"Query: {name}", bench.size(n), bench.size(sdr_size, 256), slot_size, **options)
    for name, table in TABLES.items():
        with threadpool_limits(table[-1]):
            race_table(bench, name, *table)
    race_table(bench, "30,000 x 300 of full rank", 30_000, 300, 10, "f", "C", THREADS, rank=300)
