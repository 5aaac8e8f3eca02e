"""Run the kernel tests at every instruction set that this CPU has."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import sdrml_ext


def run_at(level, *arguments):
    environment = os.environ | {"SDRML_SIMD": level}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("level", ["baseline", "avx2", "avx512"])
def test_kernels_match_their_twins(level):
    if level not in sdrml_ext.LEVELS:
        pytest.skip(f"this CPU has no {level}")
    assert level in run_at(level, "-c", "from sdrml_ext import table; print(table.__file__)").stdout
    if level != sdrml_ext.LEVEL:  # this process covers its own level
        result = run_at(level, "-m", "pytest", "-qx", "-p", "no:cacheprovider", str(Path(__file__).parent / "kernels"))
        assert result.returncode == 0, result.stdout + result.stderr


def test_an_unknown_level_is_named():
    assert "SDRML_SIMD='mmx'" in run_at("mmx", "-c", "import sdrml_ext").stderr


def test_the_memories_work_without_scikit_learn():
    program = """import sys, numpy as np, sdrml
sdrml.SDRMap(8, 1).query([1, 2])
memory = sdrml.VectorMemory(5000)
memory.add(range(5000), np.random.default_rng(0).random((5000, 384)))
print(memory.audit() >= 0.99, "sklearn" in sys.modules)"""
    assert run_at("", "-c", program).stdout.strip() == "True False"
