"""Turn the items of a call into parts on the workers, in input order and only a few ahead of their use."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import key_split
from distributed import get_worker

from sdrml._core.checks import rows_from
from sdrml.distributed.parts import Form, Part, Span, key_array
from sdrml.distributed.placement import Placement
from sdrml.distributed.records import Partition, Records

ROUND_ITEMS = 1 << 15  # the most that the shards work on together
PART_BYTES = 16 << 20  # of the items that the client encodes and sends at a time
FIRST_PART_ITEMS = 4096  # before their size is known
INLINE_BYTES = 1 << 17  # a smaller part travels inside its tasks, which spares a round trip


class Step(NamedTuple):
    """One round: a span of a part. The part is a Dask future, unless it is small."""

    part: Any
    span: Span
    rows: np.ndarray  # of the span's items, counted through the call
    all_rows: range  # that the round covers, with those that have nothing to compare
    copies: list[Any]  # the tasks that bring the part to the shards ahead of time


class Feed:
    """The rounds of one call. `form` is settled by the time that the first one comes."""

    form: Form

    def steps(self, keys_only: bool = False) -> Iterator[Step]:
        """With `keys_only` the parts have no batch."""
        raise NotImplementedError

    def check(self) -> None:
        """Raise an error if any item or key is bad."""


def feed_of(keys: Any, X: Any, form: Form, shards: Placement) -> Feed:
    """With None for `keys`, an item's key is its row number, or the id that its `Records` name."""
    if isinstance(X, Records):
        if keys is not None:
            raise TypeError("Records bring their own keys: give None for `keys`, and name a column as their `id`")
        return WorkerFeed(X.readers(), form, shards)
    if dask.is_dask_collection(X):
        return WorkerFeed(_partitions_of(keys, X), form, shards)
    return ClientFeed(keys, X, form, shards)


class ClientFeed(Feed):
    """Items that the client holds. They are all checked at once, and then encoded and sent part by part."""

    def __init__(self, keys: Any, X: Any, form: Form, shards: Placement) -> None:
        self.keys, (self.items, self.n_items) = None if keys is None else key_array(keys), form.check(X)
        _check_lengths(self.keys, self.n_items)
        self.form, self.shards = form.settled_by(X), shards

    def steps(self, keys_only: bool = False) -> Iterator[Step]:
        start, n_at_once = 0, FIRST_PART_ITEMS
        while start < self.n_items:
            stop = min(start + n_at_once, self.n_items)
            batch = None if keys_only else self.form.encode(self.items, start, stop, 1)
            keys, rows = None if self.keys is None else self.keys[start:stop], np.arange(stop - start)
            part: Any = Part(batch, keys, rows, len(rows), self.shards.n_shards)
            n_bytes = part.__sizeof__()
            copies = []
            if n_bytes > INLINE_BYTES:
                (part,) = self.shards.client.scatter([part], hash=False)
                copies = self.shards.send_ahead(part)
            yield Step(part, Span(0, len(rows), start), start + rows, range(start, stop), copies)
            start, n_at_once = stop, min(PART_BYTES * len(rows) // n_bytes + 1, ROUND_ITEMS)


class WorkerFeed(Feed):
    """Partitions that the workers read, check and encode. The client learns only which rows have an item.

    Each is a delayed Partition, or a function that reads one.
    """

    def __init__(self, partitions: Sequence[Any], form: Form, shards: Placement) -> None:
        self.partitions, self.form, self.shards = partitions, form, shards
        for partition in partitions:
            if self.form.holdings is not None:
                break
            self.form = self.shards.result_of(self._compute(_settle_form, partition, self.form))

    def steps(self, keys_only: bool = False) -> Iterator[Step]:
        first_row, n_ahead = 0, len(set(self.shards.homes.values()))
        started: deque[tuple[Any, Any]] = deque()
        for number in range(len(self.partitions)):
            for partition in self.partitions[number + len(started) : number + n_ahead + 1]:
                part = self._compute(_encode, partition, self.form, self.shards.n_shards, keys_only)
                started.append((part, self.shards.client.submit(_outline, part, pure=False)))
            part, outline = started.popleft()
            copies = self.shards.send_ahead(part)
            with rows_from(first_row):
                rows, n_rows = self.shards.result_of(outline)
            n_rounds = -(-len(rows) // ROUND_ITEMS) or 1
            for i in range(n_rounds):
                span = Span(len(rows) * i // n_rounds, len(rows) * (i + 1) // n_rounds, first_row)
                low, high = rows[span.start] if i else 0, n_rows if i == n_rounds - 1 else rows[span.stop]
                all_rows = range(first_row + low, first_row + high)
                yield Step(part, span, first_row + rows[span.start : span.stop], all_rows, copies)
            first_row += n_rows

    def check(self) -> None:
        for _ in self.steps():
            pass

    def _compute(self, task: Callable[..., Any], *arguments: Any) -> Any:
        if not dask.is_dask_collection(arguments[0]):
            return self.shards.client.submit(task, *arguments, pure=False)
        return self.shards.client.compute(dask.delayed(task, pure=False)(*arguments))


def _partitions_of(keys: Any, X: Any) -> list[Any]:
    """A delayed Partition for each one of a Dask array, data frame, series or bag."""
    if hasattr(X, "rechunk"):
        if keys is not None and (_is_shuffled_array(X) or _is_shuffled_array(keys)):
            raise ValueError(
                "an array that comes out of a shuffle may have its rows in another order each time that it is computed,"
                " so keys and X would not stay paired; give both as columns of one frame, or persist() the frame"
                " before you make arrays from it"
            )
        X = X.rechunk(dict.fromkeys(range(1, X.ndim), -1))
        keys = None if keys is None else _like_array(keys, X)
    if keys is None:
        return [dask.delayed(Partition.whole, pure=False)(None, block) for block in _blocks_of(X, optimize=True)]
    if not dask.is_dask_collection(keys) or keys.npartitions != X.npartitions:
        raise TypeError("keys must be None or have the same partitions as X, as a column of its Dask data frame has")
    if _is_frame(keys) != _is_frame(X):
        raise TypeError(
            "only one of keys and X is part of a Dask data frame, so their rows may come in different orders; "
            "give both as columns of one frame, such as frame['id'] and frame[columns]"
        )
    # Optimized apart, the keys and X would each get their own copy of the steps that they share. Those may join files
    # into other partitions, or shuffle the rows into another order, and so put an item under another's key.
    if _is_frame(X):
        options = {"meta": (None, object), "enforce_metadata": False, "clear_divisions": True}
        return _blocks_of(X.map_partitions(_with_keys, keys, **options), optimize=True)
    pairs = zip(_blocks_of(keys, optimize=False), _blocks_of(X, optimize=False), strict=True)
    return [dask.delayed(Partition.whole, pure=False)(*pair) for pair in pairs]


def _is_frame(collection: Any) -> bool:
    """Whether it is a Dask data frame, series or index."""
    return hasattr(collection, "divisions")


def _is_shuffled_array(array: Any) -> bool:
    """Dask's shuffles that leave the order of rows to chance, as in a merge or sort, all wait at a barrier task."""
    is_lazy = hasattr(array, "rechunk") and dask.is_dask_collection(array)
    return is_lazy and any(key_split(key) in ("barrier", "shuffle-barrier") for key in array.dask)


def _blocks_of(collection: Any, optimize: bool) -> list[Any]:
    blocks = collection.to_delayed(optimize_graph=optimize)
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def _like_array(keys: Any, X: Any) -> Any:
    """Keys in the blocks of a Dask array, if their sizes are known."""
    import dask.array as da

    if np.isnan(X.shape[0]):
        return keys
    if not isinstance(keys, da.Array):
        keys = key_array(keys)
        _check_lengths(keys, len(X))
        return da.from_array(keys, X.chunks[:1], name=False)
    _check_lengths(keys, len(X))
    return keys.rechunk(X.chunks[:1])


def _check_lengths(keys: Any, n_items: int) -> None:
    if keys is not None and len(keys) != n_items:
        raise ValueError(f"keys has {len(keys)} entries, but X has {n_items} rows")


# These run on the workers.


def _with_keys(X: Any, keys: Any) -> Partition:
    return Partition.whole(keys, X)


def _read(source: Partition | Callable[[], Partition]) -> Partition:
    return source() if callable(source) else source


def _settle_form(source: Any, form: Form) -> Form:
    partition = _read(source)
    return form.settled_by(partition.X) if len(partition.rows) else form


def _encode(source: Any, form: Form, n_shards: int, keys_only: bool) -> Part:
    partition = _read(source)
    keys, batch = None if partition.keys is None else key_array(partition.keys), None
    _check_lengths(keys, len(partition.rows))
    if len(partition.rows) and not keys_only:
        with partition.naming_rows():
            items, n_items = form.check(partition.X)
        batch = form.encode(items, 0, n_items, get_worker().state.nthreads)
    return Part(batch, keys, partition.rows, partition.n_rows, n_shards, partition.first_key)


def _outline(part: Part) -> tuple[np.ndarray, int]:
    return part.rows, part.n_rows
