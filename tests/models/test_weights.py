import numpy as np
import pytest
from sklearn.metrics import recall_score
from sklearn.naive_bayes import BernoulliNB

from sdrml import (
    MemoryClassifier,
    MLPClassifier,
    MLPRegressor,
    NaiveBayes,
    Perceptron,
    RankNet,
    SDRClassifier,
    metrics,
    optim,
)

CLASSIFIERS = [MLPClassifier, Perceptron, SDRClassifier, NaiveBayes, MemoryClassifier]
each_learner = pytest.mark.parametrize("make", [*CLASSIFIERS, MLPRegressor])
each_classifier = pytest.mark.parametrize("make", CLASSIFIERS)


@pytest.fixture
def data(rng):
    X = rng.standard_normal((600, 4))
    return X, (X[:, 0] > 0).astype(int)


def answers(model, X):
    name = next(name for name in ("predict_proba", "decision_function", "predict") if hasattr(model, name))
    return getattr(model, name)(X)


@each_learner
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_weight_of_zero_removes_a_row(data, make, method):
    X, y = data
    kept = np.arange(600) % 3 > 0
    weighted = getattr(make(), method)(np.where(kept[:, None], X, 500), y, sample_weight=kept)
    np.testing.assert_array_equal(answers(weighted, X), answers(getattr(make(), method)(X[kept], y[kept]), X))


@each_learner
@pytest.mark.parametrize("unit", [1, 1e6])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_heavy_rows_outvote_their_light_opposites(data, make, unit, method):
    X, y = data
    is_true = np.arange(600) % 3 == 0
    weights = np.where(is_true, 50, 1) * unit
    model = getattr(make(), method)(X, np.where(is_true, y, 1 - y), sample_weight=weights)
    X, y = -X, 1 - y  # new samples, since a MemoryClassifier gives a stored one its own label
    assert np.mean(model.predict(X).round() == y) > 0.85


@each_learner
def test_a_weightless_batch_teaches_nothing(data, make):
    X, y = data
    model = make().partial_fit(X[:100], y[:100])
    before = answers(model, X)
    np.testing.assert_array_equal(answers(model.partial_fit(X + 9, 1 - y, sample_weight=0), X), before)


@each_learner
def test_bad_weights_are_named(data, make):
    for weights, message in [
        (np.r_[1, -1, np.ones(598)], r"sample_weight\[1\] is -1"),
        (np.full(600, np.nan), r"sample_weight\[0\] is nan"),
        (np.ones(5), "600 samples"),
        (np.zeros(600), "weight is zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            make().fit(*data, sample_weight=weights)


@each_classifier
def test_balanced_classes_find_the_rare_one(rng, make):
    y = rng.random(6000) < 0.04
    X = rng.standard_normal((6000, 3)) + y[:, None] * 0.9
    plain, balanced = (
        recall_score(y[3000:], make(class_weight=weight).fit(X[:3000], y[:3000]).predict(X[3000:]), average="macro")
        for weight in (None, "balanced")
    )
    assert plain + 0.1 < balanced > 0.66


@each_classifier
def test_class_weights_multiply_sample_weights(data, rng, make):
    X, y, weights = data[0], np.array(["no", "yes"])[data[1]], rng.random(600)
    by_class = make(class_weight={"yes": 3}).fit(X, y, sample_weight=weights)
    by_sample = make().fit(X, y, sample_weight=weights * (1 + 2 * data[1]))
    np.testing.assert_array_equal(answers(by_class, X), answers(by_sample, X))
    with pytest.raises(ValueError, match="names 'Yes'"):
        make(class_weight={"Yes": 3}).fit(X, y)
    with pytest.raises(ValueError, match="all the labels at once"):
        make(class_weight="balanced").partial_fit(X, y)


def test_naive_bayes_takes_whole_weights_as_repeated_rows(data, rng):
    X, y, weights = *data, rng.integers(0, 4, 600)
    weighted, repeated = NaiveBayes().fit(X, y, weights), NaiveBayes().fit(X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_array_equal(weighted.thresholds_, repeated.thresholds_)
    np.testing.assert_array_equal(weighted.predict_proba(X), repeated.predict_proba(X))


def test_naive_bayes_weighs_as_scikit_learn(data, rng):
    X, y, weights = *data, rng.random(600)
    ours = NaiveBayes(threshold=0.2).fit(X[:9], y[:9]).partial_fit(X[9:], y[9:], sample_weight=weights[9:])
    theirs = BernoulliNB(alpha=0.01, binarize=0.2).fit(X, y, np.r_[np.ones(9), weights[9:]])
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("loss", [optim.SoftmaxCrossEntropy(0.1), optim.SquaredError()])
def test_a_step_with_whole_weights_is_a_step_on_repeated_rows(rng, loss):
    X, labels, weights = rng.standard_normal((6, 3)), np.arange(6) % 2, np.array([2, 0, 1, 0, 3, 0])
    targets = np.eye(2)[labels] if isinstance(loss, optim.SquaredError) else labels
    weighted, repeated = (optim.Network([optim.Dense(3, 2)], loss) for _ in range(2))
    first = next(weighted.epochs(optim.SGD(1), X, targets, 1, sample_weight=weights))
    second = next(repeated.epochs(optim.SGD(1), X.repeat(weights, 0), targets.repeat(weights, 0), 1))
    assert first[0] == pytest.approx(second[0])
    np.testing.assert_allclose(weighted.parameters, repeated.parameters, atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"update": "pair", "epochs": 2}])
def test_heavy_queries_rule_a_ranking(data, options):
    X, y = data
    qid = np.arange(600) // 10
    is_true = qid % 3 == 0
    labels, weights = np.where(is_true, y, 1 - y), np.where(is_true, 50, qid % 2)
    model = RankNet(**options).fit(X, labels, qid, sample_weight=weights)
    assert model.score(X, y, qid) > 0.98
    expected = metrics.ndcg(labels[is_true], model.predict(X[is_true]), qid[is_true])
    assert model.score(X, labels, qid, sample_weight=is_true) == pytest.approx(expected)
