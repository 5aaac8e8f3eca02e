"""The base of every public class that can be saved, pickled and copied. All three go through one explicit state."""

import copy
import copyreg
import functools
import inspect
from typing import Any, NoReturn, Self

import numpy as np

from sdrml._core.catalogue import public_base
from sdrml._core.files import StrPath
from sdrml._core.shared import Shared
from sdrml._core.threads import uninterrupted
from sdrml.storage.container import FORMAT_VERSION, check_version
from sdrml.storage.saving import save
from sdrml.storage.state import State


class Persistent(Shared):
    """A subclass is marked `@public`, and writes `_state` and `_restore`.

    It also declares each of its attributes, as an annotation in its body or as a parameter of its constructor. Any
    other attribute was set by the user or by a subclass of theirs, and is carried along as it is.
    """

    __slots__ = ()

    def _state(self) -> dict[str, Any]:
        """The entries that docs/saved-format.md lists for this class. Its arrays may be the object's own."""
        raise NotImplementedError

    def _restore(self, state: State) -> None:
        """Check every entry of `_state`, and set the attributes from them."""
        raise NotImplementedError

    def save(self, path: StrPath) -> None:
        """Write one file that `sdrml.load` opens. If the save fails, an older file at `path` stays whole.

        Parameters
        ----------
        path : str or path
            Where to write.

        Examples
        --------
        >>> import sdrml
        >>> sdrml.SDRMap(64, 4).save("map.sdrml")
        """
        save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        declared = _declared_attributes(public_base(type(self)))
        attributes = {name: value for name, value in vars(self).items() if name not in declared}
        return {"format_version": FORMAT_VERSION, "state": self._state(), "attributes": attributes}

    def __setstate__(self, record: dict[str, Any], read_only: bool = False) -> None:
        cls = public_base(type(self))
        check_version(f"this pickled {cls.__name__}", record["format_version"])
        state = State(record["state"], cls.__name__)
        self._restore(state)
        state.check_all_read()
        state.check(_declared_attributes(cls).isdisjoint(record["attributes"]), "an added attribute has a taken name")
        vars(self).update(record["attributes"])
        if read_only:
            self._before_writing = Persistent._refuse_writing
        elif state.has_borrowed:
            self._before_writing = Persistent._copy_borrowed_arrays

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle reads the state later, with no lock held, so it gets a snapshot."""

        def snapshot() -> dict[str, Any]:
            record = self.__getstate__()
            return record | {"state": _detached(record["state"])}

        return copyreg.__newobj__, (type(self),), self._lock.read(snapshot)  # type: ignore[attr-defined]

    def __copy__(self) -> Self:
        """A shallow copy would share tables under another lock, so every copy is deep."""
        return self.__deepcopy__({})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = type(self).__new__(type(self))
        other.__setstate__(self._lock.read(lambda: copy.deepcopy(self.__getstate__(), memo)))
        return other

    def _refuse_writing(self) -> NoReturn:
        raise ValueError(f"this {type(self).__name__} is read-only; load it with mmap=False to change it")

    def _copy_borrowed_arrays(self) -> None:
        """Before the first write, take copies of all the arrays that may not be written to."""

        def copy_once() -> None:
            if self._before_writing is None:  # another thread was first
                return
            owner = type(self).__new__(type(self))
            owner._restore(State(self._state(), type(self).__name__, own_arrays=True))
            with uninterrupted():
                vars(self).update(vars(owner))
                self._before_writing = None

        self._lock.write(copy_once)


@functools.cache
def _declared_attributes(cls: type) -> frozenset[str]:
    annotated = {name for base in cls.__mro__ for name in inspect.get_annotations(base)}
    return frozenset(annotated | set(inspect.signature(cls.__init__).parameters))  # type: ignore[misc]


def _detached(value: Any) -> Any:
    """A copy of a state that later writes to its object cannot reach."""
    if isinstance(value, Persistent):
        return copy.deepcopy(value)
    if type(value) in (list, tuple):
        return type(value)(map(_detached, value))
    if type(value) is dict:
        return {name: _detached(item) for name, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) and value.flags.writeable else value
