"""Columns of a training table that its first rows say too little about. They are judged once all rows are read."""

from typing import TYPE_CHECKING, Any

import numpy as np

from sdrml._core.spellings import MISSING
from sdrml.datasets.cells import FREE_TEXT, Column
from sdrml.datasets.columns import Roles
from sdrml.datasets.source import ReadError

if TYPE_CHECKING:
    from sdrml.datasets.reader import Part
    from sdrml.datasets.table import Batch


def try_as_numbers(batch: "Batch", column: Column) -> np.ndarray | ReadError:
    """The column as numbers, or the error that is due if it turns out to be a column of numbers."""
    from sdrml.datasets.values import as_numbers

    try:
        return as_numbers(batch, [column], blanks=True)[:, 0]
    except ReadError as error:
        return error


def settle(roles: Roles, whole: "Part", parts: list["Part"]) -> None:
    """Of the late columns, which were read as text, move the numbers into `whole.X` and leave out the free text."""
    texts = dict(zip(roles.of_kind("text"), whole.texts, strict=True))
    starts, inserted = [], []
    spans = roles.spans()
    free_texts = []
    for index, place in enumerate(roles.late):
        column = roles.features[place]
        judged = Column(column.position, column.name, _first_values(texts[column]))
        pieces = [part.late_numbers[index] for part in parts]
        errors = [piece for piece in pieces if isinstance(piece, ReadError)]
        if errors and (judged.kind == "number" or judged.is_iso_date):
            raise errors[0]
        if not errors:
            starts.append(spans[place].start)
            inserted.append(np.concatenate(pieces))
            roles.kinds[place] = "number"
        elif judged.is_free_text:
            free_texts.append(column)
    for column in free_texts:
        place = roles.features.index(column)
        del roles.features[place], roles.kinds[place]
        roles.leave_out(column, FREE_TEXT)
    if inserted:
        whole.X = np.insert(whole.X.astype(np.float64, copy=False), starts, np.column_stack(inserted), axis=1)
    whole.texts = [texts[column] for column in roles.of_kind("text")]
    roles.late = []


def _first_values(cells: Any) -> list[str]:
    import pyarrow as pa
    import pyarrow.compute as pc

    from sdrml.datasets.table import SAMPLE_ROWS

    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array([*MISSING, None], pa.string()))
    return list(cells.filter(pc.invert(is_missing))[:SAMPLE_ROWS].to_pylist())
