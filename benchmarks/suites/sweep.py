"""Each learner, with its defaults, on ordinary tables, beside its scikit-learn counterpart behind a scaler."""

import warnings
from typing import Any

import numpy as np
from sklearn import linear_model, naive_bayes, neighbors, neural_network
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import sdrml
from benchmarks.harness import Bench
from benchmarks.tables import CLASSIFICATION, REGRESSION, Maker

MOST_BEHIND = 2  # points
BY_CHANCE = {("Perceptron", "small: circles"), ("SDRClassifier", "small: circles")}
SEEDS = range(100, 105)  # the defaults were chosen on seeds below 100


def scaled(model: Any) -> Any:
    return make_pipeline(StandardScaler(), model)


def contests() -> dict[str, tuple[Any, Any]]:
    """By name, our model and theirs."""
    regressor = TransformedTargetRegressor(neural_network.MLPRegressor(random_state=0), transformer=StandardScaler())
    return {
        "MLPClassifier": (sdrml.MLPClassifier(), scaled(neural_network.MLPClassifier(random_state=0))),
        "Perceptron": (sdrml.Perceptron(), scaled(linear_model.Perceptron())),
        "SDRClassifier": (sdrml.SDRClassifier(), scaled(linear_model.LogisticRegression())),
        "NaiveBayes": (sdrml.NaiveBayes(), scaled(naive_bayes.BernoulliNB())),
        "MemoryClassifier": (scaled(sdrml.MemoryClassifier()), scaled(neighbors.KNeighborsClassifier())),
        "MLPRegressor": (sdrml.MLPRegressor(), scaled(regressor)),
    }


def points(model: Any, make: Maker, n_train: int, seeds: range) -> float:
    """The mean over the seeds of 100 times the balanced accuracy, or R^2, on the rows that did not train."""
    measure, scores = balanced_accuracy_score if is_classifier(model) else r2_score, []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        X, y = make(rng)
        train, test = np.split(rng.permutation(len(y)), [n_train])
        scores.append(measure(y[test], clone(model).fit(X[train], y[train]).predict(X[test])))
    return 100 * float(np.mean(scores))


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    seeds = SEEDS[: bench.size(len(SEEDS))]
    for name, models in contests().items():
        tables = list((CLASSIFICATION if is_classifier(models[0]) else REGRESSION).items())
        for table, (make, n_train) in tables[: bench.size(len(tables), 2)]:
            with threadpool_limits(1):  # these products are too small to share
                ours, theirs = (points(model, make, n_train, seeds) for model in models)
            label, result = f"{name}; {table}", f"{ours:.1f} against {_shown(theirs)}"
            if (name, table) in BY_CHANCE:
                bench.figure(label, f"{result}; no line parts these classes, so both guess")
            else:
                bench.figure(label, result, f"at most {MOST_BEHIND} behind", ours >= theirs - MOST_BEHIND)


def _shown(score: float) -> str:
    return f"{score:.1f}" if score >= 0 else "below 0"
