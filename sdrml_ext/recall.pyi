import numpy as np

def query(
    table: np.ndarray,
    bits: np.ndarray,
    offsets: np.ndarray,
    max_ids: int,
    min_hits: int,
    n_ordered: int,
) -> tuple[np.ndarray, np.ndarray]: ...
def merge(parts: np.ndarray, ids: np.ndarray, hits: np.ndarray, max_ids: int) -> tuple[np.ndarray, np.ndarray]: ...
