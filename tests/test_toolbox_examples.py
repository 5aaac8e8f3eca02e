"""The examples of the code memories and the regressor do what they say."""

import re
import runpy
import sys
from pathlib import Path

import pytest


@pytest.fixture
def output_of(monkeypatch, capsys):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name])
        runpy.run_path(str(Path(__file__).parent.parent / "examples" / name))
        return capsys.readouterr().out

    return run


def test_analogies(output_of):
    answers = re.findall(r"(?:is|to) (\w+)[,.]", output_of("analogies.py"))
    assert answers == ["peso", "Nairobi", "Japanese", "Poland"]


@pytest.mark.parametrize("name, least", [("next_character.py", 55), ("balance_a_pole.py", 90)])
def test_an_example_learns(name, least, output_of):
    assert float(re.search(r"([0-9.]+)%", output_of(name))[1]) > least
