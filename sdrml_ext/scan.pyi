import numpy as np

def nearest(
    vectors: np.ndarray,
    held: np.ndarray,
    first: int,
    stop: int,
    queries: np.ndarray,
    bound: float,
    rows: np.ndarray,
    squared: np.ndarray,
) -> None: ...
