from .flyhash import FlyHash as FlyHash
from .spatial_pooler import SpatialPooler as SpatialPooler
