"""Read the samples of one or more sources of any format, as a stream of parts or all at once."""

import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from sdrml._core import costs
from sdrml._core.files import StrPath
from sdrml._core.matrix import stacked
from sdrml._core.threads import map_chunks
from sdrml.datasets import late_columns
from sdrml.datasets.bitmaps import read_bitmaps
from sdrml.datasets.columns import Roles, Schema, choose_columns, match_columns, wrong_width
from sdrml.datasets.formats import TABLES, format_of, table_of
from sdrml.datasets.fvecs import fvecs_blocks
from sdrml.datasets.idx import find_split, read_idx_samples
from sdrml.datasets.letor import libsvm_blocks, read_ranking
from sdrml.datasets.numpy_files import read_npy, read_npz
from sdrml.datasets.options import Options, Purpose
from sdrml.datasets.source import Paths, ReadError, Samples, Source, as_paths, as_samples, check_size

if TYPE_CHECKING:
    from sdrml.datasets.table import Batch

LABEL_ADVICE = "a label that is a quantity must be a number or a sum of money"
NUMBER_LABELS = (Purpose.VALUES, Purpose.RANKING)


@dataclass
class Part:
    """Consecutive samples. X has the numbers and vectors, and `texts` an Arrow array for each feature of text."""

    X: Any
    y: Any = None  # in a stream, the classes of a table are still `LabelCells`
    ids: np.ndarray | None = None
    qid: np.ndarray | None = None
    texts: list[Any] = field(default_factory=list)
    late_numbers: list[Any] = field(default_factory=list)  # what `late_columns` needs
    lost_digits: np.ndarray | None = None  # of records: for each row, the whole numbers that X has rounded

    def __len__(self) -> int:
        return int(self.X.shape[0])

    def take(self, rows: slice | np.ndarray) -> "Part":
        """Some of the samples."""
        y, ids, qid = (each[rows] if isinstance(each, np.ndarray) else None for each in (self.y, self.ids, self.qid))
        texts = [cells[rows] if isinstance(rows, slice) else cells.take(rows) for cells in self.texts]
        lost_digits = None if self.lost_digits is None else self.lost_digits[rows]
        return Part(self.X[rows], y, ids, qid, texts, lost_digits=lost_digits)


class Reader:
    """Reads each source once, in turn. Later tables are matched to the first, or to `schema` if it is given.

    The attributes describe the first source, and are set once the first part has been read. With `streams`, a .npy
    file is mapped and not read in, a split gives its test set, and no labels are read.
    """

    def __init__(
        self, paths: Paths, options: Options, purpose: Purpose, schema: Schema | None = None, streams: bool = False
    ) -> None:
        self.paths, self.options, self.purpose = as_paths(paths), options, purpose
        self.schema, self.streams = schema, streams
        self.roles: Roles | None = None  # None unless it is a table
        self.format = ""
        self.image_shape: tuple[int, ...] | None = None
        self.left_out: list[str] = []

    def __iter__(self) -> Iterator[Part]:
        n_columns = self.options.n_features if self.schema else None
        has_ids = None
        for path, parts in self._sources():
            for part in parts:
                if has_ids == (part.ids is None):
                    raise ReadError(path, "some of the files have ids, and some have none")
                has_ids = part.ids is not None
                width = part.X.shape[1] + len(part.texts)
                if n_columns and width != n_columns and self.format != "letor":
                    raise wrong_width(path, width, n_columns)
                n_columns = width
                yield part

    def read(self) -> Part:
        """All samples at once."""
        parts, n_bytes = [], 0
        for part in self:
            parts.append(part)
            n_bytes += getattr(part.X, "nbytes", 0) if len(parts) > 1 else 0
            check_size(self.paths[0], n_bytes)
        joined: dict[str, Any] = {}
        for name, what in {"y": "labels", "ids": "ids", "qid": "qids"}.items():
            pieces = [getattr(part, name) for part in parts]
            if 0 < sum(piece is None for piece in pieces) < len(pieces):
                raise ReadError(self.paths[0], f"some of the files have {what}, and some have none")
            joined[name] = None if pieces[0] is None else _joined(pieces)
        texts = [_joined(list(cells)) for cells in zip(*(part.texts for part in parts), strict=True)]
        widest = max(part.X.shape[1] for part in parts)  # libsvm files leave zeros out
        X = _stacked([_widened(part.X, widest) for part in parts], self.options.n_threads)
        whole = Part(X, texts=texts, **joined)
        if self.roles and self.roles.late and self.schema:
            late_columns.settle(self.roles, whole, parts)
            self.schema = self.roles.schema(len(self.schema.roles or ()))
            self.left_out += [column for column in self.roles.left_out if column not in self.left_out]
        return whole

    def _sources(self) -> Iterator[tuple[StrPath, Iterator[Part]]]:
        paths = iter(self.paths)
        for path in paths:
            if os.path.isdir(path):
                if self.purpose is Purpose.SAMPLES:
                    raise ReadError(
                        path, "it is a folder; name a file in it, or use read_split for a folder of IDX files"
                    )
                path = find_split(path)[1]
            with Source(path) as source:
                found = format_of(source, self.options.encoding)
                self.format = self.format or found
                if found in TABLES:
                    yield path, self._table_parts(source, found)
                    continue
                self._refuse_column_options(path)
                if found == "letor" and self.purpose is Purpose.RANKING:
                    yield path, self._ranking_parts(itertools.chain([source], map(Source, paths)))
                else:
                    yield path, self._array_parts(source, found)

    def _refuse_column_options(self, path: StrPath) -> None:
        options = self.options
        if self.purpose is not Purpose.SAMPLES and (options.id_column is not None or options.ignore):
            raise ReadError(path, "it is no table, so --id and --ignore cannot name its columns")

    def _ranking_parts(self, sources: Iterator[Source]) -> Iterator[Part]:
        options = self.options
        data = read_ranking(sources, options.n_features, options.zero_based, options.encoding, not self.streams)
        yield Part(data.X, data.y, data.doc_id, data.qid)

    def _array_parts(self, source: Source, found: str) -> Iterator[Part]:
        options = self.options
        if found == "fvecs":
            yield from map(Part, fvecs_blocks(source))
        elif found == "letor":
            yield from itertools.starmap(Part, libsvm_blocks(source, options, self.streams))
        else:
            samples = self._array_samples(source, found)
            self.image_shape = self.image_shape or samples.image_shape
            yield Part(samples.X, None if self.streams else samples.y)

    def _array_samples(self, source: Source, found: str) -> Samples:
        if found == "npy":
            array = read_npy(source, mmap=self.streams)
            return as_samples(source.path, array[None] if array.ndim == 1 and self.streams else array)
        if found == "npz":
            return read_npz(source, ("",), or_test_set=self.streams or self.schema is not None)[0]
        return read_idx_samples(source) if found == "idx" else read_bitmaps(source, self.options.encoding)

    def _table_parts(self, source: Source, found: str) -> Iterator[Part]:
        options, purpose = self.options, self.purpose
        names = options.names | (self.schema.names if self.schema else set())
        table = table_of(source, found, options, names)
        is_first = self.schema is None
        if self.schema is None:
            roles = choose_columns(table, options, purpose)
            self.schema = roles.schema(len(table.columns))
        else:
            roles = match_columns(table, options, purpose, self.schema, not self.streams)
        if options.fills_blanks:
            self.schema.settle_date_order(roles)
        self.roles = self.roles or roles
        roles.late = self.roles.late
        self.left_out += [column for column in roles.left_out if column not in self.left_out]

        label = roles.label
        is_to_be_filled = label and options.label == "auto" and not any(label.sample)  # as in some test files
        if self.streams or (is_to_be_filled and purpose is Purpose.SAMPLES):
            roles = dataclasses.replace(roles, label=None)
        numbers = roles.of_kind("number")
        others = [*roles.of_kind("text"), *roles.of_kind("vector"), *filter(None, (roles.label, roles.id, roles.qid))]
        others += numbers if purpose is Purpose.RECORDS else []  # as text, long numbers keep every digit
        n_rows = 0
        for part in table.map(lambda batch: self._part(batch, roles), numbers, others):
            if purpose is Purpose.RECORDS and table.late_names:  # rows that differ only there would pass as equal
                cause = f"the key {table.late_names[0]!r} is absent from its first rows, and so cannot be compared"
                raise ReadError(table.path, f"{cause}; add it to the first row, with a value of its type")
            n_rows += len(part)
            yield part
        if not n_rows:
            raise ReadError(table.path, "it has no rows of data")
        if is_first:
            self.left_out += [f"{name} (absent from the first rows)" for name in table.late_names]

    def _part(self, batch: "Batch", roles: Roles) -> Part:
        from sdrml.datasets import values

        if batch.pixels is not None:
            X = batch.pixels
        elif numbers := roles.of_kind("number"):
            X = values.as_numbers(batch, numbers, self.options.fills_blanks)
        else:
            X = np.zeros((len(batch), 0), np.float32)
        is_record = self.purpose is Purpose.RECORDS
        lost_digits = values.lost_digits(batch, roles.of_kind("number"), X) if is_record else None
        for column in roles.of_kind("vector"):
            start = roles.spans()[roles.features.index(column)].start
            vectors = values.as_vectors(batch, column)
            X = np.hstack([X[:, :start], vectors, X[:, start:]]) if X.shape[1] else vectors

        part = Part(values.narrowed(X), texts=[values.as_text(batch, column) for column in roles.of_kind("text")])
        part.late_numbers = [late_columns.try_as_numbers(batch, roles.features[place]) for place in roles.late]
        part.lost_digits = lost_digits
        if roles.label and self.purpose in NUMBER_LABELS:
            part.y = values.as_numbers(batch, [roles.label], False, LABEL_ADVICE, with_money=True)[:, 0].astype(float)
        elif roles.label:
            part.y = values.label_cells(batch, roles.label)
        part.ids = values.as_keys(batch, roles.id, "id") if roles.id else None
        part.qid = values.as_keys(batch, roles.qid, "qid") if roles.qid else None
        return part


def _joined(pieces: Sequence[Any]) -> Any:
    """One array from the pieces of a column, which are NumPy arrays, Arrow arrays or `LabelCells`."""
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
    import pyarrow as pa

    from sdrml.datasets.values import as_labels

    if isinstance(pieces[0], pa.Array):
        return pa.chunked_array(pieces)
    groups = itertools.groupby(pieces, lambda piece: isinstance(piece, np.ndarray))
    return np.concatenate([_joined(list(group)) if is_array else as_labels(list(group)) for is_array, group in groups])


def _stacked(blocks: list[Any], n_threads: int | None) -> Any:
    """One matrix from blocks of rows. Dense ones are copied on all threads."""
    if len(blocks) == 1 or not all(isinstance(block, np.ndarray) for block in blocks):
        return stacked(blocks)
    starts = list(itertools.accumulate(map(len, blocks), initial=0))
    X = np.empty((starts[-1], blocks[0].shape[1]), np.result_type(*{block.dtype for block in blocks}))

    def copy(first: int, stop: int) -> None:
        for i in range(first, stop):
            X[starts[i] : starts[i + 1]] = blocks[i]

    map_chunks(copy, len(blocks), costs.COPY_BYTE * X.nbytes / len(blocks), n_threads)
    return X


def _widened(X: Any, width: int) -> Any:
    if X.shape[1] == width:
        return X
    if isinstance(X, np.ndarray):
        return np.pad(X, ((0, 0), (0, width - X.shape[1])))
    X.resize((X.shape[0], width))
    return X
