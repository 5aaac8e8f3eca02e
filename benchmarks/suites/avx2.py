"""The main jobs with sdrml held to AVX2, which the runner sees to. The peers use all that the CPU has."""

import warnings

import sdrml_ext
from benchmarks.harness import THREADS, Bench
from benchmarks.suites.memory import race_queries
from benchmarks.suites.shapes import race_table


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore")
    race_queries(bench, f"Query: {sdrml_ext.LEVEL}", bench.size(100_000), bench.size(2048, 256), 64)
    race_table(bench, sdrml_ext.LEVEL, 30_000, 500, 10, "f", "C", THREADS)
