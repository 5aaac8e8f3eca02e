"""Keep the items that are new, as if they came one by one, but a batch at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrml._core.checks import RowError
from sdrml.memory.matches import Neighbours
from sdrml.neighbours.holdings import Holdings
from sdrml.neighbours.index import Batch
from sdrml.neighbours.keys import Key
from sdrml.neighbours.pages import first_rows

CHECKED_AT_ONCE = 1024  # items whose keys are already held


class Duplicates(Neighbours):
    """What `deduplicate` returns: for each item the key that it duplicates, or an empty row if it was kept.

    Attributes
    ----------
    evicted : list of int or str
        The keys that were pushed out to make room, oldest first.

    Examples
    --------
    >>> from sdrml import VectorMemory
    >>> result = VectorMemory(capacity=1).deduplicate(["a", "b", "c"], [[1, 0], [2, 0], [0, 1]])
    >>> result.found.tolist(), result.keys.tolist(), result.evicted
    ([False, True, False], ['a'], ['a'])
    """

    __slots__ = ("evicted",)
    evicted: list[Key]


@dataclass
class Verdicts:
    """What a batch comes to, as long as no key is evicted meanwhile. Each array has an entry per item."""

    is_new: np.ndarray
    is_duplicate: np.ndarray  # an item that is neither was kept by an earlier call, under the same key
    relied_on: np.ndarray  # objects: a duplicate's match, or else the item's own key
    similarities: np.ndarray


class Deduplication:
    """One call of `deduplicate`. Making it checks the keys, and changes nothing."""

    def __init__(
        self, holdings: Holdings, keys: list[Key], items: Any, least: float, recall: float, n_threads: int | None
    ) -> None:
        self.holdings, self.keys, self.items, self.least, self.n_threads = holdings, keys, items, least, n_threads
        self.kept_before: dict[Key, int] = {}  # the keys that are already held, and where each first comes
        self._check_keys()
        self.recall = max(recall, holdings.index.repeat_recall) if self.kept_before else recall

    def run(self, capacity: int, batch_items: int) -> Duplicates:
        n_items, evicted = len(self.keys), []
        is_duplicate, matches = np.zeros(n_items, bool), np.empty(n_items, object)
        similarities = np.empty(n_items, np.float32)
        start = 0
        step = batch_items = min(batch_items, self.holdings.index.batch_items)
        while start < n_items:
            batch = self._read(start, min(start + step, n_items))
            verdicts = self._judge(batch, start)
            n_done = self._count_unaffected(verdicts, capacity)
            new = np.flatnonzero(verdicts.is_new[:n_done]).astype(np.int32)
            if len(new):
                kept = batch if len(new) == len(batch) else batch.take(new)
                evicted += self.holdings.store(verdicts.relied_on[new].tolist(), kept, capacity, self.n_threads)
            done = slice(start, start + n_done)
            is_duplicate[done], matches[done] = verdicts.is_duplicate[:n_done], verdicts.relied_on[:n_done]
            similarities[done] = verdicts.similarities[:n_done]
            start, step = done.stop, min(2 * n_done, batch_items)
        ends = np.concatenate([[0], np.cumsum(is_duplicate)]).astype(np.int64)
        keys = matches[is_duplicate].astype(np.int64 if self.holdings.keys.all_int64 else object)
        result = Duplicates(ends, keys, similarities[is_duplicate])
        result.evicted = evicted
        return result

    def _read(self, start: int, stop: int) -> Any:
        return self.holdings.index.read(self.items, start, stop, self.n_threads)

    def _check_keys(self) -> None:
        """Refuse a key that is held with other content, or that comes twice with different contents."""
        rows = self.holdings.keys.rows_of(self.keys)
        held = np.flatnonzero(rows >= 0)
        for start in (CHECKED_AT_ONCE * np.flatnonzero(np.bincount(held // CHECKED_AT_ONCE))).tolist():
            batch = self._read(start, min(start + CHECKED_AT_ONCE, len(rows)))
            own = np.flatnonzero(rows[start : start + CHECKED_AT_ONCE] >= 0).astype(np.int32)
            differs = self.holdings.index.similarities(rows[start + own], batch, own) < self.holdings.index.same
            if differs.any():
                self._refuse(start + own[differs.argmax()], "is already held with other content")
        self.kept_before = {self.keys[position]: position for position in held[::-1].tolist()}
        if len(set(self.keys)) < len(self.keys):
            self._check_repeated_keys()

    def _check_repeated_keys(self) -> None:
        index, first_position = self.holdings.index, dict[Key, int]()
        for position, key in enumerate(self.keys):
            if (first := first_position.setdefault(key, position)) != position:
                earlier, later = self._read(first, first + 1), self._read(position, position + 1)
                if index.search_among(earlier, later, 1, index.same, 1)[0][0, 0] < 0:
                    self._refuse(position, f"also stands at position {first} with other content")

    def _refuse(self, position: int, fault: str) -> None:
        advice = "give each item a key of its own, or replace an item with add()"
        raise RowError("keys", position, f"is {self.keys[position]!r}, which {fault}; {advice}")

    def _judge(self, batch: Batch, start: int) -> Verdicts:
        keys = self.keys[start : start + len(batch)]
        found = self.holdings.search(batch, 1, self.least, self.recall, self.n_threads)
        is_duplicate, relied_on = found.found, np.fromiter(keys, object, len(keys))
        similarities = np.full(len(keys), -np.inf, np.float32)
        relied_on[is_duplicate], similarities[is_duplicate] = found.keys, found.similarities
        verdicts = Verdicts(~is_duplicate, is_duplicate, relied_on, similarities)
        if self.kept_before:
            self._allow_for_repeat(verdicts, batch, start)
        if verdicts.is_new[:-1].any():
            self._match_within(verdicts, batch, start)
        return verdicts

    def _allow_for_repeat(self, verdicts: Verdicts, batch: Batch, start: int) -> None:
        """Give the first run's result: a held key is kept, and a match that came before an item beats one after it."""
        matched_later = []
        for i, key in enumerate(self.keys[start : start + len(batch)]):
            if self.kept_before.get(key) == start + i and key in self.holdings.keys:
                verdicts.is_new[i] = verdicts.is_duplicate[i] = False
                verdicts.relied_on[i], verdicts.similarities[i] = key, np.inf
            elif verdicts.is_duplicate[i] and self.kept_before.get(verdicts.relied_on[i], -1) > start + i:
                matched_later.append(i)
        if not matched_later:
            return
        queries = batch.take(np.array(matched_later, np.int32))
        everything = self.holdings.search(queries, None, self.least, self.recall, self.n_threads)
        for i, (keys, similarities) in zip(matched_later, everything, strict=True):
            for key, similarity in zip(keys.tolist(), similarities, strict=True):
                if self.kept_before.get(key, -1) < start + i:
                    verdicts.relied_on[i], verdicts.similarities[i] = key, similarity
                    break

    def _match_within(self, verdicts: Verdicts, batch: Batch, start: int) -> None:
        """Match each item in turn with the best of the earlier ones that are kept, if that beats its held match."""
        to_beat = verdicts.similarities.copy()
        if self.kept_before:  # any earlier item beats a held key that comes later in this call
            to_beat[[self.kept_before.get(key, -1) > start + i for i, key in enumerate(verdicts.relied_on)]] = -np.inf
        sources, similarities = self.holdings.index.match_earlier(
            batch, verdicts.is_new, to_beat, self.least, self.recall, self.n_threads
        )
        matched = np.flatnonzero(sources >= 0)
        verdicts.is_new[matched], verdicts.is_duplicate[matched] = False, True
        verdicts.relied_on[matched] = verdicts.relied_on[sources[matched]]
        verdicts.similarities[matched] = similarities[matched]

    def _count_unaffected(self, verdicts: Verdicts, capacity: int) -> int:
        """How many items come before the first one whose key or match an earlier item of the batch pushes out."""
        n_new_before = np.cumsum(verdicts.is_new) - verdicts.is_new
        n_evicted_before = len(self.holdings.keys) + n_new_before - capacity
        if n_evicted_before[-1] <= 0:
            return len(n_new_before)
        in_line = self.holdings.keys.oldest_keys(n_evicted_before[-1]) + verdicts.relied_on[verdicts.is_new].tolist()
        place_in_line = dict(zip(in_line[: n_evicted_before[-1]], first_rows(len(in_line)).tolist(), strict=False))
        for i in np.flatnonzero(~verdicts.is_new).tolist():
            if place_in_line.get(verdicts.relied_on[i], np.inf) < n_evicted_before[i]:
                return int(i)
        return len(n_new_before)
