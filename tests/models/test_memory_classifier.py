import numpy as np
import pytest
from sklearn import datasets
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from sdrml import MemoryClassifier


@pytest.mark.parametrize(("rescore", "floor"), [(True, 0.976), (False, 0.963)])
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


def test_kneighbors_fills_rows_that_the_map_cannot(mnist):
    indices = MemoryClassifier().fit(mnist[0][:30_000], mnist[1][:30_000]).kneighbors(mnist[2][:20], 600, False)
    assert indices.min() >= 0 and all(len(set(row)) == 600 for row in indices)


def test_length_still_counts_in_a_reduced_table(rng):
    y = rng.integers(0, 4, 7000)
    X = (y[:, None] + 1) * rng.random(400) + 0.3 * rng.standard_normal((7000, 400))
    assert MemoryClassifier().fit(X[:6000], y[:6000]).score(X[6000:], y[6000:]) > 0.99


def test_ties_do_not_favour_the_first_class(rng):
    X = rng.integers(0, 2, (3000, 3))
    y = X[:, 0] ^ (rng.random(3000) < 0.1)
    assert MemoryClassifier().fit(X[np.argsort(y)], np.sort(y)).score(X, y) > 0.85
