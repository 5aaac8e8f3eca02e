"""Split a table of any kind into columns, and tell what each column holds."""

import numbers
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.utils import check_array

from sdrml._core.spellings import DATE, MISSING

Column = Any  # a 1-D ndarray, or an Arrow array

ONE_ROW, ONE_COLUMN = (1, -1), (-1, 1)  # the shapes that a flat list may stand for
QUANTITY = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")  # but 007 is a name
FEW_VALUES = 20  # up to so many different numbers that are written as text are categories


@dataclass(slots=True)
class Table:
    """Columns of equal length. They have `names` only if every one of them is named by a text."""

    columns: list[Column]
    names: list[str] | None = None

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])

    def places_for(self, estimator: Any, used: Sequence[Any] | None = None) -> Sequence[int]:
        """Where each column that an estimator was fitted on lies here. One that is not `used` may be absent."""
        if self.names is not None and "feature_names_in_" in vars(estimator):
            places = {name: place for place, name in enumerate(self.names)}
            for index, name in enumerate(estimator.feature_names_in_):
                if name not in places and (used is None or used[index]):
                    raise ValueError(f"X has no column {name!r}, which was there in fit; it has {self.names[:20]}")
            return [places.get(name, 0) for name in estimator.feature_names_in_]
        if len(self.columns) != estimator.n_features_in_:
            raise ValueError(
                f"X has {len(self.columns)} features, but {type(estimator).__name__} is expecting "
                f"{estimator.n_features_in_} features as input"
            )
        return range(len(self.columns))

    def remember_in(self, estimator: Any) -> None:
        """Give an estimator that is being fitted the number and the names of these columns."""
        estimator.n_features_in_ = len(self.columns)
        vars(estimator).pop("feature_names_in_", None)
        if self.names is not None:
            estimator.feature_names_in_ = np.array(self.names, object)


def as_table(X: Any, flat_shape: tuple[int, int] | None = None) -> Table:
    """Split an array, a list of rows, a data frame, an Arrow table, a dict of columns or a list of dicts.

    A flat array, a flat list or a single value is given `flat_shape`, or is refused if that is None.
    """
    if type(X) is np.ndarray:
        return _from_array(X, flat_shape)
    if hasattr(X, "tocsr"):
        raise TypeError("X is a sparse matrix, but this encoder needs a dense table: call X.toarray()")
    if hasattr(X, "iloc") and X.ndim == 1 and flat_shape == ONE_ROW:
        X = X.to_dict()
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        X = {name: [row.get(name) for row in X] for name in dict.fromkeys(name for row in X for name in row)}
    if isinstance(X, Mapping):
        return _named([_as_column(values) for values in X.values()], list(X))
    if hasattr(X, "iloc"):  # pandas' own Arrow interface adds the index as a column, and refuses mixed columns
        series = [X] if X.ndim == 1 else [column for _, column in X.items()]
        return _named([_as_column(column) for column in series], [column.name for column in series])
    if hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__"):
        values = pa.chunked_array(X if hasattr(X, "__arrow_c_stream__") else [pa.array(X)])
        if pa.types.is_struct(values.type):  # the interface sends a table as one column of records
            return _named(values.flatten(), [field.name for field in values.type])
        return Table([values])
    if isinstance(X, np.ma.MaskedArray):
        return _from_array(_unmasked(X), flat_shape)
    return _from_array(np.asarray(X, None if hasattr(X, "__array__") else object), flat_shape)


def are_names(keys: Collection[Any]) -> bool:
    """Whether there are keys, and each is a text that can name a column."""
    return bool(keys) and all(isinstance(key, str) and key for key in keys)


def is_missing(value: Any) -> bool:
    """Whether a value is None, empty text, NaN, NaT or pandas' NA."""
    if isinstance(value, str):
        return not value
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA is neither equal nor unequal to itself
        return True
    except ValueError:  # an array in one cell
        return False


def is_blank(value: Any) -> bool:
    """Whether a value among numbers or times is missing. There, a mark such as NA or ? can mean nothing else."""
    return value.strip().lower() in MISSING if isinstance(value, str) else is_missing(value)


def python_values(column: Column) -> list[Any]:
    return list(column.tolist() if isinstance(column, np.ndarray) else column.to_pylist())


def kind_of(column: Column) -> str:
    """What a column holds: "numbers", "times" or "categories". Text may spell times, or many different numbers."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iufmM":
            return "times" if column.dtype.kind == "M" else "numbers"
    elif holds_numbers(column.type) or pa.types.is_duration(column.type):
        return "numbers"
    elif pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return "times"
    elif pa.types.is_dictionary(column.type):
        return "categories"
    kinds: set[str] = set()
    spelled: set[str] = set()
    for value in _present_values(column):
        kinds.add(_kind_of_value(value))
        if len(kinds) > 1 or "categories" in kinds:
            return "categories"
        if isinstance(value, str) and len(spelled) <= FEW_VALUES:
            spelled.add(value)
    are_codes = kinds == {"numbers"} and 0 < len(spelled) <= FEW_VALUES and not any("." in text for text in spelled)
    return kinds.pop() if kinds and not are_codes else "categories"


def holds_numbers(arrow_type: Any) -> bool:
    return any(test(arrow_type) for test in (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal))


def _present_values(column: Column, batch_size: int = 1024) -> Iterator[Any]:
    for start in range(0, len(column), batch_size):
        yield from (value for value in python_values(column[start : start + batch_size]) if not is_blank(value))


def _kind_of_value(value: Any) -> str:
    if isinstance(value, str):
        text = value.strip()
        return "times" if re.match(DATE, text) else "numbers" if QUANTITY.fullmatch(text) else "categories"
    if isinstance(value, date | np.datetime64):
        return "times"
    is_number = isinstance(value, numbers.Real | Decimal | timedelta) and not isinstance(value, bool)
    return "numbers" if is_number else "categories"


def _from_array(array: np.ndarray, flat_shape: tuple[int, int] | None) -> Table:
    if array.dtype.names and array.ndim == 1:
        return _named([array[name] for name in array.dtype.names], list(array.dtype.names))
    if array.ndim < 2 and flat_shape is not None:
        array = array.reshape(flat_shape)
    if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind == "c":
        check_array(array, dtype=None, ensure_all_finite=False)  # raises, in the words that scikit-learn's users know
    return Table([array[:, i] for i in range(array.shape[1])])


def _as_column(values: Any) -> Column:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ma.MaskedArray):
        return _unmasked(values)
    if isinstance(getattr(values, "dtype", None), np.dtype):
        return values.to_numpy() if hasattr(values, "iloc") else np.atleast_1d(np.asarray(values))
    if hasattr(values, "iloc"):  # one of pandas' own types, such as text, categories or times with a zone
        return _from_pandas(values)
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    is_text = isinstance(values, str | bytes)
    return np.fromiter(values if isinstance(values, Sequence | Iterator) and not is_text else [values], object)


def _from_pandas(values: Any) -> Column:
    if str(getattr(getattr(values.dtype, "categories", None), "dtype", "")).startswith("interval"):
        values = values.cat.rename_categories(str)  # the bins of `cut`, as a CSV file has them
    try:
        return pa.array(values)
    except (pa.ArrowException, TypeError):  # such as categories of several types, or a sparse column
        return np.asarray(values)


def _unmasked(array: np.ma.MaskedArray) -> np.ndarray:
    return np.where(np.ma.getmaskarray(array), np.array(None), array.data)


def _named(columns: list[Column], names: list[Any]) -> Table:
    if not columns:
        raise ValueError("X has no columns")
    for column, name in zip(columns, names, strict=True):
        if getattr(column, "ndim", 1) != 1 or len(column) != len(columns[0]):
            raise ValueError(f"column {name!r} must be a flat list of {len(columns[0])} values, like the first")
    if not are_names(names):
        return Table(columns)
    if len(set(names)) < len(names):
        raise ValueError(f"X has more than one column named {max(names, key=names.count)!r}")
    return Table(columns, names)
