"""Find the label column, but only where nothing else could be it."""

import math
from collections.abc import Sequence

from sdrml._core.files import StrPath
from sdrml.datasets.cells import MAX_CLASSES, Column, listed
from sdrml.datasets.options import Purpose, spelled
from sdrml.datasets.source import ReadError

SURE_NAMES = frozenset(("label", "labels", "target", "relevance"))
LABEL_NAMES = SURE_NAMES | {"class", "digit", "category", "y"}
MIN_PIXELS = 64
BACKGROUND_SHARE = 0.75  # of images whose corner pixel is 0


def label_by_name(path: StrPath, columns: Sequence[Column], purpose: Purpose) -> Column | None:
    """The column with a conventional name. `label` outranks a name such as `class`, which a feature may have too."""
    names = [(column.name or "").lower() for column in columns]
    not_here = {"y"} if "x" in names else set()  # beside an x, y is a coordinate
    if purpose is not Purpose.RANKING:
        not_here.add("relevance")
    if purpose is Purpose.VALUES:
        not_here |= {"class", "digit", "category"}
    for conventional in (SURE_NAMES - not_here, LABEL_NAMES - not_here):
        found = [column for column, name in zip(columns, names, strict=True) if name in conventional]
        if len(found) > 1:
            raise doubt(path, found, purpose)
        if found:
            return found[0]
    return None


def label_by_values(
    path: StrPath, columns: Sequence[Column], purpose: Purpose, is_sampled_whole: bool, is_expected: bool
) -> Column | None:
    """The column beside a square image, or else the single one that looks like classes.

    `is_expected` says that the table must have a label, and not only that it may.
    """
    if purpose is Purpose.VALUES or len(columns) < 2:
        return None
    texts = [column for column in columns if column.kind == "text" and not column.is_free_text]
    if not is_expected and not texts and (columns[0].name is not None or is_image(len(columns))):
        return None
    if is_image(len(columns) - 1) and (beside := _beside_image(columns)):
        return beside

    # One value so far may be the first class of a sorted file.
    candidates = [column for column in columns if column.repeats and (len(column.counts) > 1 or not is_sampled_whole)]
    are_seen = bool(candidates)
    if are_seen:
        candidates = sorted({*texts, *candidates}, key=lambda column: column.position)
    else:  # too few rows, or too many classes, to see any repeat
        candidates = texts or [column for column in columns if column.is_whole and not column.is_id]
    stands_out = bool(texts) or (columns[0].name is None and (columns[0] in candidates or columns[-1] in candidates))
    if not (stands_out or (are_seen and is_expected)):
        return None
    if len(candidates) > 1:
        raise doubt(path, candidates, purpose)
    return candidates[0]


def is_image(n_values: int) -> bool:
    """Whether so many values make a square image, grey or in three colours."""
    return n_values >= MIN_PIXELS and any(math.isqrt(n_values // depth) ** 2 * depth == n_values for depth in (1, 3))


def doubt(path: StrPath, candidates: Sequence[Column], purpose: Purpose) -> ReadError:
    """The error that lists the columns that could be the label."""
    options = listed([spelled(purpose, "label", column.key) for column in candidates], 12)
    otherwise = ", or label=None if there is none" if purpose is Purpose.SAMPLES else ""
    return ReadError(path, f"it does not show which column is the label; give one of {options}{otherwise}")


def _beside_image(columns: Sequence[Column]) -> Column | None:
    """The first or the last column, if only one of them can be the label."""
    ends = [columns[0], columns[-1]]
    texts = [column for column in columns if column.kind == "text"]
    if texts:
        return texts[0] if len(texts) == 1 and texts[0] in ends and not texts[0].is_free_text else None
    ends = [column for column in ends if column.is_whole]
    if len(ends) < 2:
        return ends[0] if ends and not (ends[0].is_id and len(ends[0].counts) > 10) else None
    fitting = [label for label, corner in (ends, ends[::-1]) if _is_label_beside(label, corner)]
    return fitting[0] if len(fitting) == 1 else None


def _is_label_beside(label: Column, corner: Column) -> bool:
    """Whether one end of the rows holds small numbers that vary, and the other the background or shades of grey."""
    n_rows = len(label.sample)
    if not 0 < _largest(label) < MAX_CLASSES:
        return False
    if _largest(corner) >= MAX_CLASSES and label.repeats:
        return True
    n_zeros = sum(count for cell, count in corner.counts.items() if not cell.strip("0.,e+E"))
    return n_zeros == n_rows or (n_zeros >= BACKGROUND_SHARE * n_rows and 2 * max(label.counts.values()) <= n_rows)


def _largest(column: Column) -> float:
    return max(column.numbers, default=0)
