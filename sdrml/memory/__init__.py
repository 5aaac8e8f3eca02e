"""The associative memory, and what is built directly on it."""

from typing import TYPE_CHECKING

from sdrml._lazy import lazy_names

if TYPE_CHECKING:
    from sdrml.memory.codes import RESERVED_ID as RESERVED_ID
    from sdrml.memory.matches import Matches as Matches
    from sdrml.memory.matches import Neighbours as Neighbours
    from sdrml.memory.sdr_map import SDRMap as SDRMap
    from sdrml.memory.sizing import Plan as Plan
    from sdrml.memory.sizing import expected_recall as expected_recall
    from sdrml.memory.sizing import plan as plan
    from sdrml.memory.vector_memory import VectorMemory as VectorMemory

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "SDRMap": "sdr_map",
        "VectorMemory": "vector_memory",
        "Matches": "matches",
        "Neighbours": "matches",
        "RESERVED_ID": "codes",
        "Plan": "sizing",
        "plan": "sizing",
        "expected_recall": "sizing",
    },
)
