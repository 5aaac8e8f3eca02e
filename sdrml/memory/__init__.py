"""Memories that store under sparse codes, the formulas that size them, and small tools for codes.

`RESERVED_ID`, which is -2**31, is the one int32 that cannot be an id, since it marks an empty cell.
"""

import lazy_loader

from sdrml._core.catalogue import public_class

_own_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # VectorMemory is public here too, though it is defined in a part above this one.
    return public_class(name) if name == "VectorMemory" else _own_name(name)
