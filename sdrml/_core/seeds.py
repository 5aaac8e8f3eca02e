"""From a `random_state` setting to a seed."""

import numpy as np

from sdrml._core.checks import check_int

RandomState = int | np.random.RandomState | np.random.Generator | None


def draw_seed(random_state: RandomState) -> int:
    """None is a fresh seed; NumPy's global state is never touched."""
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(8), "little")
    return check_int("random_state", random_state, 0)
