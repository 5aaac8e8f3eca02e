import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score

from sdrml import RankNet, metrics
from sdrml.datasets import read_letor


@pytest.fixture
def data(rng):
    X = rng.standard_normal((3000, 5))
    y = np.digitize(X[:, 0] - X[:, 1] + 0.2 * rng.standard_normal(3000), [0.5, 1.5])
    return X * [1e-4, 1e6, 1, 1e3, 1] + [0, 0, 1e9, 0, 0], y, rng.choice([f"q{i}" for i in range(100)], 3000)


@pytest.mark.parametrize("options", [{}, {"lambdarank": True}, {"update": "pair", "epochs": 2}])
def test_raw_features_and_scattered_queries(data, options):
    model = RankNet(**options).fit(*data)
    assert model.history_["misordered"][-1] == metrics.misordered_pairs(data[1], model.predict(data[0]), data[2]) < 0.04


def test_the_best_epoch_is_kept(data, rng, tmp_path):
    validation = data[0], rng.permutation(data[1]), data[2]
    model = RankNet().fit(*data, validation=validation)
    assert model.score(*validation) == pytest.approx(max(model.history_["validation_ndcg"])) and model.best_epoch_ < 20
    assert len(model.plot_history(tmp_path / "a.svg").axes[0].lines) == 2


def test_rank_orders_each_query(data):
    model = RankNet(epochs=1).fit(*data)
    ranks, scores = model.rank(data[0], data[2]), model.predict(data[0])
    assert list(ranks) == list(dict.fromkeys(data[2]))
    for qid, rows in ranks.items():
        assert sorted(rows) == np.flatnonzero(data[2] == qid).tolist() and (np.diff(scores[rows]) <= 0).all()


def test_a_query_of_ten_thousand_documents(rng):
    X = rng.standard_normal((10_000, 4))
    model = RankNet(epochs=5, learning_rate=0.1).fit(X, (X[:, 0] * 3).round(), qid=np.zeros(10_000))
    assert model.history_["misordered"][-1] < 0.1


def test_grouped_cross_validation(data):
    X, y, qid = data
    with sklearn.config_context(enable_metadata_routing=True):
        assert cross_val_score(RankNet(), X, y, cv=GroupKFold(3), params={"qid": qid, "groups": qid}).min() > 0.95


def test_unusable_data_is_named(data):
    X, y, qid = data
    with pytest.raises(ValueError, match="no usable pair"):
        RankNet().fit(X, y, qid=np.arange(3000))
    with pytest.raises(ValueError, match="one query id per row"):
        RankNet().fit(X, y, qid=qid[:-1])
    with pytest.raises(ValueError, match="qid is missing"):
        RankNet(epochs=1).fit(*data).score(X, y)


def test_mq2008_fold_1(public_data):
    parts = [read_letor(public_data / "mq2008" / f"S{i}.txt") for i in range(1, 6)]
    X, y, qid = (np.concatenate([getattr(part, name) for part in parts[:3]]) for name in ("X", "y", "qid"))
    assert (len(metrics.query_pairs(y, qid)), len(metrics.query_pairs(parts[4].y, parts[4].qid))) == (52_325, 14_361)
    assert RankNet().fit(X, y, qid).score(parts[4].X, parts[4].y, parts[4].qid) > 0.47


def test_many_rows_with_no_qid_are_refused(rng):
    with pytest.raises(ValueError, match="qid is missing"):
        RankNet().fit(rng.random((1001, 3)), rng.integers(0, 3, 1001))
