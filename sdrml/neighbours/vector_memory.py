"""Vectors under keys, searched by cosine similarity."""

from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from sdrml._core.catalogue import public
from sdrml._core.checks import check_choice, check_fits
from sdrml._core.matrix import Matrix, readable, row_size, stacked
from sdrml._core.seeds import RandomState
from sdrml._core.shared import reads
from sdrml.neighbours.index import Index
from sdrml.neighbours.keyed_memory import KeyedMemory
from sdrml.neighbours.keys import as_keys
from sdrml.neighbours.stores import Store
from sdrml.neighbours.vector_index import VectorIndex, check_directions
from sdrml.storage.state import State

DTYPES = ("float32", "float16")
BATCH_CELLS = 1 << 21  # values that are converted, and stored without interruption, at a time
ITEM_BYTES = 350  # beyond the vector, with a short key


@public("sdrml")
class VectorMemory(KeyedMemory):
    """Holds vectors under string or 64-bit keys, and finds the most similar ones by cosine. It needs no training.

    Every similarity that it reports is a true cosine, and an equal query always finds a held vector.

    Its items, `X`, are an array, data frame or sparse matrix of shape (n_samples, n_features), a list or column of
    vectors, or one 1-D vector. No row may be all zeros.

    Parameters
    ----------
    capacity : int, optional
        The most keys to hold. Past it the oldest leaves. By default the memory grows, and forgets nothing.
    recall : float, default 0.99
        The chance with which a match right at the threshold is found, on any data. Closer matches are found more
        often. With no threshold it holds for each of the k nearest. 1 is exact, and lower values buy speed.
    dtype : {"float32", "float16"}, default "float32"
        How dense vectors are held. "float16" halves them, and moves a similarity by about 0.0001.
    random_state : int, Generator or None, default 0
        The seed of the random planes.
    n_threads : int, optional
        By default every core that the process may use.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml import VectorMemory
    >>> X = np.random.default_rng(0).standard_normal((10_000, 384))
    >>> memory = VectorMemory()
    >>> _ = memory.add([f"doc{i}" for i in range(len(X))], X)
    >>> memory.search(X[42] + 0.3, min_similarity=0.9).keys.tolist()
    ['doc42']
    """

    LOWEST_SIMILARITY = -1.0
    DUPLICATE_SIMILARITY = 0.9

    _dtype: str
    _feature_names: list[str] | None  # those of the first data frame

    def __init__(
        self,
        capacity: int | None = None,
        recall: float = 0.99,
        dtype: DTypeLike = "float32",
        *,
        random_state: RandomState = 0,
        n_threads: int | None = None,
    ) -> None:
        super().__init__(capacity, recall, random_state, n_threads)
        self._dtype = check_choice("dtype", dtype if isinstance(dtype, str) else np.dtype(dtype).name, DTYPES)
        self._feature_names = None

    def __repr__(self) -> str:
        room = "" if self.capacity is None else f", capacity {self.capacity:,}"
        return f"<VectorMemory of {len(self):,} vectors{room}>"

    @property
    def dtype(self) -> str:
        """How dense vectors are held: "float32" or "float16"."""
        return self._dtype

    @property
    def n_features(self) -> int | None:
        """The length of the vectors, which the first stored ones set."""
        return cast(VectorIndex, self._holdings.index).store.n_features if self._holdings else None

    @reads
    def vectors(self, keys: Any) -> Matrix:
        """The held vectors of some keys, scaled to length 1.

        Parameters
        ----------
        keys : int, str, or a list of them
            An unknown key raises KeyError.

        Returns
        -------
        ndarray or scipy.sparse.csr_array of shape (n_keys, n_features), float32
            Sparse if the vectors are held so.

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> memory = VectorMemory()
        >>> _ = memory.add("a", [0, 5])
        >>> memory.vectors("a").tolist()
        [[0.0, 1.0]]
        """
        keys = as_keys(keys)
        for key in keys:
            if key not in self:
                raise KeyError(key)
        if self._holdings is None:
            return np.zeros((0, 0), np.float32)
        return self._holdings.index.take(self._holdings.keys.rows_of(keys)).as_matrix()

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"dtype": self._dtype, "feature_names": self._feature_names}

    def _restore(self, state: State) -> None:
        self._dtype = state.choice("dtype", DTYPES)
        self._feature_names = state.items("feature_names", str) if state.has("feature_names") else None
        super()._restore(state)

    def _restore_index(self, state: State) -> Index:
        return VectorIndex.from_state(state, self._dtype, self.recall < 1, self._seed, self.n_threads)

    def _new_index(self, items: Matrix) -> Index:
        store = Store.for_matrix(items, self._dtype)
        if self.capacity and not store.is_sparse:
            what = f"a full VectorMemory of {self.capacity:,} vectors of {store.n_features:,} features"
            check_fits(what, int(self.capacity * (store.bytes_for(items) + ITEM_BYTES)))
        return VectorIndex(store, self.recall < 1, self._seed)

    def _on_first_items(self, X: Any) -> None:
        self._feature_names = _column_names(X)

    def _check_items(self, X: Any) -> tuple[Matrix, int]:
        if self._feature_names and _column_names(X) not in (None, self._feature_names):
            raise ValueError("X's columns differ in name or order from those that were added first")
        n_features = self.n_features
        X = readable(_as_rows(X, n_features or 1), min_rows=0)
        if n_features not in (None, X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but this memory holds vectors of {n_features}")
        return X, X.shape[0]

    def _check_values(self, items: Matrix) -> None:
        check_directions(items, self.n_threads)

    def _check_room(self, index: Index, items: Matrix, n_more: int) -> None:
        store = cast(VectorIndex, index).store
        needed = store.nbytes + ITEM_BYTES * len(store) + n_more * (store.bytes_for(items) + ITEM_BYTES)
        check_fits("this VectorMemory with the new vectors", int(needed))

    def _batch_size(self, items: Matrix) -> int:
        is_dense = self._holdings is not None and not cast(VectorIndex, self._holdings.index).store.is_sparse
        is_dense = is_dense or not Store.suits_sparse(items)
        return int(BATCH_CELLS // max(items.shape[1] if is_dense else row_size(items), 128)) + 1


def _as_rows(X: Any, n_features: int) -> Any:
    """A 2-D form of one vector, or of a list or column of vectors."""
    if type(X) is np.ndarray and X.ndim == 1 and X.size and X.dtype.kind == "f":  # the usual single query
        return X[None]
    if getattr(X, "ndim", 2) != 1 and not isinstance(X, list | tuple):
        return X
    if hasattr(X, "dtype") and X.dtype == object:
        X = list(X)
    if isinstance(X, list | tuple) and any(hasattr(row, "tocsr") for row in X[:1]):
        return stacked([row.reshape(1, -1) for row in X])
    X = X if hasattr(X, "tocsr") else np.asarray(X)
    if X.ndim != 1:
        return X
    return X.reshape(1, -1) if X.shape[0] else np.empty((0, n_features))


def _column_names(X: Any) -> list[str] | None:
    """Those of a data frame, or of one of its rows."""
    if hasattr(X, "columns"):
        return list(map(str, X.columns))
    is_named_row = hasattr(X, "iloc") and len(X) and isinstance(X.index[0], str) and np.isscalar(X.iloc[0])
    return list(map(str, X.index)) if is_named_row else None
