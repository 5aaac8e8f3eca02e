from enum import IntEnum

import numpy as np

class Activation(IntEnum):
    IDENTITY = 0
    RELU = 1
    SIGMOID = 2
    TANH = 3

def forward_dense(parameters: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None: ...
def backward_dense(
    parameters: np.ndarray, inputs: np.ndarray, deltas: np.ndarray, gradient: np.ndarray, input_deltas: np.ndarray
) -> None: ...
def forward_activation(activation: int, values: np.ndarray) -> None: ...
def backward_activation(activation: int, outputs: np.ndarray, deltas: np.ndarray) -> None: ...
