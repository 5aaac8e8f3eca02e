from .codes import RESERVED_ID as RESERVED_ID
from .matches import Matches as Matches
from .matches import Neighbours as Neighbours
from .sdr_map import SDRMap as SDRMap
from .sizing import Plan as Plan
from .sizing import expected_recall as expected_recall
from .sizing import plan as plan
