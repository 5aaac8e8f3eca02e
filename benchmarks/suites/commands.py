"""Whole commands, beside the scripts that people would write with faiss and scikit-learn."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.data import ROOT, clustered_vectors, near_copies, write_mnist_csv
from benchmarks.harness import Bench, Job

LOAD = "import numpy as np, sys; A = np.loadtxt(sys.argv[1], 'B', delimiter=','); X, y = A[:, 1:], A[:, 0]; "
SAVE = "; import joblib; joblib.dump(model, sys.argv[2])"
TRAIN = {
    "memory": "import faiss; X = X.astype('f'); "
    "model = faiss.index_factory(784, f'PCA48,IVF{min(256, len(X) // 40)},Flat'); "
    "model.train(X); model.add(X); faiss.write_index(model, sys.argv[2])",
    "naive-bayes": "from sklearn.naive_bayes import BernoulliNB; model = BernoulliNB().fit(X, y)" + SAVE,
    "perceptron": "from sklearn.linear_model import Perceptron; "
    "model = Perceptron(max_iter=20, tol=None, n_jobs=2).fit(X.astype('f'), y)" + SAVE,
    "mlp": "from sklearn.neural_network import MLPClassifier; "
    "model = MLPClassifier((200, 100), max_iter=10).fit(X / np.float32(255), y)" + SAVE,
}
PREDICT = "import joblib; print(*joblib.load(sys.argv[2]).predict(X / np.float32(255)).tolist(), sep='\\n')"

VECTORS = "import faiss, numpy as np, sys; X = np.load(sys.argv[1])\n"
NEW_INDEX = """
index = faiss.index_factory(384, f"IVF{min(1024, len(X) // 40)},PQ96x4fs,RFlat", faiss.METRIC_INNER_PRODUCT)
index.train(X[:40_000])
faiss.extract_index_ivf(index).nprobe = 2
"""
INDEX = NEW_INDEX + "index.add(X); faiss.write_index(index, sys.argv[2])"
SEARCH = """
similarities, keys = faiss.read_index(sys.argv[2]).search(X, 1)
print(*map("{},{},{:.6f}".format, range(len(X)), keys.ravel().tolist(), similarities.ravel().tolist()), sep="\\n")
"""
DEDUP = f"""{NEW_INDEX}
for batch in np.split(X, len(X) // 1000):
    index.add(batch[index.search(batch, 1)[0][:, 0] < 0.9])
"""


def python(*arguments: object) -> Job:
    return Job(
        lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True, cwd=ROOT)
    )


def run(bench: Bench) -> None:
    def race(work: str, command: list[object], *script: object) -> None:
        bench.race(work, python("-m", "sdrml", *command), {"a script": python("-c", *script)})

    bench.at_most("`sdrml --help`, seconds", bench.time(python("-m", "sdrml", "--help"))["seconds"], 0.3, ".2f")
    with tempfile.TemporaryDirectory() as folder:
        csv, held, asked, ours, theirs = (Path(folder, name) for name in ("x.csv", "x.npy", "q.npy", "ours", "theirs"))
        write_mnist_csv(csv, bench.size(60_000))
        for model, script in list(TRAIN.items())[-bench.size(4) :]:
            race(f"`sdrml train {model}`", ["train", model, csv, "-o", ours], LOAD + script, csv, theirs)
        race("`sdrml predict` with the MLP", ["predict", ours, csv], LOAD + PREDICT, csv, theirs)

        np.save(held, X := clustered_vectors(bench.size(100_000)))
        np.save(asked, near_copies(X[::10]))
        race("`sdrml dedup`", ["dedup", held], VECTORS + DEDUP, held)
        race("`sdrml index`", ["index", held, "-o", ours], VECTORS + INDEX, held, theirs)
        race("`sdrml search`", ["search", ours, asked], VECTORS + SEARCH, asked, theirs)
