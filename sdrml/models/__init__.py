"""The classifiers and the ranker."""

from typing import TYPE_CHECKING

from sdrml._lazy import lazy_names

if TYPE_CHECKING:
    from sdrml.models.memory_classifier import MemoryClassifier as MemoryClassifier
    from sdrml.models.mlp import MLPClassifier as MLPClassifier
    from sdrml.models.naive_bayes import NaiveBayes as NaiveBayes
    from sdrml.models.perceptron import Perceptron as Perceptron
    from sdrml.models.ranknet import RankNet as RankNet
    from sdrml.models.sdr_classifier import SDRClassifier as SDRClassifier

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "MemoryClassifier": "memory_classifier",
        "MLPClassifier": "mlp",
        "RankNet": "ranknet",
        "NaiveBayes": "naive_bayes",
        "Perceptron": "perceptron",
        "SDRClassifier": "sdr_classifier",
    },
)
