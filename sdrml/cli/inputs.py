"""Open the files that commands are given, and match data to the model that it is for."""

import warnings
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sdrml._core.checks import rows_from
from sdrml._core.terminal import progress
from sdrml.cli.options import given

BATCH_CELLS = 1 << 23


def csv_options(label: str | None, header: bool | None, decimal: str | None, encoding: str | None) -> dict[str, Any]:
    options = given(header=header, decimal=decimal, encoding=encoding)
    if label is not None:
        position = int(label) if label.removeprefix("-").isdecimal() else label
        options["label"] = {"none": None, "first": 0, "last": -1}.get(label, position)
    return options


def is_split(path: Path) -> bool:
    """Whether a path holds both a training and a test set."""
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "x_train.npy" in map(str.lower, archive.namelist())
    return path.is_dir()


def read_ranking(path: Path, options: dict[str, Any], n_features: int | None = None) -> Any:
    from sdrml.datasets import read_letor

    return read_letor(
        path, n_features, **{name: options[name] for name in ("encoding", "zero_based") if name in options}
    )


def read_for(path: Path, notes: dict[str, Any], n_features: int, options: dict[str, Any]) -> Any:
    """Samples with the columns that a model was trained on, in their order. Of a split, the test set."""
    from sdrml.datasets import ReadError, read_samples, read_split

    if is_split(path):
        data = read_split(path)[1]
    else:
        expected = given(n_features=n_features, columns=notes.get("feature_names"), likely_label=notes.get("label"))
        data = read_samples(path, **expected | options)
    if data.X.shape[1] != n_features:
        raise ReadError(path, f"it has {data.X.shape[1]} features, but the model takes {n_features}")
    return data


def require_labels(path: Path, data: Any) -> None:
    if data.y is None:
        raise ValueError(
            f"{path}: it has no labels; name a CSV file's label column with --label, or give an .npz of X and y"
        )


def refuse_ids(path: Path, data: Any) -> None:
    for name in data.feature_names or []:
        if name.lower() in ("id", "index", "row", "row_id", "sample_id"):
            raise ValueError(
                f"{path}: the column {name} would be a feature; add --ignore {name}, or rename it if it is one"
            )


def read_vectors(path: Path, options: dict[str, Any]) -> Any:
    """A .npy file is mapped, not read. In a CSV file with no header, only a column of text is a label."""
    from sdrml.datasets import read_samples
    from sdrml.datasets.numpy_files import read_npy
    from sdrml.datasets.source import as_samples

    if path.suffix.lower() == ".npy":
        array = read_npy(path, mmap=True)
        return as_samples(path, array[None] if array.ndim == 1 else array)
    data = read_samples(path, **given(likely_label=False) | options)
    refuse_ids(path, data)
    return data


def open_model(path: Path) -> tuple[Any, dict[str, Any]]:
    from sdrml.storage import describe, load

    model = load(path)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model that predicts")
    return model, describe(path)["notes"]


def read_input(path: Path, model: Any, notes: dict[str, Any], options: dict[str, Any]) -> Any:
    if is_ranker(model):
        return read_ranking(path, options | {"zero_based": notes.get("zero_based", False)}, model.n_features_in_)
    names = getattr(model, "feature_names_in_", None)  # from a model that was fitted on a data frame
    return read_for(
        path, given(feature_names=None if names is None else list(names)) | notes, model.n_features_in_, options
    )


def is_ranker(model: Any) -> bool:
    return hasattr(model, "rank")


def predictions(model: Any, X: Any) -> Any:
    import numpy as np

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")  # the reader has matched them
        return np.concatenate(list(in_batches("Predicting", X, lambda batch, start: model.predict(batch))))


def in_batches(description: str, X: Any, task: Callable[[Any, int], Any]) -> Iterator[Any]:
    """Yield `task(batch, its first row)` under a progress bar. An error names the row of the whole file."""
    step = min(max(BATCH_CELLS // X.shape[1], 16), 20_000)
    with progress(description, X.shape[0], X.shape[0] > step) as advance:
        for start in range(0, X.shape[0], step):
            with rows_from(start):
                result = task(X[start : start + step], start)
            yield result
            advance(step)
