import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from sdrml import FlyHash, MLPClassifier
from sdrml.optim import SGD, DivergenceError


def test_raw_pixels_train_well(mnist):
    model = MLPClassifier().fit(*mnist[:2])
    assert model.score(*mnist[2:]) > 0.98
    assert len(model.history_["loss"]) == 10 and model.history_["accuracy"][-1] > 0.99
    assert [w.shape for w in model.coefs_] == [(784, 200), (200, 100), (100, 10)]


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer, datasets.load_iris])
def test_small_tables_of_any_scale_train_well(load):
    assert cross_val_score(MLPClassifier(), *load(return_X_y=True)).mean() > 0.93


@pytest.mark.parametrize("hidden", [(), 7, (20, 20, 20)])
def test_codes_feed_any_depth(digits, hidden):
    X, y = digits
    model = make_pipeline(FlyHash(), MLPClassifier(hidden, SGD(0.03, 0.9))).fit(X[:1400], y[:1400])
    assert model.score(X[1400:], y[1400:]) > 0.9


def test_early_stopping_restores_the_best_weights(rng):
    X, y = rng.standard_normal((400, 20)), rng.integers(0, 2, 400)
    options = {"schedule": "constant", "validation_fraction": 0.25, "patience": 3}
    model = MLPClassifier(epochs=100, **options).fit(X, y)
    scores = model.history_["validation_accuracy"]
    assert len(scores) == model.best_epoch_ + 3 and scores[model.best_epoch_ - 1] == max(scores)
    stopped_there = MLPClassifier(epochs=model.best_epoch_, **options).fit(X, y)
    np.testing.assert_array_equal(model.predict_proba(X), stopped_there.predict_proba(X))


@pytest.mark.parametrize("rate", [50, 1e6, 1e30])
def test_divergence_is_an_error_with_a_remedy(digits, rate):
    model = MLPClassifier(optimizer="sgd", learning_rate=rate)
    with pytest.raises(DivergenceError, match="learning_rate below"):
        model.fit(*digits)
    assert not hasattr(model, "classes_")


def test_an_offset_column_beside_one_hot_columns(rng):
    X = np.c_[np.eye(8)[rng.integers(8, size=2000)], rng.integers(2000, 2025, 2000)]
    assert MLPClassifier().fit(X, X[:, -1] > 2012).score(X, X[:, -1] > 2012) > 0.98


def test_learning_row_by_row_from_the_first(rng):
    X, y = datasets.load_wine(return_X_y=True)
    model = MLPClassifier()
    for i in rng.permutation(np.tile(np.arange(len(y)), 2)):
        model.partial_fit(X[[i]], y[[i]])
    assert model.score(X, y) > 0.95
