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
