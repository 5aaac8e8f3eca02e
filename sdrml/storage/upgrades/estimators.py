"""The upgrades of the encoders and the learners. `states` explains the conventions."""

import functools
from collections.abc import Callable
from typing import Any

Old = dict[str, Any]
Upgrade = Callable[[Old], dict[str, Any]]

ROUTED_METHODS = ("fit", "partial_fit", "predict", "predict_proba", "decision_function", "score", "transform")
UNWEIGHTED = {"n_weighed": 0, "mean_weight": 1.0}
NETWORK_SETTINGS = (
    "hidden_layer_sizes optimizer learning_rate batch_size epochs activation schedule weight_decay dropout patience "
    "standardize init_range progress random_state n_threads"
)


def estimator(setting_names: str, **added_settings: Any) -> Callable[[Upgrade], Upgrade]:
    """Make the upgrade of a whole estimator, with these settings, from a function that upgrades what it learned.

    `added_settings` are newer settings, with the values that keep the old behaviour.
    """

    def decorate(learned: Upgrade) -> Upgrade:
        @functools.wraps(learned)
        def upgrade(old: Old) -> dict[str, Any]:
            state = {
                "settings": {name: old.pop(name) for name in setting_names.split() if name in old} | added_settings,
                "requests": _requests(old.pop("_metadata_request", None)),
                "output": old.pop("_sklearn_output_config", {}).get("transform"),
            }
            if "n_features_in_" not in old:
                return state
            names = old.pop("feature_names_in_").tolist() if "feature_names_in_" in old else None
            return state | {"fitted": {"n_features": old.pop("n_features_in_"), "feature_names": names} | learned(old)}

        return upgrade

    return decorate


def _requests(routing: Any) -> dict[str, dict[str, Any]] | None:
    """Only pickles hold these, as an object of scikit-learn's."""
    if routing is None:
        return None
    return {method: dict(asked) for method in ROUTED_METHODS if (asked := getattr(routing, method).requests)}


def _renamed(old: Old, **old_names: str) -> dict[str, Any]:
    return {name: old.pop(old_name) for name, old_name in old_names.items()}


def reduction(old: Old) -> dict[str, Any]:
    return {name: old[name] for name in ("shift", "weights", "bias")}


def hasher(old: Old) -> dict[str, Any]:
    """A fly hash that was fitted again with its other expansion kept the attributes of both."""
    kept = {
        name: old.pop(f"_{name}", None) for name in ("reduction", "mix", "signs", "shift", "bias", "sources", "ends")
    }
    state = {"gains": old.pop("gains_")}
    if kept["reduction"] is None:
        return state | {"expansion": "sparse"} | {name: kept[name] for name in ("shift", "bias", "sources", "ends")}
    parts = {"reduction": reduction(kept["reduction"]), "mix": kept["mix"], "signs": kept["signs"]}
    return state | {"expansion": "pca"} | parts


@estimator("sdr_size sdr_len expansion n_components residual spread random_state n_threads")
def flyhash(old: Old) -> dict[str, Any]:
    return {"hasher": hasher(old)}


@estimator(
    "input_shape column_shape radius pool_share density stimulus_threshold increment decrement connected "
    "boost_strength period min_overlap_share epochs shuffle random_state n_threads"
)
def spatial_pooler(old: Old) -> dict[str, Any]:
    return {"n_seen": int(old.pop("_n_seen")[0])} | _renamed(
        old, rules="_settings", sources="sources_", pool_sizes="pool_sizes_", permanences="permanences_",
        activity="_activity",
    )  # fmt: skip


def _linear(old: Old) -> dict[str, Any]:
    return _renamed(old, classes="classes_", weights="_weights")


@estimator("alpha threshold n_threads")
def naive_bayes(old: Old) -> dict[str, Any]:
    return _linear(old) | _renamed(
        old, alpha="_alpha", threshold="_threshold", on_counts="_counts", class_counts="class_counts_"
    )


@estimator("epochs learning_rate decay bias init shuffle average progress random_state n_threads", standardize=False)
def perceptron(old: Old) -> dict[str, Any]:
    return (
        _linear(old)
        | {"n_epochs": len(old["history_"]["accuracy"])}
        | _renamed(old, latest_weights="_latest", lag="_lag", n_seen="_n_seen", seed="_seed", history="history_")
    )


@estimator("learning_rate epochs decay shuffle progress random_state n_threads", standardize=False)
def sdr_classifier(old: Old) -> dict[str, Any]:
    return _linear(old) | UNWEIGHTED | _renamed(old, default_rate="_default_rate", history="history_")


def _network(old: Old) -> dict[str, Any]:
    """The scaling was a shift and a scale, with no tails. A stream kept its first rows until that was settled."""
    first_rows = old.pop("_first_rows", None)
    scaling = _renamed(old, shift="_shift", scale="_scale") | {"settled": first_rows is None, "recent_rows": first_rows}
    return {
        "widths": [n_out for _, n_out, _ in old.pop("_shape")],
        "scaling": None if scaling["scale"] is None else scaling,
    } | _renamed(
        old, activation="_activation", parameters="_parameters", optimizer="_optimizer", history="history_",
        best_epoch="best_epoch_",
    )  # fmt: skip


@estimator(f"{NETWORK_SETTINGS} label_smoothing shuffle validation_fraction")
def mlp_classifier(old: Old) -> dict[str, Any]:
    return _network(old) | UNWEIGHTED | _renamed(old, classes="classes_", seed="_seed")


@estimator(f"{NETWORK_SETTINGS} update lambdarank balance")
def ranknet(old: Old) -> dict[str, Any]:
    return _network(old) | _renamed(old, trained_with_qid="_grouped")
