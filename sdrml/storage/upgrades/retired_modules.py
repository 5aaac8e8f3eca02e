"""Answer for the modules that old pickles name and that no longer exist. Nothing is imported until one does."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

# The one name that old pickles take from each. `old_pickles.stand_in` supplies it.
RETIRED = {
    "sdrml._persistent": "Persistent",
    "sdrml.memory.vector_memory": "VectorMemory",
    "sdrml.memory.index": "NeighbourIndex",
    "sdrml.memory.exact_index": "ExactIndex",
}


class RetiredModules:
    """A finder and a loader, as `importlib.abc` describes them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in RETIRED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        name = RETIRED[module.__name__]
        setattr(module, name, importlib.import_module("sdrml.storage.upgrades.old_pickles").stand_in(name))


def install() -> None:
    """Last in line, so that it is asked only for modules that were not found."""
    sys.meta_path.append(RetiredModules())
