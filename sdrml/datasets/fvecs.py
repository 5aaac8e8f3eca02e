""".fvecs files: each vector is its length as an int32 and then that many float32 values, all little-endian."""

from collections.abc import Iterator

import numpy as np

from sdrml.datasets.source import BLOCK, ReadError, Source

MAX_WIDTH = 1 << 20


def is_fvecs(head: bytes, name: str) -> bool:
    """The format has no signature, so a nameless one is told by its second vector having the length of the first."""
    if name.removesuffix(".gz").removesuffix(".zst").endswith(".fvecs"):
        return True
    width = int.from_bytes(head[:4], "little")
    size = 4 + 4 * width
    if not 0 < width <= MAX_WIDTH or (len(head) != size and head[size : size + 4] != head[:4]):
        return False
    exponents = np.frombuffer(head[: len(head) // 4 * 4], "<u4") >> 23
    return bool(exponents.any())  # the small whole numbers of an .ivecs file have none


def fvecs_blocks(source: Source) -> Iterator[np.ndarray]:
    """The vectors, a block at a time."""
    width = int.from_bytes(source.head[:4], "little", signed=True)
    if not 0 < width <= MAX_WIDTH:
        raise ReadError(source.path, f"an .fvecs file starts with a length in 1..{MAX_WIDTH:,}, but this has {width:,}")
    size, n_before = 4 + 4 * width, 0
    while block := source.file.read(max(BLOCK // size, 1) * size):
        n_rows = len(block) // size
        rows = np.frombuffer(block, "<i4", n_rows * (width + 1)).reshape(n_rows, width + 1)
        if len(wrong := np.flatnonzero(rows[:, 0] != width)):
            cause = f"it has {rows[wrong[0], 0]:,} values, but the first has {width:,}"
            raise ReadError(source.path, cause, n_before + int(wrong[0]) + 1, "vector")
        if len(block) % size:
            raise ReadError(source.path, "it is cut short", n_before + n_rows + 1, "vector")
        n_before += n_rows
        yield rows[:, 1:].view("<f4").astype(np.float32)
