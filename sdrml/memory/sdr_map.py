"""The associative memory: ids written under every pair of a code's bits."""

import math
from typing import Any

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_zeros
from sdrml._core.catalogue import public
from sdrml._core.checks import check_fits, check_int
from sdrml._core.shared import reads, while_unchanged, writes
from sdrml._core.threads import MIN_CHUNK_WORK, check_threads, map_chunks, slices, thread_count, uninterrupted
from sdrml.memory.codes import Codes, as_codes, as_ids
from sdrml.memory.matches import Matches
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext import recall, table

MAX_SDR_SIZE = 65536  # slot numbers fit in 32 bits
ALL_IDS = 2**31 - 1
CELL_BYTES = 4
# The time of a write in nanoseconds, as `slices` is told it. It is set low so that a round has about 130 million
# writes, since each round of a large batch reads the whole table once.
BULK_WRITE = 0.3
SWEEP_CELL = CELL_BYTES * costs.READ_BYTE  # the cost of a cell in a pass over the whole table


def slot_count(sdr_size: int) -> int:
    """Each pair of bits has a slot."""
    return math.comb(sdr_size, 2)


def table_bytes(sdr_size: int, slot_size: int) -> int:
    return slot_count(sdr_size) * slot_size * CELL_BYTES


def check_geometry(sdr_size: int, slot_size: int) -> tuple[int, int]:
    sdr_size, slot_size = check_int("sdr_size", sdr_size, 2), check_int("slot_size", slot_size, 1)
    check_fits(f"a table of sdr_size={sdr_size} and slot_size={slot_size}", table_bytes(sdr_size, slot_size))
    return check_int("sdr_size", sdr_size, 2, MAX_SDR_SIZE), check_int("slot_size", slot_size, 1, 2**31 - 1)


@public("sdrml")
class SDRMap(Persistent):
    """A memory of fixed size that stores ids under sparse binary codes, and recalls them from part of a code.

    Each pair of bits owns a slot of `slot_size` cells. `store` writes an id into one cell of each of its code's slots,
    over whatever was there, so old items fade as the table fills. A query counts how often each id stands in the
    cue's slots. That count is the id's *hits*.

    Codes may be a 2-D integer array of ON bits, a list of lists of any lengths, a SciPy sparse matrix, a boolean mask,
    or one 1-D code. Threads may share a map: a query sees all of another thread's write or none of it.

    Parameters
    ----------
    sdr_size : int, default 2048
        The number of bits in a code, ON or not. The table grows with its square.
    slot_size : int, default 64
        The cells in each slot. Capacity, memory and query time grow in step with it. `sdrml.memory.plan` chooses it.
    n_threads : int, optional
        By default every core that the process may use.

    Examples
    --------
    >>> from sdrml import SDRMap
    >>> memory = SDRMap(sdr_size=256, slot_size=8)
    >>> memory.store([7, 8], [[15, 64, 129, 200], [3, 15, 64, 70]])
    >>> ids, hits = memory.query([[15, 64, 200]])[0]
    >>> ids.tolist(), hits.tolist()
    ([7, 8], [3, 1])
    """

    _sdr_size: int
    _table: np.ndarray  # (n_slots, slot_size) uint32

    def __init__(self, sdr_size: int = 2048, slot_size: int = 64, n_threads: int | None = None) -> None:
        sdr_size, slot_size = check_geometry(sdr_size, slot_size)
        self.n_threads = check_threads(n_threads)
        self._sdr_size = sdr_size
        self._table = aligned_zeros((slot_count(sdr_size), slot_size), np.uint32)

    def _state(self) -> dict[str, Any]:
        return {"sdr_size": self._sdr_size, "n_threads": self.n_threads, "table": self._table}

    def _restore(self, state: State) -> None:
        self.n_threads = check_threads(state.value("n_threads"))
        self._sdr_size = state.integer("sdr_size", 2, MAX_SDR_SIZE)
        self._table = state.tensor("table", np.uint32, (slot_count(self._sdr_size), None))
        state.check(self.slot_size > 0, "a slot needs at least one cell")

    @property
    def sdr_size(self) -> int:
        """The number of bits in a code, ON or not."""
        return self._sdr_size

    @property
    def slot_size(self) -> int:
        """The number of cells that each pair of bits owns."""
        return self._table.shape[1]

    @property
    def nbytes(self) -> int:
        """The size of the table in bytes. Parts that were never written take no physical memory."""
        return self._table.nbytes

    @property
    def fill(self) -> float:
        """The share of cells that hold an id, from 0 to 1. Finding it reads the whole table."""

        def count() -> int:
            cells = self._table.ravel()
            counts = map_chunks(lambda a, b: np.count_nonzero(cells[a:b]), len(cells), SWEEP_CELL, self.n_threads)
            return int(sum(counts))

        return float(self._lock.read(count) / self._table.size)

    def __repr__(self) -> str:
        return f"SDRMap(sdr_size={self.sdr_size}, slot_size={self.slot_size})"

    def store(self, sdr_id_list: Any, sdr_list: Any) -> None:
        """Write each id under its code, in order. If any row is refused, nothing is stored.

        Parameters
        ----------
        sdr_id_list : array-like of shape (n_codes,)
            An id for each code: any int32 but -2**31.
        sdr_list : array-like of shape (n_codes, sdr_len), or codes in another form
            The ON bits of each code, in any order. A code needs at least two.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1, 2], [[3, 9, 27], [4, 16, 64, 128]])
        >>> memory.query([[16, 128]]).ids.tolist()
        [2]
        """
        self._write(sdr_id_list, sdr_list, remove=False)

    def remove(self, sdr_id_list: Any, sdr_list: Any) -> None:
        """Forget items, by clearing those cells of each code that still hold its id.

        Older ids that the item had overwritten do not come back.

        Parameters
        ----------
        sdr_id_list : array-like of shape (n_codes,)
            The ids to forget.
        sdr_list : array-like of shape (n_codes, sdr_len), or codes in another form
            The code under which each id was stored.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1], [[3, 9, 27]])
        >>> memory.remove([1], [[3, 9, 27]])
        >>> memory.query([[3, 9, 27]]).found.tolist()
        [False]
        """
        self._write(sdr_id_list, sdr_list, remove=True)

    @reads
    def query(self, sdr_list: Any, max_ids: int = 4, min_hits: int = 1) -> Matches:
        """Recall the ids that have the most hits for each cue.

        Parameters
        ----------
        sdr_list : array-like of shape (n_cues, cue_len), or codes in another form
            The ON bits of each cue. A cue may have any length, but only its pairs of bits can find anything.
        max_ids : int, default 4
            The most ids to give for one cue.
        min_hits : int, default 1
            Leave out ids with fewer hits. A cue that shares m bits with a code gives its id up to m (m - 1) / 2.

        Returns
        -------
        Matches
            One `(ids, hits)` row for each cue. More hits come first, and among equals the smaller id.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1, 2], [[3, 9, 27, 81], [3, 9, 64, 128]])
        >>> memory.query([[3, 9, 27], [5, 6, 7]], max_ids=1)
        <Matches of 2 rows: {1: 3}, {}>
        """
        max_ids = min(check_int("max_ids", max_ids, 1), ALL_IDS)
        min_hits = min(check_int("min_hits", min_hits, 1), ALL_IDS)
        return self._query(sdr_list, max_ids, min_hits, self.n_threads)

    def queryExtended(self, sdr_list: Any, min_hits: int = 4) -> Matches:
        """Recall every id that has enough hits. This method is named both `queryExtended` and `query_extended`.

        Parameters
        ----------
        sdr_list : array-like of shape (n_cues, cue_len), or codes in another form
            The ON bits of each cue. A cue may have any length, but only its pairs of bits can find anything.
        min_hits : int, default 4
            The fewest hits that an id needs.

        Returns
        -------
        Matches
            One `(ids, hits)` row for each cue. More hits come first, and among equals the smaller id.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1, 2], [[3, 9, 27, 81], [3, 9, 64, 128]])
        >>> memory.query_extended([[3, 9, 27, 81]], min_hits=4)
        <Matches of 1 rows: {1: 6}>
        """
        return self.query(sdr_list, ALL_IDS, min_hits)

    query_extended = queryExtended

    def merge(self, other: "SDRMap") -> None:
        """Take in another map's items, as if they had been stored after this map's own.

        Parameters
        ----------
        other : SDRMap
            A map with the same `sdr_size` and `slot_size`. It is not changed.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory, other = SDRMap(256, 8), SDRMap(256, 8)
        >>> other.store([5], [[3, 9, 27]])
        >>> memory.merge(other)
        >>> memory.query([[3, 9]]).ids.tolist()
        [5]
        """
        if not isinstance(other, SDRMap):
            raise TypeError(f"can only merge an SDRMap, not {type(other).__name__}")
        if other._table.shape != self._table.shape:
            raise ValueError(f"cannot merge {other!r} into {self!r}: sdr_size and slot_size must be the same")
        # Locks are taken in one order, so a.merge(b) beside b.merge(a) cannot deadlock.
        if id(other) < id(self):
            while_unchanged([other], lambda: self._overlay(other))
        else:
            self._overlay(other)

    @writes
    def _overlay(self, other: "SDRMap") -> None:
        def overlay() -> None:
            cells, newer = self._table.ravel(), other._table.ravel()
            map_chunks(lambda a, b: table.overlay(cells[a:b], newer[a:b]), len(cells), SWEEP_CELL, self.n_threads)

        while_unchanged([other], overlay)

    @writes
    def clear(self) -> None:
        """Forget everything. The table keeps its size.

        Examples
        --------
        >>> from sdrml import SDRMap
        >>> memory = SDRMap(256, 8)
        >>> memory.store([1], [[3, 9, 27]])
        >>> memory.clear()
        >>> memory.fill
        0.0
        """
        cells = self._table.ravel()
        map_chunks(lambda a, b: cells[a:b].fill(0), len(cells), SWEEP_CELL, self.n_threads)

    def _query(
        self, sdr_list: Any, max_ids: int, min_hits: int, n_threads: int | None, n_ordered: int = ALL_IDS
    ) -> Matches:
        cues = as_codes(sdr_list, self._sdr_size)

        def chunk(start: int, stop: int) -> Matches:
            ends, found = recall.query(
                self._table, cues.bits, cues.offsets[start : stop + 1], max_ids, min_hits, n_ordered
            )
            return Matches(ends, found[0], found[1])

        if cues.n_codes < 2:
            return chunk(0, cues.n_codes)
        cue_cost = cues.mean_pairs * (costs.FETCH_SLOT + self.slot_size * costs.COUNT_CELL)
        return Matches.concatenate(map_chunks(chunk, cues.n_codes, cue_cost, n_threads))

    @writes
    def _write(self, sdr_id_list: Any, sdr_list: Any, remove: bool) -> None:
        codes = as_codes(sdr_list, self._sdr_size, min_len=2)
        ids = as_ids(sdr_id_list, codes.n_codes)
        for some in slices(len(ids), codes.mean_pairs * BULK_WRITE):
            self._write_round(ids[some], codes if len(ids) == 1 else codes.part(some), remove)

    def _write_round(self, ids: np.ndarray, codes: Codes, remove: bool) -> None:
        work = len(codes.bits) ** 2 / len(ids) * costs.WRITE_CELL  # sdr_len squared per code, which errs high
        if work < 2 * MIN_CHUNK_WORK:
            table.write(self._table, self._sdr_size, ids, codes.bits, codes.offsets, remove, 0, 1)
            return
        n_parts = min(thread_count(self.n_threads), int(work / MIN_CHUNK_WORK))

        def parts(start: int, stop: int) -> None:
            for part in range(start, stop):
                table.write(self._table, self._sdr_size, ids, codes.bits, codes.offsets, remove, part, n_parts)

        with uninterrupted():  # or a code would be left with only some parts' slots written
            map_chunks(parts, n_parts, work / n_parts, n_parts)
