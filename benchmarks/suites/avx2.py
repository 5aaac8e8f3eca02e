"""The main jobs with sdrml and its peers held to AVX2, which the runner sees to."""

import warnings

import numpy as np
import torch
from sklearn import neural_network
from threadpoolctl import threadpool_info

import sdrml_ext
from benchmarks.data import mnist
from benchmarks.harness import THREADS, Bench
from benchmarks.suites.calls import race_optimizer
from benchmarks.suites.memory import race_queries
from benchmarks.suites.mlp import race_prediction, race_training
from benchmarks.suites.shapes import TABLES, race_table
from sdrml import MLPClassifier


def race_networks(bench: Bench) -> None:
    pixels, y, test_pixels, y_test = mnist(bench.size(60_000))
    X, X_test = pixels / np.float32(255), test_pixels / np.float32(255)
    for optimizer, batch_size, target in [("sgd", 1, 25), ("sgd", 128, 3), ("adam", 128, 3)]:
        name = f"MLP on MNIST, batch {batch_size}, {optimizer}"
        race_training(bench, name, X, y, optimizer, batch_size, target, test=(X_test, y_test))
    theirs = neural_network.MLPClassifier((200, 100), max_iter=10, random_state=0).fit(X, y)
    race_prediction(bench, "MLP on MNIST, predict 10,000 rows", MLPClassifier().fit(X, y), theirs, X_test, 2, y_test)


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    kernels = sorted({pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"})
    levels = f"sdrml {sdrml_ext.LEVEL}; PyTorch {torch.backends.cpu.get_cpu_capability()}; OpenBLAS {' '.join(kernels)}"
    bench.figure("Instruction sets in use", levels)
    race_networks(bench)
    race_optimizer(bench, 1_000_000, 20)
    race_queries(bench, f"Query: {sdrml_ext.LEVEL}", bench.size(100_000), bench.size(2048, 256), 64)
    race_table(bench, "30,000 x 500", 30_000, 500, 10, "f", "C", THREADS)
    race_table(bench, "20 features, 2 classes", *TABLES["20 features, 2 classes"], target=2)
