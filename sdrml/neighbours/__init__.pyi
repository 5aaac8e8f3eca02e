from .deduplication import Duplicates as Duplicates
from .vector_memory import VectorMemory as VectorMemory
