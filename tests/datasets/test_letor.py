import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdrml.datasets import ReadError, read_letor
from sdrml_ext.letor import parse

PLAIN = "2 qid:7 1:0.5 2:0 3:-3 #docid = A-1 inc = 1 prob = 0.5\n"
PLAIN += "0 qid:8 1:1e2 2:4 3:0 #docid = B\n1 qid:7 1:0 2:1 3:2 #docid = C\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments, **options):
        (tmp_path / "data.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_letor(tmp_path / "data.txt", *arguments, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "# a comment\n\n" + PLAIN.rstrip(),
        "\ufeff" + PLAIN.replace(" ", "\t").replace("\n", " \r\n"),
        gzip.compress(PLAIN.encode(), mtime=0),
        "+2 qid:7 3:-3. 1:.5#A-1\n0.0 qid:8 2:4 1:100 # B\n1 qid:7 2:1 3:2 #C\n",
    ],
)
def test_forms_of_one_file(read, text):
    data = read(text)
    assert data.X.tolist() == [[0.5, 0, -3], [100, 4, 0], [0, 1, 2]] and data.X.dtype == np.float32
    assert (data.y.tolist(), data.qid.tolist(), data.doc_id.tolist()) == ([2, 0, 1], [7, 8, 7], ["A-1", "B", "C"])


@given(st.floats(-1e38, 1e38), st.sampled_from(["{!r}", "{:.3f}", "{:.30f}", "{:.8E}"]))
def test_numbers_are_read_as_python_reads_them(value, form):
    assert parse(f"1 1:{form.format(value)}\n".encode())[4][0] == np.float32(float(form.format(value)))


def test_width_and_index_base_are_never_guessed(read):
    assert read("1 qid:1 2:5\n", 3).X.tolist() == [[0, 5, 0]]
    assert read("1 qid:1 2:5\n", zero_based=True).X.tolist() == [[0, 0, 5]]
    assert read("1 qid:1 2000000000:5\n").X.nnz == 1


def test_qids_are_kept_exactly(read):
    assert read("1 qid:12345678901234567 1:1\n-1 qid:12345678901234568 1:1\n").qid.tolist() == [
        12345678901234567,
        12345678901234568,
    ]
    assert read("1 qid:07 1:1\n1 qid:7 1:1\n300 qid:é 1:1\n").qid.tolist() == ["07", "7", "é"]


def test_group_sizes_from_a_query_file(read, tmp_path):
    (tmp_path / "data.txt.query").write_text("2\n1\n")
    assert read("1 1:1\n" * 3).qid.tolist() == [0, 0, 1]
    with pytest.raises(ReadError, match="add up to 3, but there are 4 rows"):
        read("1 1:1\n" * 4)


@pytest.mark.parametrize("width", [3, 5000])
def test_null_is_the_minimum_within_its_query(read, width):
    X = read("1 qid:1 1:NULL 2:NULL 3:NULL\n0 qid:2 1:-9\n0 qid:1 1:5 2:NULL\n0 qid:1 1:3 2:NULL 3:4\n", width).X
    assert (X if width == 3 else X.toarray())[0, :3].tolist() == [3, 0, 0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 qid:1 1:1e39", "float32"),
        ("1 qid:1 1:nan", "'1:nan'"),
        ("1 qid:1 1:0,5", "decimal point"),
        ("1 qid:1 0:1", "zero_based"),
        ("1 qid:1 4:1", "only 3 features"),
        ("1 qid:1 2:1 1:1 2:1", "feature 2 twice"),
        ("1 qid:1 99999999999999999999:1", "index"),
        ("1 qid:1 2", "index:value"),
        ("qid:1 1:1", "label"),
        ("1 1:1", "no qid"),
    ],
)
def test_errors_name_the_line(read, line, message, monkeypatch):
    monkeypatch.setattr("sdrml.datasets.blocks.BLOCK", 70)
    with pytest.raises(ReadError, match=f"data.txt, line 5: .*{message}"):
        read(f"{PLAIN}\n{line}\n", 3)
