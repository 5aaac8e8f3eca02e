"""Random sequences of calls on the sharded keyed memories, whose shards are each large enough to use their index."""

import tempfile

import numpy as np
import pytest
from hypothesis import settings
from hypothesis.stateful import initialize, invariant, rule, run_state_machine_as_test
from machines import TextMachine, VectorMachine

from sdrml.distributed import ShardedTextMemory, ShardedVectorMemory

N_BALLAST = 4500
KINDS = {
    "vectors": (VectorMachine, ShardedVectorMemory, np.random.default_rng(2).standard_normal((N_BALLAST, 24))),
    "texts": (TextMachine, ShardedTextMemory, [f"ballast of weight {i}" for i in range(N_BALLAST)]),
}


@pytest.fixture(params=KINDS)
def make_machine(request, client):
    local_machine, sharded, ballast = KINDS[request.param]

    class ShardedMachine(local_machine):
        """It has no capacity, and keeps no order among the keys of different shards."""

        resize = None

        @initialize()
        def start(self):
            self.ours, self.model = sharded(n_shards=2, client=client), dict.fromkeys(range(-N_BALLAST, 0))
            self.ours.add(list(self.model), ballast)

        def keep_newest(self):
            return []

        @rule()
        def save_and_load(self):
            with tempfile.TemporaryDirectory() as folder:
                with self.ours:
                    self.ours.save(folder)
                self.ours = sharded.load(folder, client)

        @invariant()
        def exactly_the_held_items_are_found(self):
            assert sorted(self.ours.keys(), key=repr) == sorted(self.model, key=repr)
            recent = [(key, kind) for key, kind in self.model.items() if kind is not None]
            for kind, (keys, _) in enumerate(self.ours.search(self.near_copies, None, 0.95)):
                assert set(keys.tolist()) == {key for key, held in recent if held == kind}

        def teardown(self):
            self.ours.close()

    return ShardedMachine


def test_random_calls(make_machine):
    run_state_machine_as_test(make_machine, settings=settings(max_examples=4, stateful_step_count=12))


def test_a_machine_notices_a_damaged_shard(make_machine):
    machine, damage = make_machine(), make_machine.damage
    machine.start()
    machine.add([("a", 0)])
    machine.exactly_the_held_items_are_found()
    machine.ours._ask_all(lambda shard: damage(shard.holdings))
    with pytest.raises(AssertionError):
        machine.exactly_the_held_items_are_found()
    machine.teardown()
