"""Layers and losses against finite differences, and compiled training against plain steps."""

import copy

import numpy as np
import pytest
import twins
from scipy import sparse
from scipy.special import log_softmax, softmax

import sdrml
from sdrml import optim
from sdrml.optim import SGD, Adam, Dense, Network, RMSProp
from sdrml.optim.network import outputs_of
from sdrml_ext.linear import shuffled
from sdrml_ext.rows import Rows
from sdrml_ext.stack import Stack

FUNCTIONS = {
    optim.Identity: lambda x: x,
    optim.ReLU: lambda x: x.clip(0),
    optim.Sigmoid: lambda x: 1 / (1 + np.exp(-x)),
    optim.Tanh: np.tanh,
}
Y, QID = np.array([0, 2, 1, 1, 0, 3, 0, 0, 1, 2, 0, 1, 4] * 2), np.array([0] * 21 + [1, 2, 2, 2, 2])


def pairwise(scores, lambdarank=False, frozen=None):
    total, ranked = 0, scores if frozen is None else frozen
    for q in np.unique(QID):
        s, y = scores[q == QID, 0], Y[q == QID]
        discount = 1 / np.log2(np.argsort(np.argsort(-ranked[q == QID, 0])) + 2)
        ideal = np.sum((2.0 ** np.sort(y)[::-1] - 1) / np.log2(np.arange(len(y)) + 2))
        weight = np.abs(np.subtract.outer(2.0**y, 2.0**y) * np.subtract.outer(discount, discount)) / ideal
        total += np.sum((np.logaddexp(0, s[None] - s[:, None]) * (weight if lambdarank else 1))[y[:, None] > y[None]])
    return total


LOSSES = {
    "entropy": (
        optim.SoftmaxCrossEntropy(0.1),
        5,
        Y,
        lambda z, _: -np.mean(np.sum(log_softmax(z, 1) * (0.02 + 0.9 * np.eye(5)[Y]), 1)),
    ),
    "squared": (optim.SquaredError(), 5, np.eye(5)[Y], lambda z, _: np.mean(np.sum((z - np.eye(5)[Y]) ** 2, 1)) / 2),
    "pairs": (optim.PairwiseLogistic(), 1, (Y, QID), lambda z, _: pairwise(z)),
    "lambda": (optim.PairwiseLogistic(True), 1, (Y, QID), lambda z, start: pairwise(z, True, start)),
}


@pytest.mark.parametrize("activation", FUNCTIONS)
@pytest.mark.parametrize("name", LOSSES)
def test_gradients_match_finite_differences(rng, activation, name):
    loss, width, targets, twin = LOSSES[name]
    X, network = rng.standard_normal((26, 7)).astype("f"), Network([Dense(7, 19), activation(), Dense(19, width)], loss)
    network.parameters += rng.normal(0, 0.1, len(network.parameters))
    network.batch = X, targets

    def outputs(p):
        first, second = p[:152].reshape(8, 19), p[152:].reshape(20, width)
        return FUNCTIONS[activation](X @ first[:-1] + first[-1]) @ second[:-1] + second[-1]

    p = network.parameters.astype("d")
    differences = [
        (twin(outputs(p + h), outputs(p)) - twin(outputs(p - h), outputs(p))) / 2e-7 for h in 1e-7 * np.eye(len(p))
    ]
    assert network.fitness() == pytest.approx(twin(outputs(p), outputs(p)), rel=1e-5)
    np.testing.assert_allclose(network.gradient(), differences, atol=3e-5 * np.abs(differences).max())


@pytest.mark.parametrize("name", LOSSES)
def test_losses_are_stable_for_any_logits(rng, name):
    loss, width, targets, _ = LOSSES[name]
    outputs, deltas = rng.choice([-1e30, -1e4, 0, 1e4, 1e30], (26, width)).astype("f"), np.zeros((26, width), "f")
    assert np.isfinite(loss.bind(targets, width).evaluate(outputs, deltas)) and np.isfinite(deltas).all()


def published_step(name, p, g, state, t):
    m, v = state
    if name == "sgd":
        return p - 0.1 * g
    if name in ("momentum", "nesterov"):
        m[:] = 0.8 * m + g
        return p - 0.1 * (m if name == "momentum" else g + 0.8 * m)
    if name == "rmsprop":
        v[:] = 0.9 * v + 0.1 * g**2
        return p - 0.1 * g / (np.sqrt(v) + 1e-3)
    m[:], v[:] = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
    return p - 0.1 * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-3)


OPTIMIZERS = {
    "sgd": lambda **options: SGD(0.1, **options),
    "momentum": lambda **options: SGD(0.1, 0.8, **options),
    "nesterov": lambda **options: SGD(0.1, 0.8, True, **options),
    "rmsprop": lambda **options: RMSProp(0.1, epsilon=1e-3, **options),
    "adam": lambda **options: Adam(0.1, epsilon=1e-3, **options),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("d", 1e-12), ("f", 1e-5)])
def test_steps_follow_the_published_formulas(rng, name, dtype, tolerance):
    problem, state = optim.Sphere(rng.standard_normal(37).astype(dtype)), np.zeros((2, 37))
    p = problem.parameters.astype("d")
    OPTIMIZERS[name](weight_decay=0.5).minimize(problem, 6)
    for t in range(1, 7):
        p = published_step(name, p, 2 * p, state, t) - 0.1 * 0.5 * p
    np.testing.assert_allclose(problem.parameters, p, atol=tolerance)


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize("batch_size", [1, 2, 7, 26])
@pytest.mark.parametrize(("density", "activation"), [(0.1, optim.ReLU), (1, optim.Tanh)])
def test_a_compiled_epoch_is_the_same_steps(rng, name, batch_size, density, activation):
    X = rng.standard_normal((26, 60)) * (rng.random((26, 60)) < density) / 8
    layers = [Dense(60, 70), activation(), Dense(70, 9), activation(), Dense(9, 5)]
    compiled = Network(layers, optim.SoftmaxCrossEntropy())
    compiled.parameters += rng.normal(0, 0.02, len(compiled.parameters))
    plain, fast, slow = copy.deepcopy(compiled), OPTIMIZERS[name](), OPTIMIZERS[name]()
    fast.learning_rate = slow.learning_rate = 0.01
    list(compiled.epochs(fast, X, Y, 1, batch_size=batch_size, shuffle=False))
    batches = [(X[i : i + batch_size], Y[i : i + batch_size]) for i in range(0, 26, batch_size)]
    slow.minimize(plain, len(batches), batches)
    np.testing.assert_allclose(compiled.parameters, plain.parameters, atol=1e-4)


@pytest.mark.parametrize("n_in", [301, 1601, 3101])
@pytest.mark.parametrize("density", [0.1, 1])
def test_a_first_layer_in_slices_takes_the_same_steps(rng, n_in, density):
    X = rng.standard_normal((26, n_in)) * (rng.random((26, n_in)) < density) / 8
    compiled = Network([Dense(n_in, 115), optim.Tanh(), Dense(115, 5)], optim.SoftmaxCrossEntropy())
    compiled.parameters += rng.normal(0, 0.02, len(compiled.parameters))
    plain = copy.deepcopy(compiled)
    list(compiled.epochs(SGD(0.1), X, Y, 1, batch_size=25, shuffle=False, n_threads=3))
    SGD(0.1).minimize(plain, 2, [(X[:25], Y[:25]), (X[25:], Y[25:])])
    np.testing.assert_allclose(compiled.parameters, plain.parameters, atol=1e-5)


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_dropout_steps_follow_the_gradient_of_the_thinned_network(rng, activation):
    X = rng.standard_normal((26, 7))
    network = Network([Dense(7, 19), activation(), Dense(19, 5)], optim.SoftmaxCrossEntropy())

    def step(parameters):
        moved = Network(network.layers, network.loss, parameters=parameters)
        return next(moved.epochs(SGD(1.0), X, Y, 1, batch_size=26, dropout=0.4))[0], parameters - moved.parameters

    gradient = step(network.parameters)[1]
    slope = (step(network.parameters + 3e-3 * gradient)[0] - step(network.parameters - 3e-3 * gradient)[0]) / 6e-3
    assert slope == pytest.approx(gradient @ gradient, rel=0.02)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("density", [0.1, 1])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
def test_threads_do_not_change_training(rng, form, density, optimizer):
    X, y = form(rng.random((300, 500)) * (rng.random((300, 500)) < density)), rng.integers(0, 3, 300)
    model = sdrml.MLPClassifier((203, 30), optimizer, batch_size=70, epochs=2, weight_decay=0)
    fitted = [model.set_params(n_threads=n).fit(X, y)._parameters for n in (1, 2, 5)]
    assert all(np.array_equal(fitted[0], other) for other in fitted)


@pytest.mark.parametrize("n_classes", [2, 19])
def test_one_layer_rules(rng, n_classes):
    X, y = (rng.random((60, 21)) < 0.3) * 1.0, np.arange(60) % n_classes
    with_bias, weights, history, soft = np.c_[X, np.ones(60)], np.zeros((22, n_classes)), [], np.zeros((22, n_classes))
    for x, label in zip(with_bias, y, strict=True):
        guess = np.argmax(x @ weights - 0.01 * np.eye(n_classes)[label])  # a tie is a mistake
        weights[:, label] += 0.5 * x
        weights[:, guess] -= 0.5 * x
        history.append(weights.copy())
        soft += 0.1 * np.outer(x, np.eye(n_classes)[label] - softmax(x @ soft))
    for average, expected in [(False, weights), (True, np.mean(history, axis=0))]:
        model = sdrml.Perceptron(1, learning_rate=0.5, shuffle=False, average=average).fit(X, y)
        np.testing.assert_allclose(np.c_[model.coef_, model.intercept_].T, expected, atol=1e-6)
    np.testing.assert_allclose(sdrml.SDRClassifier(0.1).partial_fit(X, y).coef_.T, soft[:-1], atol=1e-5)


@pytest.mark.parametrize(("columns", "pool_share"), [((5, 7), 0.3), ((25, 23), 0.3), ((5, 7), 1.0)])
def test_spatial_pooler_follows_its_description(rng, columns, pool_share):
    X = rng.integers(0, 256, (40, 81)) * (rng.random((40, 81)) < 0.4) * (np.arange(81) > 30)
    options = {"radius": 3, "pool_share": pool_share, "density": 0.2, "stimulus_threshold": 3, "period": 9}
    pooler = sdrml.SpatialPooler((9, 9), columns, **options).partial_fit(np.zeros((1, 81)))
    for seen, x in enumerate(X, 2):
        winners, permanences, activity = twins.pooler_step(pooler, x, seen)
        np.testing.assert_array_equal(pooler.encode([x])[0], winners)
        pooler.partial_fit([x])
        np.testing.assert_allclose(pooler.permanences_, permanences, atol=1e-6)
        np.testing.assert_allclose(pooler._activity, activity, rtol=1e-5, atol=1e-7)


def test_every_order_of_a_shuffle_is_equally_likely():
    orders, counts = np.unique([shuffled(4, seed) for seed in range(12_000)], axis=0, return_counts=True)
    assert (np.sort(orders) == np.arange(4)).all() and len(orders) == 24 and 420 < counts.min() < counts.max() < 580


@pytest.mark.parametrize("n", [37, 450])
def test_lambdarank_ranks_ties_worse_first_in_short_and_long_queries(rng, n):
    y, scores = np.sort(rng.integers(0, 4, n))[::-1], rng.integers(-3, 4, (n, 1)).astype("f")
    discount = 1 / np.log2(np.argsort(np.lexsort((-np.arange(n), -scores[:, 0]))) + 2)
    gain = (2.0**y - 1) / np.sum((2.0**y - 1) / np.log2(np.arange(n) + 2))
    weight = np.subtract.outer(gain, gain).clip(0) * np.abs(np.subtract.outer(discount, discount))
    loss = optim.PairwiseLogistic(True).bind((y, np.zeros(n)), 1).evaluate(scores, np.zeros_like(scores))
    assert loss == pytest.approx(np.sum(weight * np.logaddexp(0, scores.T - scores)), rel=1e-4)


@pytest.mark.parametrize("width", [3, 17, 64, 105, 113, 200, 209, 430])
def test_sparse_rows_in_blocks_give_what_each_gives_alone(rng, width):
    X = (rng.standard_normal((150, 700)) * (rng.random((150, 700)) < 0.2)).astype(np.float32)
    X[5], X[6, :400], X[7, 100:] = 0, 0, 0
    network, out = Network([Dense(700, width)], optim.SquaredError()), np.empty((150, width), np.float32)
    network.parameters = rng.standard_normal(701 * width)
    assert Stack(network.shape, network.parameters, Rows(sparse.csr_array(X)), 150).predict(0, out)
    weights = network.parameters.reshape(701, width).astype(float)
    np.testing.assert_allclose(out, X @ weights[:-1] + weights[-1], atol=1e-4)
    alone = [outputs_of(network.shape, network.parameters, Rows(row[None]), 1) for row in X]
    np.testing.assert_array_equal(out, np.vstack(alone))


def test_a_shared_step_is_the_same_step_or_none(rng, monkeypatch):
    start = rng.standard_normal(10_001, np.float32)
    alone = Adam().minimize(optim.Sphere(start), 3).parameters
    monkeypatch.setattr("sdrml.optim.optimizers.SHARE_BYTES", 1000)
    monkeypatch.setattr("sdrml.optim.optimizers.thread_count", lambda n_threads: 3)
    np.testing.assert_allclose(Adam().minimize(optim.Sphere(start), 3).parameters, alone, atol=1e-6)
    start[-1] = 1e15
    point = optim.Sphere(start)
    with pytest.raises(optim.DivergenceError):
        SGD(1e30).step(point)
    np.testing.assert_array_equal(point.parameters, start)
