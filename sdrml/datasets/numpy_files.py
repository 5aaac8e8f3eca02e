""".npy and .npz files. Pickle is never run."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from sdrml._core.files import StrPath
from sdrml.datasets.source import ReadError, Samples, Source, as_samples, check_size

DAMAGE = (ValueError, EOFError, TypeError, SyntaxError, OverflowError, tokenize.TokenError)
ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError, OSError)


def read_npy(source: Source, mmap: bool = False) -> np.ndarray:
    """With `mmap` the file is not read in, and may be larger than memory."""
    path, file = source.path, source.seekable()
    with _reporting(path):
        shape, is_fortran, dtype = _check_header(path, file, file.seek(0, 2), "its array", limited=not mmap)
        if mmap and math.prod(shape):
            return np.asarray(np.memmap(file, dtype, "r", file.tell(), shape, "F" if is_fortran else "C"))
        file.seek(0)
        return npy.read_array(file)


def read_npz(source: Source, parts: tuple[str, ...], or_test_set: bool = False) -> list[Samples]:
    """The samples under `x{part}` and `y{part}` for each part, in any letter case. Part "" may have no labels.

    With `or_test_set`, a file that holds a split gives its test set.
    """
    path, file = source.path, source.seekable()
    with _reporting(path), zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy").lower(): info for info in archive.infolist()}
        keys = ", ".join(info.filename.removesuffix(".npy") for info in archive.infolist()) or "none"
        if or_test_set and "x_train" in members:
            parts = ("_test",)
        if parts == ("",) and len(members) == 1:
            members = {"x": archive.infolist()[0]}
        wanted = [letter + part for part in parts for letter in "xy" if part or letter == "x"]
        if not set(wanted) <= set(members):
            hint = "; read_split reads a split" if "x_train" in members and parts == ("",) else ""
            raise ReadError(path, f"it needs the keys {', '.join(wanted)}, but has {keys}{hint}")

        def array(key: str) -> np.ndarray:
            with archive.open(members[key]) as member:
                _check_header(path, member, members[key].file_size, f"{key} (of the keys {keys})", limited=True)
                member.seek(0)
                return npy.read_array(member)

        return [as_samples(path, array(f"x{p}"), array(f"y{p}") if f"y{p}" in members else None) for p in parts]


def _check_header(path: StrPath, file: IO[bytes], file_size: int, name: str, limited: bool) -> tuple[Any, bool, Any]:
    """The array's shape, whether it is in Fortran order, and its dtype."""
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ReadError(path, f"{name} needs pickle, which is never run; save plain numbers or strings")
    n_bytes = math.prod(shape) * dtype.itemsize
    if n_bytes > file_size - file.tell():
        raise ReadError(path, f"{name} is cut short: shape {shape} needs {n_bytes:,} bytes")
    if limited:
        check_size(path, n_bytes)
    return shape, is_fortran, dtype


@contextmanager
def _reporting(path: StrPath) -> Iterator[None]:
    try:
        yield
    except ReadError:
        raise
    except DAMAGE + ZIP_DAMAGE as error:
        raise ReadError(path, f"it is not a whole NumPy file ({error})") from None
