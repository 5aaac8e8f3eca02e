"""The CSV reader, and saved files."""

import tempfile
from pathlib import Path

import numpy as np

import sdrml
from benchmarks.data import write_mnist_csv
from benchmarks.harness import Bench, Job
from sdrml.datasets import read_samples


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as name:
        csv, saved = Path(name, "mnist.csv"), Path(name, "saved")
        write_mnist_csv(csv, bench.size(60_000))
        for label, dtype, target in [("plain loadtxt", float, 2), ("loadtxt told the dtype", np.uint8, 1)]:
            peer = Job(lambda dtype=dtype: np.loadtxt(csv, dtype, delimiter=","))
            bench.race(
                f"Read the MNIST CSV, against {label}",
                Job(lambda: read_samples(csv)),
                {"np.loadtxt": peer},
                target,
            )

        memory = sdrml.SDRMap(bench.size(4096, 256), 32)
        memory.clear()
        saving = bench.time(Job(lambda: memory.save(saved)))["seconds"]
        loading, mapping = (
            bench.time(Job(lambda mmap=mmap: sdrml.load(saved, mmap)))["seconds"] for mmap in (False, True)
        )
        bench.figure(
            "A 1 GB map",
            f"save and sync {saving:.2f} s; load and verify {loading:.2f} s; `mmap=True` {mapping * 1e3:.2f} ms",
        )
