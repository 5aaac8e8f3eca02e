"""Take an object apart into JSON and arrays, and put it together again, without running its data as code."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

# The only classes that a file can name, and their modules.
KINDS = {
    "SDRMap": "sdrml.memory.sdr_map",
    "VectorMemory": "sdrml.neighbours.vector_memory",
    "NeighbourIndex": "sdrml.neighbours.index",
    "ExactIndex": "sdrml.neighbours.exact_index",
    "FlyHash": "sdrml.encoders.flyhash",
    "Hasher": "sdrml.encoders.hasher",
    "Reduction": "sdrml.encoders.reduction",
    "SpatialPooler": "sdrml.encoders.spatial_pooler",
    "NaiveBayes": "sdrml.models.naive_bayes",
    "Perceptron": "sdrml.models.perceptron",
    "SDRClassifier": "sdrml.models.sdr_classifier",
    "MLPClassifier": "sdrml.models.mlp",
    "RankNet": "sdrml.models.ranknet",
    "SGD": "sdrml.optim.optimizers",
    "Adam": "sdrml.optim.optimizers",
    "RMSProp": "sdrml.optim.optimizers",
    "MemoryClassifier": "sdrml.models.memory_classifier",
}
PLAIN = (type(None), bool, int, float, str)


def take_apart(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return JSON for `value`, in which arrays are indices into `arrays`, where they are appended."""
    if type(value) in PLAIN:
        return value
    if isinstance(value, list):
        return [item if type(item) in PLAIN else take_apart(item, arrays) for item in value]
    if isinstance(value, tuple | range):
        return {"tuple": take_apart(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": take_apart([list(pair) for pair in value.items()], arrays)}
    if isinstance(value, np.generic):
        return take_apart(value.item(), arrays)
    if isinstance(value, np.ndarray):
        return _array_apart(value, arrays)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # a fitted object holds the seed that it drew
    if _is(value, "scipy.sparse", "csr_array"):
        return {"csr": take_apart([value.data, value.indices, value.indptr, list(value.shape)], arrays)}
    if _is(value, "sklearn.pipeline", "Pipeline"):
        return {"pipeline": take_apart([list(step) for step in value.steps], arrays)}
    kind = type(value).__name__
    if KINDS.get(kind) == type(value).__module__:
        return {"object": kind, "state": {name: take_apart(v, arrays) for name, v in value.__getstate__().items()}}
    raise TypeError(
        f"cannot save a {type(value).__module__}.{kind}: a file holds only sdrml's own classes and pipelines of them; "
        "use pickle or joblib for others"
    )


def put_together(node: Any, arrays: list[np.ndarray], read_only: bool) -> Any:
    """The inverse of `take_apart`."""
    if type(node) in PLAIN:
        return node
    if isinstance(node, list):
        return [item if type(item) in PLAIN else put_together(item, arrays, read_only) for item in node]
    if "array" in node:
        array = arrays[node["array"]]
        return array.view(_text_or_time(node["view"]))[..., 0] if "view" in node else array
    if "object" in node:
        kind = getattr(importlib.import_module(KINDS[node["object"]]), node["object"])
        state = {name: put_together(value, arrays, read_only) for name, value in node["state"].items()}
        built = kind.__new__(kind)
        built.__setstate__(state)
        built._read_only = read_only
        return built
    ((tag, content),) = node.items()
    return _BUILDERS[tag](put_together(content, arrays, read_only))


def _is(value: Any, module: str, name: str) -> bool:
    return module in sys.modules and type(value) is getattr(sys.modules[module], name)


def _array_apart(array: np.ndarray, arrays: list[np.ndarray]) -> dict[str, Any]:
    if array.dtype == object:
        return {"objects": take_apart(array.tolist(), arrays)}
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    if array.dtype.kind in "biuf":
        arrays.append(array)
        return {"array": len(arrays) - 1}
    arrays.append(array[..., None].view(np.uint8))
    return {"array": len(arrays) - 1, "view": _text_or_time(array.dtype.str).str}


def _text_or_time(name: str) -> np.dtype:
    dtype = np.dtype(name)
    if dtype.kind not in "SUMm":
        raise TypeError(f"arrays of {dtype} have no place in a file")
    return dtype


def _csr(parts: list[Any]) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array(tuple(parts[:3]), shape=tuple(parts[3]))
    matrix.check_format()
    return matrix


def _pipeline(steps: list[Any]) -> Any:
    from sklearn.pipeline import Pipeline

    return Pipeline([(name, step) for name, step in steps])


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object),
    "csr": _csr,
    "pipeline": _pipeline,
}
