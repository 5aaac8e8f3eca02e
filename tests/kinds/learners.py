import copy

import numpy as np
from sklearn.pipeline import make_pipeline

import sdrml
from kinds.base import Kind
from sdrml import optim


def rank(model, X, y, more=False):
    return model.fit(X, y, qid=np.arange(len(y)) // 10)


def start_stream(model, X, y, more=False):
    """Too few rows to settle a scaling or thresholds, so the model also keeps them."""
    return model.partial_fit(X[:40] + np.arange(16.0), y[:40], sample_weight=1 + y[:40])


def minimize(optimizer, X, y, more=False):
    optimizer.minimize(optim.Rosenbrock([-1.2, 1.0]), 5)
    return optimizer


def next_steps(optimizer):
    return copy.deepcopy(optimizer).minimize(optim.Rosenbrock([0.5, 0.5]), 5).parameters


KINDS = {
    "FlyHash": Kind(lambda: sdrml.FlyHash(64, 6)),
    "FlyHash-sparse": Kind(lambda: sdrml.FlyHash(64, 6, expansion="sparse")),
    "SpatialPooler": Kind(lambda: sdrml.SpatialPooler(column_shape=(6, 6), stimulus_threshold=2, pool_share=0.5)),
    "NaiveBayes": Kind(sdrml.NaiveBayes),
    "Perceptron": Kind(sdrml.Perceptron),
    "SDRClassifier": Kind(sdrml.SDRClassifier),
    "MLPClassifier": Kind(lambda: sdrml.MLPClassifier((24,), epochs=2, learning_rate=0.01)),
    "MLPRegressor": Kind(lambda: sdrml.MLPRegressor((24,), epochs=2)),
    "RankNet": Kind(lambda: sdrml.RankNet(epochs=2), rank),
    "NaiveBayes-stream": Kind(sdrml.NaiveBayes, start_stream, takes_any_table=False),
    "Perceptron-stream": Kind(sdrml.Perceptron, start_stream, takes_any_table=False),
    "Pipeline": Kind(lambda: make_pipeline(sdrml.FlyHash(64, 6), sdrml.SDRClassifier()), takes_any_table=False),
    "SGD": Kind(lambda: optim.SGD(1e-3, 0.9, nesterov=True, weight_decay=0.1), minimize, next_steps, False),
    "RMSProp": Kind(lambda: optim.RMSProp(0.01, 0.8, schedule="linear"), minimize, next_steps, False),
    "Adam": Kind(lambda: optim.Adam(0.1, 0.8), minimize, next_steps, False),
}
