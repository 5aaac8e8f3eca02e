"""Far too many epochs or steps, by a slip or from a forged file, can be stopped and harm nothing."""

import os
import pickle
import signal
import threading

import numpy as np
import pytest

import sdrml
from sdrml import optim

LEARNERS = ["MLPClassifier", "MLPRegressor", "Perceptron", "SDRClassifier", "SDRRegressor", "RankNet", "SpatialPooler"]


@pytest.fixture
def interrupted(request):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))

    def run(task):
        timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
        request.addfinalizer(timer.cancel)
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            task()

    return run


@pytest.mark.parametrize("name", LEARNERS)
def test_ctrl_c_ends_endless_epochs_and_keeps_the_last_fit(rng, interrupted, name):
    X = rng.standard_normal((100, 4))
    data = (X, (X[:, 0] > 0).astype(int), *[np.arange(100) // 10] * (name == "RankNet"))
    model = getattr(sdrml, name)(epochs=1).fit(*data).set_params(epochs=2**62)
    before = pickle.dumps(model)
    interrupted(lambda: model.fit(*data))
    assert pickle.dumps(model) == before


def test_ctrl_c_ends_endless_steps(interrupted):
    optimizer = optim.SGD(0.1, schedule="cosine")
    interrupted(lambda: optimizer.minimize(optim.Sphere([1.0]), 2**62))
    assert optimizer.n_steps == len(optimizer.history) > 0
