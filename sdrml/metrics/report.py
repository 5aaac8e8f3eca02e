"""The report that every classifier shares."""

from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import check_fits
from sdrml._core.files import StrPath
from sdrml._core.terminal import table

MAX_MATRIX_CLASSES = 40  # a wider confusion matrix is left out of the text


class Report(NamedTuple):
    """How a classifier did, overall and per class. `classification_report` makes one, and it prints as a table.

    Attributes
    ----------
    classes : ndarray of shape (n_classes,)
        The labels, in sorted order.
    confusion : ndarray of shape (n_classes, n_classes)
        `confusion[i, j]` counts the samples of `classes[i]` that were predicted as `classes[j]`.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml.metrics import Report
    >>> report = Report(np.array(["cat", "dog"]), np.array([[1, 1], [0, 2]]))
    >>> report.accuracy, report.class_accuracy.tolist()
    (0.75, [0.5, 1.0])
    """

    classes: np.ndarray
    confusion: np.ndarray

    @property
    def accuracy(self) -> float:
        """The share of all samples that was predicted right."""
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
        """Draw the confusion matrix.

        Parameters
        ----------
        path : str or path-like, optional
            A file to save the figure to.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> from sdrml.metrics import classification_report
        >>> figure = classification_report(["cat", "dog"], ["cat", "cat"]).plot()
        """
        from sdrml.plots import plot_confusion

        return plot_confusion(self.classes, self.confusion, path)


Report.__module__ = "sdrml.metrics"  # so that pickles name the public path


def classification_report(y_true: Any, y_pred: Any) -> Report:
    """Accuracy overall and per class, and the confusion matrix, for any classifier's predictions.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,)
        The right labels.
    y_pred : array-like of shape (n_samples,)
        The predicted labels.

    Returns
    -------
    Report
        Its classes are all the labels that occur in either argument.

    Examples
    --------
    >>> from sdrml.metrics import classification_report
    >>> report = classification_report(["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"])
    >>> report.accuracy, report.confusion.tolist()
    (0.75, [[1, 1], [0, 2]])
    """
    from sklearn.utils.multiclass import unique_labels

    y_true, y_pred = np.ravel(y_true), np.ravel(y_pred)
    if len(y_true) != len(y_pred) or not len(y_true):
        raise ValueError(f"y_true has {len(y_true)} labels and y_pred has {len(y_pred)}; they need as many, and some")
    classes = unique_labels(*(np.repeat(np.unique(y), 3) for y in (y_true, y_pred)))  # repeated, or it warns
    check_fits(f"a confusion matrix of {len(classes):,} classes", 8 * len(classes) ** 2)
    cells = np.searchsorted(classes, y_true) * len(classes) + np.searchsorted(classes, y_pred)
    return Report(classes, np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), -1))
