import numpy as np

def row_start(bit: int) -> int: ...
def predict(values: np.ndarray, bits: np.ndarray, offsets: np.ndarray, baseline: float, out: np.ndarray) -> None: ...
def learn(
    values: np.ndarray,
    bits: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    baseline: float,
    order: np.ndarray,
    rate: float,
    rate_change: float,
) -> None: ...
def learn_one(values: np.ndarray, code: np.ndarray, target: float, baseline: float, rate: float) -> None: ...
