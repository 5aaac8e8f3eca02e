"""DyadicMemory, TriadicMemory, SequenceMemory and the small jobs on codes, as users meet them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import sparse

import sdrml
from sdrml import DyadicMemory, SequenceMemory, TriadicMemory, add_noise, overlap, overlap_matrix, random_codes, union
from sdrml.memory import dyadic_recall, sequence_recall, triadic_recall
from sdrml.plots import plot_codes, plot_overlaps

A, B, C, D, X, Y = random_codes(6, 2048, 20, 0)


def exact(recalled, expected):
    return (recalled == expected).all(axis=-1).mean()


def learned(*sequences, **settings):
    memory = SequenceMemory(2048, **settings)
    for sequence in sequences:
        memory.learn(sequence)
    return memory


def next_code(memory, *cue):
    return memory.predict(list(cue))[-1].tolist()


def test_a_dyadic_memory_cleans_up_noise_and_knows_what_it_never_saw(rng):
    codes, memory = random_codes(20_000, 1000, 10, rng), DyadicMemory(1000)
    memory.store(codes, codes)
    assert exact(memory.query(add_noise(codes, 1000, 0.2, rng)), codes) > 0.999
    assert (memory.query(random_codes(100, 1000, 10, rng), min_hits=45) == -1).all()


def test_the_capacity_formulas_match_what_is_measured(rng):
    """Each formula is right about the number of items to within a tenth, where recall is falling."""
    x, y, z = (random_codes(90_000, 300, 10, rng) for _ in "xyz")
    pairs, triples = DyadicMemory(300), TriadicMemory(300)
    pairs.store(x[:58_000], y[:58_000])
    triples.store(x[:76_000], y[:76_000], z[:76_000])
    for measured, formula in [
        (exact(pairs.query(x[:5000]), y[:5000]), lambda factor: dyadic_recall(int(58_000 * factor), 300, 300)),
        (exact(triples.query(x[:5000], y[:5000]), z[:5000]), lambda factor: triadic_recall(int(76_000 * factor), 300)),
    ]:
        assert formula(1.1) < measured < formula(1) < 0.95


def test_threads_store_and_recall_as_one_does(rng):
    x, y, z = (random_codes(4000, 200, 6, rng) for _ in "xyz")
    answers = []
    for n_threads in 1, 3:
        pairs, triples = DyadicMemory(200, n_threads=n_threads), TriadicMemory(200, n_threads)
        pairs.store(np.tile(x, (3, 1)), np.tile(y, (3, 1)))
        triples.store(x, y, z)
        with ThreadPoolExecutor(3) as pool:
            recalled = list(pool.map(lambda _, triples=triples: triples.query(y=y, z=z, sdr_len=6), range(3)))
        answers.append([pairs.query(x, 6), *recalled])
        assert triples.nbytes == 2 * 200**2 * 64
    np.testing.assert_array_equal(*answers)
    assert exact(answers[0][0], y) > 0.99 and exact(answers[0][1], x) > 0.99


def test_codes_come_in_every_form_and_may_be_padded():
    memory, mask = DyadicMemory(8), np.isin(np.arange(8), [1, 2, 5])[None]
    memory.store([[1, 2, 5, -1]], [[3, -1, -1]])
    for cue in [5, 1, 2], [{1, 2, 5}], mask, sparse.csr_matrix(mask), np.array([[1.0, 2, -1]]), np.int8([1, 2, -1]):
        assert memory.query(cue, 2).tolist() == [[3, -1]]
    assert memory.query([[-1, -1]], 1).tolist() == [[-1]] and memory.query([], 2).shape == (0, 2)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda d, t, s: d.store([[1, 2], [3, 9]], [[1], [2]]), r"x\[1\] has bit 9"),
        (lambda d, t, s: d.store([[1, 2], [3, -1]], [[1], [2]]), r"x\[1\] has 1 ON bits"),
        (lambda d, t, s: d.store([[1, -1, 2]], [[1]]), r"x\[0\] has a bit after -1"),
        (lambda d, t, s: d.store([[1, 2]], [[1], [2]]), "x has 1 and y has 2"),
        (lambda d, t, s: d.query([1, 2], sdr_len=9), "sdr_len=9"),
        (lambda d, t, s: t.store([1], [2], [3, 3]), r"z\[0\] has bit 3 more than once"),
        (lambda d, t, s: t.query(x=[1]), "exactly two"),
        (lambda d, t, s: t.query([1], [2], [3]), "exactly two"),
        (lambda d, t, s: s.learn([[1], [2], []]), r"codes\[2\] has 0 ON bits"),
        (lambda d, t, s: TriadicMemory(60_000), "but this machine has"),
        (lambda d, t, s: add_noise([0, 1, 2], 4, 1), "too few to move 3"),
        (lambda d, t, s: overlap([[1], [2]], [[1], [2], [3]]), "a has 2 and b has 3"),
    ],
)
def test_a_refused_call_names_the_cause_and_stores_nothing(call, message):
    pairs, triples, sequences = DyadicMemory(8), TriadicMemory(8), SequenceMemory(8)
    with pytest.raises((ValueError, TypeError), match=message):
        call(pairs, triples, sequences)
    assert pairs.fill == triples.fill == sequences.n_symbols == 0


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_small_array_is_checked_and_read_as_any_other(dtype):
    memory, codes = sdrml.SequenceMemory(12), np.arange(12, dtype=dtype).reshape(4, 3)
    for bad, message in ([0, 12], "has bit 12"), ([3, 3], "more than once"), ([-1, 3], "after -1"):
        for call in memory.learn, memory.predict:
            with pytest.raises(ValueError, match=message):
                call(np.array([[0, 1], bad], dtype))
    assert memory.n_symbols == 0
    memory.learn(codes)
    for form in codes[:3], np.asfortranarray(codes[:3]), codes[:3, ::-1], codes[:3].astype(codes.dtype.newbyteorder()):
        assert memory.predict(form).tolist() == codes[1:].tolist()
    assert memory.predict(np.array([0, 1, -1], dtype)).tolist() == [[3, 4, 5]]


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("row", [0, 63, 64, 199])
def test_the_first_bad_code_is_found_among_ascending_ones(dtype, row, rng):
    faults = {(1, 5, 5): "bit 5 more", (5, 1, 5): "bit 5 more", (1, 2, 40): "bit 40", (-2, 1, 2): "bit -2"}
    if dtype == np.int64:
        faults[1, 2, 2**32 + 3] = f"bit {2**32 + 3}"
    for bad, message in faults.items():
        codes = sdrml.random_codes(201, 40, 3, rng).astype(dtype)
        codes[row], codes[200] = bad, 99
        with pytest.raises(ValueError, match=rf"codes\[{row}\] has {message}"):
            sdrml.SequenceMemory(40).learn(codes)
    with pytest.raises(ValueError, match=r"codes\[3\] has bit 2 more"):
        sdrml.SequenceMemory(40).predict([[7, 8], [], [], [2, 2], []])


@pytest.mark.parametrize("kind, n_parts", [(sdrml.DyadicMemory, 2), (sdrml.TriadicMemory, 3)])
def test_a_large_array_is_stored_in_batches_or_not_at_all(kind, n_parts, rng, monkeypatch):
    parts = [sdrml.random_codes(500, 200, 6, rng) for _ in range(n_parts)]
    whole, in_batches = kind(200), kind(200)
    whole.store(*parts)
    monkeypatch.setattr("sdrml.memory.codes.BATCH_BITS", 200)
    spoiled = parts[-1].copy()
    spoiled[480, 0] = 200
    with pytest.raises(ValueError, match=r"\[480\] has bit 200"):
        in_batches.store(*parts[:-1], spoiled)
    with pytest.raises(ValueError, match="has 500 and . has 499"):
        in_batches.store(*parts[:-1], parts[-1][1:])
    assert in_batches.fill == 0
    in_batches.store(*parts)
    assert in_batches.fill == whole.fill and np.array_equal(in_batches.query(*parts[:-1]), parts[-1])


def test_a_saved_table_with_a_bit_beyond_its_size_is_refused():
    record = DyadicMemory(4, 40).__getstate__()
    record["state"]["table"][2, 1] = 1 << 8
    with pytest.raises(ValueError, match="beyond its 40"):
        DyadicMemory.__new__(DyadicMemory).__setstate__(record)


def test_the_context_is_as_long_as_it_needs_to_be(rng):
    middle = list(random_codes(200, 2048, 20, rng))
    sequences = [A, *middle, D], [X, *middle, Y]
    assert [next_code(learned(*sequences), *each[:-1]) for each in sequences] == [D.tolist(), Y.tolist()]
    assert next_code(learned(*sequences, max_context=200), X, *middle) == D.tolist()
    assert next_code(learned(*[[A, B, C, D]] * 99, [X, B, C, Y]), X, B, C) == Y.tolist()


def test_the_frequent_continuation_beats_a_later_one():
    memory = learned(*[[A, B, C]] * 99, [A, B, D])
    assert next_code(memory, A, B) == next_code(memory, B) == next_code(memory, Y, B) == C.tolist()


@pytest.mark.parametrize("noise_in_learning", [0, 0.2])
def test_many_sequences_are_continued_from_noisy_cues(noise_in_learning, rng):
    clean = random_codes(500, 2048, 20, rng)[rng.integers(0, 500, (300, 20))]
    memory = learned(*(add_noise(each, 2048, noise_in_learning, rng) for each in clean))
    predicted = np.array([memory.predict(add_noise(each, 2048, 0.2, rng))[:-1] for each in clean])
    shared = overlap(predicted.reshape(-1, 20), clean[:, 1:].reshape(-1, 20)).reshape(300, 19)
    right = shared >= 20 * (1 - noise_in_learning)
    assert right[:, 2:].mean() > 0.99
    assert right[:, 0].mean() == pytest.approx(sequence_recall(300, 500, 1), abs=0.06)


def test_similar_codes_stay_apart():
    values = np.sin(np.arange(200) * 2 * np.pi / 50)[:, None]
    codes = sdrml.ScalarEncoder().fit(values).encode(values)
    memory = SequenceMemory(64)
    memory.learn(codes[:150])
    np.testing.assert_array_equal(memory.predict(codes[110:-1])[10:], codes[121:])


def test_a_stream_in_pieces_and_through_a_pickle_is_one_sequence(rng):
    stream = np.array([A, B, C])[rng.integers(0, 3, 3000)]
    memory = SequenceMemory(2048, n_threads=3)
    assert (memory.predict(stream[:2]) == -1).all() and memory.predict(stream[:2]).shape == (2, 20)
    for piece in np.array_split(stream, 7):
        memory = pickle.loads(pickle.dumps(memory))
        memory.learn(piece, resume=True)
    np.testing.assert_array_equal(memory.predict(stream[5:]), learned(stream, n_threads=1).predict(stream[5:]))
    np.testing.assert_array_equal(memory.predict(stream)[:-1], stream[1:])


@pytest.mark.parametrize("sdr_len", [3, 15])
def test_random_codes_and_noise_use_all_bits_evenly(sdr_len):
    codes = random_codes(20_000, 20, sdr_len, 0)
    noisy = add_noise(np.tile(codes[0], (20_000, 1)), 20, 1 / 3, 0)
    assert (np.diff(codes) > 0).all() and (np.diff(noisy) > 0).all()
    assert (overlap(noisy, codes[0]) == sdr_len * 2 // 3).all()
    np.testing.assert_allclose(np.bincount(codes.ravel()) / 20_000, sdr_len / 20, atol=0.015)
    expected = np.where(np.isin(np.arange(20), codes[0]), 2 / 3, sdr_len / 3 / (20 - sdr_len))
    np.testing.assert_allclose(np.bincount(noisy.ravel()) / 20_000, expected, atol=0.015)
    np.testing.assert_array_equal(codes, random_codes(20_000, 20, sdr_len, 0))


def test_overlaps_and_unions_are_those_of_sets(rng):
    a, b = ([set(rng.integers(0, 30, rng.integers(0, 12)).tolist()) for _ in range(20)] for _ in "ab")
    expected = np.array([[len(first & second) for second in b] for first in a])
    np.testing.assert_array_equal(overlap_matrix(a, b), expected)
    np.testing.assert_array_equal(overlap(add_noise(a, 30, 0), b), expected.diagonal())
    assert union(a[:2], b[:1]).tolist() == sorted(a[0] | a[1] | b[0])


def test_the_plots_show_the_bits_and_the_overlaps(tmp_path):
    codes = [[1, 4, -1], [4, 5, 6]]
    axes = plot_codes(codes, ["$a", "b"], tmp_path / "codes.png", sdr_size=10).axes[0]
    assert axes.collections[0].get_offsets().tolist() == [[1, 0], [4, 0], [4, 1], [5, 1], [6, 1]]
    assert axes.get_xlim() == (-0.5, 9.5) and (tmp_path / "codes.png").exists()
    assert plot_overlaps(codes).axes[0].images[0].get_array().tolist() == [[2, 1], [1, 3]]
