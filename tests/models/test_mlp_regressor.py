import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import cross_val_score

from sdrml import MLPRegressor
from sdrml.optim import DivergenceError


@pytest.fixture(scope="module")
def friedman():
    X, y = datasets.make_friedman1(4000, noise=0.5, random_state=0)
    return X[:3000], y[:3000], X[3000:], y[3000:]


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-9, 0), (1, 1e12)])
def test_targets_may_have_any_unit(friedman, unit, offset):
    X, y, X_test, y_test = friedman
    assert MLPRegressor().fit(X, y * unit + offset).score(X_test, y_test * unit + offset) > 0.97


def test_a_small_noisy_table_is_not_overfitted():
    assert cross_val_score(MLPRegressor(), *datasets.load_diabetes(return_X_y=True)).mean() > 0.42


@pytest.mark.parametrize("link", [np.asarray, np.log])
def test_a_target_may_follow_a_skewed_feature_or_its_logarithm(rng, link):
    X = rng.lognormal(0, 1, (2000, 4))
    y = link(X).sum(axis=1)
    assert MLPRegressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.98


def test_several_targets_and_a_constant_one(friedman):
    X, y = friedman[:2]
    model = MLPRegressor(32).fit(X, np.c_[y, -1e6 * y, np.full(len(y), 0.1)])
    first, second, constant = model.predict(X).T
    assert np.corrcoef(first, y)[0, 1] > 0.9 and np.corrcoef(second, -y)[0, 1] > 0.9 and (constant == 0.1).all()
    with pytest.raises(ValueError, match="learned 3"):
        model.partial_fit(X, y)


@pytest.mark.parametrize("batch_size", [1, 100])
def test_a_stream_learns_its_target_s_unit(friedman, batch_size):
    X, y, X_test, y_test = friedman
    model = MLPRegressor(64)
    for start in range(0, len(y), batch_size):
        model.partial_fit(X[start : start + batch_size], 1000 * y[start : start + batch_size])
    assert model.score(X_test, 1000 * y_test) > 0.7


def test_early_stopping_keeps_the_lowest_validation_loss(rng):
    model = MLPRegressor(epochs=100, validation_fraction=0.25, weight_decay=0).fit(
        rng.random((400, 20)), rng.random(400)
    )
    losses = model.history_["validation_loss"]
    assert len(losses) == model.best_epoch_ + 5 and losses[model.best_epoch_ - 1] == min(losses)


def test_bad_targets_and_divergence_are_errors(friedman):
    X, y = friedman[:2]
    for targets, message in [(np.r_[np.nan, y[1:]], "y contains NaN"), (y[1:], "2999 targets"), (y * 1e300, "float32")]:
        with pytest.raises(ValueError, match=message):
            MLPRegressor().fit(X, targets)
    with pytest.raises(DivergenceError):
        MLPRegressor(optimizer="sgd", learning_rate=5).fit(X, y)
    assert MLPRegressor(optimizer="sgd").fit(X, y).score(X, y) > 0.8
