"""The memory of triples of codes."""

from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.catalogue import public
from sdrml._core.checks import check_int
from sdrml._core.shared import reads, writes
from sdrml._core.threads import check_threads, map_chunks
from sdrml.memory import bit_table
from sdrml.memory.codes import Codes, as_codes, check_same_count, checked_batches
from sdrml.memory.sdr_map import MAX_SDR_SIZE
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext import bitrows

CUE_PARTS = {"x": ("y", "z"), "y": ("x", "z"), "z": ("x", "y")}  # for each part, those that address its rows
TURN_WORD = costs.CONVERT_VALUE  # the cost of a word when the cube is copied with its rows in another direction


@public("sdrml")
class TriadicMemory(Persistent):
    """A fixed-size memory of triples of codes (x, y, z), which recalls any part from the other two.

    It is a cube with a bit for every three positions, one in each part. The rows of the cube run along z. The first
    query for x or for y makes a copy whose rows run that way, so that all three directions are equally fast. A memory
    that is asked in every direction thus takes three times the `sdr_size**3 / 8` bytes of its cube.

    Codes come in any form that `SDRMap` takes, and may be padded with -1.

    Parameters
    ----------
    sdr_size : int
        The number of bits in each part, ON or not.
    n_threads : int, optional
        By default, every core that the process may use.

    Examples
    --------
    >>> from sdrml import TriadicMemory
    >>> paris, capital_of, france = [1, 12, 40], [7, 8, 33], [2, 19, 51]
    >>> memory = TriadicMemory(64)
    >>> memory.store(paris, capital_of, france)
    >>> memory.query(y=capital_of, z=france, sdr_len=3).tolist()
    [[1, 12, 40]]
    """

    _sdr_size: int
    _lengths: dict[str, bit_table.Lengths]  # by part
    _tables: dict[str, np.ndarray]  # by the part that its rows hold; only "z" is always there, and saved

    def __init__(self, sdr_size: int, n_threads: int | None = None) -> None:
        self.n_threads = check_threads(n_threads)
        self._sdr_size = check_int("sdr_size", sdr_size, 1, MAX_SDR_SIZE)
        self._tables = {"z": self._empty_table()}
        self._lengths = dict.fromkeys(CUE_PARTS, bit_table.Lengths())

    def _state(self) -> dict[str, Any]:
        lengths = {key: length for name, part in self._lengths.items() for key, length in part.state(name).items()}
        return {"sdr_size": self._sdr_size, "n_threads": self.n_threads, "table": self._tables["z"]} | lengths

    def _restore(self, state: State) -> None:
        self.n_threads = check_threads(state.value("n_threads"))
        self._sdr_size = state.integer("sdr_size", 1, MAX_SDR_SIZE)
        self._lengths = {name: bit_table.Lengths.from_state(state, name, self._sdr_size) for name in CUE_PARTS}
        self._tables = {"z": bit_table.restored_table(state, self._sdr_size**2, self._sdr_size)}

    def __repr__(self) -> str:
        return f"TriadicMemory(sdr_size={self._sdr_size})"

    @property
    def sdr_size(self) -> int:
        """The number of bits in each part."""
        return self._sdr_size

    @property
    def nbytes(self) -> int:
        """The bytes in the cube, and in the copies that queries for x and y have made."""
        return self._tables["z"].nbytes * len(self._tables)

    @property
    @reads
    def fill(self) -> float:
        """The share of the cube's bits that are ON. Finding it reads the whole cube."""
        return bit_table.share_on(self._tables["z"], self._sdr_size, self.n_threads)

    @writes
    def store(self, x: Any, y: Any, z: Any) -> None:
        """Store triples. Storing one twice changes nothing, and a refused call stores nothing.

        Parameters
        ----------
        x, y, z : codes
            One code each, or equally many.

        Examples
        --------
        >>> from sdrml import TriadicMemory
        >>> TriadicMemory(64).store([[1, 2], [3, 4]], [[5, 6], [5, 6]], [[7, 8], [9, 10]])
        """
        batches, n_batches = checked_batches(lambda x, y, z: self._checked({"x": x, "y": y, "z": z}, 1), x, y, z)
        for parts in batches:
            self._store(parts, n_batches)

    def _store(self, parts: dict[str, Codes], n_batches: int) -> None:
        """Store one of a call's batches."""
        lengths = self._lengths
        for name, codes in parts.items():
            lengths[name] = lengths[name].after(codes)
        # The copies are set aside while they lag behind the cube, so that Ctrl-C cannot leave a wrong one.
        tables, self._tables = self._tables, {"z": self._tables["z"]}
        for name, table in tables.items():
            cues = self._cues(name, parts)
            # After a large call, the next query makes a new copy in less time than writing to this one would take.
            if name == "z" or n_batches * cues.n_cues * bit_table.cue_cost(table, cues) < table.size * TURN_WORD:
                bit_table.store(table, cues, parts[name], self.n_threads)
                self._tables[name] = table

    def query(
        self, x: Any = None, y: Any = None, z: Any = None, sdr_len: int | None = None, min_hits: int = 1
    ) -> np.ndarray:
        """Recall the part that is left out.

        Parameters
        ----------
        x, y, z : codes
            Exactly two of them, with one code each or equally many.
        sdr_len : int, optional
            How many of the strongest bits to keep. Ties go to the lower bit. By default it is the length of the stored
            codes of that part; if those differ, each answer ends where its hits drop most.
        min_hits : int, default 1
            Keep only bits that are ON in at least this many of the cue's rows. Parts with j and k right bits give each
            bit of the answer at least j * k hits. With that bound, a cue that was never stored recalls nothing, and a
            cue with several answers recalls their union if `sdr_len` has room.

        Returns
        -------
        ndarray of int32, shape (n_cues, sdr_len)
            Each row ascends, and is then padded with -1.

        Examples
        --------
        >>> from sdrml import TriadicMemory
        >>> memory = TriadicMemory(64)
        >>> memory.store([1, 2], [5, 6], [7, 8])
        >>> memory.query(x=[1, 2], z=[7, 8], sdr_len=3).tolist()
        [[5, 6, -1]]
        """
        given = {name: codes for name, codes in (("x", x), ("y", y), ("z", z)) if codes is not None}
        if len(given) != 2:
            raise TypeError(f"query needs exactly two of x, y and z, but it got {', '.join(given) or 'none'}")
        wanted = "x" if x is None else "y" if y is None else "z"
        cues = self._cues(wanted, self._checked(given, 0))

        def recall() -> np.ndarray:
            if wanted not in self._tables:
                self._tables[wanted] = self._turned_cube(wanted)
            table, lengths = self._tables[wanted], self._lengths[wanted]
            return bit_table.recall(table, cues, self._sdr_size, lengths, sdr_len, min_hits, self.n_threads)

        # A query that makes a copy runs alone, or each waiting thread would make one of its own.
        return self._lock.read(recall) if wanted in self._tables else self._lock.write(recall)

    def _checked(self, given: dict[str, Any], min_len: int) -> dict[str, Codes]:
        parts = {name: as_codes(codes, self._sdr_size, min_len, name, padded=True) for name, codes in given.items()}
        check_same_count(parts)
        return parts

    def _cues(self, wanted: str, parts: dict[str, Codes]) -> bitrows.Cues:
        first, second = CUE_PARTS[wanted]
        return bitrows.Cues(parts[first], parts[second], self._sdr_size)

    def _empty_table(self) -> np.ndarray:
        return bit_table.empty_table(repr(self), self._sdr_size**2, self._sdr_size)

    def _turned_cube(self, wanted: str) -> np.ndarray:
        """A copy of the cube whose rows hold x or y."""
        size, table = self._sdr_size, self._empty_table()
        cube, turned = self._tables["z"].reshape(size, size, -1), table.reshape(size, size, -1)
        planes = cube if wanted == "y" else cube.swapaxes(0, 1)
        map_chunks(lambda a, b: bitrows.transpose(planes, turned, a, b), size, cube[0].size * TURN_WORD, self.n_threads)
        return table
