"""Turn codes and ids, in any form that users have them, into checked arrays for the kernels."""

import sys
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from sdrml._core.checks import RowError, rows_from
from sdrml_ext.codes import copy_checked, copy_few, renumber

RESERVED_ID = -(2**31)
"""The one int32 that is no id: it marks an empty cell."""

MAX_BITS = 1 << 26  # the largest sdr_size that is taken from the codes themselves
BATCH_BITS = 1 << 21  # ON bits that `checked_batches` copies at a time

T = TypeVar("T")


@dataclass(slots=True)
class Codes:
    """Code i is bits[offsets[i]:offsets[i + 1]]. The arrays are our own, so they stay as checked."""

    bits: np.ndarray
    offsets: np.ndarray

    def __getstate__(self) -> tuple[np.ndarray, np.ndarray]:
        """Half the bytes, for sending to a shard: no sdr_size is above 2^16."""
        return self.bits.astype(np.uint16), np.diff(self.offsets, prepend=0).astype(np.int32)

    def __setstate__(self, state: tuple[np.ndarray, np.ndarray]) -> None:
        self.bits, self.offsets = state[0].astype(np.int32), np.cumsum(state[1], dtype=np.int64)

    @property
    def n_codes(self) -> int:
        return len(self.offsets) - 1

    @property
    def mean_pairs(self) -> float:
        """Pairs per code; an underestimate if lengths differ."""
        sdr_len = len(self.bits) / max(self.n_codes, 1)
        return max(sdr_len * (sdr_len - 1) / 2, 1)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def to_csr(self, sdr_size: int, dtype: type = np.float32) -> Any:
        """The codes as a binary sparse matrix, which shares their arrays."""
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(self.bits), dtype), self.bits, self.offsets), (self.n_codes, sdr_size))

    def part(self, rows: slice) -> "Codes":
        offsets = self.offsets[rows.start : rows.stop + 1]
        return Codes(self.bits[offsets[0] : offsets[-1]], offsets - offsets[0])

    def slices(self, n_bits: int) -> list[slice]:
        """One or more runs of rows, of about `n_bits` ON bits each."""
        step = max(n_bits * self.n_codes // max(len(self.bits), 1), 1)
        return [slice(start, start + step) for start in range(0, max(self.n_codes, 1), step)]


def as_codes(
    sdr_list: Any, sdr_size: int | None, min_len: int = 0, name: str = "sdr_list", padded: bool = False
) -> Codes:
    """Check codes given as a 2-D array, ragged lists, a sparse matrix, a boolean mask or one 1-D code.

    Errors call the argument `name`. With `padded`, a code may end in any number of -1, as recalled codes do. If
    `sdr_size` is None, any size up to MAX_BITS will do.
    """
    if sdr_size is not None and (few := copy_few(sdr_list, sdr_size, min_len)):
        return Codes(*few)
    source, offsets = _flatten(sdr_list, sdr_size, name)
    if source.dtype.kind != "i" or source.itemsize < 4 or not source.dtype.isnative or not source.flags.aligned:
        source = _whole_numbers(source, offsets, -1 if padded else 0, sdr_size or MAX_BITS, name)
    if sdr_size is None:
        sdr_size = min(int(source.max(initial=0)) + 1, MAX_BITS)
    bits = np.empty(len(source), np.int32)
    row = copy_checked(source, offsets, bits, sdr_size, min_len)
    if row < 0:
        return Codes(bits, offsets)
    if padded and (source == -1).any():
        return as_codes(_without_padding(source, offsets, name), sdr_size, min_len, name)
    code = source[offsets[row] : offsets[row + 1]]
    outside = code[(code < 0) | (code >= sdr_size)]
    if len(outside):
        raise _out_of_range(name, row, outside[0], sdr_size)
    if len(code) < min_len:
        raise RowError(name, row, f"has {len(code)} ON bits, but a stored code needs at least {min_len}")
    values, counts = np.unique(code, return_counts=True)
    raise RowError(
        name,
        row,
        f"has bit {values[counts.argmax()]} more than once; give each ON bit's position once, or a mask of dtype bool",
    )


def chosen_bits(matrix: Any, columns: np.ndarray, name: str) -> Codes:
    """The codes that some columns of a sparse matrix hold, numbered by their place in `columns`."""
    codes, new_bits = as_codes(matrix, matrix.shape[1], name=name), np.full(matrix.shape[1], -1, np.int32)
    new_bits[columns] = np.arange(len(columns))
    renumber(codes.bits, codes.offsets, new_bits)
    return Codes(codes.bits[: codes.offsets[-1]], codes.offsets)


def are_ones(values: np.ndarray) -> bool:
    """Whether there are values and all are 1. It takes no memory."""
    return bool(values.size and values.min() == 1 == values.max())


def checked_batches(check: Callable[..., T], *sources: Any) -> tuple[Iterable[T], int]:
    """Return `check(*sources)` for consecutive batches of rows, and their number. A bad row raises at once.

    Large arrays of equal length are checked twice, first all through and then as each batch is asked for, so that no
    copy of the whole is held. Anything else is one batch.
    """
    first = sources[0]
    is_large = type(first) is np.ndarray and first.size > BATCH_BITS
    if not (is_large and all(type(X) is np.ndarray and X.ndim == 2 and len(X) == len(first) for X in sources)):
        return [check(*sources)], 1
    step = max(BATCH_BITS // max(source.shape[1] for source in sources), 1)

    def checked(start: int) -> T:
        with rows_from(start):
            return check(*(source[start : start + step] for source in sources))

    starts = range(0, len(first), step)
    for start in starts:
        checked(start)
    return map(checked, starts), len(starts)


def check_same_count(named: dict[str, Codes]) -> None:
    """For arguments that hold one code each of the same items."""
    first, *others = named.values()
    for other in others:
        if len(other.offsets) != len(first.offsets):
            counts = " and ".join(f"{name} has {codes.n_codes}" for name, codes in named.items())
            raise ValueError(f"each argument needs the same number of codes, but {counts}")


def as_ids(sdr_id_list: Any, n_codes: int) -> np.ndarray:
    ids = np.atleast_1d(np.asarray(sdr_id_list))
    if ids.ndim != 1:
        raise ValueError(f"sdr_id_list must be a flat list of ids, but it has shape {ids.shape}")
    if len(ids) != n_codes:
        raise ValueError(f"sdr_id_list has {len(ids)} ids, but sdr_list has {n_codes} codes")
    row = _first_not_whole(ids, RESERVED_ID + 1, 2**31 - 1)
    if row is not None:
        raise RowError(
            "sdr_id_list",
            row,
            f"is {ids[row : row + 1].tolist()[0]!r}, but an id is a whole number in "
            f"{RESERVED_ID + 1}..{2**31 - 1} (int32; {RESERVED_ID} is reserved)",
        )
    return ids.astype(np.int32)


def _without_padding(source: np.ndarray, offsets: np.ndarray, name: str) -> Codes:
    is_bit = source != -1
    rows = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    after_padding = is_bit[1:] & ~is_bit[:-1] & (rows[1:] == rows[:-1])
    if after_padding.any():
        raise RowError(name, rows[after_padding.argmax()], "has a bit after -1, but -1 may only pad the end of a code")
    return Codes(source[is_bit], np.concatenate([[0], np.cumsum(is_bit, dtype=np.int64)])[offsets])


def _out_of_range(name: str, row: int, bit: Any, sdr_size: int) -> ValueError:
    return RowError(name, row, f"has bit {bit}, but sdr_size={sdr_size} allows 0..{sdr_size - 1}")


def _first_not_whole(values: np.ndarray, low: int, high: int) -> int | None:
    """The position of the first value that is not a whole number in low..high."""
    if values.dtype.kind in "iu":
        if len(values) == 1 and low <= values.item() <= high:
            return None
        good = (values >= low) & (values <= high)
    elif values.dtype.kind == "f":
        wide = values.astype(np.float64)
        good = (wide >= low) & (wide <= high) & (wide == np.floor(wide))
    else:
        good = np.array([_is_number(v) and low <= v <= high and v == int(v) for v in values.tolist()], bool)
    return None if good.all() else int(good.argmin())


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)


def _whole_numbers(source: np.ndarray, offsets: np.ndarray, lowest: int, sdr_size: int, name: str) -> np.ndarray:
    position = _first_not_whole(source, lowest, sdr_size - 1)
    if position is None:
        return source.astype(np.int32)
    row = int(np.searchsorted(offsets, position, side="right")) - 1
    value = source[position : position + 1].tolist()[0]
    if _is_number(value) and value % 1 == 0:
        raise _out_of_range(name, row, value, sdr_size)
    raise RowError(name, row, f"has {value!r}, but a bit position is a whole number")


def _flatten(sdr_list: Any, sdr_size: int | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    if type(sdr_list) is not np.ndarray:
        if isinstance(sdr_list, Codes):
            return sdr_list.bits, sdr_list.offsets
        sparse = sys.modules.get("scipy.sparse")  # whoever has a sparse matrix has imported it
        if sparse and sparse.issparse(sdr_list):
            return _flatten_sparse(sdr_list, sdr_size, name)
        if not hasattr(sdr_list, "__array__"):
            return _flatten_lists(sdr_list, sdr_size, name)
    array = np.asarray(sdr_list)
    if array.ndim == 1 and array.dtype == object and len(array) and isinstance(array[0], Sized):
        return _flatten_lists(array, sdr_size, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must be one code or a list of codes, but it has shape {array.shape}")
    n_codes, width = array.shape if array.ndim == 2 else (min(len(array), 1), len(array))
    if array.dtype.kind != "b":
        offsets = np.arange(0, array.size + 1, width, dtype=np.int64) if width else np.zeros(n_codes + 1, np.int64)
        return array.ravel(), offsets
    _check_width(width, sdr_size)
    on = np.flatnonzero(array)
    return on % width, np.searchsorted(on, np.arange(n_codes + 1) * width).astype(np.int64)


def _flatten_lists(sdr_list: Any, sdr_size: int | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(sdr_list, str | bytes) or not hasattr(sdr_list, "__iter__"):
        raise TypeError(f"{name} must be one code or a list of codes, not {type(sdr_list).__name__}")
    rows = list(sdr_list)
    if rows and not hasattr(rows[0], "__iter__"):
        rows = [rows]
    for i, row in enumerate(rows):
        try:
            code = np.asarray(list(row) if isinstance(row, set | frozenset) else row)
        except ValueError:  # lists of unequal depth
            code = np.empty(())
        if code.ndim != 1 or code.dtype.kind in "SU":
            raise RowError(name, i, "is not a flat list of bit positions")
        if code.dtype.kind == "b":
            _check_width(len(code), sdr_size)
            code = np.flatnonzero(code)
        rows[i] = code
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int64)
    return np.concatenate([row for row in rows if len(row)] or [np.empty(0, np.int32)]), offsets


def _flatten_sparse(matrix: Any, sdr_size: int | None, name: str) -> tuple[np.ndarray, np.ndarray]:
    _check_width(matrix.shape[-1], sdr_size)
    matrix = matrix.reshape(-1, matrix.shape[-1]).tocsr()
    is_binary = are_ones(matrix.data)  # as an encoder's are, which spares the two checks below
    if not (is_binary or matrix.data.all()):
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    offsets = matrix.indptr.astype(np.int64)
    may_have_fractions = matrix.dtype.kind == "f" and not is_binary
    if may_have_fractions and (position := _first_not_whole(matrix.data, -(2**53), 2**53)) is not None:
        row = np.searchsorted(offsets, position, side="right") - 1
        raise RowError(name, row, f"has the fractional value {matrix.data[position]}, but a code is binary")
    return np.ascontiguousarray(matrix.indices[: offsets[-1]]), offsets


def _check_width(width: int, sdr_size: int | None) -> None:
    if sdr_size is not None and width != sdr_size:
        raise ValueError(f"a mask or sparse matrix of codes needs sdr_size={sdr_size} columns, but this has {width}")
