"""Compiled kernels. Importing the package picks the widest instruction set that this CPU runs.

Each vectorised kernel is built into one folder per level. The chosen folder joins the package's
search path, so ``sdrml_ext.table`` is the right build. ``SDRML_SIMD`` forces a level.
"""

import os

from sdrml_ext.cpu import supported_levels

_HERE = os.path.dirname(__file__)

LEVELS: list[str] = [level for level in supported_levels() if os.path.isdir(os.path.join(_HERE, level))]
LEVEL: str = os.environ.get("SDRML_SIMD") or LEVELS[-1]
if LEVEL not in LEVELS:
    raise ImportError(f"SDRML_SIMD={LEVEL!r}, but this CPU and build offer only {', '.join(LEVELS)}")
__path__.append(os.path.join(_HERE, LEVEL))
