"""A small object of each public kind, with one way to teach it and one way to question it.

Each module of this folder adds its `KINDS`. tests/write_samples.py saves them for a new format version.
"""

import importlib
import pkgutil

from kinds.base import Kind, table

KINDS: dict[str, Kind] = {}
for module in pkgutil.iter_modules(__path__):
    KINDS |= getattr(importlib.import_module(f"kinds.{module.name}"), "KINDS", {})
ESTIMATORS = {name: kind for name, kind in KINDS.items() if kind.takes_any_table}

__all__ = ["ESTIMATORS", "KINDS", "table"]
