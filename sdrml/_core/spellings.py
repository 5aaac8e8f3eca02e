"""How programs write blanks and dates in a table. The reader and the preparer must agree on it."""

from typing import Any

# What databases, spreadsheets, pandas and R write for no value. The likeliest to mean nothing else come first.
NULL_MARKS = ("", "\\n", "null", "<na>", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "nan", "na")
MISSING = frozenset((*NULL_MARKS, "n/a", "none", "nat", "0000-00-00", "0000-00-00 00:00:00", "?", "-", "."))

# ISO 8601 and its SQL form, as a pattern for both Python and Arrow. 1/2/2020 is no date here: it has two readings.
DATE = (
    r"^(?P<day>[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01]))"
    r"(?:[Tt ](?P<hours>[0-9]{2}):(?P<minutes>[0-9]{2})(?::(?P<seconds>[0-9]{2}(?:\.[0-9]+)?))?"
    r" ?(?:[Zz]|UTC|utc|(?P<sign>[-+])(?P<zone_hours>[0-9]{2}):?(?P<zone_minutes>[0-9]{2})?)?)?$"
)


def as_milliseconds(text: Any) -> Any:
    """An Arrow array of strings as milliseconds since 1970, the unit of pandas' JSON. Null where one is no date.

    A time with no zone is taken to be in UTC.
    """
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    fields = pc.extract_regex(text, DATE)

    def number(name: str) -> np.ndarray:
        return np.asarray(pc.utf8_lpad(pc.struct_field(fields, name), 1, "0").cast("float64").to_numpy(False))

    days = pc.strptime(pc.struct_field(fields, "day"), "%Y-%m-%d", "ms", error_is_null=True)
    is_west = pc.equal(pc.struct_field(fields, "sign"), "-").fill_null(False).to_numpy(False)
    zone = np.where(is_west, -1, 1) * (60 * number("zone_hours") + number("zone_minutes"))
    seconds = 60 * (60 * number("hours") + number("minutes") - zone) + number("seconds")
    return pa.array(days.cast("int64").to_numpy(False) + 1000 * seconds, from_pandas=True)
