"""What the readers share: their result, their error, and opening a file that may be gzipped."""

import gzip
import io
import os
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any, TypeVar

import numpy as np

from sdrml._core.checks import format_bytes
from sdrml._core.files import StrPath
from sdrml._core.machine import machine_memory
from sdrml._core.threads import MAX_CHUNK_WORK, map_chunks, thread_count

T = TypeVar("T")

MAX_LINE = 1 << 26  # characters
BLOCK = 1 << 22


@dataclass
class Samples:
    """Samples in rows. Images are flattened, and `image_shape` gives their shape."""

    X: np.ndarray
    y: np.ndarray | None = None
    feature_names: list[str] | None = None
    label_column: str | int | None = None  # its name, or with no header its position
    image_shape: tuple[int, ...] | None = None


class ReadError(ValueError):
    """A file cannot be read as it is. The message names the file, the line if there is one, and the cause."""

    def __init__(self, path: StrPath, cause: str, line: int | None = None) -> None:
        super().__init__(path, cause, line)

    def __str__(self) -> str:
        path, cause, line = self.args
        return f"{os.fspath(path)}{f', line {line}' if line else ''}: {cause}"


def check_size(path: StrPath, n_bytes: int) -> None:
    """The limit on a file's unpacked size, and on the arrays made of it: half the machine's memory."""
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


class _Unpacking(gzip.GzipFile):
    """Refuses a file as soon as it has unpacked to too much, or far more than real data shrinks by."""

    packed: Any

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))

    def _checked(self, data: bytes) -> bytes:
        unpacked = self.tell()
        check_size(self.name, unpacked)
        if unpacked > 1 << 28 and unpacked > 500 * self.packed.tell():
            raise ReadError(self.name, "it unpacks to over 256 MiB at more than 500 to 1; unpack it yourself first")
        return data


@contextmanager
def open_bytes(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file, and unpack it on the way if it is gzipped, whatever its name says."""
    with open(path, "rb") as file:
        check_size(path, os.fstat(file.fileno()).st_size)
        start = file.peek(64)[:64]
        if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
            raise ReadError(path, "it is a web page, not data; the download probably failed")
        if not start.startswith(b"\x1f\x8b"):
            yield file
            return
        try:
            with _Unpacking(os.fspath(path), fileobj=file) as unpacked:
                unpacked.packed = file
                yield unpacked  # type: ignore[misc]
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ReadError(path, f"its gzip data is cut short or damaged ({error})") from None


def text_blocks(path: StrPath, encoding: str) -> Generator[str, None, None]:
    """The file's text in blocks of whole lines, each of which ends in a plain newline."""
    with open_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding)
        try:
            while block := text.read(BLOCK):
                block += (rest := text.readline(MAX_LINE))
                if len(rest) == MAX_LINE:
                    raise ReadError(path, f"it has a line of over {MAX_LINE:,} characters")
                if "\0" in block:
                    raise UnicodeError("it has NUL characters")
                yield block if block.endswith("\n") else block + "\n"
        except UnicodeError as error:
            raise ReadError(
                path, f"it is not {encoding} text ({error}); save it as UTF-8, or give its encoding"
            ) from None


def map_blocks(path: StrPath, encoding: str, parse: Callable[[bytes, int], T], skip: int = 0) -> list[T]:
    """Return `parse(UTF-8 text, its first line's number)` for each block after `skip` lines, on several threads."""
    results: list[T] = []
    jobs: list[tuple[bytes, int]] = []
    line = 1

    def attempt(text: bytes, first_line: int) -> T | ReadError:
        try:
            return parse(text, first_line)
        except ReadError as error:  # held back, so that the first in the file is the one raised
            return error

    def run() -> None:
        for part in map_chunks(lambda a, b: [attempt(*job) for job in jobs[a:b]], len(jobs), MAX_CHUNK_WORK, None):
            for result in part:
                if isinstance(result, ReadError):
                    raise result
                results.append(result)
        jobs.clear()

    for block in text_blocks(path, encoding):
        text = block.encode(errors="replace")
        n_lines = int(np.count_nonzero(np.frombuffer(text, np.uint8) == 10))
        if n_lines > (n_skipped := max(skip + 1 - line, 0)):
            jobs.append((text.split(b"\n", n_skipped)[-1], line + n_skipped))
        line += n_lines
        if len(jobs) == 2 * thread_count(None):
            run()
    run()
    return results
