import numpy as np

from sdrml_ext.ngram_sets import Sets

class Scan:
    def __init__(self, queries: Sets, positions: np.ndarray, k: int, least: float, n_bands: int) -> None: ...
    def search(self, stored: Sets, held: np.ndarray, start: int, stop: int) -> None: ...
    def finish(self, rows: np.ndarray, similarities: np.ndarray) -> None: ...

def match_earlier(
    sets: Sets,
    positions: np.ndarray,
    is_new: np.ndarray,
    least: float,
    n_bands: int,
    sources: np.ndarray,
    similarities: np.ndarray,
) -> None: ...
