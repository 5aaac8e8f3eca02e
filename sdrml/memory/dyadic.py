"""The memory from one code to another."""

from typing import Any

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.shared import reads, writes
from sdrml._core.threads import check_threads
from sdrml.memory import bit_table
from sdrml.memory.codes import MAX_BITS, Codes, as_codes, check_same_count, checked_batches
from sdrml.memory.sdr_map import MAX_SDR_SIZE, slot_count
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext.bitrows import Cues


@public("sdrml")
class DyadicMemory(Persistent):
    """A fixed-size memory from codes x to codes y, which recalls y from a noisy or partial x.

    Each pair of x's bits owns a row of y's bits. `store` turns ON y's bits in all the rows of x. `query` adds up the
    rows of its cue, and keeps the strongest bits. A memory that stores y = x cleans up noisy codes.

    Codes come in any form that `SDRMap` takes, and may be padded with -1.

    Parameters
    ----------
    x_size : int
        The number of bits in x, ON or not. The table grows with its square.
    y_size : int, optional
        The number of bits in y. By default it is `x_size`.
    n_threads : int, optional
        By default, every core that the process may use.

    Examples
    --------
    >>> from sdrml import DyadicMemory
    >>> memory = DyadicMemory(100, 50)
    >>> memory.store([3, 20, 41, 77], [5, 6, 30])
    >>> memory.query([[3, 20, 41, 99], [1, 2]], sdr_len=3).tolist()
    [[5, 6, 30], [-1, -1, -1]]
    """

    _x_size: int
    _y_size: int
    _lengths: bit_table.Lengths  # of y
    _table: np.ndarray  # (n_pairs, n_words) uint32

    def __init__(self, x_size: int, y_size: int | None = None, n_threads: int | None = None) -> None:
        self.n_threads = check_threads(n_threads)
        self._x_size = check_int("x_size", x_size, 2, MAX_SDR_SIZE)
        self._y_size = check_int("y_size", x_size if y_size is None else y_size, 1, MAX_BITS)
        self._table = bit_table.empty_table(repr(self), slot_count(self._x_size), self._y_size)
        self._lengths = bit_table.Lengths()

    def _state(self) -> dict[str, Any]:
        sizes = {"x_size": self._x_size, "y_size": self._y_size} | self._lengths.state("y")
        return sizes | {"n_threads": self.n_threads, "table": self._table}

    def _restore(self, state: State) -> None:
        self.n_threads = check_threads(state.value("n_threads"))
        self._x_size, self._y_size = state.integer("x_size", 2, MAX_SDR_SIZE), state.integer("y_size", 1, MAX_BITS)
        self._lengths = bit_table.Lengths.from_state(state, "y", self._y_size)
        self._table = bit_table.restored_table(state, slot_count(self._x_size), self._y_size)

    def __repr__(self) -> str:
        return f"DyadicMemory(x_size={self._x_size}, y_size={self._y_size})"

    @property
    def x_size(self) -> int:
        """The number of bits in x."""
        return self._x_size

    @property
    def y_size(self) -> int:
        """The number of bits in y."""
        return self._y_size

    @property
    def nbytes(self) -> int:
        """The bytes in the table."""
        return self._table.nbytes

    @property
    @reads
    def fill(self) -> float:
        """The share of the table's bits that are ON. Finding it reads the whole table."""
        return bit_table.share_on(self._table, self._y_size, self.n_threads)

    @writes
    def store(self, x: Any, y: Any) -> None:
        """Store each y under its x. Storing a pair twice changes nothing, and a refused call stores nothing.

        Parameters
        ----------
        x : codes
            One code or many, each with two or more ON bits.
        y : codes
            As many codes as `x` has.

        Examples
        --------
        >>> from sdrml import DyadicMemory
        >>> DyadicMemory(100).store([[1, 2, 3], [4, 5, 6]], [[7, 8], [9, 10]])
        """
        for x_codes, y_codes in checked_batches(self._checked, x, y)[0]:
            self._lengths = self._lengths.after(y_codes)
            bit_table.store(self._table, Cues(x_codes), y_codes, self.n_threads)

    def _checked(self, x: Any, y: Any) -> tuple[Codes, Codes]:
        x, y = as_codes(x, self._x_size, 2, "x", padded=True), as_codes(y, self._y_size, 1, "y", padded=True)
        check_same_count({"x": x, "y": y})
        return x, y

    @reads
    def query(self, x: Any, sdr_len: int | None = None, min_hits: int = 1) -> np.ndarray:
        """Recall the y of each cue.

        Parameters
        ----------
        x : codes
            One cue or many.
        sdr_len : int, optional
            How many of the strongest bits to keep. Ties go to the lower bit. By default it is the length of the stored
            y; if those differ, each answer ends where its hits drop most.
        min_hits : int, default 1
            Keep only bits that are ON in at least this many of the cue's rows. A cue of k right bits gives each bit of
            its y at least k (k - 1) / 2 hits. With that bound, a cue that was never stored recalls nothing.

        Returns
        -------
        ndarray of int32, shape (n_cues, sdr_len)
            Each row ascends, and is then padded with -1.

        Examples
        --------
        >>> from sdrml import DyadicMemory
        >>> memory = DyadicMemory(100)
        >>> memory.store([1, 2, 3], [7, 8])
        >>> memory.query([[1, 2, 3], [1, 2, 50]], sdr_len=3, min_hits=3).tolist()
        [[7, 8, -1], [-1, -1, -1]]
        """
        cues = Cues(as_codes(x, self._x_size, 0, "x", padded=True))
        return bit_table.recall(self._table, cues, self._y_size, self._lengths, sdr_len, min_hits, self.n_threads)
