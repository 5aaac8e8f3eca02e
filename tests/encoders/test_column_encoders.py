"""ScalarEncoder, CategoryEncoder, DateEncoder and RecordEncoder, on tables as users have them."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from sdrml import CategoryEncoder, DateEncoder, RecordEncoder, ScalarEncoder, overlap, overlap_matrix


def n_distinct(codes):
    return len(np.unique(codes, axis=0))


def test_overlap_falls_evenly_with_distance():
    codes = ScalarEncoder().fit([[0], [40]]).encode(np.arange(41))
    assert_array_equal(overlap_matrix(codes), np.maximum(8 - abs(np.subtract.outer(range(41), range(41))), 0))


def test_a_period_joins_the_ends():
    encoder = ScalarEncoder(period=56).fit([[0]])
    assert overlap(encoder.encode(0), encoder.encode([56, -112, 55, 1, 52, 28])).tolist() == [8, 8, 7, 7, 4, 0]


def test_far_and_missing_values_have_codes_of_their_own():
    encoder, values = ScalarEncoder().fit([[0], [100]]), [-1e6, -1000, -100, -10, 0, 100, 110, 150, 200, 1e3, 1e4, 1e6]
    codes = encoder.encode(values)
    assert n_distinct(codes) == len(values) and (np.diff(codes.sum(axis=1)) > 0).all()
    missing = encoder.encode([None, np.nan, pd.NA, ""])
    assert n_distinct(missing) == 1 and not overlap(missing[0], encoder.encode([*values, np.inf, -np.inf])).any()
    assert_array_equal(encoder.encode(np.ma.masked_equal([[5]], 5)), missing[:1])


@pytest.mark.parametrize(
    "values, expected",
    [
        ([*range(101), 99_999, np.nan, -np.inf], [0, 100]),
        ([0] * 9900 + [*range(1, 101), 1e9], [0, 100]),
        ([0] * 999 + [1], [0, 1]),
        ([1.7e15, 1.7e15 + 40], [1.7e15, 1.7e15 + 40]),
        ([5, 5], [0, 10]),
        ([np.nan], [0, 1]),
        ([-1e308, 1e308], [-5e299, 5e299]),
    ],
)
def test_the_range_is_that_of_the_inliers(values, expected):
    assert ScalarEncoder().fit(np.array(values)[:, None]).ranges_.tolist() == [expected]


@pytest.mark.parametrize("n_copies", [1, 20])
def test_a_category_has_one_code_whatever_its_type(n_copies):
    encoder = CategoryEncoder().fit([["a"]])
    expected = encoder.encode(["3", "0.5", None] * n_copies)
    for values in [3, Decimal("0.5"), ""], [b"3", 0.5, pd.NaT], [np.int8(3), np.float32(0.5), np.nan]:
        assert_array_equal(encoder.encode(values * n_copies), expected)
    numbers = [3, 0.5, None] * n_copies
    chunks = pa.chunked_array(
        [pa.array(numbers[:2]).dictionary_encode(), pa.array(numbers[2:], "f8").dictionary_encode()]
    )
    for column in (
        np.array(numbers, float),
        pd.Series(numbers, dtype="category"),
        pd.Series(numbers, dtype="Float64"),
        chunks,
    ):
        assert_array_equal(encoder.encode(column), expected)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
@pytest.mark.parametrize("sdr_len", [8, 3])
def test_arrow_texts_have_the_codes_of_single_values(kind, sdr_len, rng):
    """The texts differ only in their size or in one byte, on both sides of the sixteen that are compared first."""
    texts = [None, "NA", " 3.0", "K\u00f6ln", "Ko\u0308ln", "x" * 5000, *("\0" * size for size in range(20))]
    texts += ["a" * place + "b" + "a" * (size - place) for size in range(34) for place in range(size + 1)]
    encoder = CategoryEncoder(4096, sdr_len).fit([["a"]])
    expected = np.vstack([encoder.encode([text]) for text in texts])
    for n_rows, n_texts in (40, 30), (5000, len(texts)), (100, len(texts)):  # later calls meet known texts
        rows = rng.integers(n_texts, size=n_rows)
        column = pa.array([texts[row] for row in rows], kind)
        for form in column, pa.chunked_array([column[:7], column[7:7], column[7:]]), column.dictionary_encode():
            assert_array_equal(encoder.encode(form), expected[rows])


def test_a_category_encoder_keeps_few_texts_and_serves_several_threads(monkeypatch):
    columns = [pa.array([f"{row % 700 * step}" for row in range(20_000)]) for step in range(1, 9)]
    expected = [CategoryEncoder(1024).fit([["a"]]).encode(column.to_pylist()) for column in columns]
    encoder = CategoryEncoder(1024).fit([["a"]])
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(encoder.encode, columns * 3)), expected * 3)
    monkeypatch.setattr("sdrml.encoders.category_hashes.MOST_KEPT_BYTES", 1000)
    assert_array_equal(encoder.encode(columns[0]), expected[0])
    assert not encoder._fields[0].hasher._kept


def test_a_file_s_spellings_are_the_same_categories():
    encoder = CategoryEncoder().fit([["a"]])
    assert_array_equal(encoder.encode(["TRUE", "false", "3.00", " e\u0301 "]), encoder.encode([True, False, 3, "\xe9"]))
    assert n_distinct(encoder.encode(["007", "7", "a", "A"])) == 4


def test_categories_share_few_bits_even_if_unseen():
    words = [f"word {i}" for i in range(1000)]
    encoder = CategoryEncoder().fit({"word": words[:200]})
    shared = overlap_matrix(encoder.encode(words))[np.triu_indices(1000, 1)]
    assert encoder.sdr_size_ == 800 and shared.max() <= 4 and shared.mean() == pytest.approx(64 / 800, rel=0.05)


def test_every_form_of_a_time_has_one_code():
    texts, encoder = ["2024-03-31 18:30:05", "1969-12-31 00:00:00", None], DateEncoder().fit([[0]])
    series = pd.Series(pd.to_datetime(texts))
    forms = [series, series.tolist(), np.array(texts, "M8[ns]"), np.array(texts, ">M8[s]"), pa.array(texts)]
    forms += [series.dt.tz_localize("Asia/Kolkata"), series.dt.tz_localize("-03:30"), [1711909805.9, -86400, None]]
    for form in [*forms, np.array(forms[-1], float), ["2024-03-31T18:30:05+02:00", date(1969, 12, 31), ""]]:
        assert_array_equal(encoder.encode(form), encoder.encode(texts))
    assert_array_equal(encoder.encode(pa.array([date(2024, 2, 29)])), encoder.encode(np.array(["2024-02-29"], "M8[D]")))


def test_a_time_zone_reads_instants_on_its_clock():
    encoder = DateEncoder(timezone="Europe/Paris").fit([[0]])
    times = np.array(["2024-01-15 11:00", "2024-07-15 10:00", "9999-07-15 10:00", None], "M8[us]")
    instants = pd.Series(times).dt.tz_localize("UTC")
    expected = encoder.encode(["2024-01-15 12:00", "2024-07-15 12:00", "9999-07-15 12:00", None])
    seconds = (instants - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    for form in instants, instants.dt.tz_convert("Etc/GMT-9"), instants.tolist(), seconds:
        assert_array_equal(encoder.encode(form), expected)
    assert_array_equal(encoder.encode(instants[3:]), expected[3:])


@pytest.mark.parametrize(
    "part, others, expected",
    [
        ("time_of_day", ["2020-05-05 23:50", "2024-01-01 00:00", "2023-12-31 12:00"], [8, 7, 0]),
        ("day_of_week", ["2024-06-02 01:00", "2024-01-01 00:00"], [8, 0]),
        ("season", ["1999-12-30", "2024-01-04", "2024-07-01"], [8, 7, 0]),
    ],
)
def test_each_part_of_a_time_is_a_circle(part, others, expected):
    encoder = DateEncoder(parts=part).fit([[0]])
    assert overlap(encoder.encode("2023-12-31 23:50"), encoder.encode(others)).tolist() == expected


RECORDS = {
    "price": [1.5, None, 7.0],
    "count": [1, 2, None],
    "city": ["Oslo", None, "Lima"],
    "open": [True, False, None],
    "when": [datetime(2024, 1, 1, 9), None, datetime(2024, 6, 1, 21)],
    "day": ["2024-01-31", "2024-02-01", None],
    "wait": [timedelta(hours=1), timedelta(days=1), None],
}


class OtherFrame:
    """A data frame of some other library, which has only the Arrow interface."""

    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(RECORDS).__arrow_c_stream__(requested_schema)


def test_every_kind_of_table_gives_the_same_records():
    frame, table = pd.DataFrame(RECORDS, index=[7, 3, 5]), pa.table(RECORDS)
    encoder = RecordEncoder().fit(RECORDS)
    assert encoder.kinds_ == ["numbers", "numbers", "categories", "categories", "times", "times", "numbers"]
    dates = DateEncoder(parts=["time_of_day", "day_of_week", "season", "trend"])
    parts = [
        each.fit({name: RECORDS[name]}).transform({name: RECORDS[name]}).toarray()
        for name, each in [("price", ScalarEncoder()), ("city", CategoryEncoder()), ("when", dates)]
    ]
    for part, bits in zip(parts, encoder.bit_ranges_[::2], strict=False):
        assert_array_equal(encoder.transform(RECORDS).toarray()[:, bits], part)
    rows = [list(row.values()) for row in table.to_pylist()]
    for form in frame, frame.convert_dtypes(), table, table.to_batches()[0], OtherFrame(), table.to_pylist(), rows:
        assert_array_equal(RecordEncoder().fit(form).encode(form), encoder.encode(RECORDS))
    assert_array_equal(encoder.encode(frame.iloc[:, ::-1].assign(more=1)), encoder.encode(RECORDS))
    assert_array_equal(encoder.encode(table.to_pylist()[1]), encoder.encode(RECORDS)[1:2])
    assert_array_equal(encoder.encode(frame.iloc[1]), encoder.encode(RECORDS)[1:2])
    assert encoder.encode(frame[:0]).shape == (0, encoder.sdr_len_)


def test_a_column_may_be_given_its_encoder_or_left_out():
    frame = pd.DataFrame({"zip": [10115, 10117], "id": [1, 2], "mixed": [1, "one"], "grade": pd.Categorical([1, 2])})
    encoder = RecordEncoder(encoders={"zip": CategoryEncoder(32, 2), 1: "drop"}).fit(frame)
    assert encoder.kinds_ == ["categories", "drop", "categories", "categories"] and encoder.bit_ranges_[0] == range(32)
    assert_array_equal(encoder.encode(frame.drop(columns="id")), encoder.encode(frame))


def test_threads_give_the_same_codes(rng):
    table = {
        "a": rng.normal(size=10**5),
        "b": rng.integers(0, 10**9, 10**5).astype("M8[s]"),
        "c": rng.random(10**5) > 0.5,
    }
    assert_array_equal(*(RecordEncoder(n_threads=n).fit(table).encode(table) for n in (1, 3)))


@pytest.mark.parametrize(
    "encoder, X, message",
    [
        (ScalarEncoder(), {"a": [1, "two"]}, r"X\[1, 0\] \(column 'a'\) is 'two', but this column must hold numbers"),
        (ScalarEncoder(), {"a": np.array([5], "M8[ns]")}, "must hold numbers"),
        (ScalarEncoder(16, 8), {"a": [1]}, "at least 19"),
        (ScalarEncoder(value_range=(2, 1)), {"a": [1]}, "low end"),
        (ScalarEncoder(period=0), {"a": [1]}, "period=0"),
        (CategoryEncoder(), {"a": ["x"] * 20 + [[1]]}, r"X\[20, 0\] .* a category must be"),
        (CategoryEncoder(), {"a": ["x"] * 20 + [object()]}, r"X\[20, 0\] .* a category must be"),
        (DateEncoder(), {"a": ["2024-01-01", "01/02/2024"]}, r"X\[1, 0\] .* ISO 8601"),
        (DateEncoder(), {"a": np.array([1.7e9, 1.7e12])}, r"X\[1, 0\] .* years 1 to 9999"),
        (DateEncoder(timezone="Mars/Olympus"), {"a": [0]}, "no time zone"),
        (DateEncoder(parts=["hour"]), {"a": [0]}, "time_of_day"),
        (RecordEncoder(encoders={"b": "drop"}), {"a": [0]}, "names the column 'b'"),
        (RecordEncoder(), {"a": [0], "b": [1, 2]}, "column 'b' must be a flat list of 1"),
        (RecordEncoder(), pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column named 'a'"),
    ],
)
def test_bad_input_is_named(encoder, X, message):
    with pytest.raises(ValueError, match=message):
        encoder.fit_transform(X)


def test_a_refused_fit_changes_nothing():
    encoder = ScalarEncoder().fit({"a": [0, 10]})
    with pytest.raises(ValueError, match="must hold numbers"):
        encoder.fit({"b": [0], "c": ["x"]})
    with pytest.raises(ValueError, match="no column 'a'"):
        encoder.encode({"b": [1]})
    assert encoder.ranges_.tolist() == [[0, 10]]


@pytest.mark.parametrize(
    "messy, clean",
    [
        (["3.5", " 4", "?", "NA"], [3.5, 4, None, None]),
        ([1, 2, "n/a"], [1, 2, None]),
        ([str(number) for number in range(30)], list(range(30))),
        (np.ma.masked_equal([1, 2, -999], -999), [1, 2, None]),
        (
            ["2024-01-31 08:00 UTC", " 2024-06-01t09:00z", "NULL"],
            [datetime(2024, 1, 31, 8), datetime(2024, 6, 1, 9), None],
        ),
        (["a", "NULL", "NA"], ["a", None, None]),
        (pd.cut(pd.Series([1, 3]), [0, 2, 4]), ["(0, 2]", "(2, 4]"]),
        (pd.Series([1, "a"], dtype="category"), ["1", "a"]),
    ],
)
def test_a_messy_column_gives_the_codes_of_a_clean_one(messy, clean):
    messy, clean = {"c": messy}, {"c": clean}
    assert_array_equal(RecordEncoder().fit(messy).encode(messy), RecordEncoder().fit(clean).encode(clean))


def test_digits_that_name_things_are_categories():
    table = {"zip": [f"0{number}" for number in range(1000, 1030)], "class": ["1", "2", "3"] * 10}
    assert RecordEncoder().fit(table).kinds_ == ["categories", "categories"]


def test_a_time_is_one_category_in_every_unit():
    days, encoder = np.array(["2020-01-01"], "M8[s]"), CategoryEncoder().fit([["a"]])
    assert_array_equal(encoder.encode(days), encoder.encode(days.astype("M8[ns]")))


def test_digits_are_seconds_unless_they_spell_dates():
    encoder = DateEncoder().fit([["20240131"]])
    assert_array_equal(encoder.encode(["1706688000"]), encoder.encode([1706688000]))
    with pytest.raises(ValueError, match="give dates as text"):
        encoder.fit([[20240131], [20240731], [None]])


def test_the_trend_runs_on_the_local_clock():
    times = pd.Series(pd.date_range("2024-03-30 12:00", periods=41, freq="h", tz="Europe/Paris"))
    encoder = DateEncoder(parts="trend").fit(times)
    assert n_distinct(encoder.encode(times)) >= 40
    assert_array_equal(encoder.encode(times), encoder.encode(times.astype(str)))
    with pytest.raises(ValueError, match="must come last"):
        DateEncoder(parts=["trend", "season"]).fit(times)


@pytest.mark.parametrize("share", [0.01, 0.1, 0.7])
@pytest.mark.parametrize("code", [-9999, 9999])
def test_a_code_for_missing_does_not_stretch_the_range(share, code):
    values = np.linspace(0, 40, 1000)
    values[1 : int(1000 * share)] = code
    low, high = ScalarEncoder().fit(values[:, None]).ranges_[0]
    assert 0 <= low < 29 and high == 40


def test_a_column_too_long_for_the_caches_gets_the_codes_of_its_parts(rng):
    values = rng.normal(size=(600_003, 1))
    values[::1000] = np.nan
    encoder = ScalarEncoder(value_range=(-2, 2), n_threads=1).fit(values)
    parts = [encoder.encode(part) for part in np.array_split(values, 7)]
    np.testing.assert_array_equal(encoder.encode(values), np.vstack(parts))
