"""Feed mutated files to `load`, the readers and the commands, under caps on time and memory.

Only our own errors may come out.

usage: fuzz.py [SECONDS] [TARGET ...]    By default ten minutes for each target. Findings are kept in build/fuzz.
"""

import gzip
import io
import json
import random
import re
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from kinds import KINDS

import sdrml
from sdrml.cli.dedup import dedup
from sdrml.cli.detect import detect
from sdrml.datasets import ReadError, read_letor, read_samples
from sdrml.storage import container

SAVED = sorted((Path(__file__).parent / "files").glob("*.sdrml"))
WORDS = [b"\n", b"\r", b"\0", b'"', b",", b";", b"\t", b" ", b":", b"#", b"-", b".", b"e", b"0", b"\xff", b"\xc3\xa9"]
WORDS += [b"NULL", b"nan", b"qid:", b"label", b"1e999", b"9" * 30, b"2147483647", b"\xef\xbb\xbf", b"[" * 2000, b"null"]
WORDS += [b"\\ud83d", b"/", b"{}", b"true", b"2024", b" PM", b"+99:99"]
VALUES = [None, True, -1, 0, 1, 3, 2**31, 2**62, 1e308, "", "SDRMap", [], {}, {"array": 0}, {"array": 1}, [[]]]


def packed(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


SEEDS = {
    "letor": [b"2 qid:7 1:0.5 3:-3e2 #docid = A inc = 1\n0 qid:8 2:NULL 1:4\n1 qid:7 2000:1 # c\n"],
    "csv": [b"label,a,b\n1,2,3\n4,5,6.5\n7,8,9\n", b'Title\n\n"x";"y";kind\n1,5;2;cat\n3;4;dog\n', b"1 2 3\n4 5 6\n"],
    "mixed": [b'id,note,v,label\n1,"a\nb","[1, 2]",x\n2,"c ""d""","[3, 4]",y\n', b'"u" "v"\n"1" 2 3\n"2" 4 5\n'],
    "jsonl": [b'{"a": 1, "v": [1.5, 2], "label": "x"}\n{"a": 2.5, "v": [3, 4], "label": "2024-01-02"}\n'],
    "parquet": [pd.DataFrame({"a": [1.5, 2], "v": [[1, 2], [3, 4]], "label": ["x", "y"]}).to_parquet()],
    "vectors": [b"2 2\nthe .1 .2\nof .3 .4\n", b"\2\0\0\0abcdefgh" * 3, b"+1 1:0.5 3:2\n-1 2:1\n"],
    "pixels": [b"5,0,255,3\n0,7,0,9\n4,1,2,0\n" * 3, b"a;b;kind\n" + b"1;20;cat\n3;4;dog\n" * 4],
    "bitmaps": [b"head = 1\n\n" + (b"01" * 16 + b"\n") * 32 + b" 7\n"],
    "idx": [b"\0\0\x08\x03\0\0\0\2\0\0\0\2\0\0\0\2abcdefgh", b"\0\0\x0d\x02\0\0\0\1\0\0\0\2abcdefgh"],
    "numpy": [packed(np.save, np.eye(3)), packed(np.savez_compressed, X=np.eye(3), y=np.arange(3))],
    "records-csv": [b'id,body\n1,"a b\nc"\n,\n2,"a b c"\n3,d\n', b'Title\n\nid;body;\r\nx;"a ""b""";\r\ny;a b;\r\n'],
    "records-jsonl": [b'{"id": 1, "body": "a b \\u00e9", "o": [1, {}]}\n{"id": 2, "body": "a b \\u00e9"}\n{"id": 3}\n'],
    "records-text": [b"body\nsome words here\nsome words here\nothers\n", b'id body\n1 "a b"\n2 "a b"\n'],
    "records-parquet": [pd.DataFrame({"id": [1, 2, 3], "body": ["a b", "a b", None]}).to_parquet(compression=None)],
    "records-vectors": [
        b'id,v\n1,"[1, 2]"\n2,"[2, 4]"\n3,\n',
        b'{"id": "a", "v": [1, 2.5]}\n{"id": "b", "v": [2, 5]}\n',
    ],
    "feed": [
        b"time,host,cpu\n" + b"2024-01-31T18:30:00+01:00,a,1.5\n2024-01-31 18:35,b,\n" * 12,
        b'time;cpu\n31.01.2024 18:30;1,5\n01.02.24 6:30 PM;2\n"Wed, 31 Jan 2024 18:30:00 GMT";3\n20240201T183000Z;4\n',
        b'{"time": 1706725800, "host": "a", "cpu": 1}\n{"time": 1706725800500, "host": "b", "cpu": null}\n',
        pd.DataFrame({"time": pd.date_range("2024", periods=3), "host": "a", "cpu": 1.5}).to_parquet(compression=None),
    ],
    "load": [path.read_bytes() for path in SAVED],
}


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at = rng.randrange(min(len(data), rng.choice([1500, 10**9])) + 1)
        span, source = rng.choice([0, 1, 1, 3, 20]), rng.randrange(len(data) + 1)
        data[at : at + span] = rng.choice([b"", rng.randbytes(span), rng.choice(WORDS), data[source : source + 40]])
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


def forge(path, rng):
    """Write a file whose checksums hold, but whose content is wrong."""
    contents, _ = container.read(rng.choice(SAVED))
    structure, tensors = contents.structure, dict(contents.tensors)
    if not tensors or rng.random() < 0.5:
        spot = rng.choice(list(re.finditer(rb'-?[0-9][0-9.e-]*|null|true|false|"[$.\w]+"', structure)))
        structure = structure[: spot.start()] + json.dumps(rng.choice(VALUES)).encode() + structure[spot.end() :]
    else:
        old = tensors[name := rng.choice(list(tensors))]
        noise = np.frombuffer(rng.randbytes(old.nbytes), old.dtype).reshape(old.shape)
        forms = [noise, old[1:], old[:0], old.T, old.ravel(), old.astype("h")]
        tensors[name] = np.array(rng.choice(forms), order="C")
    container.write(path, contents._replace(structure=structure, tensors=tensors))


def run_command(target, path, rng):
    """Errors must name the file. Each line of JSON that `dedup` has counted must be in one of its outputs."""
    kept, removed = path.with_name("kept"), path.with_name("removed")
    if target == "feed":
        named = {"value": ["cpu"], "by": ["host"]}, {"time": "0", "value": ["cpu"], "timezone": "Asia/Tokyo"}
        command = partial(detect, path, output=kept, as_json=rng.random() < 0.5, **rng.choice([{}, *named]))
    else:
        compared = rng.choice([{"text": ["body"]}, {"text": ["last"], "header": True}])
        options = {"vector": "v"} if target == "records-vectors" else compared
        options["id_column"] = rng.choice([None, "id"])
        command = partial(dedup, [path], kept=kept, removed=removed, as_json=True, **options)
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()):
        try:
            command()
        except ValueError as error:
            if str(path) not in str(error):
                raise
            return
    if target == "records-jsonl" and path.read_bytes().startswith(b'{"'):
        summary = json.loads(out.getvalue())
        for name, file in (("kept", kept), ("removed", removed)):
            assert file.read_bytes().count(b"\n") == summary[name], f"the {name} records are not those counted"


def try_one(target, path, rng):
    if target == "load" and rng.random() < 0.7:
        forge(path, rng)
    else:
        data = mutated(rng.choice(SEEDS[target]), rng)
        path.write_bytes(mutated(gzip.compress(data), rng) if rng.random() < 0.05 else data)
    if target.startswith(("records", "feed")):
        run_command(target, path, rng)
        return
    with suppress(ReadError, sdrml.FileFormatError):
        if target != "load":
            read_letor(path) if target == "letor" else read_samples(path, rng.choice(["auto", 0, None]))
            return
        loaded = sdrml.load(path, mmap=rng.random() < 0.5)
        with suppress(Exception):  # a forged object may refuse to answer in any way, but not crash or hang
            kind = KINDS[type(loaded).__name__]
            for _, step in getattr(loaded, "steps", [("", loaded)]):
                if getattr(step, "epochs", None):  # any number is a valid setting, which a new fit would obey
                    step.epochs = 1
            kind.answer(loaded)
            kind.answer_after_more(loaded)


class TookTooLong(BaseException):
    pass


def alarm(*_):
    raise TookTooLong


def main(seconds=600, *targets):
    resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
    signal.signal(signal.SIGALRM, alarm)
    warnings.simplefilter("ignore")
    findings, folder = set(), Path("build/fuzz")
    folder.mkdir(parents=True, exist_ok=True)
    for target in targets or SEEDS:
        rng, stop, n_cases = random.Random(), time.monotonic() + float(seconds), 0
        with tempfile.TemporaryDirectory() as scratch:  # stays behind after a crash, with its cause
            while time.monotonic() < stop:
                n_cases += 1
                signal.alarm(20)
                try:
                    try_one(target, Path(scratch, "case"), rng)
                except (Exception, TookTooLong) as error:
                    frames = traceback.extract_tb(error.__traceback__)
                    frame = ([each for each in frames if "sdrml" in each.filename] or frames)[-1]
                    if (name := f"{target}-{type(error).__name__}-{frame.name}-{frame.lineno}") not in findings:
                        findings.add(name)
                        (folder / name).write_bytes(Path(scratch, "case").read_bytes())
                        print(name, str(error)[:200])
        print(f"{target}: {n_cases:,} cases")
    return len(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
