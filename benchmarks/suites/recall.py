"""FlyHash and MemoryClassifier on MNIST."""

import json
import subprocess
import sys

import numpy as np

from benchmarks.data import ROOT, mnist
from benchmarks.harness import Bench, Job
from benchmarks.peers import faiss_classifier, numpy_encoder
from sdrml import FlyHash, MemoryClassifier


def run(bench: Bench) -> None:
    # First, while this process is small: a child starts with its parent's peak.
    data = [] if bench.quick else [str(ROOT / "data" / "mnist.npz")]
    demo = json.loads(subprocess.check_output([sys.executable, "-m", "sdrml", "demo", *data, "--json"]))
    table = max(demo[vote]["table_bytes"] for vote in ("hits_alone", "rescored"))
    bench.at_most(
        f"Demo: peak MB beyond its table of {table / 1e6:.0f} MB", (demo["peak_bytes"] - table) / 1e6, 300, ".0f"
    )
    bench.at_least("Accuracy by hits alone", demo["hits_alone"]["accuracy"], 0.963)

    X, y, X_test, y_test = mnist(bench.size(60_000, 3000))
    for expansion, target in [("pca", 4), ("sparse", 2)]:
        job = Job(lambda encoder=FlyHash(expansion=expansion).fit(X): encoder.encode(X), len(X))  # noqa: B008
        bench.race(f"Encode digits, {expansion} expansion", job, {"NumPy": numpy_encoder(X)}, target, unit="rows")

    def accuracy(predicted: np.ndarray) -> float:
        return float(np.mean(predicted == y_test))

    ours = Job(lambda: MemoryClassifier().fit(X, y).predict(X_test), 1, accuracy)
    peer = Job(lambda: faiss_classifier(X, y, X_test), 1, accuracy)
    at_once = bench.race("MemoryClassifier, fit + predict", ours, {"faiss PCA48,IVF256,Flat": peer}, 2)["ours"][
        "quality"
    ]
    bench.at_least("Accuracy, re-scored", at_once, 0.98)
    model, order = MemoryClassifier(), np.argsort(y, kind="stable")
    for label in range(10):
        model.partial_fit(X[y == label], y[y == label])
    bench.at_least("Accuracy, one class at a time", model.score(X_test, y_test), at_once - 0.01)
    shuffled, by_class = (
        MemoryClassifier(False).fit(X[rows], y[rows]).score(X_test, y_test) for rows in (slice(None), order)
    )
    bench.at_least("Accuracy by hits alone, data sorted by class", by_class, shuffled - 0.005)
