"""IDX files, as MNIST comes in."""

import math
import re
from pathlib import Path

import numpy as np

from sdrml._core.files import StrPath
from sdrml.datasets.source import BLOCK, ReadError, Samples, Source, as_samples, check_size

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
IMAGES = re.compile(r"(?P<part>.*)images[-.]idx\d.*", re.IGNORECASE)


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in TYPES and 0 < start[3] <= 32


def read_idx(source: Source) -> np.ndarray:
    path, file = source.path, source.file
    magic = file.read(4)
    if not is_idx(magic):
        raise ReadError(path, "it does not start as an IDX file does")
    sizes, dtype = file.read(4 * magic[3]), np.dtype(TYPES[magic[2]])
    if len(sizes) < 4 * magic[3]:
        raise ReadError(path, "it is cut short inside its header")
    shape = np.frombuffer(sizes, ">u4").tolist()
    n_bytes = math.prod(shape) * dtype.itemsize
    if not n_bytes:
        raise ReadError(path, f"it is empty: its shape is {tuple(shape)}")
    check_size(path, n_bytes)
    data = bytearray()  # grows with what is really there, whatever the header claims
    while len(data) <= n_bytes and (block := file.read(BLOCK)):
        data += block
    if len(data) != n_bytes:
        fault = f"it is cut short at {len(data):,}" if len(data) < n_bytes else "more follow"
        raise ReadError(path, f"its header promises {n_bytes:,} bytes for shape {tuple(shape)}, but {fault}")
    return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def read_idx_samples(source: Source) -> Samples:
    """Read images, and the labels from the `...labels...` file beside them if there is one."""
    path, X = Path(source.path), read_idx(source)
    if named := IMAGES.fullmatch(path.name):
        pattern = re.compile(re.escape(named["part"]) + r"labels[-.]idx\d.*", re.IGNORECASE)
        if labels := [file for file in path.parent.iterdir() if file.is_file() and pattern.fullmatch(file.name)]:
            with Source(min(labels)) as label_source:
                return as_samples(path, X, read_idx(label_source))
    return as_samples(path, X)


def find_split(folder: StrPath) -> tuple[Path, Path]:
    """The training and the test images in a folder. A file may be there both packed and unpacked."""
    files = sorted((file for file in Path(folder).iterdir() if file.is_file()), reverse=True)
    by_part = {named["part"].lower(): file for file in files if (named := IMAGES.fullmatch(file.name))}
    found = []
    for words in ("train", "t10k|test"):
        matching = [file for part, file in by_part.items() if re.search(words, part)]
        if len(matching) != 1:
            names = ", ".join(sorted(file.name for file in matching)) or "none"
            raise ReadError(
                folder, f"it needs one file named like {words.split('|')[0]}-images-idx3-ubyte; found {names}"
            )
        found += matching
    return found[0], found[1]
