"""The encoders of columns and of text. `encode` has one thread, as its peers do."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

import sdrml
from benchmarks import corpora
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.suites.text import made_up_texts
from benchmarks.suites.toolbox import pandas_dates, ring_runs
from benchmarks.untuned import sizes

N_CATEGORIES, N_CHECKED, MOST_PEER_ROWS, MOST_PEER_TEXTS = 5000, 50_000, 200_000, 20_000
USUAL_ROWS, TEXT_BITS = 1_000_000, 65536


def events(n_rows: int) -> pd.DataFrame:
    """Prices as float32, products whose frequencies fall as a power, and times in order in New York."""
    rng = np.random.default_rng(36)
    names = pd.Series([f"product/{number:x}" for number in range(N_CATEGORIES)])
    times = pd.Series(np.linspace(7e14, 19e14, n_rows).astype(np.int64).astype("M8[us]"))
    columns = {
        "price": 900 * rng.random(n_rows, np.float32),
        "product": names.take((N_CATEGORIES ** rng.random(n_rows)).astype(int) - 1).array,
        "time": times.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
    }
    return pd.DataFrame(columns)


def race_columns(bench: Bench, table: pd.DataFrame) -> None:
    """The peers give the same bits. They look a category up in a table of the known ones, which is made beforehand."""
    n, sample = len(table), table[:MOST_PEER_ROWS]
    numbers = sdrml.ScalarEncoder(n_threads=1).fit(sample[["price"]])
    categories = sdrml.CategoryEncoder(n_threads=1).fit(sample[["product"]])
    (low, high), known = numbers.ranges_[0].tolist(), pd.Index(table["product"].unique())
    known_codes = categories.encode(known.to_frame(name="product"))

    def prices(rows: pd.DataFrame) -> np.ndarray:
        return ring_runs(((rows["price"].to_numpy() - low) * (40 / (high - low)) + 4.5).astype(np.int32), 0)

    def products(rows: pd.DataFrame) -> np.ndarray:
        places, distinct = pd.factorize(rows["product"])
        return known_codes[known.get_indexer(distinct)].take(places, axis=0)

    def records(rows: pd.DataFrame) -> np.ndarray:
        codes = np.hstack([prices(rows), products(rows), pandas_dates(rows["time"])])
        codes += np.repeat([0, 64, 64 + categories.sdr_size_], [8, 8, 24]).astype(np.int32)
        return codes

    def race(encoder: Any, rows: pd.DataFrame, peer: Callable[[pd.DataFrame], np.ndarray]) -> None:
        expected = encoder.encode(rows[:N_CHECKED])

        def agreement(codes: np.ndarray) -> float:
            return float((codes[:N_CHECKED] == expected).all(axis=1).mean())

        part = rows[:USUAL_ROWS]
        ours, theirs = Job(lambda: encoder.encode(rows), n, agreement), Job(lambda: peer(part), len(part), agreement)
        bench.race(f"{type(encoder).__name__}: encode {n:,}", ours, {"pandas and NumPy": theirs}, unit="rows")

    race(numbers, table[["price"]], prices)
    race(categories, table[["product"]], products)
    race(sdrml.DateEncoder(n_threads=1).fit(sample[["time"]]), table[["time"]], lambda rows: pandas_dates(rows["time"]))
    race(sdrml.RecordEncoder(encoders={"time": sdrml.DateEncoder()}, n_threads=1).fit(sample), table, records)


def race_transformers(bench: Bench, table: pd.DataFrame) -> None:
    """What a pipeline calls. scikit-learn's transformers set one bit in a row, where sdrml's set eight."""
    pairs = {
        "price": (sdrml.ScalarEncoder(n_threads=1), KBinsDiscretizer(40, strategy="uniform")),
        "product": (sdrml.CategoryEncoder(n_threads=1), OneHotEncoder()),
    }

    def job(transformer: Any, rows: pd.DataFrame) -> Job:
        return Job(lambda: transformer.fit_transform(rows), len(rows))

    for column, (ours, theirs) in pairs.items():
        peers = {type(theirs).__name__: job(theirs, table[[column]][:MOST_PEER_ROWS])}
        work = f"{type(ours).__name__}: `fit_transform` {len(table):,}"
        bench.race(work, job(ours, table[[column]]), peers, unit="rows")


def race_texts(bench: Bench, texts: list[str], labels: np.ndarray, n: int) -> None:
    """The pipelines learn which corpus a text is from, and are scored on the last 2,000."""
    n_peer = min(n, MOST_PEER_TEXTS)
    encoder, hasher = sdrml.TextEncoder(TEXT_BITS, n_threads=1), HashingVectorizer(n_features=TEXT_BITS, binary=True)
    peers = {"HashingVectorizer": Job(lambda: hasher.transform(texts[:n_peer]), n_peer)}
    bench.race(f"TextEncoder: transform {n:,}", Job(lambda: encoder.transform(texts[:n]), n), peers, unit="texts")

    def job(size: int, *steps: Any) -> Job:
        pipeline = make_pipeline(*steps)
        return Job(
            lambda: pipeline.fit(texts[:size], labels[:size]),
            size,
            lambda _: pipeline.score(texts[-2000:], labels[-2000:]),
        )

    ours = job(n, sdrml.TextEncoder(TEXT_BITS, n_threads=THREADS), sdrml.SDRClassifier(n_threads=THREADS))
    peers = {"HashingVectorizer and SGDClassifier": job(n_peer, hasher, SGDClassifier(n_jobs=THREADS, random_state=0))}
    bench.race(f"Pipeline of TextEncoder and SDRClassifier: fit {n:,}", ours, peers, unit="texts")


def run(bench: Bench) -> None:
    for n in sizes(bench, USUAL_ROWS):
        table = events(n)
        race_columns(bench, table)
        race_transformers(bench, table)

    parts = [made_up_texts(2000)] * 2 if bench.quick else list(map(corpora.texts, corpora.CORPORA))
    labels = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    order, in_order = np.random.default_rng(37).permutation(len(labels)), [text for part in parts for text in part]
    texts = [in_order[i] for i in order.tolist()]
    for n in sizes(bench, 64_000, largest=420_000):
        race_texts(bench, texts, labels[order], n)
    calls = [[text] for text in texts[:300]]
    peers = {"HashingVectorizer": each(HashingVectorizer(n_features=TEXT_BITS, binary=True).transform, calls)}
    ours = each(sdrml.TextEncoder(TEXT_BITS, n_threads=1).transform, calls)
    bench.race("TextEncoder: transform one per call", ours, peers, unit="texts")
