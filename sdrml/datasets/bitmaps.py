"""32x32 digit bitmaps: 32 lines of 32 characters 0 or 1, then a line with the label."""

import re

import numpy as np

from sdrml.datasets.blocks import numbered_lines
from sdrml.datasets.source import ReadError, Samples, Source, check_size

SIDE = 32
ROW = re.compile(r"[01]{16,}")


def is_bitmaps(start: str) -> bool:
    """Whether a text begins with rows of bits, after a header if it has one."""
    return sum(bool(ROW.fullmatch(line.strip())) for line in start.splitlines()[:200]) >= 2


def read_bitmaps(source: Source, encoding: str) -> Samples:
    path = source.path
    rows: list[str] = []
    labels: list[str] = []
    last, n_rows = 0, 0
    for line, text in numbered_lines(source, encoding):
        if not (rows or re.match(r"[01]{4}", text)):  # the header
            continue
        last = line
        if n_rows == SIDE:
            if ROW.fullmatch(text):
                raise ReadError(path, f"a label should follow {SIDE} rows, but here is another row", line)
            labels.append(text)
            n_rows = 0
            check_size(path, 3 * SIDE * len(rows))  # as text, joined, and as an array
        elif len(text) != SIDE or text.strip("01"):
            cause = f"row {n_rows + 1} of a digit needs {SIDE} characters 0 or 1, but is {text[:40]!r} ({len(text)})"
            raise ReadError(path, cause, line)
        else:
            rows.append(text)
            n_rows += 1
    if n_rows:
        raise ReadError(path, f"the last digit is cut short: it has {n_rows} of {SIDE} rows and no label", last)
    X = np.frombuffer("".join(rows).encode(), np.uint8).reshape(-1, SIDE * SIDE) - ord("0")
    numeric = all(re.fullmatch(r"-?[0-9]{1,18}", label) for label in labels)
    return Samples(
        X, np.array(list(map(int, labels))) if numeric else np.array(labels, object), image_shape=(SIDE, SIDE)
    )
