import numpy as np

import sdrml
from kinds.base import QUESTIONS, Kind
from kinds.memories import codes


def store_pairs(memory, X, y, more=False):
    memory.store(codes(X), y[:, None] * 7 + [0, 3, 5 + more])
    return memory


def store_triples(memory, X, y, more=False):
    memory.store(codes(X[:20]), codes(X[20:40]), y[:20, None] * 7 + [0, 3, 5 + more])
    return memory


def query_triples(memory):
    cues = codes(QUESTIONS)
    return np.stack([memory.query(**dict.fromkeys(parts, cues), sdr_len=4) for parts in ("xy", "xz", "yz")])


def learn_sequence(memory, X, y, more=False):
    memory.learn(codes(X), resume=more)
    return memory


def records(X):
    """A number that may be missing, a word, a time, an angle and a column to leave out."""
    X = X.astype(np.int64)
    return {
        "number": np.where(X[:, 1] > 30, np.nan, X[:, 0]),
        "word": [f"word {value}" for value in X[:, 2]],
        "time": (1_700_000_000 + X.sum(axis=1) * 100_003).astype("M8[s]"),
        "angle": X[:, 3] * 20,
        "id": np.arange(len(X)),
    }


def of_records(make, *names):
    def chosen(X):
        return {name: column for name, column in records(X).items() if name in names or not names}

    return Kind(
        make, lambda model, X, y, more=False: model.fit(chosen(X)), lambda model: model.encode(chosen(QUESTIONS)), False
    )


def stream(model, X, y, more=False):
    return model.partial_fit(codes(X), y)


KINDS = {
    "DyadicMemory": Kind(
        lambda: sdrml.DyadicMemory(32, 24), store_pairs, lambda memory: memory.query(codes(QUESTIONS), 4), False
    ),
    "TriadicMemory": Kind(lambda: sdrml.TriadicMemory(32), store_triples, query_triples, False),
    "SequenceMemory": Kind(
        lambda: sdrml.SequenceMemory(32), learn_sequence, lambda memory: memory.predict(codes(QUESTIONS)), False
    ),
    "ScalarEncoder": of_records(sdrml.ScalarEncoder, "number", "angle"),
    "CategoryEncoder": of_records(sdrml.CategoryEncoder, "number", "word"),
    "DateEncoder": of_records(lambda: sdrml.DateEncoder(timezone="Europe/Paris"), "time", "id"),
    "RecordEncoder": of_records(
        lambda: sdrml.RecordEncoder(encoders={"angle": sdrml.ScalarEncoder(period=360), "id": "drop"})
    ),
    "SDRRegressor": Kind(lambda: sdrml.SDRRegressor(epochs=2)),
    "SDRRegressor-codes": Kind(
        lambda: sdrml.SDRRegressor(sdr_size=32), stream, lambda model: model.predict(codes(QUESTIONS)), False
    ),
}
