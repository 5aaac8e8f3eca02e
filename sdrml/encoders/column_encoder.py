"""What the encoders of numbers, categories, dates and records share: each column gets a field of bits of its own."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils import Tags

from sdrml._core import costs
from sdrml._core.checks import RowError, check_fits
from sdrml._core.estimator import fits
from sdrml._core.shared import reads
from sdrml._core.threads import check_threads
from sdrml.encoders.base import Encoder
from sdrml.encoders.columns import ONE_COLUMN, ONE_ROW, Column, Table, as_table
from sdrml.storage.state import State

MAX_FIELD_SIZE = 1 << 20
MAX_BITS = 2**31 - 1
MANY_BITS, LINE_BYTES = 1 << 16, 64
BIT_COST = costs.ADD_VALUE  # of writing one ON bit of a code


class Field(Protocol):
    """The fitted encoding of one column, into `n_on` of `n_bits` bits."""

    kind: ClassVar[str]

    @property
    def n_bits(self) -> int: ...

    @property
    def n_on(self) -> int: ...

    def write(self, column: Column, first_bit: int, out: np.ndarray, first_column: int, n_threads: int | None) -> None:
        """Fill `n_on` columns of `out` with ascending bits, counted from `first_bit`."""

    def state(self) -> dict[str, Any]: ...

    @classmethod
    def from_state(cls, state: State) -> Self: ...


class ColumnEncoder(Encoder):
    """A subclass writes `fit_field`, and lists the kinds of field that it makes."""

    _field_types: ClassVar[Mapping[str, type[Field]]]
    _fields: list[Field | None]  # None for a column that is left out
    _n_features_out: int
    _n_on: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def fit_field(self, column: Column) -> Field:
        """Return the encoding that these settings give to one column. The encoder itself does not change.

        `fit` calls this for each column, and `RecordEncoder` calls it on the encoders that it is given.

        Parameters
        ----------
        column : ndarray or Arrow array of shape (n_samples,)
            The column's values.

        Returns
        -------
        Field
            Its `n_bits` and `n_on` count the column's bits, and how many of them are ON in a code.

        Examples
        --------
        >>> import numpy as np
        >>> from sdrml import ScalarEncoder
        >>> field = ScalarEncoder().fit_field(np.array([0.0, 40.0]))
        >>> field.n_bits, field.n_on
        (64, 8)
        """
        raise NotImplementedError

    @fits
    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the encoding of each column.

        Parameters
        ----------
        X : table of shape (n_samples, n_columns)
            An array, a list of rows, a data frame or one of its columns, an Arrow table, a dict of columns, or a list
            of dicts.
        y : None
            Not used.

        Returns
        -------
        self

        Examples
        --------
        >>> from sdrml import ScalarEncoder
        >>> ScalarEncoder().fit({"width": [1, 5], "height": [2, 3]}).sdr_size_
        128
        """
        check_threads(self.n_threads)
        table = as_table(X)
        if table.n_rows == 0:
            raise ValueError(f"X has 0 samples, but {type(self).__name__} needs at least 1")
        self._set_fields(self._fit_fields(table))
        table.remember_in(self)
        return self

    @reads
    def encode(self, X: Any) -> np.ndarray:
        """Return the positions of each row's ON bits.

        Parameters
        ----------
        X : table of shape (n_samples, n_columns)
            In any form that `fit` takes. Named columns are found by their names. A flat list holds values of the only
            column, or one row if there are several columns.

        Returns
        -------
        ndarray of int32, shape (n_samples, sdr_len_)
            Each row ascends.

        Examples
        --------
        >>> from sdrml import ScalarEncoder
        >>> ScalarEncoder(16, 3).fit([[0], [8]]).encode([0, 4]).tolist()
        [[1, 2, 3], [5, 6, 7]]
        """
        self._check_fitted()
        return self._encode(X, ONE_COLUMN if self.n_features_in_ == 1 else ONE_ROW)

    @reads
    def transform(self, X: Any) -> csr_matrix:
        """Return the codes as a binary matrix, for pipelines.

        Parameters
        ----------
        X : table of shape (n_samples, n_columns)
            In any form that `fit` takes.

        Returns
        -------
        csr_matrix of float32, shape (n_samples, sdr_size_)

        Examples
        --------
        >>> from sdrml import ScalarEncoder
        >>> ScalarEncoder().fit_transform([[0], [8]]).shape
        (2, 64)
        """
        self._check_fitted()
        codes = self._encode(X, None)
        return self._as_csr(codes.ravel(), np.arange(len(codes) + 1) * codes.shape[1])

    @property
    def sdr_size_(self) -> int:
        """The number of bits in a whole row's code."""
        return self._n_features_out

    @property
    def sdr_len_(self) -> int:
        """The number of ON bits in a whole row's code."""
        return self._n_on

    @property
    def bit_ranges_(self) -> list[range]:
        """The bits that belong to each column."""
        stops = np.cumsum([field.n_bits if field else 0 for field in self._fields]).tolist()
        return list(map(range, [0, *stops], stops))

    def _fit_fields(self, table: Table) -> list[Field | None]:
        fields: list[Field | None] = []
        for index, column in enumerate(table.columns):
            try:
                encoder = self._encoder_for(table, index)
                fields.append(None if encoder is None else encoder.fit_field(column))
            except RowError as error:
                raise _in_column(error, index, table.names) from None
        return fields

    def _encoder_for(self, table: Table, index: int) -> "ColumnEncoder | None":
        """The encoder whose settings apply to one column, or None to leave the column out."""
        return self

    def _set_fields(self, fields: list[Field | None]) -> None:
        self._fields = fields
        self._n_features_out = sum(field.n_bits for field in fields if field)
        self._n_on = sum(field.n_on for field in fields if field)
        if not 0 < self._n_features_out <= MAX_BITS:
            raise ValueError(f"the columns have {self._n_features_out:,} bits in all, but a code has 1 to {MAX_BITS:,}")

    def _encode(self, X: Any, flat_shape: tuple[int, int] | None) -> np.ndarray:
        table = as_table(X, flat_shape)
        out, first_bit, first_column = self._empty_codes(table.n_rows), 0, 0
        for field, index in zip(self._fields, table.places_for(self, self._fields), strict=True):
            if field is None:
                continue
            try:
                field.write(table.columns[index], first_bit, out, first_column, self.n_threads)
            except RowError as error:
                raise _in_column(error, index, table.names) from None
            first_bit, first_column = first_bit + field.n_bits, first_column + field.n_on
        return out

    def _empty_codes(self, n_rows: int) -> np.ndarray:
        """Large results start on a cache line, so that no code of eight bits is written across two."""
        size = n_rows * self._n_on
        if size < MANY_BITS:
            return np.empty((n_rows, self._n_on), np.int32)
        check_fits(f"encoding {n_rows:,} rows", 4 * size)
        room = np.empty(size + LINE_BYTES // 4, np.int32)
        return room[-room.ctypes.data % LINE_BYTES // 4 :][:size].reshape(n_rows, self._n_on)

    def _fitted_state(self) -> dict[str, Any]:
        return {
            "fields": [{"kind": field.kind} | field.state() if field else {"kind": "drop"} for field in self._fields]
        }

    def _restore_fitted(self, state: State) -> None:
        fields: list[Field | None] = []
        for part in state.parts("fields"):
            kind = part.choice("kind", [*self._field_types, "drop"])
            fields.append(None if kind == "drop" else self._field_types[kind].from_state(part))
        state.check(len(fields) == self.n_features_in_, "each column needs one field")
        self._set_fields(fields)


def _in_column(error: RowError, index: int, names: list[str] | None) -> RowError:
    """Make an error about one value name its column."""
    return RowError("X", error.row, error.fault if names is None else f"(column {names[index]!r}) {error.fault}", index)
