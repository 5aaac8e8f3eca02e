import numpy as np

from sdrml_ext.vectors import Vectors

def blend(
    stored: Vectors, queries: Vectors, start: int, rows: np.ndarray, own: float, shared: float, weights: np.ndarray
) -> None: ...
def mix(
    labels: np.ndarray,
    weights: np.ndarray,
    blend: np.ndarray,
    is_equal: np.ndarray,
    cases: np.ndarray,
    mixture: np.ndarray,
    prior: np.ndarray,
    out: np.ndarray,
) -> None: ...
