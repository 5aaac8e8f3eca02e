"""Build a Recollection, relying on a reduction only if held-out samples show that it costs no accuracy."""

from dataclasses import dataclass, replace

import numpy as np

from sdrml._core.matrix import Matrix
from sdrml.encoders.reduction import Reduction
from sdrml.models.remembering import voting
from sdrml.models.remembering.recollection import Recollection
from sdrml.models.remembering.samples import Samples
from sdrml.models.remembering.strategy import Strategy
from sdrml.neighbours.finders import Scan
from sdrml.neighbours.pages import first_rows
from sdrml.neighbours.stores import Store

MIXTURE_PROBES = 1000  # random held-out samples
CLASS_PROBES = 1000  # more of them for checking a reduction, spread over the classes
ENOUGH_VARIANCE = 0.5  # components that hold less of it are not even tried
SURE = 0.75  # a right answer with this probability is taken to be right without the reduction too
TOLERATED_LOSS = 0.004  # of accuracy; about the most by which two equally good searches differ on the probes
FIRST_DOUBTED = 400  # probes, after which a hopeless reduction is given up
REVIEW_PROBES = 256
MUCH_WORSE = 0.15  # in accuracy


@dataclass
class Learner:
    """One attempt to learn from all the samples X."""

    X: Matrix
    samples: Samples
    k: int
    seed: int
    n_threads: int | None

    def learn(self, strategy: Strategy) -> Recollection:
        rng = np.random.default_rng([self.seed, self.samples.n])
        for n_components in strategy.reductions:
            reduction, explained = Reduction.fit(self.X, n_components, np.random.default_rng(self.seed), self.n_threads)
            if strategy.must_reduce:
                return self._with_mixture(self._build(reduction, strategy.reduced_finder), rng)
            if explained < ENOUGH_VARIANCE:
                continue
            # A search by hits loses accuracy of its own, so the reduction is judged by distances.
            judged = self._build(reduction, "scan" if strategy.finder == "hits" else strategy.reduced_finder)
            plain = rng.choice(self.samples.n, MIXTURE_PROBES, replace=False)
            probes = np.concatenate([plain, self.samples.of_every_class(CLASS_PROBES, rng)])
            ballots = judged.held_out_ballots(probes, self.k, self.n_threads)
            judged = replace(judged, mixture=self._mixture(ballots.part(slice(len(plain))), plain))
            if not self._costs_no_accuracy(judged, ballots, probes, without_twins=False):
                continue
            if judged.have_twins(probes, self.k, self.n_threads):
                ballots = judged.held_out_ballots(probes, self.k, self.n_threads, without_twins=True)
                if not self._costs_no_accuracy(judged, ballots, probes, without_twins=True):
                    continue
            return self._with_mixture(self._build(reduction, "hits"), rng) if strategy.finder == "hits" else judged
        return self._with_mixture(self._build(None, strategy.finder), rng)

    def _build(self, reduction: Reduction | None, method: str) -> Recollection:
        return Recollection.build(self.X, self.samples, reduction, method, self.k, self.seed, self.n_threads)

    def _with_mixture(self, recollection: Recollection, rng: np.random.Generator) -> Recollection:
        if self.samples.n < 2:
            return recollection
        probes = rng.choice(self.samples.n, min(self.samples.n, MIXTURE_PROBES), replace=False)
        ballots = recollection.held_out_ballots(probes, self.k, self.n_threads)
        return replace(recollection, mixture=self._mixture(ballots, probes))

    def _mixture(self, ballots: voting.Ballots, probes: np.ndarray) -> np.ndarray:
        labels, weights = self.samples.labels[probes], self.samples.weights[probes]
        return voting.learn_mixture(ballots, labels, weights, self.samples.class_totals)

    def _costs_no_accuracy(
        self, recollection: Recollection, ballots: voting.Ballots, probes: np.ndarray, without_twins: bool
    ) -> bool:
        """Searching the whole table is slow, so it is done only for the probes that the reduction leaves in doubt."""
        truth, totals, mixture = self.samples.labels[probes], self.samples.class_totals, recollection.mixture
        doubtful = np.flatnonzero(voting.chance_of(truth, ballots, totals, voting.FIRST_MIXTURE) < SURE)
        was_right = voting.best_classes(ballots, totals, mixture) == truth
        tolerated = TOLERATED_LOSS * len(probes)
        if np.count_nonzero(~was_right) <= tolerated:
            return True
        store, in_order = Store.of_matrix(self.X, self.n_threads, keep_bytes=True), first_rows(self.samples.n)
        whole = Recollection(self.samples, None, store, in_order, Scan(), mixture, self.samples.n)
        n_lost = 0
        for some in (doubtful[:FIRST_DOUBTED], doubtful[FIRST_DOUBTED:]):
            if not len(some):
                break
            whole_ballots = whole.held_out_ballots(probes[some], self.k, self.n_threads, without_twins)
            guesses = voting.best_classes(whole_ballots, totals, mixture)
            n_lost += int(np.count_nonzero(guesses == truth[some]) - np.count_nonzero(was_right[some]))
            if n_lost > tolerated + FIRST_DOUBTED / 8:  # far beyond chance
                break
        return n_lost <= tolerated


def serves_badly(recollection: Recollection, first_new: int, k: int, seed: int, n_threads: int | None) -> bool:
    """Whether the samples from `first_new` on are classified much worse than earlier ones, when held out."""
    samples = recollection.samples
    rng, n_new = np.random.default_rng([seed, samples.n]), min(samples.n - first_new, REVIEW_PROBES)
    newest = first_new + rng.choice(samples.n - first_new, n_new, replace=False)
    probes = np.concatenate([newest, rng.choice(first_new, REVIEW_PROBES)])

    def are_worse(without_twins: bool) -> bool:
        ballots = recollection.held_out_ballots(probes, k, n_threads, without_twins)
        is_right = voting.best_classes(ballots, samples.class_totals, recollection.mixture) == samples.labels[probes]
        return bool(is_right[:n_new].mean() < is_right[n_new:].mean() - MUCH_WORSE)

    return are_worse(False) or (recollection.have_twins(newest, k, n_threads) and are_worse(True))
