from sdrml_ext.scoring import Scorer
from sdrml_ext.vectors import Vectors

class DenseScorer(Scorer):
    def __init__(
        self, stored: Vectors, queries: Vectors, start: int, stop: int, k: int, limit: float, screens: bool
    ) -> None: ...
