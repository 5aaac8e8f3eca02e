"""Decide a round of `deduplicate` as if its items came one by one, although the shards worked side by side.

Each shard de-duplicates its own items of the round, without knowing of the others', and stores those that are left
for now: its *candidates*. It then searches for all other items. A match with a key from before the round is *firm*.
A match with an earlier candidate is a *link*, which counts only if that candidate is kept. The referee takes all
shards' matches, and goes through the items in order:

    item  shard  matches   the shard says        the referee says
    a     0      b         candidate             kept
    b     1      a, c      candidate, link to a  duplicate of a, so shard 1 forgets it
    c     1      b, d      link to b             kept after all, since b is not: it is *revived*
    d     0      c         candidate             duplicate of c, which only the referee's own search can show

So the referee compares only the few items that no shard has stored, and yet may be kept.
"""

from typing import Any

import numpy as np

from sdrml.distributed.parts import Form, Part, Span
from sdrml.distributed.sharding import tie_order
from sdrml.memory.matches import Neighbours
from sdrml.neighbours.index import all_matches

WINDOW = 2048  # items that are decided together; at worst they are all compared with each other
# In a repeated call, a key that comes later in it is the match only if nothing else is, as in the first run.
LATE_PENALTY = np.float32(4)

Links = tuple[np.ndarray, np.ndarray, np.ndarray]  # positions of items, of their earlier matches, and similarities


class Proposal:
    """What one shard says of a round. Items are named by their int32 positions in it."""

    def __init__(self, candidates: np.ndarray, staying: np.ndarray) -> None:
        self.candidates = candidates
        self.staying = staying  # the items that an earlier call has kept, under the same key
        self.firm: list[tuple[np.ndarray, ...]] = []  # positions, keys, similarities, and those less any LATE_PENALTY
        self.links: list[Links] = []


def judge(part: Part, span: Span, form: Form, least: float, *proposals: Proposal) -> Neighbours:
    """For each item of the round, the key that it duplicates, or an empty row if it is kept."""
    items = part.cut(span)
    nothing = np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.float32), np.zeros(0, np.float32)
    positions, keys, similarities, ranks = _joined([nothing, *(firm for each in proposals for firm in each.firm)])
    referee = _Referee(items.batch, form, least, proposals, positions)
    linked, sources, link_similarities = referee.decide()

    positions, keys = np.concatenate([positions, linked]), np.concatenate([keys, items.keys[sources]])
    similarities, ranks = np.concatenate([similarities, link_similarities]), np.concatenate([ranks, link_similarities])
    ages = np.concatenate([np.full(len(positions) - len(linked), -1), sources])  # of equal matches the oldest wins
    order = np.lexsort((tie_order(keys), ages, -ranks, positions))
    best = order[np.diff(positions[order], prepend=-1) > 0]
    best = best[~referee.is_staying[positions[best]]]
    counts = np.bincount(positions[best], minlength=len(items))
    return Neighbours(np.concatenate([[0], np.cumsum(counts)]), keys[best], similarities[best])


class _Referee:
    def __init__(self, batch: Any, form: Form, least: float, proposals: Any, firmly_matched: np.ndarray) -> None:
        assert form.holdings is not None
        self.batch, self.index, self.least = batch, form.holdings.index, least
        self.is_staying, self.is_candidate = np.zeros((2, len(batch)), bool)
        for proposal in proposals:
            self.is_staying[proposal.staying] = self.is_candidate[proposal.candidates] = True
        self.is_new = ~self.is_staying  # kept and not held before; final for the windows that are done
        self.is_new[firmly_matched] = False
        self.links = _sorted([_no_links(), *(links for proposal in proposals for links in proposal.links)])

    def decide(self) -> Links:
        """The links to the items that are kept."""
        found, revived = [], np.zeros(0, np.int32)
        for start in range(0, len(self.batch), WINDOW):
            window = np.arange(start, min(start + WINDOW, len(self.batch)), dtype=np.int32)
            first, stop = np.searchsorted(self.links[0], [start, start + WINDOW])
            positions, sources, similarities = (column[first:stop] for column in self.links)
            self.is_new[positions[(sources < start) & self.is_new[sources]]] = False
            doubtful = window[self.is_new[window] & ~self.is_candidate[window]]
            searched = self._search(np.concatenate([revived, doubtful]), window)
            found.append(_sorted([(positions, sources, similarities), searched]))
            self._drop_in_order(*found[-1][:2])
            revived = np.concatenate([revived, doubtful[self.is_new[doubtful]]])
        positions, sources, similarities = _joined(found)
        counts = self.is_new[sources]
        return positions[counts], sources[counts], similarities[counts]

    def _search(self, sources: np.ndarray, window: np.ndarray) -> Links:
        """All links from the items of a window to these."""
        if not len(sources):
            return _no_links()
        among = self.batch.take(window)

        def search(queries: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
            return self.index.search_among(among, queries, k, self.least, 1)

        found = all_matches(search, self.batch.take(sources), len(window))
        positions, sources = window[found.rows], sources[found.queries]
        is_earlier = sources < positions
        return positions[is_earlier], sources[is_earlier], found.similarities[is_earlier]

    def _drop_in_order(self, positions: np.ndarray, sources: np.ndarray) -> None:
        """Drop each item that has a link to a kept one. The links are sorted, so each source is final by its turn."""
        is_open = self.is_new[positions] & self.is_new[sources]
        is_new = self.is_new.data
        for position, source in zip(positions[is_open].tolist(), sources[is_open].tolist(), strict=True):
            if is_new[source]:
                is_new[position] = False


def _no_links() -> Links:
    return np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32)


def _joined(parts: list[Any]) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _sorted(parts: list[Links]) -> Links:
    positions, sources, similarities = _joined(parts)
    order = np.argsort(positions, kind="stable")
    return positions[order], sources[order], similarities[order]
