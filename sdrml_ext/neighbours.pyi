import numpy as np

from sdrml_ext.rows import Rows

def rescore(
    vectors: np.ndarray,
    held: np.ndarray,
    queries: np.ndarray,
    ends: np.ndarray,
    candidates: np.ndarray,
    more: np.ndarray,
    bound: float,
    rows: np.ndarray,
    squared: np.ndarray,
) -> None: ...
def as_cosines(rows: np.ndarray, squared: np.ndarray, least: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def first_of_kind(
    vectors: np.ndarray, products: np.ndarray, bound: float, rows: np.ndarray, squared: np.ndarray
) -> None: ...
def read_unit(rows: Rows, start: int, out: np.ndarray) -> bool: ...
