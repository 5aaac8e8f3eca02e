"""Take a value apart into JSON and named tensors, and put it together again, without running its data as code.

Plain values, lists and dicts stand for themselves. Anything else is a JSON object with one tag, which starts with "$":

    {"$object": {"class": "SDRMap", "state": {"sdr_size": 8, "table": {"$tensor": "state.table"}, ...}, ...}}
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from sdrml._core.catalogue import is_public, public_class
from sdrml._core.shared import Shared
from sdrml.storage.container import DTYPES, FORMAT_VERSION

PLAIN = (type(None), bool, int, float, str)
NUMBER_DTYPES = {np.dtype(name) for name in DTYPES.values()}


def take_apart(value: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """Return JSON for `value`, and the tensors that it names."""
    tensors: dict[str, np.ndarray] = {}
    return _as_json(value, "state", tensors), tensors


def put_together(node: Any, tensors: dict[str, np.ndarray], read_only: bool) -> Any:
    """The inverse of `take_apart`."""
    if type(node) in PLAIN:
        return node
    if isinstance(node, list):
        return [item if type(item) in PLAIN else put_together(item, tensors, read_only) for item in node]
    entries = {name: put_together(item, tensors, read_only) for name, item in node.items()}
    if not any(name.startswith("$") for name in entries):
        return entries
    ((tag, content),) = entries.items()
    if tag == "$tensor":
        return tensors[content]
    if tag == "$object":
        return build_object(content["class"], content["state"], content["attributes"], read_only)
    return BUILDERS[tag.removeprefix("$")](content)


def build_object(class_name: str, state: dict[str, Any], attributes: dict[str, Any], read_only: bool) -> Any:
    cls: Any = public_class(class_name)
    built = cls.__new__(cls)
    built.__setstate__({"format_version": FORMAT_VERSION, "state": state, "attributes": attributes}, read_only)
    return built


def shared_objects(value: Any) -> list[Shared]:
    """The objects in `value` that another thread could change while it is being saved."""
    if isinstance(value, Shared):
        return [value]
    if _is_instance_of(value, "sklearn.pipeline", "Pipeline"):
        value = value.steps
    if isinstance(value, dict):
        value = list(value.values())
    return [found for item in value for found in shared_objects(item)] if isinstance(value, list | tuple) else []


def _as_json(value: Any, path: str, tensors: dict[str, np.ndarray]) -> Any:
    """`path` says where the value lies, and names any tensor that is added for it."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in PLAIN:
        return value
    if isinstance(value, list):
        return [item if type(item) in PLAIN else _as_json(item, f"{path}.{i}", tensors) for i, item in enumerate(value)]
    if isinstance(value, tuple | range):
        return {"$tuple": _as_json(list(value), path, tensors)}
    if isinstance(value, dict):
        if all(type(name) is str and name.isascii() and name.isidentifier() for name in value):
            return {name: _as_json(item, f"{path}.{name}", tensors) for name, item in value.items()}
        return {"$dict": _as_json([list(pair) for pair in value.items()], path, tensors)}
    if isinstance(value, np.ndarray):
        return _array_as_json(value, path, tensors)
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None  # a fitted object holds the seed that it drew
    if _is_instance_of(value, "scipy.sparse", "csr_array"):
        return {"$csr": _as_json([value.data, value.indices, value.indptr, list(value.shape)], path, tensors)}
    if _is_instance_of(value, "sklearn.pipeline", "Pipeline"):
        return {"$pipeline": _as_json([list(step) for step in value.steps], path, tensors)}
    if is_public(type(value)):
        record = value.__getstate__()
        state = _as_json(record["state"], path, tensors)
        attributes = _as_json(record["attributes"], f"{path}.attributes", tensors)
        return {"$object": {"class": type(value).__name__, "state": state, "attributes": attributes}}
    raise TypeError(
        f"cannot save a {type(value).__module__}.{type(value).__name__}: a file holds only sdrml's own classes "
        "and pipelines of them; use pickle or joblib for others"
    )


def _array_as_json(array: np.ndarray, path: str, tensors: dict[str, np.ndarray]) -> dict[str, Any]:
    if array.dtype == object:
        return {"$objects": _as_json(array.tolist(), path, tensors)}
    array = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    if array.dtype in NUMBER_DTYPES:
        tensors[path] = array
        return {"$tensor": path}
    dtype = _text_or_time(array.dtype.str)
    return {"$view": [_array_as_json(array[..., None].view(np.uint8), path, tensors), dtype.str]}


def _is_instance_of(value: Any, module: str, name: str) -> bool:
    """An exact test of the type that imports nothing: whoever has such a value has imported its module."""
    return module in sys.modules and type(value) is getattr(sys.modules[module], name)


def _text_or_time(name: str) -> np.dtype:
    dtype = np.dtype(name)
    if dtype.kind not in "SUMm":
        raise TypeError(f"arrays of {dtype} have no place in a file")
    return dtype


def _viewed(parts: list[Any]) -> np.ndarray:
    raw_bytes, dtype = parts
    return np.asarray(raw_bytes.view(_text_or_time(dtype))[..., 0])


def _csr(parts: list[Any]) -> Any:
    from scipy.sparse import csr_array

    data, indices, indptr, shape = parts
    matrix = csr_array((data, indices, indptr), shape=tuple(shape))
    matrix.check_format()
    return matrix


def _pipeline(steps: list[Any]) -> Any:
    from sklearn.pipeline import Pipeline

    return Pipeline([(name, step) for name, step in steps])


BUILDERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "dict": dict,
    "objects": lambda items: np.fromiter(items, object),
    "view": _viewed,
    "csr": _csr,
    "pipeline": _pipeline,
}
