"""The layers of a Network. They work in float32, on samples in rows."""

from abc import ABC, abstractmethod

import numpy as np

from sdrml._core.checks import check_int
from sdrml_ext import layers


class Layer(ABC):
    """A step of a network. Its `size` parameters lie at `offset` in the flat vector, which the network sets."""

    size = 0
    offset = 0

    def own(self, flat: np.ndarray) -> np.ndarray:
        """This layer's part of the parameters or of the gradient."""
        return flat[self.offset : self.offset + self.size]

    def initialize(self, parameters: np.ndarray, rng: np.random.Generator) -> None:
        self.own(parameters)[:] = 0

    @abstractmethod
    def forward(self, parameters: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Return the outputs."""

    @abstractmethod
    def backward(
        self, parameters: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, deltas: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """Given the loss's derivative by the outputs, write `self.own(gradient)` and return that by the inputs."""


class Dense(Layer):
    """inputs @ weights + biases. Its parameters are n_in rows of weights and then the biases."""

    def __init__(self, n_in: int, n_out: int) -> None:
        self.n_in, self.n_out = check_int("n_in", n_in, 1), check_int("n_out", n_out, 1)
        self.size = (self.n_in + 1) * self.n_out

    def initialize(self, parameters: np.ndarray, rng: np.random.Generator) -> None:
        """Glorot's uniform weights, and zero biases."""
        own = self.own(parameters)
        own[:] = (2 * rng.random(self.size, np.float32) - 1) * (6 / (self.n_in + self.n_out)) ** 0.5
        own[-self.n_out :] = 0

    def forward(self, parameters: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        if inputs.shape[1] != self.n_in:
            raise ValueError(f"Dense({self.n_in}, {self.n_out}) got {inputs.shape[1]} inputs")
        outputs = np.empty((len(inputs), self.n_out), np.float32)
        layers.forward_dense(self.own(parameters), _dense(inputs), outputs)
        return outputs

    def backward(
        self, parameters: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, deltas: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        input_deltas = np.empty(inputs.shape, np.float32)
        layers.backward_dense(self.own(parameters), _dense(inputs), _dense(deltas), self.own(gradient), input_deltas)
        return input_deltas


class Activation(Layer):
    kind: int

    def forward(self, parameters: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        outputs = np.array(inputs, np.float32, order="C")
        layers.forward_activation(self.kind, outputs.ravel())
        return outputs

    def backward(
        self, parameters: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, deltas: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        input_deltas = np.array(deltas, np.float32, order="C")
        layers.backward_activation(self.kind, _dense(outputs).ravel(), input_deltas.ravel())
        return input_deltas


class Identity(Activation):
    kind = int(layers.Activation.IDENTITY)


class ReLU(Activation):
    kind = int(layers.Activation.RELU)


class Sigmoid(Activation):
    kind = int(layers.Activation.SIGMOID)


class Tanh(Activation):
    kind = int(layers.Activation.TANH)


ACTIVATIONS: dict[str, type[Activation]] = {"identity": Identity, "relu": ReLU, "sigmoid": Sigmoid, "tanh": Tanh}


def _dense(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)
