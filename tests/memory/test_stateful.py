"""Random sequences of operations, played against plain models."""

import tempfile
from pathlib import Path

import numpy as np
import twins
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import sdrml

CODE = st.lists(st.integers(0, 11), min_size=2, max_size=6, unique=True)
ITEMS = st.lists(st.tuples(st.integers(-4, 4), CODE), min_size=1, max_size=4).map(
    lambda items: list(zip(*items, strict=True))
)
KEY = st.one_of(st.integers(0, 25), st.sampled_from("abc"))
VECTORS = twins.unit(np.random.default_rng(0).standard_normal((40, 24)))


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


class VectorMachine(Reloading):
    @initialize(capacity=st.sampled_from([1, 5, 20]), use_map=st.booleans())
    def start(self, capacity, use_map):
        self.ours, self.model = sdrml.VectorMemory(capacity), {}
        self.add([(0, 0)])
        if use_map:
            self.ours._index.scan_rows = 3
            self.ours._index.design = self.ours._index.design._replace(n_candidates=0)

    @rule(items=st.lists(st.tuples(KEY, st.integers(0, 39)), min_size=1, max_size=12))
    def add(self, items):
        self.ours.add([key for key, _ in items], VECTORS[[kind for _, kind in items]])
        for key, kind in items:
            self.model.pop(key, None)
            self.model[key] = kind
            self.model = dict(list(self.model.items())[-self.ours.capacity :])

    @rule(keys=st.lists(KEY, max_size=4))
    def remove(self, keys):
        assert self.ours.remove(keys) == sum(self.model.pop(key, None) is not None for key in keys)

    @invariant()
    def exactly_the_held_vectors_are_found(self):
        assert self.ours.keys() == list(self.model)
        for kind, (keys, _) in enumerate(self.ours.search(VECTORS, 20, 0.999)):
            assert set(keys.tolist()) == {key for key, held in self.model.items() if held == kind}


TestMap, TestVectors = MapMachine.TestCase, VectorMachine.TestCase
TestMap.settings = TestVectors.settings = settings(max_examples=20, stateful_step_count=25)
