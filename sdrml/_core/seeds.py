"""From a `random_state` setting to a seed, and from a generator to an order of samples."""

import numpy as np

from sdrml._core.checks import check_int

RandomState = int | np.random.RandomState | np.random.Generator | None


def draw_seed(random_state: RandomState) -> int:
    """None is a fresh seed; NumPy's global state is never touched."""
    if random_state is None or isinstance(random_state, np.random.RandomState | np.random.Generator):
        source = np.random.default_rng() if random_state is None else random_state
        return int.from_bytes(source.bytes(8), "little")
    return check_int("random_state", random_state, 0)


def sample_order(n_samples: int, rng: np.random.Generator | None) -> np.ndarray:
    """The row numbers, shuffled if there is an `rng`. Kernels take int64, which is not NumPy 1's default on Windows."""
    order = np.arange(n_samples, dtype=np.int64)
    if rng is not None:
        rng.shuffle(order)
    return order
