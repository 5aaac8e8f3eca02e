"""LETOR 4.0 and svmlight files."""

import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdrml._core.checks import check_int
from sdrml._core.files import StrPath
from sdrml.datasets.source import ReadError, map_blocks, text_blocks
from sdrml_ext.letor import LineError, parse

DENSE_WIDTH, DENSE_SHARE = 1024, 0.1  # X is sparse only if it is wider than this, and emptier than this
DOC_ID = re.compile(rb"#\s*doc_?id\s*[=:]\s*(\S+)", re.IGNORECASE)


@dataclass
class RankingData:
    """Rows in file order. `qid` is int64 if every qid is a plain whole number, else text.

    `doc_id` has each row's `#docid = ...`, or else its whole comment, or "".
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


def read_letor(
    path: StrPath, n_features: int | None = None, *, zero_based: bool = False, encoding: str = "utf-8-sig"
) -> RankingData:
    """Read lines of `label qid:Q index:value ... # comment`, plain or gzipped.

    Feature 1 is column 0, unless `zero_based`. Give the training set's `n_features` for other
    splits, since zeros may be left out. X is float32: dense, or CSR if it is wide and mostly zeros.
    A NULL becomes the feature's minimum within its query. With no qids, group sizes come from `FILE.query`.
    """
    if n_features is not None:
        check_int("n_features", n_features, 1, 2**31 - 1)
    blocks = map_blocks(path, encoding, lambda text, line: _block(path, text, line, n_features, zero_based))
    if not any(block.n_values for block in blocks):
        raise ReadError(path, "it has no line with a label and features")
    y, lines = np.concatenate([b.labels for b in blocks]), np.concatenate([b.lines for b in blocks])
    qid = _query_ids(path, [qid for block in blocks for qid in block.qids], lines)
    doc_id = np.array([doc_id for block in blocks for doc_id in block.doc_ids], object)
    X = _fill_nulls(_stack(blocks, n_features), qid)
    return RankingData(X, y.astype(np.int64) if (y % 1 == 0).all() and np.abs(y).max() < 2**53 else y, qid, doc_id)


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
    if not any(words):
        return _from_group_sizes(path, len(words))
    if not all(words):
        raise ReadError(path, "it has no qid, though other lines have one", int(lines[words.index(b"")]))
    number = {word: i for i, word in enumerate(dict.fromkeys(words))}
    plain = all(re.fullmatch(rb"0|-?[1-9][0-9]{0,17}", word) for word in number)
    distinct = np.array([int(word) for word in number]) if plain else np.array([w.decode() for w in number], object)
    return np.asarray(distinct[np.fromiter(map(number.__getitem__, words), np.intp)])


def _from_group_sizes(path: StrPath, n_rows: int) -> np.ndarray:
    names = [f"{os.fspath(path)}.query", f"{os.fspath(path).removesuffix('.gz')}.query"]
    name = next(filter(os.path.exists, names), None)
    if name is None:
        raise ReadError(path, f"it has no qid, and there is no {os.path.basename(names[1])} with group sizes")
    sizes = []
    for line, text in enumerate("".join(text_blocks(name, "utf-8-sig")).split("\n"), 1):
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
