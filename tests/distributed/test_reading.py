"""Workers read their own partitions, and input order decides which copy is kept."""

import gzip
import json
import os

import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from sdrml import TextMemory
from sdrml.datasets import ReadError
from sdrml.distributed import Records, ShardedTextMemory, ShardedVectorMemory


@pytest.fixture
def rows(rng):
    topics = rng.integers(0, 60, 200).tolist()
    return [
        {"url": f"u{i}", "body": f"é{t} is the subject", "vector": np.eye(60)[t].tolist()} for i, t in enumerate(topics)
    ]


def lines_of(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows).encode()


def test_a_data_frame_is_made_on_the_workers(client, rows):
    frame, here = pd.DataFrame(rows), os.getpid()
    expected = TextMemory().deduplicate(frame["url"], frame["body"])

    def only_on_workers(partition):
        assert os.getpid() != here
        return partition

    lazy = dd.from_pandas(frame[["url", "body"]], npartitions=3)
    lazy = lazy.map_partitions(only_on_workers, meta=lazy._meta)
    with ShardedTextMemory(n_shards=2, client=client) as memory:
        assert memory.deduplicate(lazy["url"], lazy["body"]) == expected
        assert memory.search(lazy["body"]).found.all()
        with pytest.raises(TypeError, match="the same partitions"):
            memory.add(range(200), lazy["body"])


@pytest.mark.parametrize("column", ["body", "vector"])
def test_files_of_each_kind_count_as_one_input(client, rows, tmp_path, column, monkeypatch):
    monkeypatch.setattr("sdrml.distributed.feeds.ROUND_ITEMS", 40)
    rows[0] |= {"body": None, "vector": None}
    rows[130] |= {"body": "", "vector": [0.0] * 60}
    rows[199] |= {"body": None, "vector": None}
    paths = [tmp_path / name for name in ("a.jsonl", "b.parquet", "c.jsonl.gz")]
    paths[0].write_bytes(b"\xef\xbb\xbf" + lines_of(rows[:50]) + b"\n" + lines_of(rows[50:60]).rstrip())
    parquet.write_table(pa.Table.from_pylist(rows[60:120]), paths[1], row_group_size=25)
    paths[2].write_bytes(gzip.compress(lines_of(rows[120:])))
    firsts = {}
    expected = [firsts.setdefault(row["body"], row["url"]) if row["body"] else row["url"] for row in rows]
    Sharded = ShardedTextMemory if column == "body" else ShardedVectorMemory
    with Sharded(n_shards=2, client=client) as memory:
        result = memory.deduplicate(None, Records(paths, column, "url", partition_bytes=7000))
        assert [keys[0] if len(keys) else row["url"] for (keys, _), row in zip(result, rows, strict=True)] == expected
        assert len(memory) == len(firsts)


def test_a_line_belongs_to_one_partition_wherever_the_cut_falls(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"t": "a"}\n\n{"t": "a longer one"}\n{"t": "c"}')
    for size in range(1, 50):
        partitions = [read() for read in Records(path, "t", partition_bytes=size).readers()]
        assert [text for each in partitions for text in each.X.to_pylist()] == ["a", "a longer one", "c"]


def test_errors_name_the_file_and_the_line(client, rows, tmp_path):
    path = tmp_path / "a.jsonl"
    with ShardedTextMemory(n_shards=2, client=client) as memory:
        for line, cause in ((b'{"body": oops}\n', "it is not JSON"), (b'{"body": "a"}\n', "its id, 'url', is missing")):
            path.write_bytes(lines_of(rows * 6) + line)
            with pytest.raises(ReadError, match=f"a.jsonl, line 1201: {cause}"):
                memory.deduplicate(None, Records(path, "body", "url", partition_bytes=300_000))
        with pytest.raises(ReadError, match="bdoy"):
            memory.add(None, Records(path, "bdoy"))
        path.write_text("body\nsome text\n")
        with pytest.raises(ReadError, match="JSON Lines or plain Parquet"):
            memory.add(None, Records(path, "body"))
        assert len(memory) == 0


@pytest.mark.parametrize("source", ["parquet", "shuffled frame", "shuffled bag"])
def test_each_item_keeps_its_own_key(client, tmp_path, source):
    frame = pd.DataFrame({"url": [f"u{i}" for i in range(60)], "body": [f"page {i} here" for i in range(60)], "n": 1})
    lazy = dd.from_pandas(frame, npartitions=6)
    if source == "shuffled bag":
        pairs = db.from_sequence(frame[["url", "body"]].to_numpy().tolist(), npartitions=3)
        pairs = pairs.map_partitions(lambda some: np.random.default_rng().permutation(list(some)).tolist())
        keys, texts = pairs.pluck(0), pairs.pluck(1)
    else:
        if source == "parquet":  # Dask joins small files when only some of their columns are read
            for i in range(6):
                frame[10 * i : 10 * i + 10].to_parquet(tmp_path / f"part-{i}.parquet")
            lazy = dd.read_parquet(tmp_path)
        else:
            lazy = lazy.map_partitions(lambda partition: partition.sample(frac=1))
        keys, texts = lazy["url"], lazy["body"]
    with ShardedTextMemory(n_shards=2, client=client) as memory:
        memory.add(keys, texts)
        assert memory.search(frame["body"]).keys.tolist() == frame["url"].tolist()


def test_keys_from_a_frame_do_not_go_with_an_array_of_unknown_length(client):
    lazy = dd.from_pandas(pd.DataFrame({"id": [1, 2], "x": [1.0, 2.0]}), npartitions=2)
    with ShardedVectorMemory(n_shards=2, client=client) as memory, pytest.raises(TypeError, match="of one frame"):
        memory.add(lazy["id"], lazy[["x"]].values)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_arrays_from_a_shuffled_frame_are_refused_until_it_is_persisted(client, rng, method):
    frame = pd.DataFrame(rng.standard_normal((60, 8)), columns=list("abcdefgh")).assign(id=range(60))
    lazy = dd.from_pandas(frame, npartitions=3).shuffle("a", shuffle_method=method)
    with ShardedVectorMemory(n_shards=2, client=client) as memory:
        with pytest.raises(ValueError, match="would not stay paired"):
            memory.add(lazy["id"].values, lazy[list("abcdefgh")].values)
        lazy = client.persist(lazy)
        memory.add(lazy["id"].values, lazy[list("abcdefgh")].values)
        assert memory.search(frame[list("abcdefgh")].to_numpy()).keys.tolist() == list(range(60))


def test_a_refused_key_leaves_the_client_its_other_data(client):
    frame = pd.DataFrame({"url": [1, 1, *range(2, 40)], "body": [f"page {i} here" for i in range(40)]})
    lazy, own_data = dd.from_pandas(frame, npartitions=4), client.scatter("the user's own")
    with ShardedTextMemory(n_shards=2, client=client) as memory:
        with pytest.raises(ValueError, match="with other content"):
            memory.deduplicate(lazy["url"], lazy["body"])
        assert len(memory) == 0
    assert own_data.result() == "the user's own"


def test_row_numbers_do_not_replace_those_of_an_earlier_call(client, tmp_path):
    first, second = tmp_path / "a.jsonl", tmp_path / "b.jsonl"
    first.write_bytes(lines_of([{"body": "the first page"}]))
    second.write_bytes(lines_of([{"body": "something else"}, {"body": "and one more"}]))
    with ShardedTextMemory(n_shards=2, client=client) as memory:
        memory.add(None, Records(first, "body"))
        memory.add(None, Records(first, "body"))
        for items in (Records(second, "body"), ["something else", "and one more"]):
            with pytest.raises(ValueError, match="row numbers start afresh"):
                memory.add(None, items)
        assert len(memory) == 1
        memory.add(None, Records(second, "body", first_key=1))
        assert memory.search(["the first page", "and one more"]).keys.tolist() == [0, 2]


def test_numbers_and_bytes_count_as_text(tmp_path):
    table = pa.table({"title": [b"Report", None], "year": [2020, 2021], "broken": [b"\xff", b""]})
    parquet.write_table(table, path := tmp_path / "a.parquet")
    assert Records(path, ["title", "year"]).readers()[0]().X.to_pylist() == ["Report\n2020", "\n2021"]
    with pytest.raises(ReadError, match="'broken' cannot be read as text"):
        Records(path, "broken").readers()[0]()
