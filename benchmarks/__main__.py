"""usage: python -m benchmarks [--quick] [SUITE ...]

Each suite runs in a process of its own. A full run rewrites its tables in the manual;
--quick only checks that the scripts work, and writes under build/.
"""

import compileall
import importlib
import json
import os
import subprocess
import sys
from dataclasses import asdict

from threadpoolctl import threadpool_info

import sdrml_ext
from benchmarks import report
from benchmarks.data import ROOT
from benchmarks.harness import THREADS, Bench
from benchmarks.peers import HELD_TO_AVX2

SUITES = [
    "memory",
    "capacity",
    "recall",
    "vectors",
    "promise",
    "text",
    "text_scale",
    "mlp",
    "ranknet",
    "digits",
    "files",
    "commands",
    "sharded",
    "sweep",
    "code_memories",
    "toolbox",
    "anomalies",
    "frontier",
    "shapes",
    "avx2",
    "calls",
    "sizes",
    "sizes_commands",
]


def environment(suite: str) -> dict[str, str]:
    """faiss bundles an old OpenBLAS, which falls back to SSE2 on a newer CPU: give it the kernel that NumPy chose."""
    kernels = [pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"]
    chosen = {"OPENBLAS_CORETYPE": kernels[0]} if kernels else {}
    if suite in sdrml_ext.LEVELS:
        chosen |= {"SDRML_SIMD": suite} | HELD_TO_AVX2
    return os.environ | chosen | {"OMP_NUM_THREADS": str(THREADS)}


def main(arguments: list[str]) -> None:
    quick = "--quick" in arguments
    names = [name for name in arguments if not name.startswith("--")] or SUITES
    if unknown := set(names) - set(SUITES):
        sys.exit(f"no such suite: {', '.join(unknown)}; there are {', '.join(SUITES)}")
    folder = ROOT / "build" / ("bench-quick" if quick else "bench")
    folder.mkdir(parents=True, exist_ok=True)
    if "--here" in arguments:
        bench = Bench(quick)
        importlib.import_module(f"benchmarks.suites.{names[0]}").run(bench)
        (folder / f"{names[0]}.json").write_text(json.dumps(asdict(bench)))
        return
    compileall.compile_dir(ROOT / "sdrml", quiet=1)  # as pip has done for the peers, but not for an editable install
    for name in names:
        print(f"== {name}", flush=True)
        command = [sys.executable, "-m", "benchmarks", "--here", name, *["--quick"] * quick]
        subprocess.run(command, check=True, env=environment(name))
    results = {name: json.loads(path.read_text()) for name in SUITES if (path := folder / f"{name}.json").exists()}
    report.write(results, folder if quick else None)


if __name__ == "__main__":
    main(sys.argv[1:])
