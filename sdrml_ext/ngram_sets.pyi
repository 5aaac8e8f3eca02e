import numpy as np

from sdrml_ext.pages import Pages

BANDS: int
HASHES_PER_BAND: int
SUMMARY_WORDS: int

class Sets:
    n_rows: int
    def __init__(self, pages: Pages, spans: np.ndarray, n_rows: int) -> None: ...
    def fingerprints(self) -> np.ndarray: ...
    def similarities(self, rows: np.ndarray, others: Sets, other_rows: np.ndarray) -> np.ndarray: ...

def write_sets(
    hashes: np.ndarray, counts: np.ndarray, multipliers: np.ndarray, pages: Pages, spans: np.ndarray, first_row: int
) -> None: ...
def write_codes(hashes: np.ndarray, counts: np.ndarray, sdr_size: int, codes: np.ndarray) -> None: ...
