"""What a keyed memory needs to know about its kind of item. It numbers the rows, and does all the locking."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from sdrml._core.checks import check_fits
from sdrml.neighbours.pages import first_rows

FIRST_WIDTH, WIDTH_GROWTH = 8, 16  # of the searches that `all_matches` makes
RESULT_CELLS = 1 << 22  # entries of one padded result
MATCH_BYTES = 100  # that a match takes on its way to the user

# For each query its best rows and their similarities, best first: int32 and float32 arrays of shape (n_queries, k),
# padded with row -1. Of equally similar rows the lower comes first.
Padded = tuple[np.ndarray, np.ndarray]


class Batch(Protocol):
    """Some items, in the form in which an index holds and compares them."""

    def __len__(self) -> int: ...

    def take(self, positions: np.ndarray, /) -> Self: ...

    def fingerprints(self) -> np.ndarray:
        """A uint64 hash of each item. Equal items have equal ones."""


class Index(ABC):
    """Items in numbered rows. Rows and positions are int32 arrays, and `held` is the bitmap of the rows in use."""

    same: float  # the similarity from which two items count as the same content
    batch_items = 1024  # the most that `match_earlier` is given
    # An item that was dropped once should be dropped again when its batch is repeated. The first run may have found its
    # match by luck, or inside the batch, so a call that looks like a repeat searches with at least this recall.
    repeat_recall = 1 - 1e-7

    @abstractmethod
    def __len__(self) -> int:
        """One more than the highest row that was ever used."""

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @abstractmethod
    def emptied(self) -> Self:
        """An index with the same settings and no items."""

    @abstractmethod
    def read(self, items: Any, start: int, stop: int, n_threads: int | None) -> Any:
        """A Batch of some of the user's items. An error names the first bad one among all of them."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> Any:
        """A Batch of the items in these rows."""

    @abstractmethod
    def put(self, rows: np.ndarray, batch: Any, positions: np.ndarray, n_threads: int | None) -> None:
        """Hold some items of a batch in these free, ascending rows."""

    @abstractmethod
    def clear(self, rows: np.ndarray) -> None:
        """Wipe these ascending rows."""

    @abstractmethod
    def similarities(self, rows: np.ndarray, batch: Any, positions: np.ndarray) -> np.ndarray:
        """The exact similarity of each row with the corresponding item of a batch."""

    @abstractmethod
    def search(
        self, held: np.ndarray, queries: Any, k: int, least: float, recall: float, n_threads: int | None
    ) -> Padded:
        """The k best rows with a similarity of at least `least`. Each is found with a chance of at least `recall`."""

    @abstractmethod
    def search_among(self, items: Any, queries: Any, k: int, least: float, n_threads: int | None) -> Padded:
        """The same among the items of a batch, and exactly."""

    @abstractmethod
    def probes(self, rows: np.ndarray, others: np.ndarray, similarity: float, rng: np.random.Generator) -> Any:
        """A Batch with a changed copy of each row that only just has this similarity. `others` may lend the changes."""

    def match_earlier(
        self, batch: Any, is_new: np.ndarray, to_beat: np.ndarray, least: float, recall: float, n_threads: int | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Match each item in turn with the best earlier one that is new and found no match itself.

        A match counts if it reaches `least` and is above the item's entry in `to_beat`. Returns each item's match as a
        position or -1, and `to_beat` with the similarities of those matches. This way compares all pairs.
        """
        unmatched = np.flatnonzero(is_new).astype(np.int32)
        among = batch if len(unmatched) == len(batch) else batch.take(unmatched)
        found = all_matches(lambda some, k: self.search_among(among, some, k, least, n_threads), batch, len(unmatched))
        items, sources = found.queries, unmatched[found.rows]
        useful = (sources < items) & (found.similarities > to_beat[items])
        items, sources, similarities = items[useful], sources[useful], found.similarities[useful]
        is_kept, matches, best_similarities = is_new.copy(), np.full(len(batch), -1, np.int32), to_beat.copy()
        for first, stop in pairwise([*np.flatnonzero(np.diff(items, prepend=-1)).tolist(), len(items)]):
            item, best = items[first], first + is_kept[sources[first:stop]].argmax()
            if is_kept[sources[best]]:
                is_kept[item], matches[item], best_similarities[item] = False, sources[best], similarities[best]
        return matches, best_similarities


class Found(NamedTuple):
    """Query i has rows[ends[i]:ends[i + 1]], best first."""

    ends: np.ndarray
    rows: np.ndarray
    similarities: np.ndarray

    @property
    def queries(self) -> np.ndarray:
        """The query of each entry."""
        return np.repeat(first_rows(len(self.ends) - 1), np.diff(self.ends))


def all_matches(search: Callable[[Any, int], Padded], queries: Batch, n_rows: int) -> Found:
    """Every match among `n_rows`, from `search(queries, k)`: a query whose row is full is asked again for more."""
    pending, k, n_matches = first_rows(len(queries)), FIRST_WIDTH, 0
    parts = [(pending[:0], pending[:0], np.zeros(0, np.float32))]
    while len(pending):
        k, unfinished = min(k, n_rows + 1), []
        for some in np.array_split(pending, min(len(pending) * k // RESULT_CELLS + 1, len(pending))):
            rows, similarities = search(queries if len(some) == len(queries) else queries.take(some), k)
            is_full = rows[:, -1] >= 0
            unfinished.append(some[is_full])
            position, rank = np.nonzero((rows >= 0) & ~is_full[:, None])
            parts.append((some[position], rows[position, rank], similarities[position, rank]))
            n_matches += len(position)
            check_fits(f"a result of {n_matches:,} matches or more", n_matches * MATCH_BYTES)
        pending, k = np.concatenate(unfinished), k * WIDTH_GROWTH
    query_of, rows, similarities = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(query_of, kind="stable")
    ends = np.concatenate([[0], np.cumsum(np.bincount(query_of, minlength=len(queries)))]).astype(np.int64)
    return Found(ends, rows[order], similarities[order])
