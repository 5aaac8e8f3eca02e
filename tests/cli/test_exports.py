"""The commands on what databases, pandas and R write: dates, marks for no value, and columns that fill late."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sdrml
from sdrml._core.spellings import as_milliseconds
from sdrml.datasets import Samples, read_samples

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "mysql": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="\\N"),
    "r": lambda frame, path: frame.to_csv(path, na_rep="NA"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


def test_dates_are_milliseconds():
    texts = ["1970-01-02", "1970-01-01T00:00:01.5Z", "1970-01-01 01:30:00+0130", "1969-12-31 23:00-01", "1/2/70", None]
    assert as_milliseconds(pa.array(texts)).to_pylist() == [86_400_000, 1500, 0, 0, None, None]


def test_every_export_of_a_table_gets_the_same_predictions(cli, rng):
    days = rng.permutation(300)
    frame = pd.DataFrame({"joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), "label": days > 150})
    frame = frame.assign(plan=rng.choice(["a", "b", None], 300), kids=rng.choice([0, 1, np.nan], 300))
    frame.loc[7, "joined"] = pd.NaT
    for name, write in WRITERS.items():
        write(frame, name)
    trained = cli("train perceptron csv -o model --cv 3 --json")
    assert trained["categories"] == ["plan"] and trained["cv"]["accuracy"]["mean"] > 0.9
    cli("train mlp csv -o model --epochs 2")
    assert len({cli(f"predict model {name} --proba", told="filled") for name in WRITERS}) == 1
    model = sdrml.load("model")
    assert cli("train perceptron csv --category joined --cv 2 --json")["categories"] == ["joined", "plan"]
    assert np.array_equal(model.predict_proba(frame), model.predict_proba(pd.read_csv("csv")))
    assert sdrml.TablePreparer().fit(frame[["joined", "plan"]]).kinds_ == ["number", "text"]


@pytest.mark.parametrize("command", ["mlp", "perceptron", "naive-bayes"])
def test_a_model_learns_from_the_weekday(cli, command, rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(900), "D")
    frame = pd.DataFrame({"day": days, "label": days.day_of_week >= 5})
    frame[:700].to_csv("train", index=False)
    frame[700:].to_csv("test", index=False)
    cli(f"train {command} train -o model")
    assert cli("evaluate model test --json")["accuracy"] == 1


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_columns_that_fill_late(cli, form):
    rows = np.arange(2400)
    is_late = rows >= 1200
    frame = pd.DataFrame(
        {
            "bonus": np.where(is_late, rows % 3 + 0.5, np.nan),
            "coupon": np.where(is_late, "spring", None),
            "size": rows % 5 + 10.5,
            "remark": [f"said {row}" if row % 9 == 0 else None for row in rows],
            "agent": [f"a{row // 10 % 100}" if row % 10 == 0 else None for row in rows],
            "left": np.where(is_late, "1970-01-02", None),
            "label": rows % 2,
        }
    )
    WRITERS[form](frame, "table")
    WRITERS[form](frame[:1300], "first")
    WRITERS[form](frame[1300:], "second")
    trained = cli("train naive-bayes first second -o model --json")
    assert trained["categories"] == ["coupon", "agent"] and trained["left_out"][0].startswith("remark")
    assert sdrml.load("model")[0].medians_.tolist() == [1.5, 12.5, 86_400_000]
    assert cli("predict model table", told="filled").count("\n") == 2401


def test_a_stray_word_in_numbers_that_come_late(cli):
    cells = [""] * 1200 + ["1.5"] * 100 + ["oops"]
    pd.DataFrame({"a": 0.5, "b": cells, "label": np.arange(1301) % 2}).to_csv("table", index=False)
    assert "line 1302: column 2 (b) has 'oops'" in cli("train mlp table -o model", status=1)


@pytest.mark.parametrize("mark", ["NA", "NULL", "\\N", "nan"])
def test_a_missing_label_is_no_class_of_text(cli, mark):
    Path("table").write_text(f"a,label\n1,yes\n2,no\n3,{mark}\n")
    assert "line 4" in cli("train mlp table -o model", status=1)


@pytest.mark.parametrize("labels", [["EU", "AS", "NA"], ["Mild", "Severe", "None"], ["Fe", "Cl", "Na"]])
def test_classes_that_look_like_missing_labels(tmp_path, labels):
    pd.DataFrame({"a": [1, 2, 3], "label": labels}).to_csv(tmp_path / "table", index=False)
    assert read_samples(tmp_path / "table").y.tolist() == labels


def test_evaluate_takes_no_other_column_for_the_label(cli, rng):
    frame = pd.DataFrame({"a": rng.random(40), "paid": np.arange(40) % 2, "left": np.arange(40) // 20})
    frame.to_csv("train", index=False)
    frame.drop(columns="left").to_csv("test", index=False)
    cli("train naive-bayes train --label left --ignore paid -o model")
    assert "'left'" in cli("evaluate model test", status=1)


@pytest.mark.parametrize(
    ("cell", "value"),
    [("$1,200.50", 1200.5), ("($3.50)", -3.5), ("-£7", -7), ("$1,250", 1250), ("1.200,50 €", 1200.5), ("₹ 73", 73),
     ("12,5 €", 12.5), ("1,200.5", 1200.5)],
)  # fmt: skip
def test_money(cli, cell, value):
    pd.DataFrame({"a": [0.5, 1.5], "paid": cell, "label": [0, 1]}).to_csv("table", index=False)
    cli("train naive-bayes table -o model")
    assert sdrml.load("model")[0].medians_[1] == value


@pytest.mark.parametrize("cells", [["$5", "€5"], ["€5", "€1.250"], ["5", "5%"], ["5", "441 555 105"]])
def test_amounts_with_two_readings(cli, cells):
    pd.DataFrame({"a": [0.5, 1.5], "paid": cells, "label": [0, 1]}).to_csv("table", index=False)
    assert f"line 3: column 2 (paid) has {cells[1]!r}" in cli("train naive-bayes table -o model", status=1)


def test_bins_are_categories(cli, rng):
    pd.DataFrame({"age": pd.cut(rng.random(40), 3), "label": np.arange(40) % 2}).to_csv("table", index=False)
    assert cli("train naive-bayes table -o model --json")["categories"] == ["age"]


@pytest.mark.parametrize("form", WRITERS)
def test_equal_rows_with_blanks_and_long_numbers(cli, form):
    frame = pd.DataFrame({"account": 2**60 + np.array([1, 2, 1, 2]), "age": [np.nan, np.nan, np.nan, 0], "town": "x"})
    WRITERS[form](frame, "table")
    found = cli("dedup table --measure equal", told="row labels" if form == "r" else "")
    assert found.splitlines()[1:] == ["0,,", "1,,", "2,0,1.0", "3,,"]


def test_a_year_is_no_component_of_a_vector(cli, rng):
    pd.DataFrame(rng.normal(size=(20, 16))).add_prefix("e").assign(year=2020).to_csv("table", index=False)
    cli("index table -o memory", told="left out year")
    assert len(cli("search memory table -k 5 --min-similarity 0.99").splitlines()) == 21


def test_samples_that_were_pickled_with_fewer_fields():
    samples = Samples(np.eye(2), left_out=["a"])
    del samples.ids, samples.left_out
    assert not pickle.loads(pickle.dumps(samples)).left_out


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%Y/%m/%d", "%m/%d/%y", "%d %b %Y", "%d/%m/%Y 00:00"])
def test_dates_in_other_forms_give_the_predictions_of_iso_ones(cli, form, rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, 300), "D")
    frame = pd.DataFrame({"day": days.where(np.arange(300) != 7), "label": days > "2021-03-01"})
    later = pd.DataFrame({"day": pd.to_datetime(["2021-01-06", "2021-06-01"]), "n": 1})  # which show no order
    outputs = []
    for date_format in "%Y-%m-%d", form:
        frame.to_csv("train", index=False, date_format=date_format)
        later.to_csv("later", index=False, date_format=date_format)
        cli("train mlp train -o model")
        outputs.append(cli("predict model later --proba"))
    assert outputs[0] == outputs[1] and [line[:4] for line in outputs[0].split()[1:]] == ["Fals", "True"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("{0} kg", "has quantities such as '0 kg'"), ("0:{0:02}:30", "'0:00:30'"), ("01/0{1}/2020", "is not clear")],
)
def test_a_column_that_would_teach_nothing_as_text_is_refused(cli, cell, cause):
    pd.DataFrame({"a": [cell.format(i % 50, 1 + i % 9) for i in range(400)], "label": [0, 1] * 200}).to_csv("a.csv")
    assert cause in cli("train mlp a.csv -o model", 1)
    assert "Categories: a" in cli("train mlp a.csv -o model --category a")


def test_a_label_may_be_money_and_must_have_one_spelling(cli, rng):
    size = rng.uniform(1, 9, 200).round(2)
    table = {"size": size, "price": [f"${20_000 * x:,.0f}" for x in size], "kind": ["left", "Left"] * 100}
    pd.DataFrame(table).to_csv("a.csv", index=False)
    assert cli("train mlp a.csv --label price --regression --cv 2 --json")["cv"]["r2"]["mean"] > 0.95
    assert "has both 'left' and 'Left'" in cli("train mlp a.csv --label kind -o model", 1)
    assert "2 classes" in cli("train mlp a.csv --label kind -o model --classes")
