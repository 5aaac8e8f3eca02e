import numpy as np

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
def scan(
    vectors: np.ndarray, held: np.ndarray, first: int, queries: np.ndarray, bound: float, rows: np.ndarray
) -> None: ...
def first_of_kind(
    vectors: np.ndarray, products: np.ndarray, bound: float, rows: np.ndarray, squared: np.ndarray
) -> None: ...
def normalize(vectors: np.ndarray) -> None: ...
