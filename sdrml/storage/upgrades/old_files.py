"""Open files of formats 1 and 2. Their tensors are numbered, and their tags have no "$"."""

from typing import Any

import numpy as np

from sdrml.storage.tree import BUILDERS, PLAIN, build_object
from sdrml.storage.upgrades.states import INTERNAL_CLASSES, upgrade


def put_together(node: Any, tensors: dict[str, np.ndarray], read_only: bool) -> Any:
    if type(node) in PLAIN:
        return node
    if isinstance(node, list):
        return [item if type(item) in PLAIN else put_together(item, tensors, read_only) for item in node]
    if "array" in node:
        array = tensors[str(node["array"])]
        return BUILDERS["view"]([array, node["view"]]) if "view" in node else array
    if "object" in node:
        old = {name: put_together(value, tensors, read_only) for name, value in node["state"].items()}
        if node["object"] in INTERNAL_CLASSES:
            return old
        return build_object(node["object"], *upgrade(node["object"], old), read_only)
    ((tag, content),) = node.items()
    return BUILDERS[tag](put_together(content, tensors, read_only))
