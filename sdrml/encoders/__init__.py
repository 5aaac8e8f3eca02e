"""Encoders, from vectors to sparse codes."""

from typing import TYPE_CHECKING

from sdrml._lazy import lazy_names

if TYPE_CHECKING:
    from sdrml.encoders.flyhash import FlyHash as FlyHash
    from sdrml.encoders.spatial_pooler import SpatialPooler as SpatialPooler

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "FlyHash": "flyhash",
        "SpatialPooler": "spatial_pooler",
    },
)
