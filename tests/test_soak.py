"""Many small calls must not grow the process. SDRML_SOAK_ROUNDS sets how often each case makes its calls."""

import os

import numpy as np
import psutil
import pytest
from kinds import table

import sdrml

X, y = table(0)
CODES = sdrml.random_codes(200, 128, 8, 0)
TEXTS = [f"text {i} of some length, {i * i}" for i in range(200)]


def sdr_map():
    memory = sdrml.SDRMap(128, 4)
    return lambda i, row: (memory.store(i, CODES[row]), memory.query(CODES[row]))


def keyed(memory, items):
    def calls(i, row):
        memory.add(str(i), items[row])
        memory.deduplicate(i, items[row - 100])
        memory.search(items[row])
        memory.remove(str(i - 3))

    return calls


def code_memories():
    pairs, triples, sequence = sdrml.DyadicMemory(128), sdrml.TriadicMemory(128), sdrml.SequenceMemory(128)
    sequence.learn(CODES)

    def calls(_, row):
        x, y, z = CODES[[row, row - 1, row - 2]]
        pairs.store(x, y), pairs.query(x), triples.store(x, y, z), triples.query(x, y), sequence.predict([x, y])

    return calls


def detector():
    model = sdrml.AnomalyDetector()
    return lambda i, row: model.update(X[row, :1], [np.datetime64(60 * i, "s")])


def encoders():
    records = np.array([[number, text, np.datetime64(number, "D")] for number, text in enumerate(TEXTS)], object)
    record, text, fly = sdrml.RecordEncoder().fit(records), sdrml.TextEncoder().fit(TEXTS), sdrml.FlyHash().fit(X)
    return lambda _, row: (record.encode(records[row, None]), text.encode(TEXTS[row]), fly.encode(X[row, None]))


def learners():
    classifiers = [sdrml.MLPClassifier((8,)).fit(X, y), sdrml.MemoryClassifier().fit(X, y)]
    regressor = sdrml.SDRRegressor().fit(X, X[:, 0])

    def calls(_, row):
        regressor.partial_fit(X[row, None], X[row, :1])
        for model in (*classifiers, regressor):
            model.predict(X[row, None])

    return calls


CASES = {
    "map": sdr_map,
    "vectors": lambda: keyed(sdrml.VectorMemory(50), X),
    "texts": lambda: keyed(sdrml.TextMemory(50), TEXTS),
    "code memories": code_memories,
    "detector": detector,
    "encoders": encoders,
    "learners": learners,
}


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
@pytest.mark.parametrize("name", CASES)
def test_many_small_calls_do_not_grow_memory(name):
    calls, n_rounds, sizes = CASES[name](), int(os.environ.get("SDRML_SOAK_ROUNDS", 6000)) // 2, []
    for half in range(2):
        for i in range(half * n_rounds, (half + 1) * n_rounds):
            calls(i, i % 200)
        sizes.append(psutil.Process().memory_info().rss)
    assert sizes[1] - sizes[0] < 300_000
