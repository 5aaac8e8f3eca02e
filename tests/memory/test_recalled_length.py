"""By default, a code comes back as long as it was stored."""

import pickle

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
