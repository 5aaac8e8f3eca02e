"""Gradient optimizers, and the networks and test problems that they minimise."""

from sdrml.optim.benchmarking import Ackley, Comparison, Rastrigin, Rosenbrock, Sphere, check_gradient, compare
from sdrml.optim.layers import Dense, Identity, Layer, ReLU, Sigmoid, Tanh
from sdrml.optim.losses import Loss, PairwiseLogistic, SoftmaxCrossEntropy, SquaredError
from sdrml.optim.network import Network
from sdrml.optim.optimizers import SGD, Adam, DivergenceError, Optimizer, RMSProp
from sdrml.optim.solution import Derivable, Solution

__all__ = [
    "SGD", "Ackley", "Adam", "Comparison", "Dense", "Derivable", "DivergenceError", "Identity", "Layer", "Loss",
    "Network", "Optimizer", "PairwiseLogistic", "RMSProp", "Rastrigin", "ReLU", "Rosenbrock", "Sigmoid",
    "SoftmaxCrossEntropy", "Solution", "Sphere", "SquaredError", "Tanh", "check_gradient", "compare",
]  # fmt: skip
