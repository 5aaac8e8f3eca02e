import csv
import gzip
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdrml.datasets import ReadError, open_table, read_samples
from sdrml_ext import pixels, records

CELLS = ["0", "7", "007", "255"] * 6 + ["256", "4294967297", "", "-1", "1.0", " 1", '"1"', "é"]
PLAIN = "5,0,255,3\n0,7,0,9\n4,1,2,0\n"
X = [[0, 255, 3], [7, 0, 9], [1, 2, 0]]


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments, **options):
        (tmp_path / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_samples(tmp_path / "data.csv", *arguments, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        "label,pixel0,pixel1,pixel2\n" + PLAIN,
        "Label,1x1,1x2,1x3\n" + PLAIN,
        "label,0,1,2\n" + PLAIN,
        "a,b,c,class\n0,255,3,5\n7,0,9,0\n1,2,0,4\n",
        ",label,a,b,c\n0,5,0,255,3\n1,0,7,0,9\n2,4,1,2,0\n",
        PLAIN.replace(",", ";"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " "),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", ".00E+00,"),
        "  5   0 255   3\n  0   7   0   9\n  4   1   2   0\n",
        PLAIN.replace(",", ",0;"),
        PLAIN.replace(",", ".0,"),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", ",\n", 1),
        PLAIN.replace("\n", ",\n", 2),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\r\r\n"),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        "\n" + PLAIN.replace("\n", "\n,,,\n\n  \n"),
        '"label","a\nb","c,d","e"\n"5","0","255","3"\n"0","7","0","9"\n"4","1","2","0"\n',
        "Digits of 2024\n\nlabel,a,b,c\n" + PLAIN,
        "Digits,,,\nExported:,2024,,\n,,,\nlabel,a,b,c\n" + PLAIN,
        "sep=;\nlabel;a;b;c\n" + PLAIN.replace(",", ";"),
        gzip.compress(PLAIN.encode(), mtime=0),
    ],
)
def test_forms_of_one_table(read, text):
    data = read(text, "auto" if re.search("label|class", str(text), re.IGNORECASE) else 0)
    assert (data.X.tolist(), data.X.dtype, data.y.tolist(), data.y.dtype) == (X, np.uint8, [5, 0, 4], np.int64)


def test_labels_stay_the_users_own(read):
    assert read("a,b,kind\n1,2,cat\n3,4,NA\n").y.tolist() == ["cat", "NA"]
    assert read("1.5,2,cat\n3,4,dog\n").y.tolist() == ["cat", "dog"]
    assert read('"a", "label"\n1, "x;y"\n3, "y;z"\n').y.tolist() == ["x;y", "y;z"]
    assert read("label,a\nTRUE,1\nFalse,2\n").y.tolist() == [True, False]
    assert read("label,a\n1.1,1\n1.10,2\n").y.tolist() == ["1.1", "1.10"]
    assert read("label,a\n1st,1\n2nd,2\nother,3\n").y.tolist() == ["1st", "2nd", "other"]
    assert read("1.10e+01,0.5\n2.00e+00,0.7\n").y.tolist() == [11, 2]
    assert read("2E+00,5\n0E+00,7\n", 0).y.tolist() == [2, 0]
    assert read("\ufeffa,1,2\na,3,4\nb,5,6\n", encoding="utf-8").y.tolist() == ["a", "a", "b"]
    assert read("a,label\n1,\n2,\n").y is None
    assert read("label,a\n007,1\n7,2\n").y.tolist() == ["007", "7"]
    assert read("a,b,quality\n1,2,3\n", "quality").y.tolist() == read("1,2,3\n", -1).y.tolist() == [3]


def test_a_file_with_no_labels_keeps_every_column(read):
    pixels = "\n".join(",".join(str((i + j) % 3) for i in range(784)) for j in range(4))
    for data, width in [
        (read("p0,p1,p2,p3\n" + PLAIN), 4),
        (read(pixels), 784),
        (read(PLAIN, n_features=4), 4),
        (read("x,y\n1,2\n"), 2),
    ]:
        assert data.y is None and data.X.shape[1] == width


def test_columns_by_name(read):
    assert read("id,c,a,b\nx,3,1,2\n", columns=["a", "b", "c"]).X.tolist() == [[1, 2, 3]]
    assert read("id,label,a\nx,3,1\n", ignore=["id"]).feature_names == ["a"]


@given(st.lists(st.lists(st.sampled_from(CELLS), min_size=3, max_size=3), min_size=1, max_size=3))
def test_the_byte_parser_agrees_with_python_or_declines(rows):
    text = "".join(",".join(row) + "\n" for row in rows).encode()
    found = pixels.parse(text, len(rows), ord(","), np.array([1, -1, 0], np.int32))
    plain = all(cell.isdecimal() and int(cell) < 256 for row in rows for cell in row[::2]) and b'"' not in text
    assert (found is not None) == plain
    if plain:
        assert found[0].tolist() == [[int(row[2]), int(row[0])] for row in rows]
        assert found[1].tobytes().decode() == "".join(f"{row[1]},\n" for row in rows)


def test_decimal_commas_and_late_floats(read, monkeypatch):
    assert read("label;a\n1;-0,5\n2;1,25e3\n").X.tolist() == [[-0.5], [1250]]
    assert read("label;a\n1;1,250\n", decimal=",").X.tolist() == [[1.25]]
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 100)
    assert read(PLAIN * 500 + "1,2,300.5,-4\n", 0).X[-2:].tolist() == [[1, 2, 0], [2, 300.5, -4]]
    with pytest.raises(ReadError, match="line 1501: column 3"):
        read(PLAIN * 500 + "1,2,x,4\n", 0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "\n1,2,,4\n", "line 5: column 3 is empty"),
        ("label,a,b,c\n" + PLAIN + "1,2,3\n", r"line 5: it has 3 columns.*column 4 \(c\)"),
        (PLAIN + "1,2,3,4,5\n", "line 4: it has 5 columns"),
        ("1,2\n" + PLAIN, "line 1"),
        ("label,a,b,c\n" + PLAIN + "1,2,3,4,5\n", "line 5: it has 5 columns"),
        ("5,abc,1,1\n" + PLAIN, "line 1: column 2 has 'abc'"),
        (PLAIN + "1,nan,3,4\n", "line 4: column 2 has 'nan'"),
        (PLAIN + "1,1e999,3,4\n", "line 4: column 2"),
        (PLAIN + ",2,3,4\n", "line 4: column 1, the label, is empty"),
        (PLAIN + "Total,8,257,12\n", "line 4: .*'Total'"),
        ("label;a\n1;1,250\n2;12\n", "thousands"),
        ("0,1,2\n0.5,1.5,2.5\n", "column names or data"),
        ("400,410,species\n" + ".5,.6,a\n.7,.8,b\n" * 3, "column name or a label"),
        ("1,NA,NA\n0,2,3\n1,4,5\n", "line 1: column 2 has 'NA'"),
        ("cat,,\ndog,2,3\ncat,4,5\n", "line 1"),
        (PLAIN + '1,2,3,"4\n1,2,3,4\n', "line 4: .*quote.*never closed"),
        (PLAIN + '"1,2,3,4\n1,2,3,4\n"1,2,3,4\n', "line 4: .*quote.*on line 6"),
        ('label,a\n"x,1\ny",2\nx,3\n', "line 2: .*several lines"),
        (PLAIN + "1,2,3,4\r1,2,3,4\n", "line 4: .*carriage return"),
        ("label,a\nx,1\ny,2\nTotal,3\n", "line 4: .*as totals do"),
        ("land,2019,2020\nPeru,1.5,2.5\nChad,0.5,0.7\n", "2019, 2020 may be column names"),
        ("label,a\n1,$5\n2,$7\n", r"line 2: column 2 \(a\) has '\$5'"),
        *((PLAIN + f"{mark},1,2,3\n" * 5, "line 4: column 1 has '.*' among") for mark in ("NA", "nan", "NULL", "?")),
        ("label,a\n1,0x10\n1,2\n1,3\n", "line 2: column 2"),
        ("label,a\n", "no rows"),
        ("\n\n", "empty"),
        (PLAIN.encode("utf-16"), "encoding"),
        (gzip.compress(PLAIN.encode() * 99, mtime=0)[:-9], "cut short"),
        (PLAIN.encode() + b"1,2,3,\xe9\n", "not utf-8.*encoding"),
        (PLAIN * 9000 + "1,2,3,\0\n", "NUL"),
        ("<!DOCTYPE html><p>404", "web page"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_errors_name_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(ReadError, match="data.csv.*" + message):
        read(text, "auto" if "label" in str(text) else 0)


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("sdrml.datasets.source.machine_memory", lambda: 2000)
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 100)
    for content in (PLAIN * 200, gzip.compress(PLAIN.encode() * 200)):
        with pytest.raises(ReadError, match="the limit is 1,000 bytes"):
            read(content, 0)


CELL = st.text('ab ,"\n\r\u00e9\ufeff', max_size=6)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=30), st.sampled_from([5, 40, 1000]))
def test_cells_and_lines_are_those_that_were_written(tmp_path, monkeypatch, rows, block):
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", block)
    writer, lines = csv.writer(text := io.StringIO()), []
    writer.writerow(["n", "a", "b"])
    for n, row in enumerate(rows):
        lines.append(text.getvalue().count("\n") + 1)
        writer.writerow([n, *row])
    (tmp_path / "a.csv").write_bytes(text.getvalue().encode())
    with open_table(tmp_path / "a.csv") as table:
        batches = list(table.batches())
    assert [(row["a"], row["b"]) for batch in batches for row in batch.cells.to_pylist()] == rows
    assert np.concatenate([batch.lines for batch in batches]).tolist() == lines


def test_the_scanner_finds_rows_and_leaves_an_unfinished_one():
    text = b'a,"two\nlines"\n,\nb,5" nail\nc,"open\n'
    rows, n_bytes, n_lines, untidy = records.scan(text, ord(","), True)
    assert (rows.tolist(), text[n_bytes:], n_lines, untidy) == ([[0, 14, 0], [16, 26, 3]], b'c,"open\n', 4, True)


def test_newlines_in_many_cells_and_a_cell_of_a_megabyte(read, monkeypatch):
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 1 << 16)
    notes = ["long, " * 200_000, *(f'note {i}\n"quoted", and more' for i in range(1, 30_000))]
    csv.writer(text := io.StringIO()).writerows(
        [["note", "a", "label"], *([n, i / 2, i % 2] for i, n in enumerate(notes))]
    )
    assert read(text.getvalue(), ignore=["note"]).X.ravel().tolist() == [i / 2 for i in range(30_000)]


def test_quotes_may_be_plain_text(read):
    text = 'label\ta\n"Hi" she said\t1\n"no\t2\n'
    with pytest.raises(ReadError, match="line 2: .*--no-quotes"):
        read(text)
    assert read(text, quotes=False).y.tolist() == ['"Hi" she said', '"no']


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cap,odor\n" + "x,a\nb,n\n" * 4, ["cap", "odor"]),
        ("x,a\nb,n\n" * 4, [None, None]),
        ("text\nthe first one\nand a second text\nthird\nthis is 4\n", ["text"]),
    ],
)
def test_the_header_of_a_table_with_no_numbers(tmp_path, text, names):
    (tmp_path / "a.csv").write_text(text)
    with open_table(tmp_path / "a.csv") as table:
        assert [column.name for column in table.columns] == names


def test_the_header_of_a_series_with_an_unnamed_index_is_no_title(tmp_path):
    (tmp_path / "cpu.csv").write_text(",cpu\n" + "".join(f"2024-01-{day:02},{day}.5\n" for day in range(1, 21)))
    with open_table(tmp_path / "cpu.csv") as table:
        assert table.find("cpu").position == 1
        assert sum(len(batch.lines) for batch in table.batches()) == 20
