from .flyhash import FlyHash as FlyHash
from .preparer import TablePreparer as TablePreparer
from .spatial_pooler import SpatialPooler as SpatialPooler
