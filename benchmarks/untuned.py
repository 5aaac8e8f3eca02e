"""The sizes and inputs of the suites `sizes` and `sizes_commands`. No default was chosen on these."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman3

from benchmarks import corpora
from benchmarks.data import clustered_vectors, near_copies
from benchmarks.harness import Bench, Job
from benchmarks.suites.text import made_up_texts
from benchmarks.suites.text_scale import joined, with_near_copies

QUICK_SIZE, ONCE_SECONDS = 1000, 0.5
CYRILLIC = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
COPY_COSINE, ROWS_PER_COPY = 0.91, 10
NPROBE = 4  # with which faiss finds nearly all of those copies
ROWS_PER_SPIKE = 2500
N_SHOPS = 30


class BriefBench(Bench):
    """Adds to the results of another bench, but times long jobs only once, since there are many."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench.quick, bench.races, bench.figures)

    def time(self, job: Job) -> dict[str, Any]:
        once = Bench(quick=True).time(job)
        return once if self.quick or once["seconds"] * job.n > ONCE_SECONDS else super().time(job)


def sizes(bench: Bench, usual: int, largest: int | None = None) -> list[int]:
    """A tenth of the usual size, and ten times it or else `largest`."""
    return [QUICK_SIZE] if bench.quick else [usual // 10, largest or usual * 10]


def network_epochs(n_rows: int) -> int:
    """The passes that both sides' networks make. A large table needs few, and so does a quick run."""
    return 20 if QUICK_SIZE < n_rows < 50_000 else 2


def mixed_texts(n_texts: int, quick: bool) -> list[str]:
    """Joined pairs of real texts, a third in Cyrillic letters, with near copies. A quick run fetches nothing."""
    rng = np.random.default_rng(31)
    real = made_up_texts(4000) if quick else corpora.texts("glosses") + corpora.texts("dictionary")
    rewritten = [text.lower().translate(CYRILLIC) for text in real[::5]]
    texts = joined(real, n_texts - n_texts // 3, 2, rng) + joined(rewritten, n_texts // 3, 2, rng)
    return with_near_copies([texts[i] for i in rng.permutation(n_texts).tolist()], rng)


def vectors_with_copies(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Vectors of 128 features, and a mask of the tenth that are near copies of an earlier original."""
    X, rows = clustered_vectors(n_rows, 128), np.arange(n_rows)
    is_copy = rows % ROWS_PER_COPY == ROWS_PER_COPY - 1
    sources = np.random.default_rng(32).integers(rows[is_copy])
    sources -= is_copy[sources]
    X[is_copy] = near_copies(X[sources], COPY_COSINE)
    return X, is_copy


def spiky_metrics(n_rows: int, n_metrics: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Request counts by the minute, which are higher in office hours. Returns values, times and a mask of the spikes.

    A spike adds 100 to 300 to one metric, whose usual level is 20 or 60.
    """
    rng, minutes = np.random.default_rng(33), np.arange(n_rows)
    is_busy = (minutes // 1440 % 7 < 5) & (abs(minutes % 1440 - 780) < 240)
    values = rng.poisson(20 + 40 * is_busy[:, None], (n_rows, n_metrics)).astype(float)
    spikes = np.arange(ROWS_PER_SPIKE - 500, n_rows - 400, ROWS_PER_SPIKE)
    spikes += rng.integers(400, size=len(spikes))
    values[spikes, rng.integers(n_metrics, size=len(spikes))] += rng.uniform(100, 300, len(spikes)).round()
    return values, np.datetime64("1990-01-01", "s") + 60 * minutes, np.isin(minutes, spikes)


def share_of_spikes(scores: np.ndarray, is_spike: np.ndarray) -> float:
    """The share of the spikes that are among as many top scores. The rows before the first spike are for learning."""
    scored = slice(is_spike.argmax(), len(scores))
    scores, is_spike = scores[scored], is_spike[scored]
    return float(is_spike[np.argpartition(-scores, is_spike.sum())[: is_spike.sum()]].mean())


def mixed_table(n_rows: int, seed: int) -> pd.DataFrame:
    """Friedman 3 in `target`, plus an effect of the shop and of the weekend. One number in fifty is blank."""
    rng = np.random.default_rng(seed)
    X, y = make_friedman3(n_rows, noise=0.05, random_state=seed)
    shops = rng.integers(N_SHOPS, size=n_rows)
    table = pd.DataFrame(np.where(rng.random(X.shape) < 0.02, np.nan, X.round(4)), columns=list("abcd"))
    table["shop"] = pd.Series([f"shop {number}" for number in range(N_SHOPS)]).take(shops).array
    table["day"] = pd.to_datetime(rng.integers(18_000, 20_000, n_rows), unit="D")
    table["target"] = (y + 0.2 * np.sin(shops) + 0.2 * (table["day"].dt.day_of_week >= 5)).round(4)
    return table
