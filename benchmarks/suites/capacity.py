"""Recall by fill and by age, on random codes and on fly-hash codes of digits, beside the prediction."""

import numpy as np

from benchmarks.data import ROOT, mnist, random_codes, rng, scattered_ids
from benchmarks.harness import Bench
from sdrml import FlyHash, SDRMap
from sdrml.memory import expected_recall, plan
from sdrml.plots import finish, new_figure

SDR_SIZE, SLOT_SIZE = 1024, 16


def recalled(
    codes: np.ndarray, rows: np.ndarray, sdr_size: int = SDR_SIZE, slot_size: int = SLOT_SIZE
) -> tuple[np.ndarray, float]:
    """Store the codes. Returns whether half of each of these rows recalls it first, and the fill."""
    memory, ids = SDRMap(sdr_size, slot_size), scattered_ids(len(codes))
    memory.store(ids, codes)
    return memory.query(codes[rows, :16], 1).padded()[0][:, 0] == ids[rows], memory.fill


def run(bench: Bench) -> None:
    for sdr_size, slot_size, recall in [(512, 32, 0.9), (1024, 64, 0.99), (2048, 16, 0.95)][: bench.size(3)]:
        predicted = plan(budget=SDRMap(sdr_size, slot_size).nbytes, recall=recall, sdr_size=sdr_size).n_items
        low, high = predicted // 2, 2 * predicted
        codes, oldest = random_codes(high, sdr_size, 32), np.arange(predicted // 50)
        for _ in range(bench.size(7, 2)):
            middle = (low + high) // 2
            enough = recalled(codes[:middle], oldest, sdr_size, slot_size)[0].mean() >= recall
            low, high = (middle, high) if enough else (low, middle)
        value, error = f"{predicted:,} predicted; {(low + high) // 2:,} measured", 2 * predicted / (low + high) - 1
        bench.figure(f"Capacity of {sdr_size} x {slot_size} at recall {recall}", value, "within 10%", abs(error) < 0.1)

    n, X = bench.size(60_000, 3000), mnist(bench.size(60_000, 3000))[0]
    kinds = {
        "random codes": random_codes(n, SDR_SIZE, 32),
        "MNIST codes": rng.permuted(FlyHash(SDR_SIZE).fit(X).encode(X), axis=1),
    }
    figure = new_figure(10, 3.8)
    by_fill, by_age = figure.subplots(1, 2, sharey=True)
    counts, ages = np.linspace(n // 15, n, bench.size(15, 2), dtype=int), (np.arange(30) + 0.5) * n / 30
    for name, codes in kinds.items():
        runs = [recalled(codes[:count], np.arange(0, count, 5)) for count in counts]
        by_fill.plot([fill for _, fill in runs], [right.mean() for right, _ in runs], "o-", label=name)
        by_age.plot(ages, runs[-1][0][::-1].reshape(30, -1).mean(axis=1), "o-", label=name)
    by_age.plot(ages, [expected_recall(SDR_SIZE, SLOT_SIZE, n, age=int(age)) for age in ages], "k--", label="predicted")
    by_fill.set(
        xlabel=f"fill, while {n:,} codes go into {SDR_SIZE} x {SLOT_SIZE}", ylabel="right id first from 16 of 32 bits"
    )
    by_age.set(xlabel="age: stores since the item's own, at the end")
    by_age.legend()
    for axes in (by_fill, by_age):
        axes.grid(alpha=0.3)
    finish(figure, ROOT / ("build" if bench.quick else "docs") / "capacity.png")
