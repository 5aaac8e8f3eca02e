"""Memories in shards on the workers of a Dask cluster. They need the `distributed` extra."""

from sdrml.distributed.sharded_map import ShardedSDRMap, ShardsLostError

__all__ = ["ShardedSDRMap", "ShardsLostError"]
