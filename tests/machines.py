"""State machines, which play random sequences of calls against plain models."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import twins
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import sdrml

CODE = st.lists(st.integers(0, 11), min_size=2, max_size=6, unique=True)
ITEMS = st.lists(st.tuples(st.integers(-4, 4), CODE), min_size=1, max_size=4).map(
    lambda items: list(zip(*items, strict=True))
)
KEY = st.one_of(st.integers(0, 25), st.sampled_from("abc"))
VECTORS = twins.unit(np.random.default_rng(0).standard_normal((40, 24)))
N_BALLAST = 2100


def newest_row(holdings):
    return np.array([holdings.rows.n_rows - 1], "i")


class Reloading(RuleBasedStateMachine):
    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.ours.save(Path(folder, "file"))
            self.ours = sdrml.load(Path(folder, "file"))


class MapMachine(Reloading):
    def __init__(self):
        super().__init__()
        self.ours, self.model = sdrml.SDRMap(12, 3), twins.Map(12, 3)

    @rule(items=ITEMS, method=st.sampled_from(["store", "remove"]))
    def write(self, items, method):
        getattr(self.ours, method)(*items)
        getattr(self.model, method)(*items)

    @rule(items=ITEMS)
    def merge(self, items):
        other = sdrml.SDRMap(12, 3)
        other.store(*items)
        self.ours.merge(other)
        self.model.store(*items)

    @invariant()
    def answers_agree(self):
        cues = [range(12), range(5), range(1, 12, 2)]
        assert twins.as_pairs(self.ours.queryExtended(cues, 1)) == self.model.query(cues)


class KeyedMachine(Reloading):
    """With ballast, the memory is large enough to search through its index, and the keys lie behind it."""

    def __init__(self):
        super().__init__()
        self.numbers = itertools.count()

    @initialize(room=st.sampled_from([1, 5, 20]), n_ballast=st.sampled_from([0, N_BALLAST]))
    def start(self, room, n_ballast):
        self.ours, self.model = self.make(room + n_ballast), dict.fromkeys(range(-n_ballast, 0))
        self.ours.add(list(self.model), self.ballast[:n_ballast])

    def keep_newest(self):
        evicted = list(self.model)[: -self.ours.capacity]
        for key in evicted:
            del self.model[key]
        return evicted

    @rule(items=st.lists(st.tuples(KEY, st.integers(0, 39)), min_size=1, max_size=12))
    def add(self, items):
        evicted = []
        for key, kind in items:
            self.model.pop(key, None)
            self.model[key] = kind
            evicted += self.keep_newest()
        reported = self.ours.add([key for key, _ in items], self.items[[kind for _, kind in items]])
        assert set(reported) == set(evicted) - set(self.model)

    @rule(kinds=st.lists(st.integers(0, 39), min_size=1, max_size=3))
    def deduplicate(self, kinds):
        keys, were_held = [f"new {next(self.numbers)}" for _ in kinds], []
        for key, kind in zip(keys, kinds, strict=True):
            were_held.append(kind in self.model.values())
            if not were_held[-1]:
                self.model[key] = kind
                self.keep_newest()
        assert self.ours.deduplicate(keys, self.items[kinds], 0.95).found.tolist() == were_held

    @rule(keys=st.lists(KEY, max_size=4))
    def remove(self, keys):
        assert self.ours.remove(keys) == sum(self.model.pop(key, None) is not None for key in keys)

    @rule(change=st.integers(-4, 4))
    def resize(self, change):
        assert self.ours.resize(max(self.ours.capacity + change, 1)) == self.keep_newest()

    @invariant()
    def exactly_the_held_items_are_found(self):
        assert self.ours.keys() == list(self.model)
        recent = [(key, kind) for key, kind in self.model.items() if kind is not None]
        for kind, (keys, _) in enumerate(self.ours.search(self.near_copies, None, 0.95)):
            assert keys.tolist() == [key for key, held in recent if held == kind]


class VectorMachine(KeyedMachine):
    make, items = sdrml.VectorMemory, VECTORS
    near_copies = twins.noisy_copies(np.random.default_rng(1), VECTORS, 0.99)
    ballast = np.random.default_rng(2).standard_normal((N_BALLAST, 24))

    @staticmethod
    def damage(holdings):
        holdings.index.candidates.clear(newest_row(holdings))


class TextMachine(KeyedMachine):
    make = sdrml.TextMemory
    items = np.array([" ".join(f"{kind}x{place}" for place in range(60)) for kind in range(40)], object)
    near_copies = items + " more"
    ballast = np.array([f"ballast of weight {i}" for i in range(N_BALLAST)], object)

    @staticmethod
    def damage(holdings):
        holdings.index.bands.remove(newest_row(holdings))
