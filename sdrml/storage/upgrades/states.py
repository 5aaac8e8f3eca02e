"""Pure functions from the attributes that formats 1 and 2 saved to the state of format 3.

Each takes what it knows out of a private copy of the attributes; what is left was added by the user. An object of an
internal class arrives as the dict of its attributes, and one of a public class as a live object.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdrml.storage.upgrades import estimators, neighbours

Old = dict[str, Any]

INTERNAL_CLASSES = {"NeighbourIndex", "ExactIndex", "Hasher", "Reduction"}
NESTEROV = 2  # the number that stood for this update rule


def upgrade(class_name: str, attributes: Old) -> tuple[dict[str, Any], dict[str, Any]]:
    """An object's state, and the attributes that its user had added."""
    unread = dict(attributes)
    return UPGRADES[class_name](unread), unread


def _sdr_map(old: Old) -> dict[str, Any]:
    return {"sdr_size": old.pop("_sdr_size"), "n_threads": old.pop("n_threads"), "table": old.pop("_table")}


def _optimizer(old: Old, settings_of: Callable[[Old], dict[str, Any]]) -> dict[str, Any]:
    rule = old.pop("rule")
    return {
        "learning_rate": old.pop("learning_rate"),
        "schedule": old.pop("schedule"),
        "settings": {"weight_decay": rule["weight_decay"]} | settings_of(rule),
        "n_steps": old.pop("n_steps"),
        "history": np.array(old.pop("history"), np.float64),
        "moments": old.pop("_state"),
    }


def _sgd(old: Old) -> dict[str, Any]:
    return _optimizer(old, lambda rule: {"momentum": rule["beta1"], "nesterov": rule["method"] == NESTEROV})


def _rmsprop(old: Old) -> dict[str, Any]:
    return _optimizer(old, lambda rule: {"decay": rule["beta2"], "epsilon": rule["epsilon"]})


def _adam(old: Old) -> dict[str, Any]:
    return _optimizer(old, lambda rule: {name: rule[name] for name in ("beta1", "beta2", "epsilon")})


UPGRADES: dict[str, Callable[[Old], dict[str, Any]]] = {
    "SDRMap": _sdr_map,
    "SGD": _sgd,
    "RMSProp": _rmsprop,
    "Adam": _adam,
    "FlyHash": estimators.flyhash,
    "SpatialPooler": estimators.spatial_pooler,
    "NaiveBayes": estimators.naive_bayes,
    "Perceptron": estimators.perceptron,
    "SDRClassifier": estimators.sdr_classifier,
    "MLPClassifier": estimators.mlp_classifier,
    "RankNet": estimators.ranknet,
    "VectorMemory": neighbours.vector_memory,
    "MemoryClassifier": neighbours.memory_classifier,
}
