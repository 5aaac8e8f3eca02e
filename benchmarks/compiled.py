"""Build the peers that are written in C."""

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any


@functools.cache
def compiled(file_name: str, *macros: str) -> Callable[..., None]:
    """Compile a C file of this folder for this very CPU. The result calls one of its functions by name."""
    with tempfile.TemporaryDirectory() as folder:
        path, source = Path(folder) / "peer.so", Path(__file__).parent / file_name
        flags = ["-O3", "-march=native", "-shared", "-fPIC", *(f"-D{macro}" for macro in macros)]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", path], check=True)
        library = ctypes.CDLL(str(path))

    def call(name: str, *arguments: Any) -> None:
        library[name](*(ctypes.c_long(each) if isinstance(each, int) else each.ctypes for each in arguments))

    return call
