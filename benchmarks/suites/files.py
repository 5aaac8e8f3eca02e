"""Reading tables, the commands on them, and saved files."""

import io
import json
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sdrml
from benchmarks.data import ROOT, blobs, write_mnist_csv
from benchmarks.harness import THREADS, Bench, Job
from sdrml import cli
from sdrml.datasets import open_table, read_samples

ARROW_READERS = {
    "CSV": pyarrow.csv.read_csv,
    "Parquet": pyarrow.parquet.read_table,
    "JSON Lines": pyarrow.json.read_json,
}
MOST_OF_ARROWS_TIME = 1.2
# Linux starts a child's peak at its parent's size, so a small process in between starts the command.
PEAK_OF = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10))"
)


def run(bench: Bench) -> None:
    pa.set_cpu_count(THREADS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        against_arrow(bench, folder)
        memory_of_predict(bench, folder)
        mixed_table(bench, folder)
        pixels_and_maps(bench, folder)


def write(table: pa.Table, path: Path) -> Path:
    """Write a table in the format that the path is named after."""
    if path.name == "JSON Lines":
        table.to_pandas().to_json(path, orient="records", lines=True)
    else:
        (pyarrow.csv.write_csv if path.name == "CSV" else pyarrow.parquet.write_table)(table, path)
    return path


def measurements(n_rows: int) -> pa.Table:
    X, y = blobs(n_rows, 20, 5)
    return pa.table({f"x{i}": column.astype(float).round(5) for i, column in enumerate(X.T)} | {"label": y})


def arrow_to_arrays(read: Any, path: Path) -> tuple[np.ndarray, np.ndarray]:
    table = read(path)
    features = table.drop_columns("label").combine_chunks().to_batches()[0]
    return features.to_tensor().to_numpy(), table["label"].to_numpy()


def all_batches(path: Path) -> list[Any]:
    with open_table(path) as table:
        return list(table.batches())


def against_arrow(bench: Bench, folder: Path) -> None:
    numbers = measurements(bench.size(500_000))
    words = np.array([f"word{i}" for i in range(5000)] + ['"so",', "\n"] * 20, object)
    sentences = words[np.random.default_rng(0).integers(0, len(words), (bench.size(200_000), 40))]
    texts = pa.table({"id": np.arange(len(sentences)), "text": list(map(" ".join, sentences.tolist()))})
    for name, read in ARROW_READERS.items():
        path = write(numbers, folder / name)
        peers = {"Arrow": Job(partial(arrow_to_arrays, read, path))}
        bench.race(
            f"Read numbers from {name} into arrays", Job(partial(read_samples, path)), peers, 1 / MOST_OF_ARROWS_TIME
        )
        write(texts, path)
        options = {"parse_options": pyarrow.csv.ParseOptions(newlines_in_values=True)} if name == "CSV" else {}
        peers = {"Arrow": Job(partial(read, path, **options))}
        bench.race(
            f"Read texts from {name} into batches", Job(partial(all_batches, path)), peers, 1 / MOST_OF_ARROWS_TIME
        )


def command(*arguments: object) -> str:
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as told:
        assert cli.run(list(map(str, arguments))) == 0, told.getvalue()
    return out.getvalue()


def memory_of_predict(bench: Bench, folder: Path) -> None:
    usual, model = measurements(bench.size(200_000)), folder / "model"
    command("train", "mlp", write(usual[:2000], folder / "CSV"), "-o", model)
    for name in list(ARROW_READERS)[: bench.size(3, 1)]:
        path, peaks = folder / name, []
        for times in (1, 10):
            if name == "JSON Lines" and times > 1:
                path.write_bytes(path.read_bytes() * times)
            else:
                write(pa.concat_tables([usual] * times), path)
            predict = [sys.executable, "-m", "sdrml", "predict", str(model), str(path), "-o", str(folder / "out")]
            peaks.append(float(subprocess.check_output([sys.executable, "-c", PEAK_OF, *predict], cwd=ROOT)))
        bench.figure(
            f"Peak memory of `predict` on {name}, {len(usual):,} rows and ten times as many",
            f"{peaks[0]:.0f} MiB; {peaks[1]:.0f} MiB",
            "within 20%",
            peaks[1] <= 1.2 * peaks[0],
        )


def passengers(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """A made-up table with the columns and blanks of the Titanic's. Its odds are linear, which suits the peer."""
    travel_class, is_female = rng.choice([1, 2, 3], n_rows, p=[0.24, 0.21, 0.55]), rng.random(n_rows) < 0.35
    age, siblings = rng.normal(44 - 6 * travel_class, 13).clip(0.5, 80).round(1), rng.poisson(0.5, n_rows)
    log_odds = 2.9 + 2.6 * is_female - 1.15 * travel_class - 0.04 * age - 0.3 * siblings
    columns = {
        "PassengerId": np.arange(n_rows) + 1,
        "Survived": (rng.logistic(log_odds) > 0).astype(int),
        "Pclass": travel_class,
        "Name": [f"Passenger, No. {i}" for i in range(n_rows)],
        "Sex": np.where(is_female, "female", "male"),
        "Age": np.where(rng.random(n_rows) < 0.2, np.nan, age),
        "SibSp": siblings,
        "Parch": rng.poisson(0.4, n_rows),
        "Fare": rng.lognormal(5 - 0.9 * travel_class, 0.6).round(2),
        "Cabin": np.where(rng.random(n_rows) < 0.77, "", np.char.add("C", rng.integers(0, 150, n_rows).astype(str))),
        "Embarked": rng.choice(["S", "C", "Q", ""], n_rows, p=[0.72, 0.19, 0.085, 0.005]),
    }
    return pd.DataFrame(columns)


def mixed_table(bench: Bench, folder: Path) -> None:
    train, test = folder / "train.csv", folder / "test.csv"
    scores: dict[str, list[float]] = {"peer": [], "mlp": [], "memory": []}
    for seed in range(100, 100 + bench.size(10, 1)):
        table = passengers(5891, np.random.default_rng(seed))
        table[:891].to_csv(train, index=False)
        table[891:].to_csv(test, index=False)
        preparation = make_column_transformer(
            (
                make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
                ["Pclass", "Age", "SibSp", "Parch", "Fare"],
            ),
            (OneHotEncoder(handle_unknown="ignore"), ["Sex", "Embarked"]),
        )
        known, unknown = pd.read_csv(train), pd.read_csv(test)
        peer = make_pipeline(preparation, LogisticRegression()).fit(known, known["Survived"])
        scores["peer"].append(peer.score(unknown, unknown["Survived"]))
        for model in ("mlp", "memory"):
            columns = ["--id", "PassengerId", "--label", "Survived"]
            figures = command("train", model, train, *columns, "--test", test, "-o", folder / "model", "--json")
            scores[model].append(json.loads(figures)["test"]["accuracy"])
    for model in ("mlp", "memory"):
        gaps = 100 * np.subtract(scores["peer"], scores[model])
        bench.figure(
            f"`train {model}` on a Titanic-like CSV",
            f"{np.mean(scores[model]):.1%} against {np.mean(scores['peer']):.1%}; the widest gap is {gaps.max():.1f}",
            "within 2 points of scikit-learn",
            gaps.mean() <= 2,
        )


def pixels_and_maps(bench: Bench, folder: Path) -> None:
    csv, saved = folder / "mnist.csv", folder / "saved"
    write_mnist_csv(csv, bench.size(60_000))
    peers = {
        "np.loadtxt told the dtype": Job(lambda: np.loadtxt(csv, np.uint8, delimiter=",")),
        "Arrow told the dtype": Job(
            lambda: pyarrow.csv.read_csv(
                csv,
                pyarrow.csv.ReadOptions(autogenerate_column_names=True, block_size=1 << 22),
                convert_options=pyarrow.csv.ConvertOptions(column_types={f"f{i}": pa.uint8() for i in range(785)}),
            )
        ),
    }
    bench.race("Read the MNIST CSV", Job(lambda: read_samples(csv)), peers, 2)

    memory = sdrml.SDRMap(bench.size(4096, 256), 32)
    memory.clear()
    saving = bench.time(Job(lambda: memory.save(saved)))["seconds"]
    loading, mapping = (bench.time(Job(lambda mmap=mmap: sdrml.load(saved, mmap)))["seconds"] for mmap in (False, True))
    bench.figure(
        "A 1 GB map",
        f"save and sync {saving:.2f} s; load and verify {loading:.2f} s; `mmap=True` {mapping * 1e3:.2f} ms",
    )
