"""Memories in shards on the workers of a Dask cluster. They need the `distributed` extra."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("working on a cluster needs Dask: install sdrml's `distributed` extra") from error

from sdrml.distributed.cluster import local_cluster
from sdrml.distributed.placement import ShardsLostError
from sdrml.distributed.records import Records
from sdrml.distributed.sharded_map import ShardedSDRMap
from sdrml.distributed.sharded_texts import ShardedTextMemory
from sdrml.distributed.sharded_vectors import ShardedVectorMemory

__all__ = ["Records", "ShardedSDRMap", "ShardedTextMemory", "ShardedVectorMemory", "ShardsLostError", "local_cluster"]
