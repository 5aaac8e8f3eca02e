"""The upgrades of VectorMemory and MemoryClassifier. `states` explains the conventions.

They keep every key, vector and label in order, but no index: a state with none gets a new one when it is loaded.
"""

from typing import Any

from sdrml.storage.upgrades.estimators import Old, estimator, reduction


def vector_memory(old: Old) -> dict[str, Any]:
    capacity, key_of_row, oldest_first, _ = old.pop("_keys")
    index = old.pop("_index")
    return {
        "capacity": capacity,
        "seed": old.pop("_seed"),
        "n_threads": old.pop("n_threads"),
        "feature_names": old.pop("_columns"),
        "keys": key_of_row[oldest_first].tolist(),
        "vectors": None if index is None else index["vectors"][oldest_first],
    }


@estimator("rescore n_neighbors n_components random_state n_threads")
def memory_classifier(old: Old) -> dict[str, Any]:
    from sdrml._core.matrix import stacked

    index, samples, reduced = old.pop("_index"), old.pop("_samples"), old.pop("_reduction")
    n = index["n_held"]
    return {
        "classes": old.pop("classes_"), "seed": old.pop("_seed"), "by_hits": old.pop("_by_hits"),
        "origin": old.pop("_origin"), "samples": stacked(samples) if samples else None,
        "n_at_refit": old.pop("_n_at_refit"), "reduction": reduced and reduction(reduced),
        "labels": old.pop("_labels")[:n], "sample_of_row": old.pop("_sample_of_row")[:n],
        "vectors": index["vectors"][:n], "exact": False,
    }  # fmt: skip
