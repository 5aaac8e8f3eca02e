import threading

import pytest

from sdrml._core.threads import helpers


@pytest.mark.parametrize("join", [True, False])
def test_helpers_are_stopped_and_only_with_join_waited_for(join):
    started, stopped, released, finished = (threading.Event() for _ in range(4))

    def task():
        started.set()
        (stopped if join else released).wait(30)
        finished.set()

    with helpers(task, 1, stopped.set, join):
        assert started.wait(30)
    assert stopped.is_set() and finished.is_set() == join
    released.set()
    assert finished.wait(30)
