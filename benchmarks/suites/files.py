"""Readers, saved files, and whole commands."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sdrml
from benchmarks.data import ROOT, clustered_vectors, mnist
from benchmarks.harness import Bench, Job
from sdrml.datasets import read_samples

LOAD = "import numpy as np, sys; A = np.loadtxt(sys.argv[1], 'B', delimiter=','); X, y = A[:, 1:], A[:, 0]; "
SAVE = "; import joblib; joblib.dump(model, sys.argv[2])"
SCRIPTS = {
    "memory": "import faiss; X = X.astype('f'); "
    "model = faiss.index_factory(784, f'PCA48,IVF{min(256, len(X) // 40)},Flat'); "
    "model.train(X); model.add(X); faiss.write_index(model, sys.argv[2])",
    "naive-bayes": "from sklearn.naive_bayes import BernoulliNB; model = BernoulliNB().fit(X, y)",
    "perceptron": "from sklearn.linear_model import Perceptron; "
    "model = Perceptron(max_iter=20, tol=None, n_jobs=2).fit(X.astype('f'), y)",
    "mlp": "from sklearn.neural_network import MLPClassifier; "
    "model = MLPClassifier((200, 100), max_iter=10).fit(X / np.float32(255), y)",
}
DEDUP = """import faiss, numpy as np, sys
X = np.load(sys.argv[1])
index = faiss.index_factory(384, f"IVF{min(1024, len(X) // 40)},PQ96x4fs,RFlat", faiss.METRIC_INNER_PRODUCT)
index.train(X[:40_000])
faiss.extract_index_ivf(index).nprobe = 2
for batch in np.split(X, len(X) // 1000):
    index.add(batch[index.search(batch, 1)[0][:, 0] < 0.9])
"""


def python(*arguments: object) -> Job:
    return Job(
        lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, cwd=ROOT)
    )


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as name:
        csv, saved, vectors = Path(name, "mnist.csv"), Path(name, "saved"), Path(name, "vectors.npy")
        X, y, _, _ = mnist(bench.size(60_000))
        words = np.array([str(value) for value in range(256)], object)
        csv.write_text("".join(",".join(row) + "\n" for row in words[np.column_stack([y, X])].tolist()))
        for label, dtype, target in [("plain", float, 2), ("told the dtype", np.uint8, 1)]:
            peer = Job(lambda dtype=dtype: np.loadtxt(csv, dtype, delimiter=","))
            bench.race(
                f"Read the MNIST CSV, against {label} loadtxt",
                Job(lambda: read_samples(csv)),
                {"np.loadtxt": peer},
                target,
            )

        bench.at_most("`sdrml --help`, seconds", bench.time(python("-m", "sdrml", "--help"))["seconds"], 0.3, ".2f")
        for model, script in list(SCRIPTS.items())[: bench.size(4)]:
            ours = python("-m", "sdrml", "train", model, csv, "-o", saved)
            theirs = python("-c", LOAD + script + SAVE * (model != "memory"), csv, saved)
            bench.race(f"`sdrml train {model}` on that CSV", ours, {"a script": theirs})
        np.save(vectors, clustered_vectors(bench.size(100_000)))
        bench.race(
            "`sdrml dedup` on 100k vectors",
            python("-m", "sdrml", "dedup", vectors),
            {"a faiss script": python("-c", DEDUP, vectors)},
        )

        memory = sdrml.SDRMap(bench.size(4096, 256), 32)
        memory.clear()
        saving = bench.time(Job(lambda: memory.save(saved)))["seconds"]
        loading, mapping = (
            bench.time(Job(lambda mmap=mmap: sdrml.load(saved, mmap)))["seconds"] for mmap in (False, True)
        )
        bench.figure(
            "A 1 GB map",
            f"save and sync {saving:.2f} s; load and verify {loading:.2f} s; `mmap=True` {mapping * 1e3:.2f} ms",
        )
