"""From a query's neighbours to the probability of each class.

It is a mixture of five opinions:

EQUAL    the classes of the neighbours that equal the query, if there are any
BLEND    the neighbours weighted as `votes.blend` does, which is sharp
EVEN     all neighbours alike, which is steadier where labels are noisy
NEAREST  the first five alike, for where the others come from another part of the data
PRIOR    the classes' overall shares, so that no class is ever impossible

The mixture is learned on held-out samples, with one row of shares for queries that have no equal and one for the rest.
It trusts EQUAL little if equal samples often disagree. Even so, a sample that was just stored gets its own label, as
long as no equal one contradicts it.
"""

from typing import NamedTuple

import numpy as np

from sdrml._core import costs
from sdrml._core.threads import map_chunks
from sdrml.neighbours.stores import Store
from sdrml_ext import votes
from sdrml_ext.tally import Tally

OWN_PENALTY, SHARED_PENALTY = 0.3, 0.1  # see votes.blend
SOLVE_COST = 2 * costs.CONVERT_VALUE  # per pair of neighbours
# Before any sample is held out, the opinions count as if each had been the right one this many times.
PRIOR_COUNTS = np.array([[0, 8, 0.5, 0.1, 0.25], [8, 0.25, 0.25, 0.1, 0.25]])
FIRST_MIXTURE = PRIOR_COUNTS / PRIOR_COUNTS.sum(axis=1, keepdims=True)
EM_STEPS = 50
NO_EQUAL, HAS_EQUAL, JUST_STORED = range(3)  # the cases of a query
MAJORITY = 0.55


class Ballots(NamedTuple):
    """The voters of some queries. Each array but the last has shape (n_queries, k)."""

    labels: np.ndarray  # int32 class numbers
    weights: np.ndarray  # float32 sample weights; 0 for padding
    blend: np.ndarray  # float64
    is_equal: np.ndarray  # bool
    cases: np.ndarray  # (n_queries,) int32

    def part(self, rows: slice | np.ndarray) -> "Ballots":
        return Ballots(*(column[rows] for column in self))

    def tally(self, class_totals: np.ndarray) -> Tally:
        prior = class_totals / class_totals.sum()
        return Tally(self.labels, self.weights, self.blend, self.is_equal.view(np.uint8), prior)

    def shares(self, mixture: np.ndarray) -> np.ndarray:
        """How much each query trusts each opinion, of shape (n_queries, 5)."""
        by_case = np.concatenate([mixture, (1 - MAJORITY) * mixture[HAS_EQUAL:]])
        by_case[JUST_STORED, 0] += MAJORITY
        return by_case.take(self.cases, axis=0)


def blend_weights(store: Store, queries: Store, rows: np.ndarray, n_threads: int | None) -> np.ndarray:
    weights = np.empty(rows.shape)

    def blend(start: int, stop: int) -> None:
        votes.blend(
            store.kernel, queries.kernel, start, rows[start:stop], OWN_PENALTY, SHARED_PENALTY, weights[start:stop]
        )

    map_chunks(blend, len(rows), rows.shape[1] ** 2 * (SOLVE_COST + 8 * store.screen_cost()), n_threads)
    return weights


def probabilities(ballots: Ballots, class_totals: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    """Of shape (n_queries, n_classes)."""
    return ballots.tally(class_totals).probabilities(ballots.shares(mixture))


def chance_of(labels: np.ndarray, ballots: Ballots, class_totals: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    """The probability that each query has its given label."""
    return np.asarray((ballots.tally(class_totals).chances_of(labels) * ballots.shares(mixture)).sum(axis=1))


def best_classes(ballots: Ballots, class_totals: np.ndarray, mixture: np.ndarray) -> np.ndarray:
    return ballots.tally(class_totals).best_classes(ballots.shares(mixture))


def learn_mixture(ballots: Ballots, labels: np.ndarray, weights: np.ndarray, class_totals: np.ndarray) -> np.ndarray:
    """The mixture with the least log loss on held-out samples, by expectation-maximisation."""
    chances = ballots.tally(class_totals).chances_of(labels)
    mixture, has_equal = FIRST_MIXTURE.copy(), ballots.cases != NO_EQUAL
    for row, own in enumerate((~has_equal, has_equal)):
        if not own.any():
            continue
        own_chances, own_weights = chances[own], weights[own] / weights.mean()
        for _ in range(EM_STEPS):
            # Each sample's weight is credited to the opinions in proportion to what they add to its chance.
            counts = PRIOR_COUNTS[row] + mixture[row] * (own_weights / (own_chances @ mixture[row]) @ own_chances)
            mixture[row] = counts / counts.sum()
    return mixture
