"""DyadicMemory, TriadicMemory and SequenceMemory, on one thread each. The quality is the share of exact recalls."""

from typing import Any

import numpy as np

from benchmarks import corpora
from benchmarks.compiled import compiled
from benchmarks.harness import Bench, Job, each
from benchmarks.suites.code_memories import PLAIN, exact_share, plain_query
from benchmarks.suites.text import made_up_texts
from benchmarks.suites.toolbox import back_off_accuracy, count_ngrams
from benchmarks.untuned import sizes
from sdrml import DyadicMemory, SequenceMemory, TriadicMemory, random_codes
from sdrml._core.buffers import aligned_zeros

SDR_LEN = 8
N_CALLS, N_CUES, MOST_PLAIN_WRITES = 300, 20_000, 30_000
ORDER, MOST_COUNTED, TABLE = 6, 100_000, "a back-off table in Python"


def race_code_memory(bench: Bench, memory: Any, parts: list[np.ndarray], sdr_size: int) -> None:
    """The last of `parts` is recalled from the others. The plain loops do the same work however full their table is."""
    *cues, answers = parts
    n, is_dyadic = len(answers), len(parts) == 2
    store, query = ("dyadic_store", "dyadic_query") if is_dyadic else ("triadic_store", "triadic_query_z")
    n_rows = sdr_size * (sdr_size - 1) // 2 if is_dyadic else sdr_size**2
    loops = compiled("plain_loops.c", f"SIZE={sdr_size}", f"LEN={SDR_LEN}")
    table = aligned_zeros((n_rows * sdr_size // 8,), np.uint8)
    table.fill(0)  # so that the peer is not timed while it gets its pages

    def race(work: str, ours: Job, plain: Job) -> None:
        ours.nbytes, plain.nbytes = lambda _: memory.nbytes, table.nbytes
        name = f"{type(memory).__name__} of {n:,}, {SDR_LEN} bits in {sdr_size:,}"
        bench.race(f"{name}: {work}", ours, {PLAIN: plain}, unit="items")

    n_plain, first_cues = min(n, MOST_PLAIN_WRITES), [cue[:N_CUES] for cue in cues]
    plain = Job(lambda: loops(store, table, n_plain, *parts), n_plain)
    race("write a batch", Job(lambda: memory.store(*parts), n), plain)
    ours = Job(lambda: memory.query(*first_cues), len(first_cues[0]), exact_share(answers))
    race("read a batch", ours, plain_query(loops, query, table, N_CALLS, cues, answers))

    items = list(zip(*(part[:N_CALLS, None] for part in parts), strict=True))
    plain = each(lambda item: loops(store, table, 1, *item), items)
    race("write one per call", each(lambda item: memory.store(*item), items), plain)

    def plain_read(item: tuple[np.ndarray, ...]) -> np.ndarray:
        loops(query, table, 1, *item[:-1], out := np.empty_like(item[-1]))
        return out

    ours, plain = each(lambda item: memory.query(*item[:-1]), items), each(plain_read, items)
    ours.quality = plain.quality = lambda recalled: exact_share(answers)(np.vstack(recalled))
    race("read one per call", ours, plain)


def race_sequence(bench: Bench, learned: str, unseen: str) -> None:
    """Predict the next character. The table takes one character at a time, so it has one speed for both interfaces."""
    characters, numbers = np.unique(np.frombuffer((learned + unseen).encode("utf-32-le"), "u4"), return_inverse=True)
    codes, cues = np.split(random_codes(len(characters), 1024, 12, 34)[numbers], [len(learned)])
    name, few, filled = f"SequenceMemory of {len(learned):,}", learned[:MOST_COUNTED], {}

    def learn() -> None:
        filled["memory"] = SequenceMemory(1024, n_threads=1)
        filled["memory"].learn(codes)

    def count() -> None:
        filled["followers"] = count_ngrams(few, ORDER)

    def race(work: str, ours: Job, peer: Job) -> None:
        ours.nbytes = lambda _: filled["memory"].nbytes
        bench.race(f"{name}: {work}", ours, {TABLE: peer}, unit="characters")

    race("learn a batch", Job(learn, len(codes)), Job(count, len(few)))
    memory, followers = filled["memory"], filled["followers"]
    peer = Job(lambda: back_off_accuracy(followers, unseen, ORDER), len(unseen), float)
    race("predict a batch", Job(lambda: memory.predict(cues[:-1]), len(unseen), exact_share(cues[1:])), peer)
    ours = each(lambda end: memory.predict(cues[max(end - ORDER, 0) : end])[-1], range(1, len(cues) // 5))
    ours.quality = lambda predicted: exact_share(cues[1:])(np.array(predicted))
    race(f"predict one per call, from the last {ORDER}", ours, peer)
    ours = each(lambda code: memory.learn(code, resume=True), cues[:N_CALLS])
    race("learn one per call", ours, Job(lambda: count_ngrams(unseen, ORDER), len(unseen)))


def run(bench: Bench) -> None:
    rng = np.random.default_rng(35)
    for n, sdr_size in zip(sizes(bench, 400_000), (512, 2000), strict=False):
        pairs = [random_codes(n, sdr_size, SDR_LEN, rng) for _ in "xy"]
        race_code_memory(bench, DyadicMemory(sdr_size, n_threads=1), pairs, sdr_size)
    for n, sdr_size in zip(sizes(bench, 500_000), (400, 1600), strict=False):
        triples = [random_codes(n, sdr_size, SDR_LEN, rng) for _ in "xyz"]
        race_code_memory(bench, TriadicMemory(sdr_size, n_threads=1), triples, sdr_size)
    texts = made_up_texts(200) if bench.quick else corpora.texts("glosses")
    text = " ".join(texts[i] for i in rng.permutation(len(texts)).tolist())
    for n in sizes(bench, 360_000):
        race_sequence(bench, text[:n], text[-10_000:])
