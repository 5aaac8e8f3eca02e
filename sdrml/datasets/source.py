"""What the readers share: their result, their error, and a source of bytes that is read only once."""

import gzip
import io
import os
import re
import shutil
import stat
import sys
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any, Self

import numpy as np

from sdrml._core.checks import format_bytes
from sdrml._core.files import StrPath
from sdrml._core.machine import machine_memory

Paths = StrPath | Sequence[StrPath]

BLOCK = 1 << 22  # bytes that are read at a time
HEAD = 1 << 16  # bytes from which the format is told
GZIP, ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
# A whole line that is a JSON object, or has a cell that starts with a number.
LINE_OF_DATA = re.compile(rb'(?:^\W*\{|(?:^|[,;\t|]) *"?[-+]?\.?[0-9]| [-+]?[0-9.]+\r?$).*\n', re.MULTILINE)
FREELY_UNPACKED, MAX_PACKING = 1 << 28, 500  # past so many bytes, real data has not shrunk by so much


@dataclass
class Samples:
    """Samples in rows.

    Attributes
    ----------
    X : array of shape (n_samples, n_features)
        Images are flattened. A wide libsvm file that is mostly zeros gives a CSR array.
    y : ndarray of shape (n_samples,), or None
        The labels.
    feature_names : list of str, or None
        The names of X's columns, if the file has them.
    label_column : str, int or None
        The label column's name, or with no header its position.
    image_shape : tuple of int, or None
        The shape of each image.
    ids : ndarray of shape (n_samples,), or None
        The cells of the id column, or the words of a file of word vectors.
    left_out : sequence of str
        The columns that were left out although no option named them, each with the reason.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml.datasets import Samples
    >>> Samples(np.eye(2), np.array(["cat", "dog"])).X.shape
    (2, 2)
    """

    X: Any
    y: np.ndarray | None = None
    feature_names: list[str] | None = None
    label_column: str | int | None = None
    image_shape: tuple[int, ...] | None = None
    ids: np.ndarray | None = None
    left_out: Sequence[str] = ()


class ReadError(ValueError):
    """A file cannot be read as it is. The message names the file, the line if there is one, and the cause.

    Parameters
    ----------
    path : str or path
        The file.
    cause : str
        What is wrong with it.
    line : int, optional
        Where it is wrong, counted from 1.
    unit : str, default "line"
        What `line` counts, such as "row" for a file that has no lines.

    Examples
    --------
    >>> from sdrml.datasets import ReadError
    >>> print(ReadError("data.csv", "column 2 is empty", 7))
    data.csv, line 7: column 2 is empty
    """

    def __init__(self, path: StrPath, cause: str, line: int | None = None, unit: str = "line") -> None:
        super().__init__(path, cause, line, unit)

    def __str__(self) -> str:
        path, cause, line, unit = self.args
        name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
        return f"{name}, {unit} {line}: {cause}" if line else f"{name}: {cause}"


def as_paths(paths: Paths) -> list[StrPath]:
    """One path or several, as a list."""
    if isinstance(paths, str | os.PathLike):
        return [paths]
    if not paths:
        raise ValueError("no file is named")
    return list(paths)


def check_size(path: StrPath, n_bytes: int) -> None:
    """The limit on what is read into memory at once: half of the machine's."""
    if n_bytes > machine_memory() // 2:
        limit = format_bytes(machine_memory() // 2)
        raise ReadError(path, f"it holds {format_bytes(n_bytes)} or more; the limit is {limit}, half of the memory")


def as_samples(path: StrPath, X: np.ndarray, y: np.ndarray | None = None) -> Samples:
    """Flatten an array of samples, and check its labels against it."""
    if X.dtype.kind not in "biuf" or X.ndim < 2 or not X.size:
        raise ReadError(path, f"it holds {X.dtype} of shape {X.shape}, but samples are rows of numbers")
    if y is not None and y.shape not in ((len(X),), (len(X), 1)):
        raise ReadError(path, f"there are {len(X):,} samples, but the labels have shape {y.shape}")
    return Samples(
        X.reshape(len(X), -1), None if y is None else y.ravel(), image_shape=X.shape[1:] if X.ndim > 2 else None
    )


class Source:
    """A file, a pipe or `-` for standard input, opened once. Gzip and zstd are unpacked, whatever the name says.

    `head` holds the first bytes, and `file` reads from the very first byte all the same. With `live`, a pipe is never
    waited on for more than the next line, unless it is packed; `is_live` tells whether that is so.
    """

    def __init__(self, path: StrPath, live: bool = False) -> None:
        self.path = path
        with ExitStack() as opened:
            if os.fspath(path) == "-":
                self.file: IO[bytes] = sys.stdin.buffer
                self.is_plain_file = False
            else:
                self.file = opened.enter_context(open(path, "rb"))
                self.is_plain_file = stat.S_ISREG(os.fstat(self.file.fileno()).st_mode)
            self.is_live = live and not self.is_plain_file
            self._read_head()
            if self.head.startswith((GZIP, ZSTD)):
                packing = "gzip" if self.head.startswith(GZIP) else "zstd"
                self.file = opened.enter_context(io.BufferedReader(_Unpacked(path, self.file, packing)))
                self.is_plain_file = self.is_live = False
                self._read_head()
            if self.head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
                raise ReadError(path, "it is a web page, not data; the download probably failed")
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._opened.close()

    def seekable(self) -> IO[bytes]:
        """The whole file, for formats that are not read from start to end. A stream is copied to a temporary file."""
        if self.is_plain_file:
            return self.file
        copy = self._opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(self.file, copy, BLOCK)
        copy.seek(0)
        return copy

    def _read_head(self) -> None:
        self.head = self._first_lines() if self.is_live else self.file.read(HEAD)
        if self.is_plain_file:
            self.file.seek(-len(self.head), os.SEEK_CUR)
        else:
            self.file = io.BufferedReader(_Resumed(self.head, self.file, self.is_live), HEAD)

    def _first_lines(self) -> bytes:
        """What has arrived once there is a first line of data."""
        head = b""
        while len(head) < HEAD and (more := self.file.read1(HEAD - len(head))):  # type: ignore[attr-defined]
            head += more
            if LINE_OF_DATA.search(head, 0, head.rfind(b"\n") + 1):
                break
        return head


class _Resumed(io.RawIOBase):
    """Bytes that were taken from a stream, and then the rest of that stream. It counts what it has given."""

    def __init__(self, taken: bytes, rest: Any, is_live: bool = False) -> None:
        self._taken = io.BytesIO(taken)
        self._read_rest = rest.readinto1 if is_live else rest.readinto
        self.n_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        n_bytes = self._taken.readinto(buffer) or self._read_rest(buffer)
        self.n_bytes += n_bytes
        return int(n_bytes)


class _Unpacked(io.RawIOBase):
    """Unpacks a stream, and refuses it as soon as it has grown far more than real data does."""

    def __init__(self, path: StrPath, packed: IO[bytes], packing: str) -> None:
        self._path, self._packing, self._n_bytes = path, packing, 0
        self._packed = _Resumed(b"", packed)
        if packing == "gzip":
            self._stream: Any = gzip.GzipFile(fileobj=self._packed, mode="rb")
        else:
            import pyarrow as pa

            self._stream = pa.CompressedInputStream(pa.PythonFile(self._packed, "r"), "zstd")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            n_bytes = self._stream.readinto(buffer)
        except (EOFError, OSError, zlib.error) as error:
            raise ReadError(self._path, f"its {self._packing} data is cut short or damaged ({error})") from None
        self._n_bytes += n_bytes
        if self._n_bytes > max(FREELY_UNPACKED, MAX_PACKING * self._packed.n_bytes):
            cause = f"it unpacks to over {format_bytes(FREELY_UNPACKED)} at more than {MAX_PACKING} to 1"
            raise ReadError(self._path, f"{cause}; unpack it yourself first")
        return int(n_bytes)
