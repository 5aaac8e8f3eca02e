"""A stream whose first rows are not typical, or come a few at a time, is learned about as well as a table."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

from sdrml import (
    MemoryClassifier,
    MLPClassifier,
    MLPRegressor,
    NaiveBayes,
    Perceptron,
    SDRClassifier,
    SDRRegressor,
    random_codes,
)
from sdrml._core.stream_sample import EVEN, MOSTLY_LATE, SAMPLE_ROWS, Batch, StreamSample

STEPPED = [MLPClassifier, Perceptron, SDRClassifier]


def small(make):
    return make(32) if make in (MLPClassifier, MLPRegressor) else make()


def streamed(model, X, y, batch_size=40):
    for start in range(0, len(y), batch_size):
        model.partial_fit(X[start : start + batch_size], y[start : start + batch_size])
    return model


def held_out_score(model, X, y, n_train=6000):
    return streamed(model, X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


@pytest.mark.parametrize("batch_size", [1, 100, 5000])
@pytest.mark.parametrize(("recency", "late_share"), [(EVEN, 1 / 2), (MOSTLY_LATE, 15 / 16)])
def test_a_sample_holds_distinct_rows_with_their_targets(batch_size, recency, late_share):
    numbers, sample = np.arange(20_000.0), StreamSample()
    for part in np.split(numbers, len(numbers) // batch_size):
        sample = sample.after(Batch.of(part[:, None], -part), recency)
    rows, targets = sample.drawn
    assert len(np.unique(rows)) == SAMPLE_ROWS and (targets == -rows).all()
    assert np.mean(rows >= 10_000) == pytest.approx(late_share, abs=0.06)


@pytest.mark.parametrize("make", [*STEPPED, MLPRegressor, SDRRegressor])
@pytest.mark.parametrize(("unit", "offset"), [(10_000, 0), (1e-4, 0), (1, 1000)])
def test_a_column_that_starts_in_other_units(rng, make, unit, offset):
    X, model = rng.standard_normal((8000, 4)), small(make)
    y = X[:, 0] + X[:, 1]
    X[:1100, 0] = X[:1100, 0] * unit + offset
    least = 0.93 if make is SDRRegressor else 0.98
    assert held_out_score(model, X, y > 0 if is_classifier(model) else y) > least


@pytest.mark.parametrize("make", STEPPED)
def test_far_values_that_tell_classes_apart_in_small_batches(rng, make):
    y, X = rng.choice([2, 1, 0], 8000, p=[0.92, 0.04, 0.04]), rng.standard_normal((8000, 6))
    y[:300] = 2  # the classes that come later take the first places
    X[:, 0] += 100 * (2 - y)
    assert held_out_score(make(), X, y) > 0.99


def test_a_target_that_follows_far_values_in_small_batches(rng):
    X = rng.standard_normal((8000, 3))
    X[::20, 0] = rng.uniform(50, 500, 400)
    assert held_out_score(MLPRegressor(32), X, 3 * X[:, 0] + X[:, 1]) > 0.97


def test_a_short_stream_does_not_overrule_the_scaling_of_a_fit(rng):
    X = rng.standard_normal((8000, 3))
    model = Perceptron().fit(X, X[:, 0] > 0)
    quiet = X[:2000] / 100
    assert streamed(model, quiet, quiet[:, 0] > 0).score(X, np.asarray(X[:, 0] > 0)) > 0.99
    np.testing.assert_allclose(model._scaling.slopes(), 1, atol=0.1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_naive_bayes_on_a_stream_that_is_sorted_by_class(form):
    X, y = make_blobs(6000, 5, centers=4, cluster_std=2, random_state=0)
    order = np.argsort(-y[:4000], kind="stable")
    model = streamed(NaiveBayes(), form(X[order]), y[order])
    assert model.score(X[4000:], y[4000:]) > NaiveBayes().fit(X[order], y[order]).score(X[4000:], y[4000:]) - 0.02
    assert model.class_counts_.tolist() == np.bincount(y[:4000]).tolist()


@pytest.mark.parametrize("make", [*STEPPED, NaiveBayes, MLPRegressor, SDRRegressor])
def test_a_saved_stream_goes_on_as_the_original(rng, make):
    X = rng.standard_normal((4000, 3))
    y = (X[:, 0] > 0).astype(int)
    X[:1100, 0] = 1000 * X[:1100, 0] + 3000
    model = streamed(small(make), X[:1400], y[:1400])
    copies = [streamed(each, X[1400:], y[1400:]) for each in (pickle.loads(pickle.dumps(model)), model)]
    np.testing.assert_array_equal(*(each.predict(X) for each in copies))


@pytest.mark.parametrize("make", [*STEPPED, NaiveBayes, MLPRegressor, MemoryClassifier])
def test_a_first_batch_of_weight_zero_is_passed_over(rng, make):
    X, y = rng.standard_normal((100, 3)), np.arange(100) % 2
    model = small(make).partial_fit(X[:1] + 500, [7], sample_weight=0)
    with pytest.raises(NotFittedError):
        model.predict(X)
    if is_classifier(model):
        expected = small(make).partial_fit(X, y, classes=[7])
        assert pickle.loads(pickle.dumps(model)).fit(X, y).classes_.tolist() == [0, 1]
        assert pickle.loads(pickle.dumps(model)).partial_fit(X, y).classes_.tolist() == [0, 1, 7]
    else:
        expected = small(make).partial_fit(X, y)
    np.testing.assert_array_equal(model.partial_fit(X, y).predict(X), expected.predict(X))


def test_one_code_is_learned_without_a_copy_of_the_weights_and_undone_if_it_fails():
    bits = random_codes(20, 50_000, 10, 0)
    X = sparse.csr_array((np.ones(bits.size, np.float32), bits.ravel(), np.arange(21) * 10), shape=(20, 50_000))
    model = SDRClassifier().fit(X, np.arange(20) % 2)
    address, before = model._weights.ctypes.data, model._weights.copy()
    assert model.partial_fit(X[:1], [1])._weights.ctypes.data == address
    assert np.flatnonzero((model._weights != before).any(axis=1)).tolist() == [*bits[0], 50_000]
    before = model._weights.copy()
    with pytest.raises(ValueError, match="overflowed"):
        model.set_params(learning_rate=1e300).partial_fit(X[:2], [1, 0])
    np.testing.assert_array_equal(model._weights, before)
