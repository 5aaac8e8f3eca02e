"""Open the pickles of releases 0.1 and 0.2.

For each object they call `Persistent.__new__(cls)`, and then `__setstate__` on the result with its attributes.
"""

from typing import Any

from sdrml._core.catalogue import is_public, public_base, public_class
from sdrml.storage.container import FORMAT_VERSION
from sdrml.storage.upgrades.states import INTERNAL_CLASSES, upgrade


class InternalPart(dict[str, Any]):
    """The attributes of an object of an internal class."""

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.update(attributes)


class Persistent:
    def __new__(wanted: Any) -> Any:  # it is called directly, with the class to make
        if not any(map(is_public, wanted.__mro__)):
            return InternalPart()
        built = wanted.__new__(wanted)

        def set_upgraded_state(old: dict[str, Any]) -> None:
            del built.__setstate__
            state, attributes = upgrade(public_base(wanted).__name__, old)
            built.__setstate__({"format_version": FORMAT_VERSION, "state": state, "attributes": attributes})

        built.__setstate__ = set_upgraded_state  # pickle looks on the instance first
        return built


def stand_in(name: str) -> type:
    """What an old pickle gets when it asks a retired module for this name."""
    if name == "Persistent":
        return Persistent
    return InternalPart if name in INTERNAL_CLASSES else public_class(name)
