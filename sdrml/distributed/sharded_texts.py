"""A TextMemory in shards on the workers of a Dask cluster."""

from typing import Any, cast

from distributed import Client

from sdrml._core.seeds import RandomState, draw_seed
from sdrml.distributed.sharded_keyed import ShardedKeyedMemory
from sdrml.neighbours.text_memory import TextMemory


class ShardedTextMemory(ShardedKeyedMemory):
    """A TextMemory that is spread over Dask workers, with the same calls and the same promise of recall.

    Its items, `X`, are what TextMemory takes; or a Dask series or bag of strings; or `Records`. The workers read and
    hash the last two kinds themselves.

    Parameters
    ----------
    capacity : int, optional
        The most keys to hold. Each shard has an even share, past which its own oldest key leaves. By default the
        memory grows, and forgets nothing.
    recall : float, default 0.99
        The least chance with which a match right at the threshold is found. 1 is exact.
    ngram : int, default 3
        The number of words in an n-gram.
    n_shards : int, default 4
        It cannot be changed later. One for each worker is quickest, though a worker may hold several.
    client : distributed.Client, optional
        By default a `local_cluster` is started, which `close` ends.
    random_state : int, Generator or None, default 0
        The seed of the MinHash functions.

    Examples
    --------
    >>> from sdrml.distributed import ShardedTextMemory
    >>> with ShardedTextMemory(n_shards=2, client=client) as memory:
    ...     result = memory.deduplicate(["a", "b", "c"], ["One two three", "Something else", "one, two, three!"])
    >>> result.found.tolist(), result.keys.tolist()
    ([False, False, True], ['a'])
    """

    KIND = "TextMemory"

    def __init__(
        self,
        capacity: int | None = None,
        recall: float = 0.99,
        ngram: int = 3,
        *,
        n_shards: int = 4,
        client: Client | None = None,
        random_state: RandomState = 0,
    ) -> None:
        checked = TextMemory(None, recall, ngram)
        settings = {"recall": checked.recall, "ngram": checked.ngram, "random_state": draw_seed(random_state)}
        self._create(n_shards, client, capacity=capacity, **settings)

    @property
    def ngram(self) -> int:
        """The number of words in an n-gram."""
        return cast(TextMemory, self._form.memory).ngram

    def _local_memory(self, **settings: Any) -> TextMemory:
        return TextMemory(**settings)
