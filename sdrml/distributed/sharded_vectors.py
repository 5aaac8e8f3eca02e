"""A VectorMemory in shards on the workers of a Dask cluster."""

from typing import Any, cast

import numpy as np
from distributed import Client
from numpy.typing import DTypeLike

from sdrml._core.matrix import Matrix
from sdrml._core.seeds import RandomState, draw_seed
from sdrml.distributed.keyed_shard import KeyedShard, Keys
from sdrml.distributed.parts import key_array
from sdrml.distributed.sharded_keyed import ShardedKeyedMemory
from sdrml.neighbours.vector_memory import VectorMemory


class ShardedVectorMemory(ShardedKeyedMemory):
    """A VectorMemory that is spread over Dask workers, with the same calls and the same promise of recall.

    Its items, `X`, are what VectorMemory takes; or a Dask array, data frame or series of vectors; or `Records`. The
    workers read the last two kinds themselves.

    Parameters
    ----------
    capacity : int, optional
        The most keys to hold. Each shard has an even share, past which its own oldest key leaves. By default the
        memory grows, and forgets nothing.
    recall : float, default 0.99
        The chance with which a match right at the threshold is found. 1 is exact.
    dtype : {"float32", "float16"}, default "float32"
        How dense vectors are held.
    n_shards : int, default 4
        It cannot be changed later. One for each worker is quickest, though a worker may hold several.
    client : distributed.Client, optional
        By default a `local_cluster` is started, which `close` ends.
    random_state : int, Generator or None, default 0
        The seed of the random planes.

    Examples
    --------
    >>> import dask.array as da
    >>> from sdrml.distributed import ShardedVectorMemory
    >>> X = da.random.default_rng(0).standard_normal((1000, 64), chunks=(500, 64))
    >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
    ...     int(memory.deduplicate(None, da.concatenate([X, X + 0.1])).found.sum())
    1000
    """

    KIND = "VectorMemory"

    def __init__(
        self,
        capacity: int | None = None,
        recall: float = 0.99,
        dtype: DTypeLike = "float32",
        *,
        n_shards: int = 4,
        client: Client | None = None,
        random_state: RandomState = 0,
    ) -> None:
        checked = VectorMemory(None, recall, dtype)
        settings = {"recall": checked.recall, "dtype": checked.dtype, "random_state": draw_seed(random_state)}
        self._create(n_shards, client, capacity=capacity, **settings)

    @property
    def dtype(self) -> str:
        """How dense vectors are held: "float32" or "float16"."""
        return cast(VectorMemory, self._form.memory).dtype

    @property
    def n_features(self) -> int | None:
        """The length of the vectors, which the first stored ones set."""
        return cast(VectorMemory, self._form.memory).n_features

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
        >>> from sdrml.distributed import ShardedVectorMemory
        >>> with ShardedVectorMemory(n_shards=2, client=client) as memory:
        ...     _ = memory.add(["east", "north"], [[1, 0], [0, 1]])
        ...     memory.vectors("north").tolist()
        [[0.0, 1.0]]
        """
        from scipy.sparse import vstack

        shares, homes = self._deal(key_array(keys))
        blocks = self._ask_each(_vectors, shares)
        stacked = np.vstack(blocks) if isinstance(blocks[0], np.ndarray) else vstack(blocks, format="csr")
        return stacked[np.argsort(np.argsort(homes, kind="stable"))]

    def _local_memory(self, **settings: Any) -> VectorMemory:
        return VectorMemory(**settings)


def _vectors(shard: KeyedShard, keys: Keys) -> Matrix:
    return shard.ask("vectors", keys.keys)
