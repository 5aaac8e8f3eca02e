import doctest
import pickle
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from sdrml import metrics, plots
from sdrml.metrics.queries import Queries, Ranking, order_keys, runs

ROWS = st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2), st.sampled_from("ab")), min_size=1, max_size=7)


def by_enumeration(y, scores, k):
    """NDCG, precision, AP and RR of one query, averaged over every order that the scores allow."""
    values = []
    for order in permutations(range(len(y))):
        if (np.diff(scores[list(order)]) <= 0).all() and y.any():
            labels, discounts = y[list(order)], 1 / np.log2(np.arange(len(y)) + 2)
            ranks = np.flatnonzero(labels) + 1
            dcg, ideal = (((2.0**each - 1) * discounts)[:k].sum() for each in (labels, np.sort(y)[::-1]))
            values.append(
                [dcg / ideal, np.sum(ranks <= k) / k, np.mean(np.arange(1, len(ranks) + 1) / ranks), 1 / ranks[0]]
            )
    return np.mean(values, axis=0) if values else np.zeros(4)


@given(ROWS, st.integers(1, 5))
def test_ties_count_as_the_mean_over_all_orders(rows, k):
    y, scores, qid = data = [np.array(column) for column in zip(*rows, strict=True)]
    ours = [
        metrics.ndcg(*data, k),
        metrics.precision_at_k(*data, k),
        metrics.mean_average_precision(*data),
        metrics.mean_reciprocal_rank(*data),
    ]
    np.testing.assert_allclose(
        ours, np.mean([by_enumeration(y[qid == q], scores[qid == q], k) for q in set(qid)], axis=0)
    )
    pairs = [(i, j) for i in range(len(y)) for j in range(len(y)) if qid[i] == qid[j] and y[i] > y[j]]
    assert sorted(map(tuple, metrics.query_pairs(y, qid).tolist())) == pairs
    if pairs:
        assert metrics.misordered_pairs(*data) == np.mean([scores[i] <= scores[j] for i, j in pairs])


def test_against_scikit_learn(rng):
    y, scores, qid = (
        rng.integers(0, 4, (20, 30)),
        1 + 1e-14 * rng.permutation(600).reshape(20, 30),
        np.repeat(np.arange(20), 30),
    )
    assert metrics.ndcg(y.ravel(), scores.ravel(), qid) == pytest.approx(reference.ndcg_score(2**y - 1, scores, k=10))
    expected = reference.label_ranking_average_precision_score(y > 0, scores)
    assert metrics.mean_average_precision(y.ravel(), scores.ravel(), qid) == pytest.approx(expected)


def test_empty_queries_and_extreme_labels():
    data = [5000, -1, 0, 0], [2, 1, 1, 2], [1, 1, 2, 2]
    assert [metrics.ndcg(*data, empty=empty) for empty in (0, 1, None)] == [0.5, 1, 1]


def test_the_report_keeps_labels_as_text(tmp_path):
    report = metrics.classification_report(["[b]", "[b]", "$\\x$", "\x1b[2J"], ["[b]", "$\\x$", "$\\x$", "new"])
    assert report.accuracy == 0.5 and report.confusion.sum(axis=1).tolist() == [1, 1, 2, 0]
    assert "[b]" in str(report) and "\x1b" not in str(report) and "50.00%" in str(report)
    report.plot(tmp_path / "a.png")
    assert len(plots.plot_images(np.eye(7) - 0.5, ["$\\x$"] * 7, tmp_path / "b.png").axes) == 8


DOCUMENTED = [*(getattr(metrics, name) for name in metrics.__all__), Queries, Ranking, runs.find_runs, runs.offsets_of]


@pytest.mark.parametrize("documented", DOCUMENTED, ids=lambda documented: documented.__name__)
def test_the_example_in_the_docstring_runs(documented):
    names = {"np": np, "Queries": Queries, documented.__name__: documented}
    example = doctest.DocTestParser().get_doctest(documented.__doc__, names, documented.__name__, None, 0)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0


def test_a_pickled_report_names_the_public_path():
    data = pickle.dumps(metrics.classification_report([0, 1], [0, 0]), protocol=0)
    assert b"sdrml.metrics\nReport\n" in data
    assert pickle.loads(data).accuracy == 0.5


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_order_keys_compare_as_the_scores_do(dtype):
    scores = np.array([1.5, -0.0, np.inf, -2, 0.0, 1e-45, -np.inf, -1e-45, 1.5, -3], dtype)[::-1]
    keys = order_keys(scores)
    assert keys.dtype == np.int32
    np.testing.assert_array_equal(keys[:, None] < keys, scores[:, None] < scores)
