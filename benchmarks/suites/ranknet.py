"""RankNet on the five folds of MQ2008, and on generated data."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import torch
import xgboost
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import ParameterGrid

from benchmarks.data import PUBLIC, rng
from benchmarks.harness import THREADS, Bench, Job, peak_mib
from benchmarks.peers import torch_network
from sdrml import RankNet, metrics
from sdrml.datasets import read_letor

Part = tuple[np.ndarray, np.ndarray, np.ndarray]  # X, y, qid, with each query's rows together
Scorer = Callable[[np.ndarray], Any]
PATIENCE = 50
# Twelve candidates each: two losses, three strengths of regularisation, and two of one more setting.
OUR_GRID = {"lambdarank": [False, True], "weight_decay": [0.01, 0.1, 1.0], "hidden_layer_sizes": [16, 64]}
THEIR_GRID = {"objective": ["lambdarank", "rank_xendcg"], "num_leaves": [4, 15, 31], "learning_rate": [0.03, 0.1]}


def sizes(qid: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(np.r_[True, qid[1:] != qid[:-1], True]))


def ours(train: Part, valid: Part, **tuned: Any) -> Scorer:
    return RankNet(**tuned).fit(*train, validation=valid).predict


def with_lightgbm(train: Part, valid: Part, **tuned: Any) -> Scorer:
    sets = [lightgbm.Dataset(X, y, group=sizes(qid)) for X, y, qid in (train, valid)]
    settings = {
        "objective": "lambdarank",
        "eval_at": [10],
        "num_threads": THREADS,
        "verbose": -1,
        "force_col_wise": True,
    }
    return lightgbm.train(
        settings | tuned, sets[0], 500, sets[1:], callbacks=[lightgbm.early_stopping(PATIENCE, verbose=False)]
    ).predict


def with_xgboost(train: Part, valid: Part) -> Scorer:
    model = xgboost.XGBRanker(
        n_estimators=500, learning_rate=0.1, n_jobs=THREADS, eval_metric="ndcg@10", early_stopping_rounds=PATIENCE
    )
    return model.fit(
        *train[:2], group=sizes(train[2]), eval_set=[valid[:2]], eval_group=[sizes(valid[2])], verbose=False
    ).predict


def with_torch(train: Part, valid: Part) -> Scorer:
    torch.set_num_threads(1)  # its best for steps this small
    torch.manual_seed(0)
    network = torch_network([train[0].shape[1], 32, 1])
    stepper, cuts = torch.optim.Adam(network.parameters(), fused=True), sizes(train[2]).tolist()
    groups = zip(torch.tensor(train[0]).split(cuts), torch.tensor(train[1]).split(cuts), strict=True)
    queries = [(X, *torch.nonzero(y[:, None] > y, as_tuple=True)) for X, y in groups if y.min() < y.max()]
    for _ in range(20):
        for i in rng.permutation(len(queries)):
            X, better, worse = queries[i]
            stepper.zero_grad()
            scores = network(X)[:, 0]
            torch.nn.functional.softplus(scores[worse] - scores[better]).mean().backward()
            stepper.step()
    return lambda X: network(torch.tensor(X))[:, 0].detach().numpy()


def write_generated(path: Path, n_rows: int) -> None:
    """136 features and 100 documents per query. The lines repeat under new qids, which keeps writing quick."""
    X = rng.random((min(n_rows, 5000), 136)) * 10.0 ** rng.integers(-1, 4, 136)
    y = np.digitize((X[:, :8] / X[:, :8].max(axis=0)).sum(axis=1), [4, 4.6, 5.2, 5.6])
    lines = [" ".join(f"{j}:{value:.5g}" for j, value in enumerate(row, 1)) for row in X]
    with path.open("w") as file:
        file.writelines(f"{y[i % len(y)]} qid:{i // 100} {lines[i % len(y)]}\n" for i in range(n_rows))


def tuned_scores(
    fit: Callable[..., Scorer], candidates: list[Any], train: Part, valid: Part, test: Part
) -> list[float]:
    """Each test query's NDCG@10, for the candidate that does best on this fold's validation queries."""
    scorers = [fit(train, valid, **candidate) for candidate in candidates]
    best = max(scorers, key=lambda scorer: metrics.ndcg(valid[1], scorer(valid[0]), valid[2]))
    X, y, qid = test
    columns = (np.split(column, np.cumsum(sizes(qid))[:-1]) for column in (y, best(X), qid))
    return [metrics.ndcg(*query) for query in zip(*columns, strict=True)]


def compare_tuned(bench: Bench, folds: list[Any]) -> None:
    """The settings are chosen inside each fold, so no test query has a say in them."""
    scores = []
    for fit, grid in [(ours, OUR_GRID), (with_lightgbm, THEIR_GRID)]:
        candidates = list(ParameterGrid(grid))[: bench.size(12, 2)]
        scores.append(np.concatenate([tuned_scores(fit, candidates, *fold) for fold in folds]))
    lead = scores[0] - scores[1]
    bench.figure(
        "NDCG@10 of RankNet and LightGBM, each tuned inside each fold",
        f"{scores[0].mean():.4f}; {scores[1].mean():.4f}; "
        f"difference {lead.mean():+.4f}, standard error {lead.std() / len(lead) ** 0.5:.4f}",
    )


def race_folds(bench: Bench, files: list[Path]) -> None:
    parts = [read_letor(file) for file in files]

    def joined(*numbers: int) -> Any:
        return tuple(np.concatenate([getattr(parts[i % 5], name) for i in numbers]) for name in ("X", "y", "qid"))

    folds, maps = [(joined(i, i + 1, i + 2), joined(i + 3), joined(i + 4)) for i in range(bench.size(5))], {}

    def job(fit: Callable[[Part, Part], Scorer]) -> Job:
        def quality(scorers: list[Scorer]) -> float:
            tests = [(y, scorer(X), qid) for scorer, (_, _, (X, y, qid)) in zip(scorers, folds, strict=True)]
            maps[fit] = np.mean([metrics.mean_average_precision(*test) for test in tests])
            return float(np.mean([metrics.ndcg(*test) for test in tests]))

        return Job(lambda: [fit(train, valid) for train, valid, _ in folds], len(folds), quality)

    trees = {"LightGBM": job(with_lightgbm), "XGBoost": job(with_xgboost)}
    race = bench.race("RankNet, a fold, against trees", job(ours), trees, 5)
    bench.at_least("NDCG@10 with defaults, which have seen these queries", race["ours"]["quality"], 0.503, ".4f")
    compare_tuned(bench, folds)
    bench.race("RankNet, a fold, against PyTorch", job(ours), {"PyTorch": job(with_torch)}, 25)
    bench.at_least("MAP", maps[ours], 0.475, ".4f")
    bench.figure(
        "MAP of LightGBM, XGBoost and PyTorch",
        "; ".join(f"{maps[fit]:.4f}" for fit in (with_lightgbm, with_xgboost, with_torch)),
    )


def time_generated(bench: Bench, path: Path, n_rows: int) -> None:
    write_generated(path, n_rows)
    times = [time.perf_counter()]

    def read_and_fit() -> None:
        data = read_letor(path)
        times.append(time.perf_counter())
        RankNet().fit(data.X, data.y, data.qid)
        times.append(time.perf_counter())

    peak = peak_mib(read_and_fit)
    bench.figure(
        f"{n_rows:,} generated rows of 136 features",
        "read {:.2f} s; fit {:.2f} s; peak {:,.0f} MiB".format(*np.diff(times), peak),
    )


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "generated.txt")
        for n_rows in (100_000, 1_000_000):
            time_generated(bench, path, bench.size(n_rows))
        write_generated(path, bench.size(30_000, 500))
        peer = Job(lambda: load_svmlight_file(path, query_id=True))
        bench.race("Read 30,000 LETOR rows", Job(lambda: read_letor(path)), {"load_svmlight_file": peer})
        if bench.quick:
            race_folds(bench, [path] * 5)
        elif PUBLIC:
            race_folds(bench, [PUBLIC / "mq2008" / f"S{i}.txt" for i in range(1, 6)])
        else:
            bench.figure("MQ2008", "not run: SDRML_DATA is not set")
