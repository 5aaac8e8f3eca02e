"""Vectors in numbered rows, dense or sparse. A batch of queries, or of vectors to add, is a small store too."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from sdrml._core import costs
from sdrml._core.matrix import Matrix, row_size, to_float32
from sdrml._core.threads import map_chunks
from sdrml.neighbours.pages import PagedRows, RaggedRows, first_rows
from sdrml.neighbours.row_store import RowStore
from sdrml.storage.state import State
from sdrml_ext import vectors
from sdrml_ext.dense_screen import DenseScorer
from sdrml_ext.pages import PAGE_ROWS
from sdrml_ext.rows import Rows
from sdrml_ext.scoring import Scorer
from sdrml_ext.sparse_screen import SparseScorer

SPARSE_FROM = 512  # features; a narrower row is small enough as it is, and quicker to compare
HASHED_FROM = 65536
SPARSE_SHARE = 1 / 4  # of a row's values; a sparse row takes twice the bytes per value
SPARSE_VALUE_COST = 4 * costs.CONVERT_VALUE  # of a stored value in a screen, with the queries that share its column
SCREEN_QUERIES = 8  # with fewer, rounding the rows to bytes costs more than it saves


class NoDirection(ValueError):
    """A row that was to be scaled to length 1 is all zeros, or not finite."""


class Store(RowStore):
    """A store of vectors of one length."""

    n_features: int
    kernel: vectors.Vectors
    is_sparse: bool

    @staticmethod
    def suits_sparse(X: Matrix) -> bool:
        """Sparse rows stay sparse, unless that would save little."""
        if isinstance(X, np.ndarray):  # only hashed features come this wide
            return bool(X.shape[1] > HASHED_FROM and np.count_nonzero(X[:1]) < SPARSE_SHARE * X.shape[1])
        return X.shape[1] > SPARSE_FROM and row_size(X) < SPARSE_SHARE * X.shape[1]

    @staticmethod
    def for_matrix(X: Matrix, dtype: DTypeLike = np.float32) -> "Store":
        """An empty store for vectors like these."""
        if Store.suits_sparse(X):
            return SparseStore(RaggedRows.empty(), X.shape[1])
        return DenseStore(PagedRows([], X.shape[1], dtype), X.shape[1])

    @staticmethod
    def of_matrix(X: Matrix, n_threads: int | None, keep_bytes: bool = False) -> "Store":
        """A store of these vectors as they are. It is a view of X if that has the right form, so do not write to it."""
        usable = (np.float32, np.uint8) if keep_bytes else (np.float32,)
        if isinstance(X, np.ndarray) and X.dtype in usable and X.flags.c_contiguous:
            return DenseStore.of(X)
        return Store.for_matrix(X).read(X, False, n_threads)

    @staticmethod
    def from_state(state: State, dtype: DTypeLike = np.float32) -> "Store":
        n_features = state.integer("n_features", 1, 2**31 - 1)
        if state.has("sparse"):
            return SparseStore(RaggedRows.from_state(state.part("sparse")), n_features)
        return DenseStore(PagedRows.from_state(state.parts("pages"), n_features, dtype), n_features)

    def __init__(self, rows: Any, n_features: int) -> None:
        self.n_features = n_features
        super().__init__(rows)

    def take(self, rows: np.ndarray, n_threads: int | None = 1) -> Self:
        """A new store of these int32 rows."""
        return type(self)(self.rows.take(rows, n_threads), self.n_features)

    @abstractmethod
    def emptied(self) -> Self:
        """An empty store of the same form."""

    @abstractmethod
    def read(self, X: Matrix, unit: bool, n_threads: int | None) -> Self:
        """A store of this form with the rows of X, or a view of them. `unit` scales them to length 1, or raises."""

    @abstractmethod
    def bytes_for(self, X: Matrix) -> float:
        """What a row of X would take here."""

    @abstractmethod
    def as_matrix(self) -> Matrix:
        """All rows, as a float32 array or CSR matrix."""

    @abstractmethod
    def screen_cost(self) -> float:
        """Of comparing one query of a large batch with one row."""

    @abstractmethod
    def scorer(self, queries: Self, start: int, stop: int, k: int, limit: float) -> Scorer:
        """The kernel that finds the k nearest rows within a squared distance, for some of the queries."""

    @abstractmethod
    def state(self) -> dict[str, Any]: ...


class DenseStore(Store):
    rows: PagedRows
    is_sparse = False

    @classmethod
    def of(cls, array: np.ndarray) -> Self:
        """The rows of a contiguous float32, float16 or uint8 array, which is not copied."""
        return cls(PagedRows.of(array), array.shape[1])

    def _new_kernel(self) -> vectors.Vectors:
        return vectors.Vectors(self.rows.pages, self.rows.n_rows, self.n_features, self.rows.dtype.itemsize)

    def emptied(self) -> Self:
        return type(self)(PagedRows([], self.n_features, self.rows.dtype), self.n_features)

    def read(self, X: Matrix, unit: bool, n_threads: int | None) -> Self:
        if not unit:
            is_ready = isinstance(X, np.ndarray) and X.dtype == np.float32 and X.flags.c_contiguous
            return self.of(X if is_ready else to_float32(X, n_threads))
        rows, out = Rows(X), np.empty(X.shape, np.float32)
        row_cost = X.shape[1] * costs.ADD_VALUE
        if not all(map_chunks(lambda a, b: vectors.read_unit(rows, a, out[a:b]), len(out), row_cost, n_threads)):
            raise NoDirection
        return self.of(out.astype(self.rows.dtype, copy=False))

    def bytes_for(self, X: Matrix) -> float:
        return self.rows.row_bytes

    def as_matrix(self) -> np.ndarray:
        return self.rows.as_array().astype(np.float32, copy=False)

    def screen_cost(self) -> float:
        return (16 + self.n_features) * costs.MULTIPLY_ADD_BYTES

    def scorer(self, queries: Self, start: int, stop: int, k: int, limit: float) -> Scorer:
        return DenseScorer(self.kernel, queries.kernel, start, stop, k, limit, stop - start >= SCREEN_QUERIES)

    def state(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "pages": self.rows.state()}


class SparseStore(Store):
    """A row of 2n words holds n ascending columns, and then their n float32 values."""

    rows: RaggedRows
    is_sparse = True

    def _new_kernel(self) -> vectors.Vectors:
        return vectors.Vectors(self.rows.pages, self.rows.n_rows, self.n_features, 4, self.rows.spans)

    def emptied(self) -> Self:
        return type(self)(RaggedRows.empty(), self.n_features)

    def read(self, X: Matrix, unit: bool, n_threads: int | None) -> Self:
        counts = np.count_nonzero(X, axis=1) if isinstance(X, np.ndarray) else np.diff(X.indptr)
        rows, spans, arrays = Rows(X), np.empty((X.shape[0], 2), np.int64), []
        for first in range(0, X.shape[0], PAGE_ROWS):
            page = slice(first, first + PAGE_ROWS)
            arrays.append(np.zeros(2 * int(counts[page].sum()) + 1, np.uint32))
            if not vectors.read_sparse(rows, first, unit, arrays[-1], spans[page]):
                raise NoDirection
        return type(self)(RaggedRows(arrays, spans), self.n_features)

    def bytes_for(self, X: Matrix) -> float:
        return 0 if isinstance(X, np.ndarray) else 8 * row_size(X)

    def as_matrix(self) -> Matrix:
        from scipy.sparse import csr_array

        packed = self.rows.take(first_rows(len(self)))
        words, counts = np.concatenate([np.zeros(0, np.uint32), *packed.arrays]), packed.lengths // 2
        is_value = np.repeat(np.tile([False, True], len(counts)), np.repeat(counts, 2))
        ends = np.concatenate([[0], np.cumsum(counts)])
        parts = words[is_value].view(np.float32), words[~is_value].view(np.int32), ends
        matrix = csr_array(parts, shape=(len(self), self.n_features))
        matrix.check_format()
        return matrix

    def screen_cost(self) -> float:
        return SPARSE_VALUE_COST * (1 + self.nbytes / 8 / max(len(self), 1) / 16)

    def scorer(self, queries: Self, start: int, stop: int, k: int, limit: float) -> Scorer:
        return SparseScorer(self.kernel, queries.kernel, start, stop, k, limit)

    def state(self) -> dict[str, Any]:
        return {"n_features": self.n_features, "sparse": self.rows.state()}
