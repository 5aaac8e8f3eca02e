"""Each operation on sizes, shapes, layouts and interfaces that nothing was tuned on. The target is only to be ahead."""

import warnings
from collections.abc import Callable
from typing import Any

import faiss
import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.data import blobs, clustered_vectors, mnist, near_copies
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.peers import faiss_classifier, numpy_encoder
from benchmarks.suites.digits import their_perceptron
from benchmarks.suites.memory import race_queries
from benchmarks.suites.mlp import race_training
from sdrml import FlyHash, MemoryClassifier, NaiveBayes, Perceptron, SDRClassifier, VectorMemory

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
    bench: Bench, name: str, n: int, n_features: int, n_classes: int, dtype: str, order: Any, threads: int
) -> None:
    X, y = blobs(bench.size(n, 600) * 7 // 6, bench.size(n_features, 20), bench.size(n_classes, 2))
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
    peers = {"faiss IVF": job(lambda: faiss_classifier(X, y, X_test, threads))}
    bench.race(f"MemoryClassifier: {name}", both(MemoryClassifier(n_threads=threads)), peers)
    bench.race(
        f"NaiveBayes: {name}", both(NaiveBayes(n_threads=threads)), {"BernoulliNB": both(BernoulliNB(alpha=0.01))}
    )
    bench.race(
        f"Perceptron, 3 epochs: {name}",
        both(Perceptron(3, n_threads=threads)),
        {"scikit-learn": both(their_perceptron(3, threads))},
    )
    race_training(bench, f"MLP, batch 128: {name}", X, y, "adam", 128, threads=threads)


def race_interfaces(bench: Bench) -> None:
    X, y, X_test, y_test = mnist(bench.size(20_000, 600))
    rows = X_test[:200, None]
    encoder, weights = FlyHash().fit(X), np.ones((784, 2048), np.float32).cumsum(axis=1) % 7
    peer = each(lambda row: np.argpartition(row.astype("f") @ weights, -32), rows)
    bench.race("Encode one row", each(encoder.encode, rows), {"NumPy": peer}, unit="rows")
    pairs = {
        "MemoryClassifier": (MemoryClassifier(), KNeighborsClassifier()),
        "NaiveBayes": (NaiveBayes(), BernoulliNB()),
        "Perceptron": (Perceptron(1), their_perceptron(1, 1)),
    }
    for name, models in pairs.items():
        ours, theirs = (model.fit(X.astype("f"), y) for model in models)
        bench.race(
            f"{name}: predict one row",
            each(ours.predict, rows.astype("f")),
            {"scikit-learn": each(theirs.predict, rows[:30].astype("f"))},
            unit="rows",
        )
        if hasattr(theirs, "partial_fit"):
            ours, theirs = (
                each(lambda row, model=model: model.partial_fit(row, y[:1]), rows[:50].astype("f")) for model in models
            )
            bench.race(f"{name}: learn one row", ours, {"scikit-learn": theirs}, unit="rows")

    def pipeline(last: Any) -> Job:
        return Job(lambda: make_pipeline(FlyHash(), last).fit(X, y).score(X_test, y_test), 1, float)

    theirs = SGDClassifier("log_loss", max_iter=6, tol=None, n_jobs=THREADS)
    bench.race(
        "Pipeline of FlyHash and SDRClassifier", pipeline(SDRClassifier()), {"with SGDClassifier": pipeline(theirs)}
    )

    for n in (1000, 10_000, 100_000):
        vectors = clustered_vectors(bench.size(n))
        memory, flat, queries = VectorMemory(len(vectors)), faiss.IndexFlatIP(384), near_copies(vectors[:1000])
        memory.add(range(len(vectors)), vectors)
        flat.add(vectors)
        peer = each(lambda row, flat=flat: flat.search(row, 1), queries[:50, None])
        bench.race(
            f"VectorMemory of {n:,}: search one", each(memory.search, queries), {"faiss Flat": peer}, unit="rows"
        )
        peer = Job(lambda flat=flat, queries=queries: flat.search(queries, 1))
        bench.race(
            f"VectorMemory of {n:,}: search 1,000", Job(lambda m=memory, q=queries: m.search(q)), {"faiss Flat": peer}
        )
        removal = Job(each(memory.remove, range(min(len(vectors), 1000))).run, min(len(vectors), 1000))
        bench.figure(f"VectorMemory of {n:,}: remove one", f"{Bench(quick=True).time(removal)['seconds'] * 1e6:.0f} us")


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    for name, (n, sdr_size, slot_size, options) in MAPS.items():
        race_queries(bench, f"Query: {name}", bench.size(n), bench.size(sdr_size, 256), slot_size, **options)
    for name, table in TABLES.items():
        with threadpool_limits(table[-1]):
            race_table(bench, name, *table)
    race_interfaces(bench)
