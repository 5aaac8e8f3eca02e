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
    trained = cli("train sdr train.csv --label demand --regression --cv 2 --test test.csv -o model --json")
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
        ("--encoder record", ["RecordEncoder", "SDRClassifier"]),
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


def split(frame, **options):
    frame[:1500].to_csv("train.csv", index=False, **options)
    frame[1500:].to_csv("test.csv", index=False, **options)


@pytest.fixture
def mixed(rng):
    return pd.DataFrame(rng.normal(size=(2000, 8))).add_prefix("x").assign(kind=rng.choice(["p", "q"], 2000))


@pytest.mark.parametrize("header", [True, False])
def test_a_class_that_depends_on_a_combination_among_useless_columns(cli, mixed, header):
    split(mixed.assign(y=(mixed.kind == "p") ^ (mixed.x3 > 0)), header=header)
    trained = cli("train sdr train.csv --label last --test test.csv -o model --json")
    assert trained["steps"] == step_names("model") == ["RecordEncoder", "FlyHash", "SDRClassifier"]
    assert cli("evaluate model test.csv --json")["accuracy"] == trained["test"]["accuracy"] > 0.95


def test_learning_nothing_is_told_once(cli, mixed, rng):
    split(mixed.assign(y=rng.integers(0, 2, 2000)))
    cli("train sdr train.csv --label y --cv 2 -o model", told="constant guess")


def test_a_quantity_from_a_wide_table(cli, rng):
    frame = pd.DataFrame(rng.random((2000, 130))).add_prefix("x")
    split(frame.assign(y=frame.x5 + np.sin(6 * frame.x120)))
    assert cli("train sdr train.csv --label y --regression --test test.csv -o model --json")["test"]["r2"] > 0.95


@pytest.mark.parametrize("zone", [None, "Asia/Kolkata"])
@pytest.mark.parametrize("file", ["a.csv", "a.parquet"])
def test_a_lone_timestamp_gives_its_hour_and_its_trend(cli, rng, zone, file):
    times = pd.Timestamp("2020-01-01", tz=zone) + pd.to_timedelta(rng.integers(0, 2 * 10**6, 2000), "min")
    frame = pd.DataFrame({"time": times, "y": times.year + np.sin(times.hour * np.pi / 12)})
    frame.to_csv(file, index=False) if file == "a.csv" else frame.to_parquet(file)
    assert cli(f"train sdr {file} --label y --regression --test {file} -o model --json")["test"]["r2"] > 0.95
    predicted = [row["y"] for row in cli(f"predict model {file} --json")]
    for form in frame, frame.astype({"time": str}):
        np.testing.assert_allclose(predicted, sdrml.load("model").predict(form))


def test_dates_and_numbers_that_are_called_categories_stay_so(cli, rng):
    frame = pd.DataFrame({"day": rng.choice(["2024-01-01", "2024-01-02"], 200), "zip": rng.integers(100, 150, 200)})
    frame.assign(y=rng.random(200)).to_csv("a.csv", index=False)
    cli("train sdr a.csv --label y --regression --category day --category zip --encoder record -o model")
    assert sdrml.load("model")[0].kinds_ == ["categories", "categories"]


def test_the_options_for_the_training_file_fit_a_test_file_of_another_layout(cli, rng):
    frame = pd.DataFrame({"id": range(200), "target": rng.integers(0, 2, 200), "x": rng.choice([-1.5, 1.5], 200)})
    frame["y"] = 1 * (frame.x > 0)
    frame.to_csv("train.csv", index=False)
    line = "train memory train.csv --id id --ignore target --test test.csv -o model --json --label "
    for columns, header, label in [(["y", "x", "target"], True, "last"), (["x", "y"], True, "y"), (frame, False, "y")]:
        frame[list(columns)].to_csv("test.csv", index=False, header=header)
        assert cli(line + label)["test"]["accuracy"] == 1
