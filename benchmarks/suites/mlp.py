"""MLPClassifier, 784-200-100-10 on MNIST in float32."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from sklearn import neural_network

from benchmarks.data import mnist, rng
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.peers import Labelled, network_trainers, torch_twin
from sdrml import MLPClassifier
from sdrml.optim import SGD

MOST_STEPS = 5000  # every contestant gets the rows for these, since the peers would take minutes at a batch of 1


def race_training(
    bench: Bench, name: str, X: Any, y: Any, optimizer: str, batch_size: int, target: float = 1,
    hidden: tuple[int, ...] = (200, 100), threads: int = THREADS, *, test: Labelled,
) -> None:  # fmt: skip
    """One epoch of `fit`, its checks and set-up included, with the extras that the peers lack turned off.

    The quality is the accuracy of the model that was trained, on `test`.
    """
    X, y = X[: MOST_STEPS * batch_size], y[: MOST_STEPS * batch_size]
    rate = 0.1 * (batch_size / 128) ** 0.5 if optimizer == "sgd" else 1e-3
    plain = {"dropout": 0, "weight_decay": 0, "label_smoothing": 0, "standardize": False, "schedule": "constant"}
    model = MLPClassifier(hidden, optimizer, rate, batch_size, 1, n_threads=threads, **plain)
    ours = Job(lambda: model.fit(X, y), len(y), lambda fitted: fitted.score(*test))
    peers = network_trainers((X, y), test, hidden, optimizer, rate, batch_size, threads)
    bench.race(name, ours, peers, target, unit="samples")


def scored_against(y: np.ndarray | None, job: Job) -> Job:
    """A job that predicts labels, with their accuracy as its quality."""
    return job if y is None else replace(job, quality=lambda predicted: np.mean(np.ravel(predicted) == y))


def race_prediction(
    bench: Bench, name: str, ours: Any, theirs: Any, X: np.ndarray, target: float = 1, y: np.ndarray | None = None
) -> None:
    """`theirs` is scikit-learn's network, whose weights PyTorch's gets too. `y` are the true class indices."""
    network, inputs = torch_twin(theirs), torch.tensor(X)
    torch.set_num_threads(THREADS)
    jobs = {"PyTorch": Job(lambda: network(inputs).argmax(1)), "scikit-learn": Job(lambda: theirs.predict(X))}
    peers = {peer: scored_against(y, job) for peer, job in jobs.items()}
    with torch.inference_mode():
        bench.race(name, scored_against(y, Job(lambda: ours.predict(X))), peers, target)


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
        name = f"MLP, batch {batch_size}, {optimizer}"
        race_training(bench, name, X, y, optimizer, batch_size, target, test=(X_test, y_test))
    dense, dense_test = (rows + rng.random(rows.shape, np.float32) / 10 for rows in (X[:25_600], X_test))
    for shape, hidden, n in [("", (200, 100), 25_600), (", 1024-512 wide", (1024, 512), 6400)]:
        name = f"MLP, no zeros{shape}, batch 128, adam"
        race_training(bench, name, dense[:n], y[:n], "adam", 128, hidden=hidden, test=(dense_test, y_test))

    model = MLPClassifier().fit(pixels, y)
    bench.at_least("Test accuracy with defaults, from raw pixels", model.score(test_pixels, y_test), 0.982)
    theirs = neural_network.MLPClassifier((200, 100), max_iter=10, random_state=0).fit(X, y)
    model, network = MLPClassifier().fit(X, y), torch_twin(theirs)
    rows, labels = X_test[:1000, None], y_test[:1000]
    with torch.inference_mode():
        peers = {
            "PyTorch": scored_against(labels, each(lambda row: network(row).argmax(1), torch.tensor(rows))),
            "scikit-learn": scored_against(labels, each(theirs.predict, rows)),
        }
        bench.race("MLP, predict one row", scored_against(labels, each(model.predict, rows)), peers, 5, unit="rows")
    race_prediction(bench, "MLP, predict 10,000 rows", model, theirs, X_test, y=y_test)

    classic = MLPClassifier(
        optimizer=SGD(0.001), batch_size=1, init_range=0.1, dropout=0, label_smoothing=0, standardize=False
    )
    result = bench.time(Job(lambda: classic.fit(X, y), 1, lambda fitted: fitted.score(X_test, y_test)))
    bench.figure("The classic recipe, 10 epochs", f"{result['quality']:.2%} in {result['seconds']:.1f} s")
