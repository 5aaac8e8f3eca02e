"""Gather what the report shows. A run looks only above its threshold, so the first records are searched again."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdrml.cli.cleaning.comparison import Comparison
from sdrml.cli.cleaning.job import Outcome
from sdrml.cli.cleaning.ledger import Ledger
from sdrml.neighbours.keyed_memory import KeyedMemory

MOST_RECORDS, MOST_BYTES = 100_000, 1 << 28  # that are studied; the bytes also limit the texts that are kept to show
WORDING_THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 1.0)
COSINE_THRESHOLDS = (0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 0.99)
N_GROUPS, N_PAIRS = 10, 8
PAIR_CHOICE = 200  # the pairs that are shown are spread over so many of the closest to the threshold


class Shown(NamedTuple):
    name: Any
    text: str | None  # None if it is not at hand, as for a record of an earlier run


class Pair(NamedTuple):
    similarity: float
    earlier: Shown
    later: Shown


@dataclass
class Findings:
    comparison: Comparison
    n_studied: int
    similarities: np.ndarray  # of each studied record with its closest earlier kept one, if it reaches a threshold
    n_dropped: dict[float, int]  # of the studied records, by ascending threshold
    groups: list[tuple[Shown, int]]  # a kept record, and the number of its duplicates
    just_above: list[Pair]
    just_below: list[Pair]


class Survey:
    """With `only_looks_up`, the records are compared with the remembered ones, and not with each other."""

    def __init__(self, comparison: Comparison, only_looks_up: bool) -> None:
        self.comparison, self.only_looks_up = comparison, only_looks_up
        self.threshold = float(comparison.min_similarity or 0)
        self.studied: list[tuple[np.ndarray, Any]] = []  # keys, and their items
        self.shown: list[tuple[int, int, Any, Any]] = []  # the first key and the number of some records, texts and ids
        self.n_studied = self.studied_bytes = self.shown_bytes = 0
        self.n_duplicates = Counter[int]()
        self.first_key: int | None = None

    def note_texts(self, outcome: Outcome) -> None:
        records = outcome.records
        if self.shown_bytes < MOST_BYTES:
            self.shown.append((outcome.first_key, len(records), records.texts, records.ids))
            self.shown_bytes += 64 * len(records) + (0 if records.texts is None else records.texts.nbytes)

    def note(self, outcome: Outcome) -> None:
        records = outcome.records
        if self.first_key is None:
            self.first_key, self.shown_bytes = outcome.first_key, 0
        self.note_texts(outcome)
        self.n_duplicates.update(outcome.dropped.matches.tolist())
        if self.n_studied < MOST_RECORDS and self.studied_bytes < MOST_BYTES:
            self.n_studied += len(records)
            if len(records.compared):
                items: Any = self.comparison.items(records.contents) if outcome.items is None else outcome.items
                self.studied.append((outcome.first_key + records.compared, items))
                self.studied_bytes += items.nbytes

    def findings(self, memory: KeyedMemory, ledger: Ledger) -> Findings:
        usual = WORDING_THRESHOLDS if self.comparison.by_wording else COSINE_THRESHOLDS
        thresholds = sorted({*usual, self.threshold, max(round(self.threshold - 0.05, 6), min(self.threshold, 0.05))})
        closest = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))]
        from_outside = []  # for each batch, the best similarities with records that are not of this run
        for keys, items in self.studied:
            matches, similarities = _closest_before(memory, items, keys, thresholds[0])
            closest.append((keys[matches >= 0], matches[matches >= 0], similarities[matches >= 0]))
            if not self.only_looks_up:
                bounds = np.full(len(keys), self.first_key)
                similarities = _closest_before(memory, items, bounds, thresholds[0])[1]
            from_outside.append(similarities)
        keys, matches, similarities = (np.concatenate(column) for column in zip(*closest, strict=True))

        def pairs(among: np.ndarray) -> list[Pair]:
            nearest = among[np.argsort(np.abs(similarities[among] - self.threshold), kind="stable")][:PAIR_CHOICE]
            found = [
                Pair(float(similarities[i]), self._shown(matches[i], ledger), self._shown(keys[i], ledger))
                for i in nearest
            ]
            found = [pair for pair in found if pair.earlier.text and pair.later.text] or found
            return found[:: max(len(found) // N_PAIRS, 1)][:N_PAIRS]

        return Findings(
            self.comparison,
            self.n_studied,
            similarities,
            {threshold: self._n_dropped(threshold, from_outside, memory.n_threads) for threshold in thresholds},
            [(self._shown(key, ledger), count) for key, count in self.n_duplicates.most_common(N_GROUPS)],
            pairs(np.flatnonzero(similarities >= self.threshold)),
            pairs(np.flatnonzero(similarities < self.threshold)),
        )

    def _n_dropped(self, threshold: float, from_outside: list[np.ndarray], n_threads: int | None) -> int:
        """The threshold decides which records are there to be matched, so each one needs a run of its own."""
        memory, n_dropped = self.comparison.new_memory(n_threads), 0
        for (keys, items), similarities in zip(self.studied, from_outside, strict=True):
            rest = np.flatnonzero(similarities < threshold)
            n_dropped += len(keys) - len(rest)
            if len(rest) and not self.only_looks_up:
                n_dropped += int(memory.deduplicate(keys[rest], _take(items, rest), threshold).found.sum())
        return n_dropped

    def _shown(self, key: int, ledger: Ledger) -> Shown:
        name = ledger.names(np.array([key]))[0]
        for first_key, n_records, texts, ids in self.shown:
            if 0 <= (row := int(key) - first_key) < n_records:
                if self.only_looks_up and self.first_key is not None and key >= self.first_key:
                    name = int(key) - self.first_key
                return Shown(name if ids is None else ids[row], None if texts is None else texts[row].as_py())
        return Shown(name, None)


def _closest_before(memory: KeyedMemory, items: Any, bounds: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray]:
    """Each item's best match among the keys below its bound, or -1, and their similarity."""
    matches, similarities = np.full(len(bounds), -1), np.full(len(bounds), -np.inf, np.float32)
    pending, k = np.flatnonzero(bounds > 0), 4
    while len(pending):
        found = memory.search(_take(items, pending), k, least)
        item_of = np.repeat(pending, found.counts)
        allowed = np.flatnonzero(found.keys < bounds[item_of])
        settled, first = np.unique(item_of[allowed], return_index=True)
        matches[settled], similarities[settled] = found.keys[allowed[first]], found.similarities[allowed[first]]
        pending, k = pending[(found.counts == k) & (matches[pending] < 0)], 8 * k
    return matches, similarities


def _take(items: Any, rows: np.ndarray) -> Any:
    if len(rows) == len(items):
        return items
    return items[rows] if isinstance(items, np.ndarray) else items.take(rows)
