from .category import CategoryEncoder as CategoryEncoder
from .date import DateEncoder as DateEncoder
from .flyhash import FlyHash as FlyHash
from .preparer import TablePreparer as TablePreparer
from .record import RecordEncoder as RecordEncoder
from .scalar import ScalarEncoder as ScalarEncoder
from .spatial_pooler import SpatialPooler as SpatialPooler
from .text import TextEncoder as TextEncoder
