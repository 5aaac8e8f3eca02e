"""Pick the reader for a file by what it holds."""

import os
from collections.abc import Sequence
from contextlib import closing

from sdrml._core.files import StrPath
from sdrml.datasets.bitmaps import is_bitmaps, read_bitmaps
from sdrml.datasets.idx import find_split, is_idx, read_idx_samples
from sdrml.datasets.numpy_files import read_npy, read_npz
from sdrml.datasets.source import ReadError, Samples, as_samples, open_bytes, text_blocks
from sdrml.datasets.table import read_table
from sdrml.datasets.table_layout import Label, choose_columns, find_layout


def read_samples(
    path: StrPath,
    label: Label = "auto",
    *,
    n_features: int | None = None,
    likely_label: Label = None,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    header: bool | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
) -> Samples:
    """Read a CSV, IDX, .npy, .npz or 32x32 bitmap file. Text and IDX files may be gzipped.

    The options are for CSV files.

    Parameters
    ----------
    label : the label column's name or position, None if there is none, or "auto": the column named
        label, class, target or the like, or the only column of text. With no header, "auto" takes a
        first column of whole numbers, unless the columns make a square image without one.
    n_features : how many features are expected, as for a test file. It settles whether a file
        with no header has a label column.
    likely_label : for "auto", the `label_column` of a related file, which is taken if this file has
        it. False means that a column of numbers with no name is never the label.
    columns : names of the features to read, in this order, if the file has a header.
    ignore : names of columns to leave out, such as an id.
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
    layout = find_layout(path, head, header, decimal)
    return read_table(
        path, encoding, layout, *choose_columns(path, layout, label, likely_label, n_features, columns, ignore)
    )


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
