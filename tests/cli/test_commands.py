import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sdrml
from sdrml.cli import run


@pytest.fixture
def frame(cli, digits):
    frame = pd.DataFrame(digits[0]).add_prefix("p").assign(kind=np.array(["=1+1", *"bcdefghij"])[digits[1]])
    frame[:1400].to_csv("train.csv", index=False)
    frame[1400:].iloc[:, ::-1].to_csv("test.csv", index=False)
    return frame[1400:]


@pytest.mark.parametrize(
    "model", ["memory", "mlp --hidden 30", "naive-bayes --threshold 7", "perceptron", "sdr", "sdr --encoder pooler"]
)
def test_train_evaluate_predict(cli, frame, model):
    trained = cli(f"train {model} train.csv -o model --test test.csv --json --plot a.png")
    assert trained["test"] == cli("evaluate model test.csv --json") and trained["test"]["accuracy"] > 0.85
    frame.drop(columns="kind").to_csv("bare.csv", index=False, header=False)
    predicted = [row["kind"] for row in cli("predict model bare.csv --json")]
    assert np.mean(predicted == frame.kind) == trained["test"]["accuracy"]
    assert cli("predict model test.csv").split() == ["kind", *(label.replace("=", "'=") for label in predicted)]
    assert cli("info model --json")["feature_names"][:2] == ["p0", "p1"] and Path("a.png").exists()


def test_defaults_are_the_librarys(cli, frame):
    cli("train mlp train.csv -o model")
    assert sdrml.load("model").get_params() == sdrml.MLPClassifier().get_params()


def test_an_id_column_is_not_learned_and_frames_are_checked(cli, frame):
    frame.rename_axis("id").to_csv("ids.csv")
    assert "--ignore id" in cli("train memory ids.csv -o model", 1) and "--ignore id" in cli("dedup ids.csv", 1)
    cli("train memory ids.csv -o model --ignore id")
    with pytest.raises(ValueError, match="order"):
        sdrml.load("model").predict(frame.iloc[:, -2::-1])
    assert "--threshold" in cli("train naive-bayes train.csv -o model --threshold -1", 1)


def test_ranknet(cli, rng):
    X = rng.random((400, 2))
    Path("a.txt").write_text(
        "".join(f"{int(3 * a)} qid:q{i % 20} 1:{a} 2:{b} #docid = d{i}\n" for i, (a, b) in enumerate(X))
    )
    assert (
        cli("train ranknet a.txt -o model --validation a.txt --test a.txt --json --plot a.png")["test"]["ndcg@10"]
        > 0.95
    )
    assert cli("predict model a.txt").split()[2].startswith("q1,d1,")
    assert "misordered" in cli("evaluate model a.txt --plot b.png")


def test_index_search_dedup(cli, rng):
    X = rng.standard_normal((30, 64))
    np.save("a.npy", X)
    np.savetxt("q.csv", [2 * X[7], -X[0]], delimiter=",")
    Path("keys").write_text("".join(f"doc {i}\n" for i in range(30)))
    assert cli("index a.npy -o memory --keys keys --json")["vectors"] == 30
    assert cli("search memory q.csv --min-similarity 0.9 --plot a.png").splitlines()[1:] == ["0,1,doc 7,1.0", "1,,,"]
    np.save("b.npy", X[[0, 1, 0, 2, 1]] * [[1], [1], [1], [0], [1]])
    assert [row["duplicate_of"] for row in cli("dedup b.npy --json", told="1 row of zeros")] == [None, None, 0, None, 1]


def test_an_error_midway_names_the_files_row_and_leaves_no_output(cli, rng, monkeypatch):
    monkeypatch.setattr("sdrml.cli.inputs.BATCH_CELLS", 1)
    np.save("a.npy", np.where(np.arange(50)[:, None] == 40, np.nan, rng.standard_normal((50, 8))))
    assert "X[40, 0] is NaN" in cli("dedup a.npy -o out.csv", 1)
    monkeypatch.setattr(sdrml.VectorMemory, "deduplicate", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
    assert run(["dedup", "a.npy", "-o", "out.csv"]) == 130 and os.listdir() == ["a.npy"]


def test_demo_and_size(cli):
    figures = cli("demo --json --plot a.png")
    assert figures["rescored"]["accuracy"] > 0.97 and figures["hits_alone"]["accuracy"] > 0.95
    assert cli("size --budget 128MiB --json --plot b.png")["nbytes"] == 134_086_656
    assert "MiB" in cli("size --items 100000")


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("train mlp train.csv -o ./train.csv", 1, "will not be overwritten"),
        ("train mlp nothing.csv -o m", 1, "nothing.csv: No such file"),
        ("train mlp train.csv -o no/m", 1, "does not exist"),
        ("train mlp train.csv -o m --alpha 1", 1, "--alpha does not apply to mlp"),
        ("train mlp train.csv -o m --epochs 0", 1, "epochs=0"),
        ("train mlp train.csv -o m --label nope", 1, "'nope'"),
        ("train mlp train.csv -o m --plot a.doc", 1, ".png"),
        ("train forest train.csv -o m", 2, "forest"),
        ("predict train.csv test.csv", 1, "not an sdrml file"),
        ("size", 1, "--items or --budget"),
    ],
)
def test_a_mistake_is_one_line(cli, frame, line, status, message):
    assert message in cli(line, status) and not Path("m").exists()


def test_help_imports_nothing_heavy():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sdrml", "--help"], capture_output=True, text=True
    )
    assert "dedup" in imports.stdout and not any(name in imports.stderr for name in ("numpy", "sklearn"))
