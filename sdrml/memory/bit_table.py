"""A table whose rows are sets of bits, which DyadicMemory and TriadicMemory share."""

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
    table: np.ndarray, cues: Cues, n_bits: int, sdr_len: int, min_hits: int, n_threads: int | None
) -> np.ndarray:
    """For each cue, the `sdr_len` bits that are ON in most of its rows, and in at least `min_hits` of them."""
    out = np.empty((cues.n_cues, check_int("sdr_len", sdr_len, 1, n_bits)), np.int32)
    min_hits = min(check_int("min_hits", min_hits, 1), cues.most_rows + 1)
    map_chunks(
        lambda a, b: bitrows.recall(table, cues, min_hits, out, a, b), len(out), cue_cost(table, cues), n_threads
    )
    return out


def longest(codes: Codes) -> int:
    """The most ON bits that one of these codes has."""
    return len(codes.bits) if codes.n_codes == 1 else int(codes.lengths.max(initial=0))


def share_on(table: np.ndarray, n_bits: int, n_threads: int | None) -> float:
    """The share of the table's bits that are ON."""
    row_cost = table.shape[1] * WORD_COST
    counts = map_chunks(lambda a, b: bitrows.count_on(table[a:b]), len(table), row_cost, n_threads)
    return sum(counts) / (len(table) * n_bits)
