"""The calls that all memories of items under keys share. A subclass says what an item is."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from sdrml._core.checks import check_int, check_real
from sdrml._core.seeds import RandomState, draw_seed
from sdrml._core.shared import reads, writes
from sdrml._core.threads import check_threads, uninterrupted
from sdrml.memory.matches import Neighbours
from sdrml.neighbours.audit import measured_recall
from sdrml.neighbours.deduplication import Deduplication, Duplicates
from sdrml.neighbours.holdings import UNLIMITED, Holdings
from sdrml.neighbours.index import RESULT_CELLS, Index
from sdrml.neighbours.keys import Key, as_keys
from sdrml.storage.persistent import Persistent
from sdrml.storage.state import State


class KeyedMemory(Persistent):
    """Items under keys, searched by similarity. `X` stands for the items of a call, in the subclass's form."""

    LOWEST_SIMILARITY: ClassVar[float]
    DUPLICATE_SIMILARITY: ClassVar[float]  # the default threshold of `deduplicate` and `audit`

    n_threads: int | None
    _capacity: int | None
    _recall: float
    _seed: int
    _holdings: Holdings | None  # None until the first items are stored

    def __init__(self, capacity: int | None, recall: float, random_state: RandomState, n_threads: int | None) -> None:
        self._capacity, self._recall = _check_capacity(capacity), check_real("recall", recall, 0, 1, "(]")
        self._seed, self.n_threads, self._holdings = draw_seed(random_state), check_threads(n_threads), None

    # What a subclass writes.

    def _check_items(self, X: Any) -> tuple[Any, int]:
        """The items in the form that the index reads, and how many there are. Their values may yet be bad."""
        raise NotImplementedError

    def _check_values(self, items: Any) -> None:
        """Raise an error if the index could not read one of the items."""
        raise NotImplementedError

    def _new_index(self, items: Any) -> Index:
        """An empty index for these first items."""
        raise NotImplementedError

    def _restore_index(self, state: State) -> Index:
        raise NotImplementedError

    def _check_room(self, index: Index, items: Any, n_more: int) -> None:
        """Raise an error if the machine cannot hold `n_more` further items like these."""
        raise NotImplementedError

    def _batch_size(self, items: Any) -> int:
        """How many of these items to convert at a time."""
        raise NotImplementedError

    def _on_first_items(self, X: Any) -> None:
        """Note anything else that the first stored items settle."""

    # Saving.

    def _state(self) -> dict[str, Any]:
        settings = {"capacity": self._capacity, "recall": self._recall, "seed": self._seed, "n_threads": self.n_threads}
        return settings | {"items": self._holdings.state() if self._holdings else None}

    def _restore(self, state: State) -> None:
        capacity, recall = state.value("capacity"), state.value("recall")
        KeyedMemory.__init__(self, capacity, recall, state.integer("seed"), state.value("n_threads"))
        if state.has("items"):
            items = state.part("items")
            self._holdings = Holdings.from_state(items, self._restore_index(items.part("index")))
            state.check(len(self._holdings.keys) <= (capacity or UNLIMITED), "it holds more keys than its capacity")

    # The public calls.

    @property
    def capacity(self) -> int | None:
        """The most keys that are held; None if there is no limit. `resize` changes it."""
        return self._capacity

    @property
    def recall(self) -> float:
        """The chance with which a match right at the threshold is found."""
        return self._recall

    @property
    def nbytes(self) -> int:
        """Bytes held for the items, their index and their keys."""
        return self._lock.read(lambda: self._holdings.nbytes if self._holdings else 0)

    @reads
    def __len__(self) -> int:
        return len(self._holdings.keys) if self._holdings else 0

    @reads
    def __contains__(self, key: object) -> bool:
        return self._holdings is not None and key in self._holdings.keys

    @reads
    def keys(self) -> list[Key]:
        """The held keys, oldest first.

        Returns
        -------
        list of int or str

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> memory = VectorMemory()
        >>> _ = memory.add(["a", 7], [[1, 0], [0, 1]])
        >>> memory.keys()
        ['a', 7]
        """
        return self._holdings.keys.oldest_keys(UNLIMITED) if self._holdings else []

    @writes
    def add(self, keys: Any, X: Any) -> list[Key]:
        """Store each item under its key. A known key is replaced, and becomes the newest.

        Parameters
        ----------
        keys : int, str, or a list of them
            One for each item. A whole number must fit 64 bits.
        X : items
            As the class describes them.

        Returns
        -------
        list of int or str
            The keys that were pushed out to keep within `capacity`, oldest first. None of them is held any longer.

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> VectorMemory(capacity=2).add(["a", "b", "c"], [[1, 0], [0, 1], [1, 1]])
        ['a']
        """
        keys, items = self._check_pairs(keys, X)
        if not keys:
            return []
        holdings, step = self._holdings_with_room(items, len(keys)), self._batch_size(items)
        if len(keys) > step:  # a single batch is checked as it is read
            self._check_values(items)
        evicted = []
        for start, batch in self._batches(holdings.index, items, len(keys), step):
            self._adopt(holdings, X)
            evicted += holdings.store(keys[start : start + step], batch, self._capacity or UNLIMITED, self.n_threads)
        return self._still_out(evicted)

    @writes
    def remove(self, keys: Any) -> int:
        """Forget these keys. One that is not held is passed over.

        Parameters
        ----------
        keys : int, str, or a list of them

        Returns
        -------
        int
            How many of them were held.

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> memory = VectorMemory()
        >>> _ = memory.add("a", [1, 0])
        >>> memory.remove(["a", "b"])
        1
        """
        keys = as_keys(keys)
        if self._holdings is None:
            return 0
        n_before = len(self._holdings.keys)
        self._holdings.remove(keys)
        return n_before - len(self._holdings.keys)

    @reads
    def search(self, X: Any, k: int | None = 1, min_similarity: float | None = None) -> Neighbours:
        """Find the most similar held items. Each true answer is found with a chance of at least `recall`.

        Parameters
        ----------
        X : items
            The queries, as the class describes them.
        k : int or None, default 1
            The most keys per query. None gives every match that reaches `min_similarity`.
        min_similarity : float, optional
            Leave out matches below this. A high one makes the search much quicker.

        Returns
        -------
        Neighbours
            For each query `(keys, similarities)`, best first. Its `found` says which queries have a match.

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> memory = VectorMemory()
        >>> _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        >>> result = memory.search([[3, 0.1], [-1, -1]], min_similarity=0.9)
        >>> result.found.tolist(), result.keys.tolist()
        ([True, False], ['east'])
        """
        k = None if k is None else min(check_int("k", k, 1), UNLIMITED)
        least = self.LOWEST_SIMILARITY if min_similarity is None else self._check_similarity(min_similarity)
        (items, n_items), holdings = self._check_items(X), self._holdings
        if holdings is None or not n_items:
            self._check_values(items)
            return Neighbours(np.zeros(n_items + 1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
        if n_items == 1:
            query = holdings.index.read(items, 0, 1, self.n_threads)
            return holdings.search(query, k, least, self._recall, self.n_threads)
        step = min(self._batch_size(items), RESULT_CELLS // min(k or 1, holdings.rows.n_held + 1) + 1)
        batches = self._batches(holdings.index, items, n_items, step)
        return Neighbours.concatenate([holdings.search(b, k, least, self._recall, self.n_threads) for _, b in batches])

    @writes
    def deduplicate(self, keys: Any, X: Any, min_similarity: float | None = None) -> Duplicates:
        """Store the items that are new, and name the held key of those that are not.

        It acts as if item by item. One whose best match reaches `min_similarity` is a duplicate of that key, and is not
        stored. Any other is stored under its key. An item that is already held under its own key counts as kept, so
        running a batch again keeps the same items, unless their matches have since been pushed out. A held key with
        other content is refused.

        Parameters
        ----------
        keys : int, str, or a list of them
            One for each item.
        X : items
            As the class describes them.
        min_similarity : float, optional
            By default 0.9 for vectors, and 0.8 for texts.

        Returns
        -------
        Duplicates
            For each item its match as `(keys, similarities)`, or an empty row if it was kept. Its `found` marks the
            duplicates, and `evicted` lists the keys that were pushed out.

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> result = VectorMemory().deduplicate(["a", "b", "c"], [[1, 0], [0, 1], [1, 0.01]])
        >>> result.found.tolist(), result.keys.tolist()
        ([False, False, True], ['a'])
        """
        least = self._check_similarity(self.DUPLICATE_SIMILARITY if min_similarity is None else min_similarity)
        keys, items = self._check_pairs(keys, X)
        holdings = self._holdings_with_room(items, len(keys))
        is_first_call = self._holdings is None  # which must go through `_adopt`
        if len(keys) == 1 and keys[0] not in holdings.keys and not is_first_call:
            return self._deduplicate_one(holdings, keys, items, least)
        self._check_values(items)
        call = Deduplication(holdings, keys, items, least, self._recall, self.n_threads)
        if keys:
            self._adopt(holdings, X)
        result = call.run(self._capacity or UNLIMITED, self._batch_size(items))
        result.evicted = self._still_out(result.evicted)
        return result

    @writes
    def resize(self, capacity: int | None) -> list[Key]:
        """Change the capacity. If that leaves most of the memory unused, it is given back.

        Parameters
        ----------
        capacity : int or None
            The most keys to hold; None for no limit.

        Returns
        -------
        list of int or str
            The oldest keys, which were pushed out to keep within it.

        Examples
        --------
        >>> from sdrml import VectorMemory
        >>> memory = VectorMemory()
        >>> _ = memory.add(["a", "b", "c"], [[1, 0], [0, 1], [1, 1]])
        >>> memory.resize(2)
        ['a']
        """
        capacity, holdings, evicted = _check_capacity(capacity), self._holdings, []
        if holdings and capacity:
            evicted = holdings.keys.oldest_keys(len(holdings.keys) - capacity)
            if len(holdings.index) > 2 * capacity:
                holdings = holdings.newest(capacity, self.n_threads)
        with uninterrupted():
            if holdings:
                holdings.remove(evicted)
            self._capacity, self._holdings = capacity, holdings
        return evicted

    @reads
    def audit(self, min_similarity: float | None = None) -> float:
        """Measure the recall on what is held now, for matches that only just reach a threshold.

        It changes 2,000 held items until each only just matches, and searches for them. Closer matches are found
        more often than these.

        Parameters
        ----------
        min_similarity : float, optional
            The threshold; by default that of `deduplicate`.

        Returns
        -------
        float
            The share that was found; 1 for an empty memory.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml import VectorMemory
        >>> memory = VectorMemory()
        >>> _ = memory.add(range(5000), np.random.default_rng(0).standard_normal((5000, 64)))
        >>> memory.audit(0.9) >= 0.99
        True
        """
        least = self._check_similarity(self.DUPLICATE_SIMILARITY if min_similarity is None else min_similarity)
        if self._holdings is None or not len(self._holdings.keys):
            return 1.0
        return measured_recall(self._holdings, least, self._recall, self._seed, self.n_threads)

    def _deduplicate_one(self, holdings: Holdings, keys: list[Key], items: Any, least: float) -> Duplicates:
        """One item under a new key needs none of the work that keeps a batch in order."""
        item = holdings.index.read(items, 0, 1, self.n_threads)
        match = holdings.search(item, 1, least, self._recall, self.n_threads)
        result, is_new = Duplicates(match.offsets, match.keys, match.similarities), not len(match.keys)
        result.evicted = holdings.store(keys, item, self._capacity or UNLIMITED, self.n_threads) if is_new else []
        return result

    def _check_similarity(self, min_similarity: float) -> float:
        return check_real("min_similarity", min_similarity, self.LOWEST_SIMILARITY, 1)

    def _check_pairs(self, keys: Any, X: Any) -> tuple[list[Key], Any]:
        keys, (items, n_items) = as_keys(keys), self._check_items(X)
        if len(keys) != n_items:
            raise ValueError(f"keys has {len(keys)} entries, but X has {n_items} rows")
        return keys, items

    def _holdings_with_room(self, items: Any, n_items: int) -> Holdings:
        """The holdings, or for the first items new ones, which `_adopt` takes on once nothing can be refused."""
        holdings = self._holdings or Holdings(self._new_index(items))
        self._check_room(holdings.index, items, min(n_items, (self._capacity or UNLIMITED) - len(holdings.keys)))
        return holdings

    def _adopt(self, holdings: Holdings, X: Any) -> None:
        if self._holdings is None:
            self._on_first_items(X)
            self._holdings = holdings

    def _batches(self, index: Index, items: Any, n_items: int, step: int) -> Iterator[tuple[int, Any]]:
        for start in range(0, n_items, step):
            yield start, index.read(items, start, min(start + step, n_items), self.n_threads)

    def _still_out(self, evicted: list[Key]) -> list[Key]:
        """A key may have been pushed out and then added again within one call."""
        if not evicted or self._holdings is None:
            return evicted
        held = self._holdings.keys
        return [key for key in dict.fromkeys(evicted) if key not in held]


def _check_capacity(capacity: int | None) -> int | None:
    return None if capacity is None else check_int("capacity", capacity, 1, UNLIMITED)
