"""The calls that all sharded memories of items under keys share. A subclass says what the local memory is."""

import functools
import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sdrml._core.checks import check_int
from sdrml.distributed.feeds import Feed, Step, feed_of
from sdrml.distributed.keyed_shard import KeyedShard, Keys
from sdrml.distributed.parts import Form, key_array
from sdrml.distributed.placement import Placement
from sdrml.distributed.rounds import Rounds
from sdrml.distributed.sharded import Sharded
from sdrml.distributed.sharding import merge_neighbours, shard_of_keys
from sdrml.memory.matches import Neighbours
from sdrml.neighbours.deduplication import Duplicates
from sdrml.neighbours.holdings import UNLIMITED
from sdrml.neighbours.keyed_memory import KeyedMemory
from sdrml.neighbours.keys import Key


class ShardedKeyedMemory(Sharded):
    """Items under keys, in shards. A key belongs to one shard, by a fixed hash, and a query goes to every shard.

    `X` stands for the items of a call: in the local memory's form, or a Dask collection, or `Records`.
    """

    _form: Form
    n_threads = None  # the client's own work, such as a report, may use every core

    def _local_memory(self, **settings: Any) -> KeyedMemory:
        """An empty local memory of no capacity, which checks these settings."""
        raise NotImplementedError

    @property
    def capacity(self) -> int | None:
        """The most keys that are held; None if there is no limit. Each shard has an even share of it."""
        return self._capacity

    @property
    def recall(self) -> float:
        """The chance with which a match right at the threshold is found."""
        return self._form.memory.recall

    @property
    def nbytes(self) -> int:
        """Bytes that all shards hold for the items, their index and their keys."""
        return int(sum(self._ask_all(KeyedShard.ask, "nbytes")))

    def __repr__(self) -> str:
        room = "" if self.capacity is None else f", capacity {self.capacity:,}"
        return f"<{type(self).__name__} in {self.n_shards} shards{room}>"

    def __len__(self) -> int:
        return int(sum(self._ask_all(KeyedShard.ask, "__len__")))

    def __contains__(self, key: object) -> bool:
        return any(self._ask_all(KeyedShard.holds, Keys([key])))

    def keys(self) -> list[Key]:
        """The held keys: shard by shard, and in each the oldest first.

        Returns
        -------
        list of int or str

        Examples
        --------
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     sorted(memory.keys())
        ['east', 'north']
        """
        return [key for keys in self._ask_all(KeyedShard.ask, "keys") for key in keys]

    def add(self, keys: Any, X: Any) -> list[Key]:
        """Store each item under its key. A known key is replaced, and becomes the newest of its shard.

        Parameters
        ----------
        keys : int, str, a list of them, a Dask collection, or None
            One for each item. None stands for the row numbers, or for the id column of `Records`. Row numbers start
            afresh in each call, so one that is held with other content is refused rather than replaced.
        X : items
            As the class describes them. The workers read their partitions twice, first to check them.

        Returns
        -------
        list of int or str
            The keys that were pushed out to keep within `capacity`. None of them is held any longer.

        Examples
        --------
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     len(memory)
        2
        """
        with self._shards() as shards:
            feed = feed_of(keys, X, self._form, shards)
            if keys is None and any(shards.run_on_all(KeyedShard.ask, "__len__")):
                for step in feed.steps():
                    self._run_step(step, KeyedShard.check_row_numbers)
            else:
                feed.check()
            self._take_form(feed.form)
            evicted: list[list[Key]] = [[] for _ in range(self.n_shards)]
            for step in feed.steps():
                for own, more in zip(evicted, self._run_step(step, KeyedShard.add), strict=False):
                    own += more
            if not any(evicted):
                return []
            return [key for own in self._ask_each(KeyedShard.still_out, list(map(Keys, evicted))) for key in own]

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
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     memory.remove(["east", "west"])
        1
        """
        return int(sum(self._ask_each(KeyedShard.remove, self._deal(key_array(keys))[0])))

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
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     memory.search([[3, 0.1], [-1, -1]], min_similarity=0.9).keys.tolist()
        ['east']
        """
        return Neighbours.concatenate([_no_matches(0), *self.search_in_rounds(X, k, min_similarity)])

    def search_in_rounds(self, X: Any, k: int | None = 1, min_similarity: float | None = None) -> Iterator[Neighbours]:
        """As `search`, but yield the result a few thousand rows at a time, so that the client's memory stays flat.

        Parameters
        ----------
        X : items
        k : int or None, default 1
        min_similarity : float, optional

        Yields
        ------
        Neighbours
            For consecutive rows of X.

        Examples
        --------
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     sum(int(some.found.sum()) for some in memory.search_in_rounds([[3, 0.1]], min_similarity=0.9))
        1
        """
        k = None if k is None else min(check_int("k", k, 1), UNLIMITED)
        lowest = self._form.memory.LOWEST_SIMILARITY
        least = self._form.check_similarity(lowest if min_similarity is None else min_similarity)
        with self._shards() as shards:
            feed = feed_of(None, X, self._form, shards)
            for step in feed.steps():
                answers = self._run_step(step, KeyedShard.search, k, least) if self._form.holdings else []
                yield _with_all_rows(merge_neighbours(answers, k) if answers else _no_matches(len(step.rows)), step)

    def deduplicate(self, keys: Any, X: Any, min_similarity: float | None = None) -> Duplicates:
        """Store the items that are new, and name the held key of those that are not.

        It acts as if item by item, in input order, as the local memory does. An item that is already held under its
        own key counts as kept, so running a call again keeps the same items. A held key with other content is refused.
        If the call fails, what it has stored is forgotten again.

        Parameters
        ----------
        keys : int, str, a list of them, a Dask collection, or None
            One for each item. None stands for the row numbers, or for the id column of `Records`.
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
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     result = memory.deduplicate(["a", "b", "c"], [[1, 0.01], [-1, 0], [-2, 0]])
        >>> result.found.tolist(), result.keys.tolist()
        ([True, False, True], ['east', 'b'])
        """
        rounds = list(self.deduplicate_in_rounds(keys, X, min_similarity))
        return _as_duplicates(Neighbours.concatenate(rounds), rounds[-1].evicted)

    def deduplicate_in_rounds(self, keys: Any, X: Any, min_similarity: float | None = None) -> Iterator[Duplicates]:
        """As `deduplicate`, but yield the result a few thousand rows at a time, so that the client's memory stays flat.

        Make no other call of the memory until the last result has come. Stopping before that undoes the call.

        Parameters
        ----------
        keys : int, str, a list of them, a Dask collection, or None
        X : items
        min_similarity : float, optional

        Yields
        ------
        Duplicates
            For consecutive rows of X. The last result has no rows, and lists all `evicted` keys.

        Examples
        --------
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     sum(int(some.found.sum()) for some in memory.deduplicate_in_rounds(None, [[1, 0], [-1, 0]]))
        1
        """
        default = self._form.memory.DUPLICATE_SIMILARITY
        least = self._form.check_similarity(default if min_similarity is None else min_similarity)
        with self._shards() as shards:
            feed, earlier_form = feed_of(keys, X, self._form, shards), self._form
            self._is_mid_call, token = True, secrets.randbits(63)
            try:
                evicted = yield from self._deduplicate(shards, feed, least, token)
            except BaseException:
                self._form = earlier_form
                with suppress(Exception):  # the first error is the one to report
                    if not self._is_closed:
                        shards.run_on_survivors(KeyedShard.abandon, token)
                raise
            finally:
                self._is_mid_call = False
        yield _as_duplicates(_no_matches(0), evicted)

    def resize(self, capacity: int | None) -> list[Key]:
        """Change the capacity.

        Parameters
        ----------
        capacity : int or None
            The most keys to hold, and at least `n_shards`; None for no limit.

        Returns
        -------
        list of int or str
            The oldest keys of each shard, which were pushed out to keep within its share.

        Examples
        --------
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     memory.resize(1000), memory.capacity
        ([], 1000)
        """
        capacity = self._check_capacity(capacity)
        evicted = self._ask_each(KeyedShard.resize, [self._quota(capacity, i) for i in range(self.n_shards)])
        self._capacity = capacity
        return [key for own in evicted for key in own]

    def audit(self, min_similarity: float | None = None) -> float:
        """Measure the recall on what is held now, for matches that only just reach a threshold.

        Parameters
        ----------
        min_similarity : float, optional
            The threshold; by default that of `deduplicate`.

        Returns
        -------
        float
            The mean of the shards' own audits, weighted by their keys; 1 for an empty memory.

        Examples
        --------
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     memory.audit()
        1.0
        """
        with self._shards() as shards:
            recalls = shards.run_on_all(KeyedShard.ask, "audit", min_similarity)
            sizes = shards.run_on_all(KeyedShard.ask, "__len__")
        return float(np.average(recalls, weights=sizes)) if any(sizes) else 1.0

    def _configure(self, **settings: Any) -> None:
        self._capacity = self._check_capacity(settings.pop("capacity"))
        self._form, self._local_settings = Form(self._local_memory(**settings)), settings

    def _settings(self) -> dict[str, Any]:
        return {"capacity": self._capacity} | self._local_settings

    def _maker(self, shard: int, file: Path | None) -> Callable[[], KeyedShard]:
        return functools.partial(KeyedShard, shard, self._form, file, self._quota(self._capacity, shard))

    def _after_loading(self) -> None:
        """A shard may have been saved before the first items came, or when the capacity was larger."""
        settled = [form for form in self._ask_all(KeyedShard.empty_form) if form.holdings]
        if settled:
            self._form = self._form if self._form.holdings else settled[0]
            self._ask_all(KeyedShard.take_form, self._form)
        self.resize(self._capacity)

    def _check_capacity(self, capacity: int | None) -> int | None:
        return None if capacity is None else check_int("capacity", capacity, self.n_shards, self.n_shards * UNLIMITED)

    def _quota(self, capacity: int | None, shard: int) -> int:
        return UNLIMITED if capacity is None else len(range(shard, capacity, self.n_shards))

    def _take_form(self, form: Form) -> None:
        if form is not self._form:
            self._placement.run_on_all(KeyedShard.take_form, form)
            self._form = form

    def _deal(self, keys: np.ndarray) -> tuple[list[Keys], np.ndarray]:
        """Each shard's keys, and each key's shard."""
        homes = shard_of_keys(keys, self.n_shards)
        return [Keys(keys[homes == shard].tolist()) for shard in range(self.n_shards)], homes

    def _ask_each(self, task: Callable[..., Any], arguments: list[Any]) -> list[Any]:
        """The result of `task(shard, its argument)` for each shard."""
        with self._shards() as shards:
            return shards.gather(lambda: [shards.submit(i, task, own) for i, own in enumerate(arguments)])

    def _run_step(self, step: Step, task: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Each shard's result for a round; none if the round has no items."""
        if not len(step.rows):
            return []
        shards = self._placement
        return shards.gather(lambda: shards.submit_to_all(task, step.part, step.span, *arguments))

    def _deduplicate(
        self, shards: Placement, feed: Feed, least: float, token: int
    ) -> Generator[Duplicates, None, list[Key]]:
        """Yield each round's result, and return the evicted keys."""
        self._take_form(feed.form)
        is_repeat = False
        if any(shards.run_on_all(KeyedShard.begin, token)):
            for step in feed.steps(keys_only=True):
                is_repeat |= any(self._run_step(step, KeyedShard.note_held_keys))
        rounds = Rounds(shards, feed, least, is_repeat)
        for step, found in rounds:
            yield _as_duplicates(_with_all_rows(found or _no_matches(0), step), [])
        return [key for own in shards.run_on_all(KeyedShard.finish, rounds.last_verdicts) for key in own]


def _no_matches(n_rows: int) -> Neighbours:
    return Neighbours(np.zeros(n_rows + 1, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))


def _with_all_rows(found: Neighbours, step: Step) -> Neighbours:
    """A round's result, with an empty row for each row of the input that has nothing to compare."""
    counts = np.zeros(len(step.all_rows), np.int64)
    counts[step.rows - step.all_rows.start] = found.counts
    return Neighbours(np.concatenate([[0], np.cumsum(counts)]), found.keys, found.similarities)


def _as_duplicates(found: Neighbours, evicted: list[Key]) -> Duplicates:
    result = Duplicates(found.offsets, found.keys, found.similarities)
    result.evicted = evicted
    return result
