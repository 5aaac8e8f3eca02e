"""Pick the reader for a file by what it holds."""

import os
from contextlib import closing

from sdrml._files import StrPath
from sdrml.datasets.bitmaps import is_bitmaps, read_bitmaps
from sdrml.datasets.idx import find_split, is_idx, read_idx_samples
from sdrml.datasets.numpy_files import read_npy, read_npz
from sdrml.datasets.source import ReadError, Samples, as_samples, open_bytes, text_blocks
from sdrml.datasets.table import Label, read_table


def read_samples(
    path: StrPath, label: Label = "auto", *, n_features: int | None = None, header: bool | None = None,
    decimal: str | None = None, encoding: str = "utf-8-sig",
) -> Samples:  # fmt: skip
    """Read a CSV, IDX, .npy, .npz or 32x32 bitmap file. Text and IDX files may be gzipped.

    The options are for CSV files.

    Parameters
    ----------
    label : the label column's name or position, None if there is none, or "auto". With a header,
        "auto" takes the column named label, class, target, y or the like. With no header it takes
        the first column only on evidence that it is the label, and raises an error if in doubt.
    n_features : how many features are expected, as for a test file. It settles whether a file
        with no header has a label column.
    header : whether the first row holds names. None goes by whether it is text above numbers.
    decimal : "." or ",". None goes by the numbers in the file.
    """
    if os.path.isdir(path):
        raise ReadError(path, "it is a folder; name a file in it, or use read_split for a folder of IDX files")
    with open_bytes(path) as file:
        start = file.read(8)
    if start.startswith(b"PK\x03\x04") or os.fspath(path).lower().endswith(".npz"):
        return read_npz(path, ("",))[0]
    if start.startswith(b"\x93NUMPY") or os.fspath(path).lower().endswith(".npy"):
        return as_samples(path, read_npy(path))
    if is_idx(start):
        return read_idx_samples(path)
    with closing(text_blocks(path, encoding)) as blocks:
        head = next(blocks, "")
    if is_bitmaps(head[:20_000]):
        return read_bitmaps(path, encoding)
    return read_table(path, label, n_features, header, decimal, encoding)


def read_split(path: StrPath) -> tuple[Samples, Samples]:
    """The training and the test set, from an .npz file (x_train, y_train, x_test, y_test) or a folder of IDX files."""
    if os.path.isdir(path):
        train, test = map(read_idx_samples, find_split(path))
        if train.y is None or test.y is None:
            raise ReadError(path, "it has images, but not their files named like train-labels-idx1-ubyte")
    else:
        train, test = read_npz(path, ("_train", "_test"))
    if train.X.shape[1] != test.X.shape[1]:
        raise ReadError(path, f"training samples have {train.X.shape[1]} features, but test samples {test.X.shape[1]}")
    return train, test
