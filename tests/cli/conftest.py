import json
import shutil
from pathlib import Path

import pytest

from sdrml.cli import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command in a folder that has the files of tests/inputs under `in`. `told` is expected on stderr."""
    monkeypatch.chdir(tmp_path)

    def call(line, status=0, told=""):
        if " in/" in line and not Path("in").exists():
            shutil.copytree(Path(__file__).parent.parent / "inputs", "in")
        returned = run(line.split())
        out, error = capsys.readouterr()
        assert (returned, error.count("\n")) == (status, bool(status or told)) and told in error, error
        return error if status else json.loads(out) if "--json" in line else out

    return call
