"""The examples in the docstrings run, with `client` standing for a Dask client."""

import doctest
import inspect

import pytest

from sdrml import distributed


def docstrings():
    found = {}
    for name in distributed.__all__:
        value = getattr(distributed, name)
        members = inspect.getmembers(value, inspect.isroutine) if name.startswith("Sharded") else []
        for label, each in [(name, value), *(member for member in members if not member[0].startswith("_"))]:
            found.setdefault(inspect.getdoc(each), label)
    return [pytest.param(text, id=label) for text, label in found.items()]


@pytest.mark.parametrize("text", docstrings())
def test_an_example_runs(text, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(text, {"client": client}, "example", None, None)
    assert test.examples and doctest.DocTestRunner().run(test).failed == 0
