"""What the models that learn by steps share: scaled inputs, and a history of their passes."""

from typing import Any

import numpy as np

from sdrml._core.matrix import Matrix
from sdrml._core.scaling import Scaling, training_rows
from sdrml._core.stream_sample import Batch
from sdrml._core.stream_scaling import StreamScaling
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

    def _learn_scaling(self, X: Matrix, targets: np.ndarray | None) -> Scaling:
        """`targets`, of shape (n_samples, n_targets), are None where they have no say."""
        raise NotImplementedError

    def _prepare(self, X: Matrix, targets: np.ndarray | None, reset: bool, partial: bool) -> None:
        """Bring the scaling up to date for learning from X, and make a history that may be added to."""
        if reset and not self.standardize:
            self._stream = None
        elif reset:
            begin = StreamScaling.start if partial else StreamScaling.fit
            self._stream = begin(Batch.of(X, targets), self._learn_scaling)
        elif self._stream is not None:
            self._stream = self._stream.after(Batch.of(X, targets), self._learn_scaling)
        self.history_ = {} if reset else {name: curve[1 - STREAM_HISTORY :] for name, curve in self.history_.items()}

    def _move_classes(self, moved: np.ndarray) -> None:
        """For a classifier that has gained classes: give the rows that it keeps the new index of theirs."""
        if len(moved) and self._stream is not None:
            self._stream = self._stream._replace(sample=self._stream.sample.relabelled(moved))

    def _rows(self, X: Matrix) -> Rows:
        """The scaled rows, to be read once."""
        return Rows(X) if self._stream is None else self._stream.scaling.rows(X)

    def _training_rows(self, X: Matrix) -> Rows:
        return training_rows(X, self._scaling, self.n_threads)

    def _scaling_state(self) -> dict[str, Any]:
        return {"scaling": None if self._stream is None else self._stream.state(), "history": self.history_}

    def _restore_scaling(self, state: State, n_targets: int) -> None:
        self._stream = None
        if state.has("scaling"):
            self._stream = StreamScaling.from_state(state.part("scaling"), self.n_features_in_, n_targets)
        self.history_ = state.curves("history")
