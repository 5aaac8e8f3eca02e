"""The examples in the docstrings of public names run, and print what they show."""

import doctest
import importlib
import inspect

import pytest

PACKAGES = ["sdrml", *(f"sdrml.{part}" for part in ("storage", "memory", "neighbours", "metrics", "datasets", "optim"))]


def docstrings():
    found = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            value = getattr(package, name)
            members = inspect.getmembers(value) if inspect.isclass(value) else []
            for label, each in [(name, value), *((f"{name}.{label}", member) for label, member in members)]:
                home = getattr(getattr(each, "fget", each), "__module__", None) or ""
                if home.startswith("sdrml") and ">>>" in (text := inspect.getdoc(each) or ""):
                    found.setdefault(text, label)
    return [pytest.param(text, id=label) for text, label in found.items()]


@pytest.mark.parametrize("text", docstrings())
def test_an_example_runs(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(text, {}, "example", None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test).failed == 0
