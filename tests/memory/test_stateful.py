"""Random sequences of calls on the local memories."""

import pytest
from hypothesis import settings
from machines import N_BALLAST, MapMachine, TextMachine, VectorMachine


@pytest.mark.parametrize("make_machine", [VectorMachine, TextMachine])
def test_a_machine_notices_a_damaged_index(make_machine):
    machine = make_machine()
    machine.start(20, N_BALLAST)
    machine.add([("a", 0)])
    machine.exactly_the_held_items_are_found()
    machine.damage(machine.ours._holdings)
    with pytest.raises(AssertionError):
        machine.exactly_the_held_items_are_found()


TestMap, TestVectors, TestTexts = MapMachine.TestCase, VectorMachine.TestCase, TextMachine.TestCase
TestMap.settings = TestVectors.settings = TestTexts.settings = settings(max_examples=20, stateful_step_count=25)
