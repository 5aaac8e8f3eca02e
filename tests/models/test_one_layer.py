import numpy as np
import pytest
from scipy import sparse
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline

from sdrml import FlyHash, NaiveBayes, Perceptron, SDRClassifier, SpatialPooler
from sdrml.datasets import read_samples


@pytest.fixture
def bitmaps(public_data):
    return [read_samples(public_data / "optdigits" / f"optdigits-orig_{part}.txt") for part in ("train", "test")]


def test_naive_bayes_matches_scikit_learn(mnist):
    X, y, X_test = mnist[0][:9000], mnist[1][:9000], mnist[2][:2000]
    ours = NaiveBayes(threshold=127).fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    theirs = BernoulliNB(alpha=0.01, binarize=127).fit(X, y)
    np.testing.assert_array_equal(ours.predict(X_test), theirs.predict(X_test))
    np.testing.assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(X_test), atol=2e-4)
    np.testing.assert_allclose(ours.pixel_probabilities_, np.exp(theirs.feature_log_prob_))
    np.testing.assert_allclose(
        np.log(ours.odds_ratio(3, 8)), theirs.feature_log_prob_[3] - theirs.feature_log_prob_[8], atol=1e-9
    )
    likelihood = np.where(y == 4, theirs.predict_joint_log_proba(X)[:, 4], np.nan)
    assert ours.typical_examples(X, y)[4] == (np.nanargmax(likelihood), np.nanargmin(likelihood))


def test_a_class_that_was_only_announced_is_never_predicted():
    model = NaiveBayes().partial_fit(np.eye(2), ["a", "b"], classes=["a", "b", "c"])
    assert model.predict_proba([[1, 1]]).tolist() == [pytest.approx([0.5, 0.5, 0])]


def test_the_bitmaps(bitmaps):
    train, test = bitmaps
    assert (len(train.y), len(test.y)) == (2436, 444)
    assert np.sum(NaiveBayes().fit(train.X, train.y).predict(test.X) == test.y) == 418
    assert np.mean([Perceptron(random_state=s).fit(train.X, train.y).score(test.X, test.y) for s in range(10)]) >= 0.955


def test_perceptron_options(digits):
    plain = Perceptron(3).fit(*digits, validation=digits)
    assert plain.history_["validation_accuracy"][-1] == plain.score(*digits) > 0.95
    assert not Perceptron(3, bias=False, init="random").fit(*digits).intercept_.any()
    first, later = (Perceptron(n, decay=1e9, average=False).fit(*digits).coef_ for n in (1, 4))
    np.testing.assert_allclose(first, later, atol=1e-4)


def test_the_htm_pair(mnist):
    model = make_pipeline(SpatialPooler((28, 28)), SDRClassifier()).fit(mnist[0][:4000], mnist[1][:4000])
    assert model.score(mnist[2][:1000], mnist[3][:1000]) > 0.91
    pooler = model[0]
    rows, columns = np.divmod(pooler.sources_[40 * 79 + 40, :22], 28)
    assert pooler.pool_sizes_[40 * 79 + 40] == 22 and max(abs(rows - 14).max(), abs(columns - 14).max()) <= 7
    assert max(map(len, pooler.encode(mnist[2][:100]))) == 624 and pooler.transform(np.zeros((1, 784))).nnz == 0


def test_bit_positions_are_not_mistaken_for_a_matrix(digits):
    with pytest.raises(ValueError, match="transform"):
        SDRClassifier().fit(FlyHash().fit(digits[0]).encode(digits[0]), digits[1])


@pytest.mark.parametrize("labels", [np.array([0, 3, 255], "B"), np.array([2, 9, 900], "Q"), np.array([-1, 5, 7])])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_naive_bayes_counts_a_long_table_on_threads(rng, labels, form):
    X, y = rng.integers(0, 4, (9000, 300), "B"), rng.choice(labels, 9000)
    model = NaiveBayes(threshold=1, n_threads=3).fit(form(X), y)
    assert model.classes_.tolist() == labels.tolist() and model.classes_.dtype == labels.dtype
    np.testing.assert_array_equal(model._counts, [(X[y == label] > 1).sum(axis=0) for label in labels])


@pytest.mark.parametrize("n_classes", [2, 6])
@pytest.mark.parametrize("n_clear", range(10, 200, 20))
def test_the_perceptron_learns_from_a_standardised_flag(n_clear, n_classes):
    """The two values of such a column multiply to -1, so one correction leaves the other class on the boundary."""
    y = (np.arange(200) >= n_clear).astype(int)
    X = ((y - y.mean()) / y.std()).astype(np.float32)[:, None]
    model = Perceptron()
    for _ in range(20):
        model.partial_fit(X, y, classes=np.arange(n_classes))
    assert model.score(X, y) == Perceptron().fit(X, y).score(X, y) == 1
