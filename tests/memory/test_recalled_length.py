"""By default, a code comes back as long as it was stored."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sdrml import DyadicMemory, TriadicMemory, random_codes


@pytest.mark.parametrize("sdr_len", [5, 20])
def test_a_recalled_code_is_neither_cut_nor_filled_up(sdr_len):
    x, y, z = (random_codes(50, 200, length, seed) for seed, length in enumerate([10, sdr_len, 12]))
    pairs, triples = DyadicMemory(200), TriadicMemory(200)
    pairs.store(x, y)
    triples.store(x, y, z)
    pairs, triples = pickle.loads(pickle.dumps((pairs, triples)))
    assert_array_equal(pairs.query(x), y)
    assert_array_equal(triples.query(x=x, z=z), y)
    assert_array_equal(triples.query(x, y), z)


@pytest.mark.parametrize("n_right", [10, 7])
def test_codes_of_mixed_lengths_come_back_with_no_false_bits(rng, n_right):
    x, z = (random_codes(3000, 300, 10, seed) for seed in range(2))
    y = np.where(np.arange(20) < rng.integers(3, 21, (3000, 1)), random_codes(3000, 300, 20, 2), -1)
    pairs, triples = DyadicMemory(300), TriadicMemory(300)
    pairs.store(x, y)
    triples.store(x, y, z)
    pairs, triples = pickle.loads(pickle.dumps((pairs, triples)))
    cues = x[:, :n_right]
    assert np.mean((pairs.query(cues) == y).all(axis=1)) > 0.99
    assert_array_equal(triples.query(x=cues, z=z), y)
