"""SDRRegressor learns numbers, from tables and from codes, at once and on line."""

import pickle

import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline

from sdrml import RecordEncoder, ScalarEncoder, SDRRegressor, random_codes

X, y = make_friedman1(60_000, n_features=5, noise=1, random_state=0)
TRAIN, TEST = slice(50_000), slice(50_000, None)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_one_pass_learns_friedman_1(method):
    assert getattr(SDRRegressor(), method)(X[TRAIN], y[TRAIN]).score(X[TEST], y[TEST]) > 0.95


def test_units_offsets_outliers_and_sorted_rows_do_no_harm():
    odd_X, odd_y, order = X * [1e-9, 1, 1e9, 1, 1] + [0, 1e9, 0, 0, 0], y * 1e-3 + 1e9, np.argsort(y[TRAIN])
    odd_X[7, 3] = 9999
    assert SDRRegressor().fit(odd_X[order], odd_y[order]).score(odd_X[TEST], odd_y[TEST]) > 0.95


def test_a_table_its_bits_and_their_positions_give_one_model():
    encoder, expected = ScalarEncoder().fit(X[:500]), SDRRegressor().fit(X[:500], y[:500]).predict(X[:500])
    bits = encoder.transform(X[:500])
    for sdr_size, form in (None, bits), (None, bits.toarray() > 0), (320, encoder.encode(X[:500])):
        np.testing.assert_array_equal(SDRRegressor(sdr_size=sdr_size).fit(form, y[:500]).predict(form), expected)


def test_a_stream_may_start_with_one_row_of_zeros():
    model = SDRRegressor().partial_fit(np.zeros((1, 5)), 5)
    for i in range(1500):
        model.partial_fit(X[i : i + 1], y[i])
        model = pickle.loads(pickle.dumps(model)) if i == 100 else model
    at_once = SDRRegressor().partial_fit(X[:1500], y[:1500])
    assert model.score(X[TEST], y[TEST]) > at_once.score(X[TEST], y[TEST]) - 0.02 > 0.7
    assert model.__getstate__()["state"]["fitted"]["first_rows"] is None


def test_a_mixed_table_s_interactions_are_learned(rng):
    size, kind = rng.random(3000), rng.choice(["up", "down"], 3000)
    table, target = {"size": size, "kind": kind}, np.where(kind == "up", size - 0.5, 0.5 - size)
    assert make_pipeline(RecordEncoder(), SDRRegressor()).fit(table, target).score(table, target) > 0.98


@pytest.mark.parametrize("n_targets", [300, 1560, 3120])
def test_it_holds_as_many_arbitrary_targets_as_it_has_pairs(n_targets, rng):
    codes, targets = random_codes(n_targets, 40, 6, rng), rng.normal(size=n_targets)
    model = SDRRegressor(epochs=300, sdr_size=40).fit(codes, targets)
    assert model.score(codes, targets) == pytest.approx(min(40 * 39 / 2 / n_targets, 1), abs=0.04)


def test_bad_input_is_named_and_changes_nothing():
    model = SDRRegressor().fit(np.eye(3), [1, 2, 3])
    expected = model.predict(np.eye(3))
    for rows, targets, message in [
        (np.eye(3) * [1, 0.5, 1], [1, 2, 3], r"X\[1, 1\] is 0.5"),
        (np.eye(3), [1, np.nan, 3], r"y\[1\] is NaN"),
        (np.eye(3), ["a", "b", "c"], "y must hold numbers"),
        (np.eye(3), [1, 2], "3 rows, but y has 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, targets)
    with pytest.raises(ValueError, match="put a FlyHash in front"):
        model.fit(np.full((2, 10_000), 0.5), [1, 2])
    np.testing.assert_array_equal(model.predict(np.eye(3)), expected)


def test_useless_columns_are_left_out():
    wide, targets = make_friedman1(2500, n_features=100, noise=1, random_state=0)
    model = pickle.loads(pickle.dumps(SDRRegressor().fit(wide[:2000], targets[:2000])))
    assert set(range(5)) <= set(model.columns_) and model.score(wide[2000:], targets[2000:]) > 0.92


def test_columns_that_matter_only_together_are_kept_behind_an_encoder(rng):
    table = rng.uniform(-1, 1, (2000, 20))
    targets = table[:, 3] * table[:, 17]
    model = make_pipeline(RecordEncoder(), SDRRegressor()).fit(table[:1500], targets[:1500])
    assert set(model[1].columns_ // 64) == {3, 17} and model.score(table[1500:], targets[1500:]) > 0.98


def test_many_weak_columns_all_stay(rng):
    table = rng.normal(size=(600, 60))
    assert SDRRegressor().fit(table, table.sum(axis=1)).columns_ is None


@pytest.mark.parametrize("n_flags", [2, 40])
def test_a_zero_says_as_much_as_a_one_among_flags(n_flags, rng):
    flags = rng.random((500, n_flags)) < 0.5
    targets = 10.0 * (flags[:, 0] ^ flags[:, 1])
    assert SDRRegressor().fit(flags, targets).score(flags, targets) > 0.99
