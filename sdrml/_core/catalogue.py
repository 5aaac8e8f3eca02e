"""The public classes that a saved file may name.

The parts that define these classes lie above storage, which therefore cannot import them. Instead each class enters
itself with `@public`, and the top-level package supplies the function that imports one by its name.
"""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_classes: dict[str, type] = {}
_importers: list[Callable[[str], object]] = []


def public(package: str) -> Callable[[Class], Class]:
    """Enter a class that users import from `package`. Pickles name it there too, so its source file may move."""

    def enter(cls: Class) -> Class:
        cls.__module__ = package
        _classes[cls.__name__] = cls
        return cls

    return enter


def import_on_demand(importer: Callable[[str], object]) -> None:
    """Supply a function that imports the public class of a given name, if there is one."""
    _importers.append(importer)


def public_class(name: str) -> type:
    if name not in _classes:
        for importer in _importers:
            importer(name)
    if name not in _classes:
        raise ValueError(f"{name!r} is not one of sdrml's public classes")
    return _classes[name]


def is_public(cls: type) -> bool:
    return _classes.get(cls.__name__) is cls


def public_base(cls: type) -> type:
    """The class itself if it is public, or else the public class that a user's subclass extends."""
    return next(filter(is_public, cls.__mro__))
