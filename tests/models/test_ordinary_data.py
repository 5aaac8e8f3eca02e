"""The defaults on tables as users have them: small, skewed, unscaled, with outliers, or arriving as a stream."""

import pickle

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import datasets
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sdrml import FlyHash, MLPClassifier, MLPRegressor, NaiveBayes, Perceptron, RankNet, SDRClassifier, SpatialPooler
from sdrml.datasets import read_letor

STEPPED = [MLPClassifier, Perceptron, SDRClassifier]


def gaussian(rng, n=4000):
    X = rng.standard_normal((n, 10))
    return X, (X @ rng.standard_normal((10, 3))).argmax(axis=1)


def held_out_score(model, X, y, n_train=2000):
    return model.fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


def streamed(model, X, y, batch_size):
    for start in range(0, len(y), batch_size):
        model.partial_fit(X[start : start + batch_size], y[start : start + batch_size])
    return model


@pytest.mark.parametrize("make", STEPPED)
@pytest.mark.parametrize("wild", [9999, -3e38])
def test_one_wild_cell_costs_nothing(rng, make, wild):
    X, y = gaussian(rng)
    clean = held_out_score(make(), X, y)
    X[[5, 3000], 3] = wild
    assert held_out_score(make(), X, y) > max(clean - 0.01, 0.97)


@pytest.mark.parametrize("seed", range(3))
def test_two_circles_from_sixty_rows(seed):
    X, y = datasets.make_circles(560, noise=0.04, factor=0.5, random_state=seed)
    assert held_out_score(MLPClassifier(), X, y, 60) == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("spread", [1, 2])
def test_one_hot_columns_and_an_income(rng, form, spread):
    job, wealth = rng.integers(12, size=4000), rng.standard_normal(4000)
    X = form(np.c_[np.eye(12)[job], np.exp(10 + spread * wealth)])
    assert held_out_score(MLPClassifier(), X, wealth + rng.standard_normal(12)[job] / 2 > 0) >= 0.97


@pytest.mark.parametrize("make", STEPPED)
@pytest.mark.parametrize(("quiet", "loud"), [(1e-4, 1), (0, 1e-3)])
@pytest.mark.parametrize("batch_size", [1, 50, 500])
def test_a_stream_with_a_column_that_starts_quiet(rng, make, quiet, loud, batch_size):
    X = rng.standard_normal((12_000, 6))
    X[:500, 0] *= quiet
    y = X[:, 0] + X[:, 1] > 0
    X[:, 0] *= loud
    model = make((32,)) if make is MLPClassifier and batch_size == 1 else make()
    n_train = 4000 if batch_size == 1 else 8000
    score = streamed(model, X[:n_train], y[:n_train], batch_size).score(X[8000:], y[8000:])
    assert score > held_out_score(make(), X, y, 8000) - 0.015  # fit sees each row 6 to 20 times, the stream once


@pytest.mark.parametrize("make", [MLPClassifier, MLPRegressor, SDRClassifier])
def test_the_running_mean_of_a_stream_is_saved_and_follows_a_change(rng, make):
    X = rng.standard_normal((8000, 4))
    y = (X[:, 0] > 0).astype(int)
    model = streamed(make(), X[:4000], y[:4000], 100)
    before, restored = model.predict(X), pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(model.partial_fit(X[:9], 1 - y[:9], sample_weight=0).predict(X), before)
    after, restored_after = (streamed(each, X[4000:], 1 - y[4000:], 100).predict(X) for each in (model, restored))
    np.testing.assert_array_equal(after, restored_after)
    assert np.mean(after.round() == 1 - y) > 0.9


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["pareto", "a few large", "negative", "mostly zeros"])
def test_a_target_that_follows_far_values(rng, kind, form):
    X = rng.standard_normal((2000, 3))
    if kind == "mostly zeros":
        X = np.c_[np.exp(5 + 1.5 * X[:, 0]) * (X[:, 1] > 0), np.eye(20)[rng.integers(20, size=2000)]]
    elif kind == "a few large":
        X[::20, 0] = rng.uniform(50, 500, 100)
    else:
        X[:, 0] = rng.pareto(1.5, 2000) * (-1 if kind == "negative" else 1)
    assert held_out_score(MLPRegressor(), form(X), 3 * X[:, 0] + X[:, 1], 1000) > 0.97


def test_a_code_for_missing_stays_an_outlier_though_the_target_follows_it(rng):
    X, is_missing = rng.standard_normal((2000, 3)), rng.random(2000) < 0.1
    y = np.where(is_missing, -4, X[:, 0] ** 2)
    X[is_missing, 0] = -9999
    assert held_out_score(MLPRegressor(), X, y, 1000) > 0.95


@pytest.mark.parametrize("make", STEPPED)
@pytest.mark.parametrize("step", [100, -100])
def test_two_rare_classes_far_from_the_rest(rng, make, step):
    y, X = rng.choice(3, 3000, p=[0.92, 0.04, 0.04]), rng.standard_normal((3000, 6))
    X[:, 0] += step * y
    assert held_out_score(make(), X, y) > 0.99


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_flags_with_a_code_for_missing(rng, form):
    flags = rng.random((3000, 12)) < 0.2
    X = np.where(rng.random(flags.shape) < 0.04, -999.0, flags)
    assert held_out_score(MLPClassifier(), form(X), (X[:, :3] == 1).any(axis=1)) > 0.98


@pytest.mark.parametrize("make", [NaiveBayes, MLPClassifier])
def test_a_long_lower_tail_is_learned_as_well_as_an_upper_one(rng, make):
    X, y = gaussian(rng)
    upper, lower = (held_out_score(make(), sign * np.exp(2 * X), y) for sign in (1, -1))
    assert lower == pytest.approx(upper, abs=0.01)


def test_a_row_of_zeros_can_have_any_class(rng):
    X = rng.poisson(0.3, (3000, 10))
    assert held_out_score(SDRClassifier(), X, X[:, :3].sum(axis=1) < 2) > 0.99


def test_ascending_whole_numbers_are_not_taken_for_bit_positions(rng):
    X = rng.integers([1, 18, 1990, 20_000], [6, 80, 2020, 90_000], (3000, 4)).astype(np.int32)
    assert held_out_score(SDRClassifier(), X, X[:, 1] > 40) > 0.97


def test_naive_bayes_cuts_an_amount_among_one_hot_columns(rng):
    amount = rng.lognormal(5, 2, 3000) * (rng.random(3000) < 0.6)
    assert held_out_score(NaiveBayes(), np.c_[np.eye(20)[rng.integers(20, size=3000)], amount], amount > 150) > 0.95


@pytest.mark.parametrize("make", [Perceptron, SDRClassifier, NaiveBayes, MLPClassifier, MLPRegressor])
def test_a_long_stream_keeps_a_flat_size(rng, make, monkeypatch):
    monkeypatch.setattr("sdrml.models.scaled.STREAM_HISTORY", 100)
    X, y = gaussian(rng, 1280)
    model = make(4) if make in (MLPClassifier, MLPRegressor) else make()
    early = len(pickle.dumps(streamed(model, X[:768], y[:768], 1)))
    assert len(pickle.dumps(streamed(model, X[768:], y[768:], 1))) <= early + 16
    assert all(len(curve) == 100 for curve in getattr(model, "history_", {}).values())


@pytest.mark.parametrize("make", [*STEPPED, NaiveBayes])
@pytest.mark.parametrize(("unit", "offset"), [(0.001, 0), (1, 10_000), (1e6, -1e9)])
def test_units_and_offsets_do_not_matter(rng, make, unit, offset):
    X, y = gaussian(rng)
    standard = held_out_score(make(), StandardScaler().fit_transform(X), y)
    assert held_out_score(make(), X * unit + offset, y) == pytest.approx(standard, abs=0.01)


@pytest.mark.parametrize("bias", [True, False])
def test_coefficients_are_in_the_units_of_the_features(rng, bias):
    X, y = gaussian(rng, 500)
    X = X * np.logspace(-3, 3, 10) + 5 * bias
    model = Perceptron(bias=bias).fit(X, y)
    np.testing.assert_allclose(X @ model.coef_.T + model.intercept_, model.decision_function(X), atol=1e-5)
    assert model.score(X, y) > 0.97


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer])
def test_naive_bayes_on_positive_measurements(load):
    assert cross_val_score(NaiveBayes(), *load(return_X_y=True)).mean() > 0.9


def test_naive_bayes_learns_its_thresholds_from_the_start_of_a_stream(rng):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = streamed(NaiveBayes(), X[:200], y[:200], 1)
    np.testing.assert_allclose(model.predict_proba(X), NaiveBayes().fit(X[:200], y[:200]).predict_proba(X))
    assert streamed(model, X[200:], y[200:], 7).class_counts_.tolist() == np.bincount(y).tolist()
    assert model.score(X, y) > 0.9


def ranking(rng, n=8000):
    Z = rng.standard_normal((n, 8))
    return Z, Z @ np.linspace(-1, 1, 8) / 1.85, np.arange(n) // 20


def held_out_ndcg(model, X, y, qid):
    return model.fit(X[:6000], y[:6000], qid[:6000]).score(X[6000:], y[6000:], qid[6000:])


def test_ranking_by_log_normal_features(rng):
    Z, merit, qid = ranking(rng)
    assert held_out_ndcg(RankNet(), np.exp(2 * Z), np.digitize(merit, [0, 0.7, 1.3]), qid) >= 0.99


@pytest.mark.parametrize(("unit", "offset"), [(80, 300), (2, -100)])
def test_lambdarank_with_labels_of_any_size(rng, unit, offset):
    Z, merit, qid = ranking(rng)
    y = np.round(offset + unit * merit)
    model = RankNet(lambdarank=True).fit(Z[:6000], y[:6000], qid[:6000])
    assert model.score(Z[6000:], y[6000:] - y.min(), qid[6000:]) >= 0.99


def test_ranking_mq2008_with_a_code_for_missing(rng, public_data):
    parts = [read_letor(public_data / "mq2008" / f"S{i}.txt") for i in (1, 2, 3, 5)]
    X, y, qid = (np.concatenate([getattr(part, name) for part in parts]) for name in ("X", "y", "qid"))
    X[rng.random(X.shape) < 0.001] = -9999
    cut = -len(parts[-1].y)
    assert RankNet().fit(X[:cut], y[:cut], qid[:cut]).score(X[cut:], y[cut:], qid[cut:]) >= 0.46


@pytest.mark.skipif(sklearn.__version__.startswith(("1.6.", "1.7.")), reason="its scorer routes nothing to steps")
def test_ranking_in_a_pipeline_scores_as_the_bare_model(rng):
    X, merit, qid = ranking(rng, 1200)
    y, routed = np.digitize(merit, [0, 1]), {"qid": qid, "groups": qid}
    pipeline = make_pipeline(FunctionTransformer(), RankNet(epochs=5))
    with sklearn.config_context(enable_metadata_routing=True):
        bare, piped = (cross_val_score(m, X, y, cv=GroupKFold(3), params=routed) for m in (pipeline[-1], pipeline))
        search = GridSearchCV(pipeline, {"ranknet__learning_rate": [1e-9, 0.01]}, cv=GroupKFold(3)).fit(X, y, **routed)
    assert piped.tolist() == bare.tolist() and piped.min() > 0.9
    assert search.best_params_ == {"ranknet__learning_rate": 0.01}


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_breast_cancer])
def test_the_pooler_gives_useful_codes_for_a_few_features(load):
    model = make_pipeline(SpatialPooler(column_shape=(30, 30)), SDRClassifier())
    assert cross_val_score(model, *load(return_X_y=True), cv=3).mean() > 0.92


def test_the_pooler_refuses_data_whose_codes_would_say_nothing(rng):
    with pytest.raises(ValueError, match=r"no ON bit.*stimulus_threshold"):
        SpatialPooler(input_shape=(2, 2)).fit(rng.random((50, 4)))
    with pytest.raises(ValueError, match=r"same code.*one scale"):
        SpatialPooler().fit(rng.random((50, 100)) + 1000 * (np.arange(100) % 2))


@pytest.mark.parametrize("expansion", ["pca", "sparse"])
@pytest.mark.parametrize("n_constant", [0, 20])
def test_the_fly_hash_points_to_a_scalar_encoder_for_one_feature(expansion, n_constant):
    with pytest.raises(ValueError, match=r"1 feature.*ScalarEncoder"):
        FlyHash(expansion=expansion).fit(np.c_[np.linspace(0, 1, 1001), np.ones((1001, n_constant))])


def test_the_sparse_expansion_needs_enough_features_to_tell_rows_apart(rng):
    X = rng.random((1000, 8))
    assert len(np.unique(FlyHash(expansion="sparse").fit(X).encode(X), axis=0)) > 950
    with pytest.raises(ValueError, match="expansion='pca'"):
        FlyHash(expansion="sparse").fit(X[:, :7])
