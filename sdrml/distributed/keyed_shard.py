"""One shard of a keyed memory, on its worker: a local memory, and its side of a round of `deduplicate`.

`referee.py` describes a round.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sdrml.distributed import residence
from sdrml.distributed.parts import Form, Part, Round, Span
from sdrml.distributed.referee import LATE_PENALTY, Proposal
from sdrml.memory.matches import Neighbours
from sdrml.neighbours.deduplication import Deduplication
from sdrml.neighbours.holdings import UNLIMITED, Holdings
from sdrml.neighbours.index import RESULT_CELLS
from sdrml.neighbours.keys import Key
from sdrml.neighbours.pages import first_rows
from sdrml.storage import load

FIRST_MATCHES = 4  # per item; one that needs more is searched again
STORED_AT_ONCE = 8192
ROUNDS_IN_FLIGHT = 2  # one that is running, and one that waits for its verdicts


class KeyedShard:
    """The items whose keys belong to shard `number`. It keeps to `quota` keys; its memory has no limit."""

    n_threads: int | None = None

    def __init__(self, number: int, form: Form, file: Path | None, quota: int) -> None:
        memory = form.emptied().memory if file is None else load(file)
        if type(memory) is not type(form.memory):
            raise ValueError(f"{file} holds {memory!r}, which is not a shard of this memory")
        self.number, self.form, self.quota = number, Form(memory), quota
        self._call: _Call | None = None

    @property
    def holdings(self) -> Holdings:
        assert self.form.holdings is not None
        return self.form.holdings

    def save(self, file: Path) -> None:
        self.form.memory.save(file)

    def ask(self, name: str, *arguments: Any) -> Any:
        """A property of the memory, or the result of one of its methods."""
        self.form.memory.n_threads = self.n_threads
        member = getattr(self.form.memory, name)
        return member(*arguments) if callable(member) else member

    def empty_form(self) -> Form:
        return self.form.emptied()

    def take_form(self, form: Form) -> None:
        """Hold items like those that have settled `form`, unless there are some already."""
        if not len(self.form.memory):
            self.form = form.emptied()

    def resize(self, quota: int) -> list[Key]:
        self.quota = quota
        evicted: list[Key] = self.ask("resize", quota)
        self.ask("resize", None)
        return evicted

    def still_out(self, evicted: "Keys") -> list[Key]:
        """Those of its evicted keys that did not come back."""
        return [key for key in dict.fromkeys(evicted.keys) if key not in self.form.memory]

    def holds(self, keys: "Keys") -> bool:
        return all(key in self.form.memory for key in keys.keys)

    def remove(self, keys: "Keys") -> int:
        return self.form.memory.remove(keys.keys)

    def check_row_numbers(self, part: Part, span: Span) -> None:
        """Refuse to replace an item under a key that the caller has not chosen."""
        if part.keys is None:
            items = part.cut(span)
            own = items.positions_of(self.number)
            self._check_keys(items, own, items.keys[own].tolist())

    def add(self, part: Part, span: Span) -> list[Key]:
        items = part.cut(span)
        own = items.positions_of(self.number)
        self._check_room(part, len(own))
        return self._store(items.keys[own], items.batch, own, self.quota)

    def search(self, part: Part, span: Span, k: int | None, least: float) -> Neighbours:
        batch = part.cut(span).batch
        step = RESULT_CELLS // min(k or 1, self.holdings.rows.n_held + 1) + 1
        recall, batches = self.form.memory.recall, _in_steps(batch, step)
        return Neighbours.concatenate([self.holdings.search(b, k, least, recall, self.n_threads) for b in batches])

    # The steps of `deduplicate`. Each may be run again, if a shard moves meanwhile.

    def begin(self, token: int) -> int:
        """Start the call with this token. Returns how many keys are held."""
        if self._call is not None and not self._call.is_finished:
            self.abandon(self._call.token)
        self._call = _Call(token, len(self.form.memory))
        return len(self.form.memory)

    def note_held_keys(self, part: Part, span: Span) -> bool:
        """Before the first round: note where the keys that are already held first come. Returns whether any does."""
        assert self._call is not None
        items = part.cut(span)
        own = items.positions_of(self.number)
        held = own[self.holdings.keys.rows_of(items.keys[own].tolist()) >= 0]
        for key, row in zip(items.keys[held].tolist(), items.rows[held].tolist(), strict=True):
            self._call.first_rows.setdefault(key, row)
        return len(held) > 0

    def propose(self, part: Part, span: Span, least: float, is_repeat: bool, last: Neighbours | None) -> Proposal:
        """Settle the last round, store this one's own candidates for now, and give every item's matches here."""
        assert self._call is not None and not self._call.is_finished
        proposals, place = self._call.proposals, (span.first_row, span.start)
        if place not in proposals:
            self._settle(last)
            proposals[place] = self._propose(self._call, part, span, least, is_repeat)
            if len(proposals) > ROUNDS_IN_FLIGHT:
                del proposals[min(proposals)]
        return proposals[place]

    def finish(self, last: Neighbours | None) -> list[Key]:
        """End the call. Returns the keys that it pushed out."""
        assert self._call is not None
        self._settle(last)
        self._call.finish()
        return self.still_out(Keys(self._call.evicted))

    def abandon(self, token: int) -> None:
        """Forget the keys that a call has stored, which are the newest. It may have failed only on another shard."""
        if self._call is not None and self._call.token == token:
            n_older = max(self._call.n_keys_before - len(self._call.evicted), 0)
            self.form.memory.remove(self.form.memory.keys()[n_older:])
            self._call = None

    def _propose(self, call: "_Call", part: Part, span: Span, least: float, is_repeat: bool) -> Proposal:
        items = part.cut(span)
        recall = max(self.form.memory.recall, self.holdings.index.repeat_recall if is_repeat else 0)
        own = items.positions_of(self.number)
        self._check_room(part, len(own))
        own_keys = items.keys[own].tolist()
        is_held = self._check_keys(items, own, own_keys)
        if not items.is_numbered:
            call.check_earlier_rounds(items, own, own_keys, is_held)
        held = own[is_held]
        first_rows_of_held = [call.first_rows.get(key, -1) for key in items.keys[held].tolist()]
        staying = held[np.array(first_rows_of_held, np.int64) == items.rows[held]]

        fresh = own[~is_held]
        local = _Candidates(
            self.holdings, items.keys[fresh].tolist(), (items.batch, fresh), least, recall, self.n_threads
        )
        is_dropped = local.run(UNLIMITED, STORED_AT_ONCE).found
        candidates, dropped = fresh[~is_dropped], fresh[is_dropped]
        call.trial = _Trial(items, candidates, dropped)

        proposal = Proposal(candidates, staying)
        queries = np.delete(first_rows(len(items)), np.concatenate([candidates, staying]))
        position_of = dict(zip(items.keys[candidates].tolist(), candidates.tolist(), strict=True))
        for k in (FIRST_MATCHES, None):
            if len(queries):
                found = self.holdings.search(items.batch.take(queries), k, least, recall, self.n_threads)
                queries = self._enter(proposal, found, queries, k, items, position_of)
        return proposal

    def _settle(self, verdicts: Neighbours | None) -> None:
        """Hold just those own items of the open round that the referee kept."""
        assert self._call is not None
        call, trial = self._call, self._call.trial
        if trial is None or verdicts is None:
            return
        is_kept = ~verdicts.found
        self.holdings.remove(trial.keys[trial.candidates[~is_kept[trial.candidates]]].tolist())
        revived = np.flatnonzero(is_kept[trial.dropped]).astype(np.int32)
        self._store(trial.keys[trial.dropped[revived]], trial.dropped_items.batch, revived, UNLIMITED)
        evicted = self.holdings.keys.oldest_keys(max(len(self.holdings.keys) - self.quota, 0))
        self.holdings.remove(evicted)
        call.evicted += evicted
        call.trial = None

    def _check_keys(self, items: Round, own: np.ndarray, own_keys: list[Key]) -> np.ndarray:
        """Refuse a key that is held with other content, or comes twice with two. Returns which own keys are held."""
        index, rows = self.holdings.index, self.holdings.keys.rows_of(own_keys)
        is_held = rows >= 0
        if is_held.any():
            differs = index.similarities(rows[is_held], items.batch, own[is_held]) < index.same
            if differs.any():
                items.refuse_key(own[is_held][differs.argmax()], "is already held with other content")
        if len(set(own_keys)) < len(own_keys):
            first_place: dict[Key, int] = {}
            for place, key in enumerate(own_keys):
                if (first := first_place.setdefault(key, place)) != place:
                    earlier, later = (items.batch.take(own[i : i + 1]) for i in (first, place))
                    if index.search_among(earlier, later, 1, index.same, 1)[0][0, 0] < 0:
                        fault = f"also stands at position {items.rows[own[first]]} with other content"
                        items.refuse_key(own[place], fault)
        return is_held

    def _enter(
        self,
        proposal: Proposal,
        found: Neighbours,
        queries: np.ndarray,
        k: int | None,
        items: Round,
        position_of: dict[Key, int],
    ) -> np.ndarray:
        """Put the matches of some items into the proposal. Returns the items whose k matches may not be enough."""
        assert self._call is not None
        keys, positions = found.keys.tolist(), np.repeat(queries, found.counts)
        sources = np.array([position_of.get(key, -1) for key in keys], np.int32)
        is_firm, is_late = sources < 0, np.zeros(len(keys), bool)
        if self._call.first_rows:
            is_late = np.array([self._call.first_rows.get(key, -1) for key in keys], np.int64) > items.rows[positions]
        is_open = np.zeros(len(items), bool)
        if k is not None:
            is_open[queries[found.counts == k]] = True
            is_open[positions[is_firm & ~is_late]] = False  # the matches that were cut off are worse than this one
        firm = is_firm & ~is_open[positions]
        ranks = found.similarities - LATE_PENALTY * is_late
        proposal.firm.append((positions[firm], found.keys[firm], found.similarities[firm], ranks[firm]))
        linked = ~is_firm & ~is_open[positions] & (sources < positions)
        proposal.links.append((positions[linked], sources[linked], found.similarities[linked]))
        return np.flatnonzero(is_open).astype(np.int32)

    def _store(self, keys: np.ndarray, batch: Any, positions: np.ndarray, capacity: int) -> list[Key]:
        evicted = []
        for start in range(0, len(keys), STORED_AT_ONCE):
            some = slice(start, start + STORED_AT_ONCE)
            evicted += self.holdings.store(keys[some].tolist(), batch.take(positions[some]), capacity, self.n_threads)
        return evicted

    def _check_room(self, part: Part, n_items: int) -> None:
        n_more = min(n_items, self.quota - len(self.holdings.keys))
        if n_more > 0:
            residence.check_room(n_more * part.__sizeof__() // len(part), may_spill=True)


class Keys:
    """A list of keys for a task. Dask would look through a bare list, and take a string for the name of a task."""

    def __init__(self, keys: list[Any]) -> None:
        self.keys = keys


class _Trial:
    """A round that is not settled yet: the positions of the shard's own items that it has stored, and dropped."""

    def __init__(self, items: Round, candidates: np.ndarray, dropped: np.ndarray) -> None:
        self.keys, self.candidates, self.dropped = items.keys, candidates, dropped
        batch = items.batch.take(dropped) if len(dropped) else None
        self.dropped_items = Part(batch, None, dropped, len(items), 1)  # a part can move with its shard


class _Call:
    """What a shard remembers during one call of `deduplicate`."""

    def __init__(self, token: int, n_keys_before: int) -> None:
        self.token, self.n_keys_before, self.is_finished = token, n_keys_before, False
        self.first_rows: dict[Key, int] = {}  # the call's keys that were already held, and where each first comes
        self.evicted: list[Key] = []
        self.proposals: dict[tuple[int, int], Proposal] = {}  # the latest, which are asked for again if a shard moves
        self.trial: _Trial | None = None
        self._fingerprints: dict[Key, int] = {}  # of the item under each key of the call

    def finish(self) -> None:
        """Keep only what it takes to undo the call."""
        self.is_finished, self.first_rows, self.proposals, self._fingerprints = True, {}, {}, {}

    def check_earlier_rounds(self, items: Round, own: np.ndarray, own_keys: list[Key], is_held: np.ndarray) -> None:
        """Refuse a key that came before with other content, and is not held since that was dropped or pushed out."""
        fingerprints = items.batch.fingerprints()[own].tolist()
        known = self._fingerprints
        if not known.keys().isdisjoint(own_keys):
            for place in np.flatnonzero(~is_held).tolist():
                if known.get(own_keys[place], fingerprints[place]) != fingerprints[place]:
                    items.refuse_key(own[place], "also stands at an earlier position with other content")
        known.update(zip(own_keys, fingerprints, strict=True))


class _Candidates(Deduplication):
    """A local de-duplication whose `items` are a Batch and some positions in it. Their keys are already checked."""

    def _read(self, start: int, stop: int) -> Any:
        batch, positions = self.items
        return batch.take(positions[start:stop])

    def _check_keys(self) -> None:
        pass


def _in_steps(batch: Any, step: int) -> Iterator[Any]:
    if len(batch) <= step:
        yield batch
        return
    for start in range(0, len(batch), step):
        yield batch.take(np.arange(start, min(start + step, len(batch)), dtype=np.int32))
