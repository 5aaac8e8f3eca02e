"""Settings for Sphinx, which `make docs` runs.

Its source folder is the root of the repository, so that the pages link to each other just as they do in plain Markdown.
The API reference is made from the docstrings, by `api.rst` and `_templates/`.
"""

import importlib
import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx

import sdrml

DOCS = Path(__file__).parent

# The site's side bar, with pages named from the docs folder. A page that is missing here fails the build.
NAVIGATION = {
    "Tutorials": [
        "tutorials/clean-a-data-set",
        "tutorials/vectors-to-memory",
        "tutorials/watch-a-metric",
        "tutorials/train-on-a-table",
        "examples",
    ],
    "Memories": ["text-memory", "vector-memory", "memory", "sizing", "code-memories", "distributed"],
    "Encoders and models": ["encoders", "column-encoders", "models", "memory-classifier", "anomalies", "optimizers"],
    "Files and commands": ["cli", "deduplication", "reading", "saving"],
    "Reference": ["api", "benchmarks", "benchmark-tables", "../CHANGELOG", "../data/README"],
    "Internals": ["architecture", "saved-format", "saved-learners"],
}

API_PACKAGES = re.findall(r"^ +(sdrml\.\w+)$", (DOCS / "api.rst").read_text(), re.MULTILINE)


def classes_and_functions(package_name: str) -> list[str]:
    """The names that get a page. A constant has no docstring of its own, so its package's describes it."""
    package = importlib.import_module(package_name)
    return [name for name in package.__all__ if callable(getattr(package, name))]


project = "sdrml"
release = sdrml.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "docs/**"]
exclude_patterns = [".*", "build", "docs/_templates"]

html_theme = "furo"
html_title = f"sdrml {release}"
html_show_copyright = False
html_copy_source = False

myst_heading_anchors = 3  # so that a link such as cli.md#vectors works both here and in a plain Markdown viewer

templates_path = [str(DOCS / "_templates")]
default_role = "py:obj"
autodoc_typehints = "none"  # the docstrings give the types, with their shapes
autodoc_member_order = "bysource"
autosummary_context = {
    "top_level_names": sdrml.__all__,
    "public_names": {name: classes_and_functions(name) for name in API_PACKAGES},
}
autosummary_filename_map = {"sdrml.memory.Plan": "sdrml.memory.Plan-class"}  # some file systems take it for `plan`
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # or words in a type, such as "shape", would link to attributes of the same name
napoleon_use_rtype = False


def add_navigation(app: Sphinx, name: str, source: list[str]) -> None:
    """Append the side bar to the README as it is read, so that the file itself stays plain Markdown."""
    if name == root_doc:
        for caption, pages in NAVIGATION.items():
            entries = "\n".join(f"docs/{page}" for page in pages)
            source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def skip_foreign_member(app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any) -> bool | None:
    """Leave out what a class inherits from scikit-learn or from Python, since those document it themselves."""
    if what not in ("class", "exception"):
        return None
    function = member.func if isinstance(member, cached_property) else getattr(member, "fget", member)
    return skip or not (getattr(function, "__module__", None) or "").startswith("sdrml")


def constructor_signature(app: Sphinx, what: str, name: str, value: Any, *rest: Any) -> tuple[str, None] | None:
    """Show the parameters of `__init__`. Sphinx prefers those of `__new__`, which in our classes takes anything."""
    if what != "class" or not inspect.isfunction(value.__init__):
        return None
    _, *parameters = inspect.signature(value.__init__).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])), None


def setup(app: Sphinx) -> None:
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-signature", constructor_signature)
    app.connect("autodoc-skip-member", skip_foreign_member)
