"""`dedup`, `index` and `search` on records."""

import gzip
import hashlib
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from sdrml.cli import run
from sdrml.cli.cleaning import embedding, judge, state_file
from sdrml.datasets import open_table

EXAMPLES = Path(__file__).parents[2] / "examples"


def text(topic, n_words=20):
    """Two of one topic have a similarity of (shorter - 2) / (longer - 2)."""
    return " ".join(f"{topic}{i}" for i in range(n_words))


def write(name, *bodies, **columns):
    rows = [{"id": f"{name[0]}{i}", "body": body} for i, body in enumerate(bodies)]
    rows = [row | {key: cells[i] for key, cells in columns.items()} for i, row in enumerate(rows)]
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def read(name, *keys):
    return [tuple(map(json.loads(line).get, keys)) for line in Path(name).read_text().splitlines()]


def test_json_lines_come_out_as_they_went_in(cli):
    lines = [
        f'{{ "price":1.50, "id": 7,"body":"{text("a")}", "more": [1, "x"]}}\r\n',
        '{"id": 8, "body": null, "more": {"é": 1e4}, "similarity": 3}\n',
        f'{{"body": "{text("A", 22)}", "id": 7, "more": "\\u00e9" }} \n',
        '{"id": 9}\n{"id": 10, "body": " "}\n{"id": 11, "body": " "}\n{"id": 12, "body": NaN}\n',
    ]
    Path("a.jsonl").write_bytes("\n".join(lines).encode())
    summary = cli("dedup a.jsonl --text body --id id --kept k.jsonl.gz --removed r.jsonl --json")
    assert summary == {"records": 7, "kept": 6, "removed": 1, "empty": 5, "min_similarity": 0.8, "audited_recall": 1}
    kept = gzip.decompress(Path("k.jsonl.gz").read_bytes()).decode()
    assert kept == (lines[0] + lines[1] + lines[3])
    assert Path("r.jsonl").read_text() == lines[2][:-3] + ', "duplicate_of": 7, "similarity_": 0.9} \n'


@pytest.mark.parametrize("ending", ["\r\n", ";\n"])
def test_csv_cells_are_unchanged_and_added_ones_are_no_formulas(cli, ending):
    rows = ["\ufeffid;title;body", f'"=A1;B";007;"{text("a")}\n""q"""', "x; =1+1 ;", f"y;007;{text('a')} q"]
    Path("a.csv").write_bytes("".join(row + ending for row in rows).encode())
    cli("dedup a.csv --text title --text body --id id --kept k.csv --removed r.csv")
    assert Path("k.csv").read_bytes().decode() == "".join(row + ending for row in rows[:3])
    newline = ending.lstrip(";")
    expected = f'{rows[0]};duplicate_of;similarity{newline}{rows[3]};"\'=A1;B";1.0{newline}'
    assert Path("r.csv").read_bytes().decode() == expected


@pytest.mark.parametrize("blank", [" ", ""])
def test_added_names_go_on_the_header_and_not_on_a_blank_line_below_it(cli, blank):
    Path("a.csv").write_bytes(f"id,body\r\n{blank}\r\n1,a b\r\n2,a b\r\n".encode())
    assert cli("dedup a.csv --text body --id id --removed r.csv --json")["records"] == 2
    assert Path("r.csv").read_bytes() == b"id,body,duplicate_of,similarity\r\n2,a b,1,1.0\r\n"


@pytest.mark.parametrize(
    ("header", "empty", "record"),
    [
        ("id,body", ",", "7,a b"),
        ("id\tbody", "\t", "7\ta b"),
        ("id;body;more", '"";""', "7;a b;c"),
        ("body", '""', "a b"),
        (None, ",", "7,a b"),
    ],
)
def test_a_row_of_empty_cells_is_an_empty_record(cli, header, empty, record):
    rows = [*filter(None, [header]), empty, record, empty, record, empty]
    Path("a.csv").write_text("\n".join([*rows[:-2], "", *rows[-2:], ""]))
    columns = "--text body" if header else "--text 1 --no-header"
    out = cli(f"dedup a.csv {columns} --kept k.csv -o -", told="5 records: kept 4 (3 empty) and removed 1")
    assert out.split()[1:] == ["0,,", "1,,", "2,,", "3,1,1.0", "4,,"]
    assert Path("k.csv").read_text().splitlines() == [*rows[:-2], empty]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("compared", ["--text body", "--vector e"])
def test_an_empty_record_needs_neither_an_id_nor_a_vector(cli, name, compared):
    rows = [dict.fromkeys(["id", "body", "e"]), *({"id": i, "body": "a b", "e": [1, 0]} for i in (7, 8))]
    Path("a.csv").write_text('id,body,e\n,,\n7,a b,"[1, 0]"\n8,a b,"[1, 0]"\n')
    Path("a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    parquet.write_table(pa.Table.from_pylist(rows), "a.parquet")
    out = cli(f"dedup {name} {compared} --id id --state s --removed r{name} -o -", told="kept 2 (1 empty)")
    assert out.split()[1:] == [",,", "7,,", "8,7,1.0"]


@pytest.mark.parametrize("n_words", [3, 200_000], ids=["short lines", "a long line"])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"note": ["x", "cut \ud83d", "x"]}, "the key 'note' has \\ud83d, a lone surrogate"),
        ({"id": [1, "2", 3]}, "the key 'id' has text, but a number before"),
        ({"id": [1, 2**63, 3]}, "the key 'id' has a number of 2^63 or more"),
        ({"id": [1, 2.5, 3]}, "the key 'id' has 2.5, but whole numbers before"),
        ({"id": ["a", "", "c"]}, "column 1 (id), the id, is empty"),
    ],
)
def test_a_fault_of_json_is_named_with_its_line(cli, columns, message, n_words):
    write("a.jsonl", text("a"), text("b"), text("c", n_words), **columns)
    assert f"a.jsonl, line 2: {message}" in cli("dedup a.jsonl --text body --id id", 1)


def test_a_stray_carriage_return_does_not_end_the_header(cli):
    Path("a.csv").write_bytes(b"id;body;\r;\r\nx;a b;\r\ny;a b;\r\n")
    cli("dedup a.csv --text body --removed r.csv")
    assert Path("r.csv").read_bytes() == b"id;body;duplicate_of;similarity\r\ny;a b;0;1.0\r\n"


def test_a_lone_surrogate_in_a_key_is_named(cli):
    write("a.jsonl", "a b", **{"\ud83d": ["c"]})
    assert "line 1: the key '\\ud83d' has" in cli("dedup a.jsonl --text last", 1)


def test_sentences_are_not_compared_by_their_first_word(cli, capsys):
    Path("a.txt").write_text("I like cats\nI hate dogs\nI am here\n")
    assert run(["dedup", "a.txt", "--text", "0", "--no-header", "--kept", "k.txt"]) == 1
    assert "cut at spaces" in capsys.readouterr().err
    Path("b.txt").write_text('1 "I like cats"\n2 "I hate dogs"\n3 "I like cats"\n')
    assert cli("dedup b.txt --text 1 --no-header --kept k.txt --json")["removed"] == 1


def test_a_first_record_is_not_taken_for_a_header(cli, capsys):
    Path("a.tsv").write_text(f"ham\t{text('a')}\nham\t{text('a')}\nspam\t{text('b')}\n")
    assert run(["dedup", "a.tsv", "--text", "1", "--kept", "k.tsv"]) == 1
    assert "--header or --no-header" in capsys.readouterr().err
    assert cli("dedup a.tsv --text 1 --no-header --kept k.tsv --json")["removed"] == 1


def test_old_verdicts_do_not_fall_on_other_rows(cli, capsys):
    Path("a.csv").write_text(f"{text('a')},x\n{text('b')},y\n{text('b')},z\n")
    cli("dedup a.csv --text 0 --header --state s.sdrml --kept k.csv")
    kept = Path("k.csv").read_bytes()
    assert run(["dedup", "a.csv", "--no-header", "--state", "s.sdrml", "--kept", "k.csv"]) == 1
    assert "with 2 records, but it now reads as 3" in capsys.readouterr().err
    assert Path("k.csv").read_bytes() == kept


def test_ids_that_are_floats_keep_their_digits(cli, capsys):
    write("a.jsonl", text("a"), text("a"), id=[1234567890123.0, 2.0])
    cli("dedup a.jsonl --text body --id id --removed r.jsonl")
    assert read("r.jsonl", "duplicate_of") == [("1234567890123",)]
    write("a.jsonl", text("a"), text("b"), id=[1.0, 2**53 + 1])
    assert run(["dedup", "a.jsonl", "--text", "body", "--id", "id", "--removed", "r.jsonl"]) == 1
    assert "line 2: column 1 (id), the id, holds floating-point numbers" in capsys.readouterr().err


def test_parquet_keeps_its_types_and_vectors_are_compared(cli):
    columns = {
        "body": pa.array([text("a"), None, text("a")]).dictionary_encode(),
        "when": pa.array([1, 2, 3], pa.timestamp("ms", "UTC")),
        "e": pa.array([[1, 0], [2, 0], [0, 0]], pa.list_(pa.float32())),
    }
    parquet.write_table(pa.table(columns, metadata={"by": "me"}), "a.parquet")
    table = parquet.read_table("a.parquet")
    for option, kept, removed in (("--text body", [0, 1], 2), ("--vector e", [0, 2], 1)):
        assert cli(f"dedup a.parquet {option} --kept k.parquet --removed r.parquet --json")["empty"] == 1
        assert parquet.read_table("k.parquet").to_pylist() == table.take(kept).to_pylist()
        assert parquet.read_schema("k.parquet").equals(table.schema, check_metadata=True)
        added = {"duplicate_of": 0, "similarity": 1}
        assert parquet.read_table("r.parquet").to_pylist() == [table.to_pylist()[removed] | added]


def test_a_json_line_of_megabytes(cli):
    write("a.jsonl", text("a", 200_000), None, text("a", 200_001), more=[1, 2.5, float("nan")])
    cli("dedup a.jsonl --text body --id id --removed r.jsonl")
    assert read("r.jsonl", "id", "duplicate_of") == [("a2", "a0")]
    with open_table("a.jsonl") as table:
        assert [cell for batch in table.batches() for cell in batch.cells["more"].to_pylist()] == [1, 2.5, None]


def test_a_record_that_comes_twice_is_dropped_across_files(cli):
    write("a.jsonl", text("a"), text("b"))
    out = cli("dedup a.jsonl a.jsonl --text body --id id", told="4 records: kept 2 (0 empty) and removed 2")
    assert out.split() == ["id,duplicate_of,similarity", "a0,,", "a1,,", "a0,a0,1.0", "a1,a1,1.0"]


def test_a_state_carries_on_and_a_file_run_again_gets_the_same_outputs(cli):
    write("a.jsonl", text("a"), text("a", 24))
    write("b.jsonl", text("a", 25), text("a"))  # the first is closer to a1 than a0 is
    command = "dedup {}.jsonl --id id --state s --kept k.jsonl --removed r.jsonl"
    for name, removed in [("a", ("a1", "a0")), ("b", ("b1", "a0"))] * 2:
        cli(command.format(name) + " --text body" * (name == "a"))
        assert read("r.jsonl", "id", "duplicate_of") == [removed] and read("k.jsonl", "id") == [(f"{name}0",)]
    assert "made with --min-similarity 0.8" in cli(command.format("a") + " --min-similarity 0.9", 1)
    assert "made without --embed" in cli(command.format("a") + " --embed model", 1)
    assert cli("search s b.jsonl --id id").split()[1:] == ["b0,1,b0,1.0", "b1,1,a0,1.0"]
    assert cli("info s --json")["texts"] == 2


def test_without_ids_files_of_one_name_do_not_collide(cli):
    for bodies in (["a"], ["b"], ["b", "a"]):
        write("feed.jsonl", *map(text, bodies))
        cli("dedup feed.jsonl --text body --state s --removed r.jsonl --continued")
    (first,), (second,) = read("r.jsonl", "duplicate_of")
    assert first != second and first.startswith("feed.jsonl@") and first.endswith(":0") and second.endswith(":0")


@pytest.mark.parametrize("ids", ["", "--id id"])
def test_a_corrected_file_loses_nothing_to_its_earlier_version(cli, ids):
    command = f"dedup monday.jsonl --text body {ids} --state s --kept k.jsonl"
    write("sunday.jsonl", text("z"))
    write("monday.jsonl", text("z"), text("a"), text("wrong"), text("a"))
    cli(command.replace("monday", "sunday"))
    cli(command)
    before = Path("k.jsonl").read_bytes(), Path("s").read_bytes()
    write("monday.jsonl", text("z"), text("a"), text("right"), text("a"))
    error = cli(command, 1)
    assert "line 2: it repeats a record of an earlier file" in error
    assert (Path("k.jsonl").read_bytes(), Path("s").read_bytes()) == before
    title = error.split("--replaces ")[1].split(";")[0]
    assert f"but only: {title}" in cli(f"{command} --replaces monday.jsonl", 1)
    for _ in range(2):
        cli(f"{command} --replaces {title}")
        assert read("k.jsonl", "body") == [(text("a"),), (text("right"),)]
    write("monday.jsonl", text("wrong"), text("right"))
    cli(f"{command} --continued")
    assert read("k.jsonl", "body") == [(text("wrong"),)]


def run_as(cli, name, topics, options=""):
    """Clean a file of these topics with the state `s`. Returns the kept topics, and the file's title."""
    write(name, *map(text, topics))
    cli(f"dedup {name} --text body --state s --kept k.jsonl {options}")
    digest = hashlib.sha256(Path(name).read_bytes()).hexdigest()
    return "".join(body[0] for (body,) in read("k.jsonl", "body")), f"{name}@{digest[:8]}"


def test_a_correction_can_be_undone(cli):
    _, first = run_as(cli, "e.jsonl", "abc")
    _, second = run_as(cli, "e.jsonl", "abx", f"--replaces {first}")
    for _ in range(2):
        assert run_as(cli, "e.jsonl", "abc", f"--replaces {second}")[0] == "abc"
    assert run_as(cli, "later.jsonl", "cx")[0] == "x"


def test_a_file_that_was_taken_for_a_sequel_can_become_a_correction(cli):
    _, first = run_as(cli, "e.jsonl", "abc")
    assert run_as(cli, "e.jsonl", "abx", "--continued")[0] == "x"
    assert run_as(cli, "e.jsonl", "abx", f"--replaces {first}")[0] == "abx"
    assert run_as(cli, "later.jsonl", "acx")[0] == "c"


def test_correcting_one_of_the_daily_files_under_one_name_keeps_the_others(cli):
    run_as(cli, "e.jsonl", "ab")
    _, second = run_as(cli, "e.jsonl", "cda", "--continued")
    assert run_as(cli, "e.jsonl", "cxa", f"--replaces {second}")[0] == "cx"
    assert run_as(cli, "later.jsonl", "bd")[0] == "d"


@pytest.mark.parametrize("n_replaced", [0, 1, 2])
def test_a_run_that_is_cut_short_is_run_again(cli, monkeypatch, n_replaced):
    write("a.jsonl", text("a"))
    write("b.jsonl", text("b"), text("a"))
    cli("dedup a.jsonl --text body --id id --state s --kept k.jsonl")
    command, replace, done = "dedup b.jsonl --id id --state s --kept k.jsonl --removed r.jsonl", Path.replace, []

    def replace_some(draft, target):
        if len(done) == n_replaced:
            raise KeyboardInterrupt
        done.append(replace(draft, target))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_some)
        assert run(command.split()) == 130
    cli(command)
    assert read("k.jsonl", "id") == [("b0",)] and read("r.jsonl", "id", "duplicate_of") == [("b1", "a0")]


def test_a_second_run_waits_and_may_read_a_pipe(cli):
    write("a.jsonl", text("a"))
    cli("dedup a.jsonl --text body --state other --kept k.jsonl")
    command = [sys.executable, "-m", "sdrml", "dedup", "-", "--text", "body", "--state", "s", "--kept", "-"]
    with state_file.locked(Path("s")), open("a.jsonl") as data:
        process = subprocess.Popen(command, stdin=data, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        assert b"waiting for another run" in process.stderr.readline()
        os.replace("other", "s")
    kept, told = process.communicate()
    assert kept == b"" and b"removed 1" in told


def test_leakage(cli):
    write("train.jsonl", text("a"), text("a", 24))
    write("b.jsonl", text("b"), text("b"), text("a", 28))  # only the training record that is itself a copy is close
    cli("dedup b.jsonl --text body --against train.jsonl --removed r.jsonl --report r.html")
    assert read("r.jsonl", "id", "duplicate_of") == [("b2", 1)] and "<mark>a24" in Path("r.html").read_text()


def test_the_report_counts_each_threshold_and_keeps_text_as_text(cli):
    write("a.jsonl", text("a"), text("a") + " <script>", text("b"), text("b", 26), "", id=["<b>", *"wxyz"])
    cli("dedup a.jsonl --text body --id id --report r.html")
    page = Path("r.html").read_text()
    assert "<script" not in page and "<b>" not in page and "&lt;<mark>script</mark>&gt;" in page and "0.750" in page
    for threshold, count in ((0.7, 2), (0.8, 1), (0.95, 0)):
        assert f'>{threshold}</td><td class="number">{count}<' in page


def test_it_stops_before_memory_runs_out_and_forgets_only_if_told(cli, monkeypatch):
    write("a.jsonl", text("a"), text("b"), text("a"))
    assert cli("dedup a.jsonl --text body --capacity 1 --kept all.jsonl --json")["kept"] == 3
    monkeypatch.setattr(judge, "machine_memory", lambda: 1000)
    assert "--capacity N" in cli("dedup a.jsonl --text body --kept k.jsonl --state s", 1)
    assert not Path("k.jsonl").exists() and not Path("s").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--kept k.jsonl", "--kept needs --text"),
        ("--state s", "name the column"),
        ("--text body --continued", "--continued needs --state"),
        ("--text bdy", "its names: id, body"),
        ("--text body --kept a.jsonl", "is an input"),
        ("--text body --kept k.csv", "would hold jsonl"),
        ("--text body --kept - --removed -", "only one output"),
        ("--text body --min-similarity 80", "in [0, 1]"),
        ("--text body --state s --against a.jsonl", "--state does not go with --against"),
        ("--vector body", "does not hold a list of numbers"),
        ("b.csv --text body --kept k.jsonl", "format or columns differ"),
        ("c.jsonl --text body --kept k.jsonl", "c.jsonl, line 2"),
    ],
)
def test_mistakes_are_named_and_write_nothing(cli, options, message):
    write("a.jsonl", text("a"))
    write("c.jsonl", text("a"), 5)
    Path("b.csv").write_text("body\nsome words\n")
    assert message in cli(f"dedup a.jsonl {options}", 1).replace("'", "")
    assert set(os.listdir()) <= {"a.jsonl", "b.csv", "c.jsonl", "s.lock"}


def test_rows_are_not_called_equal_while_a_part_of_them_is_left_out(cli):
    Path("a.jsonl").write_text('{"x": 1, "more": {"a": 1}}\n{"x": 1, "more": {"a": 2}}\n')
    assert "leave it out with --ignore more" in cli("dedup a.jsonl --measure equal", 1)
    assert cli("dedup a.jsonl --measure equal --ignore more").split()[1:] == ["0,,", "1,0,1.0"]
    Path("b.jsonl").write_text('{"x": 1}\n' * 1000 + '{"x": 1, "late": 2}\n')
    assert "the key 'late' is absent from its first rows" in cli("dedup b.jsonl --measure equal", 1)


def letter_counts(texts, **_):
    return np.array([[each.count(letter) for letter in "abc"] for each in texts], np.float32)


def test_index_and_search_by_wording_and_by_meaning(cli, monkeypatch):
    monkeypatch.setattr(embedding, "_model", lambda name: SimpleNamespace(encode=letter_counts, max_seq_length=None))
    write("a.jsonl", text("a"), "", text("b"))
    write("q.jsonl", text("b", 22), "", "aaa")
    assert cli("index a.jsonl --text body --id id -o m --json", told="1 empty record")["texts"] == 2
    assert cli("search m q.jsonl --id id", told="1 empty record").split()[1:] == ["q0,1,a2,0.9", "q1,,,", "q2,,,"]
    cli("index a.jsonl --text body --embed letters -o m", told="1 empty record")
    assert cli("search m q.jsonl", told="1 empty record").split()[1:] == ["0,1,2,1.0", "1,,,", "2,1,0,1.0"]
    assert cli("dedup a.jsonl q.jsonl --text body --embed letters --kept k.jsonl --json")["removed"] == 2
    assert "both have the id 'a0'" in cli("index a.jsonl a.jsonl --text body --id id -o m", 1)


def test_long_texts_with_one_opening_are_not_copies_by_meaning(cli, monkeypatch):
    def tokenizer(text, max_length, **_):
        """Each character is a token."""
        offsets = [(i, i + 1) for i in range(len(text))]
        return {"offset_mapping": [offsets[start : start + max_length] for start in range(0, len(text), max_length)]}

    def encode(texts, **_):
        return np.array([np.random.default_rng(list(each[:10].encode())).normal(size=200) for each in texts])

    model = SimpleNamespace(encode=encode, tokenizer=tokenizer, max_seq_length=10)
    monkeypatch.setattr(embedding, "_model", lambda name: model)
    one, other = "an opening" + "first body", "an opening" + "other text"
    write("a.jsonl", one, other, one, "an openingother textfirst body", "an openingfirst bodyother text", "short")
    cli("dedup a.jsonl --text body --embed model --kept k.jsonl --state s")
    assert read("k.jsonl", "id") == [("a0",), ("a1",), ("a3",), ("a4",), ("a5",)]
    assert cli("search s a.jsonl --text body").split()[2].endswith(":1,1.0")


def test_the_examples(cli, monkeypatch, capsys):
    Path("lines").write_text("\n".join(map(text, "abca")))
    monkeypatch.setattr(sys, "argv", ["", "lines"])
    runpy.run_path(str(EXAMPLES / "near_duplicates.py"))
    assert "tuesday: removed 50.0%" in capsys.readouterr().out
    cache = runpy.run_path(str(EXAMPLES / "semantic_cache.py"))["SemanticCache"](lambda q: letter_counts([q]), 2)
    assert [cache.ask(question, str.upper) for question in ["a", "aa", "b", "c", "aa"]] == ["A", "A", "B", "C", "AA"]
    assert list(cache.answers) == cache.memory.keys() == [2, 3]
