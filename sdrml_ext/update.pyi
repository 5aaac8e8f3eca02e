from enum import IntEnum

import numpy as np

class Method(IntEnum):
    PLAIN = 0
    MOMENTUM = 1
    NESTEROV = 2
    RMSPROP = 3
    ADAM = 4

def take_step(
    rule: dict[str, float],
    rate: float,
    t: float,
    gradient: np.ndarray,
    parameters: np.ndarray,
    state: np.ndarray,
    trial: bool,
    start: int,
    stop: int,
) -> bool: ...
def same_bytes(first: np.ndarray | bytes, second: np.ndarray | bytes) -> bool: ...
