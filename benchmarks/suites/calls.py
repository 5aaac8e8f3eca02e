"""One item per call, pipelines, small memories, metrics and optimizers. The target is to be ahead."""

import warnings
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import faiss
import lightgbm
import numpy as np
import torch
from sklearn import neural_network
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import ndcg_score
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import sdrml
from benchmarks.data import as_packed, clustered_vectors, mnist, near_copies, rng
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.peers import their_perceptron
from benchmarks.suites.memory import filled
from sdrml import metrics, optim


def share_right(truth: Any, answer: Callable[[Any], Any] = np.ravel) -> Callable[[list[Any]], float]:
    """The quality of calls whose results give the first entries of `truth`, once each has gone through `answer`."""

    def quality(results: list[Any]) -> float:
        answers = np.concatenate([answer(result) for result in results])
        return float(np.mean(answers == truth[: len(answers)]))

    return quality


def faiss_rows(result: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return result[1][:, 0]


def race_classifiers(bench: Bench) -> None:
    X, y, X_test, y_test = mnist(bench.size(20_000, 600))
    floats, rows = X / np.float32(255), X_test[: bench.size(100, 10), None] / np.float32(255)
    encoder, weights = sdrml.FlyHash().fit(floats), rng.standard_normal((784, 2048), np.float32)
    peer = each(lambda row: np.argpartition(row @ weights, -32), rows)
    bench.race("Encode one row", each(encoder.encode, rows), {"NumPy": peer}, unit="rows")
    pairs = [
        (sdrml.MemoryClassifier(), KNeighborsClassifier()),
        (sdrml.NaiveBayes(), BernoulliNB()),
        (sdrml.Perceptron(1), their_perceptron(1, 1)),
        (sdrml.SDRClassifier(epochs=1), SGDClassifier("log_loss", max_iter=1)),
        (sdrml.MLPClassifier(epochs=1), neural_network.MLPClassifier((200, 100), max_iter=1)),
    ]
    for ours, theirs in pairs:
        name, ours, theirs = type(ours).__name__, ours.fit(floats, y), theirs.fit(floats, y)
        own, peer = (each(model.predict, rows, share_right(y_test)) for model in (ours, theirs))
        bench.race(f"{name}: predict one row", own, {"scikit-learn": peer}, unit="rows")
        if hasattr(theirs, "partial_fit"):
            own, peer = (each(lambda row, m=model: m.partial_fit(row, y[:1]), rows[:50]) for model in (ours, theirs))
            bench.race(f"{name}: learn one row", own, {"scikit-learn": peer}, unit="rows")

    def pipeline(last: Any) -> Job:
        return Job(lambda: make_pipeline(sdrml.FlyHash(), last).fit(X, y).score(X_test, y_test), 1, float)

    peers = {"with SGDClassifier": pipeline(SGDClassifier("log_loss", max_iter=6, tol=None, n_jobs=THREADS))}
    bench.race("Pipeline of FlyHash and SDRClassifier", pipeline(sdrml.SDRClassifier()), peers)


def race_map(bench: Bench) -> None:
    memory, ids, codes, rows, cues, _ = filled(bench.size(20_000), 1024, 32)
    flat, graph, packed = faiss.IndexBinaryFlat(1024), faiss.IndexBinaryHNSW(1024, 16), as_packed(codes, 1024)
    flat.add(packed)
    graph.add(packed)
    peer = each(lambda cue: flat.search(cue, 4), as_packed(cues[:200], 1024)[:, None], share_right(rows, faiss_rows))
    own = each(memory.query, cues[:200], share_right(ids[rows], lambda found: found.ids[:1]))
    bench.race("SDRMap of 20,000: query one", own, {"faiss BinaryFlat": peer}, unit="cues")
    own, peer = each(lambda code: memory.store(1, code), codes[:200]), each(graph.add, packed[:200, None])
    bench.race("SDRMap of 20,000: store one", own, {"faiss BinaryHNSW16": peer}, unit="codes")


def race_vector_memory(bench: Bench, n: int) -> None:
    X = clustered_vectors(bench.size(n))
    name, queries = f"VectorMemory of {n:,}", near_copies(X[:1000])
    memory, flat = sdrml.VectorMemory(len(X)), faiss.IndexFlatIP(384)
    memory.add(range(len(X)), X)
    flat.add(X)
    few = queries[: 200_000 // n + 20, None]
    unrelated = rng.standard_normal(few.shape, np.float32)

    def race(work: str, ours: Job, theirs: Job, unit: str = "rows") -> None:
        ours.nbytes, theirs.nbytes = memory.nbytes, X.nbytes
        bench.race(f"{name}: {work}", ours, {"faiss Flat": theirs}, unit=unit)

    def race_search(work: str, our_batches: Any, their_batches: Any, unit: str = "rows") -> None:
        truth = flat.search(np.vstack(our_batches), 1)[1][:, 0]
        ours = each(memory.search, our_batches, share_right(truth, attrgetter("keys")))
        race(work, ours, each(lambda batch: flat.search(batch, 1), their_batches, share_right(truth, faiss_rows)), unit)

    race_search("search one near copy", queries, few)
    race_search("search one that has no near copy", unrelated, unrelated)
    race_search("search 1,000 near copies", [queries], [queries], "")

    def our_turn(key: int) -> None:
        memory.search(X[key], 1, 0.9)
        memory.remove(key)
        memory.add(key, X[key])

    def their_turn(row: np.ndarray) -> None:
        flat.search(row, 1)
        flat.remove_ids(faiss.IDSelectorRange(flat.ntotal // 2, flat.ntotal // 2 + 1))
        flat.add(row)

    race("search, remove and add one", each(our_turn, range(len(few))), each(their_turn, few))


def race_ranking(bench: Bench) -> None:
    X, qid = rng.random((n := bench.size(100_000), 46), np.float32), np.arange(n) // 50
    y = np.digitize(X[:, :4].sum(axis=1), [2.2, 2.8])
    ours = sdrml.RankNet(epochs=2).fit(X, y, qid)
    settings = {"objective": "lambdarank", "num_threads": THREADS, "verbose": -1}
    theirs = lightgbm.train(settings, lightgbm.Dataset(X, y, group=np.bincount(qid)), 30)
    for name, batches in [("one query", np.split(X[:1000], 20)), ("100,000 documents", [X])]:
        peers = {"LightGBM, 30 trees": each(theirs.predict, batches)}
        bench.race(f"RankNet: score {name}", each(ours.predict, batches), peers, unit="calls")
    scores = ours.predict(X)
    peer = Job(lambda: ndcg_score(2 ** y.reshape(-1, 50) - 1, scores.reshape(-1, 50), k=10), 1, float)
    bench.race("NDCG of 2,000 queries", Job(lambda: metrics.ndcg(y, scores, qid), 1, float), {"scikit-learn": peer})


def race_optimizer(bench: Bench, n: int, n_steps: int) -> None:
    start = rng.standard_normal(bench.size(n), np.float32)

    def theirs() -> None:
        sphere = optim.Sphere(start)
        point = torch.from_numpy(sphere.parameters)
        stepper = torch.optim.Adam([point], fused=True)
        for _ in range(n_steps):
            sphere.calculate_fitness()
            point.grad = torch.from_numpy(sphere.calculate_gradient())
            stepper.step()

    ours = Job(lambda: optim.Adam().minimize(optim.Sphere(start), n_steps), n_steps)
    bench.race(f"Adam on a sphere of {n:,} parameters", ours, {"PyTorch": Job(theirs, n_steps)}, unit="steps")


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    race_classifiers(bench)
    race_map(bench)
    for n in (1000, 10_000, 100_000):
        race_vector_memory(bench, n)
    race_ranking(bench)
    race_optimizer(bench, 100, 200)
    race_optimizer(bench, 1_000_000, 20)
