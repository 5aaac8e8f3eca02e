"""Exact squared Euclidean distances: each query's nearest rows of a store, among all of them or among candidates."""

import math
from collections.abc import Callable

import numpy as np

from sdrml._core.threads import MIN_CHUNK_WORK, map_chunks, thread_count
from sdrml.neighbours.stores import Store
from sdrml_ext.sieve import Sieve
from sdrml_ext.sketch import ROWS_PER_BLOCK

# The queries of a group go through the store together, so the more there are, the less each pays for reading it.
MOST_IN_GROUP, FEWEST_IN_GROUP = 2048, 48
GROUP_COST = 500e6  # nanoseconds; Ctrl-C is seen between groups
GROUP_CELLS = 1 << 18  # values of a group's dense queries, which should stay in the second-level cache
QUERY_COST = 2000  # of setting a query up and writing its result
SIFTED_SHARE = 1 / 32  # of the cost of a screen, where a close limit lets a sieve pass over nearly all rows
CLOSE = 0.4  # such a limit, between unit vectors: a cosine of 0.8

SieveMaker = Callable[[Store, int, int], Sieve]  # for the queries start..stop - 1


def bitmap_of(rows: np.ndarray | slice, n_rows: int) -> np.ndarray:
    """The uint32 bitmap of some of a store's `n_rows` rows, in whole blocks. Row r is bit r % 32 of word r // 32."""
    mask = np.zeros(ROWS_PER_BLOCK * math.ceil(n_rows / ROWS_PER_BLOCK), bool)
    mask[rows] = True
    return np.packbits(mask, bitorder="little").view(np.uint32)


def nearest(
    store: Store,
    held: np.ndarray,
    queries: Store,
    k: int,
    limit: float,
    n_threads: int | None,
    make_sieve: SieveMaker | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the k nearest rows of the bitmap `held` that lie within the squared distance `limit`.

    Returns int32 rows and float32 squared distances of shape (n_queries, k), padded with -1 and infinity.
    """
    n_queries = len(queries)
    rows, squared = np.empty((n_queries, k), np.int32), np.empty((n_queries, k), np.float32)

    def search(start: int, stop: int) -> None:
        scorer = store.scorer(queries, start, stop, k, limit)
        scorer.search(held, make_sieve(queries, start, stop) if make_sieve else None)
        scorer.finish(rows[start:stop], squared[start:stop])

    if n_queries < 2:
        search(0, n_queries)
        return rows, squared
    query_cost = QUERY_COST + len(store) * store.screen_cost() * (SIFTED_SHARE if make_sieve and limit < CLOSE else 1)
    cached = MOST_IN_GROUP if store.is_sparse else GROUP_CELLS / store.n_features
    in_groups(search, n_queries, query_cost, min(MOST_IN_GROUP, cached), n_threads)
    return rows, squared


def in_groups(
    search: Callable[[int, int], None], n_queries: int, query_cost: float, most: float, n_threads: int | None
) -> None:
    """Call `search(start, stop)` for groups of up to `most` queries: as few as can be, and as many for each thread."""
    group_size = max(min(most, GROUP_COST / query_cost), FEWEST_IN_GROUP)
    n_sharing = thread_count(n_threads) if n_queries * query_cost > 2 * MIN_CHUNK_WORK else 1
    n_groups = min(n_sharing * math.ceil(n_queries / group_size / n_sharing), n_queries)

    def groups(first: int, last: int) -> None:
        for group in range(first, last):
            search(n_queries * group // n_groups, n_queries * (group + 1) // n_groups)

    map_chunks(groups, n_groups, query_cost * n_queries / n_groups, n_threads)
