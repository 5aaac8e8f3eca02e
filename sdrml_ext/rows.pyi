from typing import Any

import numpy as np

KINDS: dict[np.dtype, int]

class Scaler:
    n_features: int
    def __init__(
        self,
        n_features: int,
        shift: np.ndarray | None = None,
        scale: np.ndarray | None = None,
        tails: np.ndarray | None = None,
    ) -> None: ...

class Rows:
    n_rows: int
    n_features: int
    longest: int
    is_sparse: bool
    def __init__(
        self,
        X: Any,
        shift: np.ndarray | None = None,
        scale: np.ndarray | None = None,
        threshold: float | None = None,
        scaler: Scaler | None = None,
    ) -> None: ...
    def first_not_finite(self, start: int, stop: int) -> int: ...
    def first_zero(self) -> int: ...
    def read(self, start: int, out: np.ndarray) -> None: ...
    def project(self, start: int, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None: ...
    def column_sums(self, start: int, stop: int) -> np.ndarray: ...
    def column_powers(self) -> np.ndarray: ...
    def nonzero_terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
