"""The commands on tables as people have them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sdrml


@pytest.fixture
def people(cli, rng):
    """Whether one left depends on a category and on a tiny number, and not on the large one."""
    n = 600
    frame = pd.DataFrame(
        {
            "PersonId": [f"{i:04}" for i in range(n)],
            "Name": [f'Doe, "J{i}"' for i in range(n)],
            "Plan": rng.choice(["basic", "plus", None], n),
            "Rate": rng.normal(0, 0.001, n),
            "Income": np.where(rng.random(n) < 0.1, np.nan, rng.normal(5e4, 1e4, n).round()),
        }
    )
    frame["Left"] = ((frame.Plan == "plus") | (frame.Rate > 0.0005)).astype(int)
    frame[:500].to_csv("train.csv", index=False)
    frame[500:].to_csv("test.csv", index=False)
    return frame


@pytest.mark.parametrize("model", ["memory", "mlp", "perceptron", "sdr"])
def test_a_mixed_table_from_its_raw_file(cli, people, model):
    trained = cli(f"train {model} train.csv --id PersonId --label Left -o model --test test.csv --json")
    assert trained["test"]["accuracy"] >= 0.85 and trained["categories"] == ["Plan"]
    assert trained["filled"] == people[:500].isna().sum().sum() and trained["left_out"][0].startswith("Name")
    assert sdrml.load("model").score(people[500:], people.Left[500:]) == trained["test"]["accuracy"]


def test_one_command_gives_a_submission_file(cli, people):
    assert "--label Plan, --label Left" in cli("train mlp train.csv --id PersonId -o model", 1)
    assert "Label: column 6 (Left)" in cli("train mlp train.csv --id 0 --label Left -o model")
    later = people[500:].drop(columns="Left").assign(Plan="unseen")
    later.iloc[:, ::-1].to_parquet("later.parquet")
    later.to_csv("bare.csv", index=False, header=False)
    told = f"filled {later.Income.isna().sum()} empty cells; passed over 100 cells"
    cli("predict model later.parquet --proba -o out.csv", told=told)
    assert cli("predict model bare.csv --proba", told=told) == Path("out.csv").read_text()
    out = pd.read_csv("out.csv", dtype={"PersonId": str})
    assert list(out) == ["PersonId", "Left", "proba_0", "proba_1"] and out.PersonId.tolist() == later.PersonId.tolist()
    assert ((out.proba_1 > 0.5) == out.Left).all() and np.allclose(out.proba_0 + out.proba_1, 1)


def test_cross_validation_scores_rows_that_were_not_learned(cli, people, rng):
    scores = cli("train memory train.csv test.csv --id 0 --label Left --cv 3 --json")
    assert scores["samples"] == 600 and len(scores["cv"]["accuracy"]["folds"]) == 3
    assert scores["cv"]["accuracy"]["mean"] > 0.9
    people.assign(Left=rng.integers(0, 2, 600)).to_csv("noise.csv", index=False)
    assert cli("train memory noise.csv --id 0 --label Left --cv 3 --json")["cv"]["accuracy"]["mean"] < 0.6
    assert "at least 2" in cli("train memory noise.csv --id 0 --label Left --cv 1", 1)


def test_noisy_labels_get_more_neighbours_and_clean_ones_do_not(cli, rng):
    X = rng.standard_normal((600, 4))
    for y, is_noisy in ((rng.logistic(X[:, 0]) > 0, True), (np.sin(3 * X[:, 0]) > 0, False)):
        pd.DataFrame(X[:, : 4 if is_noisy else 2]).add_prefix("x").assign(label=y).to_csv("a.csv", index=False)
        cli("train memory a.csv -o model")
        assert (sdrml.load("model")[-1].n_neighbors > sdrml.MemoryClassifier().n_neighbors) == is_noisy


def test_numbers_as_categories(cli, people):
    people.assign(Plan=people.Plan.map({"basic": 1, "plus": 2}).fillna(3).astype(int)).to_csv("codes.csv", index=False)
    cli("train memory codes.csv --id 0 --label Left --category Plan -o model")
    assert sdrml.load("model")[0].categories_ == [["1", "2", "3"]]


@pytest.mark.parametrize("kind", ["pixels", "embedding", "measurements"])
def test_pixels_and_embeddings_are_left_as_they_are_and_blanks_are_filled(cli, mnist, rng, kind):
    X = mnist[0][:99] if kind == "pixels" else rng.standard_normal((99, 96))
    frame = (
        pd.DataFrame(X * ([1] * 95 + [1000]) if kind == "measurements" else X)
        .add_prefix("f")
        .assign(label=[0, 1, 2] * 33)
    )
    frame.to_csv("a.csv", index=False)
    cli("train memory a.csv -o model")
    assert isinstance(sdrml.load("model"), sdrml.MemoryClassifier) == (kind != "measurements")
    frame.assign(f7=None).to_csv("b.csv", index=False)
    assert cli("evaluate model b.csv --json", told="filled 99 empty cells")["accuracy"] == 1
    assert "line 2: column 8 (f7) is empty" in cli("dedup b.csv", 1)


def test_ids_with_no_header(cli):
    line = "train memory in/id_then_label_train.csv --test in/id_then_label_test.csv -o model --json"
    assert "column 1 looks like an id" in cli(line, 1)
    assert cli(f"{line} --ignore 0")["test"]["accuracy"] == cli(f"{line} --id 0")["test"]["accuracy"] == 1
    assert cli("predict model in/id_then_label_test.csv").split()[:3] == ["id,label", "539707,P", "136196,Q"]
    pd.read_csv("in/id_then_label_test.csv", header=None).drop(columns=1).to_csv("a.csv", header=False, index=False)
    assert cli("predict model a.csv") == cli("predict model in/id_then_label_test.csv")


def test_a_file_that_lacks_the_id_is_not_read_a_column_off(cli, rng):
    y = np.arange(60) % 2
    frame = pd.DataFrame({"id": np.arange(60), "a": y * 9 + rng.random(60), "b": rng.random(60), "y": y})
    frame.to_csv("a.csv", header=False, index=False)
    frame.drop(columns="id").to_csv("b.csv", header=False, index=False)
    cli("train memory a.csv --id 0 -o model")
    assert [row["label"] for row in cli("predict model b.csv --json")] == y.tolist()


def test_the_label_is_never_a_wrong_guess(cli, rng):
    assert cli("train memory in/label_vs_name.csv -o model --json")["label"] == "status"
    assert "--label side, --label Outcome" in cli("train memory in/label_vs_text_feature.csv -o model", 1)
    assert cli("train memory in/label_vs_text_feature.csv --label Outcome -o model --json")["features"] == 3
    assert "--label 0, --label 1" in cli("train memory in/label_last_integers.csv -o model", 1)
    assert "line 9" in cli("train memory in/label_open_quote.csv -o model", 1)
    for prices in (rng.integers(1000, 4000, 2000) * 100, rng.random(2000).round(2)):
        pd.DataFrame({"area": rng.random(2000), "price": prices}).to_csv("a.csv", index=False)
        assert "--regression" in cli("train memory a.csv --label price -o model", 1)
    assert "--regression does not apply to memory" in cli("train memory a.csv --label price --regression -o m", 1)


def test_naive_bayes_on_measurements(cli):
    assert cli("train naive-bayes in/nb_one_zero.csv --test in/nb_one_zero.csv -o m --json")["test"]["accuracy"] == 1


def test_regression(cli, rng):
    area, town = rng.uniform(30, 200, 400), rng.choice(["a", "b"], 400)
    frame = pd.DataFrame({"area": area, "town": town, "price": 3000 * area + 1e5 * (town == "a")})
    frame.to_csv("a.csv", index=False)
    assert "--label price" in cli("train mlp a.csv --regression -o model", 1)
    trained = cli("train mlp a.csv --label price --regression --cv 2 -o model --json")
    scores = cli("evaluate model a.csv --json --plot a.png")
    errors = [row["price"] for row in cli("predict model a.csv --json")] - frame.price
    assert trained["cv"]["r2"]["mean"] > 0.95 and scores["r2"] > 0.95
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_libsvm(cli):
    cli("train memory in/classes.libsvm -o model")
    Path("narrow").write_text("0 1:0.1 3:1\n")
    assert cli("predict model in/classes.libsvm narrow").split() == ["label", "1", "-1", "1", "-1", "-1"]


def test_ranking_a_table_and_a_file_with_no_qid(cli, rng):
    price = rng.lognormal(8, 1, 400)
    frame = pd.DataFrame({"qid": np.arange(400) % 20, "doc_id": range(400), "price": price, "shop": ["a", "b"] * 200})
    frame.assign(relevance=np.digitize(price, [2000, 5000])).to_json("a.jsonl", orient="records", lines=True)
    trained = cli("train ranknet a.jsonl --validation a.jsonl --test a.jsonl --cv 2 -o model --json")
    assert trained["test"]["ndcg@10"] > 0.95 and trained["cv"]["ndcg@10"]["mean"] > 0.9
    assert cli("predict model a.jsonl").split()[22].startswith("1,21,")
    frame.drop(columns="qid").assign(label=1).to_csv("a.csv", index=False)
    assert "--qid" in cli("train ranknet a.csv -o model", 1)
    cli("train ranknet in/rank_train.txt -o model")
    assert len({row["score"] for row in cli("predict model in/rank_no_qid.txt --json")}) == 2


@pytest.mark.parametrize("name", ["doc_id", "user_id", "PassengerId", "movieId", "idx"])
def test_an_id_is_no_part_of_a_vector(cli, name):
    cli("dedup in/ids_doc_id.csv", 1)
    frame = pd.read_csv("in/ids_doc_id.csv").rename(columns={"doc_id": name})
    pd.concat([frame, frame[3:4].assign(**{name: 77})]).to_csv("a.csv", index=False)
    assert f"--id {name}" in cli("dedup a.csv", 1) and f"--id {name}" in cli("index a.csv -o memory", 1)
    rows = cli(f"dedup a.csv --id {name} --json")
    assert [(row[name], row["duplicate_of"]) for row in rows if row["duplicate_of"]] == [("77", "1003")]


def test_keys_come_from_ids_and_words(cli):
    cli("index in/words_two_quotes.txt -o memory")
    found = cli("search memory in/words_count_line.vec --json")
    assert (found[2]["query"], found[2]["key"]) == ("w2", '"hello')
    cli("index in/ids_doc_id.csv --id doc_id -o memory")
    assert cli("search memory in/ids_doc_id.csv").split()[1] == "1000,1,1000,1.0"
    assert "both have the id '1000'" in cli("index in/ids_doc_id.csv in/ids_doc_id.csv --id 0 -o memory", 1)
    assert cli("index in/vector_in_one_cell.csv -o memory --json", told="text (not the vector)")["vectors"] == 6
    assert cli("index in/four.fvecs -o memory --json")["features"] == 128


def test_no_row_is_dropped_by_a_measure_that_does_not_suit_it(cli, rng):
    assert "--measure equal" in cli("dedup in/measurements.csv", 1)
    np.save("a.npy", rng.normal(50, 3, (40, 30)))
    assert "point the same way" in cli("dedup a.npy", 1)
    assert cli("dedup a.npy --measure cosine --json")[5]["duplicate_of"] == 0
    twice = cli("dedup in/measurements.csv in/measurements.csv --measure equal --json")
    assert [row["duplicate_of"] for row in twice] == [None] * 12 + list(range(12))
    Path("a.csv").write_text("size,colour\n1,red\n1,blue\n1.0,red\n")
    assert [row["duplicate_of"] for row in cli("dedup a.csv --measure equal --json")] == [None, None, 0]


def test_a_row_of_zeros_matches_nothing_and_is_counted(cli):
    figures = cli("index in/one_zero_row.csv -o memory --json", told="1 row of zeros")
    assert (figures["vectors"], figures["zero_rows"]) == (11, 1)
    found = cli("search memory in/one_zero_row.csv --json", told="1 row of zeros")
    assert [row["key"] for row in found] == [0, 1, 2, None, *range(4, 12)]
    Path("zeros.csv").write_text("0," * 15 + "0\n")
    assert cli("search memory zeros.csv", told="1 row of zeros").split()[1] == "0,,,"
    assert cli("dedup zeros.csv", told="1 row of zeros").split()[1] == "0,,"


OLD = Path(__file__).parent / "files"


@pytest.mark.parametrize("name", ["named", "unnamed"])
def test_a_model_that_the_released_command_saved_predicts_as_it_did(cli, name):
    expected = json.loads((OLD / f"{name}.v2.json").read_text())
    for table in sorted(OLD.glob(f"{name}-*.csv")):
        assert cli(f"predict {OLD / name}.v2.sdrml {table} --json") == expected


def test_a_model_with_no_values_for_blanks_names_the_cell(cli):
    Path("a.csv").write_text("u,v,n\n1,2,3\n1,,3\n")
    assert "line 3: column 2 (v) is empty" in cli(f"predict {OLD}/named.v2.sdrml a.csv", 1)


def test_files_with_and_without_ids_are_not_written_under_one_header(cli, people):
    cli("train memory train.csv --id PersonId --label Left -o model")
    people.drop(columns="PersonId").to_csv("bare.csv", index=False)
    assert "bare.csv: some of the files have ids" in cli("predict model test.csv bare.csv -o out.csv", 1)
