"""The encoder of tables whose columns are of mixed kinds."""

from collections.abc import Mapping
from typing import ClassVar

from sdrml._core.catalogue import public
from sdrml.encoders.category import CategoryEncoder, CategoryField
from sdrml.encoders.column_encoder import ColumnEncoder, Field
from sdrml.encoders.columns import Column, Table, kind_of
from sdrml.encoders.date import PARTS, TREND, DateEncoder, TimeField
from sdrml.encoders.scalar import NumberField, ScalarEncoder


@public("sdrml")
class RecordEncoder(ColumnEncoder):
    """Turn the rows of a mixed table into codes, with an encoder that suits each column.

    Numbers and durations get a `ScalarEncoder`, even if they are written as text. Times, dates and columns of ISO 8601
    texts get a `DateEncoder` with all its parts. All else, such as text, booleans and a data frame's categorical
    columns, gets a `CategoryEncoder`. Any value may be missing. The columns' codes are joined.

    It takes a pandas data frame, an Arrow table, any data frame with the Arrow interface, a dict of columns, a list of
    dicts, or an array.

    Parameters
    ----------
    sdr_size, sdr_len : int, default 64 and 8
        The number of bits for a number or a part of a time, and how many are ON. A column of categories has `sdr_len`
        ON bits too, and a size that suits its number of categories.
    encoders : dict, optional
        From a column's name or position to the encoder whose settings it should get, or to "drop" to leave it out.
    n_threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    kinds_ : list of str
        How each column is read: "numbers", "times", "categories" or "drop".
    bit_ranges_ : list of range
        The bits that belong to each column.
    sdr_size_, sdr_len_ : int
        The bits in a whole row's code, and how many of them are ON.

    Examples
    --------
    >>> from sdrml import RecordEncoder, ScalarEncoder
    >>> table = {"day": ["2024-01-31", "2024-02-01"], "sky": ["clear", None], "wind": [350, 10], "id": [1, 2]}
    >>> encoder = RecordEncoder(encoders={"wind": ScalarEncoder(period=360), "id": "drop"}).fit(table)
    >>> encoder.kinds_
    ['times', 'categories', 'numbers', 'drop']
    >>> encoder.encode({"day": "2024-03-05", "sky": "hail", "wind": 90}).shape
    (1, 48)
    """

    _field_types: ClassVar = {
        NumberField.kind: NumberField,
        TimeField.kind: TimeField,
        CategoryField.kind: CategoryField,
    }

    def __init__(
        self,
        sdr_size: int = 64,
        sdr_len: int = 8,
        *,
        encoders: Mapping[str | int, ColumnEncoder | str] | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.sdr_size = sdr_size
        self.sdr_len = sdr_len
        self.encoders = encoders
        self.n_threads = n_threads

    @property
    def kinds_(self) -> list[str]:
        """How each column is read."""
        return [field.kind if field else "drop" for field in self._fields]

    def fit_field(self, column: Column) -> Field:
        kind = kind_of(column)
        if kind == "categories":
            return CategoryEncoder(sdr_len=self.sdr_len).fit_field(column)
        if kind == "numbers":
            return ScalarEncoder(self.sdr_size, self.sdr_len).fit_field(column)
        return DateEncoder(self.sdr_size, self.sdr_len, parts=(*PARTS, TREND)).fit_field(column)

    def _fit_fields(self, table: Table) -> list[Field | None]:
        if not isinstance(self.encoders, Mapping | None):
            raise TypeError(f"encoders must be a dict from columns to encoders, not a {type(self.encoders).__name__}")
        names, n_columns = table.names or [], len(table.columns)
        for key, encoder in (self.encoders or {}).items():
            if key not in names and key not in range(n_columns):
                raise ValueError(f"encoders names the column {key!r}, but X has {names[:20] or f'0..{n_columns - 1}'}")
            if not (isinstance(encoder, ColumnEncoder) or encoder == "drop"):
                raise TypeError(
                    f"encoders[{key!r}] is {encoder!r}, but it must be a ScalarEncoder, a CategoryEncoder, "
                    "a DateEncoder or 'drop'"
                )
        return super()._fit_fields(table)

    def _encoder_for(self, table: Table, index: int) -> ColumnEncoder | None:
        chosen = self.encoders or {}
        encoder = chosen.get(table.names[index] if table.names else index, chosen.get(index, self))
        return encoder if isinstance(encoder, ColumnEncoder) else None
