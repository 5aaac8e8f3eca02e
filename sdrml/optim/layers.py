"""The layers of a Network. They work in float32, on samples in rows."""

from abc import ABC, abstractmethod

import numpy as np

from sdrml._core.checks import check_int
from sdrml_ext import layers


class Layer(ABC):
    """A step of a network. Subclasses write `forward` and `backward`.

    Attributes
    ----------
    size : int
        The number of its parameters.
    offset : int
        Where they start in the flat vector. The network sets it.

    Examples
    --------
    >>> from sdrml.optim import Layer
    >>> class Double(Layer):
    ...     def forward(self, parameters, inputs):
    ...         return 2 * inputs
    ...     def backward(self, parameters, inputs, outputs, deltas, gradient):
    ...         return 2 * deltas
    >>> Double().forward(None, 4)
    8
    """

    size = 0
    offset = 0

    def own(self, flat: np.ndarray) -> np.ndarray:
        """This layer's part of the parameters or of the gradient.

        Parameters
        ----------
        flat : ndarray of shape (n_parameters,)

        Returns
        -------
        ndarray of shape (size,)
            A view.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml.optim import Dense
        >>> Dense(1, 1).own(np.arange(5)).tolist()
        [0, 1]
        """
        return flat[self.offset : self.offset + self.size]

    def initialize(self, parameters: np.ndarray, rng: np.random.Generator) -> None:
        """Write the values from which this layer's parameters start. Unless a subclass overrides it, they are zeros.

        Parameters
        ----------
        parameters : ndarray of shape (n_parameters,)
            The whole network's.
        rng : numpy.random.Generator

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml.optim import Dense
        >>> parameters = np.ones(3, np.float32)  # two weights and a bias
        >>> Dense(2, 1).initialize(parameters, np.random.default_rng(0))
        >>> float(parameters[-1])
        0.0
        """
        self.own(parameters)[:] = 0

    @abstractmethod
    def forward(self, parameters: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Compute the outputs.

        Parameters
        ----------
        parameters : ndarray of shape (n_parameters,)
            The whole network's.
        inputs : ndarray of shape (n_samples, n_in)

        Returns
        -------
        ndarray of shape (n_samples, n_out)

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml.optim import Dense
        >>> weight_and_bias = np.float32([2, 1])
        >>> Dense(1, 1).forward(weight_and_bias, np.float32([[3]])).tolist()
        [[7.0]]
        """

    @abstractmethod
    def backward(
        self, parameters: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, deltas: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """Pass the loss's derivative back, and write `self.own(gradient)`.

        Parameters
        ----------
        parameters : ndarray of shape (n_parameters,)
            The whole network's.
        inputs : ndarray of shape (n_samples, n_in)
            What `forward` was given.
        outputs : ndarray of shape (n_samples, n_out)
            What `forward` returned.
        deltas : ndarray of shape (n_samples, n_out)
            The loss's derivative by the outputs.
        gradient : ndarray of shape (n_parameters,)

        Returns
        -------
        ndarray of shape (n_samples, n_in)
            The loss's derivative by the inputs.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml.optim import Dense
        >>> weight_and_bias, gradient = np.float32([2, 1]), np.zeros(2, np.float32)
        >>> inputs, outputs, deltas = np.float32([[3]]), np.float32([[7]]), np.float32([[1]])
        >>> Dense(1, 1).backward(weight_and_bias, inputs, outputs, deltas, gradient).tolist()
        [[2.0]]
        >>> gradient.tolist()
        [3.0, 1.0]
        """


class Dense(Layer):
    """A fully connected layer, which computes inputs @ weights + biases.

    Its parameters are n_in rows of weights and then the biases. The weights start uniform in the range of Glorot's
    rule, and the biases at zero.

    Parameters
    ----------
    n_in, n_out : int
        The numbers of inputs and of outputs.

    Examples
    --------
    >>> from sdrml.optim import Dense
    >>> Dense(3, 2).size
    8
    """

    def __init__(self, n_in: int, n_out: int) -> None:
        self.n_in, self.n_out = check_int("n_in", n_in, 1), check_int("n_out", n_out, 1)
        self.size = (self.n_in + 1) * self.n_out

    def initialize(self, parameters: np.ndarray, rng: np.random.Generator) -> None:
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
    """The activation that changes nothing.

    Examples
    --------
    >>> from sdrml.optim import Identity
    >>> Identity().forward(None, [[-1, 0]]).tolist()
    [[-1.0, 0.0]]
    """

    kind = int(layers.Activation.IDENTITY)


class ReLU(Activation):
    """The activation max(x, 0).

    Examples
    --------
    >>> from sdrml.optim import ReLU
    >>> ReLU().forward(None, [[-1, 0]]).tolist()
    [[0.0, 0.0]]
    """

    kind = int(layers.Activation.RELU)


class Sigmoid(Activation):
    """The activation 1 / (1 + exp(-x)).

    Examples
    --------
    >>> from sdrml.optim import Sigmoid
    >>> Sigmoid().forward(None, [[-1, 0]]).tolist()
    [[0.2689..., 0.5]]
    """

    kind = int(layers.Activation.SIGMOID)


class Tanh(Activation):
    """The activation tanh(x).

    Examples
    --------
    >>> from sdrml.optim import Tanh
    >>> Tanh().forward(None, [[-1, 0]]).tolist()
    [[-0.7615..., 0.0]]
    """

    kind = int(layers.Activation.TANH)


ACTIVATIONS: dict[str, type[Activation]] = {"identity": Identity, "relu": ReLU, "sigmoid": Sigmoid, "tanh": Tanh}


def _dense(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)
