"""An associative memory for sparse binary codes, and small fast learners around it.

The public names are listed in `__init__.pyi`. Each is imported on first use, since scikit-learn takes a second to load.
"""

import importlib

import lazy_loader

from sdrml._core import catalogue
from sdrml.storage.upgrades import retired_modules

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _import_public_class(name: str) -> object:
    """A class that can be saved is either a top-level name or an optimizer."""
    return __getattr__(name) if name in __all__ else importlib.import_module("sdrml.optim")


catalogue.import_on_demand(_import_public_class)
retired_modules.install()
