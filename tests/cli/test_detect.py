import csv
import io
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sdrml

DETECT = "detect metrics.csv --time timestamp --value cpu --as-one"


@pytest.fixture
def metrics(cli, rng):
    """Two hosts in turn, with a spike of web's cpu and a gap."""
    times = pd.date_range("2024-01-01", periods=2000, freq="15min").repeat(2)
    wave = 10 * np.sin(np.arange(4000) * np.pi / 96) + np.tile([30, 70], 2000)
    frame = pd.DataFrame({"timestamp": times, "host": ["web", "db"] * 2000, "cpu": wave, "disk": 5.0})
    frame[["cpu", "disk"]] = (frame[["cpu", "disk"]] + rng.normal(size=(4000, 2))).round(2)
    frame.loc[3600, "cpu"], frame.loc[3000, "cpu"] = 70, np.nan
    frame.to_csv("metrics.csv", index=False)
    return frame


def table(text):
    return pd.read_csv(io.StringIO(text))


def test_each_row_is_written_with_the_library_s_score(cli, metrics):
    out = cli(f"{DETECT} --by host")
    assert [line.rsplit(",", 2)[0] for line in out.splitlines()] == Path("metrics.csv").read_text().splitlines()
    found = table(out)
    for _, rows in metrics.groupby("host"):
        expected = sdrml.AnomalyDetector().update(rows.cpu, rows.timestamp)
        np.testing.assert_allclose(found.score[rows.index], expected, atol=1e-4)
    assert found.alarm[2000:].to_numpy().nonzero()[0].tolist() == [1600]
    assert (found.alarm == (found.score >= 0.5)).all()
    assert table(cli(f"{DETECT} --by host --threshold 0.99")).alarm.sum() == 0


def test_several_metrics_say_which_was_unusual(cli, metrics):
    found = table(cli(f"{DETECT} --value disk --by host"))
    assert found.unusual[3600] == "cpu" and (found.unusual.notna() == found.alarm).all()


def test_json_lines(cli, metrics, capsys):
    assert sdrml.cli.run(f"{DETECT} --value disk --by host --json".split()) == 0
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert (rows[3600]["cpu"], rows[3600]["alarm"], rows[3600]["unusual"]) == (70, True, ["cpu"])
    assert (rows[3000]["cpu"], rows[3000]["alarm"], rows[3000]["unusual"]) == (None, False, [])


@pytest.mark.parametrize("form", ["parquet", "jsonl", "european", "american", "gzip"])
def test_every_form_of_file_gives_the_same_scores(form, cli, metrics):
    expected = table(cli(f"{DETECT} --by host")).score
    {
        "parquet": lambda: metrics.to_parquet("metrics.csv"),
        "jsonl": lambda: metrics.assign(timestamp=metrics.timestamp.dt.as_unit("ms").astype("int64")).to_json(
            "metrics.csv", orient="records", lines=True
        ),
        "european": lambda: metrics.to_csv("metrics.csv", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"),
        "american": lambda: metrics.to_csv("metrics.csv", date_format="%m/%d/%y %I:%M %p", encoding="utf-8-sig"),
        "gzip": lambda: metrics.to_csv("metrics.csv", compression="gzip"),
    }[form]()
    assert table(cli(f"{DETECT} --by host")).score.equals(expected)


def test_ambiguous_dates_wait_for_a_later_one_or_are_an_error(cli, metrics, monkeypatch):
    expected = table(cli(DETECT)).score
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 4096)
    metrics.to_csv("metrics.csv", date_format="%d/%m/%Y %H:%M")
    assert table(cli(DETECT)).score.equals(expected)
    metrics[:1000].to_csv("metrics.csv", date_format="%d/%m/%Y %H:%M")
    assert "line 194: column 2 (timestamp) has '02/01/2024 00:00', which is ambiguous" in cli(f"{DETECT} -o out", 1)
    assert not Path("out").exists()
    assert table(cli(f"{DETECT} --day-first")).score.equals(expected[:1000])


@pytest.mark.parametrize("by", ["", "--by host"])
def test_a_state_carries_on_where_the_last_run_ended(by, cli, metrics):
    expected, scores = table(cli(f"{DETECT} {by} --threshold 0.4")).score, []
    for part, options in (metrics[:3001], "--threshold 0.4"), (metrics[3001:3400], ""), (metrics[3400:], ""):
        part.to_csv("metrics.csv", date_format="%d/%m/%Y %H:%M")  # the last part's dates are all ambiguous
        scores += table(cli(f"{DETECT} {by} --state state.sdrml {options}")).score.tolist()
    assert scores == expected.tolist()
    held = sdrml.load("state.sdrml")
    assert (held["web"] if by else held).threshold == 0.4
    assert "kind" in cli("info state.sdrml")


def test_mistakes_are_named_and_leave_the_state_alone(cli, metrics):
    cli(f"{DETECT} --state state.sdrml")
    sdrml.SDRMap(8, 1).save("map.sdrml")
    before = Path("state.sdrml").read_bytes()
    assert "learned with --by [], not ['host']" in cli(f"{DETECT} --state state.sdrml --by host", 1)
    assert "learned with --value ['cpu']" in cli(f"{DETECT} --state state.sdrml --value disk", 1)
    assert "--timezone" in cli(f"{DETECT} --state state.sdrml --timezone Asia/Tokyo", 1)
    assert "holds a SDRMap" in cli(f"{DETECT} --state map.sdrml", 1)
    assert "is an input" in cli(f"{DETECT} --state metrics.csv", 1)
    assert "there are: cpu, disk" in cli("detect metrics.csv --time timestamp", 1)
    assert "more than once" in cli(f"{DETECT} --by cpu", 1)
    assert "threshold=2" in cli(f"{DETECT} --threshold 2", 1)
    with open("metrics.csv", "a") as file:
        file.write("2024-03-01 00:00:00,web,high,1\n")
    error = cli(DETECT, 1)
    assert "line 4002: column 3 (cpu) has 'high'" in error and "no units" in error and "--category" not in error
    Path("late.csv").write_text("timestamp,cpu\n2024-03-01,1\n2024-03-02,high\n")
    assert "has 'high'" in cli("detect late.csv --time timestamp --value cpu --state state.sdrml", 1)
    assert Path("state.sdrml").read_bytes() == before
    metrics[::-1].to_csv("metrics.csv")
    assert "line 2: the newest rows come first" in cli(f"{DETECT} --by host", 1)


def test_plain_columns_need_no_options_and_text_stays_text(cli):
    Path("in.csv").write_text('time,score,note\n2024-01-01,-1e-3,"a,""b"""\n2024-01-02,2,=1+1\n2024-01-03,3,\x1b[2J\n')
    assert list(csv.reader(io.StringIO(cli("detect in.csv", told="took column 1 (time) as the times")))) == [
        ["time", "score_", "note", "score", "alarm"],
        ["2024-01-01", "-1e-3", 'a,"b"', "0", "0"],
        ["2024-01-02", "2", "'=1+1", "0", "0"],
        ["2024-01-03", "3", "\\x1b[2J", "0", "0"],
    ]


def test_a_state_refuses_rows_that_it_has_learned_and_a_loss_of_the_times(cli, metrics, monkeypatch):
    command = f"{DETECT} --by host --state state.sdrml"
    metrics[:3000].to_csv("metrics.csv")
    cli(command)
    metrics.to_csv("metrics.csv")
    assert "has learned this series up to 2024-01-16T14:45:00" in cli(command, 1)
    metrics[3000:][::-1].to_csv("metrics.csv")
    assert "the newest rows come first" in cli(command, 1)
    metrics[3000:].drop(columns="timestamp").to_csv("metrics.csv")
    assert "was learned with times" in cli(command.replace("--time timestamp", ""), 1)
    metrics[2000:2060].to_csv("metrics.csv")
    with monkeypatch.context() as patch:  # row by row, as from a pipe
        patch.setattr("sdrml.datasets.blocks.BLOCK", 1)
        patch.setattr("sdrml.datasets.csv_table.MIN_SAMPLE_ROWS", 1)
        assert "has learned this series up to" in cli(command, 1)
    metrics[2992:].to_csv("metrics.csv")  # as when the clock goes back an hour
    assert len(table(cli(command))) == 1008


def test_the_only_column_of_dates_is_the_times_whatever_its_name(cli, metrics):
    expected = table(cli(DETECT)).score
    metrics.rename(columns={"timestamp": "Created At"}).to_csv("metrics.csv", index=False)
    assert table(cli("detect metrics.csv --value cpu --as-one", told="(Created At) as the times")).score.equals(
        expected
    )
    Path("in.csv").write_text("when,cpu\n31.01.2024,1\n")
    cli("detect in.csv", told="took column 1 (when) as the times")
    Path("in.csv").write_text("when,cpu\nnoon,1\n")
    cli("detect in.csv", told="took no column as the times")


@pytest.mark.parametrize("kind", ["equal times", "own times", "no times", "numbers", "two columns", "live"])
def test_several_series_are_not_scored_as_one_unless_asked(kind, cli, metrics, monkeypatch):
    command, missing = "detect metrics.csv --time timestamp --value cpu", "host"
    if kind == "own times":
        metrics.timestamp += pd.to_timedelta(np.tile([0, 7], 2000), "s")
    elif kind == "no times":
        metrics, command = metrics.drop(columns="timestamp"), "detect metrics.csv --value cpu --time none"
        metrics["none"] = np.nan
    elif kind == "numbers":
        metrics.host = np.tile([1, 2], 2000)
    elif kind == "two columns":
        metrics = pd.concat([metrics.assign(site=site) for site in "ab"]).sort_values("timestamp", kind="stable")
        command, missing = f"{command} --by host", "site"
    elif kind == "live":
        monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 1)
        metrics = metrics[:60]
    metrics.to_csv("metrics.csv", index=False)
    assert f"told apart by {missing}; give --by {missing}" in cli(f"{command} -o out.csv --state s", 1)
    assert not Path("out.csv").exists() and not Path("s").exists()
    assert len(table(cli(f"{command} --by {missing}"))) == len(table(cli(f"{command} --as-one"))) == len(metrics)


@pytest.mark.parametrize(("name", "labels", "gap"), [("box", ["a", "b"], 7), ("node", [1, 2], 450), ("n", [1, 2], 7)])
def test_series_at_one_level_that_are_polled_in_turn_are_noticed(name, labels, gap, cli, metrics, rng):
    times = metrics.timestamp + pd.to_timedelta(np.tile([0, gap], 2000), "s")
    frame = pd.DataFrame({"timestamp": times, name: labels * 2000, "cpu": rng.normal(30, [1, 12] * 2000)})
    frame.to_csv("metrics.csv", index=False)
    assert f"give --by {name}" in cli("detect metrics.csv --time timestamp --value cpu", 1)


@pytest.mark.parametrize("step", ["D", "B", "15min"])
def test_a_weekday_or_a_status_that_explains_the_level_is_no_series(step, cli, rng):
    times, is_down = pd.date_range("2024-01-01", periods=700, freq=step), rng.random(700) < 0.05
    sales = np.where(times.day_of_week >= 4, 20, 100) + rng.normal(size=700)
    pd.DataFrame({"day": times, "weekday": times.day_name(), "sales": sales}).to_csv("a.csv")
    pd.DataFrame({"day": times, "status": np.where(is_down, "down", "ok"), "ms": 900 * is_down + 0.5}).to_csv("b.csv")
    assert len(table(cli("detect a.csv --time day"))) == len(table(cli("detect b.csv --time day"))) == 700


def test_columns_that_only_describe_one_series_are_no_reason_to_ask(cli, metrics):
    web = metrics[::2]
    high = np.where(web.cpu > 30, "high", "low")
    web = web.assign(day=web.timestamp.dt.day_name(), hour=web.timestamp.dt.hour, level=high, row_id=web.index)
    web.to_csv("metrics.csv", index=False)
    assert len(table(cli("detect metrics.csv --time timestamp --value cpu"))) == 2000


@pytest.mark.parametrize("block", [1, 1 << 22])
def test_a_series_that_starts_over_is_refused(block, cli, metrics, monkeypatch):
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", block)
    metrics[:120].sort_values("host", kind="stable").drop(columns="host").to_csv("metrics.csv", index=False)
    assert "the times go back from 2024-01-01T14:45:00 to 2024-01-01T00:00:00" in cli(f"{DETECT} -o out.csv", 1)


def test_no_column_is_lost_to_the_name_of_the_score(cli):
    Path("in.csv").write_text("x,score,score_\n1,2,3\n")
    assert cli("detect in.csv --value x") == "x,score__,score_,score,alarm\n1,2,3,0,0\n"


def test_the_plot_has_a_panel_for_each_series(cli, metrics):
    metrics.assign(host=metrics.host + " $^$").to_csv("metrics.csv")
    cli(f"{DETECT} --by host --plot plot.svg -o out.csv")
    assert all(f"{host} $^$: cpu" in Path("plot.svg").read_text() for host in ("web", "db"))


@pytest.mark.skipif(os.name == "nt", reason="it needs SIGTERM")
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_pipe_is_answered_line_by_line_and_its_state_outlives_a_signal(form, cli):
    command = [sys.executable, "-m", "sdrml", "detect", "-", "--time", "t", "--value", "x", "--state", "state.sdrml"]
    lines = [f"{1_700_000_000 + 60 * i},{i % 5 + 90 * (i == 199)}\n" for i in range(200)]
    if form == "jsonl":
        lines = ['{{"t": {}, "x": {}}}\n'.format(*line.strip().split(",")) for line in lines]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(60, process.kill)
        watchdog.start()
        try:
            process.stdin.write("t,x\n" * (form == "csv") + lines[0][:3])
            for i, line in enumerate(lines):  # each write ends within the next line
                process.stdin.write(line[3:] + "".join(lines[i + 1 : i + 2])[:3])
                process.stdin.flush()
                assert i or process.stdout.readline() == "t,x,score,alarm\n"
                answer = process.stdout.readline()
                assert answer.startswith(str(1_700_000_000 + 60 * i)) and answer.endswith(f",{int(i == 199)}\n")
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 130
        finally:
            watchdog.cancel()
    assert sdrml.load("state.sdrml").__getstate__()["state"]["counts"][0] == 200


def test_a_pipe_gives_what_the_file_gives(cli, metrics):
    reading, writing = os.pipe()

    def feed():
        with open(writing, "wb") as pipe:
            pipe.write(Path("metrics.csv").read_bytes())

    threading.Thread(target=feed, daemon=True).start()  # so that a failure cannot hang the run
    assert cli(f"{DETECT} --by host".replace("metrics.csv", f"/dev/fd/{reading}")) == cli(f"{DETECT} --by host")
    os.close(reading)


def test_a_key_that_comes_late_is_not_left_out_silently(cli):
    rows = [{"value": row % 7} for row in range(1001)] + [{"value": 1, "note": "restarted"}]
    Path("late.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert len(cli("detect late.jsonl", told="the output lacks note").split()) == 1003
