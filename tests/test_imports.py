"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import sdrml

ROOT = Path(__file__).parent.parent
BASE = {"_core", "storage"}
# What each part may import, besides itself and the kernels.
BELOW = {
    "_core": set(),
    "storage": {"_core"},
    "plots": {"_core", "memory"},
    "datasets": {"_core"},
    "metrics": {"_core", "plots"},
    "encoders": BASE,
    "memory": BASE,
    "optim": BASE | {"metrics", "plots"},
    "neighbours": BASE | {"memory", "encoders"},
    "distributed": BASE | {"memory", "neighbours", "datasets"},
    "models": BASE | {"neighbours", "memory", "encoders", "optim", "metrics", "plots"},
    "__init__": BASE,
    "__main__": {"cli"},
}
BELOW["cli"] = set(BELOW) | {"__version__", *sdrml.__all__}


def part_of(path):
    return path.relative_to(ROOT / "sdrml").parts[0].removesuffix(".py")


@pytest.mark.parametrize("part", sorted({part_of(path) for path in (ROOT / "sdrml").rglob("*.py")}))
def test_a_part_imports_only_what_lies_below_it(part):
    imported = set()
    for path in (path for path in (ROOT / "sdrml").rglob("*.py") if part_of(path) == part):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                imported |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
    assert {name.split(".")[1] for name in imported if name.startswith("sdrml.")} - {part} <= BELOW[part]


def test_kernels_know_nothing_of_the_package_and_have_stubs():
    for path in (ROOT / "sdrml_ext").glob("*.pyx"):
        assert "from sdrml." not in path.read_text() and "import sdrml\n" not in path.read_text()
        assert path.with_suffix(".pyi").exists()


def test_names_stay_where_they_were_released():
    from sdrml.memory import Neighbours, SDRMap, VectorMemory

    assert (SDRMap, VectorMemory) == (sdrml.SDRMap, sdrml.VectorMemory)
    assert isinstance(VectorMemory(1).search([1, 2]), Neighbours)
