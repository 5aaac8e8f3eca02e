"""The encoder of categories."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from sdrml._core.buffers import aligned_empty
from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.threads import map_chunks
from sdrml.encoders.category_hashes import CategoryHasher
from sdrml.encoders.column_encoder import BIT_COST, MAX_FIELD_SIZE, ColumnEncoder
from sdrml.encoders.columns import Column
from sdrml.storage.state import State
from sdrml_ext import fields
from sdrml_ext.categories import copy_codes

REPEATS = 2  # with so many rows per category, each code is made once and then copied
BITS_PER_CATEGORY = 4  # when the size is chosen from the data
CHOSEN_SECTION = 16, 128  # the least and the most bits per ON bit, when the size is chosen from the data


@dataclass(frozen=True)
class CategoryField:
    """Each value chooses its bits by a hash, so there is nothing to save."""

    kind: ClassVar[str] = "categories"
    n_bits: int
    n_on: int
    hasher: CategoryHasher = field(default_factory=CategoryHasher, compare=False, repr=False)

    def write(self, column: Column, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None) -> None:
        hashes, places = self.hasher.hash(column)
        if places is None or len(hashes) * REPEATS > len(places):
            self._write_hashes(hashes if places is None else hashes[places], first_bit, out, first_column, n_threads)
            return
        codes = aligned_empty((len(hashes), self.n_on), np.int32)
        self._write_hashes(hashes, first_bit, codes, 0, n_threads)

        def copy_rows(a: int, b: int) -> None:
            copy_codes(codes, places[a:b], out[a:b], first_column)

        map_chunks(copy_rows, len(places), self.n_on * BIT_COST, n_threads)

    def _write_hashes(
        self, hashes: np.ndarray, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None
    ) -> None:
        def write_rows(a: int, b: int) -> None:
            fields.write_categories(hashes[a:b], self.n_bits, self.n_on, first_bit, out[a:b], first_column)

        map_chunks(write_rows, len(hashes), self.n_on * BIT_COST, n_threads)

    def state(self) -> dict[str, Any]:
        return {"sdr_size": self.n_bits, "sdr_len": self.n_on}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(*_checked_sizes(state.value("sdr_size"), state.value("sdr_len")))


@public("sdrml")
class CategoryEncoder(ColumnEncoder):
    """Turn categories into codes that share few bits, whether or not `fit` saw them.

    A value's bits come from a hash of its text, so it has the same code in every process and on every machine. Two
    values share `sdr_len**2 / sdr_size` bits on average. Equal numbers are one category whatever their type, so 3, 3.0
    and "3" have one code. All missing values have one code too. The columns' codes are joined.

    Parameters
    ----------
    sdr_size : int, optional
        The number of bits per column. By default it is four for each category that `fit` sees, but at least 16 and at
        most 128 for each ON bit.
    sdr_len : int, default 8
        The number of ON bits per column.
    n_threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    sdr_size_, sdr_len_ : int
        The bits in a whole row's code, and how many of them are ON.

    Examples
    --------
    >>> from sdrml import CategoryEncoder, overlap
    >>> encoder = CategoryEncoder(1024).fit([["red"], ["green"]])
    >>> overlap(encoder.encode("red"), encoder.encode(["red", "green", "never seen"])).tolist()
    [8, 0, 0]
    """

    _field_types: ClassVar = {CategoryField.kind: CategoryField}

    def __init__(self, sdr_size: int | None = None, sdr_len: int = 8, *, n_threads: int | None = None) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.n_threads = n_threads

    def fit_field(self, column: Column) -> CategoryField:
        sdr_size, hasher = self.sdr_size, CategoryHasher()
        hashes, places = hasher.hash(column)
        if sdr_size is None:
            present = hashes if places is None else hashes[np.bincount(places, minlength=len(hashes)) > 0]
            sdr_len, n_categories = check_int("sdr_len", self.sdr_len, 1), len(pa.array(present).unique())
            sdr_size = sdr_len * int(np.clip(-(-BITS_PER_CATEGORY * n_categories // sdr_len), *CHOSEN_SECTION))
        return CategoryField(*_checked_sizes(sdr_size, self.sdr_len), hasher)


def _checked_sizes(sdr_size: Any, sdr_len: Any) -> tuple[int, int]:
    sdr_size = check_int("sdr_size", sdr_size, 2, MAX_FIELD_SIZE)
    return sdr_size, check_int("sdr_len", sdr_len, 1, sdr_size // 2)
