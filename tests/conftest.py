import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
ROOT = Path(__file__).parent.parent


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def mnist():
    from sdrml.datasets import read_split

    train, test = read_split(ROOT / "data" / "mnist.npz")
    return train.X, train.y, test.X, test.y


@pytest.fixture(scope="session")
def digits():
    from sklearn.datasets import load_digits

    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return X[order].astype(np.uint8), y[order]


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("SDRML_DATA"):
        pytest.skip("SDRML_DATA does not name the folder with optdigits/ and mq2008/")
    return Path(os.environ["SDRML_DATA"])
