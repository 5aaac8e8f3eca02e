"""Measure a memory's recall on what it holds now."""

import numpy as np

from sdrml.neighbours.holdings import Holdings
from sdrml.neighbours.index import Batch, all_matches
from sdrml.neighbours.pages import first_rows
from sdrml.neighbours.scoring import bitmap_of

N_PROBES = 2000
PROBE_BYTES = 1 << 27  # so there are fewer probes of very long texts
N_WITH_NEIGHBOUR = 256  # probes that are moved towards their nearest neighbour, which takes an exact search


def measured_recall(holdings: Holdings, least: float, recall: float, seed: int, n_threads: int | None) -> float:
    """The share of probes that find their source: held items, each changed until it only just matches."""
    index, rng = holdings.index, np.random.default_rng(seed)
    held_rows = np.flatnonzero(np.unpackbits(holdings.rows.held.view(np.uint8), bitorder="little")).astype(np.int32)
    n_probes = min(N_PROBES, PROBE_BYTES * len(held_rows) // index.nbytes + 1)
    sources, others = rng.choice(held_rows, (2, n_probes))
    some = slice(N_WITH_NEIGHBOUR)
    two_nearest = index.search(holdings.rows.held, index.take(sources[some]), 2, least / 2, 1, n_threads)[0]
    others[some] = np.where(two_nearest[:, 1] >= 0, two_nearest[:, 1], others[some])
    probes = index.probes(sources, others, least, rng)
    is_match = index.similarities(sources, probes, first_rows(n_probes)) >= least
    only_sources = bitmap_of(sources, len(index))  # whether other rows match does not matter

    def search(queries: Batch, k: int) -> tuple[np.ndarray, np.ndarray]:
        return index.search(only_sources, queries, k, least, recall, n_threads)

    found = all_matches(search, probes, n_probes)
    was_found = np.zeros(n_probes, bool)
    was_found[found.queries[found.rows == sources[found.queries]]] = True
    return float(was_found[is_match].mean()) if is_match.any() else 1.0
