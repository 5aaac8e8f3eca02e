"""SequenceMemory, SDRRegressor and the encoders of columns, on one thread each; and one item per call."""

from collections import Counter, defaultdict
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from river.tree import HoeffdingTreeRegressor
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score

import sdrml
from benchmarks.data import rng
from benchmarks.harness import Bench, Job, each
from sdrml.memory import sequence_recall

SIZE, LEN = 2048, 20  # of a symbol's code
NGRAM_ORDERS = range(3, 13)


def sequences(bench: Bench) -> None:
    alphabet, n = sdrml.random_codes(500, SIZE, LEN, rng), bench.size(1000, 50)
    clean = alphabet[rng.integers(0, 500, (n, 20))]
    noisy = sdrml.add_noise(clean.reshape(-1, LEN), SIZE, 0.2, rng).reshape(clean.shape)
    memory = sdrml.SequenceMemory(SIZE, n_threads=1)
    for sequence in clean:
        memory.learn(sequence)
    right, right_from_noise = (
        (np.array([memory.predict(cue)[:-1] for cue in cues]) == clean[:, 1:]).all(axis=2) for cues in (clean, noisy)
    )
    bench.at_least(f"{n:,} sequences: next code right, once three symbols are seen", right[:, 2:].mean(), 0.995)
    bench.at_least("The same with a fifth of the cues' bits wrong", right_from_noise[:, 2:].mean(), 0.98)
    for n_seen in 1, 2:
        measured, formula = right[:, n_seen - 1].mean(), sequence_recall(n, 500, n_seen)
        bench.figure(f"Next code right after symbol {n_seen}", f"{measured:.1%} (formula {formula:.1%})")


def count_ngrams(text: str, longest: int) -> dict[str, Counter[str]]:
    followers: dict[str, Counter[str]] = defaultdict(Counter)
    for place, character in enumerate(text):
        for length in range(min(longest, place) + 1):
            followers[text[place - length : place]][character] += 1
    return followers


def back_off_accuracy(followers: dict[str, Counter[str]], text: str, order: int) -> float:
    """Predict the most frequent follower of the longest known context of up to `order` characters."""
    n_right = 0
    for place in range(1, len(text)):
        contexts = (text[place - length : place] for length in range(min(order, place), -1, -1))
        counts = next(followers[context] for context in contexts if context in followers)
        n_right += max(counts, key=counts.__getitem__) == text[place]
    return n_right / (len(text) - 1)


def next_character(bench: Bench) -> None:
    """The text is the language reference that comes with Python, with each paragraph once."""
    paragraphs = dict.fromkeys(" ".join(part.split()) for topic in topics.values() for part in topic.split("\n\n"))
    text = " ".join(paragraphs)[: bench.size(400_000, 10_000)]
    n_train = len(text) * 9 // 10
    characters, numbers = np.unique(list(text), return_inverse=True)
    codes = sdrml.random_codes(len(characters), SIZE, LEN, rng)[numbers]

    def learn() -> sdrml.SequenceMemory:
        memory = sdrml.SequenceMemory(SIZE, n_threads=1)
        memory.learn(codes[:n_train])
        return memory

    memory, followers = learn(), count_ngrams(text[:n_train], max(NGRAM_ORDERS))
    accuracy = (memory.predict(codes[n_train:-1]) == codes[n_train + 1 :]).all(axis=1).mean()
    best, order = max((back_off_accuracy(followers, text[n_train:], order), order) for order in NGRAM_ORDERS)
    bench.at_least(f"Next character, against a back-off table of its best order, {order}", accuracy, best)
    learning = bench.time(Job(learn, n_train))["seconds"]
    predicting = bench.time(Job(lambda: memory.predict(codes[n_train:]), len(text) - n_train))["seconds"]
    bench.figure("Characters learned, and predicted, per second", f"{1 / learning:,.0f} and {1 / predicting:,.0f}")
    bench.figure("Bytes per character learned", f"{memory.nbytes / n_train:.0f}")


def hoeffding_tree(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, y_test: np.ndarray) -> Job:
    records, test_records = ([dict(enumerate(row)) for row in rows.tolist()] for rows in (X, X_test))

    def grow_tree() -> Any:
        tree = HoeffdingTreeRegressor()
        for record, target in zip(records, y.tolist(), strict=True):
            tree.learn_one(record, target)
        return tree

    return Job(grow_tree, len(X), lambda tree: r2_score(y_test, list(map(tree.predict_one, test_records))))


def regression(bench: Bench) -> None:
    n = bench.size(50_000)
    X, y = make_friedman1(n + n // 5, n_features=5, noise=1, random_state=2718)
    X, y, X_test, y_test = X[:n], y[:n], X[n:], y[n:]

    def score(model: Any) -> float:
        return float(model.score(X_test, y_test))

    ours = Job(lambda: sdrml.SDRRegressor(n_threads=1).fit(X, y), n, score)
    river = hoeffding_tree(X, y, X_test, y_test)
    race = bench.race("Friedman 1, one pass (R2)", ours, {"river's Hoeffding tree": river}, 30, unit="rows")
    bench.at_least("Friedman 1, R2 of fit", race["ours"]["quality"], 0.95, ".4f")
    bench.at_least("Friedman 1, R2 of partial_fit", score(sdrml.SDRRegressor().partial_fit(X, y)), 0.95, ".4f")
    bench.figure("Friedman 1, R2 of LightGBM", f"{score(LGBMRegressor(verbose=-1).fit(X, y)):.4f}")


def ring_runs(starts: np.ndarray, first_bit: int) -> np.ndarray:
    """Runs of 8 bits on a ring of 56, from a table of all of them, which is NumPy's fastest way."""
    table = np.sort((np.arange(56)[:, None] + np.arange(8)) % 56).astype(np.int32) + first_bit
    return table.take(starts, axis=0)


def pandas_dates(times: pd.Series) -> np.ndarray:
    seconds = times.dt.tz_localize(None).to_numpy().view(np.int64) // 10**6
    days = seconds // 86400
    starts = (seconds - days * 86400) * 56 // 86400, (days + 3) % 7 * 8, days * 400 % 146097 * 56 // 146097
    return np.hstack([ring_runs(part, 64 * i) for i, part in enumerate(starts)])


def encoders(bench: Bench) -> None:
    n = bench.size(1_000_000)
    values = rng.uniform(-5, 20, (n, 1))
    encoder = sdrml.ScalarEncoder(n_threads=1).fit(values)
    (low, high), expected = encoder.ranges_[0], encoder.encode(values)

    def starts() -> np.ndarray:
        """These peers leave out missing values and those beyond the range."""
        return ((values - low) * (40 / (high - low)) + 4.5).astype(np.int32)

    def agreement(codes: np.ndarray) -> float:
        return float((codes == expected).all(axis=1).mean())

    def race(work: str, ours: Job, peers: dict[str, Job]) -> None:
        seconds = bench.race(work, ours, peers, 5, unit="values")["ours"]["seconds"]
        limit = bench.time(Job(lambda: np.full(expected.nbytes, 1, np.uint8), n))["seconds"]
        bench.figure(f"{work}, against only filling the result", f"{limit / seconds:.0%} of {1 / limit:,.0f}/s")

    peers = {
        "NumPy": Job(lambda: starts() + np.arange(8, dtype=np.int32), n, agreement),
        "NumPy, from a table": Job(lambda: ring_runs(starts()[:, 0], 0), n, agreement),
    }
    race("Encode numbers", Job(lambda: encoder.encode(values), n, agreement), peers)
    naive = pd.Series(rng.integers(14 * 10**14, 18 * 10**14, n).astype("M8[us]"))
    for name, times in {
        "dates": naive,
        "dates in a time zone": naive.dt.tz_localize("UTC").dt.tz_convert("CET"),
    }.items():
        encoder = sdrml.DateEncoder(n_threads=1).fit(times)
        expected = encoder.encode(times)
        ours = Job(lambda encoder=encoder, times=times: encoder.encode(times), n, agreement)
        peer = Job(lambda times=times: pandas_dates(times), n, agreement)
        race(f"Encode {name}", ours, {"pandas and NumPy": peer})


def single_calls(bench: Bench) -> None:
    n = bench.size(5000)
    codes, X = sdrml.random_codes(n, 1000, 10, rng), rng.random((n, 1, 5))
    times, words = rng.integers(0, 2 * 10**9, (n, 1, 1)).astype("M8[s]"), [f"word {i}" for i in range(n)]
    pairs, triples, sequence = sdrml.DyadicMemory(1000), sdrml.TriadicMemory(1000), sdrml.SequenceMemory(1000)
    regressor, numbers = sdrml.SDRRegressor().fit(X[:, 0], X[:, 0, 0]), sdrml.ScalarEncoder().fit(X[:, 0, :1])
    calls = {
        "DyadicMemory.store": each(lambda code: pairs.store(code, code), codes),
        "DyadicMemory.query": each(pairs.query, codes),
        "TriadicMemory.store": each(lambda code: triples.store(code, code, code), codes),
        "TriadicMemory.query": each(lambda code: triples.query(code, code), codes),
        "SequenceMemory.learn": each(lambda code: sequence.learn(code, resume=True), codes),
        "SequenceMemory.predict": each(sequence.predict, codes),
        "SDRRegressor.partial_fit": each(lambda row: regressor.partial_fit(row, 0.5), X),
        "SDRRegressor.predict": each(regressor.predict, X),
        "ScalarEncoder.encode": each(numbers.encode, X[:, 0, 0].tolist()),
        "CategoryEncoder.encode": each(sdrml.CategoryEncoder().fit([["a"]]).encode, words),
        "DateEncoder.encode": each(sdrml.DateEncoder().fit(times[0]).encode, times),
        "RecordEncoder.encode, a number and a word": each(
            sdrml.RecordEncoder().fit({"size": 1, "word": "a"}).encode, [{"size": 0.5, "word": word} for word in words]
        ),
    }
    for name, job in calls.items():
        bench.at_most(f"One item per call, us: {name}", bench.time(job)["seconds"] * 1e6, 20, ".1f")


def run(bench: Bench) -> None:
    sequences(bench)
    next_character(bench)
    regression(bench)
    encoders(bench)
    single_calls(bench)
