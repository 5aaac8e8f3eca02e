"""`sdrml train sdr` on mixed tables, and with --regression."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import sdrml


@pytest.fixture
def rentals(cli, rng):
    """Demand peaks at noon, but only under a clear sky, and grows with the warmth."""
    n = 3000
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 8760, n), "h")
    frame = pd.DataFrame({"time": times, "sky": rng.choice(["clear", "rain", None], n), "warmth": rng.normal(15, 5, n)})
    frame["holiday"] = rng.random(n) < 0.5
    frame["demand"] = (
        50 * (frame.sky == "clear") * np.sin(np.pi * times.hour / 24) ** 2 + frame.warmth + 9 * frame.holiday
    )
    frame.loc[::50, "warmth"] = np.nan
    frame[:2500].to_csv("train.csv", index=False)
    frame[2500:].to_csv("test.csv", index=False)
    return frame


def step_names(path):
    return [type(step).__name__ for step in sdrml.load(path)]


def test_a_quantity_from_dates_categories_and_blanks(cli, rentals):
    trained = cli(
        "train sdr train.csv --label demand --feature time --regression --cv 2 --test test.csv -o model --json"
    )
    assert trained["cv"]["r2"]["mean"] > 0.9 and trained["test"]["r2"] > 0.9
    assert step_names("model") == ["RecordEncoder", "SDRRegressor"]
    assert sdrml.load("model")[0].kinds_[:3] == ["times", "categories", "numbers"]
    predicted = [row["demand"] for row in cli("predict model test.csv --json", told="filled")]
    np.testing.assert_allclose(predicted, sdrml.load("model").predict(rentals[2500:]))


def test_a_pipeline_from_python_predicts_from_a_file(cli, rentals):
    model = make_pipeline(sdrml.RecordEncoder(), sdrml.SDRRegressor()).fit(
        rentals.drop(columns="demand"), rentals.demand
    )
    sdrml.save(model, "model")
    predicted = [row["label"] for row in cli("predict model test.csv --json", told="filled")]
    np.testing.assert_allclose(predicted, model.predict(rentals[2500:]))


@pytest.mark.parametrize(
    "options, steps",
    [
        ("", ["RecordEncoder", "SDRClassifier"]),
        ("--encoder record --sdr-size 32 --sdr-len 4", ["RecordEncoder", "SDRClassifier"]),
        ("--sdr-size 512", ["TablePreparer", "FlyHash", "SDRClassifier"]),
    ],
)
def test_the_encoder_for_classes(cli, rentals, options, steps):
    rentals.assign(demand=np.where(rentals.demand > 30, "high", "low")).to_csv("a.csv", index=False)
    cli(f"train sdr a.csv --label demand -o model {options}")
    assert step_names("model") == steps and cli("evaluate model a.csv --json", told="filled")["accuracy"] > 0.75


def test_a_quantity_from_a_file_that_is_no_table(cli, rng):
    with open("a.libsvm", "w") as file:
        file.writelines(f"{a * b} 1:{a} 2:{b}\n" for a, b in rng.uniform(-1, 1, (1000, 2)))
    cli("train sdr a.libsvm --regression -o model")
    assert cli("evaluate model a.libsvm --json")["r2"] > 0.95
