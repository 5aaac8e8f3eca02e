"""What the stores of vectors and of texts share: numbered rows, and a kernel's view that is kept in step with them."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np


class RowStore(ABC):
    """`rows` holds the items, and `kernel` is the view of them that the kernels take."""

    def __init__(self, rows: Any) -> None:
        self.rows = rows
        self.kernel = self._new_kernel()

    def __len__(self) -> int:
        return int(self.kernel.n_rows)

    @property
    def nbytes(self) -> int:
        return int(self.rows.nbytes)

    def fingerprints(self) -> np.ndarray:
        return np.asarray(self.kernel.fingerprints())

    def put(self, rows: np.ndarray, batch: Self, positions: np.ndarray) -> None:
        """Copy some rows of a batch to these ascending rows, growing to reach them."""
        try:
            self.rows.extend_to(int(rows[-1]) + 1)
            self.rows.put(rows, batch.rows, positions)
        finally:
            self.kernel = self._new_kernel()

    def clear(self, rows: np.ndarray) -> None:
        """Wipe rows, so that a removed item is not left in a saved file."""
        self.rows.clear(rows)

    @abstractmethod
    def _new_kernel(self) -> Any: ...
