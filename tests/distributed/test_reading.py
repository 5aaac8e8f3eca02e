"""Workers read their own partitions, and input order decides which copy is kept."""

import gzip
import json
import os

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
