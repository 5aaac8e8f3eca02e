"""Write rows back with their scores, a batch at a time."""

import json
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sdrml.cli.detection.feed import Feed, Rows
from sdrml.cli.output import safe_cell
from sdrml.datasets.cells import is_number

SCORE_STEPS = 10_000  # scores are rounded down, so that none reaches the threshold by rounding
# For Arrow: all cells that need quotes or that `safe_cell` might change, and no plain negative number.
NEEDS_CARE = r'[^ -~]|[",]|^ *[=@+]|^ *-.*[^0-9.]'


class AnswerWriter:
    """Adds `score`, `alarm` and, for several metrics, `unusual` to each row. It writes CSV or JSON Lines."""

    def __init__(self, file: IO[str], feed: Feed, as_json: bool) -> None:
        self._file, self._feed, self._as_json = file, feed, as_json
        self._names = [str(column.key) for column in feed.table.columns]
        for name in ["score", "alarm", "unusual"][: 3 if len(feed.metrics) > 1 else 2]:
            spare = name
            while spare in self._names:
                spare += "_"
            self._names = [spare if own == name else own for own in self._names] + [name]
        self._header = "" if as_json else ",".join(map(_csv_cell, self._names)) + "\n"

    def write(self, rows: Rows, scores: np.ndarray, alarms: np.ndarray) -> None:
        columns = [rows.batch.column(column) for column in self._feed.table.columns]
        columns.append(pa.array(np.floor(scores.max(axis=1) * SCORE_STEPS) / SCORE_STEPS))
        columns.append(pa.array(alarms.any(axis=1).astype(bool if self._as_json else np.int8)))
        if len(self._feed.metrics) > 1:
            names = np.array(self._feed.metric_names, object)
            unusual = pa.ListArray.from_arrays(np.r_[0, alarms.sum(axis=1).cumsum()], names[alarms.nonzero()[1]])
            unusual = unusual.cast(pa.list_(pa.string()))
            columns.append(unusual if self._as_json else pc.binary_join(unusual, ";"))
        if self._as_json:
            for metric, values in zip(self._feed.metrics, rows.values.T, strict=True):
                columns[metric.position] = pa.array(values, from_pandas=True)
            records = zip(*(column.to_pylist() for column in columns), strict=True)
            lines = [json.dumps(dict(zip(self._names, record, strict=True)), default=str) for record in records]
        else:
            lines = pc.binary_join_element_wise(*map(_csv_column, columns), ",").to_pylist()
        self._file.write(self._header + "\n".join([*lines, ""]))
        self._file.flush()
        self._header = ""


def _csv_column(cells: pa.Array) -> pa.Array:
    """Arrow does the plain cells, and leaves the few others to Python."""
    if pa.types.is_nested(cells.type) or "binary" in str(cells.type):
        return pa.array([_csv_cell(json.dumps(cell, default=str)) for cell in cells.to_pylist()], pa.string())
    text = cells.cast(pa.string()).fill_null("")
    needs_care = pc.match_substring_regex(text, NEEDS_CARE)
    tidied = [_csv_cell(cell) for cell in text.filter(needs_care).to_pylist()]
    return pc.replace_with_mask(text, needs_care, pa.array(tidied)) if tidied else text


def _csv_cell(text: str) -> str:
    text = text if is_number(text) else safe_cell(text)
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text
