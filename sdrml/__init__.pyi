from .encoders.flyhash import FlyHash as FlyHash
from .encoders.preparer import TablePreparer as TablePreparer
from .encoders.spatial_pooler import SpatialPooler as SpatialPooler
from .memory.sdr_map import SDRMap as SDRMap
from .models.memory_classifier import MemoryClassifier as MemoryClassifier
from .models.mlp import MLPClassifier as MLPClassifier
from .models.mlp_regressor import MLPRegressor as MLPRegressor
from .models.naive_bayes import NaiveBayes as NaiveBayes
from .models.perceptron import Perceptron as Perceptron
from .models.ranknet import RankNet as RankNet
from .models.sdr_classifier import SDRClassifier as SDRClassifier
from .neighbours.vector_memory import VectorMemory as VectorMemory
from .storage import FileFormatError as FileFormatError
from .storage import load as load
from .storage import save as save
from .storage import verify as verify

__version__: str
