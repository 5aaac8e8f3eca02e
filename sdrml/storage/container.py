"""The file itself: a safetensors file with a format version and checksums. It knows nothing of what it holds."""

import json
import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
from safetensors.numpy import save_file

from sdrml._core import costs
from sdrml._core.files import StrPath, replacing
from sdrml._core.threads import map_chunks

FORMAT_VERSION = 3
BLOCK = 1 << 22  # bytes per CRC
MAX_HEADER = 100_000_000  # bytes; the limit of the safetensors format
DTYPES = {
    "BOOL": "?",
    "U8": "<u1", "U16": "<u2", "U32": "<u4", "U64": "<u8",
    "I8": "<i1", "I16": "<i2", "I32": "<i4", "I64": "<i8",
    "F16": "<f2", "F32": "<f4", "F64": "<f8",
}  # fmt: skip


class FileFormatError(ValueError):
    """A file is cut short, damaged, not sdrml's, or from a newer release.

    Examples
    --------
    >>> import pathlib, sdrml
    >>> _ = pathlib.Path("notes.txt").write_text("not a model")
    >>> try:
    ...     sdrml.load("notes.txt")
    ... except sdrml.FileFormatError as error:
    ...     print(error)
    notes.txt is not an sdrml file: it does not start with a safetensors header
    """


class Contents(NamedTuple):
    """What a file holds. `notes` and `structure` are JSON."""

    version: int
    kind: str
    notes: str
    structure: bytes
    tensors: dict[str, np.ndarray]


def write(path: StrPath, contents: Contents) -> None:
    metadata = {
        "format": "sdrml",
        "format_version": str(contents.version),
        "kind": contents.kind,
        "header_checksum": _header_checksum(contents),
        "checksum": _data_checksum(contents.tensors),
    }
    texts = {"structure": contents.structure, "notes": contents.notes.encode()}
    tensors = contents.tensors | {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    with replacing(path) as draft:
        try:
            save_file(tensors, draft, metadata)
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def read(path: StrPath) -> tuple[Contents, str]:
    """Map a file and check all but its tensors' data. Returns the contents, and the checksum for `check_data`.

    The library's reader copies every tensor, so the header is read here. The file is opened once,
    so a save that replaces it meanwhile does no harm.
    """
    header_text, data = _map(path)
    with reporting(path):
        header = json.loads(header_text)
        metadata = header.pop("__metadata__", None) or {}
        if metadata.get("format") != "sdrml":
            raise FileFormatError(f"{path} is not an sdrml file: it is a safetensors file from another program")
        check_version(path, version := int(metadata["format_version"]))
        tensors = _tensors(path, header, data)
        structure = tensors.pop("structure").tobytes()
        notes = tensors.pop("notes").tobytes().decode() if "notes" in tensors else metadata["notes"]  # before format 3
        contents = Contents(version, metadata["kind"], notes, structure, tensors)
        if _header_checksum(contents) != metadata["header_checksum"]:
            raise FileFormatError(f"{path} is damaged: its header does not match its checksum")
        return contents, metadata["checksum"]


def check_data(path: StrPath, tensors: dict[str, np.ndarray], checksum: str) -> None:
    if _data_checksum(tensors) != checksum:
        raise FileFormatError(f"{path} is damaged: its checksum does not match its data")


def check_version(path: StrPath, version: int) -> None:
    if version > FORMAT_VERSION:
        raise FileFormatError(
            f"{path} has format version {version}, but this release reads up to {FORMAT_VERSION}; install a newer sdrml"
        )
    if version < 1:
        raise FileFormatError(f"{path} is damaged: there is no format version {version}")


@contextmanager
def reporting(path: StrPath) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's content is the file's fault."""
    try:
        yield
    except (FileFormatError, MemoryError):
        raise
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, SyntaxError) as error:
        raise FileFormatError(f"{path} is damaged: {type(error).__name__}: {error}") from error


def _map(path: StrPath) -> tuple[bytes, np.ndarray]:
    """A file's header, and the bytes after it as a read-only array that stays in the file."""
    with Path(path).open("rb") as file:
        start = file.read(9)
        header_size = int.from_bytes(start[:8], "little")
        if start[8:] != b"{" or header_size > MAX_HEADER:
            raise FileFormatError(f"{path} is not an sdrml file: it does not start with a safetensors header")
        pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    header_end = 8 + header_size
    if len(pages) < header_end:
        raise FileFormatError(f"{path} is cut short: it ends inside its header")
    return pages[8:header_end], np.frombuffer(pages, np.uint8)[header_end:]


def _tensors(path: StrPath, header: dict[str, Any], data: np.ndarray) -> dict[str, np.ndarray]:
    starts, ends = zip(*sorted(entry["data_offsets"] for entry in header.values()), strict=True)
    if ends[-1] != len(data):
        fault = "cut short" if ends[-1] > len(data) else "damaged"
        raise FileFormatError(f"{path} is {fault}: it has {len(data):,} bytes of data, not {ends[-1]:,}")
    if starts != (0, *ends[:-1]):
        raise FileFormatError(f"{path} is damaged: its tensors overlap or leave gaps")
    return {
        name: data[slice(*entry["data_offsets"])].view(DTYPES[entry["dtype"]]).reshape(entry["shape"])
        for name, entry in header.items()
    }


def _in_order(tensors: dict[str, np.ndarray]) -> list[np.ndarray]:
    """The order in which the checksums take the tensors: by the length of their names, and then by name."""
    return [tensors[name] for name in sorted(tensors, key=lambda name: (len(name), name))]


def _header_checksum(contents: Contents) -> str:
    layout = [[array.dtype.str, array.shape] for array in _in_order(contents.tensors)]
    header = json.dumps([contents.kind, contents.notes, layout])
    return f"{zlib.crc32(contents.structure, zlib.crc32(header.encode())):08x}"


def _data_checksum(tensors: dict[str, np.ndarray]) -> str:
    """The CRC-32 of the CRC-32s of each tensor's blocks, so that threads can share the work."""
    raw = [array.reshape(-1).view(np.uint8) for array in _in_order(tensors)]
    blocks = [data[start : start + BLOCK] for data in raw for start in range(0, len(data), BLOCK)]
    mean_block_bytes = sum(map(len, blocks)) / max(len(blocks), 1)

    def block_crcs(start: int, stop: int) -> list[int]:
        return [zlib.crc32(block.data) for block in blocks[start:stop]]

    parts = map_chunks(block_crcs, len(blocks), mean_block_bytes * costs.CHECKSUM_BYTE, None)
    return f"{zlib.crc32(np.array([crc for part in parts for crc in part], '<u4').tobytes()):08x}"
