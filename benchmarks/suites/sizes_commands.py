"""The table readers and the commands, at a tenth of and ten times the usual size."""

import inspect
import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.metrics import r2_score

from benchmarks.harness import THREADS, Bench, Job
from benchmarks.peers import faiss_deduplicated, faiss_drops, inverted_file
from benchmarks.suites import files, text
from benchmarks.suites.commands import python
from benchmarks.suites.vectors import RESCORED, THRESHOLD
from benchmarks.untuned import (
    NPROBE,
    BriefBench,
    mixed_table,
    mixed_texts,
    network_epochs,
    share_of_spikes,
    sizes,
    spiky_metrics,
    vectors_with_copies,
)
from sdrml.datasets import read_samples

MOST_PEER_TEXTS, MOST_PEER_HOSTS, ROWS_PER_HOST = 100_000, 20, 10_000
# The script holds the peer's source, since importing it would also import sdrml.
DEDUP_VECTORS = f"""
import sys, numpy as np
from typing import Any
{"".join(map(inspect.getsource, (inverted_file, faiss_drops, faiss_deduplicated)))}
dropped, _ = faiss_deduplicated(np.load(sys.argv[1]), {THRESHOLD}, {NPROBE}, {RESCORED})
print(*dropped.astype(int).tolist(), sep="\\n")
"""
DETECT = """
import sys, pandas as pd
from benchmarks.table_peers import half_space_scores
table = pd.read_csv(sys.argv[1])
table["score"] = table.groupby("host")["requests"].transform(lambda own: half_space_scores(own.to_numpy()[:, None]))
table.to_csv(sys.argv[2], index=False)
"""
TRAIN = """
import sys, joblib, pandas as pd
from benchmarks.table_peers import network_pipeline, trees_pipeline
table = pd.read_csv(sys.argv[1])
joblib.dump({}.fit(table.drop(columns="target"), table["target"]), sys.argv[2])
"""
PREDICT = """
import sys, joblib, pandas as pd
print(*joblib.load(sys.argv[1]).predict(pd.read_csv(sys.argv[2]).drop(columns="target")).tolist(), sep="\\n")
"""


def write_repeated(table: pa.Table, times: int, path: Path) -> Path:
    """JSON Lines are slow to write, so their bytes are repeated."""
    if path.name != "JSON Lines":
        return files.write(pa.concat_tables([table] * times), path)
    path.write_bytes(files.write(table, path).read_bytes() * times)
    return path


def race_readers(bench: Bench, folder: Path, n: int, texts: list[str]) -> None:
    """A narrow table of counts and decimals, and a tenth as many texts. The quality is the share of equal cells."""
    rng, n_distinct = np.random.default_rng(43), min(n, 50_000)
    X = np.hstack([rng.lognormal(0, 3, (n_distinct, 3)).round(3), rng.poisson(40, (n_distinct, 2))])
    numbers = pa.table({f"x{i}": column for i, column in enumerate(X.T)} | {"label": rng.integers(3, size=n_distinct)})
    documents = pa.table({"body": texts[: n_distinct // 10]})

    def share_equal(read: np.ndarray) -> float:
        return float(np.isclose(read[-n_distinct:], X).mean())

    for name, read in files.ARROW_READERS.items():
        path = write_repeated(numbers, n // n_distinct, folder / name)
        ours = Job(lambda path=path: read_samples(path, label="label").X, n, share_equal)
        arrow = Job(partial(files.arrow_to_arrays, read, path), n, lambda arrays: share_equal(arrays[0]))
        bench.race(f"Read {n:,} rows of numbers from {name}", ours, {"Arrow": arrow}, unit="rows")
        write_repeated(documents, n // n_distinct, path)
        options = {"parse_options": pyarrow.csv.ParseOptions(newlines_in_values=True)} if name == "CSV" else {}
        ours, arrow = Job(partial(files.all_batches, path), n // 10), Job(partial(read, path, **options), n // 10)
        bench.race(f"Read {n // 10:,} texts from {name}", ours, {"Arrow": arrow}, unit="rows")


def process(n_rows: int, quality: Any, *arguments: object) -> Job:
    return Job(python(*arguments).run, n_rows, quality)


def race_text_dedup(bench: Bench, folder: Path, texts: list[str]) -> None:
    whole, part, kept, removed = (folder / f"{name}.jsonl" for name in ("whole", "part", "kept", "removed"))
    lines = [json.dumps({"id": row, "body": body}, ensure_ascii=False) + "\n" for row, body in enumerate(texts)]
    n, n_peer, truth = len(texts), min(len(texts), MOST_PEER_TEXTS), text.deduplicated(texts, recall=1)[0]
    whole.write_text("".join(lines), "utf-8")
    part.write_text("".join(lines[:n_peer]), "utf-8")

    def share_found(n_read: int, _: Any) -> float:
        dropped = [json.loads(line)["id"] for line in removed.read_bytes().splitlines()]
        return float(truth[dropped].sum() / truth[:n_read].sum())

    options = "--text", "body", "--id", "id", "--kept", kept, "--removed", removed
    ours = process(n, partial(share_found, n), "-m", "sdrml", "dedup", whole, *options)
    script = process(n_peer, partial(share_found, n_peer), "-c", text.SCRIPT, part, "gaoya", kept, removed)
    bench.race(f"`sdrml dedup` on {n:,} texts", ours, {"a script around gaoya": script}, unit="texts")


def race_vector_dedup(bench: Bench, folder: Path, n: int) -> None:
    X, is_copy = vectors_with_copies(n)
    np.save(path := folder / "vectors.npy", X)

    def our_copies(lines: list[str]) -> float:
        return np.mean([line.split(",")[1] != "" for line in np.array(lines[1:])[is_copy]])

    ours = process(n, our_copies, "-m", "sdrml", "dedup", path)
    script = process(n, lambda lines: np.mean(np.array(lines)[is_copy] == "1"), "-c", DEDUP_VECTORS, path)
    bench.race(f"`sdrml dedup` on {n:,} vectors", ours, {"a script around faiss": script}, unit="vectors")


def race_detect(bench: Bench, folder: Path, n: int) -> None:
    """Every host has the same series, and the first is scored."""
    values, times, is_spike = spiky_metrics(min(n, ROWS_PER_HOST), 1)
    n_hosts, out = n // len(times), folder / "scores.csv"

    def job(n_hosts: int, path: Path, *arguments: object) -> Job:
        hosts = pa.array([f"host-{number}" for number in range(n_hosts)]).take(
            np.arange(n_hosts * len(times)) % n_hosts
        )
        table = pa.table({"time": times.repeat(n_hosts), "host": hosts, "requests": values.repeat(n_hosts)})
        pyarrow.csv.write_csv(table, path)

        def quality(_: Any) -> float:
            return share_of_spikes(pyarrow.csv.read_csv(out)["score"].to_numpy()[::n_hosts], is_spike)

        return process(len(table), quality, *arguments)

    whole, part = folder / "all hosts.csv", folder / "some hosts.csv"
    options = "--time", "time", "--value", "requests", "--by", "host", "-o", out
    ours = job(n_hosts, whole, "-m", "sdrml", "detect", whole, *options)
    script = job(min(n_hosts, MOST_PEER_HOSTS), part, "-c", DETECT, part, out)
    bench.race(
        f"`sdrml detect` on {n:,} rows of {n_hosts:,} hosts", ours, {"a script around river": script}, unit="rows"
    )


def race_model(bench: Bench, folder: Path, n: int, model: str) -> None:
    """The quality is the R2 on other rows: as many for `predict` as were learned, and the first 5,000 for `train`."""
    train, test, few, ours, theirs = (folder / name for name in ("train.csv", "test.csv", "few.csv", "ours", "theirs"))
    for path, table in {train: mixed_table(n, 44), test: (unseen := mixed_table(n, 45)), few: unseen[:5000]}.items():
        pyarrow.csv.write_csv(pa.table(table.assign(day=table["day"].dt.date)), path)
    name, pipeline, options = {
        "sdr": ("LightGBM", f"trees_pipeline({THREADS})", []),
        "mlp": ("scikit-learn", f"network_pipeline({network_epochs(n)})", ["--epochs", network_epochs(n)]),
    }[model]

    def r2(predictions: Any) -> float:
        return r2_score(unseen["target"][: len(predictions)], np.array(predictions, float))

    def our_r2(_: Any) -> float:
        return r2(files.command("predict", ours, few).splitlines()[1:])

    def their_r2(_: Any) -> float:
        return r2(joblib.load(theirs).predict(pd.read_csv(few).drop(columns="target")))

    own = process(
        n, our_r2, "-m", "sdrml", "train", model, train, "--label", "target", "--regression", *options, "-o", ours
    )
    script = process(n, their_r2, "-c", TRAIN.format(pipeline), train, theirs)
    bench.race(f"`sdrml train {model}` on {n:,} rows", own, {f"a script around {name}": script}, unit="rows")
    own = process(n, lambda lines: r2(lines[1:]), "-m", "sdrml", "predict", ours, test)
    script = process(n, r2, "-c", PREDICT, theirs, test)
    bench.race(f"`sdrml predict` with `{model}` on {n:,} rows", own, {f"a script around {name}": script}, unit="rows")


def run(bench: Bench) -> None:
    bench = BriefBench(bench)
    pa.set_cpu_count(THREADS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n in sizes(bench, 500_000):
            race_readers(bench, folder, n, mixed_texts(5000, bench.quick))
        for n in sizes(bench, 64_000):
            race_text_dedup(bench, folder, mixed_texts(n, bench.quick))
        if bench.quick:  # each of the other commands would add seconds of start-up
            return
        for n in sizes(bench, 100_000, largest=300_000):
            race_vector_dedup(bench, folder, n)
        for n in sizes(bench, 1_000_000):
            race_detect(bench, folder, n)
        for n in sizes(bench, 50_000):
            race_model(bench, folder, n, "sdr")
            race_model(bench, folder, n, "mlp")
