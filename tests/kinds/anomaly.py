import copy

import numpy as np

import sdrml
from kinds.base import QUESTIONS, Kind

HOUR = 3600


def watch(detector, X, y, more=False):
    detector.update({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2]}, HOUR * (np.arange(len(X)) + more * len(X)))
    return detector


def scores(detector):
    """Scoring also learns, so a copy is asked."""
    times = HOUR * (1000 + np.arange(len(QUESTIONS)))
    return copy.deepcopy(detector).update(QUESTIONS[:, :3] * 1.5, times, per_metric=True)


KINDS = {
    "AnomalyDetector": Kind(lambda: sdrml.AnomalyDetector(memory=256, timezone="Asia/Tokyo"), watch, scores, False)
}
