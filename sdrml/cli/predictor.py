"""A model together with what the command line knows of its columns."""

import dataclasses
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sdrml.cli import inputs
from sdrml.cli.output import counted, tell

if TYPE_CHECKING:
    from sdrml.datasets.options import Options, Purpose
    from sdrml.datasets.reader import Part, Reader


class Predictor:
    """`notes` hold a `Schema`, and perhaps `zero_based`, and `fill`: what a model with no preparer gets for blanks."""

    def __init__(self, model: Any, notes: dict[str, Any]) -> None:
        steps = [step for _, step in getattr(model, "steps", [("", model)])]
        self.model, self.notes, self.learner = model, notes, steps[-1]
        self.step_names = [type(step).__name__ for step in steps]
        self.preparer: Any = steps[0] if hasattr(steps[0], "kinds_") else None
        self.n_filled = self.n_unknown = 0
        self.is_useless = False  # whether a trial in training found a constant guess to be as good

    @classmethod
    def open(cls, path: Path) -> Self:
        from sdrml.storage import describe, load

        model = load(path)
        if not hasattr(model, "predict"):
            raise ValueError(f"{path} holds a {type(model).__name__}, not a model that predicts")
        return cls(model, describe(path)["notes"])

    @property
    def columns(self) -> tuple[list[str], list[int]]:
        """The kind of each column that the preparer takes, as `as_table` names kinds, and the widths of its vectors."""
        from sdrml.datasets.columns import Schema

        if hasattr(self.preparer, "vector_widths_"):
            return self.preparer.kinds_, self.preparer.vector_widths_
        encoded = self.preparer.kinds_  # of a RecordEncoder
        read = Schema.from_notes(self.notes).kinds or ["number" if kind == "numbers" else "text" for kind in encoded]
        return ["time" if pair == ("number", "times") else pair[0] for pair in zip(read, encoded, strict=True)], []

    @property
    def purpose(self) -> "Purpose":
        from sdrml.datasets.options import Purpose

        if hasattr(self.learner, "rank"):
            return Purpose.RANKING
        return Purpose.CLASSES if hasattr(self.learner, "classes_") else Purpose.VALUES

    def reader(self, paths: Sequence[Path], options: "Options", streams: bool = False) -> "Reader":
        """A reader that gives the columns that the model was trained on, in their order. Of a split, the test set."""
        from sdrml.datasets.columns import Schema
        from sdrml.datasets.reader import Reader

        schema, n_features = Schema.from_notes(self.notes), self.model.n_features_in_
        if schema.feature_names is None and hasattr(self.model, "feature_names_in_"):  # fitted on a data frame
            schema.feature_names = list(self.model.feature_names_in_)
        if self.preparer:
            kinds, vector_widths = self.columns
            schema.roles = schema.roles or kinds
            n_features += sum(width - 1 for width in vector_widths)
        zero_based, fills_blanks = self.notes.get("zero_based", False), bool(self.preparer) or "fill" in self.notes
        options = dataclasses.replace(options, n_features=n_features, zero_based=zero_based, fills_blanks=fills_blanks)
        return Reader(paths, options, self.purpose, schema, streams)

    def features(self, part: "Part") -> Any:
        """What the model takes for these samples."""
        import numpy as np

        from sdrml.encoders.preparer import filled

        n_blanks = count_blanks(part)
        if self.preparer:
            self.n_filled += n_blanks
            table = as_table(part, *self.columns)
            if hasattr(self.preparer, "count_unknown"):  # a RecordEncoder has a code for every category
                self.n_unknown += self.preparer.count_unknown(table)
            return table
        if n_blanks and "fill" in self.notes:
            self.n_filled += n_blanks
            return filled(part.X, np.array(self.notes["fill"]))
        return part.X

    def call(self, method: str, X: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")  # the reader has matched them
            return getattr(self.model, method)(X)

    def predict(self, data: "Part") -> Any:
        import numpy as np

        batches = inputs.in_batches("Predicting", [data], lambda part, _: self.call("predict", self.features(part)))
        return np.concatenate(list(batches))

    def tell_gaps(self) -> None:
        """Say how many cells were empty, and how many held a category that the model does not know."""
        gaps = [f"filled {counted(self.n_filled, 'empty cell')}"] if self.n_filled else []
        gaps += [f"passed over {counted(self.n_unknown, 'cell')} of a rare or new category"] if self.n_unknown else []
        if gaps:
            tell("; ".join(gaps))


def count_blanks(part: "Part") -> int:
    import numpy as np

    has_floats = isinstance(part.X, np.ndarray) and part.X.dtype.kind == "f"
    n_blanks = int(np.count_nonzero(np.isnan(part.X))) if has_floats else 0
    for cells in part.texts:
        import pyarrow.compute as pc

        n_blanks += cells.null_count + (pc.sum(pc.equal(cells, "")).as_py() or 0)
    return n_blanks


def as_table(part: "Part", kinds: Sequence[str], vector_widths: Sequence[int], names: list[str] | None = None) -> Any:
    """The features as a `TablePreparer` or a `RecordEncoder` takes them: an Arrow table with a column for each.

    The kinds are the reader's, and "time" for a number that the reader made of a date.
    """
    import numpy as np
    import pyarrow as pa

    X = part.X if isinstance(part.X, np.ndarray) else part.X.toarray()
    if len(part.texts) != kinds.count("text"):
        raise ValueError(f"the model takes a table with {counted(kinds.count('text'), 'column')} of text")
    columns, start, texts, widths = [], 0, iter(part.texts), iter(vector_widths)
    for kind in kinds:
        if kind == "text":
            columns.append(next(texts))
            continue
        width = next(widths) if kind == "vector" else 1
        values = pa.array(X[:, start : start + width].ravel())
        if kind == "time":
            values = pa.array(X[:, start].astype("M8[ms]"), from_pandas=True)
        columns.append(pa.FixedSizeListArray.from_arrays(values, width) if kind == "vector" else values)
        start += width
    return pa.table(columns, names=names or [""] * len(columns))
