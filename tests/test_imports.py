"""Imports point one way."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# What each part may import, besides itself, the kernels and the private helpers in sdrml/_*.py.
BELOW = {
    "storage": set(),
    "plots": set(),
    "datasets": set(),
    "metrics": {"plots"},
    "encoders": set(),
    "optim": {"plots"},
    "memory": {"encoders"},
    "distributed": {"memory", "storage"},
    "models": {"memory", "encoders", "optim", "metrics", "plots"},
    "cli": {"models", "memory", "datasets", "metrics", "plots", "storage"},
    "__main__": {"cli"},
    "_shard_tasks": {"memory", "storage"},
    "_persistent": {"storage"},  # inside `save`, so that every object has the method
}


def part_of(path):
    return path.relative_to(ROOT / "sdrml").parts[0].removesuffix(".py")


@pytest.mark.parametrize("part", sorted({part_of(path) for path in (ROOT / "sdrml").rglob("*.py")} - {"__init__"}))
def test_a_part_imports_only_what_lies_below_it(part):
    imported = set()
    for path in (path for path in (ROOT / "sdrml").rglob("*.py") if part_of(path) == part):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    parts = {name.split(".")[1] for name in imported if name.startswith("sdrml.")} - {part}
    top_level = {name for name in parts if name not in BELOW and not name.startswith("_")}
    assert (parts - top_level if part == "cli" else parts) - {p for p in parts if p[0] == "_"} <= BELOW.get(part, set())


def test_kernels_know_nothing_of_the_package_and_have_stubs():
    for path in (ROOT / "sdrml_ext").glob("*.pyx"):
        assert "from sdrml." not in path.read_text() and "import sdrml\n" not in path.read_text()
        assert path.with_suffix(".pyi").exists()
