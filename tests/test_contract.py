"""What every saved object and every estimator must do."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from kinds import ESTIMATORS, KINDS, table
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import check_estimator

import sdrml

each_kind = pytest.mark.parametrize("kind", KINDS)
each_estimator = pytest.mark.parametrize("kind", ESTIMATORS)
CLASSIFIERS = [kind for kind in ESTIMATORS if is_classifier(KINDS[kind].make())]
# To these a weight of 2 is one larger step, or one louder neighbour: close to a repeated row, but not equal to it.
INEXACT_WEIGHTS = {"MLPClassifier", "MLPRegressor", "MemoryClassifier", "Perceptron", "RankNet", "SDRClassifier"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [name for name in sdrml.__all__ if hasattr(getattr(sdrml, name), "get_params")])
def test_scikit_learn_checks(kind):
    inexact = {f"check_sample_weight_equivalence_on_{form}_data": "see test_weights.py" for form in ("dense", "sparse")}
    check_estimator(getattr(sdrml, kind)(), expected_failed_checks=inexact if kind in INEXACT_WEIGHTS else None)


@each_kind
@pytest.mark.parametrize("way", ["save", "pickle", "joblib", "deepcopy"])
def test_a_copy_answers_alike_and_goes_on_learning(kind, way, tmp_path):
    original, path = KINDS[kind].example(), tmp_path / "file"
    if way == "save":
        sdrml.save(original, path)
        restored = sdrml.load(path)
    elif way == "joblib":
        restored = joblib.load(joblib.dump(original, path)[0])
    else:
        restored = pickle.loads(pickle.dumps(original, 5)) if way == "pickle" else copy.deepcopy(original)
    np.testing.assert_array_equal(KINDS[kind].answer(restored), KINDS[kind].answer(original))
    np.testing.assert_array_equal(*(KINDS[kind].answer_after_more(each) for each in (restored, original)))


@each_kind
def test_a_mapped_file_answers_alike_and_is_read_only(kind, tmp_path):
    original = KINDS[kind].example()
    sdrml.save(original, tmp_path / "file")
    mapped = sdrml.load(tmp_path / "file", mmap=True)
    np.testing.assert_array_equal(KINDS[kind].answer(mapped), KINDS[kind].answer(original))
    with pytest.raises(ValueError, match="read-only"):
        KINDS[kind].learn(mapped, *table(1), more=True)
    np.testing.assert_array_equal(KINDS[kind].answer(pickle.loads(pickle.dumps(mapped))), KINDS[kind].answer(original))


@each_estimator
def test_every_form_of_input_and_thread_count_gives_one_result(kind):
    X, y = table(0)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    expected = KINDS[kind].answer(KINDS[kind].learn(KINDS[kind].make().set_params(n_threads=1), X, y))
    frozen = X.astype("f")
    frozen.flags.writeable = False
    for form in (frozen, X.astype("d", "F"), X.tolist(), sparse.coo_matrix(X), pd.DataFrame(X)):
        np.testing.assert_allclose(
            KINDS[kind].answer(KINDS[kind].learn(KINDS[kind].make().set_params(n_threads=3), form, y)),
            expected,
            atol=1e-4,
        )
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@each_estimator
@pytest.mark.parametrize("more", [False, True])
def test_a_refused_call_changes_nothing(kind, more):
    X, y = table(0)
    model = KINDS[kind].learn(KINDS[kind].make(), X, y)
    expected, bad = KINDS[kind].answer(model), X.astype(float)
    bad[7, 2] = np.nan
    for data, message in [(bad, r"X\[7, 2\] is NaN"), (X[:0], "0 sample"), (np.nan_to_num(bad, nan=1e300), "float32")]:
        with pytest.raises(ValueError, match=message):
            KINDS[kind].learn(model, data, y[: len(data)], more)
    np.testing.assert_array_equal(KINDS[kind].answer(model), expected)
    np.testing.assert_array_equal(
        KINDS[kind].answer(KINDS[kind].learn(model, X, y)), KINDS[kind].answer(KINDS[kind].learn(clone(model), X, y))
    )


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_text_labels_may_arrive_at_any_time(kind, digits):
    X, y = (
        digits[0] > 7,
        np.array(["zero", "1", "two", "drei", "4", "5", "six", "7", "eight", "a much longer nine"])[digits[1]],
    )
    model = KINDS[kind].make().partial_fit(X[digits[1] < 3], y[digits[1] < 3])
    with pytest.raises(ValueError, match="mix text and numbers"):
        model.partial_fit(X[:2], [1, 2])
    for _ in range(8):
        model.partial_fit(X[:1500], y[:1500])
    assert model.classes_.tolist() == sorted(set(y)) and model.score(X[1500:], y[1500:]) > 0.8


@pytest.mark.parametrize(
    "y",
    [
        pd.Series([2**60, 2**60 + 1], dtype="Int64"),
        pd.Series([True, False], dtype="boolean"),
        np.array([3, 4], object),
        [b"a", b"b"],
    ],
)
def test_labels_come_back_exactly(y):
    assert sdrml.NaiveBayes().fit(np.eye(2), y).predict(np.eye(2)).tolist() == list(y)
    with pytest.raises(ValueError, match="none missing"):
        sdrml.NaiveBayes().fit(np.eye(2), ["a", np.nan])
