import numpy as np

class Loss:
    n_rows: int
    n_groups: int
    width: int
    averaged: bool
    def weigh(self, row_weights: np.ndarray) -> None: ...
    def group_sizes(self) -> np.ndarray: ...
    def evaluate(self, outputs: np.ndarray, deltas: np.ndarray) -> float: ...

class CrossEntropy(Loss):
    def __init__(self, labels: np.ndarray, n_classes: int, smoothing: float) -> None: ...

class SquaredError(Loss):
    def __init__(self, targets: np.ndarray) -> None: ...

class Pairwise(Loss):
    def __init__(
        self,
        n_rows: int,
        ends: np.ndarray,
        members: np.ndarray,
        beats: np.ndarray,
        weights: np.ndarray,
        gains: np.ndarray | None = None,
    ) -> None: ...
    def misordered(self, scores: np.ndarray) -> int: ...

def softmax_rows(scores: np.ndarray) -> np.ndarray: ...
