import numpy as np

from sdrml_ext.vectors import Vectors

def blend(
    stored: Vectors, queries: Vectors, start: int, rows: np.ndarray, own: float, shared: float, weights: np.ndarray
) -> None: ...
