"""`sdrml dedup` on a cluster writes what it does on one machine."""

import json
import os
from pathlib import Path

import pandas as pd
import psutil
import pytest

from sdrml.cli import run
from sdrml.cli.dedup_cluster import FileJudge


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sdrml.distributed.feeds.ROUND_ITEMS", 100)
    directions = rng.standard_normal((400, 32))
    for day in (1, 2):
        topics = rng.integers(0, 400, 300)
        frame = pd.DataFrame({"url": [f"{day}/{i}" for i in range(300)], "body": [f"all about {t}" for t in topics]})
        frame.loc[[0, 7, 8, 299], "body"] = [None, " ", " ", ""]
        frame.to_csv(f"day{day}.csv", index=False)
        frame["vector"] = list(directions[topics])
        frame.to_json(f"day{day}.jsonl", orient="records", lines=True)
        frame.to_parquet(f"day{day}.parquet", row_group_size=120)


def outputs(arguments, name="jsonl"):
    assert run(["dedup", *arguments.split(), "--kept", f"kept.{name}", "--removed", f"removed.{name}"]) == 0
    return Path(f"kept.{name}").read_bytes(), Path(f"removed.{name}").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("day1.jsonl day2.jsonl --text body --id url --report report.html", "jsonl"),
        ("day1.parquet day2.parquet --vector vector", "parquet"),
        ("day1.csv --text body", "csv"),
        ("day2.jsonl --text body --against day1.parquet", "jsonl"),
    ],
)
def test_the_outputs_equal_those_of_one_machine(client, arguments, name):
    expected = outputs(arguments, name)
    assert all(expected) and outputs(f"{arguments} --scheduler {client.scheduler.address}", name) == expected


def test_after_a_worker_is_killed_the_same_command_gives_the_right_outputs(client, monkeypatch, capsys):
    expected = [outputs(f"day{day}.jsonl --text body --state local") for day in (1, 2)]
    on_cluster = f"--text body --state shards --scheduler {client.scheduler.address}"
    assert outputs(f"day1.jsonl {on_cluster}") == expected[0]
    finish, saved = FileJudge.finish, sorted(os.listdir("shards"))

    def kill_first(judge):
        psutil.Process(min(client.run(os.getpid).values())).kill()
        finish(judge)

    with monkeypatch.context() as patch:
        patch.setattr(FileJudge, "finish", kill_first)
        assert run(f"dedup day2.jsonl {on_cluster} --kept kept.jsonl".split()) == 1
    assert "run the command again" in capsys.readouterr().err
    assert Path("kept.jsonl").read_bytes() == expected[0][0] and sorted(os.listdir("shards")) == saved
    assert [outputs(f"day{day}.jsonl {on_cluster}") for day in (2, 1, 2)] == [expected[1], *expected]
    assert len(os.listdir("shards")) == len(saved)


def test_a_corrected_file_replaces_its_earlier_version(client, capsys):
    command = f"day1.jsonl --text body --state shards --scheduler {client.scheduler.address}"
    outputs(command)
    Path("day1.jsonl").write_text(Path("day1.jsonl").read_text().replace("all about 7", "corrected 7"))
    assert run(["dedup", *command.split(), "--kept", "kept.jsonl"]) == 1
    title = capsys.readouterr().err.split("--replaces ")[1].split(";")[0]
    assert outputs(f"{command} --replaces {title}")[0] == outputs("day1.jsonl --text body")[0]


def test_workers_start_a_local_cluster_and_leave_nothing_behind(capsys):
    environment = dict(os.environ)
    assert run(["dedup", "day1.jsonl", "--text", "body", "--workers", "1", "--kept", "kept.jsonl", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["empty"] == 4 and dict(os.environ) == environment


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--workers 2", "needs --text"),
        ("--text body --workers 2 --scheduler unused", "does not go with --scheduler"),
        ("--text body --workers 2 --state day2.csv", "--state is a folder"),
    ],
)
def test_mistakes_are_named(arguments, message, capsys):
    assert run(["dedup", "day1.jsonl", *arguments.split()]) == 1 and message in capsys.readouterr().err
