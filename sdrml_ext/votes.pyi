import numpy as np

def blend(
    vectors: np.ndarray, queries: np.ndarray, rows: np.ndarray, own: float, shared: float, weights: np.ndarray
) -> None: ...
