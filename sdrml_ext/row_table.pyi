import numpy as np

class RowTable:
    n_rows: int
    n_held: int
    held: np.ndarray
    fingerprints: np.ndarray
    nbytes: int
    def __init__(self, fingerprints: np.ndarray, rows: np.ndarray) -> None: ...
    def assign(self, fingerprints: np.ndarray) -> tuple[np.ndarray, np.ndarray]: ...
    def release(self, rows: np.ndarray) -> None: ...
