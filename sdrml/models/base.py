"""What the classifiers share: labels of any type, which may arrive at any time, and weights on them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from sdrml._core.checks import check_real
from sdrml.models.weights import check_sample_weight
from sdrml.storage.estimators import PersistentEstimator
from sdrml.storage.state import State

ClassWeight = Mapping[Any, float] | str | None


class Classifier(ClassifierMixin, PersistentEstimator):
    class_weight: ClassWeight
    classes_: np.ndarray

    def _restore_classes(self, state: State) -> None:
        self.classes_ = np.array(state.value("classes", np.ndarray))
        in_order = self.classes_.ndim == 1 and len(self.classes_) and (self.classes_[:-1] < self.classes_[1:]).all()
        state.check(in_order, "classes must be a flat list of distinct labels in ascending order")

    def _left_unfitted(self) -> Self:
        """The classes of a first batch count even if its rows do not."""
        self._announced_classes = self.__dict__.pop("classes_")
        return super()._left_unfitted()

    def _check_y(
        self, y: Any, n_samples: int, reset: bool, classes: Any = None, partial: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add the labels in `y` and `classes` to `classes_`, which stays sorted.

        Returns each sample's int32 class index, and the new index of each class known before.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"):
            y = _as_labels(y)
        if len(y) != n_samples:
            raise ValueError(f"X has {n_samples} rows, but y has {len(y)} labels")
        known = None if reset else self.classes_
        if known is not None and classes is None and _is_text(known) == _is_text(y):
            indices = np.searchsorted(known, y).clip(max=len(known) - 1) if y.dtype != object else None
            if indices is not None and (known[indices] == y).all():
                return indices.astype(np.int32), np.arange(len(known))
        announced = self.__dict__.pop("_announced_classes", None)
        groups = [
            _distinct(labels) for labels in (y, classes, announced if partial else None, known) if labels is not None
        ]
        if len({_is_text(group) for group in groups}) > 1:
            raise ValueError(f"labels mix text and numbers, such as {groups[0][0]!r} and {groups[-1][0]!r}")
        self.classes_ = np.unique(np.concatenate(groups))
        moved = np.searchsorted(self.classes_, self.classes_[:0] if known is None else known)
        if _is_small(y):
            return np.searchsorted(self.classes_, np.arange(int(y.max()) + 1)).astype(np.int32)[y], moved
        return np.searchsorted(self.classes_, y).astype(np.int32), moved

    def _sample_weights(self, sample_weight: Any, labels: np.ndarray, partial: bool = False) -> np.ndarray | None:
        """Each sample's float64 weight times its class's, or None if neither kind was given.

        `labels` are the class indices from `_check_y`. `partial` says that they are one batch of a stream.
        """
        weights = check_sample_weight(sample_weight, len(labels))
        if self.class_weight is None:
            return weights
        by_class = self._class_weights(labels, weights, partial)[labels]
        return by_class if weights is None else by_class * weights

    def _class_weights(self, labels: np.ndarray, weights: np.ndarray | None, partial: bool) -> np.ndarray:
        if isinstance(self.class_weight, Mapping):
            names = self.classes_.tolist()
            given = {name: check_real(f"class_weight[{name!r}]", w, 0) for name, w in self.class_weight.items()}
            unknown = given.keys() - set(names)
            if unknown and not partial and not given.keys() >= set(names):  # a fold may lack a class
                raise ValueError(f"class_weight names {unknown.pop()!r}, but the classes are {names[:20]}")
            return np.array([given.get(name, 1.0) for name in names])
        if not (isinstance(self.class_weight, str) and self.class_weight == "balanced"):
            raise ValueError(f"class_weight={self.class_weight!r}, but it must be None, 'balanced' or a dict by label")
        if partial:
            raise ValueError(
                "class_weight='balanced' needs all the labels at once; for partial_fit give a dict of weights by label"
            )
        totals = np.bincount(labels, weights, len(self.classes_)).astype(np.float64)
        return np.divide(totals.sum(), totals * np.count_nonzero(totals), out=totals * 0, where=totals > 0)


def _as_labels(y: Any) -> np.ndarray:
    """A flat array of text or of numbers, with no label rounded or turned into text on the way."""
    values = y.to_numpy() if hasattr(y, "to_numpy") else np.asarray(y, object if isinstance(y, list | tuple) else None)
    if values.dtype.kind in "OT":
        items = values.ravel().tolist()
        if 0 < sum(isinstance(item, str) for item in items) < len(items) or any(item is None for item in items):
            raise ValueError("labels must be all text or all numbers, with none missing")
        as_objects = bool(items) and isinstance(items[0], str) and not isinstance(y, list | tuple)
        values = np.array(items, object if as_objects else None).reshape(values.shape)
    return values if values.ndim == 1 and values.dtype.kind in "biuUSO" else np.asarray(column_or_1d(values, warn=True))


def _is_text(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "US" or (labels.dtype == object and isinstance(labels[0], str))


def _is_small(labels: np.ndarray) -> bool:
    """Whether the labels can index a table no longer than they are, which spares sorting and searching."""
    return labels.dtype.kind in "iu" and len(labels) > 1000 and labels.min() >= 0 and labels.max() < len(labels)


def _distinct(labels: Any) -> np.ndarray:
    if isinstance(labels, np.ndarray) and labels.ndim == 1 and _is_small(labels):
        return np.flatnonzero(np.bincount(labels.astype(np.intp))).astype(labels.dtype)
    try:
        distinct = np.unique(labels)
    except TypeError:
        raise ValueError("labels must be all text or all numbers, with none missing") from None
    if distinct.dtype.kind not in "biuUS":
        check_classification_targets(np.repeat(distinct, 3))  # repeated, or many classes draw a warning
    return distinct
