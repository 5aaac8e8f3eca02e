"""The library at a tenth of and ten times the usual size: in batches, one item per call, and in pipelines."""

import warnings

from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import Bench
from benchmarks.suites.sizes import codes, encoders, learners, near_copies
from benchmarks.untuned import BriefBench


def run(bench: Bench) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in near_copies, codes, encoders, learners:
        part.run(BriefBench(bench))
