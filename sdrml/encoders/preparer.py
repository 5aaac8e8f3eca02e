"""Turn an ordinary table, with categories, blanks and mixed units, into numbers that any model can take."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_array

from sdrml._core.catalogue import public
from sdrml._core.checks import RowError, check_fits, check_int
from sdrml._core.estimator import fits
from sdrml._core.matrix import sample_rows
from sdrml._core.scaling import Scaling
from sdrml._core.shared import reads
from sdrml._core.spellings import DATE, MISSING, NULL_MARKS, as_milliseconds
from sdrml.encoders.columns import Column, Table, as_table, holds_numbers, is_missing
from sdrml.encoders.date_features import DateFeatures
from sdrml.encoders.times import as_times
from sdrml.storage.estimators import PersistentEstimator
from sdrml.storage.state import State

KINDS = ("number", "text", "vector")
MEDIAN_CELLS, MIN_MEDIAN_ROWS = 1 << 18, 256  # of the sample from which medians are taken
FEW_CATEGORIES, MIN_COUNT = 20, 5  # past so many, a category needs so many rows to get a column
SLIP_SHARE = 0.2  # a spelling that is no commoner than this, beside a like one, is a slip


@public("sdrml")
class TablePreparer(TransformerMixin, PersistentEstimator):
    """Fill the blanks of a table, give each category a column, and bring the numbers to a fair scale.

    It takes a data frame, an Arrow table, a dict of columns or an array of numbers. `sdrml train` puts it first.

    - A missing number becomes its column's median. The numbers are then standardised in a way that outliers and long
      tails cannot spoil.
    - A date, or text such as `2020-01-31 12:00`, is a number: the milliseconds since 1970. Its time of day, its weekday
      and its season get columns too, where they vary. To keep dates as categories, give their column a categorical
      type.
    - A column of text becomes a column of 0 and 1 for each category. A blank is a category too. One that was rare
      or unseen in `fit` gives all zeros. Slips such as `Male.` for `male`, or `1.0` for `1`, are the same category.
    - A column that holds a vector in each cell is left as it is.

    Parameters
    ----------
    scale : bool, default=True
        False leaves the numbers in their own units.
    max_categories : int, default=256
        How many of a column's commonest categories are kept.
    n_threads : int, optional
        By default every core is used.

    Attributes
    ----------
    kinds_ : list of str
        For each column, "number", "text" or "vector". Dates count as numbers.
    medians_ : ndarray of shape (n_number_columns,)
        What fills a blank, for each column of numbers.
    categories_ : list of list of str
        For each column of text.
    vector_widths_ : list of int
        For each column of vectors.

    Examples
    --------
    >>> import pyarrow as pa
    >>> from sdrml import TablePreparer
    >>> preparer = TablePreparer(scale=False).fit(pa.table({"age": [20, None, 40], "port": ["S", "C", "S"]}))
    >>> preparer.get_feature_names_out().tolist()
    ['age', 'port=C', 'port=S']
    >>> preparer.transform(pa.table({"age": [None, 25], "port": ["C", "new"]})).tolist()
    [[30.0, 1.0, 0.0], [25.0, 0.0, 0.0]]
    """

    kinds_: list[str]
    medians_: np.ndarray
    categories_: list[list[str]]
    vector_widths_: list[int]
    _scaling: Scaling | None
    _dates: list[DateFeatures]  # for the columns of dates of which any part varies

    def __init__(self, scale: bool = True, *, max_categories: int = 256, n_threads: int | None = None) -> None:
        self.scale = scale
        self.max_categories = max_categories
        self.n_threads = n_threads

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = False, True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the medians, the categories, the scale, and which parts of the dates vary.

        Parameters
        ----------
        X : table of shape (n_samples, n_columns)
            A pandas or Arrow table, or an array of numbers.
        y : array of shape (n_samples,), optional
            The labels or quantities to be learned. With under 2,000 rows, a part of a date is added only if they
            depend on it.

        Returns
        -------
        TablePreparer
            This preparer.

        Examples
        --------
        >>> import pyarrow as pa
        >>> from sdrml import TablePreparer
        >>> trips = pa.table({"port": ["S", "C", "S"], "fare": [7.0, None, 9.0]})
        >>> TablePreparer().fit(trips).medians_.tolist()
        [8.0]
        """
        max_categories = check_int("max_categories", self.max_categories, 1)
        table = _checked_table(X)
        table.remember_in(self)
        columns = list(map(_as_cells, table.columns))
        self.kinds_ = list(map(_kind_of, columns))
        self.categories_ = [_commonest(cells, max_categories) for cells in self._of_kind("text", columns)]
        self.vector_widths_ = [_vectors(cells).shape[1] for cells in self._of_kind("vector", columns)]
        numbers = self._numbers(columns)
        self.medians_ = medians(numbers)
        dates = [
            DateFeatures.fit(place, numbers[:, place], getattr(cells.type, "tz", None), y)
            for place, cells in enumerate(self._of_kind("number", columns))
            if not _has_type_of_numbers(cells)
        ]
        self._dates = [date for date in dates if date.parts]
        self._scaling = None
        if self.scale and numbers.size:
            self._scaling = Scaling.fit(filled(numbers, self.medians_), self.n_threads, unskew=True)
        return self

    @reads
    def transform(self, X: Any) -> np.ndarray:
        """Turn a table into rows of numbers.

        Parameters
        ----------
        X : table of shape (n_samples, n_columns)
            A pandas or Arrow table, or an array of numbers.
            Named columns may come in any order, and others may stand among them.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Float32: first the numbers, then the parts of the dates, then the categories, then the vectors.

        Examples
        --------
        >>> import pyarrow as pa
        >>> from sdrml import TablePreparer
        >>> trips = pa.table({"port": ["S", "C", "S"], "fare": [7.0, None, 9.0]})
        >>> TablePreparer(scale=False).fit(trips).transform(trips)[:, 0].tolist()
        [7.0, 8.0, 9.0]
        """
        columns = self._fitted_columns(X)
        with_blanks = self._numbers(columns)
        numbers = filled(with_blanks, self.medians_)
        width = len(self.medians_) + sum(len(date.names) for date in self._dates)
        width += sum(map(len, self.categories_)) + sum(self.vector_widths_)
        check_fits("the prepared table", 4 * len(numbers) * width)
        out = np.zeros((len(numbers), width), np.float32)
        start = numbers.shape[1]
        out[:, :start] = self._scaling.transform(numbers, self.n_threads) if self._scaling else numbers
        for date in self._dates:
            date.write(with_blanks[:, date.place], out[:, start : start + len(date.names)])
            start += len(date.names)
        for cells, categories in zip(self._of_kind("text", columns), self.categories_, strict=True):
            places = _places(cells, categories)
            out[places >= 0, start + places[places >= 0]] = 1
            start += len(categories)
        for cells, length in zip(self._of_kind("vector", columns), self.vector_widths_, strict=True):
            vectors = _vectors(cells)
            if vectors.shape[1] != length:
                raise ValueError(f"X has vectors of length {vectors.shape[1]}, but fit had length {length}")
            out[:, start : start + length] = vectors
            start += length
        return out

    @reads
    def count_unknown(self, X: Any) -> int:
        """Count the cells whose category was rare or unseen in `fit`, and so has no column.

        Parameters
        ----------
        X : table of shape (n_samples, n_columns)
            A pandas or Arrow table, or an array of numbers.

        Returns
        -------
        int

        Examples
        --------
        >>> import pyarrow as pa
        >>> from sdrml import TablePreparer
        >>> trips = pa.table({"port": ["S", "C", "S"], "fare": [7.0, None, 9.0]})
        >>> TablePreparer().fit(trips).count_unknown(pa.table({"port": ["Q"], "fare": [8.0]}))
        1
        """
        columns = self._fitted_columns(X)
        pairs = zip(self._of_kind("text", columns), self.categories_, strict=True)
        return sum(int(np.count_nonzero(_places(cells, categories) < 0)) for cells, categories in pairs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` gives, such as `age`, `day.weekday=Monday`, `port=S` and `embedding[0]`.

        Parameters
        ----------
        input_features : array-like of shape (n_columns,), optional
            The names of the table's columns. By default they are those that `fit` saw.

        Returns
        -------
        ndarray of shape (n_features_out,)

        Examples
        --------
        >>> import pyarrow as pa
        >>> from sdrml import TablePreparer
        >>> trips = pa.table({"port": ["S", "C", "S"], "fare": [7.0, None, 9.0]})
        >>> sorted(TablePreparer().fit(trips).get_feature_names_out())
        ['fare', 'port=C', 'port=S']
        """
        self._check_fitted()
        if input_features is None:
            input_features = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        names = self._of_kind("number", input_features)
        names += [f"{names[date.place]}.{name}" for date in self._dates for name in date.names]
        for name, categories in zip(self._of_kind("text", input_features), self.categories_, strict=True):
            names += [f"{name}={category}" for category in categories]
        for name, length in zip(self._of_kind("vector", input_features), self.vector_widths_, strict=True):
            names += [f"{name}[{i}]" for i in range(length)]
        return np.array(names, object)

    def _fitted_columns(self, X: Any) -> list[Any]:
        """The columns of X that `fit` had, in that order."""
        self._check_fitted()
        table = _checked_table(X)
        return [_as_cells(table.columns[place]) for place in table.places_for(self)]

    def _of_kind(self, kind: str, per_column: Any) -> list[Any]:
        return [item for item, its_kind in zip(per_column, self.kinds_, strict=True) if its_kind == kind]

    def _numbers(self, columns: list[Any]) -> np.ndarray:
        """The columns of numbers as float64, with NaN for a blank."""
        positions = self._of_kind("number", range(len(columns)))
        numbers = np.empty((len(positions), len(columns[0])))
        for values, position in zip(numbers, positions, strict=True):
            cells = columns[position]
            try:
                values[:] = _as_numbers(cells)
            except pa.ArrowException as error:
                name = getattr(self, "feature_names_in_", range(len(columns)))[position]
                raise ValueError(
                    f"the column {name!r} of X must hold plain numbers, as it did in fit: {error}"
                ) from None
            if len(too_large := np.flatnonzero(np.abs(values) > np.finfo(np.float32).max)):
                fault = f"is {values[too_large[0]]}, but every value must be finite and within float32's range"
                raise RowError("X", too_large[0], fault, position)
        return numbers.T

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "kinds": self.kinds_,
            "medians": self.medians_,
            "categories": self.categories_,
            "vector_widths": self.vector_widths_,
            "scaling": self._scaling and self._scaling.state(),
            "dates": [date.state() for date in self._dates] or None,
        }

    def _restore_fitted(self, state: State) -> None:
        self.kinds_ = state.items("kinds", str)
        n_numbers, n_texts, n_vectors = counts = [self.kinds_.count(kind) for kind in KINDS]
        state.check(len(self.kinds_) == sum(counts) == self.n_features_in_, f"each column needs a kind of {KINDS}")
        self.medians_ = state.tensor("medians", np.float64, (n_numbers,))
        self.categories_ = state.items("categories", list)
        are_text = all(isinstance(category, str) for categories in self.categories_ for category in categories)
        state.check(are_text and len(self.categories_) == n_texts, "each column of text needs a list of categories")
        self.vector_widths_ = state.items("vector_widths", int)
        are_widths = len(self.vector_widths_) == n_vectors and min(self.vector_widths_, default=1) > 0
        state.check(are_widths, "each column of vectors needs a width")
        self._scaling = Scaling.from_state(state.part("scaling"), n_numbers) if state.has("scaling") else None
        dates = state.parts("dates") if state.has("dates") else []
        self._dates = [DateFeatures.from_state(date, n_numbers) for date in dates]


def medians(X: np.ndarray) -> np.ndarray:
    """Each column's median apart from NaN, taken from a sample of a large table; 0 if it has no value."""
    sample = sample_rows(X, max(MEDIAN_CELLS // max(X.shape[1], 1), MIN_MEDIAN_ROWS), np.random.default_rng(0))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a column that is all NaN
        middle = np.nanmedian(sample, axis=0) if X.dtype.kind == "f" else np.median(sample, axis=0)
    return np.nan_to_num(middle.astype(np.float64))


def filled(X: np.ndarray, values: np.ndarray) -> np.ndarray:
    """X with each NaN replaced by its column's value."""
    is_blank = np.isnan(X)
    return np.where(is_blank, values, X) if is_blank.any() else X


def _checked_table(X: Any) -> Table:
    """Only a table with columns of its own may hold text; an array must hold numbers."""
    has_columns = hasattr(X, "columns") or isinstance(X, Mapping)
    table = as_table(X if has_columns else check_array(X, dtype="numeric", ensure_all_finite="allow-nan"))
    if not table.n_rows:
        raise ValueError("X needs at least one row and one column")
    return table


def _as_cells(column: Column) -> Any:
    """A column as a NumPy array of numbers, or else as one Arrow array."""
    if not isinstance(column, np.ndarray):
        return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    try:
        return column if column.dtype.kind in "biuf" else pa.array(column, from_pandas=True)
    except pa.ArrowException:  # words among numbers
        return pa.array([None if is_missing(value) else str(value) for value in column])


def _has_type_of_numbers(cells: Any) -> bool:
    if isinstance(cells, np.ndarray):
        return True
    return bool(holds_numbers(cells.type) or pa.types.is_boolean(cells.type) or pa.types.is_null(cells.type))


def _kind_of(cells: Any) -> str:
    if _has_type_of_numbers(cells):
        return "number"
    if pa.types.is_nested(cells.type):
        return "vector"
    return "text" if pa.types.is_dictionary(cells.type) or _milliseconds(cells) is None else "number"


def _milliseconds(cells: Any) -> np.ndarray | None:
    """A column as milliseconds since 1970, if it holds dates and nothing else but blanks."""
    if (pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)) and cells.null_count < len(cells):
        return as_times(cells, None).milliseconds()
    distinct, codes = _encoded(cells)
    is_blank = np.array([text.lower() in MISSING for text in distinct])
    if is_blank.all() or not re.match(DATE, distinct[is_blank.argmin()]):
        return None
    values = as_milliseconds(pa.array(distinct)).to_numpy(False)
    return np.asarray(values[codes]) if (np.isnan(values) == is_blank).all() else None


def _as_numbers(cells: Any) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return cells
    try:
        return np.asarray(cells.cast("float64", safe=False).to_numpy(False))
    except pa.ArrowException:
        if cells.null_count == len(cells):
            return np.full(len(cells), np.nan)
        if (dates := _milliseconds(cells)) is None:
            raise
        return dates


def _encoded(cells: Any) -> tuple[list[str], np.ndarray]:
    """A column's different texts, with "" for a blank, and each row's place among them."""
    texts = (pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells).cast(pa.large_string())
    encoded = texts.dictionary_encode(null_encoding="encode")
    distinct = [unicodedata.normalize("NFKC", text or "").strip() for text in encoded.dictionary.to_pylist()]
    return distinct, encoded.indices.to_numpy()


def _loosely(text: str) -> str:
    """What is left of a text without its letter case, and without a final period or `.0`."""
    return re.sub(r"\.0*$", "", text.casefold())


def _places(cells: Any, categories: list[str]) -> np.ndarray:
    """Each cell's place among the categories, or -1."""
    distinct, codes = _encoded(cells)
    exact = {category: place for place, category in enumerate(categories)}
    loose = {_loosely(category): place for category, place in exact.items()}
    if blanks := [loose[mark] for mark in NULL_MARKS if mark in loose]:  # each program spells a blank its own way
        loose = dict.fromkeys(NULL_MARKS, blanks[0]) | loose
    return np.asarray(np.array([exact.get(text, loose.get(_loosely(text), -1)) for text in distinct])[codes])


def _commonest(cells: Any, most: int) -> list[str]:
    distinct, codes = _encoded(cells)
    counts: Counter[str] = Counter()
    for text, count in zip(distinct, np.bincount(codes).tolist(), strict=True):
        counts[text] += count
    usual_spelling: dict[str, str] = {}
    for text, count in counts.most_common():
        usual = usual_spelling.setdefault(_loosely(text), text)
        if usual != text and count <= SLIP_SHARE * counts[usual]:
            counts[usual] += counts.pop(text)
    least = 1 if len(counts) <= FEW_CATEGORIES else MIN_COUNT
    ranked = sorted((-count, text) for text, count in counts.items() if count >= least)
    return sorted(text for _, text in ranked[:most])


def _vectors(cells: Any) -> np.ndarray:
    import pyarrow.compute as pc

    if not hasattr(getattr(cells, "type", None), "value_field"):
        raise ValueError("X has a column that must hold a list of numbers in each cell")
    lengths = pc.list_value_length(cells).unique().to_pylist()
    if len(lengths) > 1 or not lengths[0]:
        raise ValueError(f"the vectors of a column must all have one length, but X has {lengths[:2]}")
    return np.asarray(cells.flatten().cast("float32", safe=False).to_numpy(False)).reshape(len(cells), -1)
