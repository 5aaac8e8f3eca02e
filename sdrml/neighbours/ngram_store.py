"""The sets of n-gram hashes of texts, in numbered rows. A batch of texts is a small store too."""

from itertools import accumulate
from typing import Any, Self

import numpy as np

from sdrml._core.threads import map_chunks
from sdrml.neighbours.pages import RaggedRows, first_rows
from sdrml.neighbours.row_store import RowStore
from sdrml.storage.state import State
from sdrml_ext.ngram_sets import SUMMARY_WORDS, Sets, write_sets

HASH_COST = 8  # nanoseconds to sort a hash into its set, and to take it into the summary

Hashes = tuple[np.ndarray, np.ndarray]  # the uint64 hashes of some texts end to end, and how many each text has


class NgramStore(RowStore):
    """A row is a summary of SUMMARY_WORDS, and then two words for each of its hashes, which ascend."""

    rows: RaggedRows
    kernel: Sets

    @classmethod
    def of(cls, parts: list[Hashes], multipliers: np.ndarray, n_threads: int | None) -> Self:
        """A row for each text of the parts, whose hashes may repeat and come in any order. They are overwritten."""
        counts = [part_counts for _, part_counts in parts]
        rows = RaggedRows.with_lengths(SUMMARY_WORDS + 2 * np.concatenate(counts))
        starts = [0, *accumulate(map(len, counts))]

        def write(first: int, last: int) -> None:
            for part in range(first, last):
                write_sets(*parts[part], multipliers, rows.pages, rows.spans, starts[part])

        map_chunks(write, len(parts), HASH_COST * sum(len(hashes) for hashes, _ in parts) / len(parts), n_threads)
        return cls(rows)

    @classmethod
    def from_state(cls, state: State) -> Self:
        rows = RaggedRows.from_state(state)
        is_whole = (rows.lengths == 0) | (rows.lengths > SUMMARY_WORDS)
        state.check(is_whole.all() and not (rows.spans % 2).any(), "a row must be empty, or a summary and whole hashes")
        return cls(rows)

    def state(self) -> dict[str, Any]:
        return self.rows.state()

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.rows.take(rows))

    def hashes(self) -> Hashes:
        """The hashes of all rows, none of which may be empty."""
        packed = self.rows.take(first_rows(len(self)))
        counts = (packed.lengths - SUMMARY_WORDS) // 2
        runs = np.column_stack([np.full_like(counts, SUMMARY_WORDS // 2), counts]).ravel()
        is_hash = np.repeat(np.tile([False, True], len(counts)), runs)
        return np.concatenate(packed.arrays).view(np.uint64)[is_hash], counts

    def _new_kernel(self) -> Sets:
        return Sets(self.rows.pages, self.rows.spans, self.rows.n_rows)
