"""Save and load: one safetensors file per object, with a format version and checksums. See docs/files.md."""

import json
import mmap as mapping
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import safetensors
from safetensors.numpy import save_file

from sdrml._core.buffers import aligned_copy
from sdrml._core.checks import check_fits
from sdrml._core.files import StrPath, replacing
from sdrml._core.threads import map_chunks
from sdrml.storage.tree import put_together, take_apart

FORMAT_VERSION = 2
BLOCK = 1 << 22  # bytes per CRC
MAX_HEADER = 1 << 24
DTYPES = {"BOOL": "?"} | {
    f"{letter}{8 * size}": f"<{letter.lower()}{size}"
    for letter in "UIF"
    for size in (1, 2, 4, 8)
    if letter != "F" or size > 1
}


class FileFormatError(ValueError):
    """A file is cut short, damaged, not sdrml's, or from a newer release."""


class Contents(NamedTuple):
    metadata: dict[str, str]
    structure: bytes
    arrays: list[np.ndarray]


def save(obj: Any, path: StrPath, notes: dict[str, Any] | None = None) -> None:
    """Write a memory, encoder, model or pipeline of them. If this fails, an older file at `path` stays whole.

    `notes` is JSON of your own, which `describe` gives back.
    """
    _while_unchanged([obj], lambda: _write(obj, path, json.dumps(notes or {})))


def load(path: StrPath, mmap: bool = False) -> Any:
    """Open a file that `save` wrote.

    With `mmap` the object is read-only and its arrays stay in the file, shared between processes.
    Then only the header and the length are checked; `verify` checks the rest.
    """
    contents = _open(path)
    if not mmap:
        check_fits(f"loading {path} without mmap=True", sum(array.nbytes for array in contents.arrays))
        with reporting(path):
            contents = contents._replace(arrays=[aligned_copy(array, n_threads=None) for array in contents.arrays])
        _check_arrays(path, contents)
    with reporting(path):
        return put_together(json.loads(contents.structure), contents.arrays, read_only=mmap)


def verify(path: StrPath) -> None:
    """Read a whole file, and raise FileFormatError unless its checksums hold."""
    _check_arrays(path, _open(path))


def describe(path: StrPath) -> dict[str, Any]:
    """A file's `kind`, `format_version` and `notes`, from its header alone."""
    metadata = _open(path).metadata
    with reporting(path):
        notes = dict(json.loads(metadata["notes"]))
        return {"kind": metadata["kind"], "format_version": int(metadata["format_version"]), "notes": notes}


def check_version(path: StrPath, version: int) -> None:
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}; install a newer sdrml"
        )


def _while_unchanged(objects: list[Any], task: Callable[[], None]) -> None:
    """Run `task` with the objects, and the steps of those that are pipelines, locked against writers."""
    if not objects:
        task()
    elif hasattr(objects[0], "_lock"):
        objects[0]._lock.read(_while_unchanged, objects[1:], task)
    else:
        _while_unchanged([step for _, step in getattr(objects[0], "steps", [])] + objects[1:], task)


def _write(obj: Any, path: StrPath, notes: str) -> None:
    arrays: list[np.ndarray] = []
    structure = json.dumps(take_apart(obj, arrays), separators=(",", ":")).encode()
    metadata = {"format": "sdrml", "format_version": str(FORMAT_VERSION), "kind": type(obj).__name__, "notes": notes}
    metadata["header_checksum"] = _header_checksum(Contents(metadata, structure, arrays))
    metadata["checksum"] = _checksum(arrays)
    tensors = {str(i): array for i, array in enumerate(arrays)} | {"structure": np.frombuffer(structure, np.uint8)}
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def _header_checksum(contents: Contents) -> str:
    layout = [[array.dtype.str, array.shape] for array in contents.arrays]
    header = json.dumps([contents.metadata["kind"], contents.metadata["notes"], layout])
    return f"{zlib.crc32(contents.structure, zlib.crc32(header.encode())):08x}"


def _checksum(arrays: list[np.ndarray]) -> str:
    """The CRC-32 of the CRC-32s of each array's blocks, so that threads can share the work."""
    raw = [array.reshape(-1).view(np.uint8) for array in arrays]
    blocks = [data[start : start + BLOCK] for data in raw for start in range(0, len(data), BLOCK)]
    work = sum(map(len, blocks)) / max(len(blocks), 1)
    parts = map_chunks(lambda a, b: [zlib.crc32(block.data) for block in blocks[a:b]], len(blocks), work, None)
    return f"{zlib.crc32(np.array([crc for part in parts for crc in part], '<u4').tobytes()):08x}"


def _check_arrays(path: StrPath, contents: Contents) -> None:
    if _checksum(contents.arrays) != contents.metadata.get("checksum"):
        raise FileFormatError(f"{path} is damaged: its checksum does not match its data")


@contextmanager
def reporting(path: StrPath) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's content is the file's fault."""
    try:
        yield
    except FileFormatError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, SyntaxError) as error:
        raise FileFormatError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _open(path: StrPath) -> Contents:
    """Map a file and check all but its arrays' data.

    The library's reader copies every tensor, so the header is read here. The file is opened once,
    so a save that replaces it meanwhile does no harm.
    """
    with open(path, "rb") as file:
        start = file.read(9)
        header_size = int.from_bytes(start[:8], "little")
        if start[8:] != b"{" or header_size > MAX_HEADER:
            raise FileFormatError(f"{path} is not an sdrml file: it does not start with a safetensors header")
        pages = mapping.mmap(file.fileno(), 0, access=mapping.ACCESS_READ)
    if len(pages) < 8 + header_size:
        raise FileFormatError(f"{path} is cut short: it ends inside its header")
    with reporting(path):
        header = json.loads(pages[8 : 8 + header_size])
        metadata = header.pop("__metadata__", None) or {}
        if metadata.get("format") != "sdrml":
            raise FileFormatError(f"{path} is not an sdrml file: it is a safetensors file from another program")
        check_version(path, version := int(metadata["format_version"]))
        data = np.frombuffer(pages, np.uint8)[8 + header_size :]
        spans = sorted(entry["data_offsets"] for entry in header.values())
        if spans[-1][1] != len(data):
            fault = "cut short" if spans[-1][1] > len(data) else "damaged"
            raise FileFormatError(f"{path} is {fault}: it has {len(data):,} bytes of data, not {spans[-1][1]:,}")
        if version < 1 or [a for a, _ in spans] != [0] + [b for _, b in spans[:-1]]:
            raise FileFormatError(f"{path} is damaged: its header makes no sense")
        tensors = {
            name: data[slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
            for name, entry in header.items()
        }
        contents = Contents(
            metadata, tensors.pop("structure").tobytes(), [tensors[str(i)] for i in range(len(tensors))]
        )
        if _header_checksum(contents) != metadata["header_checksum"]:
            raise FileFormatError(f"{path} is damaged: its header does not match its checksum")
    return contents
