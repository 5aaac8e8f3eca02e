import numpy as np

from sdrml_ext.sketch import Sketches
from sdrml_ext.vectors import Vectors

class Sieve:
    def __init__(
        self, sketches: Sketches, shares_above: np.ndarray, miss_chance: float, queries: Vectors, start: int, stop: int
    ) -> None: ...
