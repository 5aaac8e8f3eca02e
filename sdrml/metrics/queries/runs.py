"""Runs of equal neighbours in sorted columns."""

import numpy as np


def find_runs(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split the rows wherever any column changes. Run r is the rows offsets[r]:offsets[r + 1].

    Returns `offsets` and each row's run, both int64.

    >>> offsets, run = find_runs(np.array([0, 0, 0, 1]), np.array([5, 5, 2, 2]))
    >>> offsets.tolist(), run.tolist()
    ([0, 2, 3, 4], [0, 0, 1, 2])
    """
    n_rows = len(columns[0])
    starts_run = np.zeros(n_rows, bool)
    starts_run[0] = True
    for column in columns:
        starts_run[1:] |= column[1:] != column[:-1]
    offsets = np.append(np.flatnonzero(starts_run), n_rows).astype(np.int64, copy=False)
    return offsets, np.cumsum(starts_run, dtype=np.int64) - 1


def offsets_of(sizes: np.ndarray) -> np.ndarray:
    """The int64 offsets of runs of these sizes, laid end to end.

    >>> offsets_of(np.array([2, 1, 1])).tolist()
    [0, 2, 3, 4]
    """
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets
