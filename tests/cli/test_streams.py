"""Standard input and output, pipes and devices."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import sdrml

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these are the pipes and devices of POSIX")
ROOT = Path(sdrml.__file__).parent.parent


def start(line, **streams):
    command = [sys.executable, "-m", "sdrml", *line.split()]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, **streams)


@pytest.fixture
def expected(cli, rng):
    np.save("a.npy", rng.standard_normal((5, 16)))
    return cli("dedup a.npy")


def test_a_dash_is_standard_output(cli, expected):
    assert cli("dedup a.npy -o -") == expected and os.listdir() == ["a.npy"]


def test_a_log_is_appended_to_and_not_replaced(cli, expected):
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        assert start("dedup a.npy -o /dev/stdout", stdout=log).wait() == 0
        cli(f"dedup a.npy -o /dev/fd/{log.fileno()}")
    assert Path("log").read_text() == "earlier\n" + 2 * expected


def test_a_named_pipe_and_a_device_are_written_to(cli, expected):
    os.mkfifo("pipe")
    received = []
    (listener := threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)).start()
    cli("dedup a.npy -o pipe")
    listener.join()
    assert received == [expected] and Path("pipe").is_fifo()
    assert cli(f"dedup a.npy -o {os.devnull}") == "" and Path(os.devnull).is_char_device()


def test_a_read_only_output_is_kept(cli, expected):
    Path("out").write_text("precious")
    Path("out").chmod(0o444)
    assert "read-only" in cli("dedup a.npy -o out", 1) and Path("out").read_text() == "precious"


def test_a_memory_from_standard_input_to_standard_output(expected):
    process = start("index - -o -", stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    saved, told = process.communicate(Path("a.npy").read_bytes())
    Path("memory").write_bytes(saved)
    assert len(sdrml.load("memory")) == 5 and b"vectors" in told


@pytest.mark.parametrize("n_rows", [5, 20_000])
def test_a_closed_pipe_ends_quietly(cli, rng, n_rows):
    np.save("a.npy", rng.standard_normal((n_rows, 16)))
    process = start("dedup a.npy", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    with process.stderr:
        assert (process.stderr.read(), process.wait()) == (b"", 141)
