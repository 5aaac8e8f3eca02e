import numpy as np

from sdrml_ext.rows import Rows

class Stack:
    def __init__(
        self, shape: tuple[tuple[int, int, int], ...], parameters: np.ndarray, rows: Rows, batch_size: int
    ) -> None: ...
    def predict(self, start: int, out: np.ndarray) -> bool: ...
