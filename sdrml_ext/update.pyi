from enum import IntEnum

import numpy as np

from sdrml_ext.team import Team

class Method(IntEnum):
    PLAIN = 0
    MOMENTUM = 1
    NESTEROV = 2
    RMSPROP = 3
    ADAM = 4

def take_step(
    team: Team,
    n_parts: int,
    rule: dict[str, float],
    rate: float,
    t: float,
    gradient: np.ndarray,
    parameters: np.ndarray,
    state: np.ndarray,
) -> bool: ...
def same_bytes(first: np.ndarray | bytes, second: np.ndarray | bytes) -> bool: ...
