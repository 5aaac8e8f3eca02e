"""One table in every format, packing and kind of source."""

import gzip
import io
import os
import threading
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sdrml.datasets import ReadError, open_table, read_letor, read_samples

INPUTS = Path(__file__).parent.parent / "inputs"
X = np.random.default_rng(0).integers(-999, 999, (5000, 3)) / 8
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(label=np.arange(len(X)) % 3)
WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False).encode(),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "parquet": lambda frame: frame.to_parquet(row_group_size=700),
}
PACKERS = {"plain": bytes, "gzip": gzip.compress, "zstd": lambda data: pa.compress(data, "zstd", asbytes=True)}


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


CONTENTS = {name: write(FRAME) for name, write in WRITERS.items()} | {
    "npy": saved(np.save, X),
    "npz": saved(np.savez, X=X, y=FRAME.label),
    "fvecs": np.column_stack([np.full(len(X), 3, "<i4").view("<f4"), X.astype("<f4")]).tobytes(),
    "libsvm": "".join(f"{i % 3} 1:{a} 2:{b} 3:{c}\n" for i, (a, b, c) in enumerate(X)).encode(),
    "words": "".join(f"w{i} {a} {b} {c} \n" for i, (a, b, c) in enumerate(X)).encode(),
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 20_000)

    def write(content, name="data"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize("packing", PACKERS)
@pytest.mark.parametrize("way", ["file", "pipe", "stdin"])
def test_every_format_from_every_source(file, tmp_path, monkeypatch, name, packing, way):
    content = PACKERS[packing](CONTENTS[name])
    if way == "pipe":
        if not hasattr(os, "mkfifo"):
            pytest.skip("this system has no named pipes")
        os.mkfifo(path := tmp_path / "pipe")
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    else:
        path = file(content) if way == "file" else "-"
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    data = read_samples(path)
    np.testing.assert_array_equal(data.X, X)
    assert data.y is None if name in ("npy", "fvecs", "words") else data.y.tolist() == FRAME.label.tolist()


def test_several_files_of_different_formats_and_column_orders(file):
    frames = FRAME[:10], FRAME[10:50].iloc[:, ::-1], FRAME[50:]
    paths = [file(write(frame), name) for (name, write), frame in zip(WRITERS.items(), frames, strict=True)]
    data = read_samples(paths)
    assert data.X.tolist() == X.tolist() and data.y.tolist() == FRAME.label.tolist()
    with pytest.raises(ReadError, match="short: it needs one column named 'b'"):
        read_samples([paths[0], file("a,c,label\n1,2,3\n", "short")])
    with pytest.raises(ReadError, match="some have none"):
        read_samples([paths[0], file("a,b,c\n1.5,2.5,3.5\n", "bare")])
    assert read_samples([file("1 1:5\n", "a"), file("2 3:7\n", "b")]).X.tolist() == [[5, 0, 0], [0, 0, 7]]
    ranking = read_letor([file("1 qid:4 1:5\n", "a"), file("2 qid:x 2:7\n", "b")])
    assert (ranking.X.tolist(), ranking.qid.tolist()) == ([[5, 0], [0, 7]], ["4", "x"])


@pytest.mark.parametrize("name", WRITERS)
def test_vectors_in_one_column(file, name):
    frame = pd.DataFrame({"text": [f"note {i}" for i in range(6)], "embedding": list(X[:6])})
    data = read_samples(file(WRITERS[name](frame)))
    assert (data.X.tolist(), data.y, data.feature_names[2]) == (X[:6].tolist(), None, "embedding[2]")
    frame.at[4, "embedding"] = X[4, :2]
    with pytest.raises(ReadError, match=r"(line [56]|row 5): column 2 \(embedding\) has a vector of length 2"):
        read_samples(file(WRITERS[name](frame)))


@pytest.mark.parametrize(("name", "place"), [("csv", "line 4002"), ("jsonl", "line 4001"), ("parquet", "row 4001")])
def test_a_blank_is_named(file, name, place):
    with pytest.raises(ReadError, match=rf"{place}: column 2 \(b\) is empty"):
        read_samples(file(WRITERS[name](FRAME.assign(b=FRAME.b.mask(FRAME.index == 4000)))))


def test_an_id_that_has_lost_digits_is_refused(file):
    with pytest.raises(ReadError, match=r"line 2: column 1 \(id\), the id, .* 2\^63 or more"):
        read_samples(file(f'{{"id": 1, "x": 1}}\n{{"id": {2**63}, "x": 2}}\n'), id_column="id")


@pytest.mark.parametrize("row", ["4 5\t6", "4 5 6 \t", "\t 4 5 6", "4 \t 5 6", '"4" \t 5 6'])
def test_a_tab_among_spaces_is_one_more(file, row):
    assert read_samples(file("1 2 3\n" * 3 + f"{row}\n7 8 9\n"), None).X[3].tolist() == [4, 5, 6]


def test_a_label_is_one_class_however_its_accents_are_saved(file):
    assert read_samples(file("x,label\n1,caf\u00e9\n2,cafe\u0301\n3,tea\n")).y.tolist() == ["café", "café", "tea"]


def test_typed_columns(file):
    frame = pd.DataFrame({"flag": [True, False], "n": [3, 300], "label": pd.Categorical(["x", "y"])}, index=[7, 3])
    data = read_samples(file(frame.to_parquet(index=True)))
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 3], [0, 300]], ["x", "y"])


def test_json_text_stays_text_and_keys_may_come_and_go(file):
    lines = '{"day": "2024-01-02", "a": 1}\n\n{"a": 2.5}\n' * 2000 + '{"a": 3, "late": 4}\n'
    with open_table(file(lines)) as table:
        first, *_, last = table.batches()
    assert first.cells.to_pylist()[:2] == [{"day": "2024-01-02", "a": 1}, {"day": None, "a": 2.5}]
    assert (first.lines[:2].tolist(), last.cells.to_pylist()[-1]["late"]) == ([1, 3], 4)
    assert read_samples(file(lines), ignore=["day"]).left_out == ["late (absent from the first rows)"]


@pytest.mark.parametrize(
    ("name", "shape", "first_labels"),
    [
        ("classes.libsvm", (4, 4), [1, -1]),
        ("four.fvecs", (4, 128), None),
        ("words_count_line.vec", (12, 16), None),
        ("words_two_quotes.txt", (12, 16), None),
        ("vector_in_one_cell.csv", (6, 3), None),
        ("r_write_table.txt", (6, 2), ["a", "b"]),
    ],
)
def test_files_as_other_tools_write_them(name, shape, first_labels):
    data = read_samples(INPUTS / name)
    assert data.X.shape == shape and (data.y is None if first_labels is None else data.y[:2].tolist() == first_labels)


def test_word_vectors_are_keyed_by_their_words(file):
    assert read_samples(INPUTS / "words_two_quotes.txt").ids[[0, 2, 8]].tolist() == ["w0", '"hello', 'bye"']
    assert read_samples(file("3 2\n1990 .1 .2\nNA .3 .4\n, .5 .6\n")).ids.tolist() == ["1990", "NA", ","]


def workbook():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("[Content_Types].xml", "<Types/>")
    return buffer.getvalue()


ERRORS = {
    "line 9: .*quote": (INPUTS / "label_open_quote.csv").read_bytes(),
    "workbook.*reads CSV, Parquet, JSON Lines": workbook(),
    "ARFF.*reads CSV, Parquet, JSON Lines": "% iris\n@RELATION iris\n@ATTRIBUTE a NUMERIC\n@DATA\n1\n",
    "HDF5.*reads CSV, Parquet, JSON Lines": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "not utf-8.*reads CSV, Parquet, JSON Lines": bytes(range(7, 200)) + bytes(9),
    "promises 3 vectors, but has 2": "3 2\na .1 .2\nb .3 .4\n",
    "vector 5000: it is cut short": CONTENTS["fvecs"][:-1],
    "not a whole Parquet file": CONTENTS["parquet"][:-9],
    "zstd data is cut short": PACKERS["zstd"](CONTENTS["csv"])[:-9],
    "line 5000: it is not JSON": CONTENTS["jsonl"][:-9],
    "line 2: it is not JSON": '{"a": 1}\n{"a": 2} {"a": 3}\n',
    "line 2: .*one whole object on each line": '{\n"a": 1\n}\n',
    "line 2: the key 'b.c..' has .udc00, a lone surrogate": '{"a": 1}\n{"a": 2, "b": {"c": ["\\udc00"]}}\n',
    "line 3: the key 'a' has text, but a number before": '{"a": 1}\n\n{"a": "x"}\n',
    "line 1: .*one whole object on each line": '[{"a": 1}, {"a": 2}]',
    "line 1: it does not start with {": '// exported\n{"a": 1}\n',
    r"line 2: column 1 \(a\) (is empty|has 'nan')": '{"a": 1}\n{"a": NaN}\n',
    "line 2: .*(Infinity|'inf')": '{"a": 1}\n{"a": Infinity}\n',
    "LETOR file": "1 qid:3 1:2\n",
    "line 2: it has NULL": "1 1:2\n0 1:NULL\n",
}


@pytest.mark.parametrize("message", ERRORS)
def test_errors_name_the_cause(file, message):
    with pytest.raises(ReadError, match=message):
        read_samples(file(ERRORS[message]))
