"""Samples as vectors, with a way to find a query's neighbours among them and to count their votes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sdrml._core.buffers import grown
from sdrml._core.matrix import Matrix
from sdrml.encoders.reduction import Reduction
from sdrml.models.remembering import voting
from sdrml.models.remembering.samples import Samples
from sdrml.models.remembering.space import reduced
from sdrml.neighbours.cells import Cells
from sdrml.neighbours.finders import TWIN_WIDTH, Scan, Tree, past_twins
from sdrml.neighbours.hits import Hits
from sdrml.neighbours.index import Padded
from sdrml.neighbours.pages import first_rows
from sdrml.neighbours.stores import Store
from sdrml.storage.state import State

FINDERS: dict[str, Any] = {"tree": Tree, "cells": Cells, "hits": Hits}
CELL_PROBES = 128  # of random samples, and as many spread over the classes
TWIN_PROBES = 128
COMMON_TWINS = 0.1  # of the samples


@dataclass(frozen=True)
class Recollection:
    """Row r of the store is sample `sample_of_row[r]`, for r below `samples.n`.

    Adding samples gives a new Recollection that shares the store. It writes only beyond this one's rows, so this one
    stays as it was if that fails.
    """

    samples: Samples
    reduction: Reduction | None
    store: Store
    sample_of_row: np.ndarray
    finder: Scan | Tree | Cells | Hits
    mixture: np.ndarray
    first_recent: int  # the samples from this one on count as just stored

    @classmethod
    def build(
        cls,
        X: Matrix,
        samples: Samples,
        reduction: Reduction | None,
        method: str,
        k: int,
        seed: int,
        n_threads: int | None,
    ) -> Self:
        """Of all the samples X, for finding k neighbours by a method that `Strategy` names."""
        rng = np.random.default_rng([seed, samples.n])
        store = reduced(X, reduction, n_threads) if reduction else Store.of_matrix(X, n_threads)
        # Ties go to the lower row, so the rows are shuffled: else data sorted by class would favour the first.
        order = rng.permutation(samples.n).astype(np.int32)
        finder: Any = Scan()
        if method == "cells":
            probes = np.concatenate([order[-CELL_PROBES:], samples.of_every_class(CELL_PROBES, rng)]).astype(np.int32)
            finder, order = Cells.build(store, order, probes, k, n_threads) or (finder, order)
        store = store.take(order, n_threads)
        if method == "tree":
            finder = Tree.build(store, samples.n)
        elif method == "hits":
            finder = Hits.build(store, seed, n_threads)
        return cls(samples, reduction, store, order, finder, voting.FIRST_MIXTURE, samples.n)

    def extended(self, X: Matrix, samples: Samples, seed: int, n_threads: int | None) -> Self:
        """With the further samples X, which are the last of `samples`."""
        n_before = self.samples.n
        rows = np.arange(n_before, samples.n, dtype=np.int32)
        order = np.random.default_rng([seed, n_before]).permutation(len(rows)).astype(np.int32)
        self.store.put(rows, self.embed(X, n_threads), order)
        sample_of_row = grown(self.sample_of_row, len(samples.labels))
        sample_of_row[n_before : samples.n] = n_before + order
        if isinstance(self.finder, Hits):
            self.finder.enter(self.store, rows, n_threads)
        return replace(self, samples=samples, sample_of_row=sample_of_row)

    def passing_over(self, samples: Samples, n_weightless: int) -> Self:
        """After a batch in which every weight is 0. It may still have announced classes, which `samples` has."""
        return replace(self, samples=replace(samples, n_given=samples.n_given + n_weightless))

    def state(self) -> dict[str, Any]:
        return {
            "samples": self.samples.state(),
            "reduction": self.reduction.state() if self.reduction else None,
            "vectors": self.store.state(),
            "sample_of_row": self.sample_of_row[: self.samples.n],
            "finder": self.finder.state(),
            "mixture": self.mixture,
            "first_recent": self.first_recent,
        }

    @classmethod
    def from_state(cls, state: State, n_features: int, n_classes: int) -> Self:
        samples = Samples.from_state(state.part("samples"), n_classes)
        reduction = Reduction.from_state(state.part("reduction"), n_features) if state.has("reduction") else None
        store = Store.from_state(state.part("vectors"))
        state.check(len(store) >= samples.n, "each sample needs a vector")
        width = reduction.n_components + 1 if reduction else n_features
        state.check(store.n_features == width, f"the vectors must have {width} features")
        sample_of_row = state.indices("sample_of_row", np.int32, (samples.n,), samples.n)
        method = (entries := state.part("finder")).choice("method", ["scan", *FINDERS])
        finder = Scan() if method == "scan" else FINDERS[method].from_state(entries, store, samples.n)
        mixture = state.tensor("mixture", np.float64, voting.FIRST_MIXTURE.shape)
        return cls(
            samples, reduction, store, sample_of_row, finder, mixture, state.integer("first_recent", 0, samples.n)
        )

    @property
    def by_hits(self) -> bool:
        return isinstance(self.finder, Hits)

    @property
    def table_nbytes(self) -> int:
        return self.finder.table.nbytes if isinstance(self.finder, Hits) else 0

    @property
    def nbytes(self) -> int:
        maps = [self.reduction, self.finder.hasher.reduction if isinstance(self.finder, Hits) else None]
        weights = sum(each.weights.nbytes for each in maps if each)
        return self.store.nbytes + self.samples.nbytes + self.sample_of_row.nbytes + self.table_nbytes + weights

    def embed(self, X: Matrix, n_threads: int | None) -> Store:
        return reduced(X, self.reduction, n_threads) if self.reduction else self.store.read(X, False, n_threads)

    def rows_of(self, some_samples: np.ndarray) -> np.ndarray:
        rows = np.empty(self.samples.n, np.int32)
        rows[self.sample_of_row[: self.samples.n]] = first_rows(self.samples.n)
        return np.asarray(rows[some_samples])

    def neighbours(self, queries: Store, k: int, n_threads: int | None) -> Padded:
        """Their rows, and their squared distances or their hits."""
        return self.finder.find(self.store, self.samples.n, queries, k, n_threads)

    def ballots(self, queries: Store, k: int, n_threads: int | None) -> voting.Ballots:
        return self._ballots(queries, *self.neighbours(queries, min(k, self.samples.n), n_threads), n_threads)

    def held_out_ballots(
        self, some_samples: np.ndarray, k: int, n_threads: int | None, without_twins: bool = False
    ) -> voting.Ballots:
        """The votes on some of the samples, each as if it had not been stored. There must be two or more."""
        own_rows = self.rows_of(some_samples)
        queries = self.store.take(own_rows)
        if without_twins:
            return self._ballots(queries, *self._past_twins(queries, k, n_threads)[0], n_threads)
        rows, scores = self.neighbours(queries, min(k + 1, self.samples.n), n_threads)
        left_out = rows == own_rows[:, None]
        left_out[:, -1] |= ~left_out.any(axis=1)
        rows, scores = (column[~left_out].reshape(len(queries), -1) for column in (rows, scores))
        return self._ballots(queries, rows, scores, n_threads)

    def have_twins(self, some_samples: np.ndarray, k: int, n_threads: int | None) -> bool:
        """Whether these samples often have repeats or near copies among the others."""
        if self.by_hits:
            return False
        queries = self.store.take(self.rows_of(some_samples[:: len(some_samples) // TWIN_PROBES + 1]))
        return bool(np.mean(self._past_twins(queries, k, n_threads)[1] > 0) > COMMON_TWINS)

    def _past_twins(self, queries: Store, k: int, n_threads: int | None) -> tuple[Padded, np.ndarray]:
        return past_twins(*self.neighbours(queries, min(TWIN_WIDTH * k, self.samples.n), n_threads), k)

    def _ballots(self, queries: Store, rows: np.ndarray, scores: np.ndarray, n_threads: int | None) -> voting.Ballots:
        voters = self.sample_of_row.take(rows, mode="clip")
        labels, weights = self.samples.labels.take(voters), self.samples.weights.take(voters)
        if self.by_hits:
            weights, blend, is_equal = weights * (rows >= 0), scores.astype(np.float64) ** 2, np.zeros(rows.shape, bool)
        else:
            blend, is_equal = voting.blend_weights(self.store, queries, rows, n_threads), scores == 0
        cases = is_equal[:, 0].astype(np.int32)  # NO_EQUAL or HAS_EQUAL
        if cases.any():
            all_agree = ~(is_equal & (labels != labels[:, :1])).any(axis=1)
            cases[all_agree & (is_equal & (voters >= self.first_recent)).any(axis=1)] = voting.JUST_STORED
        return voting.Ballots(labels, weights, blend, is_equal, cases)
