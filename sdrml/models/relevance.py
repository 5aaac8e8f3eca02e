"""Find the columns of a table that bear on a target, alone or two at a time.

Each column is cut into bins. If it is useless, the variance that the means of its bins explain has a chi-squared
distribution, so a column is kept if it explains more than any of the others would by chance. What the kept columns
explain is then taken out of the target, which lets weaker ones show.
"""

import itertools

import numpy as np
from scipy.special import chdtri

from sdrml.memory.codes import Codes

SAMPLE_ROWS = 10_000  # callers judge a longer table by so many of its rows
FALSE_ALARMS = 0.1  # the useless columns, or pairs of them, that one search is expected to keep
SINGLE_BINS, PAIR_BINS = (3, 12), 3  # few bins show a weak trend, and many show a narrow effect
MOST_PAIRED = 512  # the search for pairs takes time with the square of the columns
MOST_ROUNDS, SWEEPS = 4, 3  # columns that are alike need several sweeps to share out their effect

Counted = tuple[np.ndarray, np.ndarray]  # a column's bin numbers, and how many rows each bin has


def useful_columns(keys: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each column of `keys`, whether `targets`, which are numbers, depend on it."""
    residual = targets - targets.mean()
    order = np.sort(keys, axis=0)
    binnings = {n_bins: _binned(keys, order, n_bins) for n_bins in {*SINGLE_BINS, PAIR_BINS}}
    counted = {n_bins: [(bins, np.bincount(bins)) for bins in binnings[n_bins]] for n_bins in SINGLE_BINS}
    fine, coarse = counted[max(SINGLE_BINS)], binnings[PAIR_BINS]
    is_useful = np.zeros(keys.shape[1], bool)
    for _ in range(MOST_ROUNDS):
        found = np.any([_matter_alone(counted[n_bins], residual) for n_bins in SINGLE_BINS], axis=0)
        if not (found & ~is_useful).any():
            break
        is_useful |= found
        for bins, counts in list(itertools.compress(fine, is_useful)) * SWEEPS:
            residual = residual - _bin_means(bins, counts, residual).take(bins)
    paired = np.argsort(~is_useful, kind="stable")[:MOST_PAIRED]
    is_useful[paired] |= _matter_in_pairs(coarse[paired], residual)
    return is_useful


def fields_of(codes: Codes) -> tuple[np.ndarray, list[range]]:
    """Cut codes of one length into the fields that an encoder of columns joined.

    Returns the first ON bit of each code in each field, and the span of each field's ON bits. A field ends after the
    k-th ON bit if that bit, in every code, lies below the next ON bit of every code.
    """
    bits = np.sort(codes.bits.reshape(codes.n_codes, -1))
    lowest, highest = bits.min(axis=0), bits.max(axis=0)
    lasts = [*np.flatnonzero(highest[:-1] < lowest[1:]), bits.shape[1] - 1]
    firsts = [0, *(last + 1 for last in lasts[:-1])]
    return bits[:, firsts], list(map(range, lowest[firsts], highest[lasts] + 1))


def _binned(keys: np.ndarray, order: np.ndarray, n_bins: int) -> np.ndarray:
    """A row of bin numbers for each column. The bins are about equally full, and a rare value does not vanish."""
    bins = np.empty(keys.shape[::-1], np.uint8)
    for out, values, ascending in zip(bins, keys.T, order.T, strict=True):
        edges = ascending[np.append(True, ascending[1:] != ascending[:-1])]
        if len(edges) > n_bins:
            edges = np.unique(ascending[np.arange(1, n_bins) * len(ascending) // n_bins])
            if len(edges) == 1 and edges[0] == ascending[-1]:
                edges = ascending[[np.searchsorted(ascending, edges[0]) - 1]]
        np.sum(np.ascontiguousarray(values) > edges[:, None], axis=0, out=out)  # for few edges, quicker than a search
    return bins


def _bin_means(bins: np.ndarray, counts: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.asarray(np.bincount(bins, values) / np.maximum(counts, 1))


def _matter_alone(columns: list[Counted], residual: np.ndarray) -> np.ndarray:
    explained = np.array([counts @ _bin_means(bins, counts, residual) ** 2 for bins, counts in columns])
    freedom = np.array([np.count_nonzero(counts) - 1 for _, counts in columns])
    return _beats_chance(explained, freedom, residual, len(columns))


def _matter_in_pairs(columns: np.ndarray, residual: np.ndarray) -> np.ndarray:
    """For each column, whether it has a partner with which it explains more than the two do apart."""
    n_columns = len(columns)
    weights = (residual / (np.abs(residual).max() or 1)).astype(np.float32)
    members = [(columns == number).astype(np.float32) for number in range(PAIR_BINS)]
    explained, n_cells = np.zeros((n_columns, n_columns)), np.zeros((n_columns, n_columns))
    for first, second in itertools.product(members, repeat=2):
        counts = first @ second.T
        explained += ((first * weights) @ second.T) ** 2 / np.maximum(counts, 1)
        n_cells += counts > 0
    alone, n_bins = explained.diagonal(), n_cells.diagonal()
    explained, freedom = explained - np.add.outer(alone, alone), n_cells - np.add.outer(n_bins, n_bins) + 1
    return np.asarray(_beats_chance(explained, freedom, weights, n_columns**2 / 2).any(axis=1))


def _beats_chance(explained: np.ndarray, freedom: np.ndarray, residual: np.ndarray, n_tests: float) -> np.ndarray:
    limits = chdtri(np.arange(1, max(freedom.max(), 1) + 1), FALSE_ALARMS / n_tests) * residual.var()
    return np.asarray((freedom > 0) & (explained > limits[np.maximum(freedom, 1).astype(int) - 1]))
