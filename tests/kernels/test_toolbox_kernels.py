"""The kernels of the code memories, the regressor and the encoders of columns agree with their twins."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
import toolbox_twins as twins
from scipy.sparse import csr_array

import sdrml
from sdrml.memory.codes import chosen_bits


def ragged(rng, n, sdr_size, shortest, longest):
    return [rng.permutation(sdr_size)[: rng.integers(shortest, min(longest, sdr_size) + 1)] for _ in range(n)]


@pytest.mark.parametrize("x_size, y_size", [(2, 1), (30, 33), (40, 512), (25, 1100)])
def test_dyadic(x_size, y_size, rng):
    memory, twin = sdrml.DyadicMemory(x_size, y_size), twins.Dyadic(x_size, y_size)
    x, y, cues = ragged(rng, 40, x_size, 2, 12), ragged(rng, 40, y_size, 1, 9), ragged(rng, 40, x_size, 0, 30)
    memory.store(x, y)
    for pair in zip(x, y, strict=True):
        twin.store(*pair)
    assert memory.fill == twin.table.sum() / (x_size * (x_size - 1) // 2 * y_size)
    for sdr_len, min_hits in (1, 1), (min(7, y_size), 1), (min(20, y_size), 6), (y_size, 16), (1, 10**30):
        assert memory.query(cues, sdr_len, min_hits).tolist() == [twin.query(cue, sdr_len, min_hits) for cue in cues]


@pytest.mark.parametrize("sdr_size", [1, 32, 75, 520])
def test_triadic(sdr_size, rng):
    """Later batches come after the copies for x and y are made: a small one is written to them, a large one is not."""
    memory, twin, sdr_len = sdrml.TriadicMemory(sdr_size), twins.Triadic(sdr_size), min(sdr_size, 6)
    for n in (20, 1, 300) if sdr_size < 100 else (20,):
        parts = {name: ragged(rng, n, sdr_size, 1, 12) for name in "xyz"}
        memory.store(**parts)
        for triple in zip(*parts.values(), strict=True):
            twin.store(*triple)
        for wanted in "xyz":
            cue = {
                name: codes[:20] + ragged(rng, 5, sdr_size, 0, 20) for name, codes in parts.items() if name != wanted
            }
            expected = [twin.query(wanted, *pair, sdr_len, 2) for pair in zip(*cue.values(), strict=True)]
            assert memory.query(**cue, sdr_len=sdr_len, min_hits=2).tolist() == expected


@pytest.mark.parametrize("n_symbols, max_context, noise", [(2, 256, 0), (3, 2, 0), (6, 1, 0), (40, 9, 0), (4, 9, 0.1)])
def test_sequences(n_symbols, max_context, noise, rng):
    alphabet = sdrml.random_codes(n_symbols + 1, 300, 10, rng)
    memory, twin = sdrml.SequenceMemory(300, max_context), twins.Sequences(max_context)
    learned = [alphabet[rng.integers(0, n_symbols, rng.integers(1, 25))] for _ in range(12)]
    for codes in learned + learned[:3]:
        codes = sdrml.add_noise(codes, 300, noise * rng.integers(0, 2), rng)
        memory.learn(rng.permuted(codes, axis=1))
        twin.learn(codes)
    for cues in [*learned[:6], *(codes[2:] for codes in learned), alphabet[rng.integers(0, n_symbols + 1, 80)]]:
        cues = sdrml.add_noise(cues, 300, 0.1 * rng.integers(0, 2), rng)
        predicted = [row[row >= 0].tolist() for row in memory.predict(cues)]
        assert predicted == [twin.predict(cues[: i + 1]) for i in range(len(cues))]
        assert memory.predict(cues.tolist()).tolist() == memory.predict(cues).tolist()  # a list is never a small call


def test_long_noisy_sequences_are_learned_alike_at_once_and_step_by_step(rng):
    """The first noisy code comes late, so the family tree has several blocks to catch up on."""
    codes = sdrml.random_codes(5, 300, 10, rng)[rng.integers(0, 5, 5000)]
    codes[3000::50] = sdrml.add_noise(codes[3000::50], 300, 0.1, rng)
    at_once, by_step, twin = sdrml.SequenceMemory(300, 14), sdrml.SequenceMemory(300, 14), twins.Sequences(14)
    at_once.learn(codes)
    for code in codes.astype(np.int64):
        by_step.learn(code, resume=True)
    cues = sdrml.add_noise(codes[2000:], 300, 0.1, rng)
    cues[::2] = codes[2000::2]
    predicted = at_once.predict(cues)
    assert predicted.tolist() == by_step.predict(cues).tolist()
    twin.learn(codes)
    for row in 0, 31, 32, 1023, 1024, 2999:
        assert predicted[row].tolist() == twin.predict(cues[max(row - 20, 0) : row + 1])


def test_chosen_bits(rng):
    mask, columns = rng.random((90, 30)) < 0.1, np.array([0, 4, 5, 6, 29], np.int32)
    codes = chosen_bits(csr_array(mask), columns, "X")
    np.testing.assert_array_equal(codes.to_csr(5).toarray(), mask[:, columns])


def test_a_regressor_learns_single_rows_as_it_does_a_batch(rng):
    X, y = rng.normal(size=(300, 3)), rng.normal(size=300)
    by_row, at_once = (sdrml.SDRRegressor().fit(X[:200], y[:200]) for _ in range(2))
    for bad_row, bad_target, message in (
        (np.nan, 1.0, "X.* is NaN"),
        (1e39, 1.0, "X.* is 1e"),
        (0.0, np.inf, "y.* is inf"),
    ):
        with pytest.raises(ValueError, match=message):
            by_row.partial_fit(np.full((1, 3), bad_row), np.array([bad_target]))
    for row in range(200, 300):
        by_row.partial_fit(X[row : row + 1], y[row : row + 1])
    np.testing.assert_array_equal(by_row.predict(X), at_once.partial_fit(X[200:], y[200:]).predict(X))


@pytest.mark.parametrize("sdr_size", [1, 9, 40, 300])
def test_pair_values(sdr_size, rng):
    codes, targets = ragged(rng, 150, sdr_size, 0, 25), rng.normal(100, 5, 150)
    model = sdrml.SDRRegressor(0.3, sdr_size=sdr_size).partial_fit(codes, targets)
    twin = twins.PairValues(sdr_size, targets.mean())
    for code, target in zip(codes, targets, strict=True):
        twin.learn(code, target, 0.3)
    cues = codes + ragged(rng, 50, sdr_size, 0, 60)
    np.testing.assert_allclose(model.predict(cues), [twin.predict(cue) for cue in cues], atol=1e-4)


@pytest.mark.parametrize("sizes", [(64, 8), (5, 1), (19, 8), (400, 21)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers(sizes, dtype, rng):
    odd = [np.nan, np.inf, -np.inf, 0, -3, 7, 1e30, -1e-30]
    values = np.concatenate([rng.uniform(-4, 8, 300), rng.standard_cauchy(292) ** 3, odd]).astype(dtype)
    X = values.reshape(2, -1).T[::-1]
    encoders = sdrml.ScalarEncoder(*sizes, value_range=(-3, 7)), sdrml.ScalarEncoder(*sizes, period=2.5)
    forms = lambda value: twins.number_code(value, -3, 7, *sizes), lambda value: twins.periodic_code(value, 2.5, *sizes)
    for encoder, twin in zip(encoders, forms, strict=True):
        expected = [np.concatenate([twin(a), twin(b) + sizes[0]]) for a, b in X.tolist()]
        np.testing.assert_array_equal(encoder.fit(X).encode(X), expected)
        np.testing.assert_array_equal(encoder.encode(X.tolist()), expected)


@pytest.mark.parametrize("sizes", [(64, 8), (1445, 5)])
@pytest.mark.parametrize("unit, ticks", [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Australia/Lord_Howe"])
def test_times(sizes, unit, ticks, zone, rng):
    clock_changes = np.add.outer([1710054000, 1730613600, 1712415600, 1728142200], [-1, 0, 1]).ravel()
    seconds = np.concatenate([rng.integers(-(10**9), 3 * 10**9, 300), clock_changes, [-1, 0]])
    column = pa.array(seconds * ticks + rng.integers(0, ticks, len(seconds)), pa.timestamp(unit, zone))
    times = [
        (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=s)).astimezone(ZoneInfo(zone)) for s in seconds.tolist()
    ]
    expected = [twins.time_code(time, *sizes) for time in times]
    np.testing.assert_array_equal(sdrml.DateEncoder(*sizes).fit(column).encode(column), expected)


@pytest.mark.parametrize("sizes", [(2, 1), (128, 8), (1000, 21)])
def test_categories(sizes):
    words = [f"wörd {i % 30}" for i in range(50)]
    encoder = sdrml.CategoryEncoder(*sizes).fit([["other"]])
    assert encoder.encode(words).tolist() == [twins.category_code(word, *sizes) for word in words]
