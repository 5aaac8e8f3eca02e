import numpy as np

from sdrml_ext.pages import Pages
from sdrml_ext.vectors import Vectors

N_PLANES: int
ROWS_PER_BLOCK: int

def projection_shape(n_features: int, is_sparse: bool) -> tuple[int, int]: ...

class Sketches:
    def __init__(self, pages: Pages, n_blocks: int, projection: np.ndarray) -> None: ...
    def write(self, vectors: Vectors | None, rows: np.ndarray) -> None: ...
    def shares_above(self, held: np.ndarray) -> np.ndarray: ...
