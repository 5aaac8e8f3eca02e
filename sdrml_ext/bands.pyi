import numpy as np

from sdrml_ext.ngram_sets import Sets

class Bands:
    @property
    def nbytes(self) -> int: ...
    @property
    def n_rows(self) -> int: ...
    def too_small_for(self, n_rows: int) -> list[int]: ...
    def reserve(self, number: int, n_rows: int) -> None: ...
    def add(self, start: int, stop: int, sets: Sets, rows: np.ndarray) -> None: ...
    def remove(self, rows: np.ndarray) -> None: ...
    def search(
        self,
        stored: Sets,
        held: np.ndarray,
        queries: Sets,
        positions: np.ndarray,
        least: float,
        n_bands: int,
        most_steps: int,
        rows: np.ndarray,
        similarities: np.ndarray,
    ) -> np.ndarray: ...

def share_a_key(sets: Sets, n_bands: int) -> np.ndarray: ...
