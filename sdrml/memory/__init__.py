"""Tables that the pairs of a code's bits address."""

import lazy_loader

from sdrml._core.catalogue import public_class

_own_name, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    # VectorMemory is public here too, though it is defined in a part above this one.
    return public_class(name) if name == "VectorMemory" else _own_name(name)
