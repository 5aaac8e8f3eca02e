"""What is worth trying for a table of a given shape."""

from typing import NamedTuple

COMPONENTS = (47, 159)  # with the height that `space` adds, these make whole vectors
TREE_FEATURES = 8  # with more, a tree visits most rows and a scan is quicker
TREE_ROWS = 512  # times 2^n_features; with fewer rows, a scan is quicker
EXACT_FEATURES = 16  # a table of up to this many features is searched exactly, at any length
REDUCED_ROWS, REDUCED_CELLS = 2048, 1 << 20  # a table is worth reducing only if it has more rows and more values
CELL_ROWS = 32768  # with fewer, sorting the rows into cells takes longer than it saves
REDUCIBLE_SPARSE_FEATURES = 16384  # wider sparse rows, such as texts, have no few components that hold them


class Strategy(NamedTuple):
    reductions: tuple[int, ...]  # the numbers of components to try, in turn, before the table is taken as it is
    must_reduce: bool  # the user named the number, so it needs no check
    finder: str  # "scan", "tree", "cells" or "hits"; cells give way to a scan if they would not pay
    reduced_finder: str  # the same, for a table that is reduced


def choose_strategy(n_rows: int, n_features: int, is_sparse: bool, rescore: bool, n_components: int | None) -> Strategy:
    """`is_sparse` says whether the rows would be held sparse."""
    reductions: tuple[int, ...]
    if n_rows <= REDUCED_ROWS or n_rows * n_features <= REDUCED_CELLS or n_features <= EXACT_FEATURES:
        reductions = ()
    elif n_components is not None:
        reductions = (n_components,) if n_components < n_features else ()
    elif is_sparse and n_features > REDUCIBLE_SPARSE_FEATURES:
        reductions = ()
    else:
        reductions = tuple(n for n in COMPONENTS if 2 * n <= n_features)

    if not rescore:
        return Strategy(reductions, n_components is not None, "hits", "hits")
    dense_finder = "cells" if n_rows >= CELL_ROWS else "scan"
    if n_features <= TREE_FEATURES and n_rows > TREE_ROWS << n_features:
        finder = "tree"
    elif n_features <= EXACT_FEATURES or is_sparse:
        finder = "scan"
    else:
        finder = dense_finder
    return Strategy(reductions, n_components is not None, finder, dense_finder)
