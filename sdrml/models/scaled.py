"""What the models that learn by steps share: scaled inputs, and a history of their passes."""

from typing import Any

import numpy as np

from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling, training_rows
from sdrml._core.stream_scaling import StreamScaling
from sdrml.models.target_scaling import for_classes
from sdrml.storage.estimators import PersistentEstimator
from sdrml.storage.state import State
from sdrml_ext.rows import Rows

STREAM_HISTORY = 1000  # passes that partial_fit remembers, so that an endless stream takes no more time or memory


class ScaledModel(PersistentEstimator):
    standardize: bool
    history_: dict[str, list[float]]
    _stream: StreamScaling | None

    @property
    def _scaling(self) -> Scaling | None:
        return None if self._stream is None else self._stream.scaling

    def _learn_scaling(self, X: Matrix) -> Scaling:
        return Scaling.fit(X, self.n_threads)

    def _prepare(self, X: Matrix, reset: bool, partial: bool) -> None:
        """Bring the scaling up to date for learning from X, and make a history that may be added to."""
        if not reset:
            self._stream = None if self._stream is None else self._stream.after(X, self._learn_scaling)
        elif not self.standardize:
            self._stream = None
        elif partial:
            self._stream = StreamScaling.start(X, self._learn_scaling)
        else:
            self._stream = StreamScaling(self._learn_scaling(X))
        self.history_ = {} if reset else {name: curve[1 - STREAM_HISTORY :] for name, curve in self.history_.items()}

    def _consult_labels(self, X: Matrix, labels: np.ndarray) -> None:
        """Let the classes correct a scaling that was just learned from X."""
        if self._stream is not None and self._stream.is_settled:
            self._stream = StreamScaling(for_classes(self._stream.scaling, X, labels))

    def _rows(self, X: Matrix) -> Rows:
        """The scaled rows, to be read once."""
        return Rows(X) if self._stream is None else self._stream.scaling.rows(X)

    def _training_rows(self, X: Matrix) -> Rows:
        return training_rows(X, self._scaling, self.n_threads)

    def _scaling_state(self) -> dict[str, Any]:
        return {"scaling": None if self._stream is None else self._stream.state(), "history": self.history_}

    def _restore_scaling(self, state: State) -> None:
        has_scaling = state.has("scaling")
        self._stream = StreamScaling.from_state(state.part("scaling"), self.n_features_in_) if has_scaling else None
        self.history_ = state.curves("history")
