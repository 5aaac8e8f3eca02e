"""Check the labels, scores and query ids that a user gives."""

from typing import Any

import numpy as np


def query_numbers(qid: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct qids in sorted order, and each row's index among them."""
    if qid is None:
        raise ValueError("qid is missing: give each row's query")
    qid = np.asarray(qid)
    if qid.shape != (n_rows,):
        raise ValueError(f"qid has shape {qid.shape}, but there are {n_rows} rows; it needs one query id per row")
    if qid.dtype.kind == "f" and np.isnan(qid).any():
        raise ValueError(f"qid[{np.isnan(qid).argmax()}] is NaN")
    return np.unique(qid, return_inverse=True)


def finite_vector(name: str, values: Any) -> np.ndarray:
    """The values as a flat float64 array that is not empty and holds only finite numbers."""
    vector = np.asarray(values, np.float64)
    if vector.ndim != 1 or not len(vector):
        raise ValueError(f"{name} must be a flat list of numbers, one per row, but it has shape {vector.shape}")
    if not np.isfinite(vector).all():
        raise ValueError(f"{name}[{np.isfinite(vector).argmin()}] is NaN or infinite")
    return vector
