"""The classifiers and the ranker."""

from typing import TYPE_CHECKING

from sdrml._lazy import lazy_names

if TYPE_CHECKING:
    from sdrml.models.memory_classifier import MemoryClassifier as MemoryClassifier
    from sdrml.models.mlp import MLPClassifier as MLPClassifier

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "MemoryClassifier": "memory_classifier",
        "MLPClassifier": "mlp",
    },
)
