"""The upgrades of VectorMemory and MemoryClassifier. `states` explains the conventions.

They keep every key, vector and label, in order. The map from which candidates came is dropped: a VectorMemory sketches
its vectors as it is loaded, and a MemoryClassifier scans them. Only a classifier that votes by hits keeps its map.
"""

from typing import Any

import numpy as np

from sdrml._core.matrix import stacked
from sdrml.storage.upgrades.estimators import Old, estimator, hasher, reduction

PAGE_ROWS = 16384  # in format 3
FINGERPRINT = 2  # the column of an index's `links` that held a hash of each row
BLEND_ALONE = [[0.0, 1.0, 0.0, 0.0, 0.0]] * 2  # the mixture of votes that these classifiers had


def _vectors(index: Old) -> dict[str, Any]:
    rows = index["vectors"][: index["n_used"]]
    pages = [{"rows": rows[start : start + PAGE_ROWS]} for start in range(0, len(rows), PAGE_ROWS)]
    return {"n_features": rows.shape[1], "pages": pages}


def _shared_rows(index: Old, rows: np.ndarray) -> np.ndarray:
    """For each of these rows, the first of them that holds an equal vector."""
    _, first, group = np.unique(index["links"][rows, FINGERPRINT], return_index=True, return_inverse=True)
    shared, likely = rows.copy(), rows[first[group]]
    for some in np.array_split(np.flatnonzero(likely != rows), len(rows) // PAGE_ROWS + 1):
        equal = some[(index["vectors"][rows[some]] == index["vectors"][likely[some]]).all(axis=1)]
        shared[equal] = likely[equal]
    return shared


def vector_memory(old: Old) -> dict[str, Any]:
    (capacity, key_of_row, oldest_first, _), index = old.pop("_keys"), old.pop("_index")
    state = {
        "capacity": capacity,
        "recall": 0.99,
        "dtype": "float32",
        "seed": old.pop("_seed"),
        "n_threads": old.pop("n_threads"),
        "feature_names": old.pop("_columns") or None,
    }
    if index is None:
        return state
    keys = key_of_row[oldest_first]
    return state | {
        "items": {
            "index": {"vectors": _vectors(index)},
            "keys": keys.tolist() if keys.dtype == object else keys,
            "key_rows": _shared_rows(index, oldest_first),
        }
    }


def _finder(index: Old, by_hits: bool) -> dict[str, Any]:
    if not by_hits:
        return {"method": "tree", "n_covered": index["n_in_tree"]} if index.get("n_in_tree") else {"method": "scan"}
    encoder, (sdr_len, cue_len, *_) = index["encoder"], index["design"]
    # In format 1 the encoder was a FlyHash, which arrives as a live object.
    state = hasher(dict(encoder)) if isinstance(encoder, dict) else encoder.__getstate__()["state"]["fitted"]["hasher"]
    return {"method": "hits", "hasher": state, "map": index["map"], "sdr_len": sdr_len, "cue_len": cue_len}


@estimator("rescore n_neighbors n_components random_state n_threads")
def memory_classifier(old: Old) -> dict[str, Any]:
    index, classes, unreduced, reduced = (old.pop(name) for name in ("_index", "classes_", "_samples", "_reduction"))
    n = index["n_held"]
    labels, n_at_refit = old.pop("_labels")[:n], old.pop("_n_at_refit") or n
    return {
        "classes": classes,
        "seed": old.pop("_seed"),
        "origin": old.pop("_origin"),
        "samples": {
            "labels": labels,
            "weights": np.ones(n, np.float32),
            "numbers": np.arange(n, dtype=np.int32),
            "n_given": n,
            "class_totals": np.bincount(labels, minlength=len(classes)).astype(np.float64),
        },
        "reduction": reduction(reduced) if reduced else None,
        "unreduced": stacked(unreduced) if reduced else None,
        "vectors": _vectors(index),
        "sample_of_row": old.pop("_sample_of_row")[:n],
        "finder": _finder(index, old.pop("_by_hits")),
        "mixture": np.array(BLEND_ALONE),
        "first_recent": n,
        "unit_rows": False,
        "n_at_refit": n_at_refit,
        "n_at_review": n,
    }
