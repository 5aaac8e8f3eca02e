"""Arrays laid out for the kernels."""

import math
import mmap
from contextlib import suppress

import numpy as np
from numpy.typing import DTypeLike

from sdrml._core import costs
from sdrml._core.threads import map_chunks

HUGE_PAGE = 2 << 20


class _OwnPages(mmap.mmap):
    """Memory that was mapped here, and not from a file or by another library."""


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Zeros that start on a cache line. Large arrays ask for huge pages, and take memory only once written."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    if n_bytes < HUGE_PAGE:
        boundary, raw = 64, np.zeros(n_bytes + 64, np.uint8)
    else:
        # ACCESS_COPY makes the pages private: a forked child must not write to its parent's table.
        pages = _OwnPages(-1, n_bytes + HUGE_PAGE, access=mmap.ACCESS_COPY)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            with suppress(OSError):  # a kernel built without huge pages
                pages.madvise(mmap.MADV_HUGEPAGE)
        boundary, raw = HUGE_PAGE, np.frombuffer(pages, np.uint8)
    start = -raw.ctypes.data % boundary
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Uninitialised values that start on a cache line. Unlike zeros, they can reuse memory that was just freed."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + n_bytes].view(dtype).reshape(shape)


def aligned_copy(array: np.ndarray, dtype: DTypeLike | None = None, n_threads: int | None = 1) -> np.ndarray:
    copy = aligned_zeros(array.shape, dtype or array.dtype)
    row_cost = copy[:1].nbytes * costs.COPY_BYTE
    map_chunks(lambda a, b: np.copyto(copy[a:b], array[a:b]), len(array), row_cost, n_threads)
    return copy


def touch(zeros: np.ndarray, n_threads: int | None) -> None:
    """Make contiguous zeros resident. The system clears a page on its first write, and threads can share that work."""
    pages = zeros.reshape(-1).view(np.uint8)[:: mmap.PAGESIZE]
    map_chunks(lambda a, b: np.copyto(pages[a:b], 0), len(pages), mmap.PAGESIZE * costs.READ_BYTE, n_threads)


def is_own_buffer(array: np.ndarray) -> bool:
    """Whether an array is a writable one in the pages of `aligned_zeros`, so that copying it would gain nothing."""
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.obj if isinstance(owner, memoryview) else owner.base
    return isinstance(owner, _OwnPages) and array.flags.writeable and array.flags.c_contiguous


def read_only_view(array: np.ndarray) -> np.ndarray:
    view = array.view(np.ndarray)
    view.flags.writeable = False
    return view


def grown(array: np.ndarray, n_rows: int) -> np.ndarray:
    """The array if it has `n_rows`, or else a copy with zero rows added."""
    if len(array) == n_rows:
        return array
    bigger = aligned_zeros((n_rows, *array.shape[1:]), array.dtype)
    bigger[: len(array)] = array
    return bigger
