"""MLPClassifier, 784-200-100-10 on MNIST in float32."""

import warnings
from typing import Any

import numpy as np
import torch
from sklearn import neural_network

from benchmarks.data import mnist, rng
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.peers import network_trainers, torch_network
from sdrml import MLPClassifier
from sdrml.optim import SGD


def race_training(
    bench: Bench, name: str, X: Any, y: Any, optimizer: str, batch_size: int, target: float = 1,
    hidden: tuple[int, ...] = (200, 100), threads: int = THREADS,
) -> None:  # fmt: skip
    """One epoch of `fit`, its checks and set-up included, with the extras that the peers lack turned off."""
    plain = {"dropout": 0, "weight_decay": 0, "label_smoothing": 0, "standardize": False, "schedule": "constant"}
    model = MLPClassifier(hidden, optimizer, 1e-3, batch_size, 1, n_threads=threads, **plain)
    peers = network_trainers(X, y, hidden, optimizer, batch_size, threads)
    bench.race(name, Job(lambda: model.fit(X, y), len(y)), peers, target, unit="samples")


def race_prediction(bench: Bench, name: str, ours: Any, theirs: Any, X: np.ndarray, target: float = 1) -> None:
    """`theirs` is scikit-learn's network. PyTorch's has the same shape; its weights do not affect its speed."""
    network, inputs = torch_network([len(theirs.coefs_[0]), *map(len, theirs.intercepts_)]), torch.tensor(X)
    torch.set_num_threads(THREADS)
    peers = {"PyTorch": Job(lambda: network(inputs).argmax(1)), "scikit-learn": Job(lambda: theirs.predict(X))}
    with torch.inference_mode():
        bench.race(name, Job(lambda: ours.predict(X)), peers, target)


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    pixels, y, test_pixels, y_test = mnist(bench.size(60_000))
    X, X_test = pixels / np.float32(255), test_pixels / np.float32(255)
    for optimizer, batch_size, target in [
        ("sgd", 1, 20),
        ("sgd", 32, 3),
        ("adam", 32, 3),
        ("sgd", 128, 2.5),
        ("adam", 128, 2.5),
    ]:
        race_training(bench, f"MLP, batch {batch_size}, {optimizer}", X, y, optimizer, batch_size, target)
    dense = X[:25_600] + rng.random(X[:25_600].shape, np.float32) / 10
    race_training(bench, "MLP, no zeros, batch 128, adam", dense, y[:25_600], "adam", 128)
    race_training(
        bench, "MLP, no zeros, 1024-512 wide, batch 128, adam", dense[:6400], y[:6400], "adam", 128, hidden=(1024, 512)
    )

    model, network, inputs = MLPClassifier().fit(pixels, y), torch_network([784, 200, 100, 10]), torch.tensor(X_test)
    bench.at_least("Test accuracy with defaults, from raw pixels", model.score(test_pixels, y_test), 0.982)
    theirs = neural_network.MLPClassifier((200, 100), max_iter=10, random_state=0).fit(X, y)
    bench.figure("scikit-learn's, 10 epochs", f"{theirs.score(X_test, y_test):.2%}")
    model = MLPClassifier().fit(X, y)
    with torch.inference_mode():
        rows = X_test[:2000, None]
        peers = {
            "PyTorch": each(lambda row: network(row).argmax(1), inputs[:2000, None]),
            "scikit-learn": each(theirs.predict, rows[:300]),
        }
        bench.race("MLP, predict one row", each(model.predict, rows), peers, 5, unit="rows")
    race_prediction(bench, "MLP, predict 10,000 rows", model, theirs, X_test)

    classic = MLPClassifier(
        optimizer=SGD(0.001), batch_size=1, init_range=0.1, dropout=0, label_smoothing=0, standardize=False
    )
    result = bench.time(Job(lambda: classic.fit(X, y), 1, lambda fitted: fitted.score(X_test, y_test)))
    bench.figure("The classic recipe, 10 epochs", f"{result['quality']:.2%} in {result['seconds']:.1f} s")
