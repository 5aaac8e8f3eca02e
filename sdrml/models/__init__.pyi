from .memory_classifier import MemoryClassifier as MemoryClassifier
from .mlp import MLPClassifier as MLPClassifier
from .mlp_regressor import MLPRegressor as MLPRegressor
from .naive_bayes import NaiveBayes as NaiveBayes
from .perceptron import Perceptron as Perceptron
from .ranknet import RankNet as RankNet
from .sdr_classifier import SDRClassifier as SDRClassifier
from .sdr_regressor import SDRRegressor as SDRRegressor
