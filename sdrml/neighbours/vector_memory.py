"""A sliding window of vectors under keys, searched by cosine similarity."""

import math
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.catalogue import public
from sdrml._core.checks import RowError, check_fits, check_int, check_real
from sdrml._core.matrix import Matrix, all_finite, readable
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads, writes
from sdrml._core.threads import map_chunks, thread_count, uninterrupted
from sdrml.encoders.reduction import product
from sdrml.memory.matches import Neighbours
from sdrml.memory.sdr_map import table_bytes
from sdrml.neighbours.design import Design
from sdrml.neighbours.index import NeighbourIndex
from sdrml.neighbours.keys import Key, KeyRing, as_keys
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State
from sdrml_ext import neighbours
from sdrml_ext.rows import Rows

DESIGN = Design(
    sdr_len=16, cue_len=24, close_cue_len=20, n_components=96, residual=0.25, whitening=0.05, n_candidates=96,
    writes_per_slot=6, cells_per_write=2.5,
)  # fmt: skip
GROWTH = 4
BATCH_CELLS = 1 << 21  # values that are converted, and stored without interruption, at a time
DEDUPLICATE_ROWS = 256  # rows that are compared with each other exactly


def full_bytes(capacity: int, n_features: int) -> int:
    """About how much a full VectorMemory takes, with short keys."""
    return capacity * (4 * n_features + 250) + table_bytes(*DESIGN.geometry(capacity))


class Encoded(NamedTuple):
    """The last batch searched for. People search and then add, so its codes are likely to be wanted again."""

    vectors: Any = None
    codes: np.ndarray | None = None
    encoder: object = None

    def codes_for(self, vectors: np.ndarray, encoder: object) -> np.ndarray | None:
        return self.codes if encoder and encoder is self.encoder and np.array_equal(vectors, self.vectors) else None


@public("sdrml")
class VectorMemory(Persistent):
    """Holds the newest `capacity` vectors under string or 64-bit keys, and finds the most similar ones.

    It needs no training. Candidates come from an SDRMap and are re-scored exactly, so every
    similarity is a true cosine, and a held vector is always found by an equal query. Near copies
    are found with high probability; distant neighbours may be missed.

    X is (n_samples, n_features), dense or sparse, or one 1-D vector. No row may be all zeros.
    """

    _keys: KeyRing
    _seed: int
    _index: NeighbourIndex | None
    _columns: list[str]
    _searched: Encoded = Encoded()

    def __init__(self, capacity: int, *, random_state: RandomState = 0, n_threads: int | None = None) -> None:
        thread_count(n_threads)
        self.n_threads = n_threads
        self._keys = KeyRing(check_int("capacity", capacity, 1, 2**31 - 1))
        self._seed = draw_seed(random_state)
        self._index = None
        self._columns = []

    def _state(self) -> dict[str, Any]:
        settings = {"capacity": self.capacity, "seed": self._seed, "n_threads": self.n_threads}
        vectors = self.vectors(self.keys()) if self._index else None
        return settings | {"feature_names": self._columns, "keys": self.keys(), "vectors": vectors}

    def _restore(self, state: State) -> None:
        self.n_threads, self._seed, self._index = state.value("n_threads"), state.integer("seed"), None
        self._keys, self._columns = KeyRing(state.integer("capacity", 1)), state.items("feature_names", str)
        keys = as_keys(state.value("keys", list))
        if (vectors := state.optional_tensor("vectors", np.float32, (len(keys), None))) is not None:
            index = self._index_with_room(vectors.shape[1], len(keys))
            self._put(self._keys.place_all(keys), keys, vectors, None)
            index.maintain(self.n_threads)

    @property
    def capacity(self) -> int:
        return self._keys.capacity

    @property
    def n_features(self) -> int | None:
        """The length of the vectors, which the first `add` sets."""
        return self._index.vectors.shape[1] if self._index else None

    @property
    def nbytes(self) -> int:
        """Bytes allocated for vectors, map and keys. It stops growing once the memory is full."""
        return self._lock.read(lambda: self._keys.nbytes + (self._index.nbytes if self._index else 0))

    @reads
    def __len__(self) -> int:
        return len(self._keys.rows)

    @reads
    def __contains__(self, key: object) -> bool:
        return key in self._keys.rows

    def __repr__(self) -> str:
        return f"<VectorMemory of {len(self):,} vectors, capacity {self.capacity:,}>"

    @reads
    def keys(self) -> list[Key]:
        """The held keys, oldest first."""
        return list(self._keys.rows)

    @reads
    def vectors(self, keys: Any) -> np.ndarray:
        """The held vectors of these keys, scaled to length 1. An unknown key raises KeyError."""
        rows = [self._keys.rows[key] for key in as_keys(keys)]
        return self._index.vectors[rows] if self._index else np.zeros((0, 0), np.float32)

    @writes
    def add(self, keys: Any, X: Any) -> None:
        """Store each row under its key. A known key is replaced, and becomes the newest."""
        keys, X = self._check_pairs(keys, X)
        step = max(BATCH_CELLS // max(X.shape[1], 128), 1)
        if len(keys) > step:  # else the one step checks them
            self._check_values(X)
        for start in range(0, len(keys), step):
            some, vectors = keys[start : start + step], self._unit_vectors(X, start, step)
            index = self._index_with_room(X.shape[1], len(keys) - start)
            codes = self._searched.codes_for(vectors, index.encoder)
            if codes is None:
                codes = index.encode(vectors, self.n_threads)[0]
            with uninterrupted():
                self._put(self._keys.place_all(some), some, vectors, codes)
            index.maintain(self.n_threads)

    @writes
    def remove(self, keys: Any) -> int:
        """Forget these keys, and return how many of them were held."""
        keys = as_keys(keys)
        with uninterrupted():
            rows = self._keys.release(keys)
            if self._index:
                self._index.drop(rows, self.n_threads)
        return len(rows)

    @reads
    def search(self, X: Any, k: int = 1, min_similarity: float | None = None) -> Neighbours:
        """For each row, up to k keys and their cosine similarities, best first.

        With `min_similarity`, an empty row means that nothing so similar was found.
        """
        k, least = min(check_int("k", k, 1), len(self._keys.rows) or 1), _check_similarity(min_similarity)
        X, bound = self._check_vectors(X), _bound(least)
        if not self._index or not X.shape[0]:
            self._check_values(X)
            return _nothing(X.shape[0])
        step, parts = BATCH_CELLS // max(X.shape[1], k) + 1, []
        for start in range(0, X.shape[0], step):
            vectors = self._unit_vectors(X, start, step)
            codes, cues = self._index.encode(vectors, self.n_threads, bound)
            self._searched = Encoded(vectors, codes, self._index.encoder)
            found = self._index.search(vectors, k, self.n_threads, bound, cues)
            offsets, rows, similarities = neighbours.as_cosines(*found, least)
            parts.append(Neighbours(offsets, self._keys.by_row[rows], similarities))
        return Neighbours.concatenate(parts)

    @writes
    def deduplicate(self, keys: Any, X: Any, min_similarity: float = 0.9) -> Neighbours:
        """Store the rows that are new, and name the earlier key of those that are not.

        As if row by row: a row whose best match reaches `min_similarity` gets that key and
        similarity, and is not stored. Any other row is stored under its key, and its result is empty.
        """
        least = check_real("min_similarity", min_similarity, -1, 1)
        keys, X = self._check_pairs(keys, X)
        self._check_values(X)
        parts: list[Neighbours] = []
        start, step = 0, DEDUPLICATE_ROWS
        while start < len(keys):
            parts.append(self._deduplicate_some(keys[start : start + step], self._unit_vectors(X, start, step), least))
            start += len(parts[-1])
            step = min(2 * len(parts[-1]), DEDUPLICATE_ROWS)
        return Neighbours.concatenate(parts) if parts else _nothing(0)

    def _deduplicate_some(self, keys: list[Key], vectors: np.ndarray, least: float) -> Neighbours:
        """Handle the rows up to the first one whose match an earlier row has evicted or replaced."""
        index = self._index_with_room(vectors.shape[1], len(keys))
        codes, cues = index.encode(vectors, self.n_threads, _bound(least))
        rows, squared = (found[:, 0] for found in index.search(vectors, 1, self.n_threads, _bound(least), cues))
        neighbours.first_of_kind(vectors, product(vectors, vectors.T, self.n_threads), _bound(least), rows, squared)
        matched = self._keys.by_row[rows.clip(0)]
        new: dict[int, int] = {}  # from a position in this batch to its row
        occupant: dict[int, int] = {}  # the reverse, as things stand
        n_done = 0
        with uninterrupted():
            for row in rows.tolist():
                if row in occupant or (row < -1 and occupant[new[-2 - row]] != -2 - row):
                    break
                if row == -1:
                    new[n_done] = self._keys.place(keys[n_done])
                    occupant[new[n_done]] = n_done
                n_done += 1
            stored = list(new)
            self._put(list(new.values()), [keys[i] for i in stored], vectors[stored], _take(codes, stored))
        index.maintain(self.n_threads)
        matched, within = matched[:n_done].astype(self._keys.by_row.dtype), rows[:n_done] < -1
        matched[within] = np.array([keys[-2 - row] for row in rows[:n_done][within]], matched.dtype)
        offsets, places, similarities = neighbours.as_cosines(
            np.arange(n_done, dtype=np.int32)[:, None], squared[:n_done, None], least
        )
        return Neighbours(offsets, matched[places], similarities)

    def _put(self, rows: list[int], keys: list[Key], vectors: np.ndarray, codes: np.ndarray | None) -> None:
        assert self._index
        self._keys.admit(keys)
        if len(set(rows)) < len(rows):  # a row given out twice belongs to its last key
            last = sorted({row: i for i, row in enumerate(rows)}.values())
            rows, keys = [rows[i] for i in last], [keys[i] for i in last]
            vectors, codes = vectors[last], _take(codes, last)
        places = np.array(rows, np.int32)
        self._keys.by_row.put(places, keys)
        self._index.put(places, vectors, codes, self.n_threads)

    def _index_with_room(self, n_features: int, n_more: int) -> NeighbourIndex:
        if self._index is None:
            full = full_bytes(self.capacity, n_features)
            check_fits(f"a full VectorMemory of {self.capacity:,} vectors of {n_features:,} features", full)
            self._index = NeighbourIndex(n_features, DESIGN, self._seed)
        wanted = min(len(self._keys.rows) + n_more, self.capacity)
        if wanted > self._index.room:
            room = self.capacity
            while room // GROWTH >= max(wanted, 64):  # so that the last step lands on the capacity
                room //= GROWTH
            with uninterrupted():
                self._index.reserve(room)
                self._keys.reserve(room)
        return self._index

    def _check_pairs(self, keys: Any, X: Any) -> tuple[list[Key], Matrix]:
        keys, X, columns = as_keys(keys), self._check_vectors(X), getattr(X, "columns", [])
        if len(keys) != X.shape[0]:
            raise ValueError(f"keys has {len(keys)} entries, but X has {X.shape[0]} rows")
        if self._index is None:
            self._columns = list(map(str, columns))
        return keys, X

    def _check_vectors(self, X: Any) -> Matrix:
        if self._index and self._columns and hasattr(X, "columns") and list(map(str, X.columns)) != self._columns:
            raise ValueError("X's columns differ in name or order from those that were added first")
        if getattr(X, "ndim", 2) == 1 or isinstance(X, list | tuple):
            X = X if hasattr(X, "tocsr") else np.asarray(X)
            if X.ndim == 1:
                X = X.reshape(1, -1) if X.shape[0] else np.empty((0, self.n_features or 1))
        X = readable(X, min_rows=0)
        if self._index and X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but this memory holds vectors of {self.n_features}")
        return X

    def _check_values(self, X: Matrix) -> None:
        if (row := Rows(all_finite(X, self.n_threads)).first_zero()) >= 0:
            raise RowError("X", row, "is all zeros, so it has no direction and no cosine similarity")

    def _unit_vectors(self, X: Matrix, start: int, n_rows: int) -> np.ndarray:
        """Some rows of X at length 1. If one has no direction, the error names the first such row of X."""
        rows, out = Rows(X), np.empty((min(n_rows, X.shape[0] - start), X.shape[1]), np.float32)

        def chunk(a: int, b: int) -> bool:
            return neighbours.read_unit(rows, start + a, out[a:b])

        if not all(map_chunks(chunk, len(out), X.shape[1] / 2, self.n_threads)):
            self._check_values(X)
        return out


def _check_similarity(min_similarity: float | None) -> float:
    return -1.0 if min_similarity is None else check_real("min_similarity", min_similarity, -1, 1)


def _bound(least: float) -> float:
    """For unit vectors, squared distance = 2 - 2 cos. The margin is half a float32 step of the cosine."""
    return math.inf if least == -1 else 2 - 2 * least + 6e-8


def _take(codes: np.ndarray | None, positions: list[int]) -> np.ndarray | None:
    return None if codes is None else codes[positions]


def _nothing(n_rows: int) -> Neighbours:
    return Neighbours(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
