"""Spell a few numbers out as runs of ON inputs, so that a spatial pooler has something to pool."""

import numpy as np

ALL_INPUTS = 1024  # shared between the features
INPUTS_PER_FEATURE = 16, 64
REACH = 2.5  # scaled values from -REACH to REACH get different runs


def inputs_per_feature(n_features: int) -> int:
    fewest, most = INPUTS_PER_FEATURE
    return min(max(ALL_INPUTS // n_features, fewest), most)


def as_runs(scaled: np.ndarray, width: int) -> np.ndarray:
    """Give each value `width` inputs, of which a run of half is ON. The larger the value, the later its run starts.

    >>> as_runs(np.array([[-3.0], [0.0], [3.0]]), 4).tolist()
    [[1, 1, 0, 0], [0, 1, 1, 0], [0, 0, 1, 1]]
    """
    length = width // 2
    offsets = np.arange(width) - np.arange(width - length + 1)[:, None]
    runs = ((offsets >= 0) & (offsets < length)).astype(np.uint8)  # a row per start
    starts = np.rint((scaled.clip(-REACH, REACH) + REACH) * ((width - length) / (2 * REACH))).astype(np.intp)
    return np.asarray(runs[starts].reshape(len(scaled), -1))
