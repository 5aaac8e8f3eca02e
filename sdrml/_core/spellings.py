"""How programs write blanks and dates in a table. The reader, the preparer and the encoders must agree on it."""

from contextlib import suppress
from datetime import UTC, datetime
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


def as_datetime(text: str) -> datetime:
    """One time in ISO 8601 or its SQL form. Any other text raises a ValueError."""
    return datetime.fromisoformat(text.strip().upper().replace("UTC", "Z").replace(" Z", "Z"))


def as_timestamps(text: Any, zone: str | None = None) -> Any:
    """An Arrow array of times, all at once. None unless all have an offset, or with no `zone` unless none has."""
    import pyarrow as pa

    with suppress(pa.ArrowInvalid):
        return text.cast(pa.timestamp("us", zone))
    return None


def as_milliseconds(text: Any) -> Any:
    """An Arrow array of strings as milliseconds since 1970, the unit of pandas' JSON. Null where one is no date.

    A time with no zone is taken to be in UTC.
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    dates = pc.if_else(pc.match_substring_regex(text, DATE), pc.ascii_upper(text), None)
    times = as_timestamps(dates) or as_timestamps(dates, "UTC")
    if times is None:
        times = pa.array(map(_instant, dates.to_pylist()), pa.timestamp("us", "UTC"))
    return pc.divide(times.cast("int64").cast("float64", safe=False), 1000)


def _instant(text: str | None) -> datetime | None:
    with suppress(ValueError):  # such as the 30th of February
        time = as_datetime(text or "")
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None
