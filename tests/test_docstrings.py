"""Every public name has a docstring with typed parameters, returns, shapes, and an example that runs.

A public name is one in the `__all__` of sdrml or of a module directly below it, or a method or property that sdrml
defines for such a class. A method's example may stand in the docstring of its class.
"""

import doctest
import importlib
import inspect
import pkgutil
import re
from functools import cached_property
from pathlib import Path

import pytest

import sdrml.distributed
from sdrml.memory.matches import Ragged

ARRAY_TYPE = re.compile(r"ndarray|array-like|\barray\b|sparse matrix|csr_(array|matrix)")


def public_modules():
    names = [module.name for module in pkgutil.iter_modules(sdrml.__path__) if not module.name.startswith("_")]
    return [sdrml, *(importlib.import_module(f"sdrml.{name}") for name in names if name != "cli")]


def is_ours(value):
    function = value.func if isinstance(value, cached_property) else getattr(value, "fget", value)
    return (getattr(function, "__module__", None) or "").startswith("sdrml")


def public_names():
    """Map each label, such as "SDRMap.store", to its object and, for a member, to its class."""
    found = {}
    for module in public_modules():
        for name in module.__all__:
            value = getattr(module, name)
            if callable(value):
                found[name] = (value, None)
            for label, member in inspect.getmembers(value) if inspect.isclass(value) else []:
                if not label.startswith("_") and is_ours(member) and not inspect.isclass(member):
                    found[f"{name}.{label}"] = (member, value)
    return found


def sections(text):
    """Split a NumPy-style docstring into its sections, by their titles."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section):
    """The unindented lines of a section, each of which is `names : type`, or a type alone."""
    return [line for line in section.splitlines() if line and not line.startswith(" ")]


def parameters(value):
    if inspect.isclass(value):
        if issubclass(value, Ragged):  # only sdrml makes these results
            return []
        if not is_ours(value.__init__):  # a NamedTuple lists its fields, and an exception may have nothing to list
            return list(getattr(value, "_fields", []))
        value = value.__init__
    return [name for name in inspect.signature(value).parameters if name not in ("self", "cls")]


def faults(value, owner=None):
    """What the docstring of a class, function or property lacks. `owner` is the class of a member."""
    text = (inspect.cleandoc(value.__doc__ or "") if inspect.isclass(value) else inspect.getdoc(value)) or ""
    if not text:
        return ["a docstring"]
    if not callable(value):
        return []
    parts, lacking = sections(text), []

    # The fields of a result are described as attributes.
    is_result = inspect.isclass(value) and "Parameters" not in parts
    typed = [line.partition(" : ") for line in entries(parts.get("Attributes" if is_result else "Parameters", ""))]
    described = {name.strip(" *\\") for names, _, kind in typed if kind for name in names.split(",")}
    lacking += [f"the type of {name}" for name in parameters(value) if name not in described]
    if not is_result:
        lacking += [f"the parameter {name} that it describes" for name in sorted(described - set(parameters(value)))]

    returns_something = not inspect.isclass(value) and inspect.signature(value).return_annotation not in (None, "None")
    if returns_something and not entries(parts.get("Returns", "") + parts.get("Yields", "")):
        lacking.append("what it returns")

    for title in ("Parameters", "Attributes", "Returns", "Yields"):
        arrays = [line for line in entries(parts.get(title, "")) if ARRAY_TYPE.search(line)]
        lacking += [f"the shape in {line!r}" for line in arrays if "shape" not in line]

    is_shown_by_its_class = owner and re.search(rf"^\s*(>>>|\.\.\.) .*\.{value.__name__}\(", owner.__doc__ or "", re.M)
    if ">>>" not in parts.get("Examples", "") and not is_shown_by_its_class:
        lacking.append("an example")
    return lacking


NAMES = public_names()
# The examples of sdrml.distributed need a cluster, so tests/distributed runs them.
EXAMPLES = {
    text: label
    for label, (value, _) in NAMES.items()
    if label.split(".")[0] not in sdrml.distributed.__all__ and ">>>" in (text := inspect.getdoc(value) or "")
}


def test_every_public_name_is_described_in_full():
    assert {"SDRMap.store", "Matches.padded", "plot_curves", "ShardedSDRMap.query", "Adam.step"} <= set(NAMES)
    lacking = [f"{label} lacks {', '.join(found)}" for label, named in NAMES.items() if (found := faults(*named))]
    assert not lacking, "\n".join(lacking)


def test_the_api_reference_reaches_every_public_name():
    top_level, *packages = public_modules()
    listed = (Path(__file__).parent.parent / "docs" / "api.rst").read_text().split()
    assert [package.__name__ for package in packages if package.__name__ not in listed] == []
    assert set(top_level.__all__) <= {name for package in packages for name in package.__all__}


def test_a_poor_docstring_is_noticed():
    def scale(X, factor) -> float:
        """Scale a table.

        Parameters
        ----------
        X : ndarray
        factor
        offset : float
        """

    assert faults(scale) == [
        "the type of factor",
        "the parameter offset that it describes",
        "what it returns",
        "the shape in 'X : ndarray'",
        "an example",
    ]


@pytest.mark.parametrize("text", EXAMPLES, ids=EXAMPLES.get)
def test_an_example_runs(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(text, {}, "example", None, None)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test).failed == 0
