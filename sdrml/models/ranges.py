"""Keep the ranges of an SDRRegressor's columns right as a stream goes on, without losing what it has learned."""

import numpy as np
from sklearn.base import clone

from sdrml._core.buffers import aligned_copy
from sdrml._core.stream_scaling import CLIPPED_SHARE, TOLERATED_FACTOR
from sdrml.encoders.scalar import ScalarEncoder
from sdrml_ext import pairvalues

GRID_POINTS = 64  # at which a new range is compared with the old one; no column has more bits


def reviewed(encoder: ScalarEncoder, values: np.ndarray, sample: np.ndarray) -> tuple[ScalarEncoder, np.ndarray]:
    """The encoder and the pairs' values to go on with. Those that are given do not change.

    A column gets a new range if its values in the sample have left the old one, or crowd into a few of its steps.
    """
    old, fresh = encoder.ranges_, clone(encoder).fit(sample).ranges_
    has_shrunk = (np.ptp(old, axis=1) > TOLERATED_FACTOR * np.ptp(fresh, axis=1)) & (sample != sample[0]).any(axis=0)
    has_left = _share_outside(sample, old) > _share_outside(sample, fresh) + CLIPPED_SHARE
    if not (is_wrong := has_shrunk | has_left).any():
        return encoder, values
    renewed = clone(encoder).fit(np.where(is_wrong, fresh.T, old.T))  # two rows: the low ends and the high ends
    return renewed, _taken_over(values, _source_bits(encoder, renewed, np.flatnonzero(is_wrong)))


def _share_outside(sample: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    return np.asarray(np.mean((sample < ranges[:, 0]) | (sample > ranges[:, 1]), axis=0))


def _source_bits(old: ScalarEncoder, new: ScalarEncoder, columns: np.ndarray) -> np.ndarray:
    """For each bit of the new encoder, the bit that stood for the same numbers in the old one."""
    grid = np.linspace(new.ranges_[:, 0], new.ranges_[:, 1], GRID_POINTS)
    old_middles, new_middles = (each.encode(grid).reshape(*grid.shape, -1).mean(axis=2) for each in (old, new))
    sources = np.arange(new.sdr_size_)
    for column in columns:
        bits = new.bit_ranges_[column]
        sources[bits] = np.interp(bits, new_middles[:, column], old_middles[:, column]).round()
    return sources


def _taken_over(values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """A copy in which each pair of bits has the value that the pair of their sources had."""
    bits, starts = np.arange(len(sources)), np.array([pairvalues.row_start(bit) for bit in range(len(sources))])

    def places(bit: int, others: np.ndarray) -> np.ndarray:
        return np.asarray(starts[np.maximum(bit, others)] + np.minimum(bit, others))

    copy = aligned_copy(values)
    for bit in np.flatnonzero(sources != bits).tolist():
        copy[places(bit, bits)] = values[places(sources[bit], sources)]
    return copy
