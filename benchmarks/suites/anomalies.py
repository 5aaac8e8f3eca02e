"""AnomalyDetector beside river's HalfSpaceTrees, on one thread each: NAB, false alarms, speed and memory."""

import itertools
import pickle
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from river.anomaly import HalfSpaceTrees

from benchmarks.data import PUBLIC, rng
from benchmarks.harness import Bench, Job
from benchmarks.nab import Series, alarm_gains, nab_score, read_series
from sdrml import AnomalyDetector

PEER = "river's HalfSpaceTrees"
THRESHOLDS, MEMORIES, PATIENCES = np.arange(0.35, 0.66, 0.025), (2048, 4096, 8192, 16384), (8, 16, 24, 48)
N_SPLITS = 200
DEFAULT = AnomalyDetector().threshold


def half_space_trees(values: np.ndarray) -> tuple[np.ndarray, HalfSpaceTrees]:
    """The peer is told the range of the whole series, which spares it a scaler."""
    trees = HalfSpaceTrees(limits={"x": (float(values.min()), float(values.max()))}, seed=0)
    scores = []
    for value in values.tolist():
        reading = {"x": value}
        scores.append(trees.score_one(reading))
        trees.learn_one(reading)
    return np.array(scores), trees


def peaks_only(scores: np.ndarray, n_rows: int) -> np.ndarray:
    """Give the peer one alarm per incident too: keep a score only if it tops those of the rows before."""
    return np.where(scores > pd.Series(scores).shift().rolling(n_rows, 1).max().to_numpy(), scores, 0)


def cross_validated(series: list[Series], grid: list[tuple[float, int, int]]) -> np.ndarray:
    """For random splits, score each half of the series with the threshold, memory and patience that suit the other."""
    gains = np.empty((len(grid), len(series)))
    for row, (threshold, memory, patience) in enumerate(grid):
        for column, one in enumerate(series):
            scores = AnomalyDetector(threshold, memory=memory, patience=patience).update(one.values, one.times)
            levels, worth = alarm_gains(one, scores)
            gains[row, column] = worth[levels >= threshold].sum()
    totals = np.zeros(N_SPLITS)
    for split in range(N_SPLITS):
        halves = [gains[:, half].sum(axis=1) for half in np.array_split(rng.permutation(len(series)), 2)]
        totals[split] = halves[0][halves[1].argmax()] + halves[1][halves[0].argmax()]
    return 50 * totals / sum(len(one.windows) for one in series)


def nab(bench: Bench, series: list[Series]) -> None:
    def detect() -> list[np.ndarray]:
        return [AnomalyDetector().update(one.values, one.times) for one in series]

    n_rows = sum(len(one.values) for one in series)

    def peer_quality(scores: list[np.ndarray]) -> float:
        choices = [scores, *([peaks_only(each, n_rows) for each in scores] for n_rows in (24, 200, 2000))]
        return max(nab_score(series, choice) for choice in choices) / 100

    ours = Job(detect, n_rows, lambda scores: nab_score(series, scores) / 100)
    peer = Job(lambda: [half_space_trees(one.values)[0] for one in series], n_rows, peer_quality)
    race = bench.race(f"NAB, {len(series)} series, a batch each (NAB score)", ours, {PEER: peer}, 30, unit="rows")
    best = 100 * race["ours"]["quality"]
    bench.at_least("NAB at the best single threshold", best, 78, ".1f")
    bench.at_least("NAB at the default threshold", nab_score(series, detect(), DEFAULT), best - 3, ".1f")
    grid = list(itertools.product(THRESHOLDS.tolist(), MEMORIES, PATIENCES))[:: 50 if bench.quick else 1]
    held_out = cross_validated(series, grid)
    bench.at_least("NAB, cross-validated on halves of the series", held_out.mean(), 75, ".1f")
    bench.figure("The same, standard deviation over the splits", f"{held_out.std():.1f}")
    untimed = [AnomalyDetector().update(one.values) for one in series]
    bench.figure("NAB at the default threshold, with no timestamps", f"{nab_score(series, untimed, DEFAULT):.1f}")


def noisy_cycle(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    steps = np.arange(n_rows)
    times = np.datetime64("2024-01-01", "s") + 300 * steps
    return 50 + 5 * np.sin(2 * np.pi * steps / 288) + rng.normal(size=n_rows), times


def speed_and_memory(bench: Bench) -> None:
    values, times = noisy_cycle(bench.size(2_000_000))
    few = values[: bench.size(20_000)]
    peer = {PEER: Job(lambda: half_space_trees(few), len(few))}
    batch = Job(lambda: AnomalyDetector().update(values, times), len(values))
    bench.race(f"A batch of {len(values):,} rows", batch, peer, 30, unit="rows")

    def one_per_call(stamps: list[datetime] | list[None]) -> Job:
        readings = few.tolist()
        return Job(lambda: list(map(AnomalyDetector().update, readings, stamps)), len(few))

    bench.race("One row per call", one_per_call([None] * len(few)), peer, 3, unit="rows")
    bench.race("One row per call, with a datetime", one_per_call(times[: len(few)].tolist()), peer, 3, unit="rows")
    wide = rng.normal(size=(bench.size(100_000), 8))
    seconds = bench.time(Job(lambda: AnomalyDetector().update(wide, times[: len(wide)]), len(wide)))["seconds"]
    bench.figure("Rows of 8 metrics per second", f"{1 / seconds:,.0f}")

    detector = AnomalyDetector()
    alarms = detector.update(values, times)[5000:] >= DEFAULT
    bench.at_most("Alarms in 10,000 rows of a noisy cycle, after the first 5,000", 1e4 * alarms.mean(), 1, ".2f")
    bench.at_most("MB per series", detector.nbytes / 1e6, 1, ".2f")
    bench.figure(f"MB per series of {PEER}, pickled", f"{len(pickle.dumps(half_space_trees(few)[1])) / 1e6:.2f}")


def command(bench: Bench) -> None:
    values, times = noisy_cycle(bench.size(10_000))
    hosts = [f"host-{number}" for number in range(100)]
    frame = pd.DataFrame({"time": times.repeat(100), "host": hosts * len(times), "cpu": values.repeat(100).round(2)})
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "metrics.csv"), index=False)
        line = [sys.executable, "-m", "sdrml", "detect", str(path), "--time", "time", "--value", "cpu", "--by", "host"]
        seconds = bench.time(Job(lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL)))["seconds"]
    bench.figure(f"`sdrml detect --by`, {len(frame):,} rows of 100 hosts, with start-up", f"{seconds:.1f} s")


def run(bench: Bench) -> None:
    if PUBLIC and (PUBLIC / "nab").exists():
        series = read_series(PUBLIC / "nab")
        nab(bench, sorted(series, key=lambda one: len(one.values))[:3] if bench.quick else series)
    speed_and_memory(bench)
    command(bench)
