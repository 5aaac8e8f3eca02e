"""The one-layer classifiers and the spatial pooler."""

import warnings
from typing import Any

import numpy as np
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from benchmarks.data import PUBLIC, mnist
from benchmarks.harness import Bench, Job
from benchmarks.peers import their_averaged_perceptron, their_perceptron
from sdrml import FlyHash, NaiveBayes, Perceptron, SDRClassifier, SpatialPooler
from sdrml.datasets import read_samples


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = mnist(bench.size(60_000))
    bits, test_bits = (X > 127).astype(np.uint8), (X_test > 127).astype(np.uint8)

    def fitting(model: Any, train: Any, test: Any) -> Job:
        return Job(lambda: model.fit(train, y), 1, lambda fitted: fitted.score(test, y_test))

    # scikit-learn multiplies integer matrices without BLAS, so it is given floats.
    ours, theirs = NaiveBayes(), BernoulliNB(alpha=0.01, binarize=None)
    floats, test_floats = bits.astype(np.float32), test_bits.astype(np.float32)
    bench.race(
        "NaiveBayes, fit", fitting(ours, bits, test_bits), {"BernoulliNB": fitting(theirs, floats, test_floats)}, 10
    )
    bench.race(
        "NaiveBayes, predict",
        Job(lambda: ours.predict(test_bits)),
        {"BernoulliNB": Job(lambda: theirs.predict(test_floats))},
        3,
    )
    makers = {"scikit-learn": their_perceptron, "scikit-learn, averaged": their_averaged_perceptron}
    peers = {name: fitting(make(20), X / np.float32(255), X_test / np.float32(255)) for name, make in makers.items()}
    race = bench.race("Perceptron, 20 epochs", fitting(Perceptron(), X, X_test), peers, 10)
    bench.at_least("Perceptron on MNIST", race["ours"]["quality"], 0.9)

    pair = make_pipeline(SpatialPooler((28, 28)), SDRClassifier(epochs=1))
    result = bench.time(Job(lambda: pair.fit(X, y).score(X_test, y_test), 1, float))
    name = f"SpatialPooler + SDRClassifier, one pass and the test in {result['seconds']:.1f} s"
    bench.at_least(name, result["quality"], 0.955)
    result = bench.time(fitting(make_pipeline(FlyHash(6240, 480), SDRClassifier()), X, X_test))
    bench.at_least(f"FlyHash(6240, 480) + SDRClassifier, fitted in {result['seconds']:.1f} s", result["quality"], 0.977)
    if PUBLIC:
        train, test = (read_samples(PUBLIC / "optdigits" / f"optdigits-orig_{part}.txt") for part in ("train", "test"))
        right = np.sum(NaiveBayes().fit(train.X, train.y).predict(test.X) == test.y)
        bench.figure("NaiveBayes on the 444 test bitmaps", str(right), "418", right == 418)
        scores = [Perceptron(random_state=seed).fit(train.X, train.y).score(test.X, test.y) for seed in range(10)]
        bench.at_least("Perceptron on the bitmaps, mean of ten seeds", float(np.mean(scores)), 0.955)
