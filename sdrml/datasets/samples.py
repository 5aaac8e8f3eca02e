"""The public ways to read samples and tables."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sdrml._core.files import StrPath
from sdrml.datasets.formats import TABLES, format_of, table_of
from sdrml.datasets.idx import find_split, read_idx_samples
from sdrml.datasets.numpy_files import read_npz
from sdrml.datasets.options import Key, Options, Purpose
from sdrml.datasets.reader import Reader
from sdrml.datasets.source import Paths, ReadError, Samples, Source

if TYPE_CHECKING:
    from sdrml.datasets.table import Table


def read_samples(
    path: Paths,
    label: Key | None = "auto",
    *,
    id_column: Key | None = None,
    columns: Sequence[Key] | None = None,
    ignore: Sequence[Key] = (),
    features: Sequence[Key] = (),
    n_features: int | None = None,
    likely_label: Key | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    quotes: bool = True,
    encoding: str = "utf-8-sig",
    zero_based: bool = False,
    n_threads: int | None = None,
) -> Samples:
    """Read rows of numbers, with their labels if they have any.

    The format is told from the content: CSV, Parquet, JSON Lines, .npy, .npz, .fvecs, IDX, word vectors, libsvm or
    32x32 bitmaps, plain or packed with gzip or zstd. A column is given by its name or by its position from 0.

    Parameters
    ----------
    path : str, path, or a list of them
        A file, a pipe, or "-" for standard input. Several files are read one after the other.
    label : str, int or None, default="auto"
        The label column, or None if there is none. "auto" takes a column only if nothing else could be the label.
    id_column : str or int, optional
        A column of keys, which comes back as `ids` and is no feature.
    columns : list of str or int, optional
        The features to read, in this order. Names are passed over if the file has no header.
    ignore : list of str or int
        Columns to leave out.
    features : list of str or int
        Columns that are features although they look like ids.
    n_features : int, optional
        How many features are expected, as for a test file. It settles whether a file with no header has a label
        column, and the width of a libsvm file.
    likely_label : str or int, optional
        For "auto", the `label_column` of a related file, which is taken if this file has it. False means that a
        column of numbers with no name is never the label.
    header : bool, optional
        Whether a CSV file's first row holds names. By default it does if it has words above numbers.
    decimal : {".", ","}, optional
        The decimal mark. By default the numbers in the file tell it.
    quotes : bool, default=True
        False reads quotes in a CSV file as plain text.
    encoding : str, default="utf-8-sig"
        The encoding of a text file.
    zero_based : bool, default=False
        Whether a libsvm file counts its features from 0.
    n_threads : int, optional
        By default every core is used.

    Returns
    -------
    Samples
        The X of a table is uint8 if every value is a whole number in 0..255, and else floats.

    Raises
    ------
    ReadError
        If any row cannot be read, or if the file can be read in more than one way.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sdrml.datasets import read_samples
    >>> _ = Path("pets.csv").write_text("id,weight,height,label\\n7,4.5,25,cat\\n9,30,60,dog\\n")
    >>> pets = read_samples("pets.csv", id_column="id")
    >>> pets.X.tolist(), pets.y.tolist(), pets.ids.tolist()
    ([[4.5, 25.0], [30.0, 60.0]], ['cat', 'dog'], ['7', '9'])
    """
    options = Options(
        label=label,
        likely_label=likely_label,
        id_column=id_column,
        columns=columns,
        ignore=ignore,
        features=features,
        n_features=n_features,
        header=header,
        decimal=decimal,
        quotes=quotes,
        encoding=encoding,
        zero_based=zero_based,
        n_threads=n_threads,
    )
    reader = Reader(path, options, Purpose.SAMPLES)
    part = reader.read()
    samples = Samples(part.X, part.y, image_shape=reader.image_shape, ids=part.ids, left_out=reader.left_out)
    if roles := reader.roles:
        samples.label_column = roles.label.key if roles.label and part.y is not None else None
        if roles.features[0].name is not None:
            samples.feature_names = [
                f"{column.name}[{i}]" if kind == "vector" else str(column.name)
                for column, kind in roles.with_kinds()
                for i in range(column.width if kind == "vector" else 1)
            ]
    return samples


def read_split(path: StrPath) -> tuple[Samples, Samples]:
    """Read a training set and a test set.

    Parameters
    ----------
    path : str or path
        An .npz file with the keys x_train, y_train, x_test and y_test, or a folder of IDX files.

    Returns
    -------
    train, test : Samples

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml.datasets import read_split
    >>> np.savez("split.npz", x_train=np.eye(3), y_train=[0, 1, 2], x_test=np.eye(3)[:1], y_test=[0])
    >>> [len(samples.X) for samples in read_split("split.npz")]
    [3, 1]
    """
    if os.path.isdir(path):
        with Source((images := find_split(path))[0]) as train_source, Source(images[1]) as test_source:
            train, test = read_idx_samples(train_source), read_idx_samples(test_source)
        if train.y is None or test.y is None:
            raise ReadError(path, "it has images, but not their files named like train-labels-idx1-ubyte")
    else:
        with Source(path) as source:
            train, test = read_npz(source, ("_train", "_test"))
    if train.X.shape[1] != test.X.shape[1]:
        raise ReadError(path, f"training samples have {train.X.shape[1]} features, but test samples {test.X.shape[1]}")
    return train, test


@contextmanager
def open_table(
    path: StrPath,
    *,
    header: bool | None = None,
    names: Sequence[str] = (),
    quotes: bool = True,
    encoding: str = "utf-8-sig",
    n_threads: int | None = None,
) -> Iterator["Table"]:
    """Open a CSV, Parquet or JSON Lines source of any size, to read it once as Arrow record batches.

    Parameters
    ----------
    path : str or path
        A file, a pipe, or "-" for standard input. It may be packed with gzip or zstd.
    header : bool, optional
        Whether a CSV file's first row holds names. By default the first rows tell it.
    names : list of str
        Column names that you expect. A first row that has one of them is a header.
    quotes : bool, default=True
        False reads quotes in a CSV file as plain text.
    encoding : str, default="utf-8-sig"
        The encoding of a text file.
    n_threads : int, optional
        By default every core is used.

    Yields
    ------
    Table
        It has `columns`, `find(name or position)` and `batches()`. Each batch has `cells`, a `pyarrow.RecordBatch`
        in which a CSV file's cells are the text that was written; `lines`; and `error(row, cause)`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sdrml.datasets import open_table
    >>> _ = Path("notes.csv").write_text('id,note\\n007,"two\\nlines"\\n008,1.50\\n')
    >>> with open_table("notes.csv") as table:
    ...     for batch in table.batches():
    ...         print(batch.cells.to_pydict(), batch.lines)
    {'id': ['007', '008'], 'note': ['two\\nlines', '1.50']} [2 4]
    """
    with Source(path) as source:
        found = format_of(source, encoding)
        if found not in TABLES:
            raise ReadError(path, f"its format is {found}, but a table is CSV, Parquet or JSON Lines")
        yield table_of(
            source, found, Options(header=header, quotes=quotes, encoding=encoding, n_threads=n_threads), names
        )
