"""An associative memory for sparse binary codes, and small fast learners around it."""

from typing import TYPE_CHECKING

from sdrml._lazy import lazy_names

__version__ = "0.2.0"

if TYPE_CHECKING:
    from sdrml.encoders.flyhash import FlyHash as FlyHash
    from sdrml.encoders.spatial_pooler import SpatialPooler as SpatialPooler
    from sdrml.memory.sdr_map import SDRMap as SDRMap
    from sdrml.memory.vector_memory import VectorMemory as VectorMemory
    from sdrml.models.memory_classifier import MemoryClassifier as MemoryClassifier
    from sdrml.models.mlp import MLPClassifier as MLPClassifier
    from sdrml.models.naive_bayes import NaiveBayes as NaiveBayes
    from sdrml.models.perceptron import Perceptron as Perceptron
    from sdrml.models.ranknet import RankNet as RankNet
    from sdrml.models.sdr_classifier import SDRClassifier as SDRClassifier
    from sdrml.storage import FileFormatError as FileFormatError
    from sdrml.storage import load as load
    from sdrml.storage import save as save
    from sdrml.storage import verify as verify

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "SDRMap": "memory.sdr_map",
        "VectorMemory": "memory.vector_memory",
        "FlyHash": "encoders.flyhash",
        "SpatialPooler": "encoders.spatial_pooler",
        "MemoryClassifier": "models.memory_classifier",
        "MLPClassifier": "models.mlp",
        "RankNet": "models.ranknet",
        "NaiveBayes": "models.naive_bayes",
        "Perceptron": "models.perceptron",
        "SDRClassifier": "models.sdr_classifier",
        "save": "storage",
        "load": "storage",
        "verify": "storage",
        "FileFormatError": "storage",
    },
)
