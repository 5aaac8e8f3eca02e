"""LETOR 4.0, svmlight and libsvm files."""

import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import check_int
from sdrml._core.files import StrPath
from sdrml.datasets.blocks import map_in_order, numbered_blocks, numbered_lines
from sdrml.datasets.options import Options
from sdrml.datasets.source import Paths, ReadError, Source, as_paths, check_size
from sdrml_ext.letor import LineError, parse

DENSE_WIDTH, DENSE_SHARE = 1024, 0.1  # X is sparse only if it is wider than this, and emptier than this
VALUE_BYTES = 8  # with its index
LABEL, PAIR = re.compile(r"[-+0-9.eE]+|[A-Za-z]+"), re.compile(r"(qid|[0-9]+):[^:]+")
DATE_AND_TIME = re.compile(r"[0-9]+[-.][0-9]+[-.][0-9]+ +[0-9]+:")  # a table's first cell, which looks like both
DOC_ID = re.compile(rb"#\s*doc_?id\s*[=:]\s*(\S+)", re.IGNORECASE)


@dataclass
class RankingData:
    """Documents to rank, in file order.

    Attributes
    ----------
    X : array of shape (n_samples, n_features)
        Float32: dense, or CSR if it is wide and mostly zeros.
    y : ndarray of shape (n_samples,)
        The relevance labels.
    qid : ndarray of shape (n_samples,)
        Int64 if every qid is a plain whole number, and else text.
    doc_id : ndarray of shape (n_samples,)
        Each row's `#docid = ...`, or else its whole comment, or "".

    Examples
    --------
    >>> import numpy as np
    >>> from sdrml.datasets import RankingData
    >>> RankingData(np.eye(2), np.array([1, 0]), np.array([7, 7]), np.array(["A", "B"])).qid.tolist()
    [7, 7]
    """

    X: Any
    y: np.ndarray
    qid: np.ndarray
    doc_id: np.ndarray


class Block(NamedTuple):
    labels: np.ndarray
    lines: np.ndarray
    X: Any  # CSR, or dense if that is no larger
    n_values: int
    qids: list[bytes]
    doc_ids: list[str]


def is_letor(start: str) -> bool:
    """Whether one of a text's first lines is a label and then `index:value` pairs."""
    lines = (line.partition("#")[0].split() for line in start.splitlines())
    for words in itertools.islice(filter(None, lines), 5):
        pairs = words[1:-1] if len(words) > 20 else words[1:]  # the last of a long line may be cut off
        if pairs and LABEL.fullmatch(words[0]) and all(map(PAIR.fullmatch, pairs[:20])):
            return not DATE_AND_TIME.match(" ".join(words))
    return False


def read_letor(
    path: Paths, n_features: int | None = None, *, zero_based: bool = False, encoding: str = "utf-8-sig"
) -> RankingData:
    """Read documents to rank from a LETOR or svmlight file.

    Each line is ``label qid:Q index:value ... # comment``.
    A NULL becomes the feature's minimum within its query. With no qids, group sizes come from `FILE.query`.

    Parameters
    ----------
    path : str, path, or a list of them
        A file, a pipe, or "-" for standard input, plain or packed with gzip or zstd.
    n_features : int, optional
        The width of X. Give the training set's for other splits, since zeros may be left out.
    zero_based : bool, default=False
        Whether the features are counted from 0. If not, feature 1 is column 0.
    encoding : str, default="utf-8-sig"

    Returns
    -------
    RankingData
        Its X is float32: dense, or CSR if it is wide and mostly zeros.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sdrml.datasets import read_letor
    >>> _ = Path("ranking.txt").write_text("2 qid:7 1:0.5 #docid = A\\n0 qid:7 2:4 #docid = B\\n")
    >>> data = read_letor("ranking.txt")
    >>> data.X.tolist(), data.qid.tolist(), data.doc_id.tolist()
    ([[0.5, 0.0], [0.0, 4.0]], [7, 7], ['A', 'B'])
    """
    return read_ranking(map(Source, as_paths(path)), n_features, zero_based, encoding, needs_qid=True)


def read_ranking(
    sources: Iterable[Source], n_features: int | None, zero_based: bool, encoding: str, needs_qid: bool
) -> RankingData:
    """Read and close each source. Unless it `needs_qid`, a file with no qids and no group sizes has empty ones."""
    blocks: list[Block] = []
    qids: list[np.ndarray] = []
    for source in sources:
        with source:
            own = _all_blocks(source, Options(n_features=n_features, zero_based=zero_based, encoding=encoding))
        words = [word for block in own for word in block.qids]
        if any(words):
            qids.append(_query_ids(source.path, words, np.concatenate([block.lines for block in own])))
        elif needs_qid or _query_file(source.path):
            n_before = max((int(qid.max()) + 1 for qid in qids if qid.dtype != object), default=0)
            qids.append(n_before + _from_group_sizes(source.path, len(words)))
        else:
            qids.append(np.full(len(words), "", object))
        blocks += own
    if len({qid.dtype for qid in qids}) > 1:
        qids = [qid.astype(str).astype(object) for qid in qids]
    qid, y = np.concatenate(qids), _labels(blocks)
    doc_id = np.array([doc_id for block in blocks for doc_id in block.doc_ids], object)
    return RankingData(_fill_nulls(_stack(blocks, n_features), qid), y, qid, doc_id)


def libsvm_blocks(source: Source, options: Options, streams: bool) -> Iterator[tuple[Any, np.ndarray]]:
    """The features and labels of a file with no qids: a block at a time if it `streams` and its width is known."""
    if streams and options.n_features:
        groups: Iterable[list[Block]] = ([block] for block in _blocks(source, options) if len(block.labels))
    else:
        groups = [_all_blocks(source, options)]
    for blocks in groups:
        if any(any(block.qids) for block in blocks):
            raise ReadError(source.path, "it is a LETOR file, which read_letor and the ranknet model take")
        y, lines = _labels(blocks), np.concatenate([block.lines for block in blocks])
        X = _stack(blocks, options.n_features)
        if len(with_null := np.flatnonzero(np.isnan(X.sum(axis=1, dtype=np.float64)))):
            raise ReadError(source.path, "it has NULL, but no qid by which to fill it in", int(lines[with_null[0]]))
        yield X, y


def _blocks(source: Source, options: Options) -> Iterator[Block]:
    if options.n_features is not None:
        check_int("n_features", options.n_features, 1, 2**31 - 1)
    return map_in_order(
        lambda numbered: _block(source.path, *numbered, options.n_features, options.zero_based),
        numbered_blocks(source, options.encoding),
        options.n_threads,
    )


def _all_blocks(source: Source, options: Options) -> list[Block]:
    blocks, n_values = [], 0
    for block in _blocks(source, options):
        blocks.append(block)
        n_values += block.n_values
        check_size(source.path, VALUE_BYTES * n_values)
    if not n_values:
        raise ReadError(source.path, "it has no line with a label and features")
    return blocks


def _labels(blocks: list[Block]) -> np.ndarray:
    y = np.concatenate([block.labels for block in blocks])
    return y.astype(np.int64) if (y % 1 == 0).all() and np.abs(y).max() < 2**53 else y


def _block(path: StrPath, text: bytes, first_line: int, n_features: int | None, zero_based: bool) -> Block:
    from scipy.sparse import csr_array

    try:
        labels, lines, ends, columns, values, spans = parse(text)
    except LineError as error:
        line, rule, word = error.args
        raise ReadError(
            path, f"cannot read {b''.join(word).decode(errors='replace')!r}: {rule}", first_line + line
        ) from None
    lines = lines + first_line
    columns -= not zero_based
    width = int(columns.max(initial=0)) + 1

    def line_of(entry: Any) -> int:
        return int(lines[np.searchsorted(ends, entry, side="right")])

    if columns.min(initial=0) < 0:
        raise ReadError(path, "it has feature 0, but features start at 1; set zero_based", line_of(columns.argmin()))
    if width > (n_features or width):
        cause = f"it has feature {width - zero_based}, but only {n_features} features are expected"
        raise ReadError(path, cause, line_of(columns.argmax()))
    X = csr_array((values, columns, np.append(0, ends).astype(np.int32)), shape=(len(labels), width))
    if not X.has_canonical_format:
        X.sort_indices()
        repeats = np.setdiff1d(np.flatnonzero(np.diff(X.indices) == 0) + 1, ends)
        if len(repeats):
            raise ReadError(path, f"it has feature {X.indices[repeats[0]] + 1 - zero_based} twice", line_of(repeats[0]))
    qids, doc_ids = [], []
    for qid_start, qid_stop, start, stop in spans.tolist():
        qids.append(text[qid_start:qid_stop])
        named = DOC_ID.match(text, start, stop)
        doc_ids.append((named[1] if named else text[start + 1 : stop].strip()).decode())
    return Block(labels, lines, X.toarray() if 2 * X.nnz > len(labels) * width else X, X.nnz, qids, doc_ids)


def _stack(blocks: list[Block], n_features: int | None) -> Any:
    """Join the blocks' features, and let go of each block as it is used."""
    from scipy import sparse

    n_rows, width = sum(len(block.labels) for block in blocks), n_features or max(block.X.shape[1] for block in blocks)
    if width > DENSE_WIDTH and sum(block.n_values for block in blocks) < DENSE_SHARE * n_rows * width:
        parts = [sparse.csr_array(block.X) for block in blocks]
        for part in parts:
            part.resize((part.shape[0], width))
        return sparse.vstack(parts, format="csr")
    X, row = np.zeros((n_rows, width), np.float32), 0
    while blocks:
        part = blocks.pop(0).X
        X[row : row + part.shape[0], : part.shape[1]] = part if isinstance(part, np.ndarray) else part.toarray()
        row += part.shape[0]
    return X


def _query_ids(path: StrPath, words: list[bytes], lines: np.ndarray) -> np.ndarray:
    if not all(words):
        raise ReadError(path, "it has no qid, though other lines have one", int(lines[words.index(b"")]))
    number = {word: i for i, word in enumerate(dict.fromkeys(words))}
    plain = all(re.fullmatch(rb"0|-?[1-9][0-9]{0,17}", word) for word in number)
    distinct = np.array([int(word) for word in number]) if plain else np.array([w.decode() for w in number], object)
    return np.asarray(distinct[np.fromiter(map(number.__getitem__, words), np.intp)])


def _query_file(path: StrPath) -> str | None:
    """The file of group sizes beside this one."""
    unpacked = os.fspath(path).removesuffix(".gz").removesuffix(".zst")
    return next(filter(os.path.exists, [f"{os.fspath(path)}.query", f"{unpacked}.query"]), None)


def _from_group_sizes(path: StrPath, n_rows: int) -> np.ndarray:
    name = _query_file(path)
    if name is None:
        raise ReadError(path, f"it has no qid, and there is no {os.path.basename(path)}.query with group sizes")
    sizes = []
    with Source(name) as source:
        for line, text in numbered_lines(source, "utf-8"):
            for word in text.split():
                if not re.fullmatch("[0-9]{1,18}", word):
                    raise ReadError(name, f"{word[:40]!r} is not a group size", line)
                sizes.append(int(word))
    if sum(sizes) != n_rows:
        raise ReadError(name, f"the group sizes add up to {sum(sizes):,}, but there are {n_rows:,} rows")
    return np.repeat(np.arange(len(sizes)), sizes)


def _fill_nulls(X: Any, qid: np.ndarray) -> Any:
    """Give each NaN the least value of its feature within its query; 0 if the query has none."""
    dense = isinstance(X, np.ndarray)
    if not np.isnan((X if dense else X.data).min()):
        return X
    numbers = np.unique(qid, return_inverse=True)[1]
    if dense:
        order, sizes = np.argsort(numbers, kind="stable"), np.bincount(numbers)
        for column in np.flatnonzero(np.isnan(X.min(axis=0))):
            least = np.nan_to_num(np.fmin.reduceat(X[order, column], np.cumsum(sizes) - sizes))
            X[:, column] = np.where(np.isnan(X[:, column]), least[numbers], X[:, column])
        return X
    queries = np.repeat(numbers, np.diff(X.indptr))
    _, cell, counts = np.unique(queries * X.shape[1] + X.indices, return_inverse=True, return_counts=True)
    least = np.full(len(counts), np.nan, np.float32)
    np.fmin.at(least, cell, X.data)
    has_zero = counts[cell] < np.bincount(numbers)[queries]  # a row that leaves the feature out
    X.data = np.where(
        np.isnan(X.data), np.nan_to_num(np.fmin(least[cell], np.where(has_zero, 0, np.nan))), X.data
    ).astype("f")
    return X
