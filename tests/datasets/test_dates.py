import csv

import pytest

from sdrml.datasets import open_table
from sdrml.datasets.cells import Column
from sdrml.datasets.dates import DateReader, holds_dates


@pytest.fixture
def read(tmp_path):
    def dates_of(*cells, **settings):
        with open(tmp_path / "dates.csv", "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("when", "n"), *((cell, 1) for cell in cells)])
        with open_table(tmp_path / "dates.csv", header=True) as table:
            return DateReader(table.columns[0], **settings).read(next(table.batches())).astype(str).tolist()

    return dates_of


SPELLINGS = """
2024-01-31 18:30:00 | 2024-01-31T18:30 | 2024-01-31T18:30:00.123456789 | 2024-01-31T18:30:00Z | 2024-01-31 18:30:00,250
2024-01-31T18:30:00+05:30 | 2024-01-31 18:30:00-08 | 2024-01-31 18:30:00 UTC | 2024-01-31 18:30:00 +0100 CET
2024/01/31 18:30 | 2024.1.31 18:30 | 31/01/2024 18:30 | 31.01.2024 18:30:00 | 31-01-2024 18:30
1/31/2024 6:30 PM | 1/31/24 6:30pm | 1/31/2024, 6:30:00\u202fPM | Jan 31, 2024 6:30 p.m. | January 31st, 2024 at 18:30
31 Jan 2024 18:30 | 31-JAN-24 18:30 | 2024-Jan-31 18:30 | Wed, 31 Jan 2024 18:30:00 GMT | 31/Jan/2024:18:30:00 +0000
Wed Jan 31 18:30:00 UTC 2024 | Wed Jan 31 18:30:00 2024 | 20240131T183000Z | 20240131183000 | 202401311830
1706725800 | 1706725800.5 | 1706725800000 | 1706725800000000 | 1706725800000000000 | 1.7067258e9
Wed Jan 31 2024 18:30:00 GMT+0100 (Central European Standard Time) | 2024-01-31T18:30:00+01:00[Europe/Paris]
Jan 31, 2024 @ 18:30:00.000 | 2024-01-31 18:30:00:123 | 1706725800,5
"""


@pytest.mark.parametrize("cell", SPELLINGS.strip().replace("\n", " | ").split(" | "))
def test_a_spelling(cell, read):
    assert read(cell, "", "NA") == ["2024-01-31T18:30:00", "NaT", "NaT"]


def test_dates_alone_and_the_hours_of_twelve(read):
    assert set(read("2024-01-31", "20240131", "31 January 2024", "1/31/2024 12:00 AM")) == {"2024-01-31T00:00:00"}
    assert read("1/31/2024 12:05 PM") == ["2024-01-31T12:05:00"]


def test_the_order_of_day_and_month(read):
    assert read("01/02/2024", "13/02/2024")[0] == read("01/02/2024", day_first=True)[0] == "2024-02-01T00:00:00"
    assert read("01/02/2024", "01/13/2024")[0] == read("01/02/2024", day_first=False)[0] == "2024-01-02T00:00:00"
    assert read("02/02/2024") == ["2024-02-02T00:00:00"]
    with pytest.raises(ValueError, match=r"line 3: .* '01/02/2024', which is ambiguous"):
        read("01/01/2024", "01/02/2024")
    with pytest.raises(ValueError, match=r"line 3: .* '01/13/2024', but its dates are read with the day first"):
        read("13/01/2024", "01/13/2024")


def test_instants_are_read_on_the_clock_of_a_zone(read):
    cells = "2024-07-01T10:00Z", "2024-07-01 03:00-07:00", "1719828000", "2024-07-01 12:00"
    assert set(read(*cells, timezone="Europe/Paris")) == {"2024-07-01T12:00:00"}


@pytest.mark.parametrize(
    "cell", ["soon", "2024-02-30", "13/13/2024", "2024-01-31 25:00", "1/31/2024 13:00 PM", "18:30", "1e99"]
)
def test_what_is_no_date_is_named(cell, read):
    with pytest.raises(ValueError, match=f"line 3: column 1 .when. has '{cell}', which is not a date"):
        read("2024-01-31", cell)


def test_a_month_starts_on_its_first_day(read):
    assert read("2024-01", "2024-02") == ["2024-01-01T00:00:00", "2024-02-01T00:00:00"]


@pytest.mark.parametrize("cell", ["45322", "45322.75", "45322,75"])
def test_a_spreadsheet_s_days_are_not_taken_for_seconds(cell, read):
    with pytest.raises(ValueError, match=r"line 2: .* a spreadsheet's days"):
        read(cell)
    assert read("0", cell)[1] == read(cell, is_continued=True)[0] == "1970-01-01T12:35:22"


@pytest.mark.parametrize("cell", ["24/01/31", "24-01-31 18:30", "31.01.24", "05/05/24"])
def test_a_short_year_may_come_first(cell, read):
    with pytest.raises(ValueError, match=r"line 2: .* the year may come first or last"):
        read(cell)


def test_a_short_year_comes_last_once_the_order_is_known(read):
    assert read("31.01.24", day_first=True) == read("1/31/24") == ["2024-01-31T00:00:00"]
    assert read("01/02/24", "01/13/24") == ["2024-01-02T00:00:00", "2024-01-13T00:00:00"]


@pytest.mark.parametrize(
    "cell",
    ["2024013118", "2024", "202401", "240131", "2401311830", "31012024", "1312024", "2024031", "20240131183000250"],
)
def test_the_digits_of_a_date_are_not_taken_for_seconds(cell, read):
    with pytest.raises(ValueError, match=rf"line 2: .* '{cell}', which is ambiguous: it may count seconds"):
        read(cell, "")


def test_seconds_may_look_like_a_date_by_chance(read):
    assert read("2024013118", "2024013178")[0] == read("2024013118", is_continued=True)[0] == "2034-02-20T01:51:58"


def test_a_column_of_dates_is_told_from_other_text():
    assert all(holds_dates(Column(0, None, [cell, ""])) for cell in ("1/2/2024 6:30 PM", "31 Jan 2024", "2024-01-31"))
    assert not any(holds_dates(Column(0, None, [cell])) for cell in ("web-1", "10.0.0.1", "18:30", "12", "may"))
