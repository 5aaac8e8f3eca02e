"""SDRRegressor, MLPRegressor and AnomalyDetector. A regressor's quality is its R2 on rows that it has not learned."""

from collections.abc import Callable
from typing import Any

import numpy as np
from lightgbm import LGBMRegressor
from sklearn.datasets import make_friedman2
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import sdrml
from benchmarks.harness import THREADS, Bench, Job, each
from benchmarks.suites.anomalies import PEER
from benchmarks.suites.toolbox import hoeffding_tree
from benchmarks.table_peers import half_space_scores, network_pipeline, their_network, trees_pipeline
from benchmarks.untuned import ROWS_PER_SPIKE, mixed_table, network_epochs, share_of_spikes, sizes, spiky_metrics

N_TEST, N_CALLS, MOST_PEER_ROWS, MOST_STREAMED = 10_000, 200, 50_000, 20_000


def fit_job(model: Any, X: Any, y: Any, test: tuple[Any, Any]) -> Job:
    return Job(lambda: model.fit(X, y), len(X), lambda _: model.score(*test))


def predict_job(model: Any, batches: Any, y_test: np.ndarray) -> Job:
    n_rows = sum(map(len, batches))
    return Job(each(model.predict, batches).run, n_rows, lambda parts: r2_score(y_test[:n_rows], np.hstack(parts)))


def friedman2(n: int, scaled: bool = False) -> list[np.ndarray]:
    """X, y, X_test and y_test. scikit-learn's network gets them scaled beforehand, and as float32."""
    X, y = make_friedman2(n + N_TEST, noise=50, random_state=38)
    if scaled:
        X, y = scale(X).astype(np.float32), scale(y).astype(np.float32)
    return [X[:n], y[:n], X[n:], y[n:]]


def race_regressor(bench: Bench, n: int, ours: Any, name: str, theirs: Any, their_data: list[np.ndarray]) -> None:
    """LightGBM predicts through its booster, which is quicker."""
    title, (X, y, *test), (their_X, their_y, *their_test) = type(ours).__name__, friedman2(n), their_data
    peers = {name: fit_job(theirs, their_X, their_y, their_test)}
    bench.race(f"{title}: fit {n:,}", fit_job(ours, X, y, test), peers, unit="rows")
    contestants = (ours, test), (getattr(theirs, "booster_", theirs), their_test)
    for interface, rows in {"a batch": np.s_[None], "one per call": np.s_[:N_CALLS, None]}.items():
        own, peer = (predict_job(model, X_test[rows], y_test) for model, (X_test, y_test) in contestants)
        bench.race(f"{title} of {n:,}: predict {interface}", own, {name: peer}, unit="rows")


def race_regressors(bench: Bench, n: int) -> None:
    trees, epochs = LGBMRegressor(verbose=-1, n_jobs=THREADS), network_epochs(n)
    race_regressor(bench, n, sdrml.SDRRegressor(n_threads=THREADS), "LightGBM", trees, friedman2(n))
    network, scaled = sdrml.MLPRegressor(epochs=epochs, n_threads=THREADS), friedman2(min(n, MOST_PEER_ROWS), True)
    race_regressor(bench, n, network, "scikit-learn", their_network(epochs), scaled)


def stream_job(make: Callable[[], Any], data: list[np.ndarray]) -> Job:
    X, y, *test = data

    def stream() -> Any:
        model = make()
        for row, target in zip(X[:, None], y[:, None], strict=True):
            model.partial_fit(row, target)
        return model

    return Job(stream, len(X), lambda model: model.score(*test))


def race_streams(bench: Bench, n: int) -> None:
    """Learn one row per call, from the start. The networks get a tenth of the rows."""
    ours, river = stream_job(sdrml.SDRRegressor, friedman2(n)), hoeffding_tree(*friedman2(n))
    bench.race(f"SDRRegressor: learn {n:,}, one per call", ours, {"river's Hoeffding tree": river}, unit="rows")
    ours, peer = stream_job(sdrml.MLPRegressor, friedman2(n // 10)), stream_job(their_network, friedman2(n // 10, True))
    bench.race(f"MLPRegressor: learn {n // 10:,}, one per call", ours, {"scikit-learn": peer}, unit="rows")


def race_pipelines(bench: Bench, n: int) -> None:
    X, X_test = mixed_table(n, 41), mixed_table(N_TEST, 42)
    y, test = X.pop("target"), (X_test, X_test.pop("target"))
    ours = make_pipeline(sdrml.RecordEncoder(n_threads=THREADS), sdrml.SDRRegressor(n_threads=THREADS))
    peers = {"LightGBM": fit_job(trees_pipeline(THREADS), X, y, test)}
    bench.race(f"Pipeline of RecordEncoder and SDRRegressor: fit {n:,}", fit_job(ours, X, y, test), peers, unit="rows")
    epochs = network_epochs(n)
    ours = make_pipeline(sdrml.TablePreparer(), sdrml.MLPRegressor(epochs=epochs, n_threads=THREADS))
    peers = {"scikit-learn": fit_job(network_pipeline(epochs), X[:MOST_PEER_ROWS], y[:MOST_PEER_ROWS], test)}
    bench.race(f"Pipeline of TablePreparer and MLPRegressor: fit {n:,}", fit_job(ours, X, y, test), peers, unit="rows")


def race_detector(bench: Bench, n_rows: int, n_metrics: int, one_per_call: bool = False) -> None:
    values, times, is_spike = spiky_metrics(n_rows, n_metrics)
    few = values[:MOST_STREAMED]
    calls = [(values, times)]
    if one_per_call:
        names = [f"metric {number}" for number in range(n_metrics)]
        readings = (dict(zip(names, row, strict=True)) for row in values.tolist())
        calls = list(zip(readings, times.tolist(), strict=True))

    def detect() -> tuple[list[np.ndarray], sdrml.AnomalyDetector]:
        detector = sdrml.AnomalyDetector()
        return [detector.update(*call) for call in calls], detector

    ours = Job(
        detect, n_rows, lambda result: share_of_spikes(np.hstack(result[0]), is_spike), lambda result: result[1].nbytes
    )
    peer = Job(lambda: half_space_scores(few), len(few), lambda scores: share_of_spikes(scores, is_spike))
    work = f"AnomalyDetector: {n_rows:,} x {n_metrics}, {'one dict per call' if one_per_call else 'a batch'}"
    bench.race(work, ours, {PEER: peer}, unit="rows")


def run(bench: Bench) -> None:
    for n in sizes(bench, 50_000):
        race_regressors(bench, n)
        race_pipelines(bench, n)
    race_streams(bench, bench.size(5000, 300))
    for n in sizes(bench, 2_000_000):
        race_detector(bench, max(n, ROWS_PER_SPIKE), 1)
    race_detector(bench, bench.size(MOST_STREAMED, ROWS_PER_SPIKE), 3, one_per_call=True)
    race_detector(bench, bench.size(10_000, ROWS_PER_SPIKE), bench.size(80, 8))
