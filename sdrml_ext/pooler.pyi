import numpy as np

from sdrml_ext.rows import Rows

class Pooler:
    def __init__(
        self,
        settings: dict[str, float],
        n_inputs: int,
        sources: np.ndarray,
        sizes: np.ndarray,
        permanences: np.ndarray,
        activity: np.ndarray,
    ) -> None: ...
    def encode(self, rows: Rows, start: int, counts: np.ndarray) -> np.ndarray: ...
    def learn(self, rows: Rows, order: np.ndarray, n_seen: int) -> None: ...
