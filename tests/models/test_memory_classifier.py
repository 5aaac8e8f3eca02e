from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

import sdrml
from sdrml import MemoryClassifier
from sdrml.models.remembering.strategy import Strategy, choose_strategy


@pytest.mark.parametrize(("rescore", "floor"), [(True, 0.979), (False, 0.963)])
def test_mnist_in_any_order(mnist, rescore, floor):
    X, y, X_test, y_test = mnist
    order = np.argsort(y, kind="stable")
    accuracy = MemoryClassifier(rescore).fit(X, y).score(X_test, y_test)
    assert accuracy >= floor
    assert MemoryClassifier(rescore).fit(X[order], y[order]).score(X_test, y_test) > accuracy - 0.005


def test_one_class_at_a_time(mnist):
    X, y, X_test, y_test = mnist
    model = MemoryClassifier()
    for label in (9, 1, 0, 4, 7, 2, 3, 8, 5, 6):
        model.partial_fit(X[y == label], y[y == label])
    assert model.score(X_test, y_test) > MemoryClassifier().fit(X, y).score(X_test, y_test) - 0.01


def test_one_example_teaches_a_class(digits):
    X, y = digits
    model = MemoryClassifier().fit(X[y != 3], y[y != 3]).partial_fit(X[y == 3][:1], [3])
    assert model.predict(X[y == 3][:1]) == 3


@pytest.mark.parametrize(
    "table",
    [
        datasets.load_iris(return_X_y=True),
        datasets.load_breast_cancer(return_X_y=True),
        datasets.make_circles(3000, noise=0.1, random_state=0),
        datasets.make_moons(20_000, noise=0.3, random_state=0),
        datasets.make_classification(4000, 150, n_informative=120, random_state=0),
    ],
)
def test_as_accurate_as_k_neighbors_in_little_memory(table):
    ours, theirs = (cross_val_score(model, *table).mean() for model in (MemoryClassifier(), KNeighborsClassifier()))
    assert ours > theirs - 0.015
    assert MemoryClassifier().fit(*table).nbytes < 5 * table[0].nbytes


def test_kneighbors_is_exact_on_few_features(rng):
    X, queries = 1e9 + rng.random((9000, 3)), 1e9 + rng.random((40, 3))
    model = MemoryClassifier().fit(X[:8900], np.zeros(8900)).partial_fit(X[8900:], np.ones(100))
    distances, indices = model.kneighbors(queries, 30)
    expected = NearestNeighbors(algorithm="kd_tree").fit(X).kneighbors(queries, 30)
    np.testing.assert_allclose(distances, expected[0], atol=1e-6)
    np.testing.assert_array_equal(indices, expected[1])


def test_kneighbors_fills_rows_that_its_cells_cannot(mnist):
    indices = MemoryClassifier().fit(mnist[0][:33_000], mnist[1][:33_000]).kneighbors(mnist[2][:20], 600, False)
    assert indices.min() >= 0 and all(len(set(row)) == 600 for row in indices)


def test_length_still_counts_in_a_reduced_table(rng):
    y = rng.integers(0, 4, 7000)
    X = (y[:, None] + 1) * rng.random(400) + 0.3 * rng.standard_normal((7000, 400))
    assert MemoryClassifier().fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.99


def test_ties_do_not_favour_the_first_class(rng):
    X = rng.integers(0, 2, (3000, 3))
    y = X[:, 0] ^ (rng.random(3000) < 0.1)
    assert MemoryClassifier().fit(X[np.argsort(y)], np.sort(y)).score(X, y) > 0.85


def many_classes(rng, n):
    y = rng.integers(0, 300, n)
    return rng.standard_normal((300, 256))[y] + 1.5 * rng.standard_normal((n, 256)), y


def a_flag_among_measurements(rng, n):
    flags = rng.integers(0, 2, (n, 10))
    measurements = rng.standard_normal((n, 20)) @ rng.standard_normal((20, 100)) / 10
    return np.hstack([measurements, flags]), flags[:, 0]


def missing_value_marks(rng, n):
    y = rng.integers(0, 10, n)
    X = (rng.standard_normal((10, 12))[y] + 0.7 * rng.standard_normal((n, 12))) @ rng.standard_normal((12, 200))
    return np.where(rng.random(X.shape) < 0.0005, -9999, X), y


def a_rare_class_in_a_quiet_column(rng, n):
    y = np.where(rng.random(n) < 0.003, 2, rng.integers(0, 2, n))
    loud = (3 * y[:, None] % 2 * 2 + rng.standard_normal((n, 3))) @ rng.standard_normal((3, 100)) / 10
    return np.column_stack([loud, 0.6 * rng.standard_normal((n, 60)), 9 * (y == 2)]), y


def texts(rng, n):
    y = rng.integers(0, 20, n)
    words = np.where(
        rng.random((n, 40)) < 0.08,
        1000 + 100 * y[:, None] + rng.integers(0, 100, (n, 40)),
        rng.zipf(1.2, (n, 40)) % 8000,
    )
    counts = sparse.csr_array((np.ones(words.size), (np.repeat(np.arange(n), 40), words.ravel())), (n, 8000))
    counts.sum_duplicates()
    return TfidfTransformer().fit_transform(counts), y


@pytest.mark.parametrize(
    "make", [many_classes, a_flag_among_measurements, missing_value_marks, a_rare_class_in_a_quiet_column, texts]
)
def test_a_reduction_never_costs_accuracy(make, rng, monkeypatch):
    X, y = make(rng, 20_000)
    model = MemoryClassifier().fit(X[:17_000], y[:17_000])
    monkeypatch.setattr(
        "sdrml.models.memory_classifier.choose_strategy", lambda *_: Strategy((), False, "scan", "scan")
    )
    for rival in (MemoryClassifier(), KNeighborsClassifier()):
        ours, theirs = (
            balanced_accuracy_score(y[17_000:], each.predict(X[17_000:]))
            for each in (model, rival.fit(X[:17_000], y[:17_000]))
        )
        assert ours > theirs - 0.015


def test_new_classes_that_a_reduction_cannot_see_are_learned(rng):
    y = rng.integers(0, 5, 12_000)
    X = np.pad((3 * np.eye(5, 60)[y] + 0.3 * rng.standard_normal((12_000, 60))), ((0, 0), (0, 60)))
    model, new = MemoryClassifier().fit(X, y), np.arange(400) % 4
    assert model._recollection.reduction
    X_new = X[:400] + 3 * np.eye(4, 120, 100)[new]
    assert model.partial_fit(X_new[:200], 5 + new[:200]).score(X_new[200:], 5 + new[200:]) > 0.95


@pytest.mark.parametrize(("n", "d"), [(300, 2), (9000, 2), (40_000, 20), (9000, 200)])
def test_a_sample_just_stored_comes_back_with_its_own_label(rng, n, d, tmp_path):
    X = rng.standard_normal((n + 50, min(d, 6))) @ rng.standard_normal((min(d, 6), d))
    y = (X[:, 0] > 0).astype(int)
    model = MemoryClassifier().fit(X[:n], y[:n])
    assert all(model.partial_fit(X[i, None], [1 - y[i]]).predict(X[i, None]) == 1 - y[i] for i in range(n, n + 50))
    model.save(tmp_path / "model")  # these sizes reach each way of finding neighbours
    np.testing.assert_array_equal(sdrml.load(tmp_path / "model").predict_proba(X + 0.1), model.predict_proba(X + 0.1))


@pytest.mark.parametrize(
    "table",
    [
        datasets.load_breast_cancer(return_X_y=True),
        datasets.load_digits(return_X_y=True),
        datasets.make_moons(6000, noise=0.4, random_state=0),
        datasets.make_classification(6000, 20, flip_y=0.3, weights=[0.8], random_state=0),
        ((table := datasets.make_classification(4000, 12, flip_y=0.3, random_state=0))[0] > 0, table[1]),
    ],
)
def test_log_loss_is_no_worse_than_that_of_20_neighbours(table):
    X, y = table
    models = (model.fit(X[::2], y[::2]) for model in (MemoryClassifier(), KNeighborsClassifier(20)))
    ours, theirs = (log_loss(y[1::2], model.predict_proba(X[1::2])) for model in models)
    assert ours <= theirs + 0.002


def test_the_strategy_follows_the_shape():
    assert choose_strategy(1000, 784, False, True, None) == Strategy((), False, "scan", "scan")
    assert choose_strategy(60_000, 784, False, True, None) == Strategy((47, 159), False, "cells", "cells")
    assert choose_strategy(60_000, 784, False, False, 30) == Strategy((30,), True, "hits", "hits")
    assert choose_strategy(60_000, 2**20, True, True, None)[:3] == ((), False, "scan")
    assert [choose_strategy(10**6, d, False, True, None).finder for d in (8, 16, 17)] == ["tree", "scan", "cells"]


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_repeated_rows_do_not_fool_the_check_of_a_reduction(rng, jitter):
    y = rng.integers(0, 100, 2800)
    loud = rng.standard_normal((2800, 60)) * 1.5
    X = np.hstack([loud, 0.8 * rng.standard_normal((100, 140))[y] + 0.05 * rng.standard_normal((2800, 140))])
    copies = np.repeat(X[:2300], 3, axis=0) + jitter * rng.standard_normal((6900, 200))
    alone = MemoryClassifier().fit(X[:2300], y[:2300]).score(X[2300:], y[2300:])
    repeated = MemoryClassifier().fit(copies, np.repeat(y[:2300], 3)).score(X[2300:], y[2300:])
    assert alone > 0.9 and repeated > alone - 0.03


@pytest.mark.parametrize("table", ["copies", "a diverse minority"])
def test_cells_find_the_neighbours_of_new_samples(rng, table):
    queries, X, y = rng.standard_normal((100, 24)), rng.standard_normal((40_000, 24)), np.arange(40_000) < 100
    if table == "copies":
        X = np.repeat(X[:1600], 25, axis=0) + 0.01 * X
    else:
        X[100:] = 2 * X[np.arange(100, 40_000) % 200 + 100] + 0.05 * X[100:]
    found = MemoryClassifier().fit(X, y).kneighbors(queries, 1)[0]
    assert np.mean(found < NearestNeighbors(n_neighbors=1).fit(X).kneighbors(queries)[0] + 1e-4) >= 0.97


def test_an_outlier_in_the_first_row_of_a_stream_does_not_fix_the_origin(rng):
    X = np.column_stack([rng.standard_normal(700), 1e10 + rng.standard_normal(700)])
    y, model = X.sum(axis=1) > 1e10, MemoryClassifier()
    X[0] = 999_999_999, 0
    for i in range(400):
        model.partial_fit(X[i, None], y[i, None])
    assert model.score(X[400:], y[400:]) > 0.93


@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: X.toarray()])
def test_empty_texts_do_not_become_everybody_s_neighbours(rng, form):
    X, y = texts(rng, 1200)
    with_empty = sparse.vstack([X[:1000], sparse.csr_array((30, X.shape[1]))], format="csr")
    model, clean = MemoryClassifier().fit(form(with_empty), [*y[:1000], *[99] * 30]), MemoryClassifier()
    assert model.score(form(X[1000:]), y[1000:]) > clean.fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) - 0.02
    assert model.predict(form(with_empty[-1:])) == 99


def test_a_new_sample_keeps_its_label_where_equal_ones_often_disagree_and_in_an_old_model(rng):
    X = rng.standard_normal((3000, 16)).round() * (np.arange(16) < 2)
    noisy = MemoryClassifier().fit(X, (X[:, 0] + rng.standard_normal(3000) > 0).astype(int))
    for model in (noisy, sdrml.load(Path(__file__).parents[1] / "files" / "MemoryClassifier.v2.sdrml")):
        new = X[:40] + rng.random((40, 16)) / 100
        labels = (model.predict(new) + 1) % 2
        np.testing.assert_array_equal(model.partial_fit(new, labels).predict(new), labels)


def test_values_and_weights_beyond_float32_are_refused(rng):
    X, y = rng.random((20, 3)), np.arange(20) % 2
    for factor, weight, message in [(1e20, 1, "too large"), (1e-24, 1, "too small"), (1, 1e45, "a weight must be")]:
        with pytest.raises(ValueError, match=message):
            MemoryClassifier().fit(X * factor, y, sample_weight=weight)


def test_small_groups_from_a_code_for_missing_cost_no_more_than_they_cost_knn(rng):
    X, y = datasets.make_classification(3000, 20, n_informative=8, random_state=0)
    X[rng.random(X.shape) < 0.05] = -9999
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    ours, theirs = (model.fit(X[:1000], y[:1000]) for model in (MemoryClassifier(), KNeighborsClassifier()))
    assert ours.score(X[1000:], y[1000:]) > theirs.score(X[1000:], y[1000:]) - 0.02
