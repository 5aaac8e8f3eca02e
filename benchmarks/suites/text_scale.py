"""De-duplicating long documents, a million texts, templated texts, and embeddings beside semhash."""

import time

import numpy as np

from benchmarks import corpora
from benchmarks.harness import THREADS, Bench, Job
from benchmarks.suites.text import deduplicated, made_up_texts, race
from sdrml import TextMemory, VectorMemory

MODEL, N_EMBEDDED, COSINE = "sentence-transformers/all-MiniLM-L6-v2", 4000, 0.9
COPIED_SHARE, MOST_CHANGED = 0.15, 0.06


def with_near_copies(texts: list[str], rng: np.random.Generator) -> list[str]:
    """Some texts give way to an earlier one with a share of its words changed, on both sides of the threshold."""
    for i in np.flatnonzero(rng.random(len(texts)) < COPIED_SHARE)[1:].tolist():
        words = texts[rng.integers(i)].split()
        for place in np.flatnonzero(rng.random(len(words)) < rng.random() * MOST_CHANGED).tolist():
            words[place] = f"changed{i}"
        texts[i] = " ".join(words)
    return texts


def joined(texts: list[str], n_joined: int, n_parts: int, rng: np.random.Generator) -> list[str]:
    return [" ".join([texts[i] for i in row]) for row in rng.integers(0, len(texts), (n_joined, n_parts)).tolist()]


def minilm_embeddings() -> np.ndarray:
    cached = corpora.CACHE / f"descriptions-minilm-{N_EMBEDDED}.npy"
    if not cached.exists():
        from sentence_transformers import SentenceTransformer

        np.save(cached, SentenceTransformer(MODEL).encode(corpora.texts("descriptions")[:N_EMBEDDED]))
    return np.load(cached)


def race_semhash(bench: Bench, name: str, X: np.ndarray) -> None:
    """Both start from the embeddings. The quality is the share of an exact search's duplicates that are dropped."""
    from semhash import SemHash

    rows = range(len(X))
    truth = VectorMemory(recall=1).deduplicate(rows, X, COSINE).found

    def semhash() -> np.ndarray:
        result = SemHash.from_embeddings(X, list(map(str, rows)), model=None).self_deduplicate(COSINE)
        return ~np.isin(rows, list(map(int, result.selected)))

    def ours() -> np.ndarray:
        return VectorMemory(n_threads=THREADS).deduplicate(rows, X, COSINE).found

    jobs = [Job(run, len(X), lambda dropped: dropped[truth].mean()) for run in (ours, semhash)]
    bench.race(f"De-duplicate {len(X):,} {name}", jobs[0], {"semhash": jobs[1]}, target=15, unit="vectors")


def slowest_add(texts: list[str]) -> float:
    """The time of the slowest add of 1,000 texts, as a multiple of the median."""
    memory, times = TextMemory(n_threads=THREADS), []
    for start in range(0, len(texts), 1000):
        batch, began = texts[start : start + 1000], time.perf_counter()
        memory.add(range(start, start + len(batch)), batch)
        times.append(time.perf_counter() - began)
    return float(max(times) / np.median(times))


def run(bench: Bench) -> None:
    rng = np.random.default_rng(0)
    real = made_up_texts(500) if bench.quick else [text for name in corpora.CORPORA for text in corpora.texts(name)]
    long_texts = with_near_copies(joined(real, bench.size(2500, 50), 80, rng), rng)
    many = with_near_copies(real + joined(real, bench.size(1_000_000, 1000) - len(real), 2, rng), rng)
    for name, texts in (("long documents", long_texts), ("real and joined texts", many)):
        peers = ["gaoya"] if bench.quick or texts is many else ["rensa", "gaoya", "FastSketchLSH"]
        race(bench, name, texts, deduplicated(texts, recall=1)[0], peers)
    bench.at_most("The slowest add of 1,000 of those texts, in medians", slowest_add(many), 100, ".0f")

    template = " ".join(f"word{i}" for i in range(36))
    alike = [template + "".join(f" own{i}x{j}" for j in range(6)) for i in range(bench.size(100_000))]
    seconds = bench.time(Job(lambda: deduplicated(alike)))["seconds"]
    bench.figure(f"Seconds for {len(alike):,} templated texts, any two at a similarity of 0.74", f"{seconds:.2f}")
    if not bench.quick:
        race_semhash(bench, "MiniLM embeddings of descriptions", minilm_embeddings())
        race_semhash(bench, "256-d embeddings of descriptions", corpora.embeddings("descriptions"))
