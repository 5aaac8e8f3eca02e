import numpy as np

class Symbols:
    n_symbols: int
    n_families: int
    longest: int
    nbytes: int
    def __init__(self, sdr_size: int) -> None: ...
    def codes(self) -> tuple[np.ndarray, np.ndarray]: ...
