import pickle

import numpy as np
import pytest

from sdrml import optim
from sdrml.optim import SGD, Adam, Derivable, DivergenceError, RMSProp, check_gradient, compare


class Mean(Derivable):
    calls = 0

    def calculate_fitness(self):
        self.calls += 1
        return np.mean((self.batch - self.parameters) ** 2)

    def calculate_gradient(self):
        self.calls += 100
        return 2 * (self.parameters - self.batch.mean())


def test_values_are_cached_and_never_stale():
    data = np.array([1.0, 3.0])
    solution = Mean([0], data)
    assert (solution.fitness(), solution.fitness(), solution.calls) == (5, 5, 1)
    assert (solution.gradient()[0], solution.gradient()[0], solution.calls) == (-4, -4, 101)
    solution.parameters[0] = 2
    data[:] = 0
    assert (solution.fitness(), solution.gradient()[0]) == (1, 0)
    solution.batch = data
    assert solution.fitness() == 4
    for array in (solution.batch, solution.gradient()):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1


@pytest.mark.parametrize("problem", [optim.Sphere, optim.Rosenbrock, optim.Rastrigin, optim.Ackley])
def test_problems_have_right_gradients_and_minima(rng, problem):
    assert check_gradient(problem(rng.standard_normal(7))) < 1e-6
    best = problem(np.full(7, float(problem is optim.Rosenbrock)))
    assert best.fitness() == pytest.approx(0, abs=1e-12) and not best.gradient().any()


def test_the_checker_catches_a_wrong_gradient():
    class Wrong(optim.Sphere):
        def calculate_gradient(self):
            return self.parameters

    assert check_gradient(Wrong([1, 2])) == pytest.approx(0.5)


def test_schedules_and_history():
    optimizer = SGD(0.25, schedule="linear")
    assert optimizer.minimize(optim.Sphere([8]), 2).parameters[0] == 3 and optimizer.history == [64, 16]
    assert SGD(0.25, schedule=lambda done: 2).minimize(optim.Sphere([8]), 1).fitness() == 0


def test_divergence_leaves_finite_parameters():
    problem = optim.Rosenbrock([3, -3])
    with pytest.raises(DivergenceError, match="learning_rate below 1"):
        SGD(1).minimize(problem)
    assert np.isfinite(problem.parameters).all()


def test_compare_gives_a_table_and_a_plot(tmp_path):
    problem = optim.Rosenbrock([-1.2, 1])
    result = compare(problem, {"adam": Adam(0.1), "[red]$rms$": RMSProp(), "wild": SGD(1)}, 1000, tmp_path / "a.png")
    assert result["adam"].history[-1] < 1e-3 and problem.parameters[0] == -1.2
    assert "[red]$rms$" in str(result) and "diverged" in str(result)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_a_layer_written_in_python_trains_in_a_network(rng):
    class Scale(optim.Layer):
        size = 1

        def forward(self, parameters, inputs):
            return inputs * (1 + self.own(parameters))

        def backward(self, parameters, inputs, outputs, deltas, gradient):
            self.own(gradient)[:] = np.sum(inputs * deltas)
            return deltas * (1 + self.own(parameters))

    X, network = rng.standard_normal((50, 3)), optim.Network([optim.Dense(3, 1), Scale()], optim.SquaredError())
    network.batch = X, X @ [1, 2, 3]
    assert check_gradient(network) < 1e-2
    assert Adam(0.05).minimize(network, 400).fitness() < 1e-4


def test_a_step_uses_a_cached_value_only_while_it_is_fresh():
    solution, optimizer = Mean([0], np.array([1.0, 3.0])), SGD(0.25)
    solution.gradient()
    optimizer.step(solution)
    assert (solution.parameters[0], solution.calls, solution.fitness()) == (1, 101, 2)
    solution.parameters[0] = 4
    optimizer.step(solution)
    assert (solution.parameters[0], optimizer.history) == (3, [5, 5])


def test_a_gradient_may_be_a_view_of_the_parameters():
    class Mirror(optim.Sphere):
        def calculate_gradient(self):
            return self.parameters

    assert SGD(0.5, 0.5, nesterov=True).minimize(Mirror([8]), 1).parameters[0] == 2


@pytest.mark.parametrize("optimizer", [SGD(2, 0.9), Adam(), RMSProp()])
def test_a_large_step_is_all_or_nothing(optimizer):
    class Given(optim.Sphere):
        def calculate_gradient(self):
            return self.batch

    gradient = np.ones(1_000_001, "f")
    solution = Given(gradient, gradient)
    optimizer.step(solution)
    moved, moments = solution.parameters.copy(), optimizer.moments.copy()
    assert moved.min() == moved.max() < 1
    gradient[-1] = np.inf
    solution.batch = gradient
    with pytest.raises(DivergenceError):
        optimizer.step(solution)
    assert np.array_equal(solution.parameters, moved) and np.array_equal(optimizer.moments, moments)


def test_a_pickle_has_no_cache_and_no_private_class():
    sphere = optim.Sphere([1, 2], batch=({"X": np.ones(2)}, 3))
    fresh = pickle.dumps(sphere)
    sphere.gradient()
    assert pickle.dumps(sphere) == fresh and b"_FrozenDict" not in fresh
    batch = pickle.loads(fresh).batch
    assert batch[0]["X"].tolist() == [1, 1] and not batch[0]["X"].flags.writeable
    with pytest.raises(TypeError):
        batch[0]["X"] = None
