import copy

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sdrml import TablePreparer


def test_blanks_categories_and_vectors():
    frame = pd.DataFrame({"v": [[1, 2], [3, 4], [5, 6]], "port": ["S ", None, "S"], "age": [1, np.nan, 5]})
    preparer = TablePreparer(scale=False).fit(frame)
    assert preparer.get_feature_names_out().tolist() == ["age", "port=", "port=S", "v[0]", "v[1]"]
    assert preparer.transform(frame).tolist() == [[1, 0, 1, 1, 2], [3, 1, 0, 3, 4], [5, 0, 1, 5, 6]]
    later = pa.table({"age": [None], "extra": [0], "port": ["unseen"], "v": [[7, 8]]})
    assert preparer.transform(later).tolist() == [[3, 0, 0, 7, 8]]


def test_units_and_an_outlier_do_not_decide_the_scale(rng):
    X = rng.normal([0, 5e4, 1], [1e-4, 1e4, 1], (2000, 3))
    X[0, 2] = 9999
    prepared = TablePreparer().fit_transform(X)[1:]
    np.testing.assert_allclose([prepared.mean(0), prepared.std(0)], [[0] * 3, [1] * 3], atol=0.1)


def test_slips_of_spelling_are_one_category_but_two_common_spellings_are_two():
    preparer = TablePreparer().fit(pa.table({"c": ["K\u00f6ln", "a", "A", "1"] * 9 + ["k\u00f6ln."]}))
    assert preparer.categories_ == [["1", "A", "K\u00f6ln", "a"]]
    later = pa.table({"c": ["1.0", "A", "Ko\u0308ln", "a", "new"]})
    assert preparer.transform(later).tolist() == np.eye(5, 4).tolist() and preparer.count_unknown(later) == 1


def test_rare_categories_get_no_column():
    frame = pd.DataFrame({"ticket": ["a"] * 9 + ["b"] * 5 + [f"t{i}" for i in range(50)]})
    assert TablePreparer().fit(frame).categories_ == [["a", "b"]]
    assert TablePreparer(max_categories=1).fit(frame).categories_ == [["a"]]


@pytest.mark.parametrize(
    ("later", "message"),
    [
        ({"b": [1], "v": [[1, 2]]}, r"has no column 'a'"),
        ({"a": [1, np.inf], "v": [[1, 2]] * 2}, r"X\[1, 0\] is inf"),
        ({"a": [1], "v": [[1]]}, "length 1"),
    ],
)
def test_a_table_that_does_not_fit(later, message):
    preparer = TablePreparer().fit(pa.table({"a": [1, 2], "v": [[1, 2], [3, 4]]}))
    with pytest.raises(ValueError, match=message):
        preparer.transform(pa.table(later))


def test_words_among_numbers_are_categories():
    assert TablePreparer().fit({"size": [1, "large", None]}).categories_ == [["", "1", "large"]]


def test_text_where_fit_had_numbers_names_the_column():
    preparer = TablePreparer().fit({"age": [30, 40], "price": [1.5, 2.5]})
    with pytest.raises(ValueError, match=r"column 'price' of X must hold plain numbers.*\$14"):
        preparer.transform({"age": [30], "price": ["$14.45"]})


def date_columns(times):
    """The columns that are derived from dates, by name."""
    preparer = TablePreparer().fit({"t": times})
    names = [name.removeprefix("t.") for name in preparer.get_feature_names_out()]
    return pd.DataFrame(preparer.transform({"t": times}), columns=names).drop(columns="t")


@pytest.mark.parametrize("zone", [None, "America/New_York", "+05:30"])
def test_the_parts_of_a_date_follow_its_own_clock(zone):
    times = pd.Series(pd.date_range("1969-06-01", periods=900, freq="17h", tz=zone))
    columns, hours = date_columns(times), times.dt.hour
    assert columns.filter(like="weekday").idxmax(axis=1).tolist() == ("weekday=" + times.dt.day_name()).tolist()
    np.testing.assert_allclose(columns["sin_24h"], np.sin(2 * np.pi * hours / 24) / 2**0.5, atol=1e-3)
    np.testing.assert_allclose(columns["cos_12h"], np.cos(2 * np.pi * hours / 12) / 2**0.5, atol=1e-3)
    np.testing.assert_allclose(columns["cos_year"], np.cos(2 * np.pi * times.dt.day_of_year / 365.25), atol=0.05)


@pytest.mark.parametrize(
    "step, n_rows, expected",
    [
        ("min", 100, []),
        ("h", 40, ["sin_24h"]),
        ("D", 30, ["weekday=Monday"]),
        ("7D", 60, ["sin_year"]),
        ("YS", 30, ["weekday=Monday"]),
        ("31h", 300, ["sin_24h", "weekday=Monday", "sin_year"]),
    ],
)
def test_only_the_parts_that_vary_are_added(step, n_rows, expected):
    columns = date_columns(pd.Series(pd.date_range("2020-01-01", periods=n_rows, freq=step)))
    assert [name for name in ("sin_24h", "weekday=Monday", "sin_year") if name in columns] == expected


def test_every_form_of_a_date_has_the_same_parts_and_a_blank_has_none():
    days = pd.Series(pd.date_range("2020-01-01", periods=300)).mask(np.arange(300) == 4)
    expected = date_columns(days)
    assert not expected.loc[4].any() and expected.drop(4).any(axis=1).all()
    for form in days.astype("M8[ns]"), pa.array(days).cast(pa.date32()), days.dt.strftime("%Y-%m-%d"):
        assert date_columns(form).equals(expected)
    assert date_columns(days.dropna().astype("M8[ms]").astype(np.int64)).shape[1] == 0


def test_the_parts_of_a_date_are_saved_and_older_files_have_none():
    table = {"n": np.arange(500), "t": pd.Series(pd.date_range("2020-01-01", periods=500, freq="19h", tz="Asia/Tokyo"))}
    preparer = TablePreparer().fit(table)
    prepared = preparer.transform(table)
    assert prepared.shape == (500, 15) and np.array_equal(copy.deepcopy(preparer).transform(table), prepared)
    record = preparer.__getstate__()
    del record["state"]["fitted"]["dates"]
    older = TablePreparer.__new__(TablePreparer)
    older.__setstate__(record)
    assert np.array_equal(older.transform(table), prepared[:, :2])


@pytest.mark.parametrize("as_target", [lambda x: x > 0.5, lambda x: np.where(x > 0.5, "yes", "no"), lambda x: 1e9 * x])
def test_a_small_table_gets_only_the_parts_that_its_target_depends_on(rng, as_target):
    times = pd.Series(pd.to_datetime(rng.integers(1.5e9, 1.6e9, 300), unit="s"))
    noise, is_weekend = rng.normal(0, 0.5, 300), (times.dt.day_of_week >= 5).to_numpy()
    table = pd.DataFrame({"t": times})
    assert TablePreparer().fit_transform(table, as_target(noise)).shape[1] == 1
    names = TablePreparer().fit(table, as_target(noise + is_weekend)).get_feature_names_out()
    assert len(names) == 8 and all("weekday" in name for name in names[1:])
