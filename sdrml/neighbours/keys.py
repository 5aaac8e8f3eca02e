"""The keys that users give to their items."""

import numbers
from typing import Any

import numpy as np

from sdrml._core.checks import RowError

Key = int | str
MAX_KEY_LENGTH = 65536
MIN_KEY, MAX_KEY = -(2**63), 2**64 - 1


def as_keys(keys: Any) -> list[Key]:
    """Check one key or many: strings, or whole numbers that fit 64 bits, signed or not."""
    if (type(keys) is int and MIN_KEY <= keys <= MAX_KEY) or (type(keys) is str and len(keys) <= MAX_KEY_LENGTH):
        return [keys]
    if isinstance(keys, str | bytes) or not hasattr(keys, "__iter__"):
        keys = [keys]
    if hasattr(keys, "__array__"):
        keys = np.atleast_1d(keys)
        if keys.ndim == 1 and keys.dtype.kind in "iu":
            return list(keys.tolist())
    checked = list(keys)
    if set(map(type, checked)) == {int} and min(checked) >= MIN_KEY and max(checked) <= MAX_KEY:
        return checked
    for i, key in enumerate(checked):
        if isinstance(key, str):
            if len(key) > MAX_KEY_LENGTH:
                raise RowError("keys", i, f"has {len(key):,} characters; the limit is {MAX_KEY_LENGTH:,}")
            checked[i] = key if type(key) is str else "".join(key)  # a plain str, whatever a subclass prints as
        elif type(key) is int or (isinstance(key, numbers.Integral) and not isinstance(key, bool)):
            if not MIN_KEY <= int(key) <= MAX_KEY:
                raise RowError("keys", i, f"is {key}, which does not fit 64 bits")
            checked[i] = int(key)
        else:
            raise TypeError(f"keys[{i}] is {key!r}, but a key is a string or a whole number")
    return checked
