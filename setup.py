"""Build each Cython kernel once per instruction set; metadata is in pyproject.toml."""

import copy
import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Modules with no vector loops, which one build serves.
SCALAR = {
    "_shared", "anomaly", "arena", "categories", "codes", "contexts", "cpu", "key_book", "letor", "pages", "pixels",
    "records", "row_table", "sequences", "symbols", "tally", "team", "texts",
}  # fmt: skip
LEVELS = {"baseline": {"unix": [], "msvc": []}}
if sysconfig.get_platform().endswith(("x86_64", "amd64")) and "arm64" not in os.getenv("ARCHFLAGS", ""):
    AVX2 = ["-mavx2", "-mfma", "-mf16c", "-mbmi2", "-mpopcnt"]
    AVX512 = ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
    LEVELS["avx2"] = {"unix": AVX2, "msvc": ["/arch:AVX2"]}
    LEVELS["avx512"] = {"unix": AVX2 + AVX512, "msvc": ["/arch:AVX512"]}

SANITIZE = os.getenv("SDRML_SANITIZE") == "1"
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"] if SANITIZE else []
# The first two let sqrt and comparisons vectorise, and change no result. Without the third, GCC may fuse a
# multiply-add one way in a loop's body and another in its tail, so that results depend on the threads.
MATH = ["-fno-math-errno", "-fno-trapping-math", "-ffp-contract=on"]
# A short hot loop can be a tenth slower if it happens to straddle two cache lines.
ALIGNMENT = ["-falign-functions=64", "-falign-loops=32"]
FLAGS = {
    "unix": [*(["-O1", "-g1"] if SANITIZE else ["-O3", "-g0"]), *MATH, *ALIGNMENT, *SANITIZERS],
    "msvc": ["/O2"],
}
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "auto_pickle": False,
    "binding": False,
}


class BuildLevels(build_ext):
    """Compiles in parallel, with the flags of the level that an extension's name holds."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def build_extension(self, ext: Extension) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        level = ext.name.split(".")[1]
        ext.extra_compile_args = FLAGS[family] + LEVELS.get(level, LEVELS["baseline"])[family]
        ext.extra_link_args = SANITIZERS
        # Levels share one C file, so each needs its own folder for the object file.
        command = copy.copy(self)
        command.build_temp = os.path.join(self.build_temp, level)
        build_ext.build_extension(command, ext)


def extensions() -> list[Extension]:
    build_dir = "build/sanitize" if SANITIZE else "build/cython"
    os.makedirs(f"{build_dir}/sdrml_ext", exist_ok=True)
    headers = [path.as_posix() for path in Path("sdrml_ext").glob("*.h")]
    sources = [
        Extension(f"sdrml_ext.{path.stem}", [path.as_posix()], include_dirs=["sdrml_ext"], depends=headers)
        for path in sorted(Path("sdrml_ext").glob("*.pyx"))
    ]
    modules = cythonize(
        [*sources, Extension("sdrml_ext._shared", [f"{build_dir}/_shared.c"])],
        build_dir=build_dir,
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name="sdrml_ext._shared",
    )
    built = []
    for module in modules:
        stem = module.name.split(".")[-1]
        if stem in SCALAR:
            built.append(module)
            continue
        for level in LEVELS:
            built.append(copy.copy(module))
            built[-1].name = f"sdrml_ext.{level}.{stem}"
    return built


for name in LEVELS:
    os.makedirs(f"sdrml_ext/{name}", exist_ok=True)  # an in-place build copies into these
setup(ext_modules=extensions(), cmdclass={"build_ext": BuildLevels})
