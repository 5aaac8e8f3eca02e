"""The report that every classifier shares."""

from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import check_fits
from sdrml._core.files import StrPath
from sdrml._core.terminal import table

MAX_MATRIX_CLASSES = 40  # a wider confusion matrix is left out of the text


class Report(NamedTuple):
    """`confusion[i, j]` counts the samples of `classes[i]` that were predicted as `classes[j]`. Prints as a table."""

    classes: np.ndarray
    confusion: np.ndarray

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.confusion) / self.confusion.sum())

    @property
    def class_accuracy(self) -> np.ndarray:
        """The share of each class that was predicted right; NaN for a class with no sample."""
        counts = self.confusion.sum(axis=1)
        return np.asarray(np.diag(self.confusion) / np.where(counts, counts, np.nan))

    def __str__(self) -> str:
        shown = len(self.classes) if len(self.classes) <= MAX_MATRIX_CLASSES else 0
        rows = [
            [label, counts.sum(), f"{share:.2%}" if counts.any() else "-", *counts[:shown]]
            for label, counts, share in zip(self.classes, self.confusion, self.class_accuracy, strict=True)
        ]
        header = ["class", "samples", "accuracy", *(f"as {label}" for label in self.classes[:shown])]
        right, total = np.trace(self.confusion), self.confusion.sum()
        return f"Accuracy {self.accuracy:.2%} ({right:,} of {total:,})\n{table(header, rows)}"

    def plot(self, path: StrPath | None = None) -> Any:
        """Draw the confusion matrix; returns the figure."""
        from sdrml.plots import plot_confusion

        return plot_confusion(self.classes, self.confusion, path)


def classification_report(y_true: Any, y_pred: Any) -> Report:
    """Accuracy overall and per class, and the confusion matrix, for any classifier's predictions."""
    from sklearn.utils.multiclass import unique_labels

    y_true, y_pred = np.ravel(y_true), np.ravel(y_pred)
    if len(y_true) != len(y_pred) or not len(y_true):
        raise ValueError(f"y_true has {len(y_true)} labels and y_pred has {len(y_pred)}; they need as many, and some")
    classes = unique_labels(*(np.repeat(np.unique(y), 3) for y in (y_true, y_pred)))  # repeated, or it warns
    check_fits(f"a confusion matrix of {len(classes):,} classes", 8 * len(classes) ** 2)
    cells = np.searchsorted(classes, y_true) * len(classes) + np.searchsorted(classes, y_pred)
    return Report(classes, np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1))
