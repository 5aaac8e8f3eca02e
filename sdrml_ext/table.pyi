import numpy as np

def write(
    table: np.ndarray,
    sdr_size: int,
    ids: np.ndarray,
    bits: np.ndarray,
    offsets: np.ndarray,
    remove: bool,
    part: int,
    n_parts: int,
) -> None: ...
def overlay(cells: np.ndarray, newer: np.ndarray) -> None: ...
