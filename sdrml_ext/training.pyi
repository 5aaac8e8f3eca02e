import numpy as np

from sdrml_ext.losses import Loss
from sdrml_ext.rows import Rows
from sdrml_ext.team import Team

class Trainer:
    def __init__(
        self,
        shape: tuple[tuple[int, int, int], ...],
        parameters: np.ndarray,
        rows: Rows,
        loss: Loss,
        rule: dict[str, float],
        state: np.ndarray,
        batch_size: int,
        most_rows: int,
        dropout: float,
        n_parts: int,
    ) -> None: ...
    def run(self, team: Team, order: np.ndarray, rates: np.ndarray, n_done: int, seed: int) -> tuple[float, int]: ...
