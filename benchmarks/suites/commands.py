"""Whole commands, beside the scripts that people would write with faiss and scikit-learn."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import faiss
import joblib
import numpy as np

import sdrml
from benchmarks.data import ROOT, clustered_vectors, mnist, near_copies, write_mnist_csv
from benchmarks.harness import Bench, Job
from benchmarks.peers import majority_label

LOAD = "import numpy as np, sys; A = np.loadtxt(sys.argv[1], 'B', delimiter=','); X, y = A[:, 1:], A[:, 0]; "
SAVE = "; import joblib; joblib.dump(model, sys.argv[2])"
TRAIN = {
    "memory": "import faiss; X = X.astype('f'); "
    "model = faiss.index_factory(784, f'PCA48,IVF{min(256, len(X) // 40)},Flat'); "
    "model.train(X); model.add(X); faiss.write_index(model, sys.argv[2]); np.save(sys.argv[2] + '.npy', y)",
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
faiss.extract_index_ivf(index).nprobe = 4
"""
INDEX = NEW_INDEX + "index.add(X); faiss.write_index(index, sys.argv[2])"
SEARCH = """
similarities, keys = faiss.read_index(sys.argv[2]).search(X, 1)
print(*map("{},{},{:.6f}".format, range(len(X)), keys.ravel().tolist(), similarities.ravel().tolist()), sep="\\n")
"""
DEDUP = f"""{NEW_INDEX}
for batch in np.split(X, len(X) // 1000):
    is_duplicate = index.search(batch, 1)[0][:, 0] >= 0.9
    index.add(batch[~is_duplicate])
    print(*is_duplicate.astype(int).tolist(), sep="\\n")
"""


Quality = Callable[[list[str]], float]  # from the lines of a command's output


def python(*arguments: object, quality: Quality | None = None) -> Job:
    command = [sys.executable, *map(str, arguments)]

    def output() -> list[str]:
        return subprocess.run(command, check=True, capture_output=True, cwd=ROOT, text=True).stdout.splitlines()

    return Job(output, 1, quality)


def race(bench: Bench, work: str, command: list[Any], script: list[Any], ours: Quality, theirs: Quality) -> None:
    peer = python("-c", *script, quality=theirs)
    bench.race(work, python("-m", "sdrml", *command, quality=ours), {"a script": peer})


def share_right(truth: Any, column: int = 0) -> Quality:
    """A header, if there is one, is passed over."""
    return lambda lines: np.mean([line.split(",")[column] for line in lines[-len(truth) :]] == np.asarray(truth, str))


def race_models(bench: Bench, folder: Path) -> None:
    csv, ours, theirs = folder / "x.csv", folder / "ours", folder / "theirs"
    write_mnist_csv(csv, bench.size(60_000))
    _, y, X_test, y_test = mnist(bench.size(60_000))

    def their_accuracy(model: str) -> float:
        if model == "memory":
            return np.mean(majority_label(faiss.read_index(str(theirs)), np.load(f"{theirs}.npy"), X_test) == y_test)
        return joblib.load(theirs).score(X_test / np.float32(255 if model == "mlp" else 1), y_test)

    for model, script in list(TRAIN.items())[-bench.size(4) :]:
        qualities = lambda _: sdrml.load(ours).score(X_test, y_test), lambda _, model=model: their_accuracy(model)
        race(
            bench, f"`sdrml train {model}`", ["train", model, csv, "-o", ours], [LOAD + script, csv, theirs], *qualities
        )
    race(
        bench,
        "`sdrml predict` with the MLP",
        ["predict", ours, csv],
        [LOAD + PREDICT, csv, theirs],
        *[share_right(y)] * 2,
    )


def race_vectors(bench: Bench, folder: Path) -> None:
    held, asked, ours, theirs = (folder / name for name in ("x.npy", "q.npy", "ours", "theirs"))
    X = clustered_vectors(bench.size(100_000, 2000))
    sources, copies = np.arange(0, len(X) // 2, 5), np.arange(len(X) // 2, len(X), 5)
    queries, X[copies] = near_copies(X[sources + 1], 0.91), near_copies(X[sources], 0.91)
    np.save(held, X)
    np.save(asked, queries)

    def our_copies(lines: list[str]) -> float:
        return np.mean([lines[1 + row].split(",")[1] != "" for row in copies])

    def their_copies(lines: list[str]) -> float:
        return np.mean([lines[row] == "1" for row in copies])

    def our_recall(_: Any) -> float:
        return np.mean(sdrml.load(ours).search(queries).keys == sources + 1)

    def their_recall(_: Any) -> float:
        return np.mean(faiss.read_index(str(theirs)).search(queries, 1)[1][:, 0] == sources + 1)

    race(bench, "`sdrml dedup`", ["dedup", held], [VECTORS + DEDUP, held], our_copies, their_copies)
    race(bench, "`sdrml index`", ["index", held, "-o", ours], [VECTORS + INDEX, held, theirs], our_recall, their_recall)
    qualities = share_right(sources + 1, 2), share_right(sources + 1, 1)
    race(bench, "`sdrml search`", ["search", ours, asked], [VECTORS + SEARCH, asked, theirs], *qualities)


def run(bench: Bench) -> None:
    bench.at_most("`sdrml --help`, seconds", bench.time(python("-m", "sdrml", "--help"))["seconds"], 0.3, ".2f")
    with tempfile.TemporaryDirectory() as folder:
        race_models(bench, Path(folder))
        race_vectors(bench, Path(folder))
