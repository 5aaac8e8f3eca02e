"""A table whose rows are sets of bits, which DyadicMemory and TriadicMemory share."""

from typing import NamedTuple, Self

import numpy as np

from sdrml._core import costs
from sdrml._core.buffers import aligned_zeros
from sdrml._core.checks import check_fits, check_int
from sdrml._core.threads import MIN_CHUNK_WORK, map_chunks, slices, thread_count, uninterrupted
from sdrml.memory.codes import Codes
from sdrml.storage.state import State
from sdrml_ext import bitrows
from sdrml_ext.bitrows import Cues

WORD_BITS = 32
LINE_WORDS = 16  # a row is a whole number of cache lines
WORD_COST = costs.WRITE_CELL / LINE_WORDS  # of fetching a word of a row that is not in the caches


class Lengths(NamedTuple):
    """The fewest and the most ON bits of the codes that were stored."""

    shortest: int = 0  # 0 until a code is stored
    longest: int = 1

    def after(self, codes: Codes) -> Self:
        if len(codes.offsets) == 2 and 0 < self.shortest <= len(codes.bits) <= self.longest:
            return self
        lengths = np.flatnonzero(np.bincount(codes.lengths)).tolist()
        if not lengths:
            return self
        return type(self)(min(self.shortest or lengths[0], lengths[0]), max(self.longest, lengths[-1]))

    def state(self, part: str) -> dict[str, int]:
        return {f"{part}_len": self.longest, f"{part}_min_len": self.shortest}

    @classmethod
    def from_state(cls, state: State, part: str, n_bits: int) -> Self:
        longest = state.integer(f"{part}_len", 1, n_bits)
        return cls(state.integer(f"{part}_min_len", 0, longest) if state.has(f"{part}_min_len") else longest, longest)


def words_per_row(n_bits: int) -> int:
    return -(-n_bits // (WORD_BITS * LINE_WORDS)) * LINE_WORDS


def empty_table(what: str, n_rows: int, n_bits: int) -> np.ndarray:
    """(n_rows, n_words) uint32 zeros. `what` names the table in the error if it is too large."""
    check_fits(what, n_rows * words_per_row(n_bits) * WORD_BITS // 8)
    return aligned_zeros((n_rows, words_per_row(n_bits)), np.uint32)


def restored_table(state: State, n_rows: int, n_bits: int) -> np.ndarray:
    """The entry `table` of a saved state."""
    table = state.tensor("table", np.uint32, (n_rows, words_per_row(n_bits)))
    first_spare_word, n_used_bits = divmod(n_bits, WORD_BITS)
    spare = np.bitwise_or.reduce(table[:, first_spare_word:], axis=0)
    spare[:1] >>= n_used_bits
    state.check(not spare.any(), f"a row of the table has a bit beyond its {n_bits}")
    return table


def cue_cost(table: np.ndarray, cues: Cues) -> float:
    """The rough time for which one cue reads or writes, as `costs` has times."""
    return (cues.most_rows + 1) * table.shape[1] * WORD_COST


def store(table: np.ndarray, cues: Cues, codes: Codes, n_threads: int | None) -> None:
    """Turn ON each code's bits in all rows of its cue. Ctrl-C leaves the first items stored, each of them whole."""
    cost = cue_cost(table, cues)
    if cues.n_cues * cost < 2 * MIN_CHUNK_WORK:
        bitrows.store(table, cues, codes, 0, cues.n_cues, 0, len(table))
        return
    n_parts = thread_count(n_threads)
    for some in slices(cues.n_cues, cost):

        def write_parts(first_part: int, stop_part: int, some: slice = some) -> None:
            """Each thread has rows of its own, so none needs a lock."""
            first_row, stop_row = (len(table) * part // n_parts for part in (first_part, stop_part))
            bitrows.store(table, cues, codes, some.start, some.stop, first_row, stop_row)

        with uninterrupted():
            map_chunks(write_parts, n_parts, (some.stop - some.start) * cost / n_parts, n_parts)


def recall(
    table: np.ndarray,
    cues: Cues,
    n_bits: int,
    lengths: Lengths,
    sdr_len: int | None,
    min_hits: int,
    n_threads: int | None,
) -> np.ndarray:
    """For each cue, the `sdr_len` bits that are ON in most of its rows, and in at least `min_hits` of them.

    With no `sdr_len`, each answer has one of the `lengths` that were stored.
    """
    min_hits = min(check_int("min_hits", min_hits, 1), cues.most_rows + 1)
    finds_length = sdr_len is None and 0 < lengths.shortest < lengths.longest
    width = lengths.longest if sdr_len is None else check_int("sdr_len", sdr_len, 1, n_bits)
    out = np.empty((cues.n_cues, width + finds_length), np.int32)
    hits = np.empty(out.shape, np.int64) if finds_length else None
    cost = cue_cost(table, cues)
    map_chunks(lambda a, b: bitrows.recall(table, cues, min_hits, out, a, b, hits), len(out), cost, n_threads)
    return out if hits is None else _above_widest_gap(out, hits, lengths.shortest)


def _above_widest_gap(bits: np.ndarray, hits: np.ndarray, shortest: int) -> np.ndarray:
    """Keep each row's strongest bits, down to where the hits drop most: from `shortest` of them to all but one.

    The true bits share the hits of the cue's right bits, and the false ones have only those of chance.
    """
    order = np.argsort(-hits, axis=1, kind="stable")
    drops = -np.diff(np.take_along_axis(hits, order, axis=1)[:, shortest - 1 :], axis=1)
    n_kept = bits.shape[1] - 1 - drops[:, ::-1].argmax(axis=1)  # of equal drops, the last
    strongest = np.take_along_axis(bits, order[:, :-1], axis=1)
    strongest[np.arange(strongest.shape[1]) >= n_kept[:, None]] = -1
    strongest.view(np.uint32).sort(axis=1)  # as unsigned numbers, -1 comes last
    return strongest


def share_on(table: np.ndarray, n_bits: int, n_threads: int | None) -> float:
    """The share of the table's bits that are ON."""
    row_cost = table.shape[1] * WORD_COST
    counts = map_chunks(lambda a, b: bitrows.count_on(table[a:b]), len(table), row_cost, n_threads)
    return sum(counts) / (len(table) * n_bits)
