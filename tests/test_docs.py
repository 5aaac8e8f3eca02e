"""Every snippet in the docs runs, and so do the examples."""

import doctest
import json
import os
import re
import runpy
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from sdrml.cli import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = sorted((ROOT / "docs" / "tutorials").glob("*.md"))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """An empty folder, but for the data that comes with the repository."""
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)


def snippets(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page, "python")], ids=lambda page: page.name)
def test_python_snippets(page):
    exec(compile("\n".join(snippets(page, "python")), page.name, "exec"), {"__name__": "__main__"})


def test_commands(digits):
    for name, rows in (("train.csv", slice(1500)), ("test.csv", slice(1500, None))):
        np.savetxt(name, np.column_stack([digits[1], digits[0]])[rows], "%d", ",")
    np.save("vectors.npy", digits[0])
    lines = [
        line
        for page in PAGES
        for text in snippets(page, "sh")
        for line in text.splitlines()
        if line.startswith("sdrml ")
    ]
    assert len(lines) > 8 and [line for line in lines if run(line.split("#")[0].split()[1:])] == []


def wording(output):
    """Output without its spacing and its figures, which may differ from one processor to another."""
    return re.sub(r"\d+(?:[.,]\d+)*(?:e-\d+)?", "0", re.sub(r"\s+", " ", output)).replace(" ", "")


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.name)
def test_a_tutorial_can_be_followed(page, capfd):
    """Its blocks run in order. A block of text is the output of the block before it."""
    names, printed = {"__name__": "__main__"}, ""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE):
        if language == "text":
            assert doctest.OutputChecker().check_output(wording(block), wording(printed), doctest.ELLIPSIS), printed
        elif language == "python":
            exec(compile(block, page.name, "exec"), names)
        else:
            for program, *arguments in map(shlex.split, block.splitlines()):
                assert program == "sdrml" and run(arguments) == 0
        printed = "".join(capfd.readouterr())


def test_the_readme_has_the_figures_of_its_command(capfd):
    readme = (ROOT / "README.md").read_text()
    assert run([*re.search(r"^sdrml (dedup .*)", readme, re.MULTILINE)[1].split(), "--json"]) == 0
    summary = json.loads(capfd.readouterr().out)
    assert f"{summary['removed']:,} of {summary['records']:,}" in readme


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())}
    assert [page.name for page in PAGES + TUTORIALS if page not in listed] == ["README.md"]


@pytest.mark.parametrize("page", PAGES + TUTORIALS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def example(name, monkeypatch, capsys, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples" / name))
    return [float(share) for share in re.findall(r"([0-9.]+)%", capsys.readouterr().out)]


@pytest.mark.parametrize(
    "name", ["sdr_memory_demo.py", "new_classes_online.py", "classic_mlp.py", "compare_encoders.py"]
)
def test_mnist_examples(name, mnist, monkeypatch, capsys):
    from sdrml.datasets import Samples

    monkeypatch.setattr(
        "sdrml.datasets.read_split", lambda _: [Samples(X[:3000], y[:3000]) for X, y in (mnist[:2], mnist[2:])]
    )
    assert max(example(name, monkeypatch, capsys)[-2:]) > 80


def test_the_ranking_example(monkeypatch, capsys, rng):
    Path("rows.txt").write_text(
        "".join(f"{int(3 * a)} qid:{i % 9} 1:{a} 2:{b}\n" for i, (a, b) in enumerate(rng.random((200, 2))))
    )
    assert example("classic_ranknet.py", monkeypatch, capsys, "rows.txt", "rows.txt")[-1] < 5


def test_the_bitmap_example(monkeypatch, capsys):
    Path("rows.txt").write_text(
        "".join(("1" * n + "0" * (32 - n) + "\n") * 32 + f"{n // 10}\n" for n in (3, 4, 15, 16))
    )
    assert example("bitmap_experiments.py", monkeypatch, capsys, "rows.txt", "rows.txt")[0] == 100
    assert len([name for name in os.listdir() if name.endswith(".png")]) == 6
